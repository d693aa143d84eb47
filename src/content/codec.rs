//! The encodings that can be wrapped around a body: their names, their magic numbers, and how each
//! is undone within the cap on size.

use std::io::{self, Read};

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use brotli_decompressor::BrotliDecoderParameter;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use lz4_flex::block::DecompressError;

use super::limits::{Failure, Room};
use crate::model::named;
use crate::util::cursor::Cursor;

named! {
    /// An encoding around a body. All but base64 are kinds of compression.
    Codec {
        Gzip = "gzip",
        Deflate = "deflate",
        Zstd = "zstd",
        Snappy = "snappy",
        Lz4 = "lz4",
        Bzip2 = "bzip2",
        Brotli = "brotli",
        Xz = "xz",
        Base64 = "base64",
    }
}

/// The names in use, each without the `application/` and `x-` that may stand before it.
const NAMES: &[(&str, Codec)] = &[
    ("gzip", Codec::Gzip),
    ("deflate", Codec::Deflate),
    ("zlib", Codec::Deflate),
    ("zstd", Codec::Zstd),
    ("zstandard", Codec::Zstd),
    ("snappy", Codec::Snappy),
    ("snappy-framed", Codec::Snappy),
    ("lz4", Codec::Lz4),
    ("bzip2", Codec::Bzip2),
    ("bzip", Codec::Bzip2),
    ("bz2", Codec::Bzip2),
    ("br", Codec::Brotli),
    ("brotli", Codec::Brotli),
    ("xz", Codec::Xz),
    ("lzma", Codec::Xz),
    ("base64", Codec::Base64),
    ("base64url", Codec::Base64),
];

const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const LZ4_MAGIC: &[u8] = b"\x04\x22\x4d\x18";
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
const SNAPPY_FRAMED_MAGIC: &[u8] = b"\xff\x06\0\0sNaPpY";
/// The start of what snappy-java's `SnappyOutputStream` writes. Two version numbers follow it.
const SNAPPY_JAVA_MAGIC: &[u8] = b"\x82SNAPPY\0";

/// Neither a raw snappy block nor an lz4 block can be this many times smaller than its content.
const BEST_BLOCK_RATIO: usize = 256;

impl Codec {
    /// Returns the codec that a content encoding, a media type or Celery's header names.
    pub fn for_label(label: &[u8]) -> Option<Codec> {
        let name = without_prefix(without_prefix(label, "application/"), "x-");
        let mut names = NAMES.iter();
        let (_, codec) = names.find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()))?;
        Some(*codec)
    }

    /// Returns the codec whose magic number the bytes start with. zlib's is short enough to be
    /// there by chance.
    pub fn by_magic(bytes: &[u8]) -> Option<Codec> {
        Some(match bytes {
            _ if bytes.starts_with(GZIP_MAGIC) => Codec::Gzip,
            _ if bytes.starts_with(ZSTD_MAGIC) => Codec::Zstd,
            _ if bytes.starts_with(LZ4_MAGIC) => Codec::Lz4,
            _ if bytes.starts_with(XZ_MAGIC) => Codec::Xz,
            _ if bytes.starts_with(SNAPPY_FRAMED_MAGIC) => Codec::Snappy,
            _ if bytes.starts_with(SNAPPY_JAVA_MAGIC) => Codec::Snappy,
            [b'B', b'Z', b'h', _level, block @ ..] if block.starts_with(b"1AY&SY") => Codec::Bzip2,
            _ if has_zlib_header(bytes) => Codec::Deflate,
            _ => return None,
        })
    }

    /// Returns the extension for a file with these encoded bytes.
    pub fn extension(self, bytes: &[u8]) -> &'static str {
        match self {
            Codec::Gzip | Codec::Deflate if has_zlib_header(bytes) => "zlib",
            Codec::Gzip => "gz",
            Codec::Zstd => "zst",
            Codec::Bzip2 => "bz2",
            Codec::Brotli => "br",
            Codec::Deflate | Codec::Snappy | Codec::Lz4 | Codec::Xz | Codec::Base64 => self.name(),
        }
    }

    /// Returns the size of the content if the encoded bytes state it: gzip does in its last four
    /// bytes, and zstd can in its header.
    pub fn stated_size(self, bytes: &[u8]) -> Option<u64> {
        match self {
            Codec::Gzip if bytes.starts_with(GZIP_MAGIC) => {
                Some(u32::from_le_bytes(*bytes.last_chunk()?).into())
            }
            Codec::Zstd => zstd::zstd_safe::get_frame_content_size(bytes).ok()?,
            _ => None,
        }
    }

    /// Returns the content of the encoded bytes, and takes its size out of `room`, which is what
    /// one body may still decode to.
    pub fn undo(self, bytes: &[u8], room: &mut Room) -> Result<Vec<u8>, Failure> {
        let content = match self {
            // What Celery calls gzip is a zlib stream.
            Codec::Gzip | Codec::Deflate if has_zlib_header(bytes) => {
                read_capped(ZlibDecoder::new(bytes), room)
            }
            Codec::Gzip => read_capped(MultiGzDecoder::new(bytes), room),
            // .NET's `DeflateStream` writes no header.
            Codec::Deflate => read_capped(DeflateDecoder::new(bytes), room),
            Codec::Zstd => zstd::Decoder::with_buffer(bytes).and_then(|it| read_capped(it, room)),
            Codec::Snappy => snappy(bytes, room),
            Codec::Lz4 => lz4(bytes, room),
            Codec::Bzip2 => read_capped(bzip2::bufread::MultiBzDecoder::new(bytes), room),
            Codec::Brotli => brotli(bytes, room),
            Codec::Xz => xz(bytes, room),
            Codec::Base64 => base64(bytes, room),
        };
        content.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => Failure::beyond(room.limit),
            io::ErrorKind::UnexpectedEof => {
                Failure::Invalid(format!("not valid {self}: it is cut short"))
            }
            _ => {
                // Some crates start their errors with the name of the codec.
                let cause = error.to_string();
                let cause = cause.trim_start_matches(&format!("{self}: "));
                Failure::Invalid(format!("not valid {self}: {cause}"))
            }
        })
    }
}

