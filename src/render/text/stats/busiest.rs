//! Draws the tables of the busiest exchanges, routes, queues and consumers.

use super::{number, sparkline};
use crate::model::{Span, Terms};
use crate::render::text::kit::units::{Count, Counted, Size};
use crate::render::text::kit::{Column, Grid, Ink, Page, Text, describe, text};
use crate::views::Extent;
use crate::views::stats::{Destination, DestinationKind, Ranking, Stats};
use crate::views::tally::{Activity, ConsumerStats, FlowControl, Ranked};

/// The columns of counts that all of these tables have. Those that stay empty are not drawn.
const COUNT_COLUMNS: [(Activity, Column); 7] = [
    (Activity::Published, Column::right("Published")),
    (Activity::Stored, Column::right("Stored")),
    (Activity::Returned, Column::right("Returned").spare(7)),
    (Activity::Delivered, Column::right("Delivered")),
    (Activity::Redelivered, Column::right("Redelivered").spare(4)),
    (Activity::Acked, Column::right("Acked").spare(8)),
    (Activity::Rejected, Column::right("Rejected").spare(5)),
];

/// Without `--full`, a consumer tag is cut to this many columns.
const TAG_WIDTH: usize = 20;

pub fn draw_destinations(stats: &Stats, kind: DestinationKind, page: &mut Page) {
    let extent = page.style.extent;
    let table = stats.busiest_destinations(kind, extent);
    let terms = stats.terms();
    let (heading, title) = match kind {
        DestinationKind::Exchange => ("Busiest exchanges", "Exchange"),
        DestinationKind::Route if table.has_exchanges => ("Busiest routing keys", "Exchange / key"),
        DestinationKind::Route => ("Busiest addresses and topics", "Address"),
        DestinationKind::Queue => (terms.busiest_queues, terms.queue_column),
    };
    let mut columns = vec![Column::left("Vhost"), Column::left(title)];
    columns.extend(COUNT_COLUMNS.map(|(_, column)| column));
    columns.push(Column::right("Bytes moved").spare(0));
    columns.push(Column::left("Over time").spare(1));

    let mut grid = Grid::new(&columns);
    for ranked in &table.ranking.rows {
        let destination = &ranked.item;
        let vhost = match &destination.vhost {
            Some(vhost) if table.has_several_vhosts => Text::from_wire(vhost),
            _ => Text::default(),
        };
        let count = |(activity, _)| count_cell(destination.counts[activity], ranked);
        let mut cells = vec![vhost, destination_name(destination, kind, extent)];
        cells.extend(COUNT_COLUMNS.map(count));
        cells.push(text!("{}", Size(destination.counts.body_bytes)));
        cells.push(sparkline::draw(
            stats.series_of(destination).as_ref(),
            page.style.width,
        ));
        grid.row(cells);
    }
    draw_table(heading, &grid, &table.ranking, page);
}

fn destination_name(destination: &Destination, kind: DestinationKind, extent: Extent) -> Text {
    let own_name = match (kind, &*destination.name) {
        (DestinationKind::Exchange, []) => Text::of(Ink::Dim, "(default)"),
        (_, []) => Text::of(Ink::Dim, "(no key)"),
        (_, own_name) => name(Some(own_name), extent),
    };
    Text::join(
        [name(destination.exchange.as_deref(), extent), own_name],
        " / ",
    )
}

pub fn consumer_grid(ranking: &Ranking<'_, ConsumerStats>, extent: Extent) -> Grid {
    let terms = Terms::shared_by(ranking.rows.iter().map(|ranked| ranked.item.terms));
    let mut columns = vec![Column::left("Consumer"), Column::left(terms.queue_column)];
    columns.extend(COUNT_COLUMNS.map(|(_, column)| column));
    columns.extend([
        Column::right("Prefetch").spare(3),
        Column::right("Most unacked").spare(1),
        Column::right("Slowest ack").spare(2),
        Column::right("Stalled").spare(6),
        Column::left("Tag").spare(0),
    ]);

    let mut grid = Grid::new(&columns);
    for ranked in &ranking.rows {
        grid.row(consumer_cells(ranked, extent));
    }
    grid
}

