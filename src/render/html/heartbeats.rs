//! Draws each connection's heartbeats and silences on the time axis, and the table of their
//! figures.

use std::cmp::Reverse;
use std::fmt::Write;

use maud::{Markup, html};

use super::anchor::Anchor;
use super::charts::{TimeAxis, WIDTH};
use super::document::{Section, fit, max_bytes};
use super::markup::{RowDetails, connection_link, note, remark, table_with};
use crate::model::{Count, Mark, Side, Span};
use crate::render::text::heartbeats::{self, COLUMNS, LEGEND};
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Grid, Style};
use crate::views::heartbeats::{Chart, HeartbeatRow, Heartbeats};

pub const MOST_ROWS: usize = 200;
/// This many connections are shown at first. The reader can unfold the rest.
const UNFOLDED: usize = 8;
/// This many of a connection's gaps are put into words.
const LISTED_GAPS: usize = 4;
/// The height of one side's strip, in pixels.
const STRIP_HEIGHT: usize = 16;
/// A stretch is at least this wide, so that a short connection does not vanish.
const LEAST_WIDTH: f64 = 2.0;

pub fn draw(view: &Heartbeats, axis: Option<&TimeAxis>, style: &Style) -> Option<Section> {
    let (axis, total) = (axis?, view.roster.total);
    let kept = view.roster.rows_for_the_report().filter(|&kept| kept > 0)?;
    let (_, body) = fit(max_bytes::HEARTBEATS, kept, |count| {
        // The best rows are in memory, so reading them cannot fail.
        let mut rows: Vec<_> = view.roster.rows(count).flatten().collect();
        rows.sort_by_key(|row| Reverse(!row.gaps.is_empty()));
        let (first, rest) = rows.split_at(rows.len().min(UNFOLDED));
        html! {
            @if (count as u64) < total {
                (note(html! {
                    (Count(count as u64)) " of " (Count(total)) " connections are shown: those with gaps, "
                    "and then the longest. --show heartbeats has all."
                }))
            }
            (legend())
            (draw_rows(first, axis, style))
            (remark(&heartbeats::remark(view)))
            @if !rest.is_empty() {
                details.more {
                    summary { (Counted(rest.len() as u64, "more connection")) }
                    (draw_rows(rest, axis, style))
                }
            }
        }
    });
    Some(Section {
        title: "Heartbeats",
        body,
    })
}

fn draw_rows(rows: &[HeartbeatRow], axis: &TimeAxis, style: &Style) -> Markup {
    let mut grid = Grid::new(&COLUMNS);
    for row in rows {
        grid.row(heartbeats::cells(row));
    }
    let details = |index: usize| RowDetails {
        link: Some(Anchor::Connection(rows[index].connection.connection)),
        ..RowDetails::default()
    };
    html! {
        (axis.around(html! { @for row in rows { (strips(row, axis, style)) } }))
        (table_with(&grid, details))
    }
}

fn strips(row: &HeartbeatRow, axis: &TimeAxis, style: &Style) -> Markup {
    let Some(chart) = &row.chart else {
        return html! {};
    };
    let height = 2 * STRIP_HEIGHT;
    html! {
        figure.chart id=(Anchor::Heartbeats(row.connection.connection)) {
            figcaption {
                (connection_link(&row.connection))
                span.dim { "timeout " (heartbeats::timeout(row.timeout)) }
            }
            @for gap in row.gaps.iter().take(LISTED_GAPS) {
                p.gap { span.dim { (style.clock.moment(gap.gap.since, 3)) } " " (heartbeats::silence(gap)) }
            }
            @if row.gaps.len() > LISTED_GAPS {
                p.gap.dim { "and " (Counted((row.gaps.len() - LISTED_GAPS) as u64, "more gap")) }
            }
            svg width="100%" height=(height) role="img" aria-label="What each side sent when" {
                @for side in Side::BOTH {
                    @let middle = side as usize * STRIP_HEIGHT + STRIP_HEIGHT / 2;
                    text.scale x="-8" y=(middle) { (side.noun()) }
                    @if row.sides[side].is_none() { text.tick x="50%" y=(middle + 4) { "not captured" } }
                }
                (axis.plot(height, html! {
                    @for side in Side::BOTH {
                        @if row.sides[side].is_some() { (strip(chart, side, axis)) }
                    }
                }))
            }

        }
    }
}

/// Draws a path for each kind of mark. A state is a stretch, and an event is a tick in its cell.
fn strip(chart: &Chart, side: Side, axis: &TimeAxis) -> Markup {
    let y = side as usize * STRIP_HEIGHT + STRIP_HEIGHT / 2;
    let time_of = |cell: f64| chart.started.time + Span::times(chart.cell_width, cell);
    let x_of = |cell: f64| axis.x(time_of(cell));
    let path_of = |wanted: Option<Mark>| {
        let mut path = String::new();
        let mut start = 0;
        for run in chart.cells[side].chunk_by(|a, b| a == b) {
            let cells = start..start + run.len();
            start = cells.end;
            let (left, right) = (x_of(cells.start as f64), x_of(cells.end as f64));
            if run[0] != wanted || left == right {
                continue;
            }
            if is_event(wanted) {
                for cell in cells {
                    write!(path, "M{:.1} {}v10", x_of(cell as f64 + 0.5), y - 5).ok();
                }
            } else {
                let width = (right - left).max(LEAST_WIDTH);
                write!(path, "M{:.1} {y}h{width:.1}", left.min(WIDTH - width)).ok();
            }
        }
        path
    };
    let mut kinds = LEGEND;
    kinds.sort_by_key(|&(mark, _)| mark);
    html! {
        @for (mark, meaning) in kinds {
            @let path = path_of(mark);
            @if !path.is_empty() { path class={ "mark-" (meaning) } d=(path) {} }
        }
    }
}

/// Returns whether a mark stands for a moment, such as a heartbeat or a reset, and not for a state.
fn is_event(mark: Option<Mark>) -> bool {
    matches!(
        mark,
        Some(Mark::Heartbeat | Mark::Retransmission | Mark::Fin | Mark::Reset)
    )
}

fn legend() -> Markup {
    html! {
        p.legend {
            @for (mark, meaning) in LEGEND {
                span {
                    svg width="16" height="12" aria-hidden="true" {
                        path class={ "mark-" (meaning) } d=(if is_event(mark) { "M11 1v10" } else { "M0 6h16" }) {}
                    }
                    (meaning)
                }
            }
        }
    }
}
