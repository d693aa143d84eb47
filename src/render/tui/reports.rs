//! Keeps, within bounds, the records from which the TUI's tabs can be drawn at any moment.
//!
//! The views for findings, connections and heartbeats expect each connection to end once. A tab
//! must show open connections too, so each drawing replays the kept records to a new view.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use super::finding_counts::FindingCounts;
use super::history::Row;
use crate::limits::{BROWSED_CONNECTIONS, BROWSED_ROWS_OF_A_CONNECTION};
use crate::model::{Connection, Finding, Origin, Record, Severity, Sink, Urgency, View};
use crate::render::text::kit::units::{Count, Counted};
use crate::render::text::kit::{Ink, Page, Style, Text, text};
use crate::render::text::timeline::draw_around;
use crate::render::text::{Panel, panel};
use crate::views::connections::Connections;
use crate::views::heartbeats::GapRow;
use crate::views::stats::Stats;
use crate::views::summary::Overview;
use crate::views::timeline::{ChannelKey, Timeline};
use crate::views::workload::Workloads;

pub struct Reports {
    style: Style,
    /// The open connections that have a finding or a heartbeat gap, by their numbers. The findings
    /// that belong to no connection are under `None`.
    open: BTreeMap<Option<u64>, ConnectionReport>,
    /// The first few of the other open connections, as they were at the latest update.
    open_without_report: Vec<Connection>,
    /// The latest connections that ended with no warning or error.
    ended_well: VecDeque<ConnectionReport>,
    /// The latest that ended with one.
    ended_in_trouble: VecDeque<ConnectionReport>,
    /// How many connections there have been.
    connections: u64,
    finding_counts: FindingCounts,
    /// What each connection publishes and consumes, for the open ones and the ended ones kept here.
    workloads: Workloads,
    overview: Overview,
    stats: Stats,
    timeline: Timeline,
    /// The timeline before `timeline`. It is dropped when the history has forgotten its commands.
    older_timeline: Timeline,
    commands_in_timeline: usize,
    /// How many rows the history keeps.
    history_rows: usize,
}

/// A connection with its findings and its heartbeat gaps.
#[derive(Default)]
struct ConnectionReport {
    connection: Option<Connection>,
    findings: Vec<Finding>,
    gaps: VecDeque<GapRow>,
}

impl Reports {
    pub fn new(style: &Style, history_rows: usize) -> Reports {
        Reports {
            style: style.clone(),
            open: BTreeMap::new(),
            open_without_report: Vec::new(),
            ended_well: VecDeque::new(),
            ended_in_trouble: VecDeque::new(),
            connections: 0,
            finding_counts: FindingCounts::default(),
            workloads: Workloads::default(),
            overview: Overview::default(),
            stats: Stats::default(),
            timeline: Timeline::new(style.extent),
            older_timeline: Timeline::new(style.extent),
            commands_in_timeline: 0,
            history_rows,
        }
    }

