//! What there is to say about one message, as rows.

use super::body;
use crate::model::*;
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Extent, Grid, Ink, Style, Text, describe, text, value};

/// The usual room for one value, in bytes, and for one message, in rows.
const VALUE: usize = 400;
const ROWS: usize = 200;

named! {
    Section {
        Envelope = "Envelope",
        Jms = "JMS",
        JmsProperties = "JMS props",
        Properties = "Properties",
        Headers = "Headers",
        Annotations = "Annotations",
        Body = "Body",
    }
}

pub struct Row {
    pub section: Section,
    pub name: Text,
    pub value: Text,
}

pub struct Sheet {
    pub title: Text,
    /// In the order of their sections.
    pub rows: Vec<Row>,
}

impl Sheet {
    pub fn new(
        origin: Option<&Origin<'_>>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        style: &Style,
    ) -> Sheet {
        let mut rows = Rows {
            style,
            rows: Vec::new(),
            omitted: 0,
            cut: false,
        };
        message
            .envelope
            .each(|field| rows.field(Section::Envelope, field));
        for (name, value) in [("queue", notes.queue), ("consumer_tag", message.consumer)] {
            value
                .into_iter()
                .for_each(|value| rows.field(Section::Envelope, Field::new(name, value)));
        }
        let mut jms_body = None;
        message
            .jms
            .unwrap_or(NO_FIELDS)
            .each(|field| match (field.name, field.value) {
                (b"headers", Value::Map(headers)) => {
                    headers.each(|field| rows.field(Section::Jms, field))
                }
                (b"properties", Value::Map(it)) => {
                    it.each(|field| rows.typed(Section::JmsProperties, 0, field))
                }
                (b"property_types", _) => {}
                (b"body", value) => jms_body = Some(body::of_jms(&message.body, value, style)),
                _ => rows.field(Section::Jms, field),
            });
        // The report has no room to say twice what JMS has already said.
        if message.jms.is_none() || style.extent > Extent::Brief {
            rows.properties(message.properties);
        }
        let Rows {
            mut rows,
            omitted,
            cut,
            ..
        } = rows;
        rows.sort_by_key(|row| row.section);
        if let Some(section) = rows
            .last()
            .map(|row| row.section)
            .filter(|_| omitted > 0 || cut)
        {
            let what = if omitted > 0 {
                text!("{}", Counted(omitted, "more field"))
            } else {
                "the long values".into()
            };
            let value = Text::join([what, body::with_full(style)], " ").in_ink(Ink::Dim);
            rows.push(Row {
                section,
                name: "…".into(),
                value,
            });
        }
        let (name, value) = jms_body.unwrap_or_else(|| body::of(&message.body, style));
        rows.push(Row {
            section: Section::Body,
            name,
            value,
        });
        Sheet {
            title: title(origin, message, notes, style),
            rows,
        }
    }
}

/// Adds rows to a grid, naming each section once.
pub fn fill(grid: &mut Grid, rows: impl Iterator<Item = (Section, Vec<Text>)>) {
    let mut current = None;
    for (section, cells) in rows {
        let name = if current.replace(section) == Some(section) {
            ""
        } else {
            section.name()
        };
        grid.row([Text::of(Ink::Strong, name)].into_iter().chain(cells));
    }
}

pub fn kind(kind: Kind) -> Text {
    let ink = match kind {
        Kind::Publish => Ink::Publish,
        Kind::Return => Ink::Warning,
        Kind::Deliver | Kind::Get | Kind::Stored => Ink::Deliver,
    };
    Text::of(ink, kind)
}

fn title(
    origin: Option<&Origin<'_>>,
    message: &Message<'_>,
    notes: &MessageNotes<'_>,
    style: &Style,
) -> Text {
    let mut title = text!(Ink::Strong, "#{} ", notes.id.0);
    title.append(&kind(message.kind));
    let Some(Origin {
        connection,
        channel,
        stamp,
        ..
    }) = origin
    else {
        return title;
    };
    title
        .put("  ")
        .append(&describe::connection(connection, *channel))
        .put("  pkt ")
        .number(stamp.packet);
    title.put("  ").append(&style.clock.moment(*stamp, 3));
    if let Some(Published {
        id,
        stamp: sent,
        matched_by,
    }) = notes.published
    {
        let before = stamp.since(sent);
        title.paint(
            Ink::Dim,
            format_args!(
                "  published as #{} in pkt {}, {before} before (by {matched_by})",
                id.0, sent.packet
            ),
        );
    }
    title
}

