//! A command that has been read, as one flat list that serves command after command.

use std::ops::Range;

use foldhash::HashMap;

use super::cache::{Cache, Cached};
use super::format::Fit;
use super::layout::Class;
use crate::limits::Limit;

#[derive(Clone, Copy)]
pub enum Token {
    /// Null, or not in this version.
    Absent,
    /// Not reached, or made of something hidden.
    Unknown,
    /// Whatever this slot of the cache holds, which we did not see.
    Hidden(u16),
    Flag(bool),
    Int(i64),
    /// Within the frame.
    Bytes(Place),
    /// An id or a destination, as text within [`Tokens::texts`].
    Id(Class, Place),
    /// Its fields are the tokens from this one on.
    Object(u8, u32),
    Throwable(u32),
    StackFrame(u32),
    /// Within the tokens.
    List(Place),
}

#[derive(Clone, Copy)]
pub struct Place(u32, u32);

impl Place {
    pub fn new(range: Range<usize>) -> Self {
        Place(range.start as u32, range.end as u32)
    }

    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

/// The latest command, which is the first token. After a flaw, what came before it is there.
#[derive(Default)]
pub struct Tokens {
    pub all: Vec<Token>,
    pub texts: Vec<u8>,
    pub passwords: Vec<Range<usize>>,
    /// Where its maps of properties and options lie in the frame.
    pub maps: Vec<Range<usize>>,
    /// The content of messages other than its own, such as the one that an advisory tells of.
    pub attached_contents: Vec<Range<usize>>,
    /// A message's content within the frame, as declared.
    pub content: Option<Range<usize>>,
    /// The bits after the content's own show that the rest of its message fills no slot.
    pub ends_plainly: bool,
    /// How many objects within the command had a fitting type, which noise seldom does.
    pub markers: usize,
    /// What it puts in the cache.
    pub stores: HashMap<u16, Token>,
    /// A trial would have gone the same way in every earlier version down to this one.
    pub alike_since: u8,
    /// It came to where a stack trace can be.
    pub met_trace: bool,
}

impl Tokens {
    pub fn clear(&mut self) {
        // One large command must not weigh on its connection for good.
        if self.all.capacity() > 1024 || self.texts.capacity() > 4096 {
            *self = Tokens::default();
        }
        self.all.clear();
        self.texts.clear();
        self.passwords.clear();
        self.maps.clear();
        self.attached_contents.clear();
        self.stores.clear();
        (self.content, self.ends_plainly, self.markers) = (None, false, 0);
        (self.alike_since, self.met_trace) = (1, false);
    }

    /// What a failure to read says of other formats.
    pub fn misfit(&self) -> Fit {
        Fit::No {
            since: self.alike_since,
            stack_traces: self.met_trace,
        }
    }

    /// Does to the cache what the command says.
    pub fn commit(&self, cache: &mut Cache) -> Result<(), &'static Limit> {
        let mut result = Ok(());
        for (&slot, token) in &self.stores {
            let value = match *token {
                Token::Absent => Some(Cached::Null),
                Token::Id(class, text) => Some(Cached::Id(class, self.texts[text.range()].into())),
                _ => None,
            };
            result = result.and(cache.store(slot, value));
        }
        result
    }
}
