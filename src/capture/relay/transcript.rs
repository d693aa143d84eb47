//! Describes what passes over one relayed connection as the packets of one TCP connection, from the
//! client's address to the broker's.
//!
//! Bytes that the recorder has no room for still use up their sequence numbers. So they show as a
//! gap of the right size, to the analysis and in a saved file.

use std::mem;
use std::net::SocketAddr;

use super::recorder::Recorder;
use crate::capture::made_up::{Flag, MAX_PAYLOAD, Segment};
use crate::capture::stop::now;
use crate::model::{RelayProblem, Side, Sides, Span, Time};

/// How long a transcript is held back at most. A broker refuses a certificate within a round trip.
const LONGEST_HOLD: Span = Span::millis(500);
/// A packet is never stamped further back than this, or the clock would seem to have jumped.
const LONGEST_BACKDATING: Span = Span::seconds(1);
/// Sequence numbers can show a gap only if it is well below 2 GiB.
const LONGEST_GAP: usize = 1 << 30;

/// The state of the TCP connection that is made up for one relayed connection.
pub struct Transcript {
    addresses: Sides<SocketAddr>,
    started: Time,
    /// The sequence number of both SYNs.
    initial_seq: u32,
    /// The sequence number of each side's next byte.
    next_seq: Sides<u32>,
    /// How many of each side's latest bytes were skipped.
    skipped: Sides<usize>,
    is_window_closed: Sides<bool>,
    state: State,
}

enum State {
    /// Nothing is recorded yet, because TLS may still fail, and then there was no conversation.
    /// This keeps the client's first bytes, and the time of the last of them.
    Held(Vec<u8>, Time),
    /// The recorder has had no room for TCP's handshake so far.
    Unopened,
    Open,
}

impl Transcript {
    /// Starts a transcript that is held back. It records nothing until [`release`](Self::release)
    /// is called, or the broker sends its first bytes.
    pub fn new(addresses: Sides<SocketAddr>) -> Transcript {
        let started = now();
        // As in real TCP, the clock sets a connection apart from an earlier one on the same ports.
        let initial_seq = started.0 as u32;
        Transcript {
            addresses,
            started,
            initial_seq,
            next_seq: Sides([initial_seq.wrapping_add(1); 2]),
            skipped: Sides::default(),
            is_window_closed: Sides::default(),
            state: State::Held(Vec::new(), started),
        }
    }

    /// Records an attempt to connect that the broker's host has refused.
    pub fn refusal(addresses: Sides<SocketAddr>, recorder: &mut Recorder) {
        if !recorder.has_room() {
            return recorder.failure(Some(addresses[Side::Server]), RelayProblem::Refused);
        }
        let transcript = Transcript::new(addresses);
        recorder.packet(transcript.started, &transcript.syn(Side::Client));
        recorder.packet(
            transcript.started,
            &transcript.segment(Side::Server, Flag::Reset),
        );
    }

    pub fn broker(&self) -> SocketAddr {
        self.addresses[Side::Server]
    }

    pub fn is_held(&self) -> bool {
        matches!(self.state, State::Held(..))
    }

    /// Stops holding the transcript back, and records what the client has sent so far.
    pub fn release(&mut self, recorder: &mut Recorder) {
        if let State::Held(bytes, time) = &mut self.state {
            let (bytes, time) = (mem::take(bytes), *time);
            self.state = State::Unopened;
            self.record_handshake(recorder);
            self.record_bytes(Side::Client, &bytes, backdated(time), recorder);
        }
    }

    pub fn tick(&mut self, recorder: &mut Recorder) {
        if self.is_held() && now().since(self.started) > LONGEST_HOLD {
            self.release(recorder);
        }
        self.record_handshake(recorder);
    }

    /// Records the bytes that a side has sent, or keeps them while the transcript is held back.
    pub fn bytes(&mut self, from: Side, bytes: &[u8], recorder: &mut Recorder) {
        if let State::Held(held, time) = &mut self.state
            && from == Side::Client
            && held.len() + bytes.len() <= MAX_PAYLOAD
        {
            held.extend_from_slice(bytes);
            *time = now();
            return;
        }
        self.release(recorder);
        self.record_bytes(from, bytes, now(), recorder);
    }

