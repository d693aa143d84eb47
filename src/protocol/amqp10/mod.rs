//! AMQP 1.0, with its SASL layer, and the JMS mapping that Qpid JMS follows.
//!
//! This file splits a connection's bytes into frames, and hands each performative to the part
//! that it concerns: `connection`, `session`, `links`, `flow`, `disposition` or `transfer`.

mod address;
mod assembly;
mod body;
mod checker;
mod composites;
mod connection;
mod coordinator;
mod coverage;
mod credit;
mod decimal;
mod delivery;
mod descriptor;
mod disposition;
mod error;
mod flow;
mod format_code;
mod frame;
mod id_text;
mod jms;
mod limits;
mod link;
mod links;
mod management;
mod management_node;
mod masks;
mod message;
mod message_codec;
mod paired;
mod performative;
mod probe;
mod redaction;
mod resource;
mod sections;
mod serial;
mod session;
mod show;
mod source;
mod stray_flows;
mod structure;
mod transfer;
mod types;
mod value_masks;

pub use descriptor::DESCRIPTOR;
pub use message_codec::{MessageCodec, starts_with_section};

use self::assembly::Assemblies;
use self::composites::{CompositeId, fields};
use self::connection::Connection;
use self::coverage::Coverage;
use self::delivery::{PayloadExtent, Transfer};
use self::frame::{FrameHead, FrameKind, HEAD_SIZE, Layer, PROTOCOL_HEADER_SIZE};
use self::links::ClientState;
use self::performative::{CommandInfo, Performative};
use self::session::Sessions;
use super::{Context, Damaged, Decoder, Emitter, Probe, Search, Step};
use crate::limits::Limit;
use crate::model::{Bulk, Fault, Purpose, Scope, Sensitive, Side, Sides};
use crate::util::cursor::Flaw;

/// The size of a frame is believed without further evidence up to this many bytes.
const TRUSTED_FRAME_SIZE: u32 = 128 * 1024;

/// The decoder of one connection.
struct Amqp10 {
    connection: Connection,
    sessions: Sessions,
    /// The deliveries that each side has begun and not finished.
    assemblies: Sides<Assemblies>,
    coverage: Coverage,
}

impl Amqp10 {
    fn new(context: &Context) -> Self {
        Amqp10 {
            connection: Connection::default(),
            sessions: Sessions::new(&context.channels),
            assemblies: Sides::default(),
            coverage: Coverage::default(),
        }
    }

    /// Notes a frame whose bounds are known, whether or not it can be read, and reports it if it
    /// is larger than its receiver accepts.
    fn note_frame(&mut self, head: FrameHead, bytes: &[u8], out: &mut Emitter<'_>) {
        self.coverage.note_frame(out.from);

        if let Some(frame_max) = self.connection.frame_max[!out.from]
            && head.frame_length > frame_max as usize
        {
            out.fault(Fault::FrameTooLarge {
                offset: out.offset,
                channel: Some(head.channel),
                holds: match head.performative_id(bytes) {
                    Some(CompositeId::Transfer) => Bulk::Body,
                    _ => Bulk::Table,
                },
                size: head.frame_length,
                frame_max,
            });
        }
    }

    /// Reads a whole frame.
    fn read_frame(&mut self, head: FrameHead, bytes: &[u8], out: &mut Emitter<'_>) {
        if head.kind == FrameKind::Heartbeat {
            let extended_header = &bytes[HEAD_SIZE..];
            head.emit(bytes, out, |masks| {
                masks.hide(Sensitive::Undecoded, extended_header)
            });
            out.heartbeat();
            return;
        }
        match &Performative::read(head, bytes) {
            Ok(performative) => {
                let extent = PayloadExtent::whole(performative.payload.rest());
                self.interpret(performative, extent, out);
            }
            Err(flaw) => {
                head.emit(bytes, out, |masks| {
                    performative::hide_unreadable(head, bytes, masks)
                });
                out.flaw(*flaw);
                out.unread();
                // Without one of these, later transfers could be joined to the wrong delivery.
                if matches!(
                    head.performative_id(bytes),
                    Some(CompositeId::Transfer | CompositeId::Detach)
                ) {
                    self.lost(0, out);
                }
            }
        }
    }

