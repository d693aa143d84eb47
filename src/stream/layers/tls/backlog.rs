//! Keeps a connection's events while it waits for its secret to appear in the key log.

use std::ops::Range;

use crate::limits::{AWAITING_ONE_SECRET, Limit};
use crate::model::{Side, Stamp, StreamEvent};
use crate::util::budget::{Budget, Share};

/// The events of both sides that have come since the wait began, in order.
pub struct Backlog {
    events: Vec<(Side, Stamp, KeptEvent)>,
    /// The bytes of all the events, one after the other.
    bytes: Vec<u8>,
    memory: Share,
}

enum KeptEvent {
    /// A range of [`Backlog::bytes`].
    Bytes(Range<usize>),
    Other(StreamEvent<'static>),
}

impl Backlog {
    pub fn new(budget: &Budget) -> Self {
        Backlog {
            events: Vec::new(),
            bytes: Vec::new(),
            memory: budget.share(),
        }
    }

    /// Keeps an event, or returns the limit that leaves no room for it.
    pub fn push(
        &mut self,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) -> Result<(), &'static Limit> {
        if self.bytes.len() > AWAITING_ONE_SECRET.max {
            return Err(&AWAITING_ONE_SECRET);
        }
        self.memory.grow(size_of::<(Side, Stamp, KeptEvent)>())?;
        let kept = match event {
            StreamEvent::Bytes(bytes) => {
                self.memory.grow(bytes.len())?;
                let start = self.bytes.len();
                self.bytes.extend(bytes);
                KeptEvent::Bytes(start..self.bytes.len())
            }
            StreamEvent::Start => KeptEvent::Other(StreamEvent::Start),
            StreamEvent::Origin(offset) => KeptEvent::Other(StreamEvent::Origin(offset)),
            StreamEvent::Gap(gap) => KeptEvent::Other(StreamEvent::Gap(gap)),
            StreamEvent::Unseen => KeptEvent::Other(StreamEvent::Unseen),
            StreamEvent::Signal(signal) => KeptEvent::Other(StreamEvent::Signal(signal)),
        };
        self.events.push((from, stamp, kept));
        Ok(())
    }

    /// Passes on all the events, in the order in which they came.
    pub fn replay(self, mut on_event: impl FnMut(Side, Stamp, StreamEvent<'_>)) {
        // The events may go into a new backlog, which needs the room.
        drop(self.memory);
        for (from, stamp, kept) in self.events {
            match kept {
                KeptEvent::Bytes(range) => {
                    on_event(from, stamp, StreamEvent::Bytes(&self.bytes[range]))
                }
                KeptEvent::Other(event) => on_event(from, stamp, event),
            }
        }
    }
}
