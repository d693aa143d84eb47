//! The format in which one record is kept in the spool.
//!
//! An entry has these sections. Each but the last starts with its size.
//!
//! 1. The headline, which is all that the list has to read.
//! 2. The record's bytes from the wire, with credentials masked.
//! 3. Its fields without the body, in the encoding of `render::packed`.
//! 4. The body of a message, which is decoded only when it is looked at. Other records have none.

use bytes::{Buf, BufMut};

use crate::model::{Bodies, Body, Field, Fields, Put, Record, Value, Visitor, Wire, lossy};
use crate::render::packed::{
    PackedFields, SECTION_HEAD, put_bytes, put_field, put_section, put_span, take_bytes, take_size,
    take_span,
};
use crate::render::text::kit::Text;
use crate::render::tui::headline::Headline;
use crate::schema;

/// Appends the entry of a record to `out`.
pub fn write(out: &mut Vec<u8>, record: &Record<'_>, headline: &Headline, bodies: Bodies) {
    let (wire, body) = match record {
        Record::Command(_, command, _) => (command.wire, None),
        Record::Message(_, message, _) => (message.wire, Some(&message.body)),
        _ => (Wire::default(), None),
    };

    put_section(out, |out| {
        for text in [&headline.label, &headline.details, &headline.remark] {
            put_bytes(out, text.marked().as_bytes());
        }
    });
    put_bytes(out, &wire.masked());
    put_section(out, |out| {
        put_field(out, wire, Field::new("type", record.type_name()));
        schema::details(record, bodies, &mut |field: Field<'_>| {
            if field.name != b"body" {
                put_field(out, wire, field);
            }
        });
    });

    let Some(body) = body else {
        return;
    };
    match bodies {
        Bodies::Shown => write_body(out, wire, body),
        Bodies::SizeOnly => {
            let without_content = Body {
                bytes: &[],
                value: None,
                ..*body
            };
            write_body(out, wire, &without_content);
        }
    }
}

fn write_body(out: &mut Vec<u8>, wire: Wire<'_>, body: &Body<'_>) {
    out.put_u64(body.size);
    out.put_u64(body.missing);
    out.push(body.truncated.into());

    // Content that lies in one piece in the wire's bytes is stored as a span of them, and any other
    // as a copy. Both forms are written, and the one that is not used is empty.
    let lies_in_wire = wire
        .span_of(body.bytes)
        .is_some_and(|span| span.len() == body.bytes.len());
    if lies_in_wire {
        put_span(out, wire, body.bytes);
        put_bytes(out, &[]);
    } else {
        put_span(out, wire, &[]);
        put_bytes(out, body.bytes);
    }

    put_bytes(out, body.content_type.unwrap_or_default());
    put_bytes(out, body.content_encoding.unwrap_or_default());
    if let Some(value) = body.value {
        put_field(out, wire, Field::new("value", value));
    }
}

/// Reads only the headline of an entry. `read_start` returns that many of the entry's first bytes.
pub fn read_headline(read_start: impl Fn(usize) -> Option<Vec<u8>>) -> Option<Headline> {
    let head = read_start(SECTION_HEAD)?;
    let size = take_size(&mut &head[..]);
    let section = read_start(SECTION_HEAD + size)?;

    let mut rest = &section[SECTION_HEAD..];
    let mut take_text = || Text::from_marked(lossy(take_bytes(&mut rest)));
    Some(Headline {
        label: take_text(),
        details: take_text(),
        remark: take_text(),
    })
}

/// The bytes of a whole entry, as read from the spool.
pub struct Entry(pub Vec<u8>);

struct Sections<'a> {
    wire: &'a [u8],
    fields: &'a [u8],
    body: &'a [u8],
}

impl Entry {
    fn sections(&self) -> Sections<'_> {
        let mut rest = &self.0[..];
        let _headline = take_bytes(&mut rest);
        let wire = take_bytes(&mut rest);
        let fields = take_bytes(&mut rest);
        Sections {
            wire,
            fields,
            body: rest,
        }
    }

    /// Returns the record's bytes, with credentials masked.
    pub fn wire(&self) -> &[u8] {
        self.sections().wire
    }

    pub fn walk_without_body(&self, visitor: &mut dyn Visitor) {
        let sections = self.sections();
        let fields = PackedFields {
            encoded: sections.fields,
            wire: sections.wire,
        };
        fields.walk(visitor);
    }

    /// Lends the message's body to `read`. Returns `None` if the record is not a message.
    pub fn with_body<T>(&self, read: impl FnOnce(Body<'_>) -> T) -> Option<T> {
        let sections = self.sections();
        let wire = sections.wire;
        let mut rest = sections.body;
        if rest.is_empty() {
            return None;
        }

        let size = rest.get_u64();
        let missing = rest.get_u64();
        let truncated = rest.get_u8() == 1;
        let in_wire = take_span(&mut rest, wire);
        let copied = take_bytes(&mut rest);
        let content_type = take_optional_bytes(&mut rest);
        let content_encoding = take_optional_bytes(&mut rest);
        let properties = |visitor: &mut dyn Visitor| {
            self.walk_without_body(&mut |field: Field<'_>| {
                if let (b"properties", Value::Map(properties)) = (field.name, field.value) {
                    properties.walk(visitor);
                }
            });
        };
        let body = Body {
            size,
            bytes: if copied.is_empty() { in_wire } else { copied },
            missing,
            truncated,
            content_type,
            content_encoding,
            properties: Some(&properties),
            value: None,
        };
        if rest.is_empty() {
            return Some(read(body));
        }

        // What remains is the value that the protocol itself had decoded.
        let remaining: &dyn Fields = &PackedFields {
            encoded: rest,
            wire,
        };
        remaining.get("value", |value| {
            read(Body {
                value: Some(value),
                ..body
            })
        })
    }
}

/// Reads bytes for which an empty string stands for `None`.
fn take_optional_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let bytes = take_bytes(input);
    (!bytes.is_empty()).then_some(bytes)
}

/// Walks the record's `type` and its own fields, as JSON has them.
impl Fields for Entry {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.walk_without_body(visitor);
        if visitor.wants("body") {
            self.with_body(|body| {
                let fields = |inner: &mut dyn Visitor| schema::body(&body, Bodies::Shown, inner);
                visitor.put("body", Value::Map(&fields));
            });
        }
    }
}
