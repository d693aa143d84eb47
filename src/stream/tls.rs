//! A connection that speaks TLS: its plaintext is a session of its own, if there is a key to it.

use std::cell::RefCell;
use std::rc::Rc;

use super::recognise::Recogniser;
use super::session::{Session, Sessions};
use super::waiting::Wait;
use crate::model::*;
use crate::net::tls::{self, Ciphertext, Obstacle};
use crate::net::{Ends, Interest, Listener, StreamEvent};

pub const FOREIGN: Other = Other::Connections("TLS");

pub struct TlsSession {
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

impl TlsSession {
    pub fn interest(&self) -> Interest {
        match &self.inside {
            Inside::Handshake => Interest::Undecided,
            Inside::Sealed(_) => Interest::Broker,
            // Its records are saved whatever they carry.
            Inside::Plain(session) if self.saving.is_some() => {
                session.interest().max(Interest::Undecided)
            }
            Inside::Plain(session) => session.interest(),
        }
    }

    /// Clears the TLS records in a stream event for saving.
    pub fn clear_ciphertext(&mut self, from: Side, stream_event: StreamEvent<'_>) {
        let Some((log, ciphertext)) = &mut self.saving else {
            return;
        };
        match stream_event {
            StreamEvent::Bytes(bytes) => {
                ciphertext[from].feed(bytes, |range| log.clear(from, range, Vec::new()))
            }
            StreamEvent::Gap(gap) => ciphertext[from].gap(gap.bytes),
            _ => {}
        }
    }

