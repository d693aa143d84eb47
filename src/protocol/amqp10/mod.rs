//! AMQP 1.0, with its SASL layer, and the JMS mapping that Qpid JMS follows.

mod address;
mod composites;
mod connection;
mod coverage;
mod frame;
mod jms;
mod link;
mod message;
mod paired;
mod performative;
mod sections;
mod session;
mod show;
mod transfer;
mod types;

use self::composites::Id;
use self::connection::Handshake;
use self::coverage::Coverage;
use self::frame::{HEAD, Head, Layer};
use self::message::Extent;
use self::performative::{Meaning, Performative};
use self::session::Sessions;
use self::transfer::{Assemblies, Transfer};
use super::{Context, Damaged, Decoder, Dialect, Out, Probe, Search, Step};
use crate::cursor::Flaw;
use crate::limits::Limit;
use crate::model::{Fault, FrameType, Protocol, Purpose, Scope, Side, Sides};

pub const DIALECT: Dialect = Dialect {
    protocol: Protocol::Amqp10,
    ports: &[5672, 5671],
    has_greeting: true,
    greets: frame::greets,
    finds: frame::finds,
    decoder: |context| Box::new(Amqp10::new(context)),
};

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
    #[inline]
    fn pass(&mut self, head: Head, out: &mut Out<'_>) {
        self.coverage.hear(out.from);
        self.handshake.pass(head.length, out);
        if let Some(frame_max) = self.handshake.frame_max[!out.from].filter(|&max| head.length > max as usize)
        {
            let (offset, channel, size) = (out.offset, head.channel, head.length);
            out.fault(Fault::FrameTooLarge { offset, channel: Some(channel), size, frame_max });
        }
    }

    #[inline]
    fn frame(&mut self, head: Head, bytes: &[u8], out: &mut Out<'_>) {
        let announce = |out: &mut Out<'_>| {
            let channel = (head.frame_type != FrameType::Sasl).then_some(head.channel);
            out.frame(head.frame_type, channel, head.length - head.body, bytes);
        };
        if head.frame_type == FrameType::Heartbeat {
            announce(out);
            return out.heartbeat();
        }
        match &Performative::read(head, bytes) {
            Ok(performative) => {
                if let Some(login) = self.handshake.login(performative) {
                    out.hide(bytes, login.credential);
                }
                announce(out);
                if let Some(blemish) = performative.blemish {
                    out.flaw(blemish);
                }
                let length = performative.payload.rest().len();
                self.perform(performative, Extent { length, ..Extent::default() }, out);
            }
            Err(flaw) => {
                let id = head.id(bytes);
                if self.handshake.may_hold_credential(Some(head), id, out.from) {
                    out.hide(bytes, &bytes[HEAD..]);
                }
                announce(out);
                out.flaw(*flaw);
                out.unread();
                if matches!(id, Some(Id::Transfer | Id::Detach)) {
                    self.lost(0, out);
                }
            }
        }
    }

    /// `extent` is that of a transfer's payload.
    #[inline]
    fn perform(&mut self, performative: &Performative<'_>, extent: Extent, out: &mut Out<'_>) {
        if out.from == Side::Client && !performative.id.is_sasl() {
            self.handshake.end_login();
        }
        if !(Id::Begin..=Id::End).contains(&performative.id) {
            self.handshake.interpret(performative, out);
        } else if let Err(limit) = self.in_session(performative, extent, out) {
            out.fault(Fault::Limit(limit));
            performative.tell(Meaning::new(Scope::default(), Purpose::Control), out);
            out.unread();
            self.lost(0, out);
        }
    }

    #[inline]
    fn in_session(
        &mut self,
        performative: &Performative<'_>,
        extent: Extent,
        out: &mut Out<'_>,
    ) -> Result<(), &'static Limit> {
        let (from, channel, broker) = (out.from, performative.channel, self.handshake.broker);
        let (assemblies, coverage) = (&mut self.assemblies[from], &self.coverage);
        let pair = self.sessions.of(performative, out)?;
        let (client_is_leaving, session) =
            (pair.left[Side::Client] || self.handshake.closed[Side::Client], &mut pair.state);
        match performative.id {
            Id::Transfer => {
                assemblies.transfer(&Transfer { performative, extent, coverage, broker }, session, out)?
            }
            Id::Disposition => session.disposition(performative, out),
            Id::Flow => session.links.flow(performative, coverage, out),
            Id::Attach => {
                assemblies.abandon(channel, performative.fields[1].uint());
                session.links.attach(performative, coverage, broker, out);
            }
            Id::Detach => {
                assemblies.abandon(channel, performative.fields[0].uint());
                session.links.detach(performative, coverage, client_is_leaving, out);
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
        let allowed =
            head.length <= self.handshake.frame_max[!from].unwrap_or(u32::MAX).min(1 << 17) as usize;
        match head.performative_end(bytes) {
            Err(Probe::More) if !allowed => Step::AtLeast(bytes.len() + 1),
            Err(_) if !allowed => Step::Broken(Flaw::expected("a frame size that fits the performative", 0)),
            _ => Step::Needs(head.length),
        }
    }
}

