//! What an export needs to know about one TCP connection.

use std::ops::Range;

use super::secrets::StreamSecrets;
use crate::budget::Budget;
use crate::model::*;
use crate::net::{Ends, Seq};

pub struct Track {
    pub ends: Ends,
    /// By TCP's guess at the roles.
    pub streams: Sides<StreamSecrets>,
    pub carries: Carries,
    /// TLS hides its credentials, and a decoder's offsets are not the wire's.
    pub encrypted: bool,
    /// Who could be logging in. On a port that is no broker's, nobody until a protocol is recognised.
    client: Option<Side>,
    login: Login,
    /// The latest packet by the time that it ended.
    pub ended: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Carries {
    Undecided,
    Broker,
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Login {
    /// Nothing so far says that the capture covers it.
    Unseen,
    Possible,
    /// The frame in hand is the first that comes after it.
    Ending(Extent),
    Over,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    BeforeTheCapture,
    UpToHere,
}

impl Track {
    pub fn new(ends: Ends, on_brokers_port: bool, allowance: &Budget) -> Self {
        let streams = Sides::from_fn(|_| StreamSecrets::new(allowance.share()));
        let client = on_brokers_port.then_some(Side::Client);
        Track {
            ends,
            streams,
            carries: Carries::Undecided,
            encrypted: false,
            client,
            login: Login::Unseen,
            ended: None,
        }
    }

    pub fn open(&mut self, opening: &Opening) {
        let reversed = opening.server != self.ends.addresses[Side::Server];
        self.client = Some(if reversed { Side::Server } else { Side::Client });
        self.carries = Carries::Broker;
        self.encrypted = opening.tls.is_some();
        for role in Side::BOTH {
            // A 0-9-1 client can renew its token, and OpenWire's advisories repeat other clients' logins.
            self.stream(role).has_later_credentials = matches!(
                (opening.protocol, role),
                (Protocol::Amqp091, Side::Client) | (Protocol::OpenWire, _)
            );
        }
        // The AMQPs follow a login with more of their handshake. In OpenWire anything may come next.
        if !opening.mid_stream || opening.protocol == Protocol::OpenWire {
            self.login = Login::Possible;
        }
    }

    fn stream(&mut self, role: Side) -> &mut StreamSecrets {
        &mut self.streams[if self.client == Some(Side::Server) { !role } else { role }]
    }

    pub fn observe(&mut self, role: Side, event: &Event<'_>) {
        match event {
            Event::Secret(credential) => self.stream(role).hide(credential.clone()),
            Event::Fault(Fault::Gap(_)) => self.command(role, Purpose::Connection),
            _ => {}
        }
    }

    pub fn command(&mut self, role: Side, purpose: Purpose) {
        if role == Side::Server {
            return;
        }
        self.login = match (self.login, purpose) {
            (login @ (Login::Ending(_) | Login::Over), _) | (login, Purpose::KeepAlive) => login,
            (_, Purpose::Connection) => Login::Possible,
            (Login::Unseen, _) => Login::Ending(Extent::BeforeTheCapture),
            (Login::Possible, _) => Login::Ending(Extent::UpToHere),
        };
    }

    pub fn read(&mut self, role: Side, frame: Range<u64>) {
        if let (Side::Client, Login::Ending(extent)) = (role, self.login) {
            self.stream(role).login_ends(if extent == Extent::UpToHere {
                frame.start as i64
            } else {
                i64::MIN
            });
            self.login = Login::Over;
        }
        if role == Side::Server {
            self.stream(role).login_ends(i64::MIN);
        }
        self.stream(role).read(frame);
    }

    fn is_over(&self) -> bool {
        self.ended.is_some() || self.carries == Carries::Other
    }

    /// Whether its client has had the chance to name it.
    pub fn is_identified(&self) -> bool {
        self.is_over() || self.login == Login::Over
    }

    /// Whether waiting would change nothing about what to hide in this payload.
    pub fn has_settled(&self, from: Side, seq: Seq, length: usize) -> bool {
        self.is_over() || self.encrypted || self.streams[from].has_read(seq, length)
    }

    pub fn hidden(&self, from: Side, seq: Seq, length: usize) -> Vec<Range<usize>> {
        if self.encrypted {
            return Vec::new();
        }
        let mut hidden = self.streams[from].credentials(seq, length);
        if self.client == Some(from) {
            hidden.extend(self.streams[from].suspects(seq, length));
        }
        hidden
    }
}
