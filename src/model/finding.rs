//! What went wrong. docs/findings.md explains each code.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::{Side, Stamp, Time, View, named};

named! {
    Severity {
        Info = "info",
        Warning = "warning",
        Error = "error",
    }
}

named! {
    /// The kinds of finding. Their order is that of the output: the errors, the warnings, and then
    /// the rest, with causes before their likely consequences.
    Code {
        BrokerDown = "broker-down",
        ConnectionRefused = "connection-refused",
        UpstreamUnreachable = "upstream-unreachable",
        TlsHandshakeFailed = "tls-handshake-failed",
        UpgradeRefused = "upgrade-refused",
        HandshakeUnanswered = "handshake-unanswered",
        ProtocolMismatch = "protocol-mismatch",
        Malformed = "malformed",
        InterleavedFrames = "interleaved-frames",
        FrameTooLarge = "frame-too-large",
        ChecksumMismatch = "checksum-mismatch",
        FrameCutShort = "frame-cut-short",
        AuthFailed = "auth-failed",
        PeerUnreachable = "peer-unreachable",
        HeartbeatMissed = "heartbeat-missed",
        ConnectTimeout = "connect-timeout",
        UnknownDeliveryTag = "unknown-delivery-tag",
        SettlementRefused = "settlement-refused",
        ConnectionError = "connection-error",
        ChannelError = "channel-error",
        /// This is the last of the errors.
        PublishLost = "publish-lost",
        ConnectionBlocked = "connection-blocked",
        ZeroWindow = "zero-window",
        PacketLoss = "packet-loss",
        SessionTakenOver = "session-taken-over",
        AbruptDisconnect = "abrupt-disconnect",
        ConsumerCancelled = "consumer-cancelled",
        ConsumerNotRestored = "consumer-not-restored",
        Unroutable = "unroutable",
        SilentlyDropped = "silently-dropped",
        PublishNacked = "publish-nacked",
        RedeliveryLoop = "redelivery-loop",
        PrefetchStall = "prefetch-stall",
        ConsumerStalled = "consumer-stalled",
        UnlimitedPrefetch = "unlimited-prefetch",
        BacklogGrowing = "backlog-growing",
        NoCredit = "no-credit",
        SendStalled = "send-stalled",
        NagleDelay = "nagle-delay",
        RequestUnanswered = "request-unanswered",
        SlowReply = "slow-reply",
        Unconfirmed = "unconfirmed",
        Unacked = "unacked",
        RpcUnanswered = "rpc-unanswered",
        ConnectionChurn = "connection-churn",
        ChannelChurn = "channel-churn",
        ChannelLeak = "channel-leak",
        Encrypted = "encrypted",
        CaptureGap = "capture-gap",
        ClockJump = "clock-jump",
        /// This is the last of the warnings.
        LimitReached = "limit-reached",
        DeadLettered = "dead-lettered",
        PrefetchTooLow = "prefetch-too-low",
        Polling = "polling",
        HeartbeatDisabled = "heartbeat-disabled",
        Compressed = "compressed",
        SeenTwice = "seen-twice",
    }
}

impl Code {
    pub fn severity(self) -> Severity {
        match self {
            code if code <= Code::PublishLost => Severity::Error,
            code if code <= Code::LimitReached => Severity::Warning,
            _ => Severity::Info,
        }
    }
}

/// One problem, with its evidence. Its sentences quote wire text, so they must be escaped for a
/// terminal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    /// What happened, in this capture's names and numbers.
    pub summary: String,
    /// The first few packets that prove it, in order.
    pub evidence: Vec<Evidence>,
    /// The likely cause.
    pub cause: Option<String>,
    /// What to change.
    pub advice: String,
    /// How many times it happened.
    pub count: u64,
    /// The packet at which it first held.
    pub stamp: Option<Stamp>,
    /// The captured time by which it no longer held. It is `None` if the capture does not show one.
    pub over_by: Option<Time>,
    /// The side that it is about.
    pub from: Option<Side>,
    pub channel: Option<u16>,
    /// The broker that it is about, if it belongs to no connection.
    pub server: Option<SocketAddr>,
    /// The view that shows more.
    pub see: Option<View>,
    /// The finding that this one follows from. That is one on the same connection, or the
    /// `broker-down` of the same broker.
    pub caused_by: Option<Code>,
    /// Whether a running capture is announcing the finding early. It will then be written again
    /// when it is complete.
    pub ongoing: bool,
}

/// A packet, and what happens in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub stamp: Stamp,
    pub what: String,
}

/// Something that the capture could not show, so that the lack of a finding proves nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unjudged {
    /// A phrase such as "the heartbeats of 3 connections". It can quote wire text.
    pub what: String,
    /// How many connections it concerns.
    pub connections: u64,
    /// How to have it judged, in a sentence.
    pub advice: String,
    /// The commands that do what `advice` says. `CAPTURE` stands for this run's input.
    pub commands: Vec<String>,
}
