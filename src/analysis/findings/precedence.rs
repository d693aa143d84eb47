//! Lists the findings that are left out if another finding on the same connection says it all.

use crate::model::Code;

/// Returns the findings that make this one redundant.
pub fn replaced_by(code: Code) -> &'static [Code] {
    match code {
        Code::RequestUnanswered | Code::SlowReply => &[
            Code::ConnectionBlocked,
            Code::ZeroWindow,
            Code::HeartbeatMissed,
            Code::PeerUnreachable,
            Code::PacketLoss,
            Code::SendStalled,
            Code::NoCredit,
            Code::HandshakeUnanswered,
            Code::TlsHandshakeFailed,
        ],
        Code::HandshakeUnanswered => &[
            Code::TlsHandshakeFailed,
            Code::ProtocolMismatch,
            Code::PeerUnreachable,
        ],
        Code::ConsumerStalled => &[
            Code::PrefetchStall,
            Code::HeartbeatMissed,
            Code::PeerUnreachable,
            Code::ZeroWindow,
        ],
        Code::PeerUnreachable => &[Code::HeartbeatMissed],
        Code::NoCredit => &[Code::ConnectionBlocked],
        _ => &[],
    }
}
