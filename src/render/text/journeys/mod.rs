//! Draws the journeys view: a tree for each message, and then a table of the RPC calls.

mod calls;
mod journey;

use super::Panel;
use super::kit::units::{Count, Counted};
use super::kit::{Page, Style, Text, text};
use crate::model::Span;
use crate::views::journeys::{Journeys, name_room};

const TIME_DECIMALS: usize = 3;
/// A tenth of a millisecond, in nanoseconds.
const TENTH: i64 = 100_000;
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
        page.each(self.rows(), |page, row| journey::draw(page, &row));
        if self.is_approximate {
            let note =
                "≈ Some messages waited too long for their match, so their journeys are in parts.";
            page.note(&note.into());
        }
        calls::draw(page, &self.calls);
    }
}

/// Formats a span to a tenth of a millisecond. It keeps to that unit for longer than a [`Span`]
/// itself does, because a reader compares these times with each other.
fn duration(span: Span) -> Text {
    let tenths = span.0.saturating_add(TENTH / 2) / TENTH;
    if span == Span::ZERO || (1..MOST_TENTHS).contains(&tenths) {
        text!("{}.{} ms", Count(tenths as u64 / 10), tenths % 10)
    } else {
        text!("{span}")
    }
}

/// Formats a message id, a queue's name or a reply address.
fn name(name: &[u8], style: &Style) -> Text {
    Text::build(|text| text.wire_up_to(name, name_room(style.extent)))
}
