//! Reads the head of a frame: its size in four bytes, and then its type in one.

use super::table;

/// The length of the size in front of a frame, or in front of a field of bytes.
pub const SIZE_LENGTH: usize = 4;
pub const HEAD_LENGTH: usize = SIZE_LENGTH + 1;
/// The word that follows the head of a greeting, which is a `WireFormatInfo`.
pub const MAGIC: &[u8] = b"ActiveMQ";
/// The number of bytes by which a greeting is known.
pub const GREETING_HEAD_LENGTH: usize = HEAD_LENGTH + MAGIC.len();

/// The type of a `WireFormatInfo`.
const GREETING_TYPE: u8 = 1;

/// Returns the length of the frame that starts with this head, the size included. Returns `None` if
/// the type is no command's, or the size is too small for any command.
pub fn frame_length(head: &[u8; HEAD_LENGTH]) -> Option<usize> {
    let [size @ .., code] = *head;
    let size = usize::try_from(i32::from_be_bytes(size)).ok()?;
    (size > HEAD_LENGTH && table::command_layout(code).is_some()).then_some(size + SIZE_LENGTH)
}

/// Returns whether `bytes` start with the head of a command, or are too few to say.
pub fn may_start_command(bytes: &[u8]) -> bool {
    bytes
        .first_chunk()
        .is_none_or(|head| frame_length(head).is_some())
}

/// Returns whether `bytes` start with the head and the magic of a greeting of less than 64 KiB.
pub fn is_greeting(bytes: &[u8]) -> bool {
    matches!(bytes, [0, 0, _, _, GREETING_TYPE, rest @ ..] if rest.starts_with(MAGIC))
}

/// Returns whether `bytes` start a greeting, or would with the right bytes behind them.
pub fn may_start_greeting(bytes: &[u8]) -> bool {
    // The bytes that have not arrived are taken from a greeting.
    let mut completed = *b"\0\0\0\0\x01ActiveMQ";
    let known = bytes.len().min(GREETING_HEAD_LENGTH);
    completed[..known].copy_from_slice(&bytes[..known]);
    is_greeting(&completed)
}

/// Returns as much of a frame's start as says what kind of frame it is, and nothing more.
pub fn identifying_bytes(start: &[u8]) -> &[u8] {
    let length = if may_start_greeting(start) {
        GREETING_HEAD_LENGTH
    } else {
        HEAD_LENGTH
    };
    &start[..length.min(start.len())]
}
