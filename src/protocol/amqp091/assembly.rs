//! Assembles a channel's messages from frames that arrive separately, damaged or out of order.

use std::ops::Range;

use super::frame::{self, Frame, HEAD_SIZE};
use super::header::ContentHeader;
use super::masks::{BodyPart, BodyScan};
use super::message::{Content, DeliveryInfo, Envelope};
use crate::limits::{self, Limit};
use crate::model::{Body, Fault, Kind, Masks, Sensitive};
use crate::protocol::Emitter;
use crate::util::budget::{Budget, Buffer};

/// The kind of frame that must come next from one side of a channel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    Method,
    Header,
    Body,
    /// Frames were lost, so content without a method is skipped and not reported as an error.
    Anything,
}

/// The message that one side is sending on one channel. The buffers are reused for the next one.
pub struct Assembly {
    pub expected: Expected,
    channel: u16,
    /// A copy of the method frame, then the queue name of a get, and then the header frame.
    kept: Buffer,
    layout: Layout,
    kind: Kind,
    info: DeliveryInfo,
    /// The size of the body, as its content header declares it.
    body_size: u64,
    /// The body so far, up to the first hole or limit.
    body: Buffer,
    /// How many bytes of the body have gone by, whether or not they were kept.
    passed: u64,
    /// How many of those bytes the capture lacks.
    missing: u64,
    /// Whether one of our limits, and not a hole, cut the body short.
    truncated: bool,
    /// Whether the content header is that of a JMS client.
    mentions_jms: bool,
    /// How far the masking of the body has got.
    scan: BodyScan,
}

/// Where the parts of the envelope and the two frames lie in [`Assembly::kept`].
#[derive(Default)]
struct Layout {
    exchange: Range<usize>,
    routing_key: Range<usize>,
    consumer: Option<Range<usize>>,
    queue: Option<Range<usize>>,
    method_end: usize,
    header_start: usize,
}

impl Layout {
    fn new(method_frame: &[u8], envelope: &Envelope<'_>) -> Layout {
        let range_of = |text: &[u8]| {
            let start = text
                .first()
                .and_then(|first| method_frame.element_offset(first))
                .unwrap_or(0);
            start..start + text.len()
        };
        let method_end = method_frame.len();
        let header_start = method_end + envelope.queue.map_or(0, <[u8]>::len);
        Layout {
            exchange: range_of(envelope.exchange),
            routing_key: range_of(envelope.routing_key),
            consumer: envelope.consumer.map(range_of),
            queue: envelope.queue.map(|_| method_end..header_start),
            method_end,
            header_start,
        }
    }
}

impl Assembly {
    pub fn new(channel: u16, expected: Expected, budget: &Budget) -> Self {
        Assembly {
            expected,
            channel,
            kept: budget.buffer(),
            layout: Layout::default(),
            kind: Kind::Publish,
            info: DeliveryInfo::NONE,
            body_size: 0,
            body: budget.buffer(),
            passed: 0,
            missing: 0,
            truncated: false,
            mentions_jms: false,
            scan: BodyScan::START,
        }
    }

    /// How many bytes of the body are still to come.
    pub fn remaining(&self) -> u64 {
        if self.expected == Expected::Body {
            self.body_size - self.passed
        } else {
            0
        }
    }

    /// Takes a method frame. It comes with an envelope if content is to follow it.
    pub fn add_method(
        &mut self,
        frame: &Frame<'_>,
        envelope: Option<&Envelope<'_>>,
        out: &mut Emitter<'_>,
    ) {
        if matches!(self.expected, Expected::Header | Expected::Body) {
            // The content that follows may belong to either method. That makes no difference if
            // the two are the same, and the first has had none.
            let is_repeat = self.expected == Expected::Header
                && self.kept[..self.layout.method_end] == *frame.bytes;
            self.unexpected_frame("a method", out);
            if !is_repeat {
                return;
            }
        }
        self.expected = Expected::Method;
        let Some(envelope) = envelope else { return };

        self.layout = Layout::new(frame.bytes, envelope);
        self.kind = envelope.kind;
        self.info = envelope.info;
        self.kept.clear();
        let queue = envelope.queue.unwrap_or_default();
        let appended = self.kept.append(frame.bytes);
        match appended.and_then(|()| self.kept.append(queue)) {
            Ok(()) => self.expected = Expected::Header,
            Err(limit) => self.discard_at_limit(limit, out),
        }
    }

