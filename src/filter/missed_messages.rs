//! The advice for a filter such as `outcome == reject` in a view of messages.
//!
//! A settlement comes after its message has been passed over, so such a filter cannot show it.

use std::collections::BTreeSet;

use crate::model::{Count, MessageId};

/// How many messages the advice names.
const MAX_NAMED: usize = 100;

/// Collects the messages that were not selected, although their settlements or calls were.
#[derive(Default)]
pub struct MissedMessages {
    /// The lowest ids.
    ids: BTreeSet<u64>,
    has_more: bool,
}

impl MissedMessages {
    pub fn add(&mut self, MessageId(id): MessageId) {
        self.ids.insert(id);
        if self.ids.len() > MAX_NAMED {
            self.ids.pop_last();
            self.has_more = true;
        }
    }

    /// Returns `None` if no message was missed.
    pub fn advice(&self) -> Option<String> {
        if self.ids.is_empty() {
            return None;
        }
        let ids = Vec::from_iter(&self.ids);
        let runs = ids.chunk_by(|&&id, &&next| id + 1 == next);
        let runs = Vec::from_iter(runs.map(|run| match run {
            [first, .., last] => format!("{first}..{last}"),
            _ => run[0].to_string(),
        }));
        let which = if self.has_more {
            format!("the first {}", Count(MAX_NAMED as u64))
        } else {
            "those".into()
        };
        Some(format!(
            "the filter matches what became of some messages, which is known only after they have gone by\n  \
             --show journeys shows each with its fate\n  \
             --show messages -Y 'id in {{{}}}' shows {which} whole",
            runs.join(", ")
        ))
    }
}
