//! What the ledger borrows from outside while it handles one command or message.

use super::entry::Settled;
use crate::analysis::connection::epoch::Epoch;
use crate::analysis::correlate::journeys::Journeys;
use crate::analysis::correlate::sessions::SessionKey;
use crate::analysis::findings::Judge;
use crate::analysis::observation::{At, Observation};
use crate::limits::{self, Limit};
use crate::model::{Connection, Fault, Side, Sink, Stamp};
use crate::util::budget::Budget;

/// The command or message that is being handled, and where the ledger reports what follows from it.
pub struct Context<'a> {
    pub connection: &'a Connection,
    /// The client's session, if the broker keeps it from one connection to the next.
    pub persistent_session: Option<SessionKey>,
    /// The side that has sent the command or message.
    pub from: Side,
    pub stamp: Stamp,
    /// The connection's current epoch, which changes whenever the capture loses some of its bytes.
    pub epoch: Epoch,
    pub judge: &'a mut Judge,
    /// Matches deliveries with their publishes, across all connections.
    pub journeys: &'a mut Journeys,
    pub budgets: &'a Budgets,
    pub sink: &'a mut dyn Sink,
    /// Collects the settlements that take effect now. The caller writes their records.
    pub settled: &'a mut Vec<Settled>,
}

impl Context<'_> {
    pub(super) fn report_limit(&mut self, limit: &'static Limit) {
        let at = At::packet(self.stamp);
        self.judge
            .observe(Observation::Fault(at, Fault::Limit(limit)));
    }
}

/// The caps that the ledgers of all connections share.
pub struct Budgets {
    pub(super) channels: Budget,
    pub(super) consumers: Budget,
    /// Counts unsettled messages, and whatever waits in a transaction.
    pub(super) outstanding: Budget,
    /// Counts the past settlements that are remembered to explain a second ack for the same tag.
    pub(super) settlements: Budget,
}

impl Default for Budgets {
    fn default() -> Self {
        Budgets {
            channels: Budget::new(&limits::CHANNELS),
            consumers: Budget::new(&limits::CONSUMERS),
            outstanding: Budget::new(&limits::OUTSTANDING),
            settlements: Budget::new(&limits::SETTLEMENTS_IN_ALL),
        }
    }
}
