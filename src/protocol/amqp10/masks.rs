//! Where credentials, bodies and unreadable bytes lie in a performative and in a message's payload.
//!
//! A frame is shown and saved before the rest of its message has come. So unlike the decoder, this reads
//! values that are cut off. That is enough, because a name always comes before the value that it names.

use std::ops::Range;

use super::composites::Id;
use super::frame::{HEAD, Head};
use super::link::Link;
use super::management;
use super::message::BATCH_FORMAT;
use super::performative::Performative;
use super::types::{Checker, Constructor, Item, quantity};
use crate::limits;
use crate::model::{Mask, Masks, Sensitive, WireType, names_credential};
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// Masks all of a frame but a transfer's payload.
pub fn performative(performative: &Performative<'_>, masks: &mut Masks<'_>) {
    let head = performative.head;
    let end = performative.payload.position();
    let mut search = Search::default();
    let mut body = head.body_in(performative.frame);
    let read = Constructor::read(&mut body, 0)
        .and_then(|list| search.value(list, &mut body, end, Place::OUTERMOST));
    search.found.into_iter().for_each(|mask| masks.add(mask));
    masks.hide_range(
        Sensitive::Undecoded,
        HEAD..if read.is_ok() { head.body } else { end },
    );
    if performative.id != Id::Transfer {
        masks.hide_range(Sensitive::Undecoded, end..head.length);
    }
}

/// Masks a frame whose performative cannot be read, except for the descriptor that names it.
pub fn unreadable(head: Head, start: &[u8], masks: &mut Masks<'_>) {
    let mut body = head.body_in(start);
    masks.hide_range(Sensitive::Undecoded, HEAD..head.body);
    let is_named = Constructor::read(&mut body, 0).is_ok_and(|it| it.outline().id().is_some());
    masks.hide_range(
        Sensitive::Undecoded,
        if is_named { body.position() } else { head.body }..head.length,
    );
}

/// Follows one message's sections through its transfers. Its offsets count from the start of the payload.
pub struct PayloadScan {
    /// How much of the payload has passed, captured or not.
    passed: usize,
    /// Where the first section starts that has not been read to the end of its masks.
    section: usize,
    /// The bytes from there on that have passed.
    unfinished: Vec<u8>,
    /// How many transfers those bytes came in.
    frames: usize,
    /// The masks of earlier sections that reach into later transfers.
    carried: Vec<Mask>,
    /// The sections cannot be followed any further.
    is_lost: bool,
    /// What the body is. RabbitMQ's management bodies are only arguments, like those of a declaration.
    body: Option<Sensitive>,
    /// The body is that of a management request or response, in which names can mean credentials.
    is_management: bool,
    /// What bytes are that form no section. In a format other than the standard one, they are the body.
    formless: Sensitive,
    /// In a batch, where the message in hand ends.
    batched_end: Option<usize>,
}

impl PayloadScan {
    pub fn new(format: u32, link: &Link) -> Self {
        let content = if management::takes_tokens(link.target()) {
            Sensitive::Credential
        } else {
            Sensitive::Body
        };
        PayloadScan {
            passed: 0,
            section: 0,
            unfinished: Vec::new(),
            frames: 0,
            carried: Vec::new(),
            is_lost: false,
            body: Some(content).filter(|_| link.address() != Some(management::RABBITMQ_NODE)),
            is_management: link.is_for_the_broker(),
            formless: if matches!(format, 0 | BATCH_FORMAT) || link.is_for_the_broker() {
                Sensitive::Undecoded
            } else {
                content
            },
            batched_end: (format == BATCH_FORMAT).then_some(0),
        }
    }

    /// Masks the next part of the payload, which lies at `place` in its frame. `start` is that part up to its first hole.
    pub fn hide(&mut self, start: &[u8], place: Range<usize>, masks: &mut Masks<'_>) {
        let part = self.passed..self.passed + place.len();
        let captured_end = part.start + start.len();
        let mut found = std::mem::take(&mut self.carried);
        if !self.is_lost && self.section < captured_end {
            self.read_sections(
                &start[self.section.saturating_sub(part.start)..],
                &mut found,
            );
        }
        if !self.is_lost
            && self.section < part.end
            && (captured_end < part.end || self.frames > limits::SECTION_FRAMES)
        {
            self.lose(
                self.section.max(captured_end),
                Sensitive::Undecoded,
                &mut found,
            );
        }
        for mask in found.iter().filter_map(|mask| mask.within(part.clone())) {
            masks.add(mask.shifted(place.start));
        }
        // The masks of an unfinished section are found again with the next transfer.
        found.retain(|mask| {
            mask.range.end > part.end && (self.is_lost || mask.range.start < self.section)
        });
        self.carried = found;
        self.passed = part.end;
    }

