//! Finds the credentials, bodies and unreadable bytes in a frame, so that they can be masked.
//!
//! A checksum would let a reader test guesses at what is masked, so a chunk gets that of its masked
//! entries. A checksum that was wrong stays wrong, so that a saved capture shows the same faults.

use std::ops::Range;

use super::arguments::Arguments;
use super::captured::Captured;
use super::chunk::Chunk;
use super::compression::{Compression, repack};
use super::entry::{Entries, Item};
use super::frame::{HEAD_SIZE, Head};
use super::limits::UNPACKED;
use super::methods::{Arg, Key, Type};
use crate::content::Room;
use crate::model::pseudonym::{self, Scalar};
use crate::model::{Bodies, Disclosure, Mask, Masks, Sensitive, Values, names_credential};
use crate::protocol::amqp10::MessageCodec;
use crate::protocol::error_text;
use crate::protocol::sasl::Login;

/// Returns whether a subscription's property is one of the values by which it filters.
pub fn names_filter(name: &[u8]) -> bool {
    name.starts_with(b"filter.")
}

/// Masks a frame whose arguments could not be read.
pub fn hide_unread(head: Head, masks: &mut Masks<'_>) {
    masks.hide_range(Sensitive::Undecoded, HEAD_SIZE..head.length);
}

/// Redacts the reason that a client gives for closing.
pub fn hide_close_reason(arguments: &Arguments<'_>, masks: &mut Masks<'_>) {
    let reason = arguments.text(Arg::Reason).unwrap_or_default();
    masks.replace_value(reason, error_text::redacted);
}

/// Masks a frame whose arguments have been read, with the messages that follow them.
pub fn hide_in_frame(
    head: Head,
    arguments: &Arguments<'_>,
    bytes: &Captured<'_>,
    codec: &MessageCodec,
    masks: &mut Masks<'_>,
) {
    hide_in_arguments(head, arguments, masks);

    let mut entry_masks = Masks::new(bytes.start, masks.disclosure);
    let mut understood_end = arguments.end;
    if let Some(entries) = Entries::of_frame(head, arguments, bytes) {
        understood_end = entries.rest.end;
        let room = Room::new(&UNPACKED);
        EntryMasker { codec, room }.hide(entries, &mut entry_masks);
    }
    entry_masks.hide_range(Sensitive::Undecoded, understood_end..head.length);

    let entry_masks = entry_masks.into_list();
    if let Some(chunk) = &arguments.chunk
        && let Some(checksum) = new_checksum(chunk, bytes, &entry_masks)
    {
        masks.add(checksum);
    }
    entry_masks.into_iter().for_each(|mask| masks.add(mask));
}

/// Masks the credentials and the filter values among a command's arguments.
fn hide_in_arguments(head: Head, arguments: &Arguments<'_>, masks: &mut Masks<'_>) {
    if arguments.method.key == Key::SaslAuthenticate {
        let mechanism = arguments.text(Arg::Mechanism).unwrap_or_default();
        let data = arguments
            .text(Arg::SaslData)
            .or(arguments.text(Arg::Challenge));
        let login = Login::of(mechanism, data.unwrap_or_default());
        if arguments.end == head.length {
            masks.hide(Sensitive::Credential, login.credential);
        } else {
            // One of the lengths is wrong, so the credential may be anywhere.
            masks.hide_range(Sensitive::Credential, HEAD_SIZE..head.length);
        }
    }
    let maps = arguments
        .all()
        .filter(|(_, map)| map.value_type == Type::Map(&Type::Text));
    for (name, value) in maps.flat_map(|(_, map)| map.elements()) {
        let value = value.content().unwrap_or_default();
        if names_credential(name) {
            masks.hide(Sensitive::Credential, value);
        } else if names_filter(name) {
            masks.hide_value(Scalar::Text, value);
        }
    }
}

