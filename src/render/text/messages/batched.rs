//! The messages listing, with its tables drawn by a [`Worker`]. Without this, `--show messages`
//! takes nearly twice as long.
//!
//! Its tables reach the page late, so it cannot share the page with another listing.

use std::mem;

use super::{Entry, Table, note_no_messages};
use crate::model::{Message, Record};
use crate::render::text::Listing;
use crate::render::text::kit::{Page, Style, Text};
use crate::render::worker::Worker;

/// A batch is handed over when its entries take about this many bytes.
const BATCH_BYTES: usize = 128 * 1024;

/// Collects messages in batches, and adds each batch's tables to the page once they are drawn.
pub struct BatchedMessages {
    batch: Batch,
    worker: Worker<Batch>,
    has_messages: bool,
}

#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    /// About how many bytes the entries take.
    size: usize,
    /// The tables as the worker has drawn them, and the number of their lines.
    text: Text,
    height: usize,
}

impl BatchedMessages {
    pub fn new(style: &Style) -> Self {
        let style = style.clone();
        BatchedMessages {
            batch: Batch::default(),
            worker: Worker::spawn(move |batch: &mut Batch| batch.draw(&style)),
            has_messages: false,
        }
    }

    fn add(&mut self, entry: Entry, message: &Message<'_>, page: &mut Page) {
        // The values in the rows are copied from the wire, so its size stands for theirs.
        let rows = size_of_val(&entry.sheet.rows[..]) + message.wire.size();
        self.batch.size += rows + entry.body.size();
        self.batch.entries.push(entry);
        if self.batch.size >= BATCH_BYTES {
            self.hand_over(page);
        }
    }

    /// Gives the batch to the worker, and adds the tables of an earlier one to the page.
    fn hand_over(&mut self, page: &mut Page) {
        if let Some(mut drawn) = self.worker.exchange(mem::take(&mut self.batch)) {
            drawn.move_to(page);
            self.batch = drawn;
        }
    }
}

impl Listing for BatchedMessages {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        match record {
            Record::Message(origin, message, notes) if !page.is_broken() => {
                self.has_messages = true;
                let entry = Entry::of(origin.as_ref(), message, notes, &page.style);
                if entry.body_follows {
                    // Such a body is too large to be copied for the worker.
                    self.write_pending(page);
                    entry.draw_with_body_of(message, page);
                } else {
                    self.add(entry, message, page);
                }
            }
            Record::Summary(_) if !self.has_messages => note_no_messages(page),
            Record::Summary(_) => self.write_pending(page),
            _ => {}
        }
    }

    fn write_pending(&mut self, page: &mut Page) {
        if !self.batch.entries.is_empty() {
            self.hand_over(page);
        }
        while let Some(mut drawn) = self.worker.wait_for_oldest() {
            drawn.move_to(page);
        }
    }
}

impl Batch {
    fn draw(&mut self, style: &Style) {
        let mut page = Page::buffer_in(mem::take(&mut self.text), style.clone());
        let mut table = Table::default();
        for entry in &self.entries {
            entry.draw(&mut table, &mut page);
        }
        (self.text, self.height) = page.into_text();
    }

    /// Adds the tables to the page, and leaves the batch empty.
    fn move_to(&mut self, page: &mut Page) {
        page.gap();
        page.take_lines(&mut self.text, self.height);
        page.gap();
        self.entries.clear();
        self.size = 0;
    }
}
