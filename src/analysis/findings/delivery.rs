//! Consumers that are starved, flooded, cancelled or stuck, and calls that go unanswered.

use super::log::{Alarm, FindingLog, Tally, words};
use super::phrases::{counted, destination, named};
use super::thresholds::{FLOOD, LOOP, UNANSWERED_AFTER};
use crate::analysis::names::text;
use crate::analysis::observation::{At, ConsumerRef, Ended, Fullness, Period, UnansweredCall};
use crate::model::*;

/// As in `consumer "worker" of "jobs"`, without the first word.
fn consumer(tag: Option<&[u8]>, queue: Option<&[u8]>) -> String {
    named(tag.unwrap_or_default())
        + &queue
            .map(|queue| format!(" of {}", named(queue)))
            .unwrap_or_default()
}

fn consumer_of(subscription: ConsumerRef<'_>) -> String {
    consumer(subscription.tag, subscription.queue)
}

pub fn prefetch_stall(
    log: &mut FindingLog,
    subscription: ConsumerRef<'_>,
    fullness: Fullness,
    period: Period,
) {
    let since = period.since;
    if period.ended == Ended::No && log.has(Code::HeartbeatMissed, Side::Client) {
        // A client that sends nothing at all is one story, which that finding tells.
        return;
    }
    let wording = || {
        let consumer = consumer_of(subscription);
        move |tally: &Tally| match fullness {
            Fullness::Prefetch(limit) => words(
                format!(
                    "Consumer {consumer} could be sent nothing {}: its prefetch of {} was full, and it settled nothing.",
                    tally.duration(),
                    Count(limit.into())
                ),
                "The handler is slow or stuck, or it waits for a batch that is larger than the prefetch.",
                "Ack each message when it is done, keep batches below the prefetch, or add consumers.",
                Some(View::Timeline),
            ),
            Fullness::Uncommitted(limit) => words(
                format!(
                    "Consumer {consumer} could be sent nothing {}: its prefetch of {} was full, and its acks waited for a commit.",
                    tally.duration(),
                    Count(limit.into())
                ),
                "An ack in a transaction makes no room until tx.commit.",
                "Commit before the prefetch is full, or use the channel without transactions.",
                Some(View::Timeline),
            ),
            Fullness::NoCredit => words(
                format!(
                    "Consumer {consumer} could be sent nothing {}: its link had no credit, and it settled nothing.",
                    tally.duration()
                ),
                "The receiver is busy or stuck, or it does not renew its credit.",
                "Grant more credit as messages are handled, or let the library keep a credit window.",
                Some(View::Timeline),
            ),
        }
    };
    let finding = log.entry(
        Code::PrefetchStall,
        subscription.queue.or(subscription.tag),
        At::channel(Side::Client, subscription.channel, since),
        wording,
    );
    finding.once().lasting(period.length(), period.ended);
    finding
        .proof(since, "the window is full")
        .proof(period.end(), "the consumer makes room");
}

pub fn unlimited_prefetch(
    log: &mut FindingLog,
    subscription: ConsumerRef<'_>,
    stamp: Stamp,
    unacked: u32,
) {
    if unacked < FLOOD {
        return;
    }
    let wording = || {
        let consumer = consumer_of(subscription);
        move |tally: &Tally| {
            words(
                format!(
                    "Consumer {consumer} set no prefetch limit, and held {} unacknowledged deliveries at once.",
                    Count(tally.amount)
                ),
                "Unless the broker has a limit of its own (2,000 for a quorum queue, or default_consumer_prefetch), it pushes the whole queue. That fills the consumer's memory and leaves others idle.",
                "Set a prefetch (basic.qos) before consuming; 10 to 300 suits most work.",
                Some(View::Timeline),
            )
        }
    };
    let finding = log.entry(
        Code::UnlimitedPrefetch,
        subscription.queue,
        At::channel(Side::Client, subscription.channel, stamp),
        wording,
    );
    if finding.evidence.is_empty() {
        finding.proof(subscription.subscribed, "it subscribes with no limit set");
        finding.proof(
            stamp,
            format_args!("{} deliveries are outstanding", Count(unacked.into())),
        );
    }
    finding.peak(unacked.into());
}

