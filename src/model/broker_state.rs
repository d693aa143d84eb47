//! The broker's own listing of its connections, queues and routes, as `--broker-state` gives it.
//!
//! A listing does not say when it was taken, so any of it may be out of date.

use std::collections::HashMap;
use std::net::SocketAddr;

use super::{Acks, Prefetch, Routed, Routes, Span, Table};

/// All that the broker has listed. The state is indexed when it is made, so its lists must not be
/// changed afterwards.
#[derive(Debug, Default)]
pub struct BrokerState {
    pub connections: Vec<ListedConnection>,
    pub queues: Vec<ListedQueue>,
    /// The resource alarms, each in words such as "low on memory".
    pub alarms: Vec<String>,
    /// The exchanges and bindings of each virtual host.
    routes: HashMap<String, Routes>,
    /// The positions in `connections` for each client's address.
    connections_by_client: HashMap<SocketAddr, Vec<usize>>,
    /// The positions in `queues` for each name.
    queues_by_name: HashMap<String, Vec<usize>>,
}

impl BrokerState {
    pub fn new(
        connections: Vec<ListedConnection>,
        queues: Vec<ListedQueue>,
        routes: HashMap<String, Routes>,
        alarms: Vec<String>,
    ) -> BrokerState {
        let mut connections_by_client: HashMap<_, Vec<_>> = HashMap::new();
        for (position, connection) in connections.iter().enumerate() {
            let client = canonical(connection.client);
            connections_by_client
                .entry(client)
                .or_default()
                .push(position);
        }
        let mut queues_by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (position, queue) in queues.iter().enumerate() {
            queues_by_name
                .entry(queue.name.clone())
                .or_default()
                .push(position);
        }
        BrokerState {
            connections,
            queues,
            alarms,
            routes,
            connections_by_client,
            queues_by_name,
        }
    }

    /// Finds the connection between these addresses. The broker's address is often translated on
    /// the way, so the client's alone will do if only one connection has it.
    pub fn connection(&self, client: SocketAddr, server: SocketAddr) -> Option<&ListedConnection> {
        let positions = self.connections_by_client.get(&canonical(client))?;
        let from_client = || {
            positions
                .iter()
                .map(|&position| &self.connections[position])
        };
        from_client()
            .find(|listed| canonical(listed.server) == canonical(server))
            .or_else(|| only(from_client()))
    }

    /// Finds the queue of that name in a virtual host. If the virtual host is not known, the name
    /// must belong to only one queue.
    pub fn queue(&self, vhost: Option<&str>, name: &[u8]) -> Option<&ListedQueue> {
        let positions = self.queues_by_name.get(str::from_utf8(name).ok()?)?;
        let named = positions.iter().map(|&position| &self.queues[position]);
        only(named.filter(|queue| vhost.is_none() || queue.vhost.as_deref() == vhost))
    }

    /// Works out where a publish went, if the routes were then as they are listed.
    ///
    /// It tries every binding of a topic exchange, so its answer is worth keeping. The caller must
    /// allow for the further keys that a message can have in its `CC` and `BCC` headers.
    pub fn route(&self, vhost: Option<&str>, exchange: &[u8], key: &[u8]) -> Routed<'_> {
        let routes = vhost.and_then(|vhost| self.routes.get(vhost));
        // JSON cannot list a name that is not UTF-8.
        let (Some(routes), Ok(exchange), Ok(key)) =
            (routes, str::from_utf8(exchange), str::from_utf8(key))
        else {
            return Routed::Unknown;
        };
        routes.route(exchange, key, |name| self.queue(vhost, name.as_bytes()))
    }
}

/// Gives an IPv4-mapped address in its IPv4 form, and drops the scope of an IPv6 address.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Returns the item if there is exactly one.
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

/// A connection, as the broker's state lists it.
#[derive(Debug)]
pub struct ListedConnection {
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// The name that the client gave it.
    pub name: Option<String>,
    pub user: Option<String>,
    pub vhost: Option<String>,
    /// The heartbeat timeout. Zero means that heartbeats are off.
    pub timeout: Option<Span>,
    pub frame_max: Option<u32>,
    /// The client's software and version.
    pub product: Option<String>,
    /// The table with which the client introduced itself. Its credentials are masked.
    pub client_properties: Option<Table>,
    /// An alarm holds up its publishes.
    pub is_blocked: bool,
    pub channels: Vec<ListedChannel>,
}

#[derive(Debug, Default)]
pub struct ListedChannel {
    pub number: u16,
    /// Whether the broker confirms its publishes, if the listing says.
    pub confirms: Option<bool>,
    /// The limit that all of its consumers share.
    pub shared_prefetch: Prefetch,
    /// How many deliveries its consumers held in all.
    pub unacked: Option<u32>,
    pub consumers: Vec<ListedConsumer>,
}

#[derive(Debug)]
pub struct ListedConsumer {
    pub tag: String,
    pub queue: String,
    pub acks: Acks,
    pub prefetch: Prefetch,
}

#[derive(Debug)]
pub struct ListedQueue {
    /// rabbitmqctl does not give the virtual host, and it cannot always be worked out.
    pub vhost: Option<String>,
    pub name: String,
    /// How many messages waited for a consumer.
    pub ready: Option<u64>,
    pub consumers: Option<u32>,
    /// Each of its consumers reads all of it, and its messages stay when they have been read.
    pub is_stream: bool,
}
