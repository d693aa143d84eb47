//! The broker's own listing of its connections, queues and routes, as `--broker-state` gives it.
//!
//! A listing does not say when it was taken, so any of it may be out of date.

use std::net::SocketAddr;

use super::{Acks, Prefetch, Span, Table};

#[derive(Debug, Default)]
pub struct BrokerState {
    pub connections: Vec<ListedConnection>,
    pub queues: Vec<ListedQueue>,
    /// The resource alarms, each in words such as "low on memory".
    pub alarms: Vec<String>,
}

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
    /// rabbitmqctl does not give the virtual host.
    pub vhost: Option<String>,
    pub name: String,
    /// How many messages waited for a consumer.
    pub ready: Option<u64>,
    pub consumers: Option<u32>,
    /// Each of its consumers reads all of it, and its messages stay when they have been read.
    pub is_stream: bool,
}
