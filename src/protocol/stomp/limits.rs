//! The caps that only STOMP has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// ActiveMQ allows 10 KiB in one header. Frameworks put stack traces of 100 KiB into them.
pub const HEAD: Limit = limit(MIB, "in the headers of one STOMP frame");

// A search keeps no state, so it reads an incomplete frame again whenever more of it has come.
// These four bound that work.
/// The longest first line and headers that a search waits for.
pub const LONGEST_SOUGHT_HEAD: usize = 16 * 1024;
/// The longest body that is searched for its NUL, because it has no `content-length`.
pub const LONGEST_SOUGHT_TEXT: usize = 128 * 1024;
/// The longest body with a `content-length` that a search waits for.
pub const LONGEST_SOUGHT_BODY: usize = MIB;
/// The most bytes of heart-beats that a search skips before a frame.
pub const MOST_SOUGHT_BEATS: usize = 1024;

/// A publisher that does not wait for its receipts has some thousands in flight.
pub const RECEIPTS: Limit = limit(65_536, "STOMP receipts awaited on one connection");
/// A proxy that serves many users over one connection has some thousands.
pub const SUBSCRIPTIONS: Limit = limit(65_536, "STOMP subscriptions on one connection");
/// A subscription with no prefetch limit can be handed a whole backlog.
pub const UNACKED: Limit = limit(262_144, "unacknowledged STOMP deliveries on one connection");
/// How many deliveries are remembered for a subscription that may never acknowledge any.
pub const UNACKED_IN_UNKNOWN_MODE: usize = 2048;
/// How many acks are kept until their transactions end.
pub const UNCOMMITTED_ACKS: usize = 65_536;
/// Several subscriptions can get a message under one id. This many of those copies are searched for
/// the one that an ack means.
pub const COPIES_SEARCHED: usize = 256;
/// If the ack mode is unknown, an ack is assumed to cover earlier deliveries too. This many of
/// those are remembered, in case a later ack proves that wrong.
pub const PRESUMED_ACKED: usize = 256;
/// The bytes of memory that are charged for each entry in the decoder's tables.
pub const ENTRY_SIZE: usize = 128;
