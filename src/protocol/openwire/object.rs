//! Gives typed access to the tokens of a command that has been read, and shows them as fields.

use std::borrow::Cow;

use super::layout::{Category, FieldKind, Layout, get};
use super::primitives::Primitives;
use super::table::{self, DISPATCH, MESSAGE_ID_FIELDS, STACK_FRAME, THROWABLE};
use super::tokens::{Token, Tokens};
use crate::content::java;
use crate::model::{Field, Fields, Guarded, Put, Secrets, Value, Visitor, WireType};

/// The code that we give to exceptions and the lines of stack traces, which have none on the wire.
const UNTYPED: u8 = 0;

/// A command's tokens, together with the frame that they point into.
pub struct ParsedFrame<'a> {
    pub frame: &'a [u8],
    pub tokens: &'a Tokens,
    /// Whether credentials are masked when a field is shown.
    pub secrets: Secrets,
}

/// A command, or a structure within one. `get!` returns its fields by name.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub layout: &'static Layout,
    /// The code of its type.
    pub code: u8,
    /// The index of the token for its first field.
    first: usize,
    parsed: &'a ParsedFrame<'a>,
}

/// The value of one field. Each method that reads it as some type returns `None` if it is null,
/// unknown, or of another type.
#[derive(Clone, Copy)]
pub struct FieldValue<'a> {
    pub token: Token,
    parsed: &'a ParsedFrame<'a>,
}

impl<'a> ParsedFrame<'a> {
    /// Returns the command, or `None` if not even its type could be read.
    pub fn command(&'a self) -> Option<Object<'a>> {
        let token = *self.tokens.list.first()?;
        FieldValue {
            token,
            parsed: self,
        }
        .object()
    }

    /// Returns the command and every structure within it.
    pub fn objects(&'a self) -> impl Iterator<Item = Object<'a>> {
        let value_of = |&token| FieldValue {
            token,
            parsed: self,
        };
        self.tokens
            .list
            .iter()
            .map(value_of)
            .filter_map(FieldValue::object)
    }

    /// Returns as much of the message's content as the frame holds, if reading got that far.
    pub fn content(&self) -> Option<&'a [u8]> {
        let content = self.tokens.content.as_ref()?;
        Some(&self.frame[content.start..content.end.min(self.frame.len())])
    }
}

impl<'a> Object<'a> {
    /// Returns the field with this index in the object's layout.
    pub fn field(&self, index: usize) -> FieldValue<'a> {
        let token = self.parsed.tokens.list.get(self.first + index);
        FieldValue {
            token: token.copied().unwrap_or(Token::Unknown),
            parsed: self.parsed,
        }
    }

    /// Returns the command itself if it is a message, or the message in it if it is a dispatch.
    pub fn message(self) -> Option<Object<'a>> {
        match self.layout.category {
            Category::Message => Some(self),
            Category::Dispatch => get!(self, DISPATCH.message).object(),
            _ => None,
        }
    }

    /// Shows an object that is nested in another as a map, with the name of its type as `class`.
    fn show_nested(self, name: &str, visitor: &mut dyn Visitor) {
        let fields = |visitor: &mut dyn Visitor| {
            // For an exception or a message id, the name of the field already says what it is.
            if self.code != UNTYPED && self.layout.category != Category::MessageId {
                visitor.put("class", self.layout.name);
            }
            self.walk(visitor);
        };
        visitor.put(name, Value::Map(&fields));
    }
}

/// Shows the object's fields. A message's content and properties are left out, because the
/// message's own record shows them.
impl Fields for Object<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let is_message = self.layout.category == Category::Message;
        for (index, spec) in self.layout.fields.iter().enumerate() {
            let is_left_out =
                is_message && matches!(spec.kind, FieldKind::Content | FieldKind::Primitives);
            if !is_left_out && visitor.wants(spec.name) {
                self.field(index).show(spec.name, spec.kind, visitor);
            }
        }
    }
}

impl<'a> FieldValue<'a> {
    /// Returns whether the field is null or not in this version. An unknown field is not null.
    pub fn is_null(self) -> bool {
        matches!(self.token, Token::Absent)
    }

