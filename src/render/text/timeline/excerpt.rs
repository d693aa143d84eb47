//! A part of one lane, for the TUI.

use std::io;

use super::sheet::Sheet;
use super::{Key, Part, Timeline, parts};
use crate::render::text::kit::{Bundle, Page, Text};

/// The bundles on each side of the packet. One holds 32 steps.
const AROUND: usize = 12;

impl Timeline {
    /// Draws the lane's steps that lie around a packet, and nothing if there is no such lane.
    pub fn draw_around(&self, key: Key, packet: u64, page: &mut Page) {
        self.excerpt(key, packet, page).unwrap_or_else(|error| page.fail(error));
    }

    fn excerpt(&self, key: Key, packet: u64, page: &mut Page) -> io::Result<()> {
        let open = self.open.get(key.0).and_then(|lanes| lanes.get(key.1));
        let (head, unfinished) = match (open, self.shelf.under((key, Part::Head)).first()) {
            (Some(lane), _) => {
                let [(_, head), (_, steps)] = parts(key, lane, &self.style);
                (head, steps)
            }
            (None, Some(read)) => (read()?, Bundle::default()),
            (None, None) => return Ok(()),
        };
        let shelved = self.shelf.under((key, Part::Steps));
        let starts_before = |rows: Bundle| rows.rows().next().is_some_and(|(first, _)| first <= packet);
        let middle = shelved.partition_point(|read| read().is_ok_and(starts_before));
        let (start, end) = (middle.saturating_sub(AROUND), shelved.len().min(middle + AROUND));
        let cut = Text::from("⋮ Select a command there to see more; --show timeline has all.");
        if start > 0 {
            page.note(&cut);
        }
        let mut sheet = Sheet::default();
        sheet.start(page, &head);
        page.each(shelved[start..end].iter().map(|read| read()), |page, rows| sheet.add(page, &rows));
        if end < shelved.len() {
            page.note(&cut);
        } else {
            sheet.add(page, &unfinished);
            sheet.finish(page);
        }
        Ok(())
    }
}
