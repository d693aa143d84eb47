//! Each publish with what became of it, and the RPC calls.
//!
//! The latest journeys are held in a window, since any of them can still get another step. Older
//! ones go to a spool, and a later step of one of those starts a new journey that continues it.
//!
//! Any step can select a journey, such as the reject at its end. So journeys are built from all
//! records, and one with no selected record is dropped only when it expects no further step.

mod body;
mod calls;
mod journey;
mod packed;
mod window;

use std::io;

pub use self::body::{BodyPreview, PREVIEW_ROOM};
pub use self::calls::{CallReply, CallRow, Calls};
use self::journey::Change;
pub use self::journey::{DeadLettering, Event, Journey, MessageSummary, Settled, Start, Step};
use self::packed::PackedJourney;
use self::window::{Key, OpenJourney, Position, Window};
use super::Extent;
use super::spool::Spool;
use super::wire_excerpt::{self, NAME_ROOM};
use crate::filter::MessageSet;
use crate::limits;
use crate::model::{
    Bodies, Command, Effect, Kind, Message, MessageId, MessageNotes, Origin, Record, Settlement,
    Sink, Urgency,
};

/// Journeys go to the spool in blocks of about this many lines, and calls in blocks of this many.
const BLOCK_LINES: usize = 1000;

pub struct Journeys {
    pub extent: Extent,
    bodies: Bodies,
    window: Window,
    /// The journeys that have left the window and are not yet in the spool.
    block: Vec<PackedJourney>,
    /// How many lines those journeys take: one for each, and one for each step.
    block_lines: usize,
    spool: Spool<u64, Vec<PackedJourney>>,
    pending_return: Option<PendingReturn>,
    /// The messages whose journeys are shown.
    selected: MessageSet,
    /// Some record was not selected.
    pub is_narrowed: bool,
    /// How many messages were published, selected or not.
    publishes: u64,
    /// Some messages waited too long for their match, so their journeys are in parts.
    pub is_approximate: bool,
    pub calls: Calls,
}

/// The broker has announced that the next message on a channel is a return.
struct PendingReturn {
    connection: u64,
    channel: Option<u16>,
    reason: Box<[u8]>,
}

/// Returns how many bytes are shown of a message id, a queue's name or a reply address.
pub fn name_room(extent: Extent) -> usize {
    extent.room(NAME_ROOM).min(limits::NAME)
}

fn name_excerpt(name: &[u8], extent: Extent) -> Box<[u8]> {
    wire_excerpt::bytes(name, name_room(extent))
}

impl Journeys {
    pub fn new(extent: Extent, bodies: Bodies) -> Self {
        Journeys {
            extent,
            bodies,
            window: Window::default(),
            block: Vec::new(),
            block_lines: 0,
            spool: Spool::default(),
            pending_return: None,
            selected: MessageSet::default(),
            is_narrowed: false,
            publishes: 0,
            is_approximate: false,
            calls: Calls::new(extent),
        }
    }

    /// Returns how many of the selected journeys start with a publish.
    pub fn publishes(&self) -> u64 {
        if !self.is_narrowed {
            return self.publishes;
        }
        let journeys = self.rows().flatten();
        journeys
            .filter(|journey| matches!(journey.start, Start::PublishedBy(_)))
            .count() as u64
    }

    /// Returns the selected journeys, in the order in which they began.
    pub fn rows(&self) -> impl Iterator<Item = io::Result<Journey>> {
        let spooled = rows_in_blocks(&self.spool).map(|packed| packed?.unpack());
        let in_memory = self.block.iter().chain(self.window.iter());
        spooled
            .chain(in_memory.map(PackedJourney::unpack))
            .filter(|row| {
                row.as_ref()
                    .map_or(true, |journey| self.is_selected(journey))
            })
    }

    fn is_selected(&self, journey: &Journey) -> bool {
        !self.is_narrowed || journey.messages().any(|id| self.selected.contains(id))
    }

    /// Selects a message, and also the first message of its journey. Any earlier part of the
    /// journey that has left the window has the same first message, and so is selected too.
    fn select(&mut self, message: MessageId) {
        self.selected.insert(message);
        if let Some(first) = self.window.start_of(message) {
            self.selected.insert(first);
        }
    }

    /// Adds a record to its journey, whether it is selected or not.
    fn add(&mut self, record: &Record<'_>) {
        match *record {
            Record::Command(origin, command, _) => self.add_command(&origin, command),
            Record::Message(Some(origin), message, notes) if message.kind == Kind::Publish => {
                self.add_publish(&origin, message, notes);
            }
            Record::Message(Some(origin), message, notes) => {
                self.add_arrival(&origin, message, notes);
            }
            Record::Settlement(origin, settlement) => self.add_settlement(&origin, settlement),
            _ => {}
        }
    }

    /// Remembers the reason for a return, which only the command gives and not its message.
    fn add_command(&mut self, origin: &Origin<'_>, command: &Command<'_>) {
        if let Some(Effect::Returned(reason)) = command.effects.first() {
            self.pending_return = Some(PendingReturn {
                connection: origin.connection.number,
                channel: origin.channel,
                reason: wire_excerpt::bytes(reason.text, NAME_ROOM),
            });
        }
    }

