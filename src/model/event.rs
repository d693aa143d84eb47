//! What TCP and the decoders report about a broker's connection.

use std::net::SocketAddr;
use std::rc::Rc;

use super::{Attempt, Command, Fault, Frame, GoodbyeRule, Message, Protocol, Side, Stamp};

/// Receives what the decoders report. The analysis implements it.
///
/// For each connection, `open` is called first and `close` last. Between them, the other methods
/// that take its handle are called in the order in which things happened. `from` is the side that
/// sent something, and `stamp` is the packet that completed it.
pub trait Observer {
    /// Called for each step of a TCP handshake, whatever its port. An attempt has no handle.
    fn attempt(&mut self, attempt: Attempt);
    /// Called when a connection's protocol has been recognised.
    fn open(&mut self, opening: Opening) -> Handle;
    /// Called for what TCP does. [`Signal::Data`] comes before anything that is decoded from the
    /// data.
    fn signal(&mut self, connection: Handle, from: Side, stamp: Stamp, signal: Signal);
    /// Called for each command. One that carries a message comes before that message.
    fn command(&mut self, connection: Handle, from: Side, stamp: Stamp, command: &Command<'_>);
    /// Called when a message is complete, or when the rest of it is known to be lost.
    fn message(&mut self, connection: Handle, from: Side, stamp: Stamp, message: &Message<'_>);
    /// Called for anything else that happens on a connection.
    fn observe(&mut self, connection: Handle, from: Side, stamp: Stamp, event: Event<'_>);
    /// Called when the connection or the input has ended. The handle may then be given to another.
    fn close(&mut self, connection: Handle);
    /// Called for a fault that belongs to no connection.
    fn fault(&mut self, stamp: Option<Stamp>, fault: Fault);
    /// Called for a message that was read from a broker's own files.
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

/// What is known about a connection when it is recognised.
#[derive(Clone, Debug)]
pub struct Opening {
    pub protocol: &'static Protocol,
    pub client: SocketAddr,
    pub server: SocketAddr,
    /// The address that a PROXY header came from. `client` is then the address in that header.
    pub proxy: Option<SocketAddr>,
    /// The version of TLS, if the connection runs over TLS.
    pub tls: Option<&'static str>,
    /// The path of the upgrade request, if the connection runs over WebSocket. It is empty if that
    /// request is not in the capture.
    pub websocket: Option<Rc<str>>,
    pub started: Stamp,
    /// The capture lacks the beginning of the connection.
    pub mid_stream: bool,
    /// The server has a port on which a broker is expected.
    pub on_broker_port: bool,
    /// Whether the source sees acknowledgements, retransmissions and windows.
    pub sees_tcp: bool,
}

/// What a decoder reports besides commands and messages.
pub enum Event<'a> {
    /// Frames are reported only at [`Detail::Frames`].
    Frame(&'a Frame<'a>),
    Heartbeat,
    Fault(Fault),
    /// Something that this side sent could not be read. So if the side is not seen to do a thing,
    /// that proves nothing.
    Unread,
    /// From now on, this rule holds for the client in place of its protocol's.
    ClientGoodbye(GoodbyeRule),
    /// It has only now become clear that the connection runs over WebSocket, because the capture
    /// began inside a WebSocket message.
    InsideWebSocket,
    /// A frame seemed malformed, but a WebSocket header within it would explain that.
    DoubtfulFlaw,
    /// The side's latest bytes have stopped inside a frame.
    InsideFrame(PartialFrame),
    /// The side's bytes no longer stop inside a frame.
    BetweenFrames,
}

/// A frame of which a side has sent only the start.
#[derive(Clone, Copy, Debug)]
pub struct PartialFrame {
    /// How many of its bytes have been sent.
    pub sent: usize,
    /// Its whole length, if those bytes give it.
    pub length: Option<usize>,
    /// How many bytes came in the latest piece of the stream, which is mostly a TCP segment.
    pub last_piece: usize,
}

/// What one side's TCP did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// It sent bytes that it had not sent before.
    Data,
    /// It sent new bytes, but the capture has not shown the bytes before them.
    DataAhead,
    /// It sent again bytes that the other side has not acknowledged.
    Retransmission,
    /// It sent bytes again that were acknowledged already, or too soon for a timeout. So this does
    /// not show that the other side has stopped answering.
    Repeat,
    /// Its packet was also captured under other addresses.
    Translated,
    /// It acknowledged more of the other side's bytes.
    Acknowledgement,
    /// It sent a TCP keep-alive probe.
    Keepalive,
    /// Its receive window fell to zero.
    WindowClosed,
    WindowOpened,
    Fin,
    Reset,
}
