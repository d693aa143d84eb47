//! A connection that speaks TLS: its plaintext is a session of its own, if there is a key to it.

use std::cell::RefCell;
use std::rc::Rc;

use super::recognise::Recogniser;
use super::session::{Session, Sessions};
use super::waiting::Wait;
use crate::model::*;
use crate::net::tls::{self, Ciphertext, Obstacle};
use crate::net::{Ends, Heard, Interest, Listener};

pub const FOREIGN: Other = Other::Connections("TLS");

pub struct Tunnel {
    pub ends: Ends,
    pub tls: tls::Connection,
    real_client: Option<std::net::SocketAddr>,
    /// When each side last sent anything.
    last: Sides<Option<Stamp>>,
    pub inside: Inside,
    pub wait: Option<Wait>,
    /// Set while packets are being saved.
    saving: Option<(FlowLog, Sides<Ciphertext>)>,
}

impl Tunnel {
    pub fn interest(&self) -> Interest {
        match &self.inside {
            Inside::Handshake => Interest::Undecided,
            Inside::Sealed(_) => Interest::Broker,
            // Its records are saved whatever they carry.
            Inside::Plain(session) if self.saving.is_some() => session.interest().max(Interest::Undecided),
            Inside::Plain(session) => session.interest(),
        }
    }

    /// Clears the TLS records among what was heard.
    pub fn clear_ciphertext(&mut self, from: Side, heard: Heard<'_>) {
        let Some((log, ciphertext)) = &mut self.saving else { return };
        match heard {
            Heard::Bytes(bytes) => ciphertext[from].feed(bytes, |range| log.clear(from, range, Vec::new())),
            Heard::Gap(gap) => ciphertext[from].gap(gap.bytes),
            _ => {}
        }
    }

    pub fn decided(&self, from: Side) -> u64 {
        self.saving.as_ref().map_or(u64::MAX, |(_, ciphertext)| ciphertext[from].decided())
    }
}

pub enum Inside {
    /// No plaintext yet, and no reason to give up.
    Handshake,
    Plain(Session),
    /// A broker's connection that only TCP can tell us about.
    Sealed(Handle),
}

impl<O: Observer> Sessions<O> {
    /// Takes over from a recogniser that has seen TLS.
    pub(super) fn enter(&mut self, ends: &Ends, recogniser: &Recogniser) -> Rc<RefCell<Tunnel>> {
        let tunnel = Rc::new(RefCell::new(Tunnel {
            ends: *ends,
            tls: tls::Connection::new(&self.context.bytes),
            real_client: recogniser.real_client,
            last: Sides::default(),
            inside: Inside::Handshake,
            wait: None,
            saving: self
                .flow_log(ends, recogniser)
                .map(|log| (log, Sides::from_fn(|side| Ciphertext::new(recogniser.lanes[side].offset)))),
        }));
        recogniser.replay(|from, stamp, heard| self.admit(&tunnel, from, stamp, heard));
        tunnel
    }

    pub(super) fn decrypt(&mut self, tunnel: &mut Tunnel, from: Side, stamp: Stamp, heard: Heard<'_>) {
        if let Heard::Signal(Signal::Fin | Signal::Reset) = heard {
            self.conclude(tunnel, from, stamp);
        }
        match (&mut tunnel.inside, heard) {
            (Inside::Plain(Session::Other(_)), _) | (_, Heard::Start | Heard::Origin(_)) => {}
            (Inside::Sealed(handle), _) => {
                let role = tunnel.tls.handshake.role(from);
                let event = match heard {
                    Heard::Signal(signal) => return self.observer.signal(*handle, role, stamp, signal),
                    Heard::Gap(gap) => Event::Fault(Fault::Gap(gap)),
                    _ => Event::Unread,
                };
                self.observer.observe(*handle, role, stamp, event);
            }
            (_, Heard::Bytes(bytes)) => self.records(tunnel, from, stamp, bytes),
            (inside, Heard::Gap(gap)) => {
                tunnel.tls.gap(from, gap);
                if let Inside::Plain(session) = inside {
                    self.route(session, from, stamp, Heard::Unseen);
                }
            }
            (Inside::Plain(session), _) => self.route(session, from, stamp, heard),
            (Inside::Handshake, _) => {}
        }
    }

