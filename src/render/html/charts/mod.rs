//! Draws the charts of rates, latencies, unacked deliveries and backlogs, on one time axis.

mod axis;
mod chart;
mod levels;

use maud::{Markup, html};

pub use self::axis::{FindingMark, TimeAxis, WIDTH};
use self::chart::{Chart, Series, Shape};
use super::document::{Section, fit, max_bytes};
use super::markup::{note, remark, table};
use crate::model::{Count, Span};
use crate::render::text::kit::units::Counted;
use crate::render::text::kit::{Ink, Text, text};
use crate::render::text::stats::busiest::consumer_grid;
use crate::render::text::stats::{
    LATENCY_REMARK, ink_of, latency_grid, latency_name, latency_notes, per_second, round_span,
};
use crate::views::Extent;
use crate::views::stats::{Latency, SECOND, Stats};
use crate::views::tally::Activity;
use crate::views::trends::{Steps, Trends, Waits};

/// Each row is a chart of one activity, with those that went wrong drawn over it.
const RATE_CHARTS: [&[Activity]; 4] = [
    &[Activity::Published, Activity::Returned, Activity::Refused],
    &[Activity::Delivered, Activity::Redelivered],
    &[Activity::Acked],
    &[Activity::Rejected],
];
/// A bar that is shorter than a second gives a rate only if some bar has this many messages.
const BUSY_BAR: u64 = 50;
/// A group shows this many charts at first. The reader can unfold the rest.
const UNFOLDED: usize = 4;
/// No group has more charts than this.
const MOST_CHARTS: usize = 8;

pub fn draw(trends: &Trends, stats: &Stats, axis: &TimeAxis) -> Option<Section> {
    let (_, body) = fit(max_bytes::CHARTS, MOST_CHARTS, |count| {
        html! {
            (rates(trends, stats, axis))
            (latencies(trends, stats, axis))
            (levels::unacked(trends, count, axis))
            (levels::backlogs(trends, count, axis))
            @if count > 0 { (consumers(stats)) }
        }
    });
    (!body.0.is_empty()).then(|| Section {
        title: "Charts",
        body: html! {
            @if axis.has_marks() {
                (note("A circle marks when a finding arose, and the shade is the time that its evidence spans."))
            }
            @if axis.has_jumps {
                (note("The capture's clock jumps. The axis leaves that out, so its times are off after the jump."))
            }
            (body)
        },
    })
}

/// Draws charts one below the other on the time axis, with all but the first few folded away.
fn group(charts: &[Chart], axis: &TimeAxis) -> Markup {
    let draw =
        |charts: &[Chart]| axis.around(html! { @for chart in charts { (chart.draw(axis)) } });
    let (first, rest) = charts.split_at(charts.len().min(UNFOLDED));
    html! {
        @if !first.is_empty() { (draw(first)) }
        @if !rest.is_empty() {
            details.more { summary { (Counted(rest.len() as u64, "more chart")) } (draw(rest)) }
        }
    }
}

