//! Draws the connections view as a table.

use super::kit::describe::{self, NAME_ROOM};
use super::kit::units::Counted;
use super::kit::{Column, Ink, Page, Style, Text, text};
use super::report::max_lines;
use super::{Panel, heartbeats, roster, workload};
use crate::model::{Protocol, View};
use crate::views::Extent;
use crate::views::connections::{Broker, Close, ConnectionRow, Connections};

/// Times are shown to the millisecond.
const DECIMALS: usize = 3;

pub const COLUMN_COUNT: usize = 13;

/// Returns the table's columns. A narrow terminal drops the spare ones, the lowest rank first.
pub fn columns(view: &Connections) -> [Column; COLUMN_COUNT] {
    // The timeout is kept longest if some connection began before the capture. One that the peers
    // agreed on within the capture is less of a surprise, so its column is dropped early.
    let heartbeat_rank = if view.has_mid_stream { 8 } else { 1 };
    [
        Column::right("Conn"),
        Column::left("Name"),
        Column::left("Client").unbroken(),
        Column::left("Broker").unbroken().spare(7),
        Column::left("Protocol").spare(4),
        Column::left("Library").spare(2),
        Column::left("User").spare(5),
        Column::left("Vhost").spare(3),
        Column::left("Started").spare(0),
        Column::left("Does"),
        Column::right("Heartbeat").spare(heartbeat_rank),
        Column::right("Lasted").spare(6),
        Column::left("End"),
    ]
}

impl Panel for Connections {
    fn draw(&self, page: &mut Page) {
        match (&self.broker, self.rows_for_the_report()) {
            // The report shows as many of its rows as fit in its share of the lines.
            (Some(broker), Some(most)) => {
                page.fit(max_lines::CONNECTIONS, most, |page, count| {
                    draw_rows(self, broker, page, count)
                });
            }
            (Some(broker), None) => draw_rows(self, broker, page, usize::MAX),
            // In the report, the verdict has already said that there are no connections.
            (None, Some(_)) => {}
            (None, None) => page.note(&"No connections.".into()),
        }
    }
}

/// Returns the remark beside the heading, for a table of the `count` highest-ranked connections.
pub fn remark(view: &Connections, broker: &Broker, count: usize) -> Text {
    // A broker that all connections share goes in the heading, and not in a column.
    let mut remark = Text::default();
    if !view.has_several_brokers {
        remark = text!("to {}", broker.address);
        let software = Text::join(
            [
                name(&broker.product, NAME_ROOM),
                name(&broker.name, NAME_ROOM),
            ],
            ", ",
        );
        if !software.is_empty() {
            remark.put(" (").append(&software).put(")");
        }
    }
    if view.rows(count).flatten().any(|row| row.has_inferred()) {
        remark
            .separate("; ")
            .put("~ marks what was inferred from the traffic");
    }
    if view.filled_from_broker_state > 0 {
        remark.separate("; ").show(format_args!(
            "the broker's state filled in {}",
            Counted(view.filled_from_broker_state, "connection")
        ));
    }
    remark
}

/// Draws the heading, and a table of at most `count` connections.
fn draw_rows(view: &Connections, broker: &Broker, page: &mut Page, count: usize) {
    page.heading("Connections", &remark(view, broker, count));

    let style = page.style.clone();
    let rows = view.rows(count).map(|row| Ok(cells(view, &row?, &style)));
    let hidden = view.roster.total.saturating_sub(count as u64);
    roster::draw_table(page, View::Connections, &columns(view), rows, hidden);
}

/// Returns a row's cells, in the order of [`columns`]. A cell that would say nothing new is empty,
/// and a column whose cells are all empty is left out of the table.
pub fn cells(view: &Connections, row: &ConnectionRow, style: &Style) -> [Text; COLUMN_COUNT] {
    let room = style.extent.room(NAME_ROOM);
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
    let protocol = match &row.layers[..] {
        _ if !view.has_several_protocols => Text::default(),
        [] => text!("{}", row.protocol),
        layers => text!("{} in {}", row.protocol, layers.join(" in ")),
    };
    let started = match row.started {
        _ if style.extent == Extent::Brief => Text::default(),
        Some(started) => style.clock.moment(started, DECIMALS),
        None => "earlier".into(),
    };
    let does = match &row.traffic {
        Some(traffic) => workload::describe(traffic, room),
        None if row.protocol == Protocol::WEBSOCKET.title => Text::of(Ink::Dim, "unreadable"),
        None => Text::of(Ink::Dim, "encrypted"),
    };
    let heartbeat = view.has_timeouts.then(|| heartbeats::timeout(row.timeout));
    // If all connections are still open, the report's totals have already said that.
    let end = (view.has_endings || style.extent > Extent::Brief).then(|| close(row.close));
    let lasted = match row.started {
        Some(_) => text!("{}", row.lasted),
        // It would only repeat the length of the capture.
        None if !view.has_starts && style.extent == Extent::Brief => Text::default(),
        None => text!(">{}", row.lasted),
    };
    [
        number,
        Text::join(
            [
                describe::mark(row.is_name_inferred).into(),
                name(&row.name, room),
            ],
            "",
        ),
        client,
        broker,
        protocol,
        name(&row.library, room),
        name(&row.user, room),
        name(&row.vhost, room),
        started,
        does,
        heartbeat.unwrap_or_default(),
        lasted,
        end.unwrap_or_default(),
    ]
}

fn name(name: &Option<String>, room: usize) -> Text {
    let name = name.as_deref().unwrap_or_default();
    Text::build(|text| text.wire_up_to(name.as_bytes(), room))
}

/// Says how a connection ended, as in "closed by client" or "reset by broker".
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
