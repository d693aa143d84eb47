//! Where a decoder puts what it has read.

use super::{Context, Credential};
use crate::model::*;
use crate::util::cursor::{Flaw, Problem};

/// Knows the connection, side, packet and stream offset of the frame in hand.
pub struct Emitter<'a> {
    pub from: Side,
    pub context: &'a Context,
    /// Of the frame, in its side's stream.
    pub offset: u64,
    stamp: Stamp,
    handle: Handle,
    observer: &'a mut dyn Observer,
    /// Since the last [`start_frame`](Self::start_frame).
    pub frames_read: usize,
    /// The masks of the frame in hand, once it has been cleared.
    masks: Option<Vec<Mask>>,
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
        }
    }

    pub fn start_frame(&mut self, offset: u64) {
        (self.offset, self.frames_read) = (offset, 0);
        self.masks = None;
    }

    pub fn event(&mut self, event: Event<'_>) {
        self.observer
            .observe(self.handle, self.from, self.stamp, event);
    }

    /// The frame in hand has been read up to this length, and the next is now meant.
    pub fn end_frame(&mut self, length: usize) {
        self.offset += length as u64;
        self.frames_read += 1;
        self.masks = None;
    }

    pub fn secrets(&self) -> Secrets {
        self.context.disclosure.secrets
    }

    /// The masks that `hide` puts on `bytes`. It is called only if some output shows or saves bytes.
    pub fn masks_for(&self, bytes: &[u8], hide: impl FnOnce(&mut Masks<'_>)) -> Option<Vec<Mask>> {
        (self.context.detail > Detail::Commands).then(|| {
            let mut masks = Masks::new(bytes, self.context.disclosure);
            hide(&mut masks);
            masks.into_list()
        })
    }

    /// Lets the first `length` bytes of the frame in hand be shown and saved, except what `hide` masks.
    /// `start` holds as many of them as were captured in one piece. It must precede the frame's events.
    pub fn clear(&mut self, start: &[u8], length: usize, hide: impl FnOnce(&mut Masks<'_>)) {
        if let Some(masks) = self.masks_for(start, hide) {
            self.log_cleared(self.offset, length, &masks);
            self.masks = Some(masks);
        }
    }

    /// Sets the masks of a frame that was put together from pieces, and has been logged as cleared.
    pub fn keep_masks(&mut self, masks: Vec<Mask>) {
        self.masks = Some(masks).filter(|_| self.context.detail > Detail::Commands);
    }

    /// Lets the first bytes of a frame be saved, because they say only what kind of frame it is.
    pub fn clear_head(&mut self, head: &[u8]) {
        self.log_cleared(self.offset, head.len(), &[]);
    }

    /// Lets bytes anywhere in the stream be saved.
    pub fn log_cleared(&self, offset: u64, length: usize, masks: &[Mask]) {
        if let Some(log) = &self.context.log {
            log.clear(self.from, offset..offset + length as u64, masks.into());
        }
    }

    /// Reports a whole frame, and [clears](Self::clear) it. `size` is that of the payload within `bytes`.
    pub fn frame(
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
                wire: Wire::new(&parts).hiding(self.masks.as_deref()),
            };
            self.observer
                .observe(self.handle, self.from, self.stamp, Event::Frame(&frame));
        }
    }

    /// Reports the command of the current frame, with the credentials that its protocol lists masked.
    pub fn command(&mut self, command: Command<'_>) {
        let credentials = self.context.credentials;
        let is_its_own = |credential: &&Credential| credential.method == command.method;
        let secrets = self.secrets();
        let masked = |visitor: &mut dyn Visitor| {
            command.args.each(|mut field| {
                let mut own = credentials.iter().filter(is_its_own);
                if own.any(|credential| credential.argument.as_bytes() == field.name) {
                    field.value = secrets.guard(field.value);
                }
                visitor.field(field);
            })
        };
        let has_credential = credentials.iter().any(|credential| is_its_own(&credential));
        let command = Command {
            args: if has_credential {
                &masked
            } else {
                command.args
            },
            wire: command.wire.hiding(self.masks.as_deref()),
            ..command
        };
        self.observer
            .command(self.handle, self.from, self.stamp, &command);
    }

    /// The message's wire brings its own masks.
    pub fn message(&mut self, message: &Message<'_>) {
        self.observer
            .message(self.handle, self.from, self.stamp, message);
    }

    /// The masks of the frame in hand, for a message that lies in that frame alone.
    pub fn frame_masks(&self) -> Option<Vec<Mask>> {
        self.masks.clone()
    }

    pub fn heartbeat(&mut self) {
        self.event(Event::Heartbeat);
    }

    /// A command or message went by that could not be read.
    pub fn unread(&mut self) {
        self.event(Event::Unread);
    }

    pub fn fault(&mut self, fault: Fault) {
        self.event(Event::Fault(fault));
    }

    /// Reports a flaw whose position counts from the frame's start.
    pub fn flaw(&mut self, Flaw { at, problem }: Flaw) {
        self.fault(match problem {
            Problem::Beyond(limit) => Fault::Limit(limit),
            _ => Fault::Malformed {
                offset: self.offset + at as u64,
                problem,
                file: None,
            },
        });
    }
}
