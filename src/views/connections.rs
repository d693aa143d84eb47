//! Who connected, what they did, and how it ended.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::heartbeats::Timeout;
use super::workload::{Workload, Workloads};
use super::{Extent, Roster};
use crate::model::{
    Connection, End, Finding, GoodbyeRule, Opening, Protocol, Record, Severity, Side, Sides, Sink,
    Source, Span, Stamp, Totals, Urgency,
};

/// The report never has room for more rows than this.
const BRIEF_ROWS: usize = 16;
/// The report keeps this many rows to choose from, since a late finding can raise a row's rank.
const BRIEF_CANDIDATES: usize = 256;
/// Findings that come after their connections have ended can mark this many rows as in trouble.
const MOST_LATE_MARKS: usize = 4096;

/// The connections view.
pub struct Connections {
    extent: Extent,
    /// Connections with the worst findings rank first, and then those with the most messages.
    pub roster: Roster<(Option<Severity>, u64), ConnectionRow>,
    /// The first connection's broker, or `None` while there is no connection.
    pub broker: Option<Broker>,
    pub has_several_brokers: bool,
    /// The connections differ in their protocols, or some run inside WebSocket.
    pub has_several_protocols: bool,
    /// Some connection began before the capture.
    pub has_mid_stream: bool,
    /// Some connection began in the capture.
    pub has_starts: bool,
    /// Some connection's heartbeat timeout is known.
    pub has_timeouts: bool,
    /// Some connection has ended.
    pub has_endings: bool,
    /// How many connections have a name, a timeout, a user or a vhost from `--broker-state`.
    pub filled_from_broker_state: u64,
    pub workloads: Workloads,
    first_protocol: Option<&'static Protocol>,
    /// The worst finding of each connection whose row does not hold it yet.
    trouble: BTreeMap<u64, Severity>,
    /// The number of the latest connection with ongoing findings, and their worst severity. One is
    /// enough, because the TUI gives such findings just before their connection's own record.
    announced: Option<(u64, Severity)>,
}

pub struct Broker {
    pub address: SocketAddr,
    pub product: Option<String>,
    pub name: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ConnectionRow {
    pub number: u64,
    /// The severity of its worst finding, if that is a warning or an error.
    pub trouble: Option<Severity>,
    pub name: Option<String>,
    pub is_name_inferred: bool,
    pub client: SocketAddr,
    pub proxy: Option<SocketAddr>,
    pub server: SocketAddr,
    pub protocol: String,
    /// The layers from which it was unwrapped, the innermost first.
    pub layers: Vec<String>,
    pub library: Option<String>,
    pub user: Option<String>,
    pub vhost: Option<String>,
    /// It is `None` if the connection was already open when the capture began.
    pub started: Option<Stamp>,
    pub lasted: Span,
    /// It is `None` if the connection is encrypted, so that nothing could be counted.
    pub traffic: Option<Traffic>,
    pub timeout: Timeout,
    pub close: Close,
}

/// What one connection has carried.
#[derive(Clone, Serialize, Deserialize)]
pub struct Traffic {
    pub totals: Totals,
    pub workload: Workload,
    /// How many heartbeats both sides have sent.
    pub heartbeats: u64,
    /// Whether the capture holds packets from each side.
    pub captured: Sides<bool>,
    /// Its messages are counted on the other leg of a proxy.
    pub is_repeat: bool,
}

/// How a connection ended, and which side ended it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Close {
    StillOpen,
    Goodbye {
        by: Side,
    },
    Error {
        by: Side,
        reply_code: Option<i64>,
    },
    /// It is abrupt if the protocol expects a goodbye first.
    Fin {
        by: Side,
        is_abrupt: bool,
    },
    Reset {
        by: Side,
        is_abrupt: bool,
    },
}

impl Connections {
    /// Makes a complete view of only the `count` connections that matter most.
    pub fn of_best(count: usize) -> Self {
        Connections {
            roster: Roster::new(Extent::Brief, count),
            ..Connections::new(Extent::Complete)
        }
    }

