//! Messages that a client sends to the broker itself.

use super::composites::Id;
use super::types::Item;

/// The node of claims-based security, to which Azure's clients send their tokens.
const SECURITY_NODE: &[u8] = b"$cbs";
/// Where a RabbitMQ client renews its token.
const TOKEN_RESOURCE: &[u8] = b"/auth/tokens";

/// Whether every body that a client sends to this address is a credential.
pub fn takes_tokens(address: Option<&[u8]>) -> bool {
    matches!(address, Some(SECURITY_NODE | TOKEN_RESOURCE))
}

/// Whether this section says that the body is a credential. It tells even where the link's attach was missed.
pub fn announces_token(id: Id, section: Item<'_>) -> bool {
    let is_token_operation = |name: Item<'_>| matches!(name.bytes(), Some(b"put-token" | b"set-token"));
    match id {
        Id::Properties => {
            let [_, _, to, subject] = section.fields();
            takes_tokens(to.bytes()) || is_token_operation(subject)
        }
        Id::ApplicationProperties => {
            let [operation] = section.lookup(["operation"]);
            is_token_operation(operation)
        }
        _ => false,
    }
}
