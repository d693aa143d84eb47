//! Turns the decoders' facts into records, for every protocol alike.
//!
//! It has three parts, and each imports only those after it:
//!
//! - [`connection`] keeps the state of each connection: its channels, consumers and silences.
//! - [`correlate`] links messages across connections.
//! - [`findings`] judges the [`observation`]s that the other two report.

mod connection;
mod correlate;
mod findings;
mod names;
mod observation;
mod seed;

#[cfg(test)]
pub use seed::ConsumerSeed;
pub use seed::Seed;

use self::connection::{Shared, Tracker};
use self::correlate::legs::{Carried, Discovery, Legs};
use self::findings::CaptureJudge;
use self::names::hash;
use self::observation::CaptureObservation;

use crate::model::*;

/// How often a running capture looks for trouble that is still going on.
const REVIEW_INTERVAL: Span = Span::millis(100);

#[derive(Clone, Default)]
pub struct Settings {
    /// What is known of every connection before its first command.
    pub seed: Seed,
    /// Announce findings and silences as soon as they hold.
    pub announce: bool,
}

pub struct Analysis<'a> {
    settings: Settings,
    /// By handle.
    trackers: Vec<Option<Box<Tracker>>>,
    vacant: Vec<Handle>,
    legs: Legs,
    shared: Shared<'a>,
    next_review: Time,
    events_since_review: usize,
    input_end: Option<Stamp>,
}

impl<'a> Analysis<'a> {
    pub fn new(settings: Settings, sink: &'a mut dyn Sink) -> Self {
        Analysis {
            settings,
            trackers: Vec::new(),
            vacant: Vec::new(),
            legs: Legs::default(),
            shared: Shared::new(sink),
            next_review: Time::default(),
            events_since_review: 0,
            input_end: None,
        }
    }

    pub fn sink(&mut self) -> &mut dyn Sink {
        self.shared.sink
    }

    /// The clock has moved on in a running capture.
    pub fn tick(&mut self, now: Stamp) {
        if self.settings.announce && now.time >= self.next_review {
            for tracker in self.trackers.iter_mut().flatten() {
                tracker.announce_silences(now, self.shared.sink);
            }
            self.review(now);
        }
    }

    pub fn clock_jumps(&mut self, stamp: Stamp, jump: Span) {
        self.shared
            .judge
            .observe(CaptureObservation::ClockJump(stamp, jump));
    }

    /// Returns whether some connection would have had heartbeats in so long a pause of the whole capture.
    pub fn rules_out_pause(&self, start: Time, pause: Span) -> bool {
        self.trackers
            .iter()
            .flatten()
            .any(|tracker| tracker.rules_out_pause(start, pause))
    }

    /// The connections that are closed from here on were still open at `end`.
    pub fn input_ends(&mut self, end: Stamp) {
        self.input_end = Some(end);
        let Shared {
            calls, judge, sink, ..
        } = &mut self.shared;
        calls.expire_all(end, judge, *sink);
    }

    /// The connections that have not ended yet.
    pub fn open_connections(&self) -> impl Iterator<Item = &Connection> {
        self.trackers
            .iter()
            .flatten()
            .map(|tracker| &tracker.connection)
    }

    pub fn finish(&mut self, capture: CaptureCounts) -> Summary {
        let shared = &mut self.shared;
        shared.calls.expire_all(
            self.input_end.unwrap_or_default(),
            &mut shared.judge,
            shared.sink,
        );
        if let Some(dropped @ 1..) = capture.dropped {
            shared.judge.observe(CaptureObservation::Dropped(dropped));
        }
        let judge = std::mem::take(&mut shared.judge);
        judge.conclude(shared.summary.connections, |connection, finding| {
            shared.write_finding(connection, finding)
        });
        shared.summary.capture = capture;
        shared.summary.approximate |= shared.journeys.forgot_some || shared.calls.forgot_some;
        shared.sink.record(&Record::Summary(&shared.summary));
        std::mem::take(&mut shared.summary)
    }

    /// Announces what would be found if the input ended now. It changes no final finding.
    fn review(&mut self, now: Stamp) {
        // With many connections it takes longer, and is done less often.
        let interval = REVIEW_INTERVAL.times(1.0 + self.trackers.len() as f64 / 1000.0);
        (self.next_review, self.events_since_review) = (now.time + interval, 0);
        let Shared {
            calls, judge, sink, ..
        } = &mut self.shared;
        for tracker in self.trackers.iter_mut().flatten() {
            tracker.review(now, *sink);
        }
        let mut provisional = CaptureJudge::default();
        calls.suspect(now, &mut provisional);
        judge.announce(provisional, *sink);
    }

