//! Pairs RPC calls with their replies, on whichever connections those are seen.
//!
//! A call is a message with a reply address. Its reply is a message to that address which quotes
//! the call's correlation id. A reply that quotes nothing is taken to answer the oldest call.
//!
//! A capture at the broker holds both the request and the reply twice, as a publish and as a
//! delivery. A call starts when its request is first seen. If the request was seen as a publish,
//! the call ends when the reply is delivered. If the capture lacks that delivery, the reply's
//! publish is used instead.

mod call;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

pub use self::call::SeenMessage;
use self::call::{Call, Reply};
use super::vhost::Vhost;
use crate::analysis::findings::CaptureJudge;
use crate::analysis::findings::thresholds::CALL_LIFETIME;
use crate::analysis::names::hash;
use crate::analysis::observation::CaptureObservation;
use crate::limits;
use crate::model::{
    Connection, DIRECT_REPLY_TO, Kind, Message, MessageId, PairedBy, ReplyWanted, Side, Sink, Span,
    Stamp,
};

/// The bounds for a search over all requests.
const FIRST_ID: MessageId = MessageId(0);
const LAST_ID: MessageId = MessageId(u64::MAX);

/// Identifies a call. The calls that a reply could answer are neighbours in the order of keys.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CallKey {
    /// A hash of the reply address.
    address: u64,
    /// A hash of the id that the reply will quote.
    correlation: u64,
    request: MessageId,
}

/// The calls that have not ended yet.
#[derive(Default)]
pub struct Calls {
    waiting: BTreeMap<CallKey, Call>,
    /// The keys of `waiting` by their requests, which puts the oldest first.
    by_request: BTreeMap<MessageId, CallKey>,
    /// The reply address and the request of each call that has had no reply.
    unreplied: BTreeSet<(u64, MessageId)>,
    /// The replies that have been published but not yet delivered, and their calls.
    published_replies: HashMap<MessageId, CallKey>,
    /// How the replies to each [address in a virtual host](Call::address_in_vhost) have been
    /// paired. An address that has had no reply is absent.
    pairings: HashMap<u64, PairedBy>,
    /// The number of the latest packet at which bytes went unread. They may have held the reply to
    /// any call before it.
    last_loss: u64,
    /// Whether a call that might still have had a reply was ended for lack of room.
    pub is_approximate: bool,
}

impl Calls {
    /// Returns whether the message can be a call or a reply, and so has to be observed.
    pub fn is_relevant(&self, message: &Message<'_>) -> bool {
        message.kind != Kind::Return && (message.reply_to.is_some() || !self.waiting.is_empty())
    }

    /// Notes that some bytes of some connection went unread.
    pub fn note_loss(&mut self, stamp: Stamp) {
        self.last_loss = self.last_loss.max(stamp.packet);
    }

    /// Takes a message as a reply or as a new call, if it is either. `snapshot` returns a copy of
    /// the message's connection, which a call can outlive.
    pub fn observe(
        &mut self,
        seen: &SeenMessage<'_>,
        snapshot: impl FnOnce() -> Rc<Connection>,
        judge: &mut CaptureJudge,
        sink: &mut dyn Sink,
    ) {
        self.expire(seen.origin.stamp, CALL_LIFETIME, judge, sink);
        match self.call_answered_by(seen) {
            Some(key) => self.add_reply(key, seen, sink),
            None => self.add_if_call(seen, snapshot),
        }
    }

