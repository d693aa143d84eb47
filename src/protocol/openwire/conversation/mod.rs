//! Works out what each command means, given those before it, and reports it with its effects.
//!
//! OpenWire has no delivery tags. A publish is confirmed by the `Response` to its command id, and
//! an ack names messages by their ids. The analysis works with ranges of tags, so this module gives
//! a tag to each message that is to be settled, and translates responses and acks into tags.

mod acks;
mod connection;
mod consumers;
mod consuming;
mod exception;
mod requests;

use std::collections::BTreeMap;

use self::consumers::Consumers;
use self::requests::PendingRequest;
use super::layout::{Category, get};
use super::limits::{UNANSWERED, UNANSWERED_ONE_SIDED};
use super::message::{self, Envelope, RawFrame};
use super::negotiation::Negotiation;
use super::object::{FieldValue, Object};
use super::table::{COMMAND, MESSAGE, RESPONSE};
use crate::model::{
    Command, Effect, Kind, PublisherSearch, Purpose, Receipt, Scope, Side, Sides, Transaction, Turn,
};
use crate::protocol::Emitter;
use crate::util::budget::Budget;

/// What is remembered of one connection's commands.
pub struct Conversation {
    pub negotiation: Negotiation,
    consumers: Consumers,
    /// The client's requests that the broker has not answered, by their command ids.
    requests: BTreeMap<i64, PendingRequest>,
    /// Whether requests were dropped for lack of room before the broker had sent anything. That
    /// matters, and is reported, only if the capture turns out to hold the broker's side.
    dropped_early_requests: bool,
    /// The tag that we gave to the latest publish that asked for a response.
    last_publish_tag: u64,
    /// Whether the latest `MessagePull` asked the broker not to wait for a message.
    pulls_without_waiting: bool,
    /// Whether any command from each side has been seen.
    has_sent: Sides<bool>,
    /// Decides which publishes are searched for the name of their publisher.
    publisher_search: PublisherSearch,
}

/// A command that has been read and is yet to be reported, with the emitter to report it to.
pub struct Received<'a, 'o> {
    pub command: Object<'a>,
    pub frame: RawFrame<'a>,
    pub out: &'a mut Emitter<'o>,
}

impl Received<'_, '_> {
    /// Reports the command. This is called exactly once for each.
    fn emit(&mut self, purpose: Purpose, effects: &[Effect<'_>]) {
        let command = self.command;
        let turn = match command.layout.category {
            Category::Response | Category::Exception => {
                let request_id = get!(command, RESPONSE.correlation_id).int();
                request_id.map(|id| Turn::Answers(id as u64))
            }
            _ => self.request_id().map(|id| Turn::Asks(id as u64)),
        };
        self.out.command(Command {
            method: command.layout.name,
            args: &command,
            channel: None,
            scope: Scope::default(),
            purpose,
            turn: turn.unwrap_or(Turn::OneWay),
            effects,
            wire: self.frame.wire,
        });
    }

    /// Returns the command's id if a `Response` is to answer it.
    fn request_id(&self) -> Option<i64> {
        let command = self.command;
        // A keep-alive that asks for a response gets only another keep-alive.
        let expects_response = get!(command, COMMAND.response_required).is_true()
            && command.layout.category != Category::KeepAlive;
        if !expects_response {
            return None;
        }
        get!(command, COMMAND.command_id).int()
    }
}

impl Conversation {
    pub fn new(budget: &Budget) -> Self {
        Conversation {
            negotiation: Negotiation::UNSEEN,
            consumers: Consumers::new(budget),
            requests: BTreeMap::new(),
            dropped_early_requests: false,
            last_publish_tag: 0,
            pulls_without_waiting: false,
            has_sent: Sides::default(),
            publisher_search: PublisherSearch::default(),
        }
    }

    /// Reports the next command of the connection, and any message in it.
    pub fn receive(&mut self, received: &mut Received<'_, '_>) {
        let from = received.out.from;
        self.has_sent[from] = true;
        let receipt = match from {
            Side::Client => self.remember_request(received),
            Side::Server => Receipt::None,
        };

        match (received.command.layout.category, from) {
            (Category::Message, _) => publish(received, receipt, &mut self.publisher_search),
            (Category::Dispatch, _) => self.dispatch(received),
            (Category::Ack, Side::Client) => self.ack(received),
            (Category::Response | Category::Exception, Side::Server) => self.response(received),
            (Category::Transaction, Side::Client) => self.transaction(received),

            (Category::Consumer, Side::Client) => self.subscribe(received),
            (Category::Remove, Side::Client) => self.remove(received),
            (Category::Pull, Side::Client) => self.pull(received),
            (Category::ConsumerControl, _) => consuming::control_consumer(received),

            (Category::WireFormat, _) => connection::greeting(received, &mut self.negotiation),
            (Category::Broker, _) => connection::broker_info(received),
            (Category::Connection, Side::Client) => connection::login(received),
            (Category::KeepAlive, _) => connection::keep_alive(received),
            (Category::Shutdown, _) => connection::shutdown(received),
            (Category::ConnectionError, _) => connection::error(received),

            // The rest are shown, and have no effects. They include commands from the side that
            // does not usually send them, as happens on a connection between two brokers.
            (Category::ConnectionControl, _) => received.emit(Purpose::Connection, &[]),
            (Category::Pull | Category::ProducerAck, _) => received.emit(Purpose::Flow, &[]),
            (Category::Ack, _) => received.emit(Purpose::Settle, &[]),
            _ => received.emit(Purpose::Control, &[]),
        }
    }

    /// Forgets what is known only by a slot of this side's cache, whose slots may have changed.
    pub fn forget_slots(&mut self, side: Side) {
        if side == Side::Server {
            self.consumers.remove_unnamed();
        }
    }

    /// Returns how many requests, or dispatches to one consumer, are kept for `side` to answer.
    fn most_unanswered_by(&self, side: Side) -> usize {
        if self.has_sent[side] {
            UNANSWERED.max
        } else {
            UNANSWERED_ONE_SIDED.max
        }
    }
}

/// Reports a command that is itself a message. `receipt` has its tag if it asks for a response.
fn publish(received: &mut Received<'_, '_>, receipt: Receipt, search: &mut PublisherSearch) {
    let message = received.command;
    received.emit(Purpose::Publish, &[]);
    let envelope = Envelope {
        kind: Kind::Publish,
        consumer: None,
        queue: None,
        receipt,
        transaction: transaction_of(get!(message, MESSAGE.transaction_id)),
        seeks_publisher: received.out.from == Side::Client && search.includes_next(),
    };
    message::emit(message, envelope, &received.frame, received.out);
}

/// Returns the transaction that a `transaction_id` field names, if it is set and known.
fn transaction_of(field: FieldValue<'_>) -> Option<Transaction> {
    field.id().map(Transaction::named)
}

fn is_queue(destination: &[u8]) -> bool {
    destination.starts_with(b"queue:") || destination.starts_with(b"temp-queue:")
}
