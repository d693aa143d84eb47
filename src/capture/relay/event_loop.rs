//! The relay's thread. It accepts clients, and hands each event of a socket to that client's `Dial`
//! while the broker is being reached, and to its `Link` after that.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::mem;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use mio::event::Event;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

use super::dial::{Dial, DialError};
use super::leg::Leg;
use super::link::{Link, Turn};
use super::recorder::Recorder;
use super::resolver::{Lookup, Resolver};
use super::transcript::Transcript;
use super::{ListenTls, Load, Settings};
use crate::capture::Stop;
use crate::capture::feed::TICK;
use crate::model::{DialStep, HandshakeProblem, RelayProblem, Side, Sides};

const LISTENER: Token = Token(usize::MAX);
const RESOLVER: Token = Token(usize::MAX - 1);
const EVENTS_PER_POLL: usize = 1024;
/// The most that is read at once, and so the most that a link holds for a slow reader.
const READ_SIZE: usize = 32 * 1024;

/// Clients are numbered as they come. Each number has two tokens, one for each side's socket.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ClientId(usize);

impl ClientId {
    fn token(self, side: Side) -> Token {
        Token(2 * self.0 + usize::from(side == Side::Server))
    }

    fn of(Token(token): Token) -> (ClientId, Side) {
        (ClientId(token / 2), Side::BOTH[token % 2])
    }
}

/// A client for which the broker has not been reached yet. Its bytes wait in the kernel.
struct WaitingClient {
    socket: TcpStream,
    address: SocketAddr,
    /// Whether it has closed its half or reset. What it has sent is still passed on, unless another
    /// client needs its place first.
    has_left: bool,
    dial: Dial,
}

pub struct EventLoop {
    poll: Poll,
    /// The listening sockets. They share one token, so an event for it makes the loop try all of
    /// them.
    listeners: Vec<TcpListener>,
    settings: Settings,
    resolver: Resolver,
    recorder: Recorder,
    next_id: ClientId,
    waiting: BTreeMap<ClientId, WaitingClient>,
    links: BTreeMap<ClientId, Link>,
    /// The links that may have bytes to copy, and so are due for a turn.
    due: BTreeSet<ClientId>,
    /// Whether the last attempt to accept has failed, so that no event will come for that client.
    is_accept_failing: bool,
    buffer: Box<[u8]>,
}

impl EventLoop {
    pub fn new(
        mut listeners: Vec<TcpListener>,
        settings: Settings,
        lookup: Lookup,
        recorder: Recorder,
    ) -> io::Result<EventLoop> {
        let poll = Poll::new()?;
        for listener in &mut listeners {
            poll.registry()
                .register(listener, LISTENER, Interest::READABLE)?;
        }
        let waker = Waker::new(poll.registry(), RESOLVER)?;
        Ok(EventLoop {
            poll,
            listeners,
            resolver: Resolver::new(lookup, settings.upstream.clone(), waker),
            settings,
            recorder,
            next_id: ClientId(0),
            waiting: BTreeMap::new(),
            links: BTreeMap::new(),
            due: BTreeSet::new(),
            is_accept_failing: false,
            buffer: vec![0; READ_SIZE].into(),
        })
    }

    /// Runs until the stop, and keeps `load` up to date. All connections are then closed.
    pub fn run(mut self, stop: &Stop, load: &Load) {
        let mut events = Events::with_capacity(EVENTS_PER_POLL);
        let mut next_tick = Instant::now();
        loop {
            let is_last_round = stop.requested().is_some();
            let timeout = if self.due.is_empty() && !is_last_round {
                next_tick.saturating_duration_since(Instant::now())
            } else {
                Duration::ZERO
            };
            // Only a signal makes the poll fail, and there are no events then.
            self.poll.poll(&mut events, Some(timeout)).ok();
            for event in &events {
                self.handle(event);
            }
            self.give_turns();
            load.clients.store(self.clients(), Ordering::Relaxed);

            if is_last_round {
                return self.finish();
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                self.tick();
                let holds_bytes = self.links.values().any(Link::holds_bytes_for_broker);
                load.holds_bytes.store(holds_bytes, Ordering::Relaxed);
            }
        }
    }

    fn clients(&self) -> usize {
        self.waiting.len() + self.links.len()
    }

    fn handle(&mut self, event: &Event) {
        match event.token() {
            LISTENER => self.accept_all(),
            RESOLVER => self.connect_all(),
            token => {
                let (id, side) = ClientId::of(token);
                if let Some(link) = self.links.get_mut(&id) {
                    link.note(side, event);
                    self.due.insert(id);
                } else if side == Side::Server {
                    self.advance_dial(id);
                } else if let Some(client) = self.waiting.get_mut(&id) {
                    client.has_left |= event.is_read_closed() || event.is_error();
                }
            }
        }
    }

    /// Lets each link that is due copy some bytes. A link that has more to copy stays due.
    fn give_turns(&mut self) {
        self.due.retain(|id| {
            let Some(link) = self.links.get_mut(id) else {
                return false;
            };
            let turn = link.take_turn(&mut self.buffer, &mut self.recorder);
            if turn == Turn::Closed {
                self.links.remove(id);
            }
            turn == Turn::Unfinished
        });
    }

    fn tick(&mut self) {
        if self.is_accept_failing {
            self.make_room();
            self.accept_all();
        }
        for id in Vec::from_iter(self.waiting.keys().copied()) {
            self.advance_dial(id);
        }
        for link in self.links.values_mut() {
            link.tick(&mut self.recorder);
        }
        self.recorder.tick();
    }

