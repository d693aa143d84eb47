//! Holds a command that has been read, as a flat list with one token for each field.
//!
//! The fields of an object lie side by side in the list, in the order of its layout. A field that
//! holds another object has the index of that object's first field. Tokens point into the frame and
//! copy nothing from it, and the list is reused, so most commands need no allocation.

use std::ops::Range;

use foldhash::HashMap;

use super::cache::{Cache, Cached};
use super::format::FormatMismatch;
use super::layout::Category;
use crate::limits::Limit;

/// Room for more tokens than this, or for more bytes of ids, is freed before the next command.
/// Otherwise one large command would take up memory for as long as its connection lasts.
const KEPT_TOKENS: usize = 1024;
const KEPT_ID_TEXT: usize = 4096;

/// The value of one field.
#[derive(Clone, Copy)]
pub enum Token {
    /// The field is null, or the version in use does not have it.
    Absent,
    /// Reading did not get this far, or the value is built from one that we do not know.
    Unknown,
    /// The value is in this slot of the cache, which we did not see being filled.
    UnseenSlot(u16),
    Flag(bool),
    Int(i64),
    /// A string or an array of bytes, at this range of the frame.
    Bytes(CompactRange),
    /// An id or a destination, whose text is at this range of [`Tokens::id_text`].
    Id(Category, CompactRange),
    /// An object of the type `code`, whose fields are the tokens from the index `first` on.
    Object {
        code: u8,
        first: u32,
    },
    /// An exception, whose fields are the tokens from this index on. It has no type on the wire.
    Throwable(u32),
    /// One line of a stack trace, whose fields are the tokens from this index on.
    StackFrame(u32),
    /// An array, whose elements are this range of the tokens.
    List(CompactRange),
}

/// A range of indexes that is `Copy`, and small enough to keep a [`Token`] at 16 bytes.
#[derive(Clone, Copy)]
pub struct CompactRange {
    start: u32,
    end: u32,
}

impl CompactRange {
    pub fn new(range: Range<usize>) -> Self {
        CompactRange {
            start: range.start as u32,
            end: range.end as u32,
        }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The command that was read last. If reading failed, this holds what came before the flaw.
#[derive(Default)]
pub struct Tokens {
    /// All the tokens. The first is the command itself.
    pub list: Vec<Token>,
    /// The texts of the command's ids and destinations, back to back.
    pub id_text: Vec<u8>,
    /// The values that the command puts into the cache, by slot.
    pub cache_updates: HashMap<u16, Token>,

    /// Where the frame has passwords, and strings that contain one.
    pub passwords: Vec<Range<usize>>,
    /// Where the frame has maps of properties or options, which can hold credentials too.
    pub maps: Vec<Range<usize>>,
    /// Where the frame has the first content of a message. This is the range that its size states,
    /// so it may run past the bytes that were captured.
    pub content: Option<Range<usize>>,
    /// Where the frame has any further contents, such as that of a message in an advisory.
    pub attached_contents: Vec<Range<usize>>,
    /// Whether the command's flags show that the fields behind `content` fill no slot of the cache.
    /// The cache then stays valid even if those fields were not captured.
    pub tail_fills_no_slot: bool,

    /// The number of nested objects whose type fitted their field. Noise seldom has any.
    pub typed_objects: usize,
    /// What a failure to read the command in a guessed format says about other formats.
    pub mismatch: FormatMismatch,
}

impl Tokens {
    /// Empties the tokens for the next command.
    pub fn clear(&mut self) {
        if self.list.capacity() > KEPT_TOKENS || self.id_text.capacity() > KEPT_ID_TEXT {
            *self = Tokens::default();
        }
        self.list.clear();
        self.id_text.clear();
        self.cache_updates.clear();
        self.passwords.clear();
        self.maps.clear();
        self.content = None;
        self.attached_contents.clear();
        self.tail_fills_no_slot = false;
        self.typed_objects = 0;
        self.mismatch = FormatMismatch::default();
    }

    /// Fills the slots that the command fills. After an error the other slots are still updated, so
    /// that none keeps a stale value.
    pub fn update_cache(&self, cache: &mut Cache) -> Result<(), &'static Limit> {
        let mut result = Ok(());
        for (&slot, token) in &self.cache_updates {
            let value = match *token {
                Token::Absent => Some(Cached::Null),
                Token::Id(category, text) => {
                    Some(Cached::Id(category, self.id_text[text.range()].into()))
                }
                _ => None,
            };
            result = result.and(cache.store(slot, value));
        }
        result
    }
}
