//! Keeps the errors and warnings of a running capture in sight, by repeating them in one line.

use std::collections::BTreeMap;

use super::is_scrolling_away;
use crate::model::{Code, Severity};
use crate::render::text::kit::units::Count;
use crate::render::text::kit::{Page, Text, describe};

/// The line is cut if it wraps to more lines than this.
const REMINDER_HEIGHT: usize = 2;

#[derive(Default)]
pub struct Reminder {
    /// The findings so far, by their codes. The most severe code comes first.
    seen: BTreeMap<Code, Seen>,
}

struct Seen {
    count: u64,
    /// When it was last found.
    time: Text,
    /// The number of the line on which it was last named.
    line: usize,
}

impl Reminder {
    /// Notes a finding. `line` is the number of the line on which it was written, or `None` if it
    /// was left out because too many came in one second.
    pub fn add(&mut self, code: Code, time: Text, line: Option<usize>) {
        if code.severity() == Severity::Info {
            return;
        }
        let before = self.seen.get(&code);
        let seen = Seen {
            count: before.map_or(0, |seen| seen.count) + 1,
            time,
            line: line.or(before.map(|seen| seen.line)).unwrap_or(0),
        };
        self.seen.insert(code, seen);
    }

    /// Names all codes again, if one of them is about to scroll away.
    pub fn repeat_if_due(&mut self, page: &mut Page) {
        let mut lines = self.seen.values().map(|seen| seen.line);
        if !lines.any(|line| is_scrolling_away(line, page)) {
            return;
        }
        let parts = self.seen.iter_mut().map(|(&code, seen)| {
            seen.line = page.height();
            let mut part = describe::code(code);
            if seen.count > 1 {
                part.show(format_args!(" ×{}", Count(seen.count)));
            }
            if !seen.time.is_empty() {
                part.put(" at ").append(&seen.time);
            }
            part
        });
        let codes = Text::join(parts, ", ");
        page.paragraph_within(REMINDER_HEIGHT, "So far    ", &codes);
    }
}
