//! Undoes the compression that a body's `content_encoding` names.

use std::io::{self, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use crate::limits::{INFLATED, Limit};
use crate::model::Body;

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Deflate,
    Zstd,
}

/// The names that `content_encoding` can give to each kind of compression.
const NAMES: [(Compression, &str); 5] = [
    (Compression::Gzip, "gzip"),
    (Compression::Gzip, "x-gzip"),
    (Compression::Deflate, "deflate"),
    (Compression::Deflate, "zlib"),
    (Compression::Zstd, "zstd"),
];

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Returns the body's compression, and the name by which its `content_encoding` calls it.
fn compression(body: &Body<'_>) -> Option<(Compression, &'static str)> {
    super::content_encodings(body).find_map(|word| {
        NAMES
            .into_iter()
            .find(|(_, name)| word.eq_ignore_ascii_case(name.as_bytes()))
    })
}

/// Returns the decompressed body, or `None` if the body is not compressed. The error is a sentence
/// for the user.
pub fn decompress(body: &Body<'_>) -> Result<Option<Vec<u8>>, String> {
    let Some((compression, name)) = compression(body) else {
        return Ok(None);
    };
    let inflated = match compression {
        Compression::Gzip => read_capped(MultiGzDecoder::new(body.bytes)),
        Compression::Deflate => read_capped(ZlibDecoder::new(body.bytes)),
        Compression::Zstd => zstd::Decoder::with_buffer(body.bytes).and_then(read_capped),
    };
    match inflated {
        Ok(bytes) if bytes.len() > INFLATED.max => {
            Err(format!("more than the limit of {INFLATED}"))
        }
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) => Err(format!("not valid {name}: {error}")),
    }
}

/// Reads up to one byte more than the limit, so that the caller can see whether it was exceeded.
fn read_capped(decoder: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoder
        .take(INFLATED.max as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns the limit on inflated bodies if this body says that it exceeds it. gzip states the
/// inflated size in its last four bytes, and zstd can state it in its header.
pub fn exceeded_limit(body: &Body<'_>) -> Option<&'static Limit> {
    let (compression, _) = compression(body)?;
    let size = match compression {
        Compression::Gzip if body.bytes.starts_with(GZIP_MAGIC) => {
            u32::from_le_bytes(*body.bytes.last_chunk()?).into()
        }
        Compression::Zstd => zstd::zstd_safe::get_frame_content_size(body.bytes).ok()??,
        _ => return None,
    };
    (size > INFLATED.max as u64).then_some(&INFLATED)
}
