//! Rates, latencies and sizes, and who is busiest.

use super::Panel;
use super::kit::units::{Count, Counted, Size};
use super::kit::{Column, Grid, Ink, Page, Text, describe, text};
use crate::model::*;
use crate::views::tally::{
    Activity, ConsumeMode, Counts, Grouping, Latency, Ranked, SECOND, STEPS, Series, Spread, Stats,
};

/// How many of the busiest a table lists.
const LISTED: usize = 10;
/// On a narrower page, one bar stands for two steps.
const WIDE: usize = 116;
const BARS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

#[derive(Default)]
pub struct Statistics {
    stats: Stats,
    /// The analysis stopped waiting for some messages.
    unmatched: bool,
}

impl Sink for Statistics {
    fn record(&mut self, record: &Record<'_>) {
        self.stats.add(record);
        if let Record::Summary(summary) = record {
            self.unmatched = summary.approximate;
        }
    }
}

impl Panel for Statistics {
    fn draw(&self, page: &mut Page) {
        self.rates(page);
        self.spreads(page);
        Grouping::ALL
            .into_iter()
            .for_each(|grouping| self.busiest(grouping, page));
        self.consumers(page);
    }
}

impl Statistics {
    fn rates(&self, page: &mut Page) {
        let Stats {
            axis,
            counts,
            rates,
            ..
        } = &self.stats;
        let mut grid = Grid::new(&[
            Column::left("Messages"),
            Column::right("Count"),
            Column::left("Over time").spare(2),
            Column::right("Mean/s").spare(0),
            Column::right("Peak/s").spare(1),
        ]);
        for activity in Activity::ALL
            .into_iter()
            .filter(|&activity| counts[activity] > 0)
        {
            let series = rates[activity as usize].series(*axis);
            // A rate over less than a second would be larger than the count.
            let timed = series
                .as_ref()
                .filter(|series| series.axis.length >= SECOND);
            grid.row([
                Text::of(ink(activity), activity),
                number(counts[activity]),
                sparkline(series.as_ref(), page).in_ink(ink(activity)),
                per_second(timed.and_then(Series::per_second)),
                per_second(timed.and_then(Series::peak_per_second)),
            ]);
        }
        let remark = match axis {
            _ if grid.is_empty() => "no messages".into(),
            None => Text::default(),
            Some(axis) => {
                let bar = axis
                    .step()
                    .times(
                        steps_in_a_bar((axis.length.0 / axis.step().0) as usize + 1, page) as f64,
                    );
                let mut remark = text!("{} from ", axis.length);
                remark.append(&page.style.clock.moment(axis.start, 3));
                remark.show(format_args!(
                    "; a bar is {}, each row to its own scale",
                    round(bar)
                ));
                if axis.step() > SECOND {
                    remark.show(format_args!("; peaks are over {}", round(axis.step())));
                }
                remark
            }
        };
        page.heading("Rates", &remark);
        page.grid(&grid);
    }

    fn spreads(&self, page: &mut Page) {
        let Stats {
            latencies,
            sizes,
            unanswered_calls,
            ..
        } = &self.stats;
        let columns = |title| {
            let [count, p50, p90, p99, max] =
                ["Count", "p50", "p90", "p99", "Max"].map(Column::right);
            let (packet, total) = (
                Column::right("Max in pkt").spare(1),
                Column::right("Total").spare(2),
            );
            Grid::new(&[
                Column::left(title),
                count,
                p50,
                p90.spare(0),
                p99,
                max,
                packet,
                total,
            ])
        };
        let cells = |name: Text, spread: &Spread, unit: fn(u64) -> Text| {
            let percentiles = [50, 90, 99, 100].map(|percent| unit(spread.percentile(percent)));
            let packet = spread
                .max_packet
                .map(|packet| text!("{packet}"))
                .unwrap_or_default();
            [name, number(spread.count())]
                .into_iter()
                .chain(percentiles)
                .chain([packet])
        };

        let mut grid = columns("Between");
        for (latency, spread) in latencies {
            let name = match latency {
                Latency::Confirm => "publish → confirm",
                Latency::Delivery => "publish → delivery",
                Latency::Ack => "delivery → ack",
                Latency::Reject => "delivery → reject",
                Latency::Rpc => "RPC call → reply",
            };
            grid.row(cells(name.into(), spread, |nanos| {
                text!("{}", Span(nanos as i64))
            }));
        }
        if !grid.is_empty() || *unanswered_calls > 0 {
            page.heading(
                "Latency",
                &"as seen at the point of capture; percentiles within 0.1%".into(),
            );
            page.grid(&grid);
        }
        self.left_out(page);
        if *unanswered_calls > 0 {
            let calls = Counted(*unanswered_calls, "RPC call");
            page.note(&text!(
                "{calls} with no reply in the capture; --show journeys lists all calls."
            ));
        }
        if self.unmatched {
            page.note(
                &"≈ Some messages waited too long for their match, so these cover only a part."
                    .into(),
            );
        }

        let mut grid = columns("Messages");
        for (&activity, spread) in sizes {
            let size = |bytes| text!("{}", Size(bytes));
            grid.row(
                cells(Text::of(ink(activity), activity), spread, size).chain([size(spread.total)]),
            );
        }
        if !grid.is_empty() {
            page.heading("Body sizes", &Text::default());
            page.grid(&grid);
        }
    }

