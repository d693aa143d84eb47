//! Judges one connection.

use super::credibility::Credibility;
use super::log::{Alarm, FindingLog};
use super::phrases::quote;
use super::thresholds::DROPPED_AFTER_AN_ERROR;
use super::usage::{Burst, Polls};
use super::{connection, delivery, heartbeat, settling, usage, wire};
use crate::analysis::names::text;
use crate::analysis::observation::{
    ConnectionEnd, Ended, Login, Observation, Period, Refusal, RefusalKind,
};
use crate::model::{
    Code, Connection, End, Fault, Finding, GoodbyeRule, HeartbeatVerdict, Opening, Side,
    SilenceEnd, Sink, Stamp, Trouble,
};

#[derive(Default)]
pub struct Judge {
    log: FindingLog,
    credibility: Credibility,
    /// The finding that points at the current command.
    alarm: Option<Alarm>,
    /// The finding that explains the connection's end.
    failure: Option<Code>,
    /// When the broker reported an error, if it has done no work since.
    error_reported: Option<Stamp>,
    /// Since when the broker has blocked the connection, and the reason that it gave.
    blocked: Option<(Stamp, String)>,
    /// The reason for the return whose message is still to come.
    return_reason: Option<String>,
    polls: Polls,
    short_lived_channels: Burst,
}

impl Judge {
    pub fn new(opening: &Opening) -> Self {
        Judge {
            credibility: Credibility::of(opening),
            ..Judge::default()
        }
    }

    pub fn observe(&mut self, observation: Observation<'_>) {
        let log = &mut self.log;
        match observation {
            Observation::FrameRead => self.credibility.read(),
            Observation::Unread => self.credibility.unread(),
            Observation::Fault(at, fault) => {
                if let Fault::Mismatch { .. } = fault {
                    self.failure = Some(Code::ProtocolMismatch);
                }
                wire::fault(log, at, fault);
            }

            Observation::Refusal(refusal) => self.refusal(&refusal),
            Observation::BrokerAtWork => self.error_reported = None,
            Observation::HeartbeatAgreed {
                connection,
                method,
                at,
            } => heartbeat::agreed(log, connection, method, at),
            Observation::Silence {
                connection,
                silence,
                unacked,
            } => {
                let is_missed = heartbeat::missed(log, silence, connection, unacked);
                if is_missed && matches!(silence.gap.ended_by, SilenceEnd::Fin | SilenceEnd::Reset)
                {
                    self.failure.get_or_insert(Code::HeartbeatMissed);
                }
            }
            Observation::ZeroWindow(side, period) => connection::zero_window(log, side, period),
            Observation::Blocked { reason, stamp } => {
                self.blocked.get_or_insert_with(|| (stamp, text(reason)));
                self.alarm = Some((Code::ConnectionBlocked, "publishing stops".into()));
            }
            Observation::Unblocked(until) => {
                if let Some((since, reason)) = self.blocked.take() {
                    connection::blocked(
                        log,
                        &reason,
                        Period {
                            since,
                            until,
                            ended: Ended::Yes,
                        },
                    );
                }
            }

            Observation::ChannelClosed { opened, closed } => {
                usage::channel_closed(log, &mut self.short_lived_channels, opened, closed)
            }
            Observation::OpenChannels(channels) => usage::channel_leak(log, channels),

            Observation::Stall(consumer, fullness, period) => {
                delivery::prefetch_stall(log, consumer, fullness, period)
            }
            Observation::UnlimitedPeak {
                consumer,
                unacked,
                stamp,
            } => delivery::unlimited_prefetch(log, consumer, stamp, unacked),
            // A cancellation that comes with an error is part of that error's finding.
            Observation::Cancelled(..) if self.alarm.is_some() => {}
            Observation::Cancelled(consumer, stamp) => {
                self.alarm = Some(delivery::cancelled(log, consumer, stamp))
            }
            Observation::Redelivered {
                consumer,
                message,
                deliveries,
                stamp,
            } => delivery::redelivery_loop(log, message, consumer, deliveries, stamp),
            Observation::DeadLettered(death, at) => delivery::dead_lettered(log, death, at),
            Observation::EmptyGet {
                queue,
                channel,
                stamp,
            } => self.polls.empty_get(log, queue, channel, stamp),

            Observation::ReturnReason(reason) => {
                self.return_reason = Some(quote(&reason));
                self.alarm = Some((Code::Unroutable, "no queue took it".into()));
            }
            Observation::Returned {
                message,
                published,
                at,
            } => settling::returned(log, message, self.return_reason.take(), published, at),
            Observation::PublishesRefused(refused) => {
                self.alarm = settling::refused_publish(log, refused)
            }

            Observation::Unsettled {
                message,
                channel,
                now,
                fate,
            } => settling::unsettled(log, message, channel, now, fate, self.failure),
            Observation::Uncommitted { message, now, fate } => {
                settling::uncommitted(log, message, now, fate, self.failure)
            }
            Observation::UnknownTag {
                command,
                tag,
                why,
                stamp,
            } => self.alarm = Some(settling::unknown_tag(log, command, tag, why, stamp)),
            Observation::SettlementRefused(refused) => {
                self.alarm = Some(settling::refused_settlement(log, refused))
            }

            Observation::Ended(end) => self.ended(&end),
        }
    }

