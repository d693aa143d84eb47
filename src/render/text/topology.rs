//! Exchanges with their bindings, and queues with their consumers, as trees.

use std::collections::BTreeSet;

use super::Panel;
use super::kit::units::{Count, Counted};
use super::kit::{Ink, Page, Text, describe, text, tree, value};
use crate::limits;
use crate::model::*;
use crate::views::tally::{
    Activity, ByQueue, Client, ConsumeMode, ConsumerStats, Counts, Examples, Link, Name, Place,
    Ranked, Topology, Vhost,
};

/// An exchange further down than this starts a tree of its own.
const DEPTH: usize = 6;
/// How many bindings between the same two places, and how many consumers of one queue, are listed.
const LISTED: usize = 12;

#[derive(Default)]
pub struct Map(Topology);

impl Sink for Map {
    fn record(&mut self, record: &Record<'_>) {
        self.0.add(record);
    }
}

impl Panel for Map {
    fn draw(&self, page: &mut Page) {
        let Map(topology) = self;
        if topology.vhosts.is_empty() {
            page.heading("Topology", &"no exchanges, queues or consumers".into());
        }
        let consumers_by_queue = topology.consumers.by_queue();
        for (name, vhost) in &topology.vhosts {
            let remark = match (&**name, topology.vhosts.len()) {
                ([], 1) => Text::default(),
                ([], _) => "on connections that show no vhost".into(),
                _ => Text::build(|text| text.put("in vhost ").wire(name)),
            };
            let mut drawing = Drawing {
                name,
                vhost,
                consumers_by_queue: &consumers_by_queue,
                drawn: BTreeSet::new(),
                page,
            };
            drawing.exchanges(&remark);
            drawing.queues(&remark);
        }
        let places = topology.vhosts.values().flat_map(|it| &it.exchanges);
        let mut links = places
            .filter(|(name, _)| !name.is_empty())
            .flat_map(|(_, place)| place.links());
        page.gap();
        if links.any(|(_, link)| link.observed > 0) {
            page.note(
                &"An observed route is one that deliveries took; the capture has no binding for it.".into(),
            );
        }
        if topology.is_partial() {
            page.note(&text!(
                "≈ What came after {} is left out; narrow it with --conn or -Y.",
                limits::TOPOLOGY
            ));
        }
        if topology.consumers.floor().is_some() {
            page.note(&"≈ Too many consumers to keep: the least busy are left out, and a marked count may be short.".into());
        }
    }
}

/// One virtual host on its way to the page.
struct Drawing<'a, 'p> {
    name: &'a [u8],
    vhost: &'a Vhost,
    consumers_by_queue: &'a ByQueue<'a>,
    /// The exchanges whose bindings have been drawn.
    drawn: BTreeSet<&'a [u8]>,
    page: &'p mut Page,
}

/// A line of a tree, and the exchange whose bindings may hang from it.
type Branch<'a> = (Vec<Text>, Option<&'a [u8]>);

