//! What can happen to a message, and how often it did.

use std::ops::Index;

use crate::model::*;

named! {
    Activity {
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

impl Activity {
    pub const ALL: [Activity; 9] = {
        use Activity::*;
        [
            Published,
            Confirmed,
            Refused,
            Returned,
            Delivered,
            Redelivered,
            Acked,
            Rejected,
            Stored,
        ]
    };

    /// What a record tells of.
    pub fn of(record: &Record<'_>) -> &'static [Activity] {
        match record {
            Record::Message(_, message, _) => match message.kind {
                Kind::Publish => &[Activity::Published],
                Kind::Deliver | Kind::Get if message.redelivered => {
                    &[Activity::Delivered, Activity::Redelivered]
                }
                Kind::Deliver | Kind::Get => &[Activity::Delivered],
                Kind::Return => &[Activity::Returned],
                Kind::Stored => &[Activity::Stored],
            },
            Record::Settlement(_, settlement) => match settlement.outcome {
                Outcome::Confirm => &[Activity::Confirmed],
                Outcome::ConfirmNack | Outcome::ConfirmUnroutable => &[Activity::Refused],
                Outcome::Ack => &[Activity::Acked],
                Outcome::Nack | Outcome::Reject | Outcome::Release | Outcome::Modify => {
                    &[Activity::Rejected]
                }
            },
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    activities: [u64; Activity::ALL.len()],
    pub body_bytes: u64,
}

impl Counts {
    pub fn add(&mut self, record: &Record<'_>) {
        Activity::of(record)
            .iter()
            .for_each(|&activity| self.activities[activity as usize] += 1);
        if let Record::Message(_, message, _) = record {
            self.body_bytes = self.body_bytes.saturating_add(message.body.size);
        }
    }
}

impl Index<Activity> for Counts {
    type Output = u64;

    fn index(&self, activity: Activity) -> &u64 {
        &self.activities[activity as usize]
    }
}
