//! Findings about sides that fell silent, and about heartbeats that are off.

use super::credibility::Credibility;
use super::log::FindingLog;
use super::open_finding::OpenFinding;
use super::phrases::counted;
use super::thresholds::{MISSED_FACTOR, gap_factor};
use super::wording::{Tally, Vantage, Wording};
use crate::analysis::observation::{At, Awaited, Ended, Host, LastSent, Meanwhile, Silence};
use crate::model::{
    Code, Connection, Fact, HeartbeatVerdict, LateSides, Side, SilenceEnd, Situation, Source, Span,
    Stamp, Tags, View,
};

const STALLED_CLIENT_ADVICE: &str = "Move long work off the connection's I/O thread. If there is none, look for a paused process or a long garbage collection.";

/// Fires `heartbeat-missed` when a side has been silent for [`MISSED_FACTOR`] timeouts, or the
/// other side has given up on it sooner. Returns whether it has fired.
///
/// This finding also covers the disconnect and the unacked delivery that follow from the silence.
/// `unacked` is the oldest delivery that the client has not acknowledged.
pub fn missed(
    log: &mut FindingLog,
    silence: &Silence,
    connection: &Connection,
    unacked: Option<Awaited<'_>>,
    meanwhile: Meanwhile,
) -> bool {
    let Silence { side, gap, .. } = *silence;
    let is_short = gap.length < gap.timeout.times(MISSED_FACTOR);
    if is_short && !silence.is_given_up {
        return false;
    }

    // A client is probably busy with a delivery that came just as it fell silent, before its next
    // heartbeat was due.
    let next_beat = connection.peers[side]
        .regular_interval
        .unwrap_or(gap.timeout);
    let busy_with = unacked.filter(|delivery| {
        side == Side::Client && delivery.sent.time.minus(gap.since.time).abs() < next_beat
    });
    let busy_with = busy_with.map(|delivery| match connection.opening.protocol.tags {
        Tags::OnTheWire => (delivery.sent, format!("tag {}", delivery.tag)),
        Tags::NumberedByUs => (delivery.sent, format!("message {}", delivery.id.0)),
    });
    let closer = connection.ending.as_ref().map_or(!side, |ending| ending.by);

    let prepare_wording = || {
        let silent = side.noun();
        let sequel = describe_end(gap.ended_by, closer);
        let (cause, advice) = match (side, meanwhile, silence.host) {
            (Side::Server, Meanwhile::Active, Host::Acknowledging { .. } | Host::Unknown) => (
                "The broker served other connections meanwhile, so it had not stalled as a whole. Either a proxy stopped passing this one on, or the broker's process for it is stuck.".into(),
                "Check any proxy in front of the broker, and the broker's log for this connection.",
            ),
            _ if Vantage::of(&connection.opening) == Vantage::Relay => (
                format!("Either the {silent}'s process stalled, or the path to it was lost. The relay sees no TCP acknowledgements, so it cannot tell which."),
                "Check that process for a pause at that moment. A packet capture tells the two apart.",
            ),
            _ => diagnose(side, silence.host, busy_with.as_ref().map(|(_, name)| &**name)),
        };
        let is_host_lost = matches!(silence.host, Host::Unreachable { .. });
        let situation = if side == Side::Server && is_short && !is_host_lost {
            Some(Situation::BrokerGivenUpEarly)
        } else {
            (advice == STALLED_CLIENT_ADVICE).then_some(Situation::ClientStalled)
        };
        let source = match connection.peers[side].timeout.source() {
            Some(Source::Wire) => "",
            Some(Source::BrokerState) => ", by the broker's state",
            Some(Source::Flag) => ", as given by --heartbeat",
            Some(Source::Inferred) => ", inferred from regular heartbeats",
            None => ", roughly, going by the client's heartbeats",
        };
        move |tally: &Tally| {
            let summary = format!(
                "The {silent} sent nothing {} (timeout {}{source}){sequel}.",
                tally.for_how_long(),
                gap.timeout
            );
            Wording::new(summary, cause.clone(), advice, Some(View::Heartbeats)).about(situation)
        }
    };
    let has_resumed = gap.ended_by == SilenceEnd::Traffic;
    let key = (side, gap.tcp_alive, has_resumed);
    let at = At::side(side, silence.until);
    let finding = log.find_or_open(Code::HeartbeatMissed, key, at, prepare_wording);
    finding.count_one().record_duration(gap.length, Ended::Yes);
    add_silence_evidence(finding, silence, busy_with, closer);
    true
}

