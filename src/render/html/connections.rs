//! Draws the connections as a table, which the script makes sortable and gives a filter.

use maud::html;

use super::anchor::Anchor;
use super::document::{Section, fit, max_bytes};
use super::markup::{RowDetails, note, remark, table_with};
use crate::model::Count;
use crate::render::text::connections;
use crate::render::text::kit::{Grid, Style};
use crate::views::connections::{ConnectionRow, Connections};
use crate::views::heartbeats::Timeout;

pub const MOST_ROWS: usize = 1000;

pub fn draw(view: &Connections, style: &Style) -> Option<Section> {
    let broker = view.broker.as_ref()?;
    let total = view.roster.total;
    let kept = view.roster.rows_for_the_report().unwrap_or(0);
    let (_, body) = fit(max_bytes::CONNECTIONS, kept, |count| {
        // The best rows are in memory, so reading them cannot fail.
        let rows: Vec<_> = view.rows(count).flatten().collect();
        let mut grid = Grid::new(&connections::columns(view));
        for row in &rows {
            grid.row(connections::cells(view, row, style));
        }
        html! {
            (remark(&connections::remark(view, broker, count)))
            @if (count as u64) < total {
                (note(html! {
                    (Count(count as u64)) " of " (Count(total)) " are shown: those with the worst findings, "
                    "and then the busiest. --show connections lists all."
                }))
            }
            div.sortable { (table_with(&grid, |index| details(&rows[index]))) }
        }
    });
    Some(Section {
        title: "Connections",
        body,
    })
}

fn details(row: &ConnectionRow) -> RowDetails {
    let messages = row.traffic.as_ref().map_or(0, |it| it.totals.messages());
    let timeout = match row.timeout {
        Timeout::Known(timeout, _) => timeout.0,
        Timeout::Unknown | Timeout::NeverAgreed => -1,
    };
    RowDetails {
        anchor: Some(Anchor::Connection(row.number)),
        link: Some(Anchor::Timeline(row.number, None)),
        sort_keys: vec![
            ("Conn", row.number as i64),
            ("Started", row.started.map_or(0, |it| it.packet as i64)),
            ("Does", messages as i64),
            ("Heartbeat", timeout),
            ("Lasted", row.lasted.0),
        ],
    }
}
