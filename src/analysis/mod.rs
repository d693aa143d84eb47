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

use std::sync::Arc;

use self::connection::{LostConnections, Shared, Tracker};
use self::correlate::legs::{Carried, Discovery, Legs};
use self::findings::CaptureJudge;
use self::names::hash;
use self::observation::CaptureObservation;

use crate::model::{
    Acks, Attempt, BrokerState, CaptureCounts, Command, Connection, Event, Fault, Handle, Message,
    MessageNotes, Observer, Opening, Protocol, Purpose, Record, RouteHash, Side, Signal, Sink,
    Span, Stamp, Summary, Time, Transport,
};

/// How often a running capture is reviewed for trouble that is still going on.
const REVIEW_INTERVAL: Span = Span::millis(100);
/// A review visits every connection. So each time that this many more are open, the time between
/// reviews grows by another [`REVIEW_INTERVAL`].
const CONNECTIONS_PER_REVIEW_INTERVAL: f64 = 1000.0;
/// A recording can cover hours in a second, so time alone does not space out its reviews. The next
/// one also waits for a number of events: one for every so many connections, multiplied by the
/// factor by which the interval has grown.
const CONNECTIONS_PER_EVENT: f64 = 4.0;

/// What the user and the kind of input tell the analysis before it starts.
#[derive(Clone, Default)]
pub struct Settings {
    /// The heartbeat timeout of the connections whose handshakes the capture lacks.
    pub heartbeat: Option<Span>,
    pub broker_state: Option<Arc<BrokerState>>,
    /// Whether findings and silences are announced as soon as they hold, as in a live capture.
    pub announce: bool,
}

/// Receives the facts of all connections as an [`Observer`], and writes records to a [`Sink`].
pub struct Analysis<'a> {
    settings: Settings,
    /// The open connections, indexed by their handles.
    trackers: Vec<Option<Box<Tracker>>>,
    /// The handles of closed connections, which new ones use again.
    free_handles: Vec<Handle>,
    lost: LostConnections,
    /// Finds the connections that were captured twice, on both sides of a proxy.
    legs: Legs,
    shared: Shared<'a>,
    next_review: Time,
    events_until_review: usize,
    /// When the input ended, once it has.
    input_end: Option<Stamp>,
}

impl<'a> Analysis<'a> {
    pub fn new(settings: Settings, sink: &'a mut dyn Sink) -> Self {
        Analysis {
            shared: Shared::new(sink, settings.broker_state.clone()),
            lost: LostConnections::default(),
            settings,
            trackers: Vec::new(),
            free_handles: Vec::new(),
            legs: Legs::default(),
            next_review: Time::default(),
            events_until_review: 0,
            input_end: None,
        }
    }

    pub fn sink(&mut self) -> &mut dyn Sink {
        self.shared.sink
    }

    /// Called as time passes in a running capture, so that trouble is announced without traffic.
    pub fn tick(&mut self, now: Stamp) {
        self.lost.conclude_due(now, &mut self.shared);
        if self.settings.announce && now.time >= self.next_review {
            for tracker in self.trackers.iter_mut().flatten() {
                tracker.announce_silences(now, self.shared.sink);
            }
            self.review(now);
        }
    }

    /// Notes that the capture's clock has jumped by this much at this packet.
    pub fn clock_jumps(&mut self, stamp: Stamp, jump: Span) {
        self.shared
            .judge
            .observe(CaptureObservation::ClockJump(stamp, jump));
    }

    /// Returns whether some connection would have sent heartbeats during so long a pause of the
    /// whole capture. If so, no time has passed, and it is the clock that has jumped.
    pub fn rules_out_pause(&self, start: Time, pause: Span) -> bool {
        self.trackers
            .iter()
            .flatten()
            .any(|tracker| tracker.rules_out_pause(start, pause))
    }

