//! Draws the statistics view: tables of rates, latencies and sizes, and of who is busiest.

mod breakdown;
pub mod busiest;
mod sparkline;

use super::Panel;
use super::kit::units::{Count, Counted, Size};
use super::kit::{Column, Grid, Ink, Page, Style, Text, text};
use crate::model::Span;
use crate::views::stats::{
    Axis, ClockDoubt, DestinationKind, Distribution, Latency, LeftOut, SECOND, Stats,
};
use crate::views::tally::Activity;

pub const LATENCY_REMARK: &str = "as seen at the point of capture; percentiles within 0.1%";

const RATE_COLUMNS: [Column; 5] = [
    Column::left("Messages"),
    Column::right("Count"),
    Column::left("Over time").spare(2),
    Column::right("Mean/s").spare(0),
    Column::right("Peak/s").spare(1),
];

impl Panel for Stats {
    fn draw(&self, page: &mut Page) {
        draw_rates(self, page);
        draw_latencies(self, page);
        draw_sizes(self, page);
        for kind in DestinationKind::ALL {
            busiest::draw_destinations(self, kind, page);
        }
        busiest::draw_consumers(self, page);
    }
}

fn draw_rates(stats: &Stats, page: &mut Page) {
    let mut grid = Grid::new(&RATE_COLUMNS);
    for row in stats.rate_rows() {
        let ink = ink_of(row.activity);
        grid.row([
            Text::of(ink, row.activity),
            number(row.count),
            sparkline::draw(row.series.as_ref(), page.style.width).in_ink(ink),
            per_second(row.mean_per_second),
            per_second(row.peak_per_second),
        ]);
    }
    let remark = match &stats.axis {
        _ if grid.is_empty() => "no messages".into(),
        Some(axis) => describe_axis(axis, &page.style),
        None => Text::default(),
    };
    page.heading("Rates", &remark);
    page.grid(&grid);
}

/// As in "12 s from 09:30:00.000; a bar is 500 ms, each row to its own scale".
fn describe_axis(axis: &Axis, style: &Style) -> Text {
    let steps_per_bar = sparkline::steps_per_bar(axis, style.width);
    let bar = round_span(axis.step().times(steps_per_bar as f64));
    let mut remark = text!("{} from ", axis.length);
    remark.append(&style.clock.moment(axis.start, 3));
    remark.show(format_args!("; a bar is {bar}, each row to its own scale"));
    if axis.step() > SECOND {
        remark.show(format_args!("; peaks are over {}", round_span(axis.step())));
    }
    remark
}

fn draw_latencies(stats: &Stats, page: &mut Page) {
    let (grid, notes) = (latency_grid(stats), latency_notes(stats));
    if !grid.is_empty()
        || !stats.left_out_of_latencies().is_empty()
        || !stats.latencies.ages.doubts().is_empty()
    {
        page.heading("Latency", &LATENCY_REMARK.into());
        page.grid(&grid);
    }
    for note in &notes {
        page.note(note);
    }
}

pub fn latency_grid(stats: &Stats) -> Grid {
    let inferred = stats.latencies.inferred_confirms;
    let mut grid = Grid::new(&distribution_columns("Between"));
    for (latency, waits) in &stats.latencies.measured {
        let name = match latency {
            Latency::Confirm if inferred > 0 => "~publish → confirm",
            _ => latency_name(*latency),
        };
        let span = |nanos| text!("{}", Span(nanos as i64));
        grid.row(distribution_cells(name.into(), waits, span));
    }

    grid
}

/// Returns what the latencies leave out, and why they may be off.
pub fn latency_notes(stats: &Stats) -> Vec<Text> {
    let mut notes = Vec::new();
    if let inferred @ 1.. = stats.latencies.inferred_confirms {
        notes.push(text!(
            "~ The numbering of confirms began before the capture, so the publish was inferred for {}. \
             If the publisher always had more in flight, the true latencies are higher.",
            Counted(inferred, "confirm")
        ));
    }
    if stats.latencies.measured.contains_key(&Latency::Age) {
        notes.push(
            "An age goes by the message's own timestamp, and so by its publisher's clock.".into(),
        );
    }
    notes.extend(stats.latencies.ages.doubts().into_iter().map(doubt_note));
    let scope = if stats.has_time_range {
        "the time range"
    } else {
        "the capture"
    };
    for messages in stats.left_out_of_latencies() {
        notes.push(left_out_note(messages, scope));
    }
    if stats.has_unmatched_messages {
        let note = "≈ Some messages waited too long for their match, so these cover only a part.";
        notes.push(note.into());
    }
    notes
}

