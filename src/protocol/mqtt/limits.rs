//! The caps that only MQTT has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// A gateway may subscribe to the topics of all its devices at once.
pub const FILTERS: Limit = limit(100_000, "topic filters in one MQTT packet");

/// The longest packet whose end a search waits for. A search that waited for much more could stall
/// on noise.
pub const LONGEST_SOUGHT_PACKET: usize = MIB + MIB / 2;
/// The longest packet whose end a search waits for, if its first bytes could well be noise.
pub const LONGEST_DOUBTFUL_PACKET: usize = 4096;
/// A search checks this many bytes of each packet. Together with [`PACKETS_CHECKED`], that bounds
/// its work even when the bytes arrive one at a time.
pub const BYTES_CHECKED: usize = 512;
/// A search checks this many packets in a row.
pub const PACKETS_CHECKED: usize = 16;
/// In unknown traffic, this many zero bytes of each segment are tried as the start of a topic's
/// length. A payload of text has none, and 2 KiB of random bytes have about this many.
pub const ZEROS_TRIED: usize = 8;

/// Subscriptions are indexed by up to this many of their first levels. AWS IoT allows 8 in all.
pub const LEVELS_INDEXED: usize = 16;
/// A delivery is compared with this many of the subscriptions that are alike up to their first
/// wildcard.
pub const FILTERS_COMPARED: Limit = limit(
    256,
    "MQTT subscriptions that are alike up to their first wildcard",
);
/// How many messages are kept for a side to acknowledge while it has sent nothing. The capture may
/// hold only one direction, and then no acknowledgement will ever be seen.
pub const IN_FLIGHT_ONE_SIDED: usize = 2048;
/// The bytes of memory that are charged for each entry of a table, besides the names in it.
pub const ENTRY_SIZE: usize = 64;
