//! Attempts to connect that a firewall or a router rejects with ICMP.

use std::net::IpAddr;

use etherparse::{Icmpv4Type, Icmpv6Type, PacketBuilder};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::findings::says;
use crate::support::wire::{file, pcap};
use crate::support::{amqp_inspect, json, of_type, text};

const RAW_IP: u32 = 101;
const SEQ: u32 = 1000;

/// A client's attempt to connect to a server.
#[derive(Clone, Copy)]
struct Attempt {
    client: IpAddr,
    server: IpAddr,
    ports: (u16, u16),
}

fn attempt(client: &str, server: &str, port: u16) -> Attempt {
    Attempt {
        client: client.parse().unwrap(),
        server: server.parse().unwrap(),
        ports: (40_000, port),
    }
}

fn ipv4() -> Attempt {
    attempt("10.1.0.1", "10.0.0.1", 5672)
}

fn ipv6() -> Attempt {
    attempt("fd01::1", "fd00::1", 5672)
}

fn ip(source: IpAddr, destination: IpAddr) -> etherparse::PacketBuilderStep<etherparse::IpHeaders> {
    match (source, destination) {
        (IpAddr::V4(from), IpAddr::V4(to)) => PacketBuilder::ipv4(from.octets(), to.octets(), 64),
        (IpAddr::V6(from), IpAddr::V6(to)) => PacketBuilder::ipv6(from.octets(), to.octets(), 64),
        _ => unreachable!(),
    }
}

impl Attempt {
    fn syn_with(self, seq: u32, payload: &[u8]) -> Vec<u8> {
        let mut packet = Vec::new();
        let tcp = ip(self.client, self.server).tcp(self.ports.0, self.ports.1, seq, 512);
        tcp.syn().write(&mut packet, payload).unwrap();
        packet
    }

    fn syn(self) -> Vec<u8> {
        self.syn_with(SEQ, &[])
    }

    fn syn_ack(self) -> Vec<u8> {
        let mut packet = Vec::new();
        let tcp = ip(self.server, self.client).tcp(self.ports.1, self.ports.0, 7, 512);
        tcp.syn().ack(SEQ + 1).write(&mut packet, &[]).unwrap();
        packet
    }

    /// Returns a "destination unreachable" for the client.
    fn error(self, by: &str, code: u8, quote: &[u8]) -> Vec<u8> {
        let (mut packet, ip) = (Vec::new(), ip(by.parse().unwrap(), self.client));
        let (code_u8, bytes5to8) = (code, [0; 4]);
        if self.client.is_ipv4() {
            let header = Icmpv4Type::Unknown {
                type_u8: 3,
                code_u8,
                bytes5to8,
            };
            ip.icmpv4(header).write(&mut packet, quote).unwrap();
        } else {
            let header = Icmpv6Type::Unknown {
                type_u8: 1,
                code_u8,
                bytes5to8,
            };
            ip.icmpv6(header).write(&mut packet, quote).unwrap();
        }
        packet
    }
}

/// Each packet comes with its time in milliseconds.
fn capture(packets: &[(u64, &[u8])]) -> NamedTempFile {
    let packets = packets.iter().map(|(ms, it)| (ms * 1000, it.to_vec()));
    file(&pcap(RAW_IP, packets))
}

fn findings(capture: &NamedTempFile) -> Vec<Value> {
    let records = json(&[capture.path().to_str().unwrap()]);
    of_type(&records, "finding").into_iter().cloned().collect()
}

#[track_caller]
fn refusal(capture: &NamedTempFile) -> Value {
    let [finding] = findings(capture).try_into().unwrap();
    assert_eq!(finding["code"], "connection-refused");
    finding
}