pub fn latency_name(latency: Latency) -> &'static str {
    match latency {
        Latency::Confirm => "publish → confirm",
        Latency::Age => "age at delivery",
        Latency::Delivery => "publish → delivery",
        Latency::Ack => "delivery → ack",
        Latency::Reject => "delivery → reject",
        Latency::Rpc => "RPC call → reply",
    }
}

fn doubt_note(doubt: ClockDoubt) -> Text {
    match doubt {
        ClockDoubt::WholeSeconds => {
            "Timestamps are in whole seconds, so an age can be up to 1 s too high.".into()
        }
        ClockDoubt::Ahead { deliveries, by } => text!(
            "Left out of the ages: {} stamped up to {by} in the future. The clocks disagree.",
            Counted(deliveries, "message")
        ),
        ClockDoubt::OldWhenPublished(age) => text!(
            "Every publish was already {age} old or more: it was sent late, or its publisher's clock is behind."
        ),
    }
}

/// `scope` names what the statistics are about.
fn left_out_note(left_out: LeftOut, scope: &str) -> Text {
    let counted = |count, one, several| {
        let noun = if count == 1 { one } else { several };
        format!("{} {noun}", Count(count))
    };
    let publishes = |count| counted(count, "publish", "publishes");
    let deliveries = |count| counted(count, "delivery", "deliveries");
    let lacking = |messages: String, missing: &str| {
        text!("Left out: {messages} with no {missing} in {scope}, which may have waited longer.")
    };
    match left_out {
        LeftOut::UnconfirmedPublishes(count) => lacking(publishes(count), "confirm"),
        LeftOut::DeliveriesWithoutPublish(count) => lacking(deliveries(count), "publish"),
        LeftOut::UnsettledDeliveries(count) => lacking(deliveries(count), "ack or reject"),
        LeftOut::UndeliveredPublishes {
            count,
            longest_wait,
        } => text!(
            "Left out: {} with no delivery in {scope}, the oldest {} before its end.",
            publishes(count),
            longest_wait
        ),
        LeftOut::UnansweredCalls(count) => text!(
            "{} with no reply in the capture; --show journeys lists all calls.",
            Counted(count, "RPC call")
        ),
    }
}

fn draw_sizes(stats: &Stats, page: &mut Page) {
    let size = |bytes| text!("{}", Size(bytes));
    let mut grid = Grid::new(&distribution_columns("Messages"));
    for (&activity, sizes) in &stats.sizes {
        let mut cells = distribution_cells(Text::of(ink_of(activity), activity), sizes, size);
        cells.push(size(sizes.total));
        grid.row(cells);
    }
    if !grid.is_empty() {
        page.heading("Body sizes", &Text::default());
        page.grid(&grid);
    }
}

/// `title` heads the first column, which says what each row measures.
fn distribution_columns(title: &'static str) -> [Column; 8] {
    [
        Column::left(title),
        Column::right("Count"),
        Column::right("p50"),
        Column::right("p90").spare(0),
        Column::right("p99"),
        Column::right("Max"),
        Column::right("Max in pkt").spare(1),
        Column::right("Total").spare(2),
    ]
}

/// Returns a row's cells without the total, which means nothing for a latency.
fn distribution_cells(
    name: Text,
    distribution: &Distribution,
    with_unit: impl Fn(u64) -> Text,
) -> Vec<Text> {
    let max_packet = distribution.max_packet.map(|packet| text!("{packet}"));
    vec![
        name,
        number(distribution.count()),
        with_unit(distribution.percentile(50)),
        with_unit(distribution.percentile(90)),
        with_unit(distribution.percentile(99)),
        with_unit(distribution.percentile(100)),
        max_packet.unwrap_or_default(),
    ]
}

pub fn ink_of(activity: Activity) -> Ink {
    match activity {
        Activity::Published | Activity::Stored => Ink::Publish,
        Activity::Delivered => Ink::Deliver,
        Activity::Confirmed | Activity::Acked => Ink::Good,
        Activity::Refused | Activity::Returned | Activity::Redelivered | Activity::Rejected => {
            Ink::Warning
        }
    }
}

fn number(count: u64) -> Text {
    text!("{}", Count(count))
}

/// Writes a span that is a whole number of milliseconds without a decimal, as in "5 ms".
pub fn round_span(span: Span) -> String {
    span.to_string().replace(".0 ", " ")
}

/// The lower a rate is, the more decimals it gets.
pub fn per_second(rate: Option<f64>) -> Text {
    match rate {
        None => Text::default(),
        Some(..0.005) => "<0.01".into(),
        Some(rate @ ..1.0) => text!("{rate:.2}"),
        Some(rate @ ..100.0) => text!("{rate:.1}"),
        Some(rate) => number(rate.round() as u64),
    }
}
