//! A relay between clients and one broker, which sees their traffic without capturing it.
//!
//! One thread runs the `event_loop`. For each client it `dial`s the broker, and then a `link`
//! copies bytes between the two `leg`s. The link's `transcript` describes what has passed as
//! [made-up packets](super::made_up), and the `recorder` queues those for the analysis.
//!
//! The traffic comes first: that thread never waits for anything but its sockets. If the analysis
//! falls too far behind, the recorder skips packets, as a kernel does for a slow capture.

mod crypto;
mod dial;
mod event_loop;
mod handshake_error;
mod leg;
mod link;
mod recorder;
mod resolver;
mod target;
mod tls;
mod transcript;
mod verifier;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{io, thread};

use mio::net::TcpListener;
use socket2::{Domain, Socket, Type};
pub use target::{Target, TargetError};
pub use tls::{Identity, ListenTls, TlsError, Trust, UpstreamTls};

use self::event_loop::EventLoop;
use self::recorder::Recorder;
use self::resolver::Lookup;
use super::{Feed, Stop};
use crate::os::socket::allow_quick_restart;

/// How many clients may wait to be accepted. A fleet of them often connects at the same moment.
const LISTEN_BACKLOG: i32 = 4096;

/// Where the relay listens.
#[derive(Clone, Copy, PartialEq)]
pub enum Listen {
    Address(SocketAddr),
    /// This port of 127.0.0.1, and of ::1 if the host has that, since `localhost` can mean either.
    Loopback(u16),
}

impl Listen {
    /// Returns the address on which the relay has to listen, or else fail. For loopback, ::1 is
    /// optional.
    fn address(self) -> SocketAddr {
        match self {
            Listen::Address(address) => address,
            Listen::Loopback(port) => (Ipv4Addr::LOCALHOST, port).into(),
        }
    }
}

pub struct Settings {
    pub listen: Listen,
    pub listen_tls: Option<ListenTls>,
    pub upstream: Target,
    pub upstream_tls: Option<UpstreamTls>,
    pub max_clients: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    #[error("cannot listen on {0}: {1}\nChoose another port or address with --listen.")]
    Listen(SocketAddr, io::Error),
    #[error(
        "the upstream {0} is the relay itself\nGive --listen another port than the broker's, and point the client at that."
    )]
    Loop(Target),
    #[error("cannot start the relay: {0}")]
    Start(#[from] io::Error),
}

/// A relay that is running.
#[derive(Clone)]
pub struct Relay {
    /// Where it listens, with the port that the system has chosen if 0 was asked for.
    pub address: SocketAddr,
    load: Arc<Load>,
}

/// What the relay's thread tells the others about its connections.
#[derive(Default)]
struct Load {
    clients: AtomicUsize,
    holds_bytes: AtomicBool,
}

impl Relay {
    /// Listens, and serves clients on a thread of its own until `stop` is requested.
    pub fn start(settings: Settings, stop: Stop) -> Result<(Relay, Feed), RelayError> {
        Relay::start_with(resolver::ask_the_system, settings, stop)
    }

    fn start_with(
        lookup: Lookup,
        settings: Settings,
        stop: Stop,
    ) -> Result<(Relay, Feed), RelayError> {
        if leads_back(lookup, settings.listen.address(), &settings.upstream) {
            return Err(RelayError::Loop(settings.upstream));
        }
        let address = settings.listen.address();
        let listener = listen(address).map_err(|cause| RelayError::Listen(address, cause))?;
        let relay = Relay {
            address: listener.local_addr()?,
            load: Arc::default(),
        };
        let mut listeners = vec![listener];
        if let Listen::Loopback(_) = settings.listen {
            let address = (Ipv6Addr::LOCALHOST, relay.address.port()).into();
            // The upstream may be that very address.
            if !leads_back(lookup, address, &settings.upstream) {
                listeners.extend(listen(address).ok());
            }
        }
        let credentials = settings.upstream_tls.as_ref().map(|tls| tls.credentials);
        let (recorder, inputs) = Recorder::new(
            settings.upstream.to_string(),
            credentials.unwrap_or_default(),
        );
        let event_loop = EventLoop::new(listeners, settings, lookup, recorder)?;
        let load = Arc::clone(&relay.load);
        thread::spawn(move || event_loop.run(&stop, &load));
        Ok((relay, Feed::of_live(inputs)))
    }

    pub fn has_clients(&self) -> bool {
        self.load.clients.load(Ordering::Relaxed) > 0
    }

    /// Returns whether a client has sent bytes that the broker has had no room for.
    pub fn holds_bytes(&self) -> bool {
        self.load.holds_bytes.load(Ordering::Relaxed)
    }

    /// Returns the address by which a client on this host reaches the relay.
    pub fn local_address(&self) -> SocketAddr {
        SocketAddr::new(destination(self.address.ip()), self.address.port())
    }
}

/// Returns where a connection to this address goes. For a wildcard, that is loopback.
fn destination(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        address => address,
    }
}

