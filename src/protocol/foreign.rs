//! Names what a stream starts with, for when it is not what was expected.

/// Enough to tell all of them apart.
pub const SIGNATURE: usize = 8;

pub fn name(start: &[u8]) -> Option<&'static str> {
    identify(start).map(|(name, _)| name)
}

/// The first bytes, by which the protocol can be named. They hold nothing else, so they may be saved.
pub fn signature(start: &[u8]) -> &[u8] {
    &start[..identify(start).map_or(0, |(_, length)| length.min(start.len()))]
}

/// A protocol's name, and the length of its signature.
fn identify(start: &[u8]) -> Option<(&'static str, usize)> {
    const HTTP: [&[u8]; 9] = [
        b"GET ",
        b"POST ",
        b"PUT ",
        b"HEAD ",
        b"DELETE ",
        b"OPTIONS ",
        b"PATCH ",
        b"HTTP/1",
        b"PRI * ",
    ];
    let starts_with = |words: &[&[u8]]| {
        words
            .iter()
            .find(|word| start.starts_with(word))
            .map(|word| word.len())
    };
    Some(match start {
        [b'A', b'M', b'Q', b'P', version @ ..] => (amqp_version(version), SIGNATURE),
        [0x15 | 0x16, 3, 0..=4, ..] => ("TLS", 5),
        [_, _, _, _, 1, b'A', b'c', b't', ..] => ("OpenWire", SIGNATURE),
        [0x10, _, 0, 4, b'M', b'Q', b'T', b'T', ..] => ("MQTT", SIGNATURE),
        _ if let Some(length) = starts_with(&[b"SSH-"]) => ("SSH", length),
        _ if let Some(length) = starts_with(&[b"CONNECT\n", b"STOMP\n"]) => ("STOMP", length),
        _ => ("HTTP", starts_with(&HTTP)?),
    })
}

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

/// Returns whether these bytes start another protocol even if the stream's start was not seen.
pub fn is_unmistakable(bytes: &[u8]) -> bool {
    let line = bytes
        .split(|&byte| byte == b'\r')
        .next()
        .unwrap_or_default();
    matches!(bytes, [b'A', b'M', b'Q', b'P', 0..=3, ..])
        || name(bytes) == Some("HTTP")
            && (line.starts_with(b"HTTP/1.") || line.ends_with(b" HTTP/1.1"))
}
