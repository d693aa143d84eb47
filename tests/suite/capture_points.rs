//! Captures from hosts that forward, from several hosts, and with a clock that jumps.

use std::net::SocketAddrV4;

use etherparse::{PacketBuilder, TcpOptionElement};
use serde_json::{Value, json};

use crate::support::amqp091::*;
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, Flag, Segment, file, pcap};
use crate::support::{of_type, text};

/// Three publishes and their deliveries, on two connections.
fn traffic() -> Script {
    let mut script = Script::open(60);
    script.confirms().repeat(3, |it, tag| {
        it.wait(0.1)
            .publish("jobs", &format!("job {tag}"))
            .confirm(tag)
    });
    script.reconnect().qos(5, false).consume("jobs");
    script.repeat(3, |it, tag| {
        it.wait(0.1)
            .deliver("jobs", tag, &format!("job {tag}"))
            .ack(tag)
    });
    script
}

fn read(files: &[Vec<u8>]) -> Vec<Value> {
    let files: Vec<_> = files.iter().map(|bytes| file(bytes)).collect();
    let paths = files.iter().map(|file| file.path().to_str().unwrap());
    crate::support::json(&paths.chain(["--show", "all"]).collect::<Vec<_>>())
}

fn column(records: &[Value], record_type: &str, pointer: &str) -> Value {
    of_type(records, record_type)
        .iter()
        .map(|it| it.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

/// The publishes that the deliveries go back to, and the findings.
fn outcome(records: &[Value]) -> Value {
    json!([
        column(records, "message", "/published_as"),
        column(records, "finding", "/code")
    ])
}

fn file_of(segments: impl IntoIterator<Item = Segment>) -> Vec<u8> {
    pcap(
        1,
        segments
            .into_iter()
            .map(|segment| (segment.micros, segment.ethernet())),
    )
}

/// With another address in place of the broker's.
fn readdressed(segment: &Segment, broker: &str) -> Segment {
    let swap = |address: SocketAddrV4| {
        if address.port() == 5672 {
            broker.parse().unwrap()
        } else {
            address
        }
    };
    Segment {
        source: swap(segment.source),
        destination: swap(segment.destination),
        ..segment.clone()
    }
}

#[test]
fn a_packet_that_is_seen_before_and_after_nat_counts_once() {
    const TTL: usize = 22;
    for start in [0, 30] {
        let packets = traffic().capture.segments[start..]
            .iter()
            .flat_map(|outer| {
                let mut copies = [
                    outer.ethernet(),
                    readdressed(outer, "172.17.0.2:5672").ethernet(),
                ];
                copies.rotate_left(usize::from(outer.source.port() == 5672));
                copies[1][TTL] -= 1;
                copies.map(|packet| (outer.micros, packet))
            })
            .collect::<Vec<_>>();
        let (once, twice) = (
            read(&[file_of(traffic().capture.segments.drain(start..))]),
            read(&[pcap(1, packets)]),
        );
        assert_eq!(outcome(&twice), json!([outcome(&once)[0], ["seen-twice"]]));
        assert_eq!(
            column(&twice, "connection", "/from_client/retransmissions"),
            json!([0, 0])
        );
    }
}

/// The same bytes on connections of their own. `delay` is how much later the client's show there.
fn second_leg(
    front: &Capture,
    client: &str,
    broker: &str,
    [client_delay, broker_delay]: [i64; 2],
) -> Vec<u8> {
    let back = front.segments.iter().map(|segment| {
        let mut back = readdressed(segment, broker);
        let is_from_client = segment.destination.port() == 5672;
        let end = if is_from_client {
            &mut back.source
        } else {
            &mut back.destination
        };
        *end = SocketAddrV4::new(client.parse().unwrap(), end.port() + 1000);
        (back.seq, back.ack) = (
            back.seq.wrapping_add(99),
            back.ack.map(|ack| ack.wrapping_add(99)),
        );
        back.micros = back.micros.saturating_add_signed(if is_from_client {
            client_delay
        } else {
            broker_delay
        });
        back
    });
    let mut segments: Vec<_> = front.segments.iter().cloned().chain(back).collect();
    segments.sort_by_key(|segment| segment.micros);
    file_of(segments)
}

#[test]
fn the_two_legs_of_a_proxy_count_once() {
    let expected = json!([[null, null, null, 1, 2, 3], ["seen-twice"]]);
    // The proxy connects from the address that it listens on, or from another.
    for source in ["10.0.0.1", "10.7.0.1"] {
        let records = read(&[second_leg(
            &traffic().capture,
            source,
            "10.0.0.9:5672",
            [2, -2],
        )]);
        assert_eq!(outcome(&records), expected, "{source}");
        assert_eq!(
            column(&records, "connection", "/seen_twice"),
            json!([null, true, null, true])
        );
        assert_eq!(
            [
                column(&records, "summary", "/confirmed"),
                column(&records, "summary", "/acked")
            ],
            [json!([3]), json!([3])]
        );
    }
    let mut joined = Script::joined(5672);
    joined
        .repeat(3, |it, tag| it.publish("jobs", &tag.to_string()))
        .repeat(3, |it, tag| {
            it.deliver("jobs", tag, &tag.to_string()).ack(tag)
        });
    assert_eq!(
        outcome(&read(&[second_leg(
            &joined.capture,
            "10.0.0.1",
            "10.0.0.9:5672",
            [2, -2]
        )])),
        expected
    );
}

#[test]
fn two_clients_that_do_the_same_at_two_brokers_both_count() {
    for source in ["10.0.0.1", "10.7.0.1"] {
        let records = read(&[second_leg(
            &traffic().capture,
            source,
            "10.0.0.9:5672",
            [2, 2],
        )]);
        assert_eq!(
            (
                of_type(&records, "message").len(),
                column(&records, "finding", "/code")
            ),
            (12, json!([]))
        );
    }
}

#[test]
fn a_proxy_on_another_address_is_recognised_among_equal_publishes() {
    let mut joined = Script::joined(5672);
    joined.repeat(20, |it, tag| {
        it.wait(0.05).publish("jobs", "same").confirm(tag)
    });
    let records = read(&[second_leg(
        &joined.capture,
        "10.7.0.1",
        "10.0.0.9:5672",
        [2, -2],
    )]);
    assert!((20..24).contains(&of_type(&records, "message").len()));
}

#[test]
fn subscribers_that_connected_apart_are_no_legs() {
    let mut script = Script::open(60);
    let first = script.consume("jobs").conn;
    script.wait(3.0);
    script.conn = script.capture.connect(5673);
    let second = script.greet(b"").log_in(60, "/").consume("jobs").conn;
    for tag in 1..=20 {
        [first, second]
            .into_iter()
            .for_each(|conn| _ = script.on(conn).deliver("jobs", tag, &tag.to_string()));
        [second, first]
            .into_iter()
            .for_each(|conn| _ = script.on(conn).ack(tag));
    }
    assert_eq!(
        (script.records("message").len(), script.records("finding")),
        (40, vec![])
    );
}

#[test]
fn a_stray_at_the_end_of_a_rotated_file_stays_in_its_place() {
    let mut first = traffic().capture.segments;
    let second = first.split_off(40);
    first[39].micros += 86_400_000_000;
    assert_eq!(
        outcome(&read(&[file_of(first), file_of(second)])),
        json!([[null, null, null, 1, 2, 3], ["clock-jump"]])
    );
}

#[test]
fn files_that_overlap_are_merged_by_time() {
    let segments = traffic().capture.segments;
    let whole = read(&[file_of(segments.clone())]);
    let splits: [fn(usize, &Segment) -> bool; 3] = [
        |_, segment| segment.source.port() == 5672,
        |index, _| index % 3 == 0,
        |index, _| index > 40,
    ];
    for split in splits {
        let part = |wanted| {
            file_of(
                segments
                    .iter()
                    .enumerate()
                    .filter(|&(index, it)| split(index, it) == wanted)
                    .map(|(_, it)| it.clone()),
            )
        };
        assert_eq!(read(&[part(true), part(false)]), whole);
    }
}

#[test]
fn a_connection_that_was_captured_at_both_ends_has_no_retransmissions() {
    let segments = traffic().close().capture.segments.clone();
    let late = segments.iter().map(|segment| Segment {
        micros: segment.micros + 3_000_000,
        ..segment.clone()
    });
    let records = read(&[file_of(late), file_of(segments.clone())]);
    assert_eq!(outcome(&records), json!([[null, null, null, 1, 2, 3], []]));
    assert_eq!(
        column(&records, "connection", "/from_server/retransmissions"),
        json!([0, 0])
    );
}

#[test]
fn a_reset_shows_the_bytes_that_were_lost_before_it() {
    let mut script = Script::greeted();
    let seen = script.capture.segments.len();
    script
        .broker(&method(0, 10, 30, &[&[0; 8]]))
        .capture
        .segments
        .truncate(seen);
    assert_eq!(
        script.tcp(Broker, Flag::Reset).column("finding", "/code"),
        json!(["capture-gap"])
    );
    assert_eq!(
        Script::greeted()
            .tcp(Broker, Flag::Reset)
            .column("finding", "/code"),
        json!(["auth-failed"])
    );
}

/// A delivery that is acked after four seconds of heartbeats.
fn beating() -> Script {
    let mut script = Script::open(2);
    script
        .qos(1, false)
        .consume("jobs")
        .deliver("jobs", 1, "x")
        .repeat(4, |it, _| it.idle(1.0))
        .ack(1);
    script
}

#[test]
fn a_jump_of_the_clock_is_no_silence_and_no_latency() {
    const HOUR: i64 = 3_600_000_000;
    let count = beating().capture.segments.len();
    for (packets, jump) in [
        (count - 9..count - 8, HOUR),
        (count - 9..count - 8, -HOUR),
        (count - 8..count, HOUR),
        (count - 8..count, -HOUR),
    ] {
        let mut segments = beating().capture.segments;
        segments.iter_mut().for_each(|it| it.micros += HOUR as u64);
        segments[packets.clone()]
            .iter_mut()
            .for_each(|it| it.micros = it.micros.saturating_add_signed(jump));
        let acked_at = segments[count - 2].micros as f64 / 1e6 + 1.7e9;
        let records = read(&[file_of(segments)]);
        assert_eq!(
            column(&records, "finding", "/code"),
            json!(["clock-jump"]),
            "{packets:?} {jump}"
        );
        let ack = of_type(&records, "settlement")[0];
        assert!(
            (3000.0..4100.0).contains(&ack["latency_ms"].as_f64().unwrap()),
            "{ack}"
        );
        assert!(
            (ack["ts"].as_f64().unwrap() - acked_at).abs() < 0.001,
            "the captured time is shown: {ack}"
        );
    }
}

/// As raw IP, with TCP's timestamp option.
fn with_clock(it: &Segment, ticks: u32) -> Vec<u8> {
    let ip = PacketBuilder::ipv4(it.source.ip().octets(), it.destination.ip().octets(), 64);
    let tcp = ip
        .tcp(it.source.port(), it.destination.port(), it.seq, it.window)
        .ack(it.ack.unwrap());
    let mut packet = Vec::new();
    tcp.options(&[TcpOptionElement::Timestamp(ticks, 0)])
        .unwrap()
        .write(&mut packet, &it.payload)
        .unwrap();
    packet
}

#[test]
fn a_replay_under_other_addresses_is_no_translation() {
    for (delay, expected) in [(50, 1), (500_000, 2)] {
        let segments = Script::joined(5672)
            .publish("jobs", "x")
            .capture
            .segments
            .clone();
        let again = segments.iter().map(|it| Segment {
            micros: it.micros + delay,
            ..readdressed(it, "10.0.0.9:5672")
        });
        let packets = segments
            .iter()
            .cloned()
            .chain(again)
            .map(|it| (it.micros, with_clock(&it, 7)));
        assert_eq!(
            of_type(&read(&[pcap(101, packets)]), "message").len(),
            expected
        );
    }
}

#[test]
fn a_senders_own_clock_tells_a_jump_from_a_pause() {
    let mut script = Script::joined(5672);
    script
        .repeat(3, |it, tag| it.deliver("jobs", tag, "x").ack(tag).wait(1.0))
        .deliver("jobs", 4, "x");
    let jump_at = script.capture.segments.len();
    let segments = &script.ack(4).capture.segments;
    for (ticks_pass, expected) in [
        (true, json!(["unacked", "heartbeat-disabled"])),
        (false, json!(["clock-jump"])),
    ] {
        let packets = segments.iter().enumerate().map(|(index, it)| {
            let captured = it.micros + if index >= jump_at { 600_000_000 } else { 0 };
            let ticks = if ticks_pass { captured } else { it.micros } / 1000;
            (captured, with_clock(it, ticks as u32))
        });
        assert_eq!(
            column(&read(&[pcap(101, packets)]), "finding", "/code"),
            expected
        );
    }
}

#[test]
fn quick_and_needless_retransmissions_are_counted_and_copies_are_not() {
    const IP_ID: usize = 19;
    for (id, expected) in [(1, 2), (0, 0)] {
        let mut script = Script::open(60);
        let mut packets: Vec<_> = script
            .publish("jobs", "x")
            .capture
            .segments
            .iter()
            .map(|it| (it.micros, it.ethernet()))
            .collect();
        let data = packets.len() - 2;
        // Once before its acknowledgement, and once after.
        for (place, number) in [(data + 1, id), (data + 3, 2 * id)] {
            packets.insert(place, packets[data].clone());
            packets[place].1[IP_ID] = number;
        }
        assert_eq!(
            column(
                &read(&[pcap(1, packets)]),
                "connection",
                "/from_client/retransmissions"
            ),
            json!([expected])
        );
    }
}

#[test]
fn a_fin_before_the_greeting_still_ends_the_connection() {
    let mut capture = Capture::default();
    let conn = capture.connect(5672);
    capture.segment(conn, Broker, Flag::Fin, &[]);
    capture.send(conn, Client, b"AMQP\0\0\x09\x01");
    capture.segment(conn, Client, Flag::Fin, &[]);
    assert_eq!(
        column(&capture.records(), "connection", "/ended_by"),
        json!(["server"])
    );
}

#[test]
fn an_unreadable_connection_is_not_said_to_have_closed_cleanly() {
    let mut capture = Capture::default();
    let conn = capture.join(5671);
    [Client, Broker].into_iter().for_each(|side| {
        capture.send(
            conn,
            side,
            &[&b"\x17\x03\x03\0\x20"[..], &[0xa5; 32]].concat(),
        )
    });
    capture.segment(conn, Broker, Flag::Reset, &[]);
    let summary = text(&[capture.file().path().to_str().unwrap(), "--show", "summary"]);
    assert!(summary.contains("1 connection, ended;"), "{summary}");
}

#[test]
fn a_few_frames_amid_other_data_on_another_port_blame_nobody() {
    for (port, is_blamed) in [(5672, true), (9000, false)] {
        let mut script = Script::joined(port);
        script
            .repeat(5, |it, tag| it.deliver("jobs", tag, "x"))
            .client(HEARTBEAT);
        script.capture.segments.drain(..6);
        script
            .broker(&[0x55; 300])
            .broker(HEARTBEAT)
            .client(HEARTBEAT)
            .tcp(Broker, Flag::Reset);
        assert_eq!(
            (
                script.records("connection").len(),
                !script.records("finding").is_empty()
            ),
            (1, is_blamed)
        );
    }
}
