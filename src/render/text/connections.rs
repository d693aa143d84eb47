//! Draws the connections view as a table.

use super::kit::describe::{self, NAME};
use super::kit::units::Count;
use super::kit::{Column, Ink, Page, Style, Text, text};
use super::report::max_lines;
use super::{Panel, roster, summary};
use crate::model::{Side, View};
use crate::views::Extent;
use crate::views::connections::{Broker, Close, ConnectionRow, Connections, Traffic};

/// Times are shown to the millisecond.
const DECIMALS: usize = 3;

/// A narrow terminal drops the spare columns, the lowest number first.
const COLUMNS: [Column; 12] = [
    Column::right("Conn"),
    Column::left("Name"),
    Column::left("Client"),
    Column::left("Broker").spare(6),
    Column::left("Protocol").spare(3),
    Column::left("Library").spare(1),
    Column::left("User").spare(4),
    Column::left("Vhost").spare(2),
    Column::left("Started").spare(0),
    Column::left("Messages"),
    Column::right("Lasted").spare(5),
    Column::left("End"),
];

impl Panel for Connections {
    fn draw(&self, page: &mut Page) {
        match (&self.broker, self.roster.rows_for_the_report()) {
            // The report shows as many of its rows as fit in its share of the lines.
            (Some(broker), Some(most)) => {
                page.fit(max_lines::CONNECTIONS, most, |page, count| {
                    draw_rows(self, broker, page, count)
                });
            }
            (Some(broker), None) => draw_rows(self, broker, page, usize::MAX),
            // In the report, the verdict has already said so.
            (None, Some(_)) => {}
            (None, None) => page.note(&"No connections.".into()),
        }
    }
}

/// Draws the heading, and a table of at most `count` connections.
fn draw_rows(view: &Connections, broker: &Broker, page: &mut Page, count: usize) {
    // A broker that all connections share goes in the heading, and not in a column.
    let mut remark = Text::default();
    if !view.has_several_brokers {
        remark = text!("to {}", broker.address);
        let software = Text::join(
            [name(&broker.product, NAME), name(&broker.name, NAME)],
            ", ",
        );
        if !software.is_empty() {
            remark.put(" (").append(&software).put(")");
        }
    }
    page.heading("Connections", &remark);

    let style = page.style.clone();
    let rows = view
        .roster
        .rows(count)
        .map(|row| Ok(cells(view, &row?, &style)));
    let hidden = view.roster.total.saturating_sub(count as u64);
    roster::draw_table(page, View::Connections, &COLUMNS, rows, hidden);
}

/// A column whose cells are all empty is left out of the table.
fn cells(view: &Connections, row: &ConnectionRow, style: &Style) -> [Text; COLUMNS.len()] {
    let room = style.extent.room(NAME);
    let number = match row.trouble {
        Some(severity) => text!(
            severity.into(),
            "{} {}",
            describe::sign(severity),
            row.number
        ),
        None => text!("{}", row.number),
    };
    let mut client = text!("{}", row.client);
    if let Some(proxy) = row.proxy {
        client.paint(Ink::Dim, format_args!(" via {proxy}"));
    }
    let broker = if view.has_several_brokers {
        text!("{}", row.server)
    } else {
        Text::default()
    };
    let protocol = match &row.inside_tls {
        _ if !view.has_several_protocols => Text::default(),
        Some(tls) => text!("{} in {tls}", row.protocol),
        None => text!("{}", row.protocol),
    };
    let started = match row.started {
        _ if style.extent == Extent::Brief => Text::default(),
        Some(started) => style.clock.moment(started, DECIMALS),
        None => "earlier".into(),
    };
    let at_least = if row.started.is_none() { ">" } else { "" };
    [
        number,
        name(&row.name, room),
        client,
        broker,
        protocol,
        name(&row.library, room),
        name(&row.user, room),
        name(&row.vhost, room),
        started,
        row.traffic
            .as_ref()
            .map_or(Text::of(Ink::Dim, "encrypted"), traffic),
        text!("{at_least}{}", row.lasted),
        close(row.close),
    ]
}

fn name(name: &Option<String>, room: usize) -> Text {
    let name = name.as_deref().unwrap_or_default();
    Text::build(|text| text.wire_up_to(name.as_bytes(), room))
}

fn traffic(traffic: &Traffic) -> Text {
    let mut lines = Vec::new();
    for (count, what) in summary::message_counts(&traffic.totals) {
        lines.push(text!("{} {what}", Count(count)));
    }
    for side in Side::BOTH {
        if !traffic.captured[side] {
            lines.push(text!(Ink::Dim, "{} not captured", side.noun()));
        }
    }
    if traffic.is_repeat {
        lines.push(Text::of(Ink::Dim, "seen twice"));
    }
    if lines.is_empty() {
        Text::of(Ink::Dim, "none")
    } else {
        Text::join(lines, "\n")
    }
}

/// As in "closed by client" or "reset by broker".
pub fn close(close: Close) -> Text {
    let ink = |is_abrupt| if is_abrupt { Ink::Warning } else { Ink::Plain };
    match close {
        Close::StillOpen => "still open".into(),
        Close::Goodbye { by } => text!("closed by {}", by.noun()),
        Close::Error {
            by,
            reply_code: Some(code),
        } => text!(Ink::Error, "{code} from {}", by.noun()),
        Close::Error {
            by,
            reply_code: None,
        } => text!(Ink::Error, "error from {}", by.noun()),
        Close::Fin { by, is_abrupt } => text!(ink(is_abrupt), "FIN from {}", by.noun()),
        Close::Reset { by, is_abrupt } => text!(ink(is_abrupt), "reset by {}", by.noun()),
    }
}
