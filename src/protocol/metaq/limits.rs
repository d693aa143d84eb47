//! The caps that only MetaQ has, each with its reason.

use crate::limits::{Limit, MIB, limit};

/// The longest frame whose end a search waits for. A broker sends 1 MiB at most by default, and a
/// search that waited for much more could stall on noise.
pub const LONGEST_SOUGHT_FRAME: usize = MIB + MIB / 2;
/// The longest real line, that of an XA transaction, has about 500 bytes.
pub const LINE_LENGTH: Limit = limit(2048, "bytes in one MetaQ command line");
/// The longest record that is looked for after damage to a segment file or a value, where any four
/// bytes could be a length. The Java consumer accepts no longer one.
pub const LONGEST_SOUGHT_RECORD: usize = 2 * MIB;
/// For each byte that is searched for a record, this many may be checksummed for headers that turn
/// out to be false. That is about what a search through random data needs.
pub const CHECKSUM_EFFORT: u64 = 256;
