//! Holds a TLS connection back while a growing key log lacks its secret. All others go on.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::session::Sessions;
use super::tls::Tunnel;
use crate::limits::{self, Limit};
use crate::model::{FlowId, Observer, Side, Stamp};
use crate::net::Heard;
use crate::util::budget::{Budget, Share};

pub struct WaitingRoom {
    /// By the numbers of their first packets.
    tunnels: BTreeMap<u64, Rc<RefCell<Tunnel>>>,
    memory: Budget,
}

impl Default for WaitingRoom {
    fn default() -> Self {
        WaitingRoom { tunnels: BTreeMap::new(), memory: Budget::new(&limits::AWAITING_SECRETS) }
    }
}

/// What a connection has had since it began to wait.
pub struct Wait {
    /// The side whose record needs the secret, and when that came.
    cause: (Side, Stamp),
    backlog: Vec<(Side, Stamp, Kept)>,
    bytes: Vec<u8>,
    memory: Share,
    ticks: u32,
}

enum Kept {
    Bytes(Range<usize>),
    Other(Heard<'static>),
}

impl Wait {
    fn keep(&mut self, from: Side, stamp: Stamp, heard: Heard<'_>) -> Result<(), &'static Limit> {
        let (start, bytes) = (self.bytes.len(), if let Heard::Bytes(bytes) = heard { bytes } else { &[] });
        if start > limits::AWAITING_ONE_SECRET.max {
            return Err(&limits::AWAITING_ONE_SECRET);
        }
        self.memory.grow(bytes.len() + size_of::<(Side, Stamp, Kept)>())?;
        self.bytes.extend(bytes);
        let kept = match heard {
            Heard::Bytes(_) => Kept::Bytes(start..self.bytes.len()),
            Heard::Start => Kept::Other(Heard::Start),
            Heard::Origin(offset) => Kept::Other(Heard::Origin(offset)),
            Heard::Gap(gap) => Kept::Other(Heard::Gap(gap)),
            Heard::Unseen => Kept::Other(Heard::Unseen),
            Heard::Signal(signal) => Kept::Other(Heard::Signal(signal)),
        };
        self.backlog.push((from, stamp, kept));
        Ok(())
    }
}

impl<O: Observer> Sessions<O> {
    /// Decrypts what was heard, or keeps it for later.
    #[inline(never)]
    pub(super) fn admit(&mut self, shared: &Rc<RefCell<Tunnel>>, from: Side, stamp: Stamp, heard: Heard<'_>) {
        let tunnel = &mut *shared.borrow_mut();
        tunnel.clear_ciphertext(from, heard);
        self.pass(tunnel, from, stamp, heard);
        if tunnel.wait.is_some() {
            self.waiting.tunnels.insert(tunnel.ends.started.packet, shared.clone());
        }
    }

    pub(super) fn is_waiting(&self, FlowId(first_packet): FlowId) -> bool {
        self.waiting.tunnels.contains_key(&first_packet)
    }

    fn pass(&mut self, tunnel: &mut Tunnel, from: Side, stamp: Stamp, heard: Heard<'_>) {
        if let Some(wait) = &mut tunnel.wait {
            if wait.keep(from, stamp, heard).is_ok() {
                return;
            }
            tunnel.tls.stop_waiting();
            self.catch_up(tunnel);
        }
        self.decrypt(tunnel, from, stamp, heard);
        if matches!(heard, Heard::Bytes(_)) && tunnel.tls.take_stall(from) {
            let (backlog, bytes, ticks) = Default::default();
            let memory = self.waiting.memory.share();
            tunnel.wait = Some(Wait { cause: (from, stamp), backlog, bytes, memory, ticks });
        }
    }

    /// It may come to wait again, for the other side's secret.
    fn catch_up(&mut self, tunnel: &mut Tunnel) {
        let Some(Wait { cause: (from, stamp), backlog, bytes, memory, .. }) = tunnel.wait.take() else {
            return;
        };
        drop(memory);
        self.pass(tunnel, from, stamp, Heard::Bytes(&[]));
        for (from, stamp, kept) in backlog {
            match kept {
                Kept::Bytes(range) => self.pass(tunnel, from, stamp, Heard::Bytes(&bytes[range])),
                Kept::Other(heard) => self.pass(tunnel, from, stamp, heard),
            }
        }
    }

    /// Lets those go on whose secrets have come, or whose time is up.
    pub fn tick(&mut self) {
        self.review(1);
    }

    /// The input has ended, so nothing waits any more.
    pub fn stop_waiting(&mut self) {
        self.decryptor.log.may_grow = false;
        self.review(limits::TICKS_FOR_A_SECRET);
    }

    fn review(&mut self, ticks: u32) {
        for (first_packet, shared) in std::mem::take(&mut self.waiting.tunnels) {
            let mut tunnel = shared.borrow_mut();
            let Tunnel { wait, tls, .. } = &mut *tunnel;
            if let Some(wait) = wait {
                wait.ticks += ticks;
                if wait.ticks >= limits::TICKS_FOR_A_SECRET {
                    tls.stop_waiting();
                }
                if !tls.awaits_secret(wait.cause.0, &self.decryptor.log) {
                    self.catch_up(&mut tunnel);
                }
            }
            drop(tunnel);
            if shared.borrow().wait.is_some() {
                self.waiting.tunnels.insert(first_packet, shared);
            } else if Rc::strong_count(&shared) == 1 {
                // Its TCP connection ended while it waited.
                let other = self.leave(shared);
                self.count_ended(FlowId(first_packet), other);
            }
        }
    }
}
