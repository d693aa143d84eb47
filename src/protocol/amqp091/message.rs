//! A message, made of its method, header and body.

use super::frame::{Frame, FrameKind, HEAD};
use super::header::{Header, Property};
use super::jms::{self, JmsMessage};
use super::masks::{self, BodyPart, BodyScan};
use crate::content::java;
use crate::limits;
use crate::model::*;
use crate::protocol::Emitter;

/// What a method says of the message that follows it.
pub struct Envelope<'a> {
    pub kind: Kind,
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub consumer: Option<&'a [u8]>,
    pub queue: Option<&'a [u8]>,
    pub terms: Terms,
}

#[derive(Clone, Copy)]
pub struct Terms {
    /// The delivery tag, and whether it is a redelivery.
    pub delivery: Option<(u64, bool)>,
    pub receipt: Receipt,
    pub transaction: Option<Transaction>,
    pub sharing: Sharing,
}

impl Terms {
    pub const NONE: Terms = Terms {
        delivery: None,
        receipt: Receipt::None,
        transaction: None,
        sharing: Sharing::Queue,
    };
}

pub const ENVELOPE: &[FieldDefinition] = definitions![
    exchange: Text, routing_key: Text, delivery_tag: Number, redelivered: Flag,
];

impl Fields for Envelope<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        visitor.field(Field::new("exchange", self.exchange).at(self.exchange));
        visitor.field(Field::new("routing_key", self.routing_key).at(self.routing_key));
        if let Some((tag, redelivered)) = self.terms.delivery {
            visitor.put("delivery_tag", tag);
            visitor.put("redelivered", redelivered);
        }
    }
}

impl Envelope<'_> {
    /// Reads the message where it lies, if `following` starts with its header and its whole body in two
    /// sound frames, as it mostly does. Returns the length of the second, which is then the frame in hand.
    pub fn emit_in_place(
        &self,
        method: &Frame<'_>,
        following: &[u8],
        frame_max: usize,
        out: &mut Emitter<'_>,
    ) -> Option<usize> {
        let (channel, frame_max) = (method.head.channel, frame_max.min(limits::BODY.max));
        let (header_frame, rest) = Frame::split(following, FrameKind::Header, channel, frame_max)?;
        let (body_frame, _) = Frame::split(rest, FrameKind::Body, channel, frame_max)?;
        let (mut header, body) = (Header::default(), body_frame.payload().rest());
        let is_sound = matches!(header.read(header_frame.payload()), Ok(None));
        if !is_sound || body.is_empty() || header.body_size != body.len() as u64 {
            return None;
        }
        out.end_frame(method.bytes.len());
        header_frame.emit(out, |masks| masks::header(header_frame.bytes, masks));
        out.end_frame(header_frame.bytes.len());
        body_frame.emit(out, |masks| {
            let payload = HEAD..HEAD + body.len();
            let mut scan = BodyScan::START;
            scan.hide(
                &BodyPart {
                    earlier: Some(&[]),
                    start: body,
                    payload,
                    mentions_jms: header.mentions_jms,
                },
                masks,
            );
        });
        self.emit(
            channel,
            [method.bytes, header_frame.bytes],
            &header,
            Body::whole(body),
            out,
        );
        Some(body_frame.bytes.len())
    }

    /// `frames` are the method's and the header's.
    pub fn emit(
        &self,
        channel: u16,
        frames: [&[u8]; 2],
        header: &Header<'_>,
        body: Body<'_>,
        out: &mut Emitter<'_>,
    ) {
        let disclosure @ Disclosure { secrets, .. } = out.context.disclosure;
        let guarded = if body.bytes.starts_with(java::MAGIC) {
            without_credentials(body.bytes, secrets)
        } else {
            None
        };
        let masks = out.masks_for(frames[1], |masks| {
            masks::header(frames[1], masks);
            masks.hide_range(
                Sensitive::Body,
                frames[1].len()..frames[1].len() + body.bytes.len(),
            );
        });
        let masks = masks.map(|masks| {
            Vec::from_iter(masks.into_iter().map(|mask| mask.shifted(frames[0].len())))
        });
        let body = Body {
            bytes: guarded.as_deref().unwrap_or(body.bytes),
            content_type: header.get(Property::ContentType),
            content_encoding: header.get(Property::ContentEncoding),
            ..body
        };
        let wire = [frames[0], frames[1], body.bytes];
        let message = &Message {
            kind: self.kind,
            channel: Some(channel),
            envelope: self,
            properties: &|visitor: &mut dyn Visitor| header.walk(disclosure, visitor),
            body,
            jms: None,
            wire: Wire::new(&wire).hiding(masks.as_deref()),
            scope: Scope(channel.into()),
            route: Route {
                exchange: Some(self.exchange),
                key: self.routing_key,
            },
            consumer: self.consumer,
            queue: self.queue,
            sharing: if header.from_stream && self.kind == Kind::Deliver {
                Sharing::Stream
            } else {
                self.terms.sharing
            },
            reply_wanted: header.reply_wanted,
            message_id: header.get(Property::MessageId),
            correlation_id: header.get(Property::CorrelationId),
            reply_to: header.get(Property::ReplyTo),
            redelivered: self
                .terms
                .delivery
                .is_some_and(|(_, redelivered)| redelivered),
            receipt: self.terms.receipt,
            transaction: self.terms.transaction,
            death: None,
        };
        match header.dead_lettered || JmsMessage::may_be(header, &body) {
            true => emit_more(message, header, out),
            false => out.message(message),
        }
    }
}

/// A copy of a serialized JMS message with its credentials overwritten, if it has any to hide.
fn without_credentials(body: &[u8], secrets: Secrets) -> Option<Vec<u8>> {
    if secrets == Secrets::Shown || !jms::is_serialized(body) {
        return None;
    }
    let masks = jms::Credentials::in_body(body).masks;
    (!masks.is_empty()).then(|| Wire::new(&[body]).hiding(Some(&masks)).masked())
}

/// Adds what takes a closer look at the headers or the body.
fn emit_more(message: &Message<'_>, header: &Header<'_>, out: &mut Emitter<'_>) {
    let jms = JmsMessage::of(header, &message.body, message.redelivered, out.secrets());
    out.message(&Message {
        jms: jms.as_ref().map(|jms| jms as &dyn Fields),
        death: header.death(),
        ..*message
    });
}
