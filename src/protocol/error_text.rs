//! Redacts the text of an error that an application may have written, and so may quote its data.

use super::refusal;
use crate::model::{Effect, Reason, pseudonym};

/// Returns the pseudonym of an error's text. It has the same size, and leads to the same finding.
///
/// For that, it starts with the phrase by which the error is classified, if there is one. Texts
/// that differ only in their numbers make one finding, so the pseudonym is made from the text
/// without its digits, and is padded with a zero for each of them.
pub fn redacted(text: &[u8]) -> Vec<u8> {
    let mut words = text.to_vec();
    words.retain(|byte| !byte.is_ascii_digit());
    let mut redacted = pseudonym::text(&words);
    let phrase = refusal::deciding_phrase(text).map_or("", |(phrase, _)| phrase);
    for (byte, of_phrase) in redacted.iter_mut().zip(phrase.bytes()) {
        *byte = of_phrase;
    }
    redacted.resize(text.len(), b'0');
    redacted
}

/// Returns the reason that an effect gives, if it gives one.
pub(super) fn reason_in<'e, 'a>(effect: &'e mut Effect<'a>) -> Option<&'e mut Reason<'a>> {
    match effect {
        Effect::Goodbye(reason)
        | Effect::ChannelClosed(reason)
        | Effect::Concluded {
            refusal: reason, ..
        } => reason.as_mut(),
        Effect::Settled(settle) => settle.reason.as_mut(),
        Effect::LoginRefused(reason)
        | Effect::ErrorReported(reason)
        | Effect::Refused(reason)
        | Effect::Returned(reason) => Some(reason),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::model::Trouble;

    #[test]
    fn only_the_deciding_phrase_is_left() {
        let text = b"Jane's order 4711: local-idle-timeout expired";
        let redacted = String::from_utf8(redacted(text)).unwrap();
        assert_eq!(redacted.len(), text.len());
        assert!(redacted.starts_with("idle-timeout***") && redacted.ends_with("0000"));
        let trouble = refusal::trouble(redacted.as_bytes(), Trouble::Other);
        assert_eq!(trouble, Trouble::Silence);
    }
}
