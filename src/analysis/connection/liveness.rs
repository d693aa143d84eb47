//! Watches each side of a connection for silences, and for TCP's own signs of trouble.

use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{GAP_FACTOR, IMPOSSIBLE_FACTOR, PROMPT_ACK_FACTOR};
use crate::analysis::observation::{Ended, Host, LastSent, Observation, Pause, Period, Silence};
use crate::model::*;

pub struct Liveness {
    sides: Sides<SideActivity>,
    /// The pause before the latest data, for as long as only its sender has sent more.
    pub pause_before: Option<Pause>,
    /// Before this, no heartbeat is due.
    due_from: Time,
}

#[derive(Clone, Copy, Default)]
struct SideActivity {
    last_life: Stamp,
    last_heartbeat: Option<Stamp>,
    last_sent: Option<LastSent>,
    /// What TCP has shown of this side's host during the current silence.
    host: Host,
    announced: bool,
    // While any of the following holds, a silence is not the side's fault.
    retransmitting: bool,
    blocked: bool,
    finished: bool,
    /// When it closed its own receive window, which excuses the other side.
    window_closed: Option<Stamp>,
}

impl Liveness {
    pub fn new(started: Stamp) -> Self {
        Liveness {
            sides: Sides(
                [SideActivity {
                    last_life: started,
                    ..SideActivity::default()
                }; 2],
            ),
            pause_before: None,
            due_from: started.time,
        }
    }

    pub fn last_data(&self) -> Stamp {
        self.sides[Side::Client]
            .last_life
            .max(self.sides[Side::Server].last_life)
    }

    pub fn last_life(&self, side: Side) -> Stamp {
        self.sides[side].last_life
    }

    pub fn command(&mut self, from: Side, command: &Command<'_>) {
        self.sides[from].last_sent = Some(LastSent::Command(command.method));
        if command.purpose != Purpose::KeepAlive {
            self.sides[from].last_heartbeat = None;
        }
    }

    pub fn heartbeat(&mut self, from: Side, stamp: Stamp, connection: &mut Connection) {
        let (activity, peer) = (&mut self.sides[from], &mut connection.peers[from]);
        if let Some(interval) = activity
            .last_heartbeat
            .replace(stamp)
            .map(|last| stamp.since(last))
        {
            let (shortest, longest) = peer.heartbeat_interval.unwrap_or((interval, interval));
            peer.heartbeat_interval = Some((shortest.min(interval), longest.max(interval)));
        }
        activity.last_sent = Some(LastSent::Heartbeat);
        peer.heartbeats += 1;
        connection.strip.mark(from, stamp.time, Mark::Heartbeat);
    }

    /// The side has shown life in some way that cannot be timed, such as bytes that the capture lost.
    pub fn excuse(&mut self, side: Side, stamp: Stamp) {
        self.sides[side].last_heartbeat = None;
        self.sides[side].revive(stamp);
    }

    /// A broker does not read from a client that it has blocked, and does not expect its heartbeats.
    pub fn set_blocked(&mut self, blocked: bool, stamp: Stamp) {
        self.sides[Side::Client].blocked = blocked;
        self.excuse(Side::Client, stamp);
    }

    pub fn defer(&mut self, until: Time) {
        self.due_from = until;
    }

    /// After its goodbye a side owes no more heartbeats.
    pub fn goodbye(&mut self, from: Side) {
        self.sides[from].finished = true;
    }

    /// Returns the silence that this signal ends, if it was a gap.
    pub fn signal(
        &mut self,
        from: Side,
        stamp: Stamp,
        signal: Signal,
        connection: &mut Connection,
        judge: &mut Judge,
    ) -> Option<Silence> {
        if signal == Signal::Data {
            return self.data(from, stamp, connection);
        }
        let (own, other) = self.sides.split(from);
        match signal {
            Signal::Acknowledgement => {
                other.retransmitting = false;
                let timeout = connection.peers[from].timeout.value().unwrap_or_default();
                if stamp.since(own.last_life) > timeout.times(PROMPT_ACK_FACTOR) {
                    let before = if let Host::Acknowledging(_, count) = own.host {
                        count
                    } else {
                        0
                    };
                    own.host = Host::Acknowledging(stamp, before.saturating_add(1));
                }
            }
            Signal::DataAhead => self.excuse(from, stamp),
            Signal::Retransmission => {
                own.revive(stamp);
                own.retransmitting = true;
                other.host = match other.host {
                    Host::Unreachable(first, count) => {
                        Host::Unreachable(first, count.saturating_add(1))
                    }
                    _ => Host::Unreachable(stamp, 1),
                };
                connection.peers[from].retransmissions += 1;
                connection
                    .strip
                    .mark(from, stamp.time, Mark::Retransmission);
            }
            Signal::Repeat => {
                connection.peers[from].retransmissions += 1;
                connection
                    .strip
                    .mark(from, stamp.time, Mark::Retransmission);
            }
            Signal::WindowClosed => own.window_closed = Some(stamp),
            Signal::WindowOpened => {
                if let Some(since) = own.window_closed.take() {
                    let period = Period {
                        since,
                        until: stamp,
                        ended: Ended::Yes,
                    };
                    judge.observe(Observation::ZeroWindow(from, period));
                    other.revive(stamp);
                }
            }
            Signal::Fin => connection.strip.mark(from, stamp.time, Mark::Fin),
            Signal::Reset => connection.strip.mark(from, stamp.time, Mark::Reset),
            Signal::Data | Signal::Keepalive | Signal::Translated => {}
        }
        None
    }

