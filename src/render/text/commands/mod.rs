//! The commands listing, which writes one line for each command as it comes.

mod batched;

pub use self::batched::BatchedCommands;
use super::Listing;
use super::kit::{Clock, Ink, Page, Text, TimeFormatter, describe};
use crate::model::{Command, CommandNotes, Origin, Protocol, Record, Stamp};

const PACKET_WIDTH: usize = 6;
/// The width of the connection and channel, with the spaces on both sides of them.
const PLACE_WIDTH: usize = 8;
/// A longer method pushes its arguments to the right.
pub const METHOD_WIDTH: usize = 18;
/// The arguments are cut after about this many bytes, unless `--full` is given.
pub const ARGUMENTS_ROOM: usize = 240;

/// Writes the columns that the lines of all listings start with.
pub struct Margin {
    clock: Clock,
    time_formatter: TimeFormatter,
}

impl Margin {
    pub fn new(clock: &Clock) -> Self {
        Margin {
            clock: clock.clone(),
            time_formatter: TimeFormatter::default(),
        }
    }

    /// Writes the time, the packet, and the connection with its channel.
    pub fn write<'t>(
        &mut self,
        text: &'t mut Text,
        stamp: Stamp,
        connection: u64,
        channel: Option<u16>,
    ) -> &'t mut Text {
        text.ink(Ink::Dim);
        self.time_formatter.write(text, &self.clock, stamp);
        text.put(" ").number_in(PACKET_WIDTH, stamp.packet);
        text.ink(Ink::Plain);

        // The connection and channel are plain ASCII, so their size in bytes is their width.
        let start = text.size();
        describe::place(text.put("  "), connection, channel);
        let width = text.size() - start;
        text.spaces(PLACE_WIDTH.saturating_sub(width).max(1))
    }

    /// Writes the same columns for a record's origin, and then an arrow for its direction.
    pub fn with_arrow<'t>(&mut self, text: &'t mut Text, origin: &Origin<'_>) -> &'t mut Text {
        self.write(text, origin.stamp, origin.connection.number, origin.channel)
            .put(describe::arrow(origin.from))
            .put(" ")
    }
}

/// The listing in its plain form. It writes each line at once, so that other listings can write
/// theirs in between.
pub struct Commands(pub Margin);

impl Listing for Commands {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        let Record::Command(origin, command, notes) = record else {
            return;
        };
        let Commands(margin) = self;
        let room = page.style.extent.room(ARGUMENTS_ROOM);
        page.write(|text| {
            write_command(
                margin.with_arrow(text, origin),
                origin,
                command,
                notes,
                room,
            )
        });
    }
}

/// Writes what a command's line has after its margin.
fn write_command(
    text: &mut Text,
    origin: &Origin<'_>,
    command: &Command<'_>,
    notes: &CommandNotes<'_>,
    room: usize,
) {
    write_method_and_arguments(text, origin.connection.opening.protocol, command, room);
    describe::notes(text, origin.stamp, notes);
}

fn write_method_and_arguments(
    text: &mut Text,
    protocol: &Protocol,
    command: &Command<'_>,
    room: usize,
) {
    describe::method(text, command);
    text.spaces(METHOD_WIDTH.saturating_sub(command.method.len()));
    describe::arguments(text, protocol, command, room);
}
