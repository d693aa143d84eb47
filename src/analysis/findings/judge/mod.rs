//! Judges one connection. This file passes each observation to its finding.

mod conclusion;

use super::alarm::Alarm;
use super::credibility::Credibility;
use super::log::FindingLog;
use super::phrases::describe_reason;
use super::thresholds::CROSSING_PUBLISHES;
use super::usage::{Polls, ShortLives};
use super::wording::Vantage;
use super::{
    backpressure, connecting, consumers, heartbeat, path, prefetch, publishing, redelivery,
    refusal, settling, takeover, usage, waiting, wire,
};
use crate::analysis::names::text;
use crate::analysis::observation::{
    Closed, Ended, HangUp, Login, Observation, Period, Proof, Refusal, RefusalKind, UnusedTls,
};
use crate::model::{Code, Fault, Opening, Protocol, Side, SilenceEnd, Span, Stamp, Trouble};

/// Takes the place of the reason for a block that began before the capture.
const UNSEEN_BLOCK_REASON: &str = "an alarm that began before the capture";

/// Turns the observations of one connection into findings.
#[derive(Default)]
pub struct Judge {
    log: FindingLog,
    credibility: Credibility,
    /// The connection's protocol. It is `None` only in a judge that `Default` has made.
    protocol: Option<&'static Protocol>,
    vantage: Vantage,
    /// The mark that a finding has left for the current command, until it is taken.
    alarm: Option<Alarm>,
    /// The finding that explains the connection's end.
    failure: Option<Code>,
    unused_tls: Option<UnusedTls>,
    /// When the broker reported an error, if it has done no work since.
    error_reported: Option<Stamp>,
    /// A TCP close with no goodbye. Its cause is chosen later, once it is known what happened to
    /// the broker's other connections.
    hang_up: Option<Box<HangUp>>,
    /// The heartbeat timeout that the broker has proposed, and the packet in which it did.
    heartbeat_offer: Option<(Span, Stamp)>,
    block: Option<Box<Block>>,
    /// The resource alarm for which the broker's state lists the connection as blocked. It is
    /// dropped once the capture shows a block or its end.
    listed_block_reason: Option<String>,
    /// The reason for the return whose message is still to come.
    return_reason: Option<String>,
    polls: Option<Box<Polls>>,
    short_lived_channels: Option<Box<ShortLives>>,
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
        backpressure::blocked(log, &self.reason, period);
    }
}

impl Judge {
    pub fn new(opening: &Opening) -> Self {
        Judge {
            credibility: Credibility::of(opening),
            protocol: Some(opening.protocol),
            vantage: Vantage::of(opening),
            ..Judge::default()
        }
    }

    /// Returns a second judge, to observe what would happen if the input ended now.
    pub fn provisional(&self) -> Judge {
        Judge {
            protocol: self.protocol,
            vantage: self.vantage,
            ..Judge::default()
        }
    }

    /// Notes that a command or a heartbeat was decoded.
    pub fn note_frame(&mut self) {
        self.credibility.note_frame();
    }

    /// Notes a command from the broker that shows it to be serving the connection.
    pub fn note_broker_at_work(&mut self) {
        self.error_reported = None;
    }

