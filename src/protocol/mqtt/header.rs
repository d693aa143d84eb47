//! The fixed header that starts every packet, and the two encodings that packets are built from.

use crate::model::{Named, Side, named};
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

named! {
    /// The types of control packet, in the order of their numbers, which start at 1.
    PacketType {
        Connect = "connect",
        ConnAck = "connack",
        Publish = "publish",
        PubAck = "puback",
        PubRec = "pubrec",
        PubRel = "pubrel",
        PubComp = "pubcomp",
        Subscribe = "subscribe",
        SubAck = "suback",
        Unsubscribe = "unsubscribe",
        UnsubAck = "unsuback",
        PingReq = "pingreq",
        PingResp = "pingresp",
        Disconnect = "disconnect",
        Auth = "auth",
    }
}

// The flags in the lower half of a packet's first byte.
const RETAIN: u8 = 0b0001;
const QOS_1: u8 = 0b0010;
const QOS_BITS: u8 = 0b0110;
const DUP: u8 = 0b1000;

impl PacketType {
    /// Returns the type of the packet that starts with this byte, if the byte's flags suit it.
    pub fn of(first_byte: u8) -> Option<PacketType> {
        let number = usize::from(first_byte >> 4);
        let (packet_type, _) = *PacketType::ALL.get(number.checked_sub(1)?)?;
        let flags = first_byte & 0x0f;
        let are_flags_valid = match packet_type {
            PacketType::Publish => flags & QOS_BITS != QOS_BITS,
            // MQTT 3.1 sets DUP when it sends one of these again.
            PacketType::PubRel | PacketType::Subscribe | PacketType::Unsubscribe => {
                flags & !DUP == QOS_1
            }
            _ => flags == 0,
        };
        are_flags_valid.then_some(packet_type)
    }

    /// Returns the side that sends such packets, or `None` if both do.
    pub fn sender(self) -> Option<Side> {
        match self {
            Self::Connect | Self::Subscribe | Self::Unsubscribe | Self::PingReq => {
                Some(Side::Client)
            }
            Self::ConnAck | Self::SubAck | Self::UnsubAck | Self::PingResp => Some(Side::Server),
            _ => None,
        }
    }
}

/// A byte with the packet's type and flags, and then the length of the rest.
#[derive(Clone, Copy)]
pub struct Header {
    pub packet_type: PacketType,
    first_byte: u8,
    /// The header's own size, from 2 to 5 bytes.
    pub size: usize,
    /// The number of bytes behind the header.
    pub remaining: usize,
}

impl Header {
    /// Reads the header at the start of `bytes`. Returns `None` if they hold only a part of it.
    pub fn read(bytes: &[u8]) -> Read<Option<Header>> {
        let mut cursor = Cursor::new(bytes);
        let Ok(first_byte) = cursor.u8() else {
            return Ok(None);
        };
        let packet_type = PacketType::of(first_byte).ok_or(Flaw::expected(
            "a packet type with the flags that it takes",
            0,
        ))?;
        match variable_integer(&mut cursor) {
            Ok(remaining) => Ok(Some(Header {
                packet_type,
                first_byte,
                size: cursor.position(),
                remaining: remaining as usize,
            })),
            Err(flaw) if is_short(flaw) => Ok(None),
            Err(flaw) => Err(flaw),
        }
    }

    pub fn packet_size(self) -> usize {
        self.size + self.remaining
    }

    pub fn qos(self) -> u8 {
        (self.first_byte & QOS_BITS) >> 1
    }

    pub fn retain(self) -> bool {
        self.first_byte & RETAIN != 0
    }

    /// Returns whether the sender has tried to send this packet before.
    pub fn dup(self) -> bool {
        self.first_byte & DUP != 0
    }
}

/// Reads a number of up to four bytes. Each has seven of its bits, the lowest first, and a top bit
/// that says whether another byte follows.
pub fn variable_integer(cursor: &mut Cursor<'_>) -> Read<u32> {
    let mut number = 0;
    for shift in [0, 7, 14, 21] {
        let byte = cursor.u8()?;
        number |= u32::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(number);
        }
    }
    Err(cursor.flaw(Problem::Expected("a length of at most four bytes")))
}

/// Reads a string or binary data. Both have a length of two bytes in front.
pub fn string<'a>(cursor: &mut Cursor<'a>) -> Read<&'a [u8]> {
    let length = cursor.u16()?;
    cursor.take(length.into())
}

/// Returns whether a read has failed only because the bytes ran out.
pub fn is_short(flaw: Flaw) -> bool {
    matches!(flaw.problem, Problem::Short(_))
}