    /// The slowest messages are the likeliest to have one end of their wait outside the capture.
    fn left_out(&self, page: &mut Page) {
        let stats = &self.stats;
        for &latency in stats.latencies.keys() {
            let count = stats.left_out(latency);
            let (what, why) = match latency {
                Latency::Confirm => (["publish", "publishes"], "with no confirm in the capture"),
                Latency::Delivery => (["delivery", "deliveries"], "with no publish in the capture"),
                Latency::Ack => (
                    ["delivery", "deliveries"],
                    "with no ack or reject in the capture",
                ),
                Latency::Reject | Latency::Rpc => continue,
            };
            if count > 0 {
                page.note(&text!(
                    "Left out: {} {} {why}, which may have waited longer.",
                    Count(count),
                    what[usize::from(count > 1)]
                ));
            }
        }
        if let Some((count, longest)) = stats
            .waiting()
            .filter(|_| stats.latencies.contains_key(&Latency::Delivery))
        {
            let what = if count > 1 { "publishes" } else { "publish" };
            page.note(&text!(
                "Left out: {} {what} with no delivery in the capture, the oldest {longest} before its end.",
                Count(count)
            ));
        }
    }

    fn busiest(&self, grouping: Grouping, page: &mut Page) {
        let ranking = self.stats.ranking(grouping);
        let has_exchanges = ranking.iter().any(|it| it.item.exchange.is_some());
        let (heading, title) = match grouping {
            Grouping::Exchange => ("Busiest exchanges", "Exchange"),
            Grouping::Route if has_exchanges => ("Busiest routing keys", "Exchange / key"),
            Grouping::Route => ("Busiest addresses and topics", "Address"),
            Grouping::Queue => ("Busiest queues", "Queue"),
        };
        let mut vhosts = ranking.iter().filter_map(|it| it.item.vhost.as_ref());
        let several_vhosts = vhosts
            .next()
            .is_some_and(|first| vhosts.any(|other| other != first));
        let mut columns = vec![Column::left("Vhost"), Column::left(title)];
        columns.extend(COUNTED.map(|(_, column)| column));
        columns.extend([
            Column::right("Bytes moved").spare(0),
            Column::left("Over time").spare(1),
        ]);
        let mut grid = Grid::new(&columns);
        for Ranked {
            item: group,
            missed,
            ..
        } in ranking.iter().take(page.style.extent.room(LISTED))
        {
            let vhost = group
                .vhost
                .as_ref()
                .filter(|_| several_vhosts)
                .map(Text::from_wire)
                .unwrap_or_default();
            let name = match (grouping, group.exchange.as_deref(), &*group.name) {
                (Grouping::Exchange, _, []) => text!(Ink::Dim, "(default)"),
                (_, exchange, []) => {
                    Text::join([name(exchange, page), text!(Ink::Dim, "(no key)")], " / ")
                }
                (_, exchange, key) => {
                    Text::join([name(exchange, page), name(Some(key), page)], " / ")
                }
            };
            let rest = [
                text!("{}", Size(group.counts.body_bytes)),
                sparkline(group.rate.series(self.stats.axis).as_ref(), page),
            ];
            grid.row(
                [vhost, name]
                    .into_iter()
                    .chain(counted(&group.counts, *missed))
                    .chain(rest),
            );
        }
        table(
            heading,
            &grid,
            ranking.len(),
            self.stats.floor(grouping),
            page,
        );
    }

