//! Checks that encoded values are well formed, and that they stay within our limits.

use super::format_code;
use super::limits::IMPLIED_VALUES;
use super::types::{Constructor, RawValue};
use crate::limits;
use crate::model::WireType;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// An array's descriptors are repeated for each element when the array is shown. So for each
/// element, this many bytes of them count as one implied value.
const DESCRIPTOR_BYTES_PER_VALUE: usize = 256;

/// Checks the values of one frame or message, and counts them against the limits.
#[derive(Default)]
pub struct Checker {
    /// How many elements have been checked, at all levels.
    values: usize,
    /// How many array elements have been claimed that take no bytes of their own.
    implied_values: usize,
    /// The first flaw inside a value whose own size was correct.
    pub flaw: Option<Flaw>,
}

impl Checker {
    /// Reads the value that `constructor` starts. Returns an error only if its data does not fit.
    /// A list, map or array with a flaw inside is cut off there, and the flaw is noted.
    pub fn read_value<'a>(
        &mut self,
        constructor: Constructor<'a>,
        cursor: &mut Cursor<'a>,
    ) -> Read<RawValue<'a>> {
        let data = constructor.read_data(cursor)?;
        let mut value = constructor.with_data(data.rest());
        if format_code::is_compound(constructor.code)
            && let Err(flaw) = self.check_compound(constructor, data)
        {
            value.data = &value.data[..flaw.at - data.position()];
            self.flaw.get_or_insert(flaw);
        }
        Ok(value)
    }

    /// Checks a list, a map or an array, and everything nested in it.
    fn check_compound(&mut self, compound: Constructor<'_>, mut data: Cursor<'_>) -> Read<()> {
        let start = data;
        let depth = data.deeper(compound.depth)?;
        let count = format_code::read_size_or_count(compound.code, &mut data)?;

        let mut shared = None;
        // Some encoders leave out the constructor of an empty array.
        if format_code::is_array(compound.code) && (count > 0 || !data.is_empty()) {
            let element = Constructor::read(&mut data, depth)?;
            let weight = usize::from(format_code::has_no_data(element.code))
                + element.descriptors.len() / DESCRIPTOR_BYTES_PER_VALUE;
            let implied = count.saturating_mul(weight);
            self.implied_values = self.implied_values.saturating_add(implied);
            if weight > 0 && self.implied_values > IMPLIED_VALUES.max {
                return Err(start.flaw(Problem::Beyond(&IMPLIED_VALUES)));
            }
            shared = Some(element);
        } else if compound.is(WireType::Map) && count % 2 == 1 {
            return Err(start.flaw(Problem::Expected("a value for each key of a map")));
        }

        for _ in 0..count {
            self.values += 1;
            if self.values > limits::VALUES.max {
                return Err(start.flaw(Problem::Beyond(&limits::VALUES)));
            }
            let element = Constructor::of_element(shared, &mut data, depth)?;
            let element_data = element.read_data(&mut data)?;
            if format_code::is_compound(element.code) {
                self.check_compound(element, element_data)?;
            }
        }
        if !data.is_empty() {
            let expected = "a list, map or array to end after its last element";
            return Err(data.flaw(Problem::Expected(expected)));
        }
        Ok(())
    }
}
