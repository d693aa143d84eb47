//! Field tables and arrays, with the type letters that RabbitMQ uses.

use crate::model::pseudonym::Scalar;
use crate::model::{Field, Fields, Masks, Sensitive, Value, Visitor, WireType, names_credential};
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// The size of the length that comes before the entries of a table or an array.
pub const TABLE_PREFIX_SIZE: usize = 4;

// The type letters that are tested outside the two full lists in `next_entry` and `show`.
const TABLE: u8 = b'F';
const ARRAY: u8 = b'A';
const STRING: u8 = b'S';
const BOOLEAN: u8 = b't';

/// A table or an array, without its length prefix.
#[derive(Clone, Copy)]
pub struct Container<'a> {
    entries: Cursor<'a>,
    /// The entries of a table have names, and those of an array do not.
    is_table: bool,
    /// How many containers lie around this one.
    depth: usize,
}

/// An entry of a table or an array. All of its bytes are known to be there.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The name is empty in an array.
    pub name: &'a [u8],
    type_letter: u8,
    /// The value, without any length prefix.
    data: Cursor<'a>,
    /// The depth of the container that holds the entry.
    depth: usize,
}

impl<'a> Container<'a> {
    /// A table that lies in no other container.
    pub fn table(entries: Cursor<'a>) -> Self {
        Container {
            entries,
            is_table: true,
            depth: 0,
        }
    }

