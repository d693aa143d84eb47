//! Reports the trouble on a connection that consists of waiting, and so has no packet of its own.
//! A running capture reviews its connections at intervals, and any capture does at their ends.

use super::requests::expects_prompt_reply;
use super::tracker::Tracker;
use crate::analysis::correlate::clients::Clients;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::{CONNECTIONS_AS_SILENT_BROKER, PROMPT_RECONNECT};
use crate::analysis::observation::{
    Awaiting, Comeback, Ended, Login, Meanwhile, Observation, Period,
};
use crate::model::{GoodbyeRule, Purpose, Record, Request, Side, SilenceEnd, Sink, Stamp};

impl Tracker {
    /// Announces the findings that have arisen since the last call.
    pub fn announce(&mut self, sink: &mut dyn Sink) {
        self.judge
            .announce(self.judge.provisional(), &self.connection, sink);
    }

    /// Writes a record for each heartbeat gap that has begun since the last call.
    pub fn announce_silences(&mut self, now: Stamp, sink: &mut dyn Sink) {
        for side in Side::BOTH {
            if let Some(silence) = self
                .liveness
                .take_unannounced_gap(side, now, &self.connection)
            {
                sink.record(&Record::HeartbeatGap(
                    self.origin(side, None, now),
                    &silence.gap,
                ));
            }
        }
    }

    /// Announces what would be found if the input ended now. That changes no final finding.
    pub fn review(&mut self, now: Stamp, clients: &Clients, sink: &mut dyn Sink) {
        let connection = &self.connection;
        let mut provisional = self.judge.provisional();
        for side in Side::BOTH {
            if let Some(silence) = &self
                .liveness
                .gap(side, now, SilenceEnd::Ongoing, connection)
            {
                let unacked = self.ledger.oldest_delivery(None);
                let meanwhile = self.meanwhile(silence);
                provisional.observe(Observation::Silence {
                    meanwhile,
                    connection,
                    silence,
                    unacked,
                });
            }
        }
        self.liveness.report_zero_windows(now, &mut provisional);
        self.path.report(now, connection, &mut provisional);
        if connection.ending.is_none() {
            self.report_waiting(now, clients, &mut provisional);
            self.ledger.review(now, self.epoch, &mut provisional);
        }
        self.judge.announce(provisional, connection, sink);
    }

    /// Reports what the client still waits for from the broker, and what it has yet to do itself.
    pub(super) fn report_waiting(&self, now: Stamp, clients: &Clients, judge: &mut Judge) {
        let connection = &self.connection;
        if !self.epoch.is_two_sided() {
            return;
        }
        if self.is_unanswered() {
            if let Some(greeting) = self.liveness.first_data[Side::Client]
                && connection.opening.protocol.goodbye != GoodbyeRule::Optional
                && !self.is_tail_unread[Side::Server]
            {
                judge.observe(Observation::GreetingUnanswered {
                    connection,
                    greeting,
                    now,
                });
            }
            return;
        }

        // If the client is cut off, or the broker has dropped it, that explains why its consumers
        // are idle.
        if !self.liveness.is_retransmitting(Side::Server) && !connection.has_broker_hung_up() {
            self.ledger.report_idle(now, self.epoch, judge);
        }
        self.report_replies_due(now, judge);
        if let Some(comeback) = self.comeback(now, clients) {
            judge.observe(Observation::Comeback(comeback));
        }
    }

    /// Reports the waits for credit, confirms and replies that are still going on.
    fn report_replies_due(&self, now: Stamp, judge: &mut Judge) {
        self.holds.report(now, self.epoch, judge);
        // A missing confirm has a finding of its own. It is reported here as well only if the whole
        // broker is silent, which that finding cannot say.
        if let Some(since) = self.ledger.oldest_unconfirmed(self.epoch)
            && self.connection.ending.is_none()
        {
            let waited = self.waited(
                Awaiting::Confirm,
                None,
                Period {
                    since,
                    until: now,
                    ended: Ended::No,
                },
            );
            if let Meanwhile::Silent {
                connections: CONNECTIONS_AS_SILENT_BROKER..,
                ..
            } = waited.meanwhile
            {
                judge.observe(Observation::Waited(waited));
            }
        }
        let wait_for = |request: Request| Period {
            since: request.stamp,
            until: now,
            ended: Ended::No,
        };
        for waiting in self.requests.unanswered(Side::Server) {
            if waiting.purpose == Purpose::Settle {
                let request = waiting.request;
                judge.observe(Observation::DeliveryUnfinished(request, wait_for(request)));
            }
        }
        for waiting in self.requests.unanswered(Side::Client) {
            if expects_prompt_reply(waiting.purpose, self.connection.opening.protocol)
                && !self.ledger.is_closed_by_broker(waiting.scope)
            {
                let period = wait_for(waiting.request);
                judge.observe(Observation::Waited(self.waited(
                    Awaiting::Reply(waiting.request.method),
                    waiting.channel,
                    period,
                )));
            }
        }
    }

    /// Describes the connection if it has no consumer, and seems to replace a lost one that had.
    fn comeback<'c>(&self, now: Stamp, clients: &'c Clients) -> Option<Comeback<'c>> {
        let connection = &self.connection;
        let lost = clients.lost_by(connection)?;
        let is_in_use = self.login == Login::Established
            && (connection.totals.channels > 0 || self.session.is_some());
        if !is_in_use
            || connection.totals.delivered > 0
            || connection.peers[Side::Client].missing > 0
        {
            return None;
        }

        let queue = lost.queue.as_deref();
        let declared = self
            .ledger
            .declared
            .filter(|declared| queue.is_none_or(|queue| declared.is_of(queue)));
        // A connection with no name may be another program's. It counts if it declares the same
        // queue, or promptly follows the only connection that its host has lost.
        let opened = connection.opening.started;
        let follows_only_loss = opened.since(lost.stamp) <= PROMPT_RECONNECT
            && self
                .broker
                .borrow()
                .losses_of(connection.opening.client.ip())
                == 1;
        let is_same_client = lost.is_named
            || (connection.totals.published == 0 && (declared.is_some() || follows_only_loss));
        is_same_client.then(|| Comeback {
            lost_number: lost.number,
            lost_at: lost.stamp,
            is_named: lost.is_named,
            queue,
            period: Period {
                since: opened,
                until: now,
                ended: Ended::No,
            },
            ready: declared
                .filter(|_| queue.is_some())
                .map(|declared| (declared.ready, declared.stamp)),
        })
    }
}
