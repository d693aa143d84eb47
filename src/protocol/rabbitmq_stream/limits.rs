//! The caps that only the stream protocol has, each with its reason.

use crate::limits::{INFLATED, Limit, MIB, limit};

/// The largest commands without messages are lists of streams or of confirms. A broker's frames
/// have 1 MiB at most by default.
pub const COMMAND: Limit = limit(4 * MIB, "in one stream command without messages");
/// The sub-entries of one frame share this limit, so that many small ones cannot each expand this
/// far.
pub const UNPACKED: Limit = limit(INFLATED.max, "in the decompressed sub-entries of one frame");
/// How many requests are kept to interpret their responses. Clients wait for each response, or at
/// most pipeline one request for each of their 256 publishers and 256 subscriptions.
pub const REQUESTS_KEPT: usize = 1024;
/// A search accepts commands without messages up to this size. Real ones take a few hundred bytes,
/// and a search that waited for much more could stall on noise.
pub const SOUGHT_COMMAND: usize = 4096;
/// The largest peer-properties that is taken for a greeting. Real ones take 300 bytes.
pub const SOUGHT_GREETING: usize = 16 * 1024;
/// A search waits for at most this much of a publish to see its next entry.
pub const SOUGHT_PUBLISH: usize = MIB;