    /// Reads the next entry, or returns `None` at the end. After an error, the rest of this
    /// container cannot be read.
    #[inline(always)]
    fn next_entry(&mut self) -> Read<Option<Entry<'a>>> {
        let cursor = &mut self.entries;
        if cursor.is_empty() {
            return Ok(None);
        }
        let name_length = if self.is_table { cursor.u8()? } else { 0 };
        let name = cursor.take(name_length.into())?;
        let type_letter = cursor.u8()?;
        let size = match type_letter {
            STRING | b'x' => cursor.u32()? as usize,
            TABLE | ARRAY => {
                cursor.deeper(self.depth)?;
                cursor.u32()? as usize
            }
            b'V' => 0,
            BOOLEAN | b'b' | b'B' => 1,
            b's' | b'u' | b'U' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            _ => return Err(Flaw::expected("a known field type", cursor.position() - 1)),
        };
        Ok(Some(Entry {
            name,
            type_letter,
            data: cursor.within(size)?,
            depth: self.depth,
        }))
    }

    /// Checks the container and everything that is nested in it.
    pub fn check(self) -> Read<()> {
        self.check_with(|_| ())
    }

    /// Like [`check`](Self::check), but also calls `visit` with each entry of the outermost level.
    #[inline(always)]
    pub fn check_with(mut self, mut visit: impl FnMut(&Entry<'a>)) -> Read<()> {
        while let Some(entry) = self.next_entry()? {
            visit(&entry);
            if let Some(nested) = entry.container() {
                nested.check()?;
            }
        }
        Ok(())
    }

    /// Masks the values whose names mean a credential, and whatever follows a flaw.
    pub fn hide_credentials(self, masks: &mut Masks<'_>) {
        self.hide(masks, |entry| names_credential(entry.name));
    }

    fn hide(mut self, masks: &mut Masks<'_>, is_credential: fn(&Entry<'_>) -> bool) {
        loop {
            let entry_start = self.entries;
            match self.next_entry() {
                Ok(None) => return,
                Ok(Some(entry)) => match entry.container() {
                    // Everything inside a credential is masked, whatever its own name.
                    Some(nested) if is_credential(&entry) => nested.hide(masks, |_| true),
                    Some(nested) => nested.hide_credentials(masks),
                    // A boolean gives no secret away.
                    None if is_credential(&entry) && entry.type_letter != BOOLEAN => {
                        masks.hide(Sensitive::Credential, entry.data.rest());
                    }
                    None => {}
                },
                Err(flaw) => {
                    // An unknown type letter stays, so that the saved table has the same flaw.
                    let is_unknown_type = matches!(flaw.problem, Problem::Expected(_));
                    let readable = flaw.at - entry_start.position() + usize::from(is_unknown_type);
                    masks.hide(Sensitive::Undecoded, &entry_start.rest()[readable..]);
                    return;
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

    /// The value of the first entry with this name, if that is a string.
    pub fn text(self, name: &str) -> Option<&'a [u8]> {
        self.find(name)?.text()
    }
}

impl<'a> Entry<'a> {
    /// The value, if it is a table or an array.
    pub fn container(&self) -> Option<Container<'a>> {
        matches!(self.type_letter, TABLE | ARRAY).then(|| self.nested())
    }

    fn nested(&self) -> Container<'a> {
        Container {
            entries: self.data,
            is_table: self.type_letter == TABLE,
            depth: self.depth + 1,
        }
    }

    /// Replaces the value, or each value that is nested in it, by its pseudonym.
    pub fn hide_values(&self, masks: &mut Masks<'_>) {
        let data = self.data.rest();
        match self.type_letter {
            TABLE | ARRAY => {
                for entry in self.nested().entries() {
                    entry.hide_values(masks);
                }
            }
            BOOLEAN => masks.hide_value(Scalar::Boolean, data),
            b'b' | b's' | b'U' | b'I' | b'l' | b'L' => masks.hide_value(Scalar::Signed, data),
            b'B' | b'u' | b'i' | b'T' => masks.hide_value(Scalar::Unsigned, data),
            b'f' | b'd' => masks.hide_value(Scalar::Float, data),
            // A decimal keeps its scale, which comes first.
            b'D' => masks.hide_value(Scalar::Signed, &data[1..]),
            _ => masks.hide_value(Scalar::Text, data),
        }
    }

    /// The value, if it is a string.
    pub fn text(&self) -> Option<&'a [u8]> {
        (self.type_letter == STRING).then(|| self.data.rest())
    }

    /// The value, if it is a boolean, an integer or a timestamp.
    pub fn integer(&self) -> Option<i64> {
        let mut data = self.data;
        let number = match self.type_letter {
            BOOLEAN | b'B' => data.u8().map(i64::from),
            b'b' => data.i8().map(i64::from),
            b's' | b'U' => data.i16().map(i64::from),
            b'u' => data.u16().map(i64::from),
            b'I' => data.i32().map(i64::from),
            b'i' => data.u32().map(i64::from),
            b'l' | b'L' | b'T' => data.i64(),
            _ => return None,
        };
        number.ok()
    }

    /// The value, if it is an integer that fits a `u32`.
    pub fn as_u32(&self) -> Option<u32> {
        self.integer()?.try_into().ok()
    }

    /// Shows the entry to a visitor. `wire` is its whole encoding, with its name.
    fn show(&self, wire: &[u8], visitor: &mut dyn Visitor) -> Read<()> {
        let nested = self.nested();
        let decimal;
        let mut data = self.data;
        let (value, wire_type) = match self.type_letter {
            STRING => (Value::Text(data.rest()), WireType::String),
            b'x' => (Value::Bytes(data.rest()), WireType::Binary),
            BOOLEAN => ((data.u8()? != 0).into(), WireType::Boolean),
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
                let scale = data.u8()?;
                decimal = format_decimal(scale.into(), data.i32()?);
                ((&decimal).into(), WireType::Decimal)
            }
            TABLE => (Value::Map(&nested), WireType::Table),
            ARRAY => (Value::List(&nested), WireType::Array),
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

/// Writes out `unscaled` with its last `scale` digits behind the decimal point.
fn format_decimal(scale: usize, unscaled: i32) -> String {
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if unscaled < 0 { "-" } else { "" };
    let point = if scale > 0 { "." } else { "" };
    format!("{sign}{whole}{point}{fraction}")
}
