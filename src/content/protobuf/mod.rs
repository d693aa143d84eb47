//! Reads Protocol Buffers, with or without their schema.
//!
//! `schema` loads the user's files, and `wire` splits a message into its fields. `typed` gives those
//! their names and types, and `untyped` shows them by number. The crate's own dynamic messages are
//! not used, because nothing caps how many values they make of a body.

mod schema;
mod typed;
mod untyped;
mod wire;

use prost_reflect::MessageDescriptor;

pub use self::schema::{Schema, SchemaError};
pub use self::untyped::guess;
use super::labels;
use super::limits::{Budget, Failure, explain, guessed};
use crate::model::{Body, Node};
use crate::util::cursor::Cursor;

/// The parameters in which a content type names the type of message.
const TYPE_PARAMETERS: [&str; 3] = ["messageType", "proto", "type"];

/// Reads a body that is labelled as protobuf. The error is a sentence for the user.
pub fn read(body: &Body<'_>, bytes: &[u8], schema: Option<&Schema>) -> Result<Node, String> {
    let node = match message_type(body, schema)? {
        Some(message_type) => read_as(&message_type, bytes),
        None => untyped::message(Cursor::new(bytes), 0, &mut Budget::default())
            .map_err(|flaw| explain("protobuf", flaw)),
    };
    Ok(node?)
}

/// Reads a body whose content type names no format, if the user's schema has a type for it, and it
/// is a valid message with at least one field of that type.
pub fn read_unlabelled(
    body: &Body<'_>,
    bytes: &[u8],
    schema: Option<&Schema>,
) -> Result<Option<Node>, String> {
    let Ok(Some(message_type)) = message_type(body, schema) else {
        return Ok(None);
    };
    // Text can parse by chance. A message that is also text starts with a string in field 1, whose
    // tag is a line feed.
    if labels::is_plain_text(bytes) && !bytes.starts_with(b"\n") {
        return Ok(None);
    }
    let is_known = |&number: &u32| message_type.get_field(number).is_some();
    let fields = wire::split(&[Cursor::new(bytes)], &mut Budget::default());
    if fields.is_ok_and(|fields| !fields.keys().any(is_known)) {
        return Ok(None);
    }
    guessed(read_as(&message_type, bytes))
}

fn read_as(message_type: &MessageDescriptor, bytes: &[u8]) -> Result<Node, Failure> {
    let parts = [Cursor::new(bytes)];
    typed::message(message_type, &parts, 0, &mut Budget::default()).map_err(|flaw| {
        let format = format!("protobuf of type {}", message_type.full_name());
        explain(&format, flaw)
    })
}

/// Looks the body's type up in the schema. The type is named by the content type, or else by the
/// message's own `type`, or else by `--proto-type`.
fn message_type(
    body: &Body<'_>,
    schema: Option<&Schema>,
) -> Result<Option<MessageDescriptor>, String> {
    let Some(schema) = schema else {
        return Ok(None);
    };
    let mut parameters = TYPE_PARAMETERS.into_iter();
    if let Some(name) = parameters.find_map(|parameter| labels::parameter(body, parameter)) {
        let undefined = || {
            let name = labels::quoted(name.as_bytes());
            format!("no file of --proto defines the type {name}")
        };
        return schema.find(name).map(Some).ok_or_else(undefined);
    }
    Ok(match labels::message_type(body) {
        Some(name) if is_full_name(&name) => schema.find(&name),
        Some(name) => schema.find(&name).or_else(|| schema.default_type()),
        None => schema.default_type(),
    })
}

/// Returns whether this is the name of a protobuf type, such as `billing.Invoice`, rather than that
/// of an event, such as `order.paid`.
fn is_full_name(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, last)| last.starts_with(|first: char| first.is_ascii_uppercase()))
}
