//! Findings about consumers that stop working, are cancelled, or do not come back.

use super::alarm::Alarm;
use super::log::FindingLog;
use super::phrases::{counted, describe_consumer, from_queue};
use super::prefetch::prefetch_stall;
use super::thresholds::{RESTORED_WITHIN, SHORTEST_FIRST_STALL, UNUSUAL_FACTOR};
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Comeback, ConsumerRef, Ended, Fullness, Idle, Work};
use crate::model::{Code, Side, Stamp, Terms, View};

/// Fires `consumer-stalled` when a consumer has paused while work waited for it, or
/// `prefetch-stall` if the broker's state shows that its window was full.
pub fn idle(log: &mut FindingLog, idle: Idle<'_>, terms: &'static Terms) {
    let Idle {
        consumer,
        period,
        held,
        ..
    } = idle;
    // A consumer whose every task takes this long is slow, and not stuck.
    let shortest_stall = idle
        .usual_pause
        .map_or(SHORTEST_FIRST_STALL, |usual| usual.times(UNUSUAL_FACTOR));
    if period.length() < shortest_stall {
        return;
    }
    let Some(work) = idle.work else { return };
    let fullness = |limit| match work {
        Work::Listed(_) => Fullness::OnlyListed(limit),
        _ => Fullness::Listed(limit),
    };
    let (waiting, last_publish) = match work {
        Work::Published { count, last } => (
            format!(
                "{} published for it were not delivered",
                counted(count, "message", "messages")
            ),
            Some(last),
        ),
        Work::Refilled => (
            "its queue had more: until then, each of its acks had brought a delivery at once"
                .into(),
            None,
        ),
        Work::PilingUp => ("the broker kept sending it more".into(), None),
        Work::InItsWindow => ("the deliveries in its window waited".into(), None),
        Work::Listed(ready) => (
            format!(
                "the broker's state lists {} in its queue",
                counted(ready, "message", "messages")
            ),
            None,
        ),
    };

    if let Some(limit) = idle.listed_prefetch {
        if held >= limit
            && let Some(finding) = prefetch_stall(log, consumer, fullness(limit), period, terms)
        {
            finding.add_evidence(last_publish, &waiting);
        }
        // If the window is not seen to be full, that may be because deliveries from before the
        // capture fill the rest. So the consumer can still have stalled, but it takes more than the
        // broker's state to show that work waited for it.
        if held >= limit || matches!(work, Work::Listed(_)) {
            return;
        }
    } else if matches!(work, Work::Listed(_)) {
        return;
    }

    let cause = match work {
        _ if period.ended == Ended::Yes => {
            "One delivery took its handler far longer than the others, and the rest waited behind it."
        }
        _ if idle.has_skipped => {
            "It acked later deliveries and not these, so some path through its handler forgets the ack, or hangs. They have now filled its window."
        }
        Work::PilingUp => {
            "Its handler is stuck, or has stopped acknowledging. Its window is large, so the messages wait in the consumer and not in the queue."
        }
        _ => {
            "Its handler is stuck, or waits for a batch that is larger than its prefetch. The broker sends it nothing more, so its window must be full."
        }
    };
    let prepare_wording = || {
        let consumer = describe_consumer(consumer);
        let deliveries = counted(held.into(), "delivery", "deliveries");
        move |tally: &Tally| {
            Wording::new(
                format!(
                    "Consumer {consumer} held {deliveries} and did nothing {}, while {waiting}.",
                    tally.for_how_long()
                ),
                cause,
                "Take a thread dump of the consumer, and look at what its handler waits for. Give the handler's own calls a timeout.",
                Some(View::Timeline),
            )
        }
    };
    let at = At::channel(Side::Client, consumer.channel, period.since);
    log.find_or_open(
        Code::ConsumerStalled,
        consumer.queue.or(consumer.tag),
        at,
        prepare_wording,
    )
    .count_one()
    .record_duration(period.length(), period.ended)
    .add_evidence(period.since, "it settles nothing from here")
    .add_evidence(last_publish, "the latest publish that waits for it")
    .add_evidence(period.end(), "it settles a delivery");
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

/// Fires `consumer-not-restored` when a client has been back for [`RESTORED_WITHIN`] without
/// consuming.
pub fn not_restored(log: &mut FindingLog, comeback: Comeback<'_>) {
    let Comeback {
        lost_number,
        lost_at,
        is_named,
        queue,
        period,
        ready,
    } = comeback;
    if period.length() < RESTORED_WITHIN {
        return;
    }
    let waiting = match ready {
        Some((count @ 1.., _)) => format!(
            " {} waited there.",
            counted(count.into(), "message", "messages")
        ),
        _ => String::new(),
    };
    let summary = format!(
        "The client lost connection {lost_number}, on which it consumed{}. It came back, but had not consumed again after {}.{waiting}",
        from_queue(queue),
        period.length()
    );
    let wording = move |_: &Tally| {
        Wording::new(
            summary.clone(),
            if is_named {
                "Its reconnect restores the connection but not its consumers."
            } else {
                "Probably its reconnect restores the connection but not its consumers. The two connections come from one host, but no name proves that they are one client's."
            },
            "Subscribe again after each reconnect, or turn on the library's topology recovery.",
            Some(View::Timeline),
        )
    };
    log.find_or_open(
        Code::ConsumerNotRestored,
        (),
        At::side(Side::Client, period.since),
        || wording,
    )
    .add_evidence(lost_at, format_args!("connection {lost_number} is lost"))
    .add_evidence(period.since, "the client connects again")
    .add_evidence(ready.map(|(_, stamp)| stamp), "it declares the queue");
}