    /// Takes the finding that points at the command whose effects have just been observed.
    pub fn take_alarm(&mut self) -> Option<Alarm> {
        self.alarm.take()
    }

    fn refusal(&mut self, refusal: &Refusal<'_>) {
        let denies_login = refusal.login != Login::Accepted
            && refusal.from == Side::Server
            && refusal.reason.trouble == Trouble::AccessRefused;
        let code = match refusal.kind {
            // The close that follows a refused login says nothing new.
            RefusalKind::Goodbye if self.failure == Some(Code::AuthFailed) => return,
            RefusalKind::Goodbye if denies_login => Code::AuthFailed,
            RefusalKind::Login => Code::AuthFailed,
            RefusalKind::Goodbye | RefusalKind::Report => Code::ConnectionError,
            RefusalKind::Channel => Code::ChannelError,
        };
        self.alarm = Some(connection::refused(&mut self.log, code, refusal));
        match refusal.kind {
            RefusalKind::Login | RefusalKind::Goodbye => self.failure = self.failure.or(Some(code)),
            RefusalKind::Report => self.error_reported = Some(refusal.stamp),
            RefusalKind::Channel => {}
        }
    }

    fn ended(&mut self, end: &ConnectionEnd<'_>) {
        if let Some((since, reason)) = &self.blocked {
            let period = Period {
                since: *since,
                until: end.stamp,
                ended: Ended::No,
            };
            connection::blocked(&mut self.log, reason, period);
        }
        let Some(ending) = &end.connection.ending else {
            return;
        };
        if self
            .error_reported
            .is_some_and(|error| end.stamp.since(error) <= DROPPED_AFTER_AN_ERROR)
        {
            self.failure.get_or_insert(Code::ConnectionError);
        }

        // A TCP close without a goodbye is a finding, unless another finding explains it.
        let expects_goodbye = end.connection.opening.protocol.goodbye == GoodbyeRule::Expected;
        if expects_goodbye
            && end.is_tail_read
            && ending.end != End::Closed
            && self.failure.is_none()
        {
            self.failure = Some(match end.login {
                Login::Offered(offer) if ending.by == Side::Server => {
                    connection::dropped_at_login(&mut self.log, end.connection, offer, ending)
                }
                _ => connection::abrupt(&mut self.log, end, ending),
            });
        }
    }

    /// Writes, as ongoing, the findings that have not been announced yet.
    ///
    /// `provisional` is a second judge, which has observed what would happen if the input ended now.
    /// Its findings are announced too, and then dropped with it.
    pub fn announce(
        &mut self,
        mut provisional: Judge,
        connection: &Connection,
        sink: &mut dyn Sink,
    ) {
        if self.credibility.is_doubtful() {
            return;
        }
        if let Some((since, reason)) = &self.blocked
            && !self.log.was_announced(Code::ConnectionBlocked)
        {
            let period = Period {
                since: *since,
                until: connection.last,
                ended: Ended::No,
            };
            connection::blocked(&mut provisional.log, reason, period);
        }
        if connection.is_repeat {
            self.log.keep_only(can_differ_between_legs);
            provisional.log.keep_only(can_differ_between_legs);
        }
        self.log.announce(&provisional.log, Some(connection), sink);
    }

    /// Returns whether the connection has ended as its protocol intends, with nothing wrong.
    pub fn has_ended_cleanly(&self, connection: &Connection) -> bool {
        let is_orderly = match connection.ending.as_ref().map(|ending| ending.end) {
            Some(End::Closed) => true,
            Some(End::Fin) => connection.opening.protocol.goodbye == GoodbyeRule::Optional,
            Some(End::Reset) | None => false,
        };
        is_orderly && self.failure.is_none()
    }

    pub fn heartbeat_verdict(&self, connection: &Connection) -> HeartbeatVerdict {
        let has_missed = !self.credibility.is_doubtful()
            && self.log.first_of(&[Code::HeartbeatMissed], None).is_some();
        heartbeat::verdict(connection, has_missed)
    }

    /// Hands over the connection's findings, causes first.
    pub fn conclude(
        mut self,
        connection: &Connection,
        write: impl FnMut(Option<&Connection>, &Finding),
    ) {
        if self.credibility.is_doubtful() {
            self.log.keep_only(|code| code == Code::CaptureGap);
        } else if connection.is_repeat {
            self.log.keep_only(can_differ_between_legs);
        }
        self.log.conclude(Some(connection), write);
    }
}

/// Returns whether such a finding can hold on one leg of a proxy and not on the other.
fn can_differ_between_legs(code: Code) -> bool {
    matches!(
        code,
        Code::HeartbeatMissed
            | Code::ZeroWindow
            | Code::AbruptDisconnect
            | Code::CaptureGap
            | Code::LimitReached
    )
}
