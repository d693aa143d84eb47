//! The state of one connection, and how TCP signals, heartbeats and losses change it.

use std::net::SocketAddr;
use std::rc::Rc;

use super::epoch::Epoch;
use super::holds::Holds;
use super::ledger::{Context, Ledger};
use super::liveness::Liveness;
use super::path::Path;
use super::requests::Requests;
use super::shared::Shared;
use crate::analysis::correlate::brokers::SharedBroker;
use crate::analysis::correlate::sessions::SessionKey;
use crate::analysis::findings::Judge;
use crate::analysis::findings::thresholds::SLOW_RESPONSE;
use crate::analysis::observation::{
    At, Awaiting, CaptureObservation, Ended, HangUp, Listing, Login, Meanwhile, Observation,
    Period, Silence, Waited,
};

use crate::model::{
    Connection, End, Event, Fault, Lifetime, Origin, Record, Side, Sides, Signal, SilenceEnd, Sink,
    Span, Stamp, Time, Transport, Wants,
};

/// Follows one connection from its first packet to its last.
///
/// There can be 100,000 of these. So here and in the parts of a tracker, whatever only a troubled
/// connection needs is boxed.
pub struct Tracker {
    /// What the records say about the connection.
    pub connection: Connection,
    pub(super) ledger: Ledger,
    /// Each side's heartbeats and silences.
    pub(super) liveness: Liveness,
    /// The losses and delays in TCP.
    pub(super) path: Path,
    /// The requests that wait for their replies.
    pub(super) requests: Requests,
    /// The waits in which the broker's flow control keeps the client from publishing.
    pub(super) holds: Holds,
    /// Decides which of the observations about this connection are findings.
    pub(super) judge: Judge,
    /// What all connections to the same address show.
    pub(super) broker: SharedBroker,
    /// Whether the broker's state lists the connection.
    pub(super) listing: Listing,
    pub(super) last_publish: Option<Stamp>,
    /// The state of the connection at a FIN or an RST that came with no goodbye.
    pub(super) hang_up: Option<Box<HangUp>>,
    /// The current epoch, which changes whenever the capture loses some of the connection's bytes.
    pub(super) epoch: Epoch,
    pub(super) login: Login,
    /// The session that it has claimed, in a protocol that has them.
    pub(super) session: Option<ClaimedSession>,
    /// Whether the last thing from each side went unread. It may then have been a goodbye.
    pub(super) is_tail_unread: Sides<bool>,
    /// Whether a FIN or an RST has been seen.
    pub(super) has_tcp_ended: bool,
    /// Whether the connection has also been captured under other addresses.
    is_translated: bool,
    /// If the connection has been found to repeat another through a proxy, this is that proxy and
    /// the packet that first showed it.
    pub(super) proxied: Option<Box<(SocketAddr, Stamp)>>,
    /// A copy of the connection for its RPC calls, routes and queues, which can outlive it.
    pub(super) snapshot: Option<Rc<Connection>>,
}

/// The session that a client has claimed with its client id.
#[derive(Clone, Copy)]
pub struct ClaimedSession {
    pub key: SessionKey,
    pub lifetime: Lifetime,
}

impl ClaimedSession {
    pub fn key_if_persistent(self) -> Option<SessionKey> {
        (self.lifetime == Lifetime::Persistent).then_some(self.key)
    }
}

impl Tracker {
    pub fn new(connection: Connection, broker: SharedBroker) -> Self {
        broker.borrow_mut().open += 1;
        let opening = &connection.opening;
        // A connection that is already in use must have logged in.
        let login = if opening.mid_stream {
            Login::Established
        } else {
            Login::NotSeen
        };
        Tracker {
            ledger: Ledger::default(),
            liveness: Liveness::new(opening.started),
            path: Path::default(),
            requests: Requests::default(),
            holds: Holds::default(),
            judge: Judge::new(opening),
            broker,
            listing: Listing::NotAsked,
            last_publish: None,
            hang_up: None,
            epoch: Epoch::ONE_SIDED,
            login,
            session: None,
            is_tail_unread: Sides::default(),
            has_tcp_ended: false,
            is_translated: false,
            proxied: None,
            snapshot: None,
            connection,
        }
    }

