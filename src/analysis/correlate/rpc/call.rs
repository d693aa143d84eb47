//! One RPC call that waits for its reply, and the message that may be a call or a reply.

use std::rc::Rc;

use crate::analysis::correlate::vhost::Vhost;
use crate::analysis::names::{hash, truncated};
use crate::analysis::observation::UnansweredCall;
use crate::model::{
    Connection, Kind, Message, MessageId, MessageNotes, Origin, PairedBy, Record, ReplyWanted,
    Route, Rpc, Side, Sink, Stamp,
};

/// What is kept of a call's request until the call ends.
pub struct Call {
    connection: Rc<Connection>,
    /// The side that sent the request, which is the broker if only its delivery was seen.
    pub from: Side,
    channel: Option<u16>,
    pub stamp: Stamp,
    correlation_id: Option<Box<[u8]>>,
    exchange: Option<Box<[u8]>>,
    routing_key: Box<[u8]>,
    reply_to: Box<[u8]>,
    pub vhost: Vhost,
    pub reply_wanted: ReplyWanted,
    /// Whether the capture holds the direction of the connection in which the reply would go.
    pub is_two_sided: bool,
    /// The reply. While the call waits, this is only the reply's publish.
    pub reply: Option<Reply>,
}

impl Call {
    /// Starts a call with its request. `connection` is a copy of the request's connection.
    pub fn new(request: &SeenMessage<'_>, connection: Rc<Connection>) -> Call {
        let SeenMessage {
            origin,
            message,
            vhost,
            ..
        } = *request;
        Call {
            connection,
            from: origin.from,
            channel: origin.channel,
            stamp: origin.stamp,
            correlation_id: message.correlation_id.map(|id| truncated(id).into()),
            exchange: message.route.exchange.map(|name| truncated(name).into()),
            routing_key: truncated(message.route.key).into(),
            reply_to: truncated(message.reply_to.unwrap_or_default()).into(),
            vhost,
            reply_wanted: message.reply_wanted,
            is_two_sided: origin.connection.peers[!origin.from].captured,
            reply: None,
        }
    }

    /// Returns where the request went.
    fn route(&self) -> Route<'_> {
        Route {
            exchange: self.exchange.as_deref(),
            key: &self.routing_key,
        }
    }

    /// Mixes the hash of a reply address with the call's virtual host. If the virtual host is
    /// unknown, the connection is used instead, since the same name on another connection may mean
    /// another queue.
    pub fn address_in_vhost(&self, address: u64) -> u64 {
        match self.vhost {
            Vhost::UNKNOWN => hash((address, self.connection.number)),
            vhost => vhost.mix(address),
        }
    }

    /// Returns whether more than the address and the id suggests that a reply is this call's.
    pub fn is_likely_answered_by(&self, reply: &SeenMessage<'_>) -> bool {
        match (reply.message.kind, self.from) {
            // The broker delivers a reply on the caller's connection. An RPC server publishes it on
            // the connection on which the request was delivered.
            (Kind::Publish, Side::Server) | (Kind::Deliver | Kind::Get, Side::Client) => {
                self.connection.number == reply.origin.connection.number
            }
            _ => false,
        }
    }

    /// Writes the record of the call, whose request is the message `request`.
    pub fn write_record(&self, request: MessageId, sink: &mut dyn Sink) {
        let origin = Origin {
            connection: &self.connection,
            from: self.from,
            channel: self.channel,
            stamp: self.stamp,
        };
        let rpc = Rpc {
            request: (request, self.stamp),
            reply: self.reply.map(|reply| (reply.id, reply.stamp)),
            paired_by: self.reply.map(|reply| reply.paired_by),
            correlation_id: self.correlation_id.as_deref(),
            route: self.route(),
            reply_to: &self.reply_to,
        };
        sink.record(&Record::Rpc(origin, &rpc));
    }

    /// Describes the call as one that has had no reply by `now`.
    pub fn as_unanswered(&self, now: Stamp) -> UnansweredCall<'_> {
        UnansweredCall {
            connection: &self.connection,
            from: self.from,
            channel: self.channel,
            stamp: self.stamp,
            correlation_id: self.correlation_id.as_deref(),
            route: self.route(),
            reply_to: &self.reply_to,
            waited: now.since(self.stamp),
        }
    }
}

/// The message that answers a call.
#[derive(Clone, Copy)]
pub struct Reply {
    pub id: MessageId,
    pub stamp: Stamp,
    pub paired_by: PairedBy,
}

/// A message, and what the rest of the analysis knows of it.
pub struct SeenMessage<'a> {
    pub origin: Origin<'a>,
    pub message: &'a Message<'a>,
    pub notes: &'a MessageNotes<'a>,
    pub vhost: Vhost,
}

impl SeenMessage<'_> {
    /// Returns the address that stands for the message's channel. A direct reply goes to the
    /// channel that made the call, whatever address the broker gives it on the way.
    pub fn channel_address(&self) -> u64 {
        hash((self.origin.connection.number, self.message.scope))
    }
}
