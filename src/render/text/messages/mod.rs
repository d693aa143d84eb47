//! A table for each message: its Envelope, properties, headers and body.

mod body;
mod samples;
mod sheet;

pub use body::lines as body_lines;
pub use samples::Samples;
pub use sheet::kind;

use self::sheet::Sheet;
use super::Listing;
use super::kit::{Column, Grid, Page};
use crate::model::Record;

#[derive(Default)]
pub struct Messages {
    any: bool,
}

impl Listing for Messages {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        match record {
            Record::Message(origin, message, notes) if !page.is_broken() => {
                self.any = true;
                let sheet = Sheet::new(origin.as_ref(), message, notes, &page.style);
                let mut grid = Grid::new(&[Column::left(""); 3]);
                sheet::fill(
                    &mut grid,
                    sheet
                        .rows
                        .into_iter()
                        .map(|row| (row.section, vec![row.name, row.value])),
                );
                page.gap();
                page.paragraph("", &sheet.title);
                page.grid(&grid);
                body::below(message, page);
                page.gap();
            }
            Record::Summary(_) if !self.any => page.note(&"No messages.".into()),
            _ => {}
        }
    }
}
