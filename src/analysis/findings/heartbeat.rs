//! Sides that fell silent.

use super::log::{FindingLog, Tally, words};
use super::phrases::counted;
use super::thresholds::{GAP_FACTOR, MISSED_FACTOR};
use crate::analysis::observation::{At, Awaited, Ended, Host, LastSent, Silence};
use crate::model::*;

/// Returns whether the silence is a finding. What followed from it is told here, and not again.
pub fn missed(
    log: &mut FindingLog,
    silence: &Silence,
    connection: &Connection,
    unacked: Option<Awaited<'_>>,
) -> bool {
    let Silence {
        side,
        gap,
        until,
        host,
        last_sent,
    } = *silence;
    if gap.length < gap.timeout.times(MISSED_FACTOR) {
        return false;
    }
    let (silent, other) = (side.noun(), (!side).noun());
    let closer = connection
        .ending
        .as_ref()
        .map_or(other, |ending| ending.by.noun());
    let sequel = match gap.ended_by {
        SilenceEnd::Traffic => ", and then went on".into(),
        SilenceEnd::Fin => format!(", then the {closer} closed the connection"),
        SilenceEnd::Reset => format!(", then the {closer} reset the connection"),
        SilenceEnd::CaptureEnd => ", and was still silent when the capture ended".into(),
        SilenceEnd::Ongoing => ", and is still silent".into(),
    };
    // A delivery that came just as it fell silent is likely what it is busy with.
    let in_hand = unacked.filter(|entry| {
        side == Side::Client && entry.sent.time.0.abs_diff(gap.since.time.0) < gap.timeout.0 as u64
    });
    let (cause, advice) = diagnose(side, host, in_hand.map(|entry| entry.tag));
    let source = if connection.peers[side].has_timeout_from_flag() {
        ", as given by --heartbeat"
    } else {
        ""
    };
    let wording = move |tally: &Tally| {
        let summary = format!(
            "The {silent} sent nothing {} (timeout {}{source}){sequel}.",
            tally.duration(),
            gap.timeout
        );
        words(summary, cause.clone(), advice, Some(View::Heartbeats))
    };
    let kind = (
        side,
        gap.tcp_alive,
        matches!(gap.ended_by, SilenceEnd::Traffic),
    );
    let finding = log.entry(Code::HeartbeatMissed, kind, At::side(side, until), || {
        wording
    });
    finding.once().lasting(gap.length, Ended::Yes);
    let last_command = last_sent.map(|last| match last {
        LastSent::Command(method) => method,
        LastSent::Heartbeat => "a heartbeat",
    });
    match last_command {
        Some(command) => finding.proof(
            gap.since,
            format_args!("the {silent}'s last bytes, with {command}"),
        ),
        None => finding.proof(
            gap.since,
            format_args!("the {silent}'s silence is counted from here"),
        ),
    };
    if let Some(entry) = in_hand {
        finding.proof(
            entry.sent,
            format_args!("the broker delivers tag {}, which is not acked", entry.tag),
        );
    }
    match host {
        Host::Acknowledging(last, _) => finding.proof(
            last,
            format_args!("the {silent}'s host still acknowledges data"),
        ),
        Host::Unreachable(first, _) => {
            finding.proof(first, format_args!("the {other} starts to retransmit"))
        }
        Host::Unknown => finding,
    };
    match gap.ended_by {
        SilenceEnd::Traffic => finding.proof(until, format_args!("the {silent} sends again")),
        SilenceEnd::Fin => finding.proof(until, format_args!("the {closer} sends TCP FIN")),
        SilenceEnd::Reset => finding.proof(until, format_args!("the {closer} sends TCP RST")),
        SilenceEnd::CaptureEnd | SilenceEnd::Ongoing => finding,
    };
    true
}

