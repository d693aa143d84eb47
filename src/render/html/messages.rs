//! Draws the chosen messages, each as a table of its Envelope, properties and body that unfolds.

use std::ops::ControlFlow::{Break, Continue};

use maud::{Markup, html};

use super::anchor::Anchor;
use super::document::{Section, fit, max_bytes};
use super::markup::note;
use crate::model::Count;
use crate::render::text::kit::{Style, describe};
use crate::render::text::messages::body;
use crate::render::text::messages::body_lines::for_each_line;
use crate::render::text::messages::sheet::{self, LEFT_OUT, ValueCells};
use crate::views::messages::{Example, Examples};

/// This many messages are listed at first. The reader can unfold the rest.
const LISTED: usize = 12;
const BODY_LINES: usize = 120;
/// The bytes in one line of a hex dump.
const HEX_WIDTH: usize = 16;

pub fn draw(view: &Examples, style: &Style) -> Option<Section> {
    let (_, body) = fit(max_bytes::MESSAGES, view.kept.len(), |count| {
        let (first, rest) = view.kept[..count].split_at(count.min(LISTED));
        html! {
            @if (count as u64) < view.total {
                (note(html! {
                    (count) " of " (Count(view.total)) " are shown: the first few, the first on each route, "
                    "and some that findings point at. -Y chooses others, and --show messages has all."
                }))
            }
            @for example in first { (message(example, style)) }
            @if !rest.is_empty() {
                details.more {
                    summary { (rest.len()) " more" }
                    @for example in rest { (message(example, style)) }
                }
            }
        }
    });
    (view.total > 0).then_some(Section {
        title: "Messages",
        body,
    })
}

fn message(example: &Example, style: &Style) -> Markup {
    let sheet = &example.sheet;
    let seen = sheet.heading.seen.as_ref();
    let mut cells = ValueCells::new(style);
    html! {
        details.fold id=[seen.map(|(_, stamp)| Anchor::Packet(stamp.packet))] {
            summary {
                span.route { (describe::route(example.route.as_route())) }
                span.spaced { (sheet::title(&sheet.heading, &style.clock)) }
            }
            table.sheet {
                colgroup { col; col; }
                @for rows in sheet.rows.chunk_by(|a, b| a.section == b.section) {
                    tbody {
                        tr { th colspan="2" scope="rowgroup" { (rows[0].section) } }
                        @for row in rows {
                            tr { td { (sheet::name(row, style.extent)) } td { (cells.value(row)) } }
                        }
                    }
                }
                @if let Some((_, left_out)) = cells.left_out_note(sheet) {
                    tbody { tr { td { (LEFT_OUT) } td { (left_out) } } }
                }
                tbody {
                    tr { th colspan="2" scope="rowgroup" { "Body" } }
                    tr { td { (body::label(&example.body)) } td { (content(example, style)) } }
                }
            }
        }
    }
}

fn content(example: &Example, style: &Style) -> Markup {
    let Some(content) = example
        .body
        .content
        .as_ref()
        .filter(|it| !it.bytes.is_empty())
    else {
        return html! { (body::cell(&example.body, style)) };
    };
    let mut lines = Vec::from_iter(body::error(&example.body));
    let flow = for_each_line(content, HEX_WIDTH, &mut |line| {
        if lines.len() == BODY_LINES {
            return Break(());
        }
        lines.push(line.clone());
        Continue(())
    });
    html! {
        @for line in lines { (line) "\n" }
        @if flow.is_break() || example.is_body_cut {
            span.dim { "… the rest with --show messages --full" }
        }
    }
}
