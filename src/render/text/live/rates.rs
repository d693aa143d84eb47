//! A table that grows by a row for each second of a running capture.

use super::is_scrolling_away;
use crate::capture::Present;
use crate::model::{Record, Span, Stamp, Time};
use crate::render::text::Listing;
use crate::render::text::kit::units::{Count, Size};
use crate::render::text::kit::{Ink, Page, Text, text};
use crate::views::seconds::{Second, Seconds};
use crate::views::tally::Activity;

const TIME_WIDTH: usize = 8;
/// A column is as wide as its title and a gap, but no narrower than this.
const LEAST_COLUMN_WIDTH: usize = 9;
const GAP: usize = 2;
/// TCP reassembly can hold a packet back for a moment. So a second's row is written only this long
/// after that second has ended.
const REASSEMBLY_DELAY: Span = Span::millis(150);

#[derive(Clone, Copy)]
enum Column {
    Messages(Activity),
    AckP99,
    Commands,
    BodyBytes,
}

/// A row has as many of these as fit. Those up to `Commands` fit in a width of 80.
const COLUMNS: [Column; 11] = [
    Column::Messages(Activity::Published),
    Column::Messages(Activity::Confirmed),
    Column::Messages(Activity::Delivered),
    Column::Messages(Activity::Acked),
    Column::Messages(Activity::Rejected),
    Column::AckP99,
    Column::Commands,
    Column::Messages(Activity::Redelivered),
    Column::Messages(Activity::Returned),
    Column::Messages(Activity::Refused),
    Column::BodyBytes,
];

impl Column {
    fn title(self) -> &'static str {
        match self {
            Column::Messages(activity) => activity.name(),
            Column::AckP99 => "ack p99",
            Column::Commands => "commands",
            Column::BodyBytes => "body bytes",
        }
    }

    fn cell(self, second: &Second) -> Text {
        let count = |count| {
            text!(
                if count == 0 { Ink::Dim } else { Ink::Plain },
                "{}",
                Count(count)
            )
        };
        match self {
            Column::Messages(activity) => count(second.counts[activity]),
            Column::AckP99 => match second.slow_ack() {
                Some(wait) => text!("{wait}"),
                None => Text::of(Ink::Dim, "–"),
            },
            Column::Commands => count(second.commands),
            Column::BodyBytes => text!("{}", Size(second.counts.body_bytes)),
        }
    }
}

#[derive(Default)]
pub struct RateTable {
    /// The number of the line on which the titles were last written.
    titles_at: Option<usize>,
}

impl RateTable {
    /// Writes a row, after the titles if those are not in sight.
    pub fn add_row(&mut self, second: &Second, page: &mut Page) {
        let width = page.style.width;
        if self.titles_at.is_none_or(|at| is_scrolling_away(at, page)) {
            self.titles_at = Some(page.height());
            let titles = row("second".into(), width, |column| column.title().into());
            page.line(&titles.in_ink(Ink::Strong));
        }
        let time = page.style.clock.moment(Stamp::new(0, second.start), 0);
        page.line(&row(time.in_ink(Ink::Dim), width, |column| {
            column.cell(second)
        }));
    }
}

/// Adds to `line`, which holds the first cell, the cells of the columns that fit in `width`.
fn row(mut line: Text, width: usize, cell: impl Fn(Column) -> Text) -> Text {
    line.pad_to(TIME_WIDTH);
    let mut end = TIME_WIDTH;
    for column in COLUMNS {
        end += (column.title().len() + GAP).max(LEAST_COLUMN_WIDTH);
        if end > width {
            break;
        }
        let cell = cell(column);
        line.put(" ").pad_to(end.saturating_sub(cell.width()));
        line.append(&cell);
    }
    line
}

/// Returns the time up to which all records have come, if the capture is running.
pub fn complete_until(present: &Present) -> Option<Time> {
    Some(present.get()? + -REASSEMBLY_DELAY)
}

/// What the statistics show while a capture runs. It writes nothing for a recorded capture that is
/// read through a pipe, since that has no present time.
pub struct RateListing {
    present: Present,
    seconds: Seconds,
    table: RateTable,
}

impl RateListing {
    pub fn new(present: Present) -> Self {
        RateListing {
            present,
            seconds: Seconds::default(),
            table: RateTable::default(),
        }
    }

    /// Writes a row for each second that has ended by `now`.
    fn advance(&mut self, now: Option<Time>, page: &mut Page) {
        while let Some(second) = now.and_then(|now| self.seconds.pop_ended(now)) {
            if self.present.get().is_some() {
                self.table.add_row(&second, page);
            }
        }
    }
}

impl Listing for RateListing {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        self.advance(Seconds::time_of(record), page);
        self.seconds.add(record);
    }

    fn write_pending(&mut self, page: &mut Page) {
        self.advance(complete_until(&self.present), page);
    }
}
