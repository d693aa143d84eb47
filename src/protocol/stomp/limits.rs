//! The caps that only STOMP has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// ActiveMQ allows 10 KiB in one header. Frameworks put stack traces of 100 KiB into them.
pub const HEAD: Limit = limit(MIB, "in the headers of one STOMP frame");

// A search keeps no state, so it reads an incomplete frame again whenever more of it has come.
// These four bound that work.
pub const LONGEST_SOUGHT_HEAD: usize = 16 * 1024;
/// The longest body that is searched for its NUL, because it has no `content-length`.
pub const LONGEST_SOUGHT_TEXT: usize = 128 * 1024;
pub const LONGEST_SOUGHT_BODY: usize = MIB;
/// The bytes of heart-beats that may come before a frame.
pub const MOST_SOUGHT_BEATS: usize = 1024;

/// A publisher that does not wait for its receipts has some thousands in flight.
pub const RECEIPTS: Limit = limit(65_536, "STOMP receipts awaited on one connection");
/// A proxy that serves many users over one connection has some thousands.
pub const SUBSCRIPTIONS: Limit = limit(65_536, "STOMP subscriptions on one connection");
/// A subscription with no prefetch limit can be handed a whole backlog.
pub const UNACKED: Limit = limit(262_144, "unacknowledged STOMP deliveries on one connection");
/// How many deliveries are remembered for a subscription that may never acknowledge any.
pub const UNACKED_IN_DOUBT: usize = 2048;
/// The acks that wait for their transactions.
pub const UNCOMMITTED: usize = 65_536;
/// How many deliveries with one id are searched for that of the subscription which an ack names.
pub const COPIES_SEARCHED: usize = 256;
/// How many deliveries are remembered that an ack of an unknown mode was taken to cover.
pub const PRESUMED_ACKED: usize = 256;
/// About what an entry in one of the decoder's tables takes, which is charged to the budget.
pub const ENTRY_SIZE: usize = 128;
