//! The thread that reads the inputs and parses their packet headers ahead of the pipeline.

use std::iter;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use crate::capture::{FeedWithKeyLog, Input};
use crate::net::{Dissected, Dissector};

/// The pipeline's thread takes up to this many inputs from the queue at a time.
const TAKEN_AT_ONCE: usize = 3;

/// An input whose packet headers have been parsed, so that it is ready for the pipeline.
pub struct DissectedInput {
    pub input: Input,
    /// The headers of each packet, if the input is a batch.
    pub dissected: Vec<Dissected>,
    /// When the input was read. It is set only for a capture that is running now, which would
    /// lose packets if it had to wait.
    pub read_at: Option<Instant>,
}

/// Reads the inputs and parses their packet headers on another thread. That work needs none of the
/// pipeline's state, so a second core can do it.
pub fn dissect_ahead(
    mut inputs: FeedWithKeyLog,
    queue_length: usize,
) -> impl Iterator<Item = DissectedInput> {
    let (sender, receiver) = mpsc::sync_channel(queue_length);
    thread::spawn(move || {
        let mut dissector = Dissector::default();
        while let Some(input) = inputs.next() {
            let dissected = match &input {
                Input::Batch(batch) => dissector.dissect_all(batch),
                _ => Vec::new(),
            };
            let ready = DissectedInput {
                input,
                dissected,
                read_at: inputs.feed.is_running().then(Instant::now),
            };
            if sender.send(ready).is_err() {
                return;
            }
        }
    });
    iter::from_fn(move || take_several(&receiver)).flatten()
}

/// Waits for an input, and takes those behind it too. The thread that has filled the queue is then
/// woken once for all of them.
fn take_several(receiver: &Receiver<DissectedInput>) -> Option<Vec<DissectedInput>> {
    let first = receiver.recv().ok()?;
    let waiting = iter::once(first).chain(receiver.try_iter());
    Some(waiting.take(TAKEN_AT_ONCE).collect())
}
