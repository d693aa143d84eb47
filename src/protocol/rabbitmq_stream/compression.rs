//! Decompresses the data of a sub-entry, and compresses it again once it has been masked.
//!
//! A saved capture must keep the length of every packet. So masked data is *repacked*: it is
//! compressed with zstd, whatever its sub-entry names, and filler takes up the room that is left.
//! No client writes such filler, so it shows a reader that the data was repacked.

use crate::content::{Codec, Failure, Room};
use crate::model::Mask;
use crate::util::cursor::Problem;

/// The zstd levels at which repacking is tried. The slow one is needed only where little was
/// masked.
const REPACKING_LEVELS: [i32; 2] = [3, 19];

/// The number by which a sub-entry names its compression.
#[derive(Clone, Copy, PartialEq)]
pub struct Compression(pub u8);

impl Compression {
    pub const NONE: Compression = Compression(0);

    fn codec(self) -> Option<Codec> {
        match self.0 {
            1 => Some(Codec::Gzip),
            2 => Some(Codec::Snappy),
            3 => Some(Codec::Lz4),
            4 => Some(Codec::Zstd),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        self.codec().map_or("none", Codec::name)
    }

    /// Returns whether `data` starts with the magic number of this compression, or with that of
    /// zstd, as repacked data does.
    pub fn has_its_magic(self, data: &[u8]) -> bool {
        let found = Codec::by_magic(data);
        self.codec()
            .is_some_and(|own| found == Some(own) || found == Some(Codec::Zstd))
    }

    /// Decompresses the data of a sub-entry, which may have been repacked. `room` limits the size
    /// of the result.
    pub fn unpack(self, data: &[u8], room: &mut Room) -> Result<Vec<u8>, Problem> {
        let (codec, data) = match (without_filler(data), self.codec()) {
            (Some(repacked), _) => (Codec::Zstd, repacked),
            (None, Some(codec)) => (codec, data),
            (None, None) => {
                return Err(Problem::Expected(
                    "a sub-entry in gzip, snappy, lz4 or zstd",
                ));
            }
        };
        codec.undo(data, room).map_err(|failure| match failure {
            Failure::Beyond(_) => Problem::Beyond(room.limit),
            Failure::Invalid(_) => {
                Problem::Expected("valid data in the compression that its sub-entry names")
            }
        })
    }
}

/// Compresses masked data into fewer bytes than `size`, or returns `None` if it does not fit.
pub fn repack(masked: &[u8], size: usize) -> Option<Vec<u8>> {
    let attempts = REPACKING_LEVELS.into_iter();
    attempts
        .filter_map(|level| zstd::bulk::compress(masked, level).ok())
        .find(|packed| packed.len() < size)
}

/// Returns the compressed part of repacked data, or `None` for any other data.
fn without_filler(data: &[u8]) -> Option<&[u8]> {
    let size = zstd::zstd_safe::find_frame_compressed_size(data).ok()?;
    let (packed, rest) = data.split_at_checked(size)?;
    Mask::is_filler(rest).then_some(packed)
}
