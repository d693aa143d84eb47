//! Keeps, within bounds, what the text views need in order to draw the tabs at any moment.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use super::history::Row;
use crate::limits::{BROWSED_CONNECTIONS, BROWSED_GAPS};
use crate::model::*;
use crate::render::text::kit::units::{Count, Counted};
use crate::render::text::kit::{Ink, Page, Style, Text, text};
use crate::render::text::timeline::draw_around;
use crate::render::text::{Panel, panel};
use crate::views::timeline::{ChannelKey, Timeline};

/// A connection with its findings and silences. Findings that belong to none have one too.
#[derive(Default)]
struct ConnectionReport {
    connection: Option<Connection>,
    findings: Vec<Finding>,
    gaps: VecDeque<(Side, Stamp, HeartbeatGap)>,
}

pub struct Reports {
    style: Style,
    /// Only those that have a finding or a silence.
    open: BTreeMap<Option<u64>, ConnectionReport>,
    /// The first few of all that are open, as they were at the latest glimpse.
    glimpsed: Vec<Connection>,
    /// The latest that ended without findings, and the latest that ended with some.
    ended: [VecDeque<ConnectionReport>; 2],
    connections: u64,
    /// Findings by their severity.
    counts: BTreeMap<Severity, u64>,
    verdict: Option<Box<dyn Panel>>,
    statistics: Option<Box<dyn Panel>>,
    /// The older is dropped once the newer has as many commands as the history has rows.
    timelines: [Timeline; 2],
    commands: usize,
    rows: usize,
}

impl Reports {
    pub fn new(style: &Style, rows: usize) -> Reports {
        Reports {
            style: style.clone(),
            open: BTreeMap::new(),
            glimpsed: Vec::new(),
            ended: Default::default(),
            connections: 0,
            counts: BTreeMap::new(),
            verdict: panel(View::Summary, style),
            statistics: panel(View::Stats, style),
            timelines: [Timeline::new(style.extent), Timeline::new(style.extent)],
            commands: 0,
            rows,
        }
    }

    /// A connection's own record comes only when it ends.
    pub fn glimpse<'a>(&mut self, open: impl Iterator<Item = &'a Connection>) {
        self.glimpsed.clear();
        for connection in open {
            match self.open.get_mut(&Some(connection.number)) {
                Some(report) => report.connection = Some(connection.clone()),
                None if self.glimpsed.len() < BROWSED_CONNECTIONS => {
                    self.glimpsed.push(connection.clone())
                }
                None => {}
            }
        }
    }

    pub fn count(&self, severity: Severity) -> u64 {
        self.counts.get(&severity).copied().unwrap_or(0)
    }

    fn report(&mut self, connection: Option<&Connection>) -> &mut ConnectionReport {
        let report = self.open.entry(connection.map(|it| it.number)).or_default();
        report.connection = connection.cloned();
        report
    }

    /// An announcement gives way to its successor.
    fn add_finding(&mut self, connection: Option<&Connection>, finding: &Finding) {
        let findings = &mut self.report(connection).findings;
        let announced = findings
            .iter()
            .position(|it| it.ongoing && it.code == finding.code);
        match announced {
            Some(index) => findings[index] = finding.clone(),
            None if findings.len() < BROWSED_GAPS => findings.push(finding.clone()),
            None => {}
        }
        *self.counts.entry(finding.code.severity()).or_default() += u64::from(announced.is_none());
    }

    fn end(&mut self, connection: &Connection) {
        let mut report = self
            .open
            .remove(&Some(connection.number))
            .unwrap_or_default();
        report.connection = Some(connection.clone());
        self.glimpsed
            .retain(|open| open.number != connection.number);
        // What was announced and not confirmed has passed.
        for passed in report.findings.extract_if(.., |finding| finding.ongoing) {
            *self.counts.entry(passed.code.severity()).or_default() -= 1;
        }
        let is_troubled = report
            .findings
            .iter()
            .any(|finding| finding.code.severity() > Severity::Info);
        let ended = &mut self.ended[usize::from(is_troubled)];
        ended.drain(..ended.len().saturating_sub(BROWSED_CONNECTIONS - 1));
        ended.push_back(report);
    }

    /// Draws the findings, the connections, the heartbeats or the statistics.
    pub fn draw(&self, view: View, page: &mut Page) {
        let standing = match view {
            View::Findings => &self.verdict,
            View::Stats => return self.statistics.iter().for_each(|panel| panel.draw(page)),
            _ => &None,
        };
        standing.iter().for_each(|panel| panel.draw(page));
        let Some(mut panel) = panel(view, &self.style) else {
            return;
        };
        let mut shown = 0;
        for report in self
            .ended
            .iter()
            .flatten()
            .chain(self.open.values().take(BROWSED_CONNECTIONS))
        {
            report.replay(&mut *panel);
            shown += u64::from(report.connection.is_some());
        }
        for connection in self
            .glimpsed
            .iter()
            .filter(|it| !self.open.contains_key(&Some(it.number)))
        {
            panel.record(&Record::Connection(connection));
            shown += 1;
        }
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

    /// The part of the row's timeline that lies around it.
    pub fn draw_timeline(&self, row: Option<&Row>, page: &mut Page) {
        if let Some((row, (connection, stamp))) =
            row.and_then(|row| Some((row, row.connection().zip(row.stamp)?)))
        {
            let channel = ChannelKey {
                connection,
                scope: row.scope,
            };
            for timeline in &self.timelines {
                draw_around(timeline, channel, stamp.packet, page);
            }
        }
        if page.height() == 0 {
            page.line(&Text::of(
                Ink::Dim,
                "Select a command in the list to see the timeline of its channel.",
            ));
        }
    }
}

impl ConnectionReport {
    /// In the order in which the analysis gives records.
    fn replay(&self, sink: &mut dyn Sink) {
        let connection = self.connection.as_ref();
        for (connection, (from, stamp, gap)) in connection.into_iter().cycle().zip(&self.gaps) {
            sink.record(&Record::HeartbeatGap(
                Origin {
                    connection,
                    from: *from,
                    channel: None,
                    stamp: *stamp,
                },
                gap,
            ));
        }
        self.findings
            .iter()
            .for_each(|finding| sink.record(&Record::Finding(connection, finding)));
        connection
            .into_iter()
            .for_each(|connection| sink.record(&Record::Connection(connection)));
    }
}

impl Sink for Reports {
    fn record(&mut self, record: &Record<'_>) {
        self.connections = self
            .connections
            .max(record.connection().map_or(0, |it| it.number));
        match *record {
            Record::Command(..) => self.commands += 1,
            Record::Finding(connection, finding) => self.add_finding(connection, finding),
            Record::HeartbeatGap(origin, gap) => {
                let gaps = &mut self.report(Some(origin.connection)).gaps;
                gaps.drain(..gaps.len().saturating_sub(BROWSED_GAPS - 1));
                gaps.push_back((origin.from, origin.stamp, *gap));
            }
            Record::Connection(connection) => self.end(connection),
            _ => {}
        }
        self.timelines[1].record(record);
        self.verdict
            .iter_mut()
            .chain(&mut self.statistics)
            .for_each(|panel| panel.record(record));
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if self.commands > self.rows {
            self.timelines.swap(0, 1);
            self.timelines[1] = Timeline::new(self.style.extent);
            self.commands = 0;
        }
        self.timelines[1].flush(urgency)
    }
}
