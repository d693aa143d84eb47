//! Saves packets, with only as much of their payload as the decoders have cleared.
//!
//! A packet with a TCP segment goes through four steps:
//!
//! - It is *added* to the queue, just after the pipeline has been given it.
//! - It is *placed*, when TCP reassembly says where in which stream its payload lies.
//! - It is *resolved*, when the decoders are past that payload, so that its masks are final.
//! - It is *released*, when it has reached the front of the queue.
//!
//! Any other packet is resolved at once, with all of its payload hidden. IP fragments are joined
//! first, and resolved together.

use std::io;
use std::time::Instant;

use foldhash::HashMap;

use super::choice::Choice;
use super::comments::{Comments, Numbering};
use super::datagrams::{Datagram, Datagrams, Piece};
use super::output::Output;
use super::pcapng::PcapngWriter;
use super::queue::Queue;
use super::queued_packet::{Owner, QueuedPacket, StreamPlace, overwrite};
use super::streams::{ClearedStreams, PlacedPayload};
use super::totals::Totals;
use crate::capture::{Batch, Packet};
use crate::model::{Clearance, Disclosure, FlowId, Mask, Placement, Sensitive, Time};
use crate::net::Dissected;
use crate::net::locate::{Content, Layout};
use crate::pipeline::Pipeline;
use crate::stream::KeyLog;

/// The comment on a file that was saved with `--redact`.
const REDACTED: &str = "This capture is redacted. The bodies of messages, and the values of the \
    application's headers and properties, are pseudonyms of the same size.";

/// Writes the capture that `-w` asks for. Its methods know a packet by its number in the input.
pub struct CaptureWriter {
    queue: Queue,
    streams: ClearedStreams,
    /// The IP datagrams that still lack a fragment.
    incomplete: Datagrams,
    /// The fragmented TCP segments that wait for their masks, each by the number of the packet that
    /// completed it.
    joined: HashMap<u64, JoinedSegment>,
    choice: Choice,
    disclosure: Disclosure,
}

/// A complete datagram that holds a TCP segment.
struct JoinedSegment {
    datagram: Datagram,
    layout: Layout,
}

impl CaptureWriter {
    /// Starts the file. `comment` is about the file as a whole.
    pub fn new(
        output: Output,
        comment: Option<&'static str>,
        choice: Choice,
        disclosure: Disclosure,
    ) -> io::Result<Self> {
        let redacted = disclosure.redacts().then_some(REDACTED);
        let comments = comment.into_iter().chain(redacted).collect();
        Ok(CaptureWriter {
            queue: Queue::new(PcapngWriter::new(output, comments)?),
            streams: ClearedStreams::default(),
            incomplete: Datagrams::default(),
            joined: HashMap::default(),
            choice,
            disclosure,
        })
    }

    /// Sets the comments for the packets that are yet to be written.
    pub fn annotate(&mut self, mut comments: Comments) {
        let is_one_file = self.queue.file.file_counts().is_none();
        if is_one_file {
            comments.numbering = Numbering::Same;
        }
        self.queue.totals.findings_left_out = comments.left_out;
        self.queue.comments = comments;
    }

    /// Returns how many packets have been written so far.
    pub fn saved(&self) -> u64 {
        self.queue.totals.packets
    }

    /// Queues the packets of a batch that the pipeline has just been given.
    pub fn add(
        &mut self,
        batch: &Batch,
        dissected: &[Dissected],
        pipeline: &Pipeline<'_>,
    ) -> io::Result<()> {
        for lines in &batch.key_logs {
            self.add_key_log(lines)?;
        }
        let now = Instant::now();
        for (packet, dissected) in batch.packets().zip(dissected) {
            self.give_up_datagrams(packet.stamp.time)?;
            self.add_packet(&packet, dissected, now, pipeline)?;
        }
        Ok(())
    }

