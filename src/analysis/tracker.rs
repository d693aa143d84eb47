//! Follows one connection, and hands each event to the part that it concerns.

use std::rc::Rc;

use super::findings::{self, At, Casebook, Loss, Over, Polls, Refusal};
use super::ledger::{Desk, Epoch, Ledger, Upshot};
use super::liveness::{Liveness, Silence};
use super::requests::Requests;
use super::rpc::Sighting;
use super::{Shared, journeys, text};
use crate::model::*;
use crate::{content, limits};

pub struct Tracker {
    pub connection: Connection,
    ledger: Ledger,
    liveness: Liveness,
    requests: Requests,
    cases: Casebook,
    epoch: Epoch,
    login: Login,
    blocked: Option<(Stamp, String)>,
    /// The reason given for the return whose message is to follow.
    returned: Option<String>,
    polls: Polls,
    /// The finding that the connection's end belongs to.
    failure: Option<Code>,
    /// The last thing from that side went unread, and may have been a goodbye.
    tail_unread: Sides<bool>,
    tcp_ended: bool,
    snapshot: Option<Rc<Connection>>,
    upshot: Upshot,
}

#[derive(Clone, Copy, PartialEq)]
enum Login {
    NotSeen,
    Offered(Stamp),
    Accepted,
}

/// Borrows what the ledger needs, and leaves the ledger itself free.
macro_rules! desk {
    ($tracker:ident, $shared:ident, $from:expr, $stamp:expr) => {
        &mut Desk {
            connection: &$tracker.connection,
            from: $from,
            stamp: $stamp,
            epoch: $tracker.epoch,
            cases: &mut $tracker.cases,
            journeys: &mut $shared.journeys,
            allowances: &$shared.allowances,
            sink: $shared.sink,
        }
    };
}

impl Tracker {
    pub fn new(mut connection: Connection, assumed_timeout: Option<Span>) -> Self {
        for peer in connection.peers.0.iter_mut().filter(|_| connection.opening.protocol != Protocol::MetaQ) {
            (peer.timeout, peer.timeout_assumed) = (assumed_timeout, assumed_timeout.is_some());
        }
        Tracker {
            liveness: Liveness::new(connection.opening.started),
            login: if connection.opening.mid_stream { Login::Accepted } else { Login::NotSeen },
            connection,
            ledger: Ledger::default(),
            requests: Requests::default(),
            cases: Casebook::default(),
            epoch: Epoch::default(),
            blocked: None,
            returned: None,
            polls: Polls::default(),
            failure: None,
            tail_unread: Sides::default(),
            tcp_ended: false,
            snapshot: None,
            upshot: Upshot::default(),
        }
    }

    #[inline]
    pub fn observe(&mut self, from: Side, stamp: Stamp, event: Event<'_>, shared: &mut Shared<'_>) {
        match event {
            Event::Tcp(signal) => self.signal(from, stamp, signal, shared.sink),
            Event::Command(command) => self.command(from, stamp, command, shared),
            Event::Message(message) => self.message(from, stamp, message, shared),
            Event::Frame(frame) => {
                shared.sink.record(&Record::Frame(self.origin(from, frame.channel, stamp), frame))
            }
            Event::Heartbeat => {
                self.tail_unread[from] = false;
                self.liveness.heartbeat(from, stamp, &mut self.connection);
            }
            Event::Unread => {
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
                findings::wire::fault(&mut self.cases, At::side(from, stamp), fault);
            }
            Event::Secret(_) => {}
        }
    }

