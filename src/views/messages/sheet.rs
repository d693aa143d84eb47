//! Chooses the rows that show one message's envelope, properties and headers. The envelope is what
//! the carrying command says about the message, such as its exchange and its delivery tag.

use smallvec::SmallVec;

use super::ShownBody;
use crate::model::{
    Bodies, Field, Fields, Kind, Message, MessageId, MessageNotes, Node, Origin, Published, Stamp,
    Terms, Value, WireType, named,
};
use crate::views::arguments::is_empty;
use crate::views::{ChannelLabel, Extent, wire_excerpt};

/// Unless the extent is full, about this many bytes are shown of a name or a value.
pub const VALUE_BYTES: usize = 400;
/// Unless the extent is full, a sheet has at most this many rows.
const MAX_ROWS: usize = 200;
/// Most sheets have no more rows than this.
const USUAL_ROWS: usize = 20;

/// An excerpt of a name or a string. Most are short enough to need no allocation.
type Excerpt = SmallVec<[u8; 32]>;

named! {
    /// The parts of a message, in the order in which they are shown.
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

/// All that is shown of a message, except for its body.
pub struct Sheet {
    pub heading: Heading,
    /// They come in the order of their sections.
    pub rows: Vec<Row>,
    /// How many fields there was no room for.
    pub omitted: u64,
}

/// Which message it is, and where it was seen.
pub struct Heading {
    pub id: MessageId,
    pub kind: Kind,
    /// The channel that carried it, and its last packet. A stored message has neither.
    pub seen: Option<(ChannelLabel, Stamp)>,
    /// The publish that a delivery or a return goes back to.
    pub published: Option<Published>,
}

/// One field of a message.
pub struct Row {
    pub section: Section,
    /// How many tables and lists lie around the field, within its section.
    pub depth: usize,
    /// An excerpt of its name. An item of a list is named by its index, as in `[0]`.
    pub name: Excerpt,
    pub value: RowValue,
    pub wire_type: Option<WireType>,
    pub type_chosen_by: TypeChosenBy,
}

pub enum RowValue {
    /// The value is a string.
    Text(Excerpt),
    /// An excerpt of any other value.
    Inline(Node),
    /// The value is a table or a list, whose entries are the rows that follow.
    Nested,
    /// The row is no field. It says that the message has no properties at all.
    NoProperties,
}

/// Who chose a field's type. The type is worth showing only if the sender did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypeChosenBy {
    Protocol,
    Sender,
}

impl Row {
    /// Returns whether two messages' rows show the same field.
    pub(super) fn is_same_field(&self, other: &Row) -> bool {
        self.section == other.section && self.depth == other.depth && self.name == other.name
    }
}

impl Sheet {
    /// Returns a message's sheet, and what `use_body` makes of its body. The two are read together
    /// because walking the JMS view decodes the body, which should happen only once.
    pub fn with_body<T>(
        origin: Option<&Origin<'_>>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        extent: Extent,
        bodies: Bodies,
        use_body: impl Fn(&ShownBody<'_>) -> T,
    ) -> (Sheet, T) {
        let mut builder = RowBuilder {
            extent,
            rows: Vec::with_capacity(USUAL_ROWS),
            omitted: 0,
        };
        let terms = origin.map(|origin| origin.connection.opening.protocol.terms);
        builder.add_envelope(message, notes, Terms::shared_by(terms));
        let mut jms_body = None;
        if let Some(jms) = message.jms {
            jms.each(|field| {
                if field.name != b"body" {
                    builder.add_jms_field(field);
                } else if bodies == Bodies::Shown {
                    jms_body = Some(ShownBody::of_jms(
                        &message.body,
                        field.value,
                        extent,
                        &use_body,
                    ));
                }
            });
        }
        // The JMS view is made from the properties, and the report has no room for both.
        if message.jms.is_none() || extent > Extent::Brief {
            builder.add_properties(message.properties);
        }
        builder.rows.sort_by_key(|row| row.section);

        let sheet = Sheet {
            heading: Heading {
                id: notes.id,
                kind: message.kind,
                seen: origin.map(|origin| (ChannelLabel::of(origin), origin.stamp)),
                published: notes.published,
            },
            rows: builder.rows,
            omitted: builder.omitted,
        };
        let body =
            jms_body.unwrap_or_else(|| ShownBody::of_body(&message.body, extent, bodies, use_body));
        (sheet, body)
    }
}

struct RowBuilder {
    extent: Extent,
    rows: Vec<Row>,
    omitted: u64,
}

impl RowBuilder {
    /// Adds the envelope, and the queue and the consumer tag where they are known.
    fn add_envelope(&mut self, message: &Message<'_>, notes: &MessageNotes<'_>, terms: &Terms) {
        message
            .envelope
            .each(|field| self.add_standard(Section::Envelope, field));
        if let Some(queue) = notes.queue {
            self.add_standard(Section::Envelope, Field::new(terms.queue, queue));
        }
        if let (Some(label), Some(tag)) = (terms.consumer_tag, message.consumer) {
            self.add_standard(Section::Envelope, Field::new(label, tag));
        }
    }

