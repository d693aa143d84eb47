//! Works out from a broker's listed exchanges and bindings where it routes a publish.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{ListedQueue, Message, Value, topic_matches};

/// Where a publish goes.
#[derive(Debug)]
pub enum Routed<'a> {
    /// It reaches each of these queues, and perhaps others that the listing cannot show.
    Queues(Vec<&'a ListedQueue>),
    /// The listing proves that it reaches no queue.
    Nowhere(DeadEnd),
    Unknown,
}

/// Why a publish reaches no queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeadEnd {
    /// It went to the default exchange, and no queue has its routing key as a name.
    NoQueue,
    /// This exchange has no matching binding and no alternate exchange. It is the one that was
    /// published to, or one to which that passed the message on.
    NoBinding {
        exchange: String,
        exchange_type: ExchangeType,
    },
}

super::named! {
    ExchangeType {
        Direct = "direct",
        Fanout = "fanout",
        Topic = "topic",
        Headers = "headers",
    }
}

/// The exchanges and bindings of one virtual host.
#[derive(Debug, Default)]
pub struct Routes {
    pub exchanges: HashMap<String, ListedExchange>,
    /// The bindings of each exchange, by their keys. The default exchange has one for each queue.
    pub bindings: HashMap<String, BTreeMap<String, BTreeSet<Destination>>>,
    /// Every queue and every binding is listed, so one that is absent did not exist.
    pub is_complete: bool,
}

/// An exchange, as the broker's state lists it.
#[derive(Debug)]
pub struct ListedExchange {
    /// It is `None` for a plugin's type, which may keep a message or route it by rules of its own.
    pub exchange_type: Option<ExchangeType>,
    pub alternate: Alternate,
}

/// Where an exchange sends what none of its bindings match.
#[derive(Debug)]
pub enum Alternate {
    Nowhere,
    Exchange(String),
    /// A policy may name an alternate exchange, or the listing lacks the columns that would tell.
    Unknown,
}

/// Where a binding leads.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    Queue(String),
    Exchange(String),
}

/// Returns whether a publish can be taken for lost if the listed bindings lead its routing key to
/// no queue.
pub fn can_vanish(message: &Message<'_>) -> bool {
    // A mandatory message is returned instead. If it is not, the listing is out of date.
    let is_mandatory = message
        .envelope
        .get("mandatory", |flag| matches!(flag, Value::Bool(true)));
    // The `CC` and `BCC` headers hold further routing keys, which may lead somewhere.
    let has_more_keys = message.properties.get("headers", |headers| match headers {
        Value::Map(headers) => ["CC", "BCC"]
            .iter()
            .any(|name| headers.get(name, |_| ()).is_some()),
        _ => false,
    });
    // A reply goes to its caller's queue, which may have come and gone since the listing was taken.
    let may_be_a_reply = message.route.queue().is_some()
        && message.correlation_id.is_some()
        && message.reply_to.is_none();
    is_mandatory != Some(true) && has_more_keys != Some(true) && !may_be_a_reply
}

/// Returns whether the broker chose the name, as it does for a temporary queue and for direct
/// reply-to. These come and go too fast for a listing to show them all.
pub fn is_server_named(queue: &str) -> bool {
    queue.starts_with("amq.")
}

impl Routes {
    /// Works out where a publish goes. `find_queue` looks up a queue of this virtual host.
    pub(super) fn route<'a>(
        &self,
        exchange: &str,
        key: &str,
        find_queue: impl Fn(&str) -> Option<&'a ListedQueue>,
    ) -> Routed<'a> {
        let reach = match exchange {
            "" => self.reach_by_default(key, find_queue(key).is_some()),
            _ => self.reach(exchange, key),
        };
        let queues: Vec<_> = reach
            .queues
            .iter()
            .filter_map(|name| find_queue(name))
            .collect();
        match reach.dead_end {
            _ if !queues.is_empty() => Routed::Queues(queues),
            Some(dead_end) if reach.queues.is_empty() && !reach.is_in_doubt => {
                Routed::Nowhere(dead_end)
            }
            _ => Routed::Unknown,
        }
    }

    /// The default exchange routes to the queue that the key names.
    fn reach_by_default<'a>(&self, key: &'a str, is_listed: bool) -> Reach<'a> {
        let is_bound = self
            .bindings
            .get("")
            .is_some_and(|keys| keys.contains_key(key));
        Reach {
            queues: (is_listed || is_bound).then_some(key).into_iter().collect(),
            dead_end: Some(DeadEnd::NoQueue),
            is_in_doubt: !self.is_complete || is_server_named(key),
        }
    }

    /// Follows the key through every exchange that it reaches. Each is visited once, as the broker
    /// does, since exchanges can be bound in a loop.
    fn reach<'a>(&'a self, first: &'a str, key: &str) -> Reach<'a> {
        let mut reach = Reach::default();
        let mut visited = HashSet::new();
        let mut waiting = vec![first];
        while let Some(name) = waiting.pop() {
            if !visited.insert(name) {
                continue;
            }
            let Some((exchange_type, alternate, destinations)) = self.step(name, key) else {
                reach.is_in_doubt = true;
                continue;
            };
            for destination in &destinations {
                match destination {
                    Destination::Queue(queue) => reach.queues.extend([queue.as_str()]),
                    Destination::Exchange(exchange) => waiting.push(exchange),
                }
            }
            reach.is_in_doubt |= !self.is_complete;
            if destinations.is_empty() && self.is_complete {
                match alternate {
                    Alternate::Exchange(exchange) => waiting.push(exchange),
                    Alternate::Unknown => reach.is_in_doubt = true,
                    Alternate::Nowhere => {
                        let exchange = name.to_owned();
                        reach.dead_end.get_or_insert(DeadEnd::NoBinding {
                            exchange,
                            exchange_type,
                        });
                    }
                }
            }
        }
        reach
    }

    /// Returns an exchange's type, its alternate, and the destinations of its bindings that match
    /// the key. It returns `None` if the exchange is not listed, or does not route by the key.
    fn step(&self, name: &str, key: &str) -> Option<(ExchangeType, &Alternate, Vec<&Destination>)> {
        let exchange = self.exchanges.get(name)?;
        let exchange_type = exchange.exchange_type?;
        let destinations = match (self.bindings.get(name), exchange_type) {
            (None, _) => Vec::new(),
            (Some(bindings), ExchangeType::Direct) => {
                bindings.get(key).into_iter().flatten().collect()
            }
            (Some(bindings), ExchangeType::Fanout) => bindings.values().flatten().collect(),
            (Some(bindings), ExchangeType::Topic) => bindings
                .iter()
                .filter(|(pattern, _)| topic_matches(pattern.as_bytes(), key.as_bytes()))
                .flat_map(|(_, destinations)| destinations)
                .collect(),
            (Some(_), ExchangeType::Headers) => return None,
        };
        Some((exchange_type, &exchange.alternate, destinations))
    }
}

/// What following a key has found.
#[derive(Default)]
struct Reach<'a> {
    queues: BTreeSet<&'a str>,
    dead_end: Option<DeadEnd>,
    /// The key may reach more than has been found.
    is_in_doubt: bool,
}
