//! Watches what the network does to a connection: losses, and the waits that they and TCP cause.

mod flight;
mod losses;
mod pieces;

use self::flight::Flight;
use self::losses::Losses;
use self::pieces::Pieces;
use crate::analysis::findings::Judge;
use crate::analysis::observation::{Cut, Observation, PathObservation};
use crate::model::{Command, Connection, End, Event, Side, Sides, Signal, Stamp};

/// The network between the client and the broker, as each side's TCP shows it.
#[derive(Default)]
pub struct Path {
    senders: Sides<Sender>,
}

/// The state of what one side sends.
#[derive(Default)]
struct Sender {
    flight: Flight,
    losses: Losses,
    pieces: Pieces,
    /// The frame that was unfinished when the side closed TCP.
    cut: Option<Box<Cut>>,
}

impl Path {
    /// Handles what one side's TCP has done.
    #[inline(always)]
    pub fn signal(&mut self, from: Side, stamp: Stamp, signal: Signal, judge: &mut Judge) {
        let (own, peer) = self.senders.split(from);
        match signal {
            Signal::Data | Signal::DataAhead => {
                if signal == Signal::DataAhead {
                    own.losses.hole(stamp);
                }
                if own.pieces.is_unfinished() && own.is_free_to_send() {
                    own.pieces.resume(from, stamp, &own.flight, judge);
                }
                own.losses.data(from, stamp, judge);
                own.flight.data(stamp);
                peer.losses.peer_heard(stamp);
            }
            Signal::Acknowledgement => {
                let delay = stamp.since(peer.flight.last_data);
                let quickest = own.flight.quickest_ack.get_or_insert(delay);
                *quickest = delay.min(*quickest);
                own.flight.last_ack_sent = stamp;
                peer.flight.go_ahead = Some(stamp);
                peer.losses.acknowledged(!from, stamp, judge);
            }
            // What is sent into a zero window only probes it.
            Signal::Retransmission | Signal::Repeat if own.flight.faces_zero_window => {}
            Signal::Retransmission => {
                own.losses.timeout(stamp);
                peer.losses.peer_heard(stamp);
            }
            Signal::Repeat => {
                own.losses.repeat(stamp);
                peer.losses.peer_heard(stamp);
            }
            Signal::WindowClosed => {
                peer.flight.faces_zero_window = true;
                peer.losses.acknowledged(!from, stamp, judge);
            }
            Signal::WindowOpened => {
                peer.flight.faces_zero_window = false;
                peer.flight.go_ahead = Some(stamp);
                peer.flight.segments = 0;
                peer.losses.acknowledged(!from, stamp, judge);
            }
            Signal::Fin | Signal::Reset => {
                own.note_cut(stamp);
                // The decoder is about to report the unfinished frames. That must not be taken for
                // their completion, so the pauses are reported first.
                for side in Side::BOTH {
                    self.report_pause(side, stamp, judge);
                    self.senders[side].pieces.stop();
                }
            }
            Signal::Keepalive | Signal::Translated => {}
        }
    }

    /// Notes what the decoder has found out about where the side's frames begin and end.
    pub fn event(&mut self, from: Side, event: &Event<'_>) {
        let pieces = &mut self.senders[from].pieces;
        match event {
            Event::InsideFrame(frame) => pieces.inside_frame(*frame),
            Event::BetweenFrames => pieces.between_frames(),
            Event::Heartbeat => pieces.heartbeat(),
            Event::Unread | Event::Fault(_) => pieces.lose_sync(),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn command(&mut self, from: Side, command: &Command<'_>) {
        self.senders[from].pieces.command(command.purpose);
    }

    #[inline(always)]
    pub fn message(&mut self, from: Side, judge: &mut Judge) {
        self.senders[from].pieces.message(from, judge);
    }

    /// Reports what still holds at `now`, when the connection ends or is reviewed.
    pub fn report(&self, now: Stamp, connection: &Connection, judge: &mut Judge) {
        for side in Side::BOTH {
            let sender = &self.senders[side];
            sender.losses.report(side, judge);
            sender.pieces.report(side, judge);
            self.report_pause(side, now, judge);
        }
        // A side need not finish its frame once there has been a goodbye, or the other has hung up.
        if let Some(ending) = &connection.ending
            && ending.end != End::Closed
            && let Some(&cut) = self.senders[ending.by].cut.as_deref()
        {
            observe(judge, PathObservation::CutShort(ending.by, cut));
        }
    }

    fn report_pause(&self, side: Side, now: Stamp, judge: &mut Judge) {
        let sender = &self.senders[side];
        if sender.is_free_to_send() {
            sender.pieces.report_pause(side, now, &sender.flight, judge);
        }
    }
}

impl Sender {
    /// Returns whether neither the other side's window nor a loss can be holding the side up.
    fn is_free_to_send(&self) -> bool {
        !self.flight.faces_zero_window && !self.losses.is_recent_at(self.flight.last_data)
    }

    /// Notes whether the side's stream ends inside a frame that it could have finished.
    fn note_cut(&mut self, end: Stamp) {
        if let Some(frame) = self.pieces.partial_frame()
            && !self.flight.faces_zero_window
            && !self.losses.is_retransmitting()
        {
            self.cut = Some(Box::new(Cut {
                frame,
                last_data: self.flight.last_data,
                end,
            }));
        }
    }
}

fn observe(judge: &mut Judge, observation: PathObservation) {
    judge.observe(Observation::Path(observation));
}
