//! The sections that a message is made of.

use std::ops::Range;

use super::composites::Id;
use super::show::Vocabulary;
use super::types::{Checker, Constructor, Item};
use crate::model::{FieldDefinition, definitions};
use crate::model::{Visitor, WireType};
use crate::util::cursor::{Cursor, Flaw, Read};

/// The sections that are maps, by the names that they have among a message's properties.
pub const MAPS: &[FieldDefinition] = definitions![
    headers: Table, annotations: Table, delivery_annotations: Table, footer: Table,
];

/// Those that are absent are null.
#[derive(Default)]
pub struct Sections<'a> {
    pub first: Option<Id>,
    pub header: Item<'a>,
    delivery_annotations: Item<'a>,
    pub annotations: Item<'a>,
    pub properties: Item<'a>,
    pub application_properties: Item<'a>,
    footer: Item<'a>,
    pub body: Option<BodySections<'a>>,
    /// The first flaw. The sections before it are sound.
    pub flaw: Option<Flaw>,
    /// From the start of the section that could not be read.
    pub unread: &'a [u8],
}

/// One amqp-value, or a run of data or amqp-sequence sections.
pub struct BodySections<'a> {
    pub id: Id,
    pub count: usize,
    /// Of the first, without its section's descriptor.
    pub value: Item<'a>,
    /// Of the first, as far as it is at hand: a data section's bytes, or another's encoded value.
    pub content: &'a [u8],
    /// As declared, summed over the sections.
    pub size: usize,
    /// Where the last says that it ends in the payload, which may be beyond the bytes at hand.
    pub end: usize,
    /// Nothing in it is flawed, beyond a limit or cut off.
    pub sound: bool,
    /// The content of a last section that is cut off.
    pub cut: &'a [u8],
    /// The sections that are whole.
    run: Range<usize>,
    payload: &'a [u8],
}

impl<'a> Sections<'a> {
    pub fn read(payload: &'a [u8]) -> Self {
        let (mut sections, mut checker) = (Sections::default(), Checker::default());
        let mut cursor = Cursor::new(payload);
        while !cursor.is_empty() {
            let rest = cursor.rest();
            let read = sections.section(payload, &mut cursor, &mut checker);
            sections.flaw = sections.flaw.or(checker.flaw.take()).or(read.err());
            if read.is_err() {
                sections.unread = rest;
                break;
            }
        }
        sections
    }

    fn section(
        &mut self,
        payload: &'a [u8],
        cursor: &mut Cursor<'a>,
        checker: &mut Checker,
    ) -> Read<()> {
        let start = cursor.position();
        let constructor = Constructor::read(cursor, 0)?;
        let (id, outline) = (constructor.outline().id(), constructor.outline());
        let (slot, wire_type) = match id {
            Some(Id::Header) => (&mut self.header, WireType::List),
            Some(Id::DeliveryAnnotations) => (&mut self.delivery_annotations, WireType::Map),
            Some(Id::MessageAnnotations) => (&mut self.annotations, WireType::Map),
            Some(Id::Properties) => (&mut self.properties, WireType::List),
            Some(Id::ApplicationProperties) => (&mut self.application_properties, WireType::Map),
            Some(Id::Footer) => (&mut self.footer, WireType::Map),
            Some(id) if id.is_body() => {
                self.first.get_or_insert(id);
                return self.body_section(id, constructor, start, payload, cursor, checker);
            }
            _ => return Err(Flaw::expected("a message section", start)),
        };
        if !outline.is(wire_type) && !outline.is(WireType::Null) {
            return Err(Flaw::expected(
                "a section of the type that its descriptor names",
                start,
            ));
        }
        *slot = inner(checker.item(constructor, cursor)?);
        self.first = self.first.or(id);
        Ok(())
    }

    fn body_section(
        &mut self,
        id: Id,
        constructor: Constructor<'a>,
        start: usize,
        payload: &'a [u8],
        cursor: &mut Cursor<'a>,
        checker: &mut Checker,
    ) -> Read<()> {
        let outline = constructor.outline();
        let fits = match id {
            Id::Data => outline.is(WireType::Binary) || outline.is(WireType::Null),
            Id::AmqpSequence => outline.is(WireType::List),
            _ => true,
        };
        let continues =
            |body: &BodySections<'_>| body.id == id && id != Id::AmqpValue && body.end == start;
        if !fits || !self.body.as_ref().is_none_or(continues) {
            return Err(Flaw::expected(
                "one amqp-value, or a run of data or amqp-sequence sections",
                start,
            ));
        }
        let mut ahead = *cursor;
        let end = constructor.size(&mut ahead)? + ahead.position();
        let from = match id {
            Id::Data => ahead.position(),
            _ => cursor.position() - inner(outline).constructor_length(),
        };
        let item = checker.item(constructor, cursor);
        let body = self.body.get_or_insert_with(|| BodySections {
            id,
            count: 0,
            value: inner(item.unwrap_or(outline)),
            content: &payload[from..end.min(payload.len())],
            size: 0,
            end,
            sound: true,
            cut: &[],
            run: start..start,
            payload,
        });
        (body.count, body.size, body.end) = (body.count + 1, body.size + (end - from), end);
        body.sound &= item.is_ok() && checker.flaw.is_none();
        item.map(|_| body.run.end = end)
            .inspect_err(|_| body.cut = &payload[from..])
    }

    /// A declare or a discharge, which is for a transaction coordinator and no application's message.
    pub fn request(&self) -> Option<Item<'a>> {
        let body = self.body.as_ref().filter(|body| body.id == Id::AmqpValue)?;
        matches!(body.value.id(), Some(Id::Declare | Id::Discharge)).then_some(body.value)
    }

    /// Everything but the body.
    pub fn walk(&self, visitor: &mut dyn Visitor) {
        self.header.show_fields(Id::Header, visitor);
        self.properties.show_fields(Id::Properties, visitor);
        let maps = [
            self.application_properties,
            self.annotations,
            self.delivery_annotations,
            self.footer,
        ];
        for (FieldDefinition { name, .. }, map) in MAPS.iter().zip(maps) {
            if !map.is_null() {
                map.show(name.as_bytes(), map.data, Vocabulary::Application, visitor);
            }
        }
    }
}

impl<'a> BodySections<'a> {
    /// The sections that are whole, as on the wire.
    pub fn encoding(&self) -> &'a [u8] {
        &self.payload[self.run.clone()]
    }

    /// The values of the sections that are whole.
    pub fn values(&self) -> impl Iterator<Item = Item<'a>> {
        let mut run = Cursor::new(self.encoding());
        std::iter::from_fn(move || {
            let constructor = Constructor::read(&mut run, 0).ok()?;
            Checker::default()
                .item(constructor, &mut run)
                .ok()
                .map(inner)
        })
    }
}

fn inner(section: Item<'_>) -> Item<'_> {
    section.described().map_or(section, |(_, value)| value)
}
