//! The head of a frame: its size, its key and its version.

use super::methods::Method;

/// A frame starts with its size, its key and its version.
pub const HEAD_SIZE: usize = 8;
/// The size counts the bytes behind its own four.
pub const SIZE_WIDTH: usize = 4;
const RESPONSE_BIT: u16 = 0x8000;

/// Keys and versions up to these may belong to a later release of the protocol. Higher ones show
/// that no frame starts here.
const HIGHEST_KEY: u16 = 63;
const HIGHEST_VERSION: u16 = 7;

/// The fixed start of a frame.
#[derive(Clone, Copy)]
pub struct Head {
    /// The length of the whole frame.
    pub length: usize,
    /// The number of the command, without the bit that marks a response.
    pub key: u16,
    pub is_response: bool,
    pub version: u16,
}

impl Head {
    /// Reads a head. Returns `None` if no frame can start with these bytes.
    pub fn read(bytes: &[u8; HEAD_SIZE]) -> Option<Head> {
        let number = u64::from_be_bytes(*bytes);
        let key = (number >> 16) as u16;
        let head = Head {
            length: ((number >> 32) as usize).saturating_add(SIZE_WIDTH),
            key: key & !RESPONSE_BIT,
            is_response: key & RESPONSE_BIT != 0,
            version: number as u16,
        };
        let is_possible = head.length >= HEAD_SIZE
            && (1..=HIGHEST_KEY).contains(&head.key)
            && (1..=HIGHEST_VERSION).contains(&head.version);
        is_possible.then_some(head)
    }

    /// Returns the frame's method, or `None` if we do not know its key or its version.
    pub fn method(&self) -> Option<Method> {
        Method::find(self.key, self.is_response, self.version)
    }
}