    /// Notes the end of the input. The connections that are closed after this call were still open
    /// at `end`.
    pub fn input_ends(&mut self, end: Stamp) {
        self.input_end = Some(end);
        let shared = &mut self.shared;
        shared.calls.expire_all(end, &mut shared.judge, shared.sink);
    }

    /// Returns the connections whose records have not been written yet.
    pub fn open_connections(&mut self) -> impl Iterator<Item = &Connection> {
        self.trackers
            .iter_mut()
            .flatten()
            .map(|tracker| tracker.judged_connection())
            .chain(self.lost.connections())
    }

    /// Writes the findings about the capture as a whole, and then the summary, which it also
    /// returns. Every connection must have been closed.
    pub fn finish(&mut self, capture: CaptureCounts) -> Summary {
        let shared = &mut self.shared;
        let end = self.input_end.unwrap_or_default();
        shared.calls.expire_all(end, &mut shared.judge, shared.sink);
        shared.brokers.finish();
        self.lost.conclude_all(end, shared);
        let mut judge = std::mem::take(&mut shared.judge);
        shared.report_across_connections(end, &mut judge);
        if let Some(dropped) = capture.dropped
            && dropped > 0
        {
            judge.observe(CaptureObservation::Dropped(dropped));
        }
        shared.summary.unjudged = judge
            .conclude(shared.summary.connections, |connection, finding| {
                shared.write_finding(connection, finding)
            });

        shared.summary.capture = capture;
        shared.summary.approximate |= shared.journeys.is_approximate || shared.calls.is_approximate;
        shared.sink.record(&Record::Summary(&shared.summary));
        std::mem::take(&mut shared.summary)
    }

    /// Announces what would be found if the input ended now. It changes no final finding.
    #[cold]
    fn review(&mut self, now: Stamp) {
        let connections = self.trackers.len() as f64;
        let slowdown = 1.0 + connections / CONNECTIONS_PER_REVIEW_INTERVAL;
        self.next_review = now.time + REVIEW_INTERVAL.times(slowdown);
        self.events_until_review = (slowdown * connections / CONNECTIONS_PER_EVENT) as usize;

        let shared = &mut self.shared;
        for tracker in self.trackers.iter_mut().flatten() {
            tracker.review(now, &shared.clients, shared.sink);
        }
        let mut provisional = CaptureJudge::provisional();
        shared.brokers.count_old_failures(now);
        shared.report_across_connections(now, &mut provisional);
        shared.calls.report_unanswered(now, &mut provisional);
        shared.judge.announce(provisional, shared.sink);
    }

    /// Announces the findings that the latest event on this connection has led to, and reviews all
    /// connections if that is due.
    #[inline]
    fn announce(&mut self, handle: Handle, stamp: Stamp) {
        if !self.settings.announce {
            return;
        }
        if let Some(tracker) = &mut self.trackers[handle.0] {
            tracker.announce(self.shared.sink);
        }
        self.review_if_due(stamp);
    }

    /// Counts an event, and reviews all connections if enough time and enough events have passed.
    #[inline]
    fn review_if_due(&mut self, stamp: Stamp) {
        if self.events_until_review > 0 {
            self.events_until_review -= 1;
        } else if stamp.time >= self.next_review {
            self.review(stamp);
        }
    }

    /// Checks whether another connection has just carried the same command or message, as those on
    /// the two sides of a proxy do. If so, only one of the two is counted from now on. `content` is
    /// a hash of what was carried.
    fn compare_legs(
        &mut self,
        handle: Handle,
        from: Side,
        stamp: Stamp,
        carried: Carried,
        content: u64,
    ) {
        match self.legs.observe(handle, from, stamp, carried, content) {
            Some(Discovery::Repeats { repeat, proxy }) => {
                if let Some(tracker) = &mut self.trackers[repeat.0] {
                    tracker.stop_counting(proxy, stamp);
                }
            }
            Some(Discovery::Differs(handle)) => {
                if let Some(tracker) = &mut self.trackers[handle.0] {
                    tracker.resume_counting();
                }
            }
            None => {}
        }
    }

