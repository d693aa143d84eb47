//! Keeps what the frames of one connection have established, and states the effects of each.

mod consuming;
mod deliveries;
mod errors;
mod opening;
mod receipts;

use std::hash::BuildHasher;

use self::deliveries::Deliveries;
use self::opening::Login;
use self::receipts::{Receipts, Request};
use super::broker::{Broker, sharing};
use super::error_quotes::{before_quoted_frame, guard_text};
use super::frame::Frame;
use super::header_name::HeaderName;
use super::headers::Escapes;
use super::message::{self, Envelope};
use super::verb::Verb;
use crate::model::{
    Command, Effect, Fault, Kind, Outcome, PublisherSearch, Purpose, Put, Receipt, Scope, Secrets,
    Settle, Side, Sides, Transaction, Turn, Visitor, Wire,
};
use crate::protocol::{Context, Emitter};

/// What is remembered of one connection's frames.
pub struct Conversation {
    /// Whether headers have escapes, which depends on the version.
    pub escapes: Escapes,
    broker: Broker,
    /// The login that the broker has yet to answer.
    login: Option<Login>,
    /// Whether the capture lacks the start of the broker's stream, or a later part.
    lacks_replies: bool,
    receipts: Receipts,
    deliveries: Deliveries,
    /// The number of sends with a receipt so far, which gives each its tag.
    publish_count: u64,
    /// How many frames each side has sent. A gap in the client's stream counts as one frame.
    frame_counts: Sides<u64>,
    /// How many frames the client had sent when the broker sent its latest.
    frames_before_last_reply: u64,
    /// Decides which sends are searched for the name of their publisher.
    publisher_search: PublisherSearch,
}

impl Conversation {
    pub fn new(context: &Context) -> Self {
        Conversation {
            escapes: Escapes::Unknown,
            broker: Broker::Unknown,
            login: None,
            lacks_replies: false,
            receipts: Receipts::new(context.bytes.share()),
            deliveries: Deliveries::new(&context.bytes),
            publish_count: 0,
            frame_counts: Sides::default(),
            frames_before_last_reply: 0,
            publisher_search: PublisherSearch::default(),
        }
    }

    /// Reports the command of a frame that has been cleared, and its message.
    pub fn emit(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        if let Some(flaw) = frame.flaw() {
            out.flaw(flaw);
        }
        self.frame_counts[out.from] += 1;
        match frame.verb {
            Verb::Connect | Verb::Stomp => self.connect(frame, out),
            Verb::Connected => self.connected(frame, out),
            Verb::Send => self.send(frame, out),
            Verb::Subscribe => self.subscribe(frame, out),
            Verb::Unsubscribe => self.unsubscribe(frame, out),
            Verb::Message => self.deliver(frame, out),
            Verb::Ack => self.settle(frame, Outcome::Ack, out),
            Verb::Nack => self.settle(frame, Outcome::Nack, out),
            Verb::Begin | Verb::Commit | Verb::Abort => self.transact(frame, out),
            Verb::Disconnect => {
                let turn = self.remember_request(frame, Request::Plain(Purpose::Connection), out);
                let effects = [Effect::Goodbye(None)];
                emit_command(frame, Purpose::Connection, turn, &effects, out);
            }
            Verb::Receipt => self.receipt(frame, out),
            Verb::Error => self.error(frame, out),
        }
        if out.from == Side::Server {
            self.login = None;
            self.frames_before_last_reply = self.frame_counts[Side::Client];
        }
    }

    /// Reports the command of a frame that is too broken to have any effect.
    pub fn emit_without_effect(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        self.frame_counts[out.from] += 1;
        emit_command(frame, Purpose::Control, Turn::OneWay, &[], out);
    }

    /// Notes that some of the side's frames may have gone unread.
    pub fn note_loss(&mut self, side: Side) {
        if side == Side::Server {
            self.lacks_replies = true;
            self.receipts.note_loss();
            // The answer to the login may be among them, and a later error is not that answer.
            if self.frame_counts[Side::Client] > 0 {
                self.login = None;
            }
        } else if self.has_sent(Side::Client) {
            // The client's latest frame is no longer the latest that we have read.
            self.frame_counts[Side::Client] += 1;
        }
    }

    fn has_sent(&self, side: Side) -> bool {
        self.frame_counts[side] > 0
    }

    /// Remembers a client's frame if it asks for a receipt. Returns `Turn::Asks` if it was
    /// remembered, and otherwise `Turn::OneWay`.
    fn remember_request(
        &mut self,
        frame: &Frame<'_>,
        request: Request,
        out: &mut Emitter<'_>,
    ) -> Turn {
        let Some(id) = frame.headers.get(HeaderName::Receipt) else {
            return Turn::OneWay;
        };
        let key = hash_id(&id);
        let number = self.frame_counts[Side::Client];
        let Err(limit) = self.receipts.add(key, number, request) else {
            return Turn::Asks(key);
        };
        // If the capture lacks the broker's side, requests that pile up are not a fault.
        if self.has_sent(Side::Server) {
            out.fault(Fault::Limit(limit));
            out.unread();
        }
        Turn::OneWay
    }

