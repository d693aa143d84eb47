//! The PROXY protocol, with which a load balancer names the real client ahead of its bytes.

use std::net::{IpAddr, SocketAddr};

use super::{Form, Inner, Layer, LayerKind, LayerStart, Wrapping};
use crate::model::{FlowLog, Side, Stamp, StreamEvent};
use crate::protocol::Probe;
use crate::util::cursor::{Cursor, Read};

pub const KIND: LayerKind = LayerKind {
    title: "PROXY",
    form: Form::Header,
    begins: |bytes| match preamble(bytes) {
        Preamble::None => Probe::No,
        Preamble::Incomplete => Probe::More,
        Preamble::Header { .. } => Probe::Yes(Some(Side::Client)),
    },
    answers: |_| Probe::No,
    resumes: |_| false,
    follows: None,
    signs: None,
    is_lone_request: |_| false,
    open: |start| Box::new(Proxy::new(start)),
};

/// Takes the header off the front of one side's bytes, and passes on everything else.
struct Proxy {
    /// The header, until its last byte has passed.
    header: Option<Header>,
    log: Option<FlowLog>,
}

/// The PROXY header at the start of one side's stream.
struct Header {
    from: Side,
    length: usize,
    /// How many of its bytes have passed.
    received: usize,
    client: Option<SocketAddr>,
}

impl Proxy {
    fn new(start: LayerStart<'_>) -> Self {
        let header =
            Side::BOTH
                .into_iter()
                .find_map(|from| match preamble(start.first_bytes[from]) {
                    Preamble::Header { length, client } => Some(Header {
                        from,
                        length,
                        received: 0,
                        client,
                    }),
                    _ => None,
                });
        Proxy {
            header,
            log: start.log,
        }
    }
}

impl Layer for Proxy {
    fn receive(&mut self, from: Side, stamp: Stamp, event: StreamEvent<'_>, inner: &mut dyn Inner) {
        let header = self.header.as_mut().filter(|header| header.from == from);
        let (Some(header), StreamEvent::Bytes(bytes)) = (header, event) else {
            inner.receive(from, stamp, event);
            return;
        };
        let Some(rest) = bytes.get(header.length - header.received..) else {
            header.received += bytes.len();
            return;
        };
        if let Some(log) = &self.log {
            log.clear(from, 0..header.length as u64, Vec::new());
        }
        inner.begin(Wrapping {
            real_client: header.client,
            ..Wrapping::default()
        });
        inner.skip_header(from, header.length);
        self.header = None;
        if !rest.is_empty() {
            inner.receive(from, stamp, StreamEvent::Bytes(rest));
        }
    }

    fn inner_log(&self) -> Option<FlowLog> {
        self.log.clone()
    }
}

/// How the header starts in version 1, which is a line of text, and in version 2, which is binary.
const V1: &[u8] = b"PROXY ";
const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V1_MAX_LENGTH: usize = 107;

/// The byte for version 2 and the command PROXY. The other command, LOCAL, names no client.
const V2_PROXY_COMMAND: u8 = 0x21;
const TCP_OVER_IPV4: u8 = 0x11;
const TCP_OVER_IPV6: u8 = 0x21;

/// What a stream starts with.
#[derive(Debug, PartialEq, Eq)]
enum Preamble {
    None,
    Incomplete,
    /// A whole header. That of a health check names no client.
    Header {
        length: usize,
        client: Option<SocketAddr>,
    },
}

/// Looks at the first bytes of a client's stream.
fn preamble(bytes: &[u8]) -> Preamble {
    if bytes.starts_with(V1) {
        version_1(bytes)
    } else if bytes.starts_with(V2) {
        version_2(Cursor::new(bytes)).unwrap_or(Preamble::Incomplete)
    } else if V1.starts_with(bytes) || V2.starts_with(bytes) {
        Preamble::Incomplete
    } else {
        Preamble::None
    }
}

fn version_1(bytes: &[u8]) -> Preamble {
    let Some(end) = bytes
        .iter()
        .take(V1_MAX_LENGTH)
        .position(|&byte| byte == b'\n')
    else {
        return if bytes.len() < V1_MAX_LENGTH {
            Preamble::Incomplete
        } else {
            Preamble::None
        };
    };
    let line = String::from_utf8_lossy(&bytes[..end]);
    let client = match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, "TCP4" | "TCP6", address, _, port, _] => {
            address.parse::<IpAddr>().ok().zip(port.parse().ok())
        }
        _ => None,
    };
    Preamble::Header {
        length: end + 1,
        client: client.map(SocketAddr::from),
    }
}

fn version_2(mut cursor: Cursor<'_>) -> Read<Preamble> {
    fn source<const N: usize>(mut addresses: Cursor<'_>) -> Read<SocketAddr>
    where
        IpAddr: From<[u8; N]>,
    {
        let (source, _destination) = (addresses.array::<N>()?, addresses.take(N)?);
        Ok(SocketAddr::new(source.into(), addresses.u16()?))
    }
    cursor.take(V2.len())?;
    let (command, family, length) = (cursor.u8()?, cursor.u8()?, cursor.u16()?);
    let addresses = cursor.within(length.into())?;
    let client = match (command, family) {
        (V2_PROXY_COMMAND, TCP_OVER_IPV4) => source::<4>(addresses).ok(),
        (V2_PROXY_COMMAND, TCP_OVER_IPV6) => source::<16>(addresses).ok(),
        _ => None,
    };
    Ok(Preamble::Header {
        length: cursor.position(),
        client,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_name_the_client_once_they_are_whole() {
        let text = b"PROXY TCP6 2001:db8::7 2001:db8::1 4000 5672\r\n".to_vec();
        let binary = [
            V2,
            &[
                0x21, 0x11, 0, 12, 192, 0, 2, 7, 192, 0, 2, 1, 0x0f, 0xa0, 0x16, 0x28,
            ],
        ]
        .concat();
        for (header, client) in [(text, "[2001:db8::7]:4000"), (binary, "192.0.2.7:4000")] {
            let expected = Preamble::Header {
                length: header.len(),
                client: client.parse().ok(),
            };
            assert_eq!(preamble(&[&header[..], b"AMQP"].concat()), expected);
            assert!((0..header.len()).all(|cut| preamble(&header[..cut]) == Preamble::Incomplete));
        }
        assert_eq!(preamble(b"AMQP"), Preamble::None);
    }
}
