//! The sink behind `--save-bodies`, which saves the body of each message on its way to the view.

use std::{io, mem};

use crate::console;
use crate::export::BodyFolder;
use crate::model::{Record, Sink, Urgency};

pub struct BodySaver<S> {
    folder: BodyFolder,
    next: S,
    /// Why a body could not be saved. No more are saved until a flush has returned this error.
    error: Option<io::Error>,
    /// The summary has arrived, so the next flush reports what was saved.
    has_ended: bool,
}

impl<S> BodySaver<S> {
    pub fn new(folder: BodyFolder, next: S) -> Self {
        BodySaver {
            folder,
            next,
            error: None,
            has_ended: false,
        }
    }
}

impl<S: Sink> Sink for BodySaver<S> {
    fn record(&mut self, record: &Record<'_>) {
        if let Record::Message(_, message, notes) = record
            && self.error.is_none()
        {
            self.error = self.folder.save(notes.id, message).err();
        }
        self.has_ended = matches!(record, Record::Summary(_));
        self.next.record(record);
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.next.unselected(record);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        let flushed = self.next.flush(urgency);
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        if mem::take(&mut self.has_ended) {
            console::say_after_output(&self.folder);
        }
        flushed
    }
}
