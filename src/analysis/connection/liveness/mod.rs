//! Watches each side of a connection for silences, and for TCP's own signs of trouble.
//!
//! A *silence* is the time since a side's last sign of life. This file notes what starts and ends
//! one, and [`gaps`] decides whether it has been too long.

mod gaps;

use super::cadence::Beats;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{NOTABLE_PAUSE, PROMPT_ACK_FACTOR};
use crate::analysis::observation::{
    Ended, Host, LastSent, Observation, Pause, Period, Quiet, Silence,
};
use crate::model::{
    Command, Connection, Mark, Purpose, Side, Sides, Signal, SilenceEnd, Stamp, Time,
};

/// When each side of one connection last showed a sign of life, and what excuses its silence.
pub struct Liveness {
    sides: Sides<SideActivity>,
    /// The longest pause of the whole connection since the direction of its data last changed.
    last_pause: Option<Pause>,
    /// The packet with each side's first data.
    pub first_data: Sides<Option<Stamp>>,
    /// Whether the capture has shown the broker to block or unblock the client.
    pub has_been_blocked: bool,
    /// Whether the broker has given the client's silence as the reason for its goodbye.
    pub is_client_timed_out: bool,
    /// No heartbeat is due before this time.
    heartbeats_due_from: Time,
}

#[derive(Clone, Copy, Default)]
struct SideActivity {
    /// The side's last sign of life, from which its current silence is counted.
    silent_since: Stamp,
    beats: Beats,
    /// How many heartbeats the other side has sent during the current silence.
    unanswered_beats: u32,
    last_sent: Option<LastSent>,
    /// What TCP has shown of this side's host during the current silence.
    host: Host,
    /// Whether the current silence has been announced as an ongoing gap.
    is_announced: bool,

    // While any of the next three holds, a silence is not the side's fault.
    /// Its data is not being acknowledged, so it cannot get anything new through.
    is_retransmitting: bool,
    /// The broker has blocked it.
    is_blocked: bool,
    /// It has said goodbye, or the connection has ended.
    is_finished: bool,

    /// Since when its receive window has been zero, which excuses a silence of the other side.
    zero_window_since: Option<Stamp>,
}

impl SideActivity {
    /// Notes a sign of life, from which the next silence is counted.
    fn restart_silence(&mut self, stamp: Stamp) {
        if self.silent_since < stamp {
            self.silent_since = stamp;
        }
        self.host = Host::Unknown;
        self.is_announced = false;
        self.unanswered_beats = 0;
    }
}

impl Liveness {
    pub fn new(started: Stamp) -> Self {
        Liveness {
            sides: Sides::from_fn(|_| SideActivity {
                silent_since: started,
                ..SideActivity::default()
            }),
            last_pause: None,
            first_data: Sides::default(),
            has_been_blocked: false,
            is_client_timed_out: false,
            heartbeats_due_from: started.time,
        }
    }

    /// Returns the last sign of life from either side.
    fn last_data(&self) -> Stamp {
        self.sides[Side::Client]
            .silent_since
            .max(self.sides[Side::Server].silent_since)
    }

    pub fn is_retransmitting(&self, side: Side) -> bool {
        self.sides[side].is_retransmitting
    }

    /// Describes how long each side had been silent when `closer` hung up in this packet.
    pub fn quiet(&self, closer: Side, stamp: Stamp) -> Quiet {
        // A middlebox that has forgotten an idle connection answers the next data with a close. The
        // idle time that matters is then the pause before that data, and not the moment after it.
        let since_last_data = stamp.since(self.last_data());
        let pause = self.last_pause.filter(|pause| {
            pause.broken_by != closer
                && pause.length > since_last_data
                && pause.length >= NOTABLE_PAUSE
        });
        Quiet {
            last_data: Sides::from_fn(|side| self.sides[side].silent_since),
            idle: pause.map_or(since_last_data, |pause| pause.length),
            pause,
            unanswered_beats: self.sides[!closer].unanswered_beats,
            is_client_mute: self.first_data[Side::Client].is_none(),
        }
    }

    /// Notes what the side has last sent. Its silence ends with the packet's data, and not here.
    pub fn command(&mut self, from: Side, command: &Command<'_>) {
        self.sides[from].last_sent = Some(LastSent::Command(command.method));
        if command.purpose != Purpose::KeepAlive {
            self.sides[from].beats.interrupt();
        }
    }

    pub fn heartbeat(&mut self, from: Side, stamp: Stamp, connection: &mut Connection) {
        let (sender, receiver) = self.sides.split(from);
        sender.beats.add(from, stamp, connection);
        sender.last_sent = Some(LastSent::Heartbeat);
        receiver.unanswered_beats = receiver.unanswered_beats.saturating_add(1);
        connection.strip.mark(from, stamp.time, Mark::Heartbeat);
    }

    /// Drops the side's current silence without judging it. This is for signs of life that cannot
    /// be timed, such as bytes that the capture has lost.
    pub fn excuse(&mut self, side: Side, stamp: Stamp) {
        self.sides[side].beats = Beats::default();
        self.sides[side].restart_silence(stamp);
    }

    /// Excuses the client until it is unblocked. A broker does not read from a client that it has
    /// blocked, and does not expect its heartbeats.
    pub fn block_client(&mut self, stamp: Stamp) {
        self.has_been_blocked = true;
        self.sides[Side::Client].is_blocked = true;
        self.excuse(Side::Client, stamp);
    }

    pub fn unblock_client(&mut self, stamp: Stamp) {
        self.has_been_blocked = true;
        self.sides[Side::Client].is_blocked = false;
        self.excuse(Side::Client, stamp);
    }

