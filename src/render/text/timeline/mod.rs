//! Draws the timeline view: all of it, the report's share of it, or an excerpt for the TUI.

mod arguments;
pub mod sheet;
pub mod step;

use self::sheet::Sheet;
use super::Panel;
use super::kit::units::Count;
use super::kit::{Page, Text, text};
use super::report::max_lines;
use crate::views::timeline::{ChannelKey, Highlights, Row, Timeline};

/// The report would rather drop a channel than show fewer steps than this of each.
const FEWEST_STEPS: usize = 6;

impl Panel for Timeline {
    fn draw(&self, page: &mut Page) {
        match self.highlights() {
            Some(highlights) => draw_within_budget(self, &highlights, page),
            None if self.total() == 0 => page.note(&"No commands.".into()),
            None => {
                page.heading("Timeline", &Text::default());
                let mut sheet = Sheet::default();
                page.each(self.rows(), |page, row| sheet.draw(page, &row));
            }
        }
    }
}

/// Draws as many channels as the report has room for, and then as many steps of each.
fn draw_within_budget(view: &Timeline, highlights: &Highlights<'_>, page: &mut Page) {
    for channels in (1..=highlights.candidates()).rev() {
        let fewest_steps = if channels == 1 { 1 } else { FEWEST_STEPS };
        let most_steps = highlights.most_steps(channels).clamp(
            fewest_steps,
            fewest_steps.max(max_lines::TIMELINE / channels),
        );
        let over = if view.is_partial { "over " } else { "" };
        let logins = if view.has_logins {
            ", logins included"
        } else {
            ""
        };
        let remark = text!(
            "{channels} of {over}{}{logins}; all with --show timeline",
            Count(view.total())
        );

        // `fit` counts from 1, which here stands for the fewest steps.
        let sizes = most_steps - fewest_steps + 1;
        let draw = |page: &mut Page, size: usize| {
            page.heading("Timeline", &remark);
            draw_rows(page, &highlights.rows(channels, fewest_steps + size - 1));
        };
        if page.fit(max_lines::TIMELINE, sizes, draw).is_some() {
            break;
        }
    }
}

/// Draws a channel's steps around a packet, or nothing if that channel has no timeline.
pub fn draw_around(view: &Timeline, channel: ChannelKey, packet: u64, page: &mut Page) {
    match view.excerpt(channel, packet) {
        Ok(Some(excerpt)) => {
            let cut = Text::from("⋮ Select a command there to see more; --show timeline has all.");
            if excerpt.has_earlier_steps {
                page.note(&cut);
            }
            draw_rows(page, &excerpt.rows);
            if excerpt.has_later_steps {
                page.note(&cut);
            }
        }
        Ok(None) => {}
        Err(error) => page.fail(error),
    }
}

fn draw_rows(page: &mut Page, rows: &[Row]) {
    let mut sheet = Sheet::default();
    for row in rows {
        sheet.draw(page, row);
    }
}
