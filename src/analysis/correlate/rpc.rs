//! Pairs RPC calls with their replies, on whichever connections those are seen.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

use super::vhost::Vhost;
use crate::analysis::findings::CaptureJudge;
use crate::analysis::findings::thresholds::CALL_LIFETIME;
use crate::analysis::names::{hash, kept};
use crate::analysis::observation::{CaptureObservation, UnansweredCall};
use crate::limits;
use crate::model::*;

/// Hashes of the reply address and the correlation id, and the request.
type Key = (u64, u64, MessageId);

#[derive(Default)]
pub struct Calls {
    waiting: BTreeMap<Key, Call>,
    /// The keys of `waiting`, the oldest first.
    order: BTreeMap<MessageId, Key>,
    /// Each address's calls that have had no reply, the oldest first.
    unreplied: BTreeSet<(u64, MessageId)>,
    /// The calls whose replies have been published and not yet delivered, by those replies.
    published_replies: HashMap<MessageId, Key>,
    /// The addresses to which replies have been seen, each within its virtual host, and how they were paired.
    answered: HashMap<u64, PairedBy>,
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
    vhost: Vhost,
    reply_wanted: ReplyWanted,
    two_sided: bool,
    /// The reply's publish, which stands in if its delivery is not seen.
    replied: Option<(MessageId, Stamp, PairedBy)>,
}

/// A message, and what is known of it.
pub struct SeenMessage<'a> {
    pub origin: Origin<'a>,
    pub message: &'a Message<'a>,
    pub notes: &'a MessageNotes<'a>,
    pub vhost: Vhost,
}

impl SeenMessage<'_> {
    /// A direct reply goes to a channel, whatever the address that it is given on the way.
    fn own_channel(&self) -> u64 {
        hash((self.origin.connection.number, self.message.scope))
    }
}

impl Calls {
    pub fn is_concerned(&self, message: &Message<'_>) -> bool {
        message.kind != Kind::Return && (message.reply_to.is_some() || !self.waiting.is_empty())
    }

    /// `snapshot` gives a copy of the connection, since a call can outlive it.
    pub fn see(
        &mut self,
        it: &SeenMessage<'_>,
        snapshot: impl FnOnce() -> Rc<Connection>,
        judge: &mut CaptureJudge,
        sink: &mut dyn Sink,
    ) {
        let &SeenMessage {
            origin,
            message,
            notes,
            vhost,
        } = it;
        self.expire(origin.stamp, CALL_LIFETIME, judge, sink);
        if self.take_as_reply(it, sink) {
            return;
        }
        let Some(reply_to @ [_, ..]) = message
            .reply_to
            .filter(|_| message.reply_wanted != ReplyWanted::No)
        else {
            return;
        };
        let address = if reply_to == DIRECT_REPLY_TO {
            it.own_channel()
        } else {
            hash(reply_to)
        };
        // JMS replies quote the request's message id.
        let correlation = hash(message.correlation_id.or(message.message_id));
        let is_known = || {
            notes.published.is_some()
                || message.redelivered
                || self.quoted(address, correlation, vhost).is_some()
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
            vhost,
            reply_wanted: message.reply_wanted,
            two_sided: origin.connection.peers[!origin.from].captured,
            replied: None,
        };
        self.waiting.insert((address, correlation, notes.id), call);
        self.order
            .insert(notes.id, (address, correlation, notes.id));
        self.unreplied.insert((address, notes.id));
    }

    /// The first of these calls that a reply in this virtual host can answer.
    fn first_within(&self, keys: impl Iterator<Item = Key>, vhost: Vhost) -> Option<Key> {
        keys.take(limits::TWINS_SEARCHED)
            .find(|key| self.waiting[key].vhost.may_be(vhost))
    }

    /// The oldest call with this correlation id.
    fn quoted(&self, address: u64, correlation: u64, vhost: Vhost) -> Option<Key> {
        let calls =
            (address, correlation, MessageId(0))..=(address, correlation, MessageId(u64::MAX));
        self.first_within(self.waiting.range(calls).map(|(key, _)| *key), vhost)
    }

    /// The call whose turn it is. If the reply's publish was seen, that has taken its turn already.
    fn next_in_turn(&self, address: u64, it: &SeenMessage<'_>) -> Option<Key> {
        if let Some(key) = it
            .notes
            .published
            .and_then(|published| self.published_replies.get(&published.id))
        {
            return Some(*key);
        }
        let calls = self
            .unreplied
            .range((address, MessageId(0))..=(address, MessageId(u64::MAX)));
        self.first_within(calls.map(|(_, request)| self.order[request]), it.vhost)
    }

