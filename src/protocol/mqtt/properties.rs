//! The blocks of properties in MQTT 5: a length, and then each property as an id and a value.

use foldhash::HashMap;

use super::header::{is_short, string, variable_integer};
use crate::model::{Field, FieldDefinition, Guarded, Holds, Secrets, Value, Visitor, WireType};
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

pub const CONTENT_TYPE: u8 = 0x03;
pub const RESPONSE_TOPIC: u8 = 0x08;
pub const CORRELATION_DATA: u8 = 0x09;
pub const SUBSCRIPTION_IDENTIFIER: u8 = 0x0b;
pub const SESSION_EXPIRY_INTERVAL: u8 = 0x11;
pub const ASSIGNED_CLIENT_IDENTIFIER: u8 = 0x12;
pub const SERVER_KEEP_ALIVE: u8 = 0x13;
pub const AUTHENTICATION_METHOD: u8 = 0x15;
pub const AUTHENTICATION_DATA: u8 = 0x16;
pub const REASON_STRING: u8 = 0x1f;
pub const RECEIVE_MAXIMUM: u8 = 0x21;
pub const TOPIC_ALIAS: u8 = 0x23;
pub const USER_PROPERTY: u8 = 0x26;

/// How a property's value is encoded.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Flag,
    Byte,
    TwoBytes,
    FourBytes,
    VariableInteger,
    Text,
    Binary,
    /// A name and a value, which are both strings.
    Pair,
}

/// What a property is about, which decides where records show it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// It travels with a message, from the publisher to each subscriber.
    Message,
    /// It belongs to one PUBLISH, and is not passed on.
    Envelope,
    /// It never occurs in a PUBLISH.
    Control,
}

struct Definition {
    id: u8,
    /// The standard's name, unless the other protocols share one for the same thing.
    name: &'static str,
    format: Format,
    subject: Subject,
}

/// Makes a list of definitions from rows of an id, a name, a format and a subject.
macro_rules! table {
    ($($id:expr, $name:literal, $format:ident, $subject:ident;)*) => {
        &[$(Definition {
            id: $id,
            name: $name,
            format: Format::$format,
            subject: Subject::$subject,
        }),*]
    };
}

const DEFINITIONS: &[Definition] = table! {
    0x01, "payload_format_indicator", Byte, Message;
    0x02, "message_expiry_interval", FourBytes, Message;
    CONTENT_TYPE, "content_type", Text, Message;
    RESPONSE_TOPIC, "reply_to", Text, Message;
    CORRELATION_DATA, "correlation_id", Text, Message;
    USER_PROPERTY, "headers", Pair, Message;
    SUBSCRIPTION_IDENTIFIER, "subscription_identifier", VariableInteger, Envelope;
    TOPIC_ALIAS, "topic_alias", TwoBytes, Envelope;
    SESSION_EXPIRY_INTERVAL, "session_expiry_interval", FourBytes, Control;
    ASSIGNED_CLIENT_IDENTIFIER, "assigned_client_id", Text, Control;
    SERVER_KEEP_ALIVE, "server_keep_alive", TwoBytes, Control;
    AUTHENTICATION_METHOD, "authentication_method", Text, Control;
    AUTHENTICATION_DATA, "authentication_data", Binary, Control;
    0x17, "request_problem_information", Flag, Control;
    0x18, "will_delay_interval", FourBytes, Control;
    0x19, "request_response_information", Flag, Control;
    0x1a, "response_information", Text, Control;
    0x1c, "server_reference", Text, Control;
    REASON_STRING, "reason_string", Text, Control;
    RECEIVE_MAXIMUM, "receive_maximum", TwoBytes, Control;
    0x22, "topic_alias_maximum", TwoBytes, Control;
    0x24, "maximum_qos", Byte, Control;
    0x25, "retain_available", Flag, Control;
    0x27, "maximum_packet_size", FourBytes, Control;
    0x28, "wildcard_subscription_available", Flag, Control;
    0x29, "subscription_identifiers_available", Flag, Control;
    0x2a, "shared_subscription_available", Flag, Control;
};

/// Lists the fields that the properties about these subjects become.
pub fn fields_about(subjects: &[Subject]) -> Vec<FieldDefinition> {
    DEFINITIONS
        .iter()
        .filter(|definition| subjects.contains(&definition.subject))
        .map(|definition| FieldDefinition {
            name: definition.name,
            holds: match definition.format {
                Format::Flag => Holds::Flag,
                Format::Text | Format::Binary => Holds::Text,
                Format::Pair => Holds::Table,
                _ => Holds::Number,
            },
        })
        .collect()
}

/// One property, with its value decoded.
#[derive(Clone, Copy)]
pub struct Property<'a> {
    pub id: u8,
    pub subject: Subject,
    /// For a user property, this is the name that the application gave it.
    pub name: &'a [u8],
    pub value: Value<'a>,
    /// All the bytes of the property.
    wire: &'a [u8],
}

