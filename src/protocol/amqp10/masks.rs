//! Finds the credentials, bodies and unreadable bytes in a message's payload, so that they can be
//! masked.
//!
//! A frame is shown and saved before the rest of its message has arrived. So unlike the decoder,
//! this reads values that are cut off. That is enough, because a name always comes before the
//! value that it names.

use std::ops::Range;

use super::checker::Checker;
use super::composites::CompositeId;
use super::link::Link;
use super::management_node;
use super::redaction::Redaction;
use super::sections::{BATCH_FORMAT, STANDARD_FORMAT};
use super::types::Constructor;
use super::value_masks::MaskFinder;
use crate::limits;
use crate::model::pseudonym::BodyPseudonym;
use crate::model::{Disclosure, Mask, Masks, Sensitive};
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// Follows one message's sections through its transfers, to mask them. All of its positions count
/// from the start of the payload.
pub struct PayloadScan {
    /// How many bytes of the payload have been sent so far, whether or not they were captured.
    length_so_far: usize,
    /// The start of the first section whose masks are not all known yet.
    section_start: usize,
    /// The bytes of that section so far. They are read again with the next transfer.
    section_bytes: Vec<u8>,
    /// How many transfers those bytes came in.
    section_frames: usize,
    /// The masks of earlier sections that reach into later transfers.
    carried_masks: Vec<Mask>,
    /// Whether the sections cannot be followed any further, so that all the rest is masked.
    has_given_up: bool,
    /// What the body is masked as. It is `None` for RabbitMQ's management bodies, which are only
    /// arguments, like those of a declaration.
    body_kind: Option<Sensitive>,
    /// Whether this is a management request or response. Its body is then searched for keys that
    /// name credentials.
    is_management: bool,
    /// What the bytes that form no section are masked as. In a sender's own format they are a body.
    unread_kind: Sensitive,
    /// In a batch, where the current message ends. It is `None` for any other format.
    batched_message_end: Option<usize>,
    /// How `--redact` treats the values. It is `None` where all of them are the protocol's own.
    redaction: Option<Redaction>,
    /// Under `--redact`, the body sections that have not ended, each with its pseudonym.
    bodies: Vec<(Range<usize>, BodyPseudonym)>,
}

impl PayloadScan {
    /// Starts the scan of a delivery with this `message-format`.
    pub fn new(format: u32, link: &Link) -> Self {
        let content_kind = if management_node::takes_tokens(link.client_target()) {
            Sensitive::Credential
        } else {
            Sensitive::Body
        };
        let has_sections =
            matches!(format, STANDARD_FORMAT | BATCH_FORMAT) || link.is_control_link();
        PayloadScan {
            length_so_far: 0,
            section_start: 0,
            section_bytes: Vec::new(),
            section_frames: 0,
            carried_masks: Vec::new(),
            has_given_up: false,
            body_kind: (link.address() != Some(management_node::RABBITMQ_NODE))
                .then_some(content_kind),
            is_management: link.is_control_link(),
            unread_kind: if has_sections {
                Sensitive::Undecoded
            } else {
                content_kind
            },
            batched_message_end: (format == BATCH_FORMAT).then_some(0),
            redaction: Redaction::on_link(link),
            bodies: Vec::new(),
        }
    }

    /// Masks the next part of the payload, which lies at `in_frame` in its frame. `captured` is
    /// that part up to its first hole.
    pub fn hide(&mut self, captured: &[u8], in_frame: Range<usize>, masks: &mut Masks<'_>) {
        let part = self.length_so_far..self.length_so_far + in_frame.len();
        let captured_end = part.start + captured.len();
        let mut found = std::mem::take(&mut self.carried_masks);

        // Skip what belongs to a body section, whose mask is known from its size alone.
        if !self.has_given_up && self.section_start < captured_end {
            let skipped = self.section_start.saturating_sub(part.start);
            self.read_sections(&captured[skipped..], masks.disclosure, &mut found);
        }

        // Give up if a section that has yet to be read has a hole, or spans too many transfers.
        let is_section_pending = !self.has_given_up && self.section_start < part.end;
        let has_hole = captured_end < part.end;
        if is_section_pending && (has_hole || self.section_frames > limits::SECTION_FRAMES) {
            let unread_start = self.section_start.max(captured_end);
            self.give_up(unread_start, Sensitive::Undecoded, &mut found);
        }

        for mask in found.iter().filter_map(|mask| mask.within(part.clone())) {
            masks.add(mask.shifted(in_frame.start));
        }
        self.sign_bodies(captured, in_frame.start, masks);
        self.bodies
            .retain(|(body, _)| body.end > part.end && !has_hole);

        // Carry over the masks that reach beyond this part. Those of an unfinished section need
        // not be kept, because they are found again with the next transfer.
        found.retain(|mask| {
            mask.range.end > part.end
                && (self.has_given_up || mask.range.start < self.section_start)
        });
        self.carried_masks = found;
        self.length_so_far = part.end;
    }

