//! Findings about consumers that are stalled, flooded or cancelled, about messages that come back,
//! and about calls that go unanswered.

use super::alarm::Alarm;
use super::log::FindingLog;
use super::open_finding::OpenFinding;
use super::phrases::{counted, describe_consumer, destination, from_queue, quoted};
use super::thresholds::{DELIVERIES_AS_FLOOD, DELIVERIES_AS_LOOP, UNANSWERED_AFTER};
use super::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::names::text;
use crate::analysis::observation::{At, ConsumerRef, Ended, Fullness, Period, UnansweredCall};
use crate::model::{Code, Count, Death, Message, Side, Stamp, Terms, View};

/// A `redelivery-loop` finding cites this many deliveries.
const DELIVERIES_CITED: usize = 3;

/// Fires `prefetch-stall` when a consumer could be sent nothing and has settled nothing. Only
/// stalls that have reached [`STALL`](super::thresholds::STALL) are observed. Returns the finding,
/// unless another explains the stall.
pub fn prefetch_stall<'l>(
    log: &'l mut FindingLog,
    consumer: ConsumerRef<'_>,
    fullness: Fullness,
    period: Period,
    terms: &'static Terms,
) -> Option<&'l mut OpenFinding> {
    let since = period.since;
    if period.ended == Ended::No && log.has_about(Code::HeartbeatMissed, Side::Client) {
        // The client sends nothing at all, so that finding already explains the stall.
        return None;
    }
    let prepare_wording = || {
        let consumer = describe_consumer(consumer);
        move |tally: &Tally| match fullness {
            Fullness::Prefetch(limit) => Wording::new(
                format!(
                    "Consumer {consumer} could be sent nothing {}: its {} of {} was full, and it settled nothing.",
                    tally.for_how_long(),
                    terms.prefetch,
                    Count(limit.into())
                ),
                "The handler is slow or stuck, or it waits for a batch that is larger than the prefetch.",
                "Ack each message when it is done, keep batches below the prefetch, or add consumers.",
                Some(View::Timeline),
            ),
            Fullness::Listed(limit) => Wording::new(
                format!(
                    "Consumer {consumer} could be sent nothing {}: its prefetch of {} was full, by the broker's state, and it settled nothing while messages waited.",
                    tally.for_how_long(),
                    Count(limit.into())
                ),
                "The handler is slow or stuck, or it waits for a batch that is larger than the prefetch.",
                "Take a thread dump of the consumer, and look at what its handler waits for. Keep batches below the prefetch.",
                Some(View::Timeline),
            ),
            Fullness::OnlyListed(limit) => Wording::new(
                format!(
                    "Consumer {consumer} settled nothing {}. By the broker's state, its prefetch of {} is full and messages wait for it.",
                    tally.for_how_long(),
                    Count(limit.into())
                ),
                "The handler is slow or stuck, provided that the state was taken during the capture.",
                "Take a thread dump of the consumer, and look at what its handler waits for. Keep batches below the prefetch.",
                Some(View::Timeline),
            ),
            Fullness::Uncommitted(limit) => Wording::new(
                format!(
                    "Consumer {consumer} could be sent nothing {}: its prefetch of {} was full, and its acks waited for a commit.",
                    tally.for_how_long(),
                    Count(limit.into())
                ),
                "An ack in a transaction makes no room until tx.commit.",
                "Commit before the prefetch is full, or use the channel without transactions.",
                Some(View::Timeline),
            ),
            Fullness::InferredNoCredit => Wording::new(
                format!(
                    "Consumer {consumer} was sent nothing {}, and it did not return the credit for its last deliveries, as it had for earlier ones.",
                    tally.for_how_long()
                ),
                "Probably its credit had run out, and the handler is slow or stuck. That is inferred: the capture does not show how much credit it had.",
                "Take a thread dump of the consumer, and look at what its handler waits for.",
                Some(View::Timeline),
            ),
            Fullness::NoCredit => Wording::new(
                format!(
                    "Consumer {consumer} could be sent nothing {}: {}.",
                    tally.for_how_long(),
                    terms.out_of_credit
                ),
                "The receiver is busy or stuck, or it does not renew its credit.",
                "Grant more credit as messages are handled, or let the library keep a credit window.",
                Some(View::Timeline),
            ),
        }
    };
    let finding = log.find_or_open(
        Code::PrefetchStall,
        consumer.queue.or(consumer.tag),
        At::channel(Side::Client, consumer.channel, since),
        prepare_wording,
    );
    finding
        .count_one()
        .record_duration(period.length(), period.ended);
    let beginning = match fullness {
        Fullness::NoCredit => "its credit allows no more deliveries",
        Fullness::InferredNoCredit => "it grants no credit for this delivery",
        _ => "the window is full",
    };
    finding
        .add_evidence(since, beginning)
        .add_evidence(period.end(), "the consumer makes room");
    Some(finding)
}

