//! Turns the `error` of a close, an end, a detach or a rejection into a [`Reason`].

use super::composites::{CompositeId, fields};
use super::types::RawValue;
use crate::model::{Reason, Trouble};
use crate::protocol::refusal;

/// Returns `None` if the field holds no error, as it does after an orderly close.
pub fn reason_of(error: RawValue<'_>) -> Option<Reason<'_>> {
    if error.composite_id() != Some(CompositeId::Error) {
        return None;
    }
    let error: fields::Error = error.fields();
    let text = error.description.bytes().unwrap_or_default();
    let condition = error.condition.bytes().unwrap_or_default();
    let trouble = match refusal::trouble(text, trouble_of(condition)) {
        // Heartbeats belong to the connection. A link that times out has only carried no message.
        Trouble::Silence if condition.starts_with(b"amqp:link:") => Trouble::Idle,
        trouble => trouble,
    };
    Some(Reason {
        condition: error.condition.bytes(),
        text,
        trouble,
        ..Reason::default()
    })
}

/// The kind of trouble that an error condition, such as `amqp:not-found`, stands for.
pub fn trouble_of(condition: &[u8]) -> Trouble {
    match condition.strip_prefix(b"amqp:").unwrap_or(condition) {
        b"not-found" | b"resource-deleted" | b"transaction:unknown-id" => Trouble::NotFound,
        b"unauthorized-access" => Trouble::AccessRefused,
        b"resource-locked" | b"link:stolen" => Trouble::Locked,
        b"precondition-failed" => Trouble::Precondition,
        b"link:message-size-exceeded" => Trouble::TooLarge,
        b"invalid-field" => Trouble::Invalid,
        b"not-implemented" => Trouble::Unsupported,
        b"resource-limit-exceeded" => Trouble::LimitReached,
        b"com.microsoft:server-busy" => Trouble::Full,
        b"com.microsoft:message-lock-lost" | b"com.microsoft:session-lock-lost" => {
            Trouble::LockLost
        }
        b"connection:forced" | b"link:detach-forced" => Trouble::Forced,
        b"decode-error"
        | b"illegal-state"
        | b"connection:framing-error"
        | b"session:window-violation"
        | b"session:errant-link"
        | b"session:handle-in-use"
        | b"session:unattached-handle"
        | b"link:transfer-limit-exceeded" => Trouble::Protocol,
        _ => Trouble::Other,
    }
}
