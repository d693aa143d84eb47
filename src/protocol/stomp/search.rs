//! Recognises STOMP at the start of a stream and in its middle.
//!
//! Logs and other protocols can quote a frame. So the proof is a frame with the headers that its
//! verb needs and a NUL in the right place, and in the middle of a stream it takes two in a row.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use memchr::{memchr, memchr_iter, memrchr};

use super::frame::{Frame, head_length};
use super::header_name::HeaderName;
use super::headers::{Escapes, Headers};
use super::limits::{
    LONGEST_SOUGHT_BODY, LONGEST_SOUGHT_HEAD, LONGEST_SOUGHT_TEXT, MOST_SOUGHT_BEATS,
};
use super::verb::{FirstLine, Verb};
use crate::model::{Mask, Side};
use crate::protocol::{Probe, Search};

/// Every message has this header, and other traffic seldom has these bytes.
static DESTINATION: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(b"\ndestination:"));

/// What stands at a place where a frame may start.
enum Candidate {
    /// A frame of this length, with its NUL.
    Frame(Verb, usize),
    /// The whole head of a frame, whose end has not come.
    Head(Verb),
    /// A frame whose head or body is too long to wait for.
    TooLong(Verb),
    /// Something that may still become a head.
    Start,
    Nothing,
}

/// Says whether a stream that starts with these bytes is STOMP.
pub fn greets(bytes: &[u8]) -> Probe {
    // The headers of a login are proof enough, so that one is recognised even if it is broken.
    if let FirstLine::Verb(verb @ (Verb::Connect | Verb::Stomp), length) = FirstLine::of(bytes) {
        let start = &bytes[length..bytes.len().min(LONGEST_SOUGHT_HEAD)];
        if has_expected_headers(verb, &Headers::read(start, Escapes::Unused)) {
            return Probe::Yes(Some(Side::Client));
        }
    }
    probe_frames(bytes, 1)
}

/// Looks for a frame in a stream of unknown protocol.
///
/// Other traffic can be full of NULs, so this tries only the start of the bytes, the start of each
/// frame that has a destination, and the last frame, which may be incomplete.
pub fn finds(bytes: &[u8]) -> Search {
    let mut searched = 0;
    let ends = DESTINATION.find_iter(bytes).chain([bytes.len()]);
    let after_nuls = ends.filter_map(|end| {
        let start = std::mem::replace(&mut searched, end);
        memrchr(0, &bytes[start..end]).map(|nul| start + nul + 1)
    });
    let candidates = std::iter::once(filler_length(bytes)).chain(after_nuls);
    let candidates = candidates.map(|at| at + line_ends_length(&bytes[at..]));
    Search::among(bytes, candidates, 0, |bytes| probe_frames(bytes, 2))
}

/// Looks for a frame from this side, in a stream that is known to be STOMP.
pub fn resume(from: Side, bytes: &[u8]) -> Search {
    let after_nuls = memchr_iter(0, bytes).map(|nul| nul + 1);
    let candidates = std::iter::once(filler_length(bytes)).chain(after_nuls);
    let candidates = candidates.map(|at| at + line_ends_length(&bytes[at..]));
    Search::among(bytes, candidates, 0, |bytes| match examine(bytes) {
        Candidate::Frame(verb, _) | Candidate::Head(verb) | Candidate::TooLong(verb)
            if verb.sender() == from =>
        {
            Probe::Yes(Some(from))
        }
        Candidate::Start => Probe::More,
        _ => Probe::No,
    })
}

/// Returns how many of the first bytes `-w` may have overwritten. It does that to the rest of a
/// frame whose start is missing, and so also to the NUL ahead of the next frame.
fn filler_length(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| byte == Mask::FILL).count()
}

/// Returns how many bytes of line ends `bytes` start with.
fn line_ends_length(bytes: &[u8]) -> usize {
    let line_ends = bytes.iter().take_while(|byte| b"\r\n".contains(byte));
    line_ends.count()
}

/// Says whether `bytes` start with `count` whole frames of one side, with or without heart-beats.
fn probe_frames(mut bytes: &[u8], count: usize) -> Probe {
    let mut sender = None;
    for _ in 0..count {
        let beats = line_ends_length(bytes);
        if beats > MOST_SOUGHT_BEATS {
            return Probe::No;
        }
        match examine(&bytes[beats..]) {
            Candidate::Frame(verb, length) if sender.is_none_or(|side| side == verb.sender()) => {
                sender = Some(verb.sender());
                bytes = &bytes[beats + length..];
            }
            Candidate::Head(_) | Candidate::Start => return Probe::More,
            _ => return Probe::No,
        }
    }
    Probe::Yes(sender)
}

