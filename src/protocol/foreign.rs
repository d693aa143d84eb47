//! Names the protocol that a stream starts with, for when it is not the one that was expected.
//!
//! This is how we can say that a client sent HTTP or TLS to a broker's plain AMQP port.

/// The number of bytes that is enough to distinguish all the protocols that are named here.
pub const SIGNATURE: usize = 8;

pub const HTTP: &str = "HTTP";

/// The length of a TLS record's header: the type, the version and the length.
const TLS_HEADER: usize = 5;
const TLS_ALERT: u8 = 0x15;
const TLS_HANDSHAKE: u8 = 0x16;
const MQTT_CONNECT: u8 = 0x10;

/// The protocols whose streams start with a word, each with the words that it can start with.
const FIRST_WORDS: &[(&str, &[&[u8]])] = &[
    ("SSH", &[b"SSH-"]),
    ("STOMP", &[b"CONNECT\n", b"STOMP\n"]),
    (
        HTTP,
        &[
            b"GET ",
            b"POST ",
            b"PUT ",
            b"HEAD ",
            b"DELETE ",
            b"OPTIONS ",
            b"PATCH ",
            b"HTTP/1",
            b"PRI * ",
        ],
    ),
];

/// Returns the name of the protocol whose streams start with these bytes, if we know one.
pub fn name(start: &[u8]) -> Option<&'static str> {
    identify(start).map(|(name, _)| name)
}

/// Returns the first bytes of `start`, by which [`name`] knows the protocol, or no bytes if it does
/// not. They hold nothing else, so they may be saved.
pub fn signature(start: &[u8]) -> &[u8] {
    let length = identify(start).map_or(0, |(_, length)| length);
    &start[..length.min(start.len())]
}

/// Returns the protocol's name, and the length of its signature.
fn identify(start: &[u8]) -> Option<(&'static str, usize)> {
    match start {
        [b'A', b'M', b'Q', b'P', version @ ..] => Some((amqp_version(version), SIGNATURE)),
        [TLS_ALERT | TLS_HANDSHAKE, 3, 0..=4, ..] => Some(("TLS", TLS_HEADER)),
        // This is a size, the type of a `WireFormatInfo`, and the start of the word "ActiveMQ".
        [_, _, _, _, 1, b'A', b'c', b't', ..] => Some(("OpenWire", SIGNATURE)),
        [MQTT_CONNECT, _, 0, 4, b'M', b'Q', b'T', b'T', ..] => Some(("MQTT", SIGNATURE)),
        _ => FIRST_WORDS.iter().find_map(|&(name, words)| {
            let word = words.iter().find(|word| start.starts_with(word))?;
            Some((name, word.len()))
        }),
    }
}

/// Names the version that the four bytes behind "AMQP" in a protocol header stand for.
fn amqp_version(version: &[u8]) -> &'static str {
    match version {
        [0, 0, 9, 1, ..] => "AMQP 0-9-1",
        [1, 1, 0, 9, ..] => "AMQP 0-9",
        [1, 1, 8, 0, ..] | [1, 1, 9, 1, ..] => "AMQP 0-8",
        [1, 1, 0, 10, ..] => "AMQP 0-10",
        [0, 1, 0, 0, ..] => "AMQP 1.0 without SASL",
        [2, 1, 0, 0, ..] => "AMQP 1.0 with its own TLS layer",
        [3, 1, 0, 0, ..] => "AMQP 1.0 with SASL",
        _ => "an unknown version of AMQP",
    }
}

/// Returns whether these bytes prove that the stream is of another protocol, even if they may not
/// be its first. Only an AMQP protocol header and the first line of an HTTP/1 message do.
pub fn is_unmistakable(bytes: &[u8]) -> bool {
    let is_amqp_header = matches!(bytes, [b'A', b'M', b'Q', b'P', 0..=3, ..]);
    let line = bytes
        .split(|&byte| byte == b'\r')
        .next()
        .unwrap_or_default();
    let has_http_version = line.starts_with(b"HTTP/1.") || line.ends_with(b" HTTP/1.1");
    is_amqp_header || (has_http_version && name(bytes) == Some(HTTP))
}
