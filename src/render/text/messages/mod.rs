//! Draws the messages view: a table for each message, with its Envelope, properties and body.

mod batched;
pub mod body;
pub mod body_lines;
mod samples;
pub mod sheet;

pub use self::batched::BatchedMessages;
pub use self::body::lines as body_lines;
pub use self::sheet::kind;
use self::sheet::{SectionNames, ValueCells};
use super::Listing;
use super::kit::{DirectTable, Page, Style, Text};
use crate::model::{Message, MessageNotes, Origin, Record};
use crate::views::messages::{Section, Sheet, ShownBody};

/// The columns hold a row's section, its name and its value.
type Table = DirectTable<3>;

/// Draws each message at once, so that other listings can write their lines in between.
#[derive(Default)]
pub struct MessageListing {
    has_messages: bool,
}

impl Listing for MessageListing {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        match record {
            Record::Message(origin, message, notes) if !page.is_broken() => {
                self.has_messages = true;
                let entry = Entry::of(origin.as_ref(), message, notes, &page.style);
                entry.draw_with_body_of(message, page);
            }
            Record::Summary(_) if !self.has_messages => note_no_messages(page),
            _ => {}
        }
    }
}

fn note_no_messages(page: &mut Page) {
    page.note(&"No messages.".into());
}

/// All that a message's table shows. It can outlive the message.
struct Entry {
    sheet: Sheet,
    body_label: Text,
    body: Text,
    /// The body is too large for its cell, and is to be drawn below the table.
    body_follows: bool,
}

impl Entry {
    fn of(
        origin: Option<&Origin<'_>>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
        style: &Style,
    ) -> Entry {
        let draw_body = |shown: &ShownBody<'_>| {
            let follows = body::follows_the_table(shown, style.extent);
            (body::label(shown), body::cell(shown, style), follows)
        };
        let (sheet, (body_label, body, body_follows)) = Sheet::with_body(
            origin,
            message,
            notes,
            style.extent,
            style.bodies,
            draw_body,
        );
        Entry {
            sheet,
            body_label,
            body,
            body_follows,
        }
    }

    /// Draws the title and the table, and then the body of the entry's message if that follows.
    fn draw_with_body_of(&self, message: &Message<'_>, page: &mut Page) {
        self.draw(&mut Table::default(), page);
        if self.body_follows {
            ShownBody::in_full(message, |shown| body::draw_all(shown, page));
        }
        page.gap();
    }

    /// Draws the title and the table. `table` is empty, and only lends its buffers.
    fn draw(&self, table: &mut Table, page: &mut Page) {
        let style = &page.style;
        let mut rows = Rows {
            table,
            sections: SectionNames::default(),
            colour: style.colour,
        };
        let mut values = ValueCells::new(style);
        for row in &self.sheet.rows {
            let (name, value) = rows.add(row.section);
            sheet::write_name(name, row, style.extent);
            values.write(value, row);
        }
        if let Some((last_section, note)) = values.left_out_note(&self.sheet) {
            let (name, value) = rows.add(last_section);
            name.put(sheet::LEFT_OUT);
            value.append(&note);
        }
        let (name, value) = rows.add(Section::Body);
        name.append(&self.body_label);
        value.append(&self.body);

        page.gap();
        page.paragraph("", &sheet::title(&self.sheet.heading, &page.style.clock));
        table.draw(page);
    }
}

/// Adds rows to a table, and fills in their first column.
struct Rows<'a> {
    table: &'a mut Table,
    sections: SectionNames,
    colour: bool,
}

impl Rows<'_> {
    /// Returns the empty cells for the row's name and its value.
    fn add(&mut self, section: Section) -> (&mut Text, &mut Text) {
        let [first, name, value] = self.table.add_row();
        first.reset(self.colour);
        self.sections.write(first, section);
        (name, value)
    }
}
