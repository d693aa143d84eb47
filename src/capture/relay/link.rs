//! Copies bytes between a client and the broker, and passes on how each of them closes.
//!
//! A side is read only while the other has taken all that came before. So a slow reader slows its
//! sender, as it would without the relay, and a link holds at most one read for each direction.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use mio::event::Event;

use super::handshake_error::{handshake_problem, tls_error};
use super::leg::{Leg, Received};
use super::recorder::Recorder;
use super::transcript::Transcript;
use crate::model::{RelayProblem, Side, Sides};

/// How many reads one direction gets before the other connections have their turn.
const READS_PER_TURN: usize = 8;

/// A relayed connection: the client's socket, the broker's, and the transcript of what passes.
pub struct Link {
    legs: Sides<Leg>,
    transcript: Transcript,
    /// Whether each side has sent any bytes, besides those of TLS itself.
    has_sent_data: Sides<bool>,
    /// The failure that an event has reported, until the next turn deals with it.
    broken: Option<Broken>,
}

/// How a link's turn has ended. The order matters: of its two directions, the later variant counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// It has to wait for an event.
    Idle,
    /// It has more to copy.
    Unfinished,
    /// It is over, and is to be dropped.
    Closed,
}

/// A side whose connection has failed, with the error.
struct Broken(Side, io::Error);

impl Link {
    pub fn new(legs: Sides<Leg>, addresses: Sides<SocketAddr>, recorder: &mut Recorder) -> Link {
        let mut transcript = Transcript::new(addresses);
        // With TLS, the transcript is held back in case the broker refuses a certificate.
        if !legs.0.iter().any(Leg::uses_tls) {
            transcript.release(recorder);
        }
        Link {
            legs,
            transcript,
            has_sent_data: Sides::default(),
            broken: None,
        }
    }

    /// Takes note of an event on one side's socket. A turn must follow.
    pub fn note(&mut self, side: Side, event: &Event) {
        if event.is_readable() || event.is_read_closed() || event.is_error() {
            self.legs[side].wake();
        }
        // A side that is not being read would otherwise have its reset noticed late, or never.
        if event.is_error()
            && let Some(error) = self.legs[side].take_error()
        {
            self.broken = Some(Broken(side, error));
        }
    }

    /// Copies some bytes in both directions. If a side has failed, it ends the link.
    pub fn take_turn(&mut self, buffer: &mut [u8], recorder: &mut Recorder) -> Turn {
        let outcome = match self.broken.take() {
            Some(broken) => Err(broken),
            None => self.copy_both_ways(buffer, recorder),
        };
        outcome.unwrap_or_else(|broken| {
            self.abort(broken, buffer, recorder);
            Turn::Closed
        })
    }

    /// Records what the transcript has held back, or has had no room for.
    pub fn tick(&mut self, recorder: &mut Recorder) {
        self.transcript.tick(recorder);
        self.record_windows(recorder);
    }

    /// Returns whether the client has sent bytes that the broker has had no room for.
    pub fn holds_bytes_for_broker(&self) -> bool {
        self.legs[Side::Server].is_backed_up()
    }

    /// Ends the link, because the run ends. Returns how many bytes each side has not been given.
    /// If there are any, both sides are reset, so that neither takes the stream for complete.
    pub fn finish(&mut self, recorder: &mut Recorder) -> Sides<u64> {
        self.transcript.release(recorder);
        let mut undelivered = Sides([0; 2]);
        for side in Side::BOTH {
            if self.legs[side].is_backed_up() || self.legs[!side].is_readable() {
                undelivered[side] = self.legs[side].discard_unsent() + self.legs[!side].unread();
            }
            if undelivered[side] > 0 {
                self.legs.0.iter().for_each(Leg::reset);
            }
        }
        undelivered
    }

