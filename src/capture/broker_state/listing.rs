//! Reads the connections, channels, queues and other objects in one JSON document of the broker's
//! state. RabbitMQ's management API and rabbitmqctl name some of their columns differently.

use std::net::{IpAddr, SocketAddr};

use serde::Deserialize;
use serde_json::Value;

use super::error::Problem;
use super::properties;
use super::row::{Kind, Row};
use crate::model::{
    Acks, Alternate, Destination, ExchangeType, Guarded, ListedChannel, ListedConnection,
    ListedConsumer, ListedExchange, ListedQueue, Named, Prefetch, Secrets, Span, Table,
};

/// The alarms, in the words that the broker uses when it blocks a connection.
const LOW_ON_MEMORY: &str = "low on memory";
const LOW_ON_DISK: &str = "low on disk";

/// The objects of one document. They are usually all of one kind.
#[derive(Default)]
pub struct Listing {
    /// Whether the document lists all objects of its kind. One page of several, the result of a
    /// search and a single object do not.
    pub is_whole: bool,
    pub connections: Vec<ConnectionRow>,
    pub channels: Vec<ChannelRow>,
    pub consumers: Vec<ConsumerRow>,
    pub queues: Vec<ListedQueue>,
    pub bindings: Vec<BindingRow>,
    pub exchanges: Vec<ExchangeRow>,
    pub alarms: Vec<&'static str>,
}

/// A connection that has not been joined with its channels yet.
pub struct ConnectionRow {
    /// The ids by which channels refer to it: its pid in rabbitmqctl, and its name in the API.
    pub ids: Vec<String>,
    pub connection: ListedConnection,
}

/// A channel, with the ids that join it to its connection and to its consumers.
pub struct ChannelRow {
    pub pid: Option<String>,
    pub connection_id: String,
    pub channel: ListedChannel,
}

/// A consumer, with the id that joins it to its channel.
pub struct ConsumerRow {
    pub channel_id: ChannelId,
    pub consumer: ListedConsumer,
}

/// The id by which a consumer refers to its channel.
pub enum ChannelId {
    Pid(String),
    Number { connection_id: String, number: u16 },
}

pub struct BindingRow {
    pub vhost: Option<String>,
    pub source: String,
    pub key: String,
    pub destination: Destination,
}

pub struct ExchangeRow {
    pub vhost: Option<String>,
    pub name: String,
    pub exchange: ListedExchange,
}

impl Listing {
    pub fn add(&mut self, row: &Row, secrets: Secrets) -> Result<(), Problem> {
        let missing = |objects, columns| Problem::MissingColumns { objects, columns };
        match row.kind().ok_or(Problem::OtherJson)? {
            Kind::Connection => {
                let has_both_hosts = row.has_any(&["peer_host"]) && row.has_any(&["host"]);
                if !has_both_hosts && !row.has_any(&["name"]) {
                    return Err(missing(
                        "connections",
                        "pid and name, which rabbitmqctl leaves out by default",
                    ));
                }
                self.connections.extend(connection(row, secrets));
            }
            Kind::Channel => {
                if !row.has_any(&["vhost", "number"])
                    || !row.has_any(&["connection", "connection_details", "node"])
                {
                    return Err(missing(
                        "channels",
                        "connection and number, which rabbitmqctl leaves out by default",
                    ));
                }
                self.channels.extend(channel(row));
            }
            Kind::Consumer => self.consumers.extend(consumer(row)),
            Kind::Queue => self.queues.extend(queue(row)),
            Kind::Binding => {
                // To skip a binding would make its messages seem to go nowhere.
                let binding = binding(row)
                    .ok_or(missing("bindings", "for the source, destination or key"))?;
                self.bindings.push(binding);
            }
            Kind::Exchange => self.exchanges.extend(exchange(row)),
            Kind::Node => self.alarms.extend(node_alarms(row)),
            Kind::Alarms => self.alarms.extend(reported_alarms(row)),
        }
        Ok(())
    }
}

