//! What went wrong. docs/findings.md explains each code.

use serde::{Deserialize, Serialize};

use super::{Side, Stamp, View, named};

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
        ProtocolMismatch = "protocol-mismatch",
        Malformed = "malformed",
        InterleavedFrames = "interleaved-frames",
        FrameTooLarge = "frame-too-large",
        ChecksumMismatch = "checksum-mismatch",
        AuthFailed = "auth-failed",
        HeartbeatMissed = "heartbeat-missed",
        UnknownDeliveryTag = "unknown-delivery-tag",
        SettlementRefused = "settlement-refused",
        ConnectionError = "connection-error",
        /// This is the last of the errors.
        ChannelError = "channel-error",
        ConnectionBlocked = "connection-blocked",
        ZeroWindow = "zero-window",
        AbruptDisconnect = "abrupt-disconnect",
        ConsumerCancelled = "consumer-cancelled",
        Unroutable = "unroutable",
        PublishNacked = "publish-nacked",
        RedeliveryLoop = "redelivery-loop",
        PrefetchStall = "prefetch-stall",
        UnlimitedPrefetch = "unlimited-prefetch",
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
        Polling = "polling",
        HeartbeatDisabled = "heartbeat-disabled",
        SeenTwice = "seen-twice",
    }
}

impl Code {
    pub fn severity(self) -> Severity {
        match self {
            code if code <= Code::ChannelError => Severity::Error,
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
    /// The side that it is about.
    pub from: Option<Side>,
    pub channel: Option<u16>,
    /// The view that shows more.
    pub see: Option<View>,
    /// The finding on the same connection that this one follows from.
    pub caused_by: Option<Code>,
    /// It is an early announcement, and will be written again when it is complete.
    pub ongoing: bool,
}

/// A packet, and what happens in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub stamp: Stamp,
    pub what: String,
}
