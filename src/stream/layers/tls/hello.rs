//! Reads the ClientHello and the ServerHello, which are sent in the clear.

use super::keylog::Random;
use crate::model::Side;
use crate::util::cursor::{Cursor, Read};

pub const SSL_3_0: u16 = 0x0300;
pub const TLS_1_0: u16 = 0x0301;
pub const TLS_1_1: u16 = 0x0302;
pub const TLS_1_2: u16 = 0x0303;
pub const TLS_1_3: u16 = 0x0304;

// The types of handshake messages.
const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;

// The types of extensions.
const SERVER_NAME: u16 = 0;
const ALPN: u16 = 16;
const SUPPORTED_VERSIONS: u16 = 43;

/// What HAProxy's `ssl-hello-chk` and the `ssl_hello` check for nginx send in place of random
/// bytes.
const HEALTH_CHECKS: [&[u8]; 2] = [b"HAPROXYSSLCHK", b"NGX_HTTP_CHECK_SSL_HELLO"];

/// DNS allows no longer name.
const LONGEST_HOST_NAME: usize = 255;

/// The fields of a ClientHello or a ServerHello that are of use here.
#[derive(Default)]
pub struct Hello {
    pub random: Random,
    /// In a server's hello, the version that it chose.
    pub version: u16,
    /// In a server's hello, the cipher suite that it chose.
    pub suite: u16,
    /// The host that the client asked for (SNI).
    pub server_name: Option<String>,
    /// The unparsed list of application protocols (ALPN), which may name a broker's.
    pub alpn: Vec<u8>,
}

impl Hello {
    /// Returns the hello that starts a handshake record's content, and the role of its sender. A
    /// HelloRetryRequest passes for a server's hello, and the real one then replaces it.
    pub fn read(record: &[u8]) -> Option<(Side, Hello)> {
        // The message's length has three bytes, but no hello needs the first.
        let [message_type, 0, high, low, ref rest @ ..] = *record else {
            return None;
        };
        let role = match message_type {
            CLIENT_HELLO => Side::Client,
            SERVER_HELLO => Side::Server,
            _ => return None,
        };
        let length = usize::from(u16::from_be_bytes([high, low]));
        let mut cursor = Cursor::new(rest.get(..length).unwrap_or(rest));

        // TLS 1.3 says 1.2 here, and gives its real version in an extension.
        let version = cursor.u16().ok()?;
        if !(SSL_3_0..=TLS_1_2).contains(&version) {
            return None;
        }
        let mut hello = Hello {
            random: cursor.array().ok()?,
            version,
            ..Hello::default()
        };
        // Running out of bytes is no error: extensions are optional, and a long hello may go on in
        // another record.
        hello.read_after_random(role, cursor).ok();
        Some((role, hello))
    }

    /// Returns whether this is the fixed hello with which a load balancer checks a server's health.
    pub fn is_health_check(&self) -> bool {
        // The first four bytes hold the time.
        let text = &self.random[4..];
        HEALTH_CHECKS.iter().any(|name| text.starts_with(name))
    }

    /// Reads the cipher suite and the extensions, until the bytes run out.
    fn read_after_random(&mut self, role: Side, mut cursor: Cursor<'_>) -> Read<()> {
        let _session_id = vector_u8(&mut cursor)?;
        if role == Side::Client {
            let _offered_suites = vector_u16(&mut cursor)?;
            let _offered_compressions = vector_u8(&mut cursor)?;
        } else {
            self.suite = cursor.u16()?;
            let _compression = cursor.u8()?;
        }

        let _extensions_length = cursor.u16()?;
        loop {
            let extension_type = cursor.u16()?;
            let content = vector_u16(&mut cursor)?.rest();
            match (extension_type, content) {
                // The name follows the list's length, the type 0 for a host name, and its own
                // length.
                (SERVER_NAME, [_, _, 0, _, _, name @ ..]) if name.len() <= LONGEST_HOST_NAME => {
                    self.server_name = Some(String::from_utf8_lossy(name).into());
                }
                (ALPN, protocols) => self.alpn = protocols.into(),
                // Only the server's form has exactly one version. The client's is a list.
                (SUPPORTED_VERSIONS, &[major, minor]) => {
                    self.version = u16::from_be_bytes([major, minor])
                }
                _ => {}
            }
        }
    }
}

/// Reads a vector whose length comes before it in one byte.
fn vector_u8<'a>(cursor: &mut Cursor<'a>) -> Read<Cursor<'a>> {
    cursor.u8().and_then(|length| cursor.within(length.into()))
}

/// Reads a vector whose length comes before it in two bytes.
fn vector_u16<'a>(cursor: &mut Cursor<'a>) -> Read<Cursor<'a>> {
    cursor.u16().and_then(|length| cursor.within(length.into()))
}
