//! What the relay passes on, and what it reports of that.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use socket2::{Domain, SockRef, Socket, Type};

use super::{
    Broker, PASSWORD, Relay, codes, expect, expect_hang_up, findings, log_in, only_finding, pass,
    say_goodbye,
};
use crate::support::amqp091::{HEARTBEAT, Properties, publish};
use crate::support::{json, of_type, text};

/// Returns a relay, and both ends of a connection through it.
fn connected(args: &[&str]) -> (Relay, TcpStream, TcpStream) {
    let broker = Broker::new();
    let relay = Relay::start(&broker.address(), &[&["--json"], args].concat());
    let client = relay.connect();
    (relay, client, broker.accept())
}

fn message(body: &[u8]) -> Vec<u8> {
    publish(1, "jobs", Properties::default(), body)
}

fn reset(socket: TcpStream) {
    SockRef::from(&socket)
        .set_linger(Some(Duration::ZERO))
        .unwrap();
}

#[test]
fn a_conversation_is_forwarded_and_reported_between_its_real_ends() {
    let (relay, mut client, mut broker) = connected(&[]);
    assert!(relay.address.ip().is_loopback());
    log_in(&mut client, &mut broker, 60);
    pass(&mut client, &mut broker, &message(b"hello"));
    say_goodbye(&mut client, &mut broker);

    let records = relay.stop();
    assert_eq!(codes(&records), [""; 0]);
    assert_eq!(of_type(&records, "message")[0]["body"]["text"], "hello");
    let connection = of_type(&records, "connection")[0];
    assert_eq!(
        connection["client"],
        client.local_addr().unwrap().to_string()
    );
    assert_eq!(
        connection["server"],
        broker.local_addr().unwrap().to_string()
    );
    assert_eq!(connection["mid_stream"], false);
    assert_eq!(connection["end"], "closed");
    assert_eq!(connection["from_client"].get("retransmissions"), None);
}

#[test]
fn a_half_close_is_passed_on_and_leaves_the_other_direction_open() {
    for client_closes_first in [true, false] {
        let (_relay, client, broker) = connected(&[]);
        let (mut first, mut second) = if client_closes_first {
            (client, broker)
        } else {
            (broker, client)
        };
        first.write_all(b"last words").unwrap();
        first.shutdown(Shutdown::Write).unwrap();
        expect(&mut second, b"last words");
        assert_eq!(second.read(&mut [0]).unwrap(), 0);

        pass(&mut second, &mut first, b"the answer");
        drop(second);
        assert_eq!(first.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_reset_is_passed_on_after_the_bytes_before_it() {
    for by in ["client", "server"] {
        let (relay, mut client, mut broker) = connected(&[]);
        log_in(&mut client, &mut broker, 60);
        let (mut resetter, mut other) = if by == "client" {
            (client, broker)
        } else {
            (broker, client)
        };
        resetter.set_nodelay(true).unwrap();
        resetter.write_all(HEARTBEAT).unwrap();
        reset(resetter);
        expect(&mut other, HEARTBEAT);
        assert_eq!(
            other.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::ConnectionReset
        );

        let records = relay.stop();
        let connection = of_type(&records, "connection")[0];
        assert_eq!([&connection["end"], &connection["ended_by"]], ["reset", by]);
        assert_eq!(codes(&records), ["abrupt-disconnect"]);
    }
}

#[test]
fn a_reader_that_stalls_holds_up_only_its_sender_which_is_not_blamed() {
    let listener = Broker::new();
    let relay = Relay::start(&listener.address(), &["--json", "--show", "findings"]);
    let (mut client, mut broker) = (relay.connect(), listener.accept());
    let stream = (0..=255_u8)
        .flat_map(|fill| message(&[b'a' + fill % 26; 100_000]))
        .collect::<Vec<_>>();
    log_in(&mut client, &mut broker, 1);
    client
        .set_write_timeout(Some(Duration::from_millis(300)))
        .unwrap();
    let mut sent = 0;
    while let Ok(length) = client.write(&stream[sent..]) {
        sent += length;
        assert!(sent < stream.len(), "the relay has taken it all");
        pass(&mut broker, &mut client, HEARTBEAT);
    }
    pass(
        &mut relay.connect(),
        &mut listener.accept(),
        b"another client",
    );
    for _ in 0..8 {
        thread::sleep(Duration::from_millis(400));
        pass(&mut broker, &mut client, HEARTBEAT);
    }

    client.set_write_timeout(None).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| (&client).write_all(&stream[sent..]).unwrap());
        // The broker keeps to its heartbeats, however long a busy machine takes over the rest.
        for part in stream.chunks(1 << 20) {
            expect(&mut broker, part);
            broker.write_all(HEARTBEAT).unwrap();
        }
    });
    only_finding(
        &relay.stop(),
        "zero-window",
        "The broker took no bytes from the relay",
    );
}

