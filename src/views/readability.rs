//! Decides whether the lines of a running capture come slowly enough for a person to read.

/// This many lines may come at once, as they do when a client connects and declares its queues.
const BURST_LINES: u32 = 100;
/// In the long run, this many lines may come in a second.
const READABLE_LINES_PER_SECOND: u32 = 20;
/// A second with at most this many lines is calm. It is well below [`READABLE_LINES_PER_SECOND`],
/// so that steady traffic does not switch back and forth.
const CALM_LINES_PER_SECOND: u32 = 10;
/// The listing comes back after this many calm seconds in a row.
const CALM_SECONDS: u32 = 3;

/// Whether lines are being shown, or come too fast for that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readability {
    /// Lines are shown, and `lines_left` more may come at once.
    Readable { lines_left: u32 },
    /// Lines are left out. `lines` have come in the current second.
    TooFast { lines: u32, calm_seconds: u32 },
}

impl Default for Readability {
    fn default() -> Self {
        Readability::Readable {
            lines_left: BURST_LINES,
        }
    }
}

impl Readability {
    pub fn is_too_fast(self) -> bool {
        matches!(self, Readability::TooFast { .. })
    }

    /// Counts a line, whether or not it is shown.
    pub fn count_line(&mut self) {
        match self {
            Readability::Readable { lines_left: 0 } => {
                *self = Readability::TooFast {
                    lines: BURST_LINES,
                    calm_seconds: 0,
                }
            }
            Readability::Readable { lines_left } => *lines_left -= 1,
            Readability::TooFast { lines, .. } => *lines = lines.saturating_add(1),
        }
    }

    pub fn end_second(&mut self) {
        *self = match *self {
            Readability::Readable { lines_left } => Readability::Readable {
                lines_left: BURST_LINES.min(lines_left + READABLE_LINES_PER_SECOND),
            },
            Readability::TooFast {
                lines,
                calm_seconds,
            } => {
                let calm_seconds = if lines <= CALM_LINES_PER_SECOND {
                    calm_seconds + 1
                } else {
                    0
                };
                if calm_seconds == CALM_SECONDS {
                    Readability::default()
                } else {
                    Readability::TooFast {
                        lines: 0,
                        calm_seconds,
                    }
                }
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether it is too fast after each second with this many lines.
    fn too_fast_after<const N: usize>(lines_by_second: [u32; N]) -> [bool; N] {
        let mut readability = Readability::default();
        lines_by_second.map(|lines| {
            (0..lines).for_each(|_| readability.count_line());
            readability.end_second();
            readability.is_too_fast()
        })
    }

    #[test]
    fn a_burst_is_readable_and_a_steady_stream_is_not() {
        assert_eq!(too_fast_after([100, 20, 20, 20]), [false; 4]);
        assert_eq!(too_fast_after([50, 50, 50]), [false, false, true]);
    }

    #[test]
    fn only_a_lasting_calm_brings_the_listing_back() {
        assert_eq!(
            too_fast_after([500, 0, 0, 15, 10, 0, 5]),
            [true, true, true, true, true, true, false]
        );
    }
}
