//! Holds a TLS connection back while a growing key log lacks its secret. All others go on.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::session::Sessions;
use super::tls::TlsSession;
use crate::limits::{self, Limit};
use crate::model::{FlowId, Observer, Side, Stamp};
use crate::net::StreamEvent;
use crate::util::budget::{Budget, Share};

pub struct WaitingRoom {
    /// By the numbers of their first packets.
    sessions: BTreeMap<u64, Rc<RefCell<TlsSession>>>,
    memory: Budget,
}

impl Default for WaitingRoom {
    fn default() -> Self {
        WaitingRoom {
            sessions: BTreeMap::new(),
            memory: Budget::new(&limits::AWAITING_SECRETS),
        }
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
    Other(StreamEvent<'static>),
}

impl Wait {
    fn keep(
        &mut self,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) -> Result<(), &'static Limit> {
        let (start, bytes) = (
            self.bytes.len(),
            if let StreamEvent::Bytes(bytes) = stream_event {
                bytes
            } else {
                &[]
            },
        );
        if start > limits::AWAITING_ONE_SECRET.max {
            return Err(&limits::AWAITING_ONE_SECRET);
        }
        self.memory
            .grow(bytes.len() + size_of::<(Side, Stamp, Kept)>())?;
        self.bytes.extend(bytes);
        let kept = match stream_event {
            StreamEvent::Bytes(_) => Kept::Bytes(start..self.bytes.len()),
            StreamEvent::Start => Kept::Other(StreamEvent::Start),
            StreamEvent::Origin(offset) => Kept::Other(StreamEvent::Origin(offset)),
            StreamEvent::Gap(gap) => Kept::Other(StreamEvent::Gap(gap)),
            StreamEvent::Unseen => Kept::Other(StreamEvent::Unseen),
            StreamEvent::Signal(signal) => Kept::Other(StreamEvent::Signal(signal)),
        };
        self.backlog.push((from, stamp, kept));
        Ok(())
    }
}

impl<O: Observer> Sessions<O> {
    /// Decrypts a stream event, or keeps it for later.
    pub(super) fn admit(
        &mut self,
        shared: &Rc<RefCell<TlsSession>>,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) {
        let tls_session = &mut *shared.borrow_mut();
        tls_session.clear_ciphertext(from, stream_event);
        self.pass(tls_session, from, stamp, stream_event);
        if tls_session.wait.is_some() {
            self.waiting
                .sessions
                .insert(tls_session.ends.started.packet, shared.clone());
        }
    }

    pub(super) fn is_waiting(&self, FlowId(first_packet): FlowId) -> bool {
        self.waiting.sessions.contains_key(&first_packet)
    }

    fn pass(
        &mut self,
        tls_session: &mut TlsSession,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) {
        if let Some(wait) = &mut tls_session.wait {
            if wait.keep(from, stamp, stream_event).is_ok() {
                return;
            }
            tls_session.tls.stop_waiting();
            self.catch_up(tls_session);
        }
        self.decrypt(tls_session, from, stamp, stream_event);
        if matches!(stream_event, StreamEvent::Bytes(_)) && tls_session.tls.take_stall(from) {
            let (backlog, bytes, ticks) = Default::default();
            let memory = self.waiting.memory.share();
            tls_session.wait = Some(Wait {
                cause: (from, stamp),
                backlog,
                bytes,
                memory,
                ticks,
            });
        }
    }

    /// It may come to wait again, for the other side's secret.
    fn catch_up(&mut self, tls_session: &mut TlsSession) {
        let Some(Wait {
            cause: (from, stamp),
            backlog,
            bytes,
            memory,
            ..
        }) = tls_session.wait.take()
        else {
            return;
        };
        drop(memory);
        self.pass(tls_session, from, stamp, StreamEvent::Bytes(&[]));
        for (from, stamp, kept) in backlog {
            match kept {
                Kept::Bytes(range) => {
                    self.pass(tls_session, from, stamp, StreamEvent::Bytes(&bytes[range]))
                }
                Kept::Other(stream_event) => self.pass(tls_session, from, stamp, stream_event),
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
        for (first_packet, shared) in std::mem::take(&mut self.waiting.sessions) {
            let mut tls_session = shared.borrow_mut();
            let TlsSession { wait, tls, .. } = &mut *tls_session;
            if let Some(wait) = wait {
                wait.ticks += ticks;
                if wait.ticks >= limits::TICKS_FOR_A_SECRET {
                    tls.stop_waiting();
                }
                if !tls.awaits_secret(wait.cause.0, &self.decryptor.log) {
                    self.catch_up(&mut tls_session);
                }
            }
            drop(tls_session);
            if shared.borrow().wait.is_some() {
                self.waiting.sessions.insert(first_packet, shared);
            } else if Rc::strong_count(&shared) == 1 {
                // Its TCP connection ended while it waited.
                let other = self.leave(shared);
                self.count_ended(FlowId(first_packet), other);
            }
        }
    }
}