/// Returns `None` for a connection without addresses, such as a shovel's inside the broker, and for
/// one in its handshake, whose columns hold placeholders.
fn connection(row: &Row, secrets: Secrets) -> Option<ConnectionRow> {
    let (client, server) = addresses(row)?;
    let state = row.text("/state");
    if !matches!(
        state,
        None | Some("running" | "flow" | "blocking" | "blocked" | "closing" | "closed")
    ) {
        return None;
    }

    let listed_properties = row.get("/client_properties").and_then(properties::table);
    let client_properties =
        listed_properties.map(|table| Table::copy_of(&Guarded(&table, secrets)));
    let property = |name| client_properties.as_ref()?.fields().text(name);
    let names = [
        row.string(&["/user_provided_name"]),
        property("connection_name"),
        row.string(&["/container_id"]),
    ];
    let product = property("product").map(|product| match property("version") {
        Some(version) => format!("{product} {version}"),
        None => product,
    });
    let timeout = row
        .number::<u16>("/timeout")
        .filter(|_| agrees_on_a_timeout(row));

    let connection = ListedConnection {
        client,
        server,
        name: names.into_iter().flatten().find(|name| !name.is_empty()),
        user: row.string(&["/user"]),
        vhost: row.string(&["/vhost"]),
        timeout: timeout.map(|seconds| Span::seconds(seconds.into())),
        // Zero and the largest number both mean no limit.
        frame_max: row
            .number("/frame_max")
            .filter(|size| (1..u32::MAX).contains(size)),
        product,
        client_properties,
        // A connection that is `blocking` has not published since the alarm, so nothing is held up.
        is_blocked: state == Some("blocked"),
        channels: Vec::new(),
    };
    let ids = [row.string(&["/pid"]), row.string(&["/name"])];
    Some(ConnectionRow {
        ids: ids.into_iter().flatten().collect(),
        connection,
    })
}

/// Returns whether the listed timeout holds for both sides. In AMQP 0-9-1 and before, both sides
/// agree on one timeout. In AMQP 1.0 each has its own, and the listing gives only the broker's.
fn agrees_on_a_timeout(row: &Row) -> bool {
    match row.get("/protocol") {
        None => true,
        Some(Value::String(name)) => name.contains(" 0-"),
        Some(version) => version[0] == 0,
    }
}

/// Returns the client's address and the broker's. If their columns are missing, they are taken from
/// the connection's name, which is `client -> broker`.
fn addresses(row: &Row) -> Option<(SocketAddr, SocketAddr)> {
    let address = |host, port| {
        Some(SocketAddr::new(
            ip_address(row.get(host)?)?,
            row.number(port)?,
        ))
    };
    let from_name = || {
        let (client, server) = row.text("/name")?.split_once(" -> ")?;
        Some((client.parse().ok()?, server.parse().ok()?))
    };
    address("/peer_host", "/peer_port")
        .zip(address("/host", "/port"))
        .or_else(from_name)
}

/// Reads an IP address. The API writes an address as text, and rabbitmqctl as its four bytes or its
/// eight groups.
fn ip_address(host: &Value) -> Option<IpAddr> {
    let address = IpAddr::deserialize(host)
        .or_else(|_| <[u8; 4]>::deserialize(host).map(IpAddr::from))
        .or_else(|_| <[u16; 8]>::deserialize(host).map(IpAddr::from));
    Some(address.ok()?.to_canonical())
}

fn channel(row: &Row) -> Option<ChannelRow> {
    Some(ChannelRow {
        pid: row.string(&["/pid"]),
        connection_id: row.string(&["/connection", "/connection_details/name"])?,
        channel: ListedChannel {
            number: row.number("/number")?,
            confirms: row.flag("/confirm"),
            // The column `prefetch_count` is only what the channel's next consumer would get.
            shared_prefetch: prefetch(row.number("/global_prefetch_count")),
            unacked: row.number("/messages_unacknowledged"),
            consumers: Vec::new(),
        },
    })
}