impl<'a> Property<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Read<Property<'a>> {
        let start = cursor.position();
        let id = cursor.u8()?;
        let definition = DEFINITIONS
            .iter()
            .find(|definition| definition.id == id)
            .ok_or(Flaw::expected("the id of a property", start))?;
        let mut name = definition.name.as_bytes();
        let value = match definition.format {
            Format::Flag => (cursor.u8()? != 0).into(),
            Format::Byte => cursor.u8()?.into(),
            Format::TwoBytes => cursor.u16()?.into(),
            Format::FourBytes => cursor.u32()?.into(),
            Format::VariableInteger => variable_integer(cursor)?.into(),
            Format::Text => Value::Text(string(cursor)?),
            Format::Binary => Value::Bytes(string(cursor)?),
            Format::Pair => {
                name = string(cursor)?;
                Value::Text(string(cursor)?)
            }
        };
        Ok(Property {
            id,
            subject: definition.subject,
            name,
            value,
            wire: cursor.since(start),
        })
    }

    /// Returns the value if it is a string or binary data, and else no bytes.
    pub fn bytes(&self) -> &'a [u8] {
        match self.value {
            Value::Text(bytes) | Value::Bytes(bytes) => bytes,
            _ => &[],
        }
    }
}

/// A block whose properties have been checked. A packet of MQTT 3 has an empty one.
#[derive(Clone, Copy, Default)]
pub struct Properties<'a> {
    /// The properties that were captured whole.
    bytes: &'a [u8],
    /// The size of the rest of the block, which was not captured or ends within a property.
    pub unread: usize,
}

impl<'a> Properties<'a> {
    /// Reads a block, all of which must be there.
    pub fn read(cursor: &mut Cursor<'a>) -> Read<Properties<'a>> {
        let properties = Properties::read_captured(cursor)?;
        match properties.unread {
            0 => Ok(properties),
            unread => Err(cursor.flaw(Problem::Short(unread))),
        }
    }

    /// Reads as much of a block as the cursor holds, and stops behind the last whole property.
    pub fn read_captured(cursor: &mut Cursor<'a>) -> Read<Properties<'a>> {
        let length = variable_integer(cursor)? as usize;
        let is_cut = length > cursor.rest().len();
        let mut block = cursor.over(&cursor.rest()[..length.min(cursor.rest().len())]);
        let mut whole = 0;
        while !block.is_empty() {
            match Property::read(&mut block) {
                Ok(property) => whole += property.wire.len(),
                Err(flaw) if is_short(flaw) && is_cut => break,
                Err(flaw) if is_short(flaw) => {
                    return Err(Flaw::expected("a property that fits its block", flaw.at));
                }
                Err(flaw) => return Err(flaw),
            }
        }
        Ok(Properties {
            bytes: cursor.take(whole)?,
            unread: length - whole,
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Property<'a>> {
        let mut cursor = Cursor::new(self.bytes);
        std::iter::from_fn(move || {
            (!cursor.is_empty()).then(|| Property::read(&mut cursor).ok())?
        })
    }

    pub fn with_id(self, id: u8) -> impl Iterator<Item = Property<'a>> {
        self.iter().filter(move |property| property.id == id)
    }

    pub fn text(self, id: u8) -> Option<&'a [u8]> {
        self.with_id(id).next().map(|property| property.bytes())
    }

    pub fn numbers(self, id: u8) -> impl Iterator<Item = u32> {
        self.with_id(id)
            .filter_map(|property| property.value.as_int()?.try_into().ok())
    }

    pub fn number(self, id: u8) -> Option<u32> {
        self.numbers(id).next()
    }

    /// Shows the properties about these subjects, with their credentials masked.
    pub fn show(self, subjects: &[Subject], secrets: Secrets, visitor: &mut dyn Visitor) {
        let mut has_user_properties = false;
        let mut has_identifiers = false;
        for property in self.iter() {
            let value = match property.id {
                _ if !subjects.contains(&property.subject) => continue,
                USER_PROPERTY => {
                    has_user_properties = true;
                    continue;
                }
                SUBSCRIPTION_IDENTIFIER => {
                    has_identifiers = true;
                    continue;
                }
                AUTHENTICATION_DATA => secrets.guard(property.value),
                _ => property.value,
            };
            visitor.field(Field::new(property.name, value).at(property.wire));
        }

        // These two can occur more than once.
        if has_identifiers {
            let identifiers = |visitor: &mut dyn Visitor| {
                for identifier in self.numbers(SUBSCRIPTION_IDENTIFIER) {
                    visitor.field(Field::new("", identifier));
                }
            };
            let identifiers = Value::List(&identifiers);
            visitor.field(Field::new("subscription_identifier", identifiers));
        }
        if has_user_properties {
            let table = |visitor: &mut dyn Visitor| self.show_user_properties(visitor);
            visitor.field(Field::new("headers", Value::Map(&Guarded(&table, secrets))));
        }
    }

    /// Shows the user properties as a table. A name that occurs several times gets a list of its
    /// values.
    fn show_user_properties(self, visitor: &mut dyn Visitor) {
        let mut values_by_name: HashMap<&[u8], Vec<Value<'_>>> = HashMap::default();
        for property in self.with_id(USER_PROPERTY) {
            let values = values_by_name.entry(property.name).or_default();
            values.push(property.value);
        }
        for property in self.with_id(USER_PROPERTY) {
            let Some(values) = values_by_name.remove(property.name) else {
                continue;
            };
            let list = |visitor: &mut dyn Visitor| {
                for &value in &values {
                    visitor.field(Field::new("", value));
                }
            };
            let value = match values[..] {
                [only] => only,
                _ => Value::List(&list),
            };
            let field = Field::new(property.name, value).typed(WireType::String);
            visitor.field(field.at(property.wire));
        }
    }
}
