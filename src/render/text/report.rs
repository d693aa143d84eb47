//! What is shown when no view is named: the most telling part of six, in about 100 lines.

use super::Panel;
use super::findings::Findings;
use super::kit::{Extent, Page, Style};
use super::messages::Samples;
use super::summary::Verdict;
use crate::model::{Message, MessageNotes, Origin, Record, Sink, View};
use crate::views::connections::Connections;
use crate::views::heartbeats::Heartbeats;
use crate::views::timeline::Timeline;

/// The lines that each section may take. With the verdict's 16 at most, they add up to less than 150.
pub mod budget {
    pub const FINDINGS: usize = 38;
    pub const CONNECTIONS: usize = 16;
    pub const MESSAGES: usize = 32;
    pub const TIMELINE: usize = 30;
    pub const HEARTBEATS: usize = 15;
}

/// Its sections are named one by one, so that a record which none of them wants costs next to nothing.
pub struct Report {
    verdict: Verdict,
    findings: Findings,
    connections: Connections,
    messages: Samples,
    timeline: Timeline,
    heartbeats: Heartbeats,
}

impl Report {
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
            verdict: Verdict::default(),
            findings: Findings::new(style),
            connections: Connections::new(style.extent),
            messages: Samples::new(style),
            timeline: Timeline::new(style.extent),
            heartbeats: Heartbeats::new(style.extent),
        }
    }
}

impl Sink for Report {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Command(origin, command, notes) => {
                self.timeline.command(origin, command, notes)
            }
            Record::Message(origin, message, notes) => {
                self.message(origin.as_ref(), message, notes)
            }
            Record::Settlement(..) => {}
            _ => self.rare(record),
        }
    }
}

impl Report {
    fn message(
        &mut self,
        origin: Option<&Origin<'_>>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) {
        self.messages.message(origin, message, notes);
        if let Some(origin) = origin {
            self.timeline.message(origin, message, notes);
        }
    }

    fn rare(&mut self, record: &Record<'_>) {
        self.verdict.record(record);
        self.findings.record(record);
        self.connections.record(record);
        self.timeline.record(record);
        self.heartbeats.record(record);
    }
}

impl Panel for Report {
    fn draw(&self, page: &mut Page) {
        page.style.extent = Extent::Brief;
        let sections: [&dyn Panel; 6] = [
            &self.verdict,
            &self.findings,
            &self.connections,
            &self.messages,
            &self.timeline,
            &self.heartbeats,
        ];
        let top = page.height();
        for section in sections {
            page.gap();
            section.draw(page);
        }
        if page
            .style
            .height
            .is_some_and(|height| page.height() - top >= height)
        {
            page.gap();
            self.verdict.repeat(page);
        }
    }
}
