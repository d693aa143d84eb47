//! Masks the credentials and the application's data in a frame, and the secrets that an error quotes.

use std::borrow::Cow;
use std::ops::Range;

use super::frame::{Frame, after_first_line};
use super::headers::{lines, number};
use super::verb::{FirstLine, Name, Verb};
use crate::model::pseudonym::Scalar;
use crate::model::{Masks, Secrets, Sensitive, Side, names_credential};

/// Masks a frame whose body has `frame.body.size` bytes, captured or not.
pub fn frame(frame: &Frame<'_>, masks: &mut Masks<'_>) {
    head(frame.verb, frame.bytes, masks);
    let body = frame.head_length..frame.head_length + frame.body.size as usize;
    match frame.verb {
        Verb::Send | Verb::Message if frame.body.is_whole() => {
            masks.hide(Sensitive::Body, frame.body.bytes)
        }
        Verb::Send | Verb::Message => masks.hide_range(Sensitive::Body, body),
        Verb::Error => {
            let explanation = before_quoted_frame(frame.body.bytes);
            let message = frame.headers.raw(Name::Message).unwrap_or_default();
            for text in [message, explanation] {
                for secret in quoted_secrets(text) {
                    masks.hide(Sensitive::Credential, &text[secret]);
                }
            }
            let rest = body.start + explanation.len()..body.end;
            masks.hide_range(Sensitive::Undecoded, rest);
        }
        // No other frame may have a body, so these may be headers behind a stray blank line.
        _ => masks.hide_range(Sensitive::Undecoded, body),
    }
}

/// Masks the first bytes of a head.
pub fn unfinished_head(start: &[u8], masks: &mut Masks<'_>) {
    if let FirstLine::Verb(verb, _) = FirstLine::of(start) {
        head(verb, start, masks);
    }
}

/// Masks the head that `bytes` start with, whether it is whole or not.
fn head(verb: Verb, bytes: &[u8], masks: &mut Masks<'_>) {
    for line in lines(after_first_line(bytes)) {
        match line.split() {
            Some((name, value)) if names_credential(name) => {
                masks.hide(Sensitive::Credential, value)
            }
            Some((name, value)) if is_structure(verb, name, value) => {}
            Some((name, value)) => masks.hide_header(name, Scalar::Text, value),
            // This may be the rest of a password with a line end in it.
            None => masks.hide(Sensitive::Undecoded, line.0),
        }
    }
}

/// Returns whether a header says how its frame is to be handled, so that `--redact` leaves it.
fn is_structure(verb: Verb, name: &[u8], value: &[u8]) -> bool {
    let Some(name) = Name::of(name) else {
        return false;
    };
    match name {
        Name::Selector => false,
        Name::Timestamp => number::<u64>(value).is_some(),
        Name::ContentLength
        | Name::ContentType
        | Name::ContentEncoding
        | Name::ReplyTo
        | Name::Redelivered
        | Name::Browser
        | Name::OriginalDestination
        | Name::DestinationType => true,
        Name::PrefetchSize | Name::SharedQueue | Name::SubscriptionType => verb == Verb::Subscribe,
        _ => verb.arguments().contains(&name),
    }
}

/// Returns the text of an error, up to where it starts to quote the frame that caused it.
pub fn before_quoted_frame(text: &[u8]) -> &[u8] {
    let mut line_starts =
        std::iter::once(0).chain(memchr::memchr_iter(b'\n', text).map(|at| at + 1));
    let quote = line_starts.find(|&at| {
        matches!(FirstLine::of(&text[at..]), FirstLine::Verb(verb, _) if verb.sender() == Side::Client)
    });
    &text[..quote.unwrap_or(text.len())]
}

/// Returns the text of an error as it may be shown.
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
fn quoted_secrets(text: &[u8]) -> Vec<Range<usize>> {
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
