//! Says which part of the capture `--since` and `--until` have left in the views.

use super::kit::units::{Count, Counted};
use super::kit::{Clock, Text, text};
use crate::model::{Period, RangeSummary, Summary};
use crate::views::summary::message_counts;

/// Returns the sentences that follow the totals of the whole capture.
pub fn describe(range: &RangeSummary, clock: &Clock) -> Text {
    let counts =
        message_counts(&range.totals).map(|(activity, count)| text!("{} {activity}", Count(count)));
    let mut counts = Text::join(counts, ", ");
    if counts.is_empty() {
        counts.put("no messages");
    }
    let mut text = Text::from("That is the whole capture. The views show only the time ");
    text.append(&period(range.period, clock))
        .put(": ")
        .append(&counts)
        .put(".");
    if range.trouble_outside > 0 {
        text.put(" ")
            .append(&trouble_outside(range.trouble_outside))
            .put(".");
    }
    text
}

fn trouble_outside(count: u64) -> Text {
    let verb = if count == 1 { "lies" } else { "lie" };
    text!(
        "{} of the verdict {verb} outside the time range",
        Counted(count, "finding")
    )
}

/// As in "from 2026-12-25 16:20:00 UTC until 2026-12-25 16:21:00 UTC".
fn period(period: Period, clock: &Clock) -> Text {
    let end = |word: &'static str, time| Text::join([word.into(), clock.date(time)], " ");
    let since = period.since.map(|time| end("from", time));
    let until = period.until.map(|time| end("until", time));
    Text::join(since.into_iter().chain(until), " ")
}

/// What to do if the time range hides an error or a warning.
#[derive(Clone, Copy, PartialEq)]
pub enum HiddenTrouble {
    /// The output lists findings, but has no summary to say that more lie outside the range.
    Warn,
    Ignore,
}

/// Returns a warning for standard error if the range misses the capture, or if it hides trouble
/// that the user is to be warned of.
pub fn range_warning(summary: &Summary, clock: &Clock, hidden: HiddenTrouble) -> Option<Text> {
    let (range, (first, last)) = summary.range.zip(summary.capture.period)?;
    let (first, last) = (first.captured(), last.captured());
    // A clock that was set back can make the last packet the earliest.
    let (first, last) = (first.min(last), first.max(last));
    if range.period.overlaps(first, Some(last)) || range.totals.messages() > 0 {
        let is_due = hidden == HiddenTrouble::Warn && range.trouble_outside > 0;
        return is_due.then(|| trouble_outside(range.trouble_outside));
    }
    let captured = Period {
        since: Some(first),
        until: Some(last),
    };
    let mut text = Text::from("the time ");
    text.append(&period(range.period, clock));
    text.put(" holds nothing of the capture, which runs ");
    text.append(&period(captured, clock));
    Some(text)
}
