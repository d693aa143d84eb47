//! The [`Emitter`], to which a decoder reports all that it reads.

use super::{Context, Credential, error_text};
use crate::model::{
    Command, Death, Detail, Event, Fault, Fields, Frame, FrameType, Handle, Mask, Masks, Message,
    Observer, Secrets, Side, Stamp, Value, Visitor, Wire, is_listed, pseudonym,
    redacted_death_reason,
};
use crate::util::cursor::{Flaw, Problem};

/// Passes a decoder's frames, commands, messages and faults on to the analysis, and adds to each
/// the connection, the side and the packet that it came from.
///
/// For a whole frame, a decoder calls [`frame`](Self::frame) first, and then
/// [`command`](Self::command), [`message`](Self::message) and the others as the frame requires.
///
/// # Clearing
///
/// A byte from the wire is shown or saved only if a decoder has *cleared* it. With the bytes, the
/// decoder gives *masks*, which are the ranges within them that hold credentials or bodies. Bytes
/// that are never cleared are overwritten, so what we could not decode cannot leak.
/// [`frame`](Self::frame) clears a whole frame. [`clear`](Self::clear),
/// [`clear_unmasked`](Self::clear_unmasked) and [`log_cleared`](Self::log_cleared) are for other cases.
pub struct Emitter<'a> {
    /// The side that sent the current frame.
    pub from: Side,
    pub context: &'a Context,
    /// The offset of the current frame in its side's stream.
    pub offset: u64,
    /// The packet that is being processed.
    stamp: Stamp,
    /// The observer's name for the connection.
    handle: Handle,
    observer: &'a mut dyn Observer,
    /// The number of frames that have ended since the last [`start_frame`](Self::start_frame).
    pub frames_read: usize,
    /// The masks of the current frame. This is `None` until the frame has been cleared, and stays
    /// so if no output needs bytes.
    masks: Option<Vec<Mask>>,
    /// If this is set, malformed bytes are not reported. The first flaw is kept here instead.
    pub held_flaw: Option<&'a mut Option<(Stamp, Fault)>>,
}

impl<'a> Emitter<'a> {
    pub fn new(
        observer: &'a mut dyn Observer,
        context: &'a Context,
        handle: Handle,
        from: Side,
        stamp: Stamp,
    ) -> Self {
        Emitter {
            from,
            context,
            offset: 0,
            stamp,
            handle,
            observer,
            frames_read: 0,
            masks: None,
            held_flaw: None,
        }
    }

    /// Makes the frame at this stream offset the current one. The framer calls this before it
    /// calls the decoder.
    pub fn start_frame(&mut self, offset: u64) {
        self.offset = offset;
        self.frames_read = 0;
        self.masks = None;
    }

    /// Ends the current frame, which has this length, and makes the next one current. A decoder
    /// calls this only between frames that it decodes in one call.
    #[inline]
    pub fn end_frame(&mut self, length: usize) {
        self.offset += length as u64;
        self.frames_read += 1;
        self.masks = None;
    }

    /// Reports something that is neither a command nor a message.
    pub fn event(&mut self, event: Event<'_>) {
        self.observer
            .observe(self.handle, self.from, self.stamp, event);
    }

    /// Returns whether the user wants credentials masked or shown.
    pub fn secrets(&self) -> Secrets {
        self.context.disclosure.secrets
    }

    /// Returns whether any output shows or saves bytes from the wire.
    fn needs_masks(&self) -> bool {
        self.context.detail > Detail::Commands
    }

