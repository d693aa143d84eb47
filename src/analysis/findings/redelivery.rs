//! Findings about messages that come back: they are redelivered again and again, or have been
//! dead-lettered.

use super::log::FindingLog;
use super::phrases::{from_queue, quoted};
use super::thresholds::DELIVERIES_AS_LOOP;
use super::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::names::text;
use crate::analysis::observation::{At, ConsumerRef};
use crate::model::{Code, Count, Death, Message, Side, Stamp, View};

/// A `redelivery-loop` finding cites this many deliveries.
const DELIVERIES_CITED: usize = 3;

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
