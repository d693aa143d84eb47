//! Recognises by content which protocol a connection speaks, or which layer (PROXY, TLS or
//! WebSocket) wraps it. The connection's bytes are kept until that is known, and then replayed.
//!
//! A *foreign* protocol is one that we do not decode, such as HTTP. The *roles* say which side is
//! the client.

use super::journal::Journal;
use super::layers::{Form, LAYERS, LayerKind, Wrapping};
use super::opaque::Opaque;
use super::probe_buffer::{ProbeBuffer, Recognition, Stage};
use super::search_quota::SearchQuota;
use super::trial::Trial;
use crate::limits::{AHEAD_OF_AN_UPGRADE, KEPT_FOR_SALVAGE};
use crate::model::{FlowLog, Gap, Roles, Side, Sides, Signal, Stamp, StreamEvent};
use crate::protocol::Probe;
use crate::util::budget::Budget;

/// If neither TCP nor a frame shows which side is the client, we wait this many segments for one
/// that does.
const SEGMENTS_TO_LEARN_ROLES: u32 = 3;

/// Looks for a protocol or a layer in both directions of one stream.
pub struct Recogniser {
    pub buffers: Sides<ProbeBuffer>,
    /// The layers that these bytes came out of. None of them is looked for again.
    layers: Vec<&'static LayerKind>,
    /// What those layers say about the connection.
    pub wrapping: Wrapping,
    /// How the source has decided which side is the client.
    pub roles: Roles,
    /// Records which of these bytes `-w` may save. It is `None` if nothing is being saved.
    pub log: Option<FlowLog>,
    /// A layer that is being tried on these bytes, because the capture lacks the stream's start.
    pub trial: Trial,
    /// The TCP signals so far.
    pub journal: Journal,
    /// A connection without a protocol that has been reported in place of this one. A running
    /// capture does that to announce a zero window or retransmissions before the protocol is known.
    pub stand_in: Option<Opaque>,
    candidate: Option<Candidate>,
    last_sender: Option<Side>,
}

/// The latest greeting or frame that was found. It is not acted on yet because it does not show the
/// roles.
#[derive(Clone, Copy)]
struct Candidate {
    recognition: Recognition,
    /// For how many segments in a row something has been found.
    segments: u32,
}

impl Recogniser {
    pub fn new(roles: Roles, budget: &Budget) -> Self {
        let mut buffers = Sides::from_fn(|_| ProbeBuffer::new(budget));
        // On a broker's port, we may have joined in the middle of a long frame. Its rest proves no
        // protocol, but the messages in it can be read once later frames have.
        if roles == Roles::Port {
            buffers[Side::Server].salvage_limit = KEPT_FOR_SALVAGE;
        }
        Recogniser {
            buffers,
            layers: Vec::new(),
            wrapping: Wrapping::default(),
            roles,
            log: None,
            trial: Trial::default(),
            journal: Journal::default(),
            stand_in: None,
            last_sender: None,
            candidate: None,
        }
    }

    /// Returns an empty recogniser for a later part of the same stream.
    pub fn for_later_bytes(&self, budget: &Budget) -> Self {
        Recogniser {
            layers: self.layers.clone(),
            wrapping: self.wrapping.clone(),
            log: self.log.clone(),
            ..Recogniser::new(self.roles, budget)
        }
    }

    /// Says that no port suggests a broker, so that a busy stream is searched only in samples.
    pub fn limit_search(&mut self) {
        for buffer in &mut self.buffers.0 {
            buffer.quota = Some(SearchQuota::full());
        }
    }

