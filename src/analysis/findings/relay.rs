//! Findings about clients that the relay could not serve.
//!
//! They cite no packet, since the relay makes none up for a connection that never came about.

use super::log::FindingLog;
use super::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::observation::{At, Ended};
use crate::model::{
    Code, Count, DialStep, HandshakeProblem, RelayFailure, RelayProblem, Side, Time, TlsAlert,
    UpstreamCredentials,
};

/// How many of a certificate's names are quoted.
const NAMES_QUOTED: usize = 4;

/// What a finding says of one failure. `what` is a sentence without its full stop.
struct Explanation {
    what: String,
    cause: &'static str,
    advice: &'static str,
}

/// Fires the finding that names the cause of a failure.
pub fn failure(log: &mut FindingLog, failure: &RelayFailure) {
    let (code, side) = match failure.problem {
        RelayProblem::Unanswered(_, waited) if waited < DialStep::OVERDUE => return,
        RelayProblem::Refused => (Code::ConnectionRefused, Side::Server),
        RelayProblem::NoSuchHost(_)
        | RelayProblem::Unreachable(_)
        | RelayProblem::Unanswered(DialStep::Lookup, _) => {
            (Code::UpstreamUnreachable, Side::Server)
        }
        RelayProblem::Unanswered(DialStep::Connect, _) => (Code::ConnectTimeout, Side::Server),
        RelayProblem::Unanswered(DialStep::Handshake, _) => {
            (Code::HandshakeUnanswered, Side::Server)
        }
        RelayProblem::Handshake(side, _) => (Code::TlsHandshakeFailed, side),
        RelayProblem::TlsBroken(side, _) | RelayProblem::Undelivered(side, _) => {
            (Code::ConnectionError, side)
        }
        RelayProblem::Lost(side, _) => (Code::PeerUnreachable, side),
        RelayProblem::TooManyClients(_) | RelayProblem::CannotAccept(_) => {
            (Code::LimitReached, Side::Client)
        }
    };
    let Explanation {
        what,
        cause,
        advice,
    } = explain(failure);
    let key = what.clone();
    let is_wait = matches!(failure.problem, RelayProblem::Unanswered(..));
    let wording = move |tally: &Tally| {
        let wait = if is_wait {
            format!(" in {}", tally.longest)
        } else {
            String::new()
        };
        Wording::new(
            format!("{what}{wait}{}.", tally.times_if_repeated()),
            cause,
            advice,
            None,
        )
    };
    let at = At {
        server: failure.address,
        from: Some(side),
        ..At::default()
    };
    let finding = log
        .find_or_open(code, key, at, || wording)
        .count_many(failure.count);
    if let RelayProblem::Unanswered(_, waited) = failure.problem {
        finding.record_duration(waited, Ended::Yes);
    }
}

fn because(what: String, cause: &'static str, advice: &'static str) -> Explanation {
    Explanation {
        what,
        cause,
        advice,
    }
}

