//! Draws what a capture could not show, and how to have it judged.

use super::kit::{Ink, Page, Text, text};
use crate::model::Summary;
use crate::views::summary::next_steps;

/// Beside findings, the list of what was not judged is cut after this many lines.
const BRIEF_HEIGHT: usize = 2;
/// Otherwise, each paragraph is cut after this many.
const PARAGRAPH_HEIGHT: usize = 4;

const NOT_JUDGED: &str = "  Not judged  ";
const TO_JUDGE: &str = "  To judge    ";

pub fn draw(summary: &Summary, page: &mut Page) {
    let height = page.style.extent.room(PARAGRAPH_HEIGHT);
    let mut label = NOT_JUDGED;
    for unjudged in &summary.unjudged {
        page.paragraph_within(height, lead(&mut label), &text!("{}", unjudged.what));
    }

    let mut label = TO_JUDGE;
    for step in next_steps(summary) {
        page.paragraph_within(height, lead(&mut label), &text!("{}", step.advice));
        for command in step.commands {
            // A command is never wrapped, so that it can be copied.
            let command = command.replace("amqp-inspect CAPTURE", page.style.input.command());
            page.line(lead(&mut label).append(&Text::of(Ink::Accent, command)));
        }
    }
}

/// Draws only what was not judged, for a report whose findings matter more.
pub fn draw_briefly(summary: &Summary, page: &mut Page) {
    if summary.unjudged.is_empty() {
        return;
    }
    let subjects = summary
        .unjudged
        .iter()
        .map(|unjudged| text!("{}", unjudged.what));
    let lead = Text::of(Ink::Dim, "◐ Not judged  ");
    let indent = Text::build(|text| text.spaces(lead.width()));
    page.paragraph_within(BRIEF_HEIGHT, lead, &Text::join(subjects, "; "));
    page.paragraph(
        indent,
        &Text::of(Ink::Dim, "--show summary says what would show it."),
    );
}

/// Returns the label the first time, and as many spaces after that.
fn lead(label: &mut &'static str) -> Text {
    let mut lead = Text::of(Ink::Dim, std::mem::take(label));
    lead.pad_to(NOT_JUDGED.len());
    lead
}
