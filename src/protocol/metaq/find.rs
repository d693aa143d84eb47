//! Tells MetaQ from other text, at the start of a stream and in its middle.
//!
//! There is no greeting, data can hold anything, and a line need not follow a line end. The proof of
//! a frame is that its length leads exactly to the next one, or to the end of what has been sent.

use super::limits::{LINE_LENGTH, SOUGHT_FRAME};
use super::line::{ARGS, Arg, Line, Verb};
use crate::model::Side;
use crate::protocol::{Probe, Search};

/// Data can hold bytes that look like frames, but what follows them soon gives that away.
const CHAIN: usize = 16;

/// The Java client counts its opaques up from -2^31, where no other protocol has numbers.
pub fn is_from_java(line: &Line<'_>) -> bool {
    line.number(Arg::Opaque)
        .is_some_and(|opaque| opaque < -1_000_000)
}

/// Returns whether memcached could not have been sent the same line.
fn is_distinct(line: &Line<'_>) -> bool {
    !matches!(
        line.verb,
        Verb::Get | Verb::Stats | Verb::Version | Verb::Quit
    ) || is_from_java(line)
}

/// Where the requests prove nothing, the broker's first reply does.
pub fn greets(mut bytes: &[u8]) -> Probe {
    for _ in 0..CHAIN {
        match Line::read(bytes) {
            Ok(Some(line)) if is_distinct(&line) => return Probe::Yes(Some(line.verb.sender())),
            Ok(Some(line)) => bytes = &bytes[line.size..],
            Ok(None) => break,
            Err(_) => return Probe::No,
        }
    }
    Probe::More
}

/// Any protocol can quote one frame, so it takes two.
pub fn finds(bytes: &[u8]) -> Search {
    search(bytes, |bytes| chain(bytes, 2, &|_| true))
}

/// Looks for a frame that `fits`, in a stream that is known to be MetaQ.
pub fn resume(bytes: &[u8], fits: &dyn Fn(&Line<'_>) -> bool) -> Search {
    search(bytes, |bytes| chain(bytes, 0, fits))
}

fn search(bytes: &[u8], probe: impl Fn(&[u8]) -> Probe) -> Search {
    let ends = memchr::memchr_iter(b'\n', bytes).filter(|&end| may_end_a_line(&bytes[..end]));
    let candidates = ends.chain([bytes.len()]).flat_map(|end| {
        let text = bytes[..end].strip_suffix(b"\r").unwrap_or(&bytes[..end]);
        (earliest_start(text)..text.len())
            .filter(|&at| matches!(bytes[at], b'g' | b'o'..=b't' | b'v'))
    });
    Search::among(bytes, candidates, 0, probe)
}

/// Every line that is worth finding ends in an opaque. Few lines of other protocols get past this.
fn may_end_a_line(text: &[u8]) -> bool {
    let Some(text) = text.strip_suffix(b"\r") else {
        return false;
    };
    let digits = text
        .iter()
        .rev()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    digits > 0 && matches!(text[..text.len() - digits], [.., b' '] | [.., b' ', b'-'])
}

/// No line that ends with `text` can start before this.
fn earliest_start(text: &[u8]) -> usize {
    let mut spaces = 0;
    let line = text
        .iter()
        .rev()
        .take(LINE_LENGTH.max)
        .take_while(|&&byte| {
            spaces += usize::from(byte == b' ');
            byte >= b' ' && spaces <= ARGS
        });
    text.len() - line.count()
}

/// Follows the lengths from frame to frame, of which `needed` must be distinct.
fn chain(mut bytes: &[u8], needed: usize, fits: &dyn Fn(&Line<'_>) -> bool) -> Probe {
    let mut sender: Option<Side> = None;
    let mut distinct = 0;
    for link in 0..=CHAIN {
        let line = match Line::read(bytes) {
            _ if link == CHAIN && distinct < needed => return Probe::No,
            Ok(Some(line)) if sender.is_none_or(|sender| sender == line.verb.sender()) => line,
            Ok(None) => break,
            _ => return Probe::No,
        };
        if link == 0 && !fits(&line) {
            return Probe::No;
        }
        let rest = bytes.get(line.frame_size()..);
        if rest.is_none() && link == 0 && !(needed == 0 && is_from_java(&line)) {
            return if line.frame_size() <= SOUGHT_FRAME {
                Probe::More
            } else {
                Probe::No
            };
        }
        sender = Some(line.verb.sender());
        distinct += usize::from(is_distinct(&line));
        match rest {
            Some(rest) => bytes = rest,
            None => break,
        }
    }
    if sender.is_some() && distinct >= needed {
        Probe::Yes(sender)
    } else {
        Probe::More
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_found_at_any_byte_but_not_within_data() {
        let bytes =
            b"get a b 0 0 9 1\r\n..put x 0 2 0 1\r\nabc..put t 0 2 0 2\r\nhiput t 0 9 0 3\r\nrest";
        assert_eq!(
            finds(bytes),
            Search::Found {
                at: 39,
                from: Some(Side::Client)
            }
        );
    }

    #[test]
    fn a_search_keeps_only_what_could_start_a_line() {
        let http = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
        assert_eq!(finds(http), Search::NotBefore(http.len() - 1));
        assert_eq!(finds(b"\x00\x01 no such thing."), Search::NotBefore(17));
        assert_eq!(finds(b"...result 200 0"), Search::NotBefore(3));
    }
}
