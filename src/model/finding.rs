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
    /// Causes come before their likely consequences.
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

/// Its sentences quote wire text, so a terminal must be given them escaped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    /// What happened, in this capture's names and numbers.
    pub summary: String,
    /// The first few packets that prove it, in order.
    pub evidence: Vec<Evidence>,
    pub cause: Option<String>,
    /// What to change.
    pub advice: String,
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
    /// An early announcement. The finding is written again when it is complete.
    pub ongoing: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub stamp: Stamp,
    pub what: String,
}
