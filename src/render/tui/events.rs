//! Reads keys and mouse events on a thread of its own.
//!
//! crossterm can spin for ever on a terminal that has been hung up, and the run must still come to its end.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use ratatui::crossterm::event::{self, Event};

/// How soon the thread notices that nobody wants events any more.
const POLL: Duration = Duration::from_millis(20);

pub struct Events {
    receiver: Receiver<Event>,
    /// The thread reads for as long as this lives.
    _wanted: Arc<()>,
}

impl Events {
    pub fn start() -> Events {
        let (sender, receiver) = mpsc::channel();
        let wanted = Arc::new(());
        let still_wanted = Arc::downgrade(&wanted);
        thread::spawn(move || {
            while still_wanted.strong_count() > 0 {
                if event::poll(POLL).ok()? {
                    sender.send(event::read().ok()?).ok()?;
                }
            }
            Some(())
        });
        Events {
            receiver,
            _wanted: wanted,
        }
    }

    /// The error is `Disconnected` once the terminal cannot be read.
    pub fn next(&self, wait: Duration) -> Result<Event, mpsc::RecvTimeoutError> {
        self.receiver.recv_timeout(wait)
    }
}
