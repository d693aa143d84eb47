//! The result of dissecting a batch. It borrows nothing, so that one thread can dissect packets
//! while another reassembles them.

use std::ops::Range;

use super::dissect::Dissector;
use super::icmp::RejectedSegment;
use super::segment::{Header, Segment};
use crate::capture::Batch;
use crate::limits::Limit;
use crate::model::{Other, Stamp};

/// What one packet turned out to be.
pub enum Dissected {
    /// A TCP segment, with the range of its payload in the batch's buffer.
    Segment(Header, Range<u32>),
    /// An IP fragment that completed a TCP segment, with that segment's header and payload.
    Joined(Header, Box<[u8]>),
    /// An IP fragment that completed nothing. The limit is set if another datagram's fragments were
    /// dropped to make room.
    Fragment(Stamp, Option<&'static Limit>),
    /// An ICMP error that rejects a TCP segment.
    Rejected(Stamp, Box<RejectedSegment>),
    /// Any other packet that holds no TCP.
    Other(Stamp, Other),
}

impl Dissector {
    /// Returns one result for each packet of the batch, in the same order.
    pub fn dissect_all(&mut self, batch: &Batch) -> Vec<Dissected> {
        let mut all = Vec::with_capacity(batch.packets().len());
        for packet in batch.packets() {
            let count_before = all.len();
            let outcome = self.dissect(&packet, &mut |segment| {
                all.push(Dissected::of(segment, batch.bytes()))
            });
            if let Err(other) = outcome {
                all.push(match self.rejected.take() {
                    Some(rejected) => Dissected::Rejected(packet.stamp, rejected.into()),
                    None => Dissected::Other(packet.stamp, other),
                });
            } else if all.len() == count_before {
                // Only a fragment is neither delivered nor refused.
                all.push(Dissected::Fragment(packet.stamp, self.take_limit()));
            }
        }
        all
    }
}

impl Dissected {
    /// Refers to the payload if it lies in the `batch` buffer. One that was joined from fragments
    /// does not, and is copied.
    fn of(&Segment { header, payload }: &Segment<'_>, batch: &[u8]) -> Self {
        let start_in_batch = match payload.first() {
            Some(first) => batch.element_offset(first),
            None => Some(0),
        };
        match start_in_batch {
            Some(start) => Dissected::Segment(header, start as u32..(start + payload.len()) as u32),
            None => Dissected::Joined(header, payload.into()),
        }
    }

    pub fn header(&self) -> Option<&Header> {
        match self {
            Dissected::Segment(header, _) | Dissected::Joined(header, _) => Some(header),
            Dissected::Fragment(..) | Dissected::Rejected(..) | Dissected::Other(..) => None,
        }
    }

    pub fn stamp(&self) -> Stamp {
        match self {
            Dissected::Segment(header, _) | Dissected::Joined(header, _) => header.stamp,
            Dissected::Fragment(stamp, _)
            | Dissected::Rejected(stamp, _)
            | Dissected::Other(stamp, _) => *stamp,
        }
    }
}
