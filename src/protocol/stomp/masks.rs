//! Masks the credentials and the application's data in a frame, and the secrets that an error
//! quotes.

use super::error_quotes::{before_quoted_frame, quoted_secrets};
use super::frame::{Frame, after_first_line};
use super::header_name::HeaderName;
use super::headers::{lines, number};
use super::verb::{FirstLine, Verb};
use crate::model::pseudonym::Scalar;
use crate::model::{Masks, Sensitive, names_credential};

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
            let message = frame.headers.raw(HeaderName::Message).unwrap_or_default();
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
    let Some(name) = HeaderName::of(name) else {
        return false;
    };
    match name {
        HeaderName::Selector => false,
        HeaderName::Timestamp => number::<u64>(value).is_some(),
        HeaderName::ContentLength
        | HeaderName::ContentType
        | HeaderName::ContentEncoding
        | HeaderName::ReplyTo
        | HeaderName::Redelivered
        | HeaderName::Browser
        | HeaderName::OriginalDestination
        | HeaderName::DestinationType => true,
        HeaderName::PrefetchSize | HeaderName::SharedQueue | HeaderName::SubscriptionType => {
            verb == Verb::Subscribe
        }
        _ => verb.arguments().contains(&name),
    }
}
