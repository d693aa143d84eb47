//! From a method frame to its command.

use super::args::Call;
use super::assembly::{Assembly, Expected};
use super::broker::Broker;
use super::frame::Frame;
use super::message::Envelope;
use super::methods::{Id, Version};
use super::{Amqp091, Slot, masks};
use crate::model::{Command, Effect, Fault, Scope, Side, Turn, Wire};
use crate::protocol::Emitter;

impl Amqp091 {
    /// Returns the length of the frame in hand, which by then may be the body of the method's message.
    pub(super) fn method(
        &mut self,
        frame: Frame<'_>,
        following: &[u8],
        out: &mut Emitter<'_>,
    ) -> usize {
        let (number, call) = (
            frame.head.channel,
            Call::read(frame.payload(), self.version),
        );
        frame.emit(out, |masks| {
            masks::method(frame.bytes, call.as_ref().ok(), masks)
        });
        let call = match &call {
            Ok(call) => call,
            Err(flaw) => {
                out.flaw(*flaw);
                self.skip_frame(frame.head, out);
                return frame.bytes.len();
            }
        };
        if let Some(minor_flaw) = call.minor_flaw {
            out.flaw(minor_flaw);
        }
        match (call.method.id, call.args[0].number) {
            (Id::Start, major) => {
                self.version = if major == 8 {
                    Some(Version::V08)
                } else {
                    self.version
                };
                self.broker = Broker::of(call.args[2].table());
            }
            (Id::TuneOk, _) => {
                self.frame_max = Some(call.args[1].number as u32).filter(|&max| max > 0)
            }
            (Id::ChannelClose | Id::ChannelCloseOk, _) => self
                .assembly(number, out)
                .into_iter()
                .for_each(|it| it.cut_short(out)),
            _ => {}
        }
        let length = self.command(call, frame, following, out);
        if call.method.id == Id::ChannelCloseOk && self.channels.remove(number).is_some() {
            self.allowance.shrink(1);
        }
        length
    }

    /// Emits the command and, if it all lies in `following`, the message that it carries.
    fn command(
        &mut self,
        call: &Call<'_>,
        frame: Frame<'_>,
        following: &[u8],
        out: &mut Emitter<'_>,
    ) -> usize {
        let (method, number, from) = (call.method, frame.head.channel, out.from);
        let key = |request: Id| u64::from(number) << 8 | request as u64;
        let turn = match method.answers {
            Some(request) => Turn::Answers(key(request)),
            None if method.id.is_request() && call.asks() => Turn::Asks(key(method.id)),
            None => Turn::Tells,
        };
        let (newcomer, frame_max) = (
            self.newcomer[from],
            self.frame_max.unwrap_or(u32::MAX) as usize,
        );
        let (args, mut length) = (call.arguments(out.secrets()), frame.bytes.len());
        let Some(Slot {
            channel,
            assemblies,
        }) = self.slot(number, out)
        else {
            return length;
        };
        if (method.id, from) == (Id::ChannelOpen, Side::Client) {
            assemblies[Side::Server] = None;
        }
        let assembly = &mut assemblies[from];
        let interpreted = channel.interpret(
            method.id,
            number,
            from,
            call,
            frame.payload().rest(),
            |effects: &[Effect<'_>], envelope: Option<&Envelope<'_>>| {
                out.command(Command {
                    method: method.name,
                    args: &args,
                    channel: Some(number),
                    scope: Scope(number.into()),
                    purpose: method.purpose,
                    turn,
                    effects,
                    wire: Wire::new(&[frame.bytes]),
                });
                let is_in_turn =
                    assembly.as_ref().map_or(newcomer, |it| it.expected) == Expected::Method;
                match envelope {
                    None if is_in_turn || assembly.is_none() => {}
                    Some(envelope)
                        if is_in_turn
                            && let Some(body) =
                                envelope.emit_in_place(&frame, following, frame_max, out) =>
                    {
                        length = body
                    }
                    _ => {
                        let fresh = || {
                            Box::new(Assembly::new(number, Expected::Method, &out.context.bytes))
                        };
                        assembly
                            .get_or_insert_with(fresh)
                            .method(&frame, envelope, out);
                    }
                }
            },
        );
        if let Err(limit) = interpreted {
            out.fault(Fault::Limit(limit));
            out.unread();
        }
        length
    }
}
