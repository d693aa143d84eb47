//! Works out a heartbeat timeout that the capture does not state, from the heartbeats themselves.
//!
//! It also doubts a timeout that came from `--heartbeat` or from the broker's state, since the
//! first is given for all connections and the second may be out of date.

use crate::analysis::findings::thresholds::{
    BEAT_JITTER, BROKER_TIMER_TOLERANCE, CLIENT_BEATS, LONGEST_INTERVAL, SHORTEST_INTERVAL,
};
use crate::model::{Cadence, Connection, Fact, HeartbeatRule, Side, Source, Span, Stamp, Time};

/// The heartbeats of one side.
#[derive(Clone, Copy, Default)]
pub struct Beats {
    latest: Option<Time>,
    /// Whether the side has sent something else since. Most peers then skip a heartbeat.
    is_interrupted: bool,
    /// The latest interval between two heartbeats that may have been the side's regular one.
    previous_interval: Option<Span>,
}

impl Beats {
    /// Notes that the side has sent something other than a heartbeat.
    pub fn interrupt(&mut self) {
        self.is_interrupted = true;
    }

    /// Counts a heartbeat, and learns what it shows of the interval and the timeout.
    pub fn add(&mut self, from: Side, stamp: Stamp, connection: &mut Connection) {
        connection.peers[from].heartbeats += 1;
        // A heartbeat disproves a guess that heartbeats are off.
        let timeout = &mut connection.peers[from].timeout;
        if timeout.value() == Some(Span::ZERO) && timeout.source() != Some(Source::Wire) {
            set_timeouts(connection, Fact::default());
        }

        let is_interrupted = std::mem::take(&mut self.is_interrupted);
        let Some(previous) = self.latest.replace(stamp.time) else {
            return;
        };
        let interval = stamp.time.since(previous);
        let peer = &mut connection.peers[from];
        if !is_interrupted {
            let (shortest, longest) = peer.heartbeat_interval.unwrap_or((interval, interval));
            peer.heartbeat_interval = Some((shortest.min(interval), longest.max(interval)));
        }

        // Some clients send their heartbeats even while they send other frames. Brokers do not.
        let may_be_regular = !is_interrupted
            || (from == Side::Client && peer.regular_interval.is_none_or(|known| interval < known));
        if may_be_regular && interval >= SHORTEST_INTERVAL {
            let previous_interval = self.previous_interval.replace(interval);
            let is_regular = previous_interval.is_some_and(|previous| is_close(previous, interval));
            if is_regular {
                peer.regular_interval = Some(rounded(interval));
            }
            // A broker's timer is so exact that one round interval is enough.
            let is_timed = from == Side::Server
                && previous_interval.is_none()
                && (interval - nearest_half_second(interval)).abs() <= BROKER_TIMER_TOLERANCE;
            if !is_interrupted && (is_regular || is_timed) {
                infer_timeout(from, interval, connection);
            }
        }
    }
}

/// Infers a timeout from the regular interval between one side's heartbeats, by the protocol's rule
/// for how many are sent in a timeout.
fn infer_timeout(from: Side, interval: Span, connection: &mut Connection) {
    let (beats, bound_sides): (u8, &[Side]) = match connection.opening.protocol.heartbeats {
        HeartbeatRule::Negotiated(Cadence::Shared { broker_beats }) if from == Side::Server => {
            (broker_beats, &Side::BOTH)
        }
        HeartbeatRule::Negotiated(Cadence::PerSide { beats, .. }) => (beats, &[from]),
        HeartbeatRule::Negotiated(Cadence::ClientOnly) if from == Side::Client => (1, &[from]),
        _ => return,
    };
    let inferred = rounded(interval.times(beats.into()));
    for &side in bound_sides {
        let timeout = &mut connection.peers[side].timeout;
        // A side that regularly stays silent for longer than a given timeout is not bound by it.
        let is_refuted =
            is_given(timeout) && timeout.value() < Some(interval.times(1.0 - BEAT_JITTER));
        if is_refuted {
            *timeout = Fact::default();
        }
        timeout.learn(inferred, Source::Inferred);
    }
}

/// Returns the timeout by which to judge a side's silence.
///
/// A broker that is busy sends no heartbeats, and one that then freezes never does. In that case
/// the client's heartbeats give a rough timeout, which is used for judging and is not recorded.
#[inline]
pub fn timeout_of(side: Side, connection: &Connection) -> Option<Span> {
    let timeout = connection.peers[side]
        .timeout
        .value()
        .or_else(|| rough_timeout(connection))?;
    (timeout > Span::ZERO).then_some(timeout)
}

/// Estimates a timeout that both sides share from the interval between the client's heartbeats.
fn rough_timeout(connection: &Connection) -> Option<Span> {
    let interval = connection.peers[Side::Client].regular_interval?;
    let rule = connection.opening.protocol.heartbeats;
    matches!(rule, HeartbeatRule::Negotiated(Cadence::Shared { .. }))
        .then(|| interval.times(CLIENT_BEATS))
}

/// Returns whether a timeout came from outside the capture.
pub fn is_given(timeout: &Fact<Span>) -> bool {
    matches!(timeout.source(), Some(Source::Flag | Source::BrokerState))
}

pub fn has_had_heartbeats(connection: &Connection) -> bool {
    connection.peers.0.iter().any(|peer| peer.heartbeats > 0)
}

/// Learns from a time in which neither side has sent anything. With heartbeats on, at least one
/// side would have sent some, so a long silence shows that they are off or that a given timeout is
/// wrong.
pub fn note_mutual_silence(length: Span, connection: &mut Connection) {
    // A broker that only answers pings falls silent with its client, whatever the timeout is.
    if connection.opening.protocol.has_pings() {
        return;
    }
    let timeout = connection.peers[Side::Client].timeout;
    let is_refuted = match timeout.value() {
        Some(Span::ZERO) => false,
        Some(value) => is_given(&timeout) && length > value.times(1.0 + BEAT_JITTER),
        None => length > LONGEST_INTERVAL && !has_had_heartbeats(connection),
    };
    let is_negotiated = matches!(
        connection.opening.protocol.heartbeats,
        HeartbeatRule::Negotiated(_)
    );
    let is_two_sided = connection.peers.0.iter().all(|peer| peer.captured);
    if is_refuted && is_negotiated && is_two_sided {
        let off = (!has_had_heartbeats(connection)).then_some(Span::ZERO);
        set_timeouts(connection, Fact::new(off, Source::Inferred));
    }
}

/// Replaces the timeouts that the wire has not stated.
fn set_timeouts(connection: &mut Connection, timeout: Fact<Span>) {
    for peer in &mut connection.peers.0 {
        if peer.timeout.source() != Some(Source::Wire) {
            peer.timeout = timeout;
        }
    }
}

fn is_close(one: Span, other: Span) -> bool {
    (one - other).abs() <= one.times(BEAT_JITTER)
}

/// Returns the nearest half second if that is close, as people choose such values, and else the
/// nearest millisecond.
fn rounded(span: Span) -> Span {
    if is_close(span, nearest_half_second(span)) {
        nearest_half_second(span)
    } else {
        Span::millis(span.as_millis().round() as i64)
    }
}

fn nearest_half_second(span: Span) -> Span {
    Span::millis((span.as_seconds() * 2.0).round() as i64 * 500)
}