#[test]
fn an_output_that_nobody_reads_slows_nothing_and_what_was_skipped_is_counted() {
    const MESSAGES: usize = 2000;
    let (mut relay, mut client, mut broker) = connected(&[]);
    log_in(&mut client, &mut broker, 60);
    let message = message(&[b'x'; 50_000]);
    for _ in 0..MESSAGES {
        pass(&mut client, &mut broker, &message);
    }

    // Once the output is read, the analysis catches up and finds its way back into the stream.
    let mut output = relay.process.output();
    let is_later = |record: &Value| record["body"]["text"] == "later";
    let mut records: Vec<_> = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            output
                .records()
                .take_while(|record| !is_later(record))
                .collect()
        });
        while !reader.is_finished() {
            pass(&mut client, &mut broker, &self::message(b"later"));
            thread::sleep(Duration::from_millis(50));
        }
        reader.join().unwrap()
    });
    say_goodbye(&mut client, &mut broker);
    relay.process.interrupt();
    records.extend(output.records());

    assert_eq!(codes(&records), ["capture-gap"; 2]);
    assert!(of_type(&records, "summary")[0]["dropped"].as_u64().unwrap() > 0);
    let connection = of_type(&records, "connection")[0];
    assert_eq!(connection["end"], "closed");
    let missing = connection["from_client"]["missing"].as_u64().unwrap() as usize;
    records.retain(|record| !is_later(record));
    let seen = of_type(&records, "message").len();
    assert!(
        seen < MESSAGES && (seen + missing / message.len()).abs_diff(MESSAGES) <= 2,
        "{seen} {missing}"
    );
}

#[test]
fn a_silence_is_found_but_the_network_is_not_ruled_out_nor_in_the_saved_file() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("relay.pcapng");
    let saved = saved.to_str().unwrap();
    let (relay, mut client, mut broker) = connected(&["-w", saved]);
    log_in(&mut client, &mut broker, 1);
    for _ in 0..7 {
        thread::sleep(Duration::from_millis(400));
        pass(&mut broker, &mut client, HEARTBEAT);
    }
    pass(&mut client, &mut broker, &message(b"hello"));
    say_goodbye(&mut client, &mut broker);

    let (live, read_back) = (relay.stop(), json(&[saved]));
    let finding = only_finding(&live, "heartbeat-missed", "The client sent nothing");
    assert!(
        finding["cause"]
            .as_str()
            .unwrap()
            .contains("it cannot tell which")
    );
    assert_eq!(findings(&read_back), [finding]);
    assert_eq!(of_type(&read_back, "message"), of_type(&live, "message"));
    assert_eq!(
        of_type(&read_back, "connection")[0]["from_client"].get("retransmissions"),
        None
    );

    let bytes = std::fs::read(saved).unwrap();
    let holds = |text: &str| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
    assert!(holds("These packets are made up") && holds("hello") && !holds(PASSWORD));
    assert!(!text(&[saved]).contains("not the network"));
}

#[test]
fn a_refusal_closes_the_client_and_the_relay_goes_on() {
    // The port is ours, but nothing listens on it yet.
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket
        .bind(
            &"127.0.0.1:0"
                .parse::<std::net::SocketAddr>()
                .unwrap()
                .into(),
        )
        .unwrap();
    let address = socket
        .local_addr()
        .unwrap()
        .as_socket()
        .unwrap()
        .to_string();
    let relay = Relay::start(&address, &["--json"]);
    expect_hang_up(&mut relay.connect());
    expect_hang_up(&mut relay.connect());

    socket.listen(1).unwrap();
    let broker = Broker(socket.into());
    let (mut client, mut broker) = (relay.connect(), broker.accept());
    log_in(&mut client, &mut broker, 60);
    let records = relay.stop();
    let finding = only_finding(&records, "connection-refused", &address);
    assert_eq!(finding["count"], 2);
    assert_eq!(of_type(&records, "connection").len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_broker_that_does_not_answer_is_announced_while_the_client_waits() {
    // Linux ignores a SYN while the listener's queue is full.
    let broker = Broker::new();
    SockRef::from(&broker.0).listen(0).unwrap();
    let _queued = TcpStream::connect(broker.address()).unwrap();

    let mut relay = Relay::start(&broker.address(), &["--json"]);
    let _client = relay.connect();
    let mut output = relay.process.output();
    let announcement = output.records().next().unwrap();
    assert_eq!(announcement["code"], "connect-timeout");
    relay.process.interrupt();
    let records: Vec<_> = output.records().collect();
    assert_eq!(
        only_finding(&records, "connect-timeout", "got no answer in")["count"],
        1
    );
}

#[test]
fn clients_beyond_the_cap_are_turned_away_until_one_leaves() {
    let listener = Broker::new();
    let relay = Relay::start(&listener.address(), &["--json", "--max-connections", "1"]);
    let (mut client, mut broker) = (relay.connect(), listener.accept());
    expect_hang_up(&mut relay.connect());
    pass(&mut client, &mut broker, b"still served");

    client.shutdown(Shutdown::Write).unwrap();
    expect_hang_up(&mut broker);
    drop(broker);
    expect_hang_up(&mut client);
    pass(&mut relay.connect(), &mut listener.accept(), b"served now");
    only_finding(&relay.stop(), "limit-reached", "limit of 1 at once");
}
