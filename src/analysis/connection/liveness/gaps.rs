//! Decides whether a side's silence is a heartbeat gap.
//!
//! A silence becomes a gap when it exceeds the side's timeout by its [`gap_factor`]. A side that
//! cannot be expected to send, such as a client that the broker has blocked, is *excused*.

use super::Liveness;
use crate::analysis::connection::cadence;
use crate::analysis::findings::thresholds::{
    GIVE_UP_FACTOR, IMPOSSIBLE_FACTOR, PING_GIVE_UP_FACTOR, gap_factor,
};
use crate::analysis::observation::{Host, Silence};
use crate::model::{Connection, End, HeartbeatGap, Mark, Side, SilenceEnd, Span, Stamp, Time};

impl Liveness {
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
    pub(super) fn end_silence(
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
        if length <= cadence::timeout_of(side, connection)? {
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
            || (side == Side::Client && self.awaits_answer_to_ping(connection))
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
        let timeout = cadence::timeout_of(side, connection)?;
        let length = self.unexcused_silence(side, until, connection)?;
        let is_given_up = self.is_given_up(side, until, timeout, connection);
        let factor = if is_given_up {
            GIVE_UP_FACTOR
        } else {
            gap_factor(connection.opening.protocol.heartbeats, side)
        };
        if length.min(until.time.since(self.heartbeats_due_from)) <= timeout.times(factor) {
            return None;
        }
        // A timeout from a flag or the broker's state may not apply to this connection. It counts
        // only if the connection has had heartbeats, and the other side has kept sending.
        if cadence::is_given(&connection.peers[side].timeout) && !is_given_up {
            let is_mutual = self
                .mutual_silence(until, connection)
                .is_some_and(|both| both > timeout);
            if is_mutual
                || !connection.peers[!side].captured
                || !cadence::has_had_heartbeats(connection)
            {
                return None;
            }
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
            is_given_up,
        })
    }

    /// Returns whether the other side, which has itself kept to the timeout, hangs up on this one
    /// in this packet.
    fn is_given_up(
        &self,
        side: Side,
        stamp: Stamp,
        timeout: Span,
        connection: &Connection,
    ) -> bool {
        let hangs_up = connection.ending.as_ref().is_some_and(|ending| {
            ending.stamp == stamp && ending.by != side && ending.end != End::Closed
        });
        // A broker that only answers pings is as silent as its client, so that shows nothing.
        if connection.opening.protocol.has_pings() {
            let silence = stamp.since(self.sides[side].silent_since);
            return self.is_client_timed_out
                || (hangs_up && silence >= timeout.times(PING_GIVE_UP_FACTOR));
        }
        // A timeout that is only estimated from the client's heartbeats may be too short for the
        // broker. The client itself sends them well within it.
        let is_timeout_sure =
            side == Side::Client || connection.peers[side].binding_timeout().is_some();
        hangs_up
            && is_timeout_sure
            && stamp.since(self.sides[!side].silent_since) <= timeout.times(GIVE_UP_FACTOR)
    }

    /// Returns whether the broker has yet to answer a ping. A client sends no other until it has.
    pub(super) fn awaits_answer_to_ping(&self, connection: &Connection) -> bool {
        self.sides[Side::Server].unanswered_beats > 0
            && connection.peers[Side::Server].captured
            && connection.opening.protocol.has_pings()
    }

    /// Uses a time in which both sides could have sent something, and neither did, as evidence of
    /// their heartbeat timeout.
    pub(super) fn note_mutual_silence(&self, until: Stamp, connection: &mut Connection) {
        if let Some(length) = self.mutual_silence(until, connection) {
            cadence::note_mutual_silence(length, connection);
        }
    }

    /// Returns how long both sides have been silent, unless one of them has an excuse.
    fn mutual_silence(&self, until: Stamp, connection: &Connection) -> Option<Span> {
        let [client, server] =
            Side::BOTH.map(|side| self.unexcused_silence(side, until, connection));
        Some(client?.min(server?))
    }
}
