//! Captures from an interface, and says how far the capture's time has certainly come.
//!
//! The binary supplies libpcap as a [`Sniffer`].

use std::fmt;
use std::net::IpAddr;
use std::thread;
use std::time::{Duration, Instant};

use super::feed::TICK;
use super::stop::now;
use super::{Batch, Feed, Input, LinkType, Pace, Placed, Stop};
use crate::model::{Span, Stamp, Time};

/// Frames on loopback are longer than 65,535 bytes.
pub const SNAP_LENGTH: i32 = 262_144;
pub const KERNEL_BUFFER: i32 = 64 << 20;
/// How long the kernel collects packets before it hands them over. It is less than a tick, so that a
/// segment which the reorder look-ahead awaits arrives in time.
pub const KERNEL_DELAY: Duration = Duration::from_millis(30);
/// A packet of this age has been handed over, although the kernel's timer can take two rounds and be late.
const SETTLED: Span = Span::millis(200);
const BATCH_BYTES: usize = 256 * 1024;
const ETHERNET: u32 = 1;
/// Linux shows each packet here as it leaves and as it arrives. libpcap, which also goes by this name,
/// passes on one of the two but counts both among the drops.
const LOOPBACK: &str = "lo";

pub trait Sniffer {
    fn interfaces(&self) -> Result<Vec<Interface>, LiveError>;
    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn LiveHandle>, LiveError>;
}

/// Which packets an interface takes in.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Those for other hosts too, as a mirror port needs.
    Promiscuous,
    OwnTraffic,
}

pub struct Interface {
    pub name: String,
    pub description: Option<String>,
    pub addresses: Vec<IpAddr>,
    pub up: bool,
}

/// An open interface.
pub trait LiveHandle: Send {
    fn link_type(&self) -> u32;
    fn filter(&mut self, program: &str) -> Result<(), String>;
    /// Never waits.
    fn next(&mut self) -> Result<Option<Sniffed<'_>>, String>;
    /// The packets so far that the kernel had no room for.
    fn dropped(&mut self) -> Option<u64>;
}

pub struct Sniffed<'a> {
    pub since_1970: Duration,
    pub data: &'a [u8],
    pub length: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum LiveError {
    #[error(
        "live capture needs libpcap, which is not installed\n\
         Install it with `apt install libpcap0.8` or `dnf install libpcap`. Files and pipes work without it."
    )]
    NoLibpcap,
    #[error("cannot list the interfaces: {0}")]
    List(String),
    #[error("cannot capture on {name}: {cause}")]
    Open { name: String, cause: String },
    #[error("there is no interface called {name}\nChoose one of these with -i: {}", .known.join(", "))]
    NoSuchInterface { name: String, known: Vec<String> },
    #[error("the interface {0} is down\nBring it up, or choose another with -i; -D lists them.")]
    Down(String),
    #[error(
        "no permission to capture on {0}\n\
         Run it with sudo, or on Linux allow it once: sudo setcap cap_net_raw=ep \"$(command -v amqp-inspect)\""
    )]
    Permission(String),
    #[error(
        "cannot use the capture filter '{program}': {cause}\n\
         -f takes tcpdump's syntax, such as 'host 10.0.0.5 and tcp port 5672'. Display filters go with -Y."
    )]
    Filter { program: String, cause: String },
}

/// Which packets to capture.
pub(crate) enum Selection<'a> {
    Ports(&'a [u16]),
    Bpf(&'a str),
}

impl fmt::Display for Selection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Selection::Ports(ports) => f.write_str(
                &ports
                    .iter()
                    .map(|port| format!("tcp port {port}"))
                    .collect::<Vec<_>>()
                    .join(" or "),
            ),
            Selection::Bpf(program) => f.write_str(program),
        }
    }
}

impl Selection<'_> {
    fn program(&self, link_type: u32) -> String {
        let plain = self.to_string();
        match self {
            // `vlan` shifts the offsets of all that follows it, and compiles for Ethernet only.
            Selection::Ports(_) if link_type == ETHERNET => {
                format!("{plain} or (vlan and ({plain} or (vlan and ({plain}))))")
            }
            _ => plain,
        }
    }
}

