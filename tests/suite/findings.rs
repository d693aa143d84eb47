//! Each finding where it must fire, and beside it a look-alike where it must not.

use crate::support::amqp091::*;
use crate::support::wire::Flag::{Ack, Fin, Reset};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::{Capture, file};
use serde_json::{Value, json};

/// Asserts that these are all the findings, and gives the first.
#[track_caller]
pub fn finds(script: &Script, codes: &[&str]) -> Value {
    let findings = script.records("finding");
    assert_eq!(
        findings
            .iter()
            .map(|finding| finding["code"].as_str().unwrap())
            .collect::<Vec<_>>(),
        codes,
        "{findings:#?}"
    );
    findings.into_iter().next().unwrap_or_default()
}

#[track_caller]
pub fn says(finding: &Value, key: &str, words: &str) {
    assert!(
        finding[key].as_str().unwrap().contains(words),
        "{finding:#}"
    );
}

fn open() -> Script {
    Script::open(600)
}

pub fn closing(code: u16, text: &str, culprit: [u8; 2]) -> Vec<u8> {
    [
        &code.to_be_bytes(),
        &short(text)[..],
        &[0, culprit[0], 0, culprit[1]],
    ]
    .concat()
}

#[test]
fn a_stalled_client_that_is_then_reset_is_one_story() {
    let mut script = Script::open(3);
    script
        .qos(1, false)
        .consume("q")
        .deliver("q", 1, "slow")
        .repeat(4, |it, _| it.wait(2.0).broker(HEARTBEAT))
        .tcp(Broker, Reset);
    let finding = finds(&script, &["heartbeat-missed"]);
    says(
        &finding,
        "summary",
        "The client sent nothing for 8.00 s (timeout 3 s), then the broker reset",
    );
    says(&finding, "cause", "handler for tag 1");
    assert_eq!(script.column("heartbeat_gap", "/tcp_alive"), json!([true]));
}

#[test]
fn a_silence_is_a_gap_above_one_and_a_half_timeouts_and_a_finding_from_two() {
    for (seconds, gaps, codes) in [
        (4.4, 0, &[][..]),
        (5.9, 2, &[]),
        (6.1, 2, &["heartbeat-missed"; 2]),
    ] {
        let mut script = Script::open(3);
        finds(script.idle(seconds), codes);
        assert_eq!(script.records("heartbeat_gap").len(), gaps);
    }
}

#[test]
fn a_side_that_retransmits_is_not_the_silent_one() {
    let mut script = Script::open(2);
    script.capture.segment(script.conn, Client, Ack, HEARTBEAT);
    let unanswered = script.capture.segments.len() - 1;
    for seconds in [0.2, 0.4, 1.6, 6.4] {
        script.wait(seconds).capture.repeat(unanswered);
    }
    let finding = finds(&script, &["heartbeat-missed"]);
    assert_eq!(finding["from"], "server");
    says(&finding, "cause", "retransmitted 4 times");
}

#[test]
fn heartbeats_that_the_capture_lost_or_never_saw_are_no_silence() {
    let mut lossy = Script::open(2);
    finds(
        lossy
            .repeat(6, |it, _| {
                it.wait(1.0)
                    .broker(HEARTBEAT)
                    .unseen(|it| it.client(HEARTBEAT))
            })
            .idle(1.0),
        &["capture-gap"],
    );
    finds(
        Script::open(2)
            .repeat(9, |it, _| it.idle(1.0))
            .only_from(Client),
        &[],
    );
}

#[test]
fn a_late_start_is_judged_only_against_a_given_timeout() {
    let mut script = Script::joined(5672);
    finds(
        script
            .idle(1.0)
            .repeat(3, |it, _| it.wait(4.0).broker(HEARTBEAT)),
        &[],
    );
    let capture = script.capture.file();
    let findings = crate::support::json(&[
        capture.path().to_str().unwrap(),
        "--heartbeat",
        "5",
        "--show",
        "findings",
    ]);
    assert_eq!(findings.len(), 1);
    says(
        &findings[0],
        "summary",
        "The client sent nothing for 12.0 s (timeout 5 s, as given by --heartbeat)",
    );
}

#[test]
fn heartbeat_disabled() {
    finds(Script::open(0).idle(900.0), &["heartbeat-disabled"]);
    finds(&Script::open(60), &[]);
}

