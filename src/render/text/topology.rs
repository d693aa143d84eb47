//! Draws the topology view as trees: exchanges with their routes, and queues with their consumers.

use super::Panel;
use super::kit::units::{Count, Counted};
use super::kit::{Ink, Page, Text, describe, text, tree, value};
use crate::limits;
use crate::model::Value;
use crate::views::ChannelLabel;
use crate::views::tally::{Activity, ConsumerStats, FlowControl, Name, Ranked};
use crate::views::topology::{
    BindingKey, BindingRow, Destination, Examples, Listed, QueueConsumers, Resource, RouteRow,
    Setting, Subtree, Topology, Tree, VhostOutline, Via,
};

impl Panel for Topology {
    fn draw(&self, page: &mut Page) {
        let vhosts = self.outline(page.style.extent);
        if vhosts.is_empty() {
            page.heading("Topology", &"no exchanges, queues or consumers".into());
        }
        for vhost in &vhosts {
            let remark = match vhost.name {
                [] if vhosts.len() == 1 => Text::default(),
                [] => "on connections that show no vhost".into(),
                name => Text::build(|text| text.put("in vhost ").wire(name)),
            };
            draw_vhost(vhost, &remark, page);
        }
        page.gap();
        draw_notes(self, page);
    }
}

fn draw_notes(topology: &Topology, page: &mut Page) {
    if topology.has_observed_routes() {
        page.note(&text!(
            "An observed route is one that deliveries took; the capture has no binding for it."
        ));
    }
    if topology.has_nameless_route() {
        page.note(&text!(
            "(name not captured) can stand for several names, \
             so its consumers may read from other publishers."
        ));
    }
    if topology.is_partial() {
        page.note(&text!(
            "≈ What came after {} is left out; narrow it with --conn or -Y.",
            limits::TOPOLOGY
        ));
    }
    if topology.has_evicted_consumers() {
        page.note(&text!(
            "≈ Too many consumers to keep: the least busy are left out, \
             and a marked count may be short."
        ));
    }
}

/// `remark` follows each heading, and says which vhost this is.
fn draw_vhost(vhost: &VhostOutline<'_>, remark: &Text, page: &mut Page) {
    let cells = Cells {
        name_room: page.style.extent.room(describe::NAME_ROOM),
    };

    if !vhost.exchanges.is_empty() {
        page.heading("Exchanges", remark);
    }
    for exchange in &vhost.exchanges {
        let root = cells.root(cells.name_or(exchange.name, "(default)"), exchange.resource);
        tree::root(page, &root, exchange.resource.has_edges());
        draw_branches(exchange, "", cells, page);
    }

    if !vhost.queues.is_empty() {
        let heading = match vhost.terms.places {
            Some(places) => places,
            None if vhost.has_only_addresses => "Addresses and topics",
            None => "Queues",
        };
        page.heading(heading, remark);
    }
    for queue in &vhost.queues {
        let root = cells.root(cells.queue_name(queue.name), queue.resource);
        let has_branches = !queue.routes.is_empty() || queue.consumers.total > 0;
        tree::root(page, &root, has_branches);
        draw_branches(queue, "", cells, page);
    }
}

/// Draws a line for each route and then for each consumer. `stem` holds the vertical lines of the
/// levels above, with which each line starts.
fn draw_branches(parent: &Tree<'_>, stem: &str, cells: Cells, page: &mut Page) {
    // Routes and consumers have different columns, so each kind is aligned on its own.
    let mut lines: Vec<_> = parent
        .routes
        .iter()
        .map(|route| cells.route(route))
        .collect();
    tree::align(&mut lines, page.style.width);
    let mut consumer_lines = consumer_lines(&parent.consumers);
    tree::align(&mut consumer_lines, page.style.width);
    lines.append(&mut consumer_lines);

    let line_count = lines.len();
    for (index, mut line) in lines.into_iter().enumerate() {
        let subtree = match parent.routes.get(index).map(|route| &route.destination) {
            Some(Destination::Exchange { subtree, .. }) => Some(subtree),
            _ => None,
        };
        match subtree {
            Some(Subtree::Here(exchange)) => line.extend(cells.details(exchange.resource)),
            Some(Subtree::Itself) => line.push(Text::of(Ink::Dim, "(itself)")),
            Some(Subtree::Earlier) => line.push(Text::of(Ink::Dim, "(see above)")),
            Some(Subtree::Later) => line.push(Text::of(Ink::Dim, "(see below)")),
            None => {}
        }

        let is_last = index + 1 == line_count;
        tree::branch(page, &format!("{stem}{}", tree::fork(is_last)), &line);
        if let Some(Subtree::Here(exchange)) = subtree {
            let stem = format!("{stem}{}", tree::stem(is_last));
            draw_branches(exchange, &stem, cells, page);
        }
    }
}

