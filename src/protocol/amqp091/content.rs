//! Assembles a channel's messages from their method, header and body frames.

use std::ops::Range;

use super::frame::Frame;
use super::header::{Header, Property};
use super::jms::JmsMessage;
use crate::budget::{Budget, Buffer};
use crate::limits::{self, Limit};
use crate::model::*;
use crate::protocol::Out;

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
}

impl Terms {
    pub const NONE: Terms = Terms { delivery: None, receipt: Receipt::None, transaction: None };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    Method,
    Header,
    Body,
    /// Frames were lost, so content without a method is no surprise.
    Anything,
}

/// One direction of one channel. Its buffers serve message after message.
pub struct Assembly {
    expected: Expected,
    channel: u16,
    /// The method frame, the name of a get's queue, and the header frame.
    kept: Buffer,
    kind: Kind,
    terms: Terms,
    places: Places,
    header: Header,
    body: Buffer,
    /// Bytes of the body that have gone by, kept or not.
    passed: u64,
    missing: u64,
    truncated: bool,
}

/// Ranges of `kept`.
#[derive(Default)]
struct Places {
    exchange: Range<usize>,
    routing_key: Range<usize>,
    consumer: Option<Range<usize>>,
    queue: Option<Range<usize>>,
    method_end: usize,
    header_start: usize,
}

impl Assembly {
    pub fn new(channel: u16, expected: Expected, budget: &Budget) -> Self {
        Assembly {
            expected,
            channel,
            kept: budget.buffer(),
            kind: Kind::Publish,
            terms: Terms::NONE,
            places: Places::default(),
            header: Header::default(),
            body: budget.buffer(),
            passed: 0,
            missing: 0,
            truncated: false,
        }
    }

    #[inline]
    pub fn is_under_way(&self) -> bool {
        matches!(self.expected, Expected::Header | Expected::Body)
    }

    /// How much of the body is still to come.
    pub fn remaining(&self) -> u64 {
        if self.expected == Expected::Body { self.header.body_size - self.passed } else { 0 }
    }

    /// A method has come, with an envelope if content is to follow it.
    #[inline]
    pub fn method(&mut self, frame: &Frame<'_>, envelope: Option<&Envelope<'_>>, out: &mut Out<'_>) {
        if self.is_under_way() {
            return self.out_of_turn("a method", out);
        }
        self.expected = Expected::Method;
        let Some(envelope) = envelope else { return };
        let place = |text: &[u8]| {
            let start = text.first().and_then(|first| frame.bytes.element_offset(first)).unwrap_or(0);
            start..start + text.len()
        };
        let (method_end, queue) = (frame.bytes.len(), envelope.queue.unwrap_or_default());
        self.places = Places {
            exchange: place(envelope.exchange),
            routing_key: place(envelope.routing_key),
            consumer: envelope.consumer.map(place),
            queue: envelope.queue.map(|queue| method_end..method_end + queue.len()),
            method_end,
            header_start: method_end + queue.len(),
        };
        (self.kind, self.terms) = (envelope.kind, envelope.terms);
        self.kept.clear();
        match self.kept.append(frame.bytes).and_then(|()| self.kept.append(queue)) {
            Ok(()) => self.expected = Expected::Header,
            Err(limit) => self.refuse(limit, out),
        }
    }

    #[inline]
    pub fn header(&mut self, frame: &Frame<'_>, out: &mut Out<'_>) {
        if self.expected != Expected::Header {
            return self.out_of_turn("a content header", out);
        }
        match self.header.read(frame.payload()) {
            Ok(None) => {}
            Ok(Some(blemish)) => out.flaw(blemish),
            Err(flaw) => {
                out.flaw(flaw);
                return self.discard(out);
            }
        }
        if let Err(limit) = self.kept.append(frame.bytes) {
            return self.refuse(limit, out);
        }
        (self.expected, self.passed, self.missing, self.truncated) = (Expected::Body, 0, 0, false);
        match self.header.body_size {
            0 => self.complete(None, out),
            size if size > limits::BODY.max as u64 => out.fault(Fault::Limit(&limits::BODY)),
            _ => {}
        }
    }

