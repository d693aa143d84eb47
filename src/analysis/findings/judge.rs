//! Judges one connection.

use super::credibility::Credibility;
use super::log::{Alarm, FindingLog};
use super::phrases::describe_reason;
use super::thresholds::DROPPED_AFTER_AN_ERROR;
use super::usage::{Polls, ShortLives};
use super::{connection, delivery, heartbeat, path, publishing, refusal, settling, usage, wire};
use crate::analysis::names::text;
use crate::analysis::observation::{
    ConnectionEnd, Ended, Login, Observation, Period, Refusal, RefusalKind,
};
use crate::model::{
    Code, Connection, End, Fault, Finding, GoodbyeRule, HeartbeatVerdict, Opening, Side,
    SilenceEnd, Sink, Stamp, Trouble,
};

/// Turns the observations of one connection into findings.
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
    block: Option<Block>,
    /// The reason for the return whose message is still to come.
    return_reason: Option<String>,
    polls: Polls,
    short_lived_channels: ShortLives,
}

/// The broker has blocked the connection, and has not unblocked it yet.
struct Block {
    since: Stamp,
    reason: String,
}

impl Block {
    fn report(&self, log: &mut FindingLog, until: Stamp, ended: Ended) {
        let period = Period {
            since: self.since,
            until,
            ended,
        };
        connection::blocked(log, &self.reason, period);
    }
}

impl Judge {
    pub fn new(opening: &Opening) -> Self {
        Judge {
            credibility: Credibility::of(opening),
            ..Judge::default()
        }
    }

    /// Passes an observation to the finding that it may fire.
    pub fn observe(&mut self, observation: Observation<'_>) {
        let log = &mut self.log;
        match observation {
            Observation::FrameRead => self.credibility.note_frame(),
            Observation::Unread => self.credibility.note_unread_bytes(),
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
            } => heartbeat::disabled(log, connection, method, at),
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
            Observation::Path(observation) => path::observe(log, observation),
            Observation::ZeroWindow(side, period) => connection::zero_window(log, side, period),
            Observation::Blocked { reason, stamp } => {
                self.block.get_or_insert_with(|| Block {
                    since: stamp,
                    reason: text(reason),
                });
                self.alarm = Some(Alarm::new(Code::ConnectionBlocked, "publishing stops"));
            }
            Observation::Unblocked(until) => {
                if let Some(block) = self.block.take() {
                    block.report(log, until, Ended::Yes);
                }
            }

            Observation::ChannelClosed { opened, closed } => {
                usage::channel_churn(log, &mut self.short_lived_channels, opened, closed)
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
                self.return_reason = Some(describe_reason(&reason));
                self.alarm = Some(Alarm::new(Code::Unroutable, "no queue took it"));
            }
            Observation::Returned {
                message,
                published,
                at,
            } => publishing::returned(log, message, self.return_reason.take(), published, at),
            Observation::PublishesRefused(refused) => {
                self.alarm = publishing::refused(log, refused)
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

    /// Chooses the code for a refusal, and notes whether it explains the connection's end.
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
        self.alarm = Some(refusal::refused(&mut self.log, code, refusal));
        match refusal.kind {
            RefusalKind::Login | RefusalKind::Goodbye => self.failure = self.failure.or(Some(code)),
            RefusalKind::Report => self.error_reported = Some(refusal.stamp),
            RefusalKind::Channel => {}
        }
    }

    /// Judges how the connection has ended, or what still held when the input ended.
    fn ended(&mut self, end: &ConnectionEnd<'_>) {
        if let Some(block) = &self.block {
            block.report(&mut self.log, end.stamp, Ended::No);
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
            if let Login::Offered(offer) = end.login
                && ending.by == Side::Server
            {
                connection::dropped_at_login(&mut self.log, end.connection, offer, ending);
                self.failure = Some(Code::AuthFailed);
            } else {
                connection::abrupt_disconnect(&mut self.log, end, ending);
                self.failure = Some(Code::AbruptDisconnect);
            }
        }
    }

    /// Writes, as ongoing, the findings that have not been announced yet.
    ///
    /// `provisional` is a second judge, which has observed what would happen if the input ended
    /// now. Its findings are announced too, and then dropped with it.
    pub fn announce(
        &mut self,
        mut provisional: Judge,
        connection: &Connection,
        sink: &mut dyn Sink,
    ) {
        if self.credibility.is_doubtful() {
            return;
        }
        if let Some(block) = &self.block
            && !self.log.was_announced(Code::ConnectionBlocked)
        {
            block.report(&mut provisional.log, connection.last, Ended::No);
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
        heartbeat::verdict(&self.log, connection, self.credibility)
    }

    /// Passes the final findings to `write`, with causes ahead of their consequences.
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