    fn add_if_call(&mut self, seen: &SeenMessage<'_>, snapshot: impl FnOnce() -> Rc<Connection>) {
        let SeenMessage {
            message,
            notes,
            vhost,
            ..
        } = *seen;
        let reply_to = message.reply_to.unwrap_or_default();
        if reply_to.is_empty() || message.reply_wanted == ReplyWanted::No {
            return;
        }
        let address = if reply_to == DIRECT_REPLY_TO {
            seen.channel_address()
        } else {
            hash(reply_to)
        };
        // JMS replies quote the request's message id.
        let correlation = hash(message.correlation_id.or(message.message_id));

        // A delivery starts a call only if the request has not been seen before.
        let is_seen_again = message.kind != Kind::Publish
            && (notes.published.is_some()
                || message.redelivered
                || self
                    .with_correlation(address, correlation, vhost)
                    .next()
                    .is_some());
        if is_seen_again {
            return;
        }

        let key = CallKey {
            address,
            correlation,
            request: notes.id,
        };
        self.waiting.insert(key, Call::new(seen, snapshot()));
        self.by_request.insert(key.request, key);
        self.unreplied.insert((address, key.request));
    }

    /// Returns the waiting call to which this message is the reply.
    fn call_answered_by(&self, seen: &SeenMessage<'_>) -> Option<CallKey> {
        let SeenMessage { message, notes, .. } = seen;
        let is_direct_reply =
            message.kind != Kind::Publish && message.route.key.starts_with(DIRECT_REPLY_TO);
        // A reply address can name a channel, a routing key or a queue.
        let addresses = [
            is_direct_reply.then(|| seen.channel_address()),
            Some(hash(message.route.key)),
            notes.queue.map(hash),
        ];
        let find_call = |address| match message.correlation_id {
            Some(_) => self.choose_by_correlation(address, seen),
            // A message that quotes nothing and itself asks for a reply is taken for a request.
            None if message.reply_to.is_some() => None,
            None => self.find_by_order(address, seen),
        };
        let key = addresses.into_iter().flatten().find_map(find_call)?;

        // A request that names its own queue for replies is not its own reply.
        let is_the_request = notes
            .published
            .is_some_and(|published| published.id == key.request);
        (!is_the_request).then_some(key)
    }

    /// Returns the call for a reply that quotes an id. Clients that count from 1 use the same ids,
    /// so several may fit. The oldest is chosen only if nothing tells them apart.
    fn choose_by_correlation(&self, address: u64, seen: &SeenMessage<'_>) -> Option<CallKey> {
        let correlation = hash(seen.message.correlation_id);
        let mut best: Option<(CallKey, bool)> = None;
        for (&key, call) in self.with_correlation(address, correlation, seen.vhost) {
            // A reply is published only once. So a call whose reply has been published is not open
            // to a second publish, which must belong to another call.
            let is_open = seen.message.kind != Kind::Publish || call.reply.is_none();
            if is_open && call.is_likely_answered_by(seen) {
                return Some(key);
            }
            if best.is_none_or(|(_, is_best_open)| is_open && !is_best_open) {
                best = Some((key, is_open));
            }
        }
        best.map(|(key, _)| key)
    }

    /// Returns the calls with this reply address and correlation id, the oldest first.
    fn with_correlation(
        &self,
        address: u64,
        correlation: u64,
        vhost: Vhost,
    ) -> impl Iterator<Item = (&CallKey, &Call)> {
        let key_for = |request| CallKey {
            address,
            correlation,
            request,
        };
        let calls = self.waiting.range(key_for(FIRST_ID)..=key_for(LAST_ID));
        calls
            .take(limits::TWINS_SEARCHED)
            .filter(move |(_, call)| call.vhost.may_be(vhost))
    }

    /// Returns the call for a reply that quotes nothing, which is the oldest without a reply.
    fn find_by_order(&self, address: u64, seen: &SeenMessage<'_>) -> Option<CallKey> {
        // If the reply's publish was seen, it has been paired already.
        if let Some(published) = seen.notes.published
            && let Some(key) = self.published_replies.get(&published.id)
        {
            return Some(*key);
        }
        let calls = self
            .unreplied
            .range((address, FIRST_ID)..=(address, LAST_ID));
        calls
            .map(|(_, request)| self.by_request[request])
            .take(limits::TWINS_SEARCHED)
            .find(|key| self.waiting[key].vhost.may_be(seen.vhost))
    }

