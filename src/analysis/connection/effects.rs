//! Applies what commands do to the connection as a whole: logins, tuning, refusals and goodbyes.

use super::ledger::is_error;
use super::shared::Shared;
use super::tracker::Tracker;
use crate::analysis::correlate::broker::LossKind;
use crate::analysis::correlate::vhost::Vhost;
use crate::analysis::names::text;
use crate::analysis::observation::{At, Login, Observation, Proof, Refusal, RefusalKind};
use crate::limits;
use crate::model::{
    Command, Effect, End, Ending, Fact, Reason, Request, Scope, Side, Source, Span, Stamp, Trouble,
    Turn,
};

/// A command, with who sent it and when.
#[derive(Clone, Copy)]
pub struct SentCommand<'a> {
    pub from: Side,
    pub stamp: Stamp,
    pub command: &'a Command<'a>,
    /// The request that it answers.
    pub request: Option<Request>,
}

/// Whether the ledger has to see an effect too.
#[derive(PartialEq)]
pub enum Concerns {
    ConnectionOnly,
    Ledger,
}

impl Tracker {
    /// Applies the part of an effect that concerns the connection as a whole, and returns whether
    /// the caller has to pass it on to the ledger.
    pub(super) fn apply(
        &mut self,
        sent: SentCommand<'_>,
        effect: &Effect<'_>,
        shared: &mut Shared<'_>,
    ) -> Concerns {
        let SentCommand {
            from,
            stamp,
            command,
            ..
        } = sent;
        let connection = &mut self.connection;
        match *effect {
            Effect::Introduced {
                properties,
                product,
                version,
            } => {
                let software = product.map(|product| match version {
                    Some(version) => format!("{} {}", text(product), text(version)),
                    None => text(product),
                });
                let is_small = command.wire.size() <= limits::PEER_PROPERTIES;
                let peer = &mut connection.peers[from];
                peer.product = Fact::new(software, Source::Wire);
                peer.properties = is_small.then(|| shared.keep_properties(from, properties));
            }
            Effect::Named(name) => {
                // A side may give several names, and the first is the best.
                let known = &mut connection.peers[from].name;
                if known.source() != Some(Source::Wire) {
                    known.learn(text(name), Source::Wire);
                }
            }
            Effect::LoginOffered { user } => {
                if let Some(user) = user {
                    connection.user.learn(text(user), Source::Wire);
                }
                self.login = Login::Offered(stamp);
            }
            Effect::LoginAccepted if self.login == Login::Established => {}
            Effect::LoginAccepted => self.login = Login::Accepted,
            Effect::Established => {
                self.login = Login::Established;
                self.decide_claim(stamp, shared);
            }
            Effect::LoginRefused(reason) => {
                self.decide_claim(stamp, shared);
                self.report_refusal(RefusalKind::Login, sent, reason);
            }
            Effect::SessionClaimed {
                client_id,
                lifetime,
            } => self.claim_session(client_id, lifetime, stamp, shared),
            // A resumed session has its subscriptions back, without a command to subscribe.
            Effect::SessionResumed => shared.clients.note_consumer(connection),
            Effect::SessionTakenOver => self.report_takeover(Proof::Stated, stamp, shared),
            Effect::VirtualHost(vhost) => {
                connection.vhost.learn(text(vhost), Source::Wire);
                self.ledger.vhost = Vhost::named(vhost);
            }
            Effect::FrameMax(frame_max) => connection.frame_max.learn(frame_max, Source::Wire),
            Effect::HeartbeatDeferred(delay) => self.liveness.defer_heartbeats(stamp.time + delay),
            Effect::HeartbeatAgreed { side, timeout } => {
                connection.peers[side].timeout.learn(timeout, Source::Wire);
                self.judge.observe(Observation::HeartbeatAgreed {
                    connection,
                    method: command.method,
                    at: At::side(from, stamp),
                });
            }
            Effect::HeartbeatOffered(timeout) => self
                .judge
                .observe(Observation::HeartbeatOffered(timeout, stamp)),
            Effect::Goodbye(reason) => self.goodbye(sent, reason, shared),
            Effect::ErrorReported(reason) => self.report_refusal(RefusalKind::Report, sent, reason),
            Effect::Blocked { reason } => {
                self.liveness.block_client(stamp);
                self.judge.observe(Observation::Blocked { reason, stamp });
            }
            Effect::Unblocked => {
                // An old version of the protocol answers a close with the same method.
                let was_unseen = connection.opening.mid_stream
                    && !self.liveness.has_been_blocked
                    && connection.ending.is_none();
                let since = was_unseen.then_some(connection.opening.started);
                self.liveness.unblock_client(stamp);
                self.judge.observe(Observation::Unblocked { stamp, since });
            }
            Effect::PublishingHeld(hold) => self.holds.begin(hold, command, stamp, self.epoch),
            Effect::PublishingResumed(hold) => {
                self.holds
                    .end(hold, command.scope, stamp, self.epoch, &mut self.judge)
            }
            Effect::Refused(reason) => self.report_refusal(RefusalKind::Channel, sent, reason),
            Effect::Returned(reason) => self.judge.observe(Observation::ReturnReason(reason)),
            Effect::EmptyGet { queue } => {
                shared.clients.note_consumer(connection);
                self.judge.observe(Observation::EmptyGet {
                    queue,
                    channel: command.channel,
                    stamp,
                })
            }
            // The topology itself is added up from the records, after the filter.
            Effect::Topology(change) => {
                shared.routes.note_change(&change);
                self.ledger.note_change(&change, stamp);
            }
            Effect::Subscribed { .. } => {
                shared.clients.note_consumer(connection);
                return Concerns::Ledger;
            }
            Effect::ChannelOpened => {
                connection.totals.channels += u64::from(from == Side::Client);
                return Concerns::Ledger;
            }
            Effect::ChannelClosed(reason) => {
                if let Some(error) = reason.filter(is_error) {
                    self.report_closing_error(RefusalKind::Channel, sent, error);
                }
                self.holds
                    .close(command.scope, stamp, self.epoch, &mut self.judge);
                if matches!(command.turn, Turn::Answers(_)) {
                    self.requests.forget_scope(command.scope);
                }
                return Concerns::Ledger;
            }
            _ => return Concerns::Ledger,
        }
        Concerns::ConnectionOnly
    }

