//! Saves packets, with only as much of their payload as the decoders have cleared.

use std::io;
use std::time::Instant;

use foldhash::HashMap;

use super::choice::Choice;
use super::datagrams::{Datagram, Datagrams};
use super::pcapng::{Output, Pcapng};
use super::queue::{Held, Owner, Queue, overwrite};
use super::streams::{Payload, Streams};
use super::totals::Totals;
use crate::capture::{Batch, Packet};
use crate::model::{Clearance, Disclosure, FlowId, Mask, Placement, Sensitive, Time};
use crate::net::Dissected;
use crate::net::locate::{Content, Layout};
use crate::pipeline::Pipeline;
use crate::stream::KeyLog;

pub struct Packets {
    queue: Queue,
    streams: Streams,
    incomplete: Datagrams,
    /// Fragmented TCP segments that wait for their masks, by the number of the packet that completed them.
    joined: HashMap<u64, (Datagram, Layout)>,
    choice: Choice,
    disclosure: Disclosure,
}

impl Packets {
    pub fn new(output: Output, choice: Choice, disclosure: Disclosure) -> io::Result<Self> {
        let queue = Queue::new(Pcapng::new(output)?);
        let (streams, incomplete, joined) = Default::default();
        Ok(Packets {
            queue,
            streams,
            incomplete,
            joined,
            choice,
            disclosure,
        })
    }

    pub fn saved(&self) -> u64 {
        self.queue.totals.packets
    }

    /// Takes a batch that the pipeline has just been given.
    pub fn add(
        &mut self,
        batch: &Batch,
        dissected: &[Dissected],
        pipeline: &Pipeline<'_>,
    ) -> io::Result<()> {
        for lines in batch
            .key_logs
            .iter()
            .filter(|lines| KeyLog::has_secrets(lines))
        {
            self.queue.totals.had_keys = true;
            if !self.disclosure.hides(Sensitive::Undecoded) {
                self.queue.file.key_log(lines)?;
            }
        }
        let now = Instant::now();
        for (packet, dissected) in batch.packets().zip(dissected) {
            self.give_up_datagrams(packet.stamp.time)?;
            self.add_packet(&packet, dissected, now, pipeline)?;
        }
        Ok(())
    }

    fn add_packet(
        &mut self,
        packet: &Packet<'_>,
        dissected: &Dissected,
        now: Instant,
        pipeline: &Pipeline<'_>,
    ) -> io::Result<()> {
        let (number, layout) = (
            packet.stamp.packet,
            Layout::of_packet(packet.link, packet.data, packet.length),
        );
        let (content, payload) = (layout.content.clone(), &packet.data[layout.payload.clone()]);
        self.queue
            .push(Held::new(packet, layout, now, self.disclosure));
        match (content, dissected) {
            (Content::Tcp(_), Dissected::Segment(_, decoded)) if decoded.len() == payload.len() => {
                Ok(())
            }
            (Content::Fragment(fragment), _) => {
                match self
                    .incomplete
                    .add(&fragment, payload, number, packet.stamp.time)
                {
                    Some(datagram) => self.add_datagram(datagram, dissected),
                    None => Ok(()),
                }
            }
            (Content::Quote(header), _) => self.hide_all(number, pipeline.flow_of(&header)),
            _ => self.hide_all(number, None),
        }
    }

    fn add_datagram(&mut self, datagram: Datagram, dissected: &Dissected) -> io::Result<()> {
        let layout = Layout::of_datagram(&datagram.first, &datagram.bytes);
        // Overlapping fragments can be joined in more than one way, and only the decoder's way gets cleared.
        let decoded = match dissected {
            Dissected::Joined(_, payload) => Some(&payload[..]),
            Dissected::Segment(_, payload) if payload.is_empty() => Some(&[][..]),
            _ => None,
        };
        if matches!(layout.content, Content::Tcp(_))
            && decoded == Some(&datagram.bytes[layout.payload.clone()])
        {
            self.joined
                .insert(dissected.stamp().packet, (datagram, layout));
            return Ok(());
        }
        self.hide_datagram(datagram)
    }

    fn give_up_datagrams(&mut self, now: Time) -> io::Result<()> {
        while let Some(datagram) = self.incomplete.pop_expired(now) {
            self.hide_datagram(datagram)?;
        }
        Ok(())
    }

    /// No decoder will see this datagram, so only its headers are kept.
    fn hide_datagram(&mut self, datagram: Datagram) -> io::Result<()> {
        let mut layout =
            Layout::of_datagram(&datagram.first, &datagram.bytes[..datagram.unbroken()]);
        layout.payload.end = datagram.bytes.len();
        layout.content = Content::Other;
        datagram
            .pieces
            .iter()
            .for_each(|&(packet, _)| self.set_owner(packet, None));
        let masks = self.undecoded(layout.payload.len());
        self.resolve_fragments(datagram, &layout, masks)
    }

    /// No decoder will see this packet's payload.
    fn hide_all(&mut self, packet: u64, flow: Option<FlowId>) -> io::Result<()> {
        self.set_owner(packet, flow);
        let length = self.payload_length(packet).unwrap_or(0);
        self.resolve(packet, self.undecoded(length))
    }

    fn undecoded(&self, length: usize) -> Vec<Mask> {
        Vec::from_iter(
            self.disclosure
                .hides(Sensitive::Undecoded)
                .then(|| Mask::new(Sensitive::Undecoded, 0..length)),
        )
    }

