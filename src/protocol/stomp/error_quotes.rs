//! Finds what the text of an `ERROR` quotes from the client: the frame that caused it, and any
//! credentials.

use std::borrow::Cow;
use std::ops::Range;

use super::verb::FirstLine;
use crate::model::{Secrets, Side, names_credential};

/// Returns the text of an error, up to where it starts to quote the frame that caused it.
pub fn before_quoted_frame(text: &[u8]) -> &[u8] {
    let mut line_starts =
        std::iter::once(0).chain(memchr::memchr_iter(b'\n', text).map(|at| at + 1));
    let quote = line_starts.find(|&at| {
        matches!(FirstLine::of(&text[at..]), FirstLine::Verb(verb, _) if verb.sender() == Side::Client)
    });
    &text[..quote.unwrap_or(text.len())]
}

/// Returns the text of an error with the credentials in it masked, unless `secrets` shows them.
pub fn guard_text(text: &[u8], secrets: Secrets) -> Cow<'_, [u8]> {
    if secrets == Secrets::Shown {
        return Cow::Borrowed(text);
    }
    let mut guarded = Vec::new();
    let mut copied = 0;
    for secret in quoted_secrets(text) {
        guarded.extend_from_slice(&text[copied..secret.start]);
        guarded.extend_from_slice(Secrets::MASK);
        copied = secret.end;
    }
    guarded.extend_from_slice(&text[copied..]);
    Cow::Owned(guarded)
}

/// Finds what follows a credential's name and a colon or an equals sign, up to the end of its line.
/// Spring's errors, for one, can list the headers of a login.
pub fn quoted_secrets(text: &[u8]) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut word_start = 0;
    let mut at = 0;
    while at < text.len() {
        let separator = match text[at..] {
            [b':' | b'=', ..] => 1,
            [b'\\', b'c', ..] => 2,
            _ => 0,
        };
        if separator > 0 && names_credential(&text[word_start..at]) {
            let start = at + separator;
            let line = memchr::memchr2(b'\n', b'\r', &text[start..]);
            at = line.map_or(text.len(), |length| start + length);
            secrets.push(start..at);
        }
        if separator > 0 || text[at].is_ascii_whitespace() {
            word_start = at + 1;
        }
        at += 1;
    }
    secrets
}
