//! A whole message, whichever protocol carried it.

use std::ops::Range;

use super::{Fields, NO_FIELDS, Route, Scope, Sharing, Time, Transaction, Value, Wire, named};

named! {
    /// How a message travelled.
    Kind {
        Publish = "publish",
        Deliver = "deliver",
        /// The broker sent it in answer to a request for one message.
        Get = "get",
        /// The broker sent it back to its publisher.
        Return = "return",
        /// It was read from a broker's own files.
        Stored = "stored",
    }
}

/// The address for RabbitMQ's direct replies. The broker adds a suffix to it, and delivers the
/// reply on the channel that made the call.
pub const DIRECT_REPLY_TO: &[u8] = b"amq.rabbitmq.reply-to";

/// A message with its body. The fields up to `wire` are what views show. The rest give the analysis
/// what it needs, in terms that hold for every protocol.
pub struct Message<'a> {
    pub kind: Kind,
    pub channel: Option<u16>,
    /// What the command says about the message, such as its exchange and delivery tag.
    pub envelope: &'a dyn Fields,
    pub properties: &'a dyn Fields,
    pub body: Body<'a>,
    /// The message as JMS sees it, if a JMS client sent it.
    pub jms: Option<&'a dyn Fields>,
    pub wire: Wire<'a>,

    pub scope: Scope,
    /// Where it was published to, as far as the message tells.
    pub route: Route<'a>,
    /// The route in RabbitMQ's terms, if that differs from `route`. Read it through
    /// [`common_route`](Self::common_route).
    pub translated_route: Option<Route<'a>>,
    /// The tag of the consumer that it is delivered to.
    pub consumer: Option<&'a [u8]>,
    /// The queue that it was taken from, if its consumer's subscription does not say.
    pub queue: Option<&'a [u8]>,
    /// How its source shares messages, as far as the message itself shows. A returned message that
    /// is a copy may have been delivered too.
    pub sharing: Sharing,
    pub ids: Ids,
    pub message_id: Option<&'a [u8]>,
    pub correlation_id: Option<&'a [u8]>,
    /// The routing key or address that a reply would be sent to.
    pub reply_to: Option<&'a [u8]>,
    pub reply_wanted: ReplyWanted,
    pub redelivered: bool,
    pub receipt: Receipt,
    /// The transaction in which it was published.
    pub transaction: Option<Transaction>,
    pub death: Option<Death<'a>>,
    /// When it was made, by its own timestamp and its publisher's clock.
    pub created: Option<Time>,
    /// What its publisher calls itself, as in its `app_id`. Only the first few publishes have it.
    pub publisher: Option<&'a [u8]>,
}

impl<'a> Message<'a> {
    /// A message of which nothing else is known, to be completed with `..`.
    pub fn new(kind: Kind, body: Body<'a>) -> Self {
        Message {
            kind,
            channel: None,
            envelope: NO_FIELDS,
            properties: NO_FIELDS,
            body,
            jms: None,
            wire: Wire::default(),
            scope: Scope::default(),
            route: Route::default(),
            translated_route: None,
            consumer: None,
            queue: None,
            sharing: Sharing::Queue,
            ids: Ids::Kept,
            message_id: None,
            correlation_id: None,
            reply_to: None,
            reply_wanted: ReplyWanted::Yes,
            redelivered: false,
            receipt: Receipt::None,
            transaction: None,
            death: None,
            created: None,
            publisher: None,
        }
    }

    /// Returns the route in the terms that all of a broker's protocols have in common, which are
    /// RabbitMQ's. It matches a publish with a delivery in another protocol, and is never shown.
    pub fn common_route(&self) -> Route<'a> {
        self.translated_route.unwrap_or(self.route)
    }
}

