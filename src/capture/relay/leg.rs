//! The relay's connection to a client or to the broker, with or without TLS. Nothing here blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::net::Shutdown;
use std::time::Duration;

use bytes::{Buf, Bytes};
use mio::net::TcpStream;
use socket2::SockRef;

use crate::os::socket;

/// One of the two sockets of a relayed connection.
pub struct Leg {
    socket: TcpStream,
    tls: Option<Box<rustls::Connection>>,
    input: ReadState,
    output: WriteState,
    /// The bytes that the socket has had no room for. With TLS, rustls holds them instead.
    unsent: Bytes,
}

#[derive(PartialEq)]
enum ReadState {
    /// There may be something to read.
    Ready,
    /// There is nothing to read until the next event.
    Drained,
    Ended,
}

#[derive(PartialEq)]
enum WriteState {
    Open,
    /// It is to be shut down once all has been sent.
    Closing,
    Closed,
}

/// The result of one read from a leg.
pub enum Received<'a> {
    Bytes(&'a [u8]),
    /// The peer has closed its half of the connection. This is returned once.
    End,
    Nothing,
}

impl Leg {
    pub fn new(socket: TcpStream, mut tls: Option<rustls::Connection>) -> Leg {
        // The peers have chosen how to group their bytes, and the relay must not add a delay.
        socket.set_nodelay(true).ok();
        if let Some(tls) = &mut tls {
            // The link gives a leg no more while it is backed up, which bounds the buffer.
            tls.set_buffer_limit(None);
        }
        Leg {
            socket,
            tls: tls.map(Box::new),
            input: ReadState::Ready,
            output: WriteState::Open,
            unsent: Bytes::new(),
        }
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    /// Returns whether bytes are waiting for room in the socket.
    pub fn is_backed_up(&self) -> bool {
        !self.unsent.is_empty() || self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    /// Returns whether reading has stopped before the socket was empty.
    pub fn is_readable(&self) -> bool {
        self.input == ReadState::Ready
    }

    /// Returns whether the peer has closed its half.
    pub fn has_ended(&self) -> bool {
        self.input == ReadState::Ended
    }

    /// Returns whether both halves are closed.
    pub fn is_finished(&self) -> bool {
        self.has_ended() && self.output == WriteState::Closed
    }

    /// Notes an event which says that there may be something to read.
    pub fn wake(&mut self) {
        if self.input == ReadState::Drained {
            self.input = ReadState::Ready;
        }
    }

    pub fn take_error(&self) -> Option<io::Error> {
        self.socket.take_error().unwrap_or_else(Some)
    }

    /// Takes the TLS handshake as far as it goes without waiting. Returns whether it is complete.
    pub fn shake_hands(&mut self) -> io::Result<bool> {
        self.flush()?;
        while self.is_handshaking() && self.input == ReadState::Ready {
            match self.receive_records() {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.input = ReadState::Drained
                }
                Err(error) => return Err(error),
            }
        }
        Ok(!self.is_handshaking())
    }

    pub fn receive<'a>(&mut self, buffer: &'a mut [u8]) -> io::Result<Received<'a>> {
        if self.input != ReadState::Ready {
            return Ok(Received::Nothing);
        }
        match self.read(buffer) {
            Ok(0) => {
                self.input = ReadState::Ended;
                Ok(Received::End)
            }
            Ok(length) => Ok(Received::Bytes(&buffer[..length])),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.input = ReadState::Drained;
                Ok(Received::Nothing)
            }
            Err(error) => Err(error),
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let Some(tls) = &mut self.tls else {
                return self.socket.read(buffer);
            };
            match tls.reader().read(buffer) {
                // rustls has no clear bytes until it gets more records.
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.receive_records()?,
                // Many peers close without TLS's close_notify. That is harmless, because a broker's
                // protocol has a goodbye of its own.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(0),
                outcome => return outcome,
            };
        }
    }

    /// Gives rustls what the socket has, and sends its answer. Returns how many bytes there were.
    fn receive_records(&mut self) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else {
            return Ok(0);
        };
        let length = tls.read_tls(&mut self.socket)?;
        let processed = tls.process_new_packets();
        // After an error, this sends the alert that tells the peer why.
        let flushed = self.flush();
        processed.map_err(io::Error::other)?;
        flushed.map(|()| length)
    }

    /// Sends as much as the socket takes, and keeps the rest. The leg must not be backed up.
    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.writer().write_all(bytes)?;
            return self.flush();
        }
        let sent = write_what_fits(&mut self.socket, bytes)?;
        self.unsent = Bytes::copy_from_slice(&bytes[sent..]);
        Ok(())
    }

    /// Closes our half of the connection, after all that is still to be sent.
    pub fn close_output(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
        }
        self.output = WriteState::Closing;
        self.flush()
    }

    /// Sends what has been waiting, as far as there is room.
    pub fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = &mut self.tls
            && tls.wants_write()
        {
            match tls.write_tls(&mut self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                written => written?,
            };
        }
        if !self.unsent.is_empty() {
            let sent = write_what_fits(&mut self.socket, &self.unsent)?;
            self.unsent.advance(sent);
        }
        if self.output == WriteState::Closing && self.unsent.is_empty() {
            self.output = WriteState::Closed;
            self.socket.shutdown(Shutdown::Write)?;
        }
        Ok(())
    }

    /// Throws away what is waiting to be sent, and returns its size.
    pub fn discard_unsent(&mut self) -> u64 {
        let mut size = mem::take(&mut self.unsent).len();
        if let Some(tls) = &mut self.tls {
            while let Ok(length @ 1..) = tls.write_tls(&mut io::sink()) {
                size += length;
            }
        }
        size as u64
    }

    /// Returns how many bytes have arrived and have not been read.
    pub fn unread(&self) -> u64 {
        socket::unread(&self.socket).unwrap_or(0)
    }

    /// Makes the peer get a reset when the leg is dropped.
    pub fn reset(&self) {
        SockRef::from(&self.socket)
            .set_linger(Some(Duration::ZERO))
            .ok();
    }
}

/// Writes until the socket is full, and returns how many bytes it has taken.
fn write_what_fits(socket: &mut TcpStream, bytes: &[u8]) -> io::Result<usize> {
    let mut sent = 0;
    while sent < bytes.len() {
        match socket.write(&bytes[sent..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            written => sent += written?,
        }
    }
    Ok(sent)
}
