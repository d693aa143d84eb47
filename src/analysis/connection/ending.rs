//! Closes a connection's books when it ends, and provisionally while a capture runs.

use super::ledger::Context;
use super::{Shared, Tracker};
use crate::analysis::findings::Judge;
use crate::analysis::observation::{CaptureObservation, ConnectionEnd, Fate, Observation};
use crate::model::{Record, Side, Sides, SilenceEnd, Sink, Stamp};

impl Tracker {
    /// Announces the findings that have arisen since the last call.
    pub fn announce(&mut self, sink: &mut dyn Sink) {
        self.judge
            .announce(Judge::default(), &self.connection, sink);
    }

    /// Writes a record for each heartbeat gap that has begun since the last call.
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

    /// Announces what would be found if the input ended now. That changes no final finding.
    pub fn review(&mut self, now: Stamp, sink: &mut dyn Sink) {
        let connection = &self.connection;
        let mut provisional = Judge::default();
        for side in Side::BOTH {
            if let Some(silence) =
                &self
                    .liveness
                    .silence(side, now, SilenceEnd::Ongoing, connection)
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
        if connection.ending.is_none() {
            self.ledger.review(now, self.epoch, &mut provisional);
        }
        self.judge.announce(provisional, connection, sink);
    }

    /// Writes the connection's last records. `input_end` is set if the input has ended.
    pub fn close(mut self: Box<Self>, input_end: Option<Stamp>, shared: &mut Shared<'_>) {
        let ended = self.connection.ending.as_ref().map(|ending| ending.stamp);
        let end = ended.or(input_end).unwrap_or(self.connection.last);
        if !self.tcp_ended {
            self.stop_watching(end, SilenceEnd::CaptureEnd, shared.sink);
        }
        self.report_end(end, shared);

        let ledger = std::mem::take(&mut self.ledger);
        let fate = ended.map(|_| Fate::ConnectionEnded);
        ledger.end(fate, context!(self, shared, Side::Client, end));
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
        summary.still_open += u64::from(ended.is_none());
        summary.closed_cleanly += u64::from(judge.has_ended_cleanly(&connection));

        connection.heartbeat_verdict = judge.heartbeat_verdict(&connection);
        judge.conclude(&connection, |connection, finding| {
            shared.write_finding(connection, finding)
        });
        shared.sink.record(&Record::Connection(&connection));
    }

    fn report_end(&mut self, stamp: Stamp, shared: &mut Shared<'_>) {
        let connection = &self.connection;
        self.judge.observe(Observation::Ended(ConnectionEnd {
            connection,
            stamp,
            login: self.login,
            is_tail_read: self.epoch.is_two_sided() && self.tail_unread == Sides([false; 2]),
            last_data: self.liveness.last_data(),
            last_client_data: self.liveness.last_life(Side::Client),
            last_pause: self.liveness.pause_before,
        }));
        if let Some((proxy, since)) = self.proxied.filter(|_| connection.is_repeat) {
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
