//! Tells by content which protocol a connection speaks, and keeps its bytes until that is known.

use std::collections::VecDeque;
use std::net::SocketAddr;

use crate::limits::{HINDSIGHT, LONGEST_PROOF};
use crate::model::{Gap, Side, Sides, Signal, Stamp};
use crate::net::proxy::{self, Preamble};
use crate::net::{Heard, tls};
use crate::protocol::{DIALECTS, Dialect, Probe, Search, foreign};
use crate::util::budget::{Budget, Buffer};

pub struct Recogniser {
    pub lanes: Sides<Lane>,
    /// From a PROXY header.
    pub real_client: Option<SocketAddr>,
    /// The version of the TLS that these bytes came out of.
    pub tls: Option<&'static str>,
    /// The first FIN or reset, which can come before the bytes that tell the protocol.
    pub hang_up: Option<(Side, Stamp, Signal)>,
    /// The latest find that did not tell the roles, and for how many segments it has held.
    hunch: Option<(Sighting, u32)>,
}

/// One side's bytes, from the first that could still start a frame.
pub struct Lane {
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
    /// How far into `bytes` each dialect has ruled out a frame.
    searched: [usize; DIALECTS.len()],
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
pub struct Sighting {
    pub dialect: &'static Dialect,
    pub side: Side,
    /// The role that the bytes give that side.
    pub role: Option<Side>,
    pub greeting: bool,
}

impl Recogniser {
    pub fn new(budget: &Budget) -> Self {
        let lanes = Sides::from_fn(|_| Lane {
            bytes: budget.buffer(),
            offset: 0,
            segments: VecDeque::new(),
            stage: Stage::Preamble,
            syn: false,
            gap: None,
            preamble_end: 0,
            searched: [0; DIALECTS.len()],
            hindsight: 0,
        });
        Recogniser { lanes, real_client: None, tls: None, hang_up: None, hunch: None }
    }

    /// For a connection that was joined on a broker's port. The rest of a MetaQ value proves no
    /// protocol, but its records can be read once later frames have.
    pub fn with_hindsight(budget: &Budget) -> Self {
        let mut recogniser = Recogniser::new(budget);
        recogniser.lanes[Side::Server].hindsight = HINDSIGHT;
        recogniser
    }

    /// Drops the bytes in which no frame can start.
    pub fn forget(&mut self) {
        self.lanes.0.iter_mut().for_each(Lane::forget);
    }

    /// For the plaintext of a TLS connection, which is read from its start or not at all.
    pub fn inside(version: &'static str, real_client: Option<SocketAddr>, budget: &Budget) -> Self {
        let mut recogniser = Recogniser { tls: Some(version), real_client, ..Recogniser::new(budget) };
        recogniser.lanes.0.iter_mut().for_each(|lane| lane.syn = true);
        recogniser
    }

    /// With `roles_known` unset, a find that does not tell the roles must hold for three segments.
    pub fn feed(&mut self, side: Side, stamp: Stamp, bytes: &[u8], roles_known: bool) -> Option<Sighting> {
        let lane = &mut self.lanes[side];
        if lane.stage == Stage::Searching && tls::starts_record(bytes) && self.tls.is_none() {
            lane.discard(lane.bytes.len());
            lane.stage = Stage::Tls;
        }
        lane.push(stamp, bytes);
        if lane.stage == Stage::Preamble {
            match proxy::preamble(&lane.bytes) {
                Preamble::Incomplete => return None,
                Preamble::Header { length, client } => {
                    lane.discard(length);
                    lane.preamble_end = lane.offset;
                    (lane.syn, self.real_client) = (true, client.or(self.real_client));
                }
                Preamble::None => {}
            }
            lane.stage = Stage::Greeting;
        }
        if lane.stage == Stage::Greeting && tls::starts_record(&lane.bytes) && self.tls.is_none() {
            lane.stage = Stage::Tls;
        }
        let Some(sighting) = lane.examine(side) else {
            self.hunch.take_if(|(hunch, _)| hunch.side == side);
            return None;
        };
        let held_for = self.hunch.map_or(1, |(_, held_for)| held_for + 1);
        self.hunch = Some((sighting, held_for));
        (roles_known || sighting.role.is_some() || held_for >= 3).then_some(sighting)
    }

