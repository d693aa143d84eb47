//! A part of one channel timeline, for the TUI.

use std::io;

use super::sheet::Sheet;
use super::{Key, Part, Timeline, parts};
use crate::render::text::kit::{Page, RowBlock, Text};

/// The blocks on each side of the packet. One holds 32 steps.
const AROUND: usize = 12;

impl Timeline {
    /// Draws the channel timeline's steps that lie around a packet, and nothing if there is no such channel timeline.
    pub fn draw_around(&self, key: Key, packet: u64, page: &mut Page) {
        self.excerpt(key, packet, page)
            .unwrap_or_else(|error| page.fail(error));
    }

    fn excerpt(&self, key: Key, packet: u64, page: &mut Page) -> io::Result<()> {
        let open = self
            .open
            .get(key.0)
            .and_then(|channel_timelines| channel_timelines.get(key.1));
        let (head, unfinished) = match (open, self.spool.under((key, Part::Head)).first()) {
            (Some(channel_timeline), _) => {
                let [(_, head), (_, steps)] = parts(key, channel_timeline, &self.style);
                (head, steps)
            }
            (None, Some(read)) => (read()?, RowBlock::default()),
            (None, None) => return Ok(()),
        };
        let shelved = self.spool.under((key, Part::Steps));
        let starts_before =
            |rows: RowBlock| rows.rows().next().is_some_and(|(first, _)| first <= packet);
        let middle = shelved.partition_point(|read| read().is_ok_and(starts_before));
        let (start, end) = (
            middle.saturating_sub(AROUND),
            shelved.len().min(middle + AROUND),
        );
        let cut = Text::from("⋮ Select a command there to see more; --show timeline has all.");
        if start > 0 {
            page.note(&cut);
        }
        let mut sheet = Sheet::default();
        sheet.start(page, &head);
        page.each(
            shelved[start..end].iter().map(|read| read()),
            |page, rows| sheet.add(page, &rows),
        );
        if end < shelved.len() {
            page.note(&cut);
        } else {
            sheet.add(page, &unfinished);
            sheet.finish(page);
        }
        Ok(())
    }
}
