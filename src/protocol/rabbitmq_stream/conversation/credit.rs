//! A subscription's credit, which counts chunks, in the analysis's terms, which count messages.
//!
//! Each chunk holds a message at least. So the analysis is told a number that is never too high,
//! and that reaches zero with the last message of the last chunk that the credit allows.

use crate::model::Effect;
use crate::protocol::rabbitmq_stream::chunk::Chunk;

/// After this many grants of one chunk in a row, a client is taken to return each chunk's credit.
const GRANTS_AS_HABIT: u32 = 3;

pub enum Credit {
    /// The subscription may be sent this many more chunks.
    Counted(u32),
    /// The capture lacks the subscribe, or some commands since.
    Unknown { single_grants: u32 },
}

impl Default for Credit {
    fn default() -> Self {
        Credit::Unknown { single_grants: 0 }
    }
}

impl Credit {
    pub fn grant<'a>(&mut self, consumer: &'a [u8], chunks: u32) -> Option<Effect<'a>> {
        let credit = match self {
            Credit::Counted(left) => {
                *left = left.saturating_add(chunks);
                *left
            }
            Credit::Unknown { single_grants } => {
                *single_grants = if chunks == 1 {
                    single_grants.saturating_add(1)
                } else {
                    0
                };
                chunks
            }
        };
        (chunks > 0).then_some(Effect::Credit { consumer, credit })
    }

    /// Counts a chunk whose messages are about to be emitted. `committed` is the first offset of the
    /// stream's latest chunk, which version 2 of deliver gives.
    pub fn spend<'a>(
        &mut self,
        consumer: &'a [u8],
        chunk: &Chunk,
        committed: Option<u64>,
    ) -> Effect<'a> {
        let messages = chunk.message_count();
        let has_habit = match self {
            Credit::Counted(left @ 1..) => {
                *left -= 1;
                let credit = left.saturating_add(messages);
                return Effect::Credit { consumer, credit };
            }
            // The broker has sent more than our count allows, so the count is wrong.
            Credit::Counted(0) => {
                *self = Credit::default();
                false
            }
            Credit::Unknown { single_grants } => *single_grants >= GRANTS_AS_HABIT,
        };
        // If the stream holds later chunks, and neither one of those nor this chunk's credit
        // follows, then it is credit that the broker lacks.
        let is_behind = committed.is_some_and(|committed| committed > chunk.first_offset);
        Effect::InferredCredit {
            consumer,
            credit: (has_habit && is_behind && messages > 0).then_some(messages),
        }
    }
}
