//! Draws the title of a message's sheet, and the cells of its rows.

use crate::model::{Field, Kind, Value};
use crate::render::text::kit::describe;
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Clock, Grid, Ink, Style, Text, text, value};
use crate::views::Extent;
use crate::views::messages::{Heading, Row, RowValue, Section, Sheet, TypeChosenBy, VALUE_BYTES};

/// This stands in place of a name, in a row that says what was left out.
pub const LEFT_OUT: &str = "…";

/// The name of a nested field is indented by this many spaces for each level, up to a limit.
const INDENT: usize = 2;
const MAX_INDENTED_LEVELS: usize = 8;

/// A table whose first column names each section once, in the section's first row.
pub struct SectionGrid {
    pub grid: Grid,
    section: Option<Section>,
}

impl SectionGrid {
    pub fn new(grid: Grid) -> Self {
        SectionGrid {
            grid,
            section: None,
        }
    }

    pub fn row(&mut self, section: Section, cells: impl IntoIterator<Item = Text>) {
        let is_first_row = self.section != Some(section);
        self.section = Some(section);
        let name = if is_first_row { section.name() } else { "" };
        self.grid
            .row([Text::of(Ink::Strong, name)].into_iter().chain(cells));
    }
}

/// Returns the word for a kind of message, in its colour.
pub fn kind(kind: Kind) -> Text {
    let ink = match kind {
        Kind::Publish => Ink::Publish,
        Kind::Return => Ink::Warning,
        Kind::Deliver | Kind::Get | Kind::Stored => Ink::Deliver,
    };
    Text::of(ink, kind)
}

/// As in `#2 deliver  conn 2/1  pkt 59  09:30:00.120  published as #1 in pkt 21, ...`.
pub fn title(heading: &Heading, clock: &Clock) -> Text {
    let mut title = text!(Ink::Strong, "#{} ", heading.id.0);
    title.append(&kind(heading.kind));
    let Some((client, stamp)) = &heading.seen else {
        return title;
    };
    title.put("  ").append(&describe::channel_as_title(client));
    title.put("  pkt ").number(stamp.packet);
    title.put("  ").append(&clock.moment(*stamp, 3));
    if let Some(publish) = heading.published {
        title.append(&text!(
            Ink::Dim,
            "  published as #{} in pkt {}, {} before (by {})",
            publish.id.0,
            publish.stamp.packet,
            stamp.since(publish.stamp),
            publish.matched_by
        ));
    }
    title
}

/// Returns a row's name, indented by its depth.
pub fn name(row: &Row, extent: Extent) -> Text {
    Text::build(|name| {
        name.spaces(INDENT * row.depth.min(MAX_INDENTED_LEVELS))
            .wire_up_to(&row.name, extent.room(VALUE_BYTES))
    })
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
        let shown_type = row
            .wire_type
            .filter(|_| row.type_chosen_by == TypeChosenBy::Sender);
        let mut cell = Text::default();
        let mut meaning = None;
        match &row.value {
            RowValue::NoProperties => return Text::of(Ink::Dim, "none set"),
            RowValue::Nested => {}
            RowValue::Inline(node) => {
                let room = self.style.extent.room(VALUE_BYTES);
                match node.value() {
                    // Where the sender chose the type, quotes tell a string from a number.
                    Value::Text(string) if shown_type.is_some() || string.is_empty() => {
                        value::quoted(&mut cell, string, room);
                    }
                    Value::Text(string) => {
                        cell.wire_up_to(string, room);
                    }
                    other => value::inline(&mut cell, other, room),
                }
                self.has_long_values |= match node.value() {
                    Value::Text(string) => string.len() > room,
                    _ => cell.plain().contains(LEFT_OUT),
                };

                let field = Field {
                    wire_type: row.wire_type,
                    ..Field::new(&row.name, node.value())
                };
                meaning = value::explain(&field, &self.style.clock);
            }
        }

        let type_name = shown_type.map(|wire_type| wire_type.name().into());
        let remarks = Text::join(type_name.into_iter().chain(meaning), ", ");
        if !remarks.is_empty() {
            let bracketed = Text::build(|text| text.put("(").append(&remarks).put(")"));
            cell.separate(" ").append(&bracketed.in_ink(Ink::Dim));
        }
        cell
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
