//! Writes a message id as text, without allocating.

use super::types::RawValue;
use crate::model::WireType;

const UUID_TEXT_LENGTH: usize = 36;
const UUID_HYPHEN_POSITIONS: [usize; 4] = [8, 13, 18, 23];
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// Room for the text of a uuid or of a number.
pub struct IdText {
    uuid: [u8; UUID_TEXT_LENGTH],
    number: itoa::Buffer,
}

impl Default for IdText {
    fn default() -> Self {
        IdText {
            uuid: [b'-'; UUID_TEXT_LENGTH],
            number: itoa::Buffer::new(),
        }
    }
}

impl IdText {
    /// The text of an id of any of its four types. A uuid or a number is written into this buffer,
    /// and a string or a binary is returned as it is.
    pub fn format<'a>(&'a mut self, id: RawValue<'a>) -> Option<&'a [u8]> {
        if id.is(WireType::Uuid) {
            Some(self.format_uuid(id.data))
        } else if let Some(number) = id.unsigned() {
            Some(self.number.format(number).as_bytes())
        } else {
            id.bytes()
        }
    }

    fn format_uuid(&mut self, uuid: &[u8]) -> &[u8] {
        let digits = uuid.iter().flat_map(|byte| [byte >> 4, byte & 0x0f]);
        let positions =
            (0..UUID_TEXT_LENGTH).filter(|position| !UUID_HYPHEN_POSITIONS.contains(position));
        for (position, digit) in positions.zip(digits) {
            self.uuid[position] = HEX_DIGITS[usize::from(digit)];
        }
        &self.uuid
    }
}
