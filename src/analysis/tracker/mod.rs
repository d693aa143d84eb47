//! Follows one connection, and hands each event to the part that it concerns.

/// Borrows what the ledger needs, and leaves the ledger itself free.
macro_rules! context {
    ($tracker:ident, $shared:ident, $from:expr, $stamp:expr) => {
        &mut Context {
            connection: &$tracker.connection,
            from: $from,
            stamp: $stamp,
            epoch: $tracker.epoch,
            log: &mut $tracker.log,
            journeys: &mut $shared.journeys,
            budgets: &$shared.budgets,
            sink: $shared.sink,
            settled: &mut $shared.settled,
        }
    };
}

mod credibility;
mod effects;
mod ending;
mod messages;

use std::net::SocketAddr;
use std::rc::Rc;

use self::credibility::Credibility;
use self::effects::Concerns;
use super::Shared;
use super::findings::{self, At, FindingLog, Polls};
use super::ledger::{CommandResult, Context, Epoch, Ledger, Settled};
use super::liveness::{Liveness, Silence};
use super::requests::Requests;
use crate::limits;
use crate::model::*;

pub struct Tracker {
    pub connection: Connection,
    ledger: Ledger,
    liveness: Liveness,
    requests: Requests,
    log: FindingLog,
    epoch: Epoch,
    login: Login,
    blocked: Option<(Stamp, String)>,
    /// The reason given for the return whose message is to follow.
    returned: Option<String>,
    polls: Polls,
    /// The finding that the connection's end belongs to.
    failure: Option<Code>,
    /// When the broker reported an error, if it has done no work since.
    error_reported: Option<Stamp>,
    /// The last thing from that side went unread, and may have been a goodbye.
    tail_unread: Sides<bool>,
    tcp_ended: bool,
    credibility: Credibility,
    /// It has also been captured under other addresses.
    is_translated: bool,
    /// The proxy of which it was first taken for a leg, and when.
    proxied: Option<(SocketAddr, Stamp)>,
    snapshot: Option<Rc<Connection>>,
    result: CommandResult,
}

#[derive(Clone, Copy, PartialEq)]
enum Login {
    NotSeen,
    Offered(Stamp),
    Accepted,
}

impl Tracker {
    pub fn new(mut connection: Connection, assumed_timeout: Option<Span>) -> Self {
        for peer in connection
            .peers
            .0
            .iter_mut()
            .filter(|_| connection.opening.protocol.heartbeats != HeartbeatRule::Never)
        {
            (peer.timeout, peer.timeout_assumed) = (assumed_timeout, assumed_timeout.is_some());
        }
        Tracker {
            liveness: Liveness::new(connection.opening.started),
            login: if connection.opening.mid_stream {
                Login::Accepted
            } else {
                Login::NotSeen
            },
            credibility: Credibility::of(&connection.opening),
            is_translated: false,
            proxied: None,
            connection,
            ledger: Ledger::default(),
            requests: Requests::default(),
            log: FindingLog::default(),
            epoch: Epoch::default(),
            blocked: None,
            returned: None,
            polls: Polls::default(),
            failure: None,
            error_reported: None,
            tail_unread: Sides::default(),
            tcp_ended: false,
            snapshot: None,
            result: CommandResult::default(),
        }
    }

    pub fn observe(&mut self, from: Side, stamp: Stamp, event: Event<'_>, shared: &mut Shared<'_>) {
        match event {
            Event::Frame(frame) => shared.sink.record(&Record::Frame(
                self.origin(from, frame.channel, stamp),
                frame,
            )),
            Event::Heartbeat => {
                self.credibility.read();
                self.tail_unread[from] = false;
                self.liveness.heartbeat(from, stamp, &mut self.connection);
            }
            Event::Unread => {
                self.credibility.unread();
                self.tail_unread[from] = true;
                self.epoch.loss();
                self.requests.forget();
                self.liveness.excuse(from, stamp);
                shared.calls.last_loss = shared.calls.last_loss.max(stamp.packet);
            }
            Event::Fault(fault) => {
                match fault {
                    Fault::Gap(gap) => self.connection.peers[from].missing += gap.bytes,
                    Fault::Mismatch { .. } => self.failure = Some(Code::ProtocolMismatch),
                    _ => {}
                }
                findings::wire::fault(&mut self.log, At::side(from, stamp), fault);
            }
        }
    }

