//! The commands listing, with its lines formatted by a [`Worker`]. Without this, `--show commands`
//! takes 32% longer.
//!
//! Its lines reach the page late, so it cannot share the page with another listing.

use std::mem;
use std::ops::Range;

use super::{ARGUMENTS_ROOM, Margin, write_command, write_method_and_arguments};
use crate::model::{
    Command, CommandNotes, Encoded, Origin, Protocol, Purpose, Record, Scope, Side, Stamp, Turn,
    Wants, Wire,
};
use crate::render::text::Listing;
use crate::render::text::kit::describe::{self, Wait};
use crate::render::text::kit::{Page, Style, Text};
use crate::render::worker::Worker;
use crate::views::arguments::ListedArguments;

/// A batch is handed over when it has this many lines, or has copied this many bytes for them.
const BATCH_LINES: usize = 1024;
const BATCH_BYTES: usize = 128 * 1024;

/// Copies commands into a batch, while a second thread formats the earlier batches.
pub struct BatchedCommands {
    batch: Batch,
    worker: Worker<Batch>,
}

#[derive(Default)]
struct Batch {
    lines: Vec<Line>,
    /// The encoded arguments of the lines.
    arguments: Vec<u8>,
    /// How many bytes have been copied for the lines, as arguments or as text.
    size: usize,
    /// The lines as the worker has formatted them.
    text: Text,
}

struct Line {
    stamp: Stamp,
    connection: u64,
    channel: Option<u16>,
    from: Side,
    content: Content,
}

/// What a line has after its margin, which is the time, the packet and the channel.
enum Content {
    Copied(CopiedCommand),
    /// A command that cannot be copied is formatted at once.
    Formatted(Text),
}

/// A command that has nothing to show but its method, its arguments, and how long the request or
/// the message that it answers had waited.
struct CopiedCommand {
    protocol: &'static Protocol,
    method: &'static str,
    purpose: Purpose,
    /// The arguments without their bytes, and where those are in [`Batch::arguments`].
    arguments: (Encoded<'static>, Range<usize>),
    wait: Option<Wait>,
}

impl BatchedCommands {
    pub fn new(style: &Style) -> Self {
        let mut margin = Margin::new(&style.clock);
        let room = style.extent.room(ARGUMENTS_ROOM);
        let colour = style.colour;
        BatchedCommands {
            batch: Batch::default(),
            worker: Worker::spawn(move |batch: &mut Batch| batch.format(&mut margin, room, colour)),
        }
    }

    /// Gives the batch to the worker, and adds the lines of an earlier one to the page.
    #[cold]
    fn hand_over(&mut self, page: &mut Page) {
        if let Some(mut formatted) = self.worker.exchange(mem::take(&mut self.batch)) {
            formatted.move_to(page);
            self.batch = formatted;
        }
    }
}

impl Listing for BatchedCommands {
    fn wants(&self) -> Wants {
        Wants::Commands
    }

    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        match record {
            Record::Command(origin, command, notes) => {
                self.batch.add(origin, command, notes, &page.style);
                if self.batch.lines.len() >= BATCH_LINES || self.batch.size >= BATCH_BYTES {
                    self.hand_over(page);
                }
            }
            Record::Summary(_) => self.write_pending(page),
            _ => {}
        }
    }

    #[cold]
    fn write_pending(&mut self, page: &mut Page) {
        self.hand_over(page);
        while let Some(mut formatted) = self.worker.wait_for_oldest() {
            formatted.move_to(page);
        }
    }
}

impl Batch {
    fn add(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
        style: &Style,
    ) {
        let protocol = origin.connection.opening.protocol;
        let listed = ListedArguments::of(protocol, command);
        let is_plain =
            listed.reason.is_none() && listed.software.is_none() && notes.alarm.is_none();

        let content = if is_plain && let Some(arguments) = command.args.encoded() {
            let start = self.arguments.len();
            self.arguments.extend_from_slice(arguments.bytes);
            self.size += arguments.bytes.len();
            Content::Copied(CopiedCommand {
                protocol,
                method: command.method,
                purpose: command.purpose,
                arguments: (arguments.with_bytes(&[]), start..self.arguments.len()),
                wait: Wait::of(origin.stamp, notes),
            })
        } else {
            let mut text = Text::with_capacity(ARGUMENTS_ROOM);
            text.reset(style.colour);
            let room = style.extent.room(ARGUMENTS_ROOM);
            write_command(&mut text, origin, command, notes, room);
            self.size += text.size();
            Content::Formatted(text)
        };
        self.lines.push(Line {
            stamp: origin.stamp,
            connection: origin.connection.number,
            channel: origin.channel,
            from: origin.from,
            content,
        });
    }

    fn format(&mut self, margin: &mut Margin, room: usize, colour: bool) {
        let text = &mut self.text;
        text.reset(colour);
        for line in &self.lines {
            margin.write(text, line.stamp, line.connection, line.channel);
            text.put(describe::arrow(line.from)).put(" ");
            match &line.content {
                Content::Copied(command) => command.write(text, &self.arguments, room),
                Content::Formatted(formatted) => _ = text.append(formatted),
            }
            text.end_line();
        }
    }

    /// Adds the formatted lines to the page, and leaves the batch empty.
    fn move_to(&mut self, page: &mut Page) {
        page.take_lines(&mut self.text, self.lines.len());
        self.lines.clear();
        self.arguments.clear();
        self.size = 0;
    }
}

impl CopiedCommand {
    fn write(&self, text: &mut Text, batch_arguments: &[u8], room: usize) {
        let (arguments, range) = &self.arguments;
        let command = Command {
            method: self.method,
            args: &arguments.with_bytes(&batch_arguments[range.clone()]),
            purpose: self.purpose,
            // The line shows none of the remaining fields.
            channel: None,
            scope: Scope::default(),
            turn: Turn::OneWay,
            effects: &[],
            wire: Wire::default(),
        };
        write_method_and_arguments(text, self.protocol, &command, room);
        if let Some(wait) = self.wait {
            wait.write(text);
        }
    }
}
