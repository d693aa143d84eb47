//! The WebSocket layer: the upgrade, frames, compression, loss and a late start.

use std::io::Write;
use std::sync::{Arc, Mutex};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{
    ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection,
};
use serde_json::{Value, json};

use crate::support::amqp10::{self, ACCEPTED, Talk, message};
use crate::support::of_type;
use crate::support::websocket::{
    BINARY, CLOSE, FINAL, PING, Socket, Style, acceptance, frame, request, response,
};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Flag, file};

pub const ODD_PORT: u16 = 8080;
const BROKER_PORT: u16 = 5672;
const LARGE: usize = 20_000;

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let numbers = std::iter::successors(Some(1u32), |n| Some(crc32fast::hash(&n.to_be_bytes())));
    numbers.flat_map(u32::to_be_bytes).take(length).collect()
}

/// Eight accepted publishes, of which the third is large.
pub fn orders() -> Capture {
    let mut talk = Talk::begun();
    talk.publisher(0, "orders").flow(Broker, 0, 0, 99);
    for id in 0..8 {
        let body = if id == 2 {
            noise(LARGE)
        } else {
            format!("order number {id}").into()
        };
        talk.transfer(Client, 0, id, &message(&id.to_string(), &body))
            .settle(Broker, id, ACCEPTED);
    }
    talk.close();
    talk.capture
}

fn wrapped(port: u16, style: Style) -> Capture {
    let mut socket = Socket::open(port, style);
    socket.carry(&orders());
    socket.capture
}

pub fn select(records: &[Value], record_type: &str, pointer: &str) -> Value {
    let field = |record: &&Value| record.pointer(pointer).cloned().unwrap_or_default();
    of_type(records, record_type).iter().map(field).collect()
}

/// The ids of the messages, in one string.
fn ids(records: &[Value]) -> String {
    let ids = select(records, "message", "/properties/message_id");
    ids.as_array()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .collect()
}

fn findings(records: &[Value]) -> Vec<&str> {
    let codes = of_type(records, "finding")
        .into_iter()
        .filter_map(|it| it["code"].as_str());
    codes.filter(|&code| code != "heartbeat-disabled").collect()
}

/// Returns the index of a full segment of the large message.
fn inside_large(capture: &Capture, nth: usize) -> usize {
    let mut indexes =
        (0..capture.segments.len()).filter(|&at| capture.segments[at].payload.len() == 1448);
    indexes.nth(nth).unwrap()
}

#[test]
fn every_style_carries_what_the_plain_connection_does() {
    let plain = orders().records();
    for style in Style::ALL {
        let records = wrapped(ODD_PORT, style).records();
        for (kind, field) in [
            ("message", "/body"),
            ("command", "/args"),
            ("finding", "/code"),
        ] {
            assert_eq!(
                select(&records, kind, field),
                select(&plain, kind, field),
                "{style:?}"
            );
        }
        assert_eq!(select(&records, "connection", "/websocket"), json!(["/ws"]));
    }
}

#[test]
fn bytes_may_come_one_at_a_time() {
    for style in [Style::Whole, Style::DeflateInFragments] {
        let whole = wrapped(ODD_PORT, style);
        let mut capture = Capture::default();
        let conn = capture.connect(ODD_PORT);
        for segment in &whole.segments {
            let from = if segment.source.port() == ODD_PORT {
                Broker
            } else {
                Client
            };
            for &byte in &segment.payload {
                capture.segment(conn, from, Flag::Ack, &[byte]);
            }
        }
        assert_eq!(ids(&capture.records()), "01234567");
    }
}

