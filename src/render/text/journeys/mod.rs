//! Each publish with what became of it, then the RPC calls.
//!
//! The latest journeys are held in a window, since a step can come at any time. Older ones are written to
//! a spool, and a later step of one of those starts a continuation.

mod calls;
mod journey;

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::io;

use foldhash::HashMap;

use self::calls::Calls;
use self::journey::{Ending, Journey, Step};
use super::Panel;
use super::kit::units::{Count, Counted};
use super::kit::{Page, RowBlock, RowSpool, Style, Text, describe, text};
use crate::limits;
use crate::model::*;

/// Rows go to a spool in blocks of about this many bytes.
const BUNDLE: usize = 64 * 1024;

pub struct Journeys {
    style: Style,
    /// The oldest first, each with its keys in `index`.
    window: VecDeque<(Journey, Vec<Key>)>,
    /// The number of a journey, and of its step if the key is a delivery's.
    index: HashMap<Key, (u64, Option<usize>)>,
    /// The lines that the window holds.
    lines: usize,
    /// How many journeys have left the window, and the latest message that began one of them.
    shelved: u64,
    latest_shelved: MessageId,
    block: RowBlock,
    spool: RowSpool<u64>,
    publishes: u64,
    /// Why the broker returns the message that comes next on a channel.
    returning: Option<((u64, Option<u16>), Text)>,
    calls: Calls,
    unmatched: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Message(MessageId),
    /// A hash of a message id and a size, which ties redeliveries together where the publish was not captured.
    FoldKey(u64),
}

impl Journeys {
    pub fn new(style: &Style) -> Self {
        Journeys {
            style: style.clone(),
            window: VecDeque::new(),
            index: HashMap::default(),
            lines: 0,
            shelved: 0,
            latest_shelved: MessageId(0),
            block: RowBlock::default(),
            spool: RowSpool::default(),
            publishes: 0,
            returning: None,
            calls: Calls::default(),
            unmatched: false,
        }
    }

    /// Returns the journey's number.
    fn begin(&mut self, journey: Journey, key: Option<Key>) -> u64 {
        let number = self.shelved + self.window.len() as u64;
        self.index.extend(key.map(|key| (key, (number, None))));
        self.window.push_back((journey, key.into_iter().collect()));
        self.lines += 1;
        number
    }

    fn held(&mut self, number: u64) -> &mut (Journey, Vec<Key>) {
        &mut self.window[(number - self.shelved) as usize]
    }

    /// A delivery or a return.
    fn arrival(&mut self, origin: &Origin<'_>, message: &Message<'_>, notes: &MessageNotes<'_>) {
        let fold_key = |id| Key::FoldKey(self.index.hasher().hash_one((id, message.body.size)));
        let key = notes
            .published
            .map(|it| Key::Message(it.id))
            .or_else(|| message.message_id.map(fold_key));
        let has_a_past =
            notes.published.is_some() || message.redelivered || message.death.is_some();
        let number = match key
            .and_then(|key| self.index.get(&key))
            .filter(|_| has_a_past)
        {
            Some(&(number, _)) => number,
            None => {
                let is_continued = notes
                    .published
                    .is_some_and(|it| it.id <= self.latest_shelved);
                self.begin(
                    Journey::joined(origin, message, notes, is_continued, &self.style),
                    key,
                )
            }
        };
        let place = (origin.connection.number, origin.channel);
        let why = self
            .returning
            .take_if(|(at, _)| *at == place && message.kind == Kind::Return);
        let step = Step::arrival(origin, message, notes, why.map(|(_, why)| why), &self.style);
        self.step(number, step, Some(notes));
    }

    fn step(&mut self, number: u64, step: Step, notes: Option<&MessageNotes<'_>>) {
        let (journey, keys) = self.held(number);
        let (at, key) = (
            journey.steps.len(),
            notes.map(|notes| Key::Message(notes.id)),
        );
        journey.steps.push(step);
        journey.matched_by = journey
            .matched_by
            .or(notes.and_then(|notes| Some(notes.published?.matched_by)));
        keys.extend(key);
        self.index.extend(key.map(|key| (key, (number, Some(at)))));
        self.lines += 1;
    }

