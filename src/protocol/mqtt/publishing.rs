//! Reports a PUBLISH with its message, in either direction, and the packets that acknowledge it.

use super::Mqtt;
use super::command::Received;
use super::in_flight::Sent;
use super::limits::IN_FLIGHT_ONE_SIDED;
use super::packet::Publish;
use super::properties::{
    CONTENT_TYPE, CORRELATION_DATA, RESPONSE_TOPIC, SUBSCRIPTION_IDENTIFIER, Subject, TOPIC_ALIAS,
};
use super::version::Version;
use super::{reason, subscriptions};
use crate::model::{
    Acks, Body, Effect, Fault, Field, FieldDefinition, Ids, Kind, Message, Outcome, Put, Receipt,
    Route, Settle, Sharing, Side, UNKNOWN_SUBSCRIPTION, Visitor, Wire, definitions,
};
use crate::protocol::{Damaged, Emitter};
use crate::util::cursor::Flaw;

/// The fields of a message's envelope, besides the properties that belong there.
pub const ENVELOPE: &[FieldDefinition] = definitions![
    address: Text, qos: Number, retain: Flag, dup: Flag, packet_id: Number, ambiguous_body: Text,
];

/// A tag that no message has. It stands for one whose PUBLISH the capture lacks.
const UNSEEN_TAG: u64 = 0;

impl Mqtt {
    /// Reports a PUBLISH and its message. `damage` says what the packet lacks, if it is not whole.
    pub(super) fn publish(
        &mut self,
        received: Received<'_>,
        publish: Publish<'_>,
        damage: Option<&Damaged<'_>>,
        out: &mut Emitter<'_>,
    ) {
        let packet = received.packet;
        let properties = packet.properties;
        if memchr::memchr2(b'+', b'#', publish.topic).is_some() {
            let topic_start = packet.header.size;
            out.flaw(Flaw::expected("a topic without wildcards", topic_start));
        }
        let mut effects = Vec::new();
        let receipt = self.track(received, &mut effects, out);
        self.update_aliases(received, publish, out);

        let aliased = || {
            self.senders[out.from]
                .aliases
                .topic(properties.number(TOPIC_ALIAS)?)
        };
        let topic = match publish.topic {
            [] => aliased(),
            topic => Some(topic),
        };
        let is_delivery = out.from == Side::Server;
        let identifier = properties.number(SUBSCRIPTION_IDENTIFIER);
        let filter = topic
            .filter(|_| is_delivery)
            .and_then(|topic| self.subscriptions.receiver(topic, identifier))
            .map(|subscription| &*subscription.filter);
        // The Receive Maximum also holds for the subscriptions that an earlier connection made.
        if is_delivery
            && filter.is_none()
            && let Some(prefetch) = self.prefetch_of_unknown_subscription.take()
        {
            effects.push(Effect::Subscribed {
                consumer: UNKNOWN_SUBSCRIPTION,
                queue: None,
                sharing: Sharing::Copies,
                acks: Acks::Unknown,
                prefetch,
            });
        }

        let secrets = out.secrets();
        let envelope = |visitor: &mut dyn Visitor| {
            if let Some(topic) = topic {
                visitor.field(Field::new("address", topic).at(publish.topic));
            }
            visitor.put("qos", packet.header.qos());
            visitor.put("retain", packet.header.retain());
            visitor.put("dup", packet.header.dup());
            visitor.put_some("packet_id", packet.packet_id);
            properties.show(&[Subject::Envelope], secrets, visitor);
            visitor.put_some("ambiguous_body", self.version.doubt_about(packet));
        };
        let inferred_version = self.version.inferred().map(Version::number);
        let args = |visitor: &mut dyn Visitor| {
            envelope(visitor);
            visitor.put_some("inferred_version", inferred_version);
        };
        received.emit_with(&args, &effects, out);

        let message_properties =
            |visitor: &mut dyn Visitor| properties.show(&[Subject::Message], secrets, visitor);
        let body = Body {
            content_type: properties.text(CONTENT_TYPE),
            properties: Some(&message_properties),
            ..payload(received, publish, damage)
        };
        let kind = if is_delivery {
            Kind::Deliver
        } else {
            Kind::Publish
        };
        let routing_key = topic.map(routing_key);
        let masks = out.frame_masks();
        out.message(&Message {
            translated_route: routing_key.as_deref().map(Route::to_topic),
            ids: Ids::Lost,
            envelope: &envelope,
            properties: &message_properties,
            wire: Wire::new(&[received.bytes]).with_masks(masks.as_deref()),
            route: Route {
                key: topic.unwrap_or_default(),
                exchange: None,
            },
            consumer: is_delivery.then(|| filter.unwrap_or(UNKNOWN_SUBSCRIPTION)),
            sharing: filter.map_or(Sharing::Copies, subscriptions::sharing),
            correlation_id: properties.text(CORRELATION_DATA),
            reply_to: properties.text(RESPONSE_TOPIC),
            redelivered: is_delivery && packet.header.dup(),
            receipt,
            ..Message::new(kind, body)
        });
    }

