//! Finds the link that a flow is about, when the attach that gave it its handle was missed.
//!
//! A receiver's flows and its sender's transfers each carry their own side's handle, and the two
//! need not be equal. But from one flow to the next, the `delivery-count` rises by the number of
//! deliveries on that link. So the flows are about the link on which exactly that many deliveries
//! were seen.

use foldhash::HashMap;

use super::credit::Grant;
use super::limits::LINKS_COMPARED;
use super::paired::Key;
use crate::model::Side;

/// The latest flow under each of a session's handles that stands for no known link.
#[derive(Default)]
pub struct StrayFlows {
    by_handle: HashMap<(Side, u32), StrayFlow>,
}

/// A flow whose handle stands for no known link.
pub struct StrayFlow {
    pub grant: Grant,
    /// The links that it could be about, as they were when it was sent.
    pub candidates: Vec<Candidate>,
}

/// A link of which only the sender's handle is known.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub key: Key,
    pub handle: u32,
    /// How many deliveries have been seen on it.
    pub deliveries: u32,
}

/// The link that a flow has turned out to be about.
#[derive(Debug, PartialEq, Eq)]
pub struct Match {
    pub key: Key,
    /// How much of the previous flow's credit was left when this flow came.
    pub credit_left: u32,
}

impl StrayFlows {
    /// Compares a flow with the previous one under its handle, and returns the link that the two
    /// reveal. If they reveal none, this flow is kept to be compared with the next.
    pub fn identify(&mut self, from: Side, handle: u32, flow: StrayFlow) -> Option<Match> {
        let earlier = self.by_handle.remove(&(from, handle));
        let found = earlier.and_then(|earlier| flow.link_since(&earlier, handle));
        if found.is_none() && self.by_handle.len() < LINKS_COMPARED {
            self.by_handle.insert((from, handle), flow);
        }
        found
    }

    /// Forgets the flow under a handle that has been detached, or given to a new link.
    pub fn forget(&mut self, from: Side, handle: u32) {
        self.by_handle.remove(&(from, handle));
    }
}

impl StrayFlow {
    /// The link that has made as many deliveries as the receiver has counted since `earlier`. If
    /// others were busy too, that could be chance, so the link must also have the same handle.
    fn link_since(&self, earlier: &StrayFlow, handle: u32) -> Option<Match> {
        let counted = self
            .grant
            .delivery_count?
            .wrapping_sub(earlier.grant.delivery_count?);
        let seen_on = |link: &Candidate| {
            let before = earlier
                .candidates
                .iter()
                .find(|before| before.key == link.key);
            link.deliveries
                .wrapping_sub(before.map_or(0, |before| before.deliveries))
        };
        let busy: Vec<_> = self
            .candidates
            .iter()
            .filter(|link| seen_on(link) > 0)
            .collect();
        let link = match busy[..] {
            [only] => only,
            _ => busy.into_iter().find(|link| link.handle == handle)?,
        };
        (seen_on(link) == counted).then(|| Match {
            key: link.key,
            credit_left: earlier.grant.link_credit.saturating_sub(counted),
        })
    }
}
