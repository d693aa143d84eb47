//! Serial numbers, which wrap at 32 bits: delivery-ids and a link's `delivery-count`.

use std::ops::RangeInclusive;

/// Turns one side's delivery-ids, which wrap at 32 bits, into the 64-bit tags that the analysis
/// needs, which only rise. The low 32 bits of a tag are its delivery-id.
#[derive(Default)]
pub struct DeliveryIds {
    latest_tag: Option<u64>,
}

impl DeliveryIds {
    /// Returns whether this id comes after that of every delivery which has begun.
    pub fn is_new(&self, id: u32) -> bool {
        self.latest_tag
            .is_none_or(|latest| serial_difference(id, latest as u32) > 0)
    }

    /// Returns whether deliveries have been seen, and this id comes after all of them.
    pub fn is_ahead(&self, id: u32) -> bool {
        self.latest_tag.is_some() && self.is_new(id)
    }

    /// Notes that the delivery with this id begins, and returns its tag.
    pub fn begin(&mut self, id: u32) -> u64 {
        let tag = match self.latest_tag {
            Some(latest) => latest.wrapping_add(id.wrapping_sub(latest as u32).into()),
            None => id.into(),
        };
        self.latest_tag = Some(tag);
        tag
    }

    /// The tags that a disposition's range of ids stands for. Returns `None` if the range runs
    /// backwards, or ends before tag 0.
    pub fn tags(&self, first: u32, last: u32) -> Option<RangeInclusive<u64>> {
        let latest = self.latest_tag.unwrap_or(last.into());
        let last_tag = latest.checked_add_signed(serial_difference(last, latest as u32).into())?;
        let span = u64::try_from(serial_difference(last, first)).ok()?;
        Some(last_tag.saturating_sub(span)..=last_tag)
    }
}

/// How far `number` lies after `base` among serial numbers, which wrap at 32 bits.
pub fn serial_difference(number: u32, base: u32) -> i32 {
    number.wrapping_sub(base) as i32
}
