//! A whole message, whichever protocol carried it.

use super::{Fields, NO_FIELDS, Scope, Sharing, Transaction, Value, Wire, named};

named! {
    Kind {
        Publish = "publish",
        Deliver = "deliver",
        Get = "get",
        Return = "return",
        Stored = "stored",
    }
}

/// RabbitMQ adds a suffix to this, and delivers the reply on the channel that made the call.
pub const DIRECT_REPLY_TO: &[u8] = b"amq.rabbitmq.reply-to";

/// What views show comes first. The rest repeats, in common terms, what the analysis needs.
pub struct Message<'a> {
    pub kind: Kind,
    pub channel: Option<u16>,
    pub envelope: &'a dyn Fields,
    pub properties: &'a dyn Fields,
    pub body: Body<'a>,
    /// The fields of a `content::jms::Jms`.
    pub jms: Option<&'a dyn Fields>,
    pub wire: Wire<'a>,

    pub scope: Scope,
    /// Where it was published to, as far as the message tells.
    pub route: Route<'a>,
    pub consumer: Option<&'a [u8]>,
    /// Where it was taken from, if the consumer does not tell.
    pub queue: Option<&'a [u8]>,
    /// As far as the message itself shows. A return that is a copy may have been delivered too.
    pub sharing: Sharing,
    pub message_id: Option<&'a [u8]>,
    pub correlation_id: Option<&'a [u8]>,
    /// The routing key or address that a reply would be sent to.
    pub reply_to: Option<&'a [u8]>,
    pub reply_wanted: ReplyWanted,
    pub redelivered: bool,
    pub receipt: Receipt,
    pub transaction: Option<Transaction>,
    pub death: Option<Death<'a>>,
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
            consumer: None,
            queue: None,
            sharing: Sharing::Queue,
            message_id: None,
            correlation_id: None,
            reply_to: None,
            reply_wanted: ReplyWanted::Yes,
            redelivered: false,
            receipt: Receipt::None,
            transaction: None,
            death: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route<'a> {
    /// Only where the broker has exchanges. Empty is the default exchange.
    pub exchange: Option<&'a [u8]>,
    /// The routing key, address or topic. Without an exchange, empty is unknown.
    pub key: &'a [u8],
}

impl<'a> Route<'a> {
    /// The queue that it names, if no exchange lies between.
    pub fn queue(self) -> Option<&'a [u8]> {
        (self.exchange.is_none_or(<[u8]>::is_empty) && !self.key.is_empty()).then_some(self.key)
    }
}

/// What a reply address means. Some frameworks put one on every message.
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
    None,
    Owed(u64),
    /// Owed if its consumer acknowledges at all.
    Possible(u64),
}

/// The latest time that a broker dead-lettered the message.
#[derive(Clone, Copy)]
pub struct Death<'a> {
    pub reason: &'a [u8],
    pub queue: &'a [u8],
    /// Where it was published to before it first died.
    pub route: Option<Route<'a>>,
    /// How often consumers have rejected it, in all its deaths.
    pub rejections: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Body<'a> {
    /// As declared.
    pub size: u64,
    /// Up to the first hole or limit.
    pub bytes: &'a [u8],
    /// How many bytes the capture lacks.
    pub missing: u64,
    /// A limit of ours cut it.
    pub truncated: bool,
    pub content_type: Option<&'a [u8]>,
    pub content_encoding: Option<&'a [u8]>,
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
