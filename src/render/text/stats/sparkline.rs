//! Draws a series of counts as one line of bars.

use crate::render::text::kit::Text;
use crate::views::stats::{Axis, MAX_STEPS, Series};

/// A page needs this many columns to give each step of a long series its own bar.
const WIDE_PAGE: usize = 116;
/// The index is a bar's height in eighths.
const BARS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
const FULL_HEIGHT: u64 = 8;

/// Returns how many steps of the axis one bar stands for.
pub fn steps_per_bar(axis: &Axis, page_width: usize) -> usize {
    if page_width < WIDE_PAGE && axis.step_count() > MAX_STEPS / 2 {
        2
    } else {
        1
    }
}

/// The highest bar has the full height. Heights are rounded up, so that only a zero is blank.
pub fn draw(series: Option<&Series>, page_width: usize) -> Text {
    let mut line = Text::default();
    let Some(series) = series else { return line };
    let bars = series
        .counts
        .chunks(steps_per_bar(&series.axis, page_width))
        .map(|steps| steps.iter().sum::<u64>());
    let peak = bars.clone().max().unwrap_or(0).max(1);
    for count in bars {
        line.put(BARS[(count * FULL_HEIGHT).div_ceil(peak) as usize]);
    }
    line
}