/// Makes the cells that hold names or values from the wire.
#[derive(Clone, Copy)]
pub struct Cells {
    /// Each name or value is cut after this many bytes.
    pub name_room: usize,
}

impl Cells {
    /// Returns the first line of a tree.
    fn root(self, name: Text, resource: &Resource) -> Vec<Text> {
        let mut line = vec![name.in_ink(Ink::Strong)];
        line.extend(self.details(resource));
        line
    }

    /// Returns how an exchange or a queue was declared, and what went into it.
    fn details(self, resource: &Resource) -> [Text; 2] {
        let mut facts = Vec::new();
        if resource.is_deleted {
            facts.push(Text::of(Ink::Warning, "deleted"));
        }
        if let Some(ready @ 1..) = resource.ready {
            facts.push(text!("{} ready when last declared", Count(ready.into())));
        }
        facts.push(self.publishes(resource));
        let others = resource
            .counts
            .nonzero(&[Activity::Stored, Activity::Returned]);
        facts.push(counts(others, ""));
        [self.settings(resource), Text::join(facts, "; ")]
    }

    /// As in `(topic, durable, x-message-ttl=500)`.
    pub fn settings(self, resource: &Resource) -> Text {
        let settings = resource
            .notable_settings()
            .into_iter()
            .map(|setting| match setting {
                Setting::Flag(name) => Text::from_wire(name),
                Setting::Word(word) => self.name(word),
                Setting::Argument { name, value } => {
                    let mut argument = self.name(name);
                    value::inline(argument.put("="), value.value(), self.name_room);
                    argument
                }
            });
        let settings = Text::join(settings, ", ");
        if settings.is_empty() {
            return Text::default();
        }
        Text::build(|text| text.put("(").append(&settings).put(")")).in_ink(Ink::Dim)
    }

    /// As in `3 published by "shop" as order.new`.
    fn publishes(self, resource: &Resource) -> Text {
        let mut text = counts(resource.counts.nonzero(&[Activity::Published]), "");
        if !text.is_empty() {
            text.put(" by ")
                .append(&examples(&resource.publishers, publisher));
        }
        if let Some(keys) = resource.keys_without_edges() {
            text.separate(" ").put("as ").append(&self.keys(keys));
        }
        text
    }

    /// As in `order.*  ─▶ orders  ─▶ 2 consumers  3 delivered`.
    fn route(self, route: &RouteRow<'_>) -> Vec<Text> {
        let mut line = vec![self.via(&route.via)];
        match &route.destination {
            Destination::Exchange { name, .. } => {
                let name = self.name(name).in_ink(Ink::Strong);
                line.push(arrow_to(Text::join(["exchange".into(), name], " ")));
            }
            Destination::Queue { name, consumers } => {
                line.push(arrow_to(self.queue_name(name)));
                line.push(match *consumers {
                    QueueConsumers::NoneKnown => Text::default(),
                    QueueConsumers::One(client) => arrow_to(describe::channel_as_client(client)),
                    QueueConsumers::Several(count) => {
                        arrow_to(text!("{}", Counted(count as u64, "consumer")))
                    }
                });
            }
        }
        line.push(route_traffic(route));
        line
    }

    /// Says what makes messages take a route.
    pub fn via(self, via: &Via<'_>) -> Text {
        match via {
            Via::Bindings(bindings) => self.bindings(bindings),
            Via::QueueName { .. } => Text::of(Ink::Dim, "(by name)"),
            Via::Observed(keys) => {
                Text::join([Text::of(Ink::Accent, "observed"), self.keys(keys)], " ")
            }
        }
    }

    fn bindings(self, bindings: &Listed<BindingRow<'_>>) -> Text {
        let labels = bindings.first.iter().map(|binding| self.binding(binding));
        Text::join(labels.chain(total_if_cut(bindings, "binding")), ", ")
    }

    fn binding(self, binding: &BindingRow<'_>) -> Text {
        let mut label = match binding.key {
            BindingKey::MatchesAll => Text::of(Ink::Dim, "(all)"),
            BindingKey::Unused => Text::default(),
            BindingKey::Key(key) => self.key(key),
        };
        if let Some(arguments) = binding.arguments {
            value::inline(label.separate(" "), Value::Map(arguments), self.name_room);
        }
        if binding.is_removed {
            label.paint(Ink::Warning, " (removed)");
        }
        label
    }

