//! Gives the statistics as `stat` records. docs/json.md describes their fields.

use super::{Distribution, Group, Grouping, Latency, Series, Stats};
use crate::model::{Put, Record, Sink, TallyType, Value, Visitor};
use crate::schema::rfc3339;
use crate::views::tally::{Activity, Ranked};

const NANOS_PER_MILLI: f64 = 1e6;

/// Each field's name, and the percentile that it holds.
const LATENCY_FIELDS: [(&str, u8); 4] = [
    ("p50_ms", 50),
    ("p90_ms", 90),
    ("p99_ms", 99),
    ("max_ms", 100),
];
const SIZE_FIELDS: [(&str, u8); 4] = [
    ("p50_bytes", 50),
    ("p90_bytes", 90),
    ("p99_bytes", 99),
    ("max_bytes", 100),
];

impl Stats {
    /// Emits a record for each rate, latency, size and group.
    pub fn emit_records(&self, sink: &mut dyn Sink) {
        for (activity, count) in self.counts.nonzero(&Activity::ALL) {
            emit(sink, "rate", |visitor| {
                visitor.put("name", activity.name());
                visitor.put("count", count);
                put_series(visitor, self.series_of_activity(activity));
            });
        }
        for (&latency, waits) in &self.latencies.measured {
            emit(sink, "latency", |visitor| {
                self.put_latency(visitor, latency, waits)
            });
        }
        for (&activity, sizes) in &self.sizes {
            emit(sink, "size", |visitor| put_sizes(visitor, activity, sizes));
        }
        for grouping in Grouping::ALL {
            for (index, ranked) in self.groups.ranking(grouping).into_iter().enumerate() {
                emit(sink, grouping.name(), |visitor| {
                    visitor.put("rank", index + 1);
                    self.put_group(visitor, grouping, ranked);
                });
            }
        }
    }

    fn put_latency(&self, visitor: &mut dyn Visitor, latency: Latency, waits: &Distribution) {
        visitor.put("name", latency.name());
        put_waits(visitor, waits);

        let left_out = self.latencies.left_out(latency);
        if left_out > 0 {
            visitor.put("left_out", left_out);
        }
        if latency == Latency::Confirm && self.latencies.inferred_confirms > 0 {
            visitor.put("inferred", self.latencies.inferred_confirms);
        }
        if latency == Latency::Delivery
            && let Some(waiting) = self.latencies.still_waiting(self.axis)
        {
            visitor.put("waiting", waiting.count);
            visitor.put("longest_waiting_ms", waiting.longest.as_millis());
        }
    }

    fn put_group(&self, visitor: &mut dyn Visitor, grouping: Grouping, ranked: &Ranked<Group>) {
        let group = &ranked.item;
        visitor.put_some("vhost", group.vhost.as_deref());
        visitor.put_some("exchange", group.exchange.as_deref());
        let name_field = match (grouping, &group.exchange) {
            (Grouping::Route, Some(_)) => "routing_key",
            (Grouping::Route, None) => "address",
            _ => grouping.name(),
        };
        visitor.put(name_field, &*group.name);

        visitor.put("count", ranked.messages);
        if ranked.is_approximate() {
            visitor.put("approximate", true);
            visitor.put("count_at_most", ranked.messages + ranked.missed);
        }
        let usual = match grouping {
            Grouping::Exchange | Grouping::Route => &Activity::OF_EXCHANGES,
            Grouping::Queue => &Activity::OF_QUEUES,
        };
        group.counts.put_fields(visitor, usual);
        put_series(visitor, self.series_of(group));
    }
}

/// Emits one `stat` record, whose fields after `kind` come from `put_fields`.
pub(super) fn emit(sink: &mut dyn Sink, kind: &str, put_fields: impl Fn(&mut dyn Visitor)) {
    let fields = |visitor: &mut dyn Visitor| {
        visitor.put("kind", kind);
        put_fields(visitor);
    };
    sink.record(&Record::Tally(TallyType::Stat, &fields));
}

pub(super) fn put_waits(visitor: &mut dyn Visitor, waits: &Distribution) {
    visitor.put("count", waits.count());
    for (name, percent) in LATENCY_FIELDS {
        visitor.put(name, waits.percentile(percent) as f64 / NANOS_PER_MILLI);
    }
    visitor.put_some("max_packet", waits.max_packet);
}

fn put_sizes(visitor: &mut dyn Visitor, activity: Activity, sizes: &Distribution) {
    visitor.put("name", activity.name());
    visitor.put("count", sizes.count());
    for (name, percent) in SIZE_FIELDS {
        visitor.put(name, sizes.percentile(percent));
    }
    visitor.put_some("max_packet", sizes.max_packet);
    visitor.put("body_bytes", sizes.total);
}

fn put_series(visitor: &mut dyn Visitor, series: Option<Series>) {
    let Some(series) = series else { return };
    let to_six_decimals = |rate: f64| (rate * 1e6).round() / 1e6;
    visitor.put_some("per_second", series.per_second().map(to_six_decimals));
    visitor.put_some(
        "peak_per_second",
        series.peak_per_second().map(to_six_decimals),
    );
    visitor.put("started", &rfc3339(series.axis.start.captured()));
    visitor.put("step_seconds", series.axis.step());

    let counts = |list: &mut dyn Visitor| {
        for &count in &series.counts {
            list.put("", count);
        }
    };
    visitor.put("series", Value::List(&counts));
}
