//! The WebSocket layer (RFC 6455), in which browsers and clients behind a firewall reach a broker.
//!
//! The `handshake` takes the HTTP upgrade off the front of each side's bytes. A `reader` cuts the
//! rest into frames, and a `direction` unmasks and inflates their payloads and passes them on.
//! While packets are being saved, `saving` carries the masks of the stream inside back to the wire.

mod deflate;
mod direction;
mod frame;
mod handshake;
mod limits;
mod reader;
mod saving;
mod search;
mod upgrade;

use std::ops::Range;

pub use self::frame::LONGEST_HEADER;

use self::deflate::Parameters;
use self::direction::{Compression, Direction, Outlet};
use self::frame::{Header, LONGEST_SHORT_PAYLOAD, Opcode};
use self::handshake::{Handshake, Progress, SWITCHING_PROTOCOLS, Step, UNAUTHORIZED};
use self::limits::FAILED_MESSAGES;
use self::reader::{Piece, Reader};
use self::saving::Saver;
use self::search::Sought;
use self::upgrade::{FirstLine, Head};
use super::{
    Afterwards, Form, Inner, InnerProgress, Layer, LayerKind, LayerStart, Signs, Unreadable,
    Wrapping,
};
use crate::model::{
    Fault, FlowLog, Protocol, Side, Sides, Signal, Stamp, StreamEvent, Unacceptable,
};
use crate::protocol::foreign;
use crate::util::cursor::Flaw;

pub const KIND: LayerKind = LayerKind {
    title: "WebSocket",
    form: Form::Frames,
    begins: upgrade::probe_upgrade,
    answers: upgrade::probe_response,
    resumes: upgrade::starts_upgrade,
    follows: Some(foreign::HTTP),
    signs: Some(&Signs {
        starts_segment: search::starts_frame,
        lies_in_segment: search::holds_frame,
        stands_for_frame: search::is_frame_from,
    }),
    is_lone_request: |bytes| {
        upgrade::is_request(bytes)
            && upgrade::head_length(bytes).is_none_or(|end| end == bytes.len())
    },
    open: |start| Box::new(WebSocket::new(start)),
};

/// Without the upgrade, this many frames prove WebSocket, whatever they carry.
const FRAMES_AS_PROOF: u32 = 4;

/// The length of a close frame's payload that holds a status and no reason.
const CLOSE_STATUS_LENGTH: u64 = 2;

/// The WebSocket layer of one connection.
struct WebSocket {
    handshake: Handshake,
    directions: Sides<Direction>,
    /// How many frames count towards [`FRAMES_AS_PROOF`]. A broken header sets it back to zero.
    evidence: u32,
    /// How many messages could not be inflated.
    failed_messages: u32,
    /// The first of those, until it is known whether the connection is a broker's.
    unreported: Option<(Side, Stamp, Fault)>,
    /// The side that has sent the first close frame.
    closer: Option<Side>,
    /// Whether the layer has said that it cannot read the connection.
    has_given_up: bool,
    inner_log: Option<FlowLog>,
}

impl Layer for WebSocket {
    fn receive(&mut self, from: Side, stamp: Stamp, event: StreamEvent<'_>, inner: &mut dyn Inner) {
        if !inner.is_wanted() {
            return;
        }
        let out = &mut Outlet::new(inner, from, stamp);
        match event {
            // These two describe the outer stream alone.
            StreamEvent::Start | StreamEvent::Origin(_) => {}
            // TCP's signals pass through. So a WebSocket ping is a sign of life, like any other
            // data, but it is not counted as a heartbeat.
            StreamEvent::Signal(_) | StreamEvent::Unseen => out.send(event),
            StreamEvent::Gap(gap) => {
                self.handshake.give_up_head(from);
                self.directions[from].gap(gap, out);
                // The gap may have ended a frame.
                self.read_frames(from, stamp, &[], out);
            }
            StreamEvent::Bytes(bytes) => self.read(from, stamp, bytes, out),
        }
        out.flush();

        if self.failed_messages >= FAILED_MESSAGES && self.is_proven() {
            self.give_up(inner);
        }
        self.report_failure(inner);
    }