    pub fn flag(self) -> Option<bool> {
        match self.token {
            Token::Flag(flag) => Some(flag),
            _ => None,
        }
    }

    pub fn is_true(self) -> bool {
        self.flag() == Some(true)
    }

    pub fn int(self) -> Option<i64> {
        match self.token {
            Token::Int(number) => Some(number),
            _ => None,
        }
    }

    /// Returns an array of bytes, or a string as it is on the wire, in modified UTF-8.
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self.token {
            Token::Bytes(bytes) => Some(&self.parsed.frame[bytes.range()]),
            _ => None,
        }
    }

    /// Returns a string in UTF-8.
    pub fn text(self) -> Option<Cow<'a, [u8]>> {
        self.bytes().map(java::utf8)
    }

    /// Returns the text of an id or a destination.
    pub fn id(self) -> Option<&'a [u8]> {
        // A message id is the only id that stays an object. It has its text in a field.
        let token = match self.object() {
            Some(object) if object.layout.category == Category::MessageId => {
                get!(object, MESSAGE_ID_FIELDS.text).token
            }
            _ => self.token,
        };
        match token {
            Token::Id(_, text) => Some(&self.parsed.tokens.id_text[text.range()]),
            _ => None,
        }
    }

    pub fn object(self) -> Option<Object<'a>> {
        let (layout, code, first) = match self.token {
            Token::Object { code, first } => (table::layout_of(code)?, code, first),
            Token::Throwable(first) => (&THROWABLE, UNTYPED, first),
            Token::StackFrame(first) => (&STACK_FRAME, UNTYPED, first),
            _ => return None,
        };
        Some(Object {
            layout,
            code,
            first: first as usize,
            parsed: self.parsed,
        })
    }

    /// Shows the value to `visitor` under this name, unless it is null or unknown. `kind` is that
    /// of its field.
    pub fn show(self, name: &str, kind: FieldKind, visitor: &mut dyn Visitor) {
        match self.token {
            Token::Absent | Token::Unknown | Token::UnseenSlot(_) => {}
            Token::Flag(flag) => visitor.put(name, flag),
            Token::Int(number) => show_number(name, number, kind, visitor),
            Token::Bytes(bytes) => {
                let bytes = &self.parsed.frame[bytes.range()];
                show_bytes(name, bytes, kind, self.parsed.secrets, visitor);
            }
            Token::List(elements) => {
                let list = |visitor: &mut dyn Visitor| {
                    for &token in &self.parsed.tokens.list[elements.range()] {
                        FieldValue { token, ..self }.show("", kind, visitor);
                    }
                };
                visitor.put(name, Value::List(&list));
            }
            Token::Id(..) | Token::Object { .. } | Token::Throwable(_) | Token::StackFrame(_) => {
                if let Some(id) = self.id() {
                    visitor.put(name, id);
                } else if let Some(object) = self.object() {
                    object.show_nested(name, visitor);
                }
            }
        }
    }
}

fn show_number(name: &str, number: i64, kind: FieldKind, visitor: &mut dyn Visitor) {
    match kind {
        FieldKind::Choice(names) if let Some(&choice) = names.get(number as usize) => {
            visitor.put(name, choice);
        }
        FieldKind::Instant if number > 0 => {
            visitor.field(Field::new(name, number).typed(WireType::TimestampMillis));
        }
        _ => visitor.put(name, number),
    }
}

/// Shows a string, a map or an array of bytes, with any credentials in it guarded by `secrets`.
fn show_bytes(
    name: &str,
    bytes: &[u8],
    kind: FieldKind,
    secrets: Secrets,
    visitor: &mut dyn Visitor,
) {
    let mut show = |value: Value<'_>| visitor.field(Field::new(name, value).at(bytes));
    match kind {
        _ if kind.is_secret(bytes) => show(secrets.guard(Value::Text(&java::utf8(bytes)))),
        FieldKind::Text | FieldKind::Settings => show(Value::Text(&java::utf8(bytes))),
        FieldKind::Primitives => show(Value::Map(&Guarded(&Primitives::map(bytes), secrets))),
        _ => show(Value::Bytes(bytes)),
    }
}
