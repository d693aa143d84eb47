//! Queues the relay's packets for the analysis, and never waits for it.

use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};

use crate::capture::made_up::Segment;
use crate::capture::stop::now;
use crate::capture::{Batch, Input, LinkType, PacketEntry};
use crate::limits::MIB;
use crate::model::{DialStep, RelayFailure, RelayProblem, Stamp, Time, UpstreamCredentials};

/// How much memory may wait for the analysis.
const MAX_QUEUED: usize = 32 * MIB;
/// Once the queue has been full, packets are skipped until it is down to this. One long gap costs
/// the analysis fewer messages than many short ones.
const RESUME_AT: usize = MAX_QUEUED / 2;
/// A batch is sent on at this size, and otherwise with the next tick.
const BATCH_BYTES: usize = 256 * 1024;
/// About how much memory an input takes besides its packets.
const INPUT_OVERHEAD: usize = 512;

/// The sending end of the queue from the relay's thread to the analysis.
pub struct Recorder {
    /// The broker's host and port, for failures.
    upstream: String,
    credentials: UpstreamCredentials,
    /// The failures that wait for room in the queue. Those that are alike share an entry.
    deferred: Vec<RelayFailure>,
    /// The queue of inputs, each with the bytes of memory that it takes.
    queue: Sender<(Input, usize)>,
    /// The bytes of memory that the whole queue takes.
    queued: Arc<AtomicUsize>,
    is_full: bool,
    /// The packets of the next batch.
    buffer: Vec<u8>,
    packets: Vec<PacketEntry>,
    /// The number of the latest packet.
    last_packet: u64,
    /// How many packets there has been no room for.
    skipped: u64,
    /// The total of skipped packets that was last reported.
    reported: Option<u64>,
}

impl Recorder {
    /// Returns a recorder and the other end of the queue, which ends when the recorder is dropped.
    pub fn new(
        upstream: String,
        credentials: UpstreamCredentials,
    ) -> (Recorder, impl Iterator<Item = Input> + Send + use<>) {
        let (queue, receiver) = mpsc::channel();
        let queued = Arc::new(AtomicUsize::new(0));
        let recorder = Recorder {
            upstream,
            credentials,
            deferred: Vec::new(),
            queue,
            queued: Arc::clone(&queued),
            is_full: false,
            buffer: Vec::new(),
            packets: Vec::new(),
            last_packet: 0,
            skipped: 0,
            reported: None,
        };
        let inputs = receiver.into_iter().map(move |(input, size)| {
            queued.fetch_sub(size, Ordering::Relaxed);
            input
        });
        (recorder, inputs)
    }

    /// Returns whether the analysis is keeping up, so that more may be queued.
    pub fn has_room(&mut self) -> bool {
        let limit = if self.is_full { RESUME_AT } else { MAX_QUEUED };
        self.is_full = self.queued.load(Ordering::Relaxed) > limit;
        !self.is_full
    }

    /// Counts a packet that there was no room for.
    pub fn skip(&mut self) {
        self.skipped += 1;
    }

    /// Queues a packet. The caller must first ask [`has_room`](Self::has_room), unless the packet
    /// may not be skipped.
    pub fn packet(&mut self, time: Time, segment: &Segment<'_>) {
        let start = self.buffer.len();
        segment.write(&mut self.buffer);
        self.last_packet += 1;
        self.packets.push(PacketEntry {
            stamp: Stamp::new(self.last_packet, time),
            link: LinkType::RAW,
            interface: 0,
            data: start..self.buffer.len(),
            length: (self.buffer.len() - start) as u32,
        });
        if self.buffer.len() >= BATCH_BYTES {
            self.send_batch();
        }
    }

    /// Reports one failure to serve a client. `address` is the broker's, if it is known.
    pub fn failure(&mut self, address: Option<SocketAddr>, problem: RelayProblem) {
        self.failures(1, address, problem);
    }

    /// Reports `count` failures. A failure is never skipped, since `--fail-on` must see it.
    pub fn failures(&mut self, count: u64, address: Option<SocketAddr>, problem: RelayProblem) {
        let is_alike = |known: &RelayFailure| match (&known.problem, &problem) {
            (RelayProblem::Unanswered(known, so_far), RelayProblem::Unanswered(step, waited)) => {
                known == step && (*so_far < DialStep::OVERDUE) == (*waited < DialStep::OVERDUE)
            }
            (known, problem) => known == problem,
        };
        match self
            .deferred
            .iter_mut()
            .find(|known| known.address == address && is_alike(known))
        {
            Some(known) => {
                known.count += count;
                if let (RelayProblem::Unanswered(_, longest), RelayProblem::Unanswered(_, waited)) =
                    (&mut known.problem, problem)
                {
                    *longest = waited.max(*longest);
                }
            }
            None => self.deferred.push(RelayFailure {
                upstream: self.upstream.clone(),
                address,
                problem,
                count,
                credentials: self.credentials,
            }),
        }
        if self.has_room() {
            self.send_failures();
        }
    }

    fn send_failures(&mut self) {
        for failure in mem::take(&mut self.deferred) {
            self.send(Input::RelayFailure(Box::new(failure)), 0);
        }
    }

    /// Sends the packets so far. Time stands still for the analysis while packets are skipped.
    pub fn tick(&mut self) {
        self.send_batch();
        if self.has_room() {
            self.send_tick();
        }
    }

    pub fn finish(mut self) {
        self.send_batch();
        self.send_tick();
    }

    fn send_tick(&mut self) {
        self.send_failures();
        self.report_skipped();
        self.send(Input::Tick(Some(now())), 0);
    }

    fn send_batch(&mut self) {
        if self.packets.is_empty() {
            return;
        }
        self.report_skipped();
        // The buffer is copied and used again, so that a batch takes no more memory than it needs.
        let batch = Batch {
            buffer: self.buffer.clone().into(),
            packets: mem::take(&mut self.packets),
            ..Batch::default()
        };
        self.buffer.clear();
        let size = batch.buffer.len() + batch.packets.capacity() * size_of::<PacketEntry>();
        self.send(Input::Batch(batch), size);
    }

    /// Reports how many packets have been skipped. This has to come ahead of any later time, or
    /// what was skipped would be taken for a silence.
    fn report_skipped(&mut self) {
        if self.reported.replace(self.skipped) != Some(self.skipped) {
            self.send(Input::Dropped(self.skipped, now()), 0);
        }
    }

    fn send(&self, input: Input, size: usize) {
        let size = size + INPUT_OVERHEAD;
        self.queued.fetch_add(size, Ordering::Relaxed);
        // If the analysis has ended, the traffic still goes on until the stop.
        self.queue.send((input, size)).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_counted_and_not_skipped_while_the_queue_is_full() {
        let (mut recorder, inputs) = Recorder::new("mq:5672".into(), Default::default());
        recorder.send(Input::Withheld, MAX_QUEUED);
        for _ in 0..1000 {
            recorder.failure(None, RelayProblem::Refused);
        }
        recorder.finish();
        let counts = inputs.filter_map(|input| match input {
            Input::RelayFailure(failure) => Some(failure.count),
            Input::Dropped(skipped, _) => Some(skipped),
            _ => None,
        });
        assert_eq!(counts.collect::<Vec<_>>(), [1000, 0]);
    }
}