impl Decoder for Amqp10 {
    fn read(&mut self, bytes: &[u8], out: &mut Out<'_>) -> Step {
        let step = match Head::read(bytes) {
            _ if self.handshake.layers[out.from] == Some(Layer::Tls) => return Step::Took(bytes.len()),
            _ if bytes.len() >= HEAD && bytes.starts_with(b"AMQP") => {
                self.handshake.protocol_header(bytes, &self.coverage, out);
                self.coverage.hear(out.from);
                return Step::Took(HEAD);
            }
            Ok(head) if head.length <= bytes.len() => {
                self.pass(head, out);
                self.frame(head, &bytes[..head.length], out);
                return Step::Took(head.length);
            }
            Ok(head) => self.wait_for(head, bytes, out.from),
            Err(step) => step,
        };
        if matches!(step, Step::Broken(_)) && self.handshake.may_hold_credential(None, None, out.from) {
            out.hide(bytes, bytes);
        }
        step
    }

    fn resume(&self, _: Side, bytes: &[u8]) -> Search {
        if Layer::of(bytes).is_some() { Search::Found { at: 0, from: None } } else { frame::finds(bytes) }
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Out<'_>) {
        let (head, overdue) = (Head::read(frame.start).ok(), self.coverage.overdue[out.from]);
        let id = head.and_then(|head| head.id(frame.start));
        if self.handshake.may_hold_credential(head, id, out.from) {
            out.hide_unread(out.offset + HEAD as u64..out.offset + frame.length as u64);
        }
        if let Some(head) = head {
            self.pass(head, out);
        }
        match head.and_then(|head| Performative::read(head, frame.start).ok()) {
            Some(transfer) if transfer.id == Id::Transfer => {
                let payload = transfer.payload.position()..frame.length;
                let (length, missing) = (payload.len(), frame.missing_in(payload));
                let extent = Extent { length, missing, truncated: frame.truncated, unfinished: false };
                self.perform(&transfer, extent, out);
                // A hole at its end shows late, so its disposition may have gone by already.
                if overdue {
                    out.unread();
                }
            }
            _ => {
                out.unread();
                // These two change nothing that later frames are read by.
                if !matches!(id, Some(Id::Flow | Id::Disposition)) {
                    self.lost(0, out);
                }
            }
        }
    }

    fn lost(&mut self, _: u64, out: &mut Out<'_>) -> u64 {
        self.assemblies[out.from].cut_short(&mut self.sessions, self.handshake.broker, out);
        self.coverage.lose(out.from);
        0
    }

    fn unseen(&mut self, from: Side) {
        self.coverage.overdue[from] = true;
    }
}