fn diagnose(side: Side, host: Host, tag_in_hand: Option<u64>) -> (String, &'static str) {
    let (silent, other) = (side.noun(), (!side).noun());
    match (host, side) {
        (Host::Acknowledging(_, count), _) => {
            let acknowledged = counted(count.into(), "segment", "segments");
            let stalled = format!(
                "The {silent}'s process stalled. It is not the network: its host acknowledged {acknowledged} meanwhile."
            );
            match (side, tag_in_hand) {
                (Side::Server, _) => (
                    stalled,
                    "Check the broker's log and host for that moment: a frozen VM or container, swapping, a long garbage collection.",
                ),
                (_, Some(tag)) => (
                    format!(
                        "{stalled} Most likely the handler for tag {tag} blocks the thread that sends heartbeats."
                    ),
                    "Move long work off the connection's I/O thread, or raise the heartbeat timeout above the longest pause.",
                ),
                (_, None) => (
                    stalled,
                    "Look for blocking work on the connection's I/O thread, a paused process or a long garbage collection.",
                ),
            }
        }
        (Host::Unreachable(_, count), _) => (
            format!(
                "The path or the {silent}'s host was lost: the {other} retransmitted {} and got no acknowledgement.",
                counted(count.into(), "time", "times")
            ),
            "Check the firewalls, NAT and load balancers between the two, and whether the host went down. A capture at the other end tells which.",
        ),
        (Host::Unknown, _) => (
            format!(
                "The capture shows no data sent to the {silent} and acknowledged meanwhile, so a stalled process cannot be told from a lost path."
            ),
            "Capture at both ends, and check both processes for pauses at that moment.",
        ),
    }
}

/// Sums up a connection that has ended. `has_missed` is whether it has a `heartbeat-missed` finding.
pub fn verdict(connection: &Connection, has_missed: bool) -> HeartbeatVerdict {
    let peers = &connection.peers.0;
    let late_sides = match peers.each_ref().map(|peer| peer.heartbeat_gaps > 0) {
        [true, true] => Some(LateSides::Both),
        [true, false] => Some(LateSides::One(Side::Client)),
        [false, true] => Some(LateSides::One(Side::Server)),
        [false, false] => None,
    };
    // A long silence is no gap if loss or the other side could explain it. But it is no proof of health.
    let has_excused_silence = |peer: &Peer| {
        peer.binding_timeout()
            .is_some_and(|timeout| peer.longest_silence > timeout.times(GAP_FACTOR))
    };
    match (late_sides, connection.heartbeat()) {
        (Some(sides), _) if has_missed => HeartbeatVerdict::TimedOut(sides),
        (Some(sides), _) => HeartbeatVerdict::Late(sides),
        (None, None) => HeartbeatVerdict::NotJudged,
        (None, Some(Span::ZERO)) => HeartbeatVerdict::Disabled,
        _ if peers.iter().any(has_excused_silence) => HeartbeatVerdict::NotJudged,
        _ if peers.iter().all(|peer| peer.heartbeats == 0) => HeartbeatVerdict::NoneDue,
        _ => HeartbeatVerdict::Kept,
    }
}

/// It is a finding if the wire shows both sides' timeouts to be off.
pub fn agreed(log: &mut FindingLog, connection: &Connection, method: &'static str, at: At) {
    let off = Fact::new(Some(Span::ZERO), Source::Wire);
    if connection.peers.0.iter().any(|peer| peer.timeout != off) {
        return;
    }
    let wording = |_: &Tally| {
        words(
            "Heartbeats are off on this connection.".into(),
            "A dead peer goes unnoticed until TCP gives up, and a firewall or load balancer may drop the connection while it is idle.",
            "Set a heartbeat timeout in the client, below the idle timeout of anything in between; 30 or 60 s is usual.",
            Some(View::Heartbeats),
        )
    };
    log.entry(Code::HeartbeatDisabled, (), at, || wording)
        .proof(at.stamp, format_args!("{method} leaves the timeout at 0"));
}
