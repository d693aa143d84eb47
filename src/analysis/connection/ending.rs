//! Handles the end of a connection, and judges it for the last time.

use super::lost::EndedConnection;
use super::requests::expects_prompt_reply;
use super::shared::Shared;
use super::tracker::Tracker;
use crate::analysis::correlate::broker::{Loss, LossKind};
use crate::analysis::findings::thresholds::SHORTEST_DROP;
use crate::analysis::observation::{
    CaptureObservation, ConnectionEnd, Ended, Failure, Failures, HangUp, Listing, Login,
    Observation, Proof,
};
use crate::model::{
    Code, Connection, End, Ending, GoodbyeRule, Side, Sides, SilenceEnd, Span, Stamp,
};

impl Tracker {
    /// Handles a FIN or an RST. Only the first counts, and an earlier goodbye remains the ending.
    pub(super) fn end_tcp(&mut self, from: Side, stamp: Stamp, end: End, shared: &mut Shared<'_>) {
        if self.has_tcp_ended {
            return;
        }
        self.has_tcp_ended = true;
        if self.connection.ending.is_none() {
            self.connection.ending = Some(Box::new(Ending {
                end,
                by: from,
                stamp,
                reply_code: None,
                reply_text: None,
                failed: false,
            }));
            self.note_hang_up(from, stamp, shared);
        }
        let silence_end = if end == End::Reset {
            SilenceEnd::Reset
        } else {
            SilenceEnd::Fin
        };
        self.end_silences(stamp, silence_end, shared.sink);
    }

    /// Notes the state of the connection at a TCP close that no goodbye has come before.
    fn note_hang_up(&mut self, from: Side, stamp: Stamp, shared: &mut Shared<'_>) {
        let is_by_broker = from == Side::Server;
        let may_be_taken_over = is_by_broker && self.login == Login::Established;
        // A broker closes a connection whose session another has taken over. That is not a loss,
        // since it says nothing about the broker's health.
        if may_be_taken_over && self.rival(stamp, shared).is_some() {
            return self.report_takeover(Proof::Timing, stamp, shared);
        }
        let possible_rival = shared
            .sessions
            .possible_rival(&self.connection, stamp)
            .filter(|_| may_be_taken_over && self.connection.opening.mid_stream);

        let quiet = self.liveness.quiet(from, stamp);
        let protocol = self.connection.opening.protocol;
        let request = self
            .requests
            .unanswered(Side::Client)
            .find(|waiting| expects_prompt_reply(waiting.purpose, protocol));
        let awaited = self
            .ledger
            .oldest_unconfirmed(self.epoch)
            .or(request.map(|waiting| waiting.request.stamp));
        self.hang_up = Some(Box::new(HangUp {
            awaited_since: awaited.map(|since| since.max(quiet.last_data[Side::Server])),
            login: self.login,
            quiet,
            unanswered: self
                .requests
                .unanswered(from)
                .next()
                .map(|waiting| waiting.request),
            last_publish: self.last_publish,
            possible_rival,
        }));

        let connection = &self.connection;
        // If one side was not captured, it may have said goodbye.
        if self.login == Login::Established
            && self.epoch.is_two_sided()
            && connection.goodbye_rule() != GoodbyeRule::Optional
        {
            let has_stopped_answering =
                quiet.unanswered_beats > 1 || self.liveness.is_retransmitting(Side::Server);
            let kind = if !protocol.is_decoded() || self.is_tail_unread != Sides([false; 2]) {
                LossKind::Unread
            } else if has_stopped_answering {
                LossKind::ClientSilent
            } else if stamp.since(quiet.last_data[Side::Client]) < SHORTEST_DROP {
                LossKind::InUse
            } else {
                LossKind::Idle
            };
            self.report_loss(from, stamp, kind, quiet.idle, shared);
        } else if is_by_broker && self.is_unanswered() {
            let failure = Failures::one(
                Failure::HungUp,
                connection.opening.client.ip(),
                stamp,
                stamp,
            );
            self.broker.borrow_mut().fail(failure);
        }
    }

    /// Reports the loss of this connection to the state of its broker, which looks for outages. If
    /// it had a consumer, its client is also noted as one that should consume again.
    pub(super) fn report_loss(
        &mut self,
        by: Side,
        stamp: Stamp,
        kind: LossKind,
        idle: Span,
        shared: &mut Shared<'_>,
    ) {
        let connection = &self.connection;
        self.broker.borrow_mut().lose(Loss {
            number: connection.number,
            client: connection.opening.client.ip(),
            protocol: connection.opening.protocol,
            by,
            stamp,
            kind,
            idle,
            survivor: None,
        });
        if let Some(consumer) = self.ledger.active_consumer() {
            shared.clients.lose(connection, consumer.queue(), stamp);
        }
    }

    /// Returns whether the connection opened during the capture, and the server has sent no byte.
    pub(super) fn is_unanswered(&self) -> bool {
        !self.connection.opening.mid_stream
            && self.liveness.first_data[Side::Server].is_none()
            && self.connection.peers[Side::Server].missing == 0
    }

