//! Turns one side's frames into the stream that they carry.
//!
//! The payloads of all messages form one stream. Where a message ends means nothing to the
//! protocols inside: a message can hold several of their frames, or one byte.

use std::ops::Range;

use super::deflate::{Failure, Inflater, Parameters, TAIL};
use super::frame::{Header, Opcode, keyed};
use super::reader::{Payload, Reader};
use super::saving::{Ending, Saver};
use crate::model::{Fault, Gap, Side, Stamp, StreamEvent, Uninflatable};
use crate::stream::layers::Inner;
use crate::util::budget::Budget;

/// The payloads of one segment are passed on together, unless they inflate to more than this.
const BATCH: usize = 64 * 1024;
/// A compressed message that is really empty takes no more bytes than this.
const LONGEST_EMPTY_MESSAGE: u64 = 2;

/// The state of what one side sends.
pub struct Direction {
    pub reader: Reader,
    /// It is set while packets are being saved.
    pub saver: Option<Saver>,
    pub compression: Compression,
    /// Why the latest message could not be inflated, until the layer has taken note.
    pub failure: Option<Fault>,
    message: Message,
    inflater: Inflater,
    /// Why the inflater's window may lack earlier bytes that a message refers to.
    window_flaw: Option<Uninflatable>,
    /// The offset of the next byte in the stream inside.
    inner_offset: u64,
}

/// Whether the side compresses messages.
#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    NotSeen,
    Used,
    /// The connection has been given up as unreadable, so nothing is inflated any more.
    Abandoned,
}

/// How the payloads of the current message are to be read.
#[derive(Clone, Copy, PartialEq)]
enum Message {
    /// No message has begun, or its first frame is not in the capture.
    Unknown,
    Plain,
    /// This many of its compressed bytes have come.
    Compressed(u64),
    Unreadable,
}

/// Collects the bytes that one event of the outer stream yields, and passes them to the stream
/// inside.
pub struct Outlet<'a> {
    pub inner: &'a mut dyn Inner,
    from: Side,
    stamp: Stamp,
    batch: Vec<u8>,
}

impl<'a> Outlet<'a> {
    pub fn new(inner: &'a mut dyn Inner, from: Side, stamp: Stamp) -> Self {
        Outlet {
            inner,
            from,
            stamp,
            batch: Vec::new(),
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        self.batch.extend_from_slice(bytes);
        if self.batch.len() >= BATCH {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            let bytes = StreamEvent::Bytes(&self.batch);
            self.inner.receive(self.from, self.stamp, bytes);
            self.batch.clear();
        }
    }

    /// Passes on an event that follows the bytes so far.
    pub fn send(&mut self, event: StreamEvent<'_>) {
        self.flush();
        self.inner.receive(self.from, self.stamp, event);
    }
}

impl Direction {
    pub fn new(reader: Reader, saver: Option<Saver>, memory: &Budget) -> Self {
        Direction {
            reader,
            saver,
            compression: Compression::NotSeen,
            failure: None,
            message: Message::Unknown,
            inflater: Inflater::new(memory.share()),
            window_flaw: Some(Uninflatable::LateStart),
            inner_offset: 0,
        }
    }

    /// Says that the side's very first frame starts at this offset.
    pub fn start_at(&mut self, offset: u64) {
        self.reader = Reader::at_start(offset);
        self.window_flaw = None;
    }

    pub fn agree_on_compression(&mut self, parameters: Parameters) {
        self.compression = Compression::Used;
        self.save(|saver| saver.set_parameters(parameters));
    }

    /// Calls `note` with the saver, if packets are being saved.
    pub fn save(&mut self, note: impl FnOnce(&mut Saver)) {
        if let Some(saver) = &mut self.saver {
            note(saver);
        }
    }

    /// Takes a frame's header, which lies at `range` in the outer stream.
    pub fn header(&mut self, header: Header, range: Range<u64>, out: &mut Outlet<'_>) {
        match (header.opcode, self.message) {
            (Opcode::Text | Opcode::Binary, _) if !header.is_compressed => {
                self.message = Message::Plain;
            }
            (Opcode::Text | Opcode::Binary, _) if self.compression == Compression::Abandoned => {
                self.message = Message::Unreadable;
                out.send(StreamEvent::Unseen);
            }
            (Opcode::Text | Opcode::Binary, _) => {
                if self.reader.is_sure() {
                    self.compression = Compression::Used;
                }
                self.message = Message::Compressed(0);
                self.inflater.start_message();
                let inner_offset = self.inner_offset;
                self.save(|saver| saver.start_compressed(header, range, inner_offset));
                return;
            }
            // Only a message's first frame says whether it is compressed.
            (Opcode::Continuation, Message::Unknown) => {
                self.message = match self.compression {
                    Compression::NotSeen => Message::Plain,
                    Compression::Used | Compression::Abandoned => Message::Unreadable,
                };
            }
            _ => {}
        }
        self.save(|saver| saver.keep(range, Vec::new()));
    }

