//! Turns the decoders' facts into records, for every protocol alike.
//!
//! Each connection has a [`Tracker`], which keeps its ledger and watches its heartbeats. What spans
//! connections (journeys, RPC calls, churn) is [`Shared`]. The judgements are in [`findings`].

mod findings;
mod journeys;
mod ledger;
mod legs;
mod liveness;
mod requests;
mod rpc;
mod tracker;
mod vhost;

use self::findings::{At, Churn, FindingLog};
use self::journeys::Journeys;
use self::ledger::{Budgets, Settled};
use self::legs::{Carried, Discovery, Legs};
use self::rpc::Calls;
use self::tracker::Tracker;
use crate::limits;
use crate::model::*;

/// How often a running capture looks for trouble that is still going on.
const REVIEW_INTERVAL: Span = Span::millis(100);

#[derive(Clone, Default)]
pub struct Settings {
    /// The timeout of connections whose negotiation was not captured.
    pub heartbeat: Option<Span>,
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

struct Shared<'a> {
    sink: &'a mut dyn Sink,
    summary: Summary,
    last_message: MessageId,
    journeys: Journeys,
    calls: Calls,
    churn: Churn,
    /// Findings about the capture as a whole, or that outlive a connection.
    log: FindingLog,
    budgets: Budgets,
    /// By the command in hand. It is reused, so that a settlement allocates nothing.
    settled: Vec<Settled>,
}

impl Shared<'_> {
    fn next_message(&mut self) -> MessageId {
        self.last_message.0 += 1;
        self.last_message
    }

    fn conclude(&mut self, log: FindingLog, connection: Option<&Connection>) {
        log.conclude(connection, |connection, finding| {
            *match finding.code.severity() {
                Severity::Error => &mut self.summary.errors,
                Severity::Warning => &mut self.summary.warnings,
                Severity::Info => &mut self.summary.infos,
            } += 1;
            self.sink.record(&Record::Finding(connection, finding));
        });
    }
}

impl<'a> Analysis<'a> {
    pub fn new(settings: Settings, sink: &'a mut dyn Sink) -> Self {
        let shared = Shared {
            sink,
            summary: Summary::default(),
            last_message: MessageId(0),
            journeys: Journeys::default(),
            calls: Calls::default(),
            churn: Churn::default(),
            log: FindingLog::default(),
            budgets: Budgets::default(),
            settled: Vec::new(),
        };
        let (trackers, vacant, legs, next_review) = Default::default();
        Analysis {
            settings,
            trackers,
            vacant,
            legs,
            shared,
            next_review,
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
        findings::capture::clock_jump(&mut self.shared.log, stamp, jump);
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
            calls, log, sink, ..
        } = &mut self.shared;
        calls.expire_all(end, log, *sink);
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
            &mut shared.log,
            shared.sink,
        );
        if let Some(dropped @ 1..) = capture.dropped {
            findings::wire::dropped(&mut shared.log, dropped);
        }
        let mut log = std::mem::take(&mut shared.log);
        // Without a connection, the clock has timed nothing.
        log.keep_only(|code| code != Code::ClockJump || shared.summary.connections > 0);
        shared.conclude(log, None);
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
            calls, log, sink, ..
        } = &mut self.shared;
        for tracker in self.trackers.iter_mut().flatten() {
            tracker.review(now, *sink);
        }
        let mut suspicions = FindingLog::default();
        calls.suspect(now, &mut suspicions);
        log.announce(&suspicions, None, *sink);
    }

    fn track(&mut self, handle: Handle, act: impl FnOnce(&mut Tracker, &mut Shared<'a>)) {
        if let Some(tracker) = &mut self.trackers[handle.0] {
            act(tracker, &mut self.shared);
        }
    }

    fn announce(&mut self, handle: Handle, stamp: Stamp) {
        if self.settings.announce {
            self.announce_now(handle, stamp);
        }
    }

    fn announce_now(&mut self, handle: Handle, stamp: Stamp) {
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
        self.trackers[handle.0] = Some(Box::new(Tracker::new(connection, self.settings.heartbeat)));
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
                .log
                .announce(&FindingLog::default(), None, self.shared.sink);
        }
    }

    fn fault(&mut self, stamp: Option<Stamp>, fault: Fault) {
        findings::wire::fault(
            &mut self.shared.log,
            At {
                stamp,
                from: None,
                channel: None,
            },
            fault,
        );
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

/// As much of a name from the wire as is worth keeping.
fn kept(name: &[u8]) -> &[u8] {
    &name[..name.len().min(limits::NAME)]
}

fn text(name: &[u8]) -> String {
    lossy(kept(name))
}

/// The same in every run, so that a collision could not make two runs differ.
fn hash(value: impl std::hash::Hash) -> u64 {
    use std::hash::BuildHasher;
    foldhash::quality::FixedState::default().hash_one(value)
}