    /// Gives a call its reply, and ends the call unless the reply's delivery is still to come.
    fn add_reply(&mut self, key: CallKey, seen: &SeenMessage<'_>, sink: &mut dyn Sink) {
        let Some(call) = self.waiting.get_mut(&key) else {
            return;
        };
        let paired_by = match seen.message.correlation_id {
            Some(_) => PairedBy::CorrelationId,
            None => PairedBy::Order,
        };
        self.unreplied.remove(&(key.address, key.request));

        // An address counts as paired by correlation id only while all of its replies are.
        if self.pairings.len() == limits::ADDRESSES {
            self.pairings.clear();
        }
        let address = call.address_in_vhost(key.address);
        let pairing = self.pairings.entry(address).or_insert(paired_by);
        if paired_by == PairedBy::Order {
            *pairing = PairedBy::Order;
        }

        let reply = Reply {
            id: seen.notes.id,
            stamp: seen.origin.stamp,
            paired_by,
        };
        let awaits_delivery = seen.message.kind == Kind::Publish && call.from == Side::Client;
        if !awaits_delivery {
            if let Some(published) = call.reply.replace(reply) {
                self.published_replies.remove(&published.id);
            }
            self.end_call(key, sink);
        } else if call.reply.is_none() {
            call.reply = Some(reply);
            self.published_replies.insert(reply.id, key);
        }
    }

    /// Forgets a call, and writes its record.
    fn end_call(&mut self, key: CallKey, sink: &mut dyn Sink) {
        self.by_request.remove(&key.request);
        self.unreplied.remove(&(key.address, key.request));
        let Some(call) = self.waiting.remove(&key) else {
            return;
        };
        if let Some(reply) = call.reply {
            self.published_replies.remove(&reply.id);
        } else if call.reply_wanted == ReplyWanted::Perhaps && self.pairing(key, &call).is_none() {
            // The client's framework gives every message a reply address. No reply to this address
            // has been seen, so the message was no call.
            return;
        }

        call.write_record(key.request, sink);
    }

    /// Returns how replies to the call's address have been paired, or `None` if none has been seen.
    fn pairing(&self, key: CallKey, call: &Call) -> Option<PairedBy> {
        self.pairings
            .get(&call.address_in_vhost(key.address))
            .copied()
    }

    /// Ends every call, because the input has ended.
    pub fn expire_all(&mut self, end: Stamp, judge: &mut CaptureJudge, sink: &mut dyn Sink) {
        self.expire(end, Span::ZERO, judge, sink);
    }

    /// Ends the calls that have waited for `lifetime`, and the oldest others if there are too many.
    fn expire(
        &mut self,
        now: Stamp,
        lifetime: Span,
        judge: &mut CaptureJudge,
        sink: &mut dyn Sink,
    ) {
        while let Some((_, &key)) = self.by_request.first_key_value() {
            let call = &self.waiting[&key];
            if now.since(call.stamp) >= lifetime {
                self.report_if_unanswered(key, now, judge);
            } else if self.waiting.len() >= limits::RPC_CALLS {
                self.is_approximate |= self.pairing(key, call).is_some();
            } else {
                return;
            }
            self.end_call(key, sink);
        }
    }

    /// Reports those of the oldest calls that have had no reply so far. They go on waiting.
    pub fn report_unanswered(&self, now: Stamp, judge: &mut CaptureJudge) {
        for &key in self.by_request.values().take(limits::CALLS_REVIEWED) {
            self.report_if_unanswered(key, now, judge);
        }
    }

    fn report_if_unanswered(&self, key: CallKey, now: Stamp, judge: &mut CaptureJudge) {
        let call = &self.waiting[&key];
        // A missing reply proves something only if the capture shows other replies to this address,
        // those name their calls, and no bytes have been lost since the call.
        let would_be_seen = call.is_two_sided
            && self.pairing(key, call) == Some(PairedBy::CorrelationId)
            && self.last_loss < call.stamp.packet;
        if call.reply.is_none() && would_be_seen {
            judge.observe(CaptureObservation::Unanswered(call.as_unanswered(now)));
        }
    }
}