    fn finish(&mut self, inner: &mut dyn Inner) {
        inner.conclude();
        match self.handshake.progress {
            Progress::Refused { .. } => self.report_refusal(inner),
            // The analysis sees for itself that the server has sent nothing.
            Progress::Requested => self.give_up(inner),
            _ if self.failed_messages > 0 => self.give_up(inner),
            Progress::Missed | Progress::Upgraded => {}
        }
        self.report_failure(inner);
    }

    fn is_proven(&self) -> bool {
        self.handshake.progress != Progress::Missed || self.evidence >= FRAMES_AS_PROOF
    }

    fn is_in_step(&self, from: Side) -> bool {
        self.directions[from].reader.is_in_step()
    }

    fn inner_log(&self) -> Option<FlowLog> {
        self.inner_log.clone()
    }

    fn carry_clearances(&mut self, progress: InnerProgress) {
        for side in Side::BOTH {
            let direction = &mut self.directions[side];
            match progress {
                InnerProgress::Unknown => direction.save(Saver::limit_waiting),
                InnerProgress::Foreign => direction.saver = None,
                InnerProgress::Decided(offsets) => {
                    direction.save(|saver| saver.clear_decided(offsets[side]))
                }
                InnerProgress::Ended => direction.save(Saver::finish),
            }
        }
    }

    fn decided(&self, from: Side) -> u64 {
        let direction = &self.directions[from];
        let Some(saver) = &direction.saver else {
            return u64::MAX;
        };
        let read = direction.reader.first_held() - self.handshake.held(from);
        saver.first_waiting().unwrap_or(read)
    }
}

impl WebSocket {
    fn new(start: LayerStart<'_>) -> Self {
        let memory = &start.resources.buffers;
        let handshake = Handshake::new(start.first_bytes, memory, start.resources.disclosure);
        let inner_log = start.log.as_ref().map(FlowLog::for_inner_stream);
        let directions = Sides::from_fn(|side| {
            let preview = match handshake.progress {
                Progress::Missed => start.first_bytes[side],
                _ => &[],
            };
            let logs = start.log.clone().zip(inner_log.clone());
            let saver = logs.map(|(outer, inner)| Saver::new(side, outer, inner, memory));
            Direction::new(
                Reader::mid_stream(start.offsets[side], preview),
                saver,
                memory,
            )
        });
        WebSocket {
            handshake,
            directions,
            evidence: 0,
            failed_messages: 0,
            unreported: None,
            closer: None,
            has_given_up: false,
            inner_log,
        }
    }

    fn read(&mut self, from: Side, stamp: Stamp, mut bytes: &[u8], out: &mut Outlet<'_>) {
        while !bytes.is_empty() {
            let reader = &mut self.directions[from].reader;
            let length = bytes.len();
            let step = self.handshake.read(from, stamp, &mut bytes, reader.offset);
            reader.offset += (length - bytes.len()) as u64;
            match step {
                Step::Frames => return self.read_frames(from, stamp, bytes, out),
                Step::Head(head, range) => self.take_head(from, head, range, out),
                Step::NoHead => self.directions[from].lose_frames(None, out),
                Step::Used => {}
            }
        }
    }

    /// Acts on an HTTP request or response, which lies at `range` in the outer stream.
    fn take_head(&mut self, from: Side, head: Head, range: Range<u64>, out: &mut Outlet<'_>) {
        self.directions[from].start_at(range.end);
        self.directions[from].save(|saver| saver.keep(range, head.masks));
        out.inner.begin(self.wrapping());
        out.send(StreamEvent::Start);
        match head.line {
            FirstLine::Response {
                status: SWITCHING_PROTOCOLS,
            } => {
                for side in Side::BOTH {
                    let role = side.role_if_client_is(!from);
                    if let Some(parameters) = Parameters::agreed(&head.extensions, role) {
                        self.directions[side].agree_on_compression(parameters);
                    }
                }
            }
            FirstLine::Response {
                status: UNAUTHORIZED,
            }
            | FirstLine::Request { .. } => {}
            FirstLine::Response { .. } => self.report_refusal(out.inner),
        }
    }

