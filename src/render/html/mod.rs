//! Draws the views as one self-contained HTML page, with a module for each section.
//!
//! The words come from the text renderer as [`Text`](super::text::kit::Text), in which controls are
//! already visible, and maud escapes all that it is given. Each section has a share of
//! [`document`]'s size, and shows as many of its rows as fit in that.

mod anchor;
mod charts;
mod connections;
mod document;
mod findings;
mod heartbeats;
mod markup;
mod messages;
mod sequence;
mod summary;
mod timelines;
mod topology;

use std::io;
use std::sync::Arc;

use self::charts::TimeAxis;
pub use self::document::SIGNATURE;
use self::document::Section;
use super::text::kit::Style;
use crate::filter::{Selection, TimeRange};
use crate::model::{Disclosure, Record, Sink, Summary, Transport, Urgency};
use crate::views::Extent;
use crate::views::connections::Connections;
use crate::views::findings::Findings;
use crate::views::heartbeats::Heartbeats;
use crate::views::messages::Examples;
use crate::views::sequence::CommandLog;
use crate::views::stats::Stats;
use crate::views::summary::Overview;
use crate::views::timeline::Timeline;
use crate::views::topology::Topology;
use crate::views::trends::Trends;

/// Collects the records for the page.
pub struct HtmlReport {
    style: Style,
    selection: Selection,
    disclosure: Disclosure,
    overview: Overview,
    findings: Findings,
    commands: CommandLog,
    trends: Trends,
    stats: Stats,
    topology: Topology,
    connections: Connections,
    heartbeats: Heartbeats,
    timeline: Timeline,
    messages: Examples,
}

impl HtmlReport {
    /// The records that it gets have passed `selection` and `range` already.
    pub fn new(
        style: Style,
        selection: Selection,
        range: Option<Arc<TimeRange>>,
        disclosure: Disclosure,
    ) -> Self {
        HtmlReport {
            selection,
            disclosure,
            overview: Overview::default(),
            findings: Findings::new(Extent::Complete),
            commands: CommandLog::default(),
            trends: Trends::new(range),
            stats: Stats::default(),
            topology: Topology::default(),
            connections: Connections::of_best(connections::MOST_ROWS),
            heartbeats: Heartbeats::of_best(heartbeats::MOST_ROWS),
            timeline: Timeline::of_best(timelines::MOST_CHANNELS),
            messages: Examples::new(style.bodies),
            // The page does not depend on the terminal, and `--full` would lift its limits.
            style: Style {
                width: document::TEXT_COLUMNS,
                height: None,
                colour: true,
                ascii: false,
                extent: Extent::Complete,
                ..style
            },
        }
    }

    /// Returns the page. It is called after the summary has been recorded.
    pub fn draw(&self, summary: &Summary) -> io::Result<String> {
        let style = &self.style;
        let findings = findings::draw(&self.findings, &self.commands, style)?;
        let axis = TimeAxis::new(summary, &style.clock, &findings.marks);
        let axis = axis.as_ref();
        let sections = [
            findings.section,
            summary::unjudged(summary, style),
            axis.and_then(|axis| charts::draw(&self.trends, &self.stats, axis)),
            heartbeats::draw(&self.heartbeats, axis, style),
            topology::draw(&self.topology, style),
            connections::draw(&self.connections, style),
            timelines::draw(&self.timeline, style),
            messages::draw(&self.messages, style),
        ];
        let sections: Vec<Section> = sections.into_iter().flatten().collect();
        let title = summary::title(&self.overview, summary, style);
        let header = summary::header(self, summary);
        Ok(document::assemble(&title, &header, &sections))
    }
}

impl Sink for HtmlReport {
    fn record(&mut self, record: &Record<'_>) {
        self.overview.record(record);
        self.findings.record(record);
        self.commands.record(record);
        self.trends.record(record);
        self.stats.record(record);
        self.topology.record(record);
        self.connections.record(record);
        self.heartbeats.record(record);
        self.timeline.record(record);
        self.messages.record(record);
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.commands.unselected(record);
        self.trends.unselected(record);
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.commands.transport(event);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.findings.flush(urgency)?;
        self.commands.flush(urgency)
    }
}