/// Says how much of a frame `bytes` start with. The *head* of a frame is all that comes before its
/// body.
fn examine(bytes: &[u8]) -> Candidate {
    let verb = match FirstLine::of(bytes) {
        FirstLine::Verb(verb, _) => verb,
        FirstLine::Incomplete => return Candidate::Start,
        FirstLine::Other => return Candidate::Nothing,
    };
    let start = &bytes[..bytes.len().min(LONGEST_SOUGHT_HEAD)];
    let head_length = match head_length(start, 0) {
        Ok(Some(length)) => length,
        Ok(None) if start.len() < LONGEST_SOUGHT_HEAD => return Candidate::Start,
        Ok(None) => return Candidate::TooLong(verb),
        Err(_) => return Candidate::Nothing,
    };

    let frame = Frame::new(verb, bytes, head_length, Escapes::Unused);
    let body = &bytes[head_length..];
    let needs_no_header = matches!(verb, Verb::Connect | Verb::Connected | Verb::Disconnect)
        && head_length <= verb.name().len() + b"\r\n\r\n".len();
    if !needs_no_header && !has_expected_headers(verb, &frame.headers) {
        return Candidate::Nothing;
    }
    let body_length = match frame.content_length() {
        Some(length) if length > LONGEST_SOUGHT_BODY => return Candidate::TooLong(verb),
        Some(length) => length,
        None => match memchr(0, &body[..body.len().min(LONGEST_SOUGHT_TEXT)]) {
            Some(length) => length,
            None if body.len() < LONGEST_SOUGHT_TEXT => body.len(),
            None => return Candidate::TooLong(verb),
        },
    };
    match body.get(body_length) {
        Some(0) => Candidate::Frame(verb, head_length + body_length + 1),
        Some(_) => Candidate::Nothing,
        None => Candidate::Head(verb),
    }
}

/// Returns whether a frame has the headers that go with its verb.
fn has_expected_headers(verb: Verb, headers: &Headers<'_>) -> bool {
    let has_any = |names: &[HeaderName]| names.iter().any(|&name| headers.has(name));
    match verb {
        Verb::Send | Verb::Subscribe => headers.has(HeaderName::Destination),
        Verb::Message => headers.has(HeaderName::Destination) && headers.has(HeaderName::MessageId),
        Verb::Ack | Verb::Nack => has_any(&[HeaderName::Id, HeaderName::MessageId]),
        Verb::Unsubscribe => has_any(&[HeaderName::Id, HeaderName::Destination]),
        Verb::Begin | Verb::Commit | Verb::Abort => headers.has(HeaderName::Transaction),
        Verb::Disconnect => has_any(&[
            HeaderName::Receipt,
            HeaderName::Session,
            HeaderName::ContentLength,
        ]),
        Verb::Connect | Verb::Stomp | Verb::Connected | Verb::Receipt | Verb::Error => {
            has_any(verb.arguments())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEND: &[u8] = b"SEND\ndestination:/queue/a\n\nhello\0";

    #[test]
    fn the_middle_of_a_stream_takes_two_frames() {
        let one = [b"rest of a body\0\n", SEND].concat();
        assert_eq!(finds(&one), Search::NotBefore(16));
        let two = [&one, &b"\r\n"[..], SEND].concat();
        let from = Some(Side::Client);
        assert_eq!(finds(&two), Search::Found { at: 16, from });
    }

    #[test]
    fn other_traffic_is_ruled_out() {
        let quoted = |before: &[u8], after: &[u8]| [before, SEND, after].concat().repeat(3);
        let others = [
            b"CONNECT example.com:443 HTTP/1.1\r\nhost:example.com\r\n\r\n".to_vec(),
            b"CONNECT {\"verbose\":false}\r\nPING\r\n".to_vec(),
            b"ERROR\r\nERROR\r\n\r\n\0.".to_vec(),
            b"BEGIN\n\n\0COMMIT\n\n\0.".to_vec(),
            b"\x16\x03\x01\x00\x05hello".to_vec(),
            b"log: SEND\ndestination:/queue/a\n\nhello^@\n".repeat(3),
            vec![0; 4096],
            quoted(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$33\r\n", b"\r\n"),
            quoted(b"D\0\0\0\x2b\0\x01\0\0\0\0", b"Z\0\0\0\x05I"),
            quoted(b"\x81\x21", b""),
        ];
        for bytes in others {
            assert_eq!(greets(&bytes), Probe::No, "{}", bytes.escape_ascii());
            let end = Search::NotBefore(bytes.len());
            assert_eq!(finds(&bytes), end, "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn the_end_of_a_longer_verb_starts_no_frame() {
        for cut in [&b"CONNECT\nreceipt:1\n\n\0"[..], b"SUBSCRIBE\nid:1\n\n\0"] {
            assert_eq!(resume(Side::Client, cut), Search::NotBefore(cut.len()));
        }
    }
}