/// Returns the end of a sentence about a silence. `closer` is the side that ended the connection.
fn describe_end(end: SilenceEnd, closer: Side) -> String {
    let closer = closer.noun();
    match end {
        SilenceEnd::Traffic => ", and then went on".into(),
        SilenceEnd::Fin => format!(", then the {closer} closed the connection"),
        SilenceEnd::Reset => format!(", then the {closer} reset the connection"),
        SilenceEnd::CaptureEnd => ", and was still silent when the capture ended".into(),
        SilenceEnd::Ongoing => ", and is still silent".into(),
    }
}

/// Cites the start of a silence, what happened during it, and its end.
fn add_silence_evidence(
    finding: &mut OpenFinding,
    silence: &Silence,
    busy_with: Option<(Stamp, String)>,
    closer: Side,
) {
    let silent = silence.side.noun();
    let other = (!silence.side).noun();
    let closer = closer.noun();

    let start = match silence.last_sent {
        Some(LastSent::Command(method)) => format!("the {silent}'s last bytes, with {method}"),
        Some(LastSent::Heartbeat) => format!("the {silent}'s last bytes, with a heartbeat"),
        None => format!("the {silent}'s silence is counted from here"),
    };
    finding.add_evidence(silence.gap.since, start);

    if let Some((sent, delivery)) = busy_with {
        finding.add_evidence(
            sent,
            format_args!("the broker delivers {delivery}, which is not acked"),
        );
    }
    match silence.host {
        Host::Acknowledging { last, .. } => {
            finding.add_evidence(
                last,
                format_args!("the {silent}'s host still acknowledges data"),
            );
        }
        Host::Unreachable { first, .. } => {
            finding.add_evidence(first, format_args!("the {other} starts to retransmit"));
        }
        Host::Unknown => {}
    }

    let end = match silence.gap.ended_by {
        SilenceEnd::Traffic => format!("the {silent} sends again"),
        SilenceEnd::Fin => format!("the {closer} sends TCP FIN"),
        SilenceEnd::Reset => format!("the {closer} sends TCP RST"),
        SilenceEnd::CaptureEnd | SilenceEnd::Ongoing => return,
    };
    finding.add_evidence(silence.until, end);
}

/// Returns the likely cause of a silence and the advice. What TCP shows of the silent side's host
/// tells a stalled process from a lost path. `busy_with` names the delivery that a silent client
/// is probably handling.
fn diagnose(side: Side, host: Host, busy_with: Option<&str>) -> (String, &'static str) {
    let silent = side.noun();
    let other = (!side).noun();
    match host {
        Host::Acknowledging { count, .. } => {
            let acknowledged = counted(count.into(), "segment", "segments");
            let stalled = format!(
                "The {silent}'s process stalled. It is not the network: its host acknowledged {acknowledged} meanwhile."
            );
            match (side, busy_with) {
                (Side::Server, _) => (
                    stalled,
                    "Check the broker's log and host for that moment: a frozen VM or container, swapping, a long garbage collection.",
                ),
                (Side::Client, Some(delivery)) => (
                    format!(
                        "{stalled} Most likely the handler for {delivery} blocks the thread that sends heartbeats."
                    ),
                    STALLED_CLIENT_ADVICE,
                ),
                (Side::Client, None) => (stalled, STALLED_CLIENT_ADVICE),
            }
        }
        Host::Unreachable { count, .. } => (
            format!(
                "The path or the {silent}'s host was lost: the {other} retransmitted {} and got no acknowledgement.",
                counted(count.into(), "time", "times")
            ),
            "Check the firewalls, NAT and load balancers between the two, and whether the host went down. A capture at the other end tells which.",
        ),
        Host::Unknown => (
            format!(
                "The capture shows no data sent to the {silent} and acknowledged meanwhile, so a stalled process cannot be told from a lost path."
            ),
            "Capture at both ends, and check both processes for pauses at that moment.",
        ),
    }
}