    /// Returns the masks that `hide` puts on `bytes`, and clears nothing. If no output shows or
    /// saves bytes, this returns `None` without calling `hide`.
    #[inline]
    pub fn masks_for(&self, bytes: &[u8], hide: impl FnOnce(&mut Masks<'_>)) -> Option<Vec<Mask>> {
        self.needs_masks().then(|| self.collect_masks(bytes, hide))
    }

    #[cold]
    fn collect_masks(&self, bytes: &[u8], hide: impl FnOnce(&mut Masks<'_>)) -> Vec<Mask> {
        let mut masks = Masks::new(bytes, self.context.disclosure);
        hide(&mut masks);
        masks.into_list()
    }

    /// Lets the first `length` bytes of the current frame be shown and saved, except for those
    /// that `hide` masks. `start` holds as many of them as were captured in one piece.
    ///
    /// Call this before reporting the frame's command or message, since those use the masks.
    pub fn clear(&mut self, start: &[u8], length: usize, hide: impl FnOnce(&mut Masks<'_>)) {
        if let Some(masks) = self.masks_for(start, hide) {
            self.log_cleared(self.offset, length, &masks);
            self.masks = Some(masks);
        }
    }

    /// Sets the masks of a current frame that the decoder has put together from pieces. They count
    /// within the assembled bytes, so the decoder clears the pieces in the stream separately, with
    /// [`log_cleared`](Self::log_cleared).
    pub fn keep_masks(&mut self, masks: Vec<Mask>) {
        self.masks = self.needs_masks().then_some(masks);
    }

    /// Lets the first bytes of the current frame be saved without masks. `head` must say no more
    /// than what kind of frame it is.
    pub fn clear_unmasked(&mut self, head: &[u8]) {
        self.log_cleared(self.offset, head.len(), &[]);
    }

    /// Lets `length` bytes at any offset in this side's stream be saved. The masks count from the
    /// first of those bytes.
    pub fn log_cleared(&self, offset: u64, length: usize, masks: &[Mask]) {
        if let Some(log) = &self.context.log {
            log.clear(self.from, offset..offset + length as u64, masks.into());
        }
    }

    /// Reports a whole frame, and [clears](Self::clear) it except for what `hide` masks. `bytes`
    /// are the frame with its header, and `size` is the size of its payload.
    #[inline]
    pub fn frame(
        &mut self,
        frame_type: FrameType,
        channel: Option<u16>,
        size: usize,
        bytes: &[u8],
        hide: impl FnOnce(&mut Masks<'_>),
    ) {
        if self.needs_masks() {
            self.mask_and_report_frame(frame_type, channel, size, bytes, hide);
        }
    }

    #[cold]
    fn mask_and_report_frame(
        &mut self,
        frame_type: FrameType,
        channel: Option<u16>,
        size: usize,
        bytes: &[u8],
        hide: impl FnOnce(&mut Masks<'_>),
    ) {
        self.clear(bytes, bytes.len(), hide);
        if self.context.detail == Detail::Frames {
            let parts = [bytes];
            let frame = Frame {
                frame_type,
                channel,
                size,
                wire: Wire::new(&parts).with_masks(self.masks.as_deref()),
            };
            self.observer
                .observe(self.handle, self.from, self.stamp, Event::Frame(&frame));
        }
    }

    /// Reports the command of the current frame. The arguments that the protocol's descriptor
    /// lists as credentials are masked here, and the frame's masks are put on the command's bytes.
    #[inline(always)]
    pub fn command(&mut self, mut command: Command<'_>) {
        let mut credentials = self.context.credentials.iter();
        if self.context.disclosure.redacts() {
            self.command_with_pseudonyms(&command);
        } else if self.masks.is_some()
            || credentials.any(|credential| credential.method == command.method)
        {
            self.masked_command(&command);
        } else {
            command.wire = command.wire.with_masks(None);
            self.observer
                .command(self.handle, self.from, self.stamp, &command);
        }
    }

    /// Gives the analysis a pseudonym for an application's error text, which a finding can quote.
    #[cold]
    fn command_with_pseudonyms(&mut self, command: &Command<'_>) {
        let names = (self.context.error_texts)(command.method, self.from);
        if names.is_empty() || !has_field(command.args, names) {
            return self.masked_command(command);
        }
        let mut effects = command.effects.to_vec();
        let texts: Vec<_> = (effects.iter_mut().filter_map(error_text::reason_in))
            .map(|reason| error_text::redacted(reason.text))
            .collect();
        let reasons = effects.iter_mut().filter_map(error_text::reason_in);
        for (reason, text) in reasons.zip(&texts) {
            reason.text = text;
        }
        self.masked_command(&Command {
            effects: &effects,
            ..*command
        });
    }

    #[cold]
    fn masked_command(&mut self, command: &Command<'_>) {
        let secrets = self.secrets();
        let credentials = self.context.credentials.iter();
        let credentials = credentials.filter(|credential| credential.method == command.method);
        let masked = |visitor: &mut dyn Visitor| {
            command.args.each(|mut field| {
                let is_field =
                    |credential: &Credential| credential.argument.as_bytes() == field.name;
                if credentials.clone().any(is_field) {
                    field.value = secrets.guard(field.value);
                }
                visitor.field(field);
            })
        };
        let has_credentials = credentials.clone().next().is_some();
        let command = Command {
            args: if has_credentials {
                &masked
            } else {
                command.args
            },
            wire: command.wire.with_masks(self.masks.as_deref()),
            ..*command
        };
        self.observer
            .command(self.handle, self.from, self.stamp, &command);
    }

    /// Reports a message. A message can span frames, so the decoder itself must have put the masks
    /// on `message.wire`.
    #[inline(always)]
    pub fn message(&mut self, message: &Message<'_>) {
        if self.context.disclosure.redacts() {
            self.message_with_pseudonyms(message);
        } else {
            self.observer
                .message(self.handle, self.from, self.stamp, message);
        }
    }

    /// Gives the analysis pseudonyms for the values that it can quote in a finding or in a name.
    #[cold]
    fn message_with_pseudonyms(&mut self, message: &Message<'_>) {
        let message_id = message.message_id.map(pseudonym::text);
        let correlation_id = message.correlation_id.map(pseudonym::text);
        let publisher = message.publisher.map(pseudonym::text);
        let death_reason = message
            .death
            .map(|death| redacted_death_reason(death.reason));
        let death = message.death.zip(death_reason.as_deref());
        let message = Message {
            death: death.map(|(death, reason)| Death { reason, ..death }),
            message_id: message_id.as_deref(),
            correlation_id: correlation_id.as_deref(),
            publisher: publisher.as_deref(),
            ..*message
        };
        self.observer
            .message(self.handle, self.from, self.stamp, &message);
    }

    /// Returns the masks of the current frame, for a message that lies in that frame alone.
    pub fn frame_masks(&self) -> Option<Vec<Mask>> {
        self.masks.clone()
    }

    /// Reports that the current frame is a heartbeat.
    pub fn heartbeat(&mut self) {
        self.event(Event::Heartbeat);
    }

    /// Reports that a command or a message went by that could not be read. The analysis then draws
    /// no conclusion from what this side has not been seen to do.
    pub fn unread(&mut self) {
        self.event(Event::Unread);
    }

    /// Reports something that is wrong with the traffic, or a limit of ours that was reached.
    pub fn fault(&mut self, fault: Fault) {
        self.event(Event::Fault(fault));
    }

    /// Reports a decoding error as a fault. Its position counts from the current frame's start.
    pub fn flaw(&mut self, Flaw { at, problem }: Flaw) {
        let fault = match problem {
            Problem::Beyond(limit) => return self.fault(Fault::Limit(limit)),
            _ => Fault::Malformed {
                offset: self.offset + at as u64,
                problem,
                file: None,
            },
        };
        match &mut self.held_flaw {
            Some(held) => _ = held.get_or_insert((self.stamp, fault)),
            None => self.fault(fault),
        }
    }
}

/// Returns whether a field has one of these names, at any depth.
fn has_field(fields: &dyn Fields, names: &[&str]) -> bool {
    let mut is_found = false;
    fields.each(|field| {
        is_found |= is_listed(names, field.name)
            || matches!(field.value, Value::List(nested) | Value::Map(nested) if has_field(nested, names));
    });
    is_found
}
