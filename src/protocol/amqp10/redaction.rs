//! Decides which values are the application's and which are the protocol's own. `--redact` replaces
//! the former with pseudonyms, and keeps the latter.

use std::ops::Range;

use super::address::Address;
use super::composites::CompositeId;
use super::format_code::{self, FALSE, TRUE};
use super::link::Link;
use super::management_node::{RABBITMQ_NODE, is_http_subject};
use super::structure::STRUCTURE;
use super::types::Constructor;
use crate::model::pseudonym::{self, Scalar};
use crate::model::{Mask, Sensitive, Side, WireType, is_structural_header};
use crate::protocol::error_text;
use crate::util::cursor::Cursor;

/// Whom a value belongs to, which decides what `--redact` does with it.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// The value is kept.
    Protocol,
    /// The value is a map of headers, in which each key decides the owner of its value.
    ByKey,
    /// The value is replaced with a pseudonym.
    Application,
    /// The value is an application's description of an error, which may quote its data.
    ErrorText,
}

/// Decides the owners of the values in a performative, or in the messages of a link.
#[derive(Clone, Copy)]
pub enum Redaction {
    Performative {
        /// The fields of an error that are the application's.
        error_texts: &'static [&'static str],
    },
    /// An application's message.
    Message(Subject),
    /// A request to RabbitMQ, or its response.
    Management,
}

/// What the `subject` of a message holds, judging by the address of its link.
#[derive(Clone, Copy)]
pub enum Subject {
    /// The subject is the application's data, and is replaced.
    Data,
    /// The broker routes by the subject, so it is kept.
    RoutingKey,
    /// The link has no known address, so the message's own fields must tell.
    Unknown,
}

impl Redaction {
    pub fn of_performative(id: CompositeId, from: Side) -> Redaction {
        let error_texts = (STRUCTURE.error_texts)(id.definition().name, from);
        Redaction::Performative { error_texts }
    }

    /// Returns `None` for a link whose messages hold nothing of the application's outside the body.
    pub fn on_link(link: &Link) -> Option<Redaction> {
        if link.is_control_link() {
            return (link.address() == Some(RABBITMQ_NODE)).then_some(Redaction::Management);
        }
        let subject = match link.address().map(Address::routes_by_subject) {
            Some(true) => Subject::RoutingKey,
            Some(false) => Subject::Data,
            None => Subject::Unknown,
        };
        Some(Redaction::Message(subject))
    }

    /// Returns the owner of the element with this index in a list, a map or an array. `previous` is
    /// the data of the element before it, and `element` is a cursor just after the element's
    /// constructor.
    pub fn owner(
        self,
        compound: Constructor<'_>,
        compound_owner: Owner,
        index: usize,
        previous: &[u8],
        element: Cursor<'_>,
    ) -> Owner {
        use CompositeId::{
            ApplicationProperties, DeliveryAnnotations, Error, Footer, MessageAnnotations,
            Modified, Properties, Source,
        };
        if let Redaction::Management = self {
            return owner_in_management(compound_owner, previous);
        }
        let id = compound.composite_id();
        let field = id.and_then(|id| id.definition().fields.get(index));
        let name = field.map_or("", |field| field.name);
        let is_kept = match (compound_owner, id, name) {
            (Owner::Application | Owner::ErrorText, ..) => false,
            (Owner::ByKey, ..)
            | (
                _,
                Some(ApplicationProperties | MessageAnnotations | DeliveryAnnotations | Footer),
                _,
            ) => compound.is(WireType::Map) && is_structural_header(previous),
            (_, Some(Source), "filter") | (_, Some(Modified), "message_annotations") => {
                return Owner::ByKey;
            }
            (_, Some(Error), "description") if self.is_error_text(name) => return Owner::ErrorText,
            (_, Some(Error), _) => !self.is_error_text(name),
            // The field before the subject is `to`.
            (_, Some(Properties), "subject") => self.keeps_subject(previous, element),
            (_, Some(Properties), _) => STRUCTURE.properties.contains(&name),
            _ => true,
        };
        if is_kept {
            Owner::Protocol
        } else {
            Owner::Application
        }
    }

    fn is_error_text(self, name: &str) -> bool {
        matches!(self, Redaction::Performative { error_texts } if error_texts.contains(&name))
    }

    /// Returns whether a message's subject is kept, because it is a routing key or a part of a
    /// management request. `subject` is a cursor just after that field's constructor.
    fn keeps_subject(self, to: &[u8], mut subject: Cursor<'_>) -> bool {
        if !matches!(self, Redaction::Message(Subject::Unknown)) {
            return matches!(self, Redaction::Message(Subject::RoutingKey));
        }
        // The subject of a management request is so short that its size takes one byte.
        let text = subject.u8().and_then(|size| subject.take(size.into()));
        Address::routes_by_subject(to) || text.is_ok_and(is_http_subject)
    }
}

/// Returns the owner of the value under `key`. Among the arguments of a binding are the values of
/// the headers that it matches. RabbitMQ's own arguments are known by their names.
fn owner_in_management(compound_owner: Owner, key: &[u8]) -> Owner {
    match compound_owner {
        Owner::Protocol if key == b"arguments" => Owner::ByKey,
        Owner::ByKey if key.starts_with(b"x-") || key == b"alternate-exchange" => Owner::Protocol,
        Owner::ByKey => Owner::Application,
        inherited => inherited,
    }
}

/// Returns the mask for a value that is not a list, a map or an array. Its data lies at `range`, of
/// which `captured` is the start.
pub fn mask(
    owner: Owner,
    constructor: Constructor<'_>,
    captured: &[u8],
    range: Range<usize>,
) -> Mask {
    use WireType::{
        Boolean, Byte, Char, Double, Float, Int, Long, Short, TimestampMillis, UnsignedByte,
        UnsignedInt, UnsignedLong, UnsignedShort,
    };
    // This format code is the whole value, so the code itself has to be replaced.
    if constructor.code == TRUE {
        return Mask::replacing(Sensitive::Value, range.start - 1, &[FALSE]);
    }
    if captured.len() < range.len() {
        return Mask::new(Sensitive::Value, range);
    }
    if owner == Owner::ErrorText {
        let redacted = error_text::redacted(captured);
        return Mask::replacing(Sensitive::Value, range.start, &redacted);
    }
    let scalar = match format_code::wire_type(constructor.code) {
        Some(Boolean) => Scalar::Boolean,
        Some(Byte | Short | Int | Long | TimestampMillis) => Scalar::Signed,
        Some(UnsignedByte | UnsignedShort | UnsignedInt | UnsignedLong | Char) => Scalar::Unsigned,
        Some(Float | Double) => Scalar::Float,
        _ => Scalar::Text,
    };
    Mask::replacing(
        Sensitive::Value,
        range.start,
        &pseudonym::encoded(scalar, captured),
    )
}
