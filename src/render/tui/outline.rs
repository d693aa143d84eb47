//! Builds the tree of the detail pane: a row's links, its message, its command and its packet.

use std::ops::Range;

use super::history::{Entry, History, LoadedRow, Relation, RowId};
use crate::limits::{DETAIL_BODY, DETAIL_ITEMS, DETAIL_LINKS, DETAIL_VALUE};
use crate::model::{Body, Field, Fields, Value, Visitor, Wire};
use crate::render::text::kit::{Ink, Style, Text, describe, text, value};
use crate::render::text::messages;
use crate::views::arguments::is_empty;

/// A node of the tree. Its children are the items that follow it with a greater depth.
#[derive(Default)]
pub struct Item {
    pub depth: usize,
    pub name: Text,
    pub value: Text,
    /// Where the field lies in the row's bytes.
    pub span: Option<Range<usize>>,
    /// The row that this item leads to.
    pub link: Option<RowId>,
}

/// Returns the tree of a row in depth-first order. It starts with the row's most important link.
pub fn outline(id: RowId, row: &LoadedRow<'_>, history: &History, style: &Style) -> Vec<Item> {
    let shown_bytes = row.message_or_record().wire();
    let shown_parts = [shown_bytes];
    let mut builder = Builder {
        items: Vec::new(),
        wire: Wire::new(&shown_parts),
        style,
    };
    builder.add_links(id, history);
    if let Some(message) = &row.message {
        builder.add_record(message);
    }

    // In most protocols a message's bytes start with its command's. Only then are the spans of the
    // command's fields valid in the bytes pane.
    let record_bytes = row.record.wire();
    let record_parts = [record_bytes];
    builder.wire = if shown_bytes.starts_with(record_bytes) {
        Wire::new(&record_parts)
    } else {
        Wire::default()
    };
    builder.add_record(&row.record);

    let origin = |visitor: &mut dyn Visitor| row.walk_origin(visitor);
    builder.add_section("Packet".into(), &origin);
    if builder.is_full() {
        builder.add_note(Text::of(Ink::Dim, "… --json has the rest"));
    }
    builder.items
}

struct Builder<'a> {
    items: Vec<Item>,
    /// The bytes in which the spans of the fields being added are looked up.
    wire: Wire<'a>,
    style: &'a Style,
}

impl Builder<'_> {
    fn is_full(&self) -> bool {
        self.items.len() >= DETAIL_ITEMS
    }

    /// Adds a line that has no name.
    fn add_note(&mut self, note: Text) {
        self.items.push(Item {
            value: note,
            ..Item::default()
        });
    }

    fn add_links(&mut self, id: RowId, history: &History) {
        let mut links: Vec<_> = history.links(id).collect();
        links.sort_by_key(|&(other, relation)| (LinkRank::of(id, other, relation), other));
        for &(other, relation) in links.iter().take(DETAIL_LINKS) {
            self.items.push(Item {
                name: Text::of(Ink::Accent, "→"),
                value: describe_link(id, other, relation, history).unwrap_or_default(),
                link: Some(other),
                ..Item::default()
            });
        }
        if links.len() > DETAIL_LINKS {
            let left_out = links.len() - DETAIL_LINKS;
            self.add_note(text!(Ink::Dim, "… and {left_out} more links"));
        }
    }

    /// Adds a section for each table of a record, one for its body, and one for its other fields.
    fn add_record(&mut self, entry: &Entry) {
        let fields: &dyn Fields = &|visitor: &mut dyn Visitor| entry.walk_without_body(visitor);
        fields.each(|field| {
            if let Value::Map(table) = field.value
                && let Some(title) = section_title(field.name, fields)
            {
                self.add_section(title, table);
            }
        });

        entry.with_body(|body| self.add_body(&body));

        let other_fields = |visitor: &mut dyn Visitor| {
            fields.each(|field| {
                let is_used_as_title = matches!(field.name, b"type" | b"method");
                if !is_used_as_title && section_title(field.name, fields).is_none() {
                    visitor.field(field);
                }
            });
        };
        self.add_section(record_title(fields), &other_fields);
    }

    fn add_section(&mut self, title: Text, fields: &dyn Fields) {
        let value = if is_empty(fields) {
            Text::of(Ink::Dim, "none")
        } else {
            Text::default()
        };
        self.items.push(Item {
            name: title.in_ink(Ink::Strong),
            value,
            ..Item::default()
        });
        fields.each(|field| self.add_field(1, field));
    }

    /// Adds a field, and below it the members of its list or map.
    fn add_field(&mut self, depth: usize, field: Field<'_>) {
        if self.is_full() {
            return;
        }
        let mut name = Text::default();
        name.ink(Ink::Accent)
            .wire_up_to(field.name, describe::NAME_ROOM)
            .ink(Ink::Plain);
        self.items.push(Item {
            depth,
            name,
            value: self.describe_value(&field),
            span: self.wire.span_of(field.wire),
            link: None,
        });

        match field.value {
            Value::Map(members) => members.each(|member| self.add_field(depth + 1, member)),
            Value::List(members) => {
                let mut index = 0;
                members.each(|member| {
                    let label = format!("[{index}]");
                    let name = label.as_bytes();
                    self.add_field(depth + 1, Field { name, ..member });
                    index += 1;
                });
            }
            _ => {}
        }
    }

    /// Returns a field's value, followed in brackets by its type on the wire and its meaning.
    fn describe_value(&self, field: &Field<'_>) -> Text {
        let mut text = Text::default();
        match field.value {
            // Its members get items of their own.
            Value::List(members) | Value::Map(members) if !is_empty(members) => {}
            Value::Text(content) if !content.is_empty() => {
                text.wire_up_to(content, DETAIL_VALUE);
            }
            other => value::inline(&mut text, other, DETAIL_VALUE),
        }

        let wire_type = field.wire_type.map(|wire_type| wire_type.name().into());
        let meaning = value::explain(field, &self.style.clock);
        let remarks = Text::join(wire_type.into_iter().chain(meaning), ", ");
        if !remarks.is_empty() {
            text.separate(" ").ink(Ink::Dim);
            text.put("(").append(&remarks).put(")").ink(Ink::Plain);
        }
        text
    }

    fn add_body(&mut self, body: &Body<'_>) {
        let (label, lines) = messages::body_lines(body, self.style, DETAIL_BODY);
        let span = self.wire.span_of(body.bytes);
        self.items.push(Item {
            name: Text::of(Ink::Strong, "Body"),
            value: Text::join(label.lines(), ", "),
            span: span.clone(),
            ..Item::default()
        });
        for line in lines {
            self.items.push(Item {
                depth: 1,
                value: line,
                span: span.clone(),
                ..Item::default()
            });
        }
    }
}