#[test]
fn auth_failed() {
    let refused = method(
        0,
        10,
        50,
        &[&closing(403, "ACCESS_REFUSED - Login was refused", [0, 0])],
    );
    says(
        &finds(
            Script::greeted().broker(&refused).tcp(Broker, Fin),
            &["auth-failed"],
        ),
        "summary",
        "user \"app\"",
    );
    finds(
        Script::greeted().wait(3.0).tcp(Broker, Reset),
        &["auth-failed"],
    );
    finds(Script::greeted().tcp(Client, Fin), &["abrupt-disconnect"]);
    finds(open().broker(&refused), &["connection-error"]);
}

#[test]
fn connection_error() {
    let forced = method(
        0,
        10,
        50,
        &[&closing(320, "CONNECTION_FORCED - shutdown", [0, 0])],
    );
    says(
        &finds(
            open().broker(&forced).tcp(Broker, Reset),
            &["connection-error"],
        ),
        "summary",
        "320 CONNECTION_FORCED - shutdown",
    );
    finds(open().close(), &[]);
}

#[test]
fn channel_error_names_its_command_and_counts_repeats() {
    let mut script = open();
    script.repeat(3, |it, _| {
        it.client(&method(1, 50, 30, &[&[0, 0], &short("gone"), &[0]]));
        it.broker(&method(
            1,
            20,
            40,
            &[&closing(404, "NOT_FOUND - no queue 'gone'", [50, 30])],
        ));
        it.client(&method(1, 20, 41, &[])).open_channel(1)
    });
    let finding = finds(&script, &["channel-error"]);
    says(
        &finding,
        "summary",
        "closed channel 1 because of queue.purge",
    );
    assert_eq!(finding["count"], 3);
    finds(open().close_channel(), &[]);
}

#[test]
fn abrupt_disconnect() {
    says(
        &finds(open().wait(2.0).tcp(Client, Fin), &["abrupt-disconnect"]),
        "summary",
        "The client closed",
    );
    let idle = finds(
        open().wait(350.0).publish("q", "x").tcp(Broker, Reset),
        &["abrupt-disconnect"],
    );
    says(&idle, "summary", "after 350 s of idleness");
    finds(open().close().tcp(Broker, Reset), &[]);
    finds(
        open().unseen(Script::close).tcp(Client, Ack),
        &["capture-gap"],
    );
    finds(open().tcp(Client, Fin).only_from(Client), &[]);
}

#[test]
fn connection_blocked_excuses_the_silent_client() {
    let mut script = Script::open(2);
    script
        .broker(&method(0, 10, 60, &[&short("low on disk")]))
        .repeat(7, |it, _| it.wait(1.0).broker(HEARTBEAT));
    let finding = finds(
        script.broker(&method(0, 10, 61, &[])).idle(1.0),
        &["connection-blocked"],
    );
    says(&finding, "summary", "for 7.00 s: low on disk");
    // In 0-8, the same numbers are connection.close.
    finds(
        Script::joined(5672)
            .idle(3.0)
            .client(&method(0, 10, 60, &[&closing(200, "bye", [0, 0])]))
            .broker(&method(0, 10, 61, &[])),
        &[],
    );
}

#[test]
fn a_block_that_ends_in_the_same_packet_is_not_called_unfinished() {
    let block = method(0, 10, 60, &[&short("low on disk")]);
    let unblock = method(0, 10, 61, &[]);
    let finding = finds(
        open().broker(&[block, unblock].concat()),
        &["connection-blocked"],
    );
    says(&finding, "summary", "for 0 s: low on disk");
}

#[test]
fn zero_window_counts_from_one_second() {
    for (seconds, codes) in [(1.1, &["zero-window"][..]), (0.9, &[])] {
        let mut script = open();
        script.capture.segment(script.conn, Broker, Ack, &[]).window = 0;
        finds(script.wait(seconds).tcp(Broker, Ack), codes);
    }
}

