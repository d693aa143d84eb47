//! Finds the masks within one encoded value, which may be cut off or malformed.

use std::ops::Range;

use super::composites::CompositeId;
use super::format_code::{self, NULL, VBIN8, WIDE};
use super::redaction::{self, Owner, Redaction};
use super::types::Constructor;
use crate::model::{Mask, Sensitive, WireType, names_credential};
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// Collects masks. Their positions are those of the cursor that is being read.
#[derive(Default)]
pub struct MaskFinder {
    pub found: Vec<Mask>,
    /// Whether to mask the values under the key `message` too. Azure's management bodies hold
    /// whole messages there as plain bytes, which are not searched for credentials.
    pub hides_embedded_messages: bool,
    /// This is set if the application's values are to get pseudonyms.
    pub redaction: Option<Redaction>,
    /// Where the bytes lie that [`hide_body`](Self::hide_body) has left for a body's pseudonym.
    pub body: Option<Range<usize>>,
}

/// What a value's containers impose on it.
#[derive(Clone, Copy)]
struct Surroundings {
    depth: usize,
    /// The position by which the value must end.
    end: usize,
    /// Whether its key, or the key of one of its containers, names a credential.
    is_credential: bool,
    owner: Owner,
}

impl MaskFinder {
    /// Masks the credentials and the malformed parts of the value that `constructor` starts, as
    /// far as the cursor holds it. The value must end by the position `end`.
    pub fn search<'a>(
        &mut self,
        constructor: Constructor<'a>,
        cursor: &mut Cursor<'a>,
        end: usize,
    ) -> Read<()> {
        let outermost = Surroundings {
            depth: 0,
            end,
            is_credential: false,
            owner: Owner::Protocol,
        };
        self.search_value(constructor, cursor, outermost)?;
        Ok(())
    }

    /// Returns as much of the value's data as the cursor holds.
    fn search_value<'a>(
        &mut self,
        constructor: Constructor<'a>,
        cursor: &mut Cursor<'a>,
        surroundings: Surroundings,
    ) -> Read<&'a [u8]> {
        let size = constructor.read_size(cursor)?;
        let start = cursor.position();
        let end = start + size;
        if end > surroundings.end {
            return Err(Flaw::expected("a value that fits", start - 1));
        }
        let data = cursor.within(size.min(cursor.rest().len()))?;
        let is_cut_off = data.rest().len() < size;

        if format_code::is_compound(constructor.code) {
            let inside = Surroundings {
                end,
                ..surroundings
            };
            match self.search_elements(constructor, data, inside) {
                // Any bytes after the last element belong to no value, and could hold anything.
                Ok(elements_end) => self.hide(Sensitive::Undecoded, elements_end..end),
                // The rest of the value is still to come.
                Err(flaw) if is_cut_off && matches!(flaw.problem, Problem::Short(_)) => {}
                // The flawed byte stays, so that the saved value has the same flaw.
                Err(flaw) => self.hide(Sensitive::Undecoded, flaw.at + 1..end),
            }
        } else if surroundings.is_credential && !constructor.is(WireType::Boolean) {
            self.hide(Sensitive::Credential, start..end);
        } else if surroundings.owner != Owner::Protocol {
            self.found.push(redaction::mask(
                surroundings.owner,
                constructor,
                data.rest(),
                start..end,
            ));
        }
        Ok(data.rest())
    }

    /// Searches the data of a list, a map or an array. Returns where its last element ends.
    fn search_elements(
        &mut self,
        compound: Constructor<'_>,
        mut data: Cursor<'_>,
        surroundings: Surroundings,
    ) -> Read<usize> {
        let end = surroundings.end;
        let depth = data.deeper(surroundings.depth)?;
        let count = format_code::read_size_or_count(compound.code, &mut data)?;
        let mut shared = None;
        if compound.is(WireType::Array) && data.position() < end {
            shared = Some(Constructor::read(&mut data, depth)?);
        }

        let mut follows_credential_key = false;
        let mut previous: &[u8] = &[];
        for index in 0..count {
            let is_key = compound.is(WireType::Map) && index % 2 == 0;
            let start = data.position();
            let element = Constructor::of_element(shared, &mut data, depth)?;
            let owner = match &self.redaction {
                Some(redaction) if !is_key => {
                    redaction.owner(compound, surroundings.owner, index, previous, data)
                }
                _ => Owner::Protocol,
            };
            let element_surroundings = Surroundings {
                owner,
                depth,
                end,
                is_credential: !is_key && (surroundings.is_credential || follows_credential_key),
            };
            let bytes = self.search_value(element, &mut data, element_surroundings)?;
            follows_credential_key = is_key && self.is_credential_key(bytes);
            previous = bytes;
            if data.position() == start {
                // The elements of this array take no bytes, however many it claims.
                break;
            }
        }
        // If the data is cut off, the last element takes up whatever is still to come.
        Ok(if data.is_empty() {
            end
        } else {
            data.position()
        })
    }

    fn is_credential_key(&self, key: &[u8]) -> bool {
        names_credential(key) || (self.hides_embedded_messages && key == b"message")
    }

    /// Masks a body section so that it still decodes, at the same size, and shows nothing of its
    /// structure. `cursor` is just after the constructor. Returns where the section ends.
    pub fn hide_body<'a>(
        &mut self,
        section: CompositeId,
        constructor: Constructor<'a>,
        mut cursor: Cursor<'a>,
        kind: Sensitive,
    ) -> Read<usize> {
        let code = constructor.code;
        let code_position = cursor.position() - 1;
        let value = constructor.without_data().strip_descriptor();
        if matches!(
            value.composite_id(),
            Some(CompositeId::Declare | CompositeId::Discharge)
        ) {
            // This is a command to the transaction coordinator, and not an application's message.
            let size = constructor.read_size(&mut cursor)?;
            return Ok(cursor.position() + size);
        }

        if section == CompositeId::AmqpValue && format_code::is_compound(code) {
            // The filler would not be a valid list, map or array, so the value becomes a binary.
            let binary = binary_as_wide_as(code);
            self.found
                .push(Mask::replacing(kind, code_position, &[binary]));
        } else if section == CompositeId::AmqpValue && format_code::has_no_data(code) {
            // The format code is the whole value, as it is for `true`, so the value becomes null.
            self.found
                .push(Mask::replacing(kind, code_position, &[NULL]));
        }

        let size = constructor.read_size(&mut cursor)?;
        let end = cursor.position() + size;
        let mut mask = Mask::new(kind, cursor.position()..end);
        if section == CompositeId::AmqpSequence {
            // A sequence has to remain a list.
            mask.prefix = filler_list_start(code, size).into();
        }
        if kind == Sensitive::Body {
            self.body = Some(mask.range.start + mask.prefix.len()..end);
        }
        self.found.push(mask);
        Ok(end)
    }

    fn hide(&mut self, kind: Sensitive, range: Range<usize>) {
        self.found.push(Mask::new(kind, range));
    }
}

/// The format code of the binary whose size has the same width as that of `code`.
fn binary_as_wide_as(code: u8) -> u8 {
    VBIN8 | (code & WIDE)
}

/// The first bytes of data that make a list of `size` bytes valid, whatever follows them. The list
/// holds one binary, or only nulls if it is too small for that.
fn filler_list_start(list_code: u8, size: usize) -> Vec<u8> {
    let width = if list_code & WIDE == 0 { 1 } else { 4 };
    let encode = |number: usize| (number as u32).to_be_bytes()[4 - width..].to_vec();
    // Before the binary's data come the list's count, a format code and the binary's size.
    let overhead = width + 1 + width;
    if size >= overhead {
        let binary_code = vec![binary_as_wide_as(list_code)];
        [encode(1), binary_code, encode(size - overhead)].concat()
    } else {
        let mut start = encode(size.saturating_sub(width));
        start.resize(size, NULL);
        start
    }
}
