//! What `-w` keeps of WebSocket. A saved file is unmasked and inflated before it is searched.

use memchr::memmem::{find, find_iter};
use serde_json::json;

use crate::export::{packets, records};
use crate::support::amqp10::{ACCEPTED, SASL_HEADER, Talk, binary, message, sasl, symbol};
use crate::support::planted::{BODY, SECRET, has_trace};
use crate::support::text;
use crate::support::websocket::{Socket, Style, acceptance, request, unwrapped};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, file};
use crate::websocket::{ODD_PORT, noise, orders, select};

const PASSWORD: &str = "Tr0ub4dor&3";

fn export(input: &[u8], flags: &[&str]) -> Vec<u8> {
    let (input, output) = (file(input), file(b""));
    let [from, to] = [&input, &output].map(|file| file.path().to_str().unwrap());
    text(&[&[from, "-w", to], flags].concat());
    std::fs::read(to).unwrap()
}

/// A login, and publishes to `address` whose bodies are alike.
fn session(style: Style, user: &str, password: &str, address: &str) -> Capture {
    let login = binary(format!("\0{user}\0{password}").as_bytes());
    let mut talk = Talk::connect();
    talk.send(Client, SASL_HEADER)
        .send(Broker, SASL_HEADER)
        .send(Client, &sasl(0x41, &[symbol("PLAIN"), login]))
        .send(Broker, &sasl(0x44, &[vec![0x50, 0]]))
        .open(&[], &[])
        .begin()
        .publisher(0, address)
        .flow(Broker, 0, 0, 99);
    for id in 0..20 {
        let body = [BODY.as_bytes(), &noise(id as usize * 50)].concat();
        talk.transfer(Client, 0, id, &message(&id.to_string(), &body))
            .settle(Broker, id, ACCEPTED);
    }
    let mut socket = Socket::open(ODD_PORT, style);
    socket.carry(&talk.close().capture);
    socket.capture
}

fn plain_text(capture: &Capture, flags: &[&str], style: Style) -> Vec<u8> {
    unwrapped(&packets(&export(&capture.pcap(), flags)), style)
}

#[test]
fn the_password_goes_and_all_else_stays() {
    let logins = [
        ("app", PASSWORD, "orders"),
        // Its compressed form is a reference to the user, which is shorter than any filler.
        ("operator", "operator", "orders"),
        // A later message refers back to it.
        ("app", "stock-7", "stock"),
        ("app", "x", "orders"),
    ];
    for style in Style::ALL {
        for (user, password, address) in logins {
            let capture = session(style, user, password, address);
            let original = plain_text(&capture, &["--show-secrets"], style);
            let login = format!("\0{user}\0{password}");
            let end = find(&original, login.as_bytes()).unwrap() + login.len();
            let mut expected = original.clone();
            expected[end - password.len()..end].fill(b'*');
            assert!(
                plain_text(&capture, &[], style) == expected,
                "{style:?} {password}"
            );
            let input = capture.pcap();
            assert_eq!(
                records(&export(&input, &[])),
                records(&input),
                "{style:?} {password}"
            );
        }
    }
}

#[test]
fn a_message_that_cannot_do_without_the_password_is_left_out() {
    let password = "north-warehouse-17";
    let capture = session(Style::Deflate, "app", password, password);
    let saved = export(&capture.pcap(), &[]);
    // Only the broker's attach has the address, and only the login has filler where it stood.
    let plain = unwrapped(&packets(&saved), Style::Deflate);
    assert_eq!(find_iter(&plain, password).count(), 1);
    assert_eq!(find_iter(&plain, &"*".repeat(password.len())).count(), 1);
    assert!(
        select(&records(&saved), "finding", "/code")
            .to_string()
            .contains("compressed")
    );
}

#[test]
fn bodies_go_on_request_and_keep_their_sizes() {
    for style in Style::ALL {
        let capture = session(style, "app", PASSWORD, "orders");
        assert!(has_trace(&plain_text(&capture, &[], style), BODY));
        for flag in ["--no-body", "--redact"] {
            assert!(!has_trace(&plain_text(&capture, &[flag], style), BODY));
            let sizes = |capture: &[u8]| select(&records(capture), "message", "/body/size");
            let input = capture.pcap();
            assert_eq!(
                sizes(&export(&input, &[flag])),
                sizes(&input),
                "{style:?} {flag}"
            );
        }
    }
}

#[test]
fn tokens_in_the_upgrade_are_neither_shown_nor_saved() {
    let headers = format!(
        "Authorization: Bearer {SECRET}\r\nCookie: s={SECRET}\r\nX-Mine: {SECRET}\r\nSec-WebSocket-Protocol: amqp, {SECRET}\r\n"
    );
    let mut socket = Socket::connect(ODD_PORT, Style::Whole);
    socket
        .raw(
            Client,
            format!("GET /info?t={SECRET} HTTP/1.1\r\n\r\n").as_bytes(),
        )
        .raw(Broker, b"HTTP/1.1 204 No Content\r\n\r\n")
        .raw(Client, &request(&format!("/ws?t={SECRET}"), &headers))
        .raw(Broker, &acceptance(&format!("Set-Cookie: {SECRET}\r\n")))
        .carry(&orders());
    let input = socket.capture.pcap();
    let saved = export(&input, &[]);
    assert!(has_trace(&input, SECRET) && !has_trace(&saved, SECRET));
    assert_eq!(records(&saved), records(&input));
    assert_eq!(
        select(&records(&input), "connection", "/websocket"),
        json!(["/ws?t=********"])
    );
}

#[test]
fn a_request_to_a_plain_broker_is_not_saved() {
    let mut socket = Socket::connect(5672, Style::Whole);
    socket
        .raw(Client, &request(&format!("/ws?t={SECRET}"), ""))
        .raw(Broker, SASL_HEADER);
    assert!(!has_trace(&export(&socket.capture.pcap(), &[]), SECRET));
}

#[test]
fn nothing_of_other_traffic_in_websocket_is_saved() {
    let mut socket = Socket::open(ODD_PORT, Style::Whole);
    for _ in 0..10 {
        socket
            .message(Client, SECRET.as_bytes())
            .message(Broker, SECRET.as_bytes());
    }
    for start in [0, 9] {
        socket.capture.segments.drain(..start);
        let saved = packets(&export(&socket.capture.pcap(), &[]));
        const HEADERS: usize = 54;
        assert!(saved.iter().any(|packet| packet.len() > HEADERS));
        assert!(
            saved
                .iter()
                .all(|packet| packet[HEADERS..].iter().all(|&byte| byte == b'*'))
        );
    }
}

#[test]
fn a_capture_with_a_hole_or_a_late_start_is_saved_with_its_messages() {
    for style in [Style::Whole, Style::DeflateEach] {
        let mut socket = Socket::open(ODD_PORT, style);
        socket.carry(&orders());
        let segments = &socket.capture.segments;
        let large = segments
            .iter()
            .position(|it| it.payload.len() == 1448)
            .unwrap();
        for lost in [large..large + 1, 0..large + 4] {
            let mut capture = socket.capture.clone();
            capture.segments.drain(lost);
            let input = capture.pcap();
            assert_eq!(records(&export(&input, &[])), records(&input), "{style:?}");
        }
    }
}
