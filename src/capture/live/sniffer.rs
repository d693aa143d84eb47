//! What a live capture needs from libpcap, and how that can fail.

use std::net::IpAddr;
use std::time::Duration;

/// Gives access to the machine's interfaces. The binary implements it with libpcap, so that the
/// library does not depend on that.
pub trait Sniffer {
    /// Lists the interfaces. It is called for `-D`, and to explain why `open` has failed.
    fn interfaces(&self) -> Result<Vec<Interface>, LiveError>;
    /// Starts capturing on an interface. It is called once, before the first packet is read.
    fn open(&self, name: &str, mode: Mode) -> Result<Box<dyn LiveHandle>, LiveError>;
}

/// The sniffer on Windows, which only says what to use instead.
pub struct NoSniffer;

impl Sniffer for NoSniffer {
    fn interfaces(&self) -> Result<Vec<Interface>, LiveError> {
        Err(LiveError::Unsupported)
    }

    fn open(&self, _name: &str, _mode: Mode) -> Result<Box<dyn LiveHandle>, LiveError> {
        Err(LiveError::Unsupported)
    }
}

/// Which packets an interface takes in.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Packets for other hosts too, as a mirror port needs.
    Promiscuous,
    OwnTraffic,
}

pub struct Interface {
    pub name: String,
    pub description: Option<String>,
    pub addresses: Vec<IpAddr>,
    pub up: bool,
}

/// An open interface. `filter` is called once, and then the capture's thread polls `next` and
/// `dropped`.
pub trait LiveHandle: Send {
    /// Returns libpcap's number for the link type of the interface's packets.
    fn link_type(&self) -> u32;
    /// Installs a capture filter in tcpdump's syntax. An error is shown to the user, and ends the
    /// run.
    fn filter(&mut self, program: &str) -> Result<(), String>;
    /// Returns the next packet, or `None` if the kernel has none ready. It never waits. An error
    /// ends the capture with a warning.
    fn next(&mut self) -> Result<Option<Sniffed<'_>>, String>;
    /// Returns how many packets the kernel has had no room for so far, if it can say.
    fn dropped(&mut self) -> Option<u64>;
}

/// A packet as libpcap hands it over.
pub struct Sniffed<'a> {
    pub since_1970: Duration,
    pub data: &'a [u8],
    /// Its length on the wire, before the snap length cut it.
    pub length: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum LiveError {
    #[error(
        "live capture needs libpcap, which is not installed\n\
         Install it with `apt install libpcap0.8` or `dnf install libpcap`. Files, pipes and the relay (--listen) work without it."
    )]
    NoLibpcap,
    #[error(
        "-i and -D are not available on Windows\n\
         Let Wireshark's dumpcap capture, in cmd or PowerShell 7.4 or later: dumpcap -i INTERFACE -w - | amqp-inspect -\n\
         Or put a relay between the client and the broker: --listen 5673 --upstream HOST:5672"
    )]
    Unsupported,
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
         Run it with sudo, or on Linux allow it once: sudo setcap cap_net_raw=ep \"$(command -v amqp-inspect)\"\n\
         Without root, put a relay between the client and the broker: --listen 5673 --upstream HOST:5672"
    )]
    Permission(String),
    #[error(
        "cannot use the capture filter '{program}': {cause}\n\
         -f takes tcpdump's syntax, such as 'host 10.0.0.5 and tcp port 5672'. Display filters go with -Y."
    )]
    Filter { program: String, cause: String },
}

/// Replaces a failure to open an interface with a more helpful error, by looking at the list of
/// interfaces. libpcap's own reasons are prose that differs between versions, and is empty in some.
pub(super) fn explain(error: LiveError, sniffer: &dyn Sniffer) -> LiveError {
    let (LiveError::Open { name, cause }, Ok(known)) = (&error, sniffer.interfaces()) else {
        return error;
    };
    // This matches both "permission" and "not permitted".
    let is_refused = cause.to_lowercase().contains("permi");
    // Without permission, the list may be empty although the interface exists.
    let is_list_hidden = is_refused && known.is_empty();
    match known.iter().find(|interface| interface.name == *name) {
        None if !is_list_hidden => {
            let usable = known.into_iter().filter(|interface| interface.up);
            LiveError::NoSuchInterface {
                name: name.clone(),
                known: usable.map(|interface| interface.name).collect(),
            }
        }
        _ if is_refused => LiveError::Permission(name.clone()),
        Some(interface) if !interface.up => LiveError::Down(name.clone()),
        _ => error,
    }
}
