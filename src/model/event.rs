//! What TCP and the decoders report about a broker's connection.

use std::fmt;
use std::net::SocketAddr;
use std::rc::Rc;

use super::{Attempt, Command, Frame, GoodbyeRule, Message, Protocol, RelayFailure, Side, Stamp};
use crate::limits::Limit;
use crate::util::cursor::Problem;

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

/// Bytes of a stream that the capture does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub bytes: u64,
    pub cause: GapCause,
}

/// Why the capture lacks some bytes of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapCause {
    /// Whole segments are absent.
    Dropped,
    /// The end of a packet was cut off.
    SnapLength,
}

/// Something that is wrong with the bytes, or that keeps us from reading them.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Gap(Gap),
    /// The bytes break the protocol. `offset` counts from the first byte of the side's stream, or
    /// of the `file`.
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
    /// A frame is larger than the peers agreed.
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
    /// A record's checksum is wrong. `place` says which record, as in "record at offset 120 of
    /// orders-0".
    Checksum {
        place: String,
        stated: u32,
        computed: u32,
    },
    /// TLS cannot be decrypted. `obstacle` completes the sentence "It cannot be read because ...".
    Encrypted {
        version: &'static str,
        server_name: Option<String>,
        obstacle: String,
        remedy: Remedy,
    },
    TlsFailed(TlsFailure),
    /// The client has left TLS without sending anything through it, and has not said why.
    TlsUnused,
    /// The client's TLS hello is that of a known health check, which any answer satisfies.
    TlsHealthCheck,
    /// A server has answered a request for WebSocket with this HTTP status.
    UpgradeRefused {
        status: u16,
        path: String,
    },
    /// A compressed WebSocket message cannot be decompressed.
    Uninflatable(Uninflatable),
    /// The sender has closed WebSocket because of a message from its peer.
    Unacceptable(Unacceptable),
    /// The relay could not serve a client.
    Relay(Box<RelayFailure>),
    /// One of our own caps was reached.
    Limit(&'static Limit),
}

/// Why a compressed WebSocket message cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Uninflatable {
    /// It refers back to messages from before the capture.
    LateStart,
    /// It refers back to messages that could not be read.
    Loss,
    /// Its data is not valid, although nothing before it is missing.
    Invalid,
    /// `-w` has left it out of the capture.
    LeftOut,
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

/// What would make an encrypted connection readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Have the client write a key log, or use the relay.
    LogKeys,
    /// Pass the key log uncut and unedited.
    CheckKeyLog,
    /// Compare the TLS settings of the client and the broker.
    CheckSettings,
    /// Use a version and a cipher suite that we can decrypt.
    ChangeCipher,
    /// Have the client speak TLS from its first byte.
    UseTlsPort,
    /// Capture whole packets, without drops.
    CaptureAgain,
}

/// A TLS handshake that one side has broken off.
#[derive(Clone, Debug, PartialEq)]
pub struct TlsFailure {
    pub version: &'static str,
    pub server_name: Option<String>,
    pub stage: TlsStage,
    pub abort: TlsAbort,
}

/// The latest step of a TLS handshake that shows without keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsStage {
    ClientHello,
    ServerHello,
    /// The client was asked for a certificate, and has sent an empty list.
    NoClientCertificate,
    ClientCertificate,
    /// The client has sent its part of a TLS 1.3 handshake, which hides any certificate.
    ClientFinished,
}

/// How a side has broken off a TLS handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsAbort {
    Alert(TlsAlert),
    /// It sent an encrypted record with the length of an alert.
    EncryptedAlert,
    /// It closed or reset TCP.
    HangUp,
}

/// The code of a fatal TLS alert (RFC 8446, section 6).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TlsAlert(pub u8);

impl TlsAlert {
    /// Names the alerts with which handshakes fail in practice.
    pub fn name(self) -> Option<&'static str> {
        Some(match self.0 {
            10 => "unexpected_message",
            20 => "bad_record_mac",
            40 => "handshake_failure",
            42 => "bad_certificate",
            43 => "unsupported_certificate",
            44 => "certificate_revoked",
            45 => "certificate_expired",
            46 => "certificate_unknown",
            47 => "illegal_parameter",
            48 => "unknown_ca",
            49 => "access_denied",
            50 => "decode_error",
            51 => "decrypt_error",
            70 => "protocol_version",
            71 => "insufficient_security",
            80 => "internal_error",
            112 => "unrecognized_name",
            116 => "certificate_required",
            120 => "no_application_protocol",
            _ => return None,
        })
    }
}

impl fmt::Display for TlsAlert {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "TLS alert {}", self.0)?;
        match self.name() {
            Some(name) => write!(f, " ({name})"),
            None => Ok(()),
        }
    }
}

/// Why a side cannot take a WebSocket message. Each value is the status code of its close frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unacceptable {
    WrongType = 1003,
    NotUtf8 = 1007,
    TooLarge = 1009,
}

impl Unacceptable {
    pub fn from_status(status: u16) -> Option<Self> {
        let mut all = [Self::WrongType, Self::NotUtf8, Self::TooLarge].into_iter();
        all.find(|&reason| reason as u16 == status)
    }
}
