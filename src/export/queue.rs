//! Holds packets, in order, until their masks are known, and then writes them.
//!
//! A frame can stay unfinished for hours, and must not hold back every other connection. So a
//! packet that has waited long enough is written provisionally, with its undecided bytes
//! overwritten. In a file, it is written again once its frame has been read. In a pipe that is
//! impossible, so it is cut short as by a snap length.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use super::choice::{Choice, Verdict};
use super::comments::Comments;
use super::pcapng::{PcapngWriter, Position};
use super::queued_packet::{QueuedPacket, overwrite};
use super::streams::ClearedStreams;
use super::totals::Totals;
use crate::capture::Packet;
use crate::limits;
use crate::model::Mask;

/// How long the packet at the front of the queue may keep the others waiting.
struct WaitLimit {
    /// The most memory that the queue may take.
    bytes: usize,
    /// The longest time. It applies only in a running capture.
    time: Duration,
}

/// The wait for the rest of a frame, if the output is a file and the packet can be rewritten later.
const WAIT_IN_A_FILE: WaitLimit = WaitLimit {
    bytes: limits::HELD_FOR_A_FILE,
    time: Duration::from_secs(1),
};
/// The wait for the rest of a frame, if what has been written cannot be corrected.
const WAIT_IN_A_PIPE: WaitLimit = WaitLimit {
    bytes: limits::HELD_FOR_EXPORT,
    time: Duration::from_secs(5),
};
/// The wait to learn whether the connection is selected. A TLS secret can take 10 s to be logged.
const WAIT_FOR_SELECTION: WaitLimit = WaitLimit {
    bytes: limits::HELD_FOR_EXPORT,
    time: Duration::from_secs(15),
};

/// The packets that wait for their masks or for the choice of their connection, and the file that
/// they go to.
pub struct Queue {
    pub file: PcapngWriter,
    pub totals: Totals,
    pub comments: Comments,
    /// The packets that have not been written, by their numbers.
    unwritten: BTreeMap<u64, QueuedPacket>,
    unwritten_bytes: usize,
    /// The packets that were written before their masks were final, by their numbers.
    provisional: BTreeMap<u64, Provisional>,
    provisional_bytes: usize,
}

/// A packet that is to be written again.
struct Provisional {
    packet: QueuedPacket,
    /// Where its bytes lie in the file.
    position: Position,
}

impl Queue {
    pub fn new(file: PcapngWriter) -> Self {
        Queue {
            file,
            totals: Totals::default(),
            comments: Comments::default(),
            unwritten: BTreeMap::new(),
            unwritten_bytes: 0,
            provisional: BTreeMap::new(),
            provisional_bytes: 0,
        }
    }

    pub fn push(&mut self, packet: QueuedPacket) {
        self.unwritten_bytes += packet.footprint();
        self.unwritten.insert(packet.number(), packet);
    }

    /// Returns the packet with this number, or `None` once it has been written for good or left
    /// out.
    pub fn get(&mut self, number: u64) -> Option<&mut QueuedPacket> {
        match self.unwritten.get_mut(&number) {
            Some(packet) => Some(packet),
            None => Some(&mut self.provisional.get_mut(&number)?.packet),
        }
    }

    /// Gives a packet its final masks. If it was written provisionally, it is written again.
    pub fn resolve(&mut self, number: u64, masks: Vec<Mask>) -> io::Result<()> {
        if let Some(packet) = self.unwritten.get_mut(&number) {
            packet.masks = Some(masks);
        } else if let Some(Provisional {
            mut packet,
            position,
        }) = self.provisional.remove(&number)
        {
            self.provisional_bytes -= packet.footprint();
            overwrite(&mut packet.data, &packet.layout, &masks);
            self.totals.count(&masks);
            self.file.rewrite(&position, &packet.data)?;
        }
        Ok(())
    }

    /// Writes or drops packets from the front, up to the first that must still wait. `now` is set
    /// in a running capture.
    pub fn release(
        &mut self,
        streams: &mut ClearedStreams,
        choice: &Choice,
        now: Option<Instant>,
    ) -> io::Result<()> {
        let wait_for_masks = if self.file.can_rewrite() {
            WAIT_IN_A_FILE
        } else {
            WAIT_IN_A_PIPE
        };
        while let Some(front) = self.unwritten.first_entry() {
            let packet = front.get();
            let may_wait = |limit: &WaitLimit| {
                self.unwritten_bytes <= limit.bytes
                    && now.is_none_or(|now| now - packet.queued_at < limit.time)
            };
            let verdict = choice.verdict(packet.owner, packet.time(), streams);
            let must_wait = match verdict {
                Verdict::Undecided => may_wait(&WAIT_FOR_SELECTION),
                Verdict::Selected => packet.masks.is_none() && may_wait(&wait_for_masks),
                Verdict::LeftOut => false,
            };
            if must_wait {
                break;
            }

            let packet = front.remove();
            self.unwritten_bytes -= packet.footprint();
            match verdict {
                Verdict::Selected => self.write(packet, streams)?,
                // A packet whose connection has not been selected in time is left out.
                Verdict::Undecided | Verdict::LeftOut => packet.withdraw(streams),
            }
        }
        Ok(())
    }

    fn write(&mut self, mut packet: QueuedPacket, streams: &mut ClearedStreams) -> io::Result<()> {
        self.totals.packets += 1;
        let Some(masks) = &packet.masks else {
            return self.write_unresolved(packet, streams);
        };
        overwrite(&mut packet.data, &packet.layout, masks);
        self.totals.count(masks);
        self.append(&packet.with_data(&packet.data))?;
        Ok(())
    }

    /// Adds a masked packet to the file, with its comments.
    fn append(&mut self, packet: &Packet<'_>) -> io::Result<Position> {
        // The packet has just been counted, so this is its number among those that are saved.
        let comments = self.comments.on(self.totals.packets);
        self.totals.packets_with_comments += u64::from(!comments.is_empty());
        self.file.packet(packet, &comments)
    }

    /// Writes a packet that cannot wait any longer for its final masks.
    fn write_unresolved(
        &mut self,
        packet: QueuedPacket,
        streams: &mut ClearedStreams,
    ) -> io::Result<()> {
        let masks = packet.provisional_masks(streams);
        let mut data = packet.data.clone();
        overwrite(&mut data, &packet.layout, &masks);
        let mut masked = packet.with_data(&data);

        if self.file.can_rewrite() && self.provisional_bytes < limits::AWAITING_REWRITE {
            // The original bytes are kept, so that `resolve` can write them with their final masks.
            let position = self.append(&masked)?;
            self.provisional_bytes += packet.footprint();
            self.provisional
                .insert(packet.number(), Provisional { packet, position });
            return Ok(());
        }

        // This is the packet's only chance, so its undecided bytes are cut off. If they were left
        // overwritten, a reader of the file would report a malformed frame and blame its sender.
        masked.length = masked.length.max(data.len() as u32);
        if let Some(decided) = packet.decided_length(streams)
            && decided < data.len()
        {
            masked.data = &data[..decided];
        }
        packet.withdraw(streams);
        self.totals.count(&masks);
        self.append(&masked)?;
        Ok(())
    }

    /// Returns the numbers of the packets whose masks are not final.
    pub fn unresolved(&self) -> Vec<u64> {
        let unwritten = self
            .unwritten
            .values()
            .filter(|packet| packet.masks.is_none())
            .map(QueuedPacket::number);
        self.provisional.keys().copied().chain(unwritten).collect()
    }
}