    fn set_owner(&mut self, packet: u64, flow: Option<FlowId>) {
        let fragments = self
            .joined
            .get(&packet)
            .into_iter()
            .flat_map(|(datagram, _)| &datagram.pieces);
        for number in fragments.map(|&(number, _)| number).chain([packet]) {
            if let Some(held) = self.queue.get(number) {
                held.owner = flow.map_or(Owner::None, Owner::Flow);
            }
        }
    }

    /// The length of the TCP payload that this packet holds or completes. Returns `None` once the packet has been written for good, or dropped.
    fn payload_length(&mut self, packet: u64) -> Option<usize> {
        let joined = self
            .joined
            .get(&packet)
            .map(|(_, layout)| layout.payload.len());
        joined.or_else(|| self.queue.get(packet).map(|held| held.payload().len()))
    }

    /// Applies what the pipeline has cleared since the last call, and writes the packets that need not wait.
    /// `now` is set in a running capture.
    pub fn catch_up(&mut self, pipeline: &Pipeline<'_>, now: Option<Instant>) -> io::Result<()> {
        let mut resolved = Vec::new();
        for clearance in pipeline.take_clearances() {
            let mut resolve = |packet, masks| resolved.push((packet, masks));
            match clearance {
                Clearance::Placed(placement) => self.place(placement)?,
                Clearance::Origin(flow, side, offset) => {
                    self.streams.open(flow, side).set_origin(offset)
                }
                Clearance::Cleared(flow, side, range, masks) => {
                    self.streams.open(flow, side).clear(range, masks)
                }
                Clearance::Decided(flow, side, offset) => {
                    self.streams.open(flow, side).decide(offset, resolve)
                }
                Clearance::Ended(flow) => {
                    self.choice.ended(flow);
                    for mut stream in self
                        .streams
                        .remove(flow)
                        .into_iter()
                        .flat_map(|streams| streams.0)
                    {
                        stream.decide(u64::MAX, &mut resolve);
                    }
                }
            }
        }
        resolved
            .into_iter()
            .try_for_each(|(packet, masks)| self.resolve(packet, masks))?;
        self.queue.release(&mut self.streams, &self.choice, now)
    }

    fn place(
        &mut self,
        Placement {
            packet,
            flow,
            from,
            offset,
        }: Placement,
    ) -> io::Result<()> {
        let is_joined = self.joined.contains_key(&packet);
        if !is_joined
            && !self
                .queue
                .get(packet)
                .is_some_and(|held| held.awaits_placement())
        {
            return Ok(());
        }
        let (Some(start), Some(length)) = (offset, self.payload_length(packet)) else {
            return self.hide_all(packet, Some(flow));
        };
        self.set_owner(packet, Some(flow));
        let stream = self.streams.open(flow, from);
        if length == 0 || !self.disclosure.hides(Sensitive::Undecoded) {
            return self.resolve(packet, Vec::new());
        }
        let payload = Payload {
            packet,
            range: start..start + length as i64,
        };
        if let Some(masks) = stream.place(&payload) {
            return self.resolve(packet, masks);
        }
        if let Some(held) = self.queue.get(packet).filter(|_| !is_joined) {
            held.waits_in = Some((flow, from, payload));
        }
        Ok(())
    }

    fn resolve(&mut self, packet: u64, masks: Vec<Mask>) -> io::Result<()> {
        match self.joined.remove(&packet) {
            Some((datagram, layout)) => self.resolve_fragments(datagram, &layout, masks),
            None => self.queue.resolve(packet, masks),
        }
    }

    /// Masks a datagram, and hands each fragment its part.
    fn resolve_fragments(
        &mut self,
        mut datagram: Datagram,
        layout: &Layout,
        masks: Vec<Mask>,
    ) -> io::Result<()> {
        if !self.disclosure.hides(Sensitive::Undecoded) {
            return datagram
                .pieces
                .iter()
                .try_for_each(|&(packet, _)| self.queue.resolve(packet, Vec::new()));
        }
        layout.clear_trailer(&mut datagram.bytes);
        overwrite(&mut datagram.bytes, layout, &masks);
        for (packet, piece) in datagram.pieces {
            let Some(held) = self.queue.get(packet) else {
                continue;
            };
            let masked = &datagram.bytes[piece.clone()];
            let mut own = Vec::from_iter(masks.iter().filter_map(|it| {
                it.clone()
                    .shifted(layout.payload.start)
                    .within(piece.clone())
            }));
            if own.is_empty() && held.payload() != masked {
                // It holds a checksum that has been renewed, or it disagrees with another fragment.
                own.push(Mask::replacing(
                    masks.first().map_or(Sensitive::Undecoded, |it| it.kind),
                    0,
                    masked,
                ));
            }
            held.payload_mut().copy_from_slice(masked);
            self.queue.resolve(packet, own)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.queue.file.flush()
    }

    /// Writes everything that is left. The pipeline must have ended its connections.
    pub fn finish(mut self, pipeline: &Pipeline<'_>) -> io::Result<Totals> {
        self.catch_up(pipeline, None)?;
        self.give_up_datagrams(Time(i64::MAX))?;
        self.queue
            .unresolved()
            .into_iter()
            .try_for_each(|packet| self.hide_all(packet, None))?;
        self.queue.release(&mut self.streams, &self.choice, None)?;
        self.queue.file.finish()?;
        let mut totals = self.queue.totals;
        totals.disclosure = self.disclosure;
        totals.connections = self.choice.count();
        Ok(totals)
    }
}