    pub fn new(extent: Extent) -> Self {
        Connections {
            extent,
            roster: Roster::new(extent, BRIEF_CANDIDATES),
            broker: None,
            has_several_brokers: false,
            has_several_protocols: false,
            has_mid_stream: false,
            has_starts: false,
            has_timeouts: false,
            has_endings: false,
            filled_from_broker_state: 0,
            workloads: Workloads::default(),
            first_protocol: None,
            trouble: BTreeMap::new(),
            announced: None,
        }
    }

    fn add(&mut self, connection: &Connection) {
        let opening = &connection.opening;
        let broker = self.broker.get_or_insert(Broker {
            address: opening.server,
            product: None,
            name: None,
        });
        // Only a connection whose opening was captured says what the broker is.
        if broker.product.is_none() {
            broker.product = connection.peers[Side::Server].product.get().cloned();
            broker.name = connection.peers[Side::Server].name.get().cloned();
        }
        self.has_several_brokers |= broker.address != opening.server;
        // The summary names the protocol but not the WebSocket around it, so the rows must do that.
        self.has_several_protocols |= opening.websocket.is_some();
        self.has_several_protocols |=
            *self.first_protocol.get_or_insert(opening.protocol) != opening.protocol;

        self.has_mid_stream |= opening.mid_stream;
        self.has_starts |= !opening.mid_stream;
        self.has_timeouts |= connection.heartbeat().is_some();
        self.has_endings |= connection.ending.is_some();
        self.filled_from_broker_state += u64::from(uses_broker_state(connection));

        let workload = self.workloads.take(connection.number);
        let announced = self
            .announced
            .take()
            .filter(|&(number, _)| number == connection.number);
        let trouble = self
            .trouble
            .remove(&connection.number)
            .max(announced.map(|(_, severity)| severity));
        let rank = (trouble, connection.totals.messages());
        let extent = self.extent;
        self.roster.offer(connection.number, rank, || {
            ConnectionRow::of(connection, workload, trouble, extent)
        });
    }

    /// Takes an error or a warning. Most come just before their connection's own record, but one
    /// that compares connections can come long after it.
    fn add_trouble(&mut self, number: u64, finding: &Finding) {
        let severity = finding.code.severity();
        if finding.ongoing {
            let earlier = self.announced.filter(|&(other, _)| other == number);
            self.announced = earlier.max(Some((number, severity)));
        } else {
            if self.trouble.len() > MOST_LATE_MARKS {
                self.trouble.pop_first();
            }
            let worst = self.trouble.entry(number).or_insert(severity);
            *worst = severity.max(*worst);
            self.roster.rerank(number, |(trouble, _)| {
                *trouble = Some(severity).max(*trouble)
            });
        }
    }

    /// Returns rows in the order of their connections: the best `count` if it is brief, or else
    /// all.
    pub fn rows(&self, count: usize) -> impl Iterator<Item = io::Result<ConnectionRow>> {
        self.roster.rows(count).map(|row| {
            let mut row = row?;
            row.trouble = row.trouble.max(self.trouble.get(&row.number).copied());
            Ok(row)
        })
    }

    /// Returns the most rows that the report may show, or `None` if the view is complete.
    pub fn rows_for_the_report(&self) -> Option<usize> {
        Some(self.roster.rows_for_the_report()?.min(BRIEF_ROWS))
    }
}

impl Sink for Connections {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Finding(Some(connection), finding)
                if finding.code.severity() > Severity::Info =>
            {
                self.add_trouble(connection.number, finding);
            }
            Record::Connection(connection) => self.add(connection),
            _ => self.workloads.record(record),
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.roster.check()
    }
}

impl ConnectionRow {
    /// Returns whether the row shows anything that was inferred.
    pub fn has_inferred(&self) -> bool {
        let mut queues = self
            .traffic
            .iter()
            .flat_map(|traffic| &traffic.workload.queues.named);
        self.is_name_inferred || self.timeout.is_inferred() || queues.any(|queue| queue.is_inferred)
    }