    /// Reports a `SEND`, and the message that it publishes.
    fn send(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let headers = &frame.headers;
        let transaction = transaction_of(frame);
        // In a transaction, RabbitMQ sends the receipt only after a commit, so none is owed yet.
        let may_be_deferred =
            transaction.is_some() && matches!(self.broker, Broker::RabbitMq | Broker::Unknown);
        let tag = self.publish_count + 1;
        let request = if may_be_deferred {
            Request::Plain(Purpose::Settle)
        } else {
            Request::Publish(tag)
        };
        let turn = self.remember_request(frame, request, out);
        let receipt = if turn == Turn::OneWay || may_be_deferred {
            Receipt::None
        } else {
            self.publish_count = tag;
            Receipt::Owed(tag)
        };
        emit_command(frame, Purpose::Publish, turn, &[], out);

        let destination = headers.get(HeaderName::Destination).unwrap_or_default();
        let address = self.broker.address(destination);
        let envelope = Envelope {
            kind: Kind::Publish,
            broker: self.broker,
            address: &address,
            consumer: None,
            sharing: sharing(&address, headers),
            receipt,
            transaction,
            seeks_publisher: self.publisher_search.includes_next(),
        };
        message::emit(frame, envelope, out);
    }

    /// Reports a `BEGIN`, a `COMMIT` or an `ABORT`.
    fn transact(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let mut request = Request::Plain(Purpose::Control);
        // The broker can refuse a commit, so the outcome waits for a receipt that we can expect.
        let awaits_receipt = frame.headers.has(HeaderName::Receipt) && self.has_sent(Side::Server);
        let effect = transaction_of(frame).and_then(|transaction| match frame.verb {
            Verb::Commit if awaits_receipt => {
                request = Request::Commit(transaction);
                Some(Effect::Committing(transaction))
            }
            Verb::Commit => Some(self.commit(transaction)),
            Verb::Abort => Some(self.roll_back(transaction)),
            _ => None,
        });
        let turn = self.remember_request(frame, request, out);
        emit_command(frame, Purpose::Control, turn, effect.as_slice(), out);
    }

    fn commit(&mut self, transaction: Transaction) -> Effect<'static> {
        self.deliveries.commit(transaction);
        Effect::Committed(transaction)
    }

    fn roll_back(&mut self, transaction: Transaction) -> Effect<'static> {
        self.deliveries.roll_back(transaction);
        Effect::RolledBack(transaction)
    }

    /// Reports a `RECEIPT`, and what it does to the request that it answers.
    fn receipt(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        let key = hash_id(&frame.headers.get(HeaderName::ReceiptId).unwrap_or_default());
        let (purpose, effect) = match self.receipts.take(key) {
            Some(Request::Publish(tag)) => {
                let confirm = Settle::new(tag..=tag, Outcome::Confirm);
                (Purpose::Settle, Some(Effect::Settled(confirm)))
            }
            Some(Request::Commit(transaction)) => {
                (Purpose::Control, Some(self.commit(transaction)))
            }
            Some(Request::Plain(purpose)) => (purpose, None),
            Some(Request::Subscribe(_)) | None => (Purpose::Control, None),
        };
        emit_command(frame, purpose, Turn::Answers(key), effect.as_slice(), out);

        // The receipt may answer a `DISCONNECT` from before the capture. The connection must then
        // not be reported as ending without a goodbye.
        if !self.has_sent(Side::Client) {
            out.unread();
        }
    }
}

/// Hashes the id of a receipt or a delivery, so that its text need not be kept.
fn hash_id(id: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(id)
}

fn transaction_of(frame: &Frame<'_>) -> Option<Transaction> {
    let id = frame.headers.get(HeaderName::Transaction)?;
    Some(Transaction::named(&id))
}

fn emit_command(
    frame: &Frame<'_>,
    purpose: Purpose,
    turn: Turn,
    effects: &[Effect<'_>],
    out: &mut Emitter<'_>,
) {
    let secrets = out.secrets();
    out.command(Command {
        method: frame.verb.name(),
        args: &|visitor: &mut dyn Visitor| show_arguments(frame, secrets, visitor),
        channel: None,
        scope: Scope::default(),
        purpose,
        turn,
        effects,
        wire: Wire::new(&[frame.bytes]),
    });
}

/// Shows a frame's headers, except for those that belong to its message.
fn show_arguments(frame: &Frame<'_>, secrets: Secrets, visitor: &mut dyn Visitor) {
    let Frame { verb, headers, .. } = frame;
    for &name in verb.arguments() {
        match name {
            HeaderName::PrefetchCount => {
                visitor.put_some(name.field(), headers.number::<u32>(name))
            }
            // In a `SUBSCRIBE` this header is a mode, but here it is the id that an `ACK` is to
            // quote.
            HeaderName::Ack if *verb == Verb::Message => {
                visitor.put_some("ack_id", headers.get(name).as_deref())
            }
            HeaderName::Message if let Some(message) = headers.get(name) => {
                visitor.put(name.field(), &*guard_text(&message, secrets))
            }
            _ => headers.show(name, visitor),
        }
    }
    if *verb == Verb::Error && !frame.body.bytes.is_empty() {
        let details = before_quoted_frame(frame.body.bytes);
        visitor.put("details", &*guard_text(details, secrets));
    }
    if !verb.carries_message() {
        let is_shown = |name| verb.arguments().contains(&name) || name == HeaderName::ContentLength;
        headers.show_others(is_shown, secrets, visitor);
    }
}
