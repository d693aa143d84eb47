//! One side's bytes while its protocol is unknown, and the search for a protocol in them.

use std::collections::VecDeque;

use super::layers::{LONGEST_FRAME_HEADER, LayerKind};
use super::search_quota::SearchQuota;
use crate::limits::KEPT_FOR_RECOGNITION;
use crate::model::{Gap, Side, Stamp};
use crate::protocol::{DESCRIPTORS, Descriptor, Probe, Search, foreign};
use crate::util::budget::{Budget, Buffer};

/// A search that finds nothing still keeps the last few bytes. If more than this many are left, a
/// protocol is waiting for the rest of what may be a frame.
const USUAL_REMAINDER: usize = 256;

/// The bytes of one side that may still show its protocol.
pub struct ProbeBuffer {
    /// The side's bytes, from the first that could still start a frame.
    pub bytes: Buffer,
    /// The offset of `bytes` in the stream.
    pub offset: u64,
    /// The offset at which each segment in `bytes` ends, and when it came.
    pub segments: VecDeque<(u64, Stamp)>,
    pub stage: Stage,
    /// Whether the capture holds the start of this side's stream.
    pub has_start: bool,
    /// The time of the first gap, and the size of all gaps together.
    pub gap: Option<(Stamp, Gap)>,
    /// The time of the latest gap.
    pub latest_gap: Option<Stamp>,
    /// Up to this many bytes are kept although no frame starts in them, because some decoders can
    /// salvage messages from the rest of a long frame.
    pub salvage_limit: usize,
    /// Where the bytes that name a foreign protocol lie, until they have been cleared for saving.
    pub signature: Option<std::ops::Range<u64>>,
    /// How much more may be searched. It is `None` if every byte is to be searched.
    pub quota: Option<SearchQuota>,
    /// Whether the latest search found a frame.
    has_found_frame: bool,
    /// How far into `bytes` each protocol has ruled out a frame.
    searched: [usize; DESCRIPTORS.len()],
}

