//! Works out the findings that a saved file shows by itself, so that its comments give away nothing
//! that was kept out of it.

use std::path::Path;
use std::rc::Rc;

use super::save_error::SaveError;
use crate::capture::{Files, Input, Stop};
use crate::export::{Commenter, Comments};
use crate::model::{Bodies, Detail, Disclosure, Record, Sink, Values};
use crate::net::Dissector;
use crate::pipeline::{Pipeline, Settings};

/// A sink that drops every record. A later pass uses it, because the first pass has shown them
/// already.
pub struct DiscardSink;

impl Sink for DiscardSink {
    fn record(&mut self, _: &Record<'_>) {}
}

/// Analyses a saved file with no key log and no broker's state, and adds its findings to `comments`.
/// `settings` are those of the run.
pub fn collect(
    saved: &Path,
    settings: &Settings,
    comments: Comments,
    stop: &Stop,
) -> Result<Comments, SaveError> {
    let mut settings = Settings {
        // The file holds filler, pseudonyms and new checksums in place of what was kept out of it,
        // and the comments are to quote those.
        disclosure: Disclosure {
            bodies: Bodies::Shown,
            values: Values::Shown,
            ..settings.disclosure
        },
        detail: Detail::Commands,
        ..settings.clone()
    };
    settings.analysis.broker_state = None;

    let mut commenter = Commenter {
        comments: Rc::new(comments.into()),
        next: &mut DiscardSink,
    };
    let mut pipeline = Pipeline::new(settings, &mut commenter);
    let mut dissector = Dissector::default();
    let feed = Files::open(&[saved.into()])?.feed();
    for input in feed.until(stop.clone(), None) {
        if let Input::Batch(batch) = input {
            pipeline.batch(&batch, &dissector.dissect_all(&batch), &[]);
        }
    }
    pipeline.finish();
    Ok(commenter.comments.take())
}
