//! Looks at a command that has been read.

use std::borrow::Cow;

use super::layout::{self, Class, DISPATCH, ID_OF_MESSAGE, Kind, Layout, get};
use super::primitives::Primitives;
use super::tokens::{Token, Tokens};
use crate::content::java;
use crate::model::{Field, Fields, Guarded, Put, Secrets, Value, Visitor, WireType};

/// A command's tokens with the frame that they point into.
pub struct Parsed<'a> {
    pub frame: &'a [u8],
    pub tokens: &'a Tokens,
    pub secrets: Secrets,
}

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub layout: &'static Layout,
    pub code: u8,
    first: usize,
    parsed: &'a Parsed<'a>,
}

/// The value of a field. Each way to read it gives nothing if it is null or unknown.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub token: Token,
    parsed: &'a Parsed<'a>,
}

impl<'a> Parsed<'a> {
    pub fn command(&'a self) -> Option<Object<'a>> {
        Item {
            token: *self.tokens.all.first()?,
            parsed: self,
        }
        .object()
    }
}

impl<'a> Object<'a> {
    pub fn at(&self, place: usize) -> Item<'a> {
        let token = self
            .parsed
            .tokens
            .all
            .get(self.first + place)
            .copied()
            .unwrap_or(Token::Unknown);
        Item {
            token,
            parsed: self.parsed,
        }
    }

    /// The message that a command is, or delivers.
    pub fn message(self) -> Option<Object<'a>> {
        match self.layout.class {
            Class::Message => Some(self),
            Class::Dispatch => get!(self, DISPATCH.message).object(),
            _ => None,
        }
    }
}

impl<'a> Item<'a> {
    pub fn is_null(self) -> bool {
        matches!(self.token, Token::Absent)
    }

    pub fn flag(self) -> Option<bool> {
        if let Token::Flag(flag) = self.token {
            Some(flag)
        } else {
            None
        }
    }

    pub fn is_set(self) -> bool {
        self.flag() == Some(true)
    }

    pub fn int(self) -> Option<i64> {
        if let Token::Int(number) = self.token {
            Some(number)
        } else {
            None
        }
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        if let Token::Bytes(place) = self.token {
            Some(&self.parsed.frame[place.range()])
        } else {
            None
        }
    }

    pub fn text(self) -> Option<Cow<'a, [u8]>> {
        self.bytes().map(java::utf8)
    }

    /// The text of an id or a destination.
    pub fn id(self) -> Option<&'a [u8]> {
        let message_id = self
            .object()
            .filter(|object| object.layout.class == Class::MessageId);
        match message_id
            .map_or(self, |id| get!(id, ID_OF_MESSAGE.text))
            .token
        {
            Token::Id(_, place) => Some(&self.parsed.tokens.texts[place.range()]),
            _ => None,
        }
    }

    pub fn object(self) -> Option<Object<'a>> {
        let (layout, code, first) = match self.token {
            Token::Object(code, first) => (layout::of(code)?, code, first),
            Token::Throwable(first) => (&layout::THROWABLE, 0, first),
            Token::StackFrame(first) => (&layout::STACK_FRAME, 0, first),
            _ => return None,
        };
        Some(Object {
            layout,
            code,
            first: first as usize,
            parsed: self.parsed,
        })
    }

    pub fn show(self, name: &str, kind: Kind, visitor: &mut dyn Visitor) {
        let Parsed {
            frame,
            tokens,
            secrets,
        } = *self.parsed;
        match (self.token, kind) {
            (Token::Flag(flag), _) => visitor.put(name, flag),
            (Token::Int(number), Kind::Choice(names))
                if let Some(&choice) = names.get(number as usize) =>
            {
                visitor.put(name, choice)
            }
            (Token::Int(millis @ 1..), Kind::Instant) => {
                visitor.field(Field::new(name, millis).typed(WireType::TimestampMillis))
            }
            (Token::Int(number), _) => visitor.put(name, number),
            (Token::Bytes(place), _) => {
                let bytes = &frame[place.range()];
                let (map, text) = (Primitives::map(bytes), java::utf8(bytes));
                let guarded = Guarded(&map, secrets);
                let value = match kind {
                    _ if kind.is_secret(bytes) => secrets.guard(Value::Text(&text)),
                    Kind::Text | Kind::Settings => Value::Text(&text),
                    Kind::Primitives => Value::Map(&guarded),
                    _ => Value::Bytes(bytes),
                };
                visitor.field(Field::new(name, value).at(bytes));
            }
            (Token::List(place), _) => {
                let items = |visitor: &mut dyn Visitor| {
                    for &token in &tokens.all[place.range()] {
                        Item { token, ..self }.show("", kind, visitor);
                    }
                };
                visitor.put(name, Value::List(&items));
            }
            _ if let Some(id) = self.id() => visitor.put(name, id),
            _ if let Some(object) = self.object() => {
                let fields = |visitor: &mut dyn Visitor| {
                    // The field's name tells the class of a throwable or an id.
                    if object.code != 0 && object.layout.class != Class::MessageId {
                        visitor.put("class", object.layout.name);
                    }
                    object.walk(visitor);
                };
                visitor.put(name, Value::Map(&fields));
            }
            _ => {}
        }
    }
}

/// A message's content and properties are left to its own record.
impl Fields for Object<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        for (place, spec) in self.layout.fields.iter().enumerate() {
            let is_payload = matches!(spec.kind, Kind::Content | Kind::Primitives);
            if !(is_payload && self.layout.class == Class::Message) && visitor.wants(spec.name) {
                self.at(place).show(spec.name, spec.kind, visitor);
            }
        }
    }
}
