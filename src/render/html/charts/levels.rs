//! Draws the charts of what is waiting: unacked deliveries, and the backlogs of queues.

use maud::{Markup, html};

use super::chart::{Chart, Point, Series, Shape};
use super::{TimeAxis, group, number};
use crate::model::{Count, Prefetch};
use crate::render::html::anchor::Anchor;
use crate::render::html::markup::{connection_link, note};
use crate::render::text::kit::describe::{self, NAME_ROOM};
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Ink, Text, text};
use crate::render::text::stats::round_span;
use crate::views::trends::{ConsumerTrend, Coverage, Level, QueueName, QueueTrend, Trends};

/// A prefetch of more than this many times the peak is not drawn, as it would flatten the chart.
const MAX_PREFETCH_TO_PEAK: u32 = 20;

/// A queue whose backlog never changed by more than this gets no chart, unless bytes are lost.
const NEGLIGIBLE_CHANGE: u64 = 1;

/// Draws the unacked deliveries of at most `count` consumers.
pub fn unacked(trends: &Trends, count: usize, axis: &TimeAxis) -> Markup {
    let consumers: Vec<_> = trends.unacked.consumers().take(count).collect();
    let charts: Vec<_> = (consumers.iter())
        .map(|consumer| consumer_chart(trends, consumer, axis))
        .collect();
    let total = trends.unacked.total;
    html! {
        @if total > 0 {
            h3 { "Unacked deliveries against the prefetch" }
            (note("A consumer whose line reaches its prefetch is sent nothing more until it settles a delivery."))
            (group(&charts, axis))
            @if consumers.iter().any(|consumer| consumer.coverage == Coverage::Captured) {
                (note("\"At least\" marks a consumer of which the capture lacks a part. Only its captured deliveries are counted."))
            }
            @if (charts.len() as u64) < total {
                (note(html! {
                    (charts.len()) " of " (Counted(total, "consumer")) " are shown: those that stalled "
                    "longest, and then those that held most. --conn chooses others."
                }))
            }
        }
    }
}

fn consumer_chart(trends: &Trends, consumer: &ConsumerTrend, axis: &TimeAxis) -> Chart {
    let final_limit = match consumer.prefetch {
        Prefetch::Limit(limit) => Some(limit),
        Prefetch::Unlimited | Prefetch::Unknown => None,
    };
    let limit_of = |level: Level| {
        let limit = match consumer.coverage {
            Coverage::All => level.limit,
            Coverage::Captured => final_limit,
        };
        let is_near = |limit: &u32| limit / MAX_PREFETCH_TO_PEAK <= consumer.peak;
        limit.filter(is_near).map(f64::from)
    };

    let mut held: Vec<Point> = Vec::new();
    let mut limits: Vec<Point> = Vec::new();
    if let Some(level) = consumer.initial {
        held.push((axis.start, level.last.map(f64::from)));
        limits.push((axis.start, limit_of(level)));
    }
    if let Some(steps) = trends.levels(consumer) {
        for (time, level) in steps.iter() {
            let Some(level) = level else { continue };
            held.push((time, level.peak.map(f64::from)));
            held.push((time + steps.width, level.last.map(f64::from)));
            limits.push((time, limit_of(level)));
        }
    }
    let end = held
        .last()
        .map_or(consumer.until, |&(time, _)| time.max(consumer.until));
    held.push((end, None));
    limits.push((end, None));

    let mut series = vec![Series {
        name: "unacked",
        ink: Ink::Deliver,
        shape: Shape::Level,
        points: held,
    }];
    if limits.iter().any(|(_, limit)| limit.is_some()) {
        series.push(Series {
            name: "prefetch",
            ink: Ink::Plain,
            shape: Shape::Limit,
            points: limits,
        });
    }
    Chart {
        anchor: Some(Anchor::Unacked(consumer.client.connection)),
        title: html! {
            (connection_link(&consumer.client))
            @if let Some(queue) = &consumer.queue {
                " from " (describe::mark(consumer.is_queue_inferred)) (name(queue))
            }
        },
        figures: consumer_figures(consumer),
        series,
        label: number,
    }
}

