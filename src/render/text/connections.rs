//! Who connected, and how it ended.

use std::io;

use super::kit::describe::{self, NAME};
use super::kit::units::Count;
use super::kit::{Column, Extent, Ink, Page, RowBlock, Style, Text, text};
use super::report::budget;
use super::roster::Roster;
use super::{Panel, summary};
use crate::model::*;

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
const BROKER: usize = 3;
const PROTOCOL: usize = 4;
const STARTED: usize = 8;

pub struct Connections {
    style: Style,
    /// Those that a finding names rank first, then the busiest.
    roster: Roster<(Option<Severity>, u64)>,
    /// What all have in common goes in the heading and not in a column.
    first: Option<Connection>,
    several_brokers: bool,
    several_protocols: bool,
}

impl Connections {
    pub fn new(style: &Style) -> Self {
        let roster = Roster::new(style.extent, budget::CONNECTIONS);
        Connections {
            style: style.clone(),
            roster,
            first: None,
            several_brokers: false,
            several_protocols: false,
        }
    }

    fn add(&mut self, connection: &Connection) {
        let first = self.first.get_or_insert_with(|| connection.clone());
        self.several_brokers |= first.opening.server != connection.opening.server;
        self.several_protocols |= first.opening.protocol != connection.opening.protocol;
        if first.peers[Side::Server].product.get().is_none() {
            first.peers[Side::Server] = connection.peers[Side::Server].clone();
        }
        let blame = self
            .roster
            .blame(connection)
            .filter(|&severity| severity > Severity::Info);
        self.roster.offer(
            connection.number,
            (blame, connection.totals.messages()),
            || {
                let mut rows = RowBlock::default();
                rows.push(connection.number, &cells(connection, blame, &self.style));
                rows
            },
        );
    }

    fn draw_some(&self, page: &mut Page, first: &Connection, count: usize) {
        let mut remark = Text::default();
        if !self.several_brokers {
            let broker = &first.peers[Side::Server];
            let software = Text::join(
                [&broker.product, &broker.name].map(|it| name(it.as_deref(), NAME)),
                ", ",
            );
            remark = text!("to {}", first.opening.server);
            if !software.is_empty() {
                remark.put(" (").append(&software).put(")");
            }
        }
        page.heading("Connections", &remark);
        self.roster
            .table(page, View::Connections, &COLUMNS, count, |cells| {
                let is_brief = self.roster.candidates().is_some();
                let unneeded = [
                    (BROKER, !self.several_brokers),
                    (PROTOCOL, !self.several_protocols),
                    (STARTED, is_brief),
                ];
                unneeded
                    .into_iter()
                    .filter(|it| it.1)
                    .for_each(|(column, _)| cells[column].clear());
            });
    }
}

impl Sink for Connections {
    fn record(&mut self, record: &Record<'_>) {
        self.roster.watch(record);
        if let Record::Connection(connection) = record {
            self.add(connection);
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.roster.check()
    }
}

impl Panel for Connections {
    fn draw(&self, page: &mut Page) {
        match (&self.first, self.roster.candidates()) {
            (Some(first), Some(most)) => {
                _ = page.fit(budget::CONNECTIONS, most, |page, it| {
                    self.draw_some(page, first, it)
                })
            }
            (Some(first), None) => self.draw_some(page, first, usize::MAX),
            (None, Some(_)) => {}
            (None, None) => page.note(&"No connections.".into()),
        }
    }
}

fn name(name: Option<&str>, room: usize) -> Text {
    Text::build(|text| text.wire_within(name.unwrap_or_default().as_bytes(), room))
}

fn cells(connection: &Connection, blame: Option<Severity>, style: &Style) -> [Text; COLUMNS.len()] {
    let Connection {
        number,
        opening,
        peers,
        ..
    } = connection;
    let room = style.extent.room(NAME);
    let mut client = text!("{}", opening.client);
    if let Some(proxy) = opening.proxy {
        client.paint(Ink::Dim, format_args!(" via {proxy}"));
    }
    let protocol = match opening.tls {
        Some(tls) if !opening.protocol.is_encrypted() => {
            text!("{} in {tls}", opening.protocol.title)
        }
        _ => opening.protocol.title.into(),
    };
    [
        blame.map_or(text!("{number}"), |it| {
            text!(it.into(), "{} {}", describe::sign(it), number)
        }),
        name(connection.name(), room),
        client,
        text!("{}", opening.server),
        protocol,
        match style.extent {
            Extent::Full => name(peers[Side::Client].product.as_deref(), room),
            _ => describe::library(connection),
        },
        name(connection.user.as_deref(), room),
        name(connection.vhost.as_deref(), room),
        if opening.mid_stream {
            "earlier".into()
        } else {
            style.clock.moment(opening.started, 3)
        },
        traffic(connection),
        text!(
            "{}{}",
            if opening.mid_stream { ">" } else { "" },
            connection.lasted()
        ),
        end(connection),
    ]
}

fn traffic(
    Connection {
        totals,
        opening,
        peers,
        is_repeat,
        ..
    }: &Connection,
) -> Text {
    if opening.protocol.is_encrypted() {
        return Text::of(Ink::Dim, "encrypted");
    }

    let counts =
        summary::message_counts(totals).map(|(count, what)| text!("{} {what}", Count(count)));
    let unseen = Side::BOTH.into_iter().filter(|&side| !peers[side].captured);
    let lines = counts.chain(unseen.map(|side| text!(Ink::Dim, "{} not captured", side.noun())));
    let lines = lines.chain(is_repeat.then(|| Text::of(Ink::Dim, "seen twice")));
    Some(Text::join(lines, "\n"))
        .filter(|it| !it.is_empty())
        .unwrap_or(Text::of(Ink::Dim, "none"))
}

pub fn end(connection: &Connection) -> Text {
    let Some(ending) = &connection.ending else {
        return "still open".into();
    };
    let (by, abrupt) = (
        ending.by.noun(),
        connection.opening.protocol.goodbye == GoodbyeRule::Expected,
    );
    let abrupt = if abrupt { Ink::Warning } else { Ink::Plain };
    match (ending.end, ending.reply_code) {
        (End::Closed, Some(code)) if ending.failed => text!(Ink::Error, "{code} from {by}"),
        (End::Closed, _) if ending.failed => text!(Ink::Error, "error from {by}"),
        (End::Closed, _) => text!("closed by {by}"),
        (End::Fin, _) => text!(abrupt, "FIN from {by}"),
        (End::Reset, _) => text!(abrupt, "reset by {by}"),
    }
}