    /// Notes that a message is in flight, and returns the tag by which it will be settled.
    fn track(
        &mut self,
        received: Received<'_>,
        effects: &mut Vec<Effect<'_>>,
        out: &mut Emitter<'_>,
    ) -> Receipt {
        let Some(packet_id) = received.packet.packet_id else {
            return Receipt::None;
        };
        let receiver = !out.from;
        let given_up = |tags| Effect::Concluded {
            tags,
            receiver,
            refusal: None,
        };
        let has_receiver_sent = self.senders[receiver].has_sent;
        let in_flight = &mut self.senders[out.from].in_flight;
        if !has_receiver_sent {
            effects.extend(
                in_flight
                    .forget_if_at_least(IN_FLIGHT_ONE_SIDED)
                    .map(given_up),
            );
        }
        match in_flight.send(packet_id, received.packet.header.dup()) {
            Ok(Sent::New(tag)) => Receipt::Owed(tag),
            Ok(Sent::Replacing { tag, earlier }) => {
                effects.push(given_up(earlier..=earlier));
                Receipt::Owed(tag)
            }
            Ok(Sent::Again) => Receipt::None,
            Err(limit) => {
                out.fault(Fault::Limit(limit));
                Receipt::None
            }
        }
    }

    /// Updates the sender's aliases. A PUBLISH with both a topic and an alias makes the alias stand
    /// for that topic.
    fn update_aliases(
        &mut self,
        received: Received<'_>,
        publish: Publish<'_>,
        out: &mut Emitter<'_>,
    ) {
        let properties = received.packet.properties;
        let aliases = &mut self.senders[out.from].aliases;
        match properties.number(TOPIC_ALIAS) {
            _ if publish.topic.is_empty() => {}
            Some(alias) => {
                if let Err(limit) = aliases.set(alias, publish.topic) {
                    out.fault(Fault::Limit(limit));
                }
            }
            None if properties.unread > 0 => aliases.forget(),
            None => {}
        }
    }

    /// Handles a PUBACK or a PUBREC. The PUBREL and PUBCOMP after a PUBREC only free the packet id,
    /// and some clients send them even for a message that was refused.
    pub(super) fn acknowledge(&mut self, received: Received<'_>, out: &mut Emitter<'_>) {
        let packet = received.packet;
        let in_flight = &mut self.senders[!out.from].in_flight;
        let tag = packet.packet_id.and_then(|id| in_flight.acknowledge(id));
        let tag = tag.unwrap_or(UNSEEN_TAG);
        let is_refusal = reason::is_failure(packet.header.packet_type, packet.code());
        let outcome = match (out.from, is_refusal) {
            (Side::Client, false) => Outcome::Ack,
            (Side::Client, true) => Outcome::Reject,
            (Side::Server, false) => Outcome::Confirm,
            (Side::Server, true) => Outcome::ConfirmNack,
        };
        let settle = Settle {
            requeue: (outcome == Outcome::Reject).then_some(false),
            reason: is_refusal.then(|| reason::reason(packet, packet.code())),
            ..Settle::new(tag..=tag, outcome)
        };
        received.emit(&[Effect::Settled(settle)], out);
    }
}

/// Returns the payload up to its first hole, with an account of the rest.
fn payload<'a>(
    received: Received<'a>,
    publish: Publish<'_>,
    damage: Option<&Damaged<'a>>,
) -> Body<'a> {
    let range = publish.payload_start..received.packet.header.packet_size();
    let bytes = received.bytes.get(range.start..).unwrap_or_default();
    let Some(damage) = damage.filter(|_| bytes.len() < range.len()) else {
        return Body::whole(bytes);
    };
    // After a hole in the properties, the payload can still have been captured from its start.
    let later = damage.pieces().find_map(|(offset, piece)| {
        let from_start = piece.get(range.start.checked_sub(offset)?..)?;
        Some(from_start).filter(|bytes| !bytes.is_empty())
    });
    Body {
        size: range.len() as u64,
        missing: damage.missing_in(range),
        truncated: damage.truncated,
        ..Body::whole(later.unwrap_or(bytes))
    }
}

/// Returns the name that RabbitMQ and ActiveMQ give a topic in their other protocols.
fn routing_key(topic: &[u8]) -> Vec<u8> {
    let to_dot = |&byte| if byte == b'/' { b'.' } else { byte };
    topic.iter().map(to_dot).collect()
}
