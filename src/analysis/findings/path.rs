//! Findings about the path between client and broker, and about how a side puts its bytes on it.

use super::log::FindingLog;
use super::phrases::counted;
use super::thresholds::{
    ACK_WAITS_AS_PROOF, IN_FLIGHT, LOSS_HOLDUPS, LOSS_PERCENT, LOSS_TIME, TIMEOUTS_IN_A_ROW,
};
use super::wording::{Tally, Wording};
use crate::analysis::observation::{
    AckWaits, At, Blackout, Cut, Ended, Loss, PathObservation, SendPause,
};
use crate::model::{Code, Count, Side, View};

/// Passes an observation to the finding that it may fire.
pub fn observe(log: &mut FindingLog, observation: PathObservation) {
    match observation {
        PathObservation::Unacknowledged(side, blackout) => peer_unreachable(log, side, blackout),
        PathObservation::Loss(side, loss) => packet_loss(log, side, loss),
        PathObservation::CutShort(side, cut) => frame_cut_short(log, side, cut),
        PathObservation::HeldForAcks(side, waits) => nagle_delay(log, side, waits),
        PathObservation::Paused(side, pause) => send_stalled(log, side, pause),
    }
}

/// Fires `peer-unreachable` when `side` has retransmitted for seconds. The finding is about the
/// other side.
fn peer_unreachable(log: &mut FindingLog, side: Side, blackout: Blackout) {
    if blackout.timeouts < TIMEOUTS_IN_A_ROW {
        return;
    }
    let (sender, peer) = (side.noun(), (!side).noun());
    // A packet that was already on its way when the path failed says nothing.
    let peer_heard = blackout
        .peer_heard
        .filter(|heard| heard.since(blackout.first_timeout) >= IN_FLIGHT);
    let (cause, advice) = if peer_heard.is_some() {
        (
            format!(
                "The {peer}'s packets still arrive, so the path fails in one direction, or for large packets only: a firewall rule, a route, or an MTU that is too high."
            ),
            "Check the firewalls and routes in each direction, and the MTU of any tunnel on the way. A capture at the other end shows what arrives.",
        )
    } else if blackout.recovered.is_some() {
        (
            format!(
                "The network was cut for a while, or the {peer}'s whole host was paused. A process that merely hangs would still have its TCP acknowledge."
            ),
            "Look for a failover, a change of routes or firewall rules, or a migration of that host at that time.",
        )
    } else {
        (
            format!(
                "The {peer}'s host is gone, the network is cut, or a firewall or NAT has forgotten the connection. A process that merely hangs would still have its TCP acknowledge."
            ),
            "Check that host and the path to it. Use heartbeats, or TCP_USER_TIMEOUT, so that a dead connection is noticed in seconds and is never idle for long.",
        )
    };
    let wording = move |tally: &Tally| {
        let summary = format!(
            "The {sender}'s data went unacknowledged by the {peer} {}, through {}.",
            tally.for_how_long(),
            counted(tally.sum, "retransmission", "retransmissions"),
        );
        Wording::new(summary, cause.clone(), advice, Some(View::Heartbeats))
    };
    let (until, ended) = match blackout.recovered {
        Some(recovered) => (recovered, Ended::Yes),
        None => (blackout.last_timeout, Ended::No),
    };
    let at = At::side(!side, blackout.first_timeout);
    log.find_or_open(Code::PeerUnreachable, side, at, || wording)
        .count_one()
        .add_to_sum(blackout.timeouts)
        .record_duration(until.since(blackout.since), ended)
        .add_evidence(
            blackout.first_timeout,
            format_args!("the {sender} sends data again"),
        )
        .add_evidence(
            peer_heard,
            format_args!("a packet from the {peer} still arrives"),
        )
        .add_evidence(blackout.last_timeout, "the last retransmission")
        .add_evidence(blackout.recovered, format_args!("the {peer} answers again"));
}

/// Fires `packet-loss` when retransmissions have cost a side time again and again.
fn packet_loss(log: &mut FindingLog, side: Side, loss: Loss) {
    let percent = 100.0 * loss.segments.resent as f64 / loss.segments.sent as f64;
    if loss.holdups < LOSS_HOLDUPS || loss.time_lost < LOSS_TIME || percent < LOSS_PERCENT {
        return;
    }
    let (sender, receiver) = (side.noun(), (!side).noun());
    let wording = move |tally: &Tally| {
        let mut summary = format!(
            "{percent:.0}% of the segments from the {sender} to the {receiver} were retransmissions ({} of {}), and waiting for them cost {}.",
            Count(loss.segments.resent),
            Count(loss.segments.sent),
            loss.time_lost,
        );
        if tally.count > 1 {
            let others = counted(tally.count - 1, "more stretch", "more stretches");
            summary += &format!(" {others} of loss followed.");
        }
        Wording::new(
            summary,
            "The network loses these packets or their acknowledgements: a congested or faulty link, or an overloaded host, firewall or tunnel. It is not the capture that lost them.",
            "Look for drops and errors on the interfaces along the path (ip -s link, mtr). Captures at both ends show where the packets vanish.",
            Some(View::Heartbeats),
        )
    };
    let at = At::side(side, loss.first_timeout);
    log.find_or_open(Code::PacketLoss, side, at, || wording)
        .count_one()
        .add_evidence(
            loss.first_timeout,
            format_args!("the {sender} sends data again after a timeout"),
        )
        .add_evidence(
            loss.last_timeout,
            format_args!("the last of {} such waits", Count(loss.holdups)),
        );
}