#[test]
fn a_rejection_is_named_with_its_sender() {
    for (attempt, by, code, reason, cause) in [
        (ipv4(), "10.0.0.1", 3, "port unreachable", "Kubernetes"),
        (
            ipv4(),
            "10.1.0.1",
            1,
            "host unreachable",
            "client's own host",
        ),
        (
            ipv4(),
            "10.1.0.9",
            0,
            "network unreachable",
            "from 10.1.0.9",
        ),
        (ipv4(), "10.0.0.1", 10, "administratively", "forbids"),
        (ipv4(), "10.1.0.9", 13, "administratively", "on 10.1.0.9"),
        (ipv6(), "fd00::1", 4, "port unreachable", "Kubernetes"),
        (ipv6(), "fd01::9", 1, "administratively", "on fd01::9"),
        (ipv6(), "fd01::9", 3, "host unreachable", "host is down"),
    ] {
        let syn = attempt.syn();
        // A router may quote only eight bytes of TCP.
        for quote in [&syn[..], &syn[..syn.len() - 12]] {
            let error = attempt.error(by, code, quote);
            let finding = refusal(&capture(&[(0, &syn), (1, &error)]));
            let words = format!("was rejected by {by}, with ICMP \"{reason}");
            says(&finding, "summary", &words);
            says(&finding, "cause", cause);
        }
    }
}

#[test]
fn a_syn_that_is_repeated_after_its_rejection_is_one_attempt_and_no_timeout() {
    let syn = ipv6().syn();
    let error = ipv6().error("fd00::1", 4, &syn);
    let finding = refusal(&capture(&[
        (0, &syn),
        (1, &error),
        (1000, &syn),
        (1001, &error),
        (3000, &syn),
        (7000, &syn),
        (7001, &error),
    ]));
    says(&finding, "summary", "1 attempt");
}

#[test]
fn a_client_that_gets_through_at_once_has_not_failed() {
    let syn = ipv6().syn();
    let error = ipv6().error("fd01::9", 0, &syn);
    let rejected = [(0, &syn[..]), (1, &error), (1000, &syn)];
    let (accepted, other_syn, other_accepted) = (ipv6().syn_ack(), ipv4().syn(), ipv4().syn_ack());
    let repeat = [(1001, &accepted[..])];
    let fallback = |at| [(1001, &error[..]), (at, &other_syn), (at, &other_accepted)];
    for then in [&repeat[..], &fallback(1002)] {
        let capture = capture(&[&rejected, then].concat());
        assert_eq!(findings(&capture), [Value::Null; 0]);
    }
    refusal(&capture(&[rejected, fallback(2000)].concat()));
}

#[test]
fn other_icmp_errors_are_no_rejection() {
    let (syn, syn_ack) = (ipv4().syn(), ipv4().syn_ack());
    let too_big = ipv4().error("10.1.0.9", 4, &syn);
    let of_another_syn = ipv4().error("10.1.0.9", 3, &ipv4().syn_with(5, &[]));
    let too_late = ipv4().error("10.1.0.9", 3, &syn);
    for packets in [
        &[(0, &syn[..]), (1, &too_big)][..],
        &[(0, &syn), (1, &of_another_syn)],
        &[(0, &syn), (1, &syn_ack), (2, &too_late)],
    ] {
        assert_eq!(findings(&capture(packets)), [Value::Null; 0]);
    }
}

#[test]
fn a_rejection_on_another_port_is_counted_as_refused() {
    let attempt = attempt("10.1.0.1", "10.0.0.1", 5432);
    let error = attempt.error("10.0.0.1", 3, &attempt.syn());
    let capture = capture(&[(0, &attempt.syn()), (1, &error)]);
    assert_eq!(findings(&capture), [Value::Null; 0]);
    let report = text(&[capture.path().to_str().unwrap()]);
    assert!(
        report.contains("1 refused connection to port 5432"),
        "{report}"
    );
}

#[test]
fn a_saved_rejection_keeps_its_meaning_and_loses_the_quoted_payload() {
    for (attempt, by) in [(ipv4(), "10.1.0.9"), (ipv6(), "fd01::9")] {
        let quote = attempt.syn_with(SEQ, b"\0app\0open-sesame");
        let error = attempt.error(by, 1, &quote);
        let (capture, saved) = (capture(&[(0, &attempt.syn()), (1, &error)]), file(b""));
        let mut run = amqp_inspect();
        run.arg(capture.path()).arg("-w").arg(saved.path());
        run.assert().success();
        let bytes = std::fs::read(&saved).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("sesame"));
        assert_eq!(refusal(&saved)["summary"], refusal(&capture)["summary"]);
    }
}
