//! Takes the jumps out of a capture's clock, so that they pass for no silence and no latency.

use crate::model::{Span, Stamp, Time};

/// Packets from several interfaces can be this far out of order.
const DISORDER: Span = Span::seconds(2);
/// A shorter pause can be a queue on the path, whatever the connections show.
const SHORTEST_JUMP: Span = Span::seconds(30);
/// No capture pauses for ten years, but many a clock starts in 1970.
const LONGEST_PAUSE: Span = Span::seconds(10 * 365 * 24 * 3600);

#[derive(Default)]
pub struct Clock {
    /// The latest steady time.
    latest: Option<Time>,
    /// How far the capture's clock is ahead of steady time.
    skew: Span,
    /// The skew before the latest jump, to which the clock may return.
    earlier_skew: Option<Span>,
}

/// What the capture shows of the time around a packet. It is asked only when the clock takes a large step.
pub trait Witness {
    /// The captured times of the next few packets.
    fn following(&self) -> impl Iterator<Item = Time>;
    /// How much of this pause cannot have passed, going by the connections that went through it.
    fn excess(&mut self, before: Time, pause: Span) -> Option<Span>;
}

impl Clock {
    /// Returns the packet's stamp in steady time, and the length of the jump if the clock has just made one.
    pub fn read(&mut self, captured: Stamp, witness: &mut impl Witness) -> (Stamp, Option<Span>) {
        let latest = *self.latest.get_or_insert(captured.time);
        let step = self.steady(captured.time).minus(latest);
        let jump = if step.abs() < DISORDER {
            None
        } else {
            self.explain(latest, step, witness)
        };
        let time = self.steady(captured.time);
        self.latest = Some(latest.max(time));
        (
            Stamp {
                time,
                skew: self.skew,
                ..captured
            },
            jump,
        )
    }

    pub fn steady(&self, captured: Time) -> Time {
        captured + -self.skew
    }

    fn explain(&mut self, latest: Time, step: Span, witness: &mut impl Witness) -> Option<Span> {
        // After a stray packet, the clock goes on from where it was.
        let step_by = |skew: Span| step + self.skew + -skew;
        if let Some(earlier) = self
            .earlier_skew
            .filter(|&skew| -DISORDER < step_by(skew) && step_by(skew) < step.abs())
        {
            (self.skew, self.earlier_skew) = (earlier, None);
            return None;
        }
        let comes_back = |time: Time| self.steady(time).minus(latest).abs() < step.times(0.5);
        let jump = match step < Span::ZERO
            || step > LONGEST_PAUSE
            || witness.following().any(comes_back)
        {
            true => step,
            false if step < SHORTEST_JUMP => return None,
            false => witness
                .excess(latest, step)
                .filter(|&excess| excess >= SHORTEST_JUMP)?,
        };
        self.earlier_skew = Some(self.skew);
        self.skew += jump;
        Some(jump)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Following<'a>(&'a [i64]);

    impl Witness for Following<'_> {
        fn following(&self) -> impl Iterator<Item = Time> {
            self.0.iter().map(|&seconds| Time(Span::seconds(seconds).0))
        }

        fn excess(&mut self, _: Time, _: Span) -> Option<Span> {
            None
        }
    }

    /// The seconds since the first packet, and the number of jumps.
    fn steadied(seconds: &[i64]) -> (Vec<i64>, usize) {
        let (mut clock, mut jumps) = (Clock::default(), 0);
        let times = (0..seconds.len()).map(|index| {
            let captured = Stamp {
                time: Time(Span::seconds(seconds[index]).0),
                ..Stamp::default()
            };
            let (stamp, jump) = clock.read(captured, &mut Following(&seconds[index + 1..]));
            assert_eq!(stamp.captured(), captured.time);
            jumps += usize::from(jump.is_some());
            stamp.time.0 / Span::seconds(1).0 - seconds[0]
        });
        (times.collect(), jumps)
    }

    #[test]
    fn a_jump_takes_no_time_and_a_pause_keeps_its_length() {
        const NOW: i64 = 1_700_000_000;
        assert_eq!(
            steadied(&[NOW, NOW + 1, NOW + 900, NOW + 901]),
            (vec![0, 1, 900, 901], 0)
        );
        assert_eq!(
            steadied(&[NOW, NOW + 1, 0, NOW + 5, NOW + 6]),
            (vec![0, 1, 1, 5, 6], 1)
        );
        assert_eq!(
            steadied(&[NOW, NOW + 1, NOW + 3600, NOW + 5]),
            (vec![0, 1, 1, 5], 1)
        );
        assert_eq!(steadied(&[0, NOW, NOW + 7]), (vec![0, 0, 7], 1));
        assert_eq!(
            steadied(&[NOW, NOW - 3600, NOW - 3590, NOW - 3500]),
            (vec![0, 0, 10, 100], 1)
        );
    }
}
