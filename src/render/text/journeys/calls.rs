//! The table of RPC calls.

use std::collections::BTreeMap;
use std::io;

use super::{duration, name};
use crate::limits;
use crate::model::*;
use crate::render::text::kit::units::{Count, Counted};
use crate::render::text::kit::{
    Column, Grid, Ink, Page, RowBlock, RowSpool, Style, Text, describe, text,
};
use crate::views::tally::Client;

/// The rows of one table. More calls make more tables.
const ROWS: usize = 1000;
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

#[derive(Default)]
pub struct Calls {
    /// By request. Calls end in another order, and one that outlasts this window is listed late.
    latest: BTreeMap<MessageId, [Text; COLUMNS.len()]>,
    spool: RowSpool<u64>,
    count: u64,
    unanswered: u64,
}

impl Calls {
    pub fn add(&mut self, origin: &Origin<'_>, rpc: &Rpc<'_>, style: &Style) {
        let (id, asked) = rpc.request;
        let by_order = if rpc.paired_by == Some(PairedBy::Order) {
            " (by order)"
        } else {
            ""
        };
        let row = [
            style.clock.moment(asked, 3),
            text!("{}", asked.packet),
            rpc.correlation_id
                .map_or_else(|| text!("#{}", id.0), |it| name(it, style)),
            describe::client(&Client::of(origin)),
            describe::route(rpc.route),
            name(rpc.reply_to, style),
            rpc.reply
                .map(|(_, reply)| text!("{}{by_order}", reply.packet))
                .unwrap_or_default(),
            rpc.reply.map_or_else(
                || text!(Ink::Warning, "no reply"),
                |(_, reply)| duration(reply.since(asked)),
            ),
        ];
        self.latest.insert(id, row);
        self.count += 1;
        self.unanswered += u64::from(rpc.reply.is_none());
        if self.latest.len() >= limits::CALLS_SORTED {
            let mut block = RowBlock::default();
            std::iter::from_fn(|| self.latest.pop_first())
                .take(ROWS)
                .for_each(|(_, row)| block.push(0, &row));
            self.spool.put(self.count, &block);
        }
    }

    pub fn check(&mut self) -> io::Result<()> {
        self.spool.check()
    }

    pub fn draw(&self, page: &mut Page) {
        if self.count == 0 {
            return;
        }
        let unanswered = (self.unanswered > 0)
            .then(|| text!("{} with no reply in the capture", Count(self.unanswered)));
        let count = text!("{}", Counted(self.count, "call"));
        page.heading(
            "RPC calls",
            &Text::join([count].into_iter().chain(unanswered), ", "),
        );
        for block in self.spool.blocks(Vec::new()) {
            match block {
                Ok(_) if page.is_broken() => return,
                Ok((_, block)) => table(block.rows().map(|(_, row)| row), page),
                Err(error) => return page.fail(error),
            }
        }
        let latest: Vec<_> = self.latest.values().collect();
        latest
            .chunks(ROWS)
            .for_each(|rows| table(rows.iter().map(|row| row.to_vec()), page));
    }
}

fn table(rows: impl Iterator<Item = Vec<Text>>, page: &mut Page) {
    let mut grid = Grid::new(&COLUMNS);
    rows.for_each(|row| grid.row(row));
    page.grid(&grid);
}
