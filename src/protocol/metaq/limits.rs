//! The caps that only MetaQ has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// A broker sends 1 MiB at most by default. A search that waited for much more could stall on noise.
pub const SOUGHT_FRAME: usize = MIB + MIB / 2;
/// The longest real line, that of an XA transaction, has about 500 bytes.
pub const LINE_LENGTH: Limit = limit(2048, "bytes in one MetaQ command line");
/// After damage to a segment file or a value, any four bytes could be a length. The Java consumer takes none above this.
pub const SOUGHT_RECORD: usize = 2 * MIB;
/// Bytes checksummed in vain for each byte that is searched, which is what random data needs.
pub const SEARCH_EFFORT: u64 = 256;