    /// Makes the recogniser for the stream inside a layer. A side that the layer does not touch
    /// moves there as it is.
    pub fn split_off_inside(&mut self, kind: &'static LayerKind, budget: &Budget) -> Recogniser {
        let is_untouched = Sides::from_fn(|side| {
            kind.form == Form::Header && self.buffers[side].stage != Stage::Layer(kind)
        });
        let mut buffers = Sides::from_fn(|side| {
            let mut fresh = ProbeBuffer::new(budget);
            fresh.quota = self.buffers[side]
                .quota
                .as_ref()
                .map(|_| SearchQuota::full());
            if is_untouched[side] {
                std::mem::replace(&mut self.buffers[side], fresh)
            } else {
                fresh
            }
        });
        if kind.form == Form::Frames {
            for side in Side::BOTH {
                buffers[side].gap = self.buffers[side].gap;
            }
        }
        let mut layers = self.layers.clone();
        match kind.form {
            Form::Header => {}
            // Records hold a new stream, which may start with a header of its own.
            Form::Records => layers.retain(|outer| outer.form == Form::Records),
            // Frames hold nothing but a protocol.
            Form::Frames => layers.extend(LAYERS),
        }
        layers.push(kind);
        Recogniser {
            buffers,
            layers,
            wrapping: self.wrapping.clone(),
            roles: self.roles,
            log: None,
            trial: Trial::default(),
            journal: Journal::default(),
            stand_in: None,
            last_sender: None,
            candidate: self
                .candidate
                .filter(|candidate| is_untouched[candidate.recognition.side]),
        }
    }

