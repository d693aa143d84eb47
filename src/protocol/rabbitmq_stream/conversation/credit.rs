//! Translates a subscription's credit, which counts chunks, into the number of messages that the
//! analysis expects.
//!
//! Each chunk holds at least one message. So the analysis is told a number that is never too high,
//! and that reaches zero with the last message of the last chunk that the credit allows.
//!
//! RabbitMQ starts sending only while a subscription has more than half of its initial credit. Once
//! it has started, it can use up the rest. So a stuck consumer is often left with some credit.

use crate::model::Effect;
use crate::protocol::rabbitmq_stream::chunk::Chunk;

/// After this many grants of one chunk in a row, a client is taken to return each chunk's credit.
const SINGLE_GRANTS_AS_PROOF: u32 = 3;
/// Libraries usually start with a credit of 10. The broker then stops once the credit for this many
/// chunks has not been returned.
const UNRETURNED_AS_STALL: u32 = 5;

/// What is known of one subscription's credit.
pub enum Credit {
    /// Every grant and every chunk has been seen since the subscribe.
    Counted {
        /// The chunks that were granted and not yet sent.
        left: u32,
        /// The broker does not start sending with this many or fewer.
        send_limit: u32,
    },
    /// The capture lacks the subscribe, or some commands since.
    Unknown {
        /// How many of the latest grants in a row were for one chunk each.
        single_grants: u32,
        /// The chunks that were sent and whose credit has not come back.
        unreturned: u32,
    },
}

impl Default for Credit {
    fn default() -> Self {
        Credit::Unknown {
            single_grants: 0,
            unreturned: 0,
        }
    }
}

/// Returns the effect which says that a consumer's credit is unknown, so that its wait so far does
/// not count as a stall.
pub fn dismiss_stall(consumer: &[u8]) -> Effect<'_> {
    Effect::InferredCredit {
        consumer,
        credit: None,
    }
}

impl Credit {
    pub fn initial(chunks: u32) -> Credit {
        Credit::Counted {
            left: chunks,
            send_limit: chunks / 2,
        }
    }

    /// Notes that a single active consumer has become inactive. It is then sent nothing, whatever
    /// its credit. The broker may also refuse its grants, so from now on only a lack of all credit
    /// counts as a stall.
    pub fn deactivate<'a>(&mut self, consumer: &'a [u8]) -> Effect<'a> {
        if let Credit::Counted { send_limit, .. } = self {
            *send_limit = 0;
        }
        dismiss_stall(consumer)
    }

    /// Counts a `credit` command that allows this many more chunks, and returns its effects.
    pub fn grant<'a>(&mut self, consumer: &'a [u8], chunks: u32) -> Vec<Effect<'a>> {
        let allows = |credit| Effect::Credit { consumer, credit };
        match self {
            _ if chunks == 0 => Vec::new(),
            Credit::Counted { left, send_limit } => {
                *left = left.saturating_add(chunks);
                match left.saturating_sub(*send_limit) {
                    // The consumer is at work, which ends its stall. But it still gets nothing, so
                    // a new wait begins.
                    0 => vec![allows(chunks), dismiss_stall(consumer), allows(0)],
                    usable => vec![allows(usable)],
                }
            }
            Credit::Unknown {
                single_grants,
                unreturned,
            } => {
                *single_grants = if chunks == 1 {
                    single_grants.saturating_add(1)
                } else {
                    0
                };
                *unreturned = unreturned.saturating_sub(chunks);
                vec![allows(chunks)]
            }
        }
    }

    /// Counts a chunk whose messages are about to be emitted. `committed` is the first offset of
    /// the stream's latest chunk, which version 2 of deliver gives.
    pub fn spend<'a>(
        &mut self,
        consumer: &'a [u8],
        chunk: &Chunk,
        committed: Option<u64>,
    ) -> Vec<Effect<'a>> {
        let messages = chunk.message_count();
        match self {
            // The broker has sent more than our count allows, so the count is wrong.
            Credit::Counted { left: 0, .. } => {
                *self = Credit::default();
                vec![dismiss_stall(consumer)]
            }
            Credit::Counted { left, send_limit } => {
                let was_short = left <= send_limit;
                *left -= 1;
                let credit = left.saturating_sub(*send_limit).saturating_add(messages);
                // If its credit was short, this chunk shows that the broker could send all the
                // same.
                let dismissal = was_short.then(|| dismiss_stall(consumer));
                let counted = Effect::Credit { consumer, credit };
                dismissal.into_iter().chain([counted]).collect()
            }
            Credit::Unknown {
                single_grants,
                unreturned,
            } => {
                *unreturned = unreturned.saturating_add(1);
                // If the stream holds later chunks, the broker would send them at once. So if
                // neither one of them nor a new grant follows, the broker must be out of credit.
                let is_behind = committed.is_some_and(|committed| committed > chunk.first_offset);
                let may_be_short = is_behind || *unreturned >= UNRETURNED_AS_STALL;
                let returns_each_chunk = *single_grants >= SINGLE_GRANTS_AS_PROOF;
                vec![Effect::InferredCredit {
                    consumer,
                    credit: (returns_each_chunk && may_be_short && messages > 0)
                        .then_some(messages),
                }]
            }
        }
    }
}
