//! The links between rows, such as from a request to its reply.
//!
//! All links are in one queue, in the order in which they were made. A row holds only the id of its
//! latest link, and each link holds the id of the link before it for both of its rows. So the links
//! of a row form a chain, and need no allocation of their own.

use std::collections::VecDeque;
use std::iter;
use std::num::NonZeroU64;

use super::RowId;
use crate::model::{MatchedBy, Outcome};

/// What the later of two rows is to the earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It is the command that answers a request.
    Reply,
    /// It is the message that answers an RPC call.
    RpcReply,
    /// It is a delivery or a return of a published message.
    Copy(MatchedBy),
    /// It is the command that settles a message.
    Settlement(Outcome),
    /// It is a finding that has the earlier row as evidence.
    Finding,
}

/// Links are numbered from 1, in the order in which they were made.
#[derive(Clone, Copy)]
pub struct LinkId(NonZeroU64);

/// One of the two rows of a link.
#[derive(Clone, Copy)]
pub struct LinkEnd {
    pub row: RowId,
    /// The link that was made for this row before this one.
    pub previous_link: Option<LinkId>,
}

struct Link {
    earlier: LinkEnd,
    later: LinkEnd,
    relation: Relation,
}

#[derive(Default)]
pub struct Links {
    links: VecDeque<Link>,
    /// How many links have been dropped from the front.
    forgotten: u64,
}

impl Links {
    /// Adds a link. Both rows must then hold the id that is returned as their latest.
    pub fn add(&mut self, earlier: LinkEnd, later: LinkEnd, relation: Relation) -> LinkId {
        let made_so_far = self.forgotten + self.links.len() as u64;
        self.links.push_back(Link {
            earlier,
            later,
            relation,
        });
        LinkId(NonZeroU64::MIN.saturating_add(made_so_far))
    }

    fn get(&self, LinkId(number): LinkId) -> Option<&Link> {
        let index = number.get().checked_sub(self.forgotten + 1)?;
        self.links.get(index as usize)
    }

    /// Follows the chain of `row` from its latest link, and returns the row at each other end.
    pub fn chain(
        &self,
        row: RowId,
        latest_link: Option<LinkId>,
    ) -> impl Iterator<Item = (RowId, Relation)> {
        let mut next = latest_link;
        iter::from_fn(move || {
            let link = self.get(next?)?;
            let (own_end, other_end) = if link.later.row == row {
                (link.later, link.earlier)
            } else {
                (link.earlier, link.later)
            };
            next = own_end.previous_link;
            Some((other_end.row, link.relation))
        })
    }

    /// Drops the oldest links while they lead to a row before `first_row`, or there are too many.
    pub fn forget_oldest(&mut self, first_row: RowId, max_links: usize) {
        while let Some(oldest) = self.links.front()
            && (oldest.earlier.row < first_row || self.links.len() > max_links)
        {
            self.links.pop_front();
            self.forgotten += 1;
        }
    }
}
