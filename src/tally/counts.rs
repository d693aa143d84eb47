//! What can happen to a message, and how often it did.

use std::ops::Index;

use crate::model::*;

named! {
    Deed {
        Published = "published",
        Confirmed = "confirmed",
        /// The broker answered a publish with anything but a confirm.
        Refused = "refused",
        Returned = "returned",
        /// Gets and redeliveries too.
        Delivered = "delivered",
        Redelivered = "redelivered",
        Acked = "acked",
        /// A consumer answered a delivery with anything but an ack.
        Rejected = "rejected",
        Stored = "stored",
    }
}

impl Deed {
    pub const ALL: [Deed; 9] = {
        use Deed::*;
        [Published, Confirmed, Refused, Returned, Delivered, Redelivered, Acked, Rejected, Stored]
    };

    /// What a record tells of.
    #[inline]
    pub fn of(record: &Record<'_>) -> &'static [Deed] {
        match record {
            Record::Message(_, message, _) => match message.kind {
                Kind::Publish => &[Deed::Published],
                Kind::Deliver | Kind::Get if message.redelivered => &[Deed::Delivered, Deed::Redelivered],
                Kind::Deliver | Kind::Get => &[Deed::Delivered],
                Kind::Return => &[Deed::Returned],
                Kind::Stored => &[Deed::Stored],
            },
            Record::Settlement(_, settlement) => match settlement.outcome {
                Outcome::Confirm => &[Deed::Confirmed],
                Outcome::ConfirmNack | Outcome::ConfirmUnroutable => &[Deed::Refused],
                Outcome::Ack => &[Deed::Acked],
                Outcome::Nack | Outcome::Reject | Outcome::Release | Outcome::Modify => &[Deed::Rejected],
            },
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    deeds: [u64; Deed::ALL.len()],
    pub body_bytes: u64,
}

impl Counts {
    #[inline]
    pub fn add(&mut self, record: &Record<'_>) {
        Deed::of(record).iter().for_each(|&deed| self.deeds[deed as usize] += 1);
        if let Record::Message(_, message, _) = record {
            self.body_bytes = self.body_bytes.saturating_add(message.body.size);
        }
    }
}

impl Index<Deed> for Counts {
    type Output = u64;

    fn index(&self, deed: Deed) -> &u64 {
        &self.deeds[deed as usize]
    }
}
