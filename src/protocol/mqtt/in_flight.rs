//! Turns the packet ids of one sender's messages into tags that only rise, as the ledger needs.
//!
//! A packet id has 16 bits, and is free again as soon as its message is acknowledged.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::limits::ENTRY_SIZE;
use crate::limits::Limit;
use crate::util::budget::Share;

/// The messages at QoS 1 or 2 that one side has sent, and the other has not acknowledged.
pub struct InFlight {
    /// The tag of the message that has each packet id.
    tags: HashMap<u16, u64>,
    last_tag: u64,
    memory: Share,
}

/// What a PUBLISH with a packet id means for the messages in flight.
pub enum Sent {
    /// It is a new message, with this tag.
    New(u64),
    /// Its id was in use, so the sender has stopped waiting for the message with the tag `earlier`.
    /// The capture may lack that acknowledgement.
    Replacing { tag: u64, earlier: u64 },
    /// It repeats a message that is still in flight, and one acknowledgement will do for both.
    Again,
}

impl InFlight {
    pub fn new(memory: Share) -> Self {
        InFlight {
            tags: HashMap::default(),
            last_tag: 0,
            memory,
        }
    }

    /// Notes a PUBLISH with this packet id. `is_duplicate` is its DUP flag.
    pub fn send(&mut self, packet_id: u16, is_duplicate: bool) -> Result<Sent, &'static Limit> {
        let earlier = self.tags.get(&packet_id).copied();
        match earlier {
            Some(_) if is_duplicate => return Ok(Sent::Again),
            Some(_) => {}
            None => self.memory.grow(ENTRY_SIZE)?,
        }
        self.last_tag += 1;
        let tag = self.last_tag;
        self.tags.insert(packet_id, tag);
        Ok(earlier.map_or(Sent::New(tag), |earlier| Sent::Replacing { tag, earlier }))
    }

    /// Forgets all messages if there are at least `count` of them, and returns a range that holds
    /// their tags.
    pub fn forget_if_at_least(&mut self, count: usize) -> Option<RangeInclusive<u64>> {
        (self.tags.len() >= count).then(|| {
            self.tags.clear();
            self.memory.shrink(self.memory.size());
            0..=self.last_tag
        })
    }

    /// Frees a packet id. Returns the tag of its message, unless the capture lacks that.
    pub fn acknowledge(&mut self, packet_id: u16) -> Option<u64> {
        let tag = self.tags.remove(&packet_id)?;
        self.memory.shrink(ENTRY_SIZE);
        Some(tag)
    }
}