fn without_prefix<'a>(label: &'a [u8], prefix: &str) -> &'a [u8] {
    match label.split_at_checked(prefix.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(prefix.as_bytes()) => rest,
        _ => label,
    }
}

/// Checks for the header of RFC 1950: the method is 8, the window is at most 32 KiB, and the two
/// bytes are a multiple of 31.
fn has_zlib_header(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|&header: &[u8; 2]| {
        header[0] & 0x8f == 0x08 && u16::from_be_bytes(header).is_multiple_of(31)
    })
}

fn read_capped(decoder: impl Read, room: &mut Room) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let outcome = decoder.take(room.left() as u64 + 1).read_to_end(&mut bytes);
    room.take(bytes.len())?;
    outcome.map(|_| bytes)
}

fn snappy(bytes: &[u8], room: &mut Room) -> io::Result<Vec<u8>> {
    if bytes.starts_with(SNAPPY_FRAMED_MAGIC) {
        return read_capped(snap::read::FrameDecoder::new(bytes), room);
    }
    let Some(stream) = bytes.strip_prefix(SNAPPY_JAVA_MAGIC) else {
        return snappy_block(bytes, room);
    };
    let cut = |_| io::Error::from(io::ErrorKind::UnexpectedEof);
    let mut stream = Cursor::new(stream);
    let _versions = stream.u64().map_err(cut)?;
    let mut content = Vec::new();
    while !stream.is_empty() {
        let block = stream.u32().and_then(|size| stream.take(size as usize));
        content.append(&mut snappy_block(block.map_err(cut)?, room)?);
    }
    Ok(content)
}

/// Reads one raw snappy block. The crate allocates the size that a block states, so that is checked
/// first.
fn snappy_block(block: &[u8], room: &mut Room) -> io::Result<Vec<u8>> {
    let size = snap::raw::decompress_len(block)?;
    if size / BEST_BLOCK_RATIO > block.len() {
        return Err(io::Error::other("it states a size that it cannot hold"));
    }
    room.take(size)?;
    Ok(snap::raw::Decoder::new().decompress_vec(block)?)
}

/// Reads lz4 frames, or else a block. Python's and Rust's libraries put a block's size before it.
fn lz4(bytes: &[u8], room: &mut Room) -> io::Result<Vec<u8>> {
    if bytes.starts_with(LZ4_MAGIC) {
        // The decoder stops at the end of each frame.
        let mut decoder = lz4_flex::frame::FrameDecoder::new(bytes);
        let mut content = Vec::new();
        while !decoder.get_ref().is_empty() {
            content.append(&mut read_capped(&mut decoder, room)?);
        }
        return Ok(content);
    }
    let content = lz4_block(bytes, room.left())?;
    room.take(content.len())?;
    Ok(content)
}

fn lz4_block(bytes: &[u8], allowed: usize) -> io::Result<Vec<u8>> {
    let largest = bytes.len().saturating_mul(BEST_BLOCK_RATIO);
    if let Some((size, block)) = bytes.split_first_chunk()
        && let size = u32::from_le_bytes(*size) as usize
        && size <= largest.min(allowed)
        && let Ok(content) = lz4_flex::block::decompress(block, size)
        && content.len() == size
    {
        return Ok(content);
    }
    lz4_flex::block::decompress(bytes, largest.min(allowed)).map_err(|error| match error {
        DecompressError::OutputTooSmall { .. } if largest > allowed => {
            io::ErrorKind::FileTooLarge.into()
        }
        _ => io::Error::other(error),
    })
}

fn brotli(bytes: &[u8], room: &mut Room) -> io::Result<Vec<u8>> {
    const BUFFER_SIZE: usize = 4096;
    let mut decoder = brotli_decompressor::Decompressor::new(bytes, BUFFER_SIZE);
    // A large window is no part of RFC 7932, and would let a few bytes ask for a gigabyte.
    decoder.set_parameter(BrotliDecoderParameter::BROTLI_DECODER_PARAM_LARGE_WINDOW, 0);
    read_capped(decoder, room)
}

/// Reads xz, or else the older `.lzma`. The crate's dictionary grows with the output, whatever size
/// the header states, so it needs no limit of its own.
fn xz(bytes: &[u8], room: &mut Room) -> io::Result<Vec<u8>> {
    if bytes.starts_with(XZ_MAGIC) {
        read_capped(lzma_rust2::XzReader::new(bytes, true), room)
    } else {
        lzma_rust2::LzmaReader::new_mem_limit(bytes, u32::MAX, None)
            .and_then(|it| read_capped(it, room))
    }
}

/// Reads either alphabet, with or without padding and line breaks.
fn base64(text: &[u8], room: &mut Room) -> io::Result<Vec<u8>> {
    room.take(base64::decoded_len_estimate(text.len()))?;
    let alphabet = match memchr::memchr2(b'-', b'_', text) {
        Some(_) => &base64::alphabet::URL_SAFE,
        None => &base64::alphabet::STANDARD,
    };
    let config =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let mut text = text.to_vec();
    text.retain(|byte| !b"\r\n".contains(byte));
    GeneralPurpose::new(alphabet, config)
        .decode(text)
        .map_err(io::Error::other)
}
