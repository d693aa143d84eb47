//! The caps that only OpenWire has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// The most fields that a search reads of one candidate. A dispatch has about 60, so noise that
/// claims many more is not followed.
pub const MOST_SOUGHT_FIELDS: usize = 1024;
/// The longest command without a message or a stack trace that a search accepts. Such a
/// command is only a few ids and names.
pub const LONGEST_SOUGHT_COMMAND: usize = 1024;
/// A command has a few ids of about 50 bytes, but it can repeat a long one from the cache thousands
/// of times.
pub const ID_TEXT: Limit = limit(16 * MIB, "of ids and destinations in one OpenWire command");
/// This is twice ActiveMQ's largest default prefetch.
pub const UNANSWERED: Limit = limit(
    65_536,
    "unanswered OpenWire requests, or dispatches to one consumer",
);
/// This takes the place of [`UNANSWERED`] while the side that is to answer has sent nothing. The
/// capture may hold only one direction, and then no answer will ever be seen.
pub const UNANSWERED_ONE_SIDED: Limit = limit(
    2048,
    "OpenWire requests to a broker that has not been heard",
);
/// A transaction can hold an ack for each dispatch.
pub const UNCOMMITTED_ACKS: Limit = limit(
    UNANSWERED.max,
    "OpenWire acks waiting for their transactions",
);
/// If an ack or its dispatch names the consumer by a slot of the cache that we did not see filled,
/// the message is looked for among this many consumers.
pub const CONSUMERS_SEARCHED: Limit = limit(64, "consumers searched for one OpenWire ack");
/// The name is kept until the broker responds. No real name is this long.
pub const QUEUE_NAME: Limit = limit(
    512,
    "bytes in the name of an OpenWire queue that is added or removed",
);
/// A redelivered ack is reported for this many of its messages. The oldest show a loop as well as
/// all of them would.
pub const RETRIES_REPORTED: usize = 64;
