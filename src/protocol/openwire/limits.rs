//! The caps that only OpenWire has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// A dispatch has about 60 fields. Noise that claims many more is not followed.
pub const SOUGHT_FIELDS: usize = 1024;
/// A command with no message or stack trace is a few ids and names. A longer one is no place to start.
pub const SOUGHT_COMMAND: usize = 1024;
/// A command has a few ids of about 50 bytes, but can repeat a long one from the cache thousands of times.
pub const IDS: Limit = limit(16 * MIB, "of ids and destinations in one OpenWire command");
/// Twice ActiveMQ's largest default prefetch.
pub const AWAITED: Limit = limit(
    65_536,
    "unanswered OpenWire requests, or dispatches to one consumer",
);
/// The same, while the side that is to answer has not been heard, and may not be in the capture.
pub const AWAITED_UNHEARD: Limit = limit(
    2048,
    "OpenWire requests to a broker that has not been heard",
);
/// A transaction can hold an ack for each dispatch.
pub const STAGED: Limit = limit(AWAITED.max, "OpenWire acks waiting for their transactions");
/// An ack whose consumer the cache hides is looked for among this many.
pub const SEARCHED: Limit = limit(64, "consumers searched for one OpenWire ack");
/// A name is kept until the response. No real one is this long.
pub const QUEUE_NAME: Limit = limit(
    512,
    "bytes in the name of an OpenWire queue that is added or removed",
);
