//! The caps that only AMQP 0-9-1 has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// A search for a frame accepts only methods below this size. The largest default `frame_max` is
/// 128 KiB, and a search that waited for much more could stall on noise.
pub const SOUGHT_METHOD_SIZE: usize = MIB;
/// Real clients stay far below this. They wait for each reply, or at most pipeline the declarations
/// of their topology.
pub const CHANNEL_REQUESTS: Limit = limit(4096, "unanswered requests on one AMQP 0-9-1 channel");
