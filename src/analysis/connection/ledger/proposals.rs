//! Settlements that the client has only proposed, and that the broker can still refuse.
//!
//! An AMQP 1.0 receiver can send an outcome without settling the delivery. The outcome counts once
//! the broker settles. The broker may overrule it, for instance because a lock has expired.

use std::ops::RangeInclusive;

use super::channel::Channel;
use super::context::Context;
use super::entry::Settled;
use crate::analysis::observation::{Observation, RefusedSettlement};
use crate::limits;
use crate::model::{Outcome, Reason, Side, Trouble};

impl Channel {
    /// Handles a sender's own settlement of the messages with these tags. The outcomes that their
    /// `receiver` has proposed take effect, unless there is a `refusal`. The messages that had no
    /// outcome are no longer outstanding, and may be delivered again.
    pub fn conclude(
        &mut self,
        tags: &RangeInclusive<u64>,
        receiver: Side,
        refusal: Option<Reason<'_>>,
        context: &mut Context<'_>,
    ) {
        if receiver == Side::Client {
            for proposal in self.take_proposals(tags) {
                match refusal {
                    Some(reason) if !is_echo(&proposal, &reason) => {
                        refuse(proposal, reason, context)
                    }
                    _ => accept(proposal, context),
                }
            }
        }
        self.give_back(receiver, tags, None, context);
    }

    /// Lets the proposals for these tags take effect, because nothing has refused them.
    pub fn accept_proposals(&mut self, tags: &RangeInclusive<u64>, context: &mut Context<'_>) {
        for proposal in self.take_proposals(tags) {
            accept(proposal, context);
        }
    }

    /// Accepts the older proposals if there are too many. A broker that leaves so many unanswered
    /// does not answer them at all.
    pub fn limit_proposals(&mut self, context: &mut Context<'_>) {
        if self.proposals.len() > limits::PROPOSALS {
            let excess = self.proposals.len() - limits::PROPOSALS / 2;
            for proposal in self.proposals.drain(..excess) {
                accept(proposal, context);
            }
        }
    }

    fn take_proposals(&mut self, tags: &RangeInclusive<u64>) -> Vec<Settled> {
        self.proposals
            .extract_if(.., |proposal| tags.contains(&proposal.entry.tag))
            .collect()
    }
}

/// Returns whether the broker's rejection only repeats the client's own, and so refuses nothing.
fn is_echo(proposal: &Settled, reason: &Reason<'_>) -> bool {
    proposal.outcome == Outcome::Reject && reason.trouble != Trouble::LockLost
}

fn accept(proposal: Settled, context: &mut Context<'_>) {
    proposal.take_effect(context.journeys);
    context.settled.push(proposal);
}

/// Reports a refused proposal. The broker will deliver its message again.
fn refuse(proposal: Settled, reason: Reason<'_>, context: &mut Context<'_>) {
    proposal.entry.requeue(context.journeys);
    let refused = RefusedSettlement {
        message: proposal.entry.as_awaited(),
        outcome: proposal.outcome,
        proposed: proposal.proposed,
        reason,
        stamp: context.stamp,
    };
    context
        .judge
        .observe(Observation::SettlementRefused(refused));
}
