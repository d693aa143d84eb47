//! Finds the end of a frame, and holds a frame's parts.
//!
//! A frame's *head* is its first line, its headers and the blank line behind them.

use memchr::{memchr, memchr2_iter};

use super::header_name::HeaderName;
use super::headers::{Escapes, Headers, lines, number};
use super::limits::HEAD;
use super::verb::{Verb, line_end};
use crate::limits::FRAME;
use crate::model::Body;
use crate::util::cursor::{Flaw, Problem, Read};

/// A frame whose head is whole.
pub struct Frame<'a> {
    pub verb: Verb,
    pub headers: Headers<'a>,
    /// The frame's bytes, up to the first that the capture lacks.
    pub bytes: &'a [u8],
    pub head_length: usize,
    pub body: Body<'a>,
}

impl<'a> Frame<'a> {
    /// Takes all of `bytes` behind the head for the body, except for the NUL at their end.
    pub fn new(verb: Verb, bytes: &'a [u8], head_length: usize, escapes: Escapes) -> Self {
        let escapes = if verb.is_opening() {
            Escapes::Unused
        } else {
            escapes
        };
        let (head, body) = bytes.split_at(head_length);
        Frame {
            verb,
            headers: Headers::read(after_first_line(head), escapes),
            bytes,
            head_length,
            body: Body::whole(body.strip_suffix(b"\0").unwrap_or(body)),
        }
    }

    pub fn content_length(&self) -> Option<usize> {
        self.headers.number(HeaderName::ContentLength)
    }

    /// Returns what is wrong with the head, although the frame can be read.
    pub fn flaw(&self) -> Option<Flaw> {
        let flaw = |expected, part: &[u8]| {
            let at = part.first().and_then(|at| self.bytes.element_offset(at));
            Flaw::expected(expected, at.unwrap_or(0))
        };
        if let Some(line) = self.headers.stray_line {
            return Some(flaw("a colon in each header", line.0));
        }
        let length = self.headers.raw(HeaderName::ContentLength)?;
        let is_wrong = self.content_length().is_none();
        is_wrong.then(|| flaw("a number as the content-length", length))
    }
}

/// Returns what follows the first line end, or no bytes if there is none.
pub fn after_first_line(bytes: &[u8]) -> &[u8] {
    memchr(b'\n', bytes).map_or(&[], |end| &bytes[end + 1..])
}

/// Returns the length of the head that `bytes` start with, or `None` if it is incomplete. The first
/// `searched` bytes are known not to hold all of it.
pub fn head_length(bytes: &[u8], searched: usize) -> Read<Option<usize>> {
    // The blank line is known by the LF before it, which may be two bytes back.
    let start = searched.saturating_sub(2);
    let end = bytes.len().min(HEAD.max);
    for at in memchr2_iter(b'\n', 0, &bytes[start..end]).map(|at| start + at) {
        if bytes[at] == 0 {
            return Err(Flaw::expected("a blank line behind the headers", at));
        }
        if let Some(blank_line) = line_end(&bytes[at + 1..]) {
            return Ok(Some(at + 1 + blank_line));
        }
    }
    if bytes.len() >= HEAD.max {
        return Err(Flaw {
            at: 0,
            problem: Problem::Beyond(&HEAD),
        });
    }
    Ok(None)
}

/// How far an incomplete frame has been searched for its end, so that no byte is searched twice.
#[derive(Clone, Copy)]
pub enum Progress {
    InHead { searched: usize },
    InBody { head_length: usize, searched: usize },
}

impl Default for Progress {
    fn default() -> Self {
        Progress::InHead { searched: 0 }
    }
}

/// How much of a frame some bytes hold.
pub enum Extent {
    /// They hold the whole frame, which ends with a NUL.
    Whole { head_length: usize, length: usize },
    /// The frame is incomplete, and its `content-length` gives it this length.
    Declared(usize),
    /// The frame is incomplete, and will end at the next NUL of its body.
    Open,
}

impl Progress {
    /// Looks for the end of the frame that `bytes` start with. They must begin at the same place as
    /// in the last call.
    ///
    /// If no NUL stands where `content-length` says, the frame runs on to the next. A broker would
    /// read that far too.
    pub fn advance(&mut self, bytes: &[u8]) -> Read<Extent> {
        let (head_length, searched) = match *self {
            Progress::InBody {
                head_length,
                searched,
            } => (head_length, searched),
            Progress::InHead { searched } => {
                let Some(head_length) = head_length(bytes, searched)? else {
                    *self = Progress::InHead {
                        searched: bytes.len(),
                    };
                    return Ok(Extent::Open);
                };
                match declared_length(&bytes[..head_length])? {
                    Some(body) if bytes.len() <= head_length + body => {
                        let searched = head_length + body;
                        *self = Progress::InBody {
                            head_length,
                            searched,
                        };
                        return Ok(Extent::Declared(searched + 1));
                    }
                    body => (head_length, head_length + body.unwrap_or(0)),
                }
            }
        };

        if let Some(nul) = memchr(0, &bytes[searched..]) {
            return Ok(Extent::Whole {
                head_length,
                length: searched + nul + 1,
            });
        }
        *self = Progress::InBody {
            head_length,
            searched: bytes.len(),
        };
        Ok(Extent::Open)
    }
}

/// Returns the `content-length` of a head.
fn declared_length(head: &[u8]) -> Read<Option<usize>> {
    let length = lines(after_first_line(head))
        .find_map(|line| line.0.strip_prefix(b"content-length:"))
        .and_then(number);
    match length {
        // So large a length is probably wrong, and would then swallow the frames behind it.
        Some(length) if length >= FRAME.max - head.len() => Err(Flaw {
            at: 0,
            problem: Problem::Beyond(&FRAME),
        }),
        _ => Ok(length),
    }
}