/// Reads a message's timestamp. Clients do not keep to their protocol's unit, so the size of the
/// number decides between seconds, milliseconds, microseconds and nanoseconds. Returns `None`
/// unless one of them gives a time between the years 2001 and 2100.
pub fn creation_time(since_1970: i64) -> Option<Time> {
    const PLAUSIBLE_NANOSECONDS: Range<i64> = 1_000_000_000_000_000_000..4_100_000_000_000_000_000;
    [1_000_000_000, 1_000_000, 1_000, 1]
        .into_iter()
        .filter_map(|unit| since_1970.checked_mul(unit))
        .find(|nanoseconds| PLAUSIBLE_NANOSECONDS.contains(nanoseconds))
        .map(Time)
}

/// The headers in which JMS, NServiceBus and Rebus name the service that sends a message.
pub const PUBLISHER_HEADERS: [&str; 3] = [
    "JMSXAppID",
    "NServiceBus.OriginatingEndpoint",
    "rbs2-sender-address",
];

/// Picks the publishes that are searched for the name of their publisher. One name is enough, so
/// the search ends after the first few.
#[derive(Default)]
pub struct PublisherSearch {
    publishes: u8,
}

impl PublisherSearch {
    const PUBLISHES_SEARCHED: u8 = 4;

    /// Counts a publish, and returns whether it is to be searched.
    pub fn includes_next(&mut self) -> bool {
        self.publishes = self.publishes.saturating_add(1);
        self.publishes <= Self::PUBLISHES_SEARCHED
    }
}

/// Whether the protocol keeps the message id and the correlation id that a publisher has set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ids {
    Kept,
    /// It has no place for them, or brokers put their own there. So a delivery may lack the ids of
    /// its publish, and a publish may be delivered in another protocol with an id that it never
    /// had.
    Lost,
}

/// Whether a message's reply address means that it expects a reply. Some frameworks put an address
/// on every message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplyWanted {
    #[default]
    Yes,
    /// Only a reply to that address shows that it is in use.
    Perhaps,
    No,
}

/// The tag under which the receiver will settle a message. Tags rise within a scope and direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receipt {
    /// No settlement is owed.
    None,
    Owed(u64),
    /// A settlement is owed only if the consumer sends acks, or if the channel is in confirm mode.
    /// The decoder does not know whether that is so.
    Possible(u64),
}

/// The latest dead-lettering of a message.
#[derive(Clone, Copy)]
pub struct Death<'a> {
    pub reason: &'a [u8],
    pub queue: &'a [u8],
    /// The [common route](Message::common_route) by which it was published before it first died.
    pub route: Option<Route<'a>>,
    /// How often consumers have rejected it, in all its deaths.
    pub rejections: u32,
}

/// A message's body as far as it was captured, and what is needed to decode it.
#[derive(Clone, Copy, Default)]
pub struct Body<'a> {
    /// The size that the sender declared.
    pub size: u64,
    /// The bytes up to the first one that the capture lacks, or up to our limit.
    pub bytes: &'a [u8],
    /// How many bytes the capture lacks.
    pub missing: u64,
    /// One of our limits has cut `bytes` short.
    pub truncated: bool,
    pub content_type: Option<&'a [u8]>,
    pub content_encoding: Option<&'a [u8]>,
    /// The message's properties, which can name the body's compression or its type.
    pub properties: Option<&'a dyn Fields>,
    /// Set where the protocol itself gives the body a structure, which `bytes` then encode.
    pub value: Option<Value<'a>>,
}

impl<'a> Body<'a> {
    pub fn whole(bytes: &'a [u8]) -> Self {
        Body {
            size: bytes.len() as u64,
            bytes,
            ..Body::default()
        }
    }

    pub fn is_whole(&self) -> bool {
        self.missing == 0 && !self.truncated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_read_in_whichever_unit_it_has() {
        let expected = Some(Time(1_798_518_970_000_000_000));
        for per_second in [1, 1_000, 1_000_000, 1_000_000_000] {
            assert_eq!(creation_time(1_798_518_970 * per_second), expected);
        }
    }

    #[test]
    fn an_absurd_timestamp_is_no_time() {
        // The fourth is a count of .NET's ticks, which start in the year 1.
        for number in [0, -1, 86_400, 639_000_000_000_000_000, i64::MAX, i64::MIN] {
            assert_eq!(creation_time(number), None, "{number}");
        }
    }
}