    /// Embeds the lines of a key log. TLS secrets unlock all that was sent, so they are saved only
    /// if nothing is to be hidden.
    fn add_key_log(&mut self, lines: &[u8]) -> io::Result<()> {
        if KeyLog::has_secrets(lines) {
            self.queue.totals.had_keys = true;
            if !self.hides_undecoded() {
                self.queue.file.key_log(lines)?;
            }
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
        let number = packet.stamp.packet;
        let layout = Layout::of_packet(packet.link, packet.data, packet.length);
        let content = layout.content.clone();
        let payload = &packet.data[layout.payload.clone()];
        self.queue
            .push(QueuedPacket::new(packet, layout, now, self.disclosure));

        match (content, dissected) {
            // The pipeline has been given this very payload, so its placement will follow.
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
            // An ICMP error is saved with the connection whose segment it quotes.
            (Content::Quote(header), _) => self.hide_payload(number, pipeline.flow_of(&header)),
            _ => self.hide_payload(number, None),
        }
    }

    /// Takes a datagram whose last fragment has come. `dissected` is what the pipeline made of that
    /// fragment.
    fn add_datagram(&mut self, datagram: Datagram, dissected: &Dissected) -> io::Result<()> {
        let layout = Layout::of_datagram(&datagram.first, &datagram.bytes);
        let payload = &datagram.bytes[layout.payload.clone()];
        // Overlapping fragments can be joined in more than one way. The clearances apply only if
        // the decoders were given the same bytes.
        let is_what_was_decoded = match dissected {
            Dissected::Joined(_, decoded) => **decoded == *payload,
            // The dissector copies nothing for a joined segment without payload, and so reports it
            // as a plain one.
            Dissected::Segment(_, decoded) => decoded.is_empty() && payload.is_empty(),
            Dissected::Fragment(..) | Dissected::Rejected(..) | Dissected::Other(..) => false,
        };
        if matches!(layout.content, Content::Tcp(_)) && is_what_was_decoded {
            self.joined
                .insert(dissected.stamp().packet, JoinedSegment { datagram, layout });
            Ok(())
        } else {
            self.hide_datagram(datagram)
        }
    }

    /// Resolves the fragments of the datagrams that will never be complete.
    fn give_up_datagrams(&mut self, now: Time) -> io::Result<()> {
        while let Some(datagram) = self.incomplete.pop_expired(now) {
            self.hide_datagram(datagram)?;
        }
        Ok(())
    }

    /// Resolves a datagram that no decoder will see, so that only its headers are kept.
    fn hide_datagram(&mut self, datagram: Datagram) -> io::Result<()> {
        // Headers are read only up to the first missing fragment. All that follows them is payload.
        let readable = &datagram.bytes[..datagram.unbroken_length()];
        let mut layout = Layout::of_datagram(&datagram.first, readable);
        layout.payload.end = datagram.bytes.len();
        layout.content = Content::Other;

        for piece in &datagram.pieces {
            self.set_owner(piece.packet, None);
        }
        let masks = self.masks_for_undecoded(layout.payload.len());
        self.resolve_fragments(datagram, &layout, masks)
    }

    /// Resolves a packet whose payload no decoder will see. `flow` is its connection, if it has
    /// one.
    fn hide_payload(&mut self, packet: u64, flow: Option<FlowId>) -> io::Result<()> {
        self.set_owner(packet, flow);
        let length = self.payload_length(packet).unwrap_or(0);
        self.resolve(packet, self.masks_for_undecoded(length))
    }

    /// Returns whether bytes that no decoder has read are overwritten. They are, unless the user
    /// has asked to keep everything.
    fn hides_undecoded(&self) -> bool {
        self.disclosure.hides(Sensitive::Undecoded)
    }

    fn masks_for_undecoded(&self, length: usize) -> Vec<Mask> {
        if self.hides_undecoded() {
            vec![Mask::new(Sensitive::Undecoded, 0..length)]
        } else {
            Vec::new()
        }
    }

    /// Records the connection of a packet, and of the other fragments if it completed a segment.
    fn set_owner(&mut self, packet: u64, flow: Option<FlowId>) {
        let pieces = match self.joined.get(&packet) {
            Some(joined) => &joined.datagram.pieces[..],
            None => &[],
        };
        for number in pieces.iter().map(|piece| piece.packet).chain([packet]) {
            if let Some(queued) = self.queue.get(number) {
                queued.owner = flow.map_or(Owner::None, Owner::Flow);
            }
        }
    }

    /// Returns the length of the payload that this packet holds or completes, or `None` once the
    /// packet has been written for good or left out.
    fn payload_length(&mut self, packet: u64) -> Option<usize> {
        match self.joined.get(&packet) {
            Some(joined) => Some(joined.layout.payload.len()),
            None => Some(self.queue.get(packet)?.payload().len()),
        }
    }

    /// Applies what the pipeline has cleared since the last call, and writes the packets that need
    /// not wait. `now` is set in a running capture.
    pub fn catch_up(&mut self, pipeline: &Pipeline<'_>, now: Option<Instant>) -> io::Result<()> {
        let mut resolved = Vec::new();
        let mut on_resolved = |packet, masks| resolved.push((packet, masks));
        for clearance in pipeline.take_clearances() {
            match clearance {
                Clearance::Placed(placement) => self.place(placement)?,
                Clearance::Origin(flow, side, offset) => {
                    self.streams.open(flow, side).set_origin(offset);
                }
                Clearance::Cleared(flow, side, range, masks) => {
                    self.streams.open(flow, side).clear(range, masks);
                }
                Clearance::Decided(flow, side, offset) => {
                    self.streams
                        .open(flow, side)
                        .decide(offset, &mut on_resolved);
                }
                Clearance::Ended(flow) => {
                    self.choice.ended(flow);
                    self.streams.end(flow, &mut on_resolved);
                }
            }
        }
        for (packet, masks) in resolved {
            self.resolve(packet, masks)?;
        }
        self.queue.release(&mut self.streams, &self.choice, now)
    }

    /// Resolves a segment whose place in its stream is now known, or makes it wait for the
    /// decoders.
    fn place(&mut self, placement: Placement) -> io::Result<()> {
        let Placement {
            packet,
            flow,
            from,
            offset,
        } = placement;
        let is_joined = self.joined.contains_key(&packet);
        let awaits_placement = self
            .queue
            .get(packet)
            .is_some_and(|queued| queued.awaits_placement());
        if !is_joined && !awaits_placement {
            // The packet has been resolved in another way, or has left the queue.
            return Ok(());
        }

        let (Some(start), Some(length)) = (offset, self.payload_length(packet)) else {
            // The segment is a reset, or its connection is not being decoded.
            return self.hide_payload(packet, Some(flow));
        };
        self.set_owner(packet, Some(flow));
        let needs_masks = length > 0 && self.hides_undecoded();
        // Even a segment that needs no masks opens its stream, which marks the connection as open.
        let stream = self.streams.open(flow, from);
        if !needs_masks {
            return self.resolve(packet, Vec::new());
        }

        let payload = PlacedPayload {
            packet,
            range: start..start + length as i64,
        };
        if let Some(masks) = stream.place(&payload) {
            // The decoders are past these bytes already, as with a retransmission.
            return self.resolve(packet, masks);
        }
        // A fragment's payload is not the segment's, so it cannot take provisional masks from
        // there.
        if !is_joined && let Some(queued) = self.queue.get(packet) {
            queued.waits_in = Some(StreamPlace {
                flow,
                from,
                payload,
            });
        }
        Ok(())
    }

    /// Gives a packet its final masks. If it completed a segment, they go to all the fragments.
    fn resolve(&mut self, packet: u64, masks: Vec<Mask>) -> io::Result<()> {
        match self.joined.remove(&packet) {
            Some(joined) => self.resolve_fragments(joined.datagram, &joined.layout, masks),
            None => self.queue.resolve(packet, masks),
        }
    }

    /// Masks a datagram as a whole, and hands each fragment its part.
    fn resolve_fragments(
        &mut self,
        mut datagram: Datagram,
        layout: &Layout,
        masks: Vec<Mask>,
    ) -> io::Result<()> {
        if !self.hides_undecoded() {
            for piece in datagram.pieces {
                self.queue.resolve(piece.packet, Vec::new())?;
            }
            return Ok(());
        }

        layout.clear_trailer(&mut datagram.bytes);
        overwrite(&mut datagram.bytes, layout, &masks);
        for Piece { packet, range } in datagram.pieces {
            let Some(queued) = self.queue.get(packet) else {
                continue;
            };
            let masked = &datagram.bytes[range.clone()];
            // The masks count from the segment's payload, but the fragment's must count from its
            // own.
            let mut own_masks: Vec<_> = masks
                .iter()
                .filter_map(|mask| {
                    mask.clone()
                        .shifted(layout.payload.start)
                        .within(range.clone())
                })
                .collect();
            if own_masks.is_empty() && queued.payload() != masked {
                // The fragment changes although no mask covers it. It holds a checksum that has
                // been renewed, or it disagrees with another fragment.
                let kind = masks.first().map_or(Sensitive::Undecoded, |mask| mask.kind);
                own_masks.push(Mask::replacing(kind, 0, masked));
            }
            queued.payload_mut().copy_from_slice(masked);
            self.queue.resolve(packet, own_masks)?;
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
        for packet in self.queue.unresolved() {
            self.hide_payload(packet, None)?;
        }
        self.queue.release(&mut self.streams, &self.choice, None)?;
        self.queue.file.finish()?;

        let mut totals = self.queue.totals;
        totals.files = self.queue.file.file_counts();
        totals.disclosure = self.disclosure;
        totals.connections = self.choice.count();
        Ok(totals)
    }
}
