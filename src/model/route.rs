//! Where a message was published to.

use std::hash::BuildHasher;

/// Where a message was published to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route<'a> {
    /// The routing key, address or topic. If there is no exchange, an empty key is an unknown one.
    pub key: &'a [u8],
    /// It is set only where the protocol has exchanges. An empty name is the default exchange.
    pub exchange: Option<&'a [u8]>,
}

impl<'a> Route<'a> {
    /// Returns the route that leads straight to a queue.
    pub fn to_queue(name: &'a [u8]) -> Self {
        Route {
            exchange: Some(b""),
            key: name,
        }
    }

    /// Returns the route of a topic, whose levels are separated by dots.
    pub fn to_topic(name: &'a [u8]) -> Self {
        Route {
            exchange: Some(b"amq.topic"),
            key: name,
        }
    }

    /// Returns a queue's name without the prefix that marks it as a queue in some protocols.
    pub fn bare_queue(name: &[u8]) -> &[u8] {
        let bare = name.strip_prefix(b"/queue/");
        bare.or(name.strip_prefix(b"queue://")).unwrap_or(name)
    }

    /// Returns the queue that the key names, if no exchange lies between.
    pub fn queue(self) -> Option<&'a [u8]> {
        (self.exchange.is_none_or(<[u8]>::is_empty) && !self.key.is_empty()).then_some(self.key)
    }
}

/// A hash of a route, by which routes are compared.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RouteHash(u64);

impl RouteHash {
    pub fn of(route: Route<'_>) -> RouteHash {
        let names = (route.exchange.unwrap_or_default(), route.key);
        RouteHash(foldhash::quality::FixedState::default().hash_one(names))
    }
}
