//! The caps that only AMQP 0-9-1 has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// The largest default `frame_max` is 128 KiB. A search that waited for much more could stall on noise.
pub const SOUGHT_METHOD: usize = MIB;
/// A client waits for each reply, or at most pipelines the declarations of its topology.
pub const CHANNEL_REQUESTS: Limit = limit(4096, "unanswered requests on one AMQP 0-9-1 channel");
