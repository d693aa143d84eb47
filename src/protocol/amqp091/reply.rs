//! Turns the reply code and text of a close or a return into a [`Reason`].

use super::methods::Method;
use crate::model::{Reason, Trouble};
use crate::protocol::refusal;

/// Classifies a reply. `culprit` is the method that the sender blames, if it names one.
pub fn reason<'a>(code: u64, text: &'a [u8], culprit: Option<&Method>) -> Reason<'a> {
    let mentions = |words: &str| memchr::memmem::find(text, words.as_bytes()).is_some();
    let (condition, trouble) = match code {
        // Several clients close with 0.
        0 => ("", Trouble::None),
        200 => ("REPLY_SUCCESS", Trouble::None),
        310 => ("NOT_DELIVERED", Trouble::Other),
        311 => ("CONTENT_TOO_LARGE", Trouble::TooLarge),
        312 => ("NO_ROUTE", Trouble::NotFound),
        313 => ("NO_CONSUMERS", Trouble::NotFound),
        320 => ("CONNECTION_FORCED", Trouble::Forced),
        402 => ("INVALID_PATH", Trouble::NotFound),
        403 => ("ACCESS_REFUSED", Trouble::AccessRefused),
        404 => ("NOT_FOUND", Trouble::NotFound),
        405 => ("RESOURCE_LOCKED", Trouble::Locked),
        406 => ("PRECONDITION_FAILED", Trouble::Precondition),
        501 => ("FRAME_ERROR", Trouble::Protocol),
        502 => ("SYNTAX_ERROR", Trouble::Protocol),
        503 => ("COMMAND_INVALID", Trouble::Protocol),
        504 => ("CHANNEL_ERROR", Trouble::Protocol),
        505 => ("UNEXPECTED_FRAME", Trouble::Protocol),
        506 => ("RESOURCE_ERROR", Trouble::LimitReached),
        530 if mentions("not found") => ("NOT_ALLOWED", Trouble::NotFound),
        530 if mentions("refused for user") => ("NOT_ALLOWED", Trouble::AccessRefused),
        530 => ("NOT_ALLOWED", Trouble::Other),
        540 => ("NOT_IMPLEMENTED", Trouble::Unsupported),
        541 => ("INTERNAL_ERROR", Trouble::Other),
        // Any other code below 300 is no error.
        1..300 => ("", Trouble::None),
        _ => ("", Trouble::Other),
    };
    // The text often says more than the code does.
    let trouble = refusal::trouble(text, trouble);
    let condition = (!condition.is_empty()).then_some(condition.as_bytes());
    Reason {
        code: Some(code as i64),
        condition,
        text,
        culprit: culprit.map(|method| method.name),
        trouble,
    }
}
