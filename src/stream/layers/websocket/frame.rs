//! The header of a WebSocket frame (RFC 6455, section 5.2), and the key that masks its payload.

const FINAL: u8 = 0x80;
/// permessage-deflate gives the first of the three reserved bits this meaning.
const COMPRESSED: u8 = 0x40;
const RESERVED: u8 = 0x30;
const MASKED: u8 = 0x80;

/// The longest payload whose length fits in the header's second byte.
pub const LONGEST_SHORT_PAYLOAD: u64 = 125;
/// With one of these two values in that byte, the length is in the bytes that follow.
const TWO_BYTES_FOLLOW: u8 = 126;
const EIGHT_BYTES_FOLLOW: u8 = 127;

/// Two bytes of flags, eight of length and four of key.
pub const LONGEST_HEADER: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Continuation = 0,
    Text = 1,
    Binary = 2,
    Close = 8,
    Ping = 9,
    Pong = 10,
}

impl Opcode {
    /// A control frame is no part of a message, and may come between a message's fragments.
    pub fn is_control(self) -> bool {
        matches!(self, Opcode::Close | Opcode::Ping | Opcode::Pong)
    }

    pub fn starts_message(self) -> bool {
        matches!(self, Opcode::Text | Opcode::Binary)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub opcode: Opcode,
    /// Whether the frame is the last of its message.
    pub is_final: bool,
    /// Whether the frame is the first of a compressed message.
    pub is_compressed: bool,
    /// A client masks its frames, and a server does not.
    pub key: Option<Key>,
    pub payload_length: u64,
    /// The length of the header itself.
    pub length: usize,
}

/// What some bytes start with.
pub enum Parsed {
    Whole(Header),
    Incomplete,
    NoHeader,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Parsed {
        let Some((&[flags, size], rest)) = bytes.split_first_chunk() else {
            return Parsed::Incomplete;
        };
        let opcode = match flags & !(FINAL | COMPRESSED) {
            _ if flags & RESERVED != 0 => return Parsed::NoHeader,
            0 => Opcode::Continuation,
            1 => Opcode::Text,
            2 => Opcode::Binary,
            8 => Opcode::Close,
            9 => Opcode::Ping,
            10 => Opcode::Pong,
            _ => return Parsed::NoHeader,
        };
        let is_final = flags & FINAL != 0;
        let is_compressed = flags & COMPRESSED != 0;
        let size_bytes = match size & !MASKED {
            TWO_BYTES_FOLLOW => 2,
            EIGHT_BYTES_FOLLOW => 8,
            _ => 0,
        };
        let is_bad_control = opcode.is_control() && (!is_final || size_bytes > 0);
        if is_bad_control || (is_compressed && !opcode.starts_message()) {
            return Parsed::NoHeader;
        }

        let key_bytes = if size & MASKED == 0 { 0 } else { 4 };
        let Some(rest) = rest.get(..size_bytes + key_bytes) else {
            return Parsed::Incomplete;
        };
        let payload_length = match &rest[..size_bytes] {
            [] => u64::from(size & !MASKED),
            digits => digits
                .iter()
                .fold(0, |sum, &digit| sum << 8 | u64::from(digit)),
        };
        // The standard allows more, but no broker does, and random bytes rarely pass this test.
        if payload_length > u64::from(u32::MAX) {
            return Parsed::NoHeader;
        }
        Parsed::Whole(Header {
            opcode,
            is_final,
            is_compressed,
            key: rest[size_bytes..].first_chunk().copied().map(Key),
            payload_length,
            length: 2 + rest.len(),
        })
    }

    pub fn frame_length(&self) -> u64 {
        self.length as u64 + self.payload_length
    }

    /// Encodes a header that has no key, for a frame of the same total length. The bytes that this
    /// saves go to the payload.
    pub fn without_key(&self) -> Vec<u8> {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let flags =
            self.opcode as u8 | flag(self.is_final, FINAL) | flag(self.is_compressed, COMPRESSED);
        let rest = self.frame_length() - 2;
        if rest <= LONGEST_SHORT_PAYLOAD {
            vec![flags, rest as u8]
        } else if let Ok(length) = u16::try_from(rest - 2) {
            [&[flags, TWO_BYTES_FOLLOW][..], &length.to_be_bytes()].concat()
        } else {
            [&[flags, EIGHT_BYTES_FOLLOW][..], &(rest - 8).to_be_bytes()].concat()
        }
    }
}

/// The four bytes with which a payload is XORed, over and over.
#[derive(Clone, Copy, Debug)]
pub struct Key([u8; 4]);

impl Key {
    /// Returns the key for the bytes that come `count` bytes later in the payload.
    pub fn after(mut self, count: u64) -> Key {
        self.0.rotate_left((count % 4) as usize);
        self
    }

    /// Masks plain bytes, or unmasks masked ones.
    pub fn apply(self, bytes: &mut [u8]) {
        let (words, rest) = bytes.as_chunks_mut();
        for word in words {
            *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(self.0)).to_ne_bytes();
        }
        for (byte, key) in rest.iter_mut().zip(self.0) {
            *byte ^= key;
        }
    }
}

/// Returns a copy of the bytes to which the key, if there is one, has been applied.
pub fn keyed(bytes: &[u8], key: Option<Key>) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if let Some(key) = key {
        key.apply(&mut bytes);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(bytes: &[u8]) -> Header {
        match Header::parse(bytes) {
            Parsed::Whole(header) => header,
            _ => panic!("{bytes:?} is no header"),
        }
    }

    #[test]
    fn a_payload_is_unmasked_from_any_position() {
        let frame = b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58";
        let key = header(frame).key;
        assert_eq!(keyed(&frame[6..], key), b"Hello");
        assert_eq!(keyed(&frame[9..], key.map(|key| key.after(3))), b"lo");
    }

    #[test]
    fn a_frame_without_its_key_is_as_long_as_before() {
        let short = (119..=125).map(|length| vec![0xc1, MASKED | length, 1, 2, 3, 4]);
        let long = (0xf8..=0xff).map(|low| vec![0x42, 0xfe, 0xff, low, 1, 2, 3, 4]);
        for bytes in short.chain(long) {
            let old = header(&bytes);
            let new = header(&old.without_key());
            assert_eq!(new.frame_length(), old.frame_length());
            assert!(new.is_compressed && new.key.is_none());
        }
    }
}
