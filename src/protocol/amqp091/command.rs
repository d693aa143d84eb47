//! Decodes a method frame, applies it to the connection, and hands it to its channel.

use super::arguments::MethodCall;
use super::broker::Broker;
use super::frame::Frame;
use super::method_emitter::MethodEmitter;
use super::methods::{MethodId, Version, args};
use super::{Amqp091, masks};
use crate::model::{Fault, Side};
use crate::protocol::Emitter;

impl Amqp091 {
    /// Reads a method frame, and the content frames of its message if they start `following`.
    /// Returns the length of the last frame that was read, which the caller still has to end.
    #[inline(always)]
    pub(super) fn read_method(
        &mut self,
        frame: Frame<'_>,
        following: &[u8],
        out: &mut Emitter<'_>,
    ) -> usize {
        let call = MethodCall::read(frame.payload(), self.version);
        let from = out.from;
        frame.emit(out, |masks| {
            masks::hide_in_method(frame.bytes, call.as_ref().ok(), from, masks)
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

        let channel = frame.head.channel;
        self.update_connection(call, channel, out);
        let length = self.interpret_on_channel(call, frame, following, out);
        // Once the connection is open, its own channel has no request left to remember.
        let is_done = matches!(call.method.id, MethodId::ChannelCloseOk | MethodId::OpenOk);
        if is_done && self.channels.remove(channel).is_some() {
            self.channel_allowance.shrink(1);
        }
        length
    }

    /// Applies the methods that change how later frames are read.
    #[inline(always)]
    fn update_connection(&mut self, call: &MethodCall<'_>, channel: u16, out: &mut Emitter<'_>) {
        match call.method.id {
            MethodId::Start => {
                let start: args::Start = call.args();
                // AMQP 0-8 calls itself version 8.0.
                if start.version_major.number == 8 {
                    self.version = Some(Version::V08);
                }
                self.broker = Broker::of(start.server_properties.table());
            }
            MethodId::TuneOk => {
                let frame_max = call.args::<args::TuneOk>().frame_max.number as u32;
                self.frame_max = (frame_max > 0).then_some(frame_max);
            }
            // A side that closes the channel sends no more of a message that it has begun.
            MethodId::ChannelClose | MethodId::ChannelCloseOk => {
                if let Some(assembly) = self.assembly(channel, out) {
                    assembly.cut_short(out);
                }
            }
            _ => {}
        }
    }

    /// Lets the method's channel emit it with its effects. Returns the length of the last frame
    /// that was read.
    #[inline(always)]
    fn interpret_on_channel(
        &mut self,
        call: &MethodCall<'_>,
        frame: Frame<'_>,
        following: &[u8],
        out: &mut Emitter<'_>,
    ) -> usize {
        let from = out.from;
        let initially_expected = self.initially_expected[from];
        let frame_max = self.frame_max.unwrap_or(u32::MAX) as usize;
        let Some(entry) = self.channel_entry(frame.head.channel, out) else {
            return frame.bytes.len();
        };
        // What the broker had begun on an earlier channel of this number will not be continued.
        if call.method.id == MethodId::ChannelOpen && from == Side::Client {
            entry.assemblies[Side::Server] = None;
        }

        let mut emitter = MethodEmitter {
            call,
            frame,
            following,
            frame_max,
            assembly: &mut entry.assemblies[from],
            initially_expected,
            last_frame_length: frame.bytes.len(),
            out,
        };
        let interpreted = entry.channel.interpret(call, from, &mut emitter);
        let length = emitter.last_frame_length;
        if let Err(limit) = interpreted {
            out.fault(Fault::Limit(limit));
            out.unread();
        }
        length
    }
}
