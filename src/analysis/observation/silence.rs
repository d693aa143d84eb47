//! A side that has sent nothing for longer than its timeout.

use crate::model::{HeartbeatGap, Side, Stamp};

/// A heartbeat gap, and what is needed to explain it.
pub struct Silence {
    pub side: Side,
    pub gap: HeartbeatGap,
    pub until: Stamp,
    pub host: Host,
    /// The last thing that the side sent.
    pub last_sent: Option<LastSent>,
    /// Whether the other side has given up on the silent one, and has hung up with no goodbye.
    pub is_given_up: bool,
}

/// The last thing that a side sent before it fell silent.
#[derive(Clone, Copy)]
pub enum LastSent {
    Command(&'static str),
    Heartbeat,
}

/// What TCP has shown of a side's host while that side was silent.
#[derive(Clone, Copy, Default)]
pub enum Host {
    #[default]
    Unknown,
    /// It acknowledged data `count` times, the last time in packet `last`.
    Acknowledging { last: Stamp, count: u32 },
    /// Its peer retransmitted `count` times, the first time in packet `first`.
    Unreachable { first: Stamp, count: u32 },
}