fn explain(failure: &RelayFailure) -> Explanation {
    let RelayFailure {
        upstream,
        problem,
        credentials,
        ..
    } = failure;
    let peer = |side| {
        if side == Side::Server {
            &upstream[..]
        } else {
            "a client"
        }
    };
    match problem {
        RelayProblem::NoSuchHost(reason) => because(
            format!("The relay could not resolve the host name of {upstream}: {reason}"),
            "There is no such host, or only another network's name servers know it, or no name server answers.",
            "Check the name in --upstream, and whether it needs a VPN or is known only inside a cluster.",
        ),
        RelayProblem::Refused => because(
            format!("{upstream} refused the relay's attempt to connect"),
            "Nothing listens on that port, or a firewall rejects the connection.",
            "Check that the broker is running, and the port in --upstream.",
        ),
        RelayProblem::Undelivered(side, bytes) => because(
            format!(
                "The relay dropped at least {} bytes that were waiting for {}",
                Count(*bytes),
                peer(*side)
            ),
            "That side had not taken them when the run ended, or when another client needed the place. The relay has reset those connections.",
            "Look for why that side was not reading or not reached. Messages in those bytes have not arrived.",
        ),
        RelayProblem::Unreachable(reason) => because(
            format!("The relay could not connect to {upstream}: {reason}"),
            NO_CAUSE,
            "Check the address in --upstream, and this host's routes, VPN and firewall.",
        ),
        RelayProblem::Unanswered(DialStep::Lookup, _) => because(
            format!("The relay could not resolve the host name of {upstream}"),
            "No name server answered.",
            "Check this host's name servers, or give the broker's address in --upstream and its name in --upstream-name.",
        ),
        RelayProblem::Unanswered(DialStep::Connect, _) => because(
            format!("The relay's attempt to connect to {upstream} got no answer"),
            "Not even a refusal came back. A firewall drops the packets, the address is wrong, or the host is down.",
            "Check the address in --upstream, and that the broker's firewall or security group lets this host in.",
        ),
        RelayProblem::Unanswered(DialStep::Handshake, _) => because(
            format!("{upstream} accepted the connection, but had not completed the TLS handshake"),
            "The port does not speak TLS and waits for more, or the process behind it is frozen or overloaded.",
            "Check that this is the broker's TLS port (usually 5671), and that the broker responds on its own host.",
        ),
        RelayProblem::Handshake(side, problem) => {
            let reason = match side {
                Side::Server => explain_broker_handshake(problem, *credentials),
                Side::Client => explain_client_handshake(problem),
            };
            Explanation {
                what: format!(
                    "The relay's TLS handshake with {} failed: {}",
                    peer(*side),
                    reason.what
                ),
                ..reason
            }
        }
        RelayProblem::TlsBroken(side, reason) => because(
            format!(
                "The relay's TLS connection with {} broke: {reason}",
                peer(*side)
            ),
            "The relay has reset the other side. The report shows that as a reset by this one.",
            "That side's log has the details. Check also for anything in between that inspects TLS.",
        ),
        RelayProblem::Lost(side, reason) => because(
            format!(
                "The relay lost its connection with {}: {reason}",
                peer(*side)
            ),
            "That host or the path to it has gone. The relay has reset the other side, and the report shows that as a reset by this one.",
            "Check whether that host went down, and the firewalls, NAT and VPN between it and the relay.",
        ),
        RelayProblem::TooManyClients(max) => because(
            format!(
                "The relay turned a client away, because it was at its limit of {} at once",
                Count(*max as u64)
            ),
            NO_CAUSE,
            "Raise --max-connections, or look for a client that opens connections and never closes them.",
        ),
        RelayProblem::CannotAccept(reason) => because(
            format!("The relay could not accept a client: {reason}"),
            NO_CAUSE,
            "Each client takes two file descriptors, so raise the limit on open files (ulimit -n).",
        ),
    }
}

