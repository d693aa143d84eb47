//! Reads keys and mouse events on a thread of its own.
//!
//! crossterm can spin for ever on a terminal that has been hung up, and the run must still end.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use ratatui::crossterm::event::{self, Event};

use crate::os::terminal::read_event;

/// How soon the thread notices that its [`Events`] has been dropped.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Events {
    receiver: Receiver<Event>,
    /// The thread reads for as long as this lives.
    _keep_reading: Arc<()>,
}

impl Events {
    pub fn start() -> Events {
        let (sender, receiver) = mpsc::channel();
        let keep_reading = Arc::new(());
        let weak = Arc::downgrade(&keep_reading);
        thread::spawn(move || forward_events(&sender, &weak));
        Events {
            receiver,
            _keep_reading: keep_reading,
        }
    }

    /// Waits for the next event. The error is `Disconnected` once the terminal cannot be read.
    pub fn next(&self, timeout: Duration) -> Result<Event, RecvTimeoutError> {
        self.receiver.recv_timeout(timeout)
    }
}

fn forward_events(sender: &Sender<Event>, keep_reading: &Weak<()>) -> io::Result<()> {
    while keep_reading.strong_count() > 0 {
        if event::poll(POLL_INTERVAL)?
            && let Some(event) = read_event()?
            && sender.send(event).is_err()
        {
            break;
        }
    }
    Ok(())
}