    /// Takes the present state of the open connections, whose own records come only when they end.
    pub fn update_open_connections<'a>(&mut self, open: impl Iterator<Item = &'a Connection>) {
        self.open_without_report.clear();
        for connection in open {
            if let Some(report) = self.open.get_mut(&Some(connection.number)) {
                report.connection = Some(connection.clone());
            } else if self.open_without_report.len() < BROWSED_CONNECTIONS {
                self.open_without_report.push(connection.clone());
            }
        }
    }

    /// Returns how many findings there are of this severity.
    pub fn count(&self, severity: Severity) -> u64 {
        self.finding_counts.of(severity)
    }

    /// Returns a connection's report. The connection may have ended, since an RPC call can outlive
    /// it.
    fn report_of(&mut self, connection: Option<&Connection>) -> &mut ConnectionReport {
        let number = connection.map(|connection| connection.number);
        let mut ended = self.ended_well.iter_mut().chain(&mut self.ended_in_trouble);
        if let Some(report) = ended.find(|report| report.number() == number) {
            return report;
        }
        let report = self.open.entry(number).or_default();
        report.connection = connection.cloned();
        report
    }

    /// Counts a finding, and keeps it if there is room. If it was announced while ongoing, it
    /// replaces that announcement.
    fn add_finding(&mut self, connection: Option<&Connection>, finding: &Finding) {
        let number = connection.map(|connection| connection.number);
        self.finding_counts.add(number, finding);

        let findings = &mut self.report_of(connection).findings;
        let is_announcement = |known: &&mut Finding| {
            known.ongoing && (known.code, known.server) == (finding.code, finding.server)
        };
        if let Some(announcement) = findings.iter_mut().find(is_announcement) {
            *announcement = finding.clone();
        } else if findings.len() < BROWSED_ROWS_OF_A_CONNECTION {
            findings.push(finding.clone());
        }
    }

    fn end(&mut self, connection: &Connection) {
        let mut report = self
            .open
            .remove(&Some(connection.number))
            .unwrap_or_default();
        report.connection = Some(connection.clone());
        self.open_without_report
            .retain(|open| open.number != connection.number);
        report.withdraw_announcements();
        self.finding_counts.end_connection(connection.number);

        let is_in_trouble = report
            .findings
            .iter()
            .any(|finding| finding.code.severity() > Severity::Info);
        let ended = if is_in_trouble {
            &mut self.ended_in_trouble
        } else {
            &mut self.ended_well
        };
        let dropped = push_within(ended, report, BROWSED_CONNECTIONS);
        if let Some(number) = dropped.and_then(|report| report.number()) {
            self.workloads.take(number);
        }
    }

    /// Withdraws the announcements that the end of a connection has not dealt with, such as those
    /// about the whole capture.
    fn end_capture(&mut self) {
        let ended = self.ended_well.iter_mut().chain(&mut self.ended_in_trouble);
        for report in ended.chain(self.open.values_mut()) {
            report.withdraw_announcements();
        }
        self.finding_counts.end_capture();
    }

    /// Draws the tab for the findings, the connections, the heartbeats or the statistics.
    pub fn draw(&self, view: View, page: &mut Page) {
        match view {
            View::Stats => {
                self.stats.draw(page);
                return;
            }
            View::Findings => self.overview.draw(page),
            _ => {}
        }
        let Some(mut panel) = self.new_panel(view) else {
            return;
        };
        let shown = self.replay(&mut *panel);
        if self.connections > shown.max(BROWSED_CONNECTIONS as u64) {
            let all = Counted(self.connections, "connection");
            page.note(&text!(
                "This covers {} of {all}, those in trouble first. --show {view} has all.",
                Count(shown)
            ));
        }
        page.gap();
        panel.draw(page);
    }

    /// Makes an empty view. Messages are not replayed, so the connections view starts with the
    /// counts that were taken from them.
    fn new_panel(&self, view: View) -> Option<Box<dyn Panel>> {
        if view != View::Connections {
            return panel(view, &self.style);
        }
        let mut connections = Connections::new(self.style.extent);
        connections.workloads = self.workloads.clone();
        Some(Box::new(connections))
    }

    /// Gives the kept records to a view, and returns how many connections they cover.
    fn replay(&self, view: &mut dyn Sink) -> u64 {
        let ended = self.ended_well.iter().chain(&self.ended_in_trouble);
        let mut connections = 0;
        for report in ended.chain(self.open.values().take(BROWSED_CONNECTIONS)) {
            report.replay(view);
            connections += u64::from(report.connection.is_some());
        }
        for connection in &self.open_without_report {
            if !self.open.contains_key(&Some(connection.number)) {
                view.record(&Record::Connection(connection));
                connections += 1;
            }
        }
        connections
    }

    /// Draws the timeline of the row's channel, around that row.
    pub fn draw_timeline(&self, row: Option<&Row>, page: &mut Page) {
        if let Some(row) = row
            && let Some(connection) = row.connection()
            && let Some(stamp) = row.stamp
        {
            let channel = ChannelKey {
                connection,
                scope: row.scope,
            };
            for timeline in [&self.older_timeline, &self.timeline] {
                draw_around(timeline, channel, stamp.packet, page);
            }
        }
        if page.height() == 0 {
            let hint = "Select a command in the list to see the timeline of its channel.";
            page.line(&Text::of(Ink::Dim, hint));
        }
    }
}

impl ConnectionReport {
    fn number(&self) -> Option<u64> {
        self.connection.as_ref().map(|connection| connection.number)
    }

    /// Removes the announcements that no final finding has replaced. They did not hold in the end.
    fn withdraw_announcements(&mut self) {
        self.findings.retain(|finding| !finding.ongoing);
    }

    /// Passes the report's records to a view, in the order in which the analysis emits them.
    fn replay(&self, view: &mut dyn Sink) {
        let connection = self.connection.as_ref();
        if let Some(connection) = connection {
            for row in &self.gaps {
                let origin = Origin {
                    connection,
                    from: row.side,
                    channel: None,
                    stamp: row.until,
                };
                view.record(&Record::HeartbeatGap(origin, &row.gap));
            }
        }
        for finding in &self.findings {
            view.record(&Record::Finding(connection, finding));
        }
        if let Some(connection) = connection {
            view.record(&Record::Connection(connection));
        }
    }
}

impl Sink for Reports {
    fn record(&mut self, record: &Record<'_>) {
        if let Some(connection) = record.connection() {
            self.connections = self.connections.max(connection.number);
        }
        match *record {
            Record::Command(..) => self.commands_in_timeline += 1,
            Record::Finding(connection, finding) => self.add_finding(connection, finding),
            Record::HeartbeatGap(origin, gap) => {
                let gaps = &mut self.report_of(Some(origin.connection)).gaps;
                push_within(gaps, GapRow::of(&origin, gap), BROWSED_ROWS_OF_A_CONNECTION);
            }
            Record::Connection(connection) => self.end(connection),
            Record::Summary(_) => self.end_capture(),
            _ => {}
        }
        self.timeline.record(record);
        self.workloads.record(record);
        self.overview.record(record);
        self.stats.record(record);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if self.commands_in_timeline > self.history_rows {
            let fresh = Timeline::new(self.style.extent);
            self.older_timeline = std::mem::replace(&mut self.timeline, fresh);
            self.commands_in_timeline = 0;
        }
        self.timeline.flush(urgency)
    }
}

/// Adds an item, and takes out the oldest if there would be more than `most`.
fn push_within<T>(items: &mut VecDeque<T>, item: T, most: usize) -> Option<T> {
    items.push_back(item);
    if items.len() > most {
        items.pop_front()
    } else {
        None
    }
}
