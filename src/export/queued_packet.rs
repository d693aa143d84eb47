//! A packet that waits to be saved, and what is known so far about its payload.

use std::time::Instant;

use super::streams::{ClearedStreams, PlacedPayload};
use crate::capture::Packet;
use crate::model::{Disclosure, FlowId, Mask, Sensitive, Side, Time};
use crate::net::locate::{Content, Layout};

pub struct QueuedPacket {
    /// Everything about the packet but its bytes.
    metadata: Packet<'static>,
    /// A copy of its bytes. The masks are applied only when it is written.
    pub data: Vec<u8>,
    pub layout: Layout,
    pub queued_at: Instant,
    pub owner: Owner,
    /// Where its payload lies in its stream, if it has had to wait for the decoders.
    pub waits_in: Option<StreamPlace>,
    /// Its masks, once they are final. They count from the start of the payload.
    pub masks: Option<Vec<Mask>>,
}

/// The connection that a packet belongs to.
#[derive(Clone, Copy)]
pub enum Owner {
    /// TCP reassembly has not got to the packet yet.
    NotYetKnown,
    Flow(FlowId),
    None,
}

/// The stream in which a packet's payload lies, and where.
pub struct StreamPlace {
    pub flow: FlowId,
    pub from: Side,
    pub payload: PlacedPayload,
}

impl QueuedPacket {
    pub fn new(packet: &Packet<'_>, layout: Layout, now: Instant, disclosure: Disclosure) -> Self {
        let mut data = packet.data.to_vec();
        if disclosure.hides(Sensitive::Undecoded) {
            layout.clear_trailer(&mut data);
        }
        QueuedPacket {
            metadata: Packet {
                data: &[],
                ..*packet
            },
            data,
            layout,
            queued_at: now,
            owner: Owner::NotYetKnown,
            waits_in: None,
            masks: None,
        }
    }

    /// Returns its number in the capture.
    pub fn number(&self) -> u64 {
        self.metadata.stamp.packet
    }

    pub fn time(&self) -> Time {
        self.metadata.stamp.captured()
    }

    /// Returns the packet with these bytes, ready to be written.
    pub fn with_data<'a>(&self, data: &'a [u8]) -> Packet<'a> {
        Packet {
            data,
            ..self.metadata
        }
    }

    /// Returns whether it holds a TCP segment that the pipeline has yet to place in its stream.
    pub fn awaits_placement(&self) -> bool {
        matches!(self.layout.content, Content::Tcp(_)) && matches!(self.owner, Owner::NotYetKnown)
    }

    pub fn payload(&self) -> &[u8] {
        &self.data[self.layout.payload.clone()]
    }

    pub fn payload_mut(&mut self) -> &mut [u8] {
        &mut self.data[self.layout.payload.clone()]
    }

    /// Returns about how much memory it takes, with its entry in a map.
    pub fn footprint(&self) -> usize {
        self.data.len() + 2 * size_of::<QueuedPacket>()
    }

    /// Returns masks that hide all of its payload that has not been cleared so far.
    pub fn provisional_masks(&self, streams: &mut ClearedStreams) -> Vec<Mask> {
        if let Some(place) = &self.waits_in
            && let Some(stream) = streams.get(place.flow, place.from)
        {
            stream.masks(&place.payload.range)
        } else {
            vec![Mask::new(
                Sensitive::Undecoded,
                0..self.layout.payload.len(),
            )]
        }
    }

    /// Takes it off its stream's waiting list, because its final masks are no longer needed.
    pub fn withdraw(&self, streams: &mut ClearedStreams) {
        if let Some(place) = &self.waits_in
            && let Some(stream) = streams.get(place.flow, place.from)
        {
            stream.withdraw(&place.payload);
        }
    }

    /// Returns how many of its first bytes have their final masks, if the rest belongs to a frame
    /// that a decoder is reading. Returns `None` if nothing of its stream has been cleared.
    pub fn decided_length(&self, streams: &mut ClearedStreams) -> Option<usize> {
        let place = self.waits_in.as_ref()?;
        let stream = streams.get(place.flow, place.from)?;
        stream
            .has_cleared()
            .then(|| self.layout.payload.start + stream.decided_length(&place.payload))
    }
}

/// Applies masks that count from the start of the payload, and removes the checksums that would
/// give the old bytes away.
pub fn overwrite(bytes: &mut [u8], layout: &Layout, masks: &[Mask]) {
    if masks.iter().all(|mask| mask.range.is_empty()) {
        return;
    }
    for mask in masks {
        mask.apply(&mut bytes[layout.payload.clone()]);
    }
    layout.renew_checksums(bytes);
}