impl<'a> Drawing<'a, '_> {
    fn exchanges(&mut self, remark: &Text) {
        let exchanges = &self.vhost.exchanges;
        if !exchanges.is_empty() {
            self.page.heading("Exchanges", remark);
        }
        let fed: BTreeSet<_> = exchanges
            .values()
            .flat_map(|it| it.to_exchanges.keys())
            .collect();
        let (inner, roots): (Vec<_>, Vec<_>) =
            exchanges.iter().partition(|(name, _)| fed.contains(name));
        for (name, exchange) in roots.into_iter().chain(inner) {
            if self.drawn.insert(name) {
                let title = if name.is_empty() {
                    "(default)".into()
                } else {
                    self.wire(name)
                };
                let cells = [vec![title.in_ink(Ink::Strong)], self.summary(exchange)].concat();
                tree::root(self.page, &cells, exchange.links().next().is_some());
                self.branches(exchange, self.links(name, exchange), "", 0);
            }
        }
    }

    fn queues(&mut self, remark: &Text) {
        let queues = &self.vhost.queues;
        if !queues.is_empty() {
            let all_addresses =
                self.vhost.exchanges.is_empty() && queues.values().all(|queue| queue.is_address);
            self.page.heading(
                if all_addresses {
                    "Addresses and topics"
                } else {
                    "Queues"
                },
                remark,
            );
        }
        for (name, queue) in queues {
            let (consumers_by_queue, room) =
                (self.takers_of(name), self.page.style.extent.room(LISTED));
            let mut rows: Vec<_> = consumers_by_queue
                .iter()
                .take(room)
                .map(|consumer_stats| consumer(consumer_stats))
                .collect();
            rows.extend(more(consumers_by_queue.len(), room, "consumer"));
            tree::align(&mut rows, self.page.style.width);
            let mut branches = self.links(name, queue);
            branches.extend(rows.into_iter().map(|row| (row, None)));
            let cells = [
                vec![self.queue_name(name).in_ink(Ink::Strong)],
                self.summary(queue),
            ]
            .concat();
            tree::root(self.page, &cells, !branches.is_empty());
            self.branches(queue, branches, "", 0);
        }
    }

    fn branches(&mut self, source: &Place, branches: Vec<Branch<'a>>, stem: &str, depth: usize) {
        let count = branches.len();
        for (index, (mut cells, below)) in branches.into_iter().enumerate() {
            let lead = format!("{stem}{}", tree::fork(index + 1 == count));
            let Some((name, exchange)) =
                below.and_then(|name| self.vhost.exchanges.get_key_value(name))
            else {
                tree::branch(self.page, &lead, &cells);
                continue;
            };
            let is_new = depth < DEPTH && self.drawn.insert(name);
            cells.extend(match is_new {
                true => self.summary(exchange),
                false if std::ptr::eq(exchange, source) => vec![text!(Ink::Dim, "(itself)")],
                false if self.drawn.contains(&**name) => vec![text!(Ink::Dim, "(see above)")],
                false => vec![text!(Ink::Dim, "(see below)")],
            });
            tree::branch(self.page, &lead, &cells);
            if is_new {
                let stem = format!("{stem}{}", tree::stem(index + 1 == count));
                self.branches(exchange, self.links(name, exchange), &stem, depth + 1);
            }
        }
    }

    /// A line for the bindings to each place, and one for each observed route.
    fn links(&self, name: &[u8], source: &'a Place) -> Vec<Branch<'a>> {
        let (mut rows, mut below) = (Vec::new(), Vec::new());
        for (to, link) in source.links() {
            if !link.bindings.is_empty() {
                rows.push(self.route(self.bindings(source, to, link), to, link.delivered));
                below.push((to.0 == Entity::Exchange).then_some(to.1));
            }
            if name.is_empty() && (link.observed > 0 || link.published > 0) {
                let mut row = self.route(text!(Ink::Dim, "(by name)"), to, 0);
                let counts = [(link.published, "published"), (link.observed, "delivered")];
                let counts = counts
                    .into_iter()
                    .filter(|&(count, _)| count > 0)
                    .map(|(count, activity)| text!("{} {activity}", Count(count)));
                let unseen = (!self.vhost.queues.contains_key(to.1))
                    .then(|| text!(Ink::Dim, "queue not seen"));
                row.pop();
                row.push(Text::join(counts.chain(unseen), ", "));
                rows.push(row);
                below.push(None);
            } else if link.observed > 0 {
                let label = Text::join(
                    [
                        text!(Ink::Accent, "observed"),
                        self.keys(&link.observed_keys),
                    ],
                    " ",
                );
                rows.push(self.route(label, to, link.observed));
                below.push(None);
            }
        }
        tree::align(&mut rows, self.page.style.width);
        rows.into_iter().zip(below).collect()
    }

    fn route(&self, label: Text, (entity, name): (Entity, &[u8]), delivered: u64) -> Vec<Text> {
        let to = |name: Text| Text::join([text!(Ink::Dim, "─▶"), name], " ");
        let delivered = if delivered > 0 {
            text!("{} delivered", Count(delivered))
        } else {
            Text::default()
        };
        if entity == Entity::Exchange {
            return vec![
                label,
                to(Text::join(
                    ["exchange".into(), self.wire(name).in_ink(Ink::Strong)],
                    " ",
                )),
                delivered,
            ];
        }
        let consumers_by_queue = match self.takers_of(name) {
            [] => Text::default(),
            [only] => to(describe::client(&only.item.client)),
            // They need not share one queue.
            _ if name.is_empty() => Text::default(),
            all => to(text!("{}", Counted(all.len() as u64, "consumer"))),
        };
        vec![
            label,
            to(self.queue_name(name)),
            consumers_by_queue,
            delivered,
        ]
    }

    fn bindings(&self, source: &Place, to: (Entity, &[u8]), link: &Link) -> Text {
        let room = self.page.style.extent.room(LISTED);
        let labels = link.each_binding().take(room).map(|(key, bound)| {
            let mut label = match (source.exchange_type(), key) {
                (Some(b"fanout"), []) => text!(Ink::Dim, "(all)"),
                (_, []) if !bound.arguments.0.is_empty() => Text::default(),
                _ => self.key(key),
            };
            if !bound.arguments.0.is_empty() {
                value::inline(
                    label.separate(" "),
                    Value::Map(&bound.arguments),
                    self.name_room(),
                );
            }
            if !self.vhost.still_binds(source, to, bound) {
                label.paint(Ink::Warning, " (removed)");
            }
            label
        });
        Text::join(
            labels.chain(
                more(link.each_binding().count(), room, "binding")
                    .into_iter()
                    .flatten(),
            ),
            ", ",
        )
    }

    /// How it was declared, and what went into it.
    fn summary(&self, place: &Place) -> Vec<Text> {
        let mut traits = Vec::new();
        let settings = place.settings.as_ref().map_or(NO_FIELDS, Table::fields);
        settings.each(|Field { name, value, .. }| match value {
            Value::Bool(true) => traits.push(Text::from_wire(name)),
            Value::Text(word) => traits.push(self.wire(word)),
            Value::Map(arguments) => arguments.each(|argument| {
                let mut text = self.wire(argument.name);
                value::inline(text.put("="), argument.value, self.name_room());
                traits.push(text);
            }),
            _ => {}
        });
        let traits = Text::join(traits, ", ");
        let traits = (!traits.is_empty())
            .then(|| Text::build(|it| it.put("(").append(&traits).put(")")).in_ink(Ink::Dim));

        let mut published = activities(&place.counts, &[Activity::Published], 0);
        if !published.is_empty() {
            published
                .put(" by ")
                .append(&examples(&place.publishers, publisher));
        }
        if place.links().next().is_none() && !place.keys.first.is_empty() {
            published
                .separate(" ")
                .put("as ")
                .append(&self.keys(&place.keys));
        }
        let facts = [
            place.deleted.then(|| text!(Ink::Warning, "deleted")),
            place
                .ready
                .filter(|&it| it > 0)
                .map(|it| text!("{} ready when last declared", Count(it.into()))),
            Some(published),
            Some(activities(
                &place.counts,
                &[Activity::Stored, Activity::Returned],
                0,
            )),
        ];
        vec![
            traits.unwrap_or_default(),
            Text::join(facts.into_iter().flatten(), "; "),
        ]
    }

    fn takers_of(&self, queue: &[u8]) -> &'a [&'a Ranked<ConsumerStats>] {
        let queue = self
            .vhost
            .queues
            .get_key_value(queue)
            .map_or(&[][..], |(name, _)| name);
        self.consumers_by_queue
            .get(&(self.name, queue))
            .map_or(&[], Vec::as_slice)
    }

    fn name_room(&self) -> usize {
        self.page.style.extent.room(describe::NAME)
    }

    fn wire(&self, name: &[u8]) -> Text {
        Text::build(|text| text.wire_within(name, self.name_room()))
    }

    fn key(&self, key: &[u8]) -> Text {
        if key.is_empty() {
            "\"\"".into()
        } else {
            self.wire(key)
        }
    }

    fn keys(&self, keys: &Examples<Name>) -> Text {
        examples(keys, |key| self.key(key))
    }

    fn queue_name(&self, name: &[u8]) -> Text {
        if name.is_empty() {
            "(name not captured)".into()
        } else {
            self.wire(name)
        }
    }
}