    fn records(&mut self, tunnel: &mut Tunnel, from: Side, stamp: Stamp, bytes: &[u8]) {
        tunnel.last[from] = Some(stamp);
        let mut decryptor = std::mem::take(&mut self.decryptor);
        let outcome = tunnel.tls.feed(from, bytes, &mut decryptor, &mut |handshake, heard| {
            if let Inside::Handshake = tunnel.inside {
                let recogniser =
                    Recogniser::inside(handshake.version(), tunnel.real_client, &self.context.bytes);
                tunnel.inside = Inside::Plain(Session::Unknown(tunnel.ends, Box::new(recogniser)));
            }
            if let Inside::Plain(session) = &mut tunnel.inside {
                self.route(session, from, stamp, heard);
            }
        });
        self.decryptor = decryptor;
        if let Err(obstacle) = outcome {
            self.give_up(tunnel, from, stamp, obstacle);
        }
    }

    /// The side will send no more, so what could not be read so far never will be.
    fn conclude(&mut self, tunnel: &mut Tunnel, from: Side, stamp: Stamp) {
        match &mut tunnel.inside {
            Inside::Handshake => {
                if let Some(obstacle) = tunnel.tls.obstacle(&self.decryptor) {
                    self.give_up(tunnel, from, stamp, obstacle);
                }
            }
            Inside::Plain(session) => {
                if let Some(gap) = tunnel.tls.take_loss(from) {
                    self.route(session, from, stamp, Heard::Gap(gap));
                }
            }
            Inside::Sealed(_) => {}
        }
    }

    fn give_up(&mut self, tunnel: &mut Tunnel, from: Side, stamp: Stamp, obstacle: Obstacle) {
        let handshake = &tunnel.tls.handshake;
        let server = tunnel.ends.addresses[handshake.role(Side::Server)];
        let handle = match &tunnel.inside {
            Inside::Plain(Session::Broker(decoding)) => decoding.handle,
            _ if self.serves(server.port()) || handshake.names_amqp() => self.seal(tunnel),
            _ => return tunnel.inside = Inside::Plain(Session::Other(FOREIGN)),
        };
        let handshake = &tunnel.tls.handshake;
        let fault = Fault::Encrypted {
            version: handshake.version(),
            server_name: handshake.server_name().map(String::from),
            obstacle: obstacle.to_string(),
            remedy: obstacle.remedy(),
        };
        self.observer.observe(handle, handshake.role(from), stamp, Event::Fault(fault));
    }

    fn seal(&mut self, tunnel: &mut Tunnel) -> Handle {
        let handshake = &tunnel.tls.handshake;
        let [client, server] = Side::BOTH.map(|role| tunnel.ends.addresses[handshake.role(role)]);
        let handle = self.observer.open(Opening {
            protocol: Protocol::Tls,
            client: tunnel.real_client.unwrap_or(client),
            server,
            proxy: tunnel.real_client.map(|_| client),
            tls: Some(handshake.version()),
            started: tunnel.ends.started,
            mid_stream: !handshake.was_seen(),
            on_broker_port: true,
        });
        let mut spoken = Side::BOTH.map(|side| (tunnel.last[side], handshake.role(side)));
        spoken.sort();
        for (stamp, role) in spoken.into_iter().filter_map(|(stamp, role)| Some((stamp?, role))) {
            self.observer.signal(handle, role, stamp, Signal::Data);
        }
        tunnel.inside = Inside::Sealed(handle);
        handle
    }

    /// Gives what it was, if not a broker's. Only the last to hold it ends it.
    pub(super) fn leave(&mut self, tunnel: Rc<RefCell<Tunnel>>) -> Option<Other> {
        let mut tunnel = Rc::into_inner(tunnel)?.into_inner();
        for side in Side::BOTH {
            let stamp = tunnel.last[side].unwrap_or(tunnel.ends.started);
            self.conclude(&mut tunnel, side, stamp);
        }
        match tunnel.inside {
            Inside::Handshake => return Some(FOREIGN),
            Inside::Plain(session) => return self.finish(session).map(|_| FOREIGN),
            Inside::Sealed(handle) => self.observer.close(handle),
        }
        None
    }
}
