//! Lets a run with a command after `--` go on when nobody reads its output any more.

use std::io;

use crate::model::{Record, Sink, Urgency};

/// A view that is dropped when its reader goes away, as `head` does. The command still needs the
/// relay then, and `--fail-on` still has to see the rest.
pub struct DispensableView(pub Option<Box<dyn Sink>>);

impl Sink for DispensableView {
    fn record(&mut self, record: &Record<'_>) {
        if let Some(view) = &mut self.0 {
            view.record(record);
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        if let Some(view) = &mut self.0 {
            view.unselected(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        match self.0.as_mut().map_or(Ok(()), |view| view.flush(urgency)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.0 = None;
                Ok(())
            }
            flushed => flushed,
        }
    }
}