    fn lose(&mut self, from: usize, kind: Sensitive, found: &mut Vec<Mask>) {
        found.push(Mask::new(kind, from..usize::MAX));
        self.is_lost = true;
        self.unfinished = Vec::new();
    }

    fn read_sections(&mut self, new: &[u8], found: &mut Vec<Mask>) {
        let joined = (!self.unfinished.is_empty()).then(|| [&self.unfinished, new].concat());
        let mut bytes = joined.as_deref().unwrap_or(new);
        while !bytes.is_empty() {
            let mut search = Search::default();
            let length = self.read_section(bytes, &mut search);
            found.extend(
                search
                    .found
                    .into_iter()
                    .map(|mask| mask.shifted(self.section)),
            );
            match length {
                Ok(length) => {
                    self.section += length;
                    self.frames = 0;
                    bytes = bytes.get(length..).unwrap_or_default();
                }
                Err(Flaw {
                    problem: Problem::Short(_),
                    ..
                }) => break,
                Err(_) => return self.lose(self.section, self.formless, found),
            }
        }
        self.unfinished = bytes.into();
        self.frames += 1;
    }

    /// Returns the length of the section that starts `bytes`, once all its masks are known.
    fn read_section(&mut self, bytes: &[u8], search: &mut Search) -> Read<usize> {
        let mut cursor = Cursor::new(bytes);
        let constructor = Constructor::read(&mut cursor, 0)?;
        let id = constructor.outline().id().filter(|id| *id >= Id::Header);
        match id.ok_or(Flaw::expected("a message section", 0))? {
            Id::Data if self.batched_end.is_some_and(|end| end <= self.section) => {
                let size = constructor.size(&mut cursor)?;
                self.batched_end = Some(self.section + cursor.position() + size);
                Ok(cursor.position())
            }
            Id::AmqpValue if self.is_management && self.body != Some(Sensitive::Credential) => {
                let mut whole = cursor;
                self.body
                    .map(|kind| search.body(Id::AmqpValue, constructor, cursor, kind))
                    .transpose()?;
                search.hides_messages = true;
                search.value(constructor, &mut cursor, usize::MAX, Place::OUTERMOST)?;
                Checker::default()
                    .item(constructor, &mut whole)
                    .map(|_| whole.position())
            }
            id if id.is_body() => search.body(
                id,
                constructor,
                cursor,
                self.body.unwrap_or(Sensitive::Body),
            ),
            id => {
                let mut whole = cursor;
                search.value(constructor, &mut cursor, usize::MAX, Place::OUTERMOST)?;
                let section = Checker::default().item(constructor, &mut whole)?;
                if management::announces_token(id, section) {
                    self.body = Some(Sensitive::Credential);
                }
                self.is_management |= management::shows_in(id, section);
                Ok(whole.position())
            }
        }
    }
}

/// Where a value stands among those around it.
#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    is_credential: bool,
}

impl Place {
    const OUTERMOST: Place = Place {
        depth: 0,
        is_credential: false,
    };
}

/// The masks found so far, by the positions of the cursor that is being read.
#[derive(Default)]
struct Search {
    found: Vec<Mask>,
    /// Azure's management bodies hold whole messages as plain bytes, which are not searched and so are hidden.
    hides_messages: bool,
}

