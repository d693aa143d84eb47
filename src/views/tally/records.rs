//! The fields of the `stat`, `exchange`, `queue` and `binding` records. docs/json.md is the reference.

use super::*;

fn emit(sink: &mut dyn Sink, tally: TallyType, fields: impl Fn(&mut dyn Visitor)) {
    sink.record(&Record::Tally(tally, &fields));
}

pub fn stats(stats: &Stats, sink: &mut dyn Sink) {
    let mut stat = |kind: &str, fields: &dyn Fn(&mut dyn Visitor)| {
        emit(sink, TallyType::Stat, |v| {
            v.put("kind", kind);
            fields(v);
        });
    };
    for activity in Activity::ALL
        .into_iter()
        .filter(|&activity| stats.counts[activity] > 0)
    {
        stat("rate", &|v| {
            v.put("name", activity.name());
            v.put("count", stats.counts[activity]);
            series(stats.rates[activity as usize].series(stats.axis), v);
        });
    }
    for (latency, spread) in &stats.latencies {
        stat("latency", &|v| {
            v.put("name", latency.name());
            v.put("count", spread.count());
            for (name, percent) in [
                ("p50_ms", 50),
                ("p90_ms", 90),
                ("p99_ms", 99),
                ("max_ms", 100),
            ] {
                v.put(name, spread.percentile(percent) as f64 / 1e6);
            }
            v.put_some("max_packet", spread.max_packet);
            v.put_some(
                "left_out",
                Some(stats.left_out(*latency)).filter(|&count| count > 0),
            );
            if let Some((count, longest)) =
                stats.waiting().filter(|_| *latency == Latency::Delivery)
            {
                v.put("waiting", count);
                v.put("longest_waiting_ms", longest.as_millis());
            }
        });
    }
    for (activity, spread) in &stats.sizes {
        stat("size", &|v| {
            v.put("name", activity.name());
            v.put("count", spread.count());
            for (name, percent) in [
                ("p50_bytes", 50),
                ("p90_bytes", 90),
                ("p99_bytes", 99),
                ("max_bytes", 100),
            ] {
                v.put(name, spread.percentile(percent));
            }
            v.put_some("max_packet", spread.max_packet);
            v.put("body_bytes", spread.total);
        });
    }
    for grouping in Grouping::ALL {
        for (
            index,
            Ranked {
                item: group,
                messages,
                missed,
                ..
            },
        ) in stats.ranking(grouping).into_iter().enumerate()
        {
            stat(grouping.name(), &|v| {
                v.put("rank", index + 1);
                v.put_some("vhost", group.vhost.as_deref());
                v.put_some("exchange", group.exchange.as_deref());
                let name = match (grouping, &group.exchange) {
                    (Grouping::Route, Some(_)) => "routing_key",
                    (Grouping::Route, None) => "address",
                    _ => grouping.name(),
                };
                v.put(name, &*group.name);
                v.put("count", *messages);
                if *missed > 0 {
                    v.put("approximate", true);
                    v.put("count_at_most", messages + missed);
                }
                counts(
                    &group.counts,
                    if grouping == Grouping::Queue {
                        &TAKEN
                    } else {
                        &ROUTED
                    },
                    v,
                );
                series(group.rate.series(stats.axis), v);
            });
        }
    }
}

const ROUTED: [Activity; 4] = [
    Activity::Published,
    Activity::Returned,
    Activity::Delivered,
    Activity::Redelivered,
];
const TAKEN: [Activity; 4] = [
    Activity::Delivered,
    Activity::Redelivered,
    Activity::Acked,
    Activity::Rejected,
];

/// The `usual` ones even where they are zero, so that they can be added up.
fn counts(counts: &Counts, usual: &[Activity], v: &mut dyn Visitor) {
    for activity in Activity::ALL
        .into_iter()
        .filter(|activity| usual.contains(activity) || counts[*activity] > 0)
    {
        v.put(activity.name(), counts[activity]);
    }
    v.put("body_bytes", counts.body_bytes);
}

fn series(series: Option<Series>, v: &mut dyn Visitor) {
    let Some(series) = series else { return };
    let rounded = |rate: f64| (rate * 1e6).round() / 1e6;
    v.put_some("per_second", series.per_second().map(rounded));
    v.put_some("peak_per_second", series.peak_per_second().map(rounded));
    v.put(
        "started",
        &crate::schema::rfc3339(series.axis.start.captured()),
    );
    v.put("step_seconds", series.axis.step());
    v.put(
        "series",
        Value::List(&|v: &mut dyn Visitor| series.counts.iter().for_each(|&it| v.put("", it))),
    );
}

/// An empty name is one that the capture lacks.
fn known(name: &[u8]) -> Option<&[u8]> {
    Some(name).filter(|name| !name.is_empty())
}

pub fn topology(topology: &Topology, sink: &mut dyn Sink) {
    let consumers_by_queue = topology.consumers.by_queue();
    for (vhost_name, vhost) in &topology.vhosts {
        for (name, exchange) in &vhost.exchanges {
            emit(sink, TallyType::Exchange, |v| {
                v.put_some("vhost", known(vhost_name));
                v.put("exchange", &**name);
                place(exchange, &ROUTED, v);
            });
        }
        for (name, queue) in &vhost.queues {
            emit(sink, TallyType::Queue, |v| {
                v.put_some("vhost", known(vhost_name));
                v.put_some("queue", known(name));
                place(queue, &TAKEN, v);
                v.put(
                    "consumers",
                    consumers_by_queue
                        .get(&(vhost_name, name))
                        .map_or(0, Vec::len),
                );
            });
        }
        for entity in [Entity::Exchange, Entity::Queue] {
            for (name, source) in vhost.places(entity) {
                bindings((vhost_name, vhost), (entity, name), source, sink);
            }
        }
    }
}

fn place(place: &Place, usual: &[Activity], v: &mut dyn Visitor) {
    v.put("declared", place.settings.is_some());
    if let Some(settings) = &place.settings {
        settings.fields().each(|field| match field.name {
            b"type" => v.put("exchange_type", field.value),
            _ => v.field(field),
        });
    }
    v.put_some("ready", place.ready);
    v.put_some("deleted", place.deleted.then_some(true));
    counts(&place.counts, usual, v);
}

fn bindings(
    (vhost_name, vhost): (&[u8], &Vhost),
    from: (Entity, &[u8]),
    source: &Place,
    sink: &mut dyn Sink,
) {
    for (to, link) in source.links() {
        let ends = |v: &mut dyn Visitor| {
            v.put_some("vhost", known(vhost_name));
            v.put("source", from.1);
            v.put("source_type", from.0.name());
            v.put_some("destination", known(to.1));
            v.put("destination_type", to.0.name());
        };
        for (key, bound) in link.each_binding() {
            emit(sink, TallyType::Binding, |v| {
                ends(v);
                v.put("declared", true);
                v.put("routing_key", key);
                v.put("arguments", Value::Map(&bound.arguments));
                v.put_some(
                    "deleted",
                    (!vhost.still_binds(source, to, bound)).then_some(true),
                );
                v.put("route_delivered", link.delivered);
            });
        }
        if link.observed > 0 {
            let keys = |v: &mut dyn Visitor| {
                link.observed_keys
                    .first
                    .iter()
                    .for_each(|key| v.put("", &**key))
            };
            emit(sink, TallyType::Binding, |v| {
                ends(v);
                v.put("declared", false);
                v.put("example_keys", Value::List(&keys));
                v.put("route_delivered", link.observed);
            });
        }
    }
}
