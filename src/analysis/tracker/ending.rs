//! Judges a connection when it ends, and provisionally while a capture runs.

use super::{Login, Tracker};
use crate::analysis::Shared;
use crate::analysis::findings::{self, Ended, FindingLog, Loss};
use crate::analysis::ledger::Context;
use crate::model::*;

/// ActiveMQ drops a connection 2 s after an error that it will not go on from.
const DROPPED_AFTER_AN_ERROR: Span = Span::seconds(5);

impl Tracker {
    /// Announces the findings that have been filed since the last call.
    pub fn announce(&mut self, sink: &mut dyn Sink) {
        let mut suspicions = FindingLog::default();
        suspect_blocked(
            &self
                .blocked
                .as_ref()
                .filter(|_| !self.log.was_announced(Code::ConnectionBlocked))
                .cloned(),
            self.connection.last,
            Ended::No,
            &mut suspicions,
        );
        self.announce_with(suspicions, sink);
    }

    fn announce_with(&mut self, mut suspicions: FindingLog, sink: &mut dyn Sink) {
        if self.credibility.is_doubtful() {
            return;
        }
        if self.connection.is_repeat {
            [&mut self.log, &mut suspicions]
                .into_iter()
                .for_each(|log| log.keep_only(is_of_one_leg));
        }
        self.log.announce(&suspicions, Some(&self.connection), sink);
    }

    pub fn announce_silences(&mut self, now: Stamp, sink: &mut dyn Sink) {
        for side in Side::BOTH {
            if let Some(silence) = self.liveness.unannounced(side, now, &self.connection) {
                sink.record(&Record::HeartbeatGap(
                    self.origin(side, None, now),
                    &silence.gap,
                ));
            }
        }
    }

    /// Announces what is going wrong now, and will be filed when it is over.
    pub fn review(&mut self, now: Stamp, sink: &mut dyn Sink) {
        let mut suspicions = FindingLog::default();
        for silence in Side::BOTH.into_iter().filter_map(|side| {
            self.liveness
                .silence(side, now, SilenceEnd::Ongoing, &self.connection)
        }) {
            findings::heartbeat::missed(
                &mut suspicions,
                &silence,
                &self.connection,
                self.ledger.oldest_delivery(),
            );
        }
        self.liveness.suspect_zero_windows(now, &mut suspicions);
        if self.connection.ending.is_none() {
            self.ledger.suspect(now, self.epoch, &mut suspicions);
        }
        self.announce_with(suspicions, sink);
    }

    /// `input_end` is set if the connection outlasts the input.
    pub fn close(mut self: Box<Self>, input_end: Option<Stamp>, shared: &mut Shared<'_>) {
        let ending = self.connection.ending.clone();
        let end = ending
            .as_ref()
            .map(|ending| ending.stamp)
            .or(input_end)
            .unwrap_or(self.connection.last);
        if !self.tcp_ended {
            self.stop_watching(end, SilenceEnd::CaptureEnd, shared.sink);
        }
        suspect_blocked(&self.blocked, end, Ended::No, &mut self.log);
        if let Some(ending) = &ending {
            if self
                .error_reported
                .is_some_and(|error| end.since(error) <= DROPPED_AFTER_AN_ERROR)
            {
                self.failure.get_or_insert(Code::ConnectionError);
            }
            self.judge_end(ending);
        }
        if let Some((proxy, since)) = self.proxied.filter(|_| self.connection.is_repeat) {
            findings::capture::proxied(&mut shared.log, &self.connection, proxy, since);
        } else if ending.is_some() {
            shared
                .churn
                .connection_ended(&mut shared.log, &self.connection, end);
        }
        let ledger = std::mem::take(&mut self.ledger);
        ledger.end(
            ending.as_ref().map(|_| Loss::ConnectionEnded(self.failure)),
            context!(self, shared, Side::Client, end),
        );

        self.write_settlements(Side::Client, None, end, shared);
        let Tracker {
            connection,
            mut log,
            failure,
            credibility,
            ..
        } = *self;
        if credibility.is_doubtful() {
            log.keep_only(|code| code == Code::CaptureGap);
        } else if connection.is_repeat {
            log.keep_only(is_of_one_leg);
        }
        shared.summary.totals.add(&connection.totals);
        shared.summary.partly_seen |=
            connection.opening.mid_stream || connection.peers.0.iter().any(|peer| peer.missing > 0);
        shared.summary.still_open += u64::from(ending.is_none());

        let is_orderly = |ending: Ending| {
            ending.end == End::Closed
                || (ending.end == End::Fin
                    && connection.opening.protocol.goodbye == GoodbyeRule::Optional)
        };
        shared.summary.closed_cleanly +=
            u64::from(failure.is_none() && ending.is_some_and(is_orderly));
        shared.conclude(log, Some(&connection));
        shared.sink.record(&Record::Connection(&connection));
    }

    /// Judges a TCP close that came with no goodbye, unless another finding explains it.
    fn judge_end(&mut self, ending: &Ending) {
        let goodbye_would_be_seen = self.connection.opening.protocol.goodbye
            == GoodbyeRule::Expected
            && self.epoch.is_two_sided()
            && self.tail_unread == Sides([false; 2]);
        if ending.end == End::Closed || self.failure.is_some() || !goodbye_would_be_seen {
            return;
        }
        self.failure = Some(match self.login {
            Login::Offered(offer) if ending.by == Side::Server => {
                findings::connection::dropped_at_login(
                    &mut self.log,
                    &self.connection,
                    offer,
                    ending,
                )
            }
            _ => findings::connection::abrupt(
                &mut self.log,
                &self.connection,
                ending,
                &self.liveness,
            ),
        });
    }
}

/// Returns whether such a finding can hold on one leg of a proxy and not on the other.
fn is_of_one_leg(code: Code) -> bool {
    matches!(
        code,
        Code::HeartbeatMissed
            | Code::ZeroWindow
            | Code::AbruptDisconnect
            | Code::CaptureGap
            | Code::LimitReached
    )
}

pub fn suspect_blocked(
    blocked: &Option<(Stamp, String)>,
    until: Stamp,
    ended: Ended,
    log: &mut FindingLog,
) {
    if let Some((since, reason)) = blocked {
        findings::connection::blocked(log, reason, *since, until, ended);
    }
}
