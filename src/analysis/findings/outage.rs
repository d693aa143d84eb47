//! The finding about a broker that has gone away, and taken its connections with it.

use super::log::FindingLog;
use super::thresholds::{CRASH_CLOSES_WITHIN, WAIT_FOR_RECONNECT};
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Failure, Outage};
use crate::model::{Code, Count, Side, Situation, Stamp, View};

/// Returns whether connections that ended together show the broker to have gone away.
pub fn is_down(outage: &Outage) -> bool {
    match outage.failures {
        // If only one connection was lost and new SYNs do not get through, it may be only the path
        // that has failed.
        Some(failures) => {
            matches!(failures.how, Failure::Refused | Failure::HungUp) || outage.connections > 1
        }
        // Idle connections count only if they are from several hosts, because an idle timeout can
        // also cut all of one host's together.
        None => {
            let idle = if outage.has_several_clients {
                outage.idle
            } else {
                0
            };
            outage.in_use + idle > 1
                && outage.connections >= outage.open_before
                && outage.last_end.since(outage.first_end) <= CRASH_CLOSES_WITHIN
        }
    }
}

/// Fires `broker-down` for an outage. `running_at` is the present time if the capture is running.
pub fn broker_down(log: &mut FindingLog, outage: Outage, running_at: Option<Stamp>) {
    let may_yet_reconnect =
        running_at.is_some_and(|now| now.since(outage.last_end) < WAIT_FOR_RECONNECT);
    if !is_down(&outage) || (outage.failures.is_none() && may_yet_reconnect) {
        return;
    }
    let is_orderly = outage.orderly > 0;
    let wording = move |_: &Tally| {
        let mut wording = word_outage(&outage, is_orderly);
        // An outage belongs to no connection, so the log cannot apply a protocol's own advice.
        if wording.situation.is_some() {
            wording.adapt_to(outage.protocol, Code::BrokerDown);
        }
        wording
    };
    let at = At {
        server: Some(outage.server),
        ..At::side(Side::Server, outage.first_end)
    };
    let finding = log.find_or_open(
        Code::BrokerDown,
        (outage.server, outage.first_end.packet),
        at,
        || wording,
    );

    let how = if is_orderly { "closed" } else { "cut" };
    match outage.connections {
        1 => finding.add_evidence(outage.first_end, format_args!("the connection is {how}")),
        count => finding.add_evidence(
            outage.first_end,
            format_args!(
                "{} connections are {how} within {}",
                Count(count),
                outage.last_end.since(outage.first_end)
            ),
        ),
    };
    if let Some(failures) = outage.failures {
        let fate = match failures.how {
            Failure::Refused => "is refused",
            Failure::Rejected(_) => "is rejected with ICMP",
            Failure::TimedOut => "gets no answer",
            Failure::HungUp => "is accepted and then dropped",
        };
        match failures.count {
            1 => finding.add_evidence(failures.first, format_args!("a reconnect {fate}")),
            count => finding
                .add_evidence(
                    failures.first,
                    format_args!("the first of {} reconnects {fate}", Count(count)),
                )
                .add_evidence(failures.last, "the last of them fails"),
        };
    }
    finding.add_evidence(outage.back, "the broker answers a new connection");
}

fn word_outage(outage: &Outage, is_orderly: bool) -> Wording {
    let server = outage.server;
    let is_unread = outage.unread == outage.connections;
    let goodbye = if is_orderly {
        "after closing its connections"
    } else if is_unread {
        "and the capture does not show whether it said goodbye"
    } else {
        "with no goodbye"
    };
    let Some(failures) = outage.failures else {
        return Wording::new(
            format!(
                "Every connection to {server}, {} in all, was cut at once with no goodbye.",
                Count(outage.connections)
            ),
            "What listens at that address died, be it the broker or a proxy in front of it. The capture holds no reconnect, so it does not show for how long.",
            "Check whether the broker is running, and its host's log for a kill or an out-of-memory event.",
            Some(View::Connections),
        )
        .about(Some(Situation::BrokerGone));
    };

    let failing_for = failures.last.since(outage.first_end);
    let summary = match outage.back {
        Some(back) => format!(
            "The broker at {server} went away for at least {failing_for}, {goodbye}. It was back after {}.",
            back.since(outage.first_end)
        ),
        None => format!(
            "The broker at {server} went away for at least {failing_for}, {goodbye}. It was not seen to come back."
        ),
    };
    let (cause, advice) = match failures.how {
        _ if is_orderly => (
            "The broker was stopped or restarted on purpose: it said goodbye, and then took no new connection.",
            "Find out who stopped it. Clients should reconnect with a back-off, or to another node.",
        ),
        Failure::Refused if is_unread => (
            "The process that listens there died or was stopped: its host still answers, and nothing listens on the port. That is the broker, unless the address is a proxy's.",
            "Check the broker's log and its host's for a restart, a crash or an out-of-memory event.",
        ),
        Failure::Refused => (
            "The process that listens there died: its host still answers, and nothing listens on the port. That is the broker, unless the address is a proxy's.",
            "Check the broker's log and its host's for a crash, a kill or an out-of-memory event.",
        ),
        Failure::HungUp => (
            "Most likely that address is a proxy's, and it has lost the broker behind it: it still accepts connections, and then drops them.",
            "Check the proxy's backends, and the log of the broker behind it for a crash or a restart.",
        ),
        Failure::Rejected(_) => (
            "The broker or its host went down, or a firewall has cut it off: ICMP errors answer new connections. Kubernetes sends them for a Service with no ready pod.",
            "Check whether the broker and its host are up, and what has changed in the firewalls in front of it.",
        ),
        Failure::TimedOut => (
            "The broker's host went down, or a firewall has cut it off: not even its TCP answers.",
            "Check whether the host is up, and what has changed in the firewalls in front of it.",
        ),
    };
    let is_gone = !is_orderly && failures.how == Failure::Refused;
    Wording::new(summary, cause, advice, Some(View::Connections))
        .about(is_gone.then_some(Situation::BrokerGone))
}
