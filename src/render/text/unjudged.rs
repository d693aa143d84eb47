//! Draws what a capture could not show, and how to have it judged.

use super::kit::{Ink, Input, Page, Text, text};
use super::rerun;
use crate::model::Summary;
use crate::views::summary::next_steps;

/// Without `--full`, each paragraph is cut after this many lines.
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
            let command = for_input(command, &page.style.input);
            page.line(lead(&mut label).append(&command));
        }
    }
}

/// Puts this run's input into a suggested command.
pub fn for_input(command: &str, input: &Input) -> Text {
    match command.strip_prefix("amqp-inspect CAPTURE ") {
        Some(flags) => rerun::with_flags(input, flags),
        None => Text::of(Ink::Accent, command),
    }
}

/// Draws only what was not judged, for a report whose findings matter more.
pub fn draw_briefly(summary: &Summary, page: &mut Page) {
    let Some((first, others)) = summary.unjudged.split_first() else {
        return;
    };
    let subjects = match others.len() {
        0 => text!("{}", first.what),
        more => text!("{}; and {more} more", first.what),
    };
    let lead = Text::of(Ink::Dim, "◐ Not judged  ");
    let indent = Text::build(|text| text.spaces(lead.width()));
    page.paragraph(lead, &subjects);
    page.paragraph(
        indent,
        &Text::of(Ink::Dim, "--show summary says how to find out."),
    );
}

/// Returns the label the first time, and as many spaces after that.
fn lead(label: &mut &'static str) -> Text {
    let mut lead = Text::of(Ink::Dim, std::mem::take(label));
    lead.pad_to(NOT_JUDGED.len());
    lead
}
