//! An attempt to open a TCP connection, which may or may not succeed.

use std::net::SocketAddr;

use super::Stamp;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The client has sent its SYN again, because it has had no answer.
    Repeated,
    /// The server has answered the SYN with a reset.
    Refused,
    /// The server has accepted the connection.
    Accepted,
}
