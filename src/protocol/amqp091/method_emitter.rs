//! Emits a method as a command, and starts the message that it carries.

use super::arguments::MethodCall;
use super::assembly::{Assembly, Expected};
use super::frame::Frame;
use super::message::Envelope;
use super::methods::MethodId;
use crate::model::{Command, Effect, Scope, Turn, Wire};
use crate::protocol::Emitter;

/// Emits one method frame, once its channel has worked out the effects. The channel calls either
/// [`emit`](Self::emit) or [`emit_with_content`](Self::emit_with_content), exactly once.
pub struct MethodEmitter<'a, 'out> {
    pub call: &'a MethodCall<'a>,
    pub frame: Frame<'a>,
    /// The bytes behind the frame that have arrived. They may hold its content frames.
    pub following: &'a [u8],
    pub frame_max: usize,
    /// The sender's assembly on this channel, which is created when it is first needed.
    pub assembly: &'a mut Option<Box<Assembly>>,
    /// The frame that is expected while there is no assembly.
    pub initially_expected: Expected,
    /// The length of the method frame, or of the body frame if the message was decoded in place.
    pub last_frame_length: usize,
    pub out: &'a mut Emitter<'out>,
}

impl MethodEmitter<'_, '_> {
    /// Emits a method that has no content.
    pub fn emit(&mut self, effects: &[Effect<'_>]) {
        self.emit_command(effects);
        if let Some(assembly) = self.assembly {
            assembly.add_method(&self.frame, None, self.out);
        }
    }

    /// Emits a method that is followed by content. The message is emitted too if all of it has
    /// arrived, and is left to the assembly otherwise.
    #[inline(always)]
    pub fn emit_with_content(&mut self, effects: &[Effect<'_>], envelope: &Envelope<'_>) {
        self.emit_command(effects);

        let expected = match self.assembly {
            Some(assembly) => assembly.expected,
            None => self.initially_expected,
        };
        if expected == Expected::Method
            && let Some(body_frame_length) =
                envelope.emit_in_place(&self.frame, self.following, self.frame_max, self.out)
        {
            self.last_frame_length = body_frame_length;
            return;
        }

        let channel = self.frame.head.channel;
        let budget = &self.out.context.bytes;
        let create = || Box::new(Assembly::new(channel, Expected::Method, budget));
        let assembly = self.assembly.get_or_insert_with(create);
        assembly.add_method(&self.frame, Some(envelope), self.out);
    }

    #[inline(always)]
    fn emit_command(&mut self, effects: &[Effect<'_>]) {
        let channel = self.frame.head.channel;
        self.out.command(Command {
            method: self.call.method.name,
            args: &self.call.as_fields(self.out.secrets()),
            channel: Some(channel),
            scope: Scope(channel.into()),
            purpose: self.call.method.purpose,
            turn: self.turn(),
            effects,
            wire: Wire::new(&[self.frame.bytes]),
        });
    }

    /// Pairs a request and its reply, by a key made of the channel and the request's method.
    fn turn(&self) -> Turn {
        let key = |request: MethodId| u64::from(self.frame.head.channel) << 8 | request as u64;
        match self.call.method.answers {
            Some(request) => Turn::Answers(key(request)),
            None if self.call.awaits_reply() => Turn::Asks(key(self.call.method.id)),
            None => Turn::OneWay,
        }
    }
}
