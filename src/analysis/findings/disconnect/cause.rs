//! Chooses the likely cause of a connection that was closed with no goodbye.
//!
//! A FIN or an RST names a side, but a proxy or a firewall can send one in that side's name. So the
//! cause is chosen from the rest of the evidence.

use crate::analysis::findings::outage::is_down;
use crate::analysis::findings::thresholds::{
    MIDDLEBOX_IDLE, ROUND_IDLE_TOLERANCE, SAME_MOMENT, SHORTEST_DROP, SHORTEST_ROUND_IDLE,
    SLOW_RESPONSE, SMALLEST_FRAME_MAX,
};
use crate::analysis::observation::{Aftermath, HangUp, Login, Rival};
use crate::model::{Code, Connection, Ending, Request, Side, Span, Stamp};

/// A FIN or an RST that came with no goodbye, and all the evidence about it.
pub struct Disconnect<'a> {
    pub connection: &'a Connection,
    pub ending: &'a Ending,
    pub hang_up: HangUp,
    pub aftermath: Aftermath,
    /// The finding of this connection that may have led to its end.
    pub earlier_finding: Option<Code>,
}

/// What the evidence points to.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    /// Another finding explains it.
    Finding(Code),
    /// The client left this request of the handshake unanswered.
    HandshakeTimeout(Request),
    /// The broker hung up after a `frame_max` that it does not allow.
    SmallFrameMax(u32),
    /// The broker hung up at some other step of the handshake.
    HandshakeRefused,
    /// The broker hung up just as this connection logged in, perhaps with the same client id.
    PossibleTakeover(Rival),
    /// This many other connections have ended after the same idle time.
    RecurringIdleTimeout(u64),
    /// The idle time is one that people choose for a timeout, or is long enough for one.
    LikelyIdleTimeout,
    /// The broker hung up on a client that had been silent for this long.
    SilentClient(Span),
    /// The client hung up after it had waited this long for the broker to send anything.
    SilentBroker(Span),
    /// The host that hung up ended this many other connections at the same moment.
    EndedTogether(u64),
    /// The broker went on serving others.
    OnlyThisConnection,
    /// The client left right after the publish in this packet.
    LeftAfterPublish(Stamp),
    Undecided,
}

impl Disconnect<'_> {
    /// Chooses the cause. The stronger evidence comes first.
    pub(super) fn weigh(&self) -> Cause {
        let HangUp { login, quiet, .. } = self.hang_up;
        let by_broker = self.ending.by == Side::Server;
        if let Some(code) = self
            .earlier_finding
            .filter(|&code| code != Code::FrameCutShort)
        {
            return Cause::Finding(code);
        }
        if by_broker && self.aftermath.outage.as_ref().is_some_and(is_down) {
            return Cause::Finding(Code::BrokerDown);
        }
        if by_broker && login != Login::Established {
            return self.weigh_handshake();
        }
        if let Some(rival) = self.hang_up.possible_rival
            && self.aftermath.ended_together == 0
        {
            return Cause::PossibleTakeover(rival);
        }
        if self.aftermath.same_idle > 0 {
            return Cause::RecurringIdleTimeout(self.aftermath.same_idle);
        }

        if !by_broker
            && let Some(since) = self.hang_up.awaited_since
            && self.ending.stamp.since(since) >= SHORTEST_DROP
        {
            return Cause::SilentBroker(self.ending.stamp.since(since));
        }

        let timeout = self.connection.heartbeat();
        let client_silence = self.ending.stamp.since(quiet.last_data[Side::Client]);
        // A silence whose start and whose timeout are both known has been judged already.
        let may_be_overdue =
            timeout.is_none_or(|timeout| timeout > Span::ZERO && quiet.is_client_mute);
        let was_client_silent = by_broker && may_be_overdue && client_silence >= SHORTEST_DROP;
        if was_client_silent && quiet.unanswered_beats > 1 {
            return Cause::SilentClient(client_silence);
        }
        // With a shorter heartbeat timeout, a healthy connection would never have been idle so
        // long.
        let had_shorter_timeout =
            timeout.is_some_and(|timeout| timeout > Span::ZERO && timeout < quiet.idle);
        if (quiet.idle >= MIDDLEBOX_IDLE || is_round(quiet.idle))
            && !had_shorter_timeout
            && quiet.unanswered_beats == 0
        {
            return Cause::LikelyIdleTimeout;
        }

        let just_published = self
            .hang_up
            .last_publish
            .filter(|&publish| self.ending.stamp.since(publish) <= SAME_MOMENT);
        match just_published {
            _ if self.aftermath.ended_together > 0 => {
                Cause::EndedTogether(self.aftermath.ended_together)
            }
            _ if was_client_silent => Cause::SilentClient(client_silence),
            _ if by_broker && self.aftermath.survivor.is_some() => Cause::OnlyThisConnection,
            Some(publish) if !by_broker => Cause::LeftAfterPublish(publish),
            _ => Cause::Undecided,
        }
    }

    /// Chooses the cause when the broker has hung up before the handshake was complete.
    fn weigh_handshake(&self) -> Cause {
        let ignored = self
            .hang_up
            .unanswered
            .filter(|request| self.ending.stamp.since(request.stamp) >= SLOW_RESPONSE);
        match (ignored, self.connection.frame_max.value()) {
            (Some(request), _) => Cause::HandshakeTimeout(request),
            (None, Some(frame_max @ 1..SMALLEST_FRAME_MAX)) => Cause::SmallFrameMax(frame_max),
            (None, _) => Cause::HandshakeRefused,
        }
    }
}

/// Returns whether an idle time is very close to a multiple of 5 s. That seldom happens by chance,
/// and so suggests a timer.
fn is_round(idle: Span) -> bool {
    let nearest = Span::seconds((idle.as_seconds() / 5.0).round() as i64 * 5);
    nearest >= SHORTEST_ROUND_IDLE && (idle - nearest).abs() <= ROUND_IDLE_TOLERANCE
}