/// What one side's bytes are taken to be, so far.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// These are the first bytes that were seen, so they may be a greeting.
    Greeting,
    /// The bytes are from the middle of a stream, and are searched for a frame.
    Searching,
    /// The bytes belong to this layer, and are kept from the start of its header or of a record.
    Layer(&'static LayerKind),
    /// The stream began with a protocol that we do not decode, and may be able to name.
    Foreign(Option<&'static str>),
}

/// A greeting or a frame that shows a connection's protocol.
#[derive(Clone, Copy)]
pub struct Recognition {
    pub descriptor: &'static Descriptor,
    /// The side that sent it.
    pub side: Side,
    /// The role that it shows that side to have, if only one role sends it.
    pub role: Option<Side>,
    pub is_greeting: bool,
}

impl ProbeBuffer {
    pub fn new(budget: &Budget) -> Self {
        ProbeBuffer {
            bytes: budget.buffer(),
            offset: 0,
            segments: VecDeque::new(),
            stage: Stage::Greeting,
            has_start: false,
            gap: None,
            latest_gap: None,
            salvage_limit: 0,
            signature: None,
            quota: None,
            has_found_frame: false,
            searched: [0; DESCRIPTORS.len()],
        }
    }

    /// Says that the stream starts at this offset. The buffer must still be empty.
    pub fn start_at(&mut self, offset: u64) {
        self.offset = offset;
        self.has_start = true;
    }

    /// Returns the stage, with a layer counted as a foreign protocol. That is how it looks to a
    /// peer without the layer, as when a TLS hello reaches a plain port.
    pub fn stage_to_plain_peer(&self) -> Stage {
        match self.stage {
            Stage::Layer(kind) => Stage::Foreign(Some(kind.title)),
            stage => stage,
        }
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self.stage, Stage::Foreign(_))
    }

    /// Appends a segment. If it is not worth searching or there is no room, this drops it, and the
    /// bytes before it too.
    pub fn push(&mut self, stamp: Stamp, bytes: &[u8]) {
        if self.is_foreign() || self.is_over_quota(stamp, bytes.len()) {
            self.discard_all();
            self.offset += bytes.len() as u64;
        } else if self.bytes.len() < KEPT_FOR_RECOGNITION && self.bytes.append(bytes).is_ok() {
            let end = self.offset + self.bytes.len() as u64;
            self.segments.push_back((end, stamp));
        } else {
            // There is no room, so the search starts afresh with the next bytes.
            self.discard_all();
            self.offset += bytes.len() as u64;
            self.stage = Stage::Searching;
        }
    }

    /// Returns whether the search has no quota left for this segment.
    fn is_over_quota(&mut self, stamp: Stamp, length: usize) -> bool {
        let may_continue_frame = self.has_found_frame || self.bytes.len() > USUAL_REMAINDER;
        let quota = self
            .quota
            .as_mut()
            .filter(|_| self.stage == Stage::Searching);
        quota.is_some_and(|quota| !quota.admits(stamp.time, length, may_continue_frame))
    }

    /// Drops the bytes so far, and goes on at `stage` as if the capture began here.
    pub fn restart(&mut self, stage: Stage) {
        self.discard_all();
        self.has_start = false;
        self.stage = stage;
    }

    /// Says that the next bytes do not follow on those so far.
    pub fn lose_place(&mut self) {
        if !self.is_foreign() {
            self.stage = Stage::Searching;
        }
        self.discard_all();
    }

    /// Records that the capture lacks the side's next bytes.
    pub fn note_gap(&mut self, stamp: Stamp, gap: Gap) {
        self.lose_place();
        self.offset += gap.bytes;
        self.latest_gap = Some(stamp);
        match &mut self.gap {
            Some((_, total)) => total.bytes += gap.bytes,
            None => self.gap = Some((stamp, gap)),
        }
    }

    /// Returns in how many of the first bytes no protocol's frame can start.
    fn ruled_out(&self) -> usize {
        self.searched.iter().copied().min().unwrap_or(0)
    }

    /// Returns how many of the first bytes are of no use to any decoder.
    fn useless(&self) -> usize {
        if self.bytes.len() > self.salvage_limit {
            self.ruled_out()
        } else {
            0
        }
    }

    /// Returns whether none of the bytes that were seen has been given up.
    pub fn is_whole(&self) -> bool {
        self.offset == 0 && self.useless() == 0
    }

    pub fn discard_searched(&mut self) {
        self.discard(self.ruled_out());
    }

    pub fn discard_useless(&mut self) {
        self.discard(self.useless());
    }

    pub fn discard_all(&mut self) {
        self.discard(self.bytes.len());
    }

    fn discard(&mut self, count: usize) {
        self.bytes.advance(count);
        self.offset += count as u64;
        self.searched = self.searched.map(|searched| searched.saturating_sub(count));
        let passed = self
            .segments
            .partition_point(|&(end, _)| end <= self.offset);
        self.segments.drain(..passed);
    }

    /// Looks for a protocol in the bytes so far, which `side` has sent.
    pub fn examine(&mut self, side: Side) -> Option<Recognition> {
        if self.stage == Stage::Greeting
            && let Some(greeting) = self.read_greeting(side)
        {
            return Some(greeting);
        }
        if self.stage == Stage::Searching && !self.bytes.is_empty() {
            self.search(side)
        } else {
            None
        }
    }

    /// Recognises an idle connection, on which `side` has sent several segments that each hold one
    /// heartbeat and nothing else. This is for heartbeats too plain to show a protocol singly.
    pub fn recognise_heartbeats(&self, side: Side) -> Option<Recognition> {
        if self.has_start || self.stage != Stage::Greeting || self.segments.len() < 2 {
            return None;
        }
        let descriptor = DESCRIPTORS.iter().find(|descriptor| {
            descriptor.plain_heartbeat.is_some_and(|beat| {
                self.bytes.len() == self.segments.len() * beat.len()
                    && self.bytes.chunks(beat.len()).all(|bytes| bytes == beat)
            })
        })?;
        Some(Recognition {
            descriptor,
            side,
            role: None,
            is_greeting: true,
        })
    }

    /// Looks for a greeting. If the bytes cannot become one, this moves on to the next stage.
    fn read_greeting(&mut self, side: Side) -> Option<Recognition> {
        let mut needs_more = self.has_start && self.bytes.len() < foreign::SIGNATURE;
        for descriptor in DESCRIPTORS {
            match (descriptor.greets)(&self.bytes) {
                Probe::Yes(role) => {
                    return Some(Recognition {
                        descriptor,
                        side,
                        role,
                        is_greeting: true,
                    });
                }
                Probe::More => needs_more = true,
                Probe::No => {}
            }
        }
        if needs_more {
            return None;
        }
        if self.has_start || foreign::is_unmistakable(&self.bytes) {
            self.stage = Stage::Foreign(foreign::name(&self.bytes));
            self.mark_signature();
            self.discard_all();
        } else {
            self.stage = Stage::Searching;
        }
        None
    }

    /// Lets the first bytes be saved, as far as they name a foreign protocol.
    pub fn mark_signature(&mut self) {
        let length = foreign::signature(&self.bytes).len() as u64;
        self.signature = Some(self.offset..self.offset + length);
    }

    /// Searches the bytes for a frame of each protocol. If there are several, this returns the
    /// first that shows the sender's role, or else the first.
    fn search(&mut self, side: Side) -> Option<Recognition> {
        let mut best: Option<Recognition> = None;
        for (descriptor, searched) in DESCRIPTORS.iter().zip(&mut self.searched) {
            match (descriptor.finds)(&self.bytes[*searched..]) {
                Search::NotBefore(at) => *searched += at,
                Search::Found { at, from: role } => {
                    *searched += at;
                    if best.is_none_or(|earlier| earlier.role.is_none() && role.is_some()) {
                        best = Some(Recognition {
                            descriptor,
                            side,
                            role,
                            is_greeting: false,
                        });
                    }
                }
            }
        }
        self.has_found_frame = best.is_some();
        // The bytes ahead of a frame may show that it lies inside a layer.
        if best.is_none() {
            let count = self.useless().saturating_sub(LONGEST_FRAME_HEADER);
            self.discard(count);
            if let Some(quota) = &mut self.quota {
                quota.spend(count);
            }
        }
        best
    }
}
