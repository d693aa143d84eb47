//! Findings about publishes that the broker returned, refused or discarded.

use super::advice::explain;
use super::alarm::Alarm;
use super::log::FindingLog;
use super::open_finding::OpenFinding;
use super::phrases::{describe_reason, destination, on_channel, quoted};
use super::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::observation::{At, Closed, RefusedPublishes};
use crate::model::{
    Code, DIRECT_REPLY_TO, Message, Outcome, Published, Route, Side, Situation, Trouble, View,
};

/// A finding cites the packets of this many messages, to show that the trouble repeats.
const MESSAGES_CITED: u64 = 2;

/// The cause and the advice for a message that no queue took.
const UNROUTABLE: (&str, &str) = (
    "No queue is bound to take it: the routing key or address is wrong, or the queue or its binding is not there yet.",
    "Correct the key, or declare and bind the queue before publishing. An alternate exchange can catch the rest.",
);

/// The cause and the advice for a direct reply that could not be delivered.
const CALLER_GONE: (&str, &str) = (
    "It is a direct reply, and the caller's channel has closed or has stopped consuming replies.",
    "Check whether the caller timed out or reconnected before the reply came.",
);

/// Fires `unroutable` when the broker returns a message. `reason` is what the broker said about it.
pub fn returned(
    log: &mut FindingLog,
    message: &Message<'_>,
    reason: Option<String>,
    published: Option<Published>,
    at: At,
) {
    let prepare_wording = || {
        let target = destination(message.route);
        let reason = reason
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        let (cause, advice) = if message.route.key.starts_with(DIRECT_REPLY_TO) {
            CALLER_GONE
        } else {
            UNROUTABLE
        };
        move |tally: &Tally| {
            let published_to = if tally.count == 1 {
                "published to"
            } else {
                "the first published to"
            };
            let summary = format!(
                "The broker returned {}{reason}, {published_to} {target}.",
                tally.counted("message", "messages")
            );
            Wording::new(summary, cause, advice, Some(View::Journeys))
        }
    };
    let key = message.route.exchange;
    let finding = log.find_or_open(Code::Unroutable, key, at, prepare_wording);
    finding.count_one();
    if finding.tally.count <= MESSAGES_CITED {
        finding.add_evidence(
            published.map(|published| published.stamp),
            format_args!("published with key {}", quoted(message.route.key)),
        );
        finding.add_evidence(at.stamp, "returned");
    }
}

/// Fires `publish-nacked` when the broker refuses publishes, or `unroutable` when it says that it
/// had nowhere to put them. It fires even if the capture lacks the publishes themselves.
pub fn refused(log: &mut FindingLog, refused: RefusedPublishes<'_>) -> Option<Alarm> {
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
    let prepare_wording = || {
        let reason = match &settle.reason {
            Some(reason) => format!(": {}", describe_reason(reason)),
            None => ".".into(),
        };
        let (cause, advice) = match settle.reason.map(|reason| reason.trouble) {
            Some(Trouble::Other) => (NO_CAUSE, advice),
            Some(trouble) => explain(trouble),
            None => (cause, advice),
        };
        let situation = settle
            .reason
            .filter(|reason| reason.trouble != Trouble::Other)
            .map(|reason| Situation::Refusal(reason.trouble));
        move |tally: &Tally| {
            let summary = format!(
                "The broker {verb} {}{}{reason}",
                tally.counted("publish", "publishes"),
                on_channel(channel)
            );
            Wording::new(summary, cause, advice, Some(View::Journeys)).about(situation)
        }
    };
    // The summary quotes one reason, so it must hold for all the publishes that it counts.
    let reason = settle
        .reason
        .map(|reason| (reason.code, reason.condition, named_in(reason.text)));
    let finding = log.find_or_open(
        code,
        (channel, reason),
        At::channel(Side::Server, channel, stamp),
        prepare_wording,
    );
    if let Some(message) = first
        && finding.tally.count < MESSAGES_CITED
    {
        finding.add_evidence(
            message.sent,
            format_args!("message {} is published", message.id.0),
        );
    }
    finding
        .count_many(count.max(1) as u64)
        .add_evidence(stamp, "the broker does not take it");
    Some(Alarm::new(code, format!("the broker {verb} it")))
}

/// Returns the first name that a broker's text has in single quotes, as in `stream 'orders'`.
fn named_in(text: &[u8]) -> Option<&[u8]> {
    let mut parts = text.split(|&byte| byte == b'\'');
    parts.nth(1).filter(|_| parts.next().is_some())
}

/// Fires `publish-lost` for a publish without confirms to a channel or connection that the broker
/// has closed. `cause` is the finding about that close.
pub fn lost<'l>(
    log: &'l mut FindingLog,
    route: Route<'_>,
    closed: Closed,
    cause: Code,
    at: At,
) -> &'l mut OpenFinding {
    let prepare_wording = || {
        let target = destination(route);
        let place = match closed {
            Closed::Channel => format!("channel {}", at.channel.unwrap_or_default()),
            Closed::Connection => "the connection".into(),
        };
        move |tally: &Tally| {
            let (were, first) = if tally.count == 1 {
                ("was", "It")
            } else {
                ("were", "The first")
            };
            Wording::new(
                format!(
                    "{} {were} discarded, because the broker had already closed {place}. {first} went to {target}.",
                    tally.counted("publish", "publishes")
                ),
                "The client had not yet read the close. With no confirms, nothing tells it which messages were lost.",
                "Turn publisher confirms on, and handle the close: open a new channel and publish them again.",
                Some(View::Timeline),
            )
        }
    };
    let key = (closed == Closed::Channel).then_some(at.channel);
    let finding = log.find_or_open(Code::PublishLost, key, at, prepare_wording);
    finding.count_one().follows_from(Some(cause));
    if finding.tally.count <= MESSAGES_CITED {
        finding.add_evidence(
            at.stamp,
            format_args!("published with key {}", quoted(route.key)),
        );
    }
    finding
}
