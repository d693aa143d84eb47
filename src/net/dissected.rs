//! A batch's segments, worked out apart from the rest so that another thread can do it.

use std::ops::Range;

use super::dissect::Dissector;
use super::segment::{Header, Segment};
use crate::capture::{Batch, Packet};
use crate::limits::Limit;
use crate::model::Other;

/// What one packet turned out to be.
pub enum Dissected {
    /// With the place of its payload in the packet.
    Segment(Header, Range<u32>),
    /// It completed a fragmented segment.
    Joined(Header, Box<[u8]>),
    /// Perhaps another datagram's fragments were dropped to make room for it.
    Fragment(Option<&'static Limit>),
    Other(Other),
}

impl Dissector {
    /// One for each packet.
    pub fn dissect_all(&mut self, batch: &Batch) -> Vec<Dissected> {
        let mut all = Vec::with_capacity(batch.packets().len());
        for (index, packet) in batch.packets().enumerate() {
            match self.dissect(&packet, &mut |segment| all.push(Dissected::of(segment, &packet))) {
                Err(other) => all.push(Dissected::Other(other)),
                Ok(()) if all.len() == index => all.push(Dissected::Fragment(self.take_limit())),
                Ok(()) => {}
            }
        }
        all
    }
}

impl Dissected {
    #[inline(always)]
    fn of(&Segment { header, payload }: &Segment<'_>, packet: &Packet<'_>) -> Self {
        match payload.first().map_or(Some(0), |first| packet.data.element_offset(first)) {
            Some(start) => Dissected::Segment(header, start as u32..(start + payload.len()) as u32),
            None => Dissected::Joined(header, payload.into()),
        }
    }

    #[inline]
    pub fn segment<'a>(&'a self, packet: &Packet<'a>) -> Option<Segment<'a>> {
        match self {
            Dissected::Segment(header, place) => Some(Segment {
                header: *header,
                payload: &packet.data[place.start as usize..place.end as usize],
            }),
            Dissected::Joined(header, payload) => Some(Segment { header: *header, payload }),
            Dissected::Fragment(_) | Dissected::Other(_) => None,
        }
    }
}