    fn settlement(&mut self, origin: &Origin<'_>, settlement: &Settlement<'_>) {
        let key = Key::Message(settlement.message);
        let number = match self.index.get(&key) {
            Some(&(number, Some(at))) => {
                return self.held(number).0.steps[at].settle(origin, settlement);
            }
            Some(&(number, None)) => number,
            None => {
                let is_continued = self.shelved > 0;
                self.begin(
                    Journey::settled(settlement, is_continued, &self.style),
                    Some(key),
                )
            }
        };
        self.held(number).0.awaits_confirm = false;
        self.step(number, Step::answer(origin, settlement), None);
    }

    fn make_room(&mut self) {
        while self.lines > limits::JOURNEY_LINES {
            let Some((journey, keys)) = self.window.pop_front() else {
                return;
            };
            for key in keys {
                // A later journey may have taken over a likeness.
                if self
                    .index
                    .get(&key)
                    .is_some_and(|&(number, _)| number == self.shelved)
                {
                    self.index.remove(&key);
                }
            }
            self.lines -= 1 + journey.steps.len();
            self.latest_shelved = self.latest_shelved.max(journey.id);
            self.shelved += 1;
            journey
                .rows(Ending::Window, self.style.width)
                .for_each(|(kind, cells)| self.block.push(kind, &cells));
            if self.block.size() >= BUNDLE {
                self.spool
                    .put(self.shelved, &std::mem::take(&mut self.block));
            }
        }
    }
}

impl Sink for Journeys {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Command(origin, command, _) => {
                if let Some(Effect::Returned(reason)) = command.effects.first() {
                    let why = Text::build(|text| text.wire_within(reason.text, describe::NAME));
                    self.returning = Some(((origin.connection.number, origin.channel), why));
                }
            }
            Record::Message(Some(origin), message, notes) if message.kind == Kind::Publish => {
                self.publishes += 1;
                self.begin(
                    Journey::published(&origin, message, notes, &self.style),
                    Some(Key::Message(notes.id)),
                );
            }
            Record::Message(Some(origin), message, notes) => self.arrival(&origin, message, notes),
            Record::Settlement(origin, settlement) => self.settlement(&origin, settlement),
            Record::Rpc(origin, rpc) => self.calls.add(&origin, rpc, &self.style),
            Record::Summary(summary) => self.unmatched = summary.approximate,
            _ => {}
        }
        self.make_room();
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.spool.check().and(self.calls.check())
    }
}

impl Panel for Journeys {
    fn draw(&self, page: &mut Page) {
        let remark = match self.publishes {
            0 if self.shelved == 0 && self.window.is_empty() => "no messages on their way".into(),
            0 => "+ is the time since a journey's first line".into(),
            count => {
                text!(
                    "{} published; + is the time since a journey's first line",
                    Counted(count, "message")
                )
            }
        };
        page.heading("Journeys", &remark);
        for block in self.spool.blocks(vec![(self.shelved, self.block.clone())]) {
            match block {
                Ok(_) if page.is_broken() => return,
                Ok((_, block)) => block.rows().for_each(|row| journey::draw(row, page)),
                Err(error) => return page.fail(error),
            }
        }

        for (journey, _) in &self.window {
            journey
                .rows(Ending::Capture, page.style.width)
                .for_each(|row| journey::draw(row, page));
        }
        if self.unmatched {
            page.note(
                &"≈ Some messages waited too long for their match, so their journeys are in parts."
                    .into(),
            );
        }
        self.calls.draw(page);
    }
}

/// To a tenth of a millisecond for longer than a `Span` shows it, since these times are compared.
fn duration(span: Span) -> Text {
    match (span.0 / 50_000 + 1) / 2 {
        _ if span == Span::ZERO => "0.0 ms".into(),
        tenths @ 1..100_000 => text!("{}.{} ms", Count(tenths as u64 / 10), tenths % 10),
        _ => text!("{span}"),
    }
}

fn name(name: &[u8], style: &Style) -> Text {
    Text::build(|text| text.wire_within(name, style.extent.room(describe::NAME).min(limits::NAME)))
}
