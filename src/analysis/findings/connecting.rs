//! Findings about attempts to connect that fail, and about the outages during which they do.

use super::log::{FindingLog, OpenFinding};
use super::phrases::describe_tcp_close;
use super::rejection::rejected;
use super::thresholds::{CRASH, GAVE_UP, NO_RECONNECT, SLOW};
use super::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::observation::{At, FailedAttempts, Failure, Outage, Service};
use crate::model::{Code, Connection, Count, Side, Situation, Stamp, View};

/// Returns whether connections that ended together show the broker to have gone away.
pub fn is_down(outage: &Outage) -> bool {
    match outage.failures {
        // One lost connection and SYNs that do not get through may be a lost path and nothing more.
        Some(failures) => {
            matches!(failures.how, Failure::Refused | Failure::HungUp) || outage.connections > 1
        }
        // One host's idle connections also end together when an idle timeout cuts them.
        None => {
            let unprompted = outage.in_use
                + if outage.has_several_clients {
                    outage.idle
                } else {
                    0
                };
            unprompted > 1
                && outage.connections >= outage.open_before
                && outage.last_end.since(outage.first_end) <= CRASH
        }
    }
}

/// Fires `broker-down` for an outage. `running_at` is the present time if the capture is running.
pub fn broker_down(log: &mut FindingLog, outage: Outage, running_at: Option<Stamp>) {
    let may_yet_reconnect = running_at.is_some_and(|now| now.since(outage.last_end) < NO_RECONNECT);
    if !is_down(&outage) || (outage.failures.is_none() && may_yet_reconnect) {
        return;
    }
    let is_orderly = outage.orderly > 0;
    let wording = move |_: &Tally| {
        let mut wording = word_outage(&outage, is_orderly);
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

/// Fires `connection-refused` or `connect-timeout`.
pub fn failed_attempts(log: &mut FindingLog, attempts: FailedAttempts) {
    if let Failure::Rejected(rejection) = attempts.failures.how {
        return rejected(log, attempts, rejection);
    }
    let FailedAttempts {
        server,
        failures,
        service,
        outage,
    } = attempts;
    let is_refused = failures.how == Failure::Refused;
    let is_in_outage = outage.as_ref().is_some_and(is_down);
    let wording = move |tally: &Tally| {
        let others = if failures.has_several_clients {
            " and others"
        } else {
            ""
        };
        let fate = match (is_refused, tally.count) {
            (true, 1) => "was refused",
            (true, _) => "were refused",
            (false, _) => "got no answer",
        };
        let mut summary = format!(
            "{} from {}{others} to connect to {server} {fate}",
            tally.counted("attempt", "attempts"),
            failures.client
        );
        if tally.count > 1 || !is_refused {
            summary += &format!(" in {}", failures.last.since(failures.first));
        }
        let (cause, advice) = if is_in_outage {
            (NO_CAUSE.into(), "Bring the broker back, and this goes too.")
        } else if is_refused {
            explain_refusal(service)
        } else {
            explain_timeout(service)
        };
        Wording::new(summary + ".", cause, advice, None)
    };

    let code = if is_refused {
        Code::ConnectionRefused
    } else {
        Code::ConnectTimeout
    };
    let at = At {
        server: Some(server),
        ..At::side(Side::Server, failures.first)
    };
    let finding = log.find_or_open(code, server, at, || wording);
    finding
        .count_many(failures.count)
        .follows_from(is_in_outage.then_some(Code::BrokerDown));
    if is_refused {
        finding.add_evidence(failures.first, "a reset answers the SYN");
        finding.add_evidence(
            (failures.count > 1).then_some(failures.last),
            "the last attempt is refused",
        );
    } else {
        finding
            .add_evidence(failures.first, "the first SYN")
            .add_evidence(failures.last, "a SYN is repeated for the last time");
    }
    add_service(finding, service);
}

/// Cites the packet that shows the broker to be running, if there is one.
pub(super) fn add_service(finding: &mut OpenFinding, service: Service) {
    match service {
        Service::OpenConnection(stamp) => {
            finding.add_evidence(stamp, "the broker serves a connection that was open")
        }
        Service::NewConnection(stamp) => {
            finding.add_evidence(stamp, "the broker answers a new connection")
        }
        Service::NotSeen | Service::OtherPort(_) => finding,
    };
}

fn explain_refusal(service: Service) -> (String, &'static str) {
    match service {
        Service::NotSeen => (
            "Nothing listens on that port, or a firewall rejects it: the broker is not running, listens on another address, or the client has the wrong one.".into(),
            "Check that the broker runs and where it listens (ss -ltn on its host), and compare that with the client's settings.",
        ),
        Service::OtherPort(port) => (
            format!("The client probably has the wrong port: that host serves a broker's clients on port {port}."),
            "Correct the port in the client, or enable a listener on this one.",
        ),
        Service::OpenConnection(_) => (
            "The broker is running, since it went on serving open connections. It has stopped listening, as in maintenance mode, or a firewall rejects new connections.".into(),
            "Check the broker's listeners and whether the node is being drained, and then the firewall.",
        ),
        Service::NewConnection(_) => (
            "The broker was not listening yet, and took a connection later.".into(),
            "Check when the broker started. Clients that start with it should retry with a back-off.",
        ),
    }
}

fn explain_timeout(service: Service) -> (String, &'static str) {
    match service {
        Service::NotSeen => (
            "Not even a reset came back. A firewall drops the packets, the address is wrong, or the host is down.".into(),
            "Check the address, and the firewall or security group for this port. A capture on the broker's host shows whether the SYNs arrive.",
        ),
        Service::OtherPort(port) => (
            format!("The host is up, since it serves a broker's clients on port {port}. A firewall drops packets to this port."),
            "Open the port in the firewall or security group, or correct it in the client.",
        ),
        Service::OpenConnection(_) | Service::NewConnection(_) => (
            "The broker is up, since it served other connections. A firewall drops these attempts, or the broker's listen queue was full.".into(),
            "Check the firewall's rules for this client, and the broker's host for listen queue overflows (netstat -s).",
        ),
    }
}

/// Fires `handshake-unanswered` when the server has sent no byte in answer to the client's
/// `greeting`, and has hung up or kept the client waiting. Returns whether it has fired.
pub fn greeting_unanswered(
    log: &mut FindingLog,
    connection: &Connection,
    greeting: Stamp,
    now: Stamp,
) -> bool {
    let waited = now.since(greeting);
    let ending = connection.ending.as_ref();
    let server = connection.opening.server;
    let summary = match ending {
        Some(ending) if ending.by == Side::Server && waited < GAVE_UP => {
            format!("{server} accepted the connection, and hung up without answering the greeting.")
        }
        Some(ending) if ending.by == Side::Server => {
            format!(
                "{server} accepted the connection, and hung up after {waited} without answering the greeting."
            )
        }
        Some(_) if waited >= GAVE_UP => {
            format!(
                "{server} accepted the connection, but had not answered the greeting when the client gave up after {waited}."
            )
        }
        None if waited >= SLOW => {
            format!(
                "{server} accepted the connection, but has not answered the greeting in {waited}."
            )
        }
        _ => return false,
    };

    let has_hung_up = ending.is_some_and(|ending| ending.by == Side::Server);
    let (cause, advice) = if !connection.opening.on_broker_port && !has_hung_up {
        (
            format!(
                "Port {} is probably not the broker's. An HTTP server, such as the management port, waits for more like this.",
                server.port()
            ),
            "Connect to the broker's messaging port (usually 5672, or 5671 with TLS).",
        )
    } else if has_hung_up {
        (
            "Most likely a proxy with no broker behind it. A port that expects TLS, another protocol or a PROXY header, or a broker at its connection limit, also hangs up like this.".into(),
            "Check the proxy's backends and their health checks. If there is no proxy, the broker's log says why it hung up.",
        )
    } else {
        (
            "The host accepted the connection, but nothing behind the port has answered. Most likely the broker is frozen or overloaded, or a proxy waits for one.".into(),
            "Check whether the broker responds on its own host, and the backends of any proxy in front of it.",
        )
    };
    let wording = move |_: &Tally| {
        Wording::new(
            summary.clone(),
            cause.clone(),
            advice,
            Some(View::Connections),
        )
    };
    let finding = log.find_or_open(
        Code::HandshakeUnanswered,
        (),
        At::side(Side::Server, greeting),
        || wording,
    );
    finding.add_evidence(greeting, "the client sends its greeting");
    if let Some(ending) = ending {
        finding.add_evidence(ending.stamp, describe_tcp_close(ending));
    }
    true
}