/// Fires `heartbeat-disabled` when the timeouts of both sides are zero. `method` is the command
/// that has just set one of them, and `offer` the timeout that the broker had proposed.
pub fn disabled(
    log: &mut FindingLog,
    connection: &Connection,
    method: &'static str,
    offer: Option<(Span, Stamp)>,
    at: At,
) {
    let off = Fact::new(Some(Span::ZERO), Source::Wire);
    if connection.peers.0.iter().any(|peer| peer.timeout != off) {
        return;
    }
    let summary = match offer {
        Some((Span::ZERO, _)) => "Heartbeats are off on this connection: the broker proposed none, and the client asked for none.".into(),
        Some((timeout, _)) => format!("Heartbeats are off on this connection: the broker proposed a timeout of {timeout}, and the client declined it."),
        None => "Heartbeats are off on this connection.".into(),
    };
    let finding = open_disabled(log, summary, at);
    if let Some((timeout, stamp)) = offer {
        finding.add_evidence(stamp, format_args!("the broker proposes {timeout}"));
    }
    finding.add_evidence(at.stamp, format_args!("{method} leaves the timeout at 0"));
}

/// Fires `heartbeat-disabled` for a connection that has ended, if its handshake was not captured
/// but its heartbeats are known to be off.
pub fn disabled_before_the_capture(log: &mut FindingLog, connection: &Connection) {
    let timeout = connection.peers[Side::Client].timeout;
    let summary = match timeout.source() {
        _ if connection.heartbeat() != Some(Span::ZERO) => return,
        Some(Source::BrokerState) => {
            "Heartbeats are off on this connection, by the broker's state."
        }
        Some(Source::Inferred) => {
            "Heartbeats seem to be off on this connection: neither side sent one in a long silence."
        }
        _ => return,
    };
    open_disabled(
        log,
        summary.into(),
        At::side(Side::Client, connection.opening.started),
    );
}

/// Returns the connection's `heartbeat-disabled` finding. `summary` is used only if it is new.
fn open_disabled(log: &mut FindingLog, summary: String, at: At) -> &mut OpenFinding {
    let wording = move |_: &Tally| {
        Wording::new(
            summary.clone(),
            "A dead peer goes unnoticed until TCP gives up, and a firewall or load balancer may drop the connection while it is idle.",
            "Set a heartbeat timeout in the client, below the idle timeout of anything in between; 30 or 60 s is usual.",
            Some(View::Heartbeats),
        )
    };
    log.find_or_open(Code::HeartbeatDisabled, (), at, || wording)
}

/// Sums up the heartbeats of a connection that has ended.
pub fn verdict(
    log: &FindingLog,
    connection: &Connection,
    credibility: Credibility,
) -> HeartbeatVerdict {
    if let Some(sides) = late_sides(connection) {
        return if log.has(Code::HeartbeatMissed) && !credibility.is_doubtful() {
            HeartbeatVerdict::TimedOut(sides)
        } else {
            HeartbeatVerdict::Late(sides)
        };
    }

    // A long silence is not a gap if lost packets or the other side could explain it. But then
    // nothing proves that the heartbeats were kept.
    let has_excused_silence = |side: Side| {
        let peer = &connection.peers[side];
        let factor = gap_factor(connection.opening.protocol.heartbeats, side);
        peer.binding_timeout()
            .is_some_and(|timeout| peer.longest_silence > timeout.times(factor))
    };
    let peers = &connection.peers.0;
    match connection.heartbeat() {
        None => HeartbeatVerdict::NotJudged,
        Some(Span::ZERO) => HeartbeatVerdict::Disabled,
        Some(_) if Side::BOTH.into_iter().any(has_excused_silence) => HeartbeatVerdict::NotJudged,
        Some(_) if peers.iter().all(|peer| peer.heartbeats == 0) => HeartbeatVerdict::NoneDue,
        Some(_) => HeartbeatVerdict::Kept,
    }
}

/// Returns the sides that have had a heartbeat gap.
fn late_sides(connection: &Connection) -> Option<LateSides> {
    let is_late = |side: Side| connection.peers[side].heartbeat_gaps > 0;
    match (is_late(Side::Client), is_late(Side::Server)) {
        (true, true) => Some(LateSides::Both),
        (true, false) => Some(LateSides::One(Side::Client)),
        (false, true) => Some(LateSides::One(Side::Server)),
        (false, false) => None,
    }
}
