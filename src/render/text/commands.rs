//! One line for each command, as it happens. Nothing here allocates.

use super::Listing;
use super::kit::{Clock, Ink, Page, Stamper, Text, describe};
use crate::model::*;

/// The room that methods and arguments usually get.
const METHOD: usize = 18;
const ARGUMENTS: usize = 240;

/// The columns that the lines of all listings start with.
pub struct Margin {
    clock: Clock,
    stamper: Stamper,
    /// The columns of the latest place, since commands come in runs.
    place: (Option<(u64, Option<u16>)>, Text),
}

impl Margin {
    pub fn new(clock: &Clock) -> Self {
        Margin { clock: clock.clone(), stamper: Stamper::default(), place: Default::default() }
    }

    #[inline]
    pub fn write<'t>(
        &mut self,
        text: &'t mut Text,
        stamp: Stamp,
        connection: u64,
        channel: Option<u16>,
    ) -> &'t mut Text {
        self.stamper.write(text.ink(Ink::Dim), &self.clock, stamp.time).put(" ").number_in(6, stamp.packet);
        let (latest, columns) = &mut self.place;
        if latest.replace((connection, channel)) != Some((connection, channel)) {
            columns.clear();
            let size = describe::place(columns.put("  "), connection, channel).size();
            columns.spaces(8usize.saturating_sub(size).max(1));
        }
        text.ink(Ink::Plain).append(columns)
    }

    #[inline]
    pub fn with_arrow<'t>(&mut self, text: &'t mut Text, origin: &Origin<'_>) -> &'t mut Text {
        self.write(text, origin.stamp, origin.connection.number, origin.channel)
            .put(describe::arrow(origin.from))
            .put(" ")
    }
}

pub struct Commands(pub Margin);

impl Listing for Commands {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        if let Record::Command(origin, command, notes) = record {
            self.line(origin, command, notes, page);
        }
    }
}

impl Commands {
    #[inline(never)]
    fn line(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
        page: &mut Page,
    ) {
        let room = page.style.extent.room(ARGUMENTS);
        page.write(|text| {
            self.0.with_arrow(text, origin).ink(command.purpose.into()).put(command.method).ink(Ink::Plain);
            describe::arguments(text.spaces(METHOD.saturating_sub(command.method.len())), command, room);
            describe::notes(text, origin.stamp, notes);
        });
    }
}
