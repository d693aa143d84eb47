//! Emits a message, which is made of a method, a content header and a body.

use super::arg_reader::Arg;
use super::frame::{Frame, FrameKind, HEAD_SIZE};
use super::header::{ContentHeader, Property};
use super::jms::{self, JmsMessage};
use super::masks::{self, BodyPart, BodyScan};
use crate::limits;
use crate::model::{
    Body, Field, FieldDefinition, Fields, Ids, Kind, Mask, Message, Put, Receipt, Route, Scope,
    Secrets, Sensitive, Sharing, Transaction, Visitor, Wire, definitions,
};
use crate::protocol::Emitter;

/// The fields that an [`Envelope`] shows.
pub const ENVELOPE: &[FieldDefinition] = definitions![
    exchange: Text, routing_key: Text, delivery_tag: Number, redelivered: Flag,
];

/// What a method says about the message that follows it.
pub struct Envelope<'a> {
    pub kind: Kind,
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    /// The consumer tag of a `basic.deliver`.
    pub consumer: Option<&'a [u8]>,
    /// The queue of a `basic.get-ok`, which only its request names.
    pub queue: Option<&'a [u8]>,
    pub info: DeliveryInfo,
}

/// How a message is numbered and settled. Unlike the rest of an envelope, this borrows nothing.
#[derive(Clone, Copy)]
pub struct DeliveryInfo {
    /// Only a `basic.deliver` and a `basic.get-ok` have a tag.
    pub delivery_tag: Option<u64>,
    pub redelivered: bool,
    pub receipt: Receipt,
    pub transaction: Option<Transaction>,
    pub sharing: Sharing,
    /// Whether to search the message for the name of its publisher.
    pub seeks_publisher: bool,
}

impl DeliveryInfo {
    /// The values for a message that has no tag and is not settled.
    pub const NONE: DeliveryInfo = DeliveryInfo {
        delivery_tag: None,
        redelivered: false,
        receipt: Receipt::None,
        transaction: None,
        sharing: Sharing::Queue,
        seeks_publisher: false,
    };
}

/// The content header and the body that follow a method.
pub struct Content<'a> {
    /// The whole frame that `header` was read from.
    pub header_frame: &'a [u8],
    pub header: &'a ContentHeader<'a>,
    pub body: Body<'a>,
}

impl Fields for Envelope<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        visitor.field(Field::new("exchange", self.exchange).at(self.exchange));
        visitor.field(Field::new("routing_key", self.routing_key).at(self.routing_key));
        if let Some(tag) = self.info.delivery_tag {
            visitor.put("delivery_tag", tag);
            visitor.put("redelivered", self.info.redelivered);
        }
    }
}

impl<'a> Envelope<'a> {
    pub fn new(kind: Kind, exchange: Arg<'a>, routing_key: Arg<'a>) -> Self {
        Envelope {
            kind,
            exchange: exchange.bytes,
            routing_key: routing_key.bytes,
            consumer: None,
            queue: None,
            info: DeliveryInfo::NONE,
        }
    }

    /// Emits the message straight from the read buffer, without copying it into an assembly.
    /// Without this the report takes 12% longer.
    ///
    /// This is a second path for the usual case, in which `following` starts with a flawless
    /// content header and one frame with the whole body. It ends the method frame and the header
    /// frame, and returns the length of the body frame, which the caller still has to end. In any
    /// other case it emits nothing and returns `None`, so that the caller assembles the message.
    pub fn emit_in_place(
        &self,
        method_frame: &Frame<'_>,
        following: &[u8],
        frame_max: usize,
        out: &mut Emitter<'_>,
    ) -> Option<usize> {
        let channel = method_frame.head.channel;
        let max_length = frame_max.min(limits::BODY.max);
        let (header_frame, rest) = Frame::split(following, FrameKind::Header, channel, max_length)?;
        let (body_frame, _) = Frame::split(rest, FrameKind::Body, channel, max_length)?;
        let body = body_frame.payload().rest();
        let mut header = ContentHeader::default();
        let is_flawless = matches!(header.read(header_frame.payload()), Ok(None));
        if !is_flawless || body.is_empty() || header.body_size != body.len() as u64 {
            return None;
        }

        out.end_frame(method_frame.bytes.len());
        header_frame.emit(out, |masks| {
            masks::hide_in_header(header_frame.bytes, masks)
        });
        out.end_frame(header_frame.bytes.len());
        body_frame.emit(out, |masks| {
            let part = BodyPart {
                body_size: header.body_size,
                earlier: Some(&[]),
                captured: body,
                payload: HEAD_SIZE..HEAD_SIZE + body.len(),
                mentions_jms: header.mentions_jms,
            };
            let mut scan = BodyScan::START;
            scan.hide(&part, masks);
        });

        let content = Content {
            header_frame: header_frame.bytes,
            header: &header,
            body: Body::whole(body),
        };
        self.emit(channel, method_frame.bytes, &content, out);
        Some(body_frame.bytes.len())
    }

