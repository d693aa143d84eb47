//! An attempt to open a TCP connection, which may or may not succeed.

use std::net::{IpAddr, SocketAddr};

use super::{Stamp, named};

/// What has become of a client's SYN so far.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// The server has a port on which a broker is expected.
    pub on_broker_port: bool,
    /// The packet with the first SYN.
    pub started: Stamp,
    /// The packet that shows `progress`.
    pub stamp: Stamp,
    pub progress: Progress,
}

/// The latest step of an attempt to connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The client has sent its SYN again, because it has had no answer.
    Repeated,
    /// The server has answered the SYN with a reset.
    Refused,
    /// An ICMP error has answered the SYN.
    Rejected(Rejection),
    /// A further ICMP error has come, since some systems repeat a SYN although it was rejected.
    RejectedAgain,
    /// The server has accepted the connection.
    Accepted,
}

/// An ICMP error of the type "destination unreachable".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rejection {
    /// The host or the router that sent the error.
    pub by: IpAddr,
    pub reason: Unreachable,
}

named! {
    /// What the code of such an error says.
    Unreachable {
        Network = "network unreachable",
        Host = "host unreachable",
        Protocol = "protocol unreachable",
        Port = "port unreachable",
        Prohibited = "administratively prohibited",
    }
}
