//! Watches each side of a connection for silences, and for TCP's own signs of trouble.
//!
//! A *silence* is the time since a side's last sign of life. It becomes a heartbeat *gap* when it
//! exceeds the side's timeout by [`GAP_FACTOR`], unless the side has an excuse for it.

use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{GAP_FACTOR, IMPOSSIBLE_FACTOR, PROMPT_ACK_FACTOR};
use crate::analysis::observation::{Ended, Host, LastSent, Observation, Pause, Period, Silence};
use crate::model::{
    Command, Connection, HeartbeatGap, Mark, Purpose, Side, Sides, Signal, SilenceEnd, Span, Stamp,
    Time,
};

pub struct Liveness {
    sides: Sides<SideActivity>,
    /// The longest pause that the side which sent the latest data has broken since the other side
    /// last sent any.
    pub last_pause: Option<Pause>,
    /// No heartbeat is due before this time.
    heartbeats_due_from: Time,
}

#[derive(Clone, Copy, Default)]
struct SideActivity {
    /// The side's last sign of life, from which its current silence is counted.
    silent_since: Stamp,
    /// Its latest heartbeat, unless it has sent something else since.
    last_heartbeat: Option<Stamp>,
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
        self.silent_since = stamp.max(self.silent_since);
        self.host = Host::Unknown;
        self.is_announced = false;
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
            heartbeats_due_from: started.time,
        }
    }

    /// Returns the last sign of life from either side.
    pub fn last_data(&self) -> Stamp {
        self.last_data_from(Side::Client)
            .max(self.last_data_from(Side::Server))
    }

    /// Returns the last sign of life from this side.
    pub fn last_data_from(&self, side: Side) -> Stamp {
        self.sides[side].silent_since
    }

    pub fn command(&mut self, from: Side, command: &Command<'_>) {
        self.sides[from].last_sent = Some(LastSent::Command(command.method));
        if command.purpose != Purpose::KeepAlive {
            self.sides[from].last_heartbeat = None;
        }
    }

    /// Counts a heartbeat, and measures the interval if it directly follows another.
    pub fn heartbeat(&mut self, from: Side, stamp: Stamp, connection: &mut Connection) {
        let activity = &mut self.sides[from];
        let peer = &mut connection.peers[from];
        if let Some(previous) = activity.last_heartbeat.replace(stamp) {
            let interval = stamp.since(previous);
            let (shortest, longest) = peer.heartbeat_interval.unwrap_or((interval, interval));
            peer.heartbeat_interval = Some((shortest.min(interval), longest.max(interval)));
        }
        activity.last_sent = Some(LastSent::Heartbeat);
        peer.heartbeats += 1;
        connection.strip.mark(from, stamp.time, Mark::Heartbeat);
    }

    /// Drops the side's current silence without judging it. This is for signs of life that cannot
    /// be timed, such as bytes that the capture has lost.
    pub fn excuse(&mut self, side: Side, stamp: Stamp) {
        self.sides[side].last_heartbeat = None;
        self.sides[side].restart_silence(stamp);
    }

    /// Excuses the client until it is unblocked. A broker does not read from a client that it has
    /// blocked, and does not expect its heartbeats.
    pub fn block_client(&mut self, stamp: Stamp) {
        self.sides[Side::Client].is_blocked = true;
        self.excuse(Side::Client, stamp);
    }

    pub fn unblock_client(&mut self, stamp: Stamp) {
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
            Signal::DataAhead => self.excuse(from, stamp),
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

    /// New bytes end their sender's silence. Returns that silence if it was a gap.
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
        connection.strip.mark(from, stamp.time, Mark::Traffic);
        let gap = self.end_silence(from, stamp, SilenceEnd::Traffic, connection);
        self.sides[from].restart_silence(stamp);
        gap
    }

    /// An acknowledgement shows that the sender's host is alive, but not that its process is.
    fn acknowledgement(&mut self, from: Side, stamp: Stamp, connection: &Connection) {
        let (sender, receiver) = self.sides.split(from);
        receiver.is_retransmitting = false;

        let timeout = connection.peers[from].timeout.value().unwrap_or_default();
        if stamp.since(sender.silent_since) > timeout.times(PROMPT_ACK_FACTOR) {
            let count = match sender.host {
                Host::Acknowledging { count, .. } => count.saturating_add(1),
                _ => 1,
            };
            sender.host = Host::Acknowledging { last: stamp, count };
        }
    }

    /// A retransmission excuses its sender, and shows that the receiver's host does not answer.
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

    /// Returns whether both sides were keeping to their timeouts at `start`, and would have sent
    /// many heartbeats in a pause of this length.
    pub fn rules_out_pause(&self, start: Time, pause: Span, connection: &Connection) -> bool {
        Side::BOTH.into_iter().all(|side| {
            let silence = self.unexcused_silence(side, Stamp::new(0, start), connection);
            let timeout = connection.peers[side].binding_timeout();
            silence.zip(timeout).is_some_and(|(silence, timeout)| {
                silence <= timeout && pause >= timeout.times(IMPOSSIBLE_FACTOR)
            })
        })
    }

    /// Returns the side's running gap, unless an earlier call has returned it.
    pub fn take_unannounced_gap(
        &mut self,
        side: Side,
        now: Stamp,
        connection: &Connection,
    ) -> Option<Silence> {
        if self.sides[side].is_announced {
            return None;
        }
        let gap = self.gap(side, now, SilenceEnd::Ongoing, connection)?;
        self.sides[side].is_announced = true;
        Some(gap)
    }

    /// Adds a silence that has ended to the connection's figures. Returns it if it was a gap.
    #[inline(always)]
    fn end_silence(
        &self,
        side: Side,
        until: Stamp,
        end: SilenceEnd,
        connection: &mut Connection,
    ) -> Option<Silence> {
        let length = self.unexcused_silence(side, until, connection)?;
        let peer = &mut connection.peers[side];
        peer.longest_silence = peer.longest_silence.max(length);
        // This runs for every packet with data, and nearly all of those stop here.
        if length <= peer.binding_timeout()? {
            return None;
        }

        let silence = self.gap(side, until, end, connection)?;
        let HeartbeatGap { since, timeout, .. } = silence.gap;
        connection.peers[side].heartbeat_gaps += 1;
        let strip = &mut connection.strip;
        strip.fill(side, since.time + timeout, until.time, Mark::Overdue);
        strip.fill(side, since.time, until.time, Mark::Silent);
        Some(silence)
    }

    /// Returns how long the side has been silent. Returns `None` if it has an excuse, or if the
    /// capture holds none of its packets.
    fn unexcused_silence(&self, side: Side, until: Stamp, connection: &Connection) -> Option<Span> {
        let activity = &self.sides[side];
        let is_excused = activity.is_finished
            || activity.is_retransmitting
            || activity.is_blocked
            || self.sides[!side].zero_window_since.is_some();
        (connection.peers[side].captured && !is_excused).then(|| until.since(activity.silent_since))
    }

    /// Returns the side's silence up to `until`, if that is long enough to be a gap.
    pub fn gap(
        &self,
        side: Side,
        until: Stamp,
        ended_by: SilenceEnd,
        connection: &Connection,
    ) -> Option<Silence> {
        let timeout = connection.peers[side].binding_timeout()?;
        let length = self.unexcused_silence(side, until, connection)?;
        let length_while_due = length.min(until.time.since(self.heartbeats_due_from));
        if length_while_due <= timeout.times(GAP_FACTOR) {
            return None;
        }

        let activity = &self.sides[side];
        let tcp_alive = match activity.host {
            Host::Unknown => None,
            Host::Acknowledging { .. } => Some(true),
            Host::Unreachable { .. } => Some(false),
        };
        Some(Silence {
            side,
            gap: HeartbeatGap {
                since: activity.silent_since,
                length,
                timeout,
                tcp_alive,
                ended_by,
            },
            until,
            host: activity.host,
            last_sent: activity.last_sent,
        })
    }
}

fn count_retransmission(from: Side, stamp: Stamp, connection: &mut Connection) {
    connection.peers[from].retransmissions += 1;
    connection
        .strip
        .mark(from, stamp.time, Mark::Retransmission);
}
