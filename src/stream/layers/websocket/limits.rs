//! The caps of the WebSocket layer, each with its reason.

use crate::limits::{self, Limit, limit};

/// The size of an upgrade request or response, with its cookies and tokens. Servers allow 8 to 32
/// KiB.
pub const HEAD: usize = 64 * 1024;
/// The number of headers in an upgrade request or response. RabbitMQ allows 100.
pub const HEADERS: usize = 256;
/// The size of an inflated message. It has room for the largest frame of the protocol inside.
pub const INFLATED: Limit = limit(limits::FRAME.max, "in one inflated WebSocket message");
/// If this many messages cannot be inflated before any has shown a protocol, the connection is
/// given up as unreadable.
pub const FAILED_MESSAGES: u32 = 16;
/// How many bytes of a side wait to be saved until it is known to be a broker's connection.
pub const HELD_WHILE_UNKNOWN: u64 = 2 * limits::KEPT_FOR_RECOGNITION as u64;
