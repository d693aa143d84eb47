//! Holds packets, in order, until their masks are known, and then writes them.
//!
//! A frame can stay unfinished for hours, and must not hold back every other connection. So a packet that has
//! waited long enough is written with its undecided bytes overwritten. In a file, it is written again once its
//! frame has been read. In a stream that is impossible, so it is cut short as by a snap length.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use super::choice::{Choice, Verdict};
use super::pcapng::Pcapng;
use super::streams::{Payload, Streams};
use super::totals::Totals;
use crate::capture::Packet;
use crate::limits;
use crate::model::{Disclosure, FlowId, Mask, Sensitive, Side};
use crate::net::locate::{Content, Layout};

/// How long a packet of a running capture may wait for the rest of its frame.
const PATIENCE_OF_A_FILE: Duration = Duration::from_secs(1);
const PATIENCE_OF_A_STREAM: Duration = Duration::from_secs(5);
/// How long it may wait to learn whether its connection is selected. A TLS secret can take 10 s to be logged.
const PATIENCE_FOR_A_CHOICE: Duration = Duration::from_secs(15);

pub struct Held {
    /// All but its bytes.
    packet: Packet<'static>,
    data: Vec<u8>,
    pub layout: Layout,
    came: Instant,
    pub owner: Owner,
    /// Where its payload waits to be decided.
    pub waits_in: Option<(FlowId, Side, Payload)>,
    /// Set once they are final. They count from the start of the payload.
    masks: Option<Vec<Mask>>,
}

/// The connection that a packet belongs to.
#[derive(Clone, Copy)]
pub enum Owner {
    NotYetKnown,
    Flow(FlowId),
    None,
}

impl Held {
    pub fn new(packet: &Packet<'_>, layout: Layout, came: Instant, disclosure: Disclosure) -> Held {
        let (mut data, packet) = (
            packet.data.to_vec(),
            Packet {
                data: &[],
                ..*packet
            },
        );
        if disclosure.hides(Sensitive::Undecoded) {
            layout.clear_trailer(&mut data);
        }
        Held {
            packet,
            data,
            layout,
            came,
            owner: Owner::NotYetKnown,
            waits_in: None,
            masks: None,
        }
    }

    /// Returns whether it holds a TCP segment that the pipeline has yet to place in its stream.
    pub fn awaits_placement(&self) -> bool {
        matches!(
            (&self.layout.content, self.owner),
            (Content::Tcp(_), Owner::NotYetKnown)
        )
    }

    pub fn payload(&self) -> &[u8] {
        &self.data[self.layout.payload.clone()]
    }

    pub fn payload_mut(&mut self) -> &mut [u8] {
        &mut self.data[self.layout.payload.clone()]
    }

    fn footprint(&self) -> usize {
        self.data.len() + 2 * size_of::<Held>()
    }

    /// The masks that hide all that has not been cleared so far.
    fn provisional_masks(&self, streams: &mut Streams) -> Vec<Mask> {
        let known = self
            .waits_in
            .as_ref()
            .and_then(|(flow, side, it)| Some(streams.get(*flow, *side)?.masks(&it.range)));
        known.unwrap_or_else(|| {
            vec![Mask::new(
                Sensitive::Undecoded,
                0..self.layout.payload.len(),
            )]
        })
    }

    /// Its masks will never be asked for.
    fn withdraw(&self, streams: &mut Streams) {
        if let Some((flow, side, payload)) = &self.waits_in
            && let Some(stream) = streams.get(*flow, *side)
        {
            stream.withdraw(payload);
        }
    }

    /// How many of its bytes are final, if the rest belongs to a frame that a decoder is reading.
    fn decided_length(&self, streams: &mut Streams) -> Option<usize> {
        let (flow, side, payload) = self.waits_in.as_ref()?;
        let stream = streams
            .get(*flow, *side)
            .filter(|stream| stream.has_cleared())?;
        Some(self.layout.payload.start + stream.decided_length(payload))
    }
}

/// Applies masks that count from the start of the payload, and removes what would give the old bytes away.
pub fn overwrite(bytes: &mut [u8], layout: &Layout, masks: &[Mask]) {
    if masks.iter().any(|mask| !mask.range.is_empty()) {
        masks
            .iter()
            .for_each(|mask| mask.apply(&mut bytes[layout.payload.clone()]));
        layout.renew_checksums(bytes);
    }
}

