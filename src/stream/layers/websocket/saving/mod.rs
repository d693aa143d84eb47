//! Clears WebSocket's bytes for `-w`, as far as the decoder has cleared the stream inside them.
//!
//! One side's HTTP heads, frame headers and payloads wait in a queue, in the order of the wire.
//! Nothing leaves it before the connection has turned out to be a broker's, and a payload only once
//! the decoder is past it. What overwrites a masked payload is masked with the frame's key, so that
//! it reads as filler again. A compressed message is written anew, by `rewrite`.

mod bits;
mod rewrite;
mod shortest;

use std::collections::VecDeque;
use std::ops::Range;

use self::rewrite::{Original, Rewriter, Rewritten};
use super::deflate::Parameters;
use super::frame::{Header, Key, keyed};
use super::limits::HELD_WHILE_UNKNOWN;
use super::reader::Payload;
use crate::model::{ClearedRanges, FlowLog, Mask, Sensitive, Side};
use crate::util::budget::{Budget, Share};

/// What overwrites a payload that was not read. Unlike [`Mask::FILL`], it is not valid deflate, so
/// no inflater takes it for data.
const BLANK: u8 = 0xff;

/// Decides how the bytes of one side are saved.
pub struct Saver {
    side: Side,
    /// Where the bytes on the wire are cleared.
    outer_log: FlowLog,
    /// Where the decoder clears the stream inside.
    inner_log: FlowLog,
    /// What the decoder has cleared of the stream inside.
    cleared: ClearedRanges,
    /// The queue of what has not been cleared yet, with where each part lies on the wire.
    parts: VecDeque<(Range<u64>, Part)>,
    /// The compressed messages whose first header is still among the parts.
    messages: VecDeque<Compressed>,
    /// What becomes of the compressed message whose payloads are now leaving the queue.
    leaving: Leaving,
    rewriter: Rewriter,
    /// The memory of the parts and the messages.
    memory: Share,
}

/// What a range of the wire holds.
enum Part {
    /// It is a head, a frame's header or the reason in a close frame.
    Kept(Vec<Mask>),
    /// It is payload that no decoder reads.
    Blank(Option<Key>),
    /// It is payload that lies at this offset in the stream inside.
    Plain(Option<Key>, u64),
    /// It is the first header of a compressed message.
    FirstHeader,
    /// It is payload of a compressed message.
    Deflated {
        key: Option<Key>,
        is_in_first_frame: bool,
    },
    /// It is a mark with no bytes. From here on, a reader of the saved file does not know what
    /// earlier messages held.
    WindowLost,
}

/// A compressed message that waits in the queue.
struct Compressed {
    original: Original,
    /// Where it starts in the stream inside.
    inner_offset: u64,
    ending: Option<Ending>,
}

/// How the reading of a compressed message has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Inflated,
    Unreadable,
}

/// How the payloads of a compressed message are saved.
enum Leaving {
    Unchanged,
    /// They are overwritten with [`BLANK`].
    Blanked,
    /// They are replaced by this message, of which this many bytes have been given out.
    Rewritten(Rewritten, usize),
}

impl Saver {
    pub fn new(side: Side, outer_log: FlowLog, inner_log: FlowLog, memory: &Budget) -> Self {
        Saver {
            side,
            outer_log,
            inner_log,
            cleared: ClearedRanges::default(),
            parts: VecDeque::new(),
            messages: VecDeque::new(),
            leaving: Leaving::Blanked,
            rewriter: Rewriter::default(),
            memory: memory.share(),
        }
    }

    pub fn set_parameters(&mut self, parameters: Parameters) {
        self.rewriter.parameters = parameters;
    }

    /// Returns the offset of the first byte that may yet be cleared.
    pub fn first_waiting(&self) -> Option<u64> {
        self.parts.front().map(|(range, _)| range.start)
    }

    /// Adds bytes that are saved as they are, apart from these masks.
    pub fn keep(&mut self, range: Range<u64>, masks: Vec<Mask>) {
        self.push(range, Part::Kept(masks));
    }

    /// Adds payload that no decoder reads, and that is therefore overwritten.
    pub fn blank(&mut self, payload: &Payload<'_>) {
        self.push(payload.range.clone(), Part::Blank(payload.key));
    }

