//! Follows one connection, and hands each event to the part that it concerns.

/// Borrows what the ledger needs, and leaves the ledger itself free.
macro_rules! context {
    ($tracker:ident, $shared:ident, $from:expr, $stamp:expr) => {
        &mut Context {
            connection: &$tracker.connection,
            from: $from,
            stamp: $stamp,
            epoch: $tracker.epoch,
            judge: &mut $tracker.judge,
            journeys: &mut $shared.journeys,
            budgets: &$shared.budgets,
            sink: $shared.sink,
            settled: &mut $shared.settled,
        }
    };
}

mod effects;
mod ending;
mod ledger;
mod liveness;
mod messages;
mod requests;
mod shared;

use std::net::SocketAddr;
use std::rc::Rc;

pub use shared::Shared;

use self::effects::{Concerns, Sent};
use self::ledger::{CommandResult, Context, Epoch, Ledger, Settled};
use self::liveness::Liveness;
use self::requests::Requests;
use super::correlate::vhost::Vhost;
use super::findings::Judge;
use super::observation::{At, CaptureObservation, Login, Observation, Silence};
use super::seed::Seed;
use crate::limits;
use crate::model::*;

pub struct Tracker {
    pub connection: Connection,
    ledger: Ledger,
    liveness: Liveness,
    requests: Requests,
    judge: Judge,
    epoch: Epoch,
    login: Login,
    /// The last thing from that side went unread, and may have been a goodbye.
    tail_unread: Sides<bool>,
    tcp_ended: bool,
    /// It has also been captured under other addresses.
    is_translated: bool,
    /// The proxy of which it was first taken for a leg, and when.
    proxied: Option<(SocketAddr, Stamp)>,
    /// A copy of the connection for RPC calls, which can outlive it.
    snapshot: Option<Rc<Connection>>,
}

impl Tracker {
    pub fn new(connection: Connection) -> Self {
        Tracker {
            liveness: Liveness::new(connection.opening.started),
            login: if connection.opening.mid_stream {
                Login::Accepted
            } else {
                Login::NotSeen
            },
            judge: Judge::new(&connection.opening),
            is_translated: false,
            proxied: None,
            connection,
            ledger: Ledger::default(),
            requests: Requests::default(),
            epoch: Epoch::default(),
            tail_unread: Sides::default(),
            tcp_ended: false,
            snapshot: None,
        }
    }

    /// Takes in what is known before the first command.
    pub fn seed(&mut self, seed: &Seed, shared: &mut Shared<'_>) {
        let connection = &mut self.connection;
        connection.peers[Side::Client].name = seed.name.clone();
        connection.vhost = seed.vhost.clone();
        connection.user = seed.user.clone();
        connection.frame_max = seed.frame_max;
        if connection.opening.protocol.heartbeats != HeartbeatRule::Never {
            for peer in &mut connection.peers.0 {
                peer.timeout = seed.timeout;
            }
        }
        if let Some(vhost) = seed.vhost.get() {
            self.ledger.vhost = Vhost::named(vhost.as_bytes());
        }
        let started = connection.opening.started;
        for consumer in &seed.consumers {
            self.ledger
                .seed(consumer, context!(self, shared, Side::Client, started));
        }
    }