/// Explains a failed TLS handshake between the relay and the broker.
fn explain_broker_handshake(
    problem: &HandshakeProblem,
    credentials: UpstreamCredentials,
) -> Explanation {
    let date = |time: &Time| time.timestamp().strftime("%F %T UTC").to_string();
    match problem {
        HandshakeProblem::Untrusted if credentials.has_authority => because(
            "its certificate is not trusted, since no authority in --upstream-ca has issued it"
                .into(),
            "That file holds another authority, or the broker does not send its intermediate certificates.",
            "Compare the issuer that openssl s_client -showcerts prints with the subjects in that file, and add what it lacks.",
        ),
        HandshakeProblem::Untrusted => because(
            "its certificate is not trusted, since its issuer is unknown".into(),
            "It is self-signed or from a private authority, or the broker does not send its intermediate certificates.",
            "Name the authority's certificate with --upstream-ca FILE.",
        ),
        HandshakeProblem::ExpiredAt(time) => because(
            format!("its certificate expired on {}", date(time)),
            "It was not renewed, or the broker has not loaded the new one.",
            "Renew the broker's certificate. If that date has not passed, correct this host's clock.",
        ),
        HandshakeProblem::NotValidUntil(time) => because(
            format!("its certificate is not valid until {}", date(time)),
            "The clock of this host, or of the one that issued it, is wrong.",
            "Correct that clock.",
        ),
        HandshakeProblem::WrongName {
            expected,
            presented,
        } if presented.is_empty() => because(
            format!("its certificate is not valid for the name {expected}, and lists no other"),
            "It has no subjectAltName. The common name does not count.",
            "Issue the certificate again, with the broker's name as a subjectAltName.",
        ),
        HandshakeProblem::WrongName {
            expected,
            presented,
        } => {
            let quoted = presented[..presented.len().min(NAMES_QUOTED)].join(", ");
            let more = if presented.len() > NAMES_QUOTED {
                " and more"
            } else {
                ""
            };
            because(
                format!(
                    "its certificate is not valid for the name {expected}, but for {quoted}{more}"
                ),
                "The broker is being reached by an address, an alias or a tunnel, or this is another server.",
                "Use one of those names in --upstream. Through a tunnel, give it with --upstream-name.",
            )
        }
        HandshakeProblem::BadCertificate(reason) => because(
            format!("its certificate cannot be accepted: {reason}"),
            NO_CAUSE,
            "Look at it with openssl s_client. It must be an X.509 v3 certificate for a server.",
        ),
        HandshakeProblem::Alert(alert)
            if is_about_certificate(*alert) && credentials.has_certificate =>
        {
            because(
                format!("the broker sent {alert}"),
                "The broker does not accept the certificate in --upstream-cert.",
                "Check that the broker trusts its issuer, that it is within its dates and meant for a client, and that the file holds its intermediate certificates.",
            )
        }
        HandshakeProblem::Alert(alert) if is_about_certificate(*alert) => because(
            format!("the broker sent {alert}"),
            "The broker wants a client certificate, and the relay has none.",
            "Give the client's certificate and key to the relay, with --upstream-cert and --upstream-key.",
        ),
        HandshakeProblem::Alert(alert) => because(
            format!("the broker sent {alert}"),
            if credentials.has_certificate {
                "The broker refuses the certificate in --upstream-cert, wants another server name, has a P-521 key, or has no version and cipher in common with the relay."
            } else {
                "The broker wants a client certificate or another server name, has a P-521 key, or has no version and cipher in common with the relay."
            },
            "Check --upstream-cert and --upstream-name. The relay offers TLS 1.2 and 1.3 with AES-GCM and ChaCha20. The broker's log has the details.",
        ),
        HandshakeProblem::NotTls => because(
            "the answer is not TLS".into(),
            "That port takes connections in the clear.",
            "Use the broker's TLS port (usually 5671), or give --upstream as HOST:PORT to connect without TLS.",
        ),
        HandshakeProblem::HangUp => because(
            "the broker hung up".into(),
            "That port does not speak TLS, or a proxy there has no broker for this server name.",
            "Check that this is the broker's TLS port (usually 5671). The broker's log may say why it hung up.",
        ),
        HandshakeProblem::Other(reason) => because(
            reason.clone(),
            NO_CAUSE,
            "The relay offers TLS 1.2 and 1.3 with AES-GCM and ChaCha20. Compare that with what openssl s_client agrees with the broker.",
        ),
    }
}

/// Explains a failed TLS handshake between a client and the relay.
fn explain_client_handshake(problem: &HandshakeProblem) -> Explanation {
    const COMPARE: &str = "The relay offers TLS 1.2 and 1.3 with AES-GCM and ChaCha20. The client's log has the details.";
    match problem {
        HandshakeProblem::NotTls => because(
            "what it sent is not TLS".into(),
            "The client connects in the clear, and --listen-cert makes the relay expect TLS.",
            "Turn TLS on in the client, or leave out --listen-cert and --listen-key.",
        ),
        HandshakeProblem::Alert(alert) if is_about_certificate(*alert) => because(
            format!("the client sent {alert}"),
            "The client does not accept the certificate in --listen-cert.",
            "Have the client trust that certificate's authority, and connect by a name that the certificate lists.",
        ),
        HandshakeProblem::Alert(alert) => {
            because(format!("the client sent {alert}"), NO_CAUSE, COMPARE)
        }
        HandshakeProblem::Other(reason) => because(reason.clone(), NO_CAUSE, COMPARE),
        // The relay asks clients for no certificate, so it has none to find fault with.
        _ => because("the client broke it off".into(), NO_CAUSE, COMPARE),
    }
}

fn is_about_certificate(alert: TlsAlert) -> bool {
    alert
        .name()
        .is_some_and(|name| name.contains("certificate") || name == "unknown_ca")
}