    fn track(&mut self, handle: Handle, act: impl FnOnce(&mut Tracker, &mut Shared<'a>)) {
        if let Some(tracker) = &mut self.trackers[handle.0] {
            act(tracker, &mut self.shared);
        }
    }

    fn announce(&mut self, handle: Handle, stamp: Stamp) {
        if !self.settings.announce {
            return;
        }
        self.track(handle, |tracker, shared| tracker.announce(shared.sink));
        self.events_since_review += 1;
        if stamp.time >= self.next_review && self.events_since_review > self.trackers.len() / 4 {
            self.review(stamp);
        }
    }

    /// Looks whether another connection has just carried the same, as the two legs of a proxy do.
    fn compare_legs(
        &mut self,
        handle: Handle,
        from: Side,
        stamp: Stamp,
        carried: Carried,
        digest: u64,
    ) {
        match self.legs.see(handle, from, stamp, carried, digest) {
            Some(Discovery::Repeats(repeat, proxy)) => {
                self.track(repeat, |tracker, _| tracker.stop_counting(proxy, stamp))
            }
            Some(Discovery::Differs(handle)) => {
                self.track(handle, |tracker, _| tracker.connection.is_repeat = false)
            }
            None => {}
        }
    }

    fn note_protocol(&mut self, protocol: &'static Protocol) {
        if !self.shared.summary.protocols.contains(&protocol) {
            self.shared.summary.protocols.push(protocol);
        }
    }
}

impl Observer for Analysis<'_> {
    fn open(&mut self, opening: Opening) -> Handle {
        self.note_protocol(opening.protocol);
        self.shared.summary.connections += 1;
        let connection = Connection::new(self.shared.summary.connections, opening);
        let handle = self.vacant.pop().unwrap_or_else(|| {
            self.trackers.push(None);
            Handle(self.trackers.len() - 1)
        });
        self.legs.open(handle, &connection);
        let mut tracker = Tracker::new(connection);
        tracker.seed(&self.settings.seed, &mut self.shared);
        self.trackers[handle.0] = Some(Box::new(tracker));
        handle
    }

    fn observe(&mut self, handle: Handle, from: Side, stamp: Stamp, event: Event<'_>) {
        // A review amid a loss would judge connections that have yet to be told of it.
        let completes_something = !matches!(event, Event::Frame(_) | Event::Unread);
        self.track(handle, |tracker, shared| {
            tracker.observe(from, stamp, event, shared)
        });
        if completes_something {
            self.announce(handle, stamp);
        }
    }

    fn signal(&mut self, handle: Handle, from: Side, stamp: Stamp, signal: Signal) {
        if let Some(tracker) = &mut self.trackers[handle.0] {
            tracker.signal(from, stamp, signal, &mut self.shared);
        }
    }

    fn command(&mut self, handle: Handle, from: Side, stamp: Stamp, command: &Command<'_>) {
        if self.legs.watches(handle) && command.purpose != Purpose::KeepAlive {
            self.compare_legs(handle, from, stamp, Carried::Command, hash(command.wire));
        }
        self.track(handle, |tracker, shared| {
            tracker.command(from, stamp, command, shared)
        });
        self.announce(handle, stamp);
    }

    fn message(&mut self, handle: Handle, from: Side, stamp: Stamp, message: &Message<'_>) {
        if self.legs.watches(handle) && message.body.is_whole() {
            let digest = hash((
                message.route.key,
                message.message_id,
                message.consumer,
                message.body.bytes,
            ));
            self.compare_legs(handle, from, stamp, Carried::Message, digest);
        }
        self.track(handle, |tracker, shared| {
            tracker.message(from, stamp, message, shared)
        });
        self.announce(handle, stamp);
    }

    fn close(&mut self, handle: Handle) {
        if let Some(tracker) = self.trackers[handle.0].take() {
            self.vacant.push(handle);
            self.legs.close(handle);
            tracker.close(self.input_end, &mut self.shared);
        }
        if self.settings.announce && self.input_end.is_none() {
            self.shared
                .judge
                .announce(CaptureJudge::default(), self.shared.sink);
        }
    }

    fn fault(&mut self, stamp: Option<Stamp>, fault: Fault) {
        self.shared
            .judge
            .observe(CaptureObservation::Fault(stamp, fault));
    }

    fn stored(&mut self, protocol: &'static Protocol, message: &Message<'_>) {
        self.note_protocol(protocol);
        self.shared
            .summary
            .totals
            .count(message.kind, message.body.size);
        let id = self.shared.next_message();
        let notes = MessageNotes {
            id,
            protocol,
            queue: None,
            subscription: None,
            published: None,
            acks: Acks::Automatic,
            window: None,
        };
        self.shared
            .sink
            .record(&Record::Message(None, message, &notes));
    }
}
