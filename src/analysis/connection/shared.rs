//! What the trackers of all connections share.

use super::ledger::{Budgets, Settled};
use crate::analysis::correlate::journeys::Journeys;
use crate::analysis::correlate::rpc::Calls;
use crate::analysis::findings::CaptureJudge;
use crate::model::{Connection, Finding, MessageId, Record, Severity, Sink, Summary};

pub struct Shared<'a> {
    pub sink: &'a mut dyn Sink,
    /// The totals so far. A connection is added to them when it ends.
    pub summary: Summary,
    pub journeys: Journeys,
    pub calls: Calls,
    /// The judge of the capture as a whole. Each connection also has a judge of its own.
    pub judge: CaptureJudge,
    pub(super) budgets: Budgets,
    /// The messages that the current command has settled. The list is used again for each command,
    /// so that settling allocates nothing.
    pub(super) settled: Vec<Settled>,
    last_message_id: MessageId,
}

impl<'a> Shared<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Shared {
            sink,
            summary: Summary::default(),
            journeys: Journeys::default(),
            calls: Calls::default(),
            judge: CaptureJudge::default(),
            budgets: Budgets::default(),
            settled: Vec::new(),
            last_message_id: MessageId(0),
        }
    }

    pub fn next_message_id(&mut self) -> MessageId {
        self.last_message_id.0 += 1;
        self.last_message_id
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
