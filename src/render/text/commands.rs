//! One line for each command, as it happens.

use super::Listing;
use super::kit::{Clock, Extent, Ink, Page, Stamper, Text, describe};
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
        Margin {
            clock: clock.clone(),
            stamper: Stamper::default(),
            place: Default::default(),
        }
    }

    #[inline]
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
            .number_in(6, stamp.packet);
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
            let (head, extent) = (Head::of(origin, command), page.style.extent);
            page.write(|text| {
                tail(
                    head.write(&mut self.0, text),
                    origin.stamp,
                    command,
                    notes,
                    extent,
                )
            });
        }
    }
}

/// A line up to its method, which borrows nothing from the packet.
pub struct Head {
    stamp: Stamp,
    connection: u64,
    channel: Option<u16>,
    from: Side,
    method: &'static str,
    purpose: Purpose,
}

impl Head {
    #[inline]
    pub fn of(
        &Origin {
            connection,
            from,
            channel,
            stamp,
        }: &Origin<'_>,
        command: &Command<'_>,
    ) -> Head {
        let Command {
            method, purpose, ..
        } = *command;
        Head {
            stamp,
            connection: connection.number,
            channel,
            from,
            method,
            purpose,
        }
    }

    pub fn write<'t>(&self, margin: &mut Margin, text: &'t mut Text) -> &'t mut Text {
        margin
            .write(text, self.stamp, self.connection, self.channel)
            .put(describe::arrow(self.from))
            .put(" ");
        text.ink(self.purpose.into())
            .put(self.method)
            .ink(Ink::Plain)
            .spaces(METHOD.saturating_sub(self.method.len()))
    }
}

/// The rest of the line.
#[inline(never)]
pub fn tail(
    text: &mut Text,
    stamp: Stamp,
    command: &Command<'_>,
    notes: &CommandNotes<'_>,
    extent: Extent,
) {
    describe::arguments(text, command, extent.room(ARGUMENTS));
    describe::notes(text, stamp, notes);
}
