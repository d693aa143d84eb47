//! Undoes a body's `content_encoding`.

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

fn compression(body: &Body<'_>) -> Option<(Compression, &'static str)> {
    use Compression::*;
    let known = [
        (Gzip, "gzip"),
        (Gzip, "x-gzip"),
        (Deflate, "deflate"),
        (Deflate, "zlib"),
        (Zstd, "zstd"),
    ];
    super::encodings(body).find_map(|word| {
        known
            .into_iter()
            .find(|(_, name)| word.eq_ignore_ascii_case(name.as_bytes()))
    })
}

/// Returns `None` if the body is not compressed.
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

fn read_capped(decoder: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    decoder
        .take(INFLATED.max as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// gzip and zstd state the size that they inflate to.
pub fn limit_in_sight(body: &Body<'_>) -> Option<&'static Limit> {
    let size = match compression(body)?.0 {
        Compression::Gzip if body.bytes.starts_with(&[0x1f, 0x8b]) => {
            u32::from_le_bytes(*body.bytes.last_chunk()?).into()
        }
        Compression::Zstd => zstd::zstd_safe::get_frame_content_size(body.bytes).ok()??,
        _ => return None,
    };
    (size > INFLATED.max as u64).then_some(&INFLATED)
}
