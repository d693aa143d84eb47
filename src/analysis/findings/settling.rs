//! Findings about messages that were settled wrongly, late or not at all.

use super::advice::explain;
use super::alarm::Alarm;
use super::log::FindingLog;
use super::phrases::{describe_reason, from_queue, on_channel};
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Awaited, BadTag, Ended, Fate, RefusedSettlement};
use crate::model::{Code, Command, Protocol, Side, Situation, Stamp, Tags, Terms, View};

/// A finding about unsettled messages cites the packets of this many of them.
const MESSAGES_CITED: u64 = 3;

/// Returns the words that follow "when the" in a sentence about a message with this fate, or `None`
/// if its channel was still open.
fn describe_closing(fate: Fate, terms: &Terms) -> Option<&'static str> {
    match fate {
        Fate::ChannelClosed | Fate::ChannelFailed => Some(terms.channel_closed),
        Fate::ConnectionEnded => Some("connection ended"),
        Fate::StillWaiting | Fate::SettledLate => None,
    }
}

/// Returns the finding that explains why the message's channel or connection has closed.
/// `failure` is the finding that explains the connection's end.
fn cause_of_closing(fate: Fate, failure: Option<Code>) -> Option<Code> {
    match fate {
        Fate::ChannelFailed => Some(Code::ChannelError),
        Fate::ConnectionEnded => failure,
        Fate::ChannelClosed | Fate::StillWaiting | Fate::SettledLate => None,
    }
}

/// Fires `unacked` for a delivery, or `unconfirmed` for a publish, when it has waited too long or
/// its channel or connection has ended first. `failure` is the finding that explains the
/// connection's end.
pub fn unsettled(
    log: &mut FindingLog,
    message: Awaited<'_>,
    channel: Option<u16>,
    now: Stamp,
    fate: Fate,
    failure: Option<Code>,
    protocol: &Protocol,
) {
    let is_delivery = message.consumer.is_some();
    let closing = describe_closing(fate, protocol.terms);
    // The finding that is named as a last resort may be fired later. If it never is, the link to it
    // is left out.
    let earlier_finding = if closing.is_some() {
        cause_of_closing(fate, failure)
    } else if is_delivery {
        log.first_found(&[Code::ConsumerStalled, Code::PeerUnreachable], None)
            .or(Some(Code::PrefetchStall))
    } else {
        log.first_found(
            &[
                Code::ConnectionBlocked,
                Code::HeartbeatMissed,
                Code::PeerUnreachable,
                Code::RequestUnanswered,
            ],
            None,
        )
        .or(Some(Code::ConnectionBlocked))
    };
    if is_delivery && earlier_finding == Some(Code::HeartbeatMissed) {
        // That finding already names the delivery.
        return;
    }

    let (code, settler, verb) = if is_delivery {
        (Code::Unacked, Side::Client, "delivered")
    } else {
        (Code::Unconfirmed, Side::Server, "published")
    };
    let queue = message.queue();
    let prepare_wording = || {
        let source = from_queue(queue);
        let age = now.since(message.sent);
        // A timeout is about one delivery, so the finding for a failed channel names the first.
        let first =
            (is_delivery && protocol.tags == Tags::OnTheWire && fate == Fate::ChannelFailed)
                .then_some(message.tag);
        move |tally: &Tally| {
            let mut wording = word_unsettled(tally, code, &source, closing);
            if let Some(tag) = first {
                let subject = if tally.count == 1 { "It" } else { "The oldest" };
                wording.summary += &format!(" {subject} is tag {tag}, delivered {age} earlier.");
            }
            wording
        }
    };
    let ended = if fate == Fate::SettledLate {
        Ended::Yes
    } else {
        Ended::No
    };
    let at = At::channel(settler, channel, now);
    let finding = log.find_or_open(code, (queue, closing), at, prepare_wording);
    finding
        .count_one()
        .follows_from(earlier_finding)
        .record_duration(now.since(message.sent), ended);

    if finding.tally.count <= MESSAGES_CITED {
        finding.add_evidence(
            message.sent,
            format_args!("message {} is {verb}{}", message.id.0, on_channel(channel)),
        );
        if let Some(closing) = closing {
            finding.add_evidence(now, format_args!("the {closing}"));
        } else if fate == Fate::SettledLate {
            finding.add_evidence(now, "it is settled");
        }
    }
}

