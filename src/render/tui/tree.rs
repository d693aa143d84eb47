//! All that is known of one row, as an outline.

use std::ops::Range;

use super::history::{Entry, History, Loaded, Relation, RowId};
use crate::limits::{DETAIL_BODY, DETAIL_ITEMS, DETAIL_LINKS, DETAIL_VALUE};
use crate::model::*;
use crate::render::text::kit::{Ink, Style, Text, describe, text, value};
use crate::render::text::messages;

#[derive(Default)]
pub struct Item {
    pub depth: usize,
    pub name: Text,
    pub value: Text,
    /// In the row's bytes.
    pub span: Option<Range<usize>>,
    pub link: Option<RowId>,
}

/// Its links come first, the most telling at the top.
pub fn outline(id: RowId, loaded: &Loaded<'_>, history: &History, style: &Style) -> Vec<Item> {
    let parts = [loaded.fullest().wire()];
    let mut tree = Tree {
        items: Vec::new(),
        wire: Wire::new(&parts),
        style,
    };
    tree.links(id, history);
    if let Some(message) = &loaded.message {
        tree.record(message);
    }
    // In most protocols a message's bytes start with its command's. Only then do the spans carry over.
    let own = [loaded.record.wire()];
    tree.wire = if parts[0].starts_with(own[0]) {
        Wire::new(&own)
    } else {
        Wire::default()
    };
    tree.record(&loaded.record);
    tree.section("Packet".into(), &|v: &mut dyn Visitor| {
        loaded.walk_origin(v)
    });
    if tree.is_full() {
        tree.items.push(Item {
            value: Text::of(Ink::Dim, "… --json has the rest"),
            ..Item::default()
        });
    }
    tree.items
}

struct Tree<'a> {
    items: Vec<Item>,
    wire: Wire<'a>,
    style: &'a Style,
}