struct Rows<'a> {
    style: &'a Style,
    rows: Vec<Row>,
    omitted: u64,
    /// A value was too long.
    cut: bool,
}

impl Rows<'_> {
    fn properties(&mut self, properties: &dyn Fields) {
        if describe::is_empty(properties) {
            self.rows.push(Row {
                section: Section::Properties,
                name: Text::default(),
                value: Text::of(Ink::Dim, "none set"),
            });
        }
        properties.each(|field| match (field.name, field.value) {
            (b"headers", Value::Map(it)) => it.each(|field| {
                if !self.is_jms_property(field.name) {
                    self.typed(Section::Headers, 0, field);
                }
            }),
            (b"annotations", Value::Map(it)) => {
                it.each(|field| self.typed(Section::Annotations, 0, field))
            }
            (_, Value::Map(_)) => self.typed(Section::Properties, 0, field),
            _ => self.field(Section::Properties, field),
        });
    }

    /// Returns whether a header has been shown already. With `--full`, it is shown again.
    fn is_jms_property(&self, name: &[u8]) -> bool {
        let name = Text::from_wire(name);
        self.style.extent < Extent::Full
            && self
                .rows
                .iter()
                .any(|row| row.section == Section::JmsProperties && row.name == name)
    }

    /// A field whose type the protocol fixes.
    fn field(&mut self, section: Section, field: Field<'_>) {
        self.push(section, 0, &field, None);
    }

    /// A field whose type the sender chose. What it contains follows it, indented.
    fn typed(&mut self, section: Section, depth: usize, field: Field<'_>) {
        self.push(section, depth, &field, field.wire_type);
        if let Some(entries) = self.unfolded(field.value) {
            let mut index = 0;
            entries.each(|entry| {
                let position = format!("[{index}]");
                let name = if matches!(field.value, Value::List(_)) {
                    position.as_bytes()
                } else {
                    entry.name
                };
                self.typed(section, depth + 1, Field { name, ..entry });
                index += 1;
            });
        }
    }

    fn unfolded<'v>(&self, value: Value<'v>) -> Option<&'v dyn Fields> {
        let (Value::List(entries) | Value::Map(entries)) = value else {
            return None;
        };
        (self.style.extent > Extent::Brief && !describe::is_empty(entries)).then_some(entries)
    }

    fn push(
        &mut self,
        section: Section,
        depth: usize,
        field: &Field<'_>,
        wire_type: Option<WireType>,
    ) {
        if self.rows.len() >= self.style.extent.room(ROWS) {
            self.omitted += 1;
            return;
        }
        let (room, mut text) = (self.style.extent.room(VALUE), Text::default());
        match field.value {
            Value::Text(string) if wire_type.is_some() || string.is_empty() => {
                _ = value::quoted(&mut text, string, room)
            }
            Value::Text(string) => _ = text.wire_within(string, room),
            other if self.unfolded(other).is_some() && wire_type.is_some() => {}
            other => value::inline(&mut text, other, room),
        }
        self.cut |= text.size() > room;
        let remarks = [
            wire_type.map(|it| it.name().into()),
            value::explain(field, &self.style.clock),
        ];
        let remarks = Text::join(remarks.into_iter().flatten(), ", ");
        if !remarks.is_empty() {
            text.separate(" ")
                .ink(Ink::Dim)
                .put("(")
                .append(&remarks)
                .put(")")
                .ink(Ink::Plain);
        }
        let name = Text::build(|text| text.spaces(2 * depth.min(8)).wire_within(field.name, room));
        self.rows.push(Row {
            section,
            name,
            value: text,
        });
    }
}