    fn origin(&self, from: Side, channel: Option<u16>, stamp: Stamp) -> Origin<'_> {
        Origin {
            connection: &self.connection,
            from,
            channel,
            stamp,
        }
    }

    pub fn signal(&mut self, from: Side, stamp: Stamp, signal: Signal, shared: &mut Shared<'_>) {
        let (connection, sink) = (&mut self.connection, &mut *shared.sink);
        connection.last = connection.last.max(stamp);
        if !std::mem::replace(&mut connection.peers[from].captured, true)
            && connection.peers[!from].captured
        {
            self.epoch.both_sides_seen();
        }
        if let Some(silence) = self
            .liveness
            .signal(from, stamp, signal, connection, &mut self.log)
        {
            self.silence(&silence, sink);
        }
        match signal {
            Signal::Fin => self.end_tcp(from, stamp, End::Fin, SilenceEnd::Fin, sink),
            Signal::Reset => self.end_tcp(from, stamp, End::Reset, SilenceEnd::Reset, sink),
            Signal::Translated if !std::mem::replace(&mut self.is_translated, true) => {
                findings::capture::translated(&mut shared.log, &self.connection, stamp)
            }
            _ => {}
        }
    }

    /// It is one leg of a connection through this proxy, and the other leg keeps the books.
    pub fn stop_counting(&mut self, proxy: SocketAddr, stamp: Stamp) {
        self.connection.is_repeat = true;
        self.ledger.forget();
        self.requests.forget();
        self.proxied.get_or_insert((proxy, stamp));
    }

    pub fn rules_out_pause(&self, start: Time, pause: Span) -> bool {
        self.liveness
            .rules_out_pause(start, pause, &self.connection)
    }

    fn end_tcp(
        &mut self,
        from: Side,
        stamp: Stamp,
        end: End,
        silence_end: SilenceEnd,
        sink: &mut dyn Sink,
    ) {
        if !std::mem::replace(&mut self.tcp_ended, true) {
            let ending = Ending {
                end,
                by: from,
                stamp,
                reply_code: None,
                reply_text: None,
                failed: false,
            };
            self.connection.ending.get_or_insert(ending);
            self.stop_watching(stamp, silence_end, sink);
        }
    }

    fn stop_watching(&mut self, stamp: Stamp, end: SilenceEnd, sink: &mut dyn Sink) {
        for silence in self
            .liveness
            .stop(stamp, end, &mut self.connection, &mut self.log)
        {
            if self.silence(&silence, sink) && end != SilenceEnd::CaptureEnd {
                self.failure.get_or_insert(Code::HeartbeatMissed);
            }
        }
    }

    /// Writes a gap, and returns whether it was long enough for a finding.
    fn silence(&mut self, silence: &Silence, sink: &mut dyn Sink) -> bool {
        sink.record(&Record::HeartbeatGap(
            self.origin(silence.side, None, silence.until),
            &silence.gap,
        ));
        findings::heartbeat::missed(
            &mut self.log,
            silence,
            &self.connection,
            self.ledger.oldest_delivery(),
        )
    }

    pub fn command(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        shared: &mut Shared<'_>,
    ) {
        self.credibility.read();
        self.tail_unread[from] = false;
        self.liveness.command(from, command);
        if self.connection.is_repeat && command.purpose != Purpose::Connection {
            return;
        }
        self.connection.totals.commands += 1;
        self.error_reported
            .take_if(|_| from == Side::Server && command.purpose != Purpose::Connection);
        let mut notes = CommandNotes::default();
        if command.turn != Turn::Tells {
            notes.request = self.pair(from, stamp, command);
        }
        if command.purpose == Purpose::Publish {
            self.ledger.publish_command(command, stamp, &shared.budgets);
        }
        match command.effects {
            [] => shared.sink.record(&Record::Command(
                self.origin(from, command.channel, stamp),
                command,
                &notes,
            )),
            _ => self.enact(from, stamp, command, notes.request, shared),
        }
    }

    fn pair(&mut self, from: Side, stamp: Stamp, command: &Command<'_>) -> Option<Request> {
        // Forgotten requests matter only if the capture has replies.
        if matches!(command.turn, Turn::Answers(_)) && std::mem::take(&mut self.requests.overflowed)
        {
            findings::wire::limit(&mut self.log, At::side(from, stamp), &limits::REQUESTS);
        }
        self.requests.pair(from, stamp, command)
    }

    fn enact(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        request: Option<Request>,
        shared: &mut Shared<'_>,
    ) {
        for effect in command.effects {
            if let Effect::Settled(settle) = effect {
                self.ledger.settle(
                    command,
                    settle,
                    &mut self.result,
                    context!(self, shared, from, stamp),
                );
            } else if self.effect(from, stamp, command, effect, request) == Concerns::Ledger {
                self.ledger.apply(
                    command,
                    effect,
                    &mut self.result,
                    context!(self, shared, from, stamp),
                );
            }
        }
        self.write_command(from, stamp, command, request, shared);
    }

    fn write_command(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        request: Option<Request>,
        shared: &mut Shared<'_>,
    ) {
        let (one, many): ([Settlement<'_>; 1], Vec<Settlement<'_>>);
        let settled: &[Settlement<'_>] = match &shared.settled[..] {
            [only] => {
                one = [only.record()];
                &one
            }
            all => {
                many = all.iter().map(|settled| settled.record()).collect();
                &many
            }
        };

        let origin = Origin {
            connection: &self.connection,
            from,
            channel: command.channel,
            stamp,
        };
        let alarm = self
            .result
            .alarm
            .as_ref()
            .map(|(code, why)| (*code, why.as_str()));
        shared.sink.record(&Record::Command(
            origin,
            command,
            &CommandNotes {
                request,
                settled,
                window: self.result.window,
                alarm,
            },
        ));
        self.write_settlements(from, command.channel, stamp, shared);
        shared.summary.approximate |= self.result.approximate;
        (self.result.window, self.result.alarm) = (None, None);
    }

    /// Writes and counts what has just been settled. One that was proposed earlier keeps the packet that proposed it.
    fn write_settlements(
        &mut self,
        from: Side,
        channel: Option<u16>,
        stamp: Stamp,
        shared: &mut Shared<'_>,
    ) {
        for settled @ Settled {
            outcome, proposed, ..
        } in &shared.settled
        {
            self.connection.totals.acked += u64::from(*outcome == Outcome::Ack);
            self.connection.totals.confirmed += u64::from(*outcome == Outcome::Confirm);
            let origin = match *proposed {
                Some((channel, stamp)) => self.origin(Side::Client, channel, stamp),
                None => self.origin(from, channel, stamp),
            };
            shared
                .sink
                .record(&Record::Settlement(origin, &settled.record()));
        }
        shared.settled.clear();
    }
}
