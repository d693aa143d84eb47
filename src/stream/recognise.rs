//! Tells by content which protocol a connection speaks, and keeps its bytes until that is known.

use std::collections::VecDeque;
use std::net::SocketAddr;

use crate::limits::{HINDSIGHT, LONGEST_PROOF};
use crate::model::{Gap, Side, Sides, Signal, Stamp};
use crate::net::proxy::{self, Preamble};
use crate::net::{StreamEvent, tls};
use crate::protocol::{DESCRIPTORS, Descriptor, Probe, Search, foreign};
use crate::util::budget::{Budget, Buffer};

pub struct Recogniser {
    pub buffers: Sides<ProbeBuffer>,
    /// From a PROXY header.
    pub real_client: Option<SocketAddr>,
    /// The version of the TLS that these bytes came out of.
    pub tls: Option<&'static str>,
    /// The first FIN or reset, which can come before the bytes that tell the protocol.
    pub hang_up: Option<(Side, Stamp, Signal)>,
    /// The latest find that did not tell the roles, and for how many segments it has held.
    candidate: Option<(Recognition, u32)>,
}

/// One side's bytes, from the first that could still start a frame.
pub struct ProbeBuffer {
    pub bytes: Buffer,
    /// Of `bytes`, in the stream.
    pub offset: u64,
    /// The offset at which each segment ended.
    pub segments: VecDeque<(u64, Stamp)>,
    pub stage: Stage,
    pub syn: bool,
    /// Bytes lost while nothing was recognised.
    pub gap: Option<(Stamp, Gap)>,
    /// The end of its PROXY header and its signature, which may be saved whatever follows them.
    pub preamble_end: u64,
    /// How far into `bytes` each protocol has ruled out a frame.
    searched: [usize; DESCRIPTORS.len()],
    /// Up to this length, `bytes` also keeps what has been ruled out.
    hindsight: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The first bytes, which may be a PROXY header.
    Preamble,
    Greeting,
    Searching,
    /// Its bytes are kept from the start of a record.
    Tls,
    /// It began with something else, which we may be able to name.
    Foreign(Option<&'static str>),
}

#[derive(Clone, Copy)]
pub struct Recognition {
    pub descriptor: &'static Descriptor,
    pub side: Side,
    /// The role that the bytes give that side.
    pub role: Option<Side>,
    pub greeting: bool,
}

impl Recogniser {
    pub fn new(budget: &Budget) -> Self {
        let buffers = Sides::from_fn(|_| ProbeBuffer {
            bytes: budget.buffer(),
            offset: 0,
            segments: VecDeque::new(),
            stage: Stage::Preamble,
            syn: false,
            gap: None,
            preamble_end: 0,
            searched: [0; DESCRIPTORS.len()],
            hindsight: 0,
        });
        Recogniser {
            buffers,
            real_client: None,
            tls: None,
            hang_up: None,
            candidate: None,
        }
    }

    /// For a connection that was joined on a broker's port. The rest of a MetaQ value proves no
    /// protocol, but its records can be read once later frames have.
    pub fn with_hindsight(budget: &Budget) -> Self {
        let mut recogniser = Recogniser::new(budget);
        recogniser.buffers[Side::Server].hindsight = HINDSIGHT;
        recogniser
    }

    /// Drops the bytes in which no frame can start.
    pub fn forget(&mut self) {
        self.buffers.0.iter_mut().for_each(ProbeBuffer::forget);
    }

    /// For the plaintext of a TLS connection, which is read from its start or not at all.
    pub fn inside(version: &'static str, real_client: Option<SocketAddr>, budget: &Budget) -> Self {
        let mut recogniser = Recogniser {
            tls: Some(version),
            real_client,
            ..Recogniser::new(budget)
        };
        recogniser
            .buffers
            .0
            .iter_mut()
            .for_each(|buffer| buffer.syn = true);
        recogniser
    }

    /// With `roles_known` unset, a find that does not tell the roles must hold for three segments.
    pub fn feed(
        &mut self,
        side: Side,
        stamp: Stamp,
        bytes: &[u8],
        roles_known: bool,
    ) -> Option<Recognition> {
        let buffer = &mut self.buffers[side];
        if buffer.stage == Stage::Searching && tls::starts_record(bytes) && self.tls.is_none() {
            buffer.discard(buffer.bytes.len());
            buffer.stage = Stage::Tls;
        }
        buffer.push(stamp, bytes);
        if buffer.stage == Stage::Preamble {
            match proxy::preamble(&buffer.bytes) {
                Preamble::Incomplete => return None,
                Preamble::Header { length, client } => {
                    buffer.discard(length);
                    buffer.preamble_end = buffer.offset;
                    (buffer.syn, self.real_client) = (true, client.or(self.real_client));
                }
                Preamble::None => {}
            }
            buffer.stage = Stage::Greeting;
        }
        if buffer.stage == Stage::Greeting
            && tls::starts_record(&buffer.bytes)
            && self.tls.is_none()
        {
            buffer.stage = Stage::Tls;
        }
        let Some(recognition) = buffer.examine(side) else {
            self.candidate
                .take_if(|(candidate, _)| candidate.side == side);
            return None;
        };
        let held_for = self.candidate.map_or(1, |(_, held_for)| held_for + 1);
        self.candidate = Some((recognition, held_for));
        (roles_known || recognition.role.is_some() || held_for >= 3).then_some(recognition)
    }

