//! Draws the tables of `--group-by`: the counts for each value, and then its waits.

use super::{distribution_cells, distribution_columns, latency_name, number};
use crate::limits::GROUPED_VALUES;
use crate::model::Span;
use crate::render::text::Panel;
use crate::render::text::kit::units::{Count, Counted, Size};
use crate::render::text::kit::{Column, Grid, Ink, Page, Text, describe, text};
use crate::views::Extent;
use crate::views::stats::{Breakdown, Share, SharedValue};
use crate::views::tally::Activity;

/// The tables list this many values, unless the extent is full.
const VALUE_ROWS: usize = 25;

/// Those that stay empty are not drawn.
const COUNT_COLUMNS: [(Activity, Column); 9] = [
    (Activity::Published, Column::right("Published")),
    (Activity::Confirmed, Column::right("Confirmed").spare(1)),
    (Activity::Refused, Column::right("Refused").spare(5)),
    (Activity::Stored, Column::right("Stored")),
    (Activity::Returned, Column::right("Returned").spare(4)),
    (Activity::Delivered, Column::right("Delivered")),
    (Activity::Redelivered, Column::right("Redelivered").spare(2)),
    (Activity::Acked, Column::right("Acked").spare(3)),
    (Activity::Rejected, Column::right("Rejected").spare(6)),
];

impl Panel for Breakdown {
    fn draw(&self, page: &mut Page) {
        let field = Text::from_wire(&self.field.text);
        let (mut shares, rest): (Vec<_>, Vec<_>) = self
            .ranking()
            .into_iter()
            .partition(|share| share.has_value());
        let values = shares.len();
        if values == 0 && !self.has_too_many_values() {
            let remark = Text::join(["no message or settlement has".into(), field], " ");
            return page.heading("Groups", &remark);
        }
        shares.truncate(page.style.extent.room(VALUE_ROWS));
        let mut remarks = vec![Text::join(["by".into(), field], " ")];
        if shares.len() < values {
            remarks.push(text!(
                "{} of {}; --full lists more",
                shares.len(),
                Counted(values as u64, "value")
            ));
        }
        shares.extend(rest);

        let counts = counts_grid(&shares, page.style.extent);
        let dropped_columns = counts.dropped(page.style.width).join(", ");
        if !dropped_columns.is_empty() {
            remarks.push(text!("a wider terminal adds {dropped_columns}"));
        }
        page.heading("Groups", &Text::join(remarks, "; "));
        page.grid(&counts);
        if self.has_too_many_values() {
            let limit = Count(GROUPED_VALUES as u64);
            page.note(&text!(
                "Only the first {limit} values to appear are counted each on its own."
            ));
        }
        if self.stray_settlements > 0 {
            let settlements = Counted(self.stray_settlements, "settlement");
            page.note(&text!(
                "Left out: {settlements} of messages that waited too long."
            ));
        }

        let waits = waits_grid(&shares, page.style.extent);
        if !waits.is_empty() {
            page.heading("Latency by group", &"percentiles within 1%".into());
            page.grid(&waits);
        }
    }
}

fn counts_grid(shares: &[&Share], extent: Extent) -> Grid {
    let mut columns = vec![Column::left("Value")];
    columns.extend(COUNT_COLUMNS.map(|(_, column)| column));
    columns.push(Column::right("Bytes moved").spare(0));
    let mut grid = Grid::new(&columns);
    for share in shares {
        let mut cells = vec![label(share, extent)];
        cells.extend(
            COUNT_COLUMNS.map(|(activity, _)| match share.counts[activity] {
                0 => Text::default(),
                count => number(count),
            }),
        );
        if share.messages > 0 {
            cells.push(text!("{}", Size(share.counts.body_bytes)));
        }
        grid.row(cells);
    }
    grid
}

fn waits_grid(shares: &[&Share], extent: Extent) -> Grid {
    let columns = [
        &[Column::left("Value")],
        &distribution_columns("Between")[..],
    ]
    .concat();
    let mut grid = Grid::new(&columns);
    for share in shares {
        // Only the first of a value's rows names it.
        let mut label = Some(label(share, extent));
        for (&latency, waits) in &share.waits {
            let span = |nanos| text!("{}", Span(nanos as i64));
            let cells = distribution_cells(latency_name(latency).into(), waits, span);
            grid.row([label.take().unwrap_or_default()].into_iter().chain(cells));
        }
    }
    grid
}

fn label(share: &Share, extent: Extent) -> Text {
    let from_wire = |bytes| Text::build(|text| text.wire_up_to(bytes, extent.room(describe::NAME)));
    match &share.value {
        SharedValue::Text(text) if text.is_empty() => Text::of(Ink::Dim, "(empty)"),
        SharedValue::Text(text) => from_wire(&text[..]),
        SharedValue::Json(json) => from_wire(json.as_bytes()),
        SharedValue::Absent => Text::of(Ink::Dim, "(none)"),
        SharedValue::Others => Text::of(Ink::Dim, "(other values)"),
    }
}
