//! What is known about a connection before its first command, from outside the capture.

use crate::model::{Acks, Fact, Prefetch, Scope, Span};

/// The facts with which a connection starts. Each names its source, so that whatever the capture
/// then shows can overrule it.
#[derive(Clone, Default)]
pub struct Seed {
    /// The name that the client gave the connection.
    pub name: Fact<String>,
    pub vhost: Fact<String>,
    pub user: Fact<String>,
    pub frame_max: Fact<u32>,
    /// The heartbeat timeout of both sides.
    pub timeout: Fact<Span>,
    pub consumers: Vec<ConsumerSeed>,
}

/// A consumer that subscribed before the capture began.
#[derive(Clone)]
pub struct ConsumerSeed {
    pub scope: Scope,
    pub channel: Option<u16>,
    pub tag: Box<[u8]>,
    pub queue: Fact<Box<[u8]>>,
    pub acks: Fact<Acks>,
    pub prefetch: Fact<Prefetch>,
}
