//! Holds back the last records of a connection that was lost, until the capture has shown what
//! became of its broker. Whether the broker died or a proxy cut one connection shows only
//! afterwards.

use std::collections::VecDeque;

use super::shared::Shared;
use crate::analysis::correlate::brokers::SharedBroker;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::CAUSE_CHOSEN_AFTER;
use crate::analysis::observation::Aftermath;
use crate::limits;
use crate::model::{Connection, Record, Stamp};

/// A connection that has ended, and whose findings and record are yet to be written.
pub struct EndedConnection {
    pub connection: Connection,
    pub judge: Judge,
    pub broker: SharedBroker,
    /// The packet that ended it, or the end of the input.
    pub end: Stamp,
}

/// The lost connections that wait for the capture to show what happens next, the oldest first.
#[derive(Default)]
pub struct LostConnections(VecDeque<EndedConnection>);

impl LostConnections {
    pub fn add(&mut self, ended: EndedConnection, shared: &mut Shared<'_>) {
        let now = ended.end;
        self.0.push_back(ended);
        if self.0.len() > limits::LOST_CONNECTIONS
            && let Some(oldest) = self.0.pop_front()
        {
            oldest.conclude(now, shared);
        }
    }

    pub fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.0.iter().map(|ended| &ended.connection)
    }

    /// Concludes the connections that have waited long enough.
    pub fn conclude_due(&mut self, now: Stamp, shared: &mut Shared<'_>) {
        while let Some(ended) = self
            .0
            .pop_front_if(|ended| now.since(ended.end) >= CAUSE_CHOSEN_AFTER)
        {
            ended.conclude(now, shared);
        }
    }

    pub fn conclude_all(&mut self, now: Stamp, shared: &mut Shared<'_>) {
        for ended in self.0.drain(..) {
            ended.conclude(now, shared);
        }
    }
}

impl EndedConnection {
    /// Announces the connection's findings in a running capture, as far as they are known now.
    pub fn announce(&mut self, shared: &mut Shared<'_>) {
        let mut provisional = self.judge.provisional();
        self.judge.explain_end_to(
            &mut provisional,
            &self.connection,
            self.aftermath(self.end, shared),
        );
        self.judge
            .announce(provisional, &self.connection, shared.sink);
    }

    /// Writes the connection's findings, and then its record.
    pub fn conclude(self, now: Stamp, shared: &mut Shared<'_>) {
        let mut aftermath = Aftermath::default();
        if self.judge.awaits_aftermath() {
            shared.brokers.count_old_failures(now);
            aftermath = self.aftermath(now, shared);
        }
        self.judge
            .conclude(&self.connection, aftermath, |connection, finding| {
                shared.write_finding(connection, finding)
            });
        shared.sink.record(&Record::Connection(&self.connection));
    }

    /// Returns what became of the broker and its other connections after this one ended.
    fn aftermath(&self, now: Stamp, shared: &Shared<'_>) -> Aftermath {
        shared
            .brokers
            .aftermath(&self.broker.borrow(), self.connection.number, self.end, now)
    }
}