    /// Returns the layers that may still wrap these bytes, because they have not come out of them.
    pub fn remaining_layers(&self) -> impl Iterator<Item = &'static LayerKind> {
        LAYERS.iter().filter(|kind| !self.layers.contains(kind))
    }

    /// Returns whether the side's next bytes may be from the middle of a layer.
    pub fn may_hide_layer(&self, side: Side) -> bool {
        let buffer = &self.buffers[side];
        let is_mid_stream = match buffer.stage {
            Stage::Greeting => !buffer.has_start,
            stage => stage == Stage::Searching,
        };
        is_mid_stream && !self.buffers[!side].is_foreign()
    }

    /// Returns whether the connection has begun in a foreign protocol that a layer may yet follow.
    pub fn may_be_upgraded(&self) -> bool {
        let buffers = &self.buffers.0;
        let mut names = self.remaining_layers().filter_map(|kind| kind.follows);
        buffers
            .iter()
            .all(|buffer| buffer.offset < AHEAD_OF_AN_UPGRADE)
            && names.any(|name| {
                buffers
                    .iter()
                    .any(|buffer| buffer.stage == Stage::Foreign(Some(name)))
            })
    }

    /// Moves a side on to the layer that this segment from the middle of its stream shows, if any.
    fn look_for_layer_in(&mut self, side: Side, segment: &[u8]) {
        let stage = self.buffers[side].stage;
        let may_come_next = |kind: &LayerKind| match stage {
            Stage::Searching => true,
            Stage::Foreign(name) => name.is_some() && name == kind.follows,
            Stage::Greeting | Stage::Layer(_) => false,
        };
        let mut layers = self.remaining_layers();
        let Some(kind) = layers.find(|kind| may_come_next(kind) && (kind.resumes)(segment)) else {
            return;
        };
        drop(layers);
        self.buffers[side].discard_all();
        self.buffers[side].stage = Stage::Layer(kind);
        // What the peer has sent so far came before the upgrade.
        if kind.follows.is_some() && self.buffers[!side].stage != Stage::Layer(kind) {
            self.buffers[!side].restart(Stage::Greeting);
        }
    }

    /// Returns the layer with which a side's first bytes begin. It comes with `Probe::More` if more
    /// bytes are needed to be sure.
    fn opening_layer(&self, side: Side) -> Option<(&'static LayerKind, Probe)> {
        self.remaining_layers().find_map(|kind| {
            let is_answer = self.buffers[!side].stage == Stage::Layer(kind);
            let probe = if is_answer { kind.answers } else { kind.begins };
            Some((kind, probe(&self.buffers[side].bytes))).filter(|(_, probe)| *probe != Probe::No)
        })
    }

    /// Returns whether the latest candidate is a frame from the middle of this side's stream.
    pub fn has_found_frame(&self, side: Side) -> bool {
        self.candidate.is_some_and(|Candidate { recognition, .. }| {
            recognition.side == side && !recognition.is_greeting
        })
    }

    /// Adds a segment, and returns the protocol once that is clear.
    pub fn feed(&mut self, side: Side, stamp: Stamp, bytes: &[u8]) -> Option<Recognition> {
        if self.last_sender.replace(side) == Some(!side)
            && let Some(quota) = &mut self.buffers[side].quota
        {
            quota.take_turn();
        }
        self.look_for_layer_in(side, bytes);
        self.buffers[side].push(stamp, bytes);
        if self.buffers[side].stage == Stage::Greeting {
            match self.opening_layer(side) {
                Some((_, Probe::More)) => {
                    self.buffers[side].mark_signature();
                    return None;
                }
                Some((kind, _)) => self.buffers[side].stage = Stage::Layer(kind),
                None => {}
            }
        }

        let mut recognition = self.buffers[side].examine(side);
        if recognition.is_none() && self.roles == Roles::Port {
            recognition = self.buffers[side].recognise_heartbeats(side);
        }
        let Some(recognition) = recognition else {
            self.drop_candidate_of(side);
            return None;
        };
        let segments = self.candidate.map_or(1, |candidate| candidate.segments + 1);
        self.candidate = Some(Candidate {
            recognition,
            segments,
        });
        let knows_roles = self.roles != Roles::Guess || recognition.role.is_some();
        (knows_roles || segments >= SEGMENTS_TO_LEARN_ROLES).then_some(recognition)
    }

    /// Takes note that the capture lacks the side's next bytes.
    pub fn gap(&mut self, side: Side, stamp: Stamp, gap: Gap) {
        self.drop_candidate_of(side);
        self.buffers[side].note_gap(stamp, gap);
    }

    /// Says that the side's next bytes do not follow on those so far, although the capture has no
    /// gap.
    pub fn lose_place(&mut self, side: Side) {
        self.drop_candidate_of(side);
        self.buffers[side].lose_place();
    }

    fn drop_candidate_of(&mut self, side: Side) {
        self.candidate
            .take_if(|candidate| candidate.recognition.side == side);
    }

    /// Returns the candidate to go by when no more bytes will follow it. A single frame amid other
    /// bytes is too little evidence.
    pub fn best_guess(&self) -> Option<Recognition> {
        let Candidate {
            recognition,
            segments,
        } = self.candidate?;
        (segments > 1 || self.buffers[recognition.side].is_whole()).then_some(recognition)
    }

    /// Returns a layer that one side speaks. One that wraps both sides is ruled out if the other
    /// side has spoken something else.
    pub fn likely_layer(&self) -> Option<&'static LayerKind> {
        let buffers = &self.buffers.0;
        LAYERS.iter().find(|&kind| {
            let is_spoken = buffers
                .iter()
                .any(|buffer| buffer.stage == Stage::Layer(kind));
            let is_refused = kind.form != Form::Header
                && buffers.iter().any(|buffer| match buffer.stage {
                    Stage::Layer(other) => other != kind && other.form != Form::Header,
                    _ => buffer.is_foreign(),
                });
            is_spoken && !is_refused
        })
    }

    /// Like [`likely_layer`](Self::likely_layer), but a request that has had no answer is not
    /// enough.
    pub fn certain_layer(&self) -> Option<&'static LayerKind> {
        let kind = self.likely_layer()?;
        let is_unanswered = |side: Side| {
            self.buffers[!side].stage != Stage::Layer(kind)
                && (kind.is_lone_request)(&self.buffers[side].bytes)
        };
        (!Side::BOTH.into_iter().any(is_unanswered)).then_some(kind)
    }

    /// Returns when a side first had a zero window or kept retransmitting. Returns `None` unless
    /// the roles come from a broker's port, and neither side speaks a foreign protocol.
    pub fn troubled_since(&self) -> Option<Stamp> {
        let is_foreign = self.buffers.0.iter().any(ProbeBuffer::is_foreign);
        self.journal
            .troubled_since
            .filter(|_| self.roles == Roles::Port && !is_foreign)
    }

    /// Returns the segments that were kept. Those of one side stay in the order of its stream, even
    /// if they were captured in another.
    fn segments(&self) -> impl Iterator<Item = (Stamp, Side, &[u8])> {
        let mut segments = Sides::from_fn(|side| self.buffers[side].segments.iter().peekable());
        let mut starts = Sides([0, 0]);
        std::iter::from_fn(move || {
            let (stamp, side, end) = Side::BOTH
                .into_iter()
                .filter_map(|side| {
                    segments[side]
                        .peek()
                        .map(|&&(end, stamp)| (stamp, side, end))
                })
                .min()?;
            segments[side].next();
            let buffer = &self.buffers[side];
            let end = (end - buffer.offset) as usize;
            let start = std::mem::replace(&mut starts[side], end);
            Some((stamp, side, &buffer.bytes[start..end]))
        })
    }

    /// Replays the segments and the signals that were kept, in the order in which they came.
    pub fn replay(&self, mut on_event: impl FnMut(Side, Stamp, StreamEvent<'_>)) {
        let mut entries = self.journal.entries().into_iter().peekable();
        for (stamp, side, bytes) in self.segments() {
            while let Some(entry) = entries.next_if(|entry| entry.stamp < stamp) {
                on_event(entry.from, entry.stamp, StreamEvent::Signal(entry.signal));
            }
            // Each segment is announced once, whether or not the journal still has its signal.
            while let Some(entry) =
                entries.next_if(|entry| entry.stamp == stamp && precedes_bytes(entry.signal))
            {
                if entry.signal != Signal::Data {
                    on_event(entry.from, stamp, StreamEvent::Signal(entry.signal));
                }
            }
            on_event(side, stamp, StreamEvent::Signal(Signal::Data));
            on_event(side, stamp, StreamEvent::Bytes(bytes));
        }
        for entry in entries {
            on_event(entry.from, entry.stamp, StreamEvent::Signal(entry.signal));
        }
    }
}

