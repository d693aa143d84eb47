//! The exchanges, bindings and queues that the capture shows. What was deleted stays, and is marked.

use std::collections::BTreeMap;

use super::{Client, Consumers, Counts, Name, kept, own, routing, vhost_of};
use crate::limits;
use crate::model::*;

/// What is charged for each thing kept, besides its name.
const OVERHEAD: usize = 512;
const EXAMPLES: usize = 3;

#[derive(Default)]
pub struct Topology {
    /// The name is empty where the capture lacks it or the protocol has none.
    pub vhosts: BTreeMap<Name, Vhost>,
    pub consumers: Consumers,
    room: Room,
    /// The number of the latest change.
    changes: u64,
}

#[derive(Default)]
pub struct Vhost {
    pub exchanges: BTreeMap<Name, Place>,
    /// Addresses and topics too. The empty name stands for all queues whose names were not captured.
    pub queues: BTreeMap<Name, Place>,
}

/// An exchange or a queue.
#[derive(Default)]
pub struct Place {
    /// From its latest declaration, unless that was passive.
    pub settings: Option<Table>,
    /// The messages that its latest declaration found in it.
    pub ready: Option<u32>,
    pub deleted: bool,
    /// The number of the change that last deleted it, and its bindings with it.
    last_deletion: u64,
    /// It was known as an address or a topic, in a protocol that has no exchanges.
    pub is_address: bool,
    pub counts: Counts,
    pub publishers: Examples<Client>,
    /// The routing keys of what was published to it.
    pub keys: Examples<Name>,
    pub to_exchanges: BTreeMap<Name, Link>,
    pub to_queues: BTreeMap<Name, Link>,
}

/// All that leads from one place to another.
#[derive(Default)]
pub struct Link {
    /// By routing key, then by a fingerprint of the arguments.
    pub bindings: BTreeMap<Name, BTreeMap<String, Bound>>,
    /// Only from the default exchange, where a routing key names a queue that need not exist.
    pub published: u64,
    /// Deliveries that those bindings account for.
    pub delivered: u64,
    /// Deliveries that no captured binding accounts for, and their routing keys.
    pub observed: u64,
    pub observed_keys: Examples<Name>,
}

pub struct Bound {
    pub arguments: Table,
    /// The number of the change that last made it. Nothing since it was unbound.
    made: Option<u64>,
}

/// The first few different ones.
pub struct Examples<T> {
    pub first: Vec<T>,
    pub has_more: bool,
}

impl<T> Default for Examples<T> {
    fn default() -> Self {
        Examples {
            first: Vec::new(),
            has_more: false,
        }
    }
}

impl<T> Examples<T> {
    fn note(&mut self, is_it: impl Fn(&T) -> bool, new: impl FnOnce() -> Option<T>) {
        if !self.has_more && !self.first.iter().any(is_it) {
            match (self.first.len() < EXAMPLES).then(new).flatten() {
                Some(example) => self.first.push(example),
                None => self.has_more = true,
            }
        }
    }
}

#[derive(Default)]
struct Room {
    used: usize,
    ran_out: bool,
}

impl Room {
    fn take(&mut self, bytes: usize) -> Option<()> {
        let fits = self.used + bytes <= limits::TOPOLOGY.max;
        self.ran_out |= !fits;
        fits.then(|| self.used += bytes)
    }

    fn name(&mut self, name: &[u8]) -> Option<Name> {
        self.take(OVERHEAD + kept(name).len()).map(|()| own(name))
    }

    fn entry<'m, T: Default>(
        &mut self,
        map: &'m mut BTreeMap<Name, T>,
        name: &[u8],
    ) -> Option<&'m mut T> {
        if !map.contains_key(kept(name)) {
            map.insert(self.name(name)?, T::default());
        }
        map.get_mut(kept(name))
    }
}

/// About what a copy takes.
fn weight(fields: &dyn Fields) -> usize {
    let mut bytes = 0;
    fields.each(|Field { name, value, .. }| {
        bytes += size_of::<Entry>() + name.len();
        bytes += match value {
            Value::Text(it) | Value::Bytes(it) | Value::Base64(it) => it.len(),
            Value::List(it) | Value::Map(it) => weight(it),
            _ => 0,
        };
    });
    bytes
}

impl Topology {
    pub fn add(&mut self, record: &Record<'_>) {
        self.try_add(record);
    }

    /// Returns whether something was left out for lack of room.
    pub fn is_partial(&self) -> bool {
        self.room.ran_out
    }