    fn add_jms_field(&mut self, field: Field<'_>) {
        match (field.name, field.value) {
            (b"headers", Value::Map(headers)) => {
                headers.each(|header| self.add_standard(Section::Jms, header));
            }
            (b"properties", Value::Map(properties)) => {
                properties.each(|property| self.add_custom(Section::JmsProperties, 0, property));
            }
            // Each property's own row has its type.
            (b"property_types", _) => {}
            _ => self.add_standard(Section::Jms, field),
        }
    }

    fn add_properties(&mut self, properties: &dyn Fields) {
        let mut has_properties = false;
        properties.each(|property| {
            has_properties = true;
            self.add_property(property);
        });
        if !has_properties {
            self.rows.push(Row {
                section: Section::Properties,
                depth: 0,
                name: Excerpt::new(),
                value: RowValue::NoProperties,
                wire_type: None,
                type_chosen_by: TypeChosenBy::Protocol,
            });
        }
    }

    fn add_property(&mut self, field: Field<'_>) {
        match (field.name, field.value) {
            (b"headers", Value::Map(headers)) => headers.each(|header| {
                if self.extent == Extent::Full || !self.has_jms_property(header.name) {
                    self.add_custom(Section::Headers, 0, header);
                }
            }),
            (b"annotations", Value::Map(annotations)) => {
                annotations.each(|annotation| self.add_custom(Section::Annotations, 0, annotation));
            }
            (_, Value::Map(_)) => self.add_custom(Section::Properties, 0, field),
            _ => self.add_standard(Section::Properties, field),
        }
    }

    /// Returns whether the header with this name already has a row as a JMS property.
    fn has_jms_property(&self, name: &[u8]) -> bool {
        self.rows.iter().any(|row| {
            row.section == Section::JmsProperties && row.depth == 0 && *row.name == *name
        })
    }

    /// Adds a field whose type the protocol fixes.
    fn add_standard(&mut self, section: Section, field: Field<'_>) {
        self.push(section, 0, field, TypeChosenBy::Protocol);
    }

    /// Adds a field whose type the sender chose, and then rows for the entries within it.
    fn add_custom(&mut self, section: Section, depth: usize, field: Field<'_>) {
        self.push(section, depth, field, TypeChosenBy::Sender);
        let Some(entries) = self.entries_to_unfold(field.value) else {
            return;
        };
        let is_list = matches!(field.value, Value::List(_));
        let mut index = 0;
        entries.each(|entry| {
            if is_list {
                let name = format!("[{index}]");
                self.add_custom(
                    section,
                    depth + 1,
                    Field {
                        name: name.as_bytes(),
                        ..entry
                    },
                );
                index += 1;
            } else {
                self.add_custom(section, depth + 1, entry);
            }
        });
    }

    /// Returns the entries of a table or a list, if they are to have rows of their own.
    fn entries_to_unfold<'v>(&self, value: Value<'v>) -> Option<&'v dyn Fields> {
        let (Value::List(entries) | Value::Map(entries)) = value else {
            return None;
        };
        (self.extent > Extent::Brief && !is_empty(entries)).then_some(entries)
    }

    fn push(
        &mut self,
        section: Section,
        depth: usize,
        field: Field<'_>,
        type_chosen_by: TypeChosenBy,
    ) {
        if self.rows.len() >= self.extent.room(MAX_ROWS) {
            self.omitted += 1;
            return;
        }
        let room = self.extent.room(VALUE_BYTES);
        let excerpt = |bytes| Excerpt::from_slice(wire_excerpt::start(bytes, room));
        // If a value's entries get rows of their own, its own row needs to show only its type.
        // Without a type to show, that row has the value after all.
        let shows_type = type_chosen_by == TypeChosenBy::Sender && field.wire_type.is_some();
        let value = if shows_type && self.entries_to_unfold(field.value).is_some() {
            RowValue::Nested
        } else if let Value::Text(string) = field.value {
            RowValue::Text(excerpt(string))
        } else {
            RowValue::Inline(wire_excerpt::value(field.value, room))
        };
        self.rows.push(Row {
            section,
            depth,
            name: excerpt(field.name),
            value,
            wire_type: field.wire_type,
            type_chosen_by,
        });
    }
}
