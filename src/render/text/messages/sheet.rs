//! Draws the title and the cells of a message's *sheet*, which is the table of its fields.

use crate::model::{Field, Kind, Value, WireType};
use crate::render::text::kit::describe;
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Clock, Ink, Style, Text, text, value};
use crate::views::Extent;
use crate::views::messages::{Heading, Row, RowValue, Section, Sheet, TypeChosenBy, VALUE_BYTES};

/// This stands in place of a name, in a row that says what was left out.
pub const LEFT_OUT: &str = "…";

/// The name of a nested field is indented by this many spaces for each level, up to a limit.
const INDENT: usize = 2;
const MAX_INDENTED_LEVELS: usize = 8;

/// Most titles fit in this many bytes without growing.
const USUAL_TITLE_SIZE: usize = 192;

/// Writes a table's first column, which names each section once, in the section's first row.
#[derive(Default)]
pub struct SectionNames {
    latest: Option<Section>,
}

impl SectionNames {
    pub fn write<'t>(&mut self, cell: &'t mut Text, section: Section) -> &'t mut Text {
        let is_first_row = self.latest.replace(section) != Some(section);
        cell.put_in(Ink::Strong, if is_first_row { section.name() } else { "" })
    }
}

/// Returns the word for a kind of message, in its colour.
pub fn kind(kind: Kind) -> Text {
    let ink = match kind {
        Kind::Publish => Ink::Publish,
        Kind::Return => Ink::Warning,
        Kind::Deliver | Kind::Get | Kind::Stored => Ink::Deliver,
    };
    Text::build(|text| text.put_in(ink, kind.name()))
}

/// As in `#2 deliver  conn 2/1  pkt 59  09:30:00.120  published as #1 in pkt 21, ...`.
pub fn title(heading: &Heading, clock: &Clock) -> Text {
    let mut title = Text::with_capacity(USUAL_TITLE_SIZE);
    title
        .ink(Ink::Strong)
        .put("#")
        .number(heading.id.0)
        .put(" ");
    title.ink(Ink::Plain).append(&kind(heading.kind));
    let Some((client, stamp)) = &heading.seen else {
        return title;
    };
    title.put("  ").append(&describe::channel_as_title(client));
    title.put("  pkt ").number(stamp.packet);
    title.put("  ").append(&clock.moment(*stamp, 3));
    if let Some(publish) = heading.published {
        title.ink(Ink::Dim);
        title.put("  published as #").number(publish.id.0);
        title.put(" in pkt ").number(publish.stamp.packet);
        title.put(", ").show(stamp.since(publish.stamp));
        title.put(" before (by ").put(publish.matched_by.name());
        title.put(")").ink(Ink::Plain);
    }
    title
}

/// Returns a row's name, indented by its depth.
pub fn name(row: &Row, extent: Extent) -> Text {
    Text::build(|cell| write_name(cell, row, extent))
}

pub fn write_name<'t>(cell: &'t mut Text, row: &Row, extent: Extent) -> &'t mut Text {
    cell.spaces(INDENT * row.depth.min(MAX_INDENTED_LEVELS))
        .wire_up_to(&row.name, extent.room(VALUE_BYTES))
}

/// Draws the values of one sheet, and remembers whether any was too long.
pub struct ValueCells<'a> {
    style: &'a Style,
    has_long_values: bool,
}

impl<'a> ValueCells<'a> {
    pub fn new(style: &'a Style) -> Self {
        ValueCells {
            style,
            has_long_values: false,
        }
    }

    /// Returns a row's value, followed in brackets by its type and its meaning where those help.
    pub fn value(&mut self, row: &Row) -> Text {
        Text::build(|cell| self.write(cell, row))
    }

    /// Writes a row's [`value`](Self::value) into an empty cell.
    pub fn write<'t>(&mut self, cell: &'t mut Text, row: &Row) -> &'t mut Text {
        let shown_type = row
            .wire_type
            .filter(|_| row.type_chosen_by == TypeChosenBy::Sender);
        let value = match &row.value {
            RowValue::NoProperties => return cell.put_in(Ink::Dim, "none set"),
            RowValue::Nested => return remarks(cell, shown_type, None),
            RowValue::Text(string) => Value::Text(string),
            RowValue::Inline(node) => node.value(),
        };

        let room = self.style.extent.room(VALUE_BYTES);
        match value {
            // Where the sender chose the type, quotes tell a string from a number.
            Value::Text(string) if shown_type.is_some() || string.is_empty() => {
                value::quoted(cell, string, room);
            }
            Value::Text(string) => {
                cell.wire_up_to(string, room);
            }
            other => value::inline(cell, other, room),
        }
        self.has_long_values |= match value {
            Value::Text(string) => string.len() > room,
            _ => cell.has_ellipsis(),
        };

        let field = Field {
            wire_type: row.wire_type,
            ..Field::new(&row.name, value)
        };
        remarks(cell, shown_type, value::explain(&field, &self.style.clock))
    }

    /// Once all of a sheet's values are drawn, this returns a note on how to see the fields that
    /// were left out or cut, if any were. The note goes at the end of the section that it returns.
    pub fn left_out_note(&self, sheet: &Sheet) -> Option<(Section, Text)> {
        let section = sheet.rows.last()?.section;
        let flag = match self.style.extent {
            Extent::Brief => "--show messages",
            Extent::Complete | Extent::Full => "--full",
        };
        if sheet.omitted > 0 {
            let fields = Counted(sheet.omitted, "more field");
            Some((section, text!(Ink::Dim, "{fields} with {flag}")))
        } else if self.has_long_values {
            Some((section, text!(Ink::Dim, "the long values with {flag}")))
        } else {
            None
        }
    }
}

/// Adds a value's type and its meaning to its cell, in brackets, if it has either.
fn remarks(cell: &mut Text, wire_type: Option<WireType>, meaning: Option<Text>) -> &mut Text {
    if wire_type.is_none() && meaning.is_none() {
        return cell;
    }
    cell.separate(" ").ink(Ink::Dim).put("(");
    if let Some(wire_type) = wire_type {
        cell.put(wire_type.name());
    }
    if let Some(meaning) = meaning {
        cell.put(if wire_type.is_some() { ", " } else { "" });
        cell.append(&meaning);
    }
    cell.put(")").ink(Ink::Plain)
}
