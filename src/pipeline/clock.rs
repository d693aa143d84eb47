//! Takes the jumps out of a capture's clock, so that they are not mistaken for silence or latency.
//!
//! A jump is a step of the clock during which no time has passed, as when NTP sets it or a packet
//! has a corrupt timestamp. Steady time is the captured time less the sum of all jumps so far,
//! which is called the skew.

use crate::model::{Span, Stamp, Time};

/// Packets from several interfaces can be this far out of order, so a smaller step is never a jump.
const DISORDER: Span = Span::seconds(2);
/// A lasting step forward must be this long to count as a jump. A shorter one can be the delay in a
/// queue on the path, whatever the connections show.
const SHORTEST_JUMP: Span = Span::seconds(30);
/// A longer step is always a jump. No capture pauses for ten years, but many a clock starts in
/// 1970.
const LONGEST_PAUSE: Span = Span::seconds(10 * 365 * 24 * 3600);

/// Turns captured times into *steady* ones, which leave out the jumps of the capture's clock.
#[derive(Default)]
pub struct Clock {
    /// The latest steady time.
    latest: Option<Time>,
    /// How far the capture's clock is ahead of steady time.
    skew: Span,
    /// The skew before the latest jump, to which the clock may return.
    earlier_skew: Option<Span>,
}

/// What the rest of the capture shows about a packet's time. [`Clock::read`] consults it only when
/// the capture's clock takes a large step forward, to tell a jump from a real pause.
pub trait Evidence {
    /// Returns the captured times of the next few packets. If one goes back, the step was a jump.
    fn following_times(&self) -> impl Iterator<Item = Time>;

    /// Returns how much of the pause from `start` on cannot really have passed, going by the
    /// connections that lived through it. That much is taken for a jump. `None` leaves the pause as
    /// it is.
    fn jump_within(&mut self, start: Time, pause: Span) -> Option<Span>;
}

impl Clock {
    /// Returns the packet's stamp in steady time, and the length of the jump if the capture's clock
    /// has just made one. It must be given every packet, in order.
    #[inline]
    pub fn read(&mut self, captured: Stamp, evidence: &mut impl Evidence) -> (Stamp, Option<Span>) {
        let latest = *self.latest.get_or_insert(captured.time);
        let step = self.steady(captured.time).minus(latest);
        let jump = if step.abs() < DISORDER {
            None
        } else {
            self.adjust_to_step(latest, step, evidence)
        };

        let time = self.steady(captured.time);
        self.latest = Some(latest.max(time));
        let stamp = Stamp {
            time,
            skew: self.skew,
            ..captured
        };
        (stamp, jump)
    }

    /// Converts a time by the capture's clock to steady time.
    pub fn steady(&self, captured: Time) -> Time {
        captured - self.skew
    }

    /// Adjusts the skew after a large step from the `latest` time. Returns the jump, if it is a new
    /// one.
    #[cold]
    fn adjust_to_step(
        &mut self,
        latest: Time,
        step: Span,
        evidence: &mut impl Evidence,
    ) -> Option<Span> {
        // After a few packets with wrong times, the capture's clock returns to where it was. That
        // shows as a step which the earlier skew makes smaller, without making it go backwards.
        if let Some(earlier_skew) = self.earlier_skew {
            let step_with_earlier_skew = step + self.skew - earlier_skew;
            if -DISORDER < step_with_earlier_skew && step_with_earlier_skew < step.abs() {
                self.skew = earlier_skew;
                self.earlier_skew = None;
                return None;
            }
        }

        let jump = self.jump_in_step(latest, step, evidence)?;
        self.earlier_skew = Some(self.skew);
        self.skew += jump;
        Some(jump)
    }

    /// Returns how much of a large step is a jump, or `None` if it is a real pause.
    fn jump_in_step(&self, latest: Time, step: Span, evidence: &mut impl Evidence) -> Option<Span> {
        // Time does not run backwards, and no pause is that long.
        if step < Span::ZERO || step > LONGEST_PAUSE {
            return Some(step);
        }

        // If one of the next packets is back near the time before the step, this one's time is
        // wrong.
        let is_back = |time: Time| self.steady(time).minus(latest).abs() < step.times(0.5);
        if evidence.following_times().any(is_back) {
            return Some(step);
        }

        // The clock stays at its new time, so only the connections can tell a jump from a pause.
        if step < SHORTEST_JUMP {
            return None;
        }
        evidence
            .jump_within(latest, step)
            .filter(|&jump| jump >= SHORTEST_JUMP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of the next packets in seconds, and no connections.
    struct Following<'a>(&'a [i64]);

    impl Evidence for Following<'_> {
        fn following_times(&self) -> impl Iterator<Item = Time> {
            self.0.iter().copied().map(time_at)
        }

        fn jump_within(&mut self, _: Time, _: Span) -> Option<Span> {
            None
        }
    }

    fn time_at(seconds: i64) -> Time {
        Time(Span::seconds(seconds).0)
    }

    /// Reads packets with these captured times. Returns each one's steady time in seconds since the
    /// first, and the number of jumps.
    fn steadied(seconds: &[i64]) -> (Vec<i64>, usize) {
        let mut clock = Clock::default();
        let mut times = Vec::new();
        let mut jumps = 0;
        for (index, &second) in seconds.iter().enumerate() {
            let captured = Stamp::new(0, time_at(second));
            let (stamp, jump) = clock.read(captured, &mut Following(&seconds[index + 1..]));
            assert_eq!(stamp.captured(), captured.time);
            jumps += usize::from(jump.is_some());
            times.push(stamp.time.0 / Span::seconds(1).0 - seconds[0]);
        }
        (times, jumps)
    }

    #[test]
    fn a_jump_takes_no_time_and_a_pause_keeps_its_length() {
        const NOW: i64 = 1_700_000_000;
        // A real pause.
        assert_eq!(
            steadied(&[NOW, NOW + 1, NOW + 900, NOW + 901]),
            (vec![0, 1, 900, 901], 0)
        );
        // One packet from 1970.
        assert_eq!(
            steadied(&[NOW, NOW + 1, 0, NOW + 5, NOW + 6]),
            (vec![0, 1, 1, 5, 6], 1)
        );
        // One packet from the future.
        assert_eq!(
            steadied(&[NOW, NOW + 1, NOW + 3600, NOW + 5]),
            (vec![0, 1, 1, 5], 1)
        );
        // A clock that is set for the first time.
        assert_eq!(steadied(&[0, NOW, NOW + 7]), (vec![0, 0, 7], 1));
        // A clock that is put back for good.
        assert_eq!(
            steadied(&[NOW, NOW - 3600, NOW - 3590, NOW - 3500]),
            (vec![0, 0, 10, 100], 1)
        );
    }
}