    fn name(self, name: &[u8]) -> Text {
        Text::from_wire_up_to(name, self.name_room)
    }

    pub fn name_or(self, name: &[u8], if_empty: &'static str) -> Text {
        if name.is_empty() {
            if_empty.into()
        } else {
            self.name(name)
        }
    }

    pub fn queue_name(self, name: &[u8]) -> Text {
        self.name_or(name, "(name not captured)")
    }

    fn key(self, key: &[u8]) -> Text {
        self.name_or(key, "\"\"")
    }

    fn keys(self, keys: &Examples<Name>) -> Text {
        examples(keys, |key| self.key(key))
    }
}

fn arrow_to(target: Text) -> Text {
    Text::join([Text::of(Ink::Dim, "─▶"), target], " ")
}

/// As in "3 published, 2 delivered".
pub fn route_traffic(route: &RouteRow<'_>) -> Text {
    let mut parts = Vec::new();
    if let Via::QueueName {
        published: published @ 1..,
        ..
    } = route.via
    {
        parts.push(text!("{} published", Count(published)));
    }
    if route.delivered > 0 {
        parts.push(text!("{} delivered", Count(route.delivered)));
    }
    if let Via::QueueName {
        is_queue_seen: false,
        ..
    } = route.via
    {
        parts.push(Text::of(Ink::Dim, "queue not seen"));
    }
    Text::join(parts, ", ")
}

/// Names a publisher by its connection's name if that is short, or else by its number.
fn publisher(client: &ChannelLabel) -> Text {
    match &client.name {
        Some(name) if name.len() <= describe::CLIENT_NAME => {
            let mark = describe::mark(client.is_name_inferred);
            Text::build(|text| value::quoted(text.put(mark), name, name.len()))
        }
        _ => text!("conn {}", client.connection),
    }
}

fn consumer_lines(consumers: &Listed<&Ranked<ConsumerStats>>) -> Vec<Vec<Text>> {
    let mut lines: Vec<_> = consumers.first.iter().copied().map(consumer_line).collect();
    if let Some(total) = total_if_cut(consumers, "consumer") {
        lines.push(vec![total]);
    }
    lines
}

/// As in `"worker" 2/1  prefetch 10  3 delivered, 2 acked`.
pub fn consumer_line(ranked: &Ranked<ConsumerStats>) -> Vec<Text> {
    let consumer = &ranked.item;
    let polls = if consumer.polls { "polls" } else { "" };
    let mark = describe::mark(consumer.is_flow_control_inferred());
    let prefetch = consumer.terms.prefetch;
    let flow_control = match consumer.flow_control() {
        FlowControl::AutoAck(mode) => text!("{mark}{mode}"),
        FlowControl::Prefetch(limit) => text!("{prefetch} {mark}{}", Count(limit)),
        FlowControl::Unlimited => text!("{mark}no {prefetch} limit"),
        FlowControl::Unknown => Text::default(),
    };
    let prefix = if ranked.is_approximate() { "≈" } else { "" };
    let mut traffic = counts(consumer.counts.nonzero(&Activity::OF_QUEUES), prefix);
    if traffic.is_empty() {
        traffic = "nothing delivered".into();
    }
    vec![
        describe::channel_as_client(&consumer.client),
        Text::join([polls.into(), flow_control], ", ").in_ink(Ink::Dim),
        traffic,
    ]
}

/// As in "3 delivered, 2 acked". `prefix` goes before each number.
pub fn counts(counts: impl Iterator<Item = (Activity, u64)>, prefix: &str) -> Text {
    let parts = counts.map(|(activity, count)| text!("{prefix}{} {activity}", Count(count)));
    Text::join(parts, ", ")
}

fn examples<T>(examples: &Examples<T>, show: impl Fn(&T) -> Text) -> Text {
    let mut text = Text::join(examples.first.iter().map(show), ", ");
    if examples.has_more {
        text.separate(", ").put("…");
    }
    text
}

/// Says how long a list is, if not all of it is listed.
fn total_if_cut<T>(list: &Listed<T>, noun: &'static str) -> Option<Text> {
    let total = Counted(list.total as u64, noun);
    (list.total > list.first.len()).then(|| text!(Ink::Dim, "… {total} in all (--full)"))
}
