//! Which rows lead to which. Each row heads a chain through the links that touch it.

use std::collections::VecDeque;
use std::num::NonZeroU64;

use super::RowId;
use crate::model::{MatchedBy, Outcome};

/// What the later of two rows is to the earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Reply,
    RpcReply,
    Copy(MatchedBy),
    Settlement(Outcome),
    Finding,
}

/// 1, 2, ... in the order in which they were made.
#[derive(Clone, Copy)]
pub struct LinkId(NonZeroU64);

struct Link {
    /// The earlier row, and the later.
    rows: [RowId; 2],
    /// For each of them, its link before this one.
    older: [Option<LinkId>; 2],
    relation: Relation,
}

#[derive(Default)]
pub struct Links {
    links: VecDeque<Link>,
    forgotten: u64,
}

impl Links {
    pub fn add(
        &mut self,
        rows: [RowId; 2],
        older: [Option<LinkId>; 2],
        relation: Relation,
    ) -> LinkId {
        let id = NonZeroU64::MIN.saturating_add(self.forgotten + self.links.len() as u64);
        self.links.push_back(Link {
            rows,
            older,
            relation,
        });
        LinkId(id)
    }

    /// The rows that `row` is linked with, the latest link first.
    pub fn of(
        &self,
        row: RowId,
        mut next: Option<LinkId>,
    ) -> impl Iterator<Item = (RowId, Relation)> {
        std::iter::from_fn(move || {
            let link = self
                .links
                .get(next?.0.get().checked_sub(self.forgotten + 1)? as usize)?;
            let own = usize::from(link.rows[1] == row);
            next = link.older[own];
            Some((link.rows[1 - own], link.relation))
        })
    }

    /// Drops the oldest links for as long as they lead to a row before `first`, or there are too many.
    pub fn forget(&mut self, first: RowId, most: usize) {
        while self
            .links
            .front()
            .is_some_and(|link| link.rows[0] < first || self.links.len() > most)
        {
            self.links.pop_front();
            self.forgotten += 1;
        }
    }
}
