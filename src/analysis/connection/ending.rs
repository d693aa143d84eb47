//! Writes a connection's last records when it ends, and announces early what they will hold while
//! a capture runs.

use super::shared::Shared;
use super::tracker::Tracker;
use crate::analysis::findings::Judge;
use crate::analysis::observation::{CaptureObservation, ConnectionEnd, Ended, Observation};
use crate::model::{Record, Side, SilenceEnd, Sink, Stamp};

impl Tracker {
    /// Announces the findings that have arisen since the last call.
    pub fn announce(&mut self, sink: &mut dyn Sink) {
        self.judge
            .announce(Judge::default(), &self.connection, sink);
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
    pub fn review(&mut self, now: Stamp, sink: &mut dyn Sink) {
        let connection = &self.connection;
        let mut provisional = Judge::default();
        for side in Side::BOTH {
            if let Some(silence) = &self
                .liveness
                .gap(side, now, SilenceEnd::Ongoing, connection)
            {
                let unacked = self.ledger.oldest_delivery();
                provisional.observe(Observation::Silence {
                    connection,
                    silence,
                    unacked,
                });
            }
        }
        self.liveness.report_zero_windows(now, &mut provisional);
        self.path.report(now, connection, &mut provisional);
        if connection.ending.is_none() {
            self.ledger.review(now, self.epoch, &mut provisional);
        }
        self.judge.announce(provisional, connection, sink);
    }

    /// Writes the connection's last records. `input_end` is set if the input has ended.
    pub fn close(mut self: Box<Self>, input_end: Option<Stamp>, shared: &mut Shared<'_>) {
        let own_end = self.connection.ending.as_ref().map(|ending| ending.stamp);
        let end = own_end.or(input_end).unwrap_or(self.connection.last);
        let ended = if own_end.is_some() {
            Ended::Yes
        } else {
            Ended::No
        };
        if !self.has_tcp_ended {
            self.end_silences(end, SilenceEnd::CaptureEnd, shared.sink);
        }
        self.path.report(end, &self.connection, &mut self.judge);
        // The end is judged first, because it may explain the messages that are left unsettled.
        self.report_end(end, shared);

        let (ledger, mut context) = self.ledger_and_context(Side::Client, end, shared);
        ledger.finish(ended, &mut context);
        self.write_settlements(Side::Client, None, end, shared);

        let Tracker {
            mut connection,
            judge,
            ..
        } = *self;
        let lacks_bytes = connection.peers.0.iter().any(|peer| peer.missing > 0);
        let summary = &mut shared.summary;
        summary.totals.add(&connection.totals);
        summary.partly_seen |= connection.opening.mid_stream || lacks_bytes;
        summary.still_open += u64::from(ended == Ended::No);
        summary.closed_cleanly += u64::from(judge.has_ended_cleanly(&connection));

        connection.heartbeat_verdict = judge.heartbeat_verdict(&connection);
        judge.conclude(&connection, |connection, finding| {
            shared.write_finding(connection, finding)
        });
        shared.sink.record(&Record::Connection(&connection));
    }

    /// Reports the end of the connection, or of the input, to both judges.
    fn report_end(&mut self, stamp: Stamp, shared: &mut Shared<'_>) {
        let connection = &self.connection;
        let is_tail_unread = self.is_tail_unread[Side::Client] || self.is_tail_unread[Side::Server];
        self.judge.observe(Observation::Ended(ConnectionEnd {
            connection,
            stamp,
            login: self.login,
            is_tail_read: self.epoch.is_two_sided() && !is_tail_unread,
            last_data: self.liveness.last_data(),
            last_client_data: self.liveness.last_data_from(Side::Client),
            last_pause: self.liveness.last_pause,
        }));

        if let Some((proxy, since)) = self.proxied
            && connection.is_repeat
        {
            shared.judge.observe(CaptureObservation::Proxied {
                connection,
                proxy,
                since,
            });
        } else if connection.ending.is_some() {
            shared
                .judge
                .observe(CaptureObservation::ConnectionEnded(connection, stamp));
        }
    }
}