    fn copy_both_ways(
        &mut self,
        buffer: &mut [u8],
        recorder: &mut Recorder,
    ) -> Result<Turn, Broken> {
        for side in Side::BOTH {
            self.legs[side]
                .flush()
                .map_err(|error| Broken(side, error))?;
        }
        self.record_windows(recorder);
        let mut turn = Turn::Idle;
        for from in Side::BOTH {
            turn = turn.max(self.copy(from, buffer, recorder)?);
        }
        self.record_windows(recorder);
        if self.legs.0.iter().all(Leg::is_finished) {
            turn = Turn::Closed;
        }
        Ok(turn)
    }

    /// Records each side's window. A side that takes no more bytes has in effect closed its window.
    /// The analysis has to know, since the other side is then not being read, and its silence is
    /// not its own.
    fn record_windows(&mut self, recorder: &mut Recorder) {
        for side in Side::BOTH {
            self.transcript
                .window(side, self.legs[side].is_backed_up(), recorder);
        }
    }

    /// Copies from one side to the other, for at most [`READS_PER_TURN`] reads.
    fn copy(
        &mut self,
        from: Side,
        buffer: &mut [u8],
        recorder: &mut Recorder,
    ) -> Result<Turn, Broken> {
        let (source, destination) = self.legs.split(from);
        for _ in 0..READS_PER_TURN {
            if destination.is_backed_up() || destination.is_handshaking() {
                return Ok(Turn::Idle);
            }
            let passed_on = match source
                .receive(buffer)
                .map_err(|error| Broken(from, error))?
            {
                Received::Nothing => return Ok(Turn::Idle),
                Received::Bytes(bytes) => {
                    self.has_sent_data[from] = true;
                    let sent = destination.send(bytes);
                    self.transcript.bytes(from, bytes, recorder);
                    sent
                }
                // Nothing more can pass in either direction.
                Received::End if source.is_handshaking() => {
                    return Err(Broken(from, ErrorKind::UnexpectedEof.into()));
                }
                Received::End => {
                    self.transcript.fin(from, recorder);
                    destination.close_output()
                }
            };
            passed_on.map_err(|error| Broken(!from, error))?;
        }
        Ok(Turn::Unfinished)
    }

    /// Ends the link after one side has failed, and resets the other.
    fn abort(&mut self, Broken(side, error): Broken, buffer: &mut [u8], recorder: &mut Recorder) {
        // Both sides had closed already. One has merely gone before TLS's close_notify could reach
        // it, which is no failure.
        if self.legs.0.iter().all(Leg::has_ended) {
            return;
        }
        let error = self
            .pass_on_last_bytes(side, buffer, recorder)
            .unwrap_or(error);

        let broker = Some(self.transcript.broker());
        let is_tls_error = tls_error(&error).is_some();
        if is_tls_error && !self.has_sent_data[side] {
            // In TLS 1.3, a server refuses a client's certificate after the client's handshake is
            // over.
            recorder.failure(
                broker,
                RelayProblem::Handshake(side, handshake_problem(&error)),
            );
            if self.transcript.is_held() {
                return;
            }
        } else if is_tls_error {
            recorder.failure(broker, RelayProblem::TlsBroken(side, error.to_string()));
        } else if matches!(
            error.kind(),
            ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable
        ) {
            recorder.failure(broker, RelayProblem::Lost(side, error.to_string()));
        }
        self.transcript.reset(side, recorder);
        self.legs[!side].reset();
    }

    /// Passes on what a side had sent before it failed, as far as the other has room. Those bytes
    /// often say why it failed. Returns the TLS error that follows them, if there is one.
    fn pass_on_last_bytes(
        &mut self,
        from: Side,
        buffer: &mut [u8],
        recorder: &mut Recorder,
    ) -> Option<io::Error> {
        let (source, destination) = self.legs.split(from);
        source.wake();
        while !destination.is_backed_up() {
            match source.receive(buffer) {
                Ok(Received::Bytes(bytes)) => {
                    self.has_sent_data[from] = true;
                    self.transcript.bytes(from, bytes, recorder);
                    destination.send(bytes).ok()?;
                }
                Err(error) if tls_error(&error).is_some() => return Some(error),
                Ok(Received::End | Received::Nothing) | Err(_) => break,
            }
        }
        None
    }
}
