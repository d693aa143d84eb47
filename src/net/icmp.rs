//! Reads the ICMP errors with which firewalls and routers reject a TCP segment.

use std::net::IpAddr;

use etherparse::{IpNumber, LaxIpSlice};

use super::segment::{Endpoint, Seq};
use crate::model::{Rejection, Unreachable};

/// The type of "destination unreachable", in ICMP (RFC 792) and in ICMPv6 (RFC 4443).
const UNREACHABLE_V4: u8 = 3;
const UNREACHABLE_V6: u8 = 1;
const HEADER_LENGTH: usize = 8;

/// An ICMP error, with what it quotes of the segment that caused it.
#[derive(Clone, Copy)]
pub struct RejectedSegment {
    pub rejection: Rejection,
    pub(super) source: Endpoint,
    pub(super) destination: Endpoint,
    /// The sequence number that follows the segment, if that is a SYN.
    pub(super) next_seq: Seq,
}

impl RejectedSegment {
    /// Reads the payload of an IP packet from `sender`. Returns `None` unless it is an ICMP error
    /// which says that a TCP segment cannot reach its destination.
    pub(super) fn read(
        sender: IpAddr,
        protocol: IpNumber,
        payload: &[u8],
    ) -> Option<RejectedSegment> {
        let (&[icmp_type, code, ..], quoted) = payload.split_first_chunk::<HEADER_LENGTH>()?;
        let reason = match (protocol, icmp_type) {
            (IpNumber::ICMP, UNREACHABLE_V4) => reason_v4(code)?,
            (IpNumber::IPV6_ICMP, UNREACHABLE_V6) => reason_v6(code)?,
            _ => return None,
        };

        let (ip, _) = LaxIpSlice::from_slice(quoted).ok()?;
        if ip.payload().ip_number != IpNumber::TCP {
            return None;
        }
        // A router need not quote more of TCP than the ports and the sequence number.
        let (source_port, rest) = ip.payload().payload.split_first_chunk()?;
        let (destination_port, rest) = rest.split_first_chunk()?;
        let seq = rest.first_chunk()?;
        Some(RejectedSegment {
            rejection: Rejection { by: sender, reason },
            source: Endpoint::new(ip.source_addr(), u16::from_be_bytes(*source_port)),
            destination: Endpoint::new(
                ip.destination_addr(),
                u16::from_be_bytes(*destination_port),
            ),
            next_seq: Seq(u32::from_be_bytes(*seq)).plus(1),
        })
    }
}

/// Groups ICMP's codes for "destination unreachable". Code 4 is no rejection: it only asks for
/// smaller packets.
fn reason_v4(code: u8) -> Option<Unreachable> {
    match code {
        0 | 5 | 6 | 8 | 11 => Some(Unreachable::Network),
        1 | 7 | 12 => Some(Unreachable::Host),
        2 => Some(Unreachable::Protocol),
        3 => Some(Unreachable::Port),
        9 | 10 | 13..=15 => Some(Unreachable::Prohibited),
        _ => None,
    }
}

/// Groups ICMPv6's codes for "destination unreachable".
fn reason_v6(code: u8) -> Option<Unreachable> {
    match code {
        0 | 2 => Some(Unreachable::Network),
        3 => Some(Unreachable::Host),
        4 => Some(Unreachable::Port),
        1 | 5 | 6 => Some(Unreachable::Prohibited),
        _ => None,
    }
}