pub fn draw_consumers(stats: &Stats, page: &mut Page) {
    let ranking = stats.busiest_consumers(page.style.extent);
    let grid = consumer_grid(&ranking, page.style.extent);
    draw_table("Busiest consumers", &grid, &ranking, page);
    if ranking.rows.iter().any(|ranked| ranked.item.has_inferred()) {
        page.note(&"~ marks what was inferred from the traffic.".into());
    }
}

fn consumer_cells(ranked: &Ranked<ConsumerStats>, extent: Extent) -> Vec<Text> {
    let consumer = &ranked.item;
    let mut cells = vec![
        describe::channel_as_client(&consumer.client),
        Text::join(
            [
                describe::mark(consumer.is_queue_inferred()).into(),
                name(consumer.queue.as_deref(), extent),
            ],
            "",
        ),
    ];
    for (activity, _) in COUNT_COLUMNS {
        cells.push(match consumer.counts[activity] {
            // That a consumer got nothing is worth seeing, so this zero is not left blank.
            0 if activity == Activity::Delivered => number(0),
            count => count_cell(count, ranked),
        });
    }

    let mark = describe::mark(consumer.is_flow_control_inferred());
    let prefetch = match consumer.flow_control() {
        _ if consumer.polls => Text::of(Ink::Dim, "polls"),
        FlowControl::AutoAck(mode) => text!(Ink::Dim, "{mark}{mode}"),
        FlowControl::Prefetch(limit) => text!("{mark}{}", Count(limit)),
        FlowControl::Unlimited => text!("{mark}no limit"),
        FlowControl::Unknown => Text::default(),
    };
    let max_unacked = consumer.max_unacked.map(|most| number(most.into()));
    let slowest_ack = consumer.slowest_ack.map(|wait| text!("{wait}"));
    let stalled = (consumer.stalled > Span::ZERO).then(|| Text::of(Ink::Warning, consumer.stalled));
    cells.extend([
        prefetch,
        max_unacked.unwrap_or_default(),
        slowest_ack.unwrap_or_default(),
        stalled.unwrap_or_default(),
        name(consumer.tag.as_deref(), extent).clip(extent.room(TAG_WIDTH)),
    ]);
    cells
}

/// Draws one of the counts of `row`. A zero is left blank.
fn count_cell<T>(count: u64, row: &Ranked<T>) -> Text {
    match count {
        0 => Text::default(),
        _ if row.is_approximate() => text!("≈{}", Count(count)),
        _ => number(count),
    }
}

fn name(name: Option<&[u8]>, extent: Extent) -> Text {
    let room = extent.room(describe::NAME_ROOM);
    Text::from_wire_up_to(name.unwrap_or_default(), room)
}

/// Draws the `grid` that holds a ranking's rows, and says which rows and columns it leaves out.
fn draw_table<T>(heading: &'static str, grid: &Grid, ranking: &Ranking<'_, T>, page: &mut Page) {
    if grid.is_empty() {
        return;
    }
    let mut remarks = Vec::new();
    if grid.len() < ranking.known {
        let has_evicted = ranking.evicted_at_most.is_some();
        let more_than = if has_evicted { "more than " } else { "" };
        let known = Count(ranking.known as u64);
        remarks.push(text!(
            "{} of {more_than}{known}; --full lists more",
            grid.len()
        ));
    }
    let dropped_columns = grid.dropped(page.style.width).join(", ");
    if !dropped_columns.is_empty() {
        remarks.push(text!("a wider terminal adds {dropped_columns}"));
    }
    page.heading(heading, &Text::join(remarks, "; "));
    page.grid(grid);

    if let Some(most) = ranking.evicted_at_most {
        page.note(&text!(
            "≈ Too many to count each: a marked count may be short by up to {}, \
             and none that was dropped had more.",
            Counted(most, "message")
        ));
    }
}
