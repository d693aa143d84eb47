//! What commands do to the connection as a whole: logins, tuning, refusals and goodbyes.

use std::rc::Rc;

use super::ending::suspect_blocked;
use super::{Login, Tracker};
use crate::analysis::findings::{self, At, Ended, Refusal};
use crate::analysis::text;
use crate::analysis::vhost::Vhost;
use crate::limits;
use crate::model::*;

#[derive(PartialEq)]
pub enum Concerns {
    Connection,
    Ledger,
}

impl Tracker {
    /// Applies what concerns the connection as a whole.
    pub(super) fn effect(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        effect: &Effect<'_>,
        request: Option<Request>,
    ) -> Concerns {
        let connection = &mut self.connection;
        match *effect {
            Effect::Introduced {
                properties,
                product,
                version,
            } => {
                let peer = &mut connection.peers[from];
                peer.product = product.map(|product| {
                    [Some(product), version]
                        .into_iter()
                        .flatten()
                        .map(text)
                        .collect::<Vec<_>>()
                        .join(" ")
                });
                peer.properties = (command.wire.size() <= limits::PEER_PROPERTIES)
                    .then(|| Rc::new(Table::copy_of(properties)));
            }
            Effect::Named(name) => drop(
                connection.peers[from]
                    .name
                    .get_or_insert_with(|| text(name)),
            ),
            Effect::LoginOffered { user } => {
                connection.user = user.map(text).or(connection.user.take());
                self.login = Login::Offered(stamp);
            }
            Effect::LoginAccepted | Effect::Established => self.login = Login::Accepted,
            Effect::LoginRefused(reason) => {
                self.refusal(Code::AuthFailed, from, stamp, command, reason, request);
                self.failure.get_or_insert(Code::AuthFailed);
            }
            Effect::VirtualHost(vhost) => {
                (connection.vhost, self.ledger.vhost) = (Some(text(vhost)), Vhost::named(vhost))
            }
            Effect::FrameMax(frame_max) => connection.frame_max = Some(frame_max),
            Effect::HeartbeatDeferred(delay) => self.liveness.defer(stamp.time + delay),
            Effect::HeartbeatAgreed { side, timeout } => {
                (
                    connection.peers[side].timeout,
                    connection.peers[side].timeout_assumed,
                ) = (Some(timeout), false);
                if connection
                    .peers
                    .0
                    .iter()
                    .all(|peer| peer.timeout == Some(Span::ZERO) && !peer.timeout_assumed)
                {
                    findings::heartbeat::disabled(
                        &mut self.log,
                        command.method,
                        At::side(from, stamp),
                    );
                }
            }
            Effect::Goodbye(reason) => self.goodbye(from, stamp, command, reason),
            Effect::ErrorReported(reason) => {
                self.refusal(Code::ConnectionError, from, stamp, command, reason, request);
                self.error_reported = Some(stamp);
            }
            Effect::Blocked { reason } => {
                self.blocked.get_or_insert_with(|| (stamp, text(reason)));
                self.liveness.set_blocked(true, stamp);
                self.result.alarm = Some((Code::ConnectionBlocked, "publishing stops".into()));
            }
            Effect::Unblocked => {
                suspect_blocked(&self.blocked.take(), stamp, Ended::Yes, &mut self.log);
                self.liveness.set_blocked(false, stamp);
            }
            Effect::Refused(reason) => {
                self.refusal(Code::ChannelError, from, stamp, command, reason, request)
            }
            Effect::Returned(reason) => {
                self.returned = Some(findings::quote(&reason));
                self.result.alarm = Some((Code::Unroutable, "no queue took it".into()));
            }
            Effect::EmptyGet { queue } => {
                self.polls
                    .empty_get(&mut self.log, queue, command.channel, stamp)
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

    fn goodbye(
        &mut self,
        from: Side,
        stamp: Stamp,
        command: &Command<'_>,
        reason: Option<Reason<'_>>,
    ) {
        self.liveness.goodbye(from);
        let error = reason.filter(|reason| reason.trouble != Trouble::None);
        if let Some(reason) = error.filter(|_| self.failure != Some(Code::AuthFailed)) {
            let at_login = self.login != Login::Accepted
                && from == Side::Server
                && reason.trouble == Trouble::AccessRefused;
            let code = if at_login {
                Code::AuthFailed
            } else {
                Code::ConnectionError
            };
            self.refusal(code, from, stamp, command, reason, None);
            self.failure.get_or_insert(code);
            self.ledger.is_closed_by_error |= from == Side::Server;
        }
        let earlier = self
            .connection
            .ending
            .as_ref()
            .filter(|ending| ending.end == End::Closed);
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
            self.requests.unanswered(scope, method).or_else(|| {
                self.ledger
                    .last_publish(scope)
                    .filter(|it| it.method == method)
            })
        };
        let offer = if let Login::Offered(stamp) = self.login {
            Some(stamp)
        } else {
            None
        };
        let refusal = Refusal {
            code,
            from,
            stamp,
            command,
            reason,
            request: request.or_else(|| blamed(reason.culprit?)),
            offer,
        };
        self.result.alarm = Some(findings::connection::refused(
            &mut self.log,
            &refusal,
            &self.connection,
        ));
    }
}