#[test]
fn unroutable_and_publish_nacked() {
    let returned = [
        method(
            1,
            60,
            50,
            &[&[1, 56], &short("NO_ROUTE"), &[0], &short("q")],
        ),
        content(1, Properties::default(), b"x"),
    ];
    says(
        &finds(
            open()
                .confirms()
                .publish("q", "x")
                .broker(&returned.concat())
                .confirm(1),
            &["unroutable"],
        ),
        "summary",
        "312 NO_ROUTE",
    );
    let nack = method(1, 60, 120, &[&2u64.to_be_bytes(), &[1]]);
    assert_eq!(
        finds(
            open()
                .confirms()
                .publish("q", "x")
                .publish("q", "y")
                .broker(&nack),
            &["publish-nacked"]
        )["count"],
        2
    );
    finds(
        open()
            .consume("q")
            .deliver("q", 1, "x")
            .deliver("q", 2, "y")
            .client(&nack),
        &[],
    );
}

#[test]
fn consumer_cancelled() {
    finds(
        open()
            .consume("q")
            .broker(&method(1, 60, 30, &[&short("q"), &[1]])),
        &["consumer-cancelled"],
    );
    finds(
        open()
            .consume("q")
            .client(&method(1, 60, 30, &[&short("q"), &[0]]))
            .broker(&method(1, 60, 31, &[&short("q")])),
        &[],
    );
}

#[test]
fn unconfirmed() {
    finds(
        open().confirms().publish("q", "x").close(),
        &["unconfirmed"],
    );
    finds(
        open().confirms().publish("q", "x").idle(31.0),
        &["unconfirmed"],
    );
    finds(open().confirms().publish("q", "x").idle(4.0), &[]);
    finds(open().publish("q", "x").close(), &[]);
    finds(
        open()
            .confirms()
            .publish("q", "x")
            .unseen(|it| it.confirm(1))
            .close(),
        &["capture-gap"],
    );
    finds(
        open()
            .confirms()
            .publish("q", "x")
            .confirm(1)
            .close()
            .only_from(Client),
        &[],
    );
    // The confirm crosses the close.
    let close = method(1, 20, 40, &[&closing(200, "OK", [0, 0])]);
    finds(
        open()
            .confirms()
            .publish("q", "x")
            .client(&close)
            .confirm(1)
            .broker(&method(1, 20, 41, &[]))
            .close(),
        &[],
    );
}

#[test]
fn unacked() {
    finds(
        open().consume("q").deliver("q", 1, "x").close_channel(),
        &["unacked"],
    );
    finds(
        open().consume("q").deliver("q", 1, "x").idle(31.0).ack(1),
        &["unacked"],
    );
    let killed = open()
        .consume("q")
        .deliver("q", 1, "x")
        .tcp(Client, Reset)
        .column("finding", "/caused_by");
    assert_eq!(killed, json!([null, "abrupt-disconnect"]));
    finds(open().consume("q").deliver("q", 1, "x").idle(4.0), &[]);
    finds(
        open()
            .consume_without_acks("q")
            .deliver("q", 1, "x")
            .idle(60.0)
            .close(),
        &[],
    );
    finds(
        Script::joined(5672).deliver("q", 9, "x").idle(60.0).close(),
        &[],
    );
    finds(
        open()
            .consume("q")
            .deliver("q", 1, "x")
            .unseen(|it| it.ack(1))
            .close(),
        &["capture-gap"],
    );
    finds(
        open()
            .consume("q")
            .deliver("q", 1, "x")
            .call(60, 110, &[&[1]])
            .redeliver("q", 2, "x")
            .ack(2)
            .close(),
        &[],
    );
}

#[test]
fn unknown_delivery_tag() {
    let twice = finds(
        open()
            .consume("q")
            .deliver("q", 1, "x")
            .deliver("q", 2, "y")
            .client(&ack(1, 2, true))
            .ack(1),
        &["unknown-delivery-tag"],
    );
    says(
        &twice,
        "summary",
        &format!("already settled in packet {}", twice["packets"][0]),
    );
    let elsewhere = finds(
        open()
            .consume("q")
            .deliver("q", 1, "x")
            .open_channel(2)
            .ack(1),
        &["unknown-delivery-tag"],
    );
    says(&elsewhere, "summary", "belongs to channel 1");
    says(
        &finds(
            open().consume_without_acks("q").deliver("q", 1, "x").ack(1),
            &["unknown-delivery-tag"],
        ),
        "summary",
        "no-ack",
    );

    finds(Script::joined(5672).deliver("q", 9, "x").ack(8), &[]);
    finds(
        open()
            .consume("q")
            .unseen(|it| it.deliver("q", 1, "x"))
            .ack(1),
        &["capture-gap"],
    );
    finds(
        open()
            .consume("q")
            .deliver("q", 1, "x")
            .ack(1)
            .only_from(Client),
        &[],
    );
    finds(open().consume("q").client(&ack(1, 0, true)), &[]);
    finds(
        open().repeat(2, |it, _| {
            it.consume("q")
                .deliver("q", 1, "x")
                .ack(1)
                .close_channel()
                .open_channel(1)
        }),
        &[],
    );
}