/// Returns the title for a field of `record` that gets a section of its own.
fn section_title(field_name: &[u8], record: &dyn Fields) -> Option<Text> {
    match field_name {
        b"args" => record.text("method").map(Text::from_wire),
        b"envelope" => Some("Envelope".into()),
        b"properties" => Some("Properties".into()),
        b"jms" => Some("JMS".into()),
        _ => None,
    }
}

/// Turns a record's type, such as `heartbeat_gap`, into a title such as "Heartbeat gap".
fn record_title(record: &dyn Fields) -> Text {
    let mut title = record.text("type").unwrap_or_default().replace('_', " ");
    if let Some(initial) = title.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    Text::from_wire(title)
}

/// The order of a row's links. Enter in the list follows the first, so those that lead to a later
/// row come first, except that findings come last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LinkRank {
    Reply,
    Copy,
    Settlement,
    EarlierRow,
    Finding,
}

impl LinkRank {
    fn of(from: RowId, to: RowId, relation: Relation) -> LinkRank {
        if to < from {
            return LinkRank::EarlierRow;
        }
        match relation {
            Relation::Reply | Relation::RpcReply => LinkRank::Reply,
            Relation::Copy(_) => LinkRank::Copy,
            Relation::Settlement(_) => LinkRank::Settlement,
            Relation::Finding => LinkRank::Finding,
        }
    }
}

/// Says what a link leads to, where that is, and how much time lies between the two rows.
fn describe_link(from: RowId, to: RowId, relation: Relation, history: &History) -> Option<Text> {
    let source = history.row(from)?;
    let target = history.row(to)?;
    let headline = history.headline(to)?;
    let is_later = to > from;

    let mut text = match relation {
        Relation::Finding if is_later => {
            return Some(Text::join([headline.label, headline.details], ""));
        }
        Relation::RpcReply if is_later => "RPC reply".into(),
        Relation::RpcReply => "RPC request".into(),
        Relation::Settlement(outcome) if is_later => text!("{outcome}"),
        _ => headline.label,
    };

    if target.connection() != source.connection()
        && let Some(number) = target.connection()
    {
        describe::place(text.put(" on "), number, target.channel);
    }
    let source_stamp = source.stamp?;
    let target_stamp = target.stamp?;
    text.put(" in pkt ").number(target_stamp.packet);

    if relation != Relation::Finding {
        if is_later {
            let delay = target_stamp.since(source_stamp);
            text.paint(Ink::Dim, format_args!(", {delay} later"));
        } else {
            let delay = source_stamp.since(target_stamp);
            text.paint(Ink::Dim, format_args!(", {delay} before"));
        }
    }
    if let Relation::Copy(matched_by) = relation {
        text.paint(Ink::Dim, format_args!(" (by {matched_by})"));
    }
    Some(text)
}
