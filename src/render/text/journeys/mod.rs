//! Draws the journeys view: a tree for each message, and then a table of the RPC calls.

mod calls;
mod journey;

use super::Panel;
use super::kit::units::{self, Count, Counted};
use super::kit::{Page, Style, Text, text};
use crate::model::Span;
use crate::views::Extent;
use crate::views::journeys::{Journeys, name_room};

/// The report shows this many journeys.
const BRIEF_JOURNEYS: usize = 10;
const TIME_DECIMALS: usize = 3;
/// A tenth of a millisecond, in nanoseconds.
const TENTH_OF_A_MILLISECOND: i64 = 100_000;
/// Durations below ten seconds are shown in tenths of a millisecond.
const MOST_TENTHS: i64 = 100_000;

impl Panel for Journeys {
    fn draw(&self, page: &mut Page) {
        let is_empty = self.rows().next().is_none();
        let remark = match self.publishes() {
            0 if is_empty && self.is_narrowed => "none is selected".into(),
            0 if is_empty => "no messages on their way".into(),
            0 => "+ is the time since a journey's first line".into(),
            count => text!(
                "{} published; + is the time since a journey's first line",
                Counted(count, "message")
            ),
        };
        page.heading("Journeys", &remark);
        let is_brief = self.extent == Extent::Brief;
        let mut rows = self.rows();
        let room = if is_brief { BRIEF_JOURNEYS } else { usize::MAX };
        page.each(rows.by_ref().take(room), |page, row| {
            journey::draw(page, &row)
        });
        if let more @ 1.. = rows.count() as u64 {
            page.note(&text!(
                "{} more; --show journeys lists them all.",
                Count(more)
            ));
        }
        if self.is_approximate {
            let note =
                "≈ Some messages waited too long for their match, so their journeys are in parts.";
            page.note(&note.into());
        }
        if !is_brief {
            calls::draw(page, &self.calls);
        }
    }
}

/// Formats a span to a tenth of a millisecond. It keeps to that unit for longer than a [`Span`]
/// itself does, because a reader compares these times with each other.
fn duration(span: Span) -> Text {
    let tenths = span.0.saturating_add(TENTH_OF_A_MILLISECOND / 2) / TENTH_OF_A_MILLISECOND;
    if span == Span::ZERO || (1..MOST_TENTHS).contains(&tenths) {
        let tenths = tenths as u64;
        Text::build(|text| {
            units::count(text, tenths / 10)
                .put(".")
                .number(tenths % 10)
                .put(" ms")
        })
    } else {
        text!("{span}")
    }
}

/// Formats a message id, a queue's name or a reply address.
fn name(name: &[u8], style: &Style) -> Text {
    Text::from_wire_up_to(name, name_room(style.extent))
}
