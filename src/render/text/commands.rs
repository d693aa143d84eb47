//! One line for each command, as it happens.

use super::Listing;
use super::kit::{Clock, Ink, Page, Stamper, Text, describe};
use crate::model::*;

/// The room that methods and arguments usually get.
const METHOD: usize = 18;
const PLACE: usize = 8;
const ARGUMENTS: usize = 240;

/// The columns that the lines of all listings start with.
pub struct Margin {
    clock: Clock,
    stamper: Stamper,
}

impl Margin {
    pub fn new(clock: &Clock) -> Self {
        Margin {
            clock: clock.clone(),
            stamper: Stamper::default(),
        }
    }

    pub fn write<'t>(
        &mut self,
        text: &'t mut Text,
        stamp: Stamp,
        connection: u64,
        channel: Option<u16>,
    ) -> &'t mut Text {
        self.stamper
            .write(text.ink(Ink::Dim), &self.clock, stamp)
            .put(" ")
            .number_in(6, stamp.packet)
            .ink(Ink::Plain);
        let start = text.size();
        describe::place(text.put("  "), connection, channel);
        let width = text.size() - start;
        text.spaces(PLACE.saturating_sub(width).max(1))
    }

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
            let room = page.style.extent.room(ARGUMENTS);
            page.write(|text| {
                self.0.with_arrow(text, origin);
                text.ink(command.purpose.into())
                    .put(command.method)
                    .ink(Ink::Plain);
                text.spaces(METHOD.saturating_sub(command.method.len()));
                describe::arguments(text, origin.connection.opening.protocol, command, room);
                describe::notes(text, origin.stamp, notes);
            });
        }
    }
}
