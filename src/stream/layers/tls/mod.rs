//! The TLS layer. It decrypts TLS 1.2 and 1.3 with the secrets of a key log.
//!
//! A key log names each session by its client's hello. So resumed sessions need nothing special,
//! and of the whole handshake only the two hellos are read.
//!
//! `connection` decrypts the records. Beside it, `negotiation` follows the handshake without keys,
//! to tell whether it fails, and `ciphertext` finds the bytes that `-w` may save.

mod backlog;
mod cipher;
mod ciphertext;
mod connection;
mod direction;
mod handshake;
mod hello;
mod keylog;
mod negotiation;
mod obstacle;
mod record;

use std::cell::RefCell;
use std::rc::Rc;

pub use connection::Decryptor;
pub use keylog::KeyLog;

use self::backlog::Backlog;
use self::ciphertext::Ciphertext;
use self::connection::Connection;
use self::handshake::Handshake;
use self::negotiation::{Negotiation, Outcome};
use self::obstacle::Obstacle;
use super::{Afterwards, Form, Inner, Layer, LayerKind, LayerStart, Retry, Unreadable, Wrapping};
use crate::limits::TICKS_FOR_A_SECRET;
use crate::model::{
    Fault, FlowLog, Protocol, Side, Sides, Signal, Stamp, StreamEvent, TlsAbort, TlsFailure,
};
use crate::protocol::{DESCRIPTORS, Probe};
use crate::util::budget::Budget;

pub const KIND: LayerKind = LayerKind {
    title: "TLS",
    form: Form::Records,
    begins: probe_record,
    answers: probe_record,
    resumes: record::starts_record,
    follows: None,
    signs: None,
    is_lone_request: record::is_lone_hello,
    open: |start| Box::new(Tls::new(start)),
};

fn probe_record(bytes: &[u8]) -> Probe {
    if record::starts_record(bytes) {
        Probe::Yes(None)
    } else {
        Probe::No
    }
}

/// The TLS layer of one connection.
struct Tls {
    connection: Connection,
    decryptor: Rc<RefCell<Decryptor>>,
    phase: Phase,
    negotiation: Negotiation,
    /// Whether the server has sent any plaintext.
    has_server_spoken: bool,
    /// What has made the layer give up on the client or the server, until that has been reported.
    unexplained: Option<(Side, Stamp, Obstacle)>,
    started: Stamp,
    last_sent: Sides<Option<Stamp>>,
    /// Set while a key log that is still growing lacks this connection's secret.
    wait: Option<Wait>,
    backlog_memory: Budget,
    /// Set while packets are being saved. TLS records are saved as they are, whatever they carry.
    saving: Option<(FlowLog, Sides<Ciphertext>)>,
}

/// How far the decryption has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// There is no plaintext yet, and no reason to give up.
    Handshake,
    /// Records have been decrypted, and the stream inside has begun.
    Plaintext,
    /// Nothing more is decrypted, and the outer stream's events are passed on as they are.
    Abandoned,
}

/// A wait for a secret to appear in the key log.
struct Wait {
    /// The side whose record needs the secret.
    from: Side,
    /// When that record came.
    stamp: Stamp,
    /// How often the running capture has ticked since then.
    ticks: u32,
    backlog: Backlog,
}

impl Layer for Tls {
    fn receive(&mut self, from: Side, stamp: Stamp, event: StreamEvent<'_>, inner: &mut dyn Inner) {
        self.clear_for_saving(from, event);
        self.read_or_hold(from, stamp, event, inner);
    }

    fn is_waiting(&self) -> bool {
        self.wait.is_some()
    }

    fn retry(&mut self, occasion: Retry, inner: &mut dyn Inner) {
        let Some(wait) = &mut self.wait else { return };
        wait.ticks += 1;
        if occasion == Retry::Last || wait.ticks >= TICKS_FOR_A_SECRET {
            self.connection.stop_waiting();
        }
        let must_wait = self
            .connection
            .awaits_secret(wait.from, &self.decryptor.borrow().log);
        if !must_wait {
            self.catch_up(inner);
        }
    }

    fn finish(&mut self, inner: &mut dyn Inner) {
        for side in Side::BOTH {
            self.end_side(side, self.last_sent[side].unwrap_or(self.started), inner);
        }
        self.negotiation.stop();
        self.explain(inner);
    }

    fn decided(&self, from: Side) -> u64 {
        match &self.saving {
            Some((_, ciphertext)) => ciphertext[from].decided(),
            None => u64::MAX,
        }
    }
}