/// Returns whether the source reports this signal of a segment before its bytes, and not after
/// them.
fn precedes_bytes(signal: Signal) -> bool {
    use Signal::{Data, DataAhead, Repeat, Retransmission, Translated};
    matches!(
        signal,
        Translated | Data | DataAhead | Retransmission | Repeat
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROXY_HEADER: &[u8] = b"PROXY TCP4 192.0.2.7 10.0.0.2 1234 5672\r\n";
    const TLS_RECORD: &[u8] = b"\x17\x03\x03\x00\x05hello";

    /// Feeds the client's first bytes, and returns the recogniser inside the layer that they show.
    fn enter(recogniser: &mut Recogniser, bytes: &[u8], title: &str) -> Recogniser {
        recogniser.feed(Side::Client, Stamp::default(), bytes);
        let kind = recogniser.certain_layer().expect(title);
        assert_eq!(kind.title, title);
        recogniser.split_off_inside(kind, &Budget::default())
    }

    #[test]
    fn tls_may_hold_a_second_proxy_header_but_no_more_tls() {
        let mut outermost = Recogniser::new(Roles::Guess, &Budget::default());
        let mut after_header = enter(&mut outermost, PROXY_HEADER, "PROXY");
        let mut plaintext = enter(&mut after_header, TLS_RECORD, "TLS");
        let mut innermost = enter(&mut plaintext, PROXY_HEADER, "PROXY");
        innermost.feed(Side::Client, Stamp::default(), TLS_RECORD);
        assert!(innermost.likely_layer().is_none());
    }

    #[test]
    fn a_find_on_one_side_outlasts_a_header_on_the_other() {
        let mut outer = Recogniser::new(Roles::Guess, &Budget::default());
        let recognition = Recognition {
            descriptor: &crate::protocol::DESCRIPTORS[0],
            side: Side::Server,
            role: None,
            is_greeting: true,
        };
        outer.candidate = Some(Candidate {
            recognition,
            segments: 1,
        });
        assert!(
            enter(&mut outer, PROXY_HEADER, "PROXY")
                .best_guess()
                .is_some()
        );
    }
}