    /// The find to go by when no more bytes will follow it. One amid other bytes is too little.
    pub fn best_guess(&self) -> Option<Sighting> {
        let (hunch, held_for) = self.hunch?;
        (held_for > 1 || self.lanes[hunch.side].offset == 0).then_some(hunch)
    }

    /// Whether one side speaks TLS, and the other has said nothing else.
    pub fn may_be_tls(&self) -> bool {
        let stages = self.lanes.0.each_ref().map(|lane| lane.stage);
        stages.contains(&Stage::Tls) && !stages.iter().any(|stage| matches!(stage, Stage::Foreign(_)))
    }

    /// A hello alone proves nothing, since a broker without TLS may yet refuse it.
    pub fn is_tls(&self) -> bool {
        let lone_hello =
            |side: Side| self.lanes[!side].stage != Stage::Tls && tls::is_lone_hello(&self.lanes[side].bytes);
        self.may_be_tls() && !Side::BOTH.into_iter().any(lone_hello)
    }

    /// Tells of the bytes that were kept, in the order in which they came.
    pub fn replay(&self, mut hear: impl FnMut(Side, Stamp, Heard<'_>)) {
        let (lanes, mut done, mut hang_up) = (&self.lanes, Sides([0, 0]), self.hang_up);
        let mut segments = Sides::from_fn(|side| lanes[side].segments.iter().peekable());
        loop {
            let waiting = Side::BOTH.into_iter().filter_map(|side| Some((segments[side].peek()?.1, side)));
            let next = waiting.min();
            if let Some((side, stamp, signal)) =
                hang_up.take_if(|(_, stamp, _)| next.is_none_or(|(next, _)| *stamp < next))
            {
                hear(side, stamp, Heard::Signal(signal));
            }
            let Some((stamp, side)) = next else { return };
            let end = segments[side].next().map_or(0, |(end, _)| (end - lanes[side].offset) as usize);
            hear(side, stamp, Heard::Signal(Signal::Data));
            hear(side, stamp, Heard::Bytes(&lanes[side].bytes[done[side]..end]));
            done[side] = end;
        }
    }

    pub fn gap(&mut self, side: Side, stamp: Stamp, gap: Gap) {
        self.hunch.take_if(|(hunch, _)| hunch.side == side);
        let lane = &mut self.lanes[side];
        if !matches!(lane.stage, Stage::Foreign(_)) {
            lane.stage = Stage::Searching;
        }
        lane.discard(lane.bytes.len());
        lane.offset += gap.bytes;
        lane.gap.get_or_insert((stamp, Gap { bytes: 0, ..gap })).1.bytes += gap.bytes;
    }
}

impl Lane {
    /// Its stage to the other side, if that speaks in the clear.
    pub fn plain_stage(&self) -> Stage {
        if self.stage == Stage::Tls { Stage::Foreign(Some("TLS")) } else { self.stage }
    }

    fn push(&mut self, stamp: Stamp, bytes: &[u8]) {
        if matches!(self.stage, Stage::Foreign(_)) {
            self.offset += bytes.len() as u64;
        } else if self.bytes.len() < LONGEST_PROOF && self.bytes.append(bytes).is_ok() {
            self.segments.push_back((self.offset + self.bytes.len() as u64, stamp));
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
        while self.segments.pop_front_if(|(end, _)| *end <= self.offset).is_some() {}
    }

    fn examine(&mut self, side: Side) -> Option<Sighting> {
        if self.stage == Stage::Greeting {
            let mut undecided = self.syn && self.bytes.len() < foreign::SIGNATURE;
            for dialect in DIALECTS {
                match (dialect.greets)(&self.bytes) {
                    Probe::Yes(role) => return Some(Sighting { dialect, side, role, greeting: true }),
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
        let mut sighting: Option<Sighting> = None;
        for (dialect, searched) in DIALECTS.iter().zip(&mut self.searched) {
            match (dialect.finds)(&self.bytes[*searched..]) {
                Search::NotBefore(at) => *searched += at,
                Search::Found { at, from: role } => {
                    *searched += at;
                    if sighting.is_none_or(|earlier| earlier.role.is_none() && role.is_some()) {
                        sighting = Some(Sighting { dialect, side, role, greeting: false });
                    }
                }
            }
        }
        if self.bytes.len() > self.hindsight {
            self.forget();
        }
        sighting
    }
}