fn rates(trends: &Trends, stats: &Stats, axis: &TimeAxis) -> Markup {
    let Some(step) = (Activity::ALL.into_iter()).find_map(|it| Some(trends.counts(it)?.width))
    else {
        return html! {};
    };
    // One message in a short bar would look like a high rate, so such bars show their counts.
    let all_counts = Activity::ALL.into_iter().filter_map(|it| trends.counts(it));
    let highest = all_counts.flat_map(|counts| counts.values).max();
    let is_per_second = step >= SECOND || (axis.length >= SECOND && highest >= Some(BUSY_BAR));
    let unit = if is_per_second {
        step.as_seconds()
    } else {
        1.0
    };
    let rows = stats.rate_rows();

    let series = |(index, &activity): (usize, &Activity)| {
        let counts = trends.counts(activity)?;
        Some(Series {
            name: if index > 0 { activity.name() } else { "" },
            ink: if activity == Activity::Refused {
                Ink::Error
            } else {
                ink_of(activity)
            },
            shape: Shape::Bars(step),
            points: points(&counts, |count| count as f64 / unit),
        })
    };
    let chart = |activities: &[Activity]| {
        let row = rows.iter().find(|row| activities.contains(&row.activity))?;
        let mean = row
            .mean_per_second
            .map(|mean| Text::join([per_second(Some(mean)), "a second on average".into()], " "));
        let total = text!("{}", Counted(row.count, "message"));
        Some(Chart {
            anchor: None,
            title: html! { (row.activity) },
            figures: Text::join([total, mean.unwrap_or_default()], ", "),
            series: activities.iter().enumerate().filter_map(series).collect(),
            label: if is_per_second {
                |rate| number(rate) + "/s"
            } else {
                number
            },
        })
    };
    let charts: Vec<_> = RATE_CHARTS.into_iter().filter_map(chart).collect();
    html! {
        h3 { "Rates" }
        (note(html! {
            @if is_per_second { "Messages a second, in bars of " } @else { "Messages in every " }
            (round_span(step)) ". Each chart has its own scale, and its last bar can be cut short."
        }))
        (group(&charts, axis))
    }
}

fn latencies(trends: &Trends, stats: &Stats, axis: &TimeAxis) -> Markup {
    let chart = |(latency, waits): (Latency, Steps<Waits>)| {
        let ink = match latency {
            Latency::Confirm => Ink::Publish,
            Latency::Delivery | Latency::Age => Ink::Deliver,
            Latency::Ack => Ink::Good,
            Latency::Reject => Ink::Warning,
            Latency::Rpc => Ink::Accent,
        };
        let series = |name, shape, wait: fn(Waits) -> Span| Series {
            name,
            ink,
            shape,
            points: points(&waits, |waits| wait(waits).0 as f64),
        };
        Chart {
            anchor: None,
            title: html! { (latency_name(latency)) },
            figures: Text::default(),
            series: vec![
                series("longest", Shape::PaleBars(waits.width), |it| it.longest),
                series("mean", Shape::Bars(waits.width), |it| it.mean()),
            ],
            label: |nanos| round_span(Span(nanos.round() as i64)),
        }
    };
    let charts: Vec<_> = trends.waits().map(chart).collect();
    let grid = latency_grid(stats);
    html! {
        @if !grid.is_empty() {
            h3 { "Latency" }
            (note("A wait is drawn at the time when it ended."))
            (group(&charts, axis))
            (table(&grid))
            (remark(&LATENCY_REMARK.into()))
            @for caveat in latency_notes(stats) { (note(caveat)) }
        }
    }
}

fn consumers(stats: &Stats) -> Markup {
    let ranking = stats.busiest_consumers(Extent::Complete);
    html! {
        @if !ranking.rows.is_empty() {
            h3 { "Busiest consumers" }
            (table(&consumer_grid(&ranking, Extent::Complete)))
            @if ranking.rows.len() < ranking.known {
                (note(html! {
                    (ranking.rows.len()) " of " @if ranking.evicted_at_most.is_some() { "more than " }
                    (Count(ranking.known as u64)) " are shown. --show stats --full lists more."
                }))
            }
            @if ranking.rows.iter().any(|ranked| ranked.item.has_inferred()) {
                (note("~ marks what was inferred from the traffic."))
            }
        }
    }
}

fn points<T: Copy>(steps: &Steps<T>, value: impl Fn(T) -> f64) -> Vec<chart::Point> {
    (steps.iter().map(|(time, it)| (time, Some(value(it))))).collect()
}

/// Writes a round number of a scale, as in 0.5, 300 or 15k.
fn number(value: f64) -> String {
    let (scaled, suffix) = match value.abs() {
        ..1e4 => (value, ""),
        ..1e6 => (value / 1e3, "k"),
        _ => (value / 1e6, "M"),
    };
    // The narrower type drops the rounding errors of the scale.
    format!("{}{suffix}", scaled as f32)
}
