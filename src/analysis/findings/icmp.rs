//! The finding about attempts to connect that a firewall or a router rejects with ICMP.

use std::net::IpAddr;

use super::connecting::add_service;
use super::log::FindingLog;
use super::outage::is_down;
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, FailedAttempts};
use crate::model::{Code, Rejection, Side, Unreachable};

/// Who has sent a rejection, as far as its source address tells.
#[derive(Clone, Copy)]
enum Sender {
    ClientsHost,
    /// A firewall on the way can also answer in the server's name.
    ServersAddress,
    Between,
}

/// Fires `connection-refused`. `rejection` is the answer to the first of the attempts.
pub fn rejected(log: &mut FindingLog, attempts: FailedAttempts, rejection: Rejection) {
    let FailedAttempts {
        server,
        failures,
        service,
        outage,
    } = attempts;
    let Rejection { by, reason } = rejection;
    let wording = move |tally: &Tally| {
        let attempts = format!(
            "{} from {}{} to connect to {server}",
            tally.counted("attempt", "attempts"),
            failures.client,
            if failures.has_several_clients {
                " and others"
            } else {
                ""
            }
        );
        let summary = match tally.count {
            1 => format!("{attempts} was rejected by {by}, with ICMP \"{reason}\"."),
            _ => format!(
                "{attempts} were rejected in {}, the first by {by} with ICMP \"{reason}\".",
                failures.last.since(failures.first)
            ),
        };
        let sender = match by {
            _ if by == server.ip() => Sender::ServersAddress,
            _ if by == failures.client || by.is_loopback() => Sender::ClientsHost,
            _ => Sender::Between,
        };
        let (cause, advice) = explain(reason, sender, by);
        Wording::new(summary, cause, advice, None)
    };

    let at = At {
        server: Some(server),
        ..At::side(Side::Server, failures.first)
    };
    let is_in_outage = outage.as_ref().is_some_and(is_down);
    let finding = log.find_or_open(Code::ConnectionRefused, (server, "ICMP"), at, || wording);
    finding
        .count_many(failures.count)
        .follows_from(is_in_outage.then_some(Code::BrokerDown))
        .add_evidence(
            failures.first,
            format_args!("{by} answers the SYN with ICMP \"{reason}\""),
        )
        .add_evidence(
            (failures.count > 1).then_some(failures.last),
            "the last attempt is rejected",
        );
    add_service(finding, service);
}

/// Returns the cause and the advice.
fn explain(reason: Unreachable, sender: Sender, by: IpAddr) -> (String, &'static str) {
    let place = match sender {
        Sender::ClientsHost => "the client's own host".into(),
        Sender::ServersAddress => "that host, or a device that answers in its name,".into(),
        Sender::Between => format!("{by}, on the way to the broker,"),
    };
    match reason {
        Unreachable::Port | Unreachable::Protocol => (
            format!(
                "A firewall rule on {place} rejects them, since a port on which nothing listens would answer with a reset. Kubernetes has such a rule for a Service with no ready pod."
            ),
            "Look for a REJECT rule there (nft list ruleset, or iptables -S). For a Service, check its pods with kubectl get endpointslices.",
        ),
        Unreachable::Prohibited => (
            format!("A firewall rule or a route on {place} forbids this traffic."),
            "Allow this client and port there. With firewalld, which rejects like this by default, use firewall-cmd --add-port.",
        ),
        Unreachable::Host => (
            format!(
                "The broker's host is down or the address is wrong, so that {place} cannot reach it. A route or a firewall rule can also give this answer."
            ),
            "Check the address, and whether that host is up. If it is, check the routes and the firewall of the ICMP's sender.",
        ),
        Unreachable::Network => (
            format!(
                "There is no route from {place} to the broker's network, or a firewall rule gives this answer."
            ),
            "Check the address, the routes of the ICMP's sender (ip route get ADDRESS), and any VPN or peering that the path needs.",
        ),
    }
}
