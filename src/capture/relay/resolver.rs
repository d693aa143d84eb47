//! Looks the broker's name up on another thread, because the system's resolver blocks.
//!
//! Nothing is cached, since a managed broker's address changes when it fails over.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use mio::Waker;

use super::Target;

/// A function that finds the broker's addresses. Tests replace [`ask_the_system`] with their own.
pub type Lookup = fn(&Target) -> io::Result<Vec<SocketAddr>>;

pub fn ask_the_system(target: &Target) -> io::Result<Vec<SocketAddr>> {
    Ok((&target.host[..], target.port).to_socket_addrs()?.collect())
}

pub struct Resolver {
    requests: Sender<()>,
    answers: Receiver<io::Result<Vec<SocketAddr>>>,
    is_asking: bool,
}

impl Resolver {
    /// Starts the thread. `waker` is woken for each answer.
    pub fn new(lookup: Lookup, target: Target, waker: Waker) -> Resolver {
        let (requests, requested) = mpsc::channel();
        let (answered, answers) = mpsc::channel();
        thread::spawn(move || {
            for () in requested {
                answered.send(lookup(&target)).ok();
                waker.wake().ok();
            }
        });
        Resolver {
            requests,
            answers,
            is_asking: false,
        }
    }

    /// Starts a lookup, unless one is under way. All clients that wait share its answer.
    pub fn ask(&mut self) {
        if !self.is_asking {
            self.is_asking = self.requests.send(()).is_ok();
        }
    }

    pub fn take_answer(&mut self) -> Option<io::Result<Vec<SocketAddr>>> {
        let answer = self.answers.try_recv().ok()?;
        self.is_asking = false;
        Some(answer)
    }
}