#[test]
fn a_rolled_back_ack_can_be_repeated_and_settles_once() {
    let mut script = open();
    finds(
        script
            .call(90, 10, &[])
            .consume("q")
            .deliver("q", 1, "x")
            .ack(1)
            .call(90, 30, &[])
            .ack(1)
            .call(90, 20, &[])
            .close(),
        &[],
    );
    assert_eq!(script.column("settlement", "/outcome"), json!(["ack"]));
}

#[test]
fn a_tag_that_is_delivered_again_fills_one_place_of_the_prefetch() {
    for global in [false, true] {
        let mut script = open();
        script
            .qos(2, global)
            .consume("q")
            .deliver("q", 1, "x")
            .deliver("q", 1, "x")
            .ack(1);
        script.deliver("q", 2, "y").idle(6.0).ack(2);
        finds(&script, &[]);
    }
}

#[test]
fn prefetch_stall() {
    let holding = |prefetch, global, seconds| {
        let mut script = open();
        script
            .qos(prefetch, global)
            .consume("q")
            .deliver("q", 1, "x")
            .deliver("q", 2, "y")
            .idle(seconds)
            .ack(1)
            .ack(2);
        script
    };
    says(
        &finds(&holding(2, false, 6.0), &["prefetch-stall"]),
        "summary",
        "for 6.00 s: its prefetch of 2 was full",
    );
    finds(&holding(2, true, 6.0), &["prefetch-stall"]);
    finds(&holding(2, false, 4.0), &[]);
    finds(&holding(3, false, 6.0), &[]);
    // The limit binds only the consumers that start after it.
    finds(
        open()
            .consume("q")
            .qos(1, false)
            .deliver("q", 1, "x")
            .idle(6.0),
        &[],
    );
    finds(
        open()
            .qos(1, false)
            .consume("q")
            .deliver("q", 1, "x")
            .unseen(|it| it.ack(1))
            .idle(6.0),
        &["capture-gap"],
    );
}

#[test]
fn unlimited_prefetch() {
    let flood = |script: &mut Script, count| {
        script
            .repeat(count, |it, tag| it.deliver("q", tag, "x"))
            .column("finding", "/code")
    };
    assert_eq!(
        flood(open().consume("q"), 100),
        json!(["unlimited-prefetch"])
    );
    assert_eq!(flood(open().consume("q"), 99), json!([]));
    assert_eq!(flood(open().qos(500, false).consume("q"), 100), json!([]));
    assert_eq!(flood(open().qos(500, true).consume("q"), 100), json!([]));
    assert_eq!(flood(open().consume_without_acks("q"), 100), json!([]));
    assert_eq!(flood(Script::joined(5672).consume("q"), 100), json!([]));
    assert_eq!(
        flood(open().unseen(|it| it.qos(500, false)).consume("q"), 100),
        json!(["capture-gap"])
    );
}

#[test]
fn redelivery_loop() {
    let looping = |times: u64| {
        let mut script = open();
        script
            .consume("q")
            .deliver("q", 1, "x")
            .repeat(times - 1, |it, tag| {
                it.requeue(tag).redeliver("q", tag + 1, "x")
            });
        script
    };
    finds(&looping(5), &["redelivery-loop"]);
    finds(&looping(4), &[]);
    // Ten equal messages, each delivered twice.
    let mut twins = open();
    twins
        .consume("q")
        .repeat(10, |it, tag| it.deliver("q", tag, "x"))
        .repeat(10, Script::requeue);
    finds(
        twins.repeat(10, |it, tag| it.redeliver("q", 10 + tag, "x")),
        &[],
    );
}

