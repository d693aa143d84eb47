//! Findings about messages that pile up in a queue, or that reach none.

use super::log::FindingLog;
use super::phrases::{counted, destination, quoted};
use super::thresholds::{
    BACKLOG_GROWTH, BACKLOG_RISES, DROPPED_PUBLISHES, FAR_AHEAD_FACTOR, LONGEST_BURST,
    OLD_DELIVERIES, STEADY_AFTER,
};
use super::wording::{Tally, Wording};
use crate::analysis::observation::{
    At, Backlog, Ended, Publishing, Undelivered, Wait, WaitStart, Waits,
};
use crate::model::{Code, Count, DeadEnd, Route, Side, Span, View};

/// Fires `backlog-growing`. `ended` says whether the wait has stopped rising.
pub fn backlog(log: &mut FindingLog, backlog: Backlog<'_>, ended: Ended) {
    if !is_growing(&backlog, ended) {
        return;
    }
    let Backlog {
        queue,
        route,
        publishing,
        waits,
        ..
    } = backlog;
    let prepare_wording = || {
        let subject = match queue {
            Some(queue) => format!("Queue {}", quoted(queue)),
            None if route == Route::default() => "A queue whose name was not captured".into(),
            None => format!("The queue behind {}", destination(route)),
        };
        let rates = match publishing {
            Publishing::Ahead {
                published,
                delivered,
                within,
            } => {
                format!(
                    " In {within}, {} were published and {} delivered.",
                    Count(published),
                    Count(delivered)
                )
            }
            _ => String::new(),
        };
        let summary = format!(
            "{subject} is falling behind: {}.{rates}",
            describe_waits(waits)
        );
        let cause = match waits {
            Waits::Rising { .. } if matches!(publishing, Publishing::NotSeen) => {
                "Its consumers take the messages more slowly than they were published. The capture holds none of the publishes, so it does not show whether those go on."
            }
            Waits::Rising { .. } => "Its consumers take fewer messages than are published.",
            Waits::BeforeTheCapture { .. } => {
                "Its consumers take fewer messages than are published, unless others outside this capture take the rest."
            }
        };
        move |_: &Tally| {
            Wording::new(
                summary.clone(),
                cause,
                "Add consumers, or find out why each message takes so long. If they mostly wait, raise their prefetch.",
                Some(View::Stats),
            )
        }
    };

    let (since, until) = match waits {
        Waits::Rising { first, last, .. } => (first.delivered, last.delivered),
        Waits::BeforeTheCapture { period, .. } => (period.since, period.until),
    };
    // Competing consumers of a queue that is not known show the same backlog by the same route.
    let key = queue.ok_or((route.exchange, route.key));
    let at = At::channel(Side::Client, backlog.channel, since);
    let finding = log.find_or_open(Code::BacklogGrowing, key, at, prepare_wording);
    if finding.connection.is_some() {
        return;
    }
    finding.connection = Some(backlog.connection.clone());
    if let Waits::Rising { first, last, .. } = waits {
        for wait in [first, last] {
            finding.add_evidence(
                wait.delivered,
                format_args!("a delivery is {} old", wait.length.max(Span::ZERO)),
            );
        }
    } else {
        finding
            .add_evidence(since, "a message from before the capture is delivered")
            .add_evidence(until, "the deliveries are still from before the capture");
    }
}

/// Tells a queue that keeps growing from one that works off a burst. In both the wait rises, but in
/// the second all the messages were published at about the same time.
fn is_growing(backlog: &Backlog<'_>, ended: Ended) -> bool {
    match backlog.waits {
        Waits::BeforeTheCapture { deliveries, period } => {
            let is_far_ahead = match backlog.publishing {
                Publishing::Ahead {
                    published,
                    delivered,
                    ..
                } => published as f64 >= delivered as f64 * FAR_AHEAD_FACTOR,
                _ => false,
            };
            is_far_ahead
                && !backlog.has_unseen_consumers
                && deliveries >= OLD_DELIVERIES
                && period.length() >= STEADY_AFTER
        }
        Waits::Rising { first, last, rises } => {
            let growth = last.length - first.length;
            // This is the time between the publishes of the first and the last of those messages.
            let published_over = last.delivered.since(first.delivered) - growth;
            let is_steady = match backlog.publishing {
                _ if ended == Ended::Yes => false,
                Publishing::Ahead { .. } => true,
                Publishing::NotSeen | Publishing::FannedOut => published_over >= STEADY_AFTER,
                Publishing::NotAhead => false,
            };
            rises >= BACKLOG_RISES
                && growth >= BACKLOG_GROWTH
                && (is_steady || published_over >= LONGEST_BURST)
        }
    }
}

/// Returns the part of the summary that says how the age of the queue's deliveries has changed.
fn describe_waits(waits: Waits) -> String {
    match waits {
        Waits::Rising { first, last, .. } => {
            let within = last.delivered.since(first.delivered);
            let Wait {
                length: from,
                measured_from,
                ..
            } = first;
            match measured_from {
                WaitStart::Publish => format!(
                    "the wait from publish to delivery grew from {from} to {} within {within}",
                    last.length
                ),
                // The publisher's clock is ahead of the capture's, so only the change means
                // anything.
                WaitStart::Timestamp if from < Span::ZERO => {
                    format!(
                        "by their timestamps, its deliveries grew {} older within {within}",
                        last.length - from
                    )
                }
                WaitStart::Timestamp => format!(
                    "by their timestamps, the age of its deliveries grew from {from} to {} within {within}",
                    last.length
                ),
            }
        }
        Waits::BeforeTheCapture { period, .. } => {
            format!(
                "for {} it has delivered only messages from before the capture",
                period.length()
            )
        }
    }
}

/// Fires `silently-dropped` when the broker's state shows that no queue takes these publishes.
/// Returns whether it has fired.
pub fn silently_dropped(log: &mut FindingLog, publishes: &Undelivered<'_>) -> bool {
    let Some(dead_end) = publishes
        .dead_end
        .filter(|_| publishes.count >= DROPPED_PUBLISHES)
    else {
        return false;
    };
    let prepare_wording = || {
        let target = destination(publishes.route);
        let vhost = publishes
            .connection
            .vhost
            .get()
            .map(|vhost| format!(" in virtual host \"{vhost}\""))
            .unwrap_or_default();
        let reason = match dead_end {
            DeadEnd::NoQueue => format!("no queue{vhost} has that name"),
            DeadEnd::NoBinding {
                exchange,
                exchange_type,
            } => {
                format!(
                    "the {exchange_type} exchange \"{exchange}\"{vhost} has no matching binding and no alternate exchange"
                )
            }
        };
        move |tally: &Tally| {
            Wording::new(
                format!(
                    "{} to {target} reached no queue.",
                    counted(tally.count, "publish", "publishes")
                ),
                format!(
                    "By the broker's state, {reason}. Without the mandatory flag, the broker drops such a message, and even confirms it."
                ),
                "Correct the key or add the binding. Publish as mandatory, or give the exchange an alternate, so that it shows next time.",
                Some(View::Journeys),
            )
        }
    };
    let at = At::channel(Side::Client, publishes.channel, publishes.first);
    let key = (publishes.route.exchange, publishes.route.key);
    let finding = log.find_or_open(Code::SilentlyDropped, key, at, prepare_wording);
    finding
        .connection
        .get_or_insert_with(|| publishes.connection.clone());
    finding
        .count_many(publishes.count)
        .add_evidence(publishes.first, "the first of them is published")
        .add_evidence(publishes.last, "the last of them is published");
    true
}