fn publisher(client: &Client) -> Text {
    match &client.name {
        Some(name) if name.len() <= describe::CLIENT_NAME => {
            Text::build(|text| value::quoted(text, name, name.len()))
        }
        _ => text!("conn {}", client.conn),
    }
}

fn consumer(
    Ranked {
        item: consumer_stats,
        missed,
        ..
    }: &Ranked<ConsumerStats>,
) -> Vec<Text> {
    let terms = [
        (consumer_stats.mode == ConsumeMode::Polls).then(|| "polls".into()),
        match (consumer_stats.acks, consumer_stats.prefetch) {
            (Acks::Automatic, _) => Some("auto-ack".into()),
            (_, Prefetch::Limit(limit)) => Some(text!("prefetch {}", Count(limit.into()))),
            (_, Prefetch::Unlimited) => Some("no prefetch limit".into()),
            (_, Prefetch::Unknown) => None,
        },
    ];
    let taken = activities(
        &consumer_stats.counts,
        &[
            Activity::Delivered,
            Activity::Redelivered,
            Activity::Acked,
            Activity::Rejected,
        ],
        *missed,
    );
    let taken = if taken.is_empty() {
        "nothing delivered".into()
    } else {
        taken
    };
    vec![
        describe::client(&consumer_stats.client),
        Text::join(terms.into_iter().flatten(), ", ").in_ink(Ink::Dim),
        taken,
    ]
}

/// As in `3 delivered, 2 acked`.
fn activities(counts: &Counts, which: &[Activity], missed: u64) -> Text {
    let mark = if missed > 0 { "≈" } else { "" };
    let done = which.iter().filter(|&&activity| counts[activity] > 0);
    Text::join(
        done.map(|&activity| text!("{mark}{} {activity}", Count(counts[activity]))),
        ", ",
    )
}

fn examples<T>(examples: &Examples<T>, show: impl Fn(&T) -> Text) -> Text {
    Text::join(
        examples
            .first
            .iter()
            .map(show)
            .chain(examples.has_more.then(|| "…".into())),
        ", ",
    )
}

fn more(count: usize, room: usize, noun: &'static str) -> Option<Vec<Text>> {
    (count > room).then(|| {
        vec![text!(
            Ink::Dim,
            "… {} in all (--full)",
            Counted(count as u64, noun)
        )]
    })
}
