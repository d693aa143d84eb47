//! Recognises MetaQ among other text, at the start of a stream and in its middle.
//!
//! MetaQ has no greeting, its data can hold anything, and a line need not follow a line end. So the
//! proof of a frame is that its length leads exactly to the next frame, or to the end of what has
//! been sent.

use super::limits::{LINE_LENGTH, LONGEST_SOUGHT_FRAME};
use super::line::{Line, MOST_ARGS, Verb};
use crate::model::Side;
use crate::protocol::{Probe, Search};

/// The number of frames that are followed from a candidate. Data can hold bytes that look like
/// frames, but what comes after them soon gives that away.
const CHAIN_LENGTH: usize = 16;

/// Returns whether a line is *distinctive*, which means that it can only be MetaQ. A client of
/// memcached could have sent any other line.
fn is_distinctive(line: &Line<'_>) -> bool {
    let is_memcached_verb = matches!(
        line.verb,
        Verb::Get | Verb::Stats | Verb::Version | Verb::Quit
    );
    !is_memcached_verb || line.is_from_java_client()
}

/// Says whether a stream that starts with these bytes is MetaQ. If a client's requests prove
/// nothing, the broker's first reply will.
pub fn greets(mut bytes: &[u8]) -> Probe {
    for _ in 0..CHAIN_LENGTH {
        match Line::read(bytes) {
            Ok(Some(line)) if is_distinctive(&line) => return Probe::Yes(Some(line.verb.sender())),
            // None of the verbs that memcached shares has data behind its line.
            Ok(Some(line)) => bytes = &bytes[line.size..],
            Ok(None) => break,
            Err(_) => return Probe::No,
        }
    }
    Probe::More
}

/// Looks for a frame in a stream of unknown protocol. Any protocol can quote one frame, so this
/// takes two distinctive ones.
pub fn finds(bytes: &[u8]) -> Search {
    search(bytes, |candidate| probe_chain(candidate, 2, &|_| true))
}

/// Looks for a frame whose line `is_expected`, in a stream that is known to be MetaQ.
pub fn resume(bytes: &[u8], is_expected: &dyn Fn(&Line<'_>) -> bool) -> Search {
    search(bytes, |candidate| probe_chain(candidate, 0, is_expected))
}

/// Calls `probe` wherever a line may start. Line ends are quick to find, so this works back from
/// each of them, and from the end of `bytes`, where a line may be incomplete.
fn search(bytes: &[u8], probe: impl Fn(&[u8]) -> Probe) -> Search {
    let line_ends = memchr::memchr_iter(b'\n', bytes).filter(|&end| ends_in_opaque(&bytes[..end]));
    let candidates = line_ends.chain([bytes.len()]).flat_map(|end| {
        let text = bytes[..end].strip_suffix(b"\r").unwrap_or(&bytes[..end]);
        (earliest_line_start(text)..text.len()).filter(|&at| may_start_verb(bytes[at]))
    });
    Search::among(bytes, candidates, 0, probe)
}

/// Returns whether a verb starts with this letter.
fn may_start_verb(byte: u8) -> bool {
    matches!(byte, b'g' | b'o'..=b't' | b'v')
}

/// Returns whether `text` ends with a space, a number and a CR. Every line that is worth finding
/// ends in its opaque, and few lines of other protocols get past this test.
fn ends_in_opaque(text: &[u8]) -> bool {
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

/// Returns the earliest index at which a line can start if it runs to the end of `text`. A line has
/// a limited length, a limited number of spaces, and no control characters.
fn earliest_line_start(text: &[u8]) -> usize {
    let mut start = text.len();
    let mut spaces = 0;
    for &byte in text.iter().rev().take(LINE_LENGTH.max) {
        spaces += usize::from(byte == b' ');
        if byte < b' ' || spaces > MOST_ARGS {
            break;
        }
        start -= 1;
    }
    start
}

/// Says whether `bytes` start with a frame, by following the lengths from one frame to the next.
///
/// The frames must all be from one side, the first must be expected, and `distinctive_needed` of
/// them must be distinctive. That number is zero if the stream is known to be MetaQ.
fn probe_chain(
    mut bytes: &[u8],
    distinctive_needed: usize,
    is_expected: &dyn Fn(&Line<'_>) -> bool,
) -> Probe {
    let mut sender: Option<Side> = None;
    let mut distinctive = 0;
    for index in 0..=CHAIN_LENGTH {
        if index == CHAIN_LENGTH && distinctive < distinctive_needed {
            // So many frames have proved nothing that we do not wait for more.
            return Probe::No;
        }
        let line = match Line::read(bytes) {
            Ok(Some(line)) if sender.is_none_or(|sender| sender == line.verb.sender()) => line,
            Ok(None) => break,
            _ => return Probe::No,
        };

        let rest = bytes.get(line.frame_size()..);
        if index == 0 {
            if !is_expected(&line) {
                return Probe::No;
            }
            // The first frame must be whole, so that its length is put to the test. But if the
            // stream is known to be MetaQ, an opaque of the Java client is proof enough.
            let line_is_proof = distinctive_needed == 0 && line.is_from_java_client();
            if rest.is_none() && !line_is_proof {
                let is_worth_waiting = line.frame_size() <= LONGEST_SOUGHT_FRAME;
                return if is_worth_waiting {
                    Probe::More
                } else {
                    Probe::No
                };
            }
        }

        sender = Some(line.verb.sender());
        distinctive += usize::from(is_distinctive(&line));
        match rest {
            Some(rest) => bytes = rest,
            None => break,
        }
    }

    if sender.is_some() && distinctive >= distinctive_needed {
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
        // The first two lines are not followed by a frame, so they are taken for data.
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
        // The last letter of "hello" could start "offset".
        let http = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
        assert_eq!(finds(http), Search::NotBefore(http.len() - 1));
        assert_eq!(finds(b"\x00\x01 no such thing."), Search::NotBefore(17));
        assert_eq!(finds(b"...result 200 0"), Search::NotBefore(3));
    }
}