#[test]
fn a_proxy_header_other_requests_and_a_challenge_may_come_first() {
    let mut socket = Socket::connect(ODD_PORT, Style::Whole);
    socket
        .raw(Client, b"PROXY TCP4 192.0.2.7 10.0.0.1 1234 80\r\n")
        .raw(Client, b"GET /info HTTP/1.1\r\nHost: mq\r\n\r\n")
        .raw(Broker, b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
        .raw(Client, &request("/ws", "Sec-WebSocket-Protocol: amqp\r\n"))
        .raw(
            Broker,
            b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno",
        )
        .upgrade()
        .carry(&orders());
    let records = socket.capture.records();
    assert_eq!(ids(&records), "01234567");
    assert_eq!(
        select(&records, "connection", "/client"),
        json!(["192.0.2.7:1234"])
    );
    assert!(findings(&records).is_empty());
}

#[test]
fn a_refusal_is_named_only_for_a_brokers_port_or_subprotocol() {
    let refused = |port, subprotocol: &str, status| {
        let offer = format!("Sec-WebSocket-Protocol: {subprotocol}\r\n");
        let mut socket = Socket::connect(port, Style::Whole);
        socket
            .raw(Client, &request("/mq?key=k3y", &offer))
            .raw(Broker, &response(status, ""));
        socket.capture.records()
    };
    for (port, subprotocol, status) in [
        (BROKER_PORT, "chat", "404 Not Found"),
        (ODD_PORT, "AMQPWSB10", "401 No"),
    ] {
        let records = refused(port, subprotocol, status);
        assert_eq!(findings(&records), ["upgrade-refused"]);
        let summary = select(&records, "finding", "/summary").to_string();
        assert!(
            summary.contains(&status[..3]) && summary.contains("/mq?key=********"),
            "{summary}"
        );
    }
    assert_eq!(refused(ODD_PORT, "chat", "404 Not Found").len(), 1);
}

#[test]
fn a_request_to_a_plain_broker_is_a_mismatch() {
    let mut socket = Socket::connect(BROKER_PORT, Style::Whole);
    socket
        .raw(Client, &request("/ws", ""))
        .raw(Broker, amqp10::HEADER);
    assert_eq!(findings(&socket.capture.records()), ["protocol-mismatch"]);
}

#[test]
fn other_traffic_in_websocket_is_no_connection() {
    for style in Style::ALL {
        let mut socket = Socket::open(ODD_PORT, style);
        for _ in 0..20 {
            socket
                .message(Client, br#"{"chat":"hello"}"#)
                .message(Broker, &noise(300));
        }
        assert_eq!(socket.capture.records().len(), 1);
        socket.capture.segments.drain(..20);
        assert_eq!(socket.capture.records().len(), 1);
    }
}

#[test]
fn a_hole_in_a_payload_is_counted_and_one_over_a_header_costs_that_frame() {
    let mut capture = wrapped(ODD_PORT, Style::Whole);
    capture.segments.remove(inside_large(&capture, 3));
    let records = capture.records();
    assert_eq!(ids(&records), "01234567");
    assert_eq!(select(&records, "message", "/body/missing")[2], 1448);
    assert_eq!(findings(&records), ["capture-gap"]);

    capture.segments.remove(inside_large(&capture, 0));
    let records = capture.records();
    assert_eq!(ids(&records), "0134567");
    assert_eq!(findings(&records), ["capture-gap"]);
}

#[test]
fn a_hole_over_fragments_leaves_the_next_message_intact() {
    for style in [Style::Fragments, Style::DeflateEach] {
        let mut capture = wrapped(ODD_PORT, style);
        capture.segments.remove(inside_large(&capture, 3));
        let records = capture.records();
        assert_eq!(ids(&records), "01234567", "{style:?}");
        assert_eq!(findings(&records), ["capture-gap"]);
    }
}

#[test]
fn a_hole_spoils_the_messages_that_refer_back_to_it() {
    let mut capture = wrapped(ODD_PORT, Style::Deflate);
    capture.segments.remove(inside_large(&capture, 3));
    let records = capture.records();
    assert_eq!(ids(&records), "012");
    assert_eq!(findings(&records), ["capture-gap", "compressed"]);
    assert!(
        select(&records, "summary", "/unjudged")
            .to_string()
            .contains("could not be read")
    );
}

#[test]
fn a_late_start_is_read_from_the_next_frame() {
    for style in [Style::Whole, Style::Fragments, Style::DeflateEach] {
        for port in [ODD_PORT, BROKER_PORT] {
            let mut capture = wrapped(port, style);
            capture.segments.drain(..inside_large(&capture, 3));
            let records = capture.records();
            assert_eq!(ids(&records), "34567", "{style:?}");
            assert_eq!(select(&records, "connection", "/websocket"), json!([""]));
            assert!(findings(&records).is_empty());
        }
    }
}

#[test]
fn a_servers_frames_are_not_taken_for_the_protocol_without_its_layer() {
    let mut talk = Talk::joined();
    for id in 0..4 {
        talk.transfer(Broker, 0, id, &message(&id.to_string(), &noise(2000)));
    }
    let payloads = talk
        .capture
        .segments
        .iter()
        .filter(|it| !it.payload.is_empty());
    let frames: Vec<u8> = payloads
        .flat_map(|it| frame(Broker, BINARY | FINAL, &it.payload))
        .collect();
    let mut capture = Capture::default();
    let conn = capture.join(BROKER_PORT);
    for segment in frames[100..].chunks(1448) {
        capture.send(conn, Broker, segment);
    }
    let records = capture.records();
    assert_eq!(ids(&records), "123");
    assert_eq!(select(&records, "connection", "/websocket"), json!([""]));
}

#[test]
fn a_late_start_with_context_takeover_says_why_nothing_is_read() {
    let mut capture = wrapped(BROKER_PORT, Style::Deflate);
    capture.segments.drain(..inside_large(&capture, 3));
    let records = capture.records();
    assert_eq!(findings(&records), ["compressed"]);
    assert!(
        select(&records, "finding", "/cause")
            .to_string()
            .contains("before the capture began")
    );
}

#[test]
fn a_broken_header_is_malformed_and_reading_goes_on() {
    let mut socket = Socket::open(ODD_PORT, Style::Whole);
    let mut orders = orders();
    let mut rest = orders.clone();
    rest.segments = orders.segments.split_off(orders.segments.len() - 8);
    socket
        .carry(&orders)
        .raw(Client, b"\x35\x00junk")
        .carry(&rest);
    let records = socket.capture.records();
    assert_eq!(ids(&records), "01234567");
    assert_eq!(findings(&records), ["malformed"]);
}

#[test]
fn pings_end_a_silence_but_are_no_heartbeats() {
    let mut socket = Socket::open(ODD_PORT, Style::Whole);
    socket.carry(&Talk::begun().capture);
    for _ in 0..5 {
        socket.capture.wait(2.0);
        socket.raw(Client, &frame(Client, PING | FINAL, b"x"));
    }
    let client = &select(&socket.capture.records(), "connection", "/from_client")[0];
    assert_eq!(client["heartbeats"], 0);
    assert!(client["longest_silence"].as_f64().unwrap() < 3.0);
}

#[test]
fn the_first_close_frame_shows_who_hung_up() {
    let mut socket = Socket::open(ODD_PORT, Style::Whole);
    socket.carry(&Talk::begun().capture);
    for from in [Client, Broker] {
        socket.raw(from, &frame(from, CLOSE | FINAL, &1001u16.to_be_bytes()));
    }
    for from in [Broker, Client] {
        socket.capture.segment(socket.conn, from, Flag::Fin, &[]);
    }
    let records = socket.capture.records();
    assert_eq!(
        select(&records, "connection", "/ended_by"),
        json!(["client"])
    );
    assert_eq!(findings(&records), ["abrupt-disconnect"]);
}

#[test]
fn a_close_frame_that_refuses_a_message_is_the_cause_of_the_end() {
    for (closer, status, summary) in [
        (
            Client,
            1007u16,
            "The client closed the WebSocket with status 1007: a text message was not UTF-8.",
        ),
        (
            Broker,
            1009,
            "The broker closed the WebSocket with status 1009: a message was too large.",
        ),
    ] {
        let mut socket = Socket::open(ODD_PORT, Style::Whole);
        socket.carry(&Talk::begun().capture);
        let peer = if closer == Client { Broker } else { Client };
        for from in [closer, peer] {
            socket.raw(from, &frame(from, CLOSE | FINAL, &status.to_be_bytes()));
        }
        let records = socket.capture.records();
        assert_eq!(findings(&records), ["connection-error"]);
        assert!(records.iter().any(|record| record["summary"] == summary));
    }
}

#[test]
fn a_capture_may_lack_either_half_of_the_upgrade() {
    for lost in [request("/ws", ""), acceptance("")] {
        let mut capture = wrapped(ODD_PORT, Style::Whole);
        capture.segments.retain(|segment| segment.payload != lost);
        let records = capture.records();
        assert_eq!(ids(&records), "01234567");
        assert_eq!(findings(&records), ["capture-gap"]);
    }
}

#[test]
fn a_broker_on_an_odd_port_is_found_behind_a_message_longer_than_the_search() {
    let mut talk = Talk::joined();
    talk.conn = talk.capture.join(ODD_PORT);
    for segment in noise(3_000_000).chunks(1448) {
        talk.send(Client, segment);
    }
    for id in 0..4 {
        talk.transfer(Client, 0, id, &message(&id.to_string(), b"small"));
    }
    assert_eq!(ids(&talk.capture.records()), "0123");
}

#[derive(Debug, Default)]
struct KeyLog(Mutex<String>);

impl rustls::KeyLog for KeyLog {
    fn log(&self, label: &str, client_random: &[u8], secret: &[u8]) {
        let hex =
            |bytes: &[u8]| -> String { bytes.iter().map(|byte| format!("{byte:02x}")).collect() };
        *self.0.lock().unwrap() += &format!("{label} {} {}\n", hex(client_random), hex(secret));
    }
}

/// Returns a client and a server that trust each other.
#[expect(deprecated, reason = "the relay uses ring too")]
fn tls_peers(keys: Arc<KeyLog>) -> [Connection; 2] {
    let certificate =
        |name| CertificateDer::from_pem_file(format!("tests/data/relay/{name}.pem")).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ca")).unwrap();
    let mut client = ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth();
    client.key_log = keys;
    let key = PrivateKeyDer::from_pem_file("tests/data/relay/key.pem").unwrap();
    let server = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate("broker")], key);
    [
        ClientConnection::new(client.into(), "localhost".try_into().unwrap())
            .unwrap()
            .into(),
        ServerConnection::new(server.unwrap().into())
            .unwrap()
            .into(),
    ]
}