    /// Adds a protocol to those that the summary lists.
    fn note_protocol(&mut self, protocol: &'static Protocol) {
        if !self.shared.summary.protocols.contains(&protocol) {
            self.shared.summary.protocols.push(protocol);
        }
    }
}

impl Observer for Analysis<'_> {
    fn attempt(&mut self, attempt: Attempt) {
        self.shared.sink.transport(&Transport::Attempt(attempt));
        self.shared.brokers.attempt(attempt);
        if self.settings.announce {
            self.review_if_due(attempt.stamp);
        }
    }

    fn open(&mut self, opening: Opening) -> Handle {
        self.note_protocol(opening.protocol);
        self.shared.summary.connections += 1;
        let connection = Connection::new(self.shared.summary.connections, opening);
        let handle = self.free_handles.pop().unwrap_or_else(|| {
            self.trackers.push(None);
            Handle(self.trackers.len() - 1)
        });
        self.legs.open(handle, &connection);
        let broker = self
            .shared
            .brokers
            .at(connection.opening.server, connection.opening.started);
        let mut tracker = Tracker::new(connection, broker);
        tracker.seed(self.settings.heartbeat, &mut self.shared);
        self.trackers[handle.0] = Some(Box::new(tracker));
        handle
    }

    fn observe(&mut self, handle: Handle, from: Side, stamp: Stamp, event: Event<'_>) {
        // A frame leads to no finding by itself. Lost bytes can affect several connections, so a
        // review now would judge those that have not yet been notified of the loss.
        let may_announce = !matches!(event, Event::Frame(_) | Event::Unread);
        if let Some(tracker) = &mut self.trackers[handle.0] {
            tracker.observe(from, stamp, event, &mut self.shared);
        }
        if may_announce {
            self.announce(handle, stamp);
        }
    }

    fn signal(&mut self, handle: Handle, from: Side, stamp: Stamp, signal: Signal) {
        self.lost.conclude_due(stamp, &mut self.shared);
        if let Some(tracker) = &mut self.trackers[handle.0] {
            tracker.signal(from, stamp, signal, &mut self.shared);
        }
    }

    fn command(&mut self, handle: Handle, from: Side, stamp: Stamp, command: &Command<'_>) {
        if self.legs.watches(handle) && command.purpose != Purpose::KeepAlive {
            self.compare_legs(handle, from, stamp, Carried::Command, hash(command.wire));
        }
        if let Some(tracker) = &mut self.trackers[handle.0] {
            tracker.command(from, stamp, command, &mut self.shared);
        }
        self.announce(handle, stamp);
    }

    fn message(&mut self, handle: Handle, from: Side, stamp: Stamp, message: &Message<'_>) {
        if self.legs.watches(handle) && message.body.is_whole() {
            let content = hash((
                message.route.key,
                message.message_id,
                message.consumer,
                message.body.bytes,
            ));
            self.compare_legs(handle, from, stamp, Carried::Message, content);
        }
        if let Some(tracker) = &mut self.trackers[handle.0] {
            tracker.message(from, stamp, message, &mut self.shared);
        }
        self.announce(handle, stamp);
    }

    fn close(&mut self, handle: Handle) {
        if let Some(tracker) = self.trackers[handle.0].take() {
            self.free_handles.push(handle);
            self.legs.close(handle);
            let mut ended = tracker.close(self.input_end, &mut self.shared);
            if ended.judge.awaits_aftermath() {
                if self.settings.announce && self.input_end.is_none() {
                    ended.announce(&mut self.shared);
                }
                self.lost.add(ended, &mut self.shared);
            } else {
                let end = ended.end;
                ended.conclude(end, &mut self.shared);
            }
        }
        // The end of a connection can fire a finding about the whole capture, such as churn.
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
        let id = self.shared.next_message_id();
        let notes = MessageNotes {
            id,
            protocol,
            route: RouteHash::of(message.route),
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
