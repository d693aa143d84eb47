//! Pairs RPC calls with their replies, on whichever connections those are seen.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashSet;

use super::findings::{self, Casebook};
use super::{hash, kept};
use crate::limits;
use crate::model::*;

/// Few callers wait longer than this.
const LIFETIME: Span = Span::seconds(600);
const UNANSWERED_AFTER: Span = Span::seconds(5);

/// Hashes of the reply address and the correlation id, and the request.
type Key = (u64, u64, MessageId);

#[derive(Default)]
pub struct Calls {
    waiting: BTreeMap<Key, Call>,
    /// The keys of `waiting`, the oldest first.
    order: BTreeMap<MessageId, Key>,
    /// The addresses to which replies have been seen.
    answered: HashSet<u64>,
    /// A reply could have been among bytes lost before this packet.
    pub last_loss: u64,
    pub forgot_some: bool,
}

pub struct Call {
    pub connection: Rc<Connection>,
    pub from: Side,
    pub channel: Option<u16>,
    pub stamp: Stamp,
    pub correlation_id: Option<Box<[u8]>>,
    pub exchange: Option<Box<[u8]>>,
    pub key: Box<[u8]>,
    pub reply_to: Box<[u8]>,
    two_sided: bool,
    /// The reply's publish, which stands in if its delivery is not seen.
    replied: Option<(MessageId, Stamp)>,
}

/// A message, and what is known of it.
pub struct Sighting<'a> {
    pub origin: Origin<'a>,
    pub message: &'a Message<'a>,
    pub notes: &'a MessageNotes<'a>,
}

impl Sighting<'_> {
    /// A direct reply goes to a channel, whatever the address that it is given on the way.
    fn own_channel(&self) -> u64 {
        hash((self.origin.connection.number, self.message.scope))
    }
}

impl Calls {
    #[inline]
    pub fn is_concerned(&self, message: &Message<'_>) -> bool {
        message.kind != Kind::Return && (message.reply_to.is_some() || !self.waiting.is_empty())
    }

    /// `snapshot` gives a copy of the connection, since a call can outlive it.
    pub fn see(
        &mut self,
        it: &Sighting<'_>,
        snapshot: impl FnOnce() -> Rc<Connection>,
        cases: &mut Casebook,
        sink: &mut dyn Sink,
    ) {
        let Sighting { origin, message, notes } = it;
        self.expire(origin.stamp, LIFETIME, cases, sink);
        if self.take_as_reply(it, sink) {
            return;
        }
        let Some(reply_to @ [_, ..]) = message.reply_to else { return };
        let address = if reply_to == DIRECT_REPLY_TO { it.own_channel() } else { hash(reply_to) };
        // JMS replies quote the request's message id.
        let correlation = hash(message.correlation_id.or(message.message_id));
        let is_known = || {
            notes.published.is_some() || message.redelivered || self.oldest(address, correlation).is_some()
        };
        if message.kind != Kind::Publish && is_known() {
            return;
        }
        let call = Call {
            connection: snapshot(),
            from: origin.from,
            channel: origin.channel,
            stamp: origin.stamp,
            correlation_id: message.correlation_id.map(|id| kept(id).into()),
            exchange: message.route.exchange.map(|name| kept(name).into()),
            key: kept(message.route.key).into(),
            reply_to: kept(reply_to).into(),
            two_sided: origin.connection.peers[!origin.from].captured,
            replied: None,
        };
        self.waiting.insert((address, correlation, notes.id), call);
        self.order.insert(notes.id, (address, correlation, notes.id));
    }

    fn oldest(&self, address: u64, correlation: u64) -> Option<Key> {
        let calls = (address, correlation, MessageId(0))..=(address, correlation, MessageId(u64::MAX));
        self.waiting.range(calls).next().map(|(key, _)| *key)
    }

    fn call_answered_by(&self, it: &Sighting<'_>) -> Option<Key> {
        let Sighting { message, notes, .. } = it;
        let is_direct = message.kind != Kind::Publish && message.route.key.starts_with(DIRECT_REPLY_TO);
        let addresses =
            [is_direct.then(|| it.own_channel()), Some(hash(message.route.key)), notes.queue.map(hash)];
        let key = addresses.into_iter().flatten().find_map(|address| match message.correlation_id {
            Some(_) => self.oldest(address, hash(message.correlation_id)),
            None => {
                let calls =
                    self.waiting.range((address, 0, MessageId(0))..=(address, u64::MAX, MessageId(u64::MAX)));
                calls
                    .take(16)
                    .filter(|(_, call)| call.correlation_id.is_none())
                    .map(|(key, _)| *key)
                    .min_by_key(|key| key.2)
            }
        })?;
        // A request that names its own queue for replies is not its own reply.
        notes.published.is_none_or(|published| published.id != key.2).then_some(key)
    }

    fn take_as_reply(&mut self, it: &Sighting<'_>, sink: &mut dyn Sink) -> bool {
        let Some(key) = self.call_answered_by(it) else { return false };
        let Some(call) = self.waiting.get_mut(&key) else { return false };
        if self.answered.len() == limits::ADDRESSES {
            self.answered.clear();
        }
        self.answered.insert(key.0);
        let reply = Some((it.notes.id, it.origin.stamp));
        if it.message.kind == Kind::Publish && call.from == Side::Client {
            call.replied = call.replied.or(reply);
        } else {
            call.replied = reply;
            self.conclude(key, sink);
        }
        true
    }

    fn conclude(&mut self, key: Key, sink: &mut dyn Sink) {
        self.order.remove(&key.2);
        let Some(call) = self.waiting.remove(&key) else { return };
        let origin = Origin {
            connection: &call.connection,
            from: call.from,
            channel: call.channel,
            stamp: call.stamp,
        };
        let rpc = Rpc {
            request: (key.2, call.stamp),
            reply: call.replied,
            correlation_id: call.correlation_id.as_deref(),
            route: Route { exchange: call.exchange.as_deref(), key: &call.key },
            reply_to: &call.reply_to,
        };
        sink.record(&Record::Rpc(origin, &rpc));
    }

    pub fn expire_all(&mut self, end: Stamp, cases: &mut Casebook, sink: &mut dyn Sink) {
        self.expire(end, Span::ZERO, cases, sink);
    }

    fn expire(&mut self, now: Stamp, lifetime: Span, cases: &mut Casebook, sink: &mut dyn Sink) {
        while let Some((_, &key)) = self.order.first_key_value() {
            if now.since(self.waiting[&key].stamp) >= lifetime {
                self.judge(key, now, cases);
            } else if self.waiting.len() >= limits::RPC_CALLS {
                self.forgot_some |= self.answered.contains(&key.0);
            } else {
                return;
            }
            self.conclude(key, sink);
        }
    }

    pub fn suspect(&self, now: Stamp, cases: &mut Casebook) {
        self.order.values().take(64).for_each(|&key| self.judge(key, now, cases));
    }

    fn judge(&self, key: Key, now: Stamp, cases: &mut Casebook) {
        let call = &self.waiting[&key];
        let would_be_seen =
            call.two_sided && self.answered.contains(&key.0) && self.last_loss < call.stamp.packet;
        if call.replied.is_none() && would_be_seen && now.since(call.stamp) >= UNANSWERED_AFTER {
            findings::delivery::rpc_unanswered(cases, call, now.since(call.stamp));
        }
    }
}
