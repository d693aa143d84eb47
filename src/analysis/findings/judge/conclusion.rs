//! Judges how a connection has ended, and writes its findings. A running capture announces them
//! early, and every capture concludes them once the connection has ended.

use super::Judge;
use crate::analysis::findings::disconnect::{self, Disconnect};
use crate::analysis::findings::log::FindingLog;
use crate::analysis::findings::thresholds::DROPPED_AFTER_AN_ERROR;
use crate::analysis::findings::{backpressure, heartbeat, outage};
use crate::analysis::observation::{Aftermath, ConnectionEnd, Ended, Login, Period, UnusedTls};
use crate::model::{
    Code, Connection, End, Finding, GoodbyeRule, HeartbeatVerdict, Side, Sink, Stamp,
};

/// The findings about a connection's end that an outage of its broker explains.
const PART_OF_AN_OUTAGE: &[Code] = &[
    Code::ConnectionError,
    Code::HandshakeUnanswered,
    Code::FrameCutShort,
];

/// The findings that say why messages are held up.
const CAUSES_OF_DELAY: &[Code] = &[
    Code::PrefetchStall,
    Code::ConsumerStalled,
    Code::UnlimitedPrefetch,
    Code::ConnectionBlocked,
    Code::HeartbeatMissed,
    Code::PeerUnreachable,
    Code::SlowReply,
    Code::RequestUnanswered,
];

impl Judge {
    /// Judges how the connection has ended, or what still held when the input ended.
    pub(super) fn ended(&mut self, end: &ConnectionEnd<'_>) {
        if let Some(block) = &self.block {
            block.report(&mut self.log, end.stamp, Ended::No);
        }
        heartbeat::disabled_before_the_capture(&mut self.log, end.connection);
        let Some(ending) = &end.connection.ending else {
            return;
        };
        if self
            .error_reported
            .is_some_and(|error| end.stamp.since(error) <= DROPPED_AFTER_AN_ERROR)
        {
            self.failure.get_or_insert(Code::ConnectionError);
        }

        // A TCP close without a goodbye is a finding, unless another finding explains it.
        let expects_goodbye = end.connection.goodbye_rule() == GoodbyeRule::Expected;
        let Some(hang_up) = end
            .hang_up
            .filter(|_| expects_goodbye && self.failure.is_none())
        else {
            return;
        };
        match (hang_up.login, ending.by) {
            // A health check leaves before it logs in.
            (Login::NotSeen, Side::Client) if !self.log.has_errors() => {}
            (Login::Offered(offer), Side::Server) => {
                disconnect::dropped_at_login(&mut self.log, end.connection, offer, ending);
                self.failure = Some(Code::AuthFailed);
            }
            _ => {
                self.hang_up = Some(Box::new(hang_up));
                self.failure = Some(Code::AbruptDisconnect);
            }
        }
    }

    /// Called when all of the connection has been observed.
    pub fn finish(&mut self) {
        if let Some((reason, period)) = self.listed_block(&self.log) {
            backpressure::blocked(&mut self.log, &reason, period);
        }
    }

    /// Returns the block that the broker's state lists, if a wait in this log bears it out. The
    /// state alone may be out of date.
    fn listed_block(&self, log: &FindingLog) -> Option<(String, Period)> {
        let reason = self.listed_block_reason.clone()?;
        let wait =
            log.first_unfinished(&[Code::Unconfirmed, Code::ZeroWindow, Code::RequestUnanswered])?;
        let since = wait.evidence.first()?.stamp;
        let until = Stamp {
            time: since.time + wait.tally.longest,
            ..since
        };
        Some((
            reason,
            Period {
                since,
                until,
                ended: Ended::No,
            },
        ))
    }

    /// Returns whether some finding says why messages are held up.
    pub fn explains_delays(&self) -> bool {
        self.log.first_found(CAUSES_OF_DELAY, None).is_some()
    }

    pub fn unused_tls(&self) -> Option<UnusedTls> {
        self.unused_tls
    }

    pub fn has_found(&self, code: Code) -> bool {
        self.log.has(code)
    }

