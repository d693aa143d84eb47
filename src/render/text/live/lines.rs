//! A commands listing in which a publish or a delivery also shows its message.
//!
//! The message is a record of its own, so its command's line waits for it. If a filter has dropped
//! one of the two, or the body is slow to come, each has a line to itself.

use super::preview;
use crate::model::{Command, CommandNotes, Kind, Message, Origin, Purpose, Record, Side};
use crate::render::text::Listing;
use crate::render::text::commands::{ARGUMENTS_ROOM, METHOD_WIDTH, Margin};
use crate::render::text::kit::describe::{self, NAME_ROOM};
use crate::render::text::kit::{Clock, Ink, Page, Style, Text};

/// In a line that need not fit, the body gets at least this many columns.
const LEAST_BODY_ROOM: usize = 32;
/// In a line that must fit, the route and the id each get at least this many columns.
const LEAST_NAME_ROOM: usize = 10;
/// From this width on, a line that must fit has the same margin as the other listings.
const FULL_MARGIN_FROM_WIDTH: usize = 120;
/// The width of a narrow margin, with the time of day and the channel.
const NARROW_MARGIN: usize = 18;
/// The narrow margin shows times to the millisecond.
const NARROW_DECIMALS: usize = 3;

/// Whether a line may be longer than the terminal is wide.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// A line has all of its command's arguments, however long that makes it.
    Whole,
    /// A line fits the width. A message's route takes the place of its command's arguments.
    Fitted,
}

pub struct CommandLines {
    layout: Layout,
    margin: Margin,
    waiting: Option<WaitingLine>,
}

/// The line of a command whose message may be the next record.
struct WaitingLine {
    sender: Sender,
    /// The margin and the method.
    start: Text,
    arguments: Text,
}

/// The connection's number, the side and the channel.
type Sender = (u64, Side, Option<u16>);

fn sender(origin: &Origin<'_>) -> Sender {
    (origin.connection.number, origin.from, origin.channel)
}

pub fn carries_message(command: &Command<'_>) -> bool {
    matches!(command.purpose, Purpose::Publish | Purpose::Deliver)
}

impl CommandLines {
    pub fn new(layout: Layout, clock: &Clock) -> Self {
        CommandLines {
            layout,
            margin: Margin::new(clock),
            waiting: None,
        }
    }

    /// Returns the margin and the method of a line.
    fn start(
        &mut self,
        origin: &Origin<'_>,
        method: &'static str,
        ink: Ink,
        style: &Style,
    ) -> Text {
        let mut text = Text::default();
        let is_narrow = self.layout == Layout::Fitted && style.width < FULL_MARGIN_FROM_WIDTH;
        if is_narrow {
            text = narrow_margin(origin, &style.clock);
        } else {
            self.margin.with_arrow(&mut text, origin);
        }
        text.paint(ink, method);
        if !is_narrow {
            text.spaces(METHOD_WIDTH.saturating_sub(method.len()));
        }
        text
    }

    fn command(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
        page: &mut Page,
    ) {
        let protocol = origin.connection.opening.protocol;
        let room = page.style.extent.room(ARGUMENTS_ROOM);
        let mut arguments = Text::default();
        describe::arguments(&mut arguments, protocol, command, room);
        describe::notes(&mut arguments, origin.stamp, notes);
        self.waiting = Some(WaitingLine {
            sender: sender(origin),
            start: self.start(origin, command.method, command.purpose.into(), &page.style),
            arguments,
        });
        if !carries_message(command) {
            self.write_pending(page);
        }
    }

    fn message(&mut self, origin: &Origin<'_>, message: &Message<'_>, page: &mut Page) {
        let own_command = self.waiting.take_if(|line| line.sender == sender(origin));
        self.write_pending(page);
        let (mut line, arguments) = match own_command {
            Some(waiting) => (waiting.start, Some(waiting.arguments)),
            None => {
                let ink = match message.kind {
                    Kind::Publish => Ink::Publish,
                    _ => Ink::Deliver,
                };
                let start = self.start(origin, message.kind.name(), ink, &page.style);
                (start, None)
            }
        };

        let width = page.style.width;
        let name_room = match self.layout {
            Layout::Whole => page.style.extent.room(NAME_ROOM),
            Layout::Fitted => (width.saturating_sub(line.width()) / 4).max(LEAST_NAME_ROOM),
        };
        match arguments.filter(|_| self.layout == Layout::Whole) {
            Some(arguments) => line.append(&arguments),
            None => line.put(" ").append(&route(message, name_room)),
        };
        line.put(" ")
            .append(&preview::size_and_id(message, name_room));

        let left = width.saturating_sub(line.width() + 1);
        let body_room = match self.layout {
            Layout::Whole => left.max(LEAST_BODY_ROOM),
            Layout::Fitted => left,
        };
        let body = preview::body(message, page.style.bodies, body_room);
        if !body.is_empty() {
            line.put(" ").append(&body);
        }
        self.write(&line, page);
    }

    fn write(&self, line: &Text, page: &mut Page) {
        match self.layout {
            Layout::Whole => page.line(line),
            Layout::Fitted => page.clipped(line),
        }
    }
}

impl Listing for CommandLines {
    fn record(&mut self, record: &Record<'_>, page: &mut Page) {
        if let Record::Message(Some(origin), message, _) = record {
            return self.message(origin, message, page);
        }
        self.write_pending(page);
        if let Record::Command(origin, command, notes) = record {
            self.command(origin, command, notes, page);
        }
    }

    fn write_pending(&mut self, page: &mut Page) {
        if let Some(mut line) = self.waiting.take() {
            self.write(line.start.append(&line.arguments), page);
        }
    }
}

/// Returns a margin without the packet's number, and with the time only to the millisecond.
fn narrow_margin(origin: &Origin<'_>, clock: &Clock) -> Text {
    let mut text = clock.moment(origin.stamp, NARROW_DECIMALS).in_ink(Ink::Dim);
    describe::place(text.put(" "), origin.connection.number, origin.channel).put(" ");
    text.pad_to(NARROW_MARGIN);
    text.put(describe::arrow(origin.from)).put(" ");
    text
}

/// Returns where a message was published to. If that is too long, it returns only the routing key,
/// which says more than the exchange.
fn route(message: &Message<'_>, room: usize) -> Text {
    let whole = describe::route(message.route);
    if whole.width() <= room || message.route.key.is_empty() {
        whole.clip(room)
    } else {
        Text::build(|text| text.wire_up_to(message.route.key, room)).clip(room)
    }
}