    /// Borrows the ledger, and beside it all that it needs to handle one event.
    pub(super) fn ledger_and_context<'a>(
        &'a mut self,
        from: Side,
        stamp: Stamp,
        shared: &'a mut Shared<'_>,
    ) -> (&'a mut Ledger, Context<'a>) {
        let context = Context {
            connection: &self.connection,
            persistent_session: self.session.and_then(ClaimedSession::key_if_persistent),
            from,
            stamp,
            epoch: self.epoch,
            judge: &mut self.judge,
            journeys: &mut shared.journeys,
            budgets: &shared.budgets,
            sink: shared.sink,
            settled: &mut shared.settled,
        };
        (&mut self.ledger, context)
    }

    pub(super) fn origin(&self, from: Side, channel: Option<u16>, stamp: Stamp) -> Origin<'_> {
        Origin {
            connection: &self.connection,
            from,
            channel,
            stamp,
        }
    }

    /// Handles what a decoder reports besides commands and messages.
    pub fn observe(&mut self, from: Side, stamp: Stamp, event: Event<'_>, shared: &mut Shared<'_>) {
        self.path.event(from, &event);
        match event {
            Event::Frame(frame) => {
                let origin = self.origin(from, frame.channel, stamp);
                shared.sink.record(&Record::Frame(origin, frame));
            }
            Event::Heartbeat => {
                let origin = self.origin(from, None, stamp);
                shared.sink.transport(&Transport::Heartbeat(origin));
                self.judge.note_frame();
                self.is_tail_unread[from] = false;
                self.liveness.heartbeat(from, stamp, &mut self.connection);
            }
            Event::Unread => {
                self.judge.observe(Observation::Unread);
                self.is_tail_unread[from] = true;
                self.epoch.note_loss();
                // If a reply was lost, later ones would be paired with the wrong requests.
                self.requests.forget_all();
                self.liveness.excuse(from, stamp);
                shared.calls.note_loss(stamp);
            }
            // The decoder may still read held bytes after TCP has ended.
            Event::ClientGoodbye(_) if self.has_tcp_ended => {}
            Event::ClientGoodbye(rule) => self.connection.client_goodbye = rule,
            Event::InsideWebSocket => self.connection.opening.websocket = Some("".into()),
            Event::DoubtfulFlaw => self.connection.has_doubtful_flaw = true,
            Event::Fault(fault) => {
                if let Fault::Gap(gap) = fault {
                    self.connection.peers[from].missing += gap.bytes;
                }
                self.judge
                    .observe(Observation::Fault(At::side(from, stamp), fault));
            }
            // Only the path is concerned with how frames are cut into segments.
            Event::InsideFrame(_) | Event::BetweenFrames => {}
        }
    }

    /// Handles what one side's TCP has done.
    #[inline(always)]
    pub fn signal(&mut self, from: Side, stamp: Stamp, signal: Signal, shared: &mut Shared<'_>) {
        if shared.wants == Wants::Everything {
            let origin = self.origin(from, None, stamp);
            shared.sink.transport(&Transport::Signal(origin, signal));
        }
        let connection = &mut self.connection;
        if connection.last < stamp {
            connection.last = stamp;
        }
        if !connection.peers[from].captured {
            connection.peers[from].captured = true;
            if connection.peers[!from].captured {
                self.epoch.note_both_sides_seen();
            }
        }

        self.path.signal(from, stamp, signal, &mut self.judge);
        if signal == Signal::Data && from == Side::Server {
            self.broker
                .borrow_mut()
                .sent(stamp, connection.opening.started);
            if self.liveness.first_data[from].is_none() {
                self.report_slow_greeting(stamp);
            }
        }
        let connection = &mut self.connection;
        let ended_gap = self
            .liveness
            .signal(from, stamp, signal, connection, &mut self.judge);
        if let Some(silence) = ended_gap {
            self.report_gap(&silence, shared.sink);
        }

        match signal {
            Signal::Fin => self.end_tcp(from, stamp, End::Fin, shared),
            Signal::Reset => self.end_tcp(from, stamp, End::Reset, shared),
            Signal::Translated if !self.is_translated => {
                self.is_translated = true;
                let translated = CaptureObservation::Translated(&self.connection, stamp);
                shared.judge.observe(translated);
            }
            _ => {}
        }
    }

    /// Reports how long the client has waited for the broker's first bytes, which are in this
    /// packet.
    #[cold]
    fn report_slow_greeting(&mut self, answer: Stamp) {
        if let Some(greeting) = self.liveness.first_data[Side::Client]
            && !self.connection.opening.mid_stream
            && self.login == Login::NotSeen
        {
            self.report_wait(Awaiting::Greeting, None, greeting, answer);
        }
    }

    /// Reports a wait for the broker that has just ended, if it was long.
    pub(super) fn report_wait(
        &mut self,
        awaiting: Awaiting,
        channel: Option<u16>,
        since: Stamp,
        until: Stamp,
    ) {
        if until.since(since) >= SLOW_RESPONSE {
            let waited = self.waited(
                awaiting,
                channel,
                Period {
                    since,
                    until,
                    ended: Ended::Yes,
                },
            );
            self.judge.observe(Observation::Waited(waited));
        }
    }

    /// Describes a wait for the broker, with what the broker did meanwhile.
    pub(super) fn waited(
        &self,
        awaiting: Awaiting,
        channel: Option<u16>,
        period: Period,
    ) -> Waited {
        let meanwhile = self.broker.borrow().meanwhile(period.since, period.until);
        Waited {
            awaiting,
            channel,
            period,
            meanwhile,
        }
    }

    /// Marks the connection as one that repeats another on the other side of this proxy. Its
    /// messages are counted on that other connection from now on.
    pub fn stop_counting(&mut self, proxy: SocketAddr, stamp: Stamp) {
        self.connection.is_repeat = true;
        self.ledger.forget();
        self.requests.forget_all();
        self.proxied.get_or_insert_with(|| Box::new((proxy, stamp)));
    }

    /// Undoes [`stop_counting`](Self::stop_counting), because this is no repeat after all.
    pub fn resume_counting(&mut self) {
        self.connection.is_repeat = false;
    }

    /// Returns the connection, with the verdict on its heartbeats so far.
    pub fn judged_connection(&mut self) -> &Connection {
        self.connection.heartbeat_verdict = self.judge.heartbeat_verdict(&self.connection);
        &self.connection
    }

    /// Returns whether this connection would have sent many heartbeats in a pause of this length
    /// from `start` on.
    pub fn rules_out_pause(&self, start: Time, pause: Span) -> bool {
        self.liveness
            .rules_out_pause(start, pause, &self.connection)
    }

    /// Stops watching for silences, and reports the heartbeat gaps that were still running.
    pub(super) fn end_silences(&mut self, stamp: Stamp, end: SilenceEnd, sink: &mut dyn Sink) {
        let gaps = self
            .liveness
            .stop(stamp, end, &mut self.connection, &mut self.judge);
        for silence in &gaps {
            self.report_gap(silence, sink);
        }
    }

    /// Returns what the broker did on all of its connections during a silence, from the moment at
    /// which the silent side's timeout ran out.
    pub(super) fn meanwhile(&self, silence: &Silence) -> Meanwhile {
        let since = silence.gap.since;
        let overdue = Stamp {
            time: since.time + silence.gap.timeout,
            ..since
        };
        self.broker.borrow().meanwhile(overdue, silence.until)
    }

    /// Writes the record of a heartbeat gap, and reports it to the judge.
    #[cold]
    fn report_gap(&mut self, silence: &Silence, sink: &mut dyn Sink) {
        let origin = self.origin(silence.side, None, silence.until);
        sink.record(&Record::HeartbeatGap(origin, &silence.gap));
        let meanwhile = self.meanwhile(silence);
        self.judge.observe(Observation::Silence {
            meanwhile,
            connection: &self.connection,
            silence,
            unacked: self.ledger.oldest_delivery(None),
        });
    }
}

/// Returns a copy of the connection for whatever can outlive it. The first call makes the copy, and
/// stores it in `kept`, which is a tracker's `snapshot`.
pub(super) fn snapshot(
    kept: &mut Option<Rc<Connection>>,
    connection: &Connection,
) -> Rc<Connection> {
    kept.get_or_insert_with(|| Rc::new(connection.clone()))
        .clone()
}