    /// Emits the message that this envelope and `content` make up.
    #[inline(always)]
    pub fn emit(
        &self,
        channel: u16,
        method_frame: &[u8],
        content: &Content<'_>,
        out: &mut Emitter<'_>,
    ) {
        let header = content.header;
        let disclosure = out.context.disclosure;
        let masked_body = without_jms_credentials(content.body.bytes, disclosure.secrets);
        let properties = |visitor: &mut dyn Visitor| header.walk(disclosure, visitor);
        let body = Body {
            bytes: masked_body.as_deref().unwrap_or(content.body.bytes),
            content_type: header.get(Property::ContentType),
            content_encoding: header.get(Property::ContentEncoding),
            properties: Some(&properties),
            ..content.body
        };
        let wire = [method_frame, content.header_frame, body.bytes];
        let masks = wire_masks(method_frame, content, out);

        // Most messages fail these cheap tests, so their headers need not be searched again.
        let jms = if header.dead_lettered || JmsMessage::may_be(header, &body) {
            JmsMessage::of(header, &body, self.info.redelivered, disclosure.secrets)
        } else {
            None
        };
        let sharing = if header.from_stream && self.kind == Kind::Deliver {
            Sharing::Stream
        } else {
            self.info.sharing
        };

        let publisher = if self.info.seeks_publisher {
            header.publisher(self.exchange)
        } else {
            None
        };

        out.message(&Message {
            kind: self.kind,
            channel: Some(channel),
            envelope: self,
            properties: &properties,
            body,
            jms: jms.as_ref().map(|jms| jms as &dyn Fields),
            wire: Wire::new(&wire).with_masks(masks.as_deref()),
            scope: Scope(channel.into()),
            route: Route {
                exchange: Some(self.exchange),
                key: self.routing_key,
            },
            translated_route: None,
            consumer: self.consumer,
            queue: self.queue,
            sharing,
            ids: Ids::Kept,
            reply_wanted: header.reply_wanted,
            message_id: header.get(Property::MessageId),
            correlation_id: header.get(Property::CorrelationId),
            reply_to: header.get(Property::ReplyTo),
            redelivered: self.info.redelivered,
            receipt: self.info.receipt,
            transaction: self.info.transaction,
            death: header.death(),
            created: header.created(),
            publisher,
        });
    }
}

/// The masks for a message's method frame, header frame and body, laid end to end. Returns `None`
/// if no output shows or saves bytes.
fn wire_masks(method_frame: &[u8], content: &Content<'_>, out: &Emitter<'_>) -> Option<Vec<Mask>> {
    let body_start = content.header_frame.len();
    let body_end = body_start + content.body.bytes.len();
    let masks = out.masks_for(content.header_frame, |masks| {
        masks::hide_in_header(content.header_frame, masks);
        masks.hide_range(Sensitive::Body, body_start..body_end);
    })?;
    let behind_method = |mask: Mask| mask.shifted(method_frame.len());
    Some(masks.into_iter().map(behind_method).collect())
}

/// Returns a copy of a serialized JMS message with its credentials overwritten, or `None` if the
/// body has none to hide.
fn without_jms_credentials(body: &[u8], secrets: Secrets) -> Option<Vec<u8>> {
    if secrets == Secrets::Shown || !jms::is_serialized(body) {
        return None;
    }
    let masks = jms::Credentials::in_body(body).masks;
    (!masks.is_empty()).then(|| Wire::new(&[body]).with_masks(Some(&masks)).masked())
}