    /// Takes a content header frame, and emits the message if its body is empty.
    pub fn add_header(&mut self, frame: &Frame<'_>, out: &mut Emitter<'_>) {
        if self.expected != Expected::Header {
            self.unexpected_frame("a content header", out);
            return;
        }
        let mut header = ContentHeader::default();
        match header.read(frame.payload()) {
            Ok(None) => {}
            Ok(Some(minor_flaw)) => out.flaw(minor_flaw),
            Err(flaw) => {
                out.flaw(flaw);
                self.discard(out);
                return;
            }
        }
        if let Err(limit) = self.kept.append(frame.bytes) {
            self.discard_at_limit(limit, out);
            return;
        }

        self.expected = Expected::Body;
        self.body_size = header.body_size;
        self.passed = 0;
        self.missing = 0;
        self.truncated = false;
        self.mentions_jms = header.mentions_jms;
        self.scan = BodyScan::START;
        if self.body_size == 0 {
            self.complete(None, out);
        } else if self.body_size > limits::BODY.max as u64 {
            out.fault(Fault::Limit(&limits::BODY));
        }
    }

    /// Masks the body frame that is about to be given to [`add_body`](Self::add_body).
    pub fn hide_body(&mut self, captured: &[u8], size: usize, masks: &mut Masks<'_>) {
        let payload = HEAD_SIZE..HEAD_SIZE + size;
        if size as u64 > self.remaining() {
            masks.hide_range(Sensitive::Undecoded, payload);
            return;
        }
        let part = BodyPart {
            body_size: self.body_size,
            earlier: self.is_body_unbroken().then_some(&self.body[..]),
            captured,
            payload,
            mentions_jms: self.mentions_jms,
        };
        self.scan.hide(&part, masks);
    }

    /// Takes the payload of a body frame, and emits the message if that completes it. The payload
    /// has `size` bytes, of which the capture lacks `missing`. `captured` is its start, up to the
    /// first hole or limit.
    pub fn add_body(&mut self, captured: &[u8], size: usize, missing: u64, out: &mut Emitter<'_>) {
        if self.expected != Expected::Body {
            // Some clients follow the header of an empty body with an empty frame.
            if size > 0 {
                self.unexpected_frame("a body frame", out);
            }
            return;
        }
        if size as u64 > self.remaining() {
            self.unexpected_frame("more of a body than its header promised", out);
            return;
        }
        if captured.len() as u64 == self.body_size {
            self.complete(Some(captured), out);
            return;
        }

        if self.is_body_unbroken() {
            let room = limits::BODY.max - self.body.len();
            if let Err(limit) = self.body.append(&captured[..captured.len().min(room)]) {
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

    /// Ends the current message, because no more of it will be seen. It is still emitted if its
    /// content header has arrived.
    pub fn cut_short(&mut self, out: &mut Emitter<'_>) {
        if self.expected == Expected::Body {
            self.missing += self.remaining();
            self.complete(None, out);
        }
        self.expected = Expected::Anything;
    }

    /// Returns whether every byte of the body that has gone by was kept.
    fn is_body_unbroken(&self) -> bool {
        self.body.len() as u64 == self.passed
    }

    /// Reports a frame of the wrong kind and discards the message. The frames of two messages may
    /// be mixed here, so neither can be trusted.
    fn unexpected_frame(&mut self, found: &'static str, out: &mut Emitter<'_>) {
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

    fn discard_at_limit(&mut self, limit: &'static Limit, out: &mut Emitter<'_>) {
        out.fault(Fault::Limit(limit));
        self.discard(out);
    }

    fn discard(&mut self, out: &mut Emitter<'_>) {
        self.expected = Expected::Anything;
        self.body.clear();
        out.unread();
    }

    /// Emits the message. A body that came in one frame is given as `whole_body`, so that it need
    /// not be copied.
    fn complete(&mut self, whole_body: Option<&[u8]>, out: &mut Emitter<'_>) {
        let Assembly { kept, layout, .. } = &*self;
        let text = |range: &Range<usize>| &kept[range.clone()];
        let envelope = Envelope {
            kind: self.kind,
            exchange: text(&layout.exchange),
            routing_key: text(&layout.routing_key),
            consumer: layout.consumer.as_ref().map(text),
            queue: layout.queue.as_ref().map(text),
            info: self.info,
        };

        let header_frame = &kept[layout.header_start..];
        let mut header = ContentHeader::default();
        // Any flaw was reported when the frame arrived.
        header.read(frame::payload_of(header_frame)).ok();
        let content = Content {
            header_frame,
            header: &header,
            body: Body {
                size: self.body_size,
                bytes: whole_body.unwrap_or(&self.body),
                missing: self.missing,
                truncated: self.truncated,
                ..Body::default()
            },
        };
        envelope.emit(self.channel, &kept[..layout.method_end], &content, out);

        self.expected = Expected::Method;
        self.body.clear();
    }
}
