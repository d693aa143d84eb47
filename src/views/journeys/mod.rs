//! Each publish with what became of it, and the RPC calls.
//!
//! The latest journeys are held in a window, since any of them can still get another step. Older
//! ones go to a spool, and a later step of one of those starts a new journey that continues it.
//!
//! Any step can select a journey, such as the reject at its end. So journeys are built from all
//! records, and those with no selected record are dropped when they can get none.

mod calls;
mod journey;

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::io;

use foldhash::HashMap;

pub use self::calls::{CallReply, CallRow, Calls};
pub use self::journey::{
    BodyPreview, DeadLettering, Event, Journey, MessageSummary, PREVIEW_ROOM, Settled, Start, Step,
};
use super::Extent;
use super::spool::Spool;
use super::wire_excerpt::{self, NAME};
use crate::filter::MessageSet;
use crate::limits;
use crate::model::{
    Bodies, Command, Effect, Kind, Message, MessageId, MessageNotes, Origin, Record, Settlement,
    Sink, Urgency,
};

/// Journeys go to the spool in blocks of about this many lines, and calls in blocks of this many.
const BLOCK_LINES: usize = 1000;

/// Journeys are numbered from 0 in the order in which they begin.
pub struct Journeys {
    extent: Extent,
    bodies: Bodies,
    /// The journeys that can still grow, the oldest first.
    window: VecDeque<OpenJourney>,
    /// The sum of the window's [`Journey::lines`].
    window_lines: usize,
    /// Finds the journeys in the window.
    index: HashMap<Key, Position>,
    /// How many journeys have left the window. This is also the number of its first.
    evicted: u64,

