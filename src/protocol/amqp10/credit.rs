//! Counts a link's credit: how many more messages its receiver allows its sender to send.

use super::serial::serial_difference;

/// The credit of one link.
///
/// A gap in the capture can only make the count of deliveries too low, and so the credit too high.
/// It therefore never makes a link seem to be out of credit.
#[derive(Default)]
pub struct Credit {
    /// The least that the sender's `delivery-count` can be.
    delivery_count: Option<u32>,
    /// Whether the sender is in the middle of a delivery, which the receiver may already count.
    is_delivering: bool,
    /// How many more deliveries the sender may make, if that is known.
    left: Option<u32>,
}

/// What a receiver's flow allows.
#[derive(Clone, Copy)]
pub struct Grant {
    /// How many deliveries the receiver had seen, if it says.
    pub delivery_count: Option<u32>,
    pub link_credit: u32,
}

impl Credit {
    /// The credit that is left, if that is known.
    pub fn left(&self) -> Option<u32> {
        self.left
    }

    /// Notes the count that the sender states in its attach or in a flow.
    pub fn set_delivery_count(&mut self, count: u32) {
        self.delivery_count = Some(count);
    }

    /// Notes a grant, and returns how much of it is left. It counts from the deliveries that the
    /// receiver has seen, so those that are still in flight have already used some of it.
    pub fn grant(&mut self, grant: Grant) -> u32 {
        let in_flight = grant.delivery_count.map_or(0, |received| {
            let finished = received.wrapping_sub(self.is_delivering.into());
            let sent = self.delivery_count.get_or_insert(finished);
            if serial_difference(*sent, finished) < 0 {
                *sent = finished;
            }
            serial_difference(*sent, received).max(0) as u32
        });
        *self
            .left
            .insert(grant.link_credit.saturating_sub(in_flight))
    }

    /// Notes a transfer that has more to follow.
    pub fn continue_delivery(&mut self) {
        self.is_delivering = true;
    }

    /// Notes the last transfer of a delivery. If no credit was left for it, a grant has been
    /// missed, and the credit is unknown until the next.
    pub fn end_delivery(&mut self) {
        self.is_delivering = false;
        self.delivery_count = self.delivery_count.map(|count| count.wrapping_add(1));
        self.left = self.left.and_then(|left| left.checked_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(delivery_count: u32, link_credit: u32) -> Grant {
        Grant {
            delivery_count: Some(delivery_count),
            link_credit,
        }
    }

    #[test]
    fn deliveries_in_flight_use_a_grant_even_where_the_count_wraps() {
        let mut credit = Credit::default();
        assert_eq!(credit.grant(grant(u32::MAX, 5)), 5);
        (0..3).for_each(|_| credit.end_delivery());
        assert_eq!(credit.grant(grant(0, 5)), 3);
    }

    #[test]
    fn a_delivery_that_the_receiver_counts_early_is_not_counted_twice() {
        let mut credit = Credit::default();
        credit.continue_delivery();
        credit.grant(grant(8, 5));
        credit.end_delivery();
        assert_eq!(credit.grant(grant(8, 1)), 1);
    }

    #[test]
    fn a_delivery_beyond_the_credit_makes_the_credit_unknown() {
        let mut credit = Credit::default();
        credit.grant(grant(0, 1));
        credit.end_delivery();
        assert_eq!(credit.left(), Some(0));
        credit.end_delivery();
        assert_eq!(credit.left(), None);
    }
}
