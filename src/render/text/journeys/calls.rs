//! Draws the table of RPC calls.

use super::{TIME_DECIMALS, duration, name};
use crate::render::text::kit::units::{Count, Counted};
use crate::render::text::kit::{Column, Grid, Ink, Page, Style, Text, describe, text};
use crate::views::journeys::{CallReply, CallRow, Calls};

/// A table is laid out in memory, so more calls than this are drawn as several tables.
const TABLE_ROWS: usize = 1000;

const COLUMNS: [Column; 8] = [
    Column::left("Time").spare(1),
    Column::right("Pkt"),
    Column::left("Call"),
    Column::left("Seen on").spare(3),
    Column::left("To").spare(4),
    Column::left("Reply to").spare(0),
    Column::right("Reply pkt").spare(2),
    Column::right("Took"),
];

/// Draws nothing if there are no calls.
pub fn draw(page: &mut Page, calls: &Calls) {
    if calls.total == 0 {
        return;
    }
    let mut remark = text!("{}", Counted(calls.total, "call"));
    if calls.unanswered > 0 {
        let count = Count(calls.unanswered);
        remark.show(format_args!(", {count} with no reply in the capture"));
    }
    page.heading("RPC calls", &remark);

    let mut grid = Grid::new(&COLUMNS);
    page.each(calls.rows(), |page, call| {
        grid.row(cells(&call, &page.style));
        if grid.len() == TABLE_ROWS {
            page.grid(&grid);
            grid.clear();
        }
    });
    page.grid(&grid);
}

fn cells(call: &CallRow, style: &Style) -> [Text; COLUMNS.len()] {
    let id = match &call.correlation_id {
        Some(correlation_id) => name(correlation_id, style),
        None => text!("#{}", call.request.0),
    };
    let took = match call.reply {
        Some(reply) => duration(reply.took),
        None => text!(Ink::Warning, "no reply"),
    };
    [
        style.clock.moment(call.requested, TIME_DECIMALS),
        text!("{}", call.requested.packet),
        id,
        describe::channel_as_client(&call.seen_on),
        describe::route(call.route.as_route()),
        name(&call.reply_to, style),
        call.reply.map(reply_packet).unwrap_or_default(),
        took,
    ]
}

fn reply_packet(reply: CallReply) -> Text {
    if reply.is_paired_by_order {
        text!("{} (by order)", reply.packet)
    } else {
        text!("{}", reply.packet)
    }
}
