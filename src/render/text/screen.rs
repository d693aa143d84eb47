//! Puts the chosen views on one output, one after the other.

use std::fs::File;
use std::io::{self, Seek};

use super::alerts::Alerts;
use super::commands::Margin;
use super::kit::{Extent, Page, TemporaryFile, in_temporary_file};
use super::report::Report;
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
    /// With no views named, it shows the report. Where someone is `watching`, listings are interleaved.
    pub fn new(page: Page, named: Option<Views>, watching: bool) -> io::Result<Screen> {
        let style = &page.style;
        let views = named.unwrap_or_else(|| {
            let commands = watching.then_some(View::Commands);
            Report::VIEWS.into_iter().chain(commands).collect()
        });
        let is_report = named.is_none() && style.extent < Extent::Full;
        let shows = |&view: &View| views.has(view) && !(is_report && Report::VIEWS.contains(&view));
        let mut listings: Vec<_> = LISTINGS
            .into_iter()
            .filter(shows)
            .filter_map(|it| listing(it, style))
            .collect();
        let mut panels: Vec<_> = PANELS
            .into_iter()
            .filter(shows)
            .filter_map(|it| panel(it, style))
            .collect();
        if is_report {
            panels.push(Box::new(Report::new(style)));
        }
        if watching {
            listings.push(Box::new(Alerts::new(Margin::new(&style.clock), views)));
        }
        let wait = |listing| {
            let file = tempfile::tempfile().map_err(in_temporary_file)?;
            Ok(Waiting {
                listing,
                page: Page::stream(style.clone(), TemporaryFile(file.try_clone()?)),
                file,
            })
        };
        // The verdict is worth waiting for.
        let at_once = match watching {
            true => listings.len(),
            false => listings.len().min(usize::from(!views.has(View::Summary))),
        };
        let waiting = listings
            .drain(at_once..)
            .map(wait)
            .collect::<io::Result<_>>()?;
        Ok(Screen {
            page,
            listings,
            waiting,
            panels,
        })
    }

    /// Returns whether it writes anything before the input ends.
    pub fn streams(&self) -> bool {
        !self.listings.is_empty()
    }

    fn show_all(&mut self, record: &Record<'_>) {
        self.listings
            .iter_mut()
            .for_each(|listing| listing.record(record, &mut self.page));
        self.waiting
            .iter_mut()
            .for_each(|it| it.listing.record(record, &mut it.page));
        self.panels
            .iter_mut()
            .for_each(|panel| panel.record(record));
        if let Record::Summary(_) = record {
            self.finish().unwrap_or_else(|error| self.page.fail(error));
        }
    }

    fn finish(&mut self) -> io::Result<()> {
        for panel in &self.panels {
            self.page.gap();
            panel.draw(&mut self.page);
        }
        for Waiting { page, file, .. } in self.waiting.iter_mut().filter(|it| it.page.height() > 0)
        {
            page.flush()?;
            file.rewind()?;
            self.page.include(file);
        }
        Ok(())
    }
}

impl Sink for Screen {
    fn record(&mut self, record: &Record<'_>) {
        self.show_all(record);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.waiting.iter_mut().try_for_each(|it| it.page.check())?;
        self.panels
            .iter_mut()
            .try_for_each(|panel| panel.flush(urgency))?;
        match urgency {
            Urgency::Later => self.page.check(),
            Urgency::Now => {
                self.listings
                    .iter_mut()
                    .for_each(|listing| listing.settle(&mut self.page));
                self.page.flush()
            }
        }
    }
}