#[test]
fn it_is_read_inside_tls() {
    let keys = Arc::new(KeyLog::default());
    let mut peers = tls_peers(keys.clone());
    let mut capture = Capture::default();
    let conn = capture.connect(443);
    // The segments of TCP's handshake carry no data, and give TLS the turns for its own.
    for segment in wrapped(443, Style::Deflate).segments {
        let from = if segment.source.port() == 443 {
            Broker
        } else {
            Client
        };
        let sender = &mut peers[from as usize];
        sender.writer().write_all(&segment.payload).unwrap();
        let mut records = Vec::new();
        while sender.wants_write() {
            sender.write_tls(&mut records).unwrap();
        }
        capture.send(conn, from, &records);
        let (receiver, mut unread) = (&mut peers[1 - from as usize], &records[..]);
        while !unread.is_empty() {
            receiver.read_tls(&mut unread).unwrap();
            receiver.process_new_packets().unwrap();
            std::io::copy(&mut receiver.reader(), &mut std::io::sink()).ok();
        }
    }
    let (capture, keys) = (capture.file(), file(keys.0.lock().unwrap().as_bytes()));
    let [capture, keys] = [&capture, &keys].map(|file| file.path().to_str().unwrap());
    assert_eq!(
        ids(&crate::support::json(&[capture, "--keylog", keys])),
        "01234567"
    );
    let table = crate::support::text(&[capture, "--keylog", keys, "--show", "connections"]);
    assert!(table.contains("in WebSocket in TLS 1.3"), "{table}");
}
