//! Draws the tables of `--group-by`: the counts for each value, and then its waits.

use super::{distribution_cells, distribution_columns, latency_name, number};
use crate::limits::GROUPED_VALUES;
use crate::model::Span;
use crate::render::text::Panel;
use crate::render::text::kit::units::{Count, Counted, Size};
use crate::render::text::kit::value::quoted;
use crate::render::text::kit::{Column, Grid, Ink, Page, Text, describe, text};
use crate::views::Extent;
use crate::views::stats::{Breakdown, Group, GroupValue};
use crate::views::tally::Activity;

/// The tables list this many values, unless the extent is full.
const VALUE_ROWS: usize = 25;

/// The columns of counts. Those that stay empty are not drawn.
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
        let (mut groups, rest): (Vec<_>, Vec<_>) = self
            .ranking()
            .into_iter()
            .partition(|group| group.has_value());
        let values = groups.len();
        if values == 0 && !self.has_too_many_values() {
            let lack = if self.is_narrowed {
                "no selected message or settlement has"
            } else {
                "no message or settlement has"
            };
            let remark = Text::join([lack.into(), field], " ");
            return page.heading("Groups", &remark);
        }
        groups.truncate(page.style.extent.room(VALUE_ROWS));
        let mut remarks = vec![Text::join(["by".into(), field], " ")];
        if groups.len() < values {
            remarks.push(text!(
                "{} of {}; --full lists more",
                groups.len(),
                Counted(values as u64, "value")
            ));
        }
        groups.extend(rest);

        let counts = counts_grid(&groups, page.style.extent);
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

        let waits = waits_grid(&groups, page.style.extent);
        if !waits.is_empty() {
            page.heading("Latency by group", &"percentiles within 1%".into());
            page.grid(&waits);
        }
    }
}

fn counts_grid(groups: &[&Group], extent: Extent) -> Grid {
    let mut columns = vec![Column::left("Value")];
    columns.extend(COUNT_COLUMNS.map(|(_, column)| column));
    columns.push(Column::right("Bytes moved").spare(0));
    let mut grid = Grid::new(&columns);
    for group in groups {
        let mut cells = vec![label(group, extent)];
        cells.extend(
            COUNT_COLUMNS.map(|(activity, _)| match group.counts[activity] {
                0 => Text::default(),
                count => number(count),
            }),
        );
        if group.messages > 0 {
            cells.push(text!("{}", Size(group.counts.body_bytes)));
        }
        grid.row(cells);
    }
    grid
}

fn waits_grid(groups: &[&Group], extent: Extent) -> Grid {
    let columns = [
        &[Column::left("Value")],
        &distribution_columns("Between")[..],
    ]
    .concat();
    let mut grid = Grid::new(&columns);
    for group in groups {
        // Only the first of a value's rows names it.
        let mut label = Some(label(group, extent));
        for (&latency, waits) in &group.waits {
            let span = |nanos| text!("{}", Span(nanos as i64));
            let cells = distribution_cells(latency_name(latency).into(), waits, span);
            grid.row([label.take().unwrap_or_default()].into_iter().chain(cells));
        }
    }
    grid
}

fn label(group: &Group, extent: Extent) -> Text {
    let from_wire = |bytes| Text::from_wire_up_to(bytes, extent.room(describe::NAME_ROOM));
    match &group.value {
        GroupValue::Text(text) if text.is_empty() => Text::of(Ink::Dim, "(empty)"),
        // The quotes tell it from the words in parentheses that stand for no value.
        GroupValue::Text(value) if value.starts_with(b"(") => {
            Text::build(|text| quoted(text, value, extent.room(describe::NAME_ROOM)))
        }
        GroupValue::Text(text) => from_wire(&text[..]),
        GroupValue::Json(json) => from_wire(json.as_bytes()),
        GroupValue::Absent => Text::of(Ink::Dim, "(none)"),
        GroupValue::Others => Text::of(Ink::Dim, "(other values)"),
    }
}
