//! Draws the messages view: a table for each message, with its Envelope, properties and body.

pub mod body;
pub mod body_lines;
mod samples;
pub mod sheet;

pub use self::body::lines as body_lines;
use self::sheet::SectionGrid;
pub use self::sheet::kind;
use super::Listing;
use super::kit::{Column, Grid, Page};
use crate::model::{Message, MessageNotes, Origin, Record};
use crate::views::messages::{Section, Sheet, ShownBody};

/// The columns hold a row's section, its name and its value. They have no titles.
const COLUMNS: [Column; 3] = [Column::left(""); 3];

#[derive(Default)]
pub struct MessageListing {
    has_messages: bool,
}

impl Listing for MessageListing {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        match record {
            Record::Message(origin, message, notes) if !page.is_broken() => {
                self.has_messages = true;
                draw_message(origin.as_ref(), message, notes, page);
            }
            Record::Summary(_) if !self.has_messages => page.note(&"No messages.".into()),
            _ => {}
        }
    }
}

fn draw_message(
    origin: Option<&Origin<'_>>,
    message: &Message<'_>,
    notes: &MessageNotes<'_>,
    page: &mut Page,
) {
    let style = &page.style;
    let draw_body = |shown: &ShownBody<'_>| {
        let cells = [body::label(shown), body::cell(shown, style)];
        (cells, body::follows_the_table(shown, style.extent))
    };
    let (sheet, (body_cells, body_follows)) = Sheet::with_body(
        origin,
        message,
        notes,
        style.extent,
        style.bodies,
        draw_body,
    );

    let mut table = SectionGrid::new(Grid::new(&COLUMNS));
    let mut cells = sheet::ValueCells::new(style);
    for row in &sheet.rows {
        table.row(
            row.section,
            [sheet::name(row, style.extent), cells.value(row)],
        );
    }
    if let Some((section, note)) = cells.left_out_note(&sheet) {
        table.row(section, [sheet::LEFT_OUT.into(), note]);
    }
    table.row(Section::Body, body_cells);

    page.gap();
    page.paragraph("", &sheet::title(&sheet.heading, &page.style.clock));
    page.untitled_grid(&table.grid);
    if body_follows {
        ShownBody::in_full(message, |shown| body::draw_all(shown, page));
    }
    page.gap();
}
