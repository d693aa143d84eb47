//! Saves the body of each message on its way to the view.

use std::io;

use crate::console;
use crate::export::BodyFolder;
use crate::model::{Record, Sink, Urgency};

pub struct BodySaver<S> {
    folder: BodyFolder,
    next: S,
    outcome: io::Result<()>,
    has_ended: bool,
}

impl<S> BodySaver<S> {
    pub fn new(folder: BodyFolder, next: S) -> Self {
        BodySaver {
            folder,
            next,
            outcome: Ok(()),
            has_ended: false,
        }
    }
}

impl<S: Sink> Sink for BodySaver<S> {
    fn record(&mut self, record: &Record<'_>) {
        if let (Record::Message(_, message, notes), Ok(())) = (record, &self.outcome) {
            self.outcome = self.folder.save(notes.id, message).map(drop);
        }
        self.has_ended = matches!(record, Record::Summary(_));
        self.next.record(record);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        let shown = self.next.flush(urgency);
        std::mem::replace(&mut self.outcome, Ok(()))?;
        if std::mem::take(&mut self.has_ended) {
            console::STDOUT.drain().ok();
            console::say(&self.folder);
        }
        shown
    }
}