impl Tree<'_> {
    fn is_full(&self) -> bool {
        self.items.len() >= DETAIL_ITEMS
    }

    fn links(&mut self, id: RowId, history: &History) {
        let mut links: Vec<_> = history.links(id).collect();
        links.sort_by_key(|&(other, relation)| (rank(relation, other > id), other));
        for &(other, relation) in links.iter().take(DETAIL_LINKS) {
            let value = describe_link(id, other, relation, history).unwrap_or_default();
            self.items.push(Item {
                name: Text::of(Ink::Accent, "→"),
                value,
                link: Some(other),
                ..Item::default()
            });
        }
        if let Some(more @ 1..) = links.len().checked_sub(DETAIL_LINKS) {
            self.items.push(Item {
                value: text!(Ink::Dim, "… and {more} more links"),
                ..Item::default()
            });
        }
    }

    /// Each table of a command or a message is a section. Its plain fields make one more.
    fn record(&mut self, entry: &Entry) {
        let fields: &dyn Fields = &|v: &mut dyn Visitor| entry.walk_without_body(v);
        let title = |name: &[u8]| match name {
            b"args" => fields.text("method").map(Text::from_wire),
            b"envelope" => Some("Envelope".into()),
            b"properties" => Some("Properties".into()),
            b"jms" => Some("JMS".into()),
            _ => None,
        };
        fields.each(|field| {
            if let (Some(title), Value::Map(table)) = (title(field.name), field.value) {
                self.section(title, table);
            }
        });
        entry.with_body(|body| self.body(&body));
        let rest = |v: &mut dyn Visitor| {
            fields.each(|field| {
                if title(field.name).is_none() && !matches!(field.name, b"type" | b"method") {
                    v.field(field);
                }
            });
        };
        let mut kind = fields.text("type").unwrap_or_default().replace('_', " ");
        kind.get_mut(..1)
            .into_iter()
            .for_each(str::make_ascii_uppercase);
        self.section(Text::from_wire(kind), &rest);
    }

    fn section(&mut self, title: Text, fields: &dyn Fields) {
        let value = if describe::is_empty(fields) {
            Text::of(Ink::Dim, "none")
        } else {
            Text::default()
        };
        self.items.push(Item {
            name: title.in_ink(Ink::Strong),
            value,
            ..Item::default()
        });
        fields.each(|field| self.field(1, field));
    }

    fn field(&mut self, depth: usize, field: Field<'_>) {
        if self.is_full() {
            return;
        }
        let mut value = Text::default();
        let nested = match field.value {
            Value::List(fields) | Value::Map(fields) if !describe::is_empty(fields) => fields,
            Value::Text(text @ [_, ..]) => {
                value.wire_within(text, DETAIL_VALUE);
                NO_FIELDS
            }
            other => {
                value::inline(&mut value, other, DETAIL_VALUE);
                NO_FIELDS
            }
        };
        let remarks = [
            field.wire_type.map(|it| it.name().into()),
            value::explain(&field, &self.style.clock),
        ];
        let remarks = Text::join(remarks.into_iter().flatten(), ", ");
        if !remarks.is_empty() {
            value
                .separate(" ")
                .ink(Ink::Dim)
                .put("(")
                .append(&remarks)
                .put(")")
                .ink(Ink::Plain);
        }
        let name = Text::build(|text| {
            text.ink(Ink::Accent)
                .wire_within(field.name, describe::NAME)
                .ink(Ink::Plain)
        });
        self.items.push(Item {
            depth,
            name,
            value,
            span: self.wire.span_of(field.wire),
            link: None,
        });
        let mut index = 0;
        nested.each(|entry| {
            let position = matches!(field.value, Value::List(_)).then(|| format!("[{index}]"));
            self.field(
                depth + 1,
                Field {
                    name: position.as_ref().map_or(entry.name, String::as_bytes),
                    ..entry
                },
            );
            index += 1;
        });
    }

    fn body(&mut self, body: &Body<'_>) {
        let (label, lines) = messages::body_lines(body, self.style, DETAIL_BODY);
        let span = self.wire.span_of(body.bytes);
        let (name, value) = (
            Text::of(Ink::Strong, "Body"),
            Text::join(label.lines(), ", "),
        );
        self.items.push(Item {
            name,
            value,
            span: span.clone(),
            ..Item::default()
        });
        let item = |value| Item {
            depth: 1,
            value,
            span: span.clone(),
            ..Item::default()
        };
        self.items.extend(lines.into_iter().map(item));
    }
}

/// Enter in the list follows the first link: onwards where there is a way, and to a finding last.
fn rank(relation: Relation, onwards: bool) -> u8 {
    match (relation, onwards) {
        (Relation::Reply | Relation::RpcReply, true) => 0,
        (Relation::Copy(_), true) => 1,
        (Relation::Settlement(_), true) => 2,
        (Relation::Finding, true) => 4,
        (_, false) => 3,
    }
}

fn describe_link(id: RowId, other: RowId, relation: Relation, history: &History) -> Option<Text> {
    let (own, row, headline) = (
        history.row(id)?,
        history.row(other)?,
        history.headline(other)?,
    );
    let mut text = match (relation, other > id) {
        (Relation::Finding, true) => {
            return Some(Text::join([headline.label, headline.details], ""));
        }
        (Relation::RpcReply, true) => "RPC reply".into(),
        (Relation::RpcReply, false) => "RPC request".into(),
        (Relation::Settlement(outcome), true) => text!("{outcome}"),
        _ => headline.label,
    };
    if let Some(number) = row
        .connection()
        .filter(|_| row.connection() != own.connection())
    {
        describe::place(text.put(" on "), number, row.channel);
    }
    let (here, there) = (own.stamp?, row.stamp?);
    text.put(" in pkt ").number(there.packet);
    match (relation, other > id) {
        (Relation::Finding, _) => {}
        (_, true) => _ = text.paint(Ink::Dim, format_args!(", {} later", there.since(here))),
        (_, false) => _ = text.paint(Ink::Dim, format_args!(", {} before", here.since(there))),
    }
    if let Relation::Copy(matched_by) = relation {
        text.paint(Ink::Dim, format_args!(" (by {matched_by})"));
    }
    Some(text)
}