    /// The find to go by when no more bytes will follow it. One amid other bytes is too little.
    pub fn best_guess(&self) -> Option<Recognition> {
        let (candidate, held_for) = self.candidate?;
        (held_for > 1 || self.buffers[candidate.side].offset == 0).then_some(candidate)
    }

    /// Returns whether one side speaks TLS, and the other has said nothing else.
    pub fn may_be_tls(&self) -> bool {
        let stages = self.buffers.0.each_ref().map(|buffer| buffer.stage);
        stages.contains(&Stage::Tls)
            && !stages
                .iter()
                .any(|stage| matches!(stage, Stage::Foreign(_)))
    }

    /// A hello alone proves nothing, since a broker without TLS may yet refuse it.
    pub fn is_tls(&self) -> bool {
        let lone_hello = |side: Side| {
            self.buffers[!side].stage != Stage::Tls && tls::is_lone_hello(&self.buffers[side].bytes)
        };
        self.may_be_tls() && !Side::BOTH.into_iter().any(lone_hello)
    }

    /// Replays the bytes that were kept, in the order in which they came.
    pub fn replay(&self, mut on_event: impl FnMut(Side, Stamp, StreamEvent<'_>)) {
        let (buffers, mut done, mut hang_up) = (&self.buffers, Sides([0, 0]), self.hang_up);
        let mut segments = Sides::from_fn(|side| buffers[side].segments.iter().peekable());
        loop {
            let waiting = Side::BOTH
                .into_iter()
                .filter_map(|side| Some((segments[side].peek()?.1, side)));
            let next = waiting.min();
            if let Some((side, stamp, signal)) =
                hang_up.take_if(|(_, stamp, _)| next.is_none_or(|(next, _)| *stamp < next))
            {
                on_event(side, stamp, StreamEvent::Signal(signal));
            }
            let Some((stamp, side)) = next else { return };
            let end = segments[side]
                .next()
                .map_or(0, |(end, _)| (end - buffers[side].offset) as usize);
            on_event(side, stamp, StreamEvent::Signal(Signal::Data));
            on_event(
                side,
                stamp,
                StreamEvent::Bytes(&buffers[side].bytes[done[side]..end]),
            );
            done[side] = end;
        }
    }

    pub fn gap(&mut self, side: Side, stamp: Stamp, gap: Gap) {
        self.candidate
            .take_if(|(candidate, _)| candidate.side == side);
        let buffer = &mut self.buffers[side];
        if !matches!(buffer.stage, Stage::Foreign(_)) {
            buffer.stage = Stage::Searching;
        }
        buffer.discard(buffer.bytes.len());
        buffer.offset += gap.bytes;
        buffer
            .gap
            .get_or_insert((stamp, Gap { bytes: 0, ..gap }))
            .1
            .bytes += gap.bytes;
    }
}

impl ProbeBuffer {
    /// Its stage to the other side, if that speaks in the clear.
    pub fn plain_stage(&self) -> Stage {
        if self.stage == Stage::Tls {
            Stage::Foreign(Some("TLS"))
        } else {
            self.stage
        }
    }

    fn push(&mut self, stamp: Stamp, bytes: &[u8]) {
        if matches!(self.stage, Stage::Foreign(_)) {
            self.offset += bytes.len() as u64;
        } else if self.bytes.len() < LONGEST_PROOF && self.bytes.append(bytes).is_ok() {
            self.segments
                .push_back((self.offset + self.bytes.len() as u64, stamp));
        } else {
            self.discard(self.bytes.len());
            self.offset += bytes.len() as u64;
            self.stage = Stage::Searching;
        }
    }

    fn forget(&mut self) {
        self.discard(self.searched.iter().copied().min().unwrap_or(0));
    }

    fn discard(&mut self, count: usize) {
        self.bytes.advance(count);
        self.offset += count as u64;
        self.searched = self.searched.map(|searched| searched.saturating_sub(count));
        while self
            .segments
            .pop_front_if(|(end, _)| *end <= self.offset)
            .is_some()
        {}
    }

    fn examine(&mut self, side: Side) -> Option<Recognition> {
        if self.stage == Stage::Greeting {
            let mut undecided = self.syn && self.bytes.len() < foreign::SIGNATURE;
            for descriptor in DESCRIPTORS {
                match (descriptor.greets)(&self.bytes) {
                    Probe::Yes(role) => {
                        return Some(Recognition {
                            descriptor,
                            side,
                            role,
                            greeting: true,
                        });
                    }
                    Probe::More => undecided = true,
                    Probe::No => {}
                }
            }
            if undecided {
                return None;
            }
            self.stage = Stage::Searching;
            if self.syn || foreign::is_unmistakable(&self.bytes) {
                self.stage = Stage::Foreign(foreign::name(&self.bytes));
                self.preamble_end = self.offset + foreign::signature(&self.bytes).len() as u64;
                self.discard(self.bytes.len());
            }
        }
        if self.stage != Stage::Searching {
            return None;
        }
        let mut recognition: Option<Recognition> = None;
        for (descriptor, searched) in DESCRIPTORS.iter().zip(&mut self.searched) {
            match (descriptor.finds)(&self.bytes[*searched..]) {
                Search::NotBefore(at) => *searched += at,
                Search::Found { at, from: role } => {
                    *searched += at;
                    if recognition.is_none_or(|earlier| earlier.role.is_none() && role.is_some()) {
                        recognition = Some(Recognition {
                            descriptor,
                            side,
                            role,
                            greeting: false,
                        });
                    }
                }
            }
        }
        if self.bytes.len() > self.hindsight {
            self.forget();
        }
        recognition
    }
}
