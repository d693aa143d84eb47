//! Emits a delivery as a message, or as several if it is a batch.

use super::address::Address;
use super::body::{self, with_content};
use super::composites::{CompositeId, fields};
use super::delivery::{Delivery, PayloadExtent};
use super::id_text::IdText;
use super::jms::{JmsAnnotations, JmsMessage};
use super::sections::{BATCH_FORMAT, BodySections, STANDARD_FORMAT, Sections};
use super::types::RawValue;
use crate::model::{
    Body, Death, FieldDefinition, Guarded, Ids, Kind, Message, PUBLISHER_HEADERS, Put, Receipt,
    ReplyWanted, Route, Secrets, Sharing, Side, Value, Visitor, Wire, creation_time, definitions,
};
use crate::protocol::Emitter;
use crate::protocol::destination;

/// The fields of a message's envelope.
pub const ENVELOPE: &[FieldDefinition] = definitions![
    address: Text, delivery_id: Number, settled: Flag, message_format: Number,
];

/// The message annotations that the decoder acts on. Those that are absent are null.
struct Annotations<'a> {
    /// Where the message was published to, which RabbitMQ adds to each delivery.
    route: Option<Route<'a>>,
    stream_offset: RawValue<'a>,
    deaths: RawValue<'a>,
    jms: JmsAnnotations<'a>,
}

impl<'a> Annotations<'a> {
    fn read(annotations: RawValue<'a>, kind: Kind) -> Self {
        let [
            exchange,
            routing_key,
            stream_offset,
            deaths,
            message_type,
            destination_type,
            reply_to_type,
        ] = annotations.lookup([
            "x-exchange",
            "x-routing-key",
            "x-stream-offset",
            "x-opt-deaths",
            "x-opt-jms-msg-type",
            "x-opt-jms-dest",
            "x-opt-jms-reply-to",
        ]);
        let route = match (kind, exchange.bytes(), routing_key.bytes()) {
            (Kind::Deliver, Some(exchange), Some(key)) => Some(Route {
                exchange: Some(exchange),
                key,
            }),
            _ => None,
        };
        Annotations {
            route,
            stream_offset,
            deaths,
            jms: JmsAnnotations {
                message_type,
                destination_type,
                reply_to_type,
            },
        }
    }
}

