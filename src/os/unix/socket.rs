//! The socket calls of the relay, on Unix.

use std::io;

use mio::net::TcpStream;
use socket2::Socket;

/// Lets a listener take a port on which the connections of an earlier run still linger.
pub fn allow_quick_restart(listener: &Socket) -> io::Result<()> {
    listener.set_reuse_address(true)
}

/// Returns whether a connection that was started without waiting has been accepted by now.
pub fn is_connected(socket: &TcpStream) -> bool {
    socket.peer_addr().is_ok()
}

/// Returns how many bytes have arrived and have not been read.
pub fn unread(socket: &TcpStream) -> io::Result<u64> {
    Ok(rustix::io::ioctl_fionread(socket)?)
}
