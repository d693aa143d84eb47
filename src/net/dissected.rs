//! A batch's segments, worked out apart from the rest so that another thread can do it.

use std::ops::Range;

use super::dissect::Dissector;
use super::segment::{Header, Segment};
use crate::capture::Batch;
use crate::limits::Limit;
use crate::model::{Other, Stamp};

/// What one packet turned out to be.
pub enum Dissected {
    /// With the place of its payload in the batch.
    Segment(Header, Range<u32>),
    /// It completed a fragmented segment.
    Joined(Header, Box<[u8]>),
    /// Perhaps another datagram's fragments were dropped to make room for it.
    Fragment(Stamp, Option<&'static Limit>),
    Other(Stamp, Other),
}

impl Dissector {
    /// One for each packet.
    pub fn dissect_all(&mut self, batch: &Batch) -> Vec<Dissected> {
        let mut all = Vec::with_capacity(batch.packets().len());
        for (index, packet) in batch.packets().enumerate() {
            match self.dissect(&packet, &mut |segment| {
                all.push(Dissected::of(segment, batch.bytes()))
            }) {
                Err(other) => all.push(Dissected::Other(packet.stamp, other)),
                Ok(()) if all.len() == index => {
                    all.push(Dissected::Fragment(packet.stamp, self.take_limit()))
                }
                Ok(()) => {}
            }
        }
        all
    }
}

impl Dissected {
    fn of(&Segment { header, payload }: &Segment<'_>, batch: &[u8]) -> Self {
        match payload
            .first()
            .map_or(Some(0), |first| batch.element_offset(first))
        {
            Some(start) => Dissected::Segment(header, start as u32..(start + payload.len()) as u32),
            None => Dissected::Joined(header, payload.into()),
        }
    }

    pub fn header(&self) -> Option<&Header> {
        match self {
            Dissected::Segment(header, _) | Dissected::Joined(header, _) => Some(header),
            Dissected::Fragment(..) | Dissected::Other(..) => None,
        }
    }

    pub fn stamp(&self) -> Stamp {
        match self {
            Dissected::Segment(header, _) | Dissected::Joined(header, _) => header.stamp,
            Dissected::Fragment(stamp, _) | Dissected::Other(stamp, _) => *stamp,
        }
    }
}