    /// Takes some or all of a frame's payload, and passes on the bytes of the message in it.
    pub fn payload(&mut self, payload: &Payload<'_>, out: &mut Outlet<'_>) {
        if payload.header.opcode == Opcode::Close && self.reader.is_sure() {
            self.save(|saver| saver.keep(payload.range.clone(), Vec::new()));
            return;
        }
        if payload.header.opcode.is_control() {
            self.save(|saver| saver.blank(payload));
            return;
        }

        let ends_message = payload.ends_frame && payload.header.is_final;
        match self.message {
            Message::Plain => {
                let inner_offset = self.inner_offset;
                self.save(|saver| saver.plain(payload, inner_offset));
                self.inner_offset += payload.bytes.len() as u64;
                out.write(&keyed(payload.bytes, payload.key));
            }
            Message::Compressed(earlier) => {
                let length = earlier + payload.bytes.len() as u64;
                self.message = Message::Compressed(length);
                let deflated = keyed(payload.bytes, payload.key);
                self.save(|saver| saver.deflated(payload, &deflated));
                match self.inflate(&deflated, ends_message, out) {
                    Ok(()) if ends_message => self.end_compressed(length, out),
                    Ok(()) => {}
                    Err(failure) => self.fail(failure, out),
                }
            }
            Message::Unknown | Message::Unreadable => self.save(|saver| saver.blank(payload)),
        }
        if ends_message {
            self.message = Message::Unknown;
        }
    }

    fn inflate(
        &mut self,
        deflated: &[u8],
        ends_message: bool,
        out: &mut Outlet<'_>,
    ) -> Result<(), Failure> {
        let mut on_output = |plain: &[u8]| {
            if let Some(saver) = &mut self.saver {
                saver.inflated(plain);
            }
            self.inner_offset += plain.len() as u64;
            out.write(plain);
        };
        self.inflater.feed(deflated, &mut on_output)?;
        if ends_message {
            self.inflater.feed(&TAIL, &mut on_output)?;
        }
        Ok(())
    }

    /// Ends a message that has been inflated from `length` bytes.
    fn end_compressed(&mut self, length: u64, out: &mut Outlet<'_>) {
        self.save(|saver| saver.end_compressed(Ending::Inflated));
        if !self.inflater.has_window() {
            self.save(Saver::forget_window);
        }
        // This is how `-w` marks a message that it had to leave out.
        if self.inflater.inflated == 0 && length > LONGEST_EMPTY_MESSAGE {
            self.failure = Some(Fault::Uninflatable(Uninflatable::LeftOut));
            self.break_stream(None, out);
        }
    }

    /// Gives up the current message, because it cannot be inflated.
    fn fail(&mut self, failure: Failure, out: &mut Outlet<'_>) {
        let flaw = self.window_flaw.unwrap_or(Uninflatable::Invalid);
        let fault = match failure {
            Failure::Data => Fault::Uninflatable(flaw),
            Failure::Limit(limit) => Fault::Limit(limit),
        };
        // Unless the side is known to compress, this is no fault to report: a search may have found
        // a false header that happens to have the flag for compression.
        if self.compression == Compression::Used {
            self.failure = Some(fault);
        }
        if let Failure::Limit(_) = failure {
            self.window_flaw.get_or_insert(Uninflatable::Loss);
        }
        self.give_up_message(Message::Unreadable);
        self.break_stream(None, out);
    }

    /// Takes note that the capture lacks the side's next bytes.
    pub fn gap(&mut self, gap: Gap, out: &mut Outlet<'_>) {
        match self.reader.gap(gap.bytes) {
            None => self.lose_frames(Some(gap), out),
            Some(header) if header.opcode.is_control() => self.break_stream(Some(gap), out),
            Some(_) if self.message == Message::Plain => {
                self.inner_offset += gap.bytes;
                out.send(StreamEvent::Gap(gap));
            }
            Some(_) => {
                self.window_flaw.get_or_insert(Uninflatable::Loss);
                self.give_up_message(Message::Unreadable);
                self.break_stream(Some(gap), out);
            }
        }
    }

    /// Notes that whole frames may have gone by unread, in this gap or behind a broken header.
    pub fn lose_frames(&mut self, gap: Option<Gap>, out: &mut Outlet<'_>) {
        self.window_flaw.get_or_insert(Uninflatable::Loss);
        self.give_up_message(Message::Unknown);
        self.break_stream(gap, out);
    }

    /// Stops inflating the current message, and reads what is left of it as `rest`. The window is
    /// dropped, because it no longer matches the sender's.
    fn give_up_message(&mut self, rest: Message) {
        self.message = rest;
        self.inflater.forget_window();
        self.save(|saver| saver.end_compressed(Ending::Unreadable));
        self.save(Saver::forget_window);
    }

    /// Tells the stream inside that it lacks an unknown number of bytes.
    fn break_stream(&mut self, gap: Option<Gap>, out: &mut Outlet<'_>) {
        out.flush();
        out.inner.lose_place(out.from, out.stamp, gap);
        let inner_offset = self.inner_offset;
        self.save(|saver| saver.break_stream(inner_offset));
        self.inner_offset += gap.map_or(0, |gap| gap.bytes);
    }
}
