//! Works out how old deliveries are by their own timestamps, and how far those can be trusted.

use super::SECOND;
use crate::model::{Kind, Message, Span, Stamp};

/// A publish of this age casts doubt on its clock. Neither the rounding of its timestamp to whole
/// seconds nor its way to the broker explains so much.
const OLD_FOR_A_PUBLISH: Span = Span::seconds(2);

/// The signs of whether the timestamps in messages agree with the capture's clock.
#[derive(Default)]
pub struct Ages {
    /// How many deliveries had an age.
    measured: u64,
    /// How many of the measured deliveries had a timestamp with no fraction of a second.
    in_whole_seconds: u64,
    /// How many deliveries had a timestamp later than their packet. They have no age.
    pub from_the_future: u64,
    /// The most by which such a timestamp was ahead.
    furthest_ahead: Span,
    /// The least age that any publish had on its way to the broker.
    youngest_publish: Option<Span>,
}

/// A reason not to take the ages at face value.
#[derive(Clone, Copy)]
pub enum ClockDoubt {
    /// Most timestamps are in whole seconds, so an age can be up to a second too high.
    WholeSeconds,
    /// A publisher's clock is ahead of the capture's.
    Ahead { deliveries: u64, by: Span },
    /// Every publish was at least this old before the broker had it.
    OldWhenPublished(Span),
}

impl Ages {
    /// Takes any message, and returns its age if it is a delivery that has one.
    pub(super) fn add(&mut self, message: &Message<'_>, stamp: Stamp) -> Option<Span> {
        let created = message.created?;
        let age = stamp.captured().minus(created);
        match message.kind {
            Kind::Deliver | Kind::Get if age < Span::ZERO => {
                self.from_the_future += 1;
                self.furthest_ahead = self.furthest_ahead.max(-age);
            }
            Kind::Deliver | Kind::Get => {
                self.measured += 1;
                self.in_whole_seconds += u64::from(created.0 % SECOND.0 == 0);
                return Some(age);
            }
            Kind::Publish => {
                self.youngest_publish = Some(self.youngest_publish.unwrap_or(age).min(age));
            }
            Kind::Return | Kind::Stored => {}
        }
        None
    }

    pub fn doubts(&self) -> Vec<ClockDoubt> {
        let mut doubts = Vec::new();
        // A finer timestamp falls on a whole second now and then, by chance.
        if self.in_whole_seconds * 2 > self.measured {
            doubts.push(ClockDoubt::WholeSeconds);
        }
        if self.from_the_future > 0 {
            doubts.push(ClockDoubt::Ahead {
                deliveries: self.from_the_future,
                by: self.furthest_ahead,
            });
        }
        if let Some(age) = self.youngest_publish
            && age >= OLD_FOR_A_PUBLISH
            && self.measured > 0
        {
            doubts.push(ClockDoubt::OldWhenPublished(age));
        }
        doubts
    }
}