    fn consumers(&self, page: &mut Page) {
        let ranking = self.stats.consumers.ranking();
        let mut columns = vec![Column::left("Consumer"), Column::left("Queue")];
        columns.extend(COUNTED.map(|(_, column)| column));
        columns.extend([
            Column::right("Prefetch").spare(3),
            Column::right("Most unacked").spare(1),
            Column::right("Slowest ack").spare(2),
            Column::right("Stalled").spare(6),
            Column::left("Tag").spare(0),
        ]);
        let mut grid = Grid::new(&columns);
        for Ranked {
            item: consumer_stats,
            missed,
            ..
        } in ranking.iter().take(page.style.extent.room(LISTED))
        {
            let prefetch = match (consumer_stats.acks, consumer_stats.prefetch) {
                _ if consumer_stats.mode == ConsumeMode::Polls => text!(Ink::Dim, "polls"),
                (Acks::Automatic, _) => text!(Ink::Dim, "auto-ack"),
                (_, Prefetch::Limit(limit)) => number(limit.into()),
                (_, Prefetch::Unlimited) => "no limit".into(),
                (_, Prefetch::Unknown) => Text::default(),
            };
            let rest = [
                Some(prefetch),
                consumer_stats.max_unacked.map(|most| number(most.into())),
                consumer_stats.slowest_ack.map(|span| text!("{span}")),
                (consumer_stats.stalled > Span::ZERO)
                    .then(|| Text::of(Ink::Warning, consumer_stats.stalled)),
                consumer_stats
                    .tag
                    .as_deref()
                    .map(|tag| name(Some(tag), page).clip(page.style.extent.room(20))),
            ];
            let who = [
                describe::client(&consumer_stats.client),
                name(consumer_stats.queue.as_deref(), page),
            ];
            let mut counts = counted(&consumer_stats.counts, *missed);
            if consumer_stats.counts[Activity::Delivered] == 0 {
                counts[DELIVERED] = number(0);
            }
            grid.row(
                who.into_iter()
                    .chain(counts)
                    .chain(rest.map(Option::unwrap_or_default)),
            );
        }
        table(
            "Busiest consumers",
            &grid,
            ranking.len(),
            self.stats.consumers.floor(),
            page,
        );
    }
}

/// The columns of counts. Those that stay empty are not drawn.
const COUNTED: [(Activity, Column); 7] = [
    (Activity::Published, Column::right("Published")),
    (Activity::Stored, Column::right("Stored")),
    (Activity::Returned, Column::right("Returned").spare(7)),
    (Activity::Delivered, Column::right("Delivered")),
    (Activity::Redelivered, Column::right("Redelivered").spare(4)),
    (Activity::Acked, Column::right("Acked").spare(8)),
    (Activity::Rejected, Column::right("Rejected").spare(5)),
];
const DELIVERED: usize = 3;

fn counted(counts: &Counts, missed: u64) -> [Text; COUNTED.len()] {
    COUNTED.map(|(activity, _)| match counts[activity] {
        0 => Text::default(),
        count => text!("{}{}", if missed > 0 { "≈" } else { "" }, Count(count)),
    })
}

/// Draws the first of `known` rows, and says what it leaves out.
fn table(heading: &'static str, grid: &Grid, known: usize, floor: Option<u64>, page: &mut Page) {
    if grid.is_empty() {
        return;
    }
    let more = if floor.is_some() { "more than " } else { "" };
    let cut = (grid.len() < known).then(|| {
        text!(
            "{} of {more}{}; --full lists more",
            grid.len(),
            Count(known as u64)
        )
    });
    let dropped = grid.dropped(page.style.width).join(", ");
    let narrow = (!dropped.is_empty()).then(|| text!("a wider terminal adds {dropped}"));
    page.heading(heading, &Text::join(cut.into_iter().chain(narrow), "; "));
    page.grid(grid);
    if let Some(floor) = floor {
        let floor = Counted(floor, "message");
        page.note(&text!("≈ Too many to count each: a marked count may be short by up to {floor}, and none that was dropped had more."));
    }
}

fn ink(activity: Activity) -> Ink {
    match activity {
        Activity::Published | Activity::Stored => Ink::Publish,
        Activity::Delivered => Ink::Deliver,
        Activity::Confirmed | Activity::Acked => Ink::Good,
        Activity::Refused | Activity::Returned | Activity::Redelivered | Activity::Rejected => {
            Ink::Warning
        }
    }
}

fn name(name: Option<&[u8]>, page: &Page) -> Text {
    Text::build(|text| {
        text.wire_within(
            name.unwrap_or_default(),
            page.style.extent.room(describe::NAME),
        )
    })
}

fn number(count: u64) -> Text {
    text!("{}", Count(count))
}

/// A span that is a whole number of milliseconds, without the decimal.
fn round(span: Span) -> String {
    span.to_string().replace(".0 ", " ")
}

fn per_second(rate: Option<f64>) -> Text {
    match rate {
        None => Text::default(),
        Some(..0.005) => "<0.01".into(),
        Some(rate @ ..1.0) => text!("{rate:.2}"),
        Some(rate @ ..100.0) => text!("{rate:.1}"),
        Some(rate) => number(rate.round() as u64),
    }
}

fn steps_in_a_bar(steps: usize, page: &Page) -> usize {
    if page.style.width < WIDE && steps > STEPS / 2 {
        2
    } else {
        1
    }
}

/// Only nothing is blank, however small beside the peak.
fn sparkline(series: Option<&Series>, page: &Page) -> Text {
    let counts = series.map_or(&[][..], |series| &series.counts);
    let bars = || {
        counts
            .chunks(steps_in_a_bar(counts.len(), page))
            .map(|steps| steps.iter().sum::<u64>())
    };
    let peak = bars().max().unwrap_or(0).max(1);
    Text::build(|text| {
        bars().fold(text, |text, count| {
            text.put(BARS[(count * 8).div_ceil(peak) as usize])
        })
    })
}