    /// Passes an observation to the finding that it may fire.
    #[cold]
    pub fn observe(&mut self, observation: Observation<'_>) {
        let log = &mut self.log;
        let protocol = self.protocol.unwrap_or(Protocol::UNRECOGNISED);
        match observation {
            Observation::Unread => self.credibility.note_unread_bytes(),
            Observation::Fault(at, fault) => {
                match fault {
                    Fault::Mismatch { .. } => self.failure = Some(Code::ProtocolMismatch),
                    Fault::TlsFailed(_) => self.failure = Some(Code::TlsHandshakeFailed),
                    Fault::TlsUnused => self.unused_tls = Some(UnusedTls::Unexplained),
                    Fault::TlsHealthCheck => self.unused_tls = Some(UnusedTls::HealthCheck),
                    Fault::UpgradeRefused { .. } => self.failure = Some(Code::UpgradeRefused),
                    Fault::Unacceptable(_) => {
                        self.failure.get_or_insert(Code::ConnectionError);
                    }
                    _ => {}
                }
                wire::fault(log, at, fault);
            }

            Observation::Refusal(refusal) => self.refusal(&refusal),
            Observation::TakenOver(takeover) => {
                let alarm = takeover::taken_over(log, &takeover);
                self.alarm = (takeover.proof == Proof::Stated).then_some(alarm);
                self.failure = Some(Code::SessionTakenOver);
            }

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
            Observation::ZeroWindow(side, period) => {
                backpressure::zero_window(log, side, period, self.vantage)
            }
            Observation::Blocked { reason, stamp } => {
                self.listed_block_reason = None;
                self.block.get_or_insert_with(|| {
                    Box::new(Block {
                        since: stamp,
                        reason: text(reason),
                    })
                });
                self.alarm = Some(Alarm::new(Code::ConnectionBlocked, "publishing stops"));
            }
            Observation::Unblocked { stamp, since } => {
                let reason = self
                    .listed_block_reason
                    .take()
                    .unwrap_or_else(|| UNSEEN_BLOCK_REASON.into());
                let block = self
                    .block
                    .take()
                    .or(since.map(|since| Box::new(Block { since, reason })));
                if let Some(block) = block {
                    block.report(log, stamp, Ended::Yes);
                }
            }
            Observation::ListedAsBlocked { alarms } => {
                let alarm = alarms.first().map_or("a resource alarm", String::as_str);
                self.listed_block_reason = Some(format!("{alarm}, by the broker's state"));
            }
            Observation::Held {
                hold,
                channel,
                period,
            } => waiting::held(log, hold, channel, period),
            Observation::Waited(waited) => waiting::waited(log, waited),
            Observation::DeliveryUnfinished(request, period) => {
                waiting::delivery_unfinished(log, request, period)
            }
            Observation::GreetingUnanswered {
                connection,
                greeting,
                now,
            } => {
                if connecting::greeting_unanswered(log, connection, greeting, now) {
                    self.failure.get_or_insert(Code::HandshakeUnanswered);
                }
            }

            Observation::ChannelClosed { opened, closed } => usage::channel_churn(
                log,
                self.short_lived_channels.get_or_insert_default(),
                opened,
                closed,
            ),
            Observation::OpenChannels(channels) => usage::channel_leak(log, channels),

            Observation::Stall(consumer, fullness, period) => {
                prefetch::prefetch_stall(log, consumer, fullness, period, protocol.terms);
            }
            Observation::Idle(idle) => consumers::idle(log, idle, protocol.terms),
            Observation::Starved(starvation) => prefetch::starved(log, starvation, protocol.terms),
            Observation::Comeback(comeback) => consumers::not_restored(log, comeback),
            Observation::UnlimitedPeak {
                consumer,
                unacked,
                stamp,
            } => prefetch::unlimited_prefetch(log, consumer, stamp, unacked),
            // A cancellation that comes with an error is part of that error's finding.
            Observation::Cancelled(..) if self.alarm.is_some() => {}
            Observation::Cancelled(consumer, stamp) => {
                self.alarm = Some(consumers::cancelled(log, consumer, stamp))
            }
            Observation::Redelivered {
                consumer,
                message,
                deliveries,
                stamp,
            } => redelivery::redelivery_loop(log, message, consumer, deliveries, stamp),
            Observation::DeadLettered(death, at) => redelivery::dead_lettered(log, death, at),
            Observation::EmptyGet {
                queue,
                channel,
                stamp,
            } => self
                .polls
                .get_or_insert_default()
                .empty_get(log, queue, channel, stamp),

            Observation::ReturnReason(reason) => {
                self.return_reason = Some(describe_reason(&reason));
                self.alarm = Some(Alarm::new(Code::Unroutable, "no queue took it"));
            }
            Observation::Returned {
                message,
                published,
                at,
            } => publishing::returned(log, message, self.return_reason.take(), published, at),
            Observation::PublishDiscarded {
                route,
                closed,
                may_have_confirms,
                at,
            } => {
                let cause = match closed {
                    Closed::Channel => Code::ChannelError,
                    Closed::Connection => self.failure.unwrap_or(Code::AbruptDisconnect),
                };
                let finding = publishing::lost(log, route, closed, cause, at);
                // A few publishes may have been on their way when the broker closed. A client that
                // uses confirms will notice that those are missing.
                finding.is_tentative =
                    may_have_confirms && finding.tally.count < CROSSING_PUBLISHES;
            }
            Observation::PublishesRefused(refused) => {
                self.alarm = publishing::refused(log, refused)
            }

            Observation::Unsettled {
                message,
                channel,
                now,
                fate,
            } => settling::unsettled(log, message, channel, now, fate, self.failure, protocol),
            Observation::Uncommitted { message, now, fate } => {
                settling::uncommitted(log, message, now, fate, self.failure, protocol.terms)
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

    /// Takes the mark that a finding has left for the command whose effects have just been
    /// observed.
    pub fn take_alarm(&mut self) -> Option<Alarm> {
        self.alarm.take()
    }

    /// Chooses the code for a refusal, and notes whether it explains the connection's end.
    fn refusal(&mut self, refusal: &Refusal<'_>) {
        let denies_login = matches!(refusal.login, Login::NotSeen | Login::Offered(_))
            && refusal.from == Side::Server
            && refusal.reason.trouble == Trouble::AccessRefused;
        let code = match refusal.kind {
            // The close that follows a refused login or a takeover says nothing new.
            RefusalKind::Goodbye
                if matches!(
                    self.failure,
                    Some(Code::AuthFailed | Code::SessionTakenOver)
                ) =>
            {
                return;
            }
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
}