pub fn cancelled(log: &mut FindingLog, subscription: ConsumerRef<'_>, stamp: Stamp) -> Alarm {
    let ConsumerRef { queue, channel, .. } = subscription;
    let wording = || {
        let consumer = consumer_of(subscription);
        move |tally: &Tally| {
            words(
                format!(
                    "The broker cancelled consumer {consumer}{}. The connection stays open, but it gets no more messages.",
                    tally.repeats()
                ),
                "Its queue was deleted or its node went down, or it held a delivery beyond the broker's timeout.",
                "Handle the cancellation in the client: declare the queue if need be, and subscribe again.",
                Some(View::Timeline),
            )
        }
    };
    let finding = log.entry(
        Code::ConsumerCancelled,
        queue,
        At::channel(Side::Server, channel, stamp),
        wording,
    );
    finding
        .once()
        .proof(subscription.subscribed, "it subscribes")
        .proof(stamp, "the broker cancels it");
    (Code::ConsumerCancelled, "cancelled by the broker".into())
}

pub fn redelivery_loop(
    log: &mut FindingLog,
    message: &Message<'_>,
    subscription: ConsumerRef<'_>,
    deliveries: u32,
    stamp: Stamp,
) {
    if deliveries < LOOP {
        return;
    }
    let wording = || {
        let which = message.message_id.map_or_else(
            || format!("a message with key {}", named(message.route.key)),
            |id| format!("message {}", named(id)),
        );
        let source = subscription
            .queue
            .as_ref()
            .map(|queue| format!(" from {}", named(queue)))
            .unwrap_or_default();
        move |tally: &Tally| {
            let summary = match tally.count {
                ..=1 => format!(
                    "The broker delivered {which}{source} {} times.",
                    Count(tally.amount)
                ),
                count => format!(
                    "The broker delivered {} messages{source} up to {} times each, first {which}.",
                    Count(count),
                    Count(tally.amount)
                ),
            };
            words(
                summary,
                "The consumer fails on it and puts it back, so it comes again at once.",
                "Reject it without requeue, to a dead-letter exchange, or set a delivery limit on the queue.",
                Some(View::Journeys),
            )
        }
    };
    let finding = log.entry(
        Code::RedeliveryLoop,
        subscription.queue,
        At::channel(Side::Server, subscription.channel, stamp),
        wording,
    );
    finding
        .times((deliveries == LOOP).into())
        .peak(deliveries.into());
    if finding.evidence.len() < 3 {
        finding.proof(
            stamp,
            format_args!("delivery number {} of the same message", deliveries),
        );
    }
}

pub fn dead_lettered(log: &mut FindingLog, death: &Death<'_>, at: At) {
    let wording = || {
        let (queue, reason) = (named(death.queue), text(death.reason));
        let (cause, advice) = match death.reason {
            b"expired" => (
                "Their time to live ran out before a consumer took them.",
                "Unless this is a deliberate delay, add consumers or raise the time to live.",
            ),
            b"rejected" => (
                "A consumer rejected them without requeue.",
                "See that consumer's log for why.",
            ),
            b"maxlen" => (
                "The queue was at its length limit.",
                "Add consumers, or raise the limit.",
            ),
            b"delivery_limit" => (
                "They were redelivered more often than the queue allows.",
                "Find out why the consumer fails on them.",
            ),
            _ => ("", "The messages' x-death header has the details."),
        };
        move |tally: &Tally| {
            let summary = format!(
                "{} had been dead-lettered from {queue}, with reason {reason}.",
                tally.of("delivery", "deliveries")
            );
            words(summary, cause, advice, Some(View::Messages))
        }
    };
    log.entry(Code::DeadLettered, (death.queue, death.reason), at, wording)
        .once()
        .proof(at.stamp, "a dead-lettered message is delivered");
}

pub fn rpc_unanswered(log: &mut FindingLog, call: UnansweredCall<'_>) {
    if call.waited < UNANSWERED_AFTER {
        return;
    }
    let id = call
        .correlation_id
        .as_ref()
        .map(|id| format!(" {}", named(id)))
        .unwrap_or_default();
    let wording = || {
        let (target, address) = (destination(call.route), named(call.reply_to));
        let id = id.clone();
        move |tally: &Tally| {
            let calls = if tally.count == 1 {
                format!("Call{id}")
            } else {
                counted(tally.count, "call", "calls")
            };
            words(
                format!(
                    "{calls} to {target} got no reply in {}, although other replies to {address} were seen.",
                    tally.longest
                ),
                "The server failed on it or is still working on it, or it replied with another correlation id.",
                "Have the server reply on every path, errors included, and give the caller a timeout.",
                Some(View::Journeys),
            )
        }
    };
    let finding = log.entry(
        Code::RpcUnanswered,
        (call.connection.number, call.route.key),
        At::channel(call.from, call.channel, call.stamp),
        wording,
    );
    finding
        .connection
        .get_or_insert_with(|| call.connection.clone());
    finding
        .once()
        .lasting(call.waited, Ended::No)
        .proof(call.stamp, format_args!("call{id} is made"));
}