    pub fn observe(&mut self, from: Side, stamp: Stamp, event: Event<'_>, shared: &mut Shared<'_>) {
        match event {
            Event::Frame(frame) => shared.sink.record(&Record::Frame(
                self.origin(from, frame.channel, stamp),
                frame,
            )),
            Event::Heartbeat => {
                self.judge.observe(Observation::FrameRead);
                self.tail_unread[from] = false;
                self.liveness.heartbeat(from, stamp, &mut self.connection);
            }
            Event::Unread => {
                self.judge.observe(Observation::Unread);
                self.tail_unread[from] = true;
                self.epoch.loss();
                self.requests.forget();
                self.liveness.excuse(from, stamp);
                shared.calls.last_loss = shared.calls.last_loss.max(stamp.packet);
            }
            Event::Fault(fault) => {
                if let Fault::Gap(gap) = fault {
                    self.connection.peers[from].missing += gap.bytes;
                }
                self.judge
                    .observe(Observation::Fault(At::side(from, stamp), fault));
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
        if let Some(silence) =
            self.liveness
                .signal(from, stamp, signal, connection, &mut self.judge)
        {
            self.silence(&silence, sink);
        }
        match signal {
            Signal::Fin => self.end_tcp(from, stamp, End::Fin, SilenceEnd::Fin, sink),
            Signal::Reset => self.end_tcp(from, stamp, End::Reset, SilenceEnd::Reset, sink),
            Signal::Translated if !std::mem::replace(&mut self.is_translated, true) => shared
                .judge
                .observe(CaptureObservation::Translated(&self.connection, stamp)),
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
            .stop(stamp, end, &mut self.connection, &mut self.judge)
        {
            self.silence(&silence, sink);
        }
    }

    /// Writes the record of a heartbeat gap, and reports it to the judge.
    fn silence(&mut self, silence: &Silence, sink: &mut dyn Sink) {
        sink.record(&Record::HeartbeatGap(
            self.origin(silence.side, None, silence.until),
            &silence.gap,
        ));
        self.judge.observe(Observation::Silence {
            connection: &self.connection,
            silence,
            unacked: self.ledger.oldest_delivery(),
        });
    }

    pub fn command(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        shared: &mut Shared<'_>,
    ) {
        self.judge.observe(Observation::FrameRead);
        self.tail_unread[from] = false;
        self.liveness.command(from, command);
        if self.connection.is_repeat && command.purpose != Purpose::Connection {
            return;
        }
        self.connection.totals.commands += 1;
        if from == Side::Server && command.purpose != Purpose::Connection {
            self.judge.observe(Observation::BrokerAtWork);
        }
        if command.purpose == Purpose::Publish {
            self.ledger.publish_command(command, stamp, &shared.budgets);
        }

        let request = self.pair(from, stamp, command);
        let sent = Sent {
            from,
            stamp,
            command,
            request,
        };
        let mut result = CommandResult::default();
        for effect in command.effects {
            if let Effect::Settled(settle) = effect {
                self.ledger.settle(
                    command,
                    settle,
                    &mut result,
                    context!(self, shared, from, stamp),
                );
            } else if self.apply(sent, effect) == Concerns::Ledger {
                self.ledger.apply(
                    command,
                    effect,
                    &mut result,
                    context!(self, shared, from, stamp),
                );
            }
        }
        self.write_command(sent, result, shared);
    }

    /// Returns the request that the command answers.
    fn pair(&mut self, from: Side, stamp: Stamp, command: &Command<'_>) -> Option<Request> {
        // Forgotten requests matter only if the capture has replies.
        if matches!(command.turn, Turn::Answers(_)) && std::mem::take(&mut self.requests.overflowed)
        {
            self.judge.observe(Observation::Fault(
                At::side(from, stamp),
                Fault::Limit(&limits::REQUESTS),
            ));
        }
        self.requests.pair(from, stamp, command)
    }

    fn write_command(&mut self, sent: Sent<'_>, result: CommandResult, shared: &mut Shared<'_>) {
        let Sent {
            from,
            stamp,
            command,
            request,
        } = sent;
        // Most commands settle one message or none, which then takes no allocation.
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
        let alarm = self.judge.take_alarm();
        let alarm = alarm.as_ref().map(|(code, why)| (*code, why.as_str()));
        shared.sink.record(&Record::Command(
            origin,
            command,
            &CommandNotes {
                request,
                settled,
                window: result.window,
                alarm,
            },
        ));
        self.write_settlements(from, command.channel, stamp, shared);
        shared.summary.approximate |= result.approximate;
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
