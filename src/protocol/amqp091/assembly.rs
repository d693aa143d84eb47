//! Assembles a channel's messages from frames that come apart, or damaged, or out of turn.

use std::ops::Range;

use super::frame::{self, Frame};
use super::header::Header;
use super::masks::{BodyPart, BodyScan};
use super::message::{Envelope, Terms};
use crate::limits::{self, Limit};
use crate::model::*;
use crate::protocol::Emitter;
use crate::util::budget::{Budget, Buffer};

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
    pub expected: Expected,
    channel: u16,
    /// The method frame, the name of a get's queue, and the header frame.
    kept: Buffer,
    kind: Kind,
    terms: Terms,
    places: Places,
    body_size: u64,
    body: Buffer,
    /// Bytes of the body that have gone by, kept or not.
    passed: u64,
    missing: u64,
    truncated: bool,
    mentions_jms: bool,
    scan: BodyScan,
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
            body_size: 0,
            body: budget.buffer(),
            passed: 0,
            missing: 0,
            truncated: false,
            mentions_jms: false,
            scan: BodyScan::START,
        }
    }

    /// How much of the body is still to come.
    pub fn remaining(&self) -> u64 {
        if self.expected == Expected::Body {
            self.body_size - self.passed
        } else {
            0
        }
    }

    /// A method has come, with an envelope if content is to follow it.
    pub fn method(
        &mut self,
        frame: &Frame<'_>,
        envelope: Option<&Envelope<'_>>,
        out: &mut Emitter<'_>,
    ) {
        if matches!(self.expected, Expected::Header | Expected::Body) {
            return self.out_of_turn("a method", out);
        }
        self.expected = Expected::Method;
        let Some(envelope) = envelope else { return };
        let place = |text: &[u8]| {
            let start = text
                .first()
                .and_then(|first| frame.bytes.element_offset(first))
                .unwrap_or(0);
            start..start + text.len()
        };
        let (method_end, queue) = (frame.bytes.len(), envelope.queue.unwrap_or_default());
        self.places = Places {
            exchange: place(envelope.exchange),
            routing_key: place(envelope.routing_key),
            consumer: envelope.consumer.map(place),
            queue: envelope
                .queue
                .map(|queue| method_end..method_end + queue.len()),
            method_end,
            header_start: method_end + queue.len(),
        };
        (self.kind, self.terms) = (envelope.kind, envelope.terms);
        self.kept.clear();
        match self
            .kept
            .append(frame.bytes)
            .and_then(|()| self.kept.append(queue))
        {
            Ok(()) => self.expected = Expected::Header,
            Err(limit) => self.refuse(limit, out),
        }
    }

    pub fn header(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        if self.expected != Expected::Header {
            return self.out_of_turn("a content header", out);
        }
        let mut header = Header::default();
        match header.read(frame.payload()) {
            Ok(None) => {}
            Ok(Some(minor_flaw)) => out.flaw(minor_flaw),
            Err(flaw) => {
                out.flaw(flaw);
                return self.discard(out);
            }
        }
        if let Err(limit) = self.kept.append(frame.bytes) {
            return self.refuse(limit, out);
        }
        (self.expected, self.passed, self.missing, self.truncated) = (Expected::Body, 0, 0, false);
        self.body_size = header.body_size;
        self.mentions_jms = header.mentions_jms;
        self.scan = BodyScan::START;
        match self.body_size {
            0 => self.complete(None, out),
            size if size > limits::BODY.max as u64 => out.fault(Fault::Limit(&limits::BODY)),
            _ => {}
        }
    }

    /// Masks the body frame that [`body`](Self::body) is about to be given.
    pub fn hide_body(&mut self, start: &[u8], size: usize, masks: &mut Masks<'_>) {
        let payload = frame::HEAD..frame::HEAD + size;
        if size as u64 > self.remaining() {
            return masks.hide_range(Sensitive::Undecoded, payload);
        }
        let earlier = Some(&self.body[..]).filter(|body| body.len() as u64 == self.passed);
        self.scan.hide(
            &BodyPart {
                earlier,
                start,
                payload,
                mentions_jms: self.mentions_jms,
            },
            masks,
        );
    }

    /// A body frame of `size` bytes, of which `start` could be kept and `missing` were not captured.
    pub fn body(&mut self, start: &[u8], size: usize, missing: u64, out: &mut Emitter<'_>) {
        if self.expected != Expected::Body {
            // Some clients follow the header of an empty body with an empty frame.
            return if size > 0 {
                self.out_of_turn("a body frame", out)
            };
        }
        if size as u64 > self.remaining() {
            return self.out_of_turn("more of a body than its header promised", out);
        }
        if start.len() as u64 == self.body_size {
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
    pub fn cut_short(&mut self, out: &mut Emitter<'_>) {
        if self.expected == Expected::Body {
            self.missing += self.remaining();
            self.complete(None, out);
        }
        self.expected = Expected::Anything;
    }

    fn refuse(&mut self, limit: &'static Limit, out: &mut Emitter<'_>) {
        out.fault(Fault::Limit(limit));
        self.discard(out);
    }

    /// Frames of two messages may be mixed here, so neither can be trusted.
    fn out_of_turn(&mut self, found: &'static str, out: &mut Emitter<'_>) {
        let expected = match self.expected {
            Expected::Anything => return,
            Expected::Method => "a method",
            Expected::Header => "a content header",
            Expected::Body => "the rest of a body",
        };
        out.fault(Fault::Interleaved {
            offset: out.offset,
            channel: self.channel,
            expected,
            found,
        });
        self.discard(out);
    }

    fn discard(&mut self, out: &mut Emitter<'_>) {
        self.expected = Expected::Anything;
        self.body.clear();
        out.unread();
    }

    /// A body that came in one frame is passed on without a copy.
    fn complete(&mut self, whole_body: Option<&[u8]>, out: &mut Emitter<'_>) {
        let Assembly { kept, places, .. } = &*self;
        let text = |place: &Range<usize>| &kept[place.clone()];
        let envelope = Envelope {
            kind: self.kind,
            exchange: text(&places.exchange),
            routing_key: text(&places.routing_key),
            consumer: places.consumer.as_ref().map(text),
            queue: places.queue.as_ref().map(text),
            terms: self.terms,
        };
        let body = Body {
            size: self.body_size,
            bytes: whole_body.unwrap_or(&self.body),
            missing: self.missing,
            truncated: self.truncated,
            ..Body::default()
        };
        let (frames, mut header) = (
            [&kept[..places.method_end], &kept[places.header_start..]],
            Header::default(),
        );
        // Any flaw was reported when the frame came.
        header.read(frame::payload_of(frames[1])).ok();
        envelope.emit(self.channel, frames, &header, body, out);
        self.expected = Expected::Method;
        self.body.clear();
    }
}