impl Delivery<'_> {
    /// Emits the message or the batch that `sections` were read from.
    pub fn emit(&self, sections: &Sections<'_>, wire: Wire<'_>, out: &mut Emitter<'_>) {
        match &sections.body {
            Some(batch) if self.info.format == BATCH_FORMAT && batch.id == CompositeId::Data => {
                self.emit_batch(batch, out);
            }
            _ => self.emit_message(sections, wire, out),
        }
    }

    /// Emits each whole data section as a message. They are all settled under the delivery's tag.
    fn emit_batch(&self, batch: &BodySections<'_>, out: &mut Emitter<'_>) {
        for section in batch.values() {
            let message = Delivery {
                payload: section.data,
                extent: PayloadExtent::whole(section.data),
                ..*self
            };
            let masks = message.in_standard_format().masks(out);
            let parts = [message.payload];
            let wire = Wire::new(&parts).with_masks(masks.as_deref());
            message.emit_message(&Sections::read(message.payload), wire, out);
        }
        if self.payload.len() < self.extent.length || self.extent.unfinished {
            out.unread();
        }
    }

    fn emit_message(&self, sections: &Sections<'_>, wire: Wire<'_>, out: &mut Emitter<'_>) {
        self.with_message(sections, wire, out, |message, out| out.message(message));
    }

    /// Calls `emit` with the message, unless too much of it is missing.
    pub fn with_message(
        &self,
        sections: &Sections<'_>,
        wire: Wire<'_>,
        out: &mut Emitter<'_>,
        emit: impl FnOnce(&Message<'_>, &mut Emitter<'_>),
    ) {
        let Some(missing) = body::missing_bytes(self, sections) else {
            out.unread();
            return;
        };
        let kind = match out.from {
            Side::Client => Kind::Publish,
            Side::Server => Kind::Deliver,
        };
        let secrets = out.secrets();
        let properties: fields::Properties = sections.properties.fields();
        let annotations = Annotations::read(sections.annotations, kind);

        let subject = properties.subject.bytes();
        let parse = |address, subject| Address::parse(address, subject, self.broker);
        let link_address = self.link.address().map(|address| parse(address, subject));
        let to = properties.to.bytes().map(|address| parse(address, subject));
        let reply_to = properties
            .reply_to
            .bytes()
            .map(|address| parse(address, None));
        let route = annotations
            .route
            .unwrap_or_else(|| route_of(link_address.as_ref(), to.as_ref()));

        let mut consumer = None;
        let mut queue = None;
        if kind == Kind::Deliver {
            consumer = Some(self.link.consumer());
            queue = self.link.queue(link_address.as_ref());
        }
        let sharing = if annotations.stream_offset.is_null() {
            self.link.sharing
        } else {
            Sharing::Stream
        };
        let mut message_id_text = IdText::default();
        let mut correlation_id_text = IdText::default();

        let unread_bytes = body::unread_bytes(self, sections, secrets);
        let all_properties = |visitor: &mut dyn Visitor| sections.walk(visitor);
        let body = Body {
            missing,
            truncated: self.extent.truncated,
            content_type: properties.content_type.bytes(),
            content_encoding: properties.content_encoding.bytes(),
            properties: Some(&all_properties),
            ..Body::whole(&unread_bytes)
        };
        with_content(body, sections, out, |mut body, out| {
            if secrets == Secrets::Masked && self.carries_token(sections) {
                body.bytes = Secrets::MASK;
                body.value = Some(Value::Text(Secrets::MASK));
            }
            let jms = JmsMessage {
                annotations: &annotations.jms,
                sections,
                body: &body,
                link_address: self.link.address(),
                secrets,
            };
            let message = &Message {
                kind,
                channel: Some(self.channel),
                envelope: &|visitor: &mut dyn Visitor| self.walk_envelope(visitor),
                properties: &Guarded(&all_properties, secrets),
                body,
                jms: annotations.jms.is_any_set().then_some(&jms),
                wire,
                scope: self.scope,
                route,
                translated_route: destination::common_route(route.key),
                consumer,
                queue,
                sharing,
                ids: Ids::Kept,
                reply_wanted: ReplyWanted::Yes,
                message_id: message_id_text.format(properties.message_id),
                correlation_id: correlation_id_text.format(properties.correlation_id),
                reply_to: reply_to.as_ref().map(|address| address.route().key),
                redelivered: kind == Kind::Deliver && is_redelivered(sections, &annotations),
                receipt: self
                    .info
                    .unsettled_tag()
                    .map_or(Receipt::None, Receipt::Owed),
                transaction: self.info.transaction,
                death: death(annotations.deaths),
                created: properties.creation_time.signed().and_then(creation_time),
                publisher: self.publisher(sections),
            };
            emit(message, out);
        });
    }

    /// Returns the name that the message's publisher gives itself in an application property. The
    /// standard has no field for that.
    fn publisher<'a>(&self, sections: &Sections<'a>) -> Option<&'a [u8]> {
        if !self.info.seeks_publisher {
            return None;
        }
        let names = sections.application_properties.lookup(PUBLISHER_HEADERS);
        names
            .iter()
            .filter_map(RawValue::bytes)
            .find(|name| !name.is_empty())
    }

    fn walk_envelope(&self, visitor: &mut dyn Visitor) {
        visitor.put_some("address", self.link.address());
        visitor.put_some("delivery_id", self.info.delivery_id);
        visitor.put("settled", self.info.settled);
        if self.info.format != STANDARD_FORMAT {
            visitor.put("message_format", self.info.format);
        }
    }
}

/// Where a message was published to. RabbitMQ routes by the link's address, which then names an
/// exchange. With other brokers, only `to` is the same for a publish and for its delivery.
fn route_of<'a>(link_address: Option<&'a Address<'_>>, to: Option<&'a Address<'_>>) -> Route<'a> {
    match (link_address.map(Address::route), to) {
        (Some(route), _) if route.exchange.is_some() => route,
        (_, Some(to)) => to.route(),
        (route, None) => route.unwrap_or_default(),
    }
}

fn is_redelivered(sections: &Sections<'_>, annotations: &Annotations<'_>) -> bool {
    let header: fields::Header = sections.header.fields();
    // RabbitMQ counts only failed deliveries, but unlike others it always sets `first-acquirer`.
    let is_from_rabbitmq = annotations.route.is_some();
    header.delivery_count.uint().is_some_and(|count| count > 0)
        || (is_from_rabbitmq && header.first_acquirer.boolean() == Some(false))
}

/// Reads `x-opt-deaths`, in which RabbitMQ lists a message's deaths, the newest first.
fn death(deaths: RawValue<'_>) -> Option<Death<'_>> {
    let newest = deaths.elements().next()?;
    let oldest = deaths.elements().last()?;
    let [reason, queue] = newest.lookup(["reason", "queue"]);
    let [exchange, routing_keys] = oldest.lookup(["exchange", "routing-keys"]);
    let first_key = routing_keys.elements().next().and_then(|key| key.bytes());

    let mut rejections = 0u32;
    for death in deaths.elements() {
        let [reason, count] = death.lookup(["reason", "count"]);
        if reason.bytes() == Some(b"rejected") {
            rejections = rejections.saturating_add(count.uint().unwrap_or(1));
        }
    }
    Some(Death {
        reason: reason.bytes()?,
        queue: queue.bytes()?,
        route: first_key.map(|key| Route {
            exchange: exchange.bytes(),
            key,
        }),
        rejections,
    })
}
