//! A thread that does a part of a renderer's work, so that the main thread can go on decoding.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

/// The most jobs that may be on their way, which bounds their memory.
const MOST_PENDING: usize = 8;

/// Does jobs on a thread of its own, and gives them back in the same order. A job that has come
/// back holds its result, and its buffers can be used for the next one.
pub struct Worker<Job> {
    submitted: Sender<Job>,
    finished: Receiver<Job>,
    /// How many jobs have not been given back yet.
    pending: usize,
}

impl<Job: Send + 'static> Worker<Job> {
    /// Starts a thread that calls `work` with each job. It ends when the worker is dropped.
    pub fn spawn(mut work: impl FnMut(&mut Job) + Send + 'static) -> Self {
        let (submitted, jobs) = mpsc::channel();
        let (results, finished) = mpsc::channel();
        thread::spawn(move || {
            for mut job in jobs {
                work(&mut job);
                results.send(job).ok();
            }
        });
        Worker {
            submitted,
            finished,
            pending: 0,
        }
    }

    /// Hands over a job, and gives back the oldest one if that is finished. It waits for that one
    /// only if too many are pending.
    pub fn exchange(&mut self, job: Job) -> Option<Job> {
        self.submitted.send(job).ok();
        self.pending += 1;
        if self.pending > MOST_PENDING {
            return self.wait_for_oldest();
        }
        let oldest = self.finished.try_recv().ok()?;
        self.pending -= 1;
        Some(oldest)
    }

    /// Gives back the oldest job once it is finished, or `None` if no job is pending.
    pub fn wait_for_oldest(&mut self) -> Option<Job> {
        self.pending = self.pending.checked_sub(1)?;
        let oldest = self.finished.recv();
        Some(oldest.expect("the thread runs as long as its worker exists"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_job_comes_back_in_order_and_few_are_pending() {
        let mut worker = Worker::spawn(|number: &mut usize| *number *= 2);
        let mut results = Vec::new();
        for number in 0..100 {
            results.extend(worker.exchange(number));
            assert!(number + 1 - results.len() <= MOST_PENDING);
        }
        results.extend(std::iter::from_fn(|| worker.wait_for_oldest()));
        assert!(results.into_iter().eq((0..200).step_by(2)));
    }
}