/// Fires `unlimited-prefetch` when a consumer without a prefetch limit holds
/// [`DELIVERIES_AS_FLOOD`] deliveries.
pub fn unlimited_prefetch(
    log: &mut FindingLog,
    consumer: ConsumerRef<'_>,
    stamp: Stamp,
    unacked: u32,
) {
    if unacked < DELIVERIES_AS_FLOOD {
        return;
    }
    let prepare_wording = || {
        let consumer = describe_consumer(consumer);
        move |tally: &Tally| {
            Wording::new(
                format!(
                    "Consumer {consumer} set no prefetch limit, and held {} unacknowledged deliveries at once.",
                    Count(tally.peak)
                ),
                "Unless the broker has a limit of its own (2,000 for a quorum queue, or default_consumer_prefetch), it pushes the whole queue. That fills the consumer's memory and leaves others idle.",
                "Set a prefetch (basic.qos) before consuming; 10 to 300 suits most work.",
                Some(View::Timeline),
            )
        }
    };
    let finding = log.find_or_open(
        Code::UnlimitedPrefetch,
        consumer.queue,
        At::channel(Side::Client, consumer.channel, stamp),
        prepare_wording,
    );
    if finding.evidence.is_empty() {
        finding.add_evidence(consumer.subscribed, "it subscribes with no limit set");
        finding.add_evidence(
            stamp,
            format_args!("{} deliveries are outstanding", Count(unacked.into())),
        );
    }
    finding.record_peak(unacked.into());
}

/// Fires `consumer-cancelled` when the broker cancels a consumer that has not asked for that.
pub fn cancelled(log: &mut FindingLog, consumer: ConsumerRef<'_>, stamp: Stamp) -> Alarm {
    let ConsumerRef { queue, channel, .. } = consumer;
    let prepare_wording = || {
        let consumer = describe_consumer(consumer);
        move |tally: &Tally| {
            Wording::new(
                format!(
                    "The broker cancelled consumer {consumer}{}. The connection stays open, but it gets no more messages.",
                    tally.times_if_repeated()
                ),
                "Its queue was deleted or its node went down, or it held a delivery beyond the broker's timeout.",
                "Handle the cancellation in the client: declare the queue if need be, and subscribe again.",
                Some(View::Timeline),
            )
        }
    };
    let finding = log.find_or_open(
        Code::ConsumerCancelled,
        queue,
        At::channel(Side::Server, channel, stamp),
        prepare_wording,
    );
    finding
        .count_one()
        .add_evidence(consumer.subscribed, "it subscribes")
        .add_evidence(stamp, "the broker cancels it");
    Alarm::new(Code::ConsumerCancelled, "cancelled by the broker")
}