    /// Closes all connections, and reports the bytes that were not delivered.
    fn finish(mut self) {
        let mut undelivered = Sides([0; 2]);
        for client in mem::take(&mut self.waiting).into_values() {
            undelivered[Side::Server] += self.abandon(client);
        }
        for mut link in mem::take(&mut self.links).into_values() {
            let bytes = link.finish(&mut self.recorder);
            for side in Side::BOTH {
                undelivered[side] += bytes[side];
            }
        }
        for side in Side::BOTH {
            self.record_undelivered(side, undelivered[side]);
        }
        self.recorder.finish();
    }

    /// Gives a dial up, and returns how many bytes the broker loses by that.
    fn abandon(&mut self, client: WaitingClient) -> u64 {
        client.dial.record_wait(&mut self.recorder);
        match self.settings.listen_tls {
            // The client has sent only the start of its handshake with the relay.
            Some(_) => 0,
            // Closing a socket with unread bytes resets it.
            None => Leg::new(client.socket, None).unread(),
        }
    }

    fn record_undelivered(&mut self, side: Side, bytes: u64) {
        if bytes > 0 {
            self.recorder
                .failure(None, RelayProblem::Undelivered(side, bytes));
        }
    }

    /// Stops dialling for the oldest client that has left, if there is one.
    fn make_room(&mut self) {
        let oldest = self
            .waiting
            .extract_if(.., |_, client| client.has_left)
            .next();
        if let Some((_, client)) = oldest {
            let bytes = self.abandon(client);
            self.record_undelivered(Side::Server, bytes);
        }
    }

    fn accept_all(&mut self) {
        let was_failing = mem::take(&mut self.is_accept_failing);
        for index in 0..self.listeners.len() {
            self.accept_from(index, was_failing || self.is_accept_failing);
        }
    }

    /// Accepts the clients of one listener. If it `was_failing`, a failure is not reported again.
    fn accept_from(&mut self, index: usize, was_failing: bool) {
        loop {
            let accepted = self.listeners[index].accept();
            match accepted.and_then(|(socket, address)| self.admit(socket, address)) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // That client has gone already.
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !was_failing {
                        self.recorder
                            .failure(None, RelayProblem::CannotAccept(error.to_string()));
                    }
                    self.is_accept_failing = true;
                    return;
                }
            }
        }
    }

    /// Starts to reach the broker for a new client, or turns the client away if there are too many.
    fn admit(&mut self, mut socket: TcpStream, address: SocketAddr) -> io::Result<()> {
        let max_clients = self.settings.max_clients;
        if self.clients() >= max_clients {
            self.make_room();
        }
        if self.clients() >= max_clients {
            self.recorder
                .failure(None, RelayProblem::TooManyClients(max_clients));
            return Ok(());
        }
        let id = self.next_id;
        self.next_id.0 += 1;
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll
            .registry()
            .register(&mut socket, id.token(Side::Client), interest)?;
        let client = WaitingClient {
            socket,
            address: SocketAddr::new(address.ip().to_canonical(), address.port()),
            has_left: false,
            dial: Dial::new(id.token(Side::Server)),
        };
        self.waiting.insert(id, client);
        self.resolver.ask();
        Ok(())
    }

    /// Starts to connect for each client that has waited for the broker's addresses.
    fn connect_all(&mut self) {
        let Some(answer) = self.resolver.take_answer() else {
            return;
        };
        self.waiting.retain(|_, client| {
            if client.dial.step() != DialStep::Lookup {
                return true;
            }
            let started = client.dial.connect(&answer, self.poll.registry());
            started
                .map_err(|error| client.record_failure(error, &mut self.recorder))
                .is_ok()
        });
    }

    fn advance_dial(&mut self, id: ClientId) {
        let Some(mut client) = self.waiting.remove(&id) else {
            return;
        };
        match client
            .dial
            .advance(self.settings.upstream_tls.as_ref(), self.poll.registry())
        {
            Ok(Some((address, broker))) => self.link(id, client, address, broker),
            Ok(None) => {
                client.dial.announce_if_overdue(&mut self.recorder);
                self.waiting.insert(id, client);
            }
            Err(error) => client.record_failure(error, &mut self.recorder),
        }
    }

    /// Joins a client to the broker's socket, which is now ready.
    fn link(&mut self, id: ClientId, client: WaitingClient, address: SocketAddr, broker: Leg) {
        let addresses = Sides([client.address, address]);
        match self
            .settings
            .listen_tls
            .as_ref()
            .map(ListenTls::accept)
            .transpose()
        {
            Ok(tls) => {
                let legs = Sides([Leg::new(client.socket, tls), broker]);
                self.links
                    .insert(id, Link::new(legs, addresses, &mut self.recorder));
                self.due.insert(id);
            }
            Err(error) => {
                let problem = HandshakeProblem::Other(error.to_string());
                self.recorder.failure(
                    Some(address),
                    RelayProblem::Handshake(Side::Client, problem),
                );
            }
        }
    }
}

impl WaitingClient {
    /// Reports that the broker could not be reached. A refusal is recorded as its packets, so that
    /// the analysis can tell an outage from it.
    fn record_failure(&self, error: DialError, recorder: &mut Recorder) {
        match (&error.problem, error.address) {
            (RelayProblem::Refused, Some(broker)) => {
                Transcript::refusal(Sides([self.address, broker]), recorder)
            }
            _ => self.dial.record_failure(error, recorder),
        }
    }
}