impl Tls {
    fn new(start: LayerStart<'_>) -> Self {
        let ciphertext = Sides::from_fn(|side| Ciphertext::new(start.offsets[side]));
        Tls {
            connection: Connection::new(&start.resources.buffers),
            decryptor: start.resources.decryptor.clone(),
            phase: Phase::Handshake,
            negotiation: Negotiation::new(&start.resources.buffers),
            has_server_spoken: false,
            unexplained: None,
            started: start.started,
            last_sent: Sides::default(),
            wait: None,
            backlog_memory: start.resources.backlogs.clone(),
            saving: start.log.map(|log| (log, ciphertext)),
        }
    }

    fn clear_for_saving(&mut self, from: Side, event: StreamEvent<'_>) {
        let Some((log, ciphertext)) = &mut self.saving else {
            return;
        };
        match event {
            StreamEvent::Bytes(bytes) => {
                ciphertext[from].feed(bytes, |range| log.clear(from, range, Vec::new()))
            }
            StreamEvent::Gap(gap) => ciphertext[from].gap(gap.bytes),
            _ => {}
        }
    }

    /// Reads an event, or adds it to the backlog while a secret is awaited.
    fn read_or_hold(
        &mut self,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
        inner: &mut dyn Inner,
    ) {
        if let Some(wait) = &mut self.wait {
            if wait.backlog.push(from, stamp, event).is_ok() {
                return;
            }
            // The backlog is full, so the secret has come too late.
            self.connection.stop_waiting();
            self.catch_up(inner);
        }
        self.read(from, stamp, event, inner);
        if matches!(event, StreamEvent::Bytes(_)) && self.connection.take_stall(from) {
            let backlog = Backlog::new(&self.backlog_memory);
            self.wait = Some(Wait {
                from,
                stamp,
                ticks: 0,
                backlog,
            });
        }
    }

    /// Reads the events that were held back. That can start a new wait, for the other side's
    /// secret.
    fn catch_up(&mut self, inner: &mut dyn Inner) {
        let Some(wait) = self.wait.take() else { return };
        // Empty bytes make the connection go on from the record at which it stopped.
        self.read_or_hold(wait.from, wait.stamp, StreamEvent::Bytes(&[]), inner);
        wait.backlog
            .replay(|from, stamp, event| self.read_or_hold(from, stamp, event, inner));
    }

    fn read(&mut self, from: Side, stamp: Stamp, event: StreamEvent<'_>, inner: &mut dyn Inner) {
        if let StreamEvent::Signal(Signal::Fin | Signal::Reset) = event {
            let role = self.connection.handshake.role(from);
            self.negotiation.hang_up(role, stamp);
            // A server can hang up before the client has even sent its hello.
            if self.last_sent != Sides([None; 2]) {
                self.end_side(from, stamp, inner);
            }
            self.explain(inner);
        }
        if !inner.is_wanted() {
            return;
        }
        match (self.phase, event) {
            // These two describe the outer stream alone.
            (_, StreamEvent::Start | StreamEvent::Origin(_)) => {}
            (Phase::Abandoned, _) | (_, StreamEvent::Signal(_)) => {
                inner.receive(from, stamp, event)
            }
            (_, StreamEvent::Bytes(bytes)) => self.decrypt(from, stamp, bytes, inner),
            // How much plaintext a gap held is known only when the next record has been decrypted.
            (phase, StreamEvent::Gap(gap)) => {
                self.connection.gap(from, gap);
                if phase == Phase::Plaintext {
                    inner.receive(from, stamp, StreamEvent::Unseen);
                }
            }
            (Phase::Plaintext, StreamEvent::Unseen) => inner.receive(from, stamp, event),
            (Phase::Handshake, StreamEvent::Unseen) => {}
        }

        match event {
            StreamEvent::Bytes(bytes) => {
                let handshake = &self.connection.handshake;
                self.negotiation.feed(from, stamp, bytes, handshake);
            }
            StreamEvent::Gap(_) | StreamEvent::Unseen => self.negotiation.stop(),
            _ => {}
        }
        self.explain(inner);
    }

