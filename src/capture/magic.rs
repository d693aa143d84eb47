//! Identifies an input by its first bytes: its compression and its format, or what it is instead.

use std::io::{self, Cursor, ErrorKind, Read};

use flate2::read::MultiGzDecoder;

/// The length of pcap's file header. No capture is shorter.
const SHORTEST_CAPTURE: usize = 24;

pub type Source<'a> = Box<dyn Read + Send + 'a>;

pub enum FileType {
    Pcap,
    Pcapng,
}

/// Returns the type of the capture, and a source that yields all of it, decompressed. If the input
/// is no capture, the error says what it is instead.
pub fn identify(source: Source<'_>) -> io::Result<(FileType, Source<'_>)> {
    let (start, source) = peek(source)?;
    let (start, source) = match start[..] {
        [0x1f, 0x8b, ..] => peek(Box::new(MultiGzDecoder::new(source)))?,
        // The second form is a skippable frame, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            peek(Box::new(zstd::Decoder::new(source)?))?
        }
        _ => (start, source),
    };
    match file_type(&start) {
        Some(file_type) if start.len() == SHORTEST_CAPTURE => Ok((file_type, source)),
        _ => Err(io::Error::new(ErrorKind::InvalidData, describe(&start))),
    }
}

/// Returns the first bytes, and a source that still starts with them.
fn peek(mut source: Source<'_>) -> io::Result<(Vec<u8>, Source<'_>)> {
    let mut start = Vec::new();
    source
        .by_ref()
        .take(SHORTEST_CAPTURE as u64)
        .read_to_end(&mut start)?;
    let whole = Read::chain(Cursor::new(start.clone()), source);
    Ok((start, Box::new(whole)))
}

fn file_type(start: &[u8]) -> Option<FileType> {
    match start {
        [0x0a, 0x0d, 0x0d, 0x0a, ..] => Some(FileType::Pcapng),
        // All variants of pcap share half of their magic number, in either byte order.
        [0xa1, 0xb2, ..] | [_, _, 0xb2, 0xa1, ..] => Some(FileType::Pcap),
        _ => None,
    }
}

/// Returns the type of the file that begins here, in the middle of others that were joined with
/// `cat`. A packet could hold the same bytes, so the version or the byte order must fit too.
pub fn joined_file_type(start: &[u8]) -> Option<FileType> {
    match start.first_chunk::<12>()? {
        [0x0a, 0x0d, 0x0d, 0x0a, .., 0x4d, 0x3c, 0x2b, 0x1a]
        | [0x0a, 0x0d, 0x0d, 0x0a, .., 0x1a, 0x2b, 0x3c, 0x4d] => Some(FileType::Pcapng),
        [0xa1, 0xb2, _, _, 0, 2, 0, 4, ..] | [_, _, 0xb2, 0xa1, 2, 0, 4, 0, ..] => {
            Some(FileType::Pcap)
        }
        _ => None,
    }
}

/// Recognises a Windows event trace (ETL), which has no magic number. It starts with the size of
/// its buffers, and how much of the first is used.
fn is_event_trace(start: &[u8]) -> bool {
    const LARGEST_BUFFER: u32 = 16 << 20;
    const BUFFER_HEADER_LENGTH: u32 = 72;

    let (words, _) = start.as_chunks();
    let Some(words) = words.first_chunk() else {
        return false;
    };
    let [size, used] = words.map(u32::from_le_bytes);
    size.is_multiple_of(1024)
        && size <= LARGEST_BUFFER
        && (BUFFER_HEADER_LENGTH..=size).contains(&used)
}

/// Says why an input that starts with these bytes cannot be read, and what the user can do about
/// it.
fn describe(start: &[u8]) -> String {
    let magic = &start[..start.len().min(4)];
    let instead = match magic {
        [] => return "it is empty".into(),
        _ if file_type(magic).is_some() => return "it ends inside its file header".into(),
        [b'P', b'K', ..] => "a zip archive; unpack it first",
        [0xfd, b'7', b'z', b'X'] => "compressed with xz; pipe it in from xzcat",
        [b'B', b'Z', b'h', _] => "compressed with bzip2; pipe it in from bzcat",
        [0x04, 0x22, 0x4d, 0x18] => "compressed with lz4; pipe it in from lz4cat",
        b"GMBU" | b"RTSS" => {
            "a Network Monitor capture; convert it with: editcap -F pcapng FILE out.pcapng"
        }
        b"snoo" => "a snoop capture; convert it with: editcap -F pcapng FILE out.pcapng",
        _ if is_event_trace(start) => {
            "a Windows event trace (ETL); convert it with: etl2pcapng FILE out.pcapng, or for pktmon's with: pktmon etl2pcap FILE"
        }
        [b'[', b'{' | b']' | b'\n' | b'\r', ..] => {
            "JSON; if it is the broker's listing, put --broker-state before it"
        }
        [0xff, 0xfe, ..] => {
            "UTF-16 text, which PowerShell's > makes of any output; capture with -w FILE"
        }
        _ if start
            .iter()
            .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) =>
        {
            "text; tcpdump writes packets only with -w FILE or -w -"
        }
        _ => {
            return format!(
                "it is no pcap or pcapng (it starts {magic:02x?}); editcap converts other formats"
            );
        }
    };
    format!("it is no pcap or pcapng, but seems to be {instead}")
}