    /// The journeys that have left the window and are not yet in the spool, and their lines.
    block: Vec<Journey>,
    block_lines: usize,
    spool: Spool<u64, Vec<Journey>>,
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

struct OpenJourney {
    journey: Journey,
    /// The keys under which it was put in the index.
    keys: Vec<Key>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Message(MessageId),
    /// A hash of the sender's message id and the body's size. It ties the deliveries of one message
    /// together if its publish was not captured.
    Fingerprint(u64),
}

#[derive(Clone, Copy)]
struct Position {
    /// The journey's number.
    journey: u64,
    /// The index of the step, if the key is that of a delivery or a return.
    step: Option<usize>,
}

/// The broker has announced that the next message on a channel is a return.
struct PendingReturn {
    connection: u64,
    channel: Option<u16>,
    reason: Box<[u8]>,
}

/// Returns the room of the [excerpts](wire_excerpt) of message ids, queues and reply addresses.
pub fn name_room(extent: Extent) -> usize {
    extent.room(NAME).min(limits::NAME)
}

fn name_excerpt(name: &[u8], extent: Extent) -> Box<[u8]> {
    wire_excerpt::bytes(name, name_room(extent))
}

impl Journeys {
    pub fn new(extent: Extent, bodies: Bodies) -> Self {
        Journeys {
            extent,
            bodies,
            window: VecDeque::new(),
            window_lines: 0,
            index: HashMap::default(),
            evicted: 0,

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

    /// Returns how many journeys have begun.
    fn total(&self) -> u64 {
        self.evicted + self.window.len() as u64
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
        let open = self.window.iter().map(|open| &open.journey);
        let in_memory = self
            .block
            .iter()
            .chain(open)
            .filter(|journey| self.is_selected(journey));
        rows_in_blocks(&self.spool)
            .filter(|row| {
                row.as_ref()
                    .map_or(true, |journey| self.is_selected(journey))
            })
            .chain(in_memory.cloned().map(Ok))
    }

    fn is_selected(&self, journey: &Journey) -> bool {
        !self.is_narrowed || journey.messages().any(|id| self.selected.contains(id))
    }

    /// Selects a message, and the journey that it is part of. That may have earlier parts.
    fn select(&mut self, message: MessageId) {
        self.selected.insert(message);
        if let Some(&position) = self.index.get(&Key::Message(message)) {
            let first = self.open_journey(position.journey).journey.id;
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
                reason: wire_excerpt::bytes(reason.text, NAME),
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
        self.begin(journey, Some(Key::Message(notes.id)));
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
        let position = self.add_step(number, step);

        // A settlement of this message will find the step under the message's own id.
        let key = Key::Message(notes.id);
        self.index.insert(key, position);
        let OpenJourney { journey, keys } = self.open_journey(number);
        keys.push(key);
        if journey.matched_by.is_none() {
            journey.matched_by = notes.published.map(|published| published.matched_by);
        }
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
            Some(published) => Some(Key::Message(published.id)),
            None => message.message_id.map(|message_id| {
                let hash = self
                    .index
                    .hasher()
                    .hash_one((message_id, message.body.size));
                Key::Fingerprint(hash)
            }),
        };

        // A first delivery that merely has the fingerprint of an earlier one is another message.
        let has_history =
            notes.published.is_some() || message.redelivered || message.death.is_some();
        if has_history && let Some(position) = key.and_then(|key| self.index.get(&key)) {
            return position.journey;
        }

        let start = match notes.published {
            None => Start::PublishNotSeen,
            Some(_) => Start::Continued,
        };
        let summary = MessageSummary::of(message, self.extent, self.bodies);
        self.begin(Journey::from_arrival(origin, summary, notes, start), key)
    }

    fn add_settlement(&mut self, origin: &Origin<'_>, settlement: &Settlement<'_>) {
        let key = Key::Message(settlement.message);
        let position = self.index.get(&key).copied();

        // The settlement of a delivery is shown as a part of that delivery's step.
        if let Some(position) = position
            && let Some(step) = position.step
        {
            let journey = &mut self.open_journey(position.journey).journey;
            journey.steps[step].settle(origin, settlement);
            return;
        }

        // Otherwise it answers a publish, or a delivery that is not in the window.
        let number = match position {
            Some(position) => position.journey,
            None => self.begin(
                Journey::from_settlement(settlement, Start::Continued),
                Some(key),
            ),
        };
        self.open_journey(number).journey.awaits_confirm = false;
        self.add_step(number, Step::of_settlement(origin, settlement));
    }

    /// Puts a new journey in the window, and returns its number.
    fn begin(&mut self, journey: Journey, key: Option<Key>) -> u64 {
        let position = Position {
            journey: self.total(),
            step: None,
        };
        if let Some(key) = key {
            self.index.insert(key, position);
        }
        self.window_lines += journey.lines();
        self.window.push_back(OpenJourney {
            journey,
            keys: key.into_iter().collect(),
        });
        position.journey
    }

    fn add_step(&mut self, number: u64, step: Step) -> Position {
        self.window_lines += 1;
        let steps = &mut self.open_journey(number).journey.steps;
        steps.push(step);
        Position {
            journey: number,
            step: Some(steps.len() - 1),
        }
    }

    /// The journey must be in the window.
    fn open_journey(&mut self, number: u64) -> &mut OpenJourney {
        &mut self.window[(number - self.evicted) as usize]
    }

    /// Moves the oldest journeys out of the window until it is within its limit.
    fn make_room(&mut self) {
        while self.window_lines > limits::JOURNEY_LINES
            && let Some(oldest) = self.window.pop_front()
        {
            self.evict(oldest);
        }
    }

    fn evict(&mut self, OpenJourney { mut journey, keys }: OpenJourney) {
        for key in keys {
            // A later journey with the same fingerprint may have taken over the key.
            let owner = self.index.get(&key).map(|position| position.journey);
            if owner == Some(self.evicted) {
                self.index.remove(&key);
            }
        }
        self.evicted += 1;
        self.window_lines -= journey.lines();
        if !self.is_selected(&journey) && !journey.is_unfinished() {
            return;
        }

        journey.may_continue = true;
        self.block_lines += journey.lines();
        self.block.push(journey);
        if self.block_lines >= BLOCK_LINES {
            self.spool.put(self.evicted, &self.block);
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