pub struct Queue {
    pub file: Pcapng,
    pub totals: Totals,
    /// The packets that have not been written, by their numbers.
    held: BTreeMap<u64, Held>,
    held_bytes: usize,
    /// The packets that were written before their masks were final, each with its position in the file.
    early: BTreeMap<u64, (Held, u64)>,
    early_bytes: usize,
}

impl Queue {
    pub fn new(file: Pcapng) -> Self {
        Queue {
            file,
            totals: Totals::default(),
            held: BTreeMap::new(),
            held_bytes: 0,
            early: BTreeMap::new(),
            early_bytes: 0,
        }
    }

    pub fn push(&mut self, held: Held) {
        self.held_bytes += held.footprint();
        self.held.insert(held.packet.stamp.packet, held);
    }

    /// The packet with this number. Returns `None` once it has been written for good, or dropped.
    pub fn get(&mut self, packet: u64) -> Option<&mut Held> {
        self.held
            .get_mut(&packet)
            .or_else(|| self.early.get_mut(&packet).map(|(held, _)| held))
    }

    /// Gives a packet its final masks.
    pub fn resolve(&mut self, packet: u64, masks: Vec<Mask>) -> io::Result<()> {
        if let Some(held) = self.held.get_mut(&packet) {
            held.masks = Some(masks);
        } else if let Some((mut held, position)) = self.early.remove(&packet) {
            self.early_bytes -= held.footprint();
            overwrite(&mut held.data, &held.layout, &masks);
            self.totals.count(&masks);
            self.file.rewrite(position, &held.data)?;
        }
        Ok(())
    }

    /// Writes the packets that need not wait. `now` is set in a running capture.
    pub fn release(
        &mut self,
        streams: &mut Streams,
        choice: &Choice,
        now: Option<Instant>,
    ) -> io::Result<()> {
        let (room, patience) = match self.file.can_rewrite() {
            true => (limits::HELD_FOR_A_FILE, PATIENCE_OF_A_FILE),
            false => (limits::HELD_FOR_EXPORT, PATIENCE_OF_A_STREAM),
        };
        while let Some(front) = self.held.first_entry() {
            let held = front.get();
            let may_wait = |room, patience| {
                self.held_bytes <= room && now.is_none_or(|now| now - held.came < patience)
            };
            let verdict = choice.verdict(held.owner, streams);
            let must_wait = match verdict {
                Verdict::Undecided => may_wait(limits::HELD_FOR_EXPORT, PATIENCE_FOR_A_CHOICE),
                Verdict::Selected => held.masks.is_none() && may_wait(room, patience),
                Verdict::LeftOut => false,
            };
            if must_wait {
                break;
            }
            let held = front.remove();
            self.held_bytes -= held.footprint();
            match verdict {
                Verdict::Selected => self.write(held, streams)?,
                Verdict::Undecided | Verdict::LeftOut => held.withdraw(streams),
            }
        }
        Ok(())
    }

    fn write(&mut self, mut held: Held, streams: &mut Streams) -> io::Result<()> {
        self.totals.packets += 1;
        if let Some(masks) = &held.masks {
            overwrite(&mut held.data, &held.layout, masks);
            self.totals.count(masks);
            return self
                .file
                .packet(&Packet {
                    data: &held.data,
                    ..held.packet
                })
                .map(drop);
        }
        let (masks, mut data) = (held.provisional_masks(streams), held.data.clone());
        overwrite(&mut data, &held.layout, &masks);
        if self.file.can_rewrite() && self.early_bytes < limits::AWAITING_REWRITE {
            let position = self.file.packet(&Packet {
                data: &data,
                ..held.packet
            })?;
            self.early_bytes += held.footprint();
            self.early
                .insert(held.packet.stamp.packet, (held, position));
            return Ok(());
        }
        // The bytes that have not been judged yet are cut off. If they were overwritten instead, a reader
        // of the file would report a malformed frame and blame its sender.
        let length = held.packet.length.max(data.len() as u32);
        data.truncate(held.decided_length(streams).unwrap_or(data.len()));
        held.withdraw(streams);
        self.totals.count(&masks);
        self.file
            .packet(&Packet {
                data: &data,
                length,
                ..held.packet
            })
            .map(drop)
    }

    /// The numbers of the packets whose masks are not final.
    pub fn unresolved(&self) -> Vec<u64> {
        let held = self
            .held
            .iter()
            .filter(|(_, held)| held.masks.is_none())
            .map(|(&number, _)| number);
        self.early.keys().copied().chain(held).collect()
    }
}
