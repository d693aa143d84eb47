//! What the two sides agreed on, and the keys that follow from it.

use super::cipher::{Key, Suite};
use super::hello::{Hello, SSL_3_0, TLS_1_0, TLS_1_1, TLS_1_2, TLS_1_3};
use super::keylog::{KeyLog, Label};
use super::obstacle::Obstacle;
use crate::model::{Side, Sides};

/// What the two hellos of a connection have said.
#[derive(Default)]
pub struct Handshake {
    /// The ClientHello and the ServerHello, whichever side of the stream each came from.
    hellos: Sides<Option<Hello>>,
    /// Whether the hellos showed that reassembly has taken the client for the server.
    reversed: bool,
    /// Whether the connection has waited long enough for its secrets to be logged.
    pub(super) overdue: bool,
}

/// One direction's keys.
pub struct Keys {
    /// The key for the rest of a TLS 1.3 handshake. It reveals the alert with which a handshake
    /// fails.
    pub handshake: Option<Key>,
    /// The key for the data. A handshake that fails logs no secret for it.
    pub traffic: Option<Key>,
}

impl Handshake {
    /// Takes the content of a handshake record, and keeps the hello that starts it, if one does.
    pub(super) fn read_record(&mut self, from: Side, record: &[u8]) {
        if let Some((role, hello)) = Hello::read(record) {
            self.reversed = role != from;
            self.hellos[role] = Some(hello);
        }
    }

    /// Returns whether this side of the stream is really the client or the server.
    pub fn role(&self, side: Side) -> Side {
        if self.reversed { !side } else { side }
    }

    /// Returns whether the capture holds the client's hello.
    pub fn was_seen(&self) -> bool {
        self.hellos[Side::Client].is_some()
    }

    pub(super) fn is_health_check(&self) -> bool {
        self.hellos[Side::Client]
            .as_ref()
            .is_some_and(Hello::is_health_check)
    }

    pub(super) fn is_tls13(&self) -> bool {
        self.hellos[Side::Server]
            .as_ref()
            .is_some_and(|hello| hello.version == TLS_1_3)
    }

    /// Returns the name of the version, or plain "TLS" if no server's hello gives one.
    pub fn version(&self) -> &'static str {
        match self.hellos[Side::Server]
            .as_ref()
            .map(|hello| hello.version)
        {
            Some(SSL_3_0) => "SSL 3.0",
            Some(TLS_1_0) => "TLS 1.0",
            Some(TLS_1_1) => "TLS 1.1",
            Some(TLS_1_2) => "TLS 1.2",
            Some(TLS_1_3) => "TLS 1.3",
            _ => "TLS",
        }
    }

    pub fn server_name(&self) -> Option<&str> {
        self.hellos[Side::Client].as_ref()?.server_name.as_deref()
    }

    /// Returns whether either hello names this application protocol (ALPN).
    pub fn names_protocol(&self, name: &str) -> bool {
        let mut hellos = self.hellos.0.iter().flatten();
        hellos.any(|hello| memchr::memmem::find(&hello.alpn, name.as_bytes()).is_some())
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.hellos[Side::Client].is_some() && self.hellos[Side::Server].is_none()
    }

    /// Returns whether all that keeps us from the side's data is a secret that may yet be logged.
    pub(super) fn awaits_secret(&self, from: Side, log: &KeyLog) -> bool {
        if !log.may_grow || self.overdue {
            return false;
        }
        match self.keys(from, log) {
            Ok(keys) => keys.traffic.is_none(),
            Err(obstacle) => obstacle == Obstacle::NotInKeyLog,
        }
    }

    /// Derives the keys for what this side sends, or says why there are none.
    pub(super) fn keys(&self, from: Side, log: &KeyLog) -> Result<Keys, Obstacle> {
        let [Some(client), Some(server)] = &self.hellos.0 else {
            return Err(Obstacle::HandshakeMissed);
        };
        if server.version < TLS_1_2 {
            return Err(Obstacle::OldVersion);
        }
        let suite =
            Suite::find(server.version, server.suite).ok_or(Obstacle::Suite(server.suite))?;

        let role = self.role(from);
        let secret = |label| log.get(&client.random, label);
        let keys = if self.is_tls13() {
            let key = |label| Key::tls13(suite, secret(label)?);
            Keys {
                handshake: key(Label::Handshake(role)),
                traffic: key(Label::Traffic(role)),
            }
        } else {
            let key =
                |master| Key::tls12(suite, master, Sides([&client.random, &server.random]), role);
            Keys {
                handshake: None,
                traffic: secret(Label::Master).and_then(key),
            }
        };

        if keys.handshake.is_some() || keys.traffic.is_some() {
            Ok(keys)
        } else if log.was_given() {
            Err(Obstacle::NotInKeyLog)
        } else {
            Err(Obstacle::NoKeyLog)
        }
    }
}