    pub fn decided(&self, from: Side) -> u64 {
        self.saving
            .as_ref()
            .map_or(u64::MAX, |(_, ciphertext)| ciphertext[from].decided())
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
    pub(super) fn enter(
        &mut self,
        ends: &Ends,
        recogniser: &Recogniser,
    ) -> Rc<RefCell<TlsSession>> {
        let tls_session = Rc::new(RefCell::new(TlsSession {
            ends: *ends,
            tls: tls::Connection::new(&self.context.bytes),
            real_client: recogniser.real_client,
            last: Sides::default(),
            inside: Inside::Handshake,
            wait: None,
            saving: self.flow_log(ends, recogniser).map(|log| {
                (
                    log,
                    Sides::from_fn(|side| Ciphertext::new(recogniser.buffers[side].offset)),
                )
            }),
        }));
        recogniser.replay(|from, stamp, stream_event| {
            self.admit(&tls_session, from, stamp, stream_event)
        });
        tls_session
    }

    pub(super) fn decrypt(
        &mut self,
        tls_session: &mut TlsSession,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) {
        if let StreamEvent::Signal(Signal::Fin | Signal::Reset) = stream_event {
            self.conclude(tls_session, from, stamp);
        }
        match (&mut tls_session.inside, stream_event) {
            (Inside::Plain(Session::Other(_)), _)
            | (_, StreamEvent::Start | StreamEvent::Origin(_)) => {}
            (Inside::Sealed(handle), _) => {
                let role = tls_session.tls.handshake.role(from);
                let event = match stream_event {
                    StreamEvent::Signal(signal) => {
                        return self.observer.signal(*handle, role, stamp, signal);
                    }
                    StreamEvent::Gap(gap) => Event::Fault(Fault::Gap(gap)),
                    _ => Event::Unread,
                };
                self.observer.observe(*handle, role, stamp, event);
            }
            (_, StreamEvent::Bytes(bytes)) => self.records(tls_session, from, stamp, bytes),
            (inside, StreamEvent::Gap(gap)) => {
                tls_session.tls.gap(from, gap);
                if let Inside::Plain(session) = inside {
                    self.route(session, from, stamp, StreamEvent::Unseen);
                }
            }
            (Inside::Plain(session), _) => self.route(session, from, stamp, stream_event),
            (Inside::Handshake, _) => {}
        }
    }

    fn records(&mut self, tls_session: &mut TlsSession, from: Side, stamp: Stamp, bytes: &[u8]) {
        tls_session.last[from] = Some(stamp);
        let mut decryptor = std::mem::take(&mut self.decryptor);
        let outcome = tls_session.tls.feed(
            from,
            bytes,
            &mut decryptor,
            &mut |handshake, stream_event| {
                if let Inside::Handshake = tls_session.inside {
                    let recogniser = Recogniser::inside(
                        handshake.version(),
                        tls_session.real_client,
                        &self.context.bytes,
                    );
                    tls_session.inside =
                        Inside::Plain(Session::Unknown(tls_session.ends, Box::new(recogniser)));
                }
                if let Inside::Plain(session) = &mut tls_session.inside {
                    self.route(session, from, stamp, stream_event);
                }
            },
        );
        self.decryptor = decryptor;
        if let Err(obstacle) = outcome {
            self.give_up(tls_session, from, stamp, obstacle);
        }
    }

    /// The side will send no more, so what could not be read so far never will be.
    fn conclude(&mut self, tls_session: &mut TlsSession, from: Side, stamp: Stamp) {
        match &mut tls_session.inside {
            Inside::Handshake => {
                if let Some(obstacle) = tls_session.tls.obstacle(&self.decryptor) {
                    self.give_up(tls_session, from, stamp, obstacle);
                }
            }
            Inside::Plain(session) => {
                if let Some(gap) = tls_session.tls.take_loss(from) {
                    self.route(session, from, stamp, StreamEvent::Gap(gap));
                }
            }
            Inside::Sealed(_) => {}
        }
    }

    fn give_up(
        &mut self,
        tls_session: &mut TlsSession,
        from: Side,
        stamp: Stamp,
        obstacle: Obstacle,
    ) {
        let handshake = &tls_session.tls.handshake;
        let server = tls_session.ends.addresses[handshake.role(Side::Server)];
        let handle = match &tls_session.inside {
            Inside::Plain(Session::Broker(decoding)) => decoding.handle,
            _ if self.serves(server.port())
                || crate::protocol::DESCRIPTORS
                    .iter()
                    .filter_map(|descriptor| descriptor.alpn)
                    .any(|name| handshake.names_protocol(name)) =>
            {
                self.seal(tls_session)
            }
            _ => return tls_session.inside = Inside::Plain(Session::Other(FOREIGN)),
        };
        let handshake = &tls_session.tls.handshake;
        let fault = Fault::Encrypted {
            version: handshake.version(),
            server_name: handshake.server_name().map(String::from),
            obstacle: obstacle.to_string(),
            remedy: obstacle.remedy(),
        };
        self.observer
            .observe(handle, handshake.role(from), stamp, Event::Fault(fault));
    }

    fn seal(&mut self, tls_session: &mut TlsSession) -> Handle {
        let handshake = &tls_session.tls.handshake;
        let [client, server] =
            Side::BOTH.map(|role| tls_session.ends.addresses[handshake.role(role)]);
        let handle = self.observer.open(Opening {
            protocol: Protocol::ENCRYPTED,
            client: tls_session.real_client.unwrap_or(client),
            server,
            proxy: tls_session.real_client.map(|_| client),
            tls: Some(handshake.version()),
            started: tls_session.ends.started,
            mid_stream: !handshake.was_seen(),
            on_broker_port: true,
        });
        let mut spoken = Side::BOTH.map(|side| (tls_session.last[side], handshake.role(side)));
        spoken.sort();
        for (stamp, role) in spoken
            .into_iter()
            .filter_map(|(stamp, role)| Some((stamp?, role)))
        {
            self.observer.signal(handle, role, stamp, Signal::Data);
        }
        tls_session.inside = Inside::Sealed(handle);
        handle
    }

    /// Returns what it was, if not a broker's. Only the last to hold it ends it.
    pub(super) fn leave(&mut self, tls_session: Rc<RefCell<TlsSession>>) -> Option<Other> {
        let mut tls_session = Rc::into_inner(tls_session)?.into_inner();
        for side in Side::BOTH {
            let stamp = tls_session.last[side].unwrap_or(tls_session.ends.started);
            self.conclude(&mut tls_session, side, stamp);
        }
        match tls_session.inside {
            Inside::Handshake => return Some(FOREIGN),
            Inside::Plain(session) => return self.finish(session).map(|_| FOREIGN),
            Inside::Sealed(handle) => self.observer.close(handle),
        }
        None
    }
}
