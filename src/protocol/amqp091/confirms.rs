//! Numbers a channel's publishes as the broker does, so that its confirms can be paired with them.
//!
//! A confirm names a publish by a number that the publish does not carry, so the publishes have to
//! be counted from `confirm.select`. If that was missed, the confirms show where the count stands.
//! None can come before its publish, so a tag beyond our count raises the count to that tag. The
//! count is thus never too high, and it is exact from the first time that the broker has confirmed
//! the latest publish. We take that to have happened once the tags have caught up with the count
//! several times without passing it.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use crate::model::{Receipt, Source};

/// How often the tags must reach the count if the publisher waits for each confirm.
const MATCHES_IF_WAITING: u32 = 2;
/// How often the tags must reach the count if the publisher does not wait. A match can then be
/// chance, because our count may be too low by just the number of publishes in flight.
const MATCHES_IF_PIPELINED: u32 = 5;

/// The count of a channel's publishes, and how sure it is.
pub struct Confirms {
    numbering: Numbering,
    /// The number of the latest publish, or the least that it can be.
    latest: u64,
    /// The numbers up to this one are exact, whatever has been lost since.
    exact_up_to: u64,
    /// How many confirms have named the latest publish since the count was last in doubt.
    matches: u32,
    /// How many such confirms it takes to trust the count.
    matches_needed: u32,
    publishes_since_confirm: u64,
}

/// How the count of publishes is known.
#[derive(Clone, Copy, PartialEq)]
enum Numbering {
    /// The channel was opened in the capture, and has not selected confirms.
    Off,
    /// Both the channel's opening and its `confirm.select` were seen.
    Exact,
    /// `confirm.select` was seen, but it may have repeated one from before the capture.
    Assumed,
    /// The channel's opening was missed, and nothing has shown yet whether it has confirms.
    Unknown,
    /// The count has been worked out from the broker's confirms.
    Inferred,
    /// Publishes may have been lost, or the channel opened anew, and no confirm has reached the
    /// count since.
    Lost,
}

/// How a confirm is to be paired.
#[derive(Debug, PartialEq, Eq)]
pub struct Pairing {
    /// The publishes that it may be for, but whose numbers cannot be trusted. They must wait no
    /// longer, and get no latency.
    pub given_up: Option<RangeInclusive<u64>>,
    /// Where the numbers of the others come from.
    pub source: Source,
}

impl Confirms {
    pub const OFF: Confirms = Confirms {
        numbering: Numbering::Off,
        latest: 0,
        exact_up_to: 0,
        matches: 0,
        matches_needed: MATCHES_IF_WAITING,
        publishes_since_confirm: 0,
    };
    pub const UNKNOWN: Confirms = Confirms {
        numbering: Numbering::Unknown,
        ..Confirms::OFF
    };

    /// Notes a `confirm.select`. Returns the numbers of earlier publishes that it makes void.
    pub fn select(&mut self) -> Option<RangeInclusive<u64>> {
        let (numbering, earlier) = match self.numbering {
            Numbering::Off => (Numbering::Exact, None),
            Numbering::Unknown => (Numbering::Assumed, Some(1..=u64::MAX)),
            _ => return None,
        };
        *self = Confirms {
            numbering,
            ..Confirms::OFF
        };
        earlier
    }

    /// Counts a publish, and returns its number.
    pub fn publish(&mut self) -> Receipt {
        if self.numbering == Numbering::Off {
            return Receipt::None;
        }
        self.latest = self.latest.saturating_add(1);
        self.publishes_since_confirm += 1;
        match self.numbering {
            Numbering::Exact => {
                self.exact_up_to = self.latest;
                Receipt::Owed(self.latest)
            }
            Numbering::Assumed => Receipt::Owed(self.latest),
            Numbering::Unknown | Numbering::Inferred => Receipt::Possible(self.latest),
            Numbering::Off | Numbering::Lost => Receipt::None,
        }
    }

    /// Notes that some of the client's frames were lost.
    pub fn note_loss(&mut self) {
        if self.numbering == Numbering::Assumed {
            self.exact_up_to = self.latest;
        }
        match self.numbering {
            Numbering::Off => {}
            // The broker's count may have begun among the lost frames.
            Numbering::Unknown => self.latest = 0,
            _ => self.numbering = Numbering::Lost,
        }
        self.matches = 0;
    }

    /// Notes the broker's ack or nack of the publishes up to `tag`, or of that one alone.
    pub fn confirm(&mut self, tag: u64) -> Pairing {
        const FROM_WIRE: Pairing = Pairing {
            given_up: None,
            source: Source::Wire,
        };
        // The largest tag stands for whatever is outstanding, and says nothing about the count.
        let place = if tag == u64::MAX {
            Ordering::Less
        } else {
            tag.cmp(&self.latest)
        };
        let is_counted = matches!(self.numbering, Numbering::Exact | Numbering::Assumed);
        if tag <= self.exact_up_to || (is_counted && place != Ordering::Greater) {
            return FROM_WIRE;
        }

        if std::mem::take(&mut self.publishes_since_confirm) != 1 {
            self.matches_needed = self.matches_needed.max(MATCHES_IF_PIPELINED);
        }
        match place {
            Ordering::Greater => self.raise_to(tag),
            Ordering::Equal => self.matches = self.matches.saturating_add(1),
            Ordering::Less => {}
        }
        if self.matches > 0 || self.numbering != Numbering::Lost {
            self.numbering = Numbering::Inferred;
        }
        if self.is_trusted() {
            Pairing {
                given_up: None,
                source: Source::Inferred,
            }
        } else {
            Pairing {
                given_up: Some(self.exact_up_to + 1..=tag),
                ..FROM_WIRE
            }
        }
    }

    /// Raises the count to a tag that the broker has confirmed.
    fn raise_to(&mut self, tag: u64) {
        // A count that was trusted has proved too low, so more matches are needed from now on.
        if self.is_trusted() {
            self.matches_needed = self.matches_needed.saturating_mul(4);
        }
        self.latest = tag;
        self.matches = 1;
    }

    fn is_trusted(&self) -> bool {
        self.matches >= self.matches_needed
    }
}
