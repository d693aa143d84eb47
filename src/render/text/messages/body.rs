//! Draws a message's body: its label, and as much of its content as there is room for.

use std::ops::ControlFlow::{Break, Continue};

use super::body_lines::for_each_line;
use crate::content::Format;
use crate::limits;
use crate::model::{Body, Value};
use crate::render::text::kit::units::Size;
use crate::render::text::kit::{Ink, Page, Style, Text, text, value};
use crate::views::Extent;
use crate::views::messages::{BodyFormat, Content, Form, ShownBody};

/// The report shows this many bytes of text or JSON, and this many hex digits of anything else.
const BRIEF_BYTES: usize = 200;
const BRIEF_HEX_DIGITS: usize = 50;

/// Without `--full`, a cell holds at most this many bytes, in this many lines of text or of hex.
const CELL_BYTES: usize = 4096;
const CELL_LINES: usize = 60;
const CELL_HEX_LINES: usize = 16;

/// The bytes in one line of a hex dump. A table has room for the wide one only on a wide page.
const NARROW_HEX: usize = 8;
const WIDE_HEX: usize = 16;
const WIDE_PAGE: usize = 116;

/// In the TUI, each line counts as at least this many bytes, so that short lines are limited too.
const LEAST_LINE_COST: usize = 44;

/// As in "16 B, text", with a second line if part of the body is lacking.
pub fn label(body: &ShownBody<'_>) -> Text {
    let mut label = Size(body.size).text();
    if let Some(format) = body.format {
        label.put(", ").put(match format {
            BodyFormat::Decoded(Format::Json) => "JSON",
            BodyFormat::Decoded(Format::Xml) => "XML",
            BodyFormat::Decoded(format) => format.name(),
            BodyFormat::Text => "text",
            BodyFormat::Binary => "binary",
        });
    }
    if body.missing > 0 {
        let missing = text!(Ink::Warning, "{} not captured", Size(body.missing));
        label.put("\n").append(&missing);
    } else if body.is_truncated {
        label.put("\n").paint(Ink::Warning, "cut by a limit");
    }
    label
}

/// Returns the content for a table's cell, below the reason if it could not be decoded.
pub fn cell(body: &ShownBody<'_>, style: &Style) -> Text {
    let Some(content) = &body.content else {
        return left_out();
    };
    let content = match style.extent {
        _ if content.bytes.is_empty() && body.is_whole() => Text::of(Ink::Dim, "empty"),
        Extent::Brief => on_one_line(content),
        extent if follows_the_table(body, extent) => Text::of(Ink::Dim, "follows the table"),
        Extent::Complete | Extent::Full => on_several_lines(content, style),
    };
    Text::join(error(body).into_iter().chain([content]), "\n")
}

/// Returns whether a body is to be shown whole, and is too large for a cell.
pub fn follows_the_table(body: &ShownBody<'_>, extent: Extent) -> bool {
    let is_large = |content: &Content<'_>| content.bytes.len() > limits::BODY_IN_A_CELL;
    extent == Extent::Full && body.content.as_ref().is_some_and(is_large)
}

/// Draws every line of a body straight to the page.
pub fn draw_all(body: &ShownBody<'_>, page: &mut Page) {
    if let Some(content) = &body.content {
        // It stops early only if the page is broken, and the page keeps that error.
        let _stopped = for_each_line(content, WIDE_HEX, &mut |line| {
            page.line(line);
            if page.is_broken() {
                Break(())
            } else {
                Continue(())
            }
        });
    }
}

/// Returns a body's label, and lines for about `room` bytes of its content, for the TUI.
pub fn lines(body: &Body<'_>, style: &Style, room: usize) -> (Text, Vec<Text>) {
    ShownBody::of_body(body, style.extent, style.bodies, |body| {
        (label(body), lines_within(body, room))
    })
}

fn lines_within(body: &ShownBody<'_>, mut room: usize) -> Vec<Text> {
    let Some(content) = &body.content else {
        return vec![left_out()];
    };
    let mut lines = Vec::from_iter(error(body));
    let flow = for_each_line(content, NARROW_HEX, &mut |line| {
        lines.push(line.clip(room));
        room = room.saturating_sub(line.size().max(LEAST_LINE_COST));
        if room == 0 { Break(()) } else { Continue(()) }
    });
    if flow.is_break() {
        // `s` is the TUI's key for saving a body.
        lines.push(Text::of(Ink::Dim, "… s saves all of it"));
    }
    lines
}

pub fn left_out() -> Text {
    Text::of(Ink::Dim, "left out by --no-body")
}

pub fn error(body: &ShownBody<'_>) -> Option<Text> {
    body.error
        .as_ref()
        .map(|error| Text::of(Ink::Warning, error))
}

/// Returns the start of the content, for the report.
fn on_one_line(content: &Content<'_>) -> Text {
    let mut line = Text::default();
    match content.form {
        Form::Binary => value::inline(&mut line, Value::Bytes(&content.bytes), BRIEF_HEX_DIGITS),
        Form::Text => {
            line.wire_up_to(&content.bytes, BRIEF_BYTES);
        }
        Form::Json | Form::Xml => {
            let lines = content.bytes.split(|&byte| byte == b'\n');
            let unindented: Vec<_> = lines.map(<[u8]>::trim_ascii).collect();
            line.wire_up_to(&unindented.join(&b' '), BRIEF_BYTES);
        }
    }
    line
}

/// Returns as many lines of the content as a cell may hold, and a note if there are more.
fn on_several_lines(content: &Content<'_>, style: &Style) -> Text {
    let mut lines_left = style.extent.room(match content.form {
        Form::Binary => CELL_HEX_LINES,
        Form::Text | Form::Json | Form::Xml => CELL_LINES,
    });
    let hex_width = if style.width >= WIDE_PAGE {
        WIDE_HEX
    } else {
        NARROW_HEX
    };

    // Indentation and marks make most bodies about twice as large.
    let mut cell = Text::with_capacity(2 * content.bytes.len().min(CELL_BYTES));
    let flow = for_each_line(content, hex_width, &mut |line| {
        let room = style.extent.room(CELL_BYTES).saturating_sub(cell.size());
        if lines_left == 0 || room == 0 {
            return Break(());
        }
        lines_left -= 1;
        // No line is wider than its size, which costs less to find out.
        if line.size() > room && line.width() > room {
            cell.separate("\n").append(&line.clip(room));
            return Break(());
        }
        cell.separate("\n").append(line);
        Continue(())
    });
    if flow.is_break() {
        let size = Size(content.bytes.len() as u64);
        cell.put("\n")
            .append(&text!(Ink::Dim, "… all {size} with --full"));
    }
    cell
}
