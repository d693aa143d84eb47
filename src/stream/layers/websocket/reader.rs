//! Cuts one side's bytes into the headers and payloads of frames, across segments and holes.

use std::ops::Range;

use super::frame::{Header, Key, LONGEST_HEADER, Opcode, Parsed, keyed};
use super::search::{Search, Sought};

/// A search can find a false header. The reader is sure of its place in the stream once this many
/// headers have followed one another.
const HEADERS_TO_BE_SURE: u8 = 4;

/// Keeps its place among the frames of one side, and searches for a frame when it has lost it.
pub struct Reader {
    /// The stream offset of the next byte.
    pub offset: u64,
    state: State,
    /// How many more headers must be read before the place is sure.
    headers_until_sure: u8,
    /// Whether a message has fragments still to come. It is `None` after a search.
    is_inside_message: Option<bool>,
}

enum State {
    Searching(Search),
    /// A frame is known to start at this offset.
    SkippingTo(u64),
    /// A header is due, of which these first bytes have come.
    Header(Vec<u8>),
    /// The payload of this frame is due, of which this many bytes have `passed`.
    Payload {
        header: Header,
        passed: u64,
    },
}

/// The next thing in the stream, with where it lies.
pub enum Piece<'a> {
    /// These bytes belong to no frame whose header we have.
    Skipped,
    Header(Header, Range<u64>),
    /// Each frame has one or more of these, even if its payload is empty.
    Payload(Payload<'a>),
    /// No header stands at this offset, where one was due. A search begins.
    Broken {
        offset: u64,
        was_sure: bool,
    },
}

/// Some or all of a frame's payload, as it is on the wire.
pub struct Payload<'a> {
    pub header: Header,
    pub bytes: &'a [u8],
    /// The key for the first of these bytes.
    pub key: Option<Key>,
    pub range: Range<u64>,
    pub ends_frame: bool,
}

impl Payload<'_> {
    /// Returns the status code, if this is all the payload of a close frame that has one.
    pub fn close_status(&self) -> Option<u16> {
        let is_whole = self.bytes.len() as u64 == self.header.payload_length;
        if self.header.opcode != Opcode::Close || !is_whole {
            return None;
        }
        Some(u16::from_be_bytes(
            *keyed(self.bytes, self.key).first_chunk()?,
        ))
    }
}

impl Reader {
    /// Makes a reader for a stream in which a frame starts at `offset`.
    pub fn at_start(offset: u64) -> Self {
        Reader {
            offset,
            state: State::Header(Vec::new()),
            headers_until_sure: 0,
            is_inside_message: Some(false),
        }
    }

    /// Makes a reader that has to search, from `offset` on. `preview` are the bytes that will come
    /// first. Together they may prove a frame that none of their segments does.
    pub fn mid_stream(offset: u64, preview: &[u8]) -> Self {
        let found = Search::default().find(preview, offset, Sought::Any);
        Reader {
            offset,
            state: match found {
                Some(at) => State::SkippingTo(offset + at as u64),
                None => State::Searching(Search::default()),
            },
            headers_until_sure: HEADERS_TO_BE_SURE,
            is_inside_message: None,
        }
    }

    /// Returns whether it is following frames, and not searching for one.
    pub fn is_in_step(&self) -> bool {
        matches!(self.state, State::Header(_) | State::Payload { .. })
    }

    /// Returns whether the frames that it follows cannot be a false find of the search.
    pub fn is_sure(&self) -> bool {
        self.headers_until_sure == 0
    }

    /// Returns the offset of the first byte that has not been given out in a piece.
    pub fn first_held(&self) -> u64 {
        match &self.state {
            State::Header(start) => self.offset - start.len() as u64,
            _ => self.offset,
        }
    }

    /// Takes the next piece off the front of a segment. Returns `None` once the segment is used up.
    pub fn next<'a>(&mut self, bytes: &mut &'a [u8], sought: Sought) -> Option<Piece<'a>> {
        let frame_start = match &mut self.state {
            State::Payload { header, passed } => {
                let (header, passed) = (*header, *passed);
                return self.next_payload(header, passed, bytes);
            }
            _ if bytes.is_empty() => return None,
            State::Header(_) => return self.next_header(bytes),
            State::Searching(search) => search.find(bytes, self.offset, sought),
            State::SkippingTo(offset) => {
                Some((*offset - self.offset) as usize).filter(|&at| at < bytes.len())
            }
        };
        self.take(bytes, frame_start.unwrap_or(bytes.len()));
        if frame_start.is_some() {
            self.state = State::Header(Vec::new());
        }
        match frame_start {
            Some(0) => self.next_header(bytes),
            _ => Some(Piece::Skipped),
        }
    }

    fn take<'a>(&mut self, bytes: &mut &'a [u8], count: usize) -> &'a [u8] {
        let (taken, rest) = bytes.split_at(count);
        *bytes = rest;
        self.offset += count as u64;
        taken
    }

    fn next_header<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Piece<'a>> {
        let offset = self.first_held();
        let State::Header(start) = &mut self.state else {
            return None;
        };
        let held = start.len();
        let parsed = if held == 0 {
            Header::parse(bytes)
        } else {
            Header::parse(&[start, &bytes[..bytes.len().min(LONGEST_HEADER)]].concat())
        };
        match parsed {
            Parsed::Incomplete => {
                start.extend_from_slice(bytes);
                self.take(bytes, bytes.len());
                None
            }
            Parsed::Whole(header) if self.is_in_order(&header) => {
                self.take(bytes, header.length - held);
                self.state = State::Payload { header, passed: 0 };
                self.headers_until_sure = self.headers_until_sure.saturating_sub(1);
                if !header.opcode.is_control() {
                    self.is_inside_message = Some(!header.is_final);
                }
                Some(Piece::Header(header, offset..self.offset))
            }
            Parsed::Whole(_) | Parsed::NoHeader => {
                let was_sure = self.is_sure();
                self.lose_place();
                Some(Piece::Broken { offset, was_sure })
            }
        }
    }

    /// Returns whether the frame may come next. A fragment must continue a message, and a new
    /// message must not start inside one.
    fn is_in_order(&self, header: &Header) -> bool {
        header.opcode.is_control() || self.is_inside_message != Some(header.opcode.starts_message())
    }

    fn next_payload<'a>(
        &mut self,
        header: Header,
        passed: u64,
        bytes: &mut &'a [u8],
    ) -> Option<Piece<'a>> {
        let left = header.payload_length - passed;
        if bytes.is_empty() && left > 0 {
            return None;
        }
        let start = self.offset;
        let count = left.min(bytes.len() as u64);
        let bytes = self.take(bytes, count as usize);
        self.state = if count == left {
            State::Header(Vec::new())
        } else {
            let passed = passed + count;
            State::Payload { header, passed }
        };
        Some(Piece::Payload(Payload {
            header,
            bytes,
            key: header.key.map(|key| key.after(passed)),
            range: start..self.offset,
            ends_frame: count == left,
        }))
    }

    /// Counts off bytes that the capture lacks. If they all lie in the current payload, this
    /// returns its header. Otherwise a header is lost, and a search begins.
    pub fn gap(&mut self, missing: u64) -> Option<Header> {
        self.offset += missing;
        if let State::Payload { header, passed } = &mut self.state
            && missing <= header.payload_length - *passed
        {
            *passed += missing;
            return Some(*header);
        }
        self.lose_place();
        None
    }

    fn lose_place(&mut self) {
        *self = Reader::mid_stream(self.offset, &[]);
    }
}
