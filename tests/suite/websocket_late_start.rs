//! Late starts on busy streams, in which a segment seldom starts with a frame.

use serde_json::{Value, json};

use crate::support::stomp::{Talk, frame as stomp_frame, sized};
use crate::support::websocket::{BINARY, FINAL, frame};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Side, file};
use crate::support::{self, of_type};
use crate::websocket::{ODD_PORT, noise, select};

const WEB_STOMP_PORT: u16 = 15674;
const SECRET: &str = "s3cret-t0ken";

fn delivery(number: usize, body: &[u8]) -> Vec<u8> {
    let ids = format!("subscription:0|message-id:{number}|x-auth-token:{SECRET}");
    sized(&format!("MESSAGE|destination:/queue/a|{ids}"), body)
}

/// Returns one WebSocket message that holds the deliveries with these numbers.
fn batch(numbers: std::ops::Range<usize>) -> Vec<u8> {
    let deliveries: Vec<u8> = numbers.flat_map(|number| delivery(number, b"hi")).collect();
    frame(Broker, BINARY | FINAL, &deliveries)
}

fn stream(talk: &mut Talk, from: Side, bytes: &[u8]) {
    for segment in bytes.chunks(1448) {
        talk.bytes(from, segment);
    }
}

fn deliveries(records: &[Value]) -> usize {
    of_type(records, "message").len()
}

#[test]
fn a_start_inside_a_long_message_is_corrected_by_the_next_header() {
    for port in [WEB_STOMP_PORT, ODD_PORT] {
        let mut talk = Talk::joined(port);
        let bytes = [batch(0..100), batch(100..200), batch(200..300)].concat();
        stream(&mut talk, Broker, &bytes[20..]);
        let records = talk.records();
        assert_eq!(deliveries(&records), 299);
        assert_eq!(select(&records, "connection", "/websocket"), json!([""]));
        assert_eq!(talk.problems(), [""; 0]);

        let saved = file(b"");
        let (input, output) = (talk.capture.file(), saved.path().to_str().unwrap());
        support::json(&[input.path().to_str().unwrap(), "-w", output]);
        assert_eq!(deliveries(&support::json(&[output])), 299);
        let saved = std::fs::read(output).unwrap();
        assert_eq!(memchr::memmem::find(&saved, SECRET.as_bytes()), None);
    }
}

#[test]
fn a_start_inside_a_long_message_is_corrected_by_the_clients_first_frame() {
    let mut talk = Talk::joined(WEB_STOMP_PORT);
    stream(&mut talk, Broker, &batch(0..100)[20..]);
    for head in ["ACK|id:99", "SEND|destination:/queue/b"] {
        talk.bytes(
            Client,
            frame(Client, BINARY | FINAL, &stomp_frame(head, "")),
        );
    }
    stream(&mut talk, Broker, &batch(100..200));
    assert_eq!(deliveries(&talk.records()), 99 + 1 + 100);
    assert_eq!(talk.problems(), [""; 0]);
}

#[test]
fn a_delivery_from_before_the_correction_is_settled_after_it() {
    let mut talk = Talk::joined(WEB_STOMP_PORT);
    stream(&mut talk, Broker, &batch(0..100)[20..]);
    stream(&mut talk, Broker, &batch(100..200));
    for number in [50, 150] {
        let ack = stomp_frame(&format!("ACK|message-id:{number}|subscription:0"), "");
        talk.bytes(Client, frame(Client, BINARY | FINAL, &ack));
    }
    let settled = talk.column("settlement", "/message");
    assert!(
        [50, 150]
            .iter()
            .all(|id| settled.as_array().unwrap().contains(&json!(id))),
        "{settled}"
    );
    assert_eq!(talk.problems(), [""; 0]);
}

#[test]
fn a_header_within_a_frame_is_no_flaw_unless_the_client_sends_plain_frames() {
    let inner: Vec<u8> = (0..40)
        .flat_map(|number| delivery(number, &[b'x'; 500]))
        .collect();
    let (first, second) = inner.split_at(inner.len() / 2 - 100);
    let bytes = [first, second]
        .map(|part| frame(Broker, BINARY | FINAL, part))
        .concat();
    let mut talk = Talk::joined(WEB_STOMP_PORT);
    stream(&mut talk, Broker, &bytes[20..]);
    assert_eq!(talk.problems(), [""; 0]);
    let unjudged = talk.column("summary", "/unjudged").to_string();
    assert!(
        unjudged.contains("began inside a WebSocket message"),
        "{unjudged}"
    );

    for number in 0..5 {
        talk.client(&format!("ACK|id:{number}"));
    }
    assert_eq!(talk.problems(), ["malformed"]);
}

#[test]
fn a_header_is_just_a_flaw_once_the_client_has_sent_plain_frames() {
    let mut talk = Talk::joined(61613);
    for number in 0..5 {
        talk.bytes(Broker, delivery(number, b"hi"))
            .client(&format!("ACK|id:{number}"));
    }
    talk.bytes(Broker, batch(5..6));
    assert_eq!(talk.problems(), ["malformed"]);
    assert_eq!(talk.column("connection", "/websocket"), json!([null]));
}

#[test]
fn frames_are_found_on_a_brokers_port_although_none_starts_a_segment() {
    let mut talk = Talk::joined(WEB_STOMP_PORT);
    let bytes: Vec<u8> = (100..200).flat_map(|at| batch(at..at + 1)).collect();
    stream(&mut talk, Broker, &bytes[20..]);
    assert_eq!(deliveries(&talk.records()), 99);
}

#[test]
fn a_start_inside_a_large_message_loses_no_more_on_an_odd_port() {
    let mut talk = Talk::joined(ODD_PORT);
    let mut bytes = delivery(0, &noise(1_500_000));
    bytes.extend((1..4).flat_map(|number| delivery(number, &noise(300_000))));
    stream(&mut talk, Broker, &bytes[1000..]);
    assert_eq!(deliveries(&talk.records()), 3);
}
