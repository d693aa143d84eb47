//! Puts the chosen views on one output, one after the other.

use std::fs::File;
use std::io::{self, Seek};

use super::kit::{Page, in_temporary_file};
use super::{LISTINGS, Listing, PANELS, Panel, listing, panel};
use crate::model::*;

pub struct Screen {
    page: Page,
    /// These write to the page as records come.
    listings: Vec<Box<dyn Listing>>,
    waiting: Vec<Waiting>,
    panels: Vec<Box<dyn Panel>>,
}

/// A listing that writes to a temporary file until it is its turn.
struct Waiting {
    listing: Box<dyn Listing>,
    page: Page,
    file: File,
}

impl Screen {
    /// Where someone is `watching`, the listings are interleaved.
    pub fn new(page: Page, views: Views, watching: bool) -> io::Result<Screen> {
        let style = &page.style;
        let mut listings: Vec<_> =
            LISTINGS.into_iter().filter(|&it| views.has(it)).filter_map(listing).collect();
        let panels =
            PANELS.into_iter().filter(|&it| views.has(it)).filter_map(|it| panel(it, style)).collect();
        let wait = |listing| {
            let file = tempfile::tempfile().map_err(in_temporary_file)?;
            Ok(Waiting { listing, page: Page::stream(style.clone(), file.try_clone()?), file })
        };
        let at_once = if watching { listings.len() } else { listings.len().min(1) };
        let waiting = listings.drain(at_once..).map(wait).collect::<io::Result<_>>()?;
        Ok(Screen { page, listings, waiting, panels })
    }

    fn finish(&mut self) -> io::Result<()> {
        for Waiting { page, file, .. } in self.waiting.iter_mut().filter(|it| it.page.height() > 0) {
            page.flush()?;
            file.rewind()?;
            self.page.include(file);
        }
        for panel in &self.panels {
            self.page.gap();
            panel.draw(&mut self.page);
        }
        Ok(())
    }
}

impl Sink for Screen {
    #[inline]
    fn record(&mut self, record: &Record<'_>) {
        self.listings.iter_mut().for_each(|listing| listing.record(record, &mut self.page));
        self.waiting.iter_mut().for_each(|it| it.listing.record(record, &mut it.page));
        self.panels.iter_mut().for_each(|panel| panel.record(record));
        if let Record::Summary(_) = record {
            self.finish().unwrap_or_else(|error| self.page.fail(error));
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.waiting.iter_mut().try_for_each(|it| it.page.check())?;
        self.panels.iter_mut().try_for_each(|panel| panel.flush(urgency))?;
        match urgency {
            Urgency::Later => self.page.check(),
            Urgency::Now => self.page.flush(),
        }
    }
}
