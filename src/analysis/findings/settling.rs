//! Messages that were refused, settled wrongly or not at all.

use super::advice::explain;
use super::log::{Alarm, FindingLog, Tally, words};
use super::phrases::{destination, named, on_channel, quote};
use crate::analysis::observation::{
    At, Awaited, BadTag, Ended, Fate, RefusedPublishes, RefusedSettlement,
};
use crate::model::*;

/// Returns the finding that closed the message's channel or connection, and words for that close.
/// `failure` is the finding that explains the connection's end.
fn closing(fate: Fate, failure: Option<Code>) -> (Option<Code>, Option<&'static str>) {
    match fate {
        Fate::ChannelClosed => (None, Some("channel closed")),
        Fate::ChannelFailed => (Some(Code::ChannelError), Some("channel closed")),
        Fate::ConnectionEnded => (failure, Some("connection ended")),
        Fate::StillWaiting | Fate::SettledLate => (None, None),
    }
}

pub fn unsettled(
    log: &mut FindingLog,
    message: Awaited<'_>,
    channel: Option<u16>,
    now: Stamp,
    fate: Fate,
    failure: Option<Code>,
) {
    let is_delivery = message.consumer.is_some();
    let (earlier, when) = match closing(fate, failure) {
        // That finding already names the delivery.
        (Some(Code::HeartbeatMissed), _) if is_delivery => return,
        (_, None) if is_delivery => (Some(Code::PrefetchStall), None),
        (_, None) => (Some(Code::ConnectionBlocked), None),
        closed => closed,
    };
    let queue = message.queue();
    let (code, settler) = if message.consumer.is_some() {
        (Code::Unacked, Side::Client)
    } else {
        (Code::Unconfirmed, Side::Server)
    };
    let wording = || {
        let source = from_queue(queue);
        move |tally: &Tally| {
            let (what, state) = match code {
                Code::Unacked => (
                    tally.of("delivery", "deliveries") + &source,
                    "unacknowledged",
                ),
                _ => (tally.of("publish", "publishes"), "unconfirmed"),
            };
            let (was, longest) = (if tally.count == 1 { "was" } else { "were" }, tally.longest);
            let summary = match when {
                Some(when) => format!("{what} {was} still {state} when the {when}."),
                None if tally.unfinished => format!(
                    "{what} {was} still {state} after {}{longest}.",
                    if tally.count > 1 { "up to " } else { "" }
                ),
                None => format!(
                    "{what} stayed {state} for {}{longest}.",
                    if tally.count > 1 { "up to " } else { "" }
                ),
            };
            let (cause, advice) = match (code, when) {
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
            words(summary, cause, advice, Some(View::Journeys))
        }
    };
    let finding = log.entry(
        code,
        (queue, when),
        At::channel(settler, channel, now),
        wording,
    );
    finding.once().after(earlier).lasting(
        now.since(message.sent),
        if fate == Fate::SettledLate {
            Ended::Yes
        } else {
            Ended::No
        },
    );
    if finding.tally.count <= 3 {
        let verb = if code == Code::Unacked {
            "delivered"
        } else {
            "published"
        };
        finding.proof(
            message.sent,
            format_args!("message {} is {verb}{}", message.id.0, on_channel(channel)),
        );
        match (when, fate) {
            (Some(when), _) => finding.proof(now, format_args!("the {when}")),
            (None, fate) => {
                finding.proof((fate == Fate::SettledLate).then_some(now), "it is settled")
            }
        };
    }
}

/// The delivery was settled in a transaction that has had no commit.
pub fn uncommitted(
    log: &mut FindingLog,
    message: Awaited<'_>,
    now: Stamp,
    fate: Fate,
    failure: Option<Code>,
) {
    let queue = message.queue();
    let channel = message.consumer.and_then(|consumer| consumer.channel);
    let (earlier, when) = closing(fate, failure);
    let wording = || {
        let source = from_queue(queue);
        move |tally: &Tally| {
            let when = when.map_or_else(
                || format!("after {}", tally.longest),
                |when| format!("when the {when}"),
            );
            words(
                format!(
                    "The transaction that settles {}{source} had not been committed {when}.",
                    tally.of("delivery", "deliveries")
                ),
                "An ack in a transaction counts only at the commit. Without one, the broker will deliver the message again.",
                "Commit after the acks, or consume without a transaction.",
                Some(View::Timeline),
            )
        }
    };
    let finding = log.entry(
        Code::Unacked,
        (queue, when, "uncommitted"),
        At::channel(Side::Client, channel, now),
        wording,
    );
    finding
        .once()
        .after(earlier)
        .lasting(now.since(message.sent), Ended::No);
    if finding.tally.count <= 3 {
        finding.proof(
            message.sent,
            format_args!(
                "message {} is delivered{}",
                message.id.0,
                on_channel(channel)
            ),
        );
        finding.proof(
            when.map(|_| now),
            format_args!("the {}", when.unwrap_or_default()),
        );
    }
}

/// The broker has overruled the outcome that the client proposed for a delivery.
pub fn refused_settlement(log: &mut FindingLog, refused: RefusedSettlement<'_>) -> Alarm {
    let RefusedSettlement {
        message,
        outcome,
        proposed,
        reason,
        stamp,
    } = refused;
    let channel = proposed.and_then(|(channel, _)| channel);
    let queue = message.queue();
    let wording = || {
        let (source, said, (cause, advice)) =
            (from_queue(queue), quote(&reason), explain(reason.trouble));
        move |tally: &Tally| {
            let summary = format!(
                "The broker refused to settle {}{source}: {said}",
                tally.of("delivery", "deliveries")
            );
            words(summary, cause, advice, Some(View::Timeline))
        }
    };
    let finding = log.entry(
        Code::SettlementRefused,
        (queue, reason.condition),
        At::channel(Side::Server, channel, stamp),
        wording,
    );
    if finding.once().tally.count == 1 {
        finding
            .proof(
                message.sent,
                format_args!("message {} is delivered", message.id.0),
            )
            .proof(
                proposed.map(|(_, stamp)| stamp),
                format_args!("the client sends its {outcome}"),
            )
            .proof(stamp, "the broker refuses it");
    }
    (
        Code::SettlementRefused,
        format!("the broker refused the {outcome}"),
    )
}

/// As in ` from "jobs"`, where the queue is known.
fn from_queue(queue: Option<&[u8]>) -> String {
    queue
        .map(|queue| format!(" from {}", named(queue)))
        .unwrap_or_default()
}

pub fn unknown_tag(
    log: &mut FindingLog,
    command: &Command<'_>,
    tag: u64,
    why: BadTag,
    stamp: Stamp,
) -> Alarm {
    let once = "Settle each delivery exactly once. An ack with multiple covers all earlier tags, and a framework may already ack for you.";
    let own_channel = "Ack on the channel that made the delivery, and drop the tags of a channel that has closed or reconnected.";
    let (problem, cause, advice) = match why {
        BadTag::Settled(first) => (
            format!("was already settled in packet {}", first.packet),
            "The same delivery is settled twice.",
            once,
        ),
        BadTag::Elsewhere(channel, _) => (
            format!("belongs to channel {channel}"),
            "Each channel numbers its own deliveries.",
            own_channel,
        ),
        BadTag::NoAckOwed(_) => (
            "went to a consumer in no-ack mode".into(),
            "The broker settled it on delivery.",
            "Turn automatic acknowledgement off, or stop acking.",
        ),
        BadTag::Spent => (
            "is no longer outstanding".into(),
            "It was settled earlier, or a recover gave it back.",
            once,
        ),
        BadTag::NeverDelivered => (
            "was never delivered there".into(),
            "It may be from an earlier channel or connection.",
            own_channel,
        ),
    };
    let (method, place) = (command.method, on_channel(command.channel));
    let summary = format!(
        "The {method} in packet {} names tag {tag}{place}, which {problem}",
        stamp.packet
    );
    let wording = move |tally: &Tally| {
        words(
            format!("{summary}{}.", tally.repeats()),
            cause,
            advice,
            Some(View::Timeline),
        )
    };
    let finding = log.entry(
        Code::UnknownDeliveryTag,
        (cause, command.channel),
        At::channel(Side::Client, command.channel, stamp),
        || wording,
    );
    match why {
        BadTag::Settled(first) => finding.proof(first, format_args!("tag {tag} is settled")),
        BadTag::Elsewhere(channel, delivered) => finding.proof(
            delivered,
            format_args!("tag {tag} is delivered on channel {channel}"),
        ),
        BadTag::NoAckOwed(delivered) => {
            finding.proof(delivered, format_args!("tag {tag} is delivered"))
        }
        BadTag::Spent | BadTag::NeverDelivered => finding,
    };
    finding
        .once()
        .proof(stamp, format_args!("{method} for tag {tag}{place}"));
    (Code::UnknownDeliveryTag, format!("tag {tag} {problem}"))
}

const UNROUTABLE: (&str, &str) = (
    "No queue is bound to take it: the routing key or address is wrong, or the queue or its binding is not there yet.",
    "Correct the key, or declare and bind the queue before publishing. An alternate exchange can catch the rest.",
);

const CALLER_GONE: (&str, &str) = (
    "It is a direct reply, and the caller's channel has closed or has stopped consuming replies.",
    "Check whether the caller timed out or reconnected before the reply came.",
);

pub fn returned(
    log: &mut FindingLog,
    message: &Message<'_>,
    reason: Option<String>,
    published: Option<Published>,
    at: At,
) {
    let wording = || {
        let (first, reason) = (
            destination(message.route),
            reason
                .map(|reason| format!(" ({reason})"))
                .unwrap_or_default(),
        );
        let (cause, advice) = if message.route.key.starts_with(DIRECT_REPLY_TO) {
            CALLER_GONE
        } else {
            UNROUTABLE
        };
        move |tally: &Tally| {
            let to = if tally.count == 1 {
                "published to"
            } else {
                "the first published to"
            };
            let summary = format!(
                "The broker returned {}{reason}, {to} {first}.",
                tally.of("message", "messages")
            );
            words(summary, cause, advice, Some(View::Journeys))
        }
    };
    let finding = log
        .entry(Code::Unroutable, message.route.exchange, at, wording)
        .once();
    if finding.tally.count <= 2 {
        finding.proof(
            published.map(|published| published.stamp),
            format_args!("published with key {}", named(message.route.key)),
        );
        finding.proof(at.stamp, "returned");
    }
}

/// The broker did not take these publishes. The capture may lack them.
pub fn refused_publish(log: &mut FindingLog, refused: RefusedPublishes<'_>) -> Option<Alarm> {
    let RefusedPublishes {
        settle,
        count,
        first,
        channel,
        stamp,
    } = refused;
    let (code, verb, (cause, advice)) = match settle.outcome {
        Outcome::ConfirmUnroutable => (Code::Unroutable, "could not route", UNROUTABLE),
        Outcome::ConfirmNack => (
            Code::PublishNacked,
            "refused",
            (
                "Often the queue is at its length limit and rejects publishes, or it has lost its leader.",
                "Check the queue's limit and its consumers. The publisher must treat these messages as not sent.",
            ),
        ),
        _ => return None,
    };
    let wording = || {
        let reason = settle
            .reason
            .map(|reason| format!(": {}", quote(&reason)))
            .unwrap_or(".".into());
        let (cause, advice) = match settle.reason.map(|reason| reason.trouble) {
            Some(Trouble::Other) => ("", advice),
            Some(trouble) => explain(trouble),
            None => (cause, advice),
        };
        move |tally: &Tally| {
            let summary = format!(
                "The broker {verb} {}{}{reason}",
                tally.of("publish", "publishes"),
                on_channel(channel)
            );
            words(summary, cause, advice, Some(View::Journeys))
        }
    };
    let finding = log.entry(
        code,
        channel,
        At::channel(Side::Server, channel, stamp),
        wording,
    );
    if let Some(message) = first.filter(|_| finding.tally.count < 2) {
        finding.proof(
            message.sent,
            format_args!("message {} is published", message.id.0),
        );
    }
    finding
        .times(count.max(1) as u64)
        .proof(stamp, "the broker does not take it");
    Some((code, format!("the broker {verb} it")))
}
