//! Findings about the faults that TCP reassembly, the layers and the decoders report. This file
//! passes each fault to its finding.

mod missing;
mod tls;
mod violations;
mod websocket;

pub use missing::dropped;

use super::log::FindingLog;
use crate::analysis::observation::At;
use crate::model::{Code, Fault};

/// The findings after which a receiver is likely to close the connection.
pub const BROKEN_FRAMING: &[Code] = &[
    Code::Malformed,
    Code::InterleavedFrames,
    Code::FrameTooLarge,
];

/// Fires the finding that belongs to a fault. Only TLS that was never used has none.
pub fn fault(log: &mut FindingLog, at: At, fault: Fault) {
    match fault {
        Fault::Gap(gap) => missing::capture_gap(log, at, gap),
        Fault::Relay(failure) => super::relay::failure(log, &failure),
        Fault::Limit(limit) => missing::limit_reached(log, at, limit),
        Fault::Malformed {
            offset,
            problem,
            file,
        } => match file {
            Some(file) => violations::damaged_file(log, at, file, offset, problem),
            None => violations::malformed(log, at, offset, problem),
        },
        Fault::Interleaved {
            offset,
            channel,
            expected,
            found,
        } => violations::interleaved(log, at, offset, channel, expected, found),
        Fault::FrameTooLarge {
            offset,
            channel,
            holds,
            size,
            frame_max,
        } => violations::frame_too_large(log, At { channel, ..at }, offset, holds, size, frame_max),
        Fault::Mismatch { sent, expected } => {
            violations::protocol_mismatch(log, at, sent, expected)
        }
        Fault::Checksum {
            place,
            stated,
            computed,
        } => violations::checksum_mismatch(log, at, &place, stated, computed),
        Fault::Encrypted {
            version,
            server_name,
            obstacle,
            remedy,
        } => tls::encrypted(log, at, version, server_name, obstacle, remedy),
        Fault::TlsFailed(failure) => tls::handshake_failed(log, at, &failure),
        Fault::TlsUnused | Fault::TlsHealthCheck => {}
        Fault::UpgradeRefused { status, path } => websocket::refused(log, at, status, &path),
        Fault::Unacceptable(reason) => websocket::unacceptable(log, at, reason),
        Fault::Uninflatable(reason) => websocket::compressed(log, at, reason),
    }
}