    /// Notes that neither side owes a heartbeat before `until`.
    pub fn defer_heartbeats(&mut self, until: Time) {
        self.heartbeats_due_from = until;
    }

    /// Notes a side's goodbye, after which it owes no more heartbeats.
    pub fn goodbye(&mut self, from: Side) {
        self.sides[from].is_finished = true;
    }

    /// Handles what one side's TCP has done. Returns the heartbeat gap that this ends, if any.
    #[inline(always)]
    pub fn signal(
        &mut self,
        from: Side,
        stamp: Stamp,
        signal: Signal,
        connection: &mut Connection,
        judge: &mut Judge,
    ) -> Option<Silence> {
        match signal {
            Signal::Data => return self.data(from, stamp, connection),
            Signal::DataAhead => {
                // The broker has answered, although the capture lacks the start of its answer.
                if from == Side::Server {
                    self.first_data[from].get_or_insert(stamp);
                }
                self.excuse(from, stamp);
            }
            Signal::Acknowledgement => self.acknowledgement(from, stamp, connection),
            Signal::Retransmission => {
                self.retransmission(from, stamp);
                count_retransmission(from, stamp, connection);
            }
            Signal::Repeat => count_retransmission(from, stamp, connection),
            Signal::WindowClosed => self.sides[from].zero_window_since = Some(stamp),
            Signal::WindowOpened => self.window_opened(from, stamp, judge),
            Signal::Fin => connection.strip.mark(from, stamp.time, Mark::Fin),
            Signal::Reset => connection.strip.mark(from, stamp.time, Mark::Reset),
            Signal::Keepalive | Signal::Translated => {}
        }
        None
    }

    /// Handles new bytes, which end their sender's silence. Returns that silence if it was a gap.
    #[inline(always)]
    fn data(&mut self, from: Side, stamp: Stamp, connection: &mut Connection) -> Option<Silence> {
        let length = stamp.since(self.last_data());
        if self
            .last_pause
            .is_none_or(|pause| pause.broken_by != from || length > pause.length)
        {
            self.last_pause = Some(Pause {
                length,
                broken_by: from,
                broken_at: stamp,
            });
        }
        if length >= NOTABLE_PAUSE {
            self.note_mutual_silence(stamp, connection);
            if from == Side::Server && self.awaits_answer_to_ping(connection) {
                self.sides[Side::Client].restart_silence(stamp);
            }
        }
        self.first_data[from].get_or_insert(stamp);
        connection.strip.mark(from, stamp.time, Mark::Traffic);
        let gap = self.end_silence(from, stamp, SilenceEnd::Traffic, connection);
        self.sides[from].restart_silence(stamp);
        gap
    }

    /// Handles a TCP acknowledgement. It shows that the sender's host is alive, but not that its
    /// process is.
    fn acknowledgement(&mut self, from: Side, stamp: Stamp, connection: &Connection) {
        let (sender, receiver) = self.sides.split(from);
        receiver.is_retransmitting = false;

        let timeout = connection.peers[from]
            .binding_timeout()
            .unwrap_or(NOTABLE_PAUSE);
        if stamp.since(sender.silent_since) > timeout.times(PROMPT_ACK_FACTOR) {
            let count = match sender.host {
                Host::Acknowledging { count, .. } => count.saturating_add(1),
                _ => 1,
            };
            sender.host = Host::Acknowledging { last: stamp, count };
        }
    }

    /// Handles a retransmission. It excuses its sender, and shows that the receiver's host does not
    /// answer.
    fn retransmission(&mut self, from: Side, stamp: Stamp) {
        let (sender, receiver) = self.sides.split(from);
        sender.restart_silence(stamp);
        sender.is_retransmitting = true;
        receiver.host = match receiver.host {
            Host::Unreachable { first, count } => Host::Unreachable {
                first,
                count: count.saturating_add(1),
            },
            _ => Host::Unreachable {
                first: stamp,
                count: 1,
            },
        };
    }

    /// Reports the zero window that has ended. Only from now on can the other side send again.
    fn window_opened(&mut self, side: Side, stamp: Stamp, judge: &mut Judge) {
        if let Some(since) = self.sides[side].zero_window_since.take() {
            let period = Period {
                since,
                until: stamp,
                ended: Ended::Yes,
            };
            judge.observe(Observation::ZeroWindow(side, period));
            self.sides[!side].restart_silence(stamp);
        }
    }

    /// Stops watching, because TCP or the input has ended. Returns the gaps still running.
    pub fn stop(
        &mut self,
        stamp: Stamp,
        end: SilenceEnd,
        connection: &mut Connection,
        judge: &mut Judge,
    ) -> Vec<Silence> {
        self.report_zero_windows(stamp, judge);
        self.note_mutual_silence(stamp, connection);
        let mut gaps = Vec::new();
        for side in Side::BOTH {
            gaps.extend(self.end_silence(side, stamp, end, connection));
        }
        for activity in &mut self.sides.0 {
            activity.is_finished = true;
            activity.zero_window_since = None;
        }
        gaps
    }

    /// Reports the receive windows that are still zero.
    pub fn report_zero_windows(&self, now: Stamp, judge: &mut Judge) {
        for side in Side::BOTH {
            if let Some(since) = self.sides[side].zero_window_since {
                let period = Period {
                    since,
                    until: now,
                    ended: Ended::No,
                };
                judge.observe(Observation::ZeroWindow(side, period));
            }
        }
    }
}

fn count_retransmission(from: Side, stamp: Stamp, connection: &mut Connection) {
    connection.peers[from].retransmissions += 1;
    connection
        .strip
        .mark(from, stamp.time, Mark::Retransmission);
}
