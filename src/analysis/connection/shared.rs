//! What the trackers of all connections share.

use std::sync::Arc;

use super::ledger::{Budgets, Settled};
use crate::analysis::correlate::backlog::Backlogs;
use crate::analysis::correlate::brokers::Brokers;
use crate::analysis::correlate::clients::Clients;
use crate::analysis::correlate::journeys::Journeys;
use crate::analysis::correlate::routes::Routes;
use crate::analysis::correlate::rpc::Calls;
use crate::analysis::correlate::sessions::Sessions;
use crate::analysis::findings::CaptureJudge;
use crate::analysis::observation::CaptureObservation;
use crate::model::{
    BrokerState, Connection, Fields, Finding, MessageId, PackedTable, Record, Severity, Side,
    Sides, Sink, Stamp, Summary, Table, Wants,
};

/// The state that spans connections. A tracker borrows it for each event.
pub struct Shared<'a> {
    pub sink: &'a mut dyn Sink,
    /// Which records `sink` needs, so that the others need not be made.
    pub wants: Wants,
    /// The totals so far. A connection is added to them when it ends.
    pub summary: Summary,
    /// Matches deliveries with their publishes.
    pub journeys: Journeys,
    /// Matches RPC replies with their calls.
    pub calls: Calls,
    /// Counts the publishes and deliveries of each route.
    pub routes: Routes,
    /// Follows how long messages wait in each queue.
    pub backlogs: Backlogs,
    /// Follows the lost connections and the failed attempts at each broker's address.
    pub brokers: Brokers,
    /// Remembers the clients that have lost a consumer, and should subscribe again.
    pub clients: Clients,
    /// Remembers which connection last logged in with each client id.
    pub sessions: Sessions,
    pub broker_state: Option<Arc<BrokerState>>,
    /// The judge of the capture as a whole. Each connection also has a judge of its own.
    pub judge: CaptureJudge,
    pub(super) budgets: Budgets,
    /// The messages that the current command has settled. The list is used again for each command,
    /// so that settling allocates nothing.
    pub(super) settled: Vec<Settled>,
    last_message_id: MessageId,
    /// The properties with which a client, and a broker, last introduced itself.
    latest_properties: Sides<Option<PackedTable>>,
}

impl<'a> Shared<'a> {
    pub fn new(sink: &'a mut dyn Sink, broker_state: Option<Arc<BrokerState>>) -> Self {
        let wants = sink.wants();
        Shared {
            wants,
            sink,
            summary: Summary::default(),
            journeys: Journeys::new(wants),
            calls: Calls::default(),
            routes: Routes::default(),
            backlogs: Backlogs::default(),
            brokers: Brokers::default(),
            clients: Clients::default(),
            sessions: Sessions::default(),
            broker_state,
            judge: CaptureJudge::default(),
            budgets: Budgets::default(),
            settled: Vec::new(),
            last_message_id: MessageId(0),
            latest_properties: Sides::default(),
        }
    }

    pub fn next_message_id(&mut self) -> MessageId {
        self.last_message_id.0 += 1;
        self.last_message_id
    }

    /// Returns a copy of a peer's properties. Most peers have the same as the one before, and then
    /// they share one copy.
    pub(super) fn keep_properties(&mut self, from: Side, properties: &dyn Fields) -> PackedTable {
        let packed = PackedTable::of(&Table::copy_of(properties));
        let latest = &mut self.latest_properties[from];
        latest.take_if(|latest| *latest != packed);
        latest.get_or_insert(packed).clone()
    }

    /// Reports to `judge` what the brokers, the queues and the routes show so far.
    pub fn report_across_connections(&self, now: Stamp, judge: &mut CaptureJudge) {
        self.brokers.report(now, judge);
        self.backlogs.report(judge);
        // A delivery can name another route than its publish did, and then the route's counts show
        // a shortfall. So they are believed only if some publish is really unmatched.
        if self.journeys.has_undelivered() {
            self.routes.each_undelivered(now, |publishes| {
                judge.observe(CaptureObservation::Undelivered(publishes, now))
            });
        }
    }

    /// Writes a final finding, and counts it for the summary.
    pub fn write_finding(&mut self, connection: Option<&Connection>, finding: &Finding) {
        match finding.code.severity() {
            Severity::Error => self.summary.errors += 1,
            Severity::Warning => self.summary.warnings += 1,
            Severity::Info => self.summary.infos += 1,
        }
        self.sink.record(&Record::Finding(connection, finding));
    }
}