    /// Returns whether the cause of the connection's end depends on what happens after it.
    pub fn awaits_aftermath(&self) -> bool {
        self.hang_up.is_some()
            || self
                .failure
                .is_some_and(|code| PART_OF_AN_OUTAGE.contains(&code))
    }

    /// Fires `abrupt-disconnect` in a `provisional` judge if the connection has ended so, with the
    /// cause that the aftermath suggests so far.
    pub fn explain_end_to(
        &self,
        provisional: &mut Judge,
        connection: &Connection,
        aftermath: Aftermath,
    ) {
        if let Some(disconnect) = self.disconnect(connection, aftermath) {
            disconnect.fire(&mut provisional.log);
        }
    }

    /// Returns the evidence about the connection's end, if TCP was closed with no goodbye.
    fn disconnect<'c>(
        &self,
        connection: &'c Connection,
        aftermath: Aftermath,
    ) -> Option<Disconnect<'c>> {
        Some(Disconnect {
            connection,
            ending: connection.ending.as_ref()?,
            hang_up: *self.hang_up.as_deref()?,
            aftermath,
            earlier_finding: disconnect::earlier_finding(&self.log),
        })
    }

    /// Writes, as ongoing, the findings that have not been announced yet.
    ///
    /// `provisional` is a second judge, which has observed what would happen if the input ended
    /// now. Its findings are announced too, and then dropped with it.
    pub fn announce(
        &mut self,
        mut provisional: Judge,
        connection: &Connection,
        sink: &mut dyn Sink,
    ) {
        if self.credibility.is_doubtful() {
            return;
        }
        if let Some(block) = &self.block
            && !self.log.was_announced(Code::ConnectionBlocked)
        {
            block.report(&mut provisional.log, connection.last, Ended::No);
        }
        if let Some((reason, period)) = self.listed_block(&provisional.log) {
            backpressure::blocked(&mut provisional.log, &reason, period);
        }
        if connection.is_repeat {
            self.log.keep_only(can_differ_between_legs);
            provisional.log.keep_only(can_differ_between_legs);
        }
        self.log.announce(&provisional.log, Some(connection), sink);
    }

    /// Returns whether the connection has ended as its protocol intends, with nothing wrong.
    pub fn has_ended_cleanly(&self, connection: &Connection) -> bool {
        let is_orderly = match connection.ending.as_ref().map(|ending| ending.end) {
            Some(End::Closed) => true,
            Some(End::Fin) => connection.goodbye_rule() == GoodbyeRule::Optional,
            Some(End::Reset) | None => false,
        };
        is_orderly && self.failure.is_none()
    }

    pub fn heartbeat_verdict(&self, connection: &Connection) -> HeartbeatVerdict {
        heartbeat::verdict(&self.log, connection, self.credibility)
    }

    /// Passes the final findings to `write`, with causes ahead of their consequences.
    pub fn conclude(
        mut self,
        connection: &Connection,
        aftermath: Aftermath,
        write: impl FnMut(Option<&Connection>, &Finding),
    ) {
        if let Some(disconnect) = self.disconnect(connection, aftermath) {
            disconnect.fire(&mut self.log);
        }
        if aftermath.outage.as_ref().is_some_and(outage::is_down) {
            self.log.put_down_to(PART_OF_AN_OUTAGE, Code::BrokerDown);
        }
        if self.credibility.is_doubtful() {
            self.log.keep_only(|code| code == Code::CaptureGap);
        } else if connection.is_repeat {
            self.log.keep_only(can_differ_between_legs);
        }
        self.log.conclude(Some(connection), write);
    }
}

/// Returns whether such a finding can hold on one side of a proxy and not on the other. A
/// connection that repeats another through a proxy keeps only these findings.
fn can_differ_between_legs(code: Code) -> bool {
    matches!(
        code,
        Code::HeartbeatMissed
            | Code::ZeroWindow
            | Code::PeerUnreachable
            | Code::PacketLoss
            | Code::NagleDelay
            | Code::AbruptDisconnect
            | Code::CaptureGap
            | Code::LimitReached
    )
}
