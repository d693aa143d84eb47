//! Emits the messages in a publish or a chunk.

use std::ops::Range;

use super::captured::Captured;
use super::chunk::Chunk;
use super::compression::Compression;
use super::entry::{Entries, Entry, Item};
use super::limits::UNPACKED;
use crate::content::Room;
use crate::model::{
    Body, Disclosure, Fault, FieldDefinition, Holds, Kind, Mask, Message, PublisherSearch, Put,
    Receipt, ReplyWanted, Route, Scope, Sensitive, Sharing, Visitor, definitions, lossy, pseudonym,
};
use crate::protocol::Emitter;
use crate::protocol::amqp10::MessageCodec;
use crate::util::cursor::Flaw;

/// The fields of a message's envelope.
pub const ENVELOPE: &[FieldDefinition] = definitions![
    address: Text, offset: Number, publishing_id: Number, compression: Text,
];
/// A filter value is the application's data, so it is shown among a publish's properties.
pub const FILTER_VALUE: FieldDefinition = FieldDefinition {
    name: "filter_value",
    holds: Holds::Text,
};

/// The publisher or the subscription to which the messages of one frame belong.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub stream: Option<&'a [u8]>,
    pub scope: Scope,
    /// The name of the subscription. It is `None` for a publisher.
    pub consumer: Option<&'a [u8]>,
}

/// What the entries around a message say about it.
#[derive(Clone, Copy, Default)]
struct Envelope<'a> {
    publishing_id: Option<u64>,
    filter_value: Option<&'a [u8]>,
    /// The compression of the sub-entry that holds the message, if it is in one.
    compression: Option<Compression>,
    /// Where in the frame the compressed data starts that holds the message.
    compressed_at: Option<usize>,
}

/// Reads the entries of one frame.
pub struct MessageReader<'a> {
    owner: Owner<'a>,
    codec: &'a MessageCodec,
    publisher_search: &'a mut PublisherSearch,
    /// How many more bytes the frame's sub-entries may decompress to.
    room: Room,
}

impl<'a> MessageReader<'a> {
    pub fn new(
        owner: Owner<'a>,
        codec: &'a MessageCodec,
        publisher_search: &'a mut PublisherSearch,
    ) -> Self {
        MessageReader {
            owner,
            codec,
            publisher_search,
            room: Room::new(&UNPACKED),
        }
    }

    /// Emits the messages of a frame. `chunk` is `None` for a publish.
    pub fn emit(&mut self, entries: Entries<'_, '_>, chunk: Option<&Chunk>, out: &mut Emitter<'_>) {
        let offsets =
            chunk.map(|chunk| offsets_from(chunk.first_offset, chunk.message_count().into()));
        self.emit_entries(entries, offsets, Envelope::default(), out);
    }

    /// Emits the messages in these entries. `offsets` are those of the messages that the header of
    /// the chunk or the sub-entry announces. In a publish's sub-entry, they serve only to count the
    /// messages. `outer` is what an enclosing sub-entry says about them.
    fn emit_entries(
        &mut self,
        entries: Entries<'_, '_>,
        offsets: Option<Range<u64>>,
        outer: Envelope<'_>,
        out: &mut Emitter<'_>,
    ) {
        let bytes = entries.bytes;
        let start = entries.rest.start;
        let mut offset = offsets.as_ref().map_or(0, |offsets| offsets.start);
        for item in entries {
            match item {
                Item::Entry(entry) => {
                    self.emit_entry(&entry, bytes, offset, outer, out);
                    offset = offset.saturating_add(entry.message_count());
                }
                Item::Lost {
                    messages_behind, ..
                } => {
                    out.unread();
                    if let Some(offsets) = &offsets {
                        offset = offsets.end.saturating_sub(messages_behind);
                    }
                }
                Item::Malformed(_, flaw) => {
                    outer.report(flaw, out);
                    out.unread();
                    return;
                }
            }
        }
        if offsets.is_some_and(|offsets| offsets.end != offset) {
            let expected = "as many messages as their chunk or sub-entry announces";
            outer.report(Flaw::expected(expected, start), out);
        }
    }

    fn emit_entry(
        &mut self,
        entry: &Entry<'_>,
        bytes: &Captured<'_>,
        offset: u64,
        outer: Envelope<'_>,
        out: &mut Emitter<'_>,
    ) {
        let mut envelope = Envelope {
            publishing_id: entry.publishing_id.or(outer.publishing_id),
            filter_value: entry
                .filter_value
                .map(|(_, value)| value)
                .or(outer.filter_value),
            ..outer
        };
        let data = bytes.part(entry.data.clone());
        let at = entry.data.start;
        let Some(batch) = entry.sub_entry else {
            if let Some(flaw) = self.emit_message(&data, offset, envelope, out) {
                envelope.report(
                    Flaw {
                        at: at + flaw.at,
                        ..flaw
                    },
                    out,
                );
            }
            return;
        };

        envelope.compression = Some(batch.compression);
        let offsets = Some(offsets_from(offset, batch.messages.into()));
        if batch.compression == Compression::NONE {
            let entries = Entries::of_sub_entry(bytes, entry.data.clone());
            self.emit_entries(entries, offsets, envelope, out);
            return;
        }
        // Data that is all filler could not be repacked when its capture was saved.
        if !data.is_whole() || Mask::is_filler(data.bytes) {
            out.unread();
            return;
        }
        match batch.compression.unpack(data.bytes, &mut self.room) {
            Ok(unpacked) => {
                envelope.compressed_at = Some(at);
                let messages = Captured::whole(&unpacked);
                let entries = Entries::of_sub_entry(&messages, 0..messages.length);
                self.emit_entries(entries, offsets, envelope, out);
            }
            Err(problem) => {
                out.flaw(Flaw { at, problem });
                out.unread();
            }
        }
    }

