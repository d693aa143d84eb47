//! Walks the entries of a publish, a chunk or a sub-entry, also across holes.
//!
//! An entry is one message, or a *sub-entry*: a batch of messages that may be compressed together.

use std::ops::Range;

use super::arguments::{Arguments, read_text};
use super::captured::Captured;
use super::chunk::ENTRY_SIZE_WIDTH;
use super::compression::Compression;
use super::frame::Head;
use super::methods::Key;
use crate::protocol::amqp10::starts_with_section;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// An entry whose first byte has this bit set is a sub-entry.
const SUB_ENTRY_BIT: u8 = 0x80;

/// What the entries lie in, which decides how each of them starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    /// Each entry has a publishing id.
    Publish,
    /// Version 2 of publish: each entry has a publishing id and a filter value.
    FilteredPublish,
    /// Each entry has only its size in front, or the header of a sub-entry.
    Chunk,
    /// Each entry is one message.
    SubEntry,
}

impl Container {
    pub fn of_publish(head: Head) -> Container {
        match head.version {
            1 => Container::Publish,
            _ => Container::FilteredPublish,
        }
    }

    fn has_publishing_ids(self) -> bool {
        matches!(self, Container::Publish | Container::FilteredPublish)
    }
}

/// The header of one entry, and where its data lies.
pub struct Entry<'a> {
    pub publishing_id: Option<u64>,
    /// The filter value, and where it starts.
    pub filter_value: Option<(usize, &'a [u8])>,
    pub sub_entry: Option<SubEntry>,
    /// Where the message, or the data of the sub-entry, lies.
    pub data: Range<usize>,
}

/// What the header of a sub-entry says about its batch of messages.
#[derive(Clone, Copy)]
pub struct SubEntry {
    pub compression: Compression,
    pub messages: u16,
}

impl<'a> Entry<'a> {
    /// Reads all of an entry but its data. `bytes` start at the position `at`.
    pub fn read(container: Container, bytes: &'a [u8], at: usize) -> Read<Self> {
        let mut cursor = Cursor::new(bytes);
        let mut publishing_id = None;
        if container.has_publishing_ids() {
            publishing_id = Some(cursor.u64()?);
        }
        let mut filter_value = None;
        if container == Container::FilteredPublish {
            let value = read_text(&mut cursor)?;
            filter_value = value.map(|value| (at + cursor.position() - value.len(), value));
        }

        let mut sub_entry = None;
        if let Some(&kind @ SUB_ENTRY_BIT..) = cursor.rest().first() {
            if container == Container::SubEntry {
                return Err(cursor.flaw(Problem::Expected("a message within a sub-entry")));
            }
            cursor.u8()?;
            sub_entry = Some(SubEntry {
                compression: Compression((kind & !SUB_ENTRY_BIT) >> 4),
                messages: cursor.u16()?,
            });
            let _size_when_decompressed = cursor.u32()?;
        }
        let size = cursor.u32()? as usize;
        let start = at + cursor.position();
        Ok(Entry {
            publishing_id,
            filter_value,
            sub_entry,
            data: start..start.saturating_add(size),
        })
    }

    pub fn message_count(&self) -> u64 {
        self.sub_entry.map_or(1, |batch| batch.messages.into())
    }

    /// Returns whether `data`, which follows the entry's header, starts as such an entry's does.
    pub fn looks_real(&self, data: &[u8]) -> bool {
        match self.sub_entry {
            None => starts_with_section(data),
            Some(batch) if batch.compression == Compression::NONE => data
                .get(ENTRY_SIZE_WIDTH..)
                .is_some_and(starts_with_section),
            Some(batch) => batch.compression.has_its_magic(data),
        }
    }
}

/// What a walk through the entries finds next.
pub enum Item<'a> {
    Entry(Entry<'a>),
    /// A hole has hidden where the entries in this range start. The entries behind it hold this
    /// many messages.
    Lost {
        range: Range<usize>,
        messages_behind: u64,
    },
    /// No entry starts this range, which reaches to the end.
    Malformed(Range<usize>, Flaw),
}

/// An iterator over the entries of a frame or a sub-entry.
pub struct Entries<'c, 'a> {
    pub bytes: &'c Captured<'a>,
    container: Container,
    /// The part that has yet to be walked.
    pub rest: Range<usize>,
}

impl<'c, 'a> Entries<'c, 'a> {
    /// Returns the entries of a frame, or `None` if its command carries no messages.
    pub fn of_frame(
        head: Head,
        arguments: &Arguments<'_>,
        bytes: &'c Captured<'a>,
    ) -> Option<Self> {
        let (container, rest) = match (arguments.method.key, &arguments.chunk) {
            (Key::Publish, _) => (Container::of_publish(head), arguments.end..head.length),
            (_, Some(chunk)) if chunk.holds_messages() => (Container::Chunk, chunk.data.clone()),
            _ => return None,
        };
        Some(Entries {
            bytes,
            container,
            rest,
        })
    }

    /// Returns the messages in the uncompressed data of a sub-entry.
    pub fn of_sub_entry(bytes: &'c Captured<'a>, data: Range<usize>) -> Self {
        Entries {
            bytes,
            container: Container::SubEntry,
            rest: data,
        }
    }

    /// Looks behind the last hole for entries that lead exactly to the end. Returns where they
    /// start and how many messages they hold. The entries must reach the end, because their offsets
    /// can only be counted back from there.
    fn find_last_run(&self) -> Option<(usize, u64)> {
        let end = self.rest.end;
        let tail = self.bytes.after_last_hole(self.rest.clone());
        let from = |position: usize| &tail[tail.len() - (end - position)..];
        // This keeps the search linear, even among runs that fail only at their end.
        let mut steps_left = 2 * tail.len();
        // In a publish, any eight bytes can pass for an id, so it takes two that rise.
        let fewest_entries = if self.container.has_publishing_ids() {
            2
        } else {
            1
        };

        for start in end - tail.len()..end {
            let mut position = start;
            let mut previous_id = None;
            let mut entries = 0;
            let mut messages = 0;
            while let Ok(entry) = Entry::read(self.container, from(position), position)
                && entry.data.end <= end
                && entry.looks_real(from(entry.data.start))
                && (previous_id.is_none() || previous_id < entry.publishing_id)
            {
                steps_left = steps_left.checked_sub(1)?;
                position = entry.data.end;
                previous_id = entry.publishing_id;
                entries += 1;
                messages += entry.message_count();
            }
            if position == end && entries >= fewest_entries {
                return Some((start, messages));
            }
        }
        None
    }
}

impl<'a> Iterator for Entries<'_, 'a> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        let Range { start, end } = self.rest;
        if start >= end {
            return None;
        }
        let bytes = self.bytes.before_first_hole(start..end);
        match Entry::read(self.container, bytes, start) {
            Ok(entry) if entry.data.end <= end => {
                self.rest.start = entry.data.end;
                Some(Item::Entry(entry))
            }
            Err(flaw) if matches!(flaw.problem, Problem::Short(_)) && bytes.len() < end - start => {
                let (found, messages_behind) = self.find_last_run().unwrap_or((end, 0));
                self.rest.start = found;
                Some(Item::Lost {
                    range: start..found,
                    messages_behind,
                })
            }
            _ => {
                self.rest.start = end;
                let flaw = Flaw::expected("an entry that fits in its frame or sub-entry", start);
                Some(Item::Malformed(start..end, flaw))
            }
        }
    }
}