/// Returns `None` for a consumer without a channel, such as a link of AMQP 1.0.
fn consumer(row: &Row) -> Option<ConsumerRow> {
    let channel_id = match row.string(&["/channel_pid"]) {
        Some(pid) => ChannelId::Pid(pid),
        None => ChannelId::Number {
            connection_id: row.string(&["/channel_details/connection_name"])?,
            number: row.number("/channel_details/number")?,
        },
    };
    let consumer = ListedConsumer {
        tag: row.string(&["/consumer_tag"])?,
        queue: row.string(&["/queue_name", "/queue/name"])?,
        acks: match row.flag("/ack_required") {
            Some(true) => Acks::Manual,
            Some(false) => Acks::Automatic,
            None => Acks::Unknown,
        },
        prefetch: prefetch(row.number("/prefetch_count")),
    };
    Some(ConsumerRow {
        channel_id,
        consumer,
    })
}

fn prefetch(count: Option<u32>) -> Prefetch {
    match count {
        Some(0) => Prefetch::Unlimited,
        Some(limit) => Prefetch::Limit(limit),
        None => Prefetch::Unknown,
    }
}

fn queue(row: &Row) -> Option<ListedQueue> {
    Some(ListedQueue {
        vhost: row.string(&["/vhost"]),
        name: row.string(&["/name"])?,
        ready: row.number("/messages_ready"),
        consumers: row.number("/consumers"),
        is_stream: row.text("/type") == Some("stream"),
    })
}

fn binding(row: &Row) -> Option<BindingRow> {
    let name = row.string(&["/destination", "/destination_name"])?;
    let destination = match row
        .string(&["/destination_type", "/destination_kind"])?
        .as_str()
    {
        "exchange" => Destination::Exchange(name),
        _ => Destination::Queue(name),
    };
    Some(BindingRow {
        vhost: row.string(&["/vhost"]),
        source: row.string(&["/source", "/source_name"])?,
        key: row.string(&["/routing_key"])?,
        destination,
    })
}

fn exchange(row: &Row) -> Option<ExchangeRow> {
    Some(ExchangeRow {
        vhost: row.string(&["/vhost"]),
        name: row.string(&["/name"])?,
        exchange: ListedExchange {
            exchange_type: row.text("/type").and_then(ExchangeType::named),
            alternate: alternate(row),
        },
    })
}

/// Returns an exchange's alternate exchange. An argument overrules a policy. The listing names an
/// exchange's policy, but not what it sets.
fn alternate(row: &Row) -> Alternate {
    let Some(arguments) = row.get("/arguments").and_then(properties::table) else {
        return Alternate::Unknown;
    };
    if let Some(name) = arguments.fields().text("alternate-exchange") {
        return Alternate::Exchange(name);
    }
    let has_no_policy = match row.get("/policy") {
        Some(policy) => policy == "" || policy.is_null(),
        // The API leaves out an empty policy. If these other columns are there, the request did not
        // select columns, so the policy is really empty.
        None => row.has_any(&["vhost"]) && row.has_any(&["user_who_performed_action"]),
    };
    if has_no_policy {
        Alternate::Nowhere
    } else {
        Alternate::Unknown
    }
}

fn node_alarms(row: &Row) -> impl Iterator<Item = &'static str> {
    [
        ("/mem_alarm", LOW_ON_MEMORY),
        ("/disk_free_alarm", LOW_ON_DISK),
    ]
    .into_iter()
    .filter(|(column, _)| row.flag(column) == Some(true))
    .map(|(_, alarm)| alarm)
}

/// Reads sentences such as "Memory alarm on node rabbit@mq1".
fn reported_alarms(row: &Row) -> impl Iterator<Item = &'static str> {
    let lists = ["/local", "/global"]
        .into_iter()
        .filter_map(|column| row.get(column)?.as_array());
    lists.flatten().filter_map(|sentence| {
        let (resource, _) = sentence.as_str()?.split_once(" alarm ")?;
        match resource {
            "Memory" => Some(LOW_ON_MEMORY),
            "Free disk space" => Some(LOW_ON_DISK),
            _ => None,
        }
    })
}
