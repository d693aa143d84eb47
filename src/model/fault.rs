//! What can be wrong with a connection's bytes, or keep us from reading them.

use std::fmt;

use super::RelayFailure;
use crate::limits::Limit;
use crate::util::cursor::Problem;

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
