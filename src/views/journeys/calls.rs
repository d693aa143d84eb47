//! The RPC calls, in the order of their requests.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::{BLOCK_LINES, name_excerpt, rows_in_blocks};
use crate::limits;
use crate::model::{MessageId, Origin, PairedBy, Rpc, Span, Stamp};
use crate::views::ChannelLabel;
use crate::views::Extent;
use crate::views::spool::Spool;
use crate::views::wire_excerpt::RouteExcerpt;

pub struct Calls {
    extent: Extent,
    /// The most recently ended calls, by the ids of their requests. Calls end in another order than
    /// they began, so they are sorted here before they are spooled. A call that is still open when
    /// later ones have been spooled is listed out of order.
    latest: BTreeMap<MessageId, CallRow>,
    spool: Spool<u64, Vec<CallRow>>,
    pub total: u64,
    /// How many calls have no reply in the capture.
    pub unanswered: u64,
}

/// One call and its reply. The correlation id and the reply address are cut to about
/// [`name_room`](super::name_room) bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct CallRow {
    /// Our id for the request.
    pub request: MessageId,
    pub requested: Stamp,
    pub correlation_id: Option<Box<[u8]>>,
    /// The channel on which the request was seen.
    pub seen_on: ChannelLabel,
    /// Where the request went.
    pub route: RouteExcerpt,
    pub reply_to: Box<[u8]>,
    pub reply: Option<CallReply>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CallReply {
    pub packet: u64,
    /// The time since the request.
    pub took: Span,
    /// The reply names no call, and was taken to answer the oldest.
    pub is_paired_by_order: bool,
}

impl Calls {
    pub(super) fn new(extent: Extent) -> Self {
        Calls {
            extent,
            latest: BTreeMap::new(),
            spool: Spool::default(),
            total: 0,
            unanswered: 0,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = io::Result<CallRow>> {
        rows_in_blocks(&self.spool).chain(self.latest.values().cloned().map(Ok))
    }

    pub(super) fn add(&mut self, origin: &Origin<'_>, rpc: &Rpc<'_>) {
        let row = CallRow::of(origin, rpc, self.extent);
        self.total += 1;
        self.unanswered += u64::from(row.reply.is_none());
        self.latest.insert(row.request, row);

        if self.latest.len() >= limits::CALLS_SORTED {
            let oldest_first = std::iter::from_fn(|| self.latest.pop_first());
            let block = oldest_first.take(BLOCK_LINES).map(|(_, row)| row).collect();
            self.spool.put(self.total, &block);
        }
    }

    /// Returns an error if some rows could not be kept.
    pub(super) fn check(&mut self) -> io::Result<()> {
        self.spool.check()
    }
}

impl CallRow {
    fn of(origin: &Origin<'_>, rpc: &Rpc<'_>, extent: Extent) -> Self {
        let (request, requested) = rpc.request;
        CallRow {
            request,
            requested,
            correlation_id: rpc.correlation_id.map(|id| name_excerpt(id, extent)),
            seen_on: ChannelLabel::of(origin),
            route: RouteExcerpt::of(rpc.route),
            reply_to: name_excerpt(rpc.reply_to, extent),
            reply: rpc.reply.map(|(_, replied)| CallReply {
                packet: replied.packet,
                took: replied.since(requested),
                is_paired_by_order: rpc.paired_by == Some(PairedBy::Order),
            }),
        }
    }
}
