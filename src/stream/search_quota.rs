//! Bounds how much of a stream is searched for a broker's frames, if no port suggests that it has
//! any.
//!
//! Each protocol adds to the cost of searching a byte, and most such streams are not a broker's. So
//! each side has a quota of bytes, which searching uses up. It earns more as time passes, and as
//! bytes are skipped. A quiet stream is thus searched in full, and a busy one in samples. The
//! search never ends, because the stream may be a broker's that was joined inside a large message.

use crate::limits::KEPT_FOR_RECOGNITION;
use crate::model::{Span, Time};

/// How many bytes are searched at first. That is room for the rest of a large message, and for the
/// frames behind it that prove a protocol.
const FIRST_ALLOWANCE: i64 = 2 * KEPT_FOR_RECOGNITION as i64;
/// The most that the quota can grow to, once the first allowance has been used.
const LATER_ALLOWANCE: i64 = 256 * 1024;
/// How many bytes each second earns.
const EARNED_IN_A_SECOND: i64 = 64 * 1024;
/// Skipping this many bytes adds one to the quota.
const SKIPPED_PER_EARNED_BYTE: i64 = 32;
/// A search that has paused goes on once it has earned this much, which is room for several frames.
const SAMPLE: i64 = 16 * 1024;

/// When a broker and its client take turns, nearly every turn starts with a frame. So a side that
/// has had this many turns without one is most likely a database's or the like.
const SUSPICIOUS_TURNS: u32 = 32;
/// Each byte that is searched on such a side takes this many from its quota.
const PRICE_AFTER_TURNS: i64 = 16;

/// Heartbeats and acknowledgements are shorter than this.
const SHORT_SEGMENT: usize = 256;

/// How much of one side may still be searched.
pub struct SearchQuota {
    /// The bytes that are left. Segments that are likely to hold the start of a frame can overdraw
    /// it by as much as [`LATER_ALLOWANCE`].
    balance: i64,
    is_paused: bool,
    /// How often the side has begun to send after its peer had, up to [`SUSPICIOUS_TURNS`].
    turns: u32,
    /// When the quota last grew because time had passed.
    last_earned: Option<Time>,
    last_length: usize,
    /// Whether the last segment was short, or shorter than the one before it, as the end of a large
    /// message is.
    was_short: bool,
}

impl SearchQuota {
    pub fn full() -> Self {
        SearchQuota {
            balance: FIRST_ALLOWANCE,
            is_paused: false,
            turns: 0,
            last_earned: None,
            last_length: 0,
            was_short: false,
        }
    }

    /// Returns whether to search this segment. `may_continue_frame` says that the bytes before it
    /// may hold the start of a frame.
    pub fn admits(&mut self, time: Time, length: usize, may_continue_frame: bool) -> bool {
        if time.since(*self.last_earned.get_or_insert(time)) >= Span::seconds(1) {
            self.last_earned = Some(time);
            self.earn(EARNED_IN_A_SECOND);
        }
        let needed = if self.is_paused { SAMPLE } else { 1 };
        self.is_paused = self.balance < needed;

        let is_short = length < self.last_length.max(SHORT_SEGMENT);
        let is_promising = may_continue_frame || is_short || self.was_short;
        self.last_length = length;
        self.was_short = is_short;
        let is_admitted = !self.is_paused || (is_promising && self.balance > -LATER_ALLOWANCE);
        if !is_admitted {
            self.earn((length as i64 + SKIPPED_PER_EARNED_BYTE - 1) / SKIPPED_PER_EARNED_BYTE);
        }
        is_admitted
    }

    /// Notes that the side sends now, and that its peer sent last.
    pub fn take_turn(&mut self) {
        self.turns = SUSPICIOUS_TURNS.min(self.turns + 1);
        if self.turns == SUSPICIOUS_TURNS {
            self.balance = self.balance.min(LATER_ALLOWANCE);
        }
    }

    /// Pays for bytes in which the search has found nothing.
    pub fn spend(&mut self, ruled_out: usize) {
        let price = if self.turns == SUSPICIOUS_TURNS {
            PRICE_AFTER_TURNS
        } else {
            1
        };
        self.balance -= ruled_out as i64 * price;
    }

    /// Adds to the balance, up to [`LATER_ALLOWANCE`]. A balance that is above that stays as it is.
    fn earn(&mut self, bytes: i64) {
        self.balance = LATER_ALLOWANCE.min(self.balance + bytes).max(self.balance);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the quota of a stream that has used up its first allowance.
    fn later() -> SearchQuota {
        SearchQuota {
            balance: LATER_ALLOWANCE,
            ..SearchQuota::full()
        }
    }

    /// Returns how many of the segments are searched, if they come this many nanoseconds apart.
    fn searched(quota: &mut SearchQuota, lengths: &[usize], interval: i64) -> usize {
        let mut count = 0;
        for (index, &length) in lengths.iter().enumerate() {
            if quota.admits(Time(index as i64 * interval), length, false) {
                quota.spend(length);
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
    fn a_side_whose_turns_start_with_no_frame_loses_its_first_allowance() {
        let replies = [1000; 1000];
        let searched_after = |turns| {
            let mut quota = SearchQuota::full();
            (0..turns).for_each(|_| quota.take_turn());
            searched(&mut quota, &replies, 0)
        };
        assert_eq!(searched_after(SUSPICIOUS_TURNS - 1), replies.len());
        assert!((10..30).contains(&searched_after(SUSPICIOUS_TURNS)));
    }

    #[test]
    fn the_end_of_a_large_message_and_what_follows_it_are_searched() {
        let mut quota = later();
        assert!(searched(&mut quota, &[1448; 300], 0) < 200);
        assert_eq!(searched(&mut quota, &[700, 1448, 1448], 0), 2);
    }
}