    /// Applies a performative and emits it. `extent` describes the payload of a transfer.
    fn interpret(
        &mut self,
        performative: &Performative<'_>,
        extent: PayloadExtent,
        out: &mut Emitter<'_>,
    ) {
        // A transfer's frame is emitted later, once it is known which delivery it belongs to.
        if performative.id != CompositeId::Transfer {
            performative.emit_frame(out, |masks| {
                if let Some(login) = self.connection.login(performative) {
                    masks.hide(Sensitive::Credential, login.credential);
                }
            });
        }

        if !performative.id.belongs_to_session() {
            self.connection.interpret(performative, out);
        } else if let Err(limit) = self.interpret_in_session(performative, extent, out) {
            if performative.id == CompositeId::Transfer {
                performative.emit_frame(out, |masks| {
                    masks.hide_range(Sensitive::Undecoded, performative.payload_range())
                });
            }
            out.fault(Fault::Limit(limit));
            performative.emit(CommandInfo::new(Scope::default(), Purpose::Control), out);
            out.unread();
            self.lost(0, out);
        }
    }

    /// Returns an error, without emitting the performative, if a limit leaves no room for its
    /// session, or for a transfer's link or delivery.
    fn interpret_in_session(
        &mut self,
        performative: &Performative<'_>,
        extent: PayloadExtent,
        out: &mut Emitter<'_>,
    ) -> Result<(), &'static Limit> {
        let from = out.from;
        let channel = performative.head.channel;
        let broker = self.connection.broker;
        self.connection.opened[from] = true;
        let coverage = &self.coverage;
        let assemblies = &mut self.assemblies[from];

        let pair = self.sessions.find_or_create(performative, out)?;
        // If the peer's begin was lost, this frame may answer one that we count under another
        // session.
        let may_answer_elsewhere = !pair.joined[!from]
            && coverage.losses[!from] > 0
            && matches!(
                performative.id,
                CompositeId::Disposition
                    | CompositeId::Attach
                    | CompositeId::Detach
                    | CompositeId::End
            );
        let session = &mut pair.state;

        match performative.id {
            CompositeId::Transfer => {
                let transfer = Transfer {
                    performative,
                    extent,
                    coverage,
                    broker,
                };
                transfer.interpret(session, assemblies, out)?;
            }
            CompositeId::Disposition => {
                disposition::interpret(performative, session, coverage, out)
            }
            CompositeId::Flow => flow::interpret(performative, session, coverage, out),
            CompositeId::Attach => {
                let attach: fields::Attach = performative.fields();
                assemblies.abandon(channel, attach.handle.uint());
                session.links.attach(performative, coverage, broker, out);
            }
            CompositeId::Detach => {
                let detach: fields::Detach = performative.fields();
                assemblies.abandon(channel, detach.handle.uint());
                let client = if pair.left[Side::Client] || self.connection.closed[Side::Client] {
                    ClientState::Leaving
                } else {
                    ClientState::Staying
                };
                session.links.detach(performative, coverage, client, out);
            }
            CompositeId::Begin => {
                assemblies.abandon(channel, None);
                pair.emit_begin(performative, out);
            }
            // The only other performative of a session is `end`.
            _ => {
                assemblies.abandon(channel, None);
                pair.emit_end(performative, out);
                self.sessions.end(channel, from, coverage);
            }
        }
        // Stop any finding from claiming that the other session's deliveries or requests have had
        // no answer.
        if may_answer_elsewhere && self.sessions.may_be_mispaired(from, channel) {
            out.unread();
        }
        Ok(())
    }

    /// Decides whether to wait for the rest of the frame that starts `bytes`. A wrong size would
    /// swallow the frames behind it, so a large one must agree with the performative's own size.
    fn wait_for(&self, head: FrameHead, bytes: &[u8], from: Side) -> Step {
        let frame_max = self.connection.frame_max[!from].unwrap_or(u32::MAX);
        if head.frame_length <= frame_max.min(TRUSTED_FRAME_SIZE) as usize {
            return Step::Needs(head.frame_length);
        }
        match head.performative_end(bytes) {
            Ok(_) => Step::Needs(head.frame_length),
            Err(Probe::More) => Step::AtLeast(bytes.len() + 1),
            Err(_) => Step::Broken(Flaw::expected("a frame size that fits the performative", 0)),
        }
    }
}

