//! Keeps the topology within its memory limit, by charging an estimate for everything it stores.

use std::collections::BTreeMap;

use crate::limits;
use crate::model::{Entry, Fields, Value};
use crate::views::tally::{Name, capped, capped_copy};

/// The bytes that are charged for each stored item, besides its name.
pub const ITEM_OVERHEAD: usize = 512;

/// The budget has no room for something, so it is left out.
pub struct OutOfMemory;

/// How much of its memory limit the topology has used.
#[derive(Default)]
pub struct MemoryBudget {
    used_bytes: usize,
    has_run_out: bool,
}

impl MemoryBudget {
    /// Returns whether any charge has been refused.
    pub fn has_run_out(&self) -> bool {
        self.has_run_out
    }

    pub fn charge(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        if self.used_bytes + bytes > limits::TOPOLOGY.max {
            self.has_run_out = true;
            return Err(OutOfMemory);
        }
        self.used_bytes += bytes;
        Ok(())
    }

    pub fn refund(&mut self, bytes: usize) {
        self.used_bytes = self.used_bytes.saturating_sub(bytes);
    }

    /// Charges for a new item with this name, and returns a copy of the name.
    pub fn copy_name(&mut self, name: &[u8]) -> Result<Name, OutOfMemory> {
        self.charge(ITEM_OVERHEAD + capped(name).len())?;
        Ok(capped_copy(name))
    }

    /// Returns the item with this name. If the map has none, it charges for a new one and adds it.
    pub fn entry<'m, T: Default>(
        &mut self,
        map: &'m mut BTreeMap<Name, T>,
        name: &[u8],
    ) -> Result<&'m mut T, OutOfMemory> {
        let name = capped(name);
        if !map.contains_key(name) {
            map.insert(self.copy_name(name)?, T::default());
        }
        Ok(map.get_mut(name).expect("it was there, or has been added"))
    }
}

/// Returns about how many bytes a copy of a table takes.
pub fn size_of_copy(table: &dyn Fields) -> usize {
    let mut size = 0;
    table.each(|field| {
        size += size_of::<Entry>() + field.name.len();
        size += match field.value {
            Value::Text(bytes) | Value::Bytes(bytes) | Value::Base64(bytes) => bytes.len(),
            Value::List(entries) | Value::Map(entries) => size_of_copy(entries),
            _ => 0,
        };
    });
    size
}
