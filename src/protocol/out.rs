//! Where a decoder puts what it has read.

use std::ops::Range;

use super::Context;
use crate::cursor::{Flaw, Problem};
use crate::model::*;

/// Knows the connection, side, packet and stream offset of the frame in hand.
pub struct Out<'a> {
    pub from: Side,
    pub context: &'a Context,
    /// Of the frame, in its side's stream.
    pub offset: u64,
    stamp: Stamp,
    handle: Handle,
    observer: &'a mut dyn Observer,
    /// Since the last [`start_frame`](Self::start_frame).
    pub(super) frames_read: usize,
    /// Within the frame.
    hidden: Vec<Range<usize>>,
}

impl<'a> Out<'a> {
    pub(super) fn new(
        observer: &'a mut dyn Observer,
        context: &'a Context,
        handle: Handle,
        from: Side,
        stamp: Stamp,
    ) -> Self {
        Out { from, context, offset: 0, stamp, handle, observer, frames_read: 0, hidden: Vec::new() }
    }

    #[inline]
    pub(super) fn start_frame(&mut self, offset: u64) {
        (self.offset, self.frames_read) = (offset, 0);
        self.hidden.clear();
    }

    #[inline]
    pub(super) fn event(&mut self, event: Event<'_>) {
        self.observer.observe(self.handle, self.from, self.stamp, event);
    }

    /// The frame in hand has been read up to this length, and the next is now meant.
    #[inline]
    pub(super) fn end_frame(&mut self, length: usize) {
        let frame = self.offset..self.offset + length as u64;
        (self.offset, self.frames_read) = (frame.end, self.frames_read + 1);
        self.hidden.clear();
        if self.context.frames {
            self.observer.framed(self.from, frame);
        }
    }

    /// Marks a credential within `frame`, for hex views and exports. It must precede the frame's events.
    pub fn hide(&mut self, frame: &[u8], credential: &[u8]) {
        let start = credential.first().and_then(|first| frame.element_offset(first));
        if let Some(start) = start.filter(|_| self.context.secrets == Secrets::Masked) {
            let end = start + credential.len();
            self.hidden.push(start..end);
            self.event(Event::Secret(self.offset + start as u64..self.offset + end as u64));
        }
    }

    /// Marks bytes of the stream that went by unread and may hold a credential.
    pub fn hide_unread(&mut self, offsets: Range<u64>) {
        if self.context.secrets == Secrets::Masked && !offsets.is_empty() {
            self.event(Event::Secret(offsets));
        }
    }

    /// `size` is that of the payload within `bytes`.
    #[inline]
    pub fn frame(&mut self, frame_type: FrameType, channel: Option<u16>, size: usize, bytes: &[u8]) {
        if self.context.frames {
            let parts = [bytes];
            let frame = Frame { frame_type, channel, size, wire: Wire::new(&parts).hiding(&self.hidden) };
            self.observer.observe(self.handle, self.from, self.stamp, Event::Frame(&frame));
        }
    }

    #[inline(always)]
    pub fn command(&mut self, command: Command<'_>) {
        let command = Command { wire: command.wire.hiding(&self.hidden), ..command };
        self.observer.command(self.handle, self.from, self.stamp, &command);
    }

    #[inline]
    pub fn message(&mut self, message: &Message<'_>) {
        self.observer.message(self.handle, self.from, self.stamp, message);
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
    #[cold]
    pub fn flaw(&mut self, Flaw { at, problem }: Flaw) {
        self.fault(match problem {
            Problem::Beyond(limit) => Fault::Limit(limit),
            _ => Fault::Malformed { offset: self.offset + at as u64, problem, file: None },
        });
    }
}
