//! Findings about the capture itself: a clock that jumps, and traffic that it holds twice.

use std::net::SocketAddr;

use super::log::FindingLog;
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Ended};
use crate::model::{Code, Connection, Count, Span, Stamp, View};

/// Fires `clock-jump` when the pipeline has taken a jump out of the capture's clock.
pub fn clock_jump(log: &mut FindingLog, stamp: Stamp, jump: Span) {
    let direction = if jump < Span::ZERO { "back" } else { "forward" };
    let wording = move |tally: &Tally| {
        let summary = match tally.count {
            ..=1 => format!("The capture's clock jumps {direction} by {}.", jump.abs()),
            count => format!(
                "The capture's clock jumps {} times, by up to {}.",
                Count(count),
                tally.longest
            ),
        };
        Wording::new(
            summary + " Silences and latencies leave that time out.",
            "The capturing host's clock was set or the host was paused, a packet has a wrong stamp, or captures were joined end to end.",
            "Check the time service of that host. Pass several captures as separate files, so that they are merged by time.",
            None,
        )
    };
    let finding = log.find_or_open(Code::ClockJump, (), At::packet(stamp), || wording);
    finding
        .count_one()
        .record_duration(jump.abs(), Ended::Yes)
        .add_evidence(
            stamp,
            format_args!("the clock jumps {direction} by {}", jump.abs()),
        );
}

/// Fires `seen-twice` when a connection was captured both before and after an address translation.
pub fn translated(log: &mut FindingLog, connection: &Connection, stamp: Stamp) {
    let wording = |tally: &Tally| {
        Wording::new(
            format!(
                "The capture holds {} both before and after an address translation. Each is counted once.",
                tally.counted("connection", "connections")
            ),
            "It was made on a host that forwards them, as Docker and Kubernetes hosts do.",
            "Nothing needs changing. A connection is shown with the addresses under which it was first captured.",
            Some(View::Connections),
        )
    };
    let finding = log.find_or_open(Code::SeenTwice, (), At::packet(stamp), || wording);
    finding.count_one().add_evidence(
        stamp,
        format_args!(
            "a packet of connection {}, under other addresses",
            connection.number
        ),
    );
}

/// Fires `seen-twice` when a connection repeats another that is on the other side of a proxy.
pub fn proxied(log: &mut FindingLog, connection: &Connection, proxy: SocketAddr, stamp: Stamp) {
    let wording = move |tally: &Tally| {
        let except = match tally.sum {
            0 => String::new(),
            early => format!(
                ", except up to {} that came before the proxy was recognised",
                Count(early)
            ),
        };
        Wording::new(
            format!(
                "The capture holds {} on both sides of a proxy at {proxy}. Each message is counted once{except}.",
                tally.counted("connection", "connections")
            ),
            "This is inferred: two connections carry the same commands, one just after the other.",
            "Nothing needs changing. Both sides are listed as connections. Silences, drops and gaps are reported for each.",
            Some(View::Connections),
        )
    };
    let finding = log.find_or_open(Code::SeenTwice, proxy, At::packet(stamp), || wording);
    // The messages that this connection had before the proxy was recognised may have been counted
    // twice.
    finding.add_to_sum(connection.totals.messages());
    finding.count_one().add_evidence(
        stamp,
        format_args!(
            "connection {} repeats another from here on",
            connection.number
        ),
    );
}