#[test]
fn dead_lettered() {
    let death = [
        &short("queue")[..],
        b"S",
        &long(b"work"),
        &short("reason"),
        b"S",
        &long(b"expired"),
    ]
    .concat();
    let headers = [
        &short("x-death")[..],
        b"A",
        &long(&[b"F", &long(&death)[..]].concat()),
    ]
    .concat();
    let properties = Properties {
        headers: Some(&headers),
        ..Properties::default()
    };
    let finding = finds(
        open()
            .consume("dead")
            .deliver_with("dead", 1, properties, "x"),
        &["dead-lettered"],
    );
    says(&finding, "summary", "from \"work\", with reason expired");
    finds(open().publish_with("work", properties, b"x"), &[]);
}

#[test]
fn rpc_unanswered() {
    let calls = |answered: u64, seconds| {
        let mut script = open();
        script
            .consume_without_acks("replies")
            .repeat(2, |it, number| {
                let id = number.to_string();
                let reply = Properties {
                    correlation_id: Some(&id),
                    ..Properties::default()
                };
                it.publish_with(
                    "q",
                    Properties {
                        reply_to: Some("replies"),
                        ..reply
                    },
                    b"?",
                );
                if number <= answered {
                    it.deliver_with("replies", number, reply, "!")
                } else {
                    it
                }
            });
        script.idle(seconds);
        script
    };
    says(
        &finds(&calls(1, 6.0), &["rpc-unanswered"]),
        "summary",
        "Call \"2\"",
    );
    finds(&calls(2, 6.0), &[]);
    finds(&calls(1, 4.0), &[]);
    finds(&calls(0, 6.0), &[]);
}

#[test]
fn polling() {
    let polls = |times| {
        let mut script = open();
        script.repeat(times, |it, _| {
            it.client(&method(1, 60, 70, &[&[0, 0], &short("q"), &[0]]))
                .broker(&method(1, 60, 72, &[&[0]]))
        });
        script
    };
    finds(&polls(50), &["polling"]);
    finds(&polls(49), &[]);
}

#[test]
fn connection_churn() {
    let churn = |count, lasting, apart| {
        let mut script = open();
        script
            .repeat(count, |it, _| {
                it.reconnect().wait(lasting).close().wait(apart)
            })
            .column("finding", "/code")
    };
    assert_eq!(churn(20, 0.1, 1.0), json!(["connection-churn"]));
    assert_eq!(churn(19, 0.1, 1.0), json!([]));
    assert_eq!(churn(30, 0.1, 4.0), json!([]));
}

#[test]
fn channel_churn() {
    let churn = |count, apart| {
        open()
            .repeat(count, |it, _| {
                it.open_channel(2).close_channel().wait(apart)
            })
            .column("finding", "/code")
    };
    assert_eq!(churn(50, 0.1), json!(["channel-churn"]));
    assert_eq!(churn(49, 0.1), json!([]));
    assert_eq!(churn(60, 2.0), json!([]));
}

#[test]
fn channel_leak() {
    finds(
        open().repeat(99, |it, number| it.open_channel(1 + number as u16)),
        &["channel-leak"],
    );
    finds(
        open().repeat(98, |it, number| it.open_channel(1 + number as u16)),
        &[],
    );
    finds(
        open().repeat(120, |it, number| {
            it.open_channel(1 + number as u16).consume("q")
        }),
        &[],
    );
}

#[test]
fn interleaved_frames_are_a_fault_only_within_one_channel() {
    let (first, second) = (
        content(1, Properties::default(), b"one"),
        content(2, Properties::default(), b"two"),
    );
    let mut shared = open();
    finds(
        shared.client(
            &[
                publish_method(1, "a"),
                publish_method(1, "b"),
                first.clone(),
                first.clone(),
            ]
            .concat(),
        ),
        &["interleaved-frames"],
    );
    assert_eq!(shared.column("message", "/body/text"), json!([]));

    let mut apart = open();
    finds(
        apart.open_channel(2).client(
            &[
                publish_method(1, "a"),
                publish_method(2, "b"),
                second,
                first,
            ]
            .concat(),
        ),
        &[],
    );
    assert_eq!(
        apart.column("message", "/envelope/routing_key"),
        json!(["b", "a"])
    );
}