    /// Stops where there is no room, or nothing to add.
    fn try_add(&mut self, record: &Record<'_>) -> Option<()> {
        let Topology {
            vhosts,
            consumers,
            room,
            changes,
        } = self;
        let consumer_stats = consumers.add(record);
        let origin = record.origin();
        let vhost = vhost_of(origin.as_ref()).unwrap_or_default();
        if let Record::Message(_, message, notes) = *record {
            let vhost = room.entry(vhosts, vhost)?;
            return match message.kind {
                Kind::Deliver | Kind::Get => vhost.delivery(
                    record,
                    message.route,
                    notes.subscription.or(notes.queue),
                    room,
                ),
                Kind::Publish | Kind::Return | Kind::Stored => {
                    vhost.arrival(record, message.route, room)
                }
            };
        }
        if let Some(consumer_stats) = consumer_stats {
            let queues = &mut room.entry(vhosts, vhost)?.queues;
            let queue = room.entry(queues, consumer_stats.queue.as_deref().unwrap_or_default())?;
            queue.counts.add(record);
            queue.is_address |= origin?.connection.opening.protocol.routing == Routing::Addresses;
        }
        let Record::Command(_, command, _) = record else {
            return None;
        };
        for effect in command.effects {
            match *effect {
                Effect::Topology(change) => {
                    *changes += 1;
                    room.entry(vhosts, vhost)?.change(change, *changes, room)?;
                }
                Effect::EmptyGet { queue: Some(name) } => {
                    let queues = &mut room.entry(vhosts, vhost)?.queues;
                    room.entry(queues, name)?.is_address |=
                        origin?.connection.opening.protocol.routing == Routing::Addresses;
                }
                _ => {}
            }
        }
        Some(())
    }
}

impl Vhost {
    pub fn places(&self, entity: Entity) -> &BTreeMap<Name, Place> {
        if entity == Entity::Exchange {
            &self.exchanges
        } else {
            &self.queues
        }
    }

    /// Returns whether it was neither unbound nor lost with one of its ends.
    pub fn still_binds(
        &self,
        source: &Place,
        (entity, name): (Entity, &[u8]),
        bound: &Bound,
    ) -> bool {
        let destination = self
            .places(entity)
            .get(name)
            .map_or(0, |place| place.last_deletion);
        bound
            .made
            .is_some_and(|made| made > source.last_deletion.max(destination))
    }

    fn place(&mut self, entity: Entity, name: &[u8], room: &mut Room) -> Option<&mut Place> {
        room.entry(
            if entity == Entity::Exchange {
                &mut self.exchanges
            } else {
                &mut self.queues
            },
            name,
        )
    }

    fn change(&mut self, change: Change<'_>, number: u64, room: &mut Room) -> Option<()> {
        match change {
            Change::Exchange { name, settings } => self
                .place(Entity::Exchange, name, room)?
                .declare(settings, room)?,
            Change::Queue {
                name,
                settings,
                ready,
            } => {
                let queue = self.place(Entity::Queue, name, room)?;
                queue.ready = ready;
                queue.declare(settings, room)?;
            }
            Change::Bound(binding) => self.bind(binding, Some(number), room)?,
            Change::Unbound(binding) => self.bind(binding, None, room)?,
            Change::Deleted(entity, name) => {
                let place = self.place(entity, name, room)?;
                (place.deleted, place.last_deletion) = (true, number);
            }
        }
        Some(())
    }

    fn bind(&mut self, binding: Binding<'_>, made: Option<u64>, room: &mut Room) -> Option<()> {
        let (entity, destination) = binding.destination;
        // Brokers accept the unbinding of what does not exist, so only a binding proves that its ends do.
        self.place(entity, destination, room)?.deleted &= made.is_none();
        let source = self.place(Entity::Exchange, binding.source, room)?;
        source.deleted &= made.is_none();
        let links = if entity == Entity::Exchange {
            &mut source.to_exchanges
        } else {
            &mut source.to_queues
        };
        let bindings = &mut room.entry(links, destination)?.bindings;
        let variants = room.entry(bindings, binding.routing_key)?;
        let size = OVERHEAD + 5 * weight(binding.arguments);
        room.take(size)?;
        let arguments = Table::copy_of(binding.arguments);
        // To a broker, their order does not matter.
        let sorted: BTreeMap<_, _> = arguments
            .0
            .iter()
            .map(|entry| (&entry.name, &entry.node))
            .collect();
        if variants
            .insert(format!("{sorted:?}"), Bound { arguments, made })
            .is_some()
        {
            room.used -= size;
        }
        Some(())
    }