    /// Judges the connection for the last time. `input_end` is set if the input has ended.
    pub fn close(
        mut self: Box<Self>,
        input_end: Option<Stamp>,
        shared: &mut Shared<'_>,
    ) -> EndedConnection {
        let own_end = self.connection.ending.as_ref().map(|ending| ending.stamp);
        let end = own_end.or(input_end).unwrap_or(self.connection.last);
        let ended = if own_end.is_some() {
            Ended::Yes
        } else {
            Ended::No
        };
        if !self.has_tcp_ended {
            self.end_silences(end, SilenceEnd::CaptureEnd, shared.sink);
        }
        let mut judge = std::mem::take(&mut self.judge);
        self.path.report(end, &self.connection, &mut judge);
        self.report_waiting(end, &shared.clients, &mut judge);
        self.judge = judge;
        // The end is judged first, because it may explain the messages that are left unsettled.
        self.report_end(end, shared);

        let mut unknown = self.ledger.unknown_consumers(end, self.epoch);
        let ending = self.connection.ending.as_ref();
        let was_lost = ending.is_some_and(|ending| ending.end != End::Closed);
        if was_lost || self.judge.explains_delays() {
            // A lost connection, or a finding that explains the delays, says more than a pause.
            unknown.holder = None;
        }
        let (ledger, mut context) = self.ledger_and_context(Side::Client, end, shared);
        ledger.finish(ended, &mut context);
        self.write_settlements(Side::Client, None, end, shared);

        let Tracker {
            mut connection,
            mut judge,
            broker,
            mut listing,
            ..
        } = *self;
        judge.finish();
        // That the broker's state lists it as blocked is no news if a finding already says so.
        if listing == Listing::Blocked && judge.has_found(Code::ConnectionBlocked) {
            listing = Listing::Listed;
        }
        shared.judge.observe(CaptureObservation::Coverage {
            connection: &connection,
            consumers: unknown,
            listing,
            explains_delays: judge.explains_delays(),
            is_partly_unreadable: judge.has_found(Code::Compressed),
            unused_tls: judge.unused_tls(),
        });

        let lacks_bytes = connection.peers.0.iter().any(|peer| peer.missing > 0);
        let summary = &mut shared.summary;
        summary.totals.add(&connection.totals);
        summary.partly_seen |= connection.opening.mid_stream || lacks_bytes;
        summary.mid_stream += u64::from(connection.opening.mid_stream);
        summary.still_open += u64::from(ended == Ended::No);
        summary.closed_cleanly += u64::from(judge.has_ended_cleanly(&connection));

        connection.heartbeat_verdict = judge.heartbeat_verdict(&connection);
        // A connection that outlasts the input still counts as open when the others are judged.
        if input_end.is_none() {
            broker.borrow_mut().open -= 1;
        }
        EndedConnection {
            connection,
            judge,
            broker,
            end,
        }
    }

    /// Reports the end of the connection, or of the input, to the connection's judge and to the
    /// judge of the whole capture.
    fn report_end(&mut self, stamp: Stamp, shared: &mut Shared<'_>) {
        let connection = &self.connection;
        let is_tail_read = self.epoch.is_two_sided() && self.is_tail_unread == Sides([false; 2]);
        let hang_up = self.hang_up.as_deref().copied();
        self.judge.observe(Observation::Ended(ConnectionEnd {
            connection,
            stamp,
            hang_up: hang_up.filter(|_| is_tail_read),
        }));

        if let Some(&(proxy, since)) = self.proxied.as_deref()
            && connection.is_repeat
        {
            shared.judge.observe(CaptureObservation::Proxied {
                connection,
                proxy,
                since,
            });
        } else if connection.ending.is_some()
            && self.judge.unused_tls().is_none()
            && !self.has_client_left_unanswered()
            && hang_up.is_none_or(|hang_up| !is_probe(hang_up, connection))
        {
            shared
                .judge
                .observe(CaptureObservation::ConnectionEnded(connection, stamp));
        }
    }

    /// Returns whether the client hung up before the broker had sent a byte, and had published
    /// nothing. It cannot have logged in, even if its bytes are encrypted.
    fn has_client_left_unanswered(&self) -> bool {
        let ending = self.connection.ending.as_ref();
        ending.is_some_and(|ending| ending.by == Side::Client && ending.end != End::Closed)
            && self.connection.peers[Side::Server].captured
            && self.liveness.first_data[Side::Server].is_none()
            && self.connection.totals.messages() == 0
    }
}

/// Returns whether the client left before logging in, as a health check does.
fn is_probe(hang_up: HangUp, connection: &Connection) -> bool {
    let is_by_client = connection
        .ending
        .as_ref()
        .is_some_and(|ending| ending.by == Side::Client);
    is_by_client
        && hang_up.login == Login::NotSeen
        && connection.opening.protocol.goodbye == GoodbyeRule::Expected
}
