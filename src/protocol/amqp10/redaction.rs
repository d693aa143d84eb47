//! Tells the application's values from the protocol's own, for `--redact`.

use std::ops::Range;

use super::address::Address;
use super::composites::CompositeId;
use super::descriptor::STRUCTURE;
use super::format_code::{self, FALSE, TRUE};
use super::link::Link;
use super::management_node::{RABBITMQ_NODE, is_http_subject};
use super::types::Constructor;
use crate::model::pseudonym::{self, Scalar};
use crate::model::{Mask, Sensitive, Side, WireType, is_structural_header};
use crate::protocol::error_text;
use crate::util::cursor::Cursor;

/// Whose a value is.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Protocol,
    /// It is a map of headers, whose keys decide.
    Shared,
    Application,
    /// It is an application's description of an error.
    ErrorText,
}

/// Decides the owners of the values in a performative, or in the messages of a link.
#[derive(Clone, Copy)]
pub enum Redaction {
    Performative {
        /// The fields of an error that are the application's.
        error_texts: &'static [&'static str],
    },
    Message(Subject),
    /// A request to RabbitMQ, or its response.
    Management,
}

/// What a link says about the subjects of its messages.
#[derive(Clone, Copy)]
pub enum Subject {
    Data,
    RoutingKey,
    /// The link has no known address, so the message's own fields must tell.
    InDoubt,
}

impl Redaction {
    pub fn of_performative(id: CompositeId, from: Side) -> Redaction {
        let error_texts = (STRUCTURE.error_texts)(id.definition().name, from);
        Redaction::Performative { error_texts }
    }

    /// Returns `None` for a link whose messages hold nothing of the application's outside the body.
    pub fn on_link(link: &Link) -> Option<Redaction> {
        if link.is_for_the_broker() {
            return (link.address() == Some(RABBITMQ_NODE)).then_some(Redaction::Management);
        }
        let subject = match link.address().map(Address::routes_by_subject) {
            Some(true) => Subject::RoutingKey,
            Some(false) => Subject::Data,
            None => Subject::InDoubt,
        };
        Some(Redaction::Message(subject))
    }

    /// Returns the owner of the element with this index in a list, a map or an array. `previous` is
    /// the data of the element before it, and `element` stands behind its own constructor.
    pub fn owner(
        self,
        compound: Constructor<'_>,
        of_compound: Owner,
        index: usize,
        previous: &[u8],
        element: Cursor<'_>,
    ) -> Owner {
        use CompositeId::{
            ApplicationProperties, DeliveryAnnotations, Error, Footer, MessageAnnotations,
            Modified, Properties, Source,
        };
        if let Redaction::Management = self {
            return owner_in_management(of_compound, previous);
        }
        let id = compound.composite_id();
        let field = id.and_then(|id| id.definition().fields.get(index));
        let name = field.map_or("", |field| field.name);
        let stays = match (of_compound, id, name) {
            (Owner::Application | Owner::ErrorText, ..) => false,
            (Owner::Shared, ..)
            | (
                _,
                Some(ApplicationProperties | MessageAnnotations | DeliveryAnnotations | Footer),
                _,
            ) => compound.is(WireType::Map) && is_structural_header(previous),
            (_, Some(Source), "filter") | (_, Some(Modified), "message_annotations") => {
                return Owner::Shared;
            }
            (_, Some(Error), "description") if self.is_error_text(name) => return Owner::ErrorText,
            (_, Some(Error), _) => !self.is_error_text(name),
            // The field before the subject is `to`.
            (_, Some(Properties), "subject") => self.keeps_subject(previous, element),
            (_, Some(Properties), _) => STRUCTURE.properties.contains(&name),
            _ => true,
        };
        if stays {
            Owner::Protocol
        } else {
            Owner::Application
        }
    }

    fn is_error_text(self, name: &str) -> bool {
        matches!(self, Redaction::Performative { error_texts } if error_texts.contains(&name))
    }

    fn keeps_subject(self, to: &[u8], mut subject: Cursor<'_>) -> bool {
        if !matches!(self, Redaction::Message(Subject::InDoubt)) {
            return matches!(self, Redaction::Message(Subject::RoutingKey));
        }
        // The subject of a management request is so short that its size takes one byte.
        let text = subject.u8().and_then(|size| subject.take(size.into()));
        Address::routes_by_subject(to) || text.is_ok_and(is_http_subject)
    }
}

/// Returns the owner of the value under `key`. Among the arguments of a binding are the values of
/// the headers that it matches. RabbitMQ's own arguments are known by their names.
fn owner_in_management(of_compound: Owner, key: &[u8]) -> Owner {
    match of_compound {
        Owner::Protocol if key == b"arguments" => Owner::Shared,
        Owner::Shared if key.starts_with(b"x-") || key == b"alternate-exchange" => Owner::Protocol,
        Owner::Shared => Owner::Application,
        inherited => inherited,
    }
}

/// Returns the mask for a value that holds no others. Its data lies at `range`, of which `captured`
/// is the start.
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