    fn call_answered_by(&self, it: &SeenMessage<'_>) -> Option<Key> {
        let SeenMessage { message, notes, .. } = it;
        let is_direct =
            message.kind != Kind::Publish && message.route.key.starts_with(DIRECT_REPLY_TO);
        let addresses = [
            is_direct.then(|| it.own_channel()),
            Some(hash(message.route.key)),
            notes.queue.map(hash),
        ];
        let key =
            addresses
                .into_iter()
                .flatten()
                .find_map(|address| match message.correlation_id {
                    Some(_) => self.quoted(address, hash(message.correlation_id), it.vhost),
                    // A message that itself asks for a reply is taken for a request.
                    None if message.reply_to.is_some() => None,
                    None => self.next_in_turn(address, it),
                })?;
        // A request that names its own queue for replies is not its own reply.
        notes
            .published
            .is_none_or(|published| published.id != key.2)
            .then_some(key)
    }

    fn take_as_reply(&mut self, it: &SeenMessage<'_>, sink: &mut dyn Sink) -> bool {
        let Some(key) = self.call_answered_by(it) else {
            return false;
        };
        let Some(call) = self.waiting.get_mut(&key) else {
            return false;
        };
        if self.answered.len() == limits::ADDRESSES {
            self.answered.clear();
        }
        let paired_by = if it.message.correlation_id.is_some() {
            PairedBy::CorrelationId
        } else {
            PairedBy::Order
        };
        let pairing = self
            .answered
            .entry(call.vhost.mix(key.0))
            .or_insert(paired_by);
        *pairing = if *pairing == paired_by {
            paired_by
        } else {
            PairedBy::Order
        };
        self.unreplied.remove(&(key.0, key.2));
        let reply = Some((it.notes.id, it.origin.stamp, paired_by));
        if it.message.kind == Kind::Publish && call.from == Side::Client {
            if call.replied.is_none() {
                call.replied = reply;
                self.published_replies.insert(it.notes.id, key);
            }
        } else {
            if let Some((published, ..)) = std::mem::replace(&mut call.replied, reply) {
                self.published_replies.remove(&published);
            }
            self.conclude(key, sink);
        }
        true
    }

    fn conclude(&mut self, key: Key, sink: &mut dyn Sink) {
        self.order.remove(&key.2);
        self.unreplied.remove(&(key.0, key.2));
        let Some(call) = self.waiting.remove(&key) else {
            return;
        };
        match call.replied {
            Some((reply, ..)) => drop(self.published_replies.remove(&reply)),
            None if call.reply_wanted == ReplyWanted::Perhaps
                && self.pairing(key, &call).is_none() =>
            {
                return;
            }
            None => {}
        }
        let origin = Origin {
            connection: &call.connection,
            from: call.from,
            channel: call.channel,
            stamp: call.stamp,
        };
        let rpc = Rpc {
            request: (key.2, call.stamp),
            reply: call.replied.map(|(id, stamp, _)| (id, stamp)),
            paired_by: call.replied.map(|(.., paired_by)| paired_by),
            correlation_id: call.correlation_id.as_deref(),
            route: Route {
                exchange: call.exchange.as_deref(),
                key: &call.key,
            },
            reply_to: &call.reply_to,
        };
        sink.record(&Record::Rpc(origin, &rpc));
    }

    /// How replies to the call's address have been paired. Returns `None` if none has been seen.
    fn pairing(&self, key: Key, call: &Call) -> Option<PairedBy> {
        self.answered.get(&call.vhost.mix(key.0)).copied()
    }

    pub fn expire_all(&mut self, end: Stamp, judge: &mut CaptureJudge, sink: &mut dyn Sink) {
        self.expire(end, Span::ZERO, judge, sink);
    }

    fn expire(
        &mut self,
        now: Stamp,
        lifetime: Span,
        judge: &mut CaptureJudge,
        sink: &mut dyn Sink,
    ) {
        while let Some((_, &key)) = self.order.first_key_value() {
            if now.since(self.waiting[&key].stamp) >= lifetime {
                self.report_if_unanswered(key, now, judge);
            } else if self.waiting.len() >= limits::RPC_CALLS {
                self.forgot_some |= self.pairing(key, &self.waiting[&key]).is_some();
            } else {
                return;
            }
            self.conclude(key, sink);
        }
    }

    pub fn suspect(&self, now: Stamp, judge: &mut CaptureJudge) {
        self.order
            .values()
            .take(limits::CALLS_REVIEWED)
            .for_each(|&key| self.report_if_unanswered(key, now, judge));
    }

    fn report_if_unanswered(&self, key: Key, now: Stamp, judge: &mut CaptureJudge) {
        let call = &self.waiting[&key];
        // Where replies name no call, nobody can tell which call lacks one.
        let would_be_seen = call.two_sided
            && self.pairing(key, call) == Some(PairedBy::CorrelationId)
            && self.last_loss < call.stamp.packet;
        if call.replied.is_none() && would_be_seen {
            judge.observe(CaptureObservation::Unanswered(UnansweredCall {
                connection: &call.connection,
                from: call.from,
                channel: call.channel,
                stamp: call.stamp,
                correlation_id: call.correlation_id.as_deref(),
                route: Route {
                    exchange: call.exchange.as_deref(),
                    key: &call.key,
                },
                reply_to: &call.reply_to,
                waited: now.since(call.stamp),
            }));
        }
    }
}