    fn of(
        connection: &Connection,
        workload: Workload,
        trouble: Option<Severity>,
        extent: Extent,
    ) -> Self {
        let opening = &connection.opening;
        let is_readable = opening.protocol.is_decoded();
        ConnectionRow {
            number: connection.number,
            trouble,
            name: connection.name().map(String::from),
            is_name_inferred: connection.peers[Side::Client].name.source()
                == Some(Source::Inferred),
            client: opening.client,
            proxy: opening.proxy,
            server: opening.server,
            protocol: opening.protocol.title.into(),
            layers: layers(opening),
            library: match extent {
                Extent::Full => connection.peers[Side::Client].product.get().cloned(),
                Extent::Brief | Extent::Complete => short_library(connection),
            },
            user: connection.user.get().cloned(),
            vhost: connection.vhost.get().cloned(),
            started: (!opening.mid_stream).then_some(opening.started),
            lasted: connection.lasted(),
            traffic: is_readable.then(|| Traffic {
                totals: connection.totals,
                workload,
                heartbeats: connection.peers.0.iter().map(|peer| peer.heartbeats).sum(),
                captured: Sides::from_fn(|side| connection.peers[side].captured),
                is_repeat: connection.is_repeat,
            }),
            timeout: Timeout::of(connection),
            close: Close::of(connection),
        }
    }
}

impl Close {
    pub fn of(connection: &Connection) -> Close {
        let Some(ending) = &connection.ending else {
            return Close::StillOpen;
        };
        let by = ending.by;
        let is_abrupt = connection.goodbye_rule() == GoodbyeRule::Expected;
        match ending.end {
            End::Closed if ending.failed => Close::Error {
                by,
                reply_code: ending.reply_code,
            },
            End::Closed => Close::Goodbye { by },
            End::Fin => Close::Fin { by, is_abrupt },
            End::Reset => Close::Reset { by, is_abrupt },
        }
    }
}

/// Returns whether `--broker-state` has told us something about the connection.
fn uses_broker_state(connection: &Connection) -> bool {
    let client = &connection.peers[Side::Client];
    let sources = [
        client.name.source(),
        client.timeout.source(),
        connection.user.source(),
        connection.vhost.source(),
    ];
    sources.contains(&Some(Source::BrokerState))
}

/// Names the layers around a connection's protocol. If a layer's content could not be read, that
/// layer is given as the connection's protocol, and so is left out here.
fn layers(opening: &Opening) -> Vec<String> {
    let websocket = opening
        .websocket
        .as_ref()
        .filter(|_| opening.protocol != Protocol::WEBSOCKET);
    let tls = opening
        .tls
        .filter(|_| opening.protocol != Protocol::ENCRYPTED);
    let names = websocket
        .map(|_| Protocol::WEBSOCKET.title)
        .into_iter()
        .chain(tls);
    names.map(String::from).collect()
}

/// Returns the name and version of the client's library, without the words "client" and "library".
pub fn short_library(connection: &Connection) -> Option<String> {
    let [client, broker] = &connection.peers.0;
    let is_filler = |word: &str| {
        ["client", "library"]
            .iter()
            .any(|filler| filler.eq_ignore_ascii_case(word))
    };
    let mut words: Vec<_> = client
        .product
        .get()?
        .split(' ')
        .filter(|word| !is_filler(word))
        .collect();

    // A broker's own client libraries all give the broker's name as theirs, so the platform is
    // added to tell them apart.
    let platform = client
        .properties
        .as_ref()
        .and_then(|table| table.fields().text("platform"));
    if let [name, _version] = words[..]
        && broker
            .product
            .get()
            .is_some_and(|product| product.starts_with(name))
        && let Some(platform) = platform
            .as_deref()
            .and_then(|text| text.split_whitespace().next())
    {
        words.insert(1, platform);
    }
    Some(words.join(" "))
}