/// Returns the mask that gives a chunk the checksum of its masked entries, if any of them is
/// masked.
fn new_checksum(chunk: &Chunk, bytes: &Captured<'_>, entry_masks: &[Mask]) -> Option<Mask> {
    let kind = entry_masks.first()?.kind;
    let data = bytes.before_first_hole(chunk.data.clone());
    let mut masked = data.to_vec();
    for mask in entry_masks
        .iter()
        .filter_map(|mask| mask.within(chunk.data.clone()))
    {
        mask.apply(&mut masked);
    }
    // Flipping one bit keeps a wrong checksum wrong.
    let was_wrong = crc32fast::hash(data) != chunk.checksum;
    let checksum = crc32fast::hash(&masked) ^ u32::from(was_wrong);
    Some(Mask::replacing(
        kind,
        chunk.checksum_position(),
        &checksum.to_be_bytes(),
    ))
}

/// Masks the entries of one frame.
struct EntryMasker<'a> {
    codec: &'a MessageCodec,
    /// How many more bytes the frame's sub-entries may decompress to.
    room: Room,
}

impl EntryMasker<'_> {
    fn hide(&mut self, entries: Entries<'_, '_>, masks: &mut Masks<'_>) {
        let bytes = entries.bytes;
        for item in entries {
            let entry = match item {
                Item::Entry(entry) => entry,
                Item::Lost { range, .. } | Item::Malformed(range, _) => {
                    masks.hide_range(Sensitive::Undecoded, range);
                    continue;
                }
            };
            if let Some((at, value)) = entry.filter_value
                && masks.disclosure.redacts()
            {
                masks.add(Mask::replacing(
                    Sensitive::Value,
                    at,
                    &pseudonym::text(value),
                ));
            }
            match entry.sub_entry.map(|batch| batch.compression) {
                None => self
                    .codec
                    .hide(&bytes.part(entry.data.clone()), entry.data.start, masks),
                Some(Compression::NONE) => {
                    self.hide(Entries::of_sub_entry(bytes, entry.data), masks)
                }
                Some(compression) => self.hide_compressed(compression, bytes, entry.data, masks),
            }
        }
    }

    /// Replaces all the data of a compressed sub-entry, if anything in it has to be masked.
    fn hide_compressed(
        &mut self,
        compression: Compression,
        bytes: &Captured<'_>,
        range: Range<usize>,
        masks: &mut Masks<'_>,
    ) {
        let data = Some(bytes.part(range.clone())).filter(|data| data.is_whole());
        let unpacked = data.and_then(|data| compression.unpack(data.bytes, &mut self.room).ok());
        let Some(mut unpacked) = unpacked else {
            masks.hide_range(Sensitive::Undecoded, range);
            return;
        };

        let inside = self.mask_messages(&mut unpacked, masks.disclosure);
        let Some(first) = inside.first() else {
            return;
        };
        let mut repacked = repack(&unpacked, range.len());
        if repacked.is_none() && masks.disclosure.redacts() {
            self.remove_pseudonyms(&mut unpacked, &inside, masks.disclosure);
            repacked = repack(&unpacked, range.len());
        }
        masks.add(Mask {
            range,
            kind: first.kind,
            prefix: repacked.unwrap_or_default().into(),
        });
    }

    /// Masks the decompressed data of a sub-entry in place, and returns the masks.
    fn mask_messages(&mut self, data: &mut [u8], disclosure: Disclosure) -> Vec<Mask> {
        let mut masks = Masks::new(data, disclosure);
        let messages = Captured::whole(data);
        self.hide(Entries::of_sub_entry(&messages, 0..data.len()), &mut masks);
        let masks = masks.into_list();
        for mask in &masks {
            mask.apply(data);
        }
        masks
    }

    /// Replaces the pseudonyms in masked data with filler. Pseudonyms are random, so they can
    /// compress worse than the values did, while filler takes almost no room.
    fn remove_pseudonyms(&mut self, data: &mut [u8], applied: &[Mask], disclosure: Disclosure) {
        for mask in applied {
            // A single byte may be the code of a type.
            if mask.kind == Sensitive::Value && mask.range.len() > 1 {
                Mask::new(mask.kind, mask.range.clone()).apply(data);
            }
        }
        let without_bodies = Disclosure {
            bodies: Bodies::SizeOnly,
            values: Values::Shown,
            ..disclosure
        };
        self.mask_messages(data, without_bodies);
    }
}