    #[inline]
    fn origin(&self, from: Side, channel: Option<u16>, stamp: Stamp) -> Origin<'_> {
        Origin { connection: &self.connection, from, channel, stamp }
    }

    #[inline]
    fn signal(&mut self, from: Side, stamp: Stamp, signal: Signal, sink: &mut dyn Sink) {
        let connection = &mut self.connection;
        connection.last = connection.last.max(stamp);
        if !std::mem::replace(&mut connection.peers[from].captured, true) && connection.peers[!from].captured
        {
            self.epoch.both_sides_seen();
        }
        if let Some(silence) = self.liveness.signal(from, stamp, signal, connection, &mut self.cases) {
            self.silence(&silence, sink);
        }
        if matches!(signal, Signal::Fin | Signal::Reset) && !std::mem::replace(&mut self.tcp_ended, true) {
            let (end, silence_end) = if signal == Signal::Fin {
                (End::Fin, SilenceEnd::Fin)
            } else {
                (End::Reset, SilenceEnd::Reset)
            };
            let ending = Ending { end, by: from, stamp, reply_code: None, reply_text: None, failed: false };
            self.connection.ending.get_or_insert(ending);
            self.stop_watching(stamp, silence_end, sink);
        }
    }

    fn stop_watching(&mut self, stamp: Stamp, end: SilenceEnd, sink: &mut dyn Sink) {
        for silence in self.liveness.stop(stamp, end, &mut self.connection, &mut self.cases) {
            if self.silence(&silence, sink) && end != SilenceEnd::CaptureEnd {
                self.failure.get_or_insert(Code::HeartbeatMissed);
            }
        }
    }

    /// Writes a gap, and says whether it was long enough for a finding.
    #[cold]
    fn silence(&mut self, silence: &Silence, sink: &mut dyn Sink) -> bool {
        sink.record(&Record::HeartbeatGap(self.origin(silence.side, None, silence.until), &silence.gap));
        findings::heartbeat::missed(&mut self.cases, silence, &self.connection, self.ledger.oldest_delivery())
    }

    #[inline]
    fn command(&mut self, from: Side, stamp: Stamp, command: &Command<'_>, shared: &mut Shared<'_>) {
        self.connection.totals.commands += 1;
        self.tail_unread[from] = false;
        self.liveness.command(from, command);
        let request = self.requests.pair(from, stamp, command);
        if command.purpose == Purpose::Publish {
            self.ledger.publish_command(command, desk!(self, shared, from, stamp));
        }
        let origin_of = |tracker| Tracker::origin(tracker, from, command.channel, stamp);
        if command.effects.is_empty() {
            let notes = CommandNotes { request, ..CommandNotes::default() };
            return shared.sink.record(&Record::Command(origin_of(self), command, &notes));
        }
        for effect in command.effects {
            if matches!(effect, Effect::Settled(_))
                || self.effect(from, stamp, command, effect, request) == Concerns::Ledger
            {
                self.ledger.apply(command, effect, &mut self.upshot, desk!(self, shared, from, stamp));
            }
        }
        self.write_command(from, stamp, command, request, shared);
    }

    #[inline]
    fn write_command(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        request: Option<Request>,
        shared: &mut Shared<'_>,
    ) {
        let (one, many): ([Settlement<'_>; 1], Vec<Settlement<'_>>);
        let settled: &[Settlement<'_>] = match &self.upshot.settled[..] {
            [only] => {
                one = [only.record()];
                &one
            }
            all => {
                many = all.iter().map(|settled| settled.record()).collect();
                &many
            }
        };
        let count =
            |outcome| settled.iter().filter(|settlement| settlement.outcome == outcome).count() as u64;
        self.connection.totals.acked += count(Outcome::Ack);
        self.connection.totals.confirmed += count(Outcome::Confirm);

        let origin = Origin { connection: &self.connection, from, channel: command.channel, stamp };
        let alarm = self.upshot.alarm.as_ref().map(|(code, why)| (*code, why.as_str()));
        shared.sink.record(&Record::Command(
            origin,
            command,
            &CommandNotes { request, settled, window: self.upshot.window, alarm },
        ));
        for settlement in settled {
            shared.sink.record(&Record::Settlement(origin, settlement));
        }
        shared.summary.approximate |= self.upshot.approximate;
        self.upshot.settled.clear();
        (self.upshot.window, self.upshot.alarm) = (None, None);
    }

    /// Applies what concerns the connection as a whole.
    fn effect(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        effect: &Effect<'_>,
        request: Option<Request>,
    ) -> Concerns {
        let connection = &mut self.connection;
        match *effect {
            Effect::Introduced { properties, product, version } => {
                let peer = &mut connection.peers[from];
                peer.product = product.map(|product| {
                    [Some(product), version].into_iter().flatten().map(text).collect::<Vec<_>>().join(" ")
                });
                peer.properties = (command.wire.size() <= limits::PEER_PROPERTIES)
                    .then(|| Rc::new(Table::copy_of(properties)));
            }
            Effect::Named(name) => drop(connection.peers[from].name.get_or_insert_with(|| text(name))),
            Effect::LoginOffered { user } => {
                connection.user = user.map(text).or(connection.user.take());
                self.login = Login::Offered(stamp);
            }
            Effect::LoginAccepted | Effect::Established => self.login = Login::Accepted,
            Effect::LoginRefused(reason) => {
                self.refusal(Code::AuthFailed, from, stamp, command, reason, request)
            }
            Effect::VirtualHost(vhost) => {
                (connection.vhost, self.ledger.vhost) = (Some(text(vhost)), journeys::vhost_mark(vhost))
            }
            Effect::FrameMax(frame_max) => connection.frame_max = Some(frame_max),
            Effect::HeartbeatDeferred(delay) => self.liveness.defer(stamp.time + delay),
            Effect::HeartbeatAgreed { side, timeout } => {
                (connection.peers[side].timeout, connection.peers[side].timeout_assumed) =
                    (Some(timeout), false);
                if connection
                    .peers
                    .0
                    .iter()
                    .all(|peer| peer.timeout == Some(Span::ZERO) && !peer.timeout_assumed)
                {
                    findings::heartbeat::disabled(&mut self.cases, command.method, At::side(from, stamp));
                }
            }
            Effect::Goodbye(reason) => self.goodbye(from, stamp, command, reason),
            Effect::ConnectionFailed(reason) => {
                self.refusal(Code::ConnectionError, from, stamp, command, reason, request)
            }
            Effect::Blocked { reason } => {
                self.blocked.get_or_insert_with(|| (stamp, text(reason)));
                self.liveness.set_blocked(true, stamp);
                self.upshot.alarm = Some((Code::ConnectionBlocked, "publishing stops".into()));
            }
            Effect::Unblocked => {
                suspect_blocked(&self.blocked.take(), stamp, Over::Yes, &mut self.cases);
                self.liveness.set_blocked(false, stamp);
            }
            Effect::Refused(reason) => {
                self.refusal(Code::ChannelError, from, stamp, command, reason, request)
            }
            Effect::Returned(reason) => {
                self.returned = Some(findings::quote(&reason));
                self.upshot.alarm = Some((Code::Unroutable, "no queue took it".into()));
            }
            Effect::EmptyGet { queue } => {
                self.polls.empty_get(&mut self.cases, queue, command.channel, stamp)
            }
            Effect::Topology(_) => {}
            Effect::ChannelOpened => {
                connection.totals.channels += u64::from(from == Side::Client);
                return Concerns::Ledger;
            }
            Effect::ChannelClosed(reason) => {
                if let Some(reason) = reason.filter(|reason| reason.trouble != Trouble::None) {
                    self.refusal(Code::ChannelError, from, stamp, command, reason, None);
                }
                if matches!(command.turn, Turn::Answers(_)) {
                    self.requests.forget_scope(command.scope);
                }
                return Concerns::Ledger;
            }
            _ => return Concerns::Ledger,
        }
        Concerns::Connection
    }

    fn goodbye(&mut self, from: Side, stamp: Stamp, command: &Command<'_>, reason: Option<Reason<'_>>) {
        self.liveness.goodbye(from);
        let error = reason.filter(|reason| reason.trouble != Trouble::None);
        if let Some(reason) = error.filter(|_| self.failure != Some(Code::AuthFailed)) {
            let at_login = self.login != Login::Accepted
                && from == Side::Server
                && reason.trouble == Trouble::AccessRefused;
            self.refusal(
                if at_login { Code::AuthFailed } else { Code::ConnectionError },
                from,
                stamp,
                command,
                reason,
                None,
            );
        }
        let earlier = self.connection.ending.as_ref().filter(|ending| ending.end == End::Closed);
        if earlier.is_none_or(|earlier| error.is_some() && !earlier.failed) {
            // If only the answer was captured, the other side began it.
            let answers = reason.is_none() && matches!(command.turn, Turn::Answers(_));
            self.connection.ending = Some(Ending {
                end: End::Closed,
                by: if answers { !from } else { from },
                stamp,
                reply_code: reason.and_then(|reason| reason.code),
                reply_text: reason.map(|reason| text(reason.text)),
                failed: error.is_some(),
            });
        }
    }

    fn refusal(
        &mut self,
        code: Code,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        reason: Reason<'_>,
        request: Option<Request>,
    ) {
        let scope = (code == Code::ChannelError).then_some(command.scope);
        let blamed = |method| {
            self.requests
                .unanswered(scope, method)
                .or_else(|| self.ledger.last_publish(scope).filter(|it| it.method == method))
        };
        let offer = if let Login::Offered(stamp) = self.login { Some(stamp) } else { None };
        let refusal = Refusal {
            code,
            from,
            stamp,
            command,
            reason,
            request: request.or_else(|| blamed(reason.culprit?)),
            offer,
        };
        self.upshot.alarm = Some(findings::connection::refused(&mut self.cases, &refusal, &self.connection));
        if code != Code::ChannelError {
            self.failure.get_or_insert(code);
        }
    }

    #[inline]
    fn message(&mut self, from: Side, stamp: Stamp, message: &Message<'_>, shared: &mut Shared<'_>) {
        let id = shared.next_message();
        self.connection.totals.count(message.kind, message.body.size);
        let booking = self.ledger.message(message, id, desk!(self, shared, from, stamp));
        let notes = MessageNotes {
            id,
            protocol: self.connection.opening.protocol,
            queue: message.queue.or_else(|| booking.tap.as_ref()?.queue.as_deref()),
            published: booking
                .trail
                .filter(|_| message.kind != Kind::Publish)
                .and_then(|trail| shared.journeys.published(&trail)),
            acks: booking.acks,
            window: booking.window,
        };
        let at = At { channel: message.channel, ..At::side(from, stamp) };
        if message.kind == Kind::Return {
            findings::settling::returned(&mut self.cases, message, self.returned.take(), notes.published, at);
        }
        if let Some(death) = message.death.as_ref().filter(|_| message.kind != Kind::Publish) {
            findings::delivery::dead_lettered(&mut self.cases, death, at);
        }
        if let Some(limit) = content::limit_in_sight(&message.body) {
            findings::wire::limit(&mut self.cases, at, limit);
        }
        let origin = Origin { connection: &self.connection, from, channel: message.channel, stamp };
        shared.sink.record(&Record::Message(Some(origin), message, &notes));
        if shared.calls.is_concerned(message) {
            let snapshot = || self.snapshot.get_or_insert_with(|| Rc::new(origin.connection.clone())).clone();
            shared.calls.see(
                &Sighting { origin, message, notes: &notes },
                snapshot,
                &mut shared.cases,
                shared.sink,
            );
        }
    }

    /// Announces the findings that have been filed since the last call.
    #[inline]
    pub fn announce(&mut self, sink: &mut dyn Sink) {
        let mut suspicions = Casebook::default();
        suspect_blocked(
            &self.blocked.as_ref().filter(|_| !self.cases.was_announced(Code::ConnectionBlocked)).cloned(),
            self.connection.last,
            Over::No,
            &mut suspicions,
        );
        self.cases.announce(&suspicions, Some(&self.connection), sink);
    }

    pub fn announce_silences(&mut self, now: Stamp, sink: &mut dyn Sink) {
        for side in Side::BOTH {
            if let Some(silence) = self.liveness.unannounced(side, now, &self.connection) {
                sink.record(&Record::HeartbeatGap(self.origin(side, None, now), &silence.gap));
            }
        }
    }

    /// Announces what is going wrong now, and will be filed when it is over.
    pub fn review(&mut self, now: Stamp, sink: &mut dyn Sink) {
        let mut suspicions = Casebook::default();
        for silence in Side::BOTH
            .into_iter()
            .filter_map(|side| self.liveness.silence(side, now, SilenceEnd::Ongoing, &self.connection))
        {
            findings::heartbeat::missed(
                &mut suspicions,
                &silence,
                &self.connection,
                self.ledger.oldest_delivery(),
            );
        }
        self.liveness.suspect_zero_windows(now, &mut suspicions);
        if self.connection.ending.is_none() {
            self.ledger.suspect(now, self.epoch, &mut suspicions);
        }
        self.cases.announce(&suspicions, Some(&self.connection), sink);
    }

    /// `input_end` is set if the connection outlasts the input.
    pub fn close(mut self: Box<Self>, input_end: Option<Stamp>, shared: &mut Shared<'_>) {
        let ending = self.connection.ending.clone();
        let end = ending.as_ref().map(|ending| ending.stamp).or(input_end).unwrap_or(self.connection.last);
        if !self.tcp_ended {
            self.stop_watching(end, SilenceEnd::CaptureEnd, shared.sink);
        }
        suspect_blocked(&self.blocked, end, Over::No, &mut self.cases);
        if let Some(ending) = &ending {
            self.judge_end(ending);
            shared.churn.connection_ended(&mut shared.cases, &self.connection, end);
        }
        let ledger = std::mem::take(&mut self.ledger);
        ledger.end(
            ending.as_ref().map(|_| Loss::ConnectionEnded(self.failure)),
            desk!(self, shared, Side::Client, end),
        );

        let Tracker { connection, cases, failure, .. } = *self;
        shared.summary.totals.add(&connection.totals);
        shared.summary.still_open += u64::from(ending.is_none());
        shared.summary.closed_cleanly +=
            u64::from(failure.is_none() && ending.is_some_and(|ending| ending.end == End::Closed));
        shared.conclude(cases, Some(&connection));
        shared.sink.record(&Record::Connection(&connection));
    }

    /// Judges a TCP close that came with no goodbye, unless another finding explains it.
    fn judge_end(&mut self, ending: &Ending) {
        let goodbye_would_be_seen = self.connection.opening.protocol.shows_goodbye()
            && self.epoch.is_two_sided()
            && self.tail_unread == Sides([false; 2]);
        if ending.end == End::Closed || self.failure.is_some() || !goodbye_would_be_seen {
            return;
        }
        self.failure = Some(match self.login {
            Login::Offered(offer) if ending.by == Side::Server => {
                findings::connection::dropped_at_login(&mut self.cases, &self.connection, offer, ending)
            }
            _ => findings::connection::abrupt(
                &mut self.cases,
                &self.connection,
                ending,
                self.liveness.last_data(),
                self.liveness.lull,
            ),
        });
    }
}

#[derive(PartialEq)]
enum Concerns {
    Connection,
    Ledger,
}

fn suspect_blocked(blocked: &Option<(Stamp, String)>, until: Stamp, over: Over, cases: &mut Casebook) {
    if let Some((since, reason)) = blocked {
        findings::connection::blocked(cases, reason, *since, until, over);
    }
}