/// Returns the wording of an `unacked` or `unconfirmed` finding. `source` names the queue of the
/// deliveries, and `closing` comes from [`describe_closing`].
fn word_unsettled(tally: &Tally, code: Code, source: &str, closing: Option<&str>) -> Wording {
    let (messages, state) = if code == Code::Unacked {
        (
            tally.counted("delivery", "deliveries") + source,
            "unacknowledged",
        )
    } else {
        (tally.counted("publish", "publishes"), "unconfirmed")
    };
    let was = if tally.count == 1 { "was" } else { "were" };
    let up_to = tally.up_to();
    let longest = tally.longest;
    let summary = match closing {
        Some(closing) => format!("{messages} {was} still {state} when the {closing}."),
        None if tally.is_unfinished => {
            format!("{messages} {was} still {state} after {up_to}{longest}.")
        }
        None => format!("{messages} stayed {state} for {up_to}{longest}."),
    };

    let (cause, advice) = match (code, closing) {
        (Code::Unacked, Some(_)) => (
            "The broker will deliver them again, so any work already done on them is repeated.",
            "On shutdown, cancel the consumer and settle what it holds before closing. Make handlers idempotent.",
        ),
        (Code::Unacked, None) => (
            "The handler is slow or stuck, or some path through it neither acks nor rejects.",
            "Settle every delivery on every path, errors included. Lower the prefetch if they only wait their turn.",
        ),
        (_, Some(_)) => (
            "The publisher cannot know whether the broker took them.",
            "Wait for outstanding confirms before closing, and publish unconfirmed messages again after a failure.",
        ),
        (_, None) => (
            "The broker is blocked, or a queue is slow to write or replicate.",
            "Check the broker's alarms and disks, and whether the target queue has a leader.",
        ),
    };
    let situation = closing.map(|_| match code {
        Code::Unacked => Situation::UnackedAtEnd,
        _ => Situation::UnconfirmedAtEnd,
    });
    Wording::new(summary, cause, advice, Some(View::Journeys)).about(situation)
}

/// Fires `unacked` when a delivery was settled in a transaction, and the commit is overdue or can
/// no longer come. `failure` is the finding that explains the connection's end.
pub fn uncommitted(
    log: &mut FindingLog,
    message: Awaited<'_>,
    now: Stamp,
    fate: Fate,
    failure: Option<Code>,
    terms: &Terms,
) {
    let queue = message.queue();
    let channel = message.consumer.and_then(|consumer| consumer.channel);
    let closing = describe_closing(fate, terms);
    let prepare_wording = || {
        let source = from_queue(queue);
        move |tally: &Tally| {
            let when = match closing {
                Some(closing) => format!("when the {closing}"),
                None => format!("after {}", tally.longest),
            };
            Wording::new(
                format!(
                    "The transaction that settles {}{source} had not been committed {when}.",
                    tally.counted("delivery", "deliveries")
                ),
                "An ack in a transaction counts only at the commit. Without one, the broker will deliver the message again.",
                "Commit after the acks, or consume without a transaction.",
                Some(View::Timeline),
            )
        }
    };
    let finding = log.find_or_open(
        Code::Unacked,
        (queue, closing, "uncommitted"),
        At::channel(Side::Client, channel, now),
        prepare_wording,
    );
    finding
        .count_one()
        .follows_from(cause_of_closing(fate, failure).or(Some(Code::PrefetchStall)))
        .record_duration(now.since(message.sent), Ended::No);
    if finding.tally.count <= MESSAGES_CITED {
        finding.add_evidence(
            message.sent,
            format_args!(
                "message {} is delivered{}",
                message.id.0,
                on_channel(channel)
            ),
        );
        if let Some(closing) = closing {
            finding.add_evidence(now, format_args!("the {closing}"));
        }
    }
}

