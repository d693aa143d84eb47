//! Names what a stream starts with, for when it is not what was expected.

/// Enough to tell all of them apart.
pub const SIGNATURE: usize = 8;

pub fn name(start: &[u8]) -> Option<&'static str> {
    const HTTP: [&[u8]; 9] =
        [b"GET ", b"POST ", b"PUT ", b"HEAD ", b"DELETE ", b"OPTIONS ", b"PATCH ", b"HTTP/1", b"PRI * "];
    Some(match start {
        [b'A', b'M', b'Q', b'P', version @ ..] => match version {
            [0, 0, 9, 1, ..] => "AMQP 0-9-1",
            [1, 1, 0, 9, ..] => "AMQP 0-9",
            [1, 1, 8, 0, ..] | [1, 1, 9, 1, ..] => "AMQP 0-8",
            [1, 1, 0, 10, ..] => "AMQP 0-10",
            [0, 1, 0, 0, ..] => "AMQP 1.0 without SASL",
            [2, 1, 0, 0, ..] => "AMQP 1.0 with its own TLS layer",
            [3, 1, 0, 0, ..] => "AMQP 1.0 with SASL",
            _ => "an unknown version of AMQP",
        },
        [0x15 | 0x16, 3, 0..=4, ..] => "TLS",
        [_, _, _, _, 1, b'A', b'c', b't', ..] => "OpenWire",
        [0x10, _, 0, 4, b'M', b'Q', b'T', b'T', ..] => "MQTT",
        _ if start.starts_with(b"SSH-") => "SSH",
        _ if start.starts_with(b"CONNECT\n") || start.starts_with(b"STOMP\n") => "STOMP",
        _ if HTTP.iter().any(|method| start.starts_with(method)) => "HTTP",
        _ => return None,
    })
}

/// Whether these bytes start another protocol even if the stream's start was not seen.
pub fn is_unmistakable(bytes: &[u8]) -> bool {
    let line = bytes.split(|&byte| byte == b'\r').next().unwrap_or_default();
    matches!(bytes, [b'A', b'M', b'Q', b'P', 0..=3, ..])
        || name(bytes) == Some("HTTP") && (line.starts_with(b"HTTP/1.") || line.ends_with(b" HTTP/1.1"))
}
