//! What the two sides agreed on, and the keys that follow from it.

use super::cipher::{Key, Suite};
use super::hello::{Hello, TLS_1_2, TLS_1_3};
use super::keylog::{KeyLog, Label};
use super::obstacle::Obstacle;
use crate::model::{Side, Sides};

#[derive(Default)]
pub struct Handshake {
    /// By role.
    hellos: Sides<Option<Hello>>,
    /// The hellos showed that TCP's guess at the roles was wrong.
    reversed: bool,
    /// It has waited long enough for its secrets.
    pub(super) overdue: bool,
}

/// One direction's keys.
pub struct Keys {
    /// Of TLS 1.3, where it shows why a handshake failed.
    pub handshake: Option<Key>,
    /// A handshake that fails logs none.
    pub traffic: Option<Key>,
}

impl Handshake {
    pub(super) fn on_event(&mut self, from: Side, record: &[u8]) {
        if let Some((role, hello)) = Hello::read(record) {
            self.reversed = role != from;
            self.hellos[role] = Some(hello);
        }
    }

    /// The role of what TCP took for that side.
    pub fn role(&self, side: Side) -> Side {
        if self.reversed { !side } else { side }
    }

    pub fn was_seen(&self) -> bool {
        self.hellos[Side::Client].is_some()
    }

    pub(super) fn is_tls13(&self) -> bool {
        self.hellos[Side::Server]
            .as_ref()
            .is_some_and(|hello| hello.version == TLS_1_3)
    }

    /// Plain "TLS" if the server's hello does not tell.
    pub fn version(&self) -> &'static str {
        match self.hellos[Side::Server]
            .as_ref()
            .map(|hello| hello.version)
        {
            Some(0x0300) => "SSL 3.0",
            Some(0x0301) => "TLS 1.0",
            Some(0x0302) => "TLS 1.1",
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
        matches!(self.hellos.0, [Some(_), None])
    }

    /// Returns whether all that keeps us from the side's data is a secret that may yet be logged.
    pub(super) fn awaits_secret(&self, from: Side, log: &KeyLog) -> bool {
        let is_lacking = |keys| {
            matches!(
                keys,
                Ok(Keys { traffic: None, .. }) | Err(Obstacle::NotInKeyLog)
            )
        };
        log.may_grow && !self.overdue && is_lacking(self.keys(from, log))
    }

    pub(super) fn keys(&self, from: Side, log: &KeyLog) -> Result<Keys, Obstacle> {
        let [Some(client), Some(server)] = &self.hellos.0 else {
            return Err(Obstacle::HandshakeMissed);
        };
        if server.version < TLS_1_2 {
            return Err(Obstacle::OldVersion);
        }
        let suite =
            Suite::find(server.version, server.suite).ok_or(Obstacle::Suite(server.suite))?;
        let (role, secret) = (self.role(from), |label| log.get(&client.random, label));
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
        match keys {
            Keys {
                handshake: None,
                traffic: None,
            } if log.was_given() => Err(Obstacle::NotInKeyLog),
            Keys {
                handshake: None,
                traffic: None,
            } => Err(Obstacle::NoKeyLog),
            keys => Ok(keys),
        }
    }
}
