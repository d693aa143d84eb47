//! One record in the spool: its headline, its masked bytes, its fields, and its body still undecoded.

use bytes::{Buf, BufMut};

use crate::model::*;
use crate::render::packed::*;
use crate::render::text::kit::Text;
use crate::render::tui::headline::Headline;
use crate::schema;

pub fn write(out: &mut Vec<u8>, record: &Record<'_>, headline: &Headline, bodies: Bodies) {
    put_section(out, |out| {
        for text in [&headline.label, &headline.details, &headline.remark] {
            put_bytes(out, text.marked().as_bytes());
        }
    });
    let (wire, body) = match record {
        Record::Command(_, command, _) => (command.wire, None),
        Record::Message(_, message, _) => (message.wire, Some(&message.body)),
        _ => (Wire::default(), None),
    };
    put_bytes(out, &wire.masked());
    put_section(out, |out| {
        put_field(out, wire, Field::new("type", record.type_name()));
        schema::details(record, bodies, &mut |field: Field<'_>| {
            if field.name != b"body" {
                put_field(out, wire, field);
            }
        });
    });
    match (body, bodies) {
        (None, _) => {}
        (Some(body), Bodies::Shown) => write_body(out, wire, body),
        (Some(body), Bodies::SizeOnly) => write_body(
            out,
            wire,
            &Body {
                bytes: &[],
                value: None,
                ..*body
            },
        ),
    }
}

fn write_body(out: &mut Vec<u8>, wire: Wire<'_>, body: &Body<'_>) {
    out.put_u64(body.size);
    out.put_u64(body.missing);
    out.push(body.truncated.into());
    let in_wire = wire
        .span_of(body.bytes)
        .is_some_and(|span| span.len() == body.bytes.len());
    put_span(out, wire, if in_wire { body.bytes } else { &[] });
    put_bytes(out, if in_wire { &[] } else { body.bytes });
    put_bytes(out, body.content_type.unwrap_or_default());
    put_bytes(out, body.content_encoding.unwrap_or_default());
    if let Some(value) = body.value {
        put_field(out, wire, Field::new("value", value));
    }
}

/// `start` gives so many of an entry's first bytes. The list reads no more than it must.
pub fn headline(start: impl Fn(usize) -> Option<Vec<u8>>) -> Option<Headline> {
    let section = start(SECTION_HEAD + take_size(&mut &start(SECTION_HEAD)?[..]))?;
    let texts = &mut &section[SECTION_HEAD..];
    let [label, details, remark] =
        std::array::from_fn(|_| Text::from_marked(lossy(take_bytes(texts))));
    Some(Headline {
        label,
        details,
        remark,
    })
}

pub struct Entry(pub Vec<u8>);

impl Entry {
    /// Its wire, its fields and its body.
    fn sections(&self) -> [&[u8]; 3] {
        let mut rest = &self.0[..];
        let [_headline, wire, fields] = std::array::from_fn(|_| take_bytes(&mut rest));
        [wire, fields, rest]
    }

    pub fn wire(&self) -> &[u8] {
        self.sections()[0]
    }

    pub fn walk_without_body(&self, visitor: &mut dyn Visitor) {
        let [wire, encoded, _] = self.sections();
        Packed { encoded, wire }.walk(visitor);
    }

    /// Returns nothing unless it is a message.
    pub fn with_body<T>(&self, read: impl FnOnce(Body<'_>) -> T) -> Option<T> {
        let [wire, _, mut rest] = self.sections();
        let input = Some(&mut rest).filter(|rest| !rest.is_empty())?;
        let (size, missing, truncated) = (input.get_u64(), input.get_u64(), input.get_u8() == 1);
        let (in_wire, apart) = (take_span(input, wire), take_bytes(input));
        let [content_type, content_encoding] =
            std::array::from_fn(|_| Some(take_bytes(input)).filter(|it| !it.is_empty()));
        let bytes = if apart.is_empty() { in_wire } else { apart };
        let body = Body {
            size,
            bytes,
            missing,
            truncated,
            content_type,
            content_encoding,
            value: None,
        };
        let value: &dyn Fields = &Packed {
            encoded: rest,
            wire,
        };
        match rest {
            [] => Some(read(body)),
            _ => value.get("value", |value| {
                read(Body {
                    value: Some(value),
                    ..body
                })
            }),
        }
    }
}

/// The record's `type` and details, as JSON has them.
impl Fields for Entry {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.walk_without_body(visitor);
        if visitor.wants("body") {
            self.with_body(|body| {
                visitor.put(
                    "body",
                    Value::Map(&|v: &mut dyn Visitor| schema::body(&body, Bodies::Shown, v)),
                );
            });
        }
    }
}
