//! Works out a connection's version when its CONNECT was not captured.
//!
//! Only MQTT 5 has properties, so most packets can be read in just one way. The exception is a
//! PUBLISH: any of MQTT 5 is also one of MQTT 3 whose payload starts with the properties. If it has
//! none, a single zero stands for them. Until some packet shows the version, it is a guess whether
//! that zero belongs to the payload, and the message says so.

use super::header::Header;
use super::packet::{Content, Packet, Unreadable};
use super::version::Version;
use crate::content;
use crate::model::Body;

/// What is known of a connection's version.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum KnownVersion {
    /// Its CONNECT gave the version.
    Stated(Version),
    /// The latest packet that showed a version had the layout of this one.
    Inferred(Version),
    #[default]
    Unknown,
}

impl KnownVersion {
    /// Reads a packet by the version that fits it, and learns from that. See [`Packet::read`].
    pub fn read<'a>(&mut self, header: Header, bytes: &'a [u8]) -> Result<Packet<'a>, Unreadable> {
        if let KnownVersion::Stated(version) = *self {
            return Packet::read(header, bytes, version);
        }
        let as_v5 = Packet::read(header, bytes, Version::V5);
        let as_v3 = Packet::read(header, bytes, Version::V3);
        let version = match (&as_v5, &as_v3) {
            (Ok(_), Err(Unreadable::Malformed(_))) => Version::V5,
            (Err(Unreadable::Malformed(_)), Ok(_)) => Version::V3,
            // A payload hardly ever looks like a whole property with a string in it.
            (Ok(packet), _)
                if packet
                    .properties
                    .iter()
                    .any(|property| !property.bytes().is_empty()) =>
            {
                Version::V5
            }
            _ if *self == KnownVersion::Inferred(Version::V3) => return as_v3,
            // The bytes stop before they show whether these are properties or a payload.
            (Ok(packet), _) if packet.properties.unread > 0 && *self == KnownVersion::Unknown => {
                return Err(Unreadable::Cut);
            }
            (Ok(packet), Ok(_)) if *self == KnownVersion::Unknown => {
                match after_zero(packet, bytes) {
                    AfterZero::Payload | AfterZero::Properties => Version::V5,
                    AfterZero::Binary => return as_v3,
                    AfterZero::Unclear => return as_v5,
                }
            }
            (Err(Unreadable::Malformed(_)), Err(Unreadable::Cut)) => return as_v3,
            _ => return as_v5,
        };
        *self = KnownVersion::Inferred(version);
        match version {
            Version::V3 => as_v3,
            Version::V5 => as_v5,
        }
    }

    /// Learns from the whole packets in `bytes`, ahead of their turn, until one shows the version.
    pub fn look_ahead(&mut self, mut bytes: &[u8]) {
        while *self == KnownVersion::Unknown
            && let Ok(Some(header)) = Header::read(bytes)
            && let Some((packet, rest)) = bytes.split_at_checked(header.packet_size())
            && self.read(header, packet).is_ok()
        {
            bytes = rest;
        }
    }

    /// Returns the version that the packets have shown, unless the wire has stated it.
    pub fn inferred(self) -> Option<Version> {
        match self {
            KnownVersion::Inferred(version) => Some(version),
            KnownVersion::Stated(_) | KnownVersion::Unknown => None,
        }
    }

    /// Says how the payload of the PUBLISH that was just read is wrong if its version was
    /// misjudged. Returns `None` if the version was no guess.
    pub fn doubt_about(self, publish: &Packet<'_>) -> Option<&'static str> {
        (self == KnownVersion::Unknown).then_some(match publish.version {
            Version::V3 => "may have an extra leading zero",
            Version::V5 => "may lack a leading zero",
        })
    }
}

/// What follows the zero that is either an empty block of properties or a payload's first byte.
enum AfterZero {
    /// Text or a format that we know follows, so the zero is not a part of the payload.
    Payload,
    /// In place of the zero there is a valid block of properties, which a payload seldom looks
    /// like.
    Properties,
    /// Nothing shows that the zero does not belong to these bytes, so it stays with them.
    Binary,
    /// The zero is probably not a part of the payload, but that is too uncertain to decide the
    /// version of later packets.
    Unclear,
}

/// Judges a packet that is valid in both versions, by the payload that it has in MQTT 5.
fn after_zero(as_v5: &Packet<'_>, bytes: &[u8]) -> AfterZero {
    let Content::Publish(publish) = as_v5.content else {
        return AfterZero::Unclear;
    };
    if as_v5.properties.iter().next().is_some() {
        return AfterZero::Properties;
    }
    let is_whole = bytes.len() == as_v5.header.packet_size();
    match bytes.get(publish.payload_start..).unwrap_or_default() {
        [b'0'..=b'9'] => AfterZero::Unclear,
        [] | [_] => AfterZero::Binary,
        rest if content::starts_as_text(rest) && !is_whole => AfterZero::Unclear,
        rest if content::starts_as_text(rest) => AfterZero::Payload,
        rest if is_whole && content::format_of(&Body::whole(rest)).is_some() => AfterZero::Payload,
        // These are the sizes of a binary number. With the zero, the size would be no number's.
        rest if is_whole && matches!(rest.len(), 2 | 4 | 8) => AfterZero::Unclear,
        _ => AfterZero::Binary,
    }
}
