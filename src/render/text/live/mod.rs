//! What a person sees while a capture runs: commands with their messages, rates, and findings.
//!
//! Nothing here reads a clock. Records give the time, and `capture::Present` carries the ticks
//! between them. So a recording that is played through a pipe gives the same output each time.

mod lines;
mod preview;
mod rates;
mod reminder;
mod watch;

pub use self::lines::{CommandLines, Layout};
pub use self::rates::RateListing;
pub use self::watch::Watch;
use super::kit::Page;

/// This many lines of a terminal are left for the cursor, and for what others write to it.
const SPARE_LINES: usize = 3;

/// Returns whether the line with this number is about to leave the top of a terminal. Lines are
/// numbered from the start of the output, so `page.height()` is the number of the next one.
fn is_scrolling_away(line: usize, page: &Page) -> bool {
    /// A terminal is taken to have at least this many lines. Otherwise the lines that are repeated
    /// to keep them in sight would crowd out the rest.
    const LEAST_HEIGHT: usize = 12;

    let height = page.style.height.map(|height| height.max(LEAST_HEIGHT));
    height.is_some_and(|height| page.height() - line >= height - SPARE_LINES)
}
