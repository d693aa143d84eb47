//! Recognises the addresses of a broker's management nodes, the messages that go to and from them,
//! and the tokens among those messages.

use super::composites::{CompositeId, fields};
use super::types::RawValue;

/// The node of claims-based security, to which Azure's clients send their tokens.
const SECURITY_NODE: &[u8] = b"$cbs";
/// The address to which RabbitMQ's clients send their requests.
pub const RABBITMQ_NODE: &[u8] = b"/management";
/// The `reply-to` of every request to that address.
const RABBITMQ_REPLY_TO: &[u8] = b"$me";
/// The resource at which a RabbitMQ client renews its token.
const TOKEN_RESOURCE: &[u8] = b"/auth/tokens";

/// Returns whether an address is that of a management node. RabbitMQ has one such address. Azure
/// has one for tokens, and one under each queue.
pub fn is_management_node(address: &[u8]) -> bool {
    matches!(address, RABBITMQ_NODE | SECURITY_NODE) || address.ends_with(b"$management")
}

/// Returns whether a section is like that of a management request or response. This works even if
/// the link's attach was missed.
pub fn looks_like_management(id: CompositeId, section: RawValue<'_>) -> bool {
    match id {
        CompositeId::Properties => {
            let properties: fields::Properties = section.fields();
            properties.reply_to.bytes() == Some(RABBITMQ_REPLY_TO)
        }
        CompositeId::ApplicationProperties => {
            let [operation, statuses @ ..] =
                section.lookup(["operation", "http:response", "status-code", "statusCode"]);
            operation.bytes().is_some_and(is_azure_operation)
                || statuses.iter().any(|status| !status.is_null())
        }
        _ => false,
    }
}

/// Returns whether a subject is like those of RabbitMQ's requests and responses, which are HTTP's
/// methods and status codes.
pub fn is_http_subject(subject: &[u8]) -> bool {
    matches!(
        subject,
        b"GET" | b"PUT" | b"POST" | b"DELETE" | [b'2' | b'4' | b'5', b'0', b'0'..=b'9']
    )
}

pub fn is_azure_operation(operation: &[u8]) -> bool {
    operation == b"put-token" || operation.starts_with(b"com.microsoft:")
}

/// Returns whether every body that a client sends to this address is a credential.
pub fn takes_tokens(address: Option<&[u8]>) -> bool {
    matches!(address, Some(SECURITY_NODE | TOKEN_RESOURCE))
}

/// Returns whether a section says that the message's body is a credential. This works even if the
/// link's attach was missed.
pub fn announces_token(id: CompositeId, section: RawValue<'_>) -> bool {
    let is_token_operation =
        |name: RawValue<'_>| matches!(name.bytes(), Some(b"put-token" | b"set-token"));
    match id {
        CompositeId::Properties => {
            let fields::Properties { to, subject, .. } = section.fields();
            takes_tokens(to.bytes()) || is_token_operation(subject)
        }
        CompositeId::ApplicationProperties => {
            let [operation] = section.lookup(["operation"]);
            is_token_operation(operation)
        }
        _ => false,
    }
}
