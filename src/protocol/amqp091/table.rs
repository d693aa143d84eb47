//! Field tables and arrays, with the type letters that RabbitMQ uses.

use crate::model::{Field, Fields, Masks, Sensitive, Value, Visitor, WireType, names_credential};
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// A table or an array, without its length prefix.
#[derive(Clone, Copy)]
pub struct Container<'a> {
    entries: Cursor<'a>,
    named: bool,
    depth: usize,
}

/// An entry whose bytes are known to be there.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a [u8],
    letter: u8,
    pub data: Cursor<'a>,
    depth: usize,
}

impl<'a> Container<'a> {
    pub fn table(entries: Cursor<'a>) -> Self {
        Container {
            entries,
            named: true,
            depth: 0,
        }
    }

    /// Nothing at the end. After a flaw, the rest of this container is lost.
    fn next_entry(&mut self) -> Read<Option<Entry<'a>>> {
        let cursor = &mut self.entries;
        if cursor.is_empty() {
            return Ok(None);
        }
        let name_length = if self.named { cursor.u8()? } else { 0 };
        let (name, letter) = (cursor.take(name_length.into())?, cursor.u8()?);
        let size = match letter {
            b'S' | b'x' => cursor.u32()? as usize,
            b'F' | b'A' => cursor.deeper(self.depth).and_then(|_| cursor.u32())? as usize,
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' | b'U' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            _ => return Err(Flaw::expected("a known field type", cursor.position() - 1)),
        };
        Ok(Some(Entry {
            name,
            letter,
            data: cursor.within(size)?,
            depth: self.depth,
        }))
    }

    /// Checks every level, and shows `notice` the entries of this one.
    pub fn check(mut self, mut notice: impl FnMut(&Entry<'a>)) -> Read<()> {
        while let Some(entry) = self.next_entry()? {
            notice(&entry);
            if let Some(nested) = entry.container() {
                nested.check_quietly()?;
            }
        }
        Ok(())
    }

    pub fn check_quietly(self) -> Read<()> {
        self.check(|_| ())
    }

    /// Masks the values whose names mean a credential, and whatever follows a flaw.
    pub fn hide_credentials(self, masks: &mut Masks<'_>) {
        self.hide(masks, |entry| names_credential(entry.name));
    }

    fn hide(mut self, masks: &mut Masks<'_>, is_credential: fn(&Entry<'_>) -> bool) {
        loop {
            let before = self.entries;
            match self.next_entry() {
                Ok(None) => return,
                Ok(Some(entry)) => match entry.container() {
                    Some(nested) if is_credential(&entry) => nested.hide(masks, |_| true),
                    Some(nested) => nested.hide_credentials(masks),
                    None if is_credential(&entry) && entry.letter != b't' => {
                        masks.hide(Sensitive::Credential, entry.data.rest())
                    }
                    None => {}
                },
                Err(flaw) => {
                    // An unknown type letter stays, so that the saved table has the same flaw.
                    let is_letter = matches!(flaw.problem, Problem::Expected(_));
                    let readable = flaw.at - before.position() + usize::from(is_letter);
                    return masks.hide(Sensitive::Undecoded, &before.rest()[readable..]);
                }
            }
        }
    }

    /// The entries up to the first flaw.
    pub fn entries(mut self) -> impl Iterator<Item = Entry<'a>> {
        std::iter::from_fn(move || self.next_entry().ok()?).fuse()
    }

    pub fn find(self, name: &str) -> Option<Entry<'a>> {
        self.entries().find(|entry| entry.name == name.as_bytes())
    }

    pub fn text(self, name: &str) -> Option<&'a [u8]> {
        self.find(name)?.text()
    }
}

impl<'a> Entry<'a> {
    pub fn container(&self) -> Option<Container<'a>> {
        let nested = Container {
            entries: self.data,
            named: self.letter == b'F',
            depth: self.depth + 1,
        };
        matches!(self.letter, b'F' | b'A').then_some(nested)
    }

    pub fn text(&self) -> Option<&'a [u8]> {
        (self.letter == b'S').then(|| self.data.rest())
    }

    /// A small number that is not negative. A flag counts as 0 or 1.
    pub fn count(&self) -> Option<u32> {
        let digits = b"tbBsUuIilL"
            .contains(&self.letter)
            .then(|| self.data.rest())?;
        digits
            .iter()
            .fold(0u64, |number, &byte| number << 8 | u64::from(byte))
            .try_into()
            .ok()
    }

    fn show(mut self, wire: &[u8], visitor: &mut dyn Visitor) -> Read<()> {
        let (nested, decimal);
        let data = &mut self.data;
        let (value, wire_type) = match self.letter {
            b'S' => (Value::Text(data.rest()), WireType::String),
            b'x' => (Value::Bytes(data.rest()), WireType::Binary),
            b't' => ((data.u8()? != 0).into(), WireType::Boolean),
            b'b' => (data.i8()?.into(), WireType::Byte),
            b'B' => (data.u8()?.into(), WireType::UnsignedByte),
            b's' | b'U' => (data.i16()?.into(), WireType::Short),
            b'u' => (data.u16()?.into(), WireType::UnsignedShort),
            b'I' => (data.i32()?.into(), WireType::Int),
            b'i' => (data.u32()?.into(), WireType::UnsignedInt),
            b'l' | b'L' => (data.i64()?.into(), WireType::Long),
            b'f' => (data.f32()?.into(), WireType::Float),
            b'd' => (data.f64()?.into(), WireType::Double),
            b'T' => (data.u64()?.into(), WireType::Timestamp),
            b'D' => {
                decimal = format_decimal(data.u8()?.into(), data.i32()?);
                ((&decimal).into(), WireType::Decimal)
            }
            b'F' | b'A' => {
                nested = Container {
                    entries: *data,
                    named: self.letter == b'F',
                    depth: self.depth + 1,
                };
                if nested.named {
                    (Value::Map(&nested), WireType::Table)
                } else {
                    (Value::List(&nested), WireType::Array)
                }
            }
            _ => (Value::Null, WireType::Null),
        };
        visitor.field(Field::new(self.name, value).typed(wire_type).at(wire));
        Ok(())
    }
}

impl Fields for Container<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let mut rest = *self;
        let mut start = rest.entries.position();
        while let Ok(Some(entry)) = rest.next_entry() {
            entry.show(rest.entries.since(start), visitor).ok();
            start = rest.entries.position();
        }
    }
}

fn format_decimal(scale: usize, unscaled: i32) -> String {
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!(
        "{}{whole}{}{fraction}",
        if unscaled < 0 { "-" } else { "" },
        if scale > 0 { "." } else { "" }
    )
}
