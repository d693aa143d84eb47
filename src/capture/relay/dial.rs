//! Connects to the broker for one client: to whichever of its addresses answers first, and then
//! TLS.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::{mem, vec};

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use super::UpstreamTls;
use super::handshake_error::handshake_problem;
use super::leg::Leg;
use super::recorder::Recorder;
use crate::capture::stop::now;
use crate::model::{DialStep, RelayProblem, Side, Span, Time};
use crate::os::socket::is_connected;

/// How long an address may go without an answer before the next one is tried beside it.
const HEAD_START: Span = Span::millis(250);

/// The relay's attempt to reach the broker for one client, from the lookup to the end of TLS's
/// handshake.
pub struct Dial {
    /// The token for the events of all its sockets.
    token: Token,
    step: DialStep,
    /// When the current step began.
    since: Time,
    /// Whether the wait in the current step has been reported.
    is_announced: bool,
    /// The broker's addresses that have not been tried yet.
    untried: vec::IntoIter<SocketAddr>,
    /// The connections that have had no answer yet, oldest first.
    attempts: Vec<Attempt>,
    /// The failure so far that says most about the broker.
    failure: Option<DialError>,
    /// The connection that has been accepted, during its TLS handshake.
    accepted: Option<(SocketAddr, Leg)>,
}

/// A TCP connection to one of the broker's addresses, which has not been accepted yet.
struct Attempt {
    address: SocketAddr,
    socket: TcpStream,
    started: Time,
}

/// Why the broker could not be reached, and at which of its addresses if the lookup gave any.
pub struct DialError {
    pub address: Option<SocketAddr>,
    pub problem: RelayProblem,
}

impl DialError {
    /// Ranks a failure by how much it says. A refusal shows that the host is there. An address
    /// without a route says least, since a name often has an IPv6 address that this host cannot
    /// use.
    fn weight(&self) -> u8 {
        match self.problem {
            RelayProblem::Refused => 2,
            RelayProblem::Unanswered(..) => 1,
            _ => 0,
        }
    }
}

impl Dial {
    pub fn new(token: Token) -> Dial {
        Dial {
            token,
            step: DialStep::Lookup,
            since: now(),
            is_announced: false,
            untried: vec::IntoIter::default(),
            attempts: Vec::new(),
            failure: None,
            accepted: None,
        }
    }

    pub fn step(&self) -> DialStep {
        self.step
    }

    fn begin(&mut self, step: DialStep) {
        self.step = step;
        self.since = now();
        self.is_announced = false;
    }

    /// Reports a wait once it has become long. The dial goes on.
    pub fn announce_if_overdue(&mut self, recorder: &mut Recorder) {
        if !self.is_announced && now().since(self.since) >= DialStep::OVERDUE {
            self.record_wait(recorder);
            self.is_announced = true;
        }
    }

    /// Reports how long the current step has had no answer.
    pub fn record_wait(&self, recorder: &mut Recorder) {
        let accepted = self.accepted.as_ref().map(|(address, _)| *address);
        let error = DialError {
            address: accepted.or(self.attempts.first().map(|attempt| attempt.address)),
            problem: RelayProblem::Unanswered(self.step, now().since(self.since)),
        };
        self.record_failure(error, recorder);
    }

    /// Reports a failure to the analysis. A wait that has been announced is not counted again.
    pub fn record_failure(
        &self,
        DialError { address, problem }: DialError,
        recorder: &mut Recorder,
    ) {
        let is_repeat = self.is_announced && matches!(problem, RelayProblem::Unanswered(..));
        recorder.failures(u64::from(!is_repeat), address, problem);
    }

    /// Takes the answer to the lookup, and starts to connect.
    pub fn connect(
        &mut self,
        answer: &io::Result<Vec<SocketAddr>>,
        registry: &Registry,
    ) -> Result<(), DialError> {
        let addresses = answer.as_ref().map_err(no_such_host)?;
        self.untried = addresses.clone().into_iter();
        self.begin(DialStep::Connect);
        self.try_next(registry)
    }

