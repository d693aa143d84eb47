//! The list of commands when it is the only view. A second thread adds the head of each line, and writes.

use std::io::{self, Write};

use super::commands::{Head, Margin, tail};
use super::kit::{Page, Style, Text};
use crate::model::{Record, Sink, Urgency};
use crate::render::worker::Worker;

/// A parcel is sent at this many lines, or bytes of their tails.
const LINES: usize = 2048;
const BYTES: usize = 128 * 1024;

pub struct CommandStream {
    style: Style,
    parcel: Parcel,
    worker: Worker<Parcel>,
    outcome: io::Result<()>,
}

struct Parcel {
    /// Each with the end of its tail.
    heads: Vec<(Head, usize)>,
    tails: Text,
}

impl CommandStream {
    pub fn new(style: Style, output: impl Write + Send + 'static) -> Self {
        let page_style = style.clone();
        let worker = Worker::spawn(move || {
            let mut margin = Margin::new(&page_style.clock);
            let mut page = Page::stream(page_style, output);
            move |parcel: Parcel, urgency| {
                parcel.write(&mut margin, &mut page);
                if urgency == Urgency::Now {
                    page.flush()
                } else {
                    page.check()
                }
            }
        });
        CommandStream {
            parcel: Parcel::new(&style),
            style,
            worker,
            outcome: Ok(()),
        }
    }

    #[cold]
    fn send(&mut self, urgency: Urgency) {
        let parcel = std::mem::replace(&mut self.parcel, Parcel::new(&self.style));
        if self.outcome.is_ok() {
            self.outcome = self.worker.send(parcel, urgency);
        }
    }
}

impl Sink for CommandStream {
    #[inline]
    fn record(&mut self, record: &Record<'_>) {
        let Record::Command(origin, command, notes) = record else {
            return;
        };
        let Parcel { heads, tails } = &mut self.parcel;
        tail(tails, origin.stamp, command, notes, self.style.extent);
        heads.push((Head::of(origin, command), tails.size()));
        if heads.len() == LINES || tails.size() >= BYTES {
            self.send(Urgency::Later);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if urgency == Urgency::Now {
            self.send(urgency);
        }
        std::mem::replace(&mut self.outcome, Ok(()))
    }
}

impl Parcel {
    fn new(style: &Style) -> Self {
        Parcel {
            heads: Vec::with_capacity(LINES),
            tails: Text::with_room(BYTES + 4096, style.colour),
        }
    }

    fn write(&self, margin: &mut Margin, page: &mut Page) {
        let mut start = 0;
        for (head, end) in &self.heads {
            page.write(|text| {
                _ = head
                    .write(margin, text)
                    .append_part(&self.tails, start..*end)
            });
            start = *end;
        }
    }
}
