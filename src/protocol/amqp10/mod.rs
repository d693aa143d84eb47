//! AMQP 1.0, with its SASL layer, and the JMS mapping that Qpid JMS follows.

mod address;
mod composites;
mod connection;
mod coverage;
mod descriptor;
mod frame;
mod jms;
mod limits;
mod link;
mod management;
mod masks;
mod message;
mod paired;
mod performative;
mod resource;
mod sections;
mod session;
mod show;
mod transfer;
mod types;

pub use descriptor::DESCRIPTOR;

use self::composites::Id;
use self::connection::Handshake;
use self::coverage::Coverage;
use self::frame::{FrameKind, HEAD, Head, Layer};
use self::message::Extent;
use self::performative::{Meaning, Performative};
use self::session::Sessions;
use self::transfer::{Assemblies, Transfer};
use super::{Context, Damaged, Decoder, Emitter, Probe, Search, Step};
use crate::limits::Limit;
use crate::model::{Bulk, Fault, Purpose, Scope, Sensitive, Side, Sides};
use crate::util::cursor::Flaw;

struct Amqp10 {
    handshake: Handshake,
    sessions: Sessions,
    assemblies: Sides<Assemblies>,
    coverage: Coverage,
}

impl Amqp10 {
    fn new(context: &Context) -> Self {
        Amqp10 {
            handshake: Handshake::default(),
            sessions: Sessions::new(&context.channels),
            assemblies: Sides::default(),
            coverage: Coverage::default(),
        }
    }

    /// Notes a frame whose bounds are known, whether or not it can be read.
    fn pass(&mut self, head: Head, bytes: &[u8], out: &mut Emitter<'_>) {
        self.coverage.receive(out.from);

        if let Some(frame_max) =
            self.handshake.frame_max[!out.from].filter(|&max| head.length > max as usize)
        {
            let holds = if head.id(bytes) == Some(Id::Transfer) {
                Bulk::Body
            } else {
                Bulk::Table
            };
            let (offset, channel, size) = (out.offset, head.channel, head.length);
            out.fault(Fault::FrameTooLarge {
                offset,
                channel: Some(channel),
                holds,
                size,
                frame_max,
            });
        }
    }

    fn frame(&mut self, head: Head, bytes: &[u8], out: &mut Emitter<'_>) {
        if head.frame_type == FrameKind::Heartbeat {
            head.emit(bytes, out, |masks| {
                masks.hide(Sensitive::Undecoded, &bytes[HEAD..])
            });
            return out.heartbeat();
        }
        match &Performative::read(head, bytes) {
            Ok(performative) => {
                let length = performative.payload.rest().len();
                self.perform(
                    performative,
                    Extent {
                        length,
                        ..Extent::default()
                    },
                    out,
                );
            }
            Err(flaw) => {
                let id = head.id(bytes);
                head.emit(bytes, out, |masks| masks::unreadable(head, bytes, masks));
                out.flaw(*flaw);
                out.unread();
                if matches!(id, Some(Id::Transfer | Id::Detach)) {
                    self.lost(0, out);
                }
            }
        }
    }

    /// `extent` is that of a transfer's payload.
    fn perform(&mut self, performative: &Performative<'_>, extent: Extent, out: &mut Emitter<'_>) {
        // A transfer's frame is reported once it is known which delivery its payload belongs to.
        if performative.id != Id::Transfer {
            performative.emit_frame(out, |masks| {
                let credential = self
                    .handshake
                    .login(performative)
                    .map(|login| login.credential);
                masks.hide(Sensitive::Credential, credential.unwrap_or_default());
            });
        }
        if !(Id::Begin..=Id::End).contains(&performative.id) {
            self.handshake.interpret(performative, out);
        } else if let Err(limit) = self.in_session(performative, extent, out) {
            if performative.id == Id::Transfer {
                performative.emit_frame(out, |masks| {
                    masks.hide_range(Sensitive::Undecoded, performative.payload_range())
                });
            }
            out.fault(Fault::Limit(limit));
            performative.emit(Meaning::new(Scope::default(), Purpose::Control), out);
            out.unread();
            self.lost(0, out);
        }
    }

