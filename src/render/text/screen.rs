//! Puts the chosen views on one output, one after the other.
//!
//! A view is either a *listing*, which writes lines as the records come, or a *panel*, which is
//! drawn once they have all come.

use std::fs::File;
use std::io::{self, Seek};

use super::alerts::AlertListing;
use super::kit::{Page, Style};
use super::live::{CommandLines, Layout, RateListing, Watch};
use super::report::Report;
use super::{LISTINGS, Listing, PANELS, Panel, listing, panel};
use crate::capture::Present;
use crate::model::{Record, Sink, Urgency, View, Views, Wants};
use crate::views::{Extent, TemporaryFile, in_temporary_file};

/// The sink for all text output. The streaming listings come first, then the panels, and then the
/// deferred listings.
pub struct Screen {
    page: Page,
    /// These write to the page as records come.
    streaming: Vec<Box<dyn Listing>>,
    /// These are drawn when the input ends.
    panels: Vec<Box<dyn Panel>>,
    deferred: Vec<DeferredListing>,
}

/// A listing that writes to a temporary file, which is copied to the output when its turn comes.
struct DeferredListing {
    listing: Box<dyn Listing>,
    /// The listing's page, which writes to `file`.
    page: Page,
    file: File,
}

impl Screen {
    /// Shows the views that `--show` has `named`, or else the report.
    ///
    /// `present` is given for a running capture, which someone may be watching. All listings then
    /// write at once, with findings announced between their lines.
    pub fn new(page: Page, named: Option<Views>, present: Option<&Present>) -> io::Result<Screen> {
        let style = &page.style;
        let is_watching = present.is_some();
        let views = named.unwrap_or_else(|| {
            let commands = is_watching.then_some(View::Commands);
            Report::VIEWS.into_iter().chain(commands).collect()
        });
        // With `--full`, each of the report's views is shown on its own and whole.
        let has_report = named.is_none() && style.extent < Extent::Full;
        let is_in_report = |view| has_report && Report::VIEWS.contains(&view);
        let stands_alone = |&view: &View| views.has(view) && !is_in_report(view);

        let mut panels: Vec<_> = PANELS
            .into_iter()
            .filter(stands_alone)
            .filter_map(|view| panel(view, style))
            .collect();
        if has_report {
            panels.push(Box::new(Report::new(style)));
        }

        // It takes far longer to put each message on its command's line, so `--show commands` does
        // that only on a terminal. Only a terminal has a height.
        let shows_messages = named.is_none() || style.height.is_some();
        let mut listings: Vec<_> = LISTINGS
            .into_iter()
            .filter(stands_alone)
            .filter_map(|view| -> Option<Box<dyn Listing>> {
                if view == View::Commands && shows_messages {
                    Some(Box::new(CommandLines::new(Layout::Whole, &style.clock)))
                } else {
                    listing(view, style, is_watching)
                }
            })
            .collect();
        let mut deferred = Vec::new();
        if let Some(present) = present.cloned() {
            if has_report && style.height.is_some() {
                listings = vec![Box::new(Watch::new(views, present, &style.clock))];
            } else {
                listings.push(Box::new(AlertListing::new(views, &style.clock)));
                if views.has(View::Stats) {
                    listings.push(Box::new(RateListing::new(present)));
                }
            }
        } else {
            // Only the first listing can write at once. If the summary is shown, even that one
            // waits, so that the verdict is at the top.
            let streaming = if views.has(View::Summary) { 0 } else { 1 };
            for listing in listings.drain(streaming.min(listings.len())..) {
                deferred.push(DeferredListing::new(listing, style)?);
            }
        }

        Ok(Screen {
            page,
            streaming: listings,
            panels,
            deferred,
        })
    }

    /// Adds a panel that is drawn after those of the views.
    pub fn add_panel(&mut self, panel: impl Panel + 'static) {
        self.panels.push(Box::new(panel));
    }

    /// Adds a panel that is drawn before those of the views.
    pub fn add_first_panel(&mut self, panel: impl Panel + 'static) {
        self.panels.insert(0, Box::new(panel));
    }

    /// Returns whether it writes anything before the input ends.
    pub fn streams(&self) -> bool {
        !self.streaming.is_empty()
    }

    /// Draws the panels, and then adds what the deferred listings have written.
    #[cold]
    fn finish(&mut self) -> io::Result<()> {
        // The streaming listings are dropped here, or one that writes a row for each second would
        // go on below the panels.
        for mut listing in self.streaming.drain(..) {
            listing.write_pending(&mut self.page);
        }
        for panel in &self.panels {
            self.page.gap();
            panel.draw(&mut self.page);
        }
        for deferred in &mut self.deferred {
            if deferred.page.height() > 0 {
                deferred.page.flush()?;
                deferred.file.rewind()?;
                self.page.include(&mut deferred.file);
            }
        }
        Ok(())
    }
}

impl Sink for Screen {
    fn wants(&self) -> Wants {
        let of_panels = self.panels.iter().map(|panel| panel.wants());
        let deferred = self.deferred.iter().map(|deferred| &deferred.listing);
        let of_listings = self.streaming.iter().chain(deferred).map(|it| it.wants());
        of_panels
            .chain(of_listings)
            .max()
            .unwrap_or(Wants::Everything)
    }

    fn record(&mut self, record: &Record<'_>) {
        for listing in &mut self.streaming {
            listing.record(record, &mut self.page);
        }
        for deferred in &mut self.deferred {
            deferred.listing.record(record, &mut deferred.page);
        }
        for panel in &mut self.panels {
            panel.record(record);
        }
        if let Record::Summary(_) = record
            && let Err(error) = self.finish()
        {
            self.page.fail(error);
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        for panel in &mut self.panels {
            panel.unselected(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        for deferred in &mut self.deferred {
            deferred.page.check()?;
        }
        for panel in &mut self.panels {
            panel.flush(urgency)?;
        }
        match urgency {
            Urgency::Later => self.page.check(),
            Urgency::Now => {
                for listing in &mut self.streaming {
                    listing.write_pending(&mut self.page);
                }
                self.page.flush()
            }
        }
    }
}

impl DeferredListing {
    fn new(listing: Box<dyn Listing>, style: &Style) -> io::Result<Self> {
        let file = tempfile::tempfile().map_err(in_temporary_file)?;
        Ok(DeferredListing {
            listing,
            page: Page::stream(style.clone(), TemporaryFile(file.try_clone()?)),
            file,
        })
    }
}