    /// Records a change in whether a side takes more bytes. If the recorder has no room, a later
    /// call records it.
    pub fn window(&mut self, side: Side, is_closed: bool, recorder: &mut Recorder) {
        if self.is_window_closed[side] == is_closed {
            return;
        }
        self.record_handshake(recorder);
        if self.is_open() && recorder.has_room() {
            self.is_window_closed[side] = is_closed;
            recorder.packet(now(), &self.segment(side, Flag::None));
        }
    }

    pub fn fin(&mut self, from: Side, recorder: &mut Recorder) {
        self.record_end(from, Flag::Fin, recorder);
        self.next_seq[from] = self.next_seq[from].wrapping_add(1);
    }

    pub fn reset(&mut self, from: Side, recorder: &mut Recorder) {
        self.record_end(from, Flag::Reset, recorder);
    }

    /// Records a FIN or a reset even if the recorder has no room, since the analysis would keep the
    /// connection for ever without it.
    fn record_end(&mut self, from: Side, flag: Flag, recorder: &mut Recorder) {
        self.release(recorder);
        self.record_handshake(recorder);
        if self.is_open() {
            self.close_gap(from, now(), recorder);
            recorder.packet(now(), &self.segment(from, flag));
        } else {
            recorder.skip();
        }
    }

    /// Records TCP's handshake if that is still to do and there is room.
    fn record_handshake(&mut self, recorder: &mut Recorder) {
        if matches!(self.state, State::Unopened) && recorder.has_room() {
            self.state = State::Open;
            let time = backdated(self.started);
            recorder.packet(time, &self.syn(Side::Client));
            recorder.packet(time, &self.syn(Side::Server));
            let first_seq = self.initial_seq.wrapping_add(1);
            let ack = Segment {
                seq: first_seq,
                ack: Some(first_seq),
                ..self.segment(Side::Client, Flag::None)
            };
            recorder.packet(time, &ack);
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    fn record_bytes(&mut self, from: Side, bytes: &[u8], time: Time, recorder: &mut Recorder) {
        self.record_handshake(recorder);
        let is_open = self.is_open();
        let kept = if is_open && recorder.has_room() {
            bytes.len()
        } else if is_open && self.skipped[from] >= LONGEST_GAP {
            // One byte is recorded even without room, so that the gap is split before it grows too
            // long to show.
            bytes.len().min(1)
        } else {
            0
        };

        for payload in bytes[..kept].chunks(MAX_PAYLOAD) {
            self.close_gap(from, time, recorder);
            recorder.packet(
                time,
                &Segment {
                    payload,
                    ..self.segment(from, Flag::None)
                },
            );
            self.next_seq[from] = self.next_seq[from].wrapping_add(payload.len() as u32);
        }
        if kept < bytes.len() {
            recorder.skip();
            // Before the handshake has been recorded, nothing can divide a gap.
            let room_in_gap = (LONGEST_GAP + MAX_PAYLOAD).saturating_sub(self.skipped[from]);
            let skipped = (bytes.len() - kept).min(room_in_gap);
            self.skipped[from] += skipped;
            self.next_seq[from] = self.next_seq[from].wrapping_add(skipped as u32);
        }
    }

    /// Records an ack from the other side for any skipped bytes, so that reassembly does not wait
    /// for them.
    fn close_gap(&mut self, from: Side, time: Time, recorder: &mut Recorder) {
        if mem::take(&mut self.skipped[from]) > 0 {
            recorder.packet(time, &self.segment(!from, Flag::None));
        }
    }

    fn syn(&self, from: Side) -> Segment<'static> {
        Segment {
            seq: self.initial_seq,
            ack: (from == Side::Server).then_some(self.initial_seq.wrapping_add(1)),
            ..self.segment(from, Flag::Syn)
        }
    }

    fn segment(&self, from: Side, flag: Flag) -> Segment<'static> {
        Segment {
            source: self.addresses[from],
            destination: self.addresses[!from],
            seq: self.next_seq[from],
            ack: Some(self.next_seq[!from]),
            flag,
            window: if self.is_window_closed[from] {
                0
            } else {
                u16::MAX
            },
            payload: &[],
        }
    }
}

fn backdated(time: Time) -> Time {
    time.max(now() - LONGEST_BACKDATING)
}