    fn in_session(
        &mut self,
        performative: &Performative<'_>,
        extent: Extent,
        out: &mut Emitter<'_>,
    ) -> Result<(), &'static Limit> {
        let (from, channel, broker) = (out.from, performative.channel, self.handshake.broker);
        let (assemblies, coverage) = (&mut self.assemblies[from], &self.coverage);
        let pair = self.sessions.of(performative, out)?;
        let (client_is_leaving, session) = (
            pair.left[Side::Client] || self.handshake.closed[Side::Client],
            &mut pair.state,
        );
        match performative.id {
            Id::Transfer => assemblies.transfer(
                &Transfer {
                    performative,
                    extent,
                    coverage,
                    broker,
                },
                session,
                out,
            )?,
            Id::Disposition => session.disposition(performative, out),
            Id::Flow => session.links.flow(performative, coverage, out),
            Id::Attach => {
                assemblies.abandon(channel, performative.fields[1].uint());
                session.links.attach(performative, coverage, broker, out);
            }
            Id::Detach => {
                assemblies.abandon(channel, performative.fields[0].uint());
                session
                    .links
                    .detach(performative, coverage, client_is_leaving, out);
            }
            Id::Begin => {
                assemblies.abandon(channel, None);
                pair.begin(performative, out);
            }
            _ => {
                assemblies.abandon(channel, None);
                pair.end(performative, out);
                self.sessions.end(channel, from, coverage);
            }
        }
        Ok(())
    }

    /// A size that is wrong would swallow the frames behind it, so it must agree with the performative.
    fn wait_for(&self, head: Head, bytes: &[u8], from: Side) -> Step {
        let allowed = head.length
            <= self.handshake.frame_max[!from]
                .unwrap_or(u32::MAX)
                .min(1 << 17) as usize;
        match head.performative_end(bytes) {
            Err(Probe::More) if !allowed => Step::AtLeast(bytes.len() + 1),
            Err(_) if !allowed => {
                Step::Broken(Flaw::expected("a frame size that fits the performative", 0))
            }
            _ => Step::Needs(head.length),
        }
    }
}

impl Decoder for Amqp10 {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        match Head::read(bytes) {
            _ if self.handshake.layers[out.from] == Some(Layer::Tls) => {
                out.log_cleared(out.offset, bytes.len(), &[]);
                Step::Took(bytes.len())
            }
            _ if bytes.len() >= HEAD && bytes.starts_with(b"AMQP") => {
                self.handshake.protocol_header(bytes, &self.coverage, out);
                self.coverage.receive(out.from);
                Step::Took(HEAD)
            }
            Ok(head) if head.length <= bytes.len() => {
                self.pass(head, bytes, out);
                self.frame(head, &bytes[..head.length], out);
                Step::Took(head.length)
            }
            Ok(head) => self.wait_for(head, bytes, out.from),
            Err(step) => step,
        }
    }

    fn resume(&self, _: Side, bytes: &[u8]) -> Search {
        if Layer::of(bytes).is_some() {
            Search::Found { at: 0, from: None }
        } else {
            frame::finds(bytes)
        }
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) {
        let (head, overdue) = (
            Head::read(frame.start).ok(),
            self.coverage.overdue[out.from],
        );
        let id = head.and_then(|head| head.id(frame.start));

        if let Some(head) = head {
            self.pass(head, frame.start, out);
        }
        match head.and_then(|head| Performative::read(head, frame.start).ok()) {
            Some(transfer) if transfer.id == Id::Transfer => {
                let payload = transfer.payload.position()..frame.length;
                let (length, missing) = (payload.len(), frame.missing_in(payload));
                let extent = Extent {
                    length,
                    missing,
                    truncated: frame.truncated,
                    unfinished: false,
                };
                self.perform(&transfer, extent, out);
                // A hole at its end shows late, so its disposition may have gone by already.
                if overdue {
                    out.unread();
                }
            }
            _ => {
                if let Some(head) = head {
                    out.clear(frame.start, frame.length, |masks| {
                        masks::unreadable(head, frame.start, masks)
                    });
                }
                out.unread();
                // These two change nothing that later frames are read by.
                if !matches!(id, Some(Id::Flow | Id::Disposition)) {
                    self.lost(0, out);
                }
            }
        }
    }

    /// These bytes end before the performative's first field.
    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        let extension = Head::read(start).map_or(0..0, |head| HEAD..head.body);
        out.clear(start, start.len(), |masks| {
            masks.hide_range(Sensitive::Undecoded, extension)
        });
    }

    fn lost(&mut self, _: u64, out: &mut Emitter<'_>) -> u64 {
        self.assemblies[out.from].cut_short(&mut self.sessions, self.handshake.broker, out);
        self.coverage.lose(out.from);
        0
    }

    fn unseen(&mut self, from: Side) {
        self.coverage.overdue[from] = true;
    }
}
