//! The socket calls of the relay, on Windows.

use std::io;
use std::os::windows::io::AsRawSocket;

use mio::net::TcpStream;
use socket2::Socket;
use windows_sys::Win32::Networking::WinSock::{
    FIONREAD, SO_CONNECT_TIME, SOCKET, SOL_SOCKET, getsockopt, ioctlsocket,
};

/// What `SO_CONNECT_TIME` gives instead of the seconds for which a socket has been connected.
const NOT_CONNECTED: u32 = u32::MAX;

/// Does nothing, because Windows lets a listener take such a port anyway. Its `SO_REUSEADDR` would
/// also take a port that another program listens on.
pub fn allow_quick_restart(_listener: &Socket) -> io::Result<()> {
    Ok(())
}

/// Asks for how long the socket has been connected. On Windows, a socket can have its peer's
/// address while it is still connecting.
pub fn is_connected(socket: &TcpStream) -> bool {
    let mut seconds = NOT_CONNECTED;
    let mut size = size_of_val(&seconds) as i32;
    // SAFETY: The socket is open, and the call writes at most `size` bytes to `seconds`.
    unsafe {
        getsockopt(
            socket.as_raw_socket() as SOCKET,
            SOL_SOCKET,
            SO_CONNECT_TIME,
            (&raw mut seconds).cast(),
            &mut size,
        )
    };
    seconds != NOT_CONNECTED
}

pub fn unread(socket: &TcpStream) -> io::Result<u64> {
    let raw_socket = socket.as_raw_socket() as SOCKET;
    let mut count: u32 = 0;
    // SAFETY: The socket is open, and FIONREAD writes one `u32` through the pointer.
    match unsafe { ioctlsocket(raw_socket, FIONREAD, &mut count) } {
        0 => Ok(count.into()),
        _ => Err(io::Error::last_os_error()),
    }
}
