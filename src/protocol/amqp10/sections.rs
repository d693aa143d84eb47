//! Splits a message's payload into its sections.

use std::ops::Range;

use super::checker::Checker;
use super::composites::CompositeId;
use super::show::Origin;
use super::types::{Constructor, RawValue};
use crate::model::{FieldDefinition, Visitor, WireType, definitions};
use crate::util::cursor::{Cursor, Flaw, Read};

/// The `message-format` of a message that is made of the specification's sections.
pub const STANDARD_FORMAT: u32 = 0;
/// The `message-format` of Azure's batches, in which each data section holds a whole message.
pub const BATCH_FORMAT: u32 = 0x8001_3700;

/// The sections that are maps, by the names under which they are shown among a message's
/// properties. The application properties are called `headers`, as in AMQP 0-9-1.
pub const MAP_SECTIONS: &[FieldDefinition] = definitions![
    headers: Table, annotations: Table, delivery_annotations: Table, footer: Table,
];

/// The sections of one message. Each field holds a section's value, without the section's
/// descriptor. An absent section is null.
#[derive(Default)]
pub struct Sections<'a> {
    /// The kind of section that the payload starts with.
    pub first: Option<CompositeId>,
    pub header: RawValue<'a>,
    delivery_annotations: RawValue<'a>,
    /// The message annotations.
    pub annotations: RawValue<'a>,
    pub properties: RawValue<'a>,
    pub application_properties: RawValue<'a>,
    footer: RawValue<'a>,
    pub body: Option<BodySections<'a>>,
    /// The first flaw. The sections before it are well formed.
    pub flaw: Option<Flaw>,
    /// The rest of the payload, from the start of the section that could not be read.
    pub unread: &'a [u8],
}

/// A message's body, which is one `amqp-value`, or a run of `data` or `amqp-sequence` sections.
pub struct BodySections<'a> {
    /// Which of those three kinds the sections are.
    pub id: CompositeId,
    /// How many sections there are, including one that is cut off.
    pub count: usize,
    /// The value of the first section, without the section's descriptor.
    pub first_value: RawValue<'a>,
    /// The content of the first section, as far as the payload holds it. The content of a data
    /// section is its bytes, and that of any other is its encoded value.
    pub first_content: &'a [u8],
    /// The content of the last section, if that is cut off.
    pub cut_off_content: &'a [u8],
    /// The declared size of the content, summed over the sections.
    pub size: usize,
    /// Where the last section says that it ends, which may be beyond the bytes that were kept.
    pub end: usize,
    /// Whether nothing in the sections is malformed, beyond a limit or cut off.
    pub is_flawless: bool,
    /// Where the sections that are whole lie in `payload`.
    whole_sections: Range<usize>,
    payload: &'a [u8],
}

/// The state of [`Sections::read`].
struct SectionReader<'a> {
    payload: &'a [u8],
    cursor: Cursor<'a>,
    checker: Checker,
}

impl<'a> Sections<'a> {
    /// Reads sections up to the end of the payload, or up to the first that cannot be read.
    pub fn read(payload: &'a [u8]) -> Self {
        let mut sections = Sections::default();
        let mut reader = SectionReader {
            payload,
            cursor: Cursor::new(payload),
            checker: Checker::default(),
        };
        while !reader.cursor.is_empty() {
            let rest = reader.cursor.rest();
            let result = reader.read_section(&mut sections);
            let flaw_inside = reader.checker.flaw.take();
            sections.flaw = sections.flaw.or(flaw_inside).or(result.err());
            if result.is_err() {
                sections.unread = rest;
                break;
            }
        }
        sections
    }

    /// The body, if it is a `declare` or a `discharge`. Those are meant for a transaction
    /// coordinator, and are not an application's messages.
    pub fn coordinator_request(&self) -> Option<RawValue<'a>> {
        let body = self
            .body
            .as_ref()
            .filter(|body| body.id == CompositeId::AmqpValue)?;
        let value = body.first_value;
        matches!(
            value.composite_id(),
            Some(CompositeId::Declare | CompositeId::Discharge)
        )
        .then_some(value)
    }

    /// Shows everything but the body to a visitor.
    pub fn walk(&self, visitor: &mut dyn Visitor) {
        self.header.show_fields(CompositeId::Header, visitor);
        self.properties
            .show_fields(CompositeId::Properties, visitor);
        let maps = [
            self.application_properties,
            self.annotations,
            self.delivery_annotations,
            self.footer,
        ];
        for (FieldDefinition { name, .. }, map) in MAP_SECTIONS.iter().zip(maps) {
            if !map.is_null() {
                map.show(name.as_bytes(), map.data, Origin::Application, visitor);
            }
        }
    }
}

