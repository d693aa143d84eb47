//! Counts how many messages were published, delivered, acked and so on.

use std::ops::Index;

use crate::model::{Kind, Outcome, Put, Record, Visitor, named};

named! {
    /// Something that can happen to a message.
    Activity {
        Published = "published",
        Confirmed = "confirmed",
        /// The broker answered a publish with anything but a confirm.
        Refused = "refused",
        Returned = "returned",
        /// This includes gets and redeliveries.
        Delivered = "delivered",
        Redelivered = "redelivered",
        Acked = "acked",
        /// A consumer answered a delivery with anything but an ack.
        Rejected = "rejected",
        Stored = "stored",
    }
}

impl Activity {
    pub const ALL: [Activity; 9] = [
        Activity::Published,
        Activity::Confirmed,
        Activity::Refused,
        Activity::Returned,
        Activity::Delivered,
        Activity::Redelivered,
        Activity::Acked,
        Activity::Rejected,
        Activity::Stored,
    ];

    /// The activities that are usually counted for an exchange or a route.
    pub const OF_EXCHANGES: [Activity; 4] = [
        Activity::Published,
        Activity::Returned,
        Activity::Delivered,
        Activity::Redelivered,
    ];

    /// The activities that are usually counted for a queue or a consumer.
    pub const OF_QUEUES: [Activity; 4] = [
        Activity::Delivered,
        Activity::Redelivered,
        Activity::Acked,
        Activity::Rejected,
    ];

    /// Returns the activities that a record stands for. Only a redelivery has more than one.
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

/// A count for each [`Activity`], by which it can be indexed.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    activities: [u64; Activity::ALL.len()],
    /// The sum of the declared sizes of the messages' bodies.
    pub body_bytes: u64,
}

impl Counts {
    pub fn add(&mut self, record: &Record<'_>) {
        for &activity in Activity::of(record) {
            self.activities[activity as usize] += 1;
        }
        if let Record::Message(_, message, _) = record {
            self.body_bytes = self.body_bytes.saturating_add(message.body.size);
        }
    }

    /// Returns those of `activities` that happened at all, each with its count.
    pub fn nonzero(&self, activities: &[Activity]) -> impl Iterator<Item = (Activity, u64)> {
        activities
            .iter()
            .map(|&activity| (activity, self[activity]))
            .filter(|&(_, count)| count > 0)
    }

    /// Gives the counts as fields of a record. The `usual` ones are given even where they are
    /// zero, so that a script can add them up.
    pub fn put_fields(&self, visitor: &mut dyn Visitor, usual: &[Activity]) {
        for activity in Activity::ALL {
            if usual.contains(&activity) || self[activity] > 0 {
                visitor.put(activity.name(), self[activity]);
            }
        }
        visitor.put("body_bytes", self.body_bytes);
    }
}

impl Index<Activity> for Counts {
    type Output = u64;

    fn index(&self, activity: Activity) -> &u64 {
        &self.activities[activity as usize]
    }
}