/// As in "up to 3 unacked, prefetch 3".
fn consumer_figures(consumer: &ConsumerTrend) -> Text {
    let peak = Count(consumer.peak.into());
    let held = match consumer.coverage {
        Coverage::All => text!("up to {peak} unacked"),
        Coverage::Captured => text!("at least {peak} unacked at its peak"),
    };
    let mark = describe::mark(consumer.is_prefetch_inferred);
    let prefetch = match consumer.prefetch {
        Prefetch::Limit(limit) => text!("prefetch {mark}{}", Count(limit.into())),
        Prefetch::Unlimited => text!("{mark}no prefetch limit"),
        Prefetch::Unknown => "no known prefetch".into(),
    };
    Text::join([held, prefetch], ", ")
}

/// Draws the backlogs of at most `count` queues.
pub fn backlogs(trends: &Trends, count: usize, axis: &TimeAxis) -> Markup {
    let needs_chart =
        |queue: &QueueTrend<'_>| queue.greatest_change() > NEGLIGIBLE_CHANGE || queue.lacks_bytes;
    let (changed, level): (Vec<_>, Vec<_>) = trends.queues().into_iter().partition(needs_chart);
    let charts: Vec<_> = (changed.iter().take(count))
        .map(|queue| queue_chart(queue, axis))
        .collect();
    html! {
        @if trends.has_messages() {
            h3 { "Backlog" }
            @if let Some(first) = changed.first() {
                (note(html! {
                    "Publishes minus first deliveries since the start of the axis, counted every "
                    (round_span(first.change.width)) ". That is the change in a queue's backlog, and not "
                    "its length. It misses what expired, what the broker refused, and what clients "
                    "outside the capture did."
                }))
            }
            (group(&charts, axis))
            (note(html! {
                @if charts.len() < changed.len() {
                    (charts.len()) " of " (changed.len()) " queues are shown: those that changed most. "
                }
                @if !level.is_empty() {
                    "Deliveries kept up with publishes in " (Counted(level.len() as u64, "queue")) ". "
                }
                "A backlog can be followed only where the capture has both a queue's publishers and a consumer"
                @if changed.is_empty() && level.is_empty() { ", and this one shows that for no queue" }
                "."
            }))
        }
    }
}

fn queue_chart(queue: &QueueTrend<'_>, axis: &TimeAxis) -> Chart {
    let change = &queue.change;
    let mut points = vec![(axis.start, Some(0.0))];
    points.extend(super::points(change, |change| change as f64));
    points.push((axis.end(), None));
    let last = change.values.last().copied().unwrap_or(0);
    let count = Count(last.unsigned_abs());
    let balance = match last {
        1.. => text!("{count} more published than delivered by the end"),
        0 => "as many delivered as published by the end".into(),
        ..0 => text!("{count} more delivered than published by the end"),
    };
    let highest = change.values.iter().copied().max().unwrap_or(0);
    let peak =
        (highest > last.max(0)).then(|| text!("+{} at its peak", Count(highest.unsigned_abs())));
    let caveat = queue
        .lacks_bytes
        .then(|| "uncertain, because the capture lacks some of its traffic".into());
    Chart {
        anchor: None,
        title: match queue.queue {
            QueueName::Known(queue) => html! { (name(queue)) },
            QueueName::Behind(route) => {
                html! { "the queue behind " (describe::route(route.as_route())) }
            }
        },
        figures: Text::join(
            [
                balance,
                peak.unwrap_or_default(),
                caveat.unwrap_or_default(),
            ],
            "; ",
        ),
        series: vec![Series {
            name: "",
            ink: Ink::Publish,
            shape: Shape::Level,
            points,
        }],
        label: |change| format!("{}{}", if change > 0.0 { "+" } else { "" }, number(change)),
    }
}

fn name(name: &[u8]) -> Text {
    Text::from_wire_up_to(name, NAME_ROOM)
}
