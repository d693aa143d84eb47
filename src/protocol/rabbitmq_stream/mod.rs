//! RabbitMQ's stream protocol.
//!
//! A stream is a log. Publishers append entries to it, and each subscription reads it in chunks,
//! from an offset of its own choice. The messages are in AMQP 1.0's format.
//!
//! This file splits a connection's bytes into frames. `arguments` reads each by its layout in
//! `methods`, `conversation` says what it changes, and `messages` emits the entries that it
//! carries.

mod advice;
mod arguments;
mod captured;
mod chunk;
mod compression;
mod conversation;
mod descriptor;
mod entry;
mod frame;
mod limits;
mod masks;
mod messages;
mod methods;
mod response_code;
mod search;

pub use descriptor::DESCRIPTOR;

use self::arguments::Arguments;
use self::captured::Captured;
use self::conversation::Conversation;
use self::entry::Entries;
use self::frame::{HEAD_SIZE, Head, SIZE_WIDTH};
use self::messages::MessageReader;
use self::methods::Key;
use super::amqp10::MessageCodec;
use super::{Damaged, Decoder, Emitter, Search, Step};
use crate::model::{
    Command, FieldDefinition, FrameType, Masks, PublisherSearch, Purpose, Put, Scope, Side, Turn,
    Visitor, Wire, definitions,
};
use crate::util::cursor::{Flaw, Problem};

/// How a command from a later release of the protocol is shown.
const UNKNOWN_METHOD: &str = "unknown";
const UNKNOWN_ARGUMENTS: &[FieldDefinition] = definitions![key: Number, version: Number];

/// The decoder of one connection.
#[derive(Default)]
struct RabbitMqStream {
    conversation: Conversation,
    codec: MessageCodec,
    publisher_search: PublisherSearch,
}

impl RabbitMqStream {
    /// Reports a frame, its command and its messages, as far as the capture holds them.
    fn decode(&mut self, head: Head, bytes: &Captured<'_>, out: &mut Emitter<'_>) {
        let Some(method) = head.method() else {
            emit_unknown(head, bytes, out);
            self.conversation.note_unread_command(out);
            return;
        };
        // A frame with a hole is of use only if its messages can be found.
        let arguments = Arguments::read(method, bytes.start, head.length);
        let arguments = match arguments {
            Ok(arguments) if bytes.is_whole() || method.carries_messages() => arguments,
            _ => {
                emit_frame(head, bytes, out, |masks| masks::hide_unread(head, masks));
                if let (Err(flaw), true) = (arguments, bytes.is_whole()) {
                    out.flaw(flaw);
                }
                self.conversation.note_unread_command(out);
                return;
            }
        };

        let from = out.from;
        emit_frame(head, bytes, out, |masks| {
            masks::hide_in_frame(head, &arguments, bytes, &self.codec, masks);
            if from == Side::Client {
                masks::hide_close_reason(&arguments, masks);
            }
        });
        self.conversation.note_frame(out.from);
        if method.key == Key::Heartbeat {
            out.heartbeat();
            return;
        }
        self.conversation.emit_command(&arguments, bytes.start, out);

        let owner = self.conversation.owner(&arguments);
        if let Some(chunk) = &arguments.chunk {
            messages::verify_checksum(chunk, bytes, owner.stream, out);
        }
        if let Some(entries) = Entries::of_frame(head, &arguments, bytes) {
            let mut reader = MessageReader::new(owner, &self.codec, &mut self.publisher_search);
            reader.emit(entries, arguments.chunk.as_ref(), out);
        }
    }
}

impl Decoder for RabbitMqStream {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let Some(head) = bytes.first_chunk() else {
            return Step::AtLeast(HEAD_SIZE);
        };
        let Some(head) = Head::read(head) else {
            return Step::Broken(Flaw::expected("a frame's size, key and version", 0));
        };
        let carries_messages = [Key::Publish as u16, Key::Deliver as u16].contains(&head.key);
        if head.length > limits::COMMAND.max && !carries_messages {
            let problem = Problem::Beyond(&limits::COMMAND);
            return Step::Broken(Flaw { at: 0, problem });
        }
        let Some(frame) = bytes.get(..head.length) else {
            return Step::Needs(head.length);
        };
        self.decode(head, &Captured::whole(frame), out);
        Step::Took(head.length)
    }

    fn resume(&self, from: Side, bytes: &[u8]) -> Search {
        search::find_next_frame(from, bytes)
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) {
        match frame.start.first_chunk().and_then(Head::read) {
            Some(head) => self.decode(head, &Captured::damaged(frame), out),
            // A limit on memory has left no room even for the frame's head.
            None => self.conversation.note_unread_command(out),
        }
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        // A frame's length is unknown only until its head is whole.
        out.clear_unmasked(start);
    }

    fn lost(&mut self, _missing: u64, out: &mut Emitter<'_>) -> u64 {
        self.conversation.note_loss(out);
        0
    }

    fn unseen(&mut self, from: Side) {
        self.conversation.note_unseen(from);
    }
}

/// Reports a whole frame. A damaged one is not reported, but its bytes may still be shown and
/// saved, except for those that `hide` masks.
fn emit_frame(
    head: Head,
    bytes: &Captured<'_>,
    out: &mut Emitter<'_>,
    hide: impl FnOnce(&mut Masks<'_>),
) {
    if !bytes.is_whole() {
        out.clear(bytes.start, head.length, hide);
        return;
    }
    let frame_type = if head.key == Key::Heartbeat as u16 {
        FrameType::HEARTBEAT
    } else {
        FrameType::COMMAND
    };
    out.frame(
        frame_type,
        None,
        head.length - SIZE_WIDTH,
        bytes.start,
        hide,
    );
}

/// Reports a command whose key or version we do not know, and masks all but its head.
fn emit_unknown(head: Head, bytes: &Captured<'_>, out: &mut Emitter<'_>) {
    emit_frame(head, bytes, out, |masks| masks::hide_unread(head, masks));
    out.command(Command {
        method: UNKNOWN_METHOD,
        args: &|visitor: &mut dyn Visitor| {
            visitor.put("key", head.key);
            visitor.put("version", head.version);
        },
        channel: None,
        scope: Scope::default(),
        purpose: Purpose::Control,
        turn: Turn::OneWay,
        effects: &[],
        wire: Wire::new(&[bytes.start]),
    });
}