    /// A body frame of `size` bytes, of which `start` could be kept and `missing` were not captured.
    #[inline]
    pub fn body(&mut self, start: &[u8], size: usize, missing: u64, out: &mut Out<'_>) {
        if self.expected != Expected::Body {
            // Some clients follow the header of an empty body with an empty frame.
            return if size > 0 {
                self.out_of_turn("a body frame", out)
            };
        }
        if size as u64 > self.remaining() {
            return self.out_of_turn("more of a body than its header promised", out);
        }
        if start.len() as u64 == self.header.body_size {
            return self.complete(Some(start), out);
        }
        if self.body.len() as u64 == self.passed {
            let room = limits::BODY.max - self.body.len();
            if let Err(limit) = self.body.append(&start[..start.len().min(room)]) {
                out.fault(Fault::Limit(limit));
            }
        }
        self.passed += size as u64;
        self.missing += missing;
        self.truncated |= self.missing == 0 && (self.body.len() as u64) < self.passed;
        if self.remaining() == 0 {
            self.complete(None, out);
        }
    }

    /// No more of the message in hand will be seen. If its header was, it is still worth showing.
    pub fn cut_short(&mut self, out: &mut Out<'_>) {
        if self.expected == Expected::Body {
            self.missing += self.remaining();
            self.complete(None, out);
        }
        self.expected = Expected::Anything;
    }

    #[cold]
    fn refuse(&mut self, limit: &'static Limit, out: &mut Out<'_>) {
        out.fault(Fault::Limit(limit));
        self.discard(out);
    }

    /// Frames of two messages may be mixed here, so neither can be trusted.
    #[cold]
    fn out_of_turn(&mut self, found: &'static str, out: &mut Out<'_>) {
        let expected = match self.expected {
            Expected::Anything => return,
            Expected::Method => "a method",
            Expected::Header => "a content header",
            Expected::Body => "the rest of a body",
        };
        out.fault(Fault::Interleaved { offset: out.offset, channel: self.channel, expected, found });
        self.discard(out);
    }

    fn discard(&mut self, out: &mut Out<'_>) {
        self.expected = Expected::Anything;
        self.body.clear();
        out.unread();
    }

    /// A body that came in one frame is passed on without a copy.
    #[inline]
    fn complete(&mut self, whole_body: Option<&[u8]>, out: &mut Out<'_>) {
        let Assembly { kept, places, header, terms, .. } = &*self;
        let (exchange, routing_key) = (&kept[places.exchange.clone()], &kept[places.routing_key.clone()]);
        let header_frame = &kept[places.header_start..];
        let property = |property| header.get(header_frame, property);
        let envelope = |visitor: &mut dyn Visitor| {
            visitor.field(Field::new("exchange", exchange).at(exchange));
            visitor.field(Field::new("routing_key", routing_key).at(routing_key));
            if let Some((tag, redelivered)) = terms.delivery {
                visitor.put("delivery_tag", tag);
                visitor.put("redelivered", redelivered);
            }
        };
        let body = Body {
            size: header.body_size,
            bytes: whole_body.unwrap_or(&self.body),
            missing: self.missing,
            truncated: self.truncated,
            content_type: property(Property::ContentType),
            content_encoding: property(Property::ContentEncoding),
            value: None,
        };
        let redelivered = terms.delivery.is_some_and(|(_, redelivered)| redelivered);
        let jms = JmsMessage::of(header, header_frame, &body, redelivered);
        out.message(&Message {
            kind: self.kind,
            channel: Some(self.channel),
            envelope: &envelope,
            properties: &|visitor: &mut dyn Visitor| header.walk(header_frame, visitor),
            body,
            jms: jms.as_ref().map(|jms| jms as &dyn Fields),
            wire: Wire::new(&[&kept[..places.method_end], header_frame, body.bytes]),
            scope: Scope(self.channel.into()),
            route: Route { exchange: Some(exchange), key: routing_key },
            consumer: places.consumer.clone().map(|place| &kept[place]),
            queue: places.queue.clone().map(|place| &kept[place]),
            message_id: property(Property::MessageId),
            correlation_id: property(Property::CorrelationId),
            reply_to: property(Property::ReplyTo),
            redelivered,
            receipt: terms.receipt,
            transaction: terms.transaction,
            death: header.death(header_frame),
        });
        self.expected = Expected::Method;
        self.body.clear();
    }
}
