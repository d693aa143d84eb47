//! Connects to the broker for one client: each of its addresses in turn, and then TLS.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::{mem, vec};

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use super::UpstreamTls;
use super::handshake_error::handshake_problem;
use super::leg::Leg;
use crate::capture::stop::now;
use crate::model::{DialStep, RelayProblem, Side, Time};

pub struct Dial {
    /// The token for the events of the broker's socket.
    token: Token,
    state: State,
    /// When the current step began.
    since: Time,
    /// The address that is being tried.
    pub address: Option<SocketAddr>,
    untried: vec::IntoIter<SocketAddr>,
}

enum State {
    LookingUp,
    Connecting(TcpStream),
    Handshaking(Leg),
}

pub enum DialError {
    Refused,
    Other(RelayProblem),
}

impl Dial {
    pub fn new(token: Token) -> Dial {
        Dial {
            token,
            state: State::LookingUp,
            since: now(),
            address: None,
            untried: vec::IntoIter::default(),
        }
    }

    pub fn step(&self) -> DialStep {
        match self.state {
            State::LookingUp => DialStep::Lookup,
            State::Connecting(_) => DialStep::Connect,
            State::Handshaking(_) => DialStep::Handshake,
        }
    }

    /// Describes the current wait, for when it is given up.
    pub fn unanswered(&self) -> RelayProblem {
        RelayProblem::Unanswered(self.step(), now().since(self.since))
    }

    /// Takes the answer to the lookup, and starts to connect.
    pub fn connect(
        &mut self,
        answer: &io::Result<Vec<SocketAddr>>,
        registry: &Registry,
    ) -> Result<(), DialError> {
        let no_such_host = |reason| DialError::Other(RelayProblem::NoSuchHost(reason));
        let addresses = answer
            .as_ref()
            .map_err(|error| no_such_host(error.to_string()))?;
        self.untried = addresses.clone().into_iter();
        self.try_next(no_such_host("it has no address".into()), registry)
    }

    /// Starts to connect to the next address. `failure` is returned if none is left.
    fn try_next(&mut self, mut failure: DialError, registry: &Registry) -> Result<(), DialError> {
        while let Some(address) = self.untried.next() {
            self.address = Some(address);
            self.since = now();
            let connecting = TcpStream::connect(address).and_then(|mut socket| {
                registry.register(
                    &mut socket,
                    self.token,
                    Interest::READABLE | Interest::WRITABLE,
                )?;
                Ok(socket)
            });
            match connecting {
                Ok(socket) => {
                    self.state = State::Connecting(socket);
                    return Ok(());
                }
                Err(error) => failure = self.explain(&error),
            }
        }
        Err(failure)
    }

    fn explain(&self, error: &io::Error) -> DialError {
        match error.kind() {
            ErrorKind::ConnectionRefused => DialError::Refused,
            ErrorKind::TimedOut => DialError::Other(RelayProblem::Unanswered(
                DialStep::Connect,
                now().since(self.since),
            )),
            _ => DialError::Other(RelayProblem::Unreachable(error.to_string())),
        }
    }

    /// Goes on after an event on the broker's socket. Returns the leg once it is ready for traffic.
    pub fn advance(
        &mut self,
        tls: Option<&UpstreamTls>,
        registry: &Registry,
    ) -> Result<Option<Leg>, DialError> {
        let failed_handshake = |error| {
            DialError::Other(RelayProblem::Handshake(
                Side::Server,
                handshake_problem(&error),
            ))
        };
        let mut leg = match mem::replace(&mut self.state, State::LookingUp) {
            State::LookingUp => return Ok(None),
            State::Connecting(socket) => {
                if let Some(error) = socket.take_error().unwrap_or_else(Some) {
                    return self.try_next(self.explain(&error), registry).map(|()| None);
                }
                if socket.peer_addr().is_err() {
                    self.state = State::Connecting(socket);
                    return Ok(None);
                }
                self.since = now();
                let session = tls.map(UpstreamTls::connect).transpose();
                Leg::new(
                    socket,
                    session
                        .map_err(io::Error::other)
                        .map_err(failed_handshake)?,
                )
            }
            State::Handshaking(leg) => leg,
        };

        leg.wake();
        if leg.shake_hands().map_err(failed_handshake)? {
            return Ok(Some(leg));
        }
        self.state = State::Handshaking(leg);
        Ok(None)
    }
}
