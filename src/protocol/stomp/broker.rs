//! What differs between brokers. The standard lets each define its own destinations, prefetch and
//! handling of a `NACK`.

use std::borrow::Cow;

use super::header_name::HeaderName;
use super::headers::Headers;
use crate::model::{Prefetch, Route, Sharing};

/// The prefix of a queue's destination.
const QUEUE: &[u8] = b"/queue/";
/// RabbitMQ's other prefixes for a queue. It delivers their messages under [`QUEUE`].
const QUEUE_ALIASES: [&[u8]; 2] = [b"/amq/queue/", b"/reply-queue/"];
/// The prefix of a queue for replies, whose name is valid only on its own connection.
pub const TEMP_QUEUE: &[u8] = b"/temp-queue/";
/// Further prefixes that mean a queue to some broker.
const OTHER_QUEUES: [&[u8]; 4] = [TEMP_QUEUE, b"/remote-temp-queue/", b"queue:", b"jms.queue."];

/// The broker's product, as far as that changes what a frame means.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Broker {
    RabbitMq,
    ActiveMq,
    Artemis,
    /// Another broker, such as the one in Spring.
    Other,
    /// The capture lacks its `CONNECTED`, and no delivery has shown it.
    #[default]
    Unknown,
}

impl Broker {
    /// Recognises a broker by the product in its `server` header.
    pub fn named(product: &[u8]) -> Broker {
        match product {
            b"RabbitMQ" => Broker::RabbitMq,
            b"ActiveMQ" => Broker::ActiveMq,
            _ if product.ends_with(b"Artemis") => Broker::Artemis,
            _ => Broker::Other,
        }
    }

    /// Recognises a broker by the `message-id` that it has given a delivery.
    pub fn by_message_id(headers: &Headers<'_>) -> Broker {
        let id = headers.get(HeaderName::MessageId).unwrap_or_default();
        if rabbitmq_consumer_tag(headers).is_some() {
            Broker::RabbitMq
        } else if id.starts_with(b"ID:") {
            Broker::ActiveMq
        } else {
            Broker::Unknown
        }
    }

    /// Returns the one name that stands for all the spellings of a destination.
    pub fn address(self, destination: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
        let mut aliases = QUEUE_ALIASES.iter();
        if let Some(queue) = aliases.find_map(|alias| destination.strip_prefix(*alias)) {
            return queue_address(queue);
        }
        let is_bare = !destination.is_empty() && !destination.contains(&b'/');
        match self {
            Broker::RabbitMq | Broker::ActiveMq if is_bare => queue_address(&destination),
            Broker::RabbitMq
                if let Some(key) = destination.strip_prefix(b"/exchange/amq.topic/") =>
            {
                Cow::Owned([b"/topic/", key].concat())
            }
            _ => destination,
        }
    }

    /// Returns the prefetch that a `SUBSCRIBE` sets. Portable clients send the headers of several
    /// brokers, and each broker ignores those of the others.
    pub fn prefetch(self, headers: &Headers<'_>) -> Prefetch {
        let count = headers.number(HeaderName::PrefetchCount);
        let size = headers.number(HeaderName::PrefetchSize);
        match (self, count, size) {
            (Broker::RabbitMq, None | Some(0), _) => Prefetch::Unlimited,
            (Broker::RabbitMq, Some(limit), _)
            | (Broker::ActiveMq, _, Some(limit @ 1..))
            | (Broker::Unknown, Some(limit @ 1..), None) => Prefetch::Limit(limit),
            _ => Prefetch::Unknown,
        }
    }

    /// Returns whether a `NACK` puts its message back in the queue, if that is known.
    pub fn requeues(self, headers: &Headers<'_>) -> Option<bool> {
        match self {
            Broker::ActiveMq | Broker::Artemis => Some(false),
            _ if headers.has(HeaderName::Requeue) => {
                Some(!headers.is(HeaderName::Requeue, "false"))
            }
            Broker::RabbitMq => Some(true),
            Broker::Other | Broker::Unknown => None,
        }
    }
}

/// Returns the consumer's tag from a `message-id` of RabbitMQ's, which is `TAG@@SESSION@@NUMBER`.
pub fn rabbitmq_consumer_tag<'a>(headers: &Headers<'a>) -> Option<&'a [u8]> {
    let id = headers.raw(HeaderName::MessageId)?;
    Some(&id[..memchr::memmem::rfind(id, b"@@session-")?])
}

/// Returns the address of the queue with this name.
pub fn queue_address(name: &[u8]) -> Cow<'static, [u8]> {
    Cow::Owned([QUEUE, name].concat())
}

/// Returns the exchange and the routing key that an [address](Broker::address) stands for in the
/// broker's other protocols.
pub fn common_route(address: &[u8]) -> Route<'_> {
    if let Some(queue) = address.strip_prefix(QUEUE) {
        Route::to_queue(queue)
    } else if let Some(topic) = address.strip_prefix(b"/topic/") {
        Route::to_topic(topic)
    } else if let Some(path) = address.strip_prefix(b"/exchange/") {
        let mut parts = path.splitn(2, |&byte| byte == b'/');
        Route {
            exchange: parts.next(),
            key: parts.next().unwrap_or_default(),
        }
    } else {
        Route {
            exchange: None,
            key: address,
        }
    }
}

/// Returns how an [address](Broker::address) hands out its messages. Unless its name or the frame's
/// headers show a queue, each subscriber is taken to get a copy.
pub fn sharing(address: &[u8], headers: &Headers<'_>) -> Sharing {
    let is_routed = |routing_type| {
        headers.is(HeaderName::SubscriptionType, routing_type)
            || headers.is(HeaderName::DestinationType, routing_type)
    };
    let is_named_queue = address.starts_with(QUEUE)
        || OTHER_QUEUES.iter().any(|kind| address.starts_with(kind))
        // Artemis names one queue of an address in this way.
        || address.windows(2).any(|pair| pair == b"::");

    if headers.has(HeaderName::StreamOffset) || headers.is(HeaderName::Browser, "true") {
        Sharing::Stream
    } else if is_routed("ANYCAST") || (is_named_queue && !is_routed("MULTICAST")) {
        Sharing::Queue
    } else {
        Sharing::Copies
    }
}