    fn decrypt(&mut self, from: Side, stamp: Stamp, bytes: &[u8], inner: &mut dyn Inner) {
        self.last_sent[from] = Some(stamp);
        let mut pass_on = |handshake: &Handshake, event: StreamEvent<'_>| {
            if self.phase == Phase::Handshake {
                self.phase = Phase::Plaintext;
                inner.begin(wrapping(handshake));
                // The plaintext is read from its start or not at all.
                for side in Side::BOTH {
                    inner.receive(side, stamp, StreamEvent::Start);
                }
            }
            self.has_server_spoken |= handshake.role(from) == Side::Server;
            inner.receive(from, stamp, event);
        };
        let outcome =
            self.connection
                .feed(from, bytes, &mut self.decryptor.borrow_mut(), &mut pass_on);
        if let Err(obstacle) = outcome {
            self.give_up(from, stamp, obstacle, inner);
        }
    }

    /// Reports what could not be read so far, because the side will send no more.
    fn end_side(&mut self, from: Side, stamp: Stamp, inner: &mut dyn Inner) {
        match self.phase {
            Phase::Handshake => {
                let obstacle = self.connection.obstacle(&self.decryptor.borrow());
                // A handshake that is broken off can have logged all the secrets that it needed.
                let is_broken_off = matches!(
                    self.negotiation.outcome,
                    Some(Outcome::Failed(_, _, TlsAbort::HangUp) | Outcome::Unused)
                );
                let obstacle = obstacle.or(is_broken_off.then_some(Obstacle::HandshakeMissed));
                if let Some(obstacle) = obstacle {
                    self.give_up(from, stamp, obstacle, inner);
                }
            }
            Phase::Plaintext => {
                if let Some(gap) = self.connection.take_loss(from) {
                    inner.receive(from, stamp, StreamEvent::Gap(gap));
                }
            }
            Phase::Abandoned => {}
        }
    }

    /// Tells the stream inside that this side cannot be read, and keeps the reason for `explain`.
    fn give_up(&mut self, from: Side, stamp: Stamp, obstacle: Obstacle, inner: &mut dyn Inner) {
        let handshake = &self.connection.handshake;
        let mut broker_protocols = DESCRIPTORS.iter().filter_map(|descriptor| descriptor.alpn);
        let afterwards = inner.give_up(Unreadable {
            protocol: Protocol::ENCRYPTED,
            wrapping: wrapping(handshake),
            client: handshake.role(Side::Client),
            mid_stream: !handshake.was_seen(),
            names_broker: broker_protocols.any(|name| handshake.names_protocol(name)),
        });
        if afterwards == Afterwards::PassThrough {
            self.phase = Phase::Abandoned;
        }

        match obstacle {
            // The analysis sees for itself that the server has sent nothing.
            Obstacle::Unanswered => return,
            // In TLS 1.3, the client sends data before it learns that the server refuses it.
            Obstacle::Alert(role, alert) if handshake.was_seen() && !self.has_server_spoken => {
                let abort = TlsAbort::Alert(alert);
                self.negotiation.outcome = Some(Outcome::Failed(role, stamp, abort));
            }
            _ if afterwards == Afterwards::KeepReading => {
                self.negotiation.outcome = Some(Outcome::NoFailure);
            }
            _ => {}
        }
        self.unexplained = Some((handshake.role(from), stamp, obstacle));
    }

    /// Says why the layer has given up, as soon as it is known whether the handshake has failed.
    fn explain(&mut self, inner: &mut dyn Inner) {
        let Some(outcome) = self.negotiation.outcome else {
            return;
        };
        let Some((role, stamp, obstacle)) = self.unexplained.take() else {
            return;
        };
        let version = self.connection.handshake.version();
        let server_name = self.connection.handshake.server_name().map(String::from);
        match outcome {
            // A health check's hello is so old that most brokers answer it with an alert.
            _ if self.connection.handshake.is_health_check() => {
                inner.fault(Side::Client, stamp, Fault::TlsHealthCheck);
            }
            Outcome::Unused => inner.fault(Side::Client, stamp, Fault::TlsUnused),
            Outcome::Failed(role, stamp, abort) => {
                let failure = TlsFailure {
                    version,
                    server_name,
                    stage: self.negotiation.stage,
                    abort,
                };
                inner.fault(role, stamp, Fault::TlsFailed(failure));
            }
            Outcome::NoFailure => {
                let fault = Fault::Encrypted {
                    version,
                    server_name,
                    obstacle: obstacle.to_string(),
                    remedy: obstacle.remedy(),
                };
                inner.fault(role, stamp, fault);
            }
        }
    }
}

fn wrapping(handshake: &Handshake) -> Wrapping {
    Wrapping {
        tls: Some(handshake.version()),
        ..Wrapping::default()
    }
}