    /// Handles the protocol's own close of the connection, or the answer to it.
    fn goodbye(
        &mut self,
        sent: SentCommand<'_>,
        reason: Option<Reason<'_>>,
        shared: &mut Shared<'_>,
    ) {
        let SentCommand {
            from,
            stamp,
            command,
            ..
        } = sent;
        self.liveness.goodbye(from);
        if self.login != Login::Established {
            self.decide_claim(stamp, shared);
        }
        let error = reason.filter(is_error);
        if let Some(error) = error {
            if from == Side::Server && error.trouble == Trouble::Silence {
                self.liveness.is_client_timed_out = true;
            }
            self.report_closing_error(RefusalKind::Goodbye, sent, error);
            self.ledger.is_closed_by_error |= from == Side::Server;
            if from == Side::Server
                && error.trouble == Trouble::Forced
                && self.connection.ending.is_none()
            {
                self.report_loss(from, stamp, LossKind::Orderly, Span::ZERO, shared);
            }
        }

        // The first goodbye is the one that counts, unless only a later one carries an error.
        let earlier = self
            .connection
            .ending
            .as_ref()
            .filter(|ending| ending.end == End::Closed);
        if earlier.is_none_or(|earlier| error.is_some() && !earlier.failed) {
            // If only the answer was captured, the other side began it.
            let is_answer = reason.is_none() && matches!(command.turn, Turn::Answers(_));
            self.connection.ending = Some(Box::new(Ending {
                end: End::Closed,
                by: if is_answer { !from } else { from },
                stamp,
                reply_code: reason.and_then(|reason| reason.code),
                reply_text: reason.map(|reason| text(reason.text)),
                failed: error.is_some(),
            }));
        }
    }

    /// Reports a close that carries an error. It may answer the other side's close, but that is not
    /// the request which it refuses.
    fn report_closing_error(
        &mut self,
        kind: RefusalKind,
        mut sent: SentCommand<'_>,
        reason: Reason<'_>,
    ) {
        sent.request = None;
        self.report_refusal(kind, sent, reason);
    }

    fn report_refusal(&mut self, kind: RefusalKind, sent: SentCommand<'_>, reason: Reason<'_>) {
        let scope = (kind == RefusalKind::Channel).then_some(sent.command.scope);
        let request = sent
            .request
            .or_else(|| self.find_blamed(reason.culprit?, scope));
        self.judge.observe(Observation::Refusal(Refusal {
            connection: &self.connection,
            kind,
            from: sent.from,
            stamp: sent.stamp,
            command: sent.command,
            reason,
            request,
            login: self.login,
            oldest_delivery: self.ledger.oldest_delivery(scope),
        }));
    }

    /// Returns the command that an error blames by its method. That is an unanswered request, or
    /// else the latest publish. If a scope is given, only that channel is searched.
    fn find_blamed(&self, method: &str, scope: Option<Scope>) -> Option<Request> {
        if let Some(request) = self.requests.find_unanswered(scope, method) {
            return Some(request);
        }
        let last_publish = self.ledger.last_publish(scope)?;
        (last_publish.method == method).then_some(last_publish)
    }
}
