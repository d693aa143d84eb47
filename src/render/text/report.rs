//! The report, which is shown when no view is named: the most important part of six views, in
//! about 100 lines.

use super::Panel;
use super::kit::{Page, Style};
use super::summary::{draw_unjudged_after_findings, repeat_verdict};
use crate::model::{Record, Sink, View, Wants};
use crate::views::Extent;
use crate::views::connections::Connections;
use crate::views::findings::Findings;
use crate::views::heartbeats::Heartbeats;
use crate::views::messages::Samples;
use crate::views::summary::Overview;
use crate::views::timeline::Timeline;

/// The most lines that each section may take. The summary takes about 16 more, so the whole
/// report stays within about 150.
pub mod max_lines {
    pub const FINDINGS: usize = 38;
    pub const CONNECTIONS: usize = 22;
    pub const MESSAGES: usize = 32;
    pub const TIMELINE: usize = 30;
    pub const HEARTBEATS: usize = 15;
}

/// The report's sections.
///
/// Each section is a field of its own, and not one of a list of panels, so that the frequent
/// records go straight to the sections that want them.
pub struct Report {
    overview: Overview,
    findings: Findings,
    connections: Connections,
    messages: Samples,
    timeline: Timeline,
    heartbeats: Heartbeats,
}

impl Report {
    /// The views of which the report shows a part.
    pub const VIEWS: [View; 6] = [
        View::Summary,
        View::Findings,
        View::Connections,
        View::Messages,
        View::Timeline,
        View::Heartbeats,
    ];

    pub fn new(style: &Style) -> Self {
        let style = &Style {
            extent: Extent::Brief,
            ..style.clone()
        };
        Report {
            overview: Overview::default(),
            findings: Findings::new(style.extent),
            connections: Connections::new(style.extent),
            messages: Samples::new(style.bodies),
            timeline: Timeline::new(style.extent),
            heartbeats: Heartbeats::new(style.extent),
        }
    }

    /// Passes on any record other than a command, a message or a settlement.
    #[cold]
    fn rare_record(&mut self, record: &Record<'_>) {
        self.overview.record(record);
        self.findings.record(record);
        self.connections.record(record);
        self.timeline.record(record);
        self.heartbeats.record(record);
    }
}

impl Sink for Report {
    fn wants(&self) -> Wants {
        Wants::Essentials
    }

    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Command(origin, command, notes) => {
                self.timeline.command(origin, command, notes)
            }
            Record::Message(origin, message, notes) => {
                self.messages.message(origin.as_ref(), message, notes);
                if let Some(origin) = origin {
                    self.timeline.message(origin, message, notes);
                    self.connections
                        .workloads
                        .message(origin.connection.number, message, notes);
                }
            }
            Record::Settlement(origin, settlement) => {
                self.overview.rejections.add(origin, settlement)
            }
            _ => self.rare_record(record),
        }
    }
}

impl Panel for Report {
    fn draw(&self, page: &mut Page) {
        page.style.extent = Extent::Brief;
        let sections: [&dyn Panel; 4] = [
            &self.connections,
            &self.messages,
            &self.timeline,
            &self.heartbeats,
        ];
        let top = page.height();
        self.overview.draw(page);
        page.gap();
        self.findings.draw(page);
        page.gap();
        draw_unjudged_after_findings(&self.overview, page);
        for section in sections {
            page.gap();
            section.draw(page);
        }
        // The verdict at the top may have scrolled out of sight by now.
        let report_height = page.height() - top;
        if let Some(terminal_height) = page.style.height
            && report_height >= terminal_height
        {
            page.gap();
            repeat_verdict(&self.overview, page);
        }
    }
}
