//! Chooses the messages that the HTML page shows with all their fields.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::{Sheet, ShownBody};
use crate::model::{Bodies, Message, MessageNotes, Origin, Record, Sink};
use crate::views::Extent;
use crate::views::wire_excerpt::RouteExcerpt;

/// The first this many messages are kept, so that a narrow selection is shown whole.
const FIRST_MESSAGES: u64 = 30;
/// The first message of each kind on each route is kept, up to this many.
const MOST_ROUTES: usize = 70;
/// This many are kept of the messages whose commands a finding points at.
const MOST_ALARMS: usize = 20;

/// A sink that keeps the first messages, one for each route, and those that findings point at.
pub struct Examples {
    bodies: Bodies,
    /// They come in the order of the capture.
    pub kept: Vec<Example>,
    /// The number of all messages.
    pub total: u64,
    /// A hash of each route and kind that has its example.
    routes: HashSet<u64>,
    /// If a finding points at the latest command, the number of that command's connection. The
    /// command's message, if it has one, is the next record.
    alarmed: Option<u64>,
    /// How many messages have been kept because a finding points at their commands.
    alarms: usize,
}

pub struct Example {
    pub sheet: Sheet,
    pub route: RouteExcerpt,
    pub body: ShownBody<'static>,
    /// The content is longer than what `body` holds.
    pub is_body_cut: bool,
}

impl Examples {
    pub fn new(bodies: Bodies) -> Self {
        Examples {
            bodies,
            kept: Vec::new(),
            total: 0,
            routes: HashSet::default(),
            alarmed: None,
            alarms: 0,
        }
    }

    fn add(
        &mut self,
        origin: Option<&Origin<'_>>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) {
        self.total += 1;
        let route = (message.kind, message.route.exchange, message.route.key);
        let is_new_route = self.routes.len() < MOST_ROUTES
            && self.routes.insert(FixedState::default().hash_one(route));
        let has_alarm = self.alarms < MOST_ALARMS
            && origin.is_some_and(|origin| self.alarmed.take() == Some(origin.connection.number));
        self.alarms += usize::from(has_alarm);
        if self.total > FIRST_MESSAGES && !is_new_route && !has_alarm {
            return;
        }

        let length = |body: &ShownBody<'_>| body.content.as_ref().map(|it| it.bytes.len());
        let keep_start = |body: &ShownBody<'_>| {
            let start = body.to_sample();
            let is_cut = length(&start) < length(body);
            (start, is_cut)
        };
        let (sheet, (body, is_body_cut)) = Sheet::with_body(
            origin,
            message,
            notes,
            Extent::Complete,
            self.bodies,
            keep_start,
        );
        self.kept.push(Example {
            sheet,
            route: RouteExcerpt::of(message.route),
            body,
            is_body_cut,
        });
    }
}

impl Sink for Examples {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Command(origin, _, notes) => {
                self.alarmed = notes.alarm.map(|_| origin.connection.number);
            }
            Record::Message(origin, message, notes) => self.add(origin.as_ref(), message, notes),
            _ => {}
        }
    }
}