/// Fires `frame-cut-short` when a side has closed TCP in the middle of a frame.
fn frame_cut_short(log: &mut FindingLog, side: Side, cut: Cut) {
    let sender = side.noun();
    let sent = counted(cut.frame.sent as u64, "byte", "bytes");
    let of_length = cut
        .frame
        .length
        .map(|length| format!(" of {}", Count(length as u64)));
    let summary = format!(
        "The {sender}'s stream ended {sent} into a frame{}. TCP shows that the capture lacks none of it.",
        of_length.unwrap_or_default()
    );
    let (cause, advice) = match side {
        Side::Client => (
            "The client exited or closed its socket before it had written everything, or a proxy in between cut the stream. The broker discards the unfinished frame.",
            "Have the client wait for its confirms and close the connection properly before it exits. Check the limits and timeouts of any proxy.",
        ),
        Side::Server => (
            "The broker stopped while it was writing, or a proxy in between cut the stream. The client sees an unexpected end of file.",
            "Check the broker's log for that moment, and the limits and timeouts of any proxy or load balancer in front of it.",
        ),
    };
    let wording = move |_: &Tally| Wording::new(summary.clone(), cause, advice, Some(View::Frames));
    log.find_or_open(Code::FrameCutShort, side, At::side(side, cut.end), || {
        wording
    })
    .add_evidence(cut.last_data, "the last bytes of the unfinished frame")
    .add_evidence(cut.end, format_args!("the {sender} closes TCP"));
}

/// Fires `nagle-delay` when a side has sent many commands in pieces, and each time the later pieces
/// have waited for TCP to acknowledge the first.
fn nagle_delay(log: &mut FindingLog, side: Side, waits: AckWaits) {
    if waits.count < ACK_WAITS_AS_PROOF {
        return;
    }
    let (sender, receiver) = (side.noun(), (!side).noun());
    let advice = match side {
        Side::Client => {
            "Set TCP_NODELAY on the client's socket (often an option named noDelay or tcpNoDelay), and on any proxy in between."
        }
        Side::Server => {
            "Set TCP_NODELAY on the broker's listener (tcp_listen_options.nodelay in RabbitMQ), and on any proxy in between."
        }
    };
    let wording = move |_: &Tally| {
        Wording::new(
            format!(
                "The {sender} sent the rest of a command only after the {receiver}'s TCP had acknowledged its start, {} times. That cost {} each time, and {} in all.",
                Count(waits.count),
                waits.total.times(1.0 / waits.count as f64),
                waits.total,
            ),
            format!(
                "The {sender} writes a command in pieces. Nagle's algorithm holds the later ones back until the first is acknowledged, and TCP delays that acknowledgement."
            ),
            advice,
            Some(View::Frames),
        )
    };
    let first = waits.first;
    log.find_or_open(
        Code::NagleDelay,
        side,
        At::side(side, first.rest_sent),
        || wording,
    )
    .count_many(waits.count)
    .add_evidence(first.start_sent, "the start of a command")
    .add_evidence(
        first.acknowledged,
        format_args!(
            "the {receiver} acknowledges it after {}",
            first.acknowledged.since(first.start_sent)
        ),
    )
    .add_evidence(first.rest_sent, "the rest follows");
}

/// Fires `send-stalled` when a side has paused for seconds inside a frame or a message.
fn send_stalled(log: &mut FindingLog, side: Side, pause: SendPause) {
    let (sender, receiver) = (side.noun(), (!side).noun());
    let mut cause = format!(
        "The {sender}, or a proxy that speaks for it, keeps the rest in a buffer that it does not flush, or stops running while it writes."
    );
    if pause.host_heard.is_none() {
        cause +=
            " Its host sent nothing meanwhile, so the path from it may have been down instead.";
    }
    let advice = match side {
        Side::Client => {
            "Check that the client flushes after each message, and that nothing blocks its I/O thread. Update its library. A capture on its host rules out the path."
        }
        Side::Server => {
            "Check the load on the broker, and the buffering of any proxy in front of it. A capture on the broker's host rules out the path."
        }
    };
    let wording = move |tally: &Tally| {
        let summary = format!(
            "The {sender} stopped sending in the middle of a message {}, although the {receiver} had acknowledged its bytes and had room for more.",
            tally.for_how_long()
        );
        Wording::new(summary, cause.clone(), advice, Some(View::Frames))
    };
    let period = pause.period;
    log.find_or_open(
        Code::SendStalled,
        side,
        At::side(side, pause.last_data),
        || wording,
    )
    .count_one()
    .record_duration(period.length(), period.ended)
    .add_evidence(pause.last_data, "the message breaks off here")
    .add_evidence(
        pause.host_heard,
        format_args!("the {sender}'s host still answers"),
    )
    .add_evidence(period.end(), "the message goes on");
}
