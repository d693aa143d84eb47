//! Reads the CONNECT packet, with which a client logs in and leaves its will.

use super::header::string;
use super::properties::{AUTHENTICATION_METHOD, Properties};
use super::version::Version;
use crate::model::{Mask, Secrets, names_credential};
use crate::util::cursor::{Cursor, Flaw, Read};

/// The protocol's name in MQTT 3.1.1 and 5, and in 3.1. Each has its length in front.
pub const PROTOCOL_NAMES: [&[u8]; 2] = [b"\0\x04MQTT", b"\0\x06MQIsdp"];

// The bits in the flags of a CONNECT.
const CLEAN_SESSION: u8 = 0x02;
const HAS_WILL: u8 = 0x04;
const WILL_QOS: u8 = 0x18;
const WILL_RETAIN: u8 = 0x20;
const HAS_PASSWORD: u8 = 0x40;
const HAS_USER: u8 = 0x80;

/// Mosquitto and others add this to the protocol level when they connect as a bridge.
const BRIDGE: u8 = 0x80;

/// Every JSON Web Token starts with this, which is `{"` in base64.
const JWT_START: &[u8] = b"eyJ";
/// The protocol level of MQTT 3.1.
pub const LEVEL_3_1: u8 = 3;

/// The fields of a CONNECT, except for its properties.
pub struct Connect<'a> {
    /// 3 for MQTT 3.1, 4 for 3.1.1, and 5 for 5.
    pub level: u8,
    pub clean_session: bool,
    /// The time in seconds within which the client promises to send something, or zero.
    pub keep_alive: u16,
    /// The id is empty if the broker is to make one up.
    pub client_id: &'a [u8],
    pub will: Option<Will<'a>>,
    pub user: Option<&'a [u8]>,
    pub password: Option<&'a [u8]>,
    /// Whether the client logs in by a method of MQTT 5, which needs no password.
    has_auth_method: bool,
}

/// The message that the broker is to publish if the connection ends without a DISCONNECT.
pub struct Will<'a> {
    pub qos: u8,
    pub retain: bool,
    pub properties: Properties<'a>,
    pub topic: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> Connect<'a> {
    /// Reads all that follows the fixed header.
    pub fn read(cursor: &mut Cursor<'a>) -> Read<(Connect<'a>, Properties<'a>)> {
        let level = read_level(cursor)?;
        let read_properties = |cursor: &mut Cursor<'a>| match Version::of_level(level) {
            Version::V3 => Ok(Properties::default()),
            Version::V5 => Properties::read(cursor),
        };
        let flags = cursor.u8()?;
        let has = |flag| flags & flag != 0;
        let keep_alive = cursor.u16()?;
        let properties = read_properties(cursor)?;
        let client_id = string(cursor)?;

        let mut will = None;
        if has(HAS_WILL) {
            will = Some(Will {
                qos: (flags & WILL_QOS) >> WILL_QOS.trailing_zeros(),
                retain: has(WILL_RETAIN),
                properties: read_properties(cursor)?,
                topic: string(cursor)?,
                payload: string(cursor)?,
            });
        }
        let connect = Connect {
            level,
            clean_session: has(CLEAN_SESSION),
            keep_alive,
            client_id,
            will,
            user: has(HAS_USER).then(|| string(cursor)).transpose()?,
            password: has(HAS_PASSWORD).then(|| string(cursor)).transpose()?,
            has_auth_method: properties.text(AUTHENTICATION_METHOD).is_some(),
        };
        Ok((connect, properties))
    }

    /// Returns the version as its standard's title gives it.
    pub fn version_name(&self) -> Option<&'static str> {
        match self.level {
            LEVEL_3_1 => Some("3.1"),
            4 => Some("3.1.1"),
            5 => Some("5"),
            _ => None,
        }
    }

    /// Returns the end of the user name that is a credential, which can be all of it.
    ///
    /// ThingsBoard and others take a token as the name, with no password. AWS IoT takes a token and
    /// its signature in a query, as in `device?token=...`.
    pub fn secret_in_user(&self) -> Option<&'a [u8]> {
        let user = self.user.filter(|user| !user.is_empty())?;
        let Some(question_mark) = memchr::memchr(b'?', user) else {
            let is_only_proof = self.password.is_none_or(<[u8]>::is_empty) && !self.has_auth_method;
            let is_token = is_only_proof || user.starts_with(JWT_START) || Mask::is_filler(user);
            return is_token.then_some(user);
        };
        let query = &user[question_mark + 1..];
        let mut names = query
            .split(|&byte| byte == b'&')
            .filter_map(|parameter| parameter.split(|&byte| byte == b'=').next());
        let is_secret = |name: &[u8]| {
            names_credential(name) || name.to_ascii_lowercase().ends_with(b"signature")
        };
        (names.any(is_secret) || Mask::is_filler(query)).then_some(query)
    }

    /// Returns the user name as it may be shown.
    pub fn shown_user(&self, secrets: Secrets) -> Option<Vec<u8>> {
        let user = self.user?;
        Some(match self.secret_in_user() {
            Some(secret) if secrets == Secrets::Masked => {
                [&user[..user.len() - secret.len()], Secrets::MASK].concat()
            }
            _ => user.to_vec(),
        })
    }
}

/// Reads the first two fields of a CONNECT, which are the protocol's name and its level.
pub fn read_level(cursor: &mut Cursor<'_>) -> Read<u8> {
    let start = cursor.position();
    string(cursor)?;
    if !PROTOCOL_NAMES.contains(&cursor.since(start)) {
        return Err(Flaw::expected("the protocol name MQTT or MQIsdp", start));
    }
    Ok(cursor.u8()? & !BRIDGE)
}
