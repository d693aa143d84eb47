//! Findings about attempts to connect that fail.

use super::log::FindingLog;
use super::open_finding::OpenFinding;
use super::outage::is_down;
use super::phrases::describe_tcp_close;
use super::thresholds::{SHORTEST_GREETING_WAIT, SLOW_RESPONSE};
use super::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::observation::{At, FailedAttempts, Failure, Service};
use crate::model::{Code, Connection, Side, Stamp, View};

/// Fires `connection-refused` for attempts that a reset has answered, or `connect-timeout` for
/// those that have had no answer.
pub fn failed_attempts(log: &mut FindingLog, attempts: FailedAttempts) {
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
        Some(ending) if ending.by == Side::Server && waited < SHORTEST_GREETING_WAIT => {
            format!("{server} accepted the connection, and hung up without answering the greeting.")
        }
        Some(ending) if ending.by == Side::Server => {
            format!(
                "{server} accepted the connection, and hung up after {waited} without answering the greeting."
            )
        }
        Some(_) if waited >= SHORTEST_GREETING_WAIT => {
            format!(
                "{server} accepted the connection, but had not answered the greeting when the client gave up after {waited}."
            )
        }
        None if waited >= SLOW_RESPONSE => {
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
