//! Bounds how much of a stream is searched for a broker's frames, if no port suggests that it has any.
//!
//! Each protocol adds to the cost of searching a byte, and most such streams are not a broker's. So a
//! stream earns its search, with time and with the bytes that were passed over. A quiet one is searched
//! in full, and a busy one in samples. The search never ends, because the stream may be a broker's that
//! was joined inside a large message.

use crate::limits::LONGEST_PROOF;
use crate::model::{Span, Time};

/// How many bytes are searched at first. That is room for the rest of a large message, and for the
/// frames behind it that prove a protocol.
const FIRST_ALLOWANCE: i64 = 2 * LONGEST_PROOF as i64;
/// How many bytes can be saved up later.
const ALLOWANCE: i64 = 256 * 1024;
/// How many bytes each second earns.
const EARNED_IN_A_SECOND: i64 = 64 * 1024;
/// This many bytes that are passed over earn one.
const THINNING: i64 = 32;
/// A search that has paused goes on once it has earned this much, which is room for several frames.
const SAMPLE: i64 = 16 * 1024;

/// Heartbeats and acknowledgements are shorter than this.
const SHORT_SEGMENT: usize = 256;

/// How much of one side may still be searched.
pub struct Ration {
    /// Promising segments can overdraw it by as much as [`ALLOWANCE`].
    balance: i64,
    is_paused: bool,
    /// Until when the time has been paid for.
    paid_until: Option<Time>,
    last_length: usize,
    /// The last segment was short, or shorter than the one before it, as is the end of a large message.
    was_short: bool,
}

impl Ration {
    pub fn full() -> Self {
        Ration {
            balance: FIRST_ALLOWANCE,
            is_paused: false,
            paid_until: None,
            last_length: 0,
            was_short: false,
        }
    }

    /// Returns whether to search this segment. `has_lead` says that the bytes before it may hold the
    /// start of a frame.
    pub fn admits(&mut self, time: Time, length: usize, has_lead: bool) -> bool {
        if time.since(*self.paid_until.get_or_insert(time)) >= Span::seconds(1) {
            self.paid_until = Some(time);
            self.earn(EARNED_IN_A_SECOND);
        }
        self.is_paused = self.balance < if self.is_paused { SAMPLE } else { 1 };

        let is_short = length < self.last_length.max(SHORT_SEGMENT);
        let is_promising = has_lead || is_short || self.was_short;
        self.last_length = length;
        self.was_short = is_short;
        let is_admitted = !self.is_paused || (is_promising && self.balance > -ALLOWANCE);
        if !is_admitted {
            self.earn((length as i64 + THINNING - 1) / THINNING);
        }
        is_admitted
    }

    /// Pays for bytes in which the search has found nothing.
    pub fn spend(&mut self, ruled_out: usize) {
        self.balance -= ruled_out as i64;
    }

    fn earn(&mut self, bytes: i64) {
        self.balance = ALLOWANCE.min(self.balance + bytes).max(self.balance);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the ration of a stream that has used up its first allowance.
    fn later() -> Ration {
        Ration {
            balance: ALLOWANCE,
            ..Ration::full()
        }
    }

    /// Returns how many of the segments are searched, if they come this many nanoseconds apart.
    fn searched(ration: &mut Ration, lengths: &[usize], interval: i64) -> usize {
        let mut count = 0;
        for (index, &length) in lengths.iter().enumerate() {
            if ration.admits(Time(index as i64 * interval), length, false) {
                ration.spend(length);
                count += 1;
            }
        }
        count
    }

    #[test]
    fn a_busy_stream_is_sampled_and_a_quiet_one_is_searched_in_full() {
        let lengths = [1448; 100_000];
        let busy = searched(&mut later(), &lengths, 1000);
        assert!((2500..4000).contains(&busy), "{busy}");
        assert_eq!(searched(&mut later(), &lengths, 100_000_000), lengths.len());
    }

    #[test]
    fn the_end_of_a_large_message_and_what_follows_it_are_searched() {
        let mut ration = later();
        assert!(searched(&mut ration, &[1448; 300], 0) < 200);
        assert_eq!(searched(&mut ration, &[700, 1448, 1448], 0), 2);
    }
}