    /// Goes on after an event or a tick. Returns the broker's address and socket once they are
    /// ready.
    pub fn advance(
        &mut self,
        tls: Option<&UpstreamTls>,
        registry: &Registry,
    ) -> Result<Option<(SocketAddr, Leg)>, DialError> {
        if self.step == DialStep::Connect {
            match self.take_connected() {
                Some(attempt) => self.start_handshake(attempt, tls)?,
                None => self.try_next(registry)?,
            }
        }
        let Some((address, leg)) = &mut self.accepted else {
            return Ok(None);
        };
        leg.wake();
        let is_ready = leg
            .shake_hands()
            .map_err(|error| failed_handshake(*address, &error))?;
        Ok(self.accepted.take_if(|_| is_ready))
    }

    /// Tries the next address, unless the latest attempt still has its [`HEAD_START`]. Fails if all
    /// of them have failed.
    fn try_next(&mut self, registry: &Registry) -> Result<(), DialError> {
        let has_had_head_start = |attempt: &Attempt| now().since(attempt.started) >= HEAD_START;
        while self.attempts.last().is_none_or(has_had_head_start)
            && let Some(address) = self.untried.next()
        {
            let connecting = TcpStream::connect(address).and_then(|mut socket| {
                let interest = Interest::READABLE | Interest::WRITABLE;
                registry.register(&mut socket, self.token, interest)?;
                Ok(socket)
            });
            match connecting {
                Ok(socket) => self.attempts.push(Attempt {
                    address,
                    socket,
                    started: now(),
                }),
                Err(error) => self.note_failure(address, &error),
            }
        }
        if self.attempts.is_empty() {
            return Err(self
                .failure
                .take()
                .unwrap_or_else(|| no_such_host("it has no address")));
        }
        Ok(())
    }

    /// Drops the attempts that have failed. If one has connected, returns it and drops all others.
    fn take_connected(&mut self) -> Option<Attempt> {
        for attempt in mem::take(&mut self.attempts) {
            if let Some(error) = attempt.socket.take_error().unwrap_or_else(Some) {
                self.note_failure(attempt.address, &error);
            } else if is_connected(&attempt.socket) {
                self.attempts.clear();
                return Some(attempt);
            } else {
                self.attempts.push(attempt);
            }
        }
        None
    }

    fn note_failure(&mut self, address: SocketAddr, error: &io::Error) {
        let problem = match error.kind() {
            ErrorKind::ConnectionRefused => RelayProblem::Refused,
            ErrorKind::TimedOut => {
                RelayProblem::Unanswered(DialStep::Connect, now().since(self.since))
            }
            _ => RelayProblem::Unreachable(error.to_string()),
        };
        let failure = DialError {
            address: Some(address),
            problem,
        };
        if self
            .failure
            .as_ref()
            .is_none_or(|kept| kept.weight() < failure.weight())
        {
            self.failure = Some(failure);
        }
    }

    fn start_handshake(
        &mut self,
        Attempt {
            address, socket, ..
        }: Attempt,
        tls: Option<&UpstreamTls>,
    ) -> Result<(), DialError> {
        let session = tls
            .map(UpstreamTls::connect)
            .transpose()
            .map_err(|error| failed_handshake(address, &io::Error::other(error)))?;
        self.accepted = Some((address, Leg::new(socket, session)));
        self.begin(DialStep::Handshake);
        Ok(())
    }
}

fn no_such_host(reason: impl ToString) -> DialError {
    DialError {
        address: None,
        problem: RelayProblem::NoSuchHost(reason.to_string()),
    }
}

fn failed_handshake(address: SocketAddr, error: &io::Error) -> DialError {
    DialError {
        address: Some(address),
        problem: RelayProblem::Handshake(Side::Server, handshake_problem(error)),
    }
}