    fn read_frames(&mut self, from: Side, stamp: Stamp, mut bytes: &[u8], out: &mut Outlet<'_>) {
        loop {
            let sought = self.sought(from);
            let direction = &mut self.directions[from];
            let Some(piece) = direction.reader.next(&mut bytes, sought) else {
                return;
            };
            match piece {
                Piece::Skipped => out.send(StreamEvent::Unseen),
                Piece::Header(header, range) => {
                    direction.header(header, range, out);
                    self.note_header(from, &header, out);
                }
                Piece::Payload(payload) => {
                    direction.payload(&payload, out);
                    if let Some(fault) = direction.failure.take() {
                        self.report_failure(out.inner);
                        self.failed_messages = self.failed_messages.saturating_add(1);
                        self.unreported.get_or_insert((from, stamp, fault));
                    }
                    // The answer to a close frame only repeats its status.
                    if self.closer == Some(from)
                        && let Some(reason) =
                            payload.close_status().and_then(Unacceptable::from_status)
                    {
                        out.inner
                            .fault(self.role(from), stamp, Fault::Unacceptable(reason));
                    }
                }
                Piece::Broken { offset, was_sure } => {
                    direction.lose_frames(None, out);
                    if !self.is_proven() {
                        self.evidence = 0;
                    } else if was_sure {
                        let fault = Fault::Malformed {
                            offset,
                            problem: Flaw::expected("a WebSocket frame", 0).problem,
                            file: None,
                        };
                        out.inner.fault(self.role(from), stamp, fault);
                    }
                }
            }
        }
    }

    /// Learns what a frame's header says about the connection.
    fn note_header(&mut self, from: Side, header: &Header, out: &mut Outlet<'_>) {
        if !self.is_proven() {
            let client = if header.key.is_some() { from } else { !from };
            if self.handshake.client.replace(client) != Some(client) {
                self.evidence = 0;
            }
            out.inner.begin(self.wrapping());
            // A short binary frame from a server has just the form of an MQTT subscription.
            let is_ambiguous = header.opcode == Opcode::Binary
                && !header.is_compressed
                && header.key.is_none()
                && header.payload_length <= LONGEST_SHORT_PAYLOAD;
            self.evidence += u32::from(header.is_final && !is_ambiguous);
        }

        // Whoever asks to close, it is the server that then closes TCP. So the first close frame is
        // what shows who has hung up.
        let is_believed =
            self.directions[from].reader.is_sure() || header.payload_length == CLOSE_STATUS_LENGTH;
        if header.opcode == Opcode::Close && is_believed && self.closer.is_none() {
            self.closer = Some(from);
            out.send(StreamEvent::Signal(Signal::Fin));
        }
    }

    /// Returns which frames a search of this side's bytes is to accept.
    fn sought(&self, from: Side) -> Sought {
        match self.role(from) {
            _ if !self.is_proven() => Sought::Any,
            Side::Client => Sought::Masked,
            Side::Server => Sought::Unmasked,
        }
    }

    fn role(&self, side: Side) -> Side {
        side.role_if_client_is(self.handshake.client.unwrap_or(Side::Client))
    }

    fn wrapping(&self) -> Wrapping {
        Wrapping {
            websocket: Some(self.handshake.path.clone()),
            client_side: self.handshake.client,
            ..Wrapping::default()
        }
    }

    /// Has the connection reported without a protocol, if it is a broker's and none has been found.
    fn give_up(&mut self, inner: &mut dyn Inner) {
        if std::mem::replace(&mut self.has_given_up, true) {
            return;
        }
        let afterwards = inner.give_up(Unreadable {
            protocol: Protocol::WEBSOCKET,
            wrapping: self.wrapping(),
            client: self.role(Side::Client),
            mid_stream: self.handshake.progress == Progress::Missed,
            names_broker: self.handshake.names_broker,
        });
        if afterwards == Afterwards::PassThrough {
            for direction in &mut self.directions.0 {
                direction.compression = Compression::Abandoned;
            }
        }
    }

    fn report_refusal(&mut self, inner: &mut dyn Inner) {
        if let Progress::Refused { status, stamp } = self.handshake.progress
            && !self.has_given_up
        {
            self.give_up(inner);
            let path = self.handshake.path.to_string();
            inner.fault(Side::Server, stamp, Fault::UpgradeRefused { status, path });
        }
    }

    /// Reports a message that could not be inflated, once the connection is known to be a broker's.
    fn report_failure(&mut self, inner: &mut dyn Inner) {
        if let Some((from, stamp, fault)) =
            self.unreported.take_if(|_| inner.is_broker_connection())
        {
            inner.fault(self.role(from), stamp, fault);
        }
    }
}
