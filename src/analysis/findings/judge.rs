//! Judges one connection.

use super::credibility::Credibility;
use super::disconnect::{self, Disconnect};
use super::log::{Alarm, FindingLog};
use super::phrases::describe_reason;
use super::thresholds::DROPPED_AFTER_AN_ERROR;
use super::usage::{Polls, ShortLives};
use super::{
    connecting, connection, consumers, delivery, heartbeat, path, publishing, refusal, settling,
    usage, waiting, wire,
};
use crate::analysis::names::text;
use crate::analysis::observation::{
    Aftermath, Closed, ConnectionEnd, Ended, HangUp, Login, Observation, Period, Refusal,
    RefusalKind,
};
use crate::model::{
    Code, Connection, End, Fault, Finding, GoodbyeRule, HeartbeatVerdict, Opening, Side,
    SilenceEnd, Sink, Span, Stamp, Tags, Trouble,
};

/// The findings about a connection's end that an outage of its broker explains.
const PART_OF_AN_OUTAGE: &[Code] = &[
    Code::ConnectionError,
    Code::HandshakeUnanswered,
    Code::FrameCutShort,
];
/// Takes the place of the reason for a block that began before the capture.
const UNSEEN_ALARM: &str = "an alarm that began before the capture";

/// Turns the observations of one connection into findings.
#[derive(Default)]
pub struct Judge {
    log: FindingLog,
    credibility: Credibility,
    /// Where the protocol's tags come from. It is `None` only in a default judge.
    tags: Option<Tags>,
    /// The finding that points at the current command.
    alarm: Option<Alarm>,
    /// The finding that explains the connection's end.
    failure: Option<Code>,
    /// When the broker reported an error, if it has done no work since.
    error_reported: Option<Stamp>,
    /// An abrupt end, whose cause is weighed once its aftermath is known.
    hang_up: Option<HangUp>,
    /// The heartbeat timeout that the broker has proposed, and the packet in which it did.
    heartbeat_offer: Option<(Span, Stamp)>,
    block: Option<Block>,
    /// The alarm that blocks the connection by the broker's state, until the wire says more.
    listed_alarm: Option<String>,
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
            tags: Some(opening.protocol.tags),
            ..Judge::default()
        }
    }

    /// Returns a second judge, to observe what would happen if the input ended now.
    pub fn provisional(&self) -> Judge {
        Judge {
            tags: self.tags,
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
                if let Fault::TlsFailed(_) = fault {
                    self.failure = Some(Code::TlsHandshakeFailed);
                }
                wire::fault(log, at, fault);
            }

            Observation::Refusal(refusal) => self.refusal(&refusal),
            Observation::BrokerAtWork => self.error_reported = None,
            Observation::HeartbeatAgreed {
                connection,
                method,
                at,
            } => heartbeat::disabled(log, connection, method, self.heartbeat_offer, at),
            Observation::HeartbeatOffered(timeout, stamp) => {
                self.heartbeat_offer = Some((timeout, stamp))
            }
            Observation::Silence {
                connection,
                silence,
                unacked,
                meanwhile,
            } => {
                let is_missed = heartbeat::missed(log, silence, connection, unacked, meanwhile);
                if is_missed && matches!(silence.gap.ended_by, SilenceEnd::Fin | SilenceEnd::Reset)
                {
                    self.failure.get_or_insert(Code::HeartbeatMissed);
                }
            }
            Observation::Path(observation) => path::observe(log, observation),
            Observation::ZeroWindow(side, period) => connection::zero_window(log, side, period),
            Observation::Blocked { reason, stamp } => {
                self.listed_alarm = None;
                self.block.get_or_insert_with(|| Block {
                    since: stamp,
                    reason: text(reason),
                });
                self.alarm = Some(Alarm::new(Code::ConnectionBlocked, "publishing stops"));
            }
            Observation::Unblocked { stamp, since } => {
                let reason = self
                    .listed_alarm
                    .take()
                    .unwrap_or_else(|| UNSEEN_ALARM.into());
                let block = self
                    .block
                    .take()
                    .or(since.map(|since| Block { since, reason }));
                if let Some(block) = block {
                    block.report(log, stamp, Ended::Yes);
                }
            }
            Observation::ListedAsBlocked { alarms } => {
                let alarm = alarms.first().map_or("a resource alarm", String::as_str);
                self.listed_alarm = Some(format!("{alarm}, by the broker's state"));
            }
            Observation::Held {
                hold,
                channel,
                period,
            } => waiting::held(log, hold, channel, period),
            Observation::Waited(waited) => waiting::waited(log, waited),
            Observation::GreetingUnanswered {
                connection,
                greeting,
                now,
            } => {
                if connecting::greeting_unanswered(log, connection, greeting, now) {
                    self.failure.get_or_insert(Code::HandshakeUnanswered);
                }
            }

            Observation::ChannelClosed { opened, closed } => {
                usage::channel_churn(log, &mut self.short_lived_channels, opened, closed)
            }
            Observation::OpenChannels(channels) => usage::channel_leak(log, channels),

            Observation::Stall(consumer, fullness, period) => {
                delivery::prefetch_stall(log, consumer, fullness, period);
            }
            Observation::Idle(idle) => consumers::idle(log, idle),
            Observation::Starved(starvation) => consumers::starved(log, starvation),
            Observation::Comeback(comeback) => consumers::not_restored(log, comeback),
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
            Observation::PublishDiscarded { route, closed, at } => {
                let cause = match closed {
                    Closed::Channel => Code::ChannelError,
                    Closed::Connection => self.failure.unwrap_or(Code::AbruptDisconnect),
                };
                publishing::lost(log, route, closed, cause, at)
            }
            Observation::PublishesRefused(refused) => {
                self.alarm = publishing::refused(log, refused)
            }

            Observation::Unsettled {
                message,
                channel,
                now,
                fate,
            } => {
                let tags = self.tags.unwrap_or(Tags::NumberedByUs);
                settling::unsettled(log, message, channel, now, fate, self.failure, tags)
            }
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
        let denies_login = matches!(refusal.login, Login::NotSeen | Login::Offered(_))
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
        heartbeat::disabled_before_the_capture(&mut self.log, end.connection);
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
        let Some(hang_up) = end
            .hang_up
            .filter(|_| expects_goodbye && self.failure.is_none())
        else {
            return;
        };
        match (hang_up.login, ending.by) {
            // A health check leaves before it logs in.
            (Login::NotSeen, Side::Client) if !self.log.has_errors() => {}
            (Login::Offered(offer), Side::Server) => {
                disconnect::dropped_at_login(&mut self.log, end.connection, offer, ending);
                self.failure = Some(Code::AuthFailed);
            }
            _ => {
                self.hang_up = Some(hang_up);
                self.failure = Some(Code::AbruptDisconnect);
            }
        }
    }

    /// Called when all of the connection has been observed.
    pub fn finish(&mut self) {
        if let Some((reason, period)) = self.listed_block(&self.log) {
            connection::blocked(&mut self.log, &reason, period);
        }
    }

    /// Returns the block that the broker's state lists, if a wait in this log bears it out. The
    /// state alone may be out of date.
    fn listed_block(&self, log: &FindingLog) -> Option<(String, Period)> {
        let reason = self.listed_alarm.clone()?;
        let wait =
            log.first_unfinished(&[Code::Unconfirmed, Code::ZeroWindow, Code::RequestUnanswered])?;
        let since = wait.evidence.first()?.stamp;
        let until = Stamp {
            time: since.time + wait.tally.longest,
            ..since
        };
        Some((
            reason,
            Period {
                since,
                until,
                ended: Ended::No,
            },
        ))
    }

    pub fn has_found(&self, code: Code) -> bool {
        self.log.has(code)
    }

    /// Returns whether the cause of the connection's end depends on what happens after it.
    pub fn awaits_aftermath(&self) -> bool {
        self.hang_up.is_some()
            || self
                .failure
                .is_some_and(|code| PART_OF_AN_OUTAGE.contains(&code))
    }

    /// Gives a `provisional` judge the abrupt end, with the aftermath so far.
    pub fn explain_end_to(
        &self,
        provisional: &mut Judge,
        connection: &Connection,
        aftermath: Aftermath,
    ) {
        if let Some(disconnect) = self.disconnect(connection, aftermath) {
            disconnect.fire(&mut provisional.log);
        }
    }

    fn disconnect<'c>(
        &self,
        connection: &'c Connection,
        aftermath: Aftermath,
    ) -> Option<Disconnect<'c>> {
        Some(Disconnect {
            connection,
            ending: connection.ending.as_ref()?,
            hang_up: self.hang_up?,
            aftermath,
            earlier_finding: disconnect::earlier_finding(&self.log),
        })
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
        if let Some((reason, period)) = self.listed_block(&provisional.log) {
            connection::blocked(&mut provisional.log, &reason, period);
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
        aftermath: Aftermath,
        write: impl FnMut(Option<&Connection>, &Finding),
    ) {
        if let Some(disconnect) = self.disconnect(connection, aftermath) {
            disconnect.fire(&mut self.log);
        }
        if aftermath.outage.as_ref().is_some_and(connecting::is_down) {
            self.log.put_down_to(PART_OF_AN_OUTAGE, Code::BrokerDown);
        }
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
            | Code::PeerUnreachable
            | Code::PacketLoss
            | Code::NagleDelay
            | Code::AbruptDisconnect
            | Code::CaptureGap
            | Code::LimitReached
    )
}