/// Fires `redelivery-loop` when one message has been delivered [`DELIVERIES_AS_LOOP`] times from
/// one queue. There is no `message` if the client's library has redelivered it without the broker.
pub fn redelivery_loop(
    log: &mut FindingLog,
    message: Option<&Message<'_>>,
    consumer: ConsumerRef<'_>,
    deliveries: u32,
    stamp: Stamp,
) {
    if deliveries < DELIVERIES_AS_LOOP {
        return;
    }
    let prepare_wording = || {
        let which = match message {
            Some(Message {
                message_id: Some(id),
                ..
            }) => format!("message {}", quoted(id)),
            Some(message) => format!("a message with key {}", quoted(message.route.key)),
            None => "one message".into(),
        };
        let deliverer = if message.is_some() {
            "The broker"
        } else {
            "The client's library"
        };
        let source = from_queue(consumer.queue);
        move |tally: &Tally| {
            let summary = match tally.count {
                ..=1 => format!(
                    "{deliverer} delivered {which}{source} {} times.",
                    Count(tally.peak)
                ),
                count => format!(
                    "{deliverer} delivered {} messages{source} up to {} times each, first {which}.",
                    Count(count),
                    Count(tally.peak)
                ),
            };
            Wording::new(
                summary,
                "The consumer fails on it and puts it back, so it comes again at once.",
                "Reject it without requeue, to a dead-letter exchange, or set a delivery limit on the queue.",
                Some(View::Journeys),
            )
        }
    };
    let finding = log.find_or_open(
        Code::RedeliveryLoop,
        consumer.queue,
        At::channel(Side::Server, consumer.channel, stamp),
        prepare_wording,
    );
    // The count is one of messages, so each is counted only when it reaches the threshold.
    if deliveries == DELIVERIES_AS_LOOP {
        finding.count_one();
    }
    finding.record_peak(deliveries.into());
    if finding.evidence.len() < DELIVERIES_CITED {
        finding.add_evidence(
            stamp,
            format_args!("delivery number {deliveries} of the same message"),
        );
    }
}

/// Fires `dead-lettered` when a delivery's headers show that it has been dead-lettered.
pub fn dead_lettered(log: &mut FindingLog, death: &Death<'_>, at: At) {
    let prepare_wording = || {
        let queue = quoted(death.queue);
        let reason = text(death.reason);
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
            _ => (NO_CAUSE, "The messages' x-death header has the details."),
        };
        move |tally: &Tally| {
            let summary = format!(
                "{} had been dead-lettered from {queue}, with reason {reason}.",
                tally.counted("delivery", "deliveries")
            );
            Wording::new(summary, cause, advice, Some(View::Messages))
        }
    };
    let key = (death.queue, death.reason);
    log.find_or_open(Code::DeadLettered, key, at, prepare_wording)
        .count_one()
        .add_evidence(at.stamp, "a dead-lettered message is delivered");
}

/// Fires `rpc-unanswered` when a call has had no reply for [`UNANSWERED_AFTER`].
pub fn rpc_unanswered(log: &mut FindingLog, call: UnansweredCall<'_>) {
    if call.waited < UNANSWERED_AFTER {
        return;
    }
    let id = call
        .correlation_id
        .map(|id| format!(" {}", quoted(id)))
        .unwrap_or_default();
    let prepare_wording = || {
        let target = destination(call.route);
        let address = quoted(call.reply_to);
        let id = id.clone();
        move |tally: &Tally| {
            let calls = if tally.count == 1 {
                format!("Call{id}")
            } else {
                counted(tally.count, "call", "calls")
            };
            Wording::new(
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
    let finding = log.find_or_open(
        Code::RpcUnanswered,
        (call.connection.number, call.route.key),
        At::channel(call.from, call.channel, call.stamp),
        prepare_wording,
    );
    finding
        .connection
        .get_or_insert_with(|| call.connection.clone());
    finding
        .count_one()
        .record_duration(call.waited, Ended::No)
        .add_evidence(call.stamp, format_args!("call{id} is made"));
}