/// Fires `settlement-refused` when the broker overrules the outcome that the client has proposed
/// for a delivery.
pub fn refused_settlement(log: &mut FindingLog, refused: RefusedSettlement<'_>) -> Alarm {
    let RefusedSettlement {
        message,
        outcome,
        proposed,
        reason,
        stamp,
    } = refused;
    let channel = proposed.and_then(|proposed| proposed.channel);
    let queue = message.queue();
    let prepare_wording = || {
        let source = from_queue(queue);
        let reason_text = describe_reason(&reason);
        let (cause, advice) = explain(reason.trouble);
        move |tally: &Tally| {
            let summary = format!(
                "The broker refused to settle {}{source}: {reason_text}",
                tally.counted("delivery", "deliveries")
            );
            Wording::new(summary, cause, advice, Some(View::Timeline))
        }
    };
    let finding = log.find_or_open(
        Code::SettlementRefused,
        (queue, reason.condition),
        At::channel(Side::Server, channel, stamp),
        prepare_wording,
    );
    finding.count_one();
    if finding.tally.count == 1 {
        finding
            .add_evidence(
                message.sent,
                format_args!("message {} is delivered", message.id.0),
            )
            .add_evidence(
                proposed.map(|proposed| proposed.stamp),
                format_args!("the client sends its {outcome}"),
            )
            .add_evidence(stamp, "the broker refuses it");
    }
    Alarm::new(
        Code::SettlementRefused,
        format!("the broker refused the {outcome}"),
    )
}

/// Fires `unknown-delivery-tag` when the client settles a tag that is known not to be outstanding.
pub fn unknown_tag(
    log: &mut FindingLog,
    command: &Command<'_>,
    tag: u64,
    why: BadTag,
    stamp: Stamp,
) -> Alarm {
    let (problem, cause, advice) = explain_bad_tag(why);
    let method = command.method;
    let place = on_channel(command.channel);
    let summary = format!(
        "The {method} in packet {} names tag {tag}{place}, which {problem}",
        stamp.packet
    );
    let wording = move |tally: &Tally| {
        let summary = format!("{summary}{}.", tally.times_if_repeated());
        Wording::new(summary, cause, advice, Some(View::Timeline))
    };
    let key = (cause, command.channel);
    let at = At::channel(Side::Client, command.channel, stamp);
    let finding = log.find_or_open(Code::UnknownDeliveryTag, key, at, || wording);

    match why {
        BadTag::Settled(first) => {
            finding.add_evidence(first, format_args!("tag {tag} is settled"));
        }
        BadTag::Elsewhere { channel, delivered } => {
            finding.add_evidence(
                delivered,
                format_args!("tag {tag} is delivered on channel {channel}"),
            );
        }
        BadTag::NoAckOwed(delivered) => {
            finding.add_evidence(delivered, format_args!("tag {tag} is delivered"));
        }
        BadTag::NoLongerOutstanding | BadTag::NeverDelivered => {}
    }
    finding
        .count_one()
        .add_evidence(stamp, format_args!("{method} for tag {tag}{place}"));
    Alarm::new(Code::UnknownDeliveryTag, format!("tag {tag} {problem}"))
}

/// Returns what is wrong with the tag, in words that follow "which", then the cause and the advice.
fn explain_bad_tag(why: BadTag) -> (String, &'static str, &'static str) {
    let settle_once = "Settle each delivery exactly once. An ack with multiple covers all earlier tags, and a framework may already ack for you.";
    let use_own_channel = "Ack on the channel that made the delivery, and drop the tags of a channel that has closed or reconnected.";
    match why {
        BadTag::Settled(first) => (
            format!("was already settled in packet {}", first.packet),
            "The same delivery is settled twice.",
            settle_once,
        ),
        BadTag::Elsewhere { channel, .. } => (
            format!("belongs to channel {channel}"),
            "Each channel numbers its own deliveries.",
            use_own_channel,
        ),
        BadTag::NoAckOwed(_) => (
            "went to a consumer in no-ack mode".into(),
            "The broker settled it on delivery.",
            "Turn automatic acknowledgement off, or stop acking.",
        ),
        BadTag::NoLongerOutstanding => (
            "is no longer outstanding".into(),
            "It was settled earlier, or a recover gave it back.",
            settle_once,
        ),
        BadTag::NeverDelivered => (
            "was never delivered there".into(),
            "It may be from an earlier channel or connection.",
            use_own_channel,
        ),
    }
}
