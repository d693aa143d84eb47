//! What the two hellos say in the clear.

use super::keylog::Random;
use crate::model::Side;
use crate::util::cursor::{Cursor, Read};

pub const TLS_1_2: u16 = 0x0303;
pub const TLS_1_3: u16 = 0x0304;

#[derive(Default)]
pub struct Hello {
    pub random: Random,
    /// Of a server's hello, the version and the cipher suite that it chose.
    pub version: u16,
    pub suite: u16,
    pub server_name: Option<String>,
    /// ALPN names AMQP.
    pub alpn: Vec<u8>,
}

impl Hello {
    /// The hello that starts a handshake record, and the role of its sender. A HelloRetryRequest
    /// passes for a server's hello, and the real one then replaces it.
    pub fn read(record: &[u8]) -> Option<(Side, Hello)> {
        let (role, length, minor, rest) = match *record {
            [1, 0, high, low, 3, minor @ 0..=3, ref rest @ ..] => {
                (Side::Client, [high, low], minor, rest)
            }
            [2, 0, high, low, 3, minor @ 0..=3, ref rest @ ..] => {
                (Side::Server, [high, low], minor, rest)
            }
            _ => return None,
        };
        let length = usize::from(u16::from_be_bytes(length)).checked_sub(2)?;
        let mut cursor = Cursor::new(rest.get(..length).unwrap_or(rest));
        let version = u16::from_be_bytes([3, minor]);
        let mut hello = Hello {
            random: cursor.array().ok()?,
            version,
            ..Hello::default()
        };
        // Extensions are optional, and a long hello may go on in another record.
        hello.read_choices(role, cursor).ok();
        Some((role, hello))
    }

    fn read_choices(&mut self, role: Side, mut cursor: Cursor<'_>) -> Read<()> {
        let _session = short(&mut cursor)?;
        if role == Side::Client {
            let (_suites, _compressions) = (long(&mut cursor)?, short(&mut cursor)?);
        } else {
            self.suite = cursor.u16()?;
            let _compression = cursor.u8()?;
        }
        let _length = cursor.u16()?;
        loop {
            match (cursor.u16()?, long(&mut cursor)?.rest()) {
                (0, [_, _, 0, _, _, name @ ..]) if name.len() <= 255 => {
                    self.server_name = Some(String::from_utf8_lossy(name).into())
                }
                (16, protocols) => self.alpn = protocols.into(),
                (43, &[major, minor]) => self.version = u16::from_be_bytes([major, minor]),
                _ => {}
            }
        }
    }
}

fn short<'a>(cursor: &mut Cursor<'a>) -> Read<Cursor<'a>> {
    cursor.u8().and_then(|length| cursor.within(length.into()))
}

fn long<'a>(cursor: &mut Cursor<'a>) -> Read<Cursor<'a>> {
    cursor.u16().and_then(|length| cursor.within(length.into()))
}
