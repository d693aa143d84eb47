//! Counts the findings of each severity, for the TUI's title.
//!
//! A running capture announces a finding while it is ongoing, and writes it again when it is
//! final. The two count as one. An announcement that is never made final stops counting.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use crate::model::{Code, Finding, Severity};

/// A finding's code, and the broker that it is about if it belongs to no connection.
type Announcement = (Code, Option<SocketAddr>);

#[derive(Default)]
pub struct FindingCounts {
    by_severity: BTreeMap<Severity, u64>,
    /// The announcements that wait for their final findings, by their connections' numbers. Those
    /// that belong to no connection are under `None`. This needs no cap of its own, because the
    /// analysis caps the announcements for each open connection and for the capture.
    announced: BTreeMap<Option<u64>, BTreeSet<Announcement>>,
}

impl FindingCounts {
    pub fn of(&self, severity: Severity) -> u64 {
        self.by_severity.get(&severity).copied().unwrap_or(0)
    }

    /// Counts a finding, unless its announcement has been counted.
    pub fn add(&mut self, connection: Option<u64>, finding: &Finding) {
        let announcement = (finding.code, finding.server);
        let was_announced = if finding.ongoing {
            let announced = self.announced.entry(connection).or_default();
            !announced.insert(announcement)
        } else {
            let announced = self.announced.get_mut(&connection);
            announced.is_some_and(|announced| announced.remove(&announcement))
        };
        if !was_announced {
            *self.by_severity.entry(finding.code.severity()).or_default() += 1;
        }
    }

    /// Withdraws the announcements that are left on the connection with this number.
    pub fn end_connection(&mut self, number: u64) {
        if let Some(announcements) = self.announced.remove(&Some(number)) {
            self.withdraw(announcements);
        }
    }

    /// Withdraws all the announcements that are left.
    pub fn end_capture(&mut self) {
        for announcements in std::mem::take(&mut self.announced).into_values() {
            self.withdraw(announcements);
        }
    }

    fn withdraw(&mut self, announcements: BTreeSet<Announcement>) {
        for (code, _) in announcements {
            *self.by_severity.entry(code.severity()).or_default() -= 1;
        }
    }
}
