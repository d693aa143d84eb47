//! What the ledger returns about a command or a message, to be put into its record.

use std::rc::Rc;

use super::subscription::Subscription;
use crate::analysis::correlate::journeys::DeliveryHistory;
use crate::model::{Acks, Window};

/// What the effects of one command add up to.
#[derive(Default)]
pub struct CommandResult {
    /// Whether one of the command's effects is a refusal, or `None` until that is first needed. It
    /// is worked out only once, since a command can have thousands of effects.
    pub is_refusal: Option<bool>,
    /// How full the prefetch window is after the command, if that is known exactly.
    pub window: Option<Window>,
    /// Whether the command may have settled a message that had been forgotten for lack of room.
    pub is_approximate: bool,
}

/// What the ledger knows of a message.
pub struct MessageFacts {
    /// The consumer to which it was delivered. A publish or a return has none.
    pub subscription: Option<Rc<Subscription>>,
    pub history: Option<DeliveryHistory>,
    /// Whether a settlement is to be expected.
    pub acks: Acks,
    /// How full the prefetch window is after a delivery, if that is known exactly.
    pub window: Option<Window>,
}

impl MessageFacts {
    /// Returns the facts of a message that went to no consumer.
    pub(super) fn without_consumer(history: Option<DeliveryHistory>, acks: Acks) -> Self {
        MessageFacts {
            subscription: None,
            history,
            acks,
            window: None,
        }
    }

    /// Returns the queue that its consumer has subscribed to, if that was captured.
    pub fn subscribed_queue(&self) -> Option<&[u8]> {
        self.subscription.as_ref()?.queue.as_deref()
    }
}
