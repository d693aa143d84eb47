//! Lays out a timeline's rows in columns: packet, time, delta, direction, command and remarks.

use super::step;
use crate::model::Stamp;
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Ink, Page, Text, describe, text};
use crate::render::text::{connections, findings};
use crate::views::ChannelLabel;
use crate::views::Extent;
use crate::views::timeline::{Annotation, AnnotationKind, Row, StepRow};

const PACKET_WIDTH: usize = 6;
const DELTA_WIDTH: usize = 9;
/// The width of a step's arrow and the space after it.
const ARROW_WIDTH: usize = 3;
/// Remarks start this far after the commands do, if that leaves them [`USUAL_REMARKS_WIDTH`].
const COMMAND_WIDTH: usize = 58;
const USUAL_REMARKS_WIDTH: usize = 36;
/// The least space between a command and its remarks.
const GAP: usize = 2;
/// Text is never wrapped more narrowly than this.
const LEAST_WRAP_WIDTH: usize = 8;
/// In the report, a command or an annotation is cut after this many lines, and remarks after one.
const BRIEF_HEIGHT: usize = 2;
const BRIEF_REMARKS_HEIGHT: usize = 1;
const TIME_DECIMALS: usize = 3;

/// Draws the rows of a timeline one after the other, and keeps their columns aligned.
#[derive(Default)]
pub struct Sheet {
    /// The column in which the current channel's commands start. It is 0 before the first title.
    command_column: usize,
}

impl Sheet {
    pub fn draw(&mut self, page: &mut Page, row: &Row) {
        match row {
            Row::Title {
                channel,
                first_step,
            } => self.draw_title(page, channel, *first_step),
            Row::Step(step) => draw_step(page, step),
            Row::Omitted(commands) => {
                let omitted = text!(Ink::Dim, "⋮ {}", Counted(*commands, "command"));
                self.draw_aside(page, &omitted);
            }
            Row::Annotation(annotation) => self.draw_aside(page, &annotation_text(annotation)),
        }
    }

    /// Draws the titles of the columns, with the channel's name above its commands.
    fn draw_title(&mut self, page: &mut Page, channel: &ChannelLabel, first_step: Stamp) {
        let is_first = self.command_column == 0;
        if !is_first && page.style.extent > Extent::Brief {
            page.gap();
        }

        let time_width = page.style.clock.elapsed(first_step, TIME_DECIMALS).width();
        let mut line = text!(
            Ink::Dim,
            "{:>PACKET_WIDTH$} {:>time_width$} {:>DELTA_WIDTH$}     ",
            "Pkt",
            "Time",
            "Delta"
        );
        self.command_column = line.width();
        line.append(&describe::channel_as_title(channel).in_ink(Ink::Strong));
        page.clipped(&line);
    }

    /// Draws a line that is no step, starting under the steps' arrows.
    fn draw_aside(&self, page: &mut Page, text: &Text) {
        let indent = self.command_column.saturating_sub(ARROW_WIDTH);
        draw_wrapped(page, spaces(indent), text, BRIEF_HEIGHT);
    }
}

pub fn annotation_text(annotation: &Annotation) -> Text {
    match &annotation.kind {
        AnnotationKind::StartMayBeMissing => Text::of(Ink::Dim, "⋮ any earlier commands"),
        AnnotationKind::Finding(finding) => {
            let summary = text!("{}", finding.summary);
            Text::join([findings::title(finding), summary], "  ")
        }
        AnnotationKind::AbruptEnd { close, idle } => {
            let mut text = connections::close(*close);
            text.put(" in pkt ").number(annotation.packet);
            if let Some(idle) = idle {
                text.show(format_args!(", {idle} later"));
            }
            text
        }
    }
}

/// Draws a step, with its remarks beside the command if there is room, and else under it.
fn draw_step(page: &mut Page, step: &StepRow) {
    let lead = leading_columns(page, step);
    let mut command = step::command(step);
    let remarks = step::remarks(step);
    if remarks.is_empty() {
        draw_wrapped(page, lead, &command, BRIEF_HEIGHT);
        return;
    }

    // The remarks line up in one column, and only long ones start further left.
    let room = page.style.width.saturating_sub(lead.width());
    let usual_offset = room
        .saturating_sub(USUAL_REMARKS_WIDTH)
        .max(room / 2)
        .min(COMMAND_WIDTH);
    let offset = usual_offset.min(room.saturating_sub(remarks.width()));

    if command.width() + GAP + remarks.width() <= room {
        command.spaces(GAP).pad_to(offset).append(&remarks);
        draw_wrapped(page, lead, &command, BRIEF_HEIGHT);
    } else {
        let indent = lead.width() + offset.max(GAP);
        draw_wrapped(page, lead, &command, BRIEF_HEIGHT);
        draw_wrapped(page, spaces(indent), &remarks, BRIEF_REMARKS_HEIGHT);
    }
}

/// Returns all that comes before a step's command: its packet, time, delta and direction.
fn leading_columns(page: &Page, step: &StepRow) -> Text {
    let time = page.style.clock.elapsed(step.first, TIME_DECIMALS);
    let mut place = Text::default();
    place.number_in(PACKET_WIDTH, step.first.packet);
    place.put(" ").append(&time);

    let delta = step::delta(step);
    let mut lead = place.in_ink(Ink::Dim);
    lead.spaces((DELTA_WIDTH + 1).saturating_sub(delta.width()));
    lead.append(&delta).put(" ");
    lead.append(&step::direction(step)).put(" ");
    lead
}

/// Draws wrapped text that starts after `lead`. In the report it is cut after `brief_height` lines.
fn draw_wrapped(page: &mut Page, mut lead: Text, text: &Text, brief_height: usize) {
    let indent = lead.width();
    let room = page.style.width.saturating_sub(indent);
    let height = if page.style.extent == Extent::Brief {
        brief_height
    } else {
        usize::MAX
    };
    for line in text.wrap_within(room.max(LEAST_WRAP_WIDTH), height) {
        page.line(lead.append(&line));
        lead = spaces(indent);
    }
}

fn spaces(count: usize) -> Text {
    Text::build(|text| text.spaces(count))
}