    /// A message that was published, returned or stored.
    fn arrival(&mut self, record: &Record<'_>, route: Route<'_>, room: &mut Room) -> Option<()> {
        let is_publish = matches!(
            record,
            Record::Message(
                _,
                Message {
                    kind: Kind::Publish,
                    ..
                },
                _
            )
        );

        let place = match route.exchange {
            Some(name) => self.place(Entity::Exchange, name, room)?,
            None => self.place(Entity::Queue, route.key, room)?,
        };
        place.counts.add(record);
        if let Some(origin) = record.origin().filter(|_| is_publish) {
            place.published_by(&origin, room);
        }
        match route.exchange {
            Some([]) if is_publish && !route.key.is_empty() => {
                let queue = if route.key.starts_with(DIRECT_REPLY_TO) {
                    DIRECT_REPLY_TO
                } else {
                    route.key
                };
                room.entry(&mut place.to_queues, queue)?.published += 1;
            }
            Some(_) => place
                .keys
                .note(|key| **key == *kept(route.key), || room.name(route.key)),
            None => place.is_address = true,
        }
        Some(())
    }

    fn delivery(
        &mut self,
        record: &Record<'_>,
        route: Route<'_>,
        queue: Option<&[u8]>,
        room: &mut Room,
    ) -> Option<()> {
        let (key, queue) = (kept(route.key), kept(queue.unwrap_or_default()));
        let place = self.place(Entity::Queue, queue, room)?;
        place.counts.add(record);
        place.is_address |= route.exchange.is_none();
        let source = match route.exchange.map(kept) {
            None if key == queue || key.is_empty() => return None,
            // It came by a wildcard, a virtual topic or dead-lettering.
            None => {
                let address = self.place(Entity::Queue, key, room)?;
                address.is_address = true;
                address
            }
            Some(exchange) => {
                self.place(Entity::Exchange, exchange, room)?
                    .counts
                    .add(record);
                if routing::credit(&mut self.exchanges, exchange, key, queue) {
                    return Some(());
                }
                self.exchanges.get_mut(exchange)?
            }
        };
        let link = room.entry(&mut source.to_queues, queue)?;
        link.observed += 1;
        if route.exchange.is_some() {
            link.observed_keys
                .note(|it| **it == *key, || room.name(key));
        }
        Some(())
    }
}

impl Place {
    fn declare(&mut self, settings: Option<&dyn Fields>, room: &mut Room) -> Option<()> {
        let was_deleted = std::mem::take(&mut self.deleted);
        if let Some(outdated) = self.settings.take_if(|_| was_deleted || settings.is_some()) {
            room.used = room.used.saturating_sub(weight(&outdated));
        }
        if let Some(settings) = settings {
            room.take(weight(settings))?;
            self.settings = Some(Table::copy_of(settings));
        }
        Some(())
    }

    fn published_by(&mut self, origin: &Origin<'_>, room: &mut Room) {
        // The connections of one application are one publisher.
        let name = origin.connection.name().map(|name| kept(name.as_bytes()));
        let is_it = |it: &Client| {
            it.conn == origin.connection.number || name.is_some() && it.name.as_deref() == name
        };
        self.publishers.note(is_it, || {
            room.take(name.map_or(0, <[u8]>::len))
                .map(|()| Client::of(origin))
        });
    }

    pub fn links(&self) -> impl Iterator<Item = ((Entity, &[u8]), &Link)> {
        [
            (Entity::Queue, &self.to_queues),
            (Entity::Exchange, &self.to_exchanges),
        ]
        .into_iter()
        .flat_map(|(entity, links)| {
            links
                .iter()
                .map(move |(name, link)| ((entity, &**name), link))
        })
    }

    /// An exchange's type, if its declaration was captured.
    pub fn exchange_type(&self) -> Option<&[u8]> {
        self.settings
            .as_ref()?
            .0
            .iter()
            .find(|entry| *entry.name == *b"type")?
            .node
            .value()
            .as_text()
    }
}

impl Link {
    /// Each with its routing key.
    pub fn each_binding(&self) -> impl Iterator<Item = (&[u8], &Bound)> {
        self.bindings
            .iter()
            .flat_map(|(key, variants)| variants.values().map(move |bound| (&**key, bound)))
    }
}