pub(crate) struct Live {
    handle: Box<dyn LiveHandle>,
    last: Stamp,
    /// Every packet from before this time has been passed on, or was dropped.
    complete: Time,
    dropped: Option<u64>,
    /// How many times the kernel counts each packet that it drops.
    copies: u64,
}

/// What the kernel still holds.
#[derive(PartialEq)]
enum Backlog {
    More,
    None,
}

impl Live {
    pub fn open(
        sniffer: &dyn Sniffer,
        name: &str,
        mode: Mode,
        selection: &Selection<'_>,
    ) -> Result<Live, LiveError> {
        let mut handle = sniffer
            .open(name, mode)
            .map_err(|error| explain(error, sniffer))?;
        let program = selection.program(handle.link_type());
        handle
            .filter(&program)
            .map_err(|cause| LiveError::Filter { program, cause })?;
        Ok(Live {
            copies: if name == LOOPBACK { 2 } else { 1 },
            ..Live::new(handle)
        })
    }

    fn new(handle: Box<dyn LiveHandle>) -> Live {
        Live {
            handle,
            last: Stamp::default(),
            complete: Time(0),
            dropped: None,
            copies: 1,
        }
    }

    pub fn feed(self, stop: Stop) -> Feed {
        Feed::spawn(Pace::Live, move |send| self.run(&stop, send).unwrap_or(()))
    }

    /// Ticks travel behind the packets that precede them, so a slow reader finds no false silence.
    fn run(mut self, stop: &Stop, send: &dyn Fn(Input) -> Option<()>) -> Option<()> {
        let mut next_tick = Instant::now();
        loop {
            let mut batch = Batch::default();
            let backlog = self.read(&mut batch, stop);
            if let Err(cause) = &backlog {
                batch
                    .warnings
                    .push(format!("the capture ended early: {cause}"));
            }
            self.count_drops(send)?;
            if !batch.is_empty() {
                send(Input::Batch(batch))?;
            }
            if let Some(end) = stop.requested().filter(|&end| self.complete >= end) {
                return send(Input::Tick(Some(end)));
            }
            let idle = backlog.ok()? == Backlog::None;
            if idle || Instant::now() >= next_tick {
                send(Input::Tick(Some(self.complete)))?;
                next_tick = Instant::now() + TICK;
            }
            if idle {
                thread::sleep(TICK);
            }
        }
    }

    fn read(&mut self, batch: &mut Batch, stop: &Stop) -> Result<Backlog, String> {
        let (link, settled) = (LinkType(self.handle.link_type()), now() + Span(-SETTLED.0));
        let mut buffer = Vec::new();
        let backlog = loop {
            let Sniffed {
                since_1970,
                data,
                length,
            } = match self.handle.next() {
                Ok(Some(packet)) => packet,
                Ok(None) => {
                    self.complete = self.complete.max(settled);
                    break Ok(Backlog::None);
                }
                Err(cause) => break Err(cause),
            };
            let time = Time(since_1970.as_nanos() as i64);
            self.complete = time;
            if stop.requested().is_some_and(|end| time > end) {
                break Ok(Backlog::More);
            }
            self.last = Stamp::new(self.last.packet + 1, time);
            let start = buffer.len();
            buffer.extend_from_slice(data);
            batch.packets.push(Placed {
                stamp: self.last,
                link,
                interface: 0,
                data: start..buffer.len(),
                length,
            });
            if buffer.len() >= BATCH_BYTES {
                break Ok(Backlog::More);
            }
        };
        batch.buffer = buffer.into();
        backlog
    }

    fn count_drops(&mut self, send: &dyn Fn(Input) -> Option<()>) -> Option<()> {
        let total = self
            .handle
            .dropped()
            .map(|counted| counted.div_ceil(self.copies));
        let Some(total) = total.filter(|&total| Some(total) != self.dropped) else {
            return Some(());
        };
        self.dropped = Some(total);
        send(Input::Dropped(total, now()))
    }
}

