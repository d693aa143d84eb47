//! Tells the application's values from the protocol's own, for `--redact`.

use std::ops::Range;

use super::address::Address;
use super::composites::CompositeId;
use super::descriptor::STRUCTURE;
use super::format_code::{self, FALSE, TRUE};
use super::management_node::is_http_subject;
use super::types::Constructor;
use crate::model::pseudonym::{self, Scalar};
use crate::model::{Mask, Sensitive, WireType, is_structural_header};
use crate::util::cursor::Cursor;

/// Whose a value is.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Protocol,
    /// It is a map of headers, whose keys decide.
    Shared,
    Application,
}

/// What a message's link says about its subject, which is otherwise the application's.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Redaction {
    #[default]
    SubjectIsData,
    SubjectIsRoutingKey,
    /// The link has no known address, so the message's own fields must tell.
    SubjectInDoubt,
}

impl Redaction {
    pub fn on_link(address: Option<&[u8]>) -> Redaction {
        match address.map(Address::routes_by_subject) {
            Some(true) => Redaction::SubjectIsRoutingKey,
            Some(false) => Redaction::SubjectIsData,
            None => Redaction::SubjectInDoubt,
        }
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
            ApplicationProperties, DeliveryAnnotations, Footer, MessageAnnotations, Modified,
            Properties, Source,
        };
        let id = compound.composite_id();
        let field = id.and_then(|id| id.definition().fields.get(index));
        let name = field.map_or("", |field| field.name);
        let stays = match (of_compound, id, name) {
            (Owner::Application, ..) => false,
            (Owner::Shared, ..)
            | (
                _,
                Some(ApplicationProperties | MessageAnnotations | DeliveryAnnotations | Footer),
                _,
            ) => compound.is(WireType::Map) && is_structural_header(previous),
            (_, Some(Source), "filter") | (_, Some(Modified), "message_annotations") => {
                return Owner::Shared;
            }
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

    fn keeps_subject(self, to: &[u8], mut subject: Cursor<'_>) -> bool {
        if self != Redaction::SubjectInDoubt {
            return self == Redaction::SubjectIsRoutingKey;
        }
        // The subject of a management request is so short that its size takes one byte.
        let text = subject.u8().and_then(|size| subject.take(size.into()));
        Address::routes_by_subject(to) || text.is_ok_and(is_http_subject)
    }
}

/// Returns the mask for a value that holds no others. Its data lies at `range`, of which `captured`
/// is the start.
pub fn mask(constructor: Constructor<'_>, captured: &[u8], range: Range<usize>) -> Mask {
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