impl Decoder for Amqp10 {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        // Everything behind the protocol header of the TLS layer is ciphertext, which may be saved.
        if self.connection.layers[out.from] == Some(Layer::Tls) {
            out.log_cleared(out.offset, bytes.len(), &[]);
            return Step::Took(bytes.len());
        }
        if bytes.len() >= PROTOCOL_HEADER_SIZE && bytes.starts_with(b"AMQP") {
            self.connection
                .read_protocol_header(bytes, &self.coverage, out);
            self.coverage.note_frame(out.from);
            return Step::Took(PROTOCOL_HEADER_SIZE);
        }
        match FrameHead::read(bytes) {
            Ok(head) if head.frame_length <= bytes.len() => {
                self.note_frame(head, bytes, out);
                self.read_frame(head, &bytes[..head.frame_length], out);
                Step::Took(head.frame_length)
            }
            Ok(head) => self.wait_for(head, bytes, out.from),
            Err(step) => step,
        }
    }

    fn resume(&self, _: Side, bytes: &[u8]) -> Search {
        if Layer::of(bytes).is_some() {
            Search::Found { at: 0, from: None }
        } else {
            probe::find_frame(bytes)
        }
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) {
        let Ok(head) = FrameHead::read(frame.start) else {
            out.unread();
            self.lost(0, out);
            return;
        };
        let had_unseen_bytes = self.coverage.has_unseen_bytes[out.from];
        self.note_frame(head, frame.start, out);

        match Performative::read(head, frame.start) {
            // A transfer is still of use if only its payload is damaged.
            Ok(transfer) if transfer.id == CompositeId::Transfer => {
                let payload = transfer.payload.position()..frame.length;
                let extent = PayloadExtent {
                    length: payload.len(),
                    missing: frame.missing_in(payload),
                    truncated: frame.truncated,
                    unfinished: false,
                };
                self.interpret(&transfer, extent, out);
                // A hole at the end of a frame is noticed late, so the peer's disposition of this
                // delivery may already have been read, and found nothing to settle.
                if had_unseen_bytes {
                    out.unread();
                }
            }
            _ => {
                out.clear(frame.start, frame.length, |masks| {
                    performative::hide_unreadable(head, frame.start, masks)
                });
                out.unread();
                // A flow or a disposition does not change how later frames are read.
                let id = head.performative_id(frame.start);
                if !matches!(id, Some(CompositeId::Flow | CompositeId::Disposition)) {
                    self.lost(0, out);
                }
            }
        }
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        // These bytes end before the performative's first field, so little of them needs a mask.
        let extended_header = FrameHead::read(start).map_or(0..0, |head| head.extended_header());
        out.clear(start, start.len(), |masks| {
            masks.hide_range(Sensitive::Undecoded, extended_header)
        });
    }

    fn lost(&mut self, _: u64, out: &mut Emitter<'_>) -> u64 {
        self.assemblies[out.from].cut_short(&mut self.sessions, self.connection.broker, out);
        self.coverage.note_loss(out.from);
        0
    }

    fn unseen(&mut self, from: Side) {
        self.coverage.has_unseen_bytes[from] = true;
    }
}
