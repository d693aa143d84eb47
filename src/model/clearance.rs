//! What TCP and the decoders report so that packets can be saved safely.
//!
//! To clear bytes means to allow them to be saved, as one clears a document for release. A decoder
//! clears the bytes that it has understood, with masks for their credentials. `-w` overwrites every
//! byte that is never cleared.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use super::{Mask, Side};

/// A TCP connection, by the number of its first packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub u64);

/// Where a segment lies in its connection.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    pub packet: u64,
    pub flow: FlowId,
    pub from: Side,
    /// The offset of its payload in the stream, or `None` if no decoder will see the payload.
    pub offset: Option<i64>,
}

/// One entry of the log that `-w` reads. Its sides are those of the stream, which may be a guess.
#[derive(Debug)]
pub enum Clearance {
    /// A segment has arrived. This comes before its bytes are decoded.
    Placed(Placement),
    /// The stream's first captured byte is at this offset. The decoders count from there.
    Origin(FlowId, Side, u64),
    /// These bytes may be saved with these masks, which count from the start of the range.
    Cleared(FlowId, Side, Range<u64>, Vec<Mask>),
    /// Nothing more will be cleared before this offset.
    Decided(FlowId, Side, u64),
    /// The connection has ended, so nothing more of it will be cleared.
    Ended(FlowId),
}

/// The clearances that have not been collected yet. Its clones share them.
#[derive(Clone, Default)]
pub struct ClearanceLog(Rc<RefCell<Vec<Clearance>>>);

impl ClearanceLog {
    pub fn push(&self, clearance: Clearance) {
        self.0.borrow_mut().push(clearance);
    }

    pub fn take(&self) -> Vec<Clearance> {
        self.0.take()
    }
}

/// Writes the clearances of one connection.
#[derive(Clone)]
pub struct FlowLog {
    log: ClearanceLog,
    flow: FlowId,
    /// The side of the stream that its callers mean by the client.
    client: Side,
}

impl FlowLog {
    pub fn new(log: ClearanceLog, flow: FlowId) -> Self {
        FlowLog {
            log,
            flow,
            client: Side::Client,
        }
    }

    /// Returns a log whose callers mean this side of the stream by the client.
    pub fn with_client(self, client: Side) -> Self {
        FlowLog { client, ..self }
    }

    /// Allows a range of one side's stream to be saved, with these masks.
    pub fn clear(&self, from: Side, range: Range<u64>, masks: Vec<Mask>) {
        if !range.is_empty() {
            let from = if from == Side::Client {
                self.client
            } else {
                !self.client
            };
            self.log
                .push(Clearance::Cleared(self.flow, from, range, masks));
        }
    }
}
