//! Splits a message into its fields. That needs no schema.

use std::collections::BTreeMap;

use prost_reflect::prost::encoding::{WireType, decode_key, decode_varint};

use crate::content::limits::Budget;
use crate::util::cursor::{Cursor, Flaw, Read};

/// One value of a field, as the wire has it.
#[derive(Clone, Copy)]
pub enum Raw<'a> {
    Varint(u64),
    Fixed32(u32),
    Fixed64(u64),
    /// A string, bytes, a message, or packed numbers.
    Delimited(Cursor<'a>),
    /// The fields of a message that has tags around it instead of a length before it.
    Group(Cursor<'a>),
}

/// One appearance of a field in a message.
#[derive(Clone, Copy)]
pub struct Occurrence<'a> {
    /// The position of its tag.
    pub at: usize,
    pub raw: Raw<'a>,
}

/// The occurrences of each field, by its number.
pub type Fields<'a> = BTreeMap<u32, Vec<Occurrence<'a>>>;

/// Splits one message into its fields. If it was sent in several parts, it has the fields of them
/// all.
pub fn split<'a>(parts: &[Cursor<'a>], budget: &mut Budget) -> Read<Fields<'a>> {
    let mut fields = Fields::new();
    for mut input in parts.iter().copied() {
        while !input.is_empty() {
            budget.spend(0)?;
            let at = input.position();
            let (number, wire_type) = tag(&mut input)?;
            let raw = match wire_type {
                WireType::StartGroup => Raw::Group(group(&mut input, number, budget)?),
                _ => value(&mut input, wire_type)?,
            };
            fields
                .entry(number)
                .or_default()
                .push(Occurrence { at, raw });
        }
    }
    Ok(fields)
}

/// Reads a value of any wire type but a group's.
pub fn value<'a>(input: &mut Cursor<'a>, wire_type: WireType) -> Read<Raw<'a>> {
    Ok(match wire_type {
        WireType::Varint => Raw::Varint(varint(input)?),
        WireType::ThirtyTwoBit => Raw::Fixed32(u32::from_le_bytes(input.array()?)),
        WireType::SixtyFourBit => Raw::Fixed64(u64::from_le_bytes(input.array()?)),
        WireType::LengthDelimited => {
            let length = varint(input)?.try_into().unwrap_or(usize::MAX);
            Raw::Delimited(input.within(length)?)
        }
        WireType::StartGroup | WireType::EndGroup => {
            return Err(Flaw::expected("a value", input.position()));
        }
    })
}

/// Takes the fields of a group, and the tag that ends it.
fn group<'a>(input: &mut Cursor<'a>, number: u32, budget: &mut Budget) -> Read<Cursor<'a>> {
    let start = input.position();
    let mut inner_groups = 0usize;
    loop {
        budget.spend(0)?;
        let content = input.since(start);
        match tag(input)? {
            (_, WireType::StartGroup) => inner_groups += 1,
            (_, WireType::EndGroup) if inner_groups > 0 => inner_groups -= 1,
            (end, WireType::EndGroup) if end == number => return Ok(input.over(content)),
            (_, wire_type) => drop(value(input, wire_type)?),
        }
    }
}

fn tag(input: &mut Cursor<'_>) -> Read<(u32, WireType)> {
    read_with(input, "a field's tag", |rest| decode_key(rest).ok())
}

fn varint(input: &mut Cursor<'_>) -> Read<u64> {
    read_with(input, "a varint", |rest| decode_varint(rest).ok())
}

/// Moves the cursor past what one of prost's functions reads from a slice.
fn read_with<T>(
    input: &mut Cursor<'_>,
    expected: &'static str,
    read: impl FnOnce(&mut &[u8]) -> Option<T>,
) -> Read<T> {
    let mut rest = input.rest();
    let value = read(&mut rest).ok_or(Flaw::expected(expected, input.position()))?;
    input.take(input.rest().len() - rest.len())?;
    Ok(value)
}