/// libpcap's reasons are prose that differs between versions, and is empty in some.
fn explain(error: LiveError, sniffer: &dyn Sniffer) -> LiveError {
    let (LiveError::Open { name, cause }, Ok(known)) = (&error, sniffer.interfaces()) else {
        return error;
    };
    let refused = cause.to_lowercase().contains("permi");
    match known.iter().find(|interface| interface.name == *name) {
        None if !(refused && known.is_empty()) => {
            let known = known
                .into_iter()
                .filter(|interface| interface.up)
                .map(|interface| interface.name);
            LiveError::NoSuchInterface {
                name: name.clone(),
                known: known.collect(),
            }
        }
        _ if refused => LiveError::Permission(name.clone()),
        Some(interface) if !interface.up => LiveError::Down(name.clone()),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A kernel buffer that holds packets of these ages, each as large as a batch.
    struct Buffered {
        ages: std::vec::IntoIter<Span>,
        data: Vec<u8>,
        dropped: u64,
    }

    impl LiveHandle for Buffered {
        fn link_type(&self) -> u32 {
            ETHERNET
        }
        fn filter(&mut self, _: &str) -> Result<(), String> {
            Ok(())
        }
        fn next(&mut self) -> Result<Option<Sniffed<'_>>, String> {
            let since_1970 = self
                .ages
                .next()
                .map(|age| Duration::from_nanos((now().0 - age.0) as u64));
            Ok(since_1970.map(|since_1970| Sniffed {
                since_1970,
                data: &self.data,
                length: 0,
            }))
        }
        fn dropped(&mut self) -> Option<u64> {
            Some(self.dropped)
        }
    }

    /// All that a capture gives which is stopped before any of it is read.
    fn drain(ages: &[i64], dropped: u64) -> Vec<Input> {
        let ages: Vec<_> = ages.iter().map(|&age| Span::seconds(age)).collect();
        let handle = Box::new(Buffered {
            ages: ages.into_iter(),
            data: vec![0; BATCH_BYTES],
            dropped,
        });
        let stop = Stop::default();
        stop.request();
        Live::new(handle).feed(stop).collect()
    }

    #[test]
    fn a_backlog_is_read_to_the_stop_and_no_tick_overtakes_it() {
        let (mut clock, mut packets) = (Time(0), 0);
        for input in drain(&[900, 600, 300, -300], 0) {
            match input {
                Input::Batch(batch) => {
                    assert!(batch.packets().all(|packet| packet.stamp.time > clock));
                    packets += batch.packets().len();
                }
                Input::Tick(Some(time)) => clock = time,
                _ => {}
            }
        }
        assert_eq!(packets, 3);
        assert!(now().since(clock) < Span::seconds(200));
    }

    #[test]
    fn drops_are_told_once_and_ahead_of_the_backlog() {
        let inputs = drain(&[900, 600], 7);
        assert!(matches!(inputs[0], Input::Dropped(7, _)));
        assert!(
            !inputs[1..]
                .iter()
                .any(|input| matches!(input, Input::Dropped(..)))
        );
    }

    /// Each of its interfaces has had no room this many times.
    struct Overrun(u64);

    impl Sniffer for Overrun {
        fn interfaces(&self) -> Result<Vec<Interface>, LiveError> {
            Ok(Vec::new())
        }
        fn open(&self, _: &str, _: Mode) -> Result<Box<dyn LiveHandle>, LiveError> {
            Ok(Box::new(Buffered {
                ages: Vec::new().into_iter(),
                data: Vec::new(),
                dropped: self.0,
            }))
        }
    }

    #[test]
    fn a_packet_dropped_on_loopback_counts_once() {
        for (name, by_kernel, packets) in [("lo", 8, 4), ("lo", 1, 1), ("eth0", 8, 8)] {
            let live = Live::open(
                &Overrun(by_kernel),
                name,
                Mode::OwnTraffic,
                &Selection::Ports(&[1]),
            )
            .unwrap();
            let first = live.feed(Stop::default()).next();
            assert!(
                matches!(first, Some(Input::Dropped(total, _)) if total == packets),
                "{name}"
            );
        }
    }

    #[test]
    fn vlan_terms_are_for_ethernet_and_come_last() {
        let ports = Selection::Ports(&[1, 2]);
        assert_eq!(ports.program(113), "tcp port 1 or tcp port 2");
        assert!(
            ports
                .program(ETHERNET)
                .starts_with("tcp port 1 or tcp port 2 or (vlan and (tcp port 1")
        );
        assert_eq!(Selection::Bpf("host a").program(ETHERNET), "host a");
    }
}