impl<'a> SectionReader<'a> {
    /// Reads the next section into its place in `sections`.
    fn read_section(&mut self, sections: &mut Sections<'a>) -> Read<()> {
        let start = self.cursor.position();
        let constructor = Constructor::read(&mut self.cursor, 0)?;
        let id = constructor.composite_id();
        let (slot, wire_type) = match id {
            Some(CompositeId::Header) => (&mut sections.header, WireType::List),
            Some(CompositeId::DeliveryAnnotations) => {
                (&mut sections.delivery_annotations, WireType::Map)
            }
            Some(CompositeId::MessageAnnotations) => (&mut sections.annotations, WireType::Map),
            Some(CompositeId::Properties) => (&mut sections.properties, WireType::List),
            Some(CompositeId::ApplicationProperties) => {
                (&mut sections.application_properties, WireType::Map)
            }
            Some(CompositeId::Footer) => (&mut sections.footer, WireType::Map),
            Some(id) if id.is_body_section() => {
                sections.first.get_or_insert(id);
                return self.read_body_section(id, constructor, start, &mut sections.body);
            }
            _ => return Err(Flaw::expected("a message section", start)),
        };
        if !constructor.is(wire_type) && !constructor.is(WireType::Null) {
            let expected = "a section of the type that its descriptor names";
            return Err(Flaw::expected(expected, start));
        }
        let section = self.checker.read_value(constructor, &mut self.cursor)?;
        *slot = section.strip_descriptor();
        sections.first = sections.first.or(id);
        Ok(())
    }

    /// Adds the body section that begins at `start` to `body`. A section that is cut off is added
    /// too, before the error is returned.
    fn read_body_section(
        &mut self,
        id: CompositeId,
        constructor: Constructor<'a>,
        start: usize,
        body: &mut Option<BodySections<'a>>,
    ) -> Read<()> {
        let has_right_type = match id {
            CompositeId::Data => constructor.is(WireType::Binary) || constructor.is(WireType::Null),
            CompositeId::AmqpSequence => constructor.is(WireType::List),
            _ => true,
        };
        let is_first_or_continues = body
            .as_ref()
            .is_none_or(|body| body.id == id && id != CompositeId::AmqpValue && body.end == start);
        if !has_right_type || !is_first_or_continues {
            let expected = "one amqp-value, or a run of data or amqp-sequence sections";
            return Err(Flaw::expected(expected, start));
        }

        let empty_value = constructor.without_data().strip_descriptor();
        let mut after_size = self.cursor;
        let size = constructor.read_size(&mut after_size)?;
        let end = after_size.position() + size;
        let content_start = match id {
            CompositeId::Data => after_size.position(),
            _ => self.cursor.position() - empty_value.constructor_length(),
        };
        let content = &self.payload[content_start..end.min(self.payload.len())];
        let section = self.checker.read_value(constructor, &mut self.cursor);

        let body = body.get_or_insert_with(|| BodySections {
            id,
            count: 0,
            first_value: section.map_or(empty_value, RawValue::strip_descriptor),
            first_content: content,
            cut_off_content: &[],
            size: 0,
            end,
            is_flawless: true,
            whole_sections: start..start,
            payload: self.payload,
        });
        body.count += 1;
        body.size += end - content_start;
        body.end = end;
        body.is_flawless &= section.is_ok() && self.checker.flaw.is_none();
        if let Err(flaw) = section {
            body.cut_off_content = content;
            return Err(flaw);
        }
        body.whole_sections.end = end;
        Ok(())
    }
}

impl<'a> BodySections<'a> {
    /// The sections that are whole, as they are on the wire.
    pub fn encoding(&self) -> &'a [u8] {
        &self.payload[self.whole_sections.clone()]
    }

    /// The values of the sections that are whole.
    pub fn values(&self) -> impl Iterator<Item = RawValue<'a>> {
        let mut cursor = Cursor::new(self.encoding());
        std::iter::from_fn(move || {
            let constructor = Constructor::read(&mut cursor, 0).ok()?;
            let section = Checker::default()
                .read_value(constructor, &mut cursor)
                .ok()?;
            Some(section.strip_descriptor())
        })
    }
}
