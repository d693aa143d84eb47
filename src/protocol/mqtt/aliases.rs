//! The topic aliases of MQTT 5. Each sender has its own, and can move one to another topic.

use foldhash::HashMap;

use super::limits::ENTRY_SIZE;
use crate::limits::Limit;
use crate::util::budget::Share;

/// The topic that each of one sender's aliases stands for.
pub struct Aliases {
    topics: HashMap<u32, Box<[u8]>>,
    memory: Share,
}

impl Aliases {
    pub fn new(memory: Share) -> Self {
        Aliases {
            topics: HashMap::default(),
            memory,
        }
    }

    /// Makes the alias stand for this topic. If there is no room, it stands for none.
    pub fn set(&mut self, alias: u32, topic: &[u8]) -> Result<(), &'static Limit> {
        if let Some(earlier) = self.topics.remove(&alias) {
            self.memory.shrink(ENTRY_SIZE + earlier.len());
        }
        self.memory.grow(ENTRY_SIZE + topic.len())?;
        self.topics.insert(alias, topic.into());
        Ok(())
    }

    pub fn topic(&self, alias: u32) -> Option<&[u8]> {
        self.topics.get(&alias).map(Box::as_ref)
    }

    /// Forgets all aliases, because a packet that was not read may have moved any of them.
    pub fn forget(&mut self) {
        self.topics = HashMap::default();
        self.memory.shrink(self.memory.size());
    }
}
