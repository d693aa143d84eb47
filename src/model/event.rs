//! Facts about a connection, as TCP and the decoders state them.

use std::net::SocketAddr;

use super::{Command, Frame, Message, Protocol, Side, Stamp};
use crate::limits::Limit;
use crate::util::cursor::Problem;

/// Receives the facts. The analysis is one.
pub trait Observer {
    fn open(&mut self, opening: Opening) -> Handle;
    fn signal(&mut self, connection: Handle, from: Side, stamp: Stamp, signal: Signal);
    fn command(&mut self, connection: Handle, from: Side, stamp: Stamp, command: &Command<'_>);
    fn message(&mut self, connection: Handle, from: Side, stamp: Stamp, message: &Message<'_>);
    fn observe(&mut self, connection: Handle, from: Side, stamp: Stamp, event: Event<'_>);
    /// The connection or the input has ended, and the handle is not used again.
    fn close(&mut self, connection: Handle);
    /// A fault that belongs to no connection.
    fn fault(&mut self, stamp: Option<Stamp>, fault: Fault);
    /// A message from a broker's own files.
    fn stored(&mut self, protocol: &'static Protocol, message: &Message<'_>);
}

/// How much the outputs need of the decoders. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    #[default]
    Commands,
    /// The bytes of commands and messages are shown or saved, so their masks must be worked out.
    Bytes,
    /// Each frame is a record.
    Frames,
}

/// The observer's name for an open connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub usize);

#[derive(Clone, Debug)]
pub struct Opening {
    pub protocol: &'static Protocol,
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// The relay that a PROXY header came from. `client` is then the address in that header.
    pub proxy: Option<SocketAddr>,
    /// The version, if it runs over TLS.
    pub tls: Option<&'static str>,
    pub started: Stamp,
    /// The protocol's opening was missed.
    pub mid_stream: bool,
    /// The server has a port on which a broker is expected.
    pub on_broker_port: bool,
    /// Whether the source sees acknowledgements, retransmissions and windows.
    pub sees_tcp: bool,
}

/// The rarer facts.
pub enum Event<'a> {
    Frame(&'a Frame<'a>),
    Heartbeat,
    Fault(Fault),
    /// Something from this side went by unread, so what it has not been seen to do proves nothing.
    Unread,
}

/// What one side's TCP did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// It sent bytes that it had not sent before.
    Data,
    /// The same, but the capture has not shown the bytes before them.
    DataAhead,
    /// It sent again bytes that the other side has not acknowledged.
    Retransmission,
    /// It sent bytes again, so soon or so needlessly that this says nothing of the other side.
    Repeat,
    /// Its packet was also captured under other addresses.
    Translated,
    /// It acknowledged more of the other side's bytes.
    Acknowledgement,
    Keepalive,
    WindowClosed,
    WindowOpened,
    Fin,
    Reset,
}

/// Bytes of a stream that the capture does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub bytes: u64,
    pub cause: GapCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapCause {
    /// Whole segments are absent.
    Dropped,
    /// The end of a packet was cut off.
    SnapLength,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Gap(Gap),
    /// `offset` counts from the first byte of the side's stream, or of the file.
    Malformed {
        offset: u64,
        problem: Problem,
        file: Option<String>,
    },
    /// A channel's frames came in an order that the protocol forbids.
    Interleaved {
        offset: u64,
        channel: u16,
        expected: &'static str,
        found: &'static str,
    },
    FrameTooLarge {
        offset: u64,
        channel: Option<u16>,
        holds: Bulk,
        size: usize,
        frame_max: u32,
    },
    /// The side opened with something that the other does not speak.
    Mismatch {
        sent: &'static str,
        expected: &'static str,
    },
    /// `place` says which record, as in "record at offset 120 of orders-0".
    Checksum {
        place: String,
        stated: u32,
        computed: u32,
    },
    /// `obstacle` completes the sentence "It cannot be read because ...".
    Encrypted {
        version: &'static str,
        server_name: Option<String>,
        obstacle: String,
        remedy: Remedy,
    },
    Limit(&'static Limit),
}

/// What makes a frame too large.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bulk {
    /// Headers or arguments, which cannot be split over frames.
    Table,
    /// A body, which its sender should have split.
    Body,
    /// A whole message, where the protocol cannot split one.
    Message,
}

/// What would make an encrypted connection readable, or make it work at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    LogKeys,
    CheckKeyLog,
    CheckListener,
    CheckCertificates,
    CheckSettings,
    ChangeCipher,
    UseTlsPort,
    CaptureAgain,
}