impl Search {
    /// Reads as much of a value as the cursor holds, and gives that data. The value must end by `limit`.
    fn value<'a>(
        &mut self,
        constructor: Constructor<'a>,
        cursor: &mut Cursor<'a>,
        limit: usize,
        place: Place,
    ) -> Read<&'a [u8]> {
        let size = constructor.size(cursor)?;
        let range = cursor.position()..cursor.position() + size;
        if range.end > limit {
            return Err(Flaw::expected("a value that fits", range.start - 1));
        }
        let data = cursor.within(size.min(cursor.rest().len()))?;
        let outline = constructor.outline();
        if outline.is_compound() {
            match self.elements(outline, data, range.end, place) {
                Ok(end) => self
                    .found
                    .push(Mask::new(Sensitive::Undecoded, end..range.end)),
                Err(Flaw {
                    problem: Problem::Short(_),
                    ..
                }) if data.rest().len() < size => {}
                Err(flaw) => self
                    .found
                    .push(Mask::new(Sensitive::Undecoded, flaw.at + 1..range.end)),
            }
        } else if place.is_credential && !outline.is(WireType::Boolean) {
            self.found.push(Mask::new(Sensitive::Credential, range));
        }
        Ok(data.rest())
    }

    /// Returns the position after the last element.
    fn elements(
        &mut self,
        outer: Item<'_>,
        mut data: Cursor<'_>,
        end: usize,
        place: Place,
    ) -> Read<usize> {
        let depth = data.deeper(place.depth)?;
        let count = quantity(outer.code, &mut data)?;
        let is_array = outer.is(WireType::Array) && data.position() < end;
        let shared = is_array
            .then(|| Constructor::read(&mut data, depth))
            .transpose()?;
        let mut follows_credential_name = false;
        for index in 0..count {
            let is_key = outer.is(WireType::Map) && index % 2 == 0;
            let start = data.position();
            let element = shared.map_or_else(|| Constructor::read(&mut data, depth), Ok)?;
            let is_credential = !is_key && (place.is_credential || follows_credential_name);
            let bytes = self.value(
                element,
                &mut data,
                end,
                Place {
                    depth,
                    is_credential,
                },
            )?;
            follows_credential_name =
                is_key && (names_credential(bytes) || self.hides_messages && bytes == b"message");
            if data.position() == start {
                // The elements of this array take no bytes, however many it claims.
                break;
            }
        }
        Ok(if data.is_empty() {
            end
        } else {
            data.position()
        })
    }

    /// Masks a body section so that it still decodes, at the same size, and shows nothing of its structure.
    fn body<'a>(
        &mut self,
        id: Id,
        constructor: Constructor<'a>,
        mut cursor: Cursor<'a>,
        kind: Sensitive,
    ) -> Read<usize> {
        const NULL: u8 = 0x40;
        const BINARY: u8 = 0xa0;
        const WIDE: u8 = 0x10;
        let outline = constructor.outline();
        let code_position = cursor.position() - 1;
        let value = outline.described().map_or(outline, |(_, value)| value);
        if matches!(value.id(), Some(Id::Declare | Id::Discharge)) {
            // This is a command to the transaction coordinator, and no application's message.
            return Ok(constructor.size(&mut cursor)? + cursor.position());
        }
        if id == Id::AmqpValue && outline.is_compound() {
            self.found.push(Mask::replacing(
                kind,
                code_position,
                &[BINARY | outline.code & WIDE],
            ));
        } else if id == Id::AmqpValue && outline.code >> 4 == NULL >> 4 {
            // The type code is the whole value, as for `true`.
            self.found
                .push(Mask::replacing(kind, code_position, &[NULL]));
        }
        let size = constructor.size(&mut cursor)?;
        let range = cursor.position()..cursor.position() + size;
        let prefix = if id == Id::AmqpSequence {
            list_of_size(size, outline.code & WIDE != 0)
        } else {
            Vec::new()
        };
        self.found.push(Mask {
            range: range.clone(),
            kind,
            prefix: prefix.into(),
        });
        Ok(range.end)
    }
}

/// How the data of a list of `size` bytes starts, if it holds one binary or, where that does not fit, nulls.
fn list_of_size(size: usize, is_wide: bool) -> Vec<u8> {
    let (width, binary) = if is_wide { (4, 0xb0) } else { (1, 0xa0) };
    let number = |number: usize| (number as u32).to_be_bytes()[4 - width..].to_vec();
    match size.checked_sub(2 * width + 1) {
        Some(length) => [number(1), vec![binary], number(length)].concat(),
        None => {
            let nulls = size.saturating_sub(width);
            [number(nulls), vec![0x40; nulls]]
                .concat()
                .into_iter()
                .take(size)
                .collect()
        }
    }
}