    /// Feeds `captured`, the next bytes of the payload, to the pseudonyms of the bodies that they
    /// belong to, and masks them with their part of each pseudonym. They start at `frame_offset` in
    /// their frame.
    fn sign_bodies(&mut self, captured: &[u8], frame_offset: usize, masks: &mut Masks<'_>) {
        for (body, pseudonym) in &mut self.bodies {
            let index_of = |at: usize| at.saturating_sub(self.length_so_far).min(captured.len());
            let (start, end) = (index_of(body.start), index_of(body.end));
            masks.sign_body(pseudonym, &captured[start..end], frame_offset + end);
        }
    }

    /// Begins the pseudonym of a body in the current section, unless that section is being read
    /// again.
    fn begin_body(&mut self, in_section: Range<usize>) {
        let body = self.section_start + in_section.start..self.section_start + in_section.end;
        let is_known = self.bodies.last().is_some_and(|(last, _)| *last == body);
        if !is_known && !body.is_empty() && body.start >= self.length_so_far {
            let pseudonym = BodyPseudonym::new(body.len() as u64);
            self.bodies.push((body, pseudonym));
        }
    }

    /// Stops following the sections, and masks everything from `start` on.
    fn give_up(&mut self, start: usize, kind: Sensitive, found: &mut Vec<Mask>) {
        found.push(Mask::new(kind, start..usize::MAX));
        self.has_given_up = true;
        self.section_bytes = Vec::new();
    }

    /// Reads the unfinished section and those behind it as far as `new_bytes` go, and adds their
    /// masks to `found`.
    fn read_sections(&mut self, new_bytes: &[u8], disclosure: Disclosure, found: &mut Vec<Mask>) {
        let joined;
        let mut bytes = if self.section_bytes.is_empty() {
            new_bytes
        } else {
            joined = [&self.section_bytes, new_bytes].concat();
            &joined
        };
        while !bytes.is_empty() {
            let mut finder = MaskFinder {
                redaction: self.redaction.filter(|_| disclosure.redacts()),
                ..MaskFinder::default()
            };
            let length = self.read_section(bytes, &mut finder);
            if let Some(body) = finder.body.filter(|_| disclosure.redacts()) {
                self.begin_body(body);
            }
            for mask in finder.found {
                found.push(mask.shifted(self.section_start));
            }
            match length {
                Ok(length) => {
                    self.section_start += length;
                    self.section_frames = 0;
                    // A body section may end in a later transfer.
                    bytes = bytes.get(length..).unwrap_or_default();
                }
                Err(flaw) if matches!(flaw.problem, Problem::Short(_)) => break,
                Err(_) => {
                    self.give_up(self.section_start, self.unread_kind, found);
                    return;
                }
            }
        }
        self.section_bytes = bytes.into();
        self.section_frames += 1;
    }

    /// Finds the masks of the section that starts `bytes`. Returns how far on the next section
    /// starts once all those masks are known, and a `Problem::Short` if more bytes are needed.
    fn read_section(&mut self, bytes: &[u8], finder: &mut MaskFinder) -> Read<usize> {
        let mut cursor = Cursor::new(bytes);
        let constructor = Constructor::read(&mut cursor, 0)?;
        let Some(id) = constructor.composite_id().filter(|id| id.is_section()) else {
            return Err(Flaw::expected("a message section", 0));
        };

        // A batch's data section holds the sections of a message, so the scan goes on inside it.
        let is_between_messages = self
            .batched_message_end
            .is_some_and(|end| end <= self.section_start);
        if id == CompositeId::Data && is_between_messages {
            let size = constructor.read_size(&mut cursor)?;
            self.batched_message_end = Some(self.section_start + cursor.position() + size);
            return Ok(cursor.position());
        }

        // Most bodies are masked as a whole. A management body is searched like a map of headers.
        if id.is_body_section() {
            let is_token = self.body_kind == Some(Sensitive::Credential);
            if id != CompositeId::AmqpValue || !self.is_management || is_token {
                let kind = self.body_kind.unwrap_or(Sensitive::Body);
                return finder.hide_body(id, constructor, cursor, kind);
            }
            if let Some(kind) = self.body_kind {
                finder.hide_body(id, constructor, cursor, kind)?;
            }
            finder.hides_embedded_messages = true;
        }

        // The search reads a section that is cut off. The checker succeeds only once it is whole.
        let mut search_cursor = cursor;
        finder.search(constructor, &mut search_cursor, usize::MAX)?;
        let section = Checker::default().read_value(constructor, &mut cursor)?;
        if management_node::announces_token(id, section) {
            self.body_kind = Some(Sensitive::Credential);
        }
        self.is_management |= management_node::looks_like_management(id, section);
        Ok(cursor.position())
    }
}