    /// Adds payload that is not compressed, and lies at this offset in the stream inside.
    pub fn plain(&mut self, payload: &Payload<'_>, inner_offset: u64) {
        self.push(
            payload.range.clone(),
            Part::Plain(payload.key, inner_offset),
        );
    }

    /// Adds the first header of a compressed message, which starts at this offset in the stream
    /// inside.
    pub fn start_compressed(&mut self, header: Header, range: Range<u64>, inner_offset: u64) {
        if self.push(range, Part::FirstHeader) {
            self.messages.push_back(Compressed {
                original: Original::new(header),
                inner_offset,
                ending: None,
            });
        }
    }

    /// Adds payload of the current compressed message. `unmasked` are its bytes.
    pub fn deflated(&mut self, payload: &Payload<'_>, unmasked: &[u8]) {
        let part = Part::Deflated {
            key: payload.key,
            is_in_first_frame: payload.header.is_compressed,
        };
        self.push(payload.range.clone(), part);
        if let Some(original) = self.open_message(unmasked.len()) {
            original.deflated.extend_from_slice(unmasked);
        }
    }

    /// Adds bytes that the current compressed message has inflated to.
    pub fn inflated(&mut self, plain: &[u8]) {
        if let Some(original) = self.open_message(plain.len()) {
            original.plain.extend_from_slice(plain);
        }
    }

    /// Returns the compressed message that has not ended, if there is room for `more` bytes of it.
    fn open_message(&mut self, more: usize) -> Option<&mut Original> {
        self.messages.back().filter(|last| last.ending.is_none())?;
        self.reserve(more);
        self.messages.back_mut().map(|last| &mut last.original)
    }

    pub fn end_compressed(&mut self, ending: Ending) {
        if let Some(last) = self.messages.back_mut() {
            last.ending.get_or_insert(ending);
        }
    }

    /// Notes that the messages from here on cannot refer back to earlier ones in the saved file.
    pub fn forget_window(&mut self) {
        match self.parts.back() {
            Some((last, _)) => drop(self.push(last.end..last.end, Part::WindowLost)),
            None => self.rewriter.forget_window(),
        }
    }

    /// Says that the stream inside breaks off at this offset. A decoder clears all of a frame that
    /// is cut there, but the bytes that come next are not the rest of that frame.
    pub fn break_stream(&mut self, inner_offset: u64) {
        self.collect_clearances();
        self.cleared.truncate(inner_offset as i64);
    }

    /// Returns whether there was room for the part.
    fn push(&mut self, range: Range<u64>, part: Part) -> bool {
        let has_room = self.reserve(part.footprint());
        if has_room {
            self.parts.push_back((range, part));
        }
        has_room
    }

    /// Takes memory from the budget. If there is none, this drops all that waits, and returns
    /// false.
    fn reserve(&mut self, bytes: usize) -> bool {
        let has_room = self.memory.grow(bytes).is_ok();
        if !has_room {
            self.drop_all();
        }
        has_room
    }

    /// Gives up all that waits, so that it will be overwritten.
    fn drop_all(&mut self) {
        self.parts = VecDeque::new();
        self.messages = VecDeque::new();
        self.leaving = Leaving::Blanked;
        self.rewriter.forget_window();
        self.memory.shrink(self.memory.size());
    }

    /// Drops all that waits if that has become too much. It is called in place of
    /// [`clear_decided`](Self::clear_decided) while the protocol inside is not known.
    pub fn limit_waiting(&mut self) {
        if let Some((first, _)) = self.parts.front()
            && let Some((last, _)) = self.parts.back()
            && last.end - first.start > HELD_WHILE_UNKNOWN
        {
            self.drop_all();
        }
    }

    /// Clears all that still waits, once the decoder has ended.
    pub fn finish(&mut self) {
        self.end_compressed(Ending::Unreadable);
        self.clear_decided(u64::MAX);
    }

    /// Clears the parts whose masks are final, given that the decoder is past `inner_decided`.
    pub fn clear_decided(&mut self, inner_decided: u64) {
        self.collect_clearances();
        while self.is_front_decided(inner_decided)
            && let Some((range, part)) = self.parts.pop_front()
        {
            self.memory.shrink(part.footprint());
            let masks = self.masks_of(part, (range.end - range.start) as usize);
            self.outer_log.clear(self.side, range, masks);
        }
    }

