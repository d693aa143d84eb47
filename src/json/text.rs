//! The bytes of JSON under construction, with strings copied and escaped eight bytes at a time.

use crate::console;
use crate::util::words::{WORD, each, outside, word_of};

/// A longer string most likely needs an escape somewhere.
const SHORT: usize = 128;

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
        | if within == Within::String {
            each(word, b'"') | each(word, b'\\')
        } else {
            0
        }
}

/// Returns what is [`special`] in it.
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
        self.bytes.resize(2 * (self.length + count + SHORT), 0);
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
        let Some(room) = self
            .room::<{ SHORT + 2 * WORD }>()
            .filter(|_| text.len() <= SHORT)
        else {
            return false;
        };
        let (mut found, mut at) = (0, 0);
        while at + WORD < text.len() {
            found |= copy_word(&text[at..][..WORD], &mut room[1 + at..]);
            at += WORD;
        }
        // The last word overlaps the one before it.
        let at = text.len().saturating_sub(WORD);
        found |= copy_word(&text[at..], &mut room[1 + at..]);
        (room[0], room[1 + text.len()], room[2 + text.len()]) = (b'"', b'"', after);
        if found == 0 {
            self.length += text.len() + 3;
        }
        found == 0
    }

    /// Of a fixed size, so that writes to it need no checks. Returns `None` if the vector has yet to grow.
    #[inline(always)]
    fn room<const SIZE: usize>(&mut self) -> Option<&mut [u8; SIZE]> {
        self.bytes.get_mut(self.length..)?.first_chunk_mut()
    }

    /// Adds `text` with every control escaped or, between tokens, dropped.
    #[inline(always)]
    pub fn escape(&mut self, text: &str, within: Within) {
        let mut rest = text.as_bytes();
        // Without an early exit, this test is vectorised.
        if rest
            .iter()
            .fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte))
        {
            return if within == Within::String {
                self.escape_printable(rest)
            } else {
                self.push(rest)
            };
        }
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
            let numeric = |unit: u16| {
                let [a, b, c, d] =
                    [12, 8, 4, 0].map(|shift| b"0123456789abcdef"[usize::from(unit >> shift & 15)]);
                [b'\\', b'u', a, b, c, d]
            };
            let (byte, after) = (rest[0], &rest[1..]);
            rest = after;
            match byte {
                b'"' | b'\\' => put(&[b'\\', byte]),
                b'\t' | b'\n' | b'\r' if within == Within::Json => rest = after.trim_ascii_start(),
                b'\t' => put(b"\\t"),
                b'\n' => put(b"\\n"),
                b'\r' => put(b"\\r"),
                _ => {
                    let start = text.len() - after.len() - 1;
                    let character = text[start..].chars().next().unwrap_or_default();
                    rest = &text.as_bytes()[start + character.len_utf8()..];
                    match console::is_unprintable(character) {
                        true => character
                            .encode_utf16(&mut [0; 2])
                            .iter()
                            .for_each(|&unit| put(&numeric(unit))),
                        false => put(character.encode_utf8(&mut [0; 4]).as_bytes()),
                    }
                }
            }
        }
        self.length += at;
    }

    /// A JSON body has a quote every few bytes, so all those of one word are dealt with at once.
    fn escape_printable(&mut self, text: &[u8]) {
        self.reserve(2 * text.len() + 4 * WORD);
        let (room, mut at) = (&mut self.bytes[self.length..], 0);
        let mut escape = |word: u64, length: usize| {
            let room: &mut [u8; 3 * WORD + 1] = room[at..].first_chunk_mut()?;
            room[..WORD].copy_from_slice(&word.to_le_bytes());
            let (mut marks, mut added) = (each(word, b'"') | each(word, b'\\'), 0);
            while marks != 0 {
                let index = marks.trailing_zeros() as usize / 8;
                let place = (index + added) % (2 * WORD);
                room[place] = b'\\';
                room[place + 1..][..WORD].copy_from_slice(&(word >> (8 * index)).to_le_bytes());
                (marks, added) = (marks & (marks - 1), added + 1);
            }
            at += length + added;
            Some(())
        };
        let (words, rest) = text.as_chunks();
        words
            .iter()
            .for_each(|word| _ = escape(u64::from_le_bytes(*word), WORD));
        escape(word_of(rest), rest.len());
        self.length += at;
    }
}
