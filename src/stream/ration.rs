//! Bounds how much of a stream is searched for a broker's frames, if no port suggests that it has
//! any.
//!
//! Each protocol adds to the cost of searching a byte, and most such streams are not a broker's. So
//! a stream earns its search, with time and with the bytes that were passed over. A quiet one is
//! searched in full, and a busy one in samples. The search never ends, because the stream may be a
//! broker's that was joined inside a large message.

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

/// When a broker and its client take turns, nearly every turn starts with a frame. So a side that
/// has had this many turns without one is most likely a database's or the like.
const TURNS: u32 = 32;
/// A byte of such a side costs as much as this many.
const PRICE_AFTER_TURNS: i64 = 16;

/// Heartbeats and acknowledgements are shorter than this.
const SHORT_SEGMENT: usize = 256;

/// How much of one side may still be searched.
pub struct Ration {
    /// Promising segments can overdraw it by as much as [`ALLOWANCE`].
    balance: i64,
    is_paused: bool,
    /// How often the side has begun to send after its peer had, up to [`TURNS`].
    turns: u32,
    /// Until when the time has been paid for.
    paid_until: Option<Time>,
    last_length: usize,
    /// The last segment was short, or shorter than the one before it, as is the end of a large
    /// message.
    was_short: bool,
}

impl Ration {
    pub fn full() -> Self {
        Ration {
            balance: FIRST_ALLOWANCE,
            is_paused: false,
            turns: 0,
            paid_until: None,
            last_length: 0,
            was_short: false,
        }
    }

    /// Returns whether to search this segment. `has_lead` says that the bytes before it may hold
    /// the start of a frame.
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

    /// Notes that the side sends now, and that its peer sent last.
    pub fn take_turn(&mut self) {
        self.turns = TURNS.min(self.turns + 1);
        if self.turns == TURNS {
            self.balance = self.balance.min(ALLOWANCE);
        }
    }

    /// Pays for bytes in which the search has found nothing.
    pub fn spend(&mut self, ruled_out: usize) {
        let price = if self.turns == TURNS {
            PRICE_AFTER_TURNS
        } else {
            1
        };
        self.balance -= ruled_out as i64 * price;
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
    fn a_side_whose_turns_start_with_no_frame_loses_its_first_allowance() {
        let replies = [1000; 1000];
        let searched_after = |turns| {
            let mut ration = Ration::full();
            (0..turns).for_each(|_| ration.take_turn());
            searched(&mut ration, &replies, 0)
        };
        assert_eq!(searched_after(TURNS - 1), replies.len());
        assert!((10..30).contains(&searched_after(TURNS)));
    }

    #[test]
    fn the_end_of_a_large_message_and_what_follows_it_are_searched() {
        let mut ration = later();
        assert!(searched(&mut ration, &[1448; 300], 0) < 200);
        assert_eq!(searched(&mut ration, &[700, 1448, 1448], 0), 2);
    }
}