    fn add_publish(
        &mut self,
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) {
        self.publishes += 1;
        let summary = MessageSummary::of(message, self.extent, self.bodies);
        let journey = Journey::from_publish(origin, summary, notes);
        self.window.begin(&journey, Some(notes.id.into()));
    }

    /// Adds a message that came from the broker: a delivery or a return.
    fn add_arrival(
        &mut self,
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) {
        let number = self.journey_of_arrival(origin, message, notes);
        let step = if message.kind == Kind::Return {
            let pending = self.pending_return.take_if(|pending| {
                pending.connection == origin.connection.number && pending.channel == origin.channel
            });
            Step::of_return(origin, pending.map(|pending| pending.reason))
        } else {
            Step::of_delivery(origin, message, notes, self.extent)
        };
        let matched_by = notes.published.map(|published| published.matched_by);
        // A settlement of this message will find the step under the message's own id.
        let key = Key::from(notes.id);
        self.window
            .add_step(number, &Change::Arrived(step, matched_by), Some(key));
    }

    /// Returns the number of the journey that a delivery or a return belongs to, after beginning
    /// one if there is none.
    fn journey_of_arrival(
        &mut self,
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) -> u64 {
        let key = match notes.published {
            Some(published) => Some(published.id.into()),
            None => message
                .message_id
                .map(|id| self.window.fingerprint(id, message.body.size)),
        };

        // A first delivery that merely has the fingerprint of an earlier one is another message.
        let has_history =
            notes.published.is_some() || message.redelivered || message.death.is_some();
        if has_history && let Some(position) = key.and_then(|key| self.window.find(key)) {
            return position.journey;
        }

        let start = match notes.published {
            None => Start::PublishNotSeen,
            Some(_) => Start::Continued,
        };
        let summary = MessageSummary::of(message, self.extent, self.bodies);
        let journey = Journey::from_arrival(origin, summary, notes, start);
        self.window.begin(&journey, key)
    }

    fn add_settlement(&mut self, origin: &Origin<'_>, settlement: &Settlement<'_>) {
        let key = Key::from(settlement.message);
        let number = match self.window.find(key) {
            // The settlement of a delivery is shown as a part of that delivery's step.
            Some(Position {
                journey,
                step: Some(step),
            }) => {
                return self
                    .window
                    .settle(journey, step, Settled::of(origin, settlement));
            }
            // Otherwise it answers a publish, or a delivery that is not in the window.
            Some(position) => position.journey,
            None => {
                let journey = Journey::from_settlement(settlement, Start::Continued);
                self.window.begin(&journey, Some(key))
            }
        };
        let step = Step::of_settlement(origin, settlement);
        self.window.add_step(number, &Change::Answered(step), None);
    }

    /// Moves the oldest journeys out of the window until it is within its limit.
    fn make_room(&mut self) {
        while let Some(oldest) = self.window.evict() {
            if self.may_be_shown(&oldest.packed) {
                self.keep(oldest);
            }
        }
    }

    /// Returns whether a journey is selected, or may yet be by a step that is still to come.
    fn may_be_shown(&self, packed: &PackedJourney) -> bool {
        let is_wanted = |journey: Journey| self.is_selected(&journey) || journey.is_unfinished();
        !self.is_narrowed || packed.unpack().map_or(true, is_wanted)
    }

    /// Keeps a journey that has left the window.
    fn keep(&mut self, mut journey: OpenJourney) {
        journey.packed.add(&Change::LeftWindow);
        self.block_lines += journey.lines();
        self.block.push(journey.packed);
        if self.block_lines >= BLOCK_LINES {
            self.spool.put(self.window.evicted, &self.block);
            self.block.clear();
            self.block_lines = 0;
        }
    }
}

impl Sink for Journeys {
    fn unselected(&mut self, record: &Record<'_>) {
        self.is_narrowed = true;
        self.add(record);
        self.make_room();
    }

    fn record(&mut self, record: &Record<'_>) {
        self.add(record);
        match *record {
            Record::Message(_, _, notes) => self.select(notes.id),
            Record::Settlement(_, settlement) => self.select(settlement.message),
            Record::Rpc(origin, rpc) => {
                self.calls.add(&origin, rpc);
                rpc.messages().for_each(|message| self.select(message));
            }
            Record::Summary(summary) => self.is_approximate = summary.approximate,
            _ => {}
        }
        self.make_room();
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.spool.check().and(self.calls.check())
    }
}

/// Returns the rows of a spool that holds them in blocks, which keeps its index small.
fn rows_in_blocks<T>(spool: &Spool<u64, Vec<T>>) -> impl Iterator<Item = io::Result<T>>
where
    T: serde::Serialize + serde::de::DeserializeOwned,
{
    spool.rows(Vec::new()).flat_map(|read| match read {
        Ok((_, block)) => block.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })
}