    /// Emits one message, and returns its first flaw.
    fn emit_message(
        &mut self,
        payload: &Body<'_>,
        offset: u64,
        envelope: Envelope<'_>,
        out: &mut Emitter<'_>,
    ) -> Option<Flaw> {
        let Owner {
            stream,
            scope,
            consumer,
        } = self.owner;
        let fields = |visitor: &mut dyn Visitor| {
            visitor.put_some("address", stream);
            visitor.put_some("offset", consumer.map(|_| offset));
            visitor.put_some("publishing_id", envelope.publishing_id);

            visitor.put_some("compression", envelope.compression.map(Compression::name));
        };
        let to_stream = Route {
            key: stream.unwrap_or_default(),
            exchange: None,
        };
        let kind = consumer.map_or(Kind::Publish, |_| Kind::Deliver);
        let seeks_publisher = kind == Kind::Publish && self.publisher_search.includes_next();

        self.codec
            .read(payload, seeks_publisher, out, |message, out| {
                let properties = |visitor: &mut dyn Visitor| {
                    message.properties.walk(visitor);
                    visitor.put_some(FILTER_VALUE.name, envelope.filter_value);
                };
                // A message that came through an exchange says so.
                let has_own_route = message.route.exchange.is_some();
                out.message(&Message {
                    kind,
                    envelope: &fields,
                    properties: &properties,
                    scope,
                    route: if has_own_route {
                        message.route
                    } else {
                        to_stream
                    },
                    consumer,
                    queue: consumer.and(stream),
                    sharing: Sharing::Stream,
                    receipt: envelope.publishing_id.map_or(Receipt::None, Receipt::Owed),
                    // A stream keeps its messages, and any reader may replay them. So what a
                    // delivered one says of earlier attempts, or of a reply, may be long past.
                    redelivered: false,
                    death: None,
                    reply_wanted: match kind {
                        Kind::Publish => ReplyWanted::Perhaps,
                        _ => ReplyWanted::No,
                    },
                    ..*message
                });
            })
    }
}

impl Envelope<'_> {
    /// Reports a flaw. One within compressed data has no position in the frame, so the data's start
    /// is named.
    fn report(&self, flaw: Flaw, out: &mut Emitter<'_>) {
        let at = self.compressed_at.unwrap_or(flaw.at);
        out.flaw(Flaw { at, ..flaw });
    }
}

fn offsets_from(first: u64, count: u64) -> Range<u64> {
    first..first.saturating_add(count)
}

/// Reports a whole chunk whose entries do not give its checksum.
pub fn verify_checksum(
    chunk: &Chunk,
    bytes: &Captured<'_>,
    stream: Option<&[u8]>,
    out: &mut Emitter<'_>,
) {
    if let Some(fault) = checksum_fault(chunk, bytes, stream, out.context.disclosure) {
        out.fault(fault);
    }
}

fn checksum_fault(
    chunk: &Chunk,
    bytes: &Captured<'_>,
    stream: Option<&[u8]>,
    disclosure: Disclosure,
) -> Option<Fault> {
    let data = bytes.part(chunk.data.clone());
    let computed = crc32fast::hash(data.bytes);
    if !data.is_whole() || computed == chunk.checksum {
        return None;
    }
    // A checksum would let a reader test guesses at the messages.
    let shown = |checksum: u32| {
        if disclosure.hides(Sensitive::Body) {
            pseudonym::integer(checksum.into()) as u32
        } else {
            checksum
        }
    };
    let of_stream = stream.map(|name| format!(" of \"{}\"", lossy(name)));
    let of_stream = of_stream.unwrap_or_default();
    Some(Fault::Checksum {
        place: format!("chunk at offset {}{of_stream}", chunk.first_offset),
        stated: shown(chunk.checksum),
        computed: shown(computed),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Bodies, Values};
    use crate::protocol::rabbitmq_stream::chunk::HEADER_SIZE;
    use crate::util::cursor::Cursor;

    #[test]
    fn hiding_bodies_replaces_the_checksums_in_a_fault() {
        const STATED: u32 = 0x1234_5678;
        let data = b"secret";
        let mut frame = vec![0; HEADER_SIZE];
        // The header needs only its magic number, its checksum and the length of its data.
        frame[0] = 0x50;
        frame[32..36].copy_from_slice(&STATED.to_be_bytes());
        frame[36..40].copy_from_slice(&(data.len() as u32).to_be_bytes());
        frame.extend(data);
        let chunk = Chunk::read(&mut Cursor::new(&frame)).unwrap();
        let bytes = Captured::whole(&frame);
        let checksums = |disclosure| match checksum_fault(&chunk, &bytes, None, disclosure) {
            Some(Fault::Checksum {
                stated, computed, ..
            }) => [stated, computed],
            other => panic!("expected a wrong checksum, but got {other:?}"),
        };

        let real = [STATED, crc32fast::hash(data)];
        let shown = Disclosure::default();
        assert_eq!(checksums(shown), real);
        let redacted = Disclosure {
            values: Values::Redacted,
            ..shown
        };
        let no_body = Disclosure {
            bodies: Bodies::SizeOnly,
            ..shown
        };
        for hidden in [redacted, no_body] {
            assert!(
                checksums(hidden)
                    .iter()
                    .all(|checksum| !real.contains(checksum))
            );
        }
    }
}
