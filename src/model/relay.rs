//! What keeps the relay from serving a client.

use std::net::SocketAddr;

use super::{Side, Span, Time, TlsAlert};

/// One reason for which the relay could not serve its clients, and how often it has happened.
#[derive(Clone, Debug, PartialEq)]
pub struct RelayFailure {
    /// The broker's host and port, as the user gave them.
    pub upstream: String,
    /// The address that the host stands for, once one has been chosen.
    pub address: Option<SocketAddr>,
    pub problem: RelayProblem,
    /// How often it has happened. It is 0 if this only says that a known wait has grown longer.
    pub count: u64,
    pub credentials: UpstreamCredentials,
}

/// What the user has given the relay for TLS with the broker. The advice depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UpstreamCredentials {
    /// Whether the user has named a certificate authority to trust.
    pub has_authority: bool,
    /// Whether the user has given a client certificate.
    pub has_certificate: bool,
}

/// What has gone wrong for a client of the relay. Each `String` is the system's own description of
/// the error.
#[derive(Clone, Debug, PartialEq)]
pub enum RelayProblem {
    NoSuchHost(String),
    /// The broker's host has refused the connection. A refusal is usually recorded as packets, and
    /// this is used only when the queue to the analysis has no room for them.
    Refused,
    /// Connecting failed, and neither by a refusal nor for lack of an answer.
    Unreachable(String),
    /// The relay has waited this long for an answer.
    Unanswered(DialStep, Span),
    /// The TLS handshake with this side failed.
    Handshake(Side, HandshakeProblem),
    /// This side sent something that TLS does not allow, after the handshake.
    TlsBroken(Side, String),
    /// The connection to this side failed, and not by a reset.
    Lost(Side, String),
    /// The relay closed its connections while at least this many bytes were waiting for this side.
    Undelivered(Side, u64),
    /// A client was turned away, because this many were connected.
    TooManyClients(usize),
    CannotAccept(String),
}

/// The steps by which the relay connects to the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DialStep {
    Lookup,
    Connect,
    Handshake,
}

impl DialStep {
    /// A step that takes this long is a finding. The threshold is here because the relay's own
    /// thread needs it.
    pub const OVERDUE: Span = Span::seconds(2);
}

/// Why one of the relay's TLS handshakes has failed.
#[derive(Clone, Debug, PartialEq)]
pub enum HandshakeProblem {
    /// No authority that the relay trusts has signed the certificate.
    Untrusted,
    ExpiredAt(Time),
    NotValidUntil(Time),
    WrongName {
        expected: String,
        presented: Vec<String>,
    },
    /// The certificate is unacceptable for another reason.
    BadCertificate(String),
    Alert(TlsAlert),
    /// The peer's bytes are not TLS.
    NotTls,
    HangUp,
    Other(String),
}
