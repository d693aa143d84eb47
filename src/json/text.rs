//! The bytes of JSON under construction, with strings copied and escaped eight bytes at a time.

use crate::words::{WORD, holding, outside, word_of};

/// Its vector is longer than its content, so that a write is one bounds check and whole words.
#[derive(Clone, Default)]
pub struct Text {
    bytes: Vec<u8>,
    length: usize,
}

/// What is being copied.
#[derive(Clone, Copy, PartialEq)]
pub enum Within {
    String,
    /// Valid JSON, which has line ends and tabs only between tokens, and other controls only within strings.
    Json,
}

/// Sets the top bit of the first byte that is not printable ASCII or needs an escape, and of none before it.
#[inline(always)]
fn special(word: u64, within: Within) -> u64 {
    outside(word, b' ')
        | if within == Within::String { holding(word, b'"') | holding(word, b'\\') } else { 0 }
}

/// Gives what is [`special`] in it.
#[inline(always)]
fn copy_word(bytes: &[u8], room: &mut [u8]) -> u64 {
    let word = word_of(bytes);
    room[..WORD].copy_from_slice(&word.to_le_bytes());
    special(word, Within::String)
}

impl Text {
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.length
    }

    pub fn clear(&mut self) {
        self.length = 0;
    }

    /// Adds `count` bytes for the caller to fill.
    #[inline(always)]
    pub fn extend(&mut self, count: usize) -> &mut [u8] {
        self.reserve(count);
        self.length += count;
        &mut self.bytes[self.length - count..self.length]
    }

    #[inline(always)]
    fn reserve(&mut self, count: usize) {
        if self.length + count > self.bytes.len() {
            self.grow(count);
        }
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        self.bytes.resize(2 * (self.length + count), 0);
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.extend(bytes.len()).copy_from_slice(bytes);
    }

    /// Every field is written with a comma after it, and a closing bracket takes the last comma's place.
    #[inline]
    pub fn close(&mut self, bracket: u8) {
        self.length -= usize::from(self.as_bytes().last() == Some(&b','));
        self.push(&[bracket]);
    }

    /// Adds `text` in quotes and `after` it, if it is ASCII that needs no escape, as nearly all names are.
    #[inline(always)]
    pub fn try_plain(&mut self, text: &[u8], after: u8) -> bool {
        self.reserve(text.len() + WORD + 3);
        let room = &mut self.bytes[self.length..][..text.len() + WORD + 3];
        let (mut found, mut at) = (0, 0);
        while at + WORD < text.len() {
            found |= copy_word(&text[at..][..WORD], &mut room[1 + at..]);
            at += WORD;
        }
        // The last word overlaps the one before it.
        let at = text.len().saturating_sub(WORD);
        found |= copy_word(&text[at..], &mut room[1 + at..]);
        (room[0], room[1 + text.len()], room[2 + text.len()]) = (b'"', b'"', after);
        self.length += if found == 0 { text.len() + 3 } else { 0 };
        found == 0
    }

    /// Adds `text` with every control escaped or, between tokens, dropped.
    #[inline(always)]
    pub fn escape(&mut self, text: &str, within: Within) {
        let mut rest = text.as_bytes();
        self.reserve(6 * rest.len() + WORD);
        let (room, mut at) = (&mut self.bytes[self.length..], 0);
        while !rest.is_empty() {
            let word = word_of(rest);
            room[at..][..WORD].copy_from_slice(&word.to_le_bytes());
            let plain = special(word, within).trailing_zeros() as usize / 8;
            if plain == WORD {
                let copied = rest.len().min(WORD);
                (at, rest) = (at + copied, &rest[copied..]);
                continue;
            }
            (at, rest) = (at + plain, &rest[plain..]);
            let mut put = |escape: &[u8]| {
                room[at..][..escape.len()].copy_from_slice(escape);
                at += escape.len();
            };
            let numeric = |code: u8| {
                let [high, low] = [code >> 4, code & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
                [b'\\', b'u', b'0', b'0', high, low]
            };
            let (byte, after) = (rest[0], &rest[1..]);
            rest = after;
            match byte {
                b'"' | b'\\' => put(&[b'\\', byte]),
                b'\t' | b'\n' | b'\r' if within == Within::Json => rest = after.trim_ascii_start(),
                b'\t' => put(b"\\t"),
                b'\n' => put(b"\\n"),
                b'\r' => put(b"\\r"),
                ..0x80 => put(&numeric(byte)),
                // U+0080 to U+009F are the C1 controls.
                0xc2 if after[0] < 0xa0 => {
                    put(&numeric(after[0]));
                    rest = &after[1..];
                }
                _ => put(&[byte]),
            }
        }
        self.length += at;
    }
}