#[test]
fn frame_too_large_is_still_decoded() {
    for (size, codes) in [(131_065, &["frame-too-large"][..]), (131_064, &[])] {
        let mut script = open();
        script.client(
            &[
                publish_method(1, "q"),
                header(1, size, Properties::default()),
                frame(3, 1, &vec![b'x'; size as usize]),
            ]
            .concat(),
        );
        finds(&script, codes);
        assert_eq!(script.column("message", "/body/size"), json!([size]));
    }
}

#[test]
fn malformed_is_the_senders_fault_and_capture_gap_the_captures() {
    let mut bad_end = publish(1, "q", Properties::default(), b"one");
    *bad_end.last_mut().unwrap() = 0;
    says(
        &finds(open().client(&bad_end).publish("q", "two"), &["malformed"]),
        "summary",
        "0xCE",
    );
    let (start, end) = bad_end.split_at(20);
    let gap = finds(
        open()
            .unseen(|it| it.client(start))
            .client(end)
            .publish("q", "two"),
        &["capture-gap"],
    );
    says(&gap, "summary", "lacks 20 bytes");
}

#[test]
fn protocol_mismatch() {
    let exchange = |port, request: &[u8], answer: &[u8]| {
        let mut capture = Capture::default();
        let mut script = Script {
            conn: capture.connect(port),
            capture,
            channel: 0,
        };
        script.client(request).broker(answer).tcp(Broker, Fin);
        script
    };
    let http = b"GET / HTTP/1.1\r\n\r\n";
    says(
        &finds(
            &exchange(5672, http, b"AMQP\0\0\x09\x01"),
            &["protocol-mismatch"],
        ),
        "summary",
        "sent HTTP",
    );
    says(
        &finds(
            &exchange(5672, b"AMQP\x01\x01\x08\0", b"AMQP\0\0\x09\x01"),
            &["protocol-mismatch"],
        ),
        "summary",
        "AMQP 0-8",
    );
    says(
        &finds(
            &exchange(5671, b"AMQP\0\0\x09\x01", b"\x15\x03\x03\0\x02\x02\x0a"),
            &["protocol-mismatch"],
        ),
        "cause",
        "expects TLS",
    );
    finds(&exchange(5672, http, b"HTTP/1.1 200 OK\r\n\r\n"), &[]);
    finds(
        &exchange(5672, b"AMQP\x01\x01\0\x0a", b"AMQP\x01\x01\0\x0a"),
        &[],
    );
}

#[test]
fn fail_on_compares_severities() {
    let status = |capture: &str, severity| {
        crate::support::amqp_inspect()
            .args([capture, "--fail-on", severity])
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!(status("captures/hello.pcap", "warning"), Some(0));
    assert_eq!(status("captures/unroutable.pcap", "warning"), Some(1));
    assert_eq!(status("captures/unroutable.pcap", "error"), Some(0));
    assert_eq!(status("captures/double-ack.pcap", "error"), Some(1));
}

#[test]
fn a_pipe_announces_a_finding_before_it_concludes_it() {
    let mut script = open();
    script
        .qos(1, false)
        .consume("q")
        .deliver("q", 1, "x")
        .repeat(8, |it, _| it.idle(1.0))
        .ack(1)
        .close();
    let capture = file(&script.capture.pcap());
    let output = crate::support::amqp_inspect()
        .args(["-", "--json", "--show", "findings"])
        .pipe_stdin(&capture)
        .unwrap()
        .output()
        .unwrap();
    let [announced, concluded] =
        &crate::support::parse(&String::from_utf8_lossy(&output.stdout))[..]
    else {
        panic!("{output:?}")
    };
    assert_eq!(
        (&announced["code"], &announced["ongoing"]),
        (&json!("prefetch-stall"), &json!(true))
    );
    assert_eq!(*concluded, script.records("finding")[0]);
}

#[test]
fn the_list_of_commands_alone_still_fails_on_a_finding_that_matches_messages() {
    let args = ["captures/poison-loop.pcap", "--show", "commands"];
    let run = |extra: &[&str]| {
        crate::support::amqp_inspect()
            .args(args)
            .args(extra)
            .output()
            .unwrap()
    };
    let (plain, gated) = (run(&[]), run(&["--fail-on", "warning"]));
    assert_eq!(plain.stdout, gated.stdout);
    assert!(String::from_utf8_lossy(&gated.stderr).contains("redelivery-loop"));
}
