//! Findings about a consumer's prefetch window: it is full, it has no limit, or it is too small.

use super::log::FindingLog;
use super::open_finding::OpenFinding;
use super::phrases::describe_consumer;
use super::thresholds::{DELIVERIES_AS_FLOOD, STARVED_SHARE, STARVED_WAIT, STARVED_WAITS};
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, ConsumerRef, Ended, Fullness, Period, Starvation};
use crate::model::{Code, Count, Side, Stamp, Terms, View};

/// Fires `prefetch-stall` when a consumer could be sent nothing and has settled nothing. Only
/// stalls that have reached [`CONSUMER_STALL`](super::thresholds::CONSUMER_STALL) are observed.
/// Returns the finding, unless another explains the stall.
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

/// Fires `prefetch-too-low` when a consumer has spent most of its time waiting for its next
/// message.
pub fn starved(log: &mut FindingLog, starvation: Starvation<'_>, terms: &Terms) {
    let Starvation {
        consumer,
        prefetch,
        waits,
        waited,
        period,
    } = starvation;
    let mean_wait = waited.times(1.0 / waits as f64);
    if waits < STARVED_WAITS
        || mean_wait < STARVED_WAIT
        || waited < period.length().times(STARVED_SHARE)
    {
        return;
    }
    let percent = 100.0 * waited.as_seconds() / period.length().as_seconds();
    let summary = format!(
        "Consumer {} was idle for {percent:.0}% of its time although its queue had more. With a {} of {}, it waited {mean_wait} after its acks for the next delivery.",
        describe_consumer(consumer),
        terms.prefetch,
        Count(prefetch.into())
    );
    let wording = move |_: &Tally| {
        Wording::new(
            summary.clone(),
            "The broker sends the next message only when an ack arrives, so each costs a round trip.",
            "Raise the prefetch above the round trip divided by the time that one message takes.",
            Some(View::Stats),
        )
    };
    let at = At::channel(Side::Client, consumer.channel, period.since);
    log.find_or_open(
        Code::PrefetchTooLow,
        consumer.queue.or(consumer.tag),
        at,
        || wording,
    )
    .count_many(waits)
    .add_evidence(period.since, "its first delivery")
    .add_evidence(period.until, "its last delivery");
}
