//! The caps that only AMQP 1.0 has, each with its reason.

use crate::limits::{Limit, limit};

/// A search for a frame accepts only performatives up to this size. Real ones take a few hundred
/// bytes, and a search that waited for much more could stall on noise.
pub const SOUGHT_PERFORMATIVE_SIZE: usize = 64 * 1024;
/// An array of nulls, zeros or booleans can claim four billion elements in ten bytes. Real arrays
/// of that kind are short.
pub const IMPLIED_VALUES: Limit = limit(
    65_536,
    "array elements without bytes in one AMQP 1.0 frame or message",
);
/// A client waits for the answer to each declare or discharge, or at most pipelines a few.
pub const COORDINATOR_REQUESTS: Limit = limit(
    256,
    "unanswered declares and discharges on one AMQP 1.0 session",
);
/// A client waits for each response, or at most pipelines the declarations of its topology.
pub const MANAGEMENT_REQUESTS: Limit = limit(
    4096,
    "unanswered management requests on one AMQP 1.0 session",
);
/// If attaches or begins were missed, the two sides' numbers are matched only among this many
/// links or sessions. That bounds the work for one frame, and few connections have more.
pub const LINKS_COMPARED: usize = 64;