    fn data(&mut self, from: Side, stamp: Stamp, connection: &mut Connection) -> Option<Silence> {
        let length = stamp.since(self.last_data());
        if self.pause_before.is_none_or(|pause_before| {
            pause_before.broken_by != from || length > pause_before.length
        }) {
            self.pause_before = Some(Pause {
                length,
                broken_by: from,
                broken_at: stamp,
            });
        }
        connection.strip.mark(from, stamp.time, Mark::Traffic);
        let silence = self.end_silence(from, stamp, SilenceEnd::Traffic, connection);
        self.sides[from].revive(stamp);
        silence
    }

    /// TCP has ended, or the input has. Returns the gaps that were still running.
    pub fn stop(
        &mut self,
        stamp: Stamp,
        end: SilenceEnd,
        connection: &mut Connection,
        judge: &mut Judge,
    ) -> Vec<Silence> {
        self.report_zero_windows(stamp, judge);
        let silences = Side::BOTH
            .into_iter()
            .filter_map(|side| self.end_silence(side, stamp, end, connection))
            .collect();
        for activity in &mut self.sides.0 {
            (activity.finished, activity.window_closed) = (true, None);
        }
        silences
    }

    pub fn report_zero_windows(&self, now: Stamp, judge: &mut Judge) {
        for side in Side::BOTH {
            if let Some(since) = self.sides[side].window_closed {
                let period = Period {
                    since,
                    until: now,
                    ended: Ended::No,
                };
                judge.observe(Observation::ZeroWindow(side, period));
            }
        }
    }

    /// Returns whether both sides were keeping to their heartbeats, and would have sent many in this pause.
    pub fn rules_out_pause(&self, start: Time, pause: Span, connection: &Connection) -> bool {
        Side::BOTH.into_iter().all(|side| {
            let silence = self.length(side, Stamp::new(0, start), connection);
            let timeout = connection.peers[side].binding_timeout();
            silence.zip(timeout).is_some_and(|(silence, timeout)| {
                silence <= timeout && pause >= timeout.times(IMPOSSIBLE_FACTOR)
            })
        })
    }

    /// A running gap, the first time that it is asked for.
    pub fn unannounced(
        &mut self,
        side: Side,
        now: Stamp,
        connection: &Connection,
    ) -> Option<Silence> {
        self.silence(side, now, SilenceEnd::Ongoing, connection)
            .filter(|_| !std::mem::replace(&mut self.sides[side].announced, true))
    }

    fn end_silence(
        &mut self,
        side: Side,
        until: Stamp,
        end: SilenceEnd,
        connection: &mut Connection,
    ) -> Option<Silence> {
        let length = self.length(side, until, connection)?;
        let peer = &mut connection.peers[side];
        peer.longest_silence = peer.longest_silence.max(length);
        let is_overdue = peer
            .binding_timeout()
            .is_some_and(|timeout| length > timeout);
        if is_overdue {
            self.end_gap(side, until, end, connection)
        } else {
            None
        }
    }

    fn end_gap(
        &self,
        side: Side,
        until: Stamp,
        end: SilenceEnd,
        connection: &mut Connection,
    ) -> Option<Silence> {
        let silence = self.silence(side, until, end, connection)?;
        let HeartbeatGap { since, timeout, .. } = silence.gap;
        connection.peers[side].heartbeat_gaps += 1;
        connection
            .strip
            .fill(side, since.time + timeout, until.time, Mark::Overdue);
        connection
            .strip
            .fill(side, since.time, until.time, Mark::Silent);
        Some(silence)
    }

    /// Returns `None` where the silence is not the side's own, or may be the capture's.
    fn length(&self, side: Side, until: Stamp, connection: &Connection) -> Option<Span> {
        let activity = &self.sides[side];
        let excused = activity.finished
            || activity.retransmitting
            || activity.blocked
            || self.sides[!side].window_closed.is_some();
        (connection.peers[side].captured && !excused).then(|| until.since(activity.last_life))
    }

    /// The side's silence up to `until`, if that is a gap.
    pub fn silence(
        &self,
        side: Side,
        until: Stamp,
        ended_by: SilenceEnd,
        connection: &Connection,
    ) -> Option<Silence> {
        let SideActivity {
            last_life: since,
            host,
            last_sent,
            ..
        } = self.sides[side];
        let timeout = connection.peers[side].binding_timeout()?;
        let length = self.length(side, until, connection).filter(|&length| {
            length.min(until.time.since(self.due_from)) > timeout.times(GAP_FACTOR)
        })?;
        let tcp_alive = match host {
            Host::Unknown => None,
            Host::Acknowledging(..) => Some(true),
            Host::Unreachable(..) => Some(false),
        };
        Some(Silence {
            side,
            gap: HeartbeatGap {
                since,
                length,
                timeout,
                tcp_alive,
                ended_by,
            },
            until,
            host,
            last_sent,
        })
    }
}

impl SideActivity {
    fn revive(&mut self, stamp: Stamp) {
        (self.last_life, self.host, self.announced) =
            (stamp.max(self.last_life), Host::Unknown, false);
    }
}
