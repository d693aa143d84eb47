//! What the return codes of MQTT 3 and the reason codes of MQTT 5 mean.

use super::header::PacketType;
use super::packet::Packet;
use super::properties::REASON_STRING;
use crate::model::{Reason, Trouble};

/// All codes from this one up are failures. A lower code is a failure only in a CONNACK.
const FIRST_FAILURE: u8 = 0x80;
pub const SESSION_TAKEN_OVER: u8 = 0x8e;

/// The codes with which a CONNACK of MQTT 3 refuses a connection.
const RETURN_CODES: &[(u8, &str, Trouble)] = &[
    (1, "Unacceptable protocol version", Trouble::Unsupported),
    (2, "Identifier rejected", Trouble::Invalid),
    (3, "Server unavailable", Trouble::Unavailable),
    (4, "Bad user name or password", Trouble::AccessRefused),
    (5, "Not authorized", Trouble::AccessRefused),
];

/// The reason codes that mean the same in every packet that can have them.
#[rustfmt::skip]
const REASON_CODES: &[(u8, &str, Trouble)] = &[
    (0x04, "Disconnect with will message", Trouble::None),
    (0x10, "No matching subscribers", Trouble::None),
    (0x11, "No subscription existed", Trouble::None),
    (0x18, "Continue authentication", Trouble::None),
    (0x19, "Re-authenticate", Trouble::None),
    (0x80, "Unspecified error", Trouble::Other),
    (0x81, "Malformed packet", Trouble::Protocol),
    (0x82, "Protocol error", Trouble::Protocol),
    (0x83, "Implementation specific error", Trouble::Other),
    (0x84, "Unsupported protocol version", Trouble::Unsupported),
    (0x85, "Client identifier not valid", Trouble::Invalid),
    (0x86, "Bad user name or password", Trouble::AccessRefused),
    (0x87, "Not authorized", Trouble::AccessRefused),
    (0x88, "Server unavailable", Trouble::Unavailable),
    (0x89, "Server busy", Trouble::Unavailable),
    (0x8a, "Banned", Trouble::AccessRefused),
    (0x8b, "Server shutting down", Trouble::Forced),
    (0x8c, "Bad authentication method", Trouble::AccessRefused),
    (0x8d, "Keep alive timeout", Trouble::Silence),
    (SESSION_TAKEN_OVER, "Session taken over", Trouble::Other),
    (0x8f, "Topic filter invalid", Trouble::Invalid),
    (0x90, "Topic name invalid", Trouble::Invalid),
    (0x91, "Packet identifier in use", Trouble::Protocol),
    (0x92, "Packet identifier not found", Trouble::Protocol),
    (0x93, "Receive maximum exceeded", Trouble::Protocol),
    (0x94, "Topic alias invalid", Trouble::Protocol),
    (0x95, "Packet too large", Trouble::TooLarge),
    (0x96, "Message rate too high", Trouble::Full),
    (0x97, "Quota exceeded", Trouble::Full),
    (0x98, "Administrative action", Trouble::Forced),
    (0x99, "Payload format invalid", Trouble::Invalid),
    (0x9a, "Retain not supported", Trouble::Unsupported),
    (0x9b, "QoS not supported", Trouble::Unsupported),
    (0x9c, "Use another server", Trouble::Unavailable),
    (0x9d, "Server moved", Trouble::Unavailable),
    (0x9e, "Shared subscriptions not supported", Trouble::Unsupported),
    (0x9f, "Connection rate exceeded", Trouble::LimitReached),
    (0xa0, "Maximum connect time", Trouble::CredentialExpired),
    (0xa1, "Subscription identifiers not supported", Trouble::Unsupported),
    (0xa2, "Wildcard subscriptions not supported", Trouble::Unsupported),
];

/// Returns the standard's name for a code in this type of packet, and the trouble that it means.
pub fn meaning(packet_type: PacketType, code: u8) -> (Option<&'static str>, Trouble) {
    let is_connack = packet_type == PacketType::ConnAck;
    let return_codes = if is_connack { RETURN_CODES } else { &[] };
    let mut codes = return_codes.iter().chain(REASON_CODES);
    match codes.find(|(known, ..)| *known == code) {
        Some(&(_, name, trouble)) => (Some(name), trouble),
        None if is_failure(packet_type, code) => (None, Trouble::Other),
        None => (None, Trouble::None),
    }
}

pub fn is_failure(packet_type: PacketType, code: u8) -> bool {
    code >= FIRST_FAILURE || (packet_type == PacketType::ConnAck && code != 0)
}

/// Describes one of a packet's codes, with the text that its sender may have added.
pub fn reason<'a>(packet: &Packet<'a>, code: u8) -> Reason<'a> {
    let (name, trouble) = meaning(packet.header.packet_type, code);
    let name = name.map(str::as_bytes);
    let text = packet.properties.text(REASON_STRING);
    Reason {
        code: Some(code.into()),
        condition: name.filter(|_| text.is_some()),
        text: text.or(name).unwrap_or_default(),
        culprit: None,
        trouble,
    }
}