/// Returns whether the relay would connect to itself, again and again.
fn leads_back(lookup: Lookup, listen: SocketAddr, upstream: &Target) -> bool {
    let is_ours = |address: &SocketAddr| {
        let is_local = || std::net::UdpSocket::bind((address.ip(), 0)).is_ok();
        destination(address.ip()) == listen.ip().to_canonical()
            || (listen.ip().is_unspecified() && is_local())
    };
    upstream.port == listen.port()
        && lookup(upstream).is_ok_and(|addresses| addresses.iter().any(is_ours))
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    allow_quick_restart(&socket)?;
    socket.bind(&address.into())?;
    socket.listen(LISTEN_BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(TcpListener::from_std(socket.into()))
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::capture::Input;
    use crate::model::RelayProblem;

    fn relay_to(upstream: &str, lookup: Lookup) -> (Relay, Feed, Stop) {
        let settings = Settings {
            listen: Listen::Loopback(0),
            listen_tls: None,
            upstream: upstream.parse().unwrap(),
            upstream_tls: None,
            max_clients: 10,
        };
        let stop = Stop::default();
        let (relay, feed) = Relay::start_with(lookup, settings, stop.clone()).unwrap();
        (relay, feed, stop)
    }

    fn problems(feed: Feed) -> Vec<RelayProblem> {
        feed.filter_map(|input| match input {
            Input::RelayFailure(failure) => Some(failure.problem),
            _ => None,
        })
        .collect()
    }

    #[test]
    fn a_wildcard_is_reached_by_loopback() {
        for (address, local) in [("0.0.0.0:1", "127.0.0.1:1"), ("[::]:1", "[::1]:1")] {
            let relay = Relay {
                address: address.parse().unwrap(),
                load: Arc::default(),
            };
            assert_eq!(relay.local_address().to_string(), local);
        }
    }

    #[test]
    fn loopback_is_both_families_and_an_address_is_only_itself() {
        let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
        let broker = TcpListener::bind("127.0.0.1:0").unwrap();
        let only_ipv4 = Listen::Address("127.0.0.1:0".parse().unwrap());
        for (listen, takes_ipv6) in [(Listen::Loopback(0), has_ipv6), (only_ipv4, false)] {
            let settings = Settings {
                listen,
                listen_tls: None,
                upstream: broker.local_addr().unwrap().to_string().parse().unwrap(),
                upstream_tls: None,
                max_clients: 10,
            };
            let stop = Stop::default();
            let (relay, _feed) = Relay::start(settings, stop.clone()).unwrap();
            let client = TcpStream::connect(("::1", relay.address.port()));
            assert_eq!(client.is_ok(), takes_ipv6);
            if takes_ipv6 {
                broker.accept().unwrap();
            }
            stop.request();
        }
    }

    #[test]
    fn a_name_that_does_not_resolve_is_reported_for_each_client() {
        let (relay, feed, stop) =
            relay_to("mq.invalid:5672", |_| Err(io::Error::other("not known")));
        for _ in 0..2 {
            let mut client = TcpStream::connect(relay.address).unwrap();
            assert_eq!(client.read(&mut [0]).unwrap(), 0);
        }
        stop.request();
        assert_eq!(
            problems(feed),
            vec![RelayProblem::NoSuchHost("not known".into()); 2]
        );
    }

    #[test]
    fn a_refusal_is_not_hidden_by_an_address_that_cannot_be_used() {
        let (relay, mut feed, stop) = relay_to("mq.invalid:1", |_| {
            // Nothing can listen on port 0. A link-local address without its interface is refused
            // by the system before any packet is sent.
            Ok(["127.0.0.1:0", "[fe80::1]:0"]
                .map(|text| text.parse().unwrap())
                .into())
        });
        let mut client = TcpStream::connect(relay.address).unwrap();
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
        stop.request();
        assert!(feed.any(|input| matches!(input, Input::Batch(batch) if batch.packets.len() == 2)));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn an_address_that_hangs_does_not_hold_up_the_next() {
        let broker = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = broker.local_addr().unwrap().port();
        // Linux ignores a SYN while the listener's queue is full.
        let deaf = TcpListener::bind(("127.0.0.2", port)).unwrap();
        socket2::SockRef::from(&deaf).listen(0).unwrap();
        let _queued = TcpStream::connect(("127.0.0.2", port)).unwrap();
        let (relay, _feed, stop) = relay_to(&format!("mq.invalid:{port}"), |target| {
            Ok([2, 1]
                .map(|host| ([127, 0, 0, host], target.port).into())
                .into())
        });
        let started = std::time::Instant::now();
        let _client = TcpStream::connect(relay.address).unwrap();
        broker.accept().unwrap();
        stop.request();
        assert!(started.elapsed().as_secs() < 20);
    }

    #[test]
    fn an_address_that_refuses_is_no_failure_if_the_next_one_accepts() {
        let broker = TcpListener::bind("127.0.0.1:0").unwrap();
        let upstream = format!("mq.invalid:{}", broker.local_addr().unwrap().port());
        let (relay, feed, stop) = relay_to(&upstream, |target| {
            // Nothing can listen on port 0.
            Ok([0, target.port]
                .map(|port| ([127, 0, 0, 1], port).into())
                .into())
        });
        let _client = TcpStream::connect(relay.address).unwrap();
        let _accepted = broker.accept().unwrap();
        stop.request();
        assert_eq!(problems(feed), []);
    }
}
