//! A thread that finishes parcels of output and writes them, while the pipeline goes on.

use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use crate::model::Urgency;

pub struct Worker<P> {
    parcels: SyncSender<(P, Urgency)>,
    flushed: Receiver<()>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl<P: Send + 'static> Worker<P> {
    /// `start` runs on the thread, and gives what writes each parcel. An urgent one must be flushed.
    pub fn spawn<W>(start: impl FnOnce() -> W + Send + 'static) -> Self
    where
        W: FnMut(P, Urgency) -> io::Result<()>,
    {
        let ((parcels, incoming), (done, flushed)) = (mpsc::sync_channel(8), mpsc::channel());
        let thread = thread::spawn(move || {
            let mut write = start();
            for (parcel, urgency) in incoming {
                write(parcel, urgency)?;
                if urgency == Urgency::Now {
                    done.send(()).ok();
                }
            }
            Ok(())
        });
        Worker {
            parcels,
            flushed,
            thread: Some(thread),
        }
    }

    /// Waits for an urgent parcel to be written. An error may be that of an earlier one.
    pub fn send(&mut self, parcel: P, urgency: Urgency) -> io::Result<()> {
        let is_sent = self.parcels.send((parcel, urgency)).is_ok();
        if is_sent && (urgency == Urgency::Later || self.flushed.recv().is_ok()) {
            return Ok(());
        }
        // The thread ends early only with an error.
        let Some(thread) = self.thread.take() else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