    fn collect_clearances(&mut self) {
        for (range, masks) in self.inner_log.take_cleared(self.side) {
            self.cleared
                .add(range.start as i64..range.end as i64, masks);
        }
    }

    fn is_front_decided(&self, inner_decided: u64) -> bool {
        match self.parts.front() {
            Some((range, Part::Plain(_, offset))) => {
                offset + (range.end - range.start) <= inner_decided
            }
            Some((_, Part::FirstHeader)) => self.messages.front().is_some_and(|message| {
                let end = message.inner_offset + message.original.plain.len() as u64;
                message.ending.is_some() && end <= inner_decided
            }),
            front => front.is_some(),
        }
    }

    /// Returns the masks with which a part of this length is saved, as it leaves the queue.
    fn masks_of(&mut self, part: Part, length: usize) -> Vec<Mask> {
        let writing = |kind, bytes: &[u8], key| vec![Mask::replacing(kind, 0, &keyed(bytes, key))];
        match (part, &mut self.leaving) {
            (Part::Kept(masks), _) => masks,
            (Part::Plain(key, offset), _) => {
                let masks = self.take_inner_masks(offset, length).into_iter();
                masks.map(|mask| under_key(mask, key)).collect()
            }
            (Part::FirstHeader, _) => self.start_leaving(),
            (Part::Deflated { .. }, Leaving::Unchanged) => Vec::new(),
            (Part::Blank(key), _) | (Part::Deflated { key, .. }, Leaving::Blanked) => {
                writing(Sensitive::Undecoded, &vec![BLANK; length], key)
            }
            (
                Part::Deflated {
                    key,
                    is_in_first_frame,
                },
                Leaving::Rewritten(new, given),
            ) => {
                let has_lost_key = is_in_first_frame && new.first_header.is_some();
                let bytes = &new.payload[*given..*given + length];
                let masks = writing(new.hides, bytes, key.filter(|_| !has_lost_key));
                *given += length;
                if *given == new.payload.len() {
                    self.leaving = Leaving::Blanked;
                }
                masks
            }
            (Part::WindowLost, _) => {
                self.rewriter.forget_window();
                Vec::new()
            }
        }
    }

    /// Returns the masks for these bytes of the stream inside, and forgets all before their end.
    fn take_inner_masks(&mut self, offset: u64, length: usize) -> Vec<Mask> {
        let range = offset as i64..offset as i64 + length as i64;
        let masks = self.cleared.masks(&range);
        self.cleared.forget_before(range.end);
        masks
    }

    /// Decides what becomes of the next compressed message. Returns the masks of its first header.
    fn start_leaving(&mut self) -> Vec<Mask> {
        self.leaving = Leaving::Blanked;
        let Some(Compressed {
            original,
            inner_offset,
            ending,
        }) = self.messages.pop_front()
        else {
            return Vec::new();
        };
        self.memory
            .shrink(original.plain.len() + original.deflated.len());
        let masks = self.take_inner_masks(inner_offset, original.plain.len());
        if ending != Some(Ending::Inflated) {
            return Vec::new();
        }
        let Some(new) = self.rewriter.rewrite(original, &masks) else {
            self.leaving = Leaving::Unchanged;
            return Vec::new();
        };
        let header = new.first_header.iter();
        let masks = header
            .map(|header| Mask::replacing(new.hides, 0, header))
            .collect();
        self.leaving = Leaving::Rewritten(new, 0);
        masks
    }
}

impl Part {
    /// Returns about how much memory it takes, without the bytes of a message.
    fn footprint(&self) -> usize {
        let extra = match self {
            Part::Kept(masks) => size_of_val(&masks[..]),
            Part::FirstHeader => size_of::<Compressed>(),
            _ => 0,
        };
        size_of::<(Range<u64>, Part)>() + extra
    }
}

/// Returns a mask that writes what `mask` does, masked with the key of the payload that it lies in.
fn under_key(mask: Mask, key: Option<Key>) -> Mask {
    let Some(key) = key else { return mask };
    let start = mask.range.start;
    let mut filler = vec![0; mask.range.len()];
    if let Some(own) = mask.within(mask.range.clone()) {
        own.apply(&mut filler);
    }
    key.after(start as u64).apply(&mut filler);
    Mask::replacing(mask.kind, start, &filler)
}
