//! Where a broker's rule differs from a plain reading of its protocol.

use serde_json::{Value, json};

use crate::support::amqp10::{self, ACCEPTED, DISPOSITION, PROPERTIES, REJECTED, VALUE};
use crate::support::amqp10::{composite, described, error, flag, map, message, null, string, uint};
use crate::support::amqp091::*;
use crate::support::wire::Flag::Reset;
use crate::support::wire::Side::{Broker, Client};
use crate::support::{of_type, openwire};

fn codes(script: &Script) -> Value {
    script.column("finding", "/code")
}

fn on_rabbitmq(version: &str) -> Script {
    Script::open_on(
        &[
            text_entry("product", "RabbitMQ"),
            text_entry("version", version),
        ]
        .concat(),
        "/",
    )
}

fn refuse<'a>(
    script: &'a mut Script,
    code: u16,
    text: &str,
    [class, id]: [u8; 2],
) -> &'a mut Script {
    script.broker(&method(
        1,
        20,
        40,
        &[&code.to_be_bytes(), &short(text), &[0, class, 0, id]],
    ))
}

#[test]
fn a_global_prefetch_is_shared_until_rabbitmq_4_3() {
    for (version, expected) in [("4.2.5", json!(["prefetch-stall"])), ("4.3.0", json!([]))] {
        let mut script = on_rabbitmq(version);
        script
            .qos(2, true)
            .consume("a")
            .consume("b")
            .deliver("a", 1, "x")
            .deliver("b", 2, "y")
            .idle(10.0)
            .ack(1)
            .ack(2);
        assert_eq!(codes(&script), expected, "{version}");
    }
}

#[test]
fn a_prefetch_for_each_consumer_lifts_the_shared_one() {
    let mut script = on_rabbitmq("3.13.7");
    script
        .qos(2, true)
        .qos(10, false)
        .consume("a")
        .repeat(5, |it, tag| it.deliver("a", tag, "x"))
        .idle(10.0);
    assert_eq!(
        (codes(&script), script.column("consumer", "/prefetch")),
        (json!([]), json!([10]))
    );
}

#[test]
fn a_get_fills_no_window() {
    let mut script = on_rabbitmq("3.13.7");
    script
        .qos(2, true)
        .consume("a")
        .client(&method(1, 60, 70, &[&[0, 0], &short("b"), &[0]]));
    let got = method(
        1,
        60,
        71,
        &[&1u64.to_be_bytes(), &[0, 0], &short("b"), &[0; 4]],
    );
    script
        .broker(&[got, content(1, Properties::default(), b"x")].concat())
        .deliver("a", 2, "y")
        .idle(10.0);
    assert_eq!(codes(&script), json!([]));
}

#[test]
fn acks_fill_the_window_until_their_commit() {
    let acked = || {
        let mut script = Script::open(60);
        script
            .qos(1, false)
            .call(90, 10, &[])
            .consume("a")
            .deliver("a", 1, "x")
            .ack(1);
        script
    };
    let mut script = acked();
    script.idle(10.0).close();
    assert_eq!(
        (codes(&script), script.records("settlement")),
        (json!(["prefetch-stall", "unacked"]), vec![])
    );
    assert!(
        script
            .records("finding")
            .iter()
            .all(|it| it["summary"].as_str().unwrap().contains("commit"))
    );

    let mut script = acked();
    script.call(90, 20, &[]).idle(10.0).close();
    assert_eq!(
        (codes(&script), script.column("settlement", "/outcome")),
        (json!([]), json!(["ack"]))
    );

    let summaries = acked()
        .idle(10.0)
        .call(90, 20, &[])
        .column("finding", "/summary");
    assert!(
        summaries[0]
            .as_str()
            .unwrap()
            .ends_with("its acks waited for a commit."),
        "{summaries}"
    );

    // Without the answer to its commit, nobody knows.
    assert_eq!(
        codes(acked().client(&method(1, 90, 20, &[])).tcp(Broker, Reset)),
        json!(["abrupt-disconnect"])
    );
}

#[test]
fn what_crosses_the_brokers_close_is_dropped() {
    let mut script = Script::open(60);
    script
        .confirms()
        .qos(5, false)
        .consume("a")
        .deliver("a", 1, "x")
        .publish("a", "first");
    refuse(&mut script, 404, "NOT_FOUND - no exchange 'e'", [60, 40])
        .publish("a", "crossing")
        .ack(1);
    script
        .client(&method(1, 20, 41, &[]))
        .open_channel(2)
        .consume_without_acks("a")
        .deliver("a", 1, "crossing");
    assert_eq!(
        codes(&script),
        json!(["channel-error", "unconfirmed", "unacked"])
    );
    assert_eq!(
        (
            script.column("finding", "/count"),
            script.records("settlement")
        ),
        (json!([1, 2, 1]), vec![])
    );
    assert_eq!(
        script.column("message", "/published_as"),
        json!([null, null, null, null])
    );
}

#[test]
fn a_loss_is_told_with_the_close_that_caused_it() {
    let mut script = Script::open(60);
    refuse(&mut script, 404, "NOT_FOUND - first", [50, 10]).client(&method(1, 20, 41, &[]));
    refuse(
        script.open_channel(1).confirms().publish("a", "x"),
        406,
        "PRECONDITION_FAILED - second",
        [60, 40],
    );
    let shown = crate::support::text(&[
        script.capture.file().path().to_str().unwrap(),
        "--show",
        "findings",
    ]);
    assert!(
        shown.find("Led to").unwrap() > shown.find("second").unwrap(),
        "{shown}"
    );
}

#[test]
fn each_reader_of_a_stream_gets_every_message_and_owes_nothing() {
    let offset = text_entry("x-stream-offset", "0");
    let from_stream = Properties {
        headers: Some(&offset),
        ..Properties::default()
    };
    // Without an offset, only the deliveries show that it is a stream, and not where they start.
    for (arguments, publishes) in [
        (
            text_entry("x-stream-offset", "first"),
            json!([null, null, 1, 2, 1, 2]),
        ),
        (Vec::new(), json!([null, null, null, null, null, null])),
    ] {
        let mut script = Script::open(60);
        script.publish("log", "same").publish("log", "same");
        let name = short("log");
        let consume = method(1, 60, 20, &[&[0, 0], &name, &name, &[0], &long(&arguments)]);
        for _ in 0..2 {
            script
                .reconnect()
                .qos(10, false)
                .client(&consume)
                .broker(&method(1, 60, 21, &[&name]))
                .repeat(2, |it, tag| {
                    it.deliver_with("log", tag, from_stream, "same")
                })
                .close();
        }
        assert_eq!(
            (codes(&script), script.column("message", "/published_as")),
            (json!([]), publishes)
        );
    }
}

#[test]
fn advice_follows_the_reply_text() {
    for (code, text, words) in [
        (
            406,
            "PRECONDITION_FAILED - message size 9 is larger than configured max size 8",
            "smaller messages",
        ),
        (
            406,
            "PRECONDITION_FAILED - inequivalent arg 'durable' for queue 'q'",
            "delete it first",
        ),
        (
            404,
            "NOT_FOUND - home node 'r@b' of durable queue 'q' in vhost '/' is down or inaccessible",
            "cluster",
        ),
        (
            404,
            "NOT_FOUND - no queue 'site is down' in vhost '/'",
            "Correct the name",
        ),
    ] {
        let findings = refuse(&mut Script::open(60), code, text, [60, 40]).records("finding");
        assert!(
            findings[0]["advice"].as_str().unwrap().contains(words),
            "{findings:#?}"
        );
    }
    let mut probe = Script::open(60);
    probe.client(&method(
        1,
        50,
        10,
        &[&[0, 0], &short("q"), &[1], &long(b"")],
    ));
    let findings = refuse(&mut probe, 404, "NOT_FOUND - no queue 'q'", [50, 10]).records("finding");
    assert!(
        findings[0]["cause"]
            .as_str()
            .unwrap()
            .starts_with("A passive declaration"),
        "{findings:#?}"
    );
}

#[test]
fn rabbitmq_takes_a_payload_of_frame_max() {
    for (size, expected) in [(131_072, json!([])), (131_073, json!(["frame-too-large"]))] {
        let frames = [
            publish_method(1, "q"),
            header(1, size as u64, Properties::default()),
            frame(3, 1, &vec![b'x'; size]),
        ];
        let mut script = on_rabbitmq("4.2.5");
        assert_eq!(codes(script.client(&frames.concat())), expected);
        assert!(
            !script
                .column("finding", "/cause")
                .to_string()
                .contains("headers")
        );
    }
}

#[test]
fn a_direct_reply_is_returned_although_it_is_delivered_up_to_rabbitmq_4_1() {
    let key = "amq.rabbitmq.reply-to.g1h2";
    let returned = method(
        1,
        60,
        50,
        &[&312u16.to_be_bytes(), &short("NO_ROUTE"), &[0], &short(key)],
    );
    let returned = [returned, content(1, Properties::default(), b"r")].concat();
    let mut script = on_rabbitmq("4.1.0");
    script
        .publish(key, "r")
        .broker(&returned)
        .deliver(key, 1, "r");
    assert_eq!(
        (codes(&script), script.column("message", "/published_as")),
        (json!([]), json!([null, 1, 1]))
    );
    let findings = on_rabbitmq("4.2.0")
        .publish(key, "r")
        .broker(&returned)
        .records("finding");
    assert!(
        findings[0]["cause"]
            .as_str()
            .unwrap()
            .contains("caller's channel"),
        "{findings:#?}"
    );
}

#[test]
fn a_long_consume_keeps_its_queue_and_its_prefetch() {
    let arguments = long(&text_entry("x-selector", &"a".repeat(5000)));
    let mut script = Script::open(60);
    script.qos(1, false).client(&method(
        1,
        60,
        20,
        &[&[0, 0], &short("jobs"), &[0, 0], &arguments],
    ));
    script
        .broker(&method(1, 60, 21, &[&short("jobs")]))
        .deliver("jobs", 1, "x")
        .idle(10.0);
    assert_eq!(
        (codes(&script), script.column("consumer", "/queue")),
        (json!(["prefetch-stall"]), json!(["jobs"]))
    );
}

fn delivered() -> amqp10::Talk {
    let mut talk = amqp10::Talk::begun();
    talk.consumer(0, "jobs")
        .flow(Client, 0, 0, 5)
        .transfer(Broker, 0, 0, &message("m", b""));
    talk
}

#[test]
fn an_unsettled_accept_counts_unless_the_broker_refuses_it() {
    let proposed = || {
        let mut talk = delivered();
        talk.say(
            Client,
            DISPOSITION,
            &[
                flag(true),
                uint(0),
                null(),
                flag(false),
                composite(ACCEPTED, &[]),
            ],
        );
        talk
    };
    let answered = |state| {
        let mut talk = proposed();
        talk.say(
            Broker,
            DISPOSITION,
            &[flag(false), uint(0), null(), flag(true), state],
        )
        .close();
        talk
    };
    for talk in [proposed(), answered(composite(ACCEPTED, &[]))] {
        assert_eq!(
            (
                talk.findings(),
                talk.select("settlement", &["/outcome", "/from"])
            ),
            (vec![], json!([["ack", "client"]]))
        );
        assert_eq!(talk.select("connection", &["/acked"]), json!([1]));
    }
    let mut failed = proposed();
    failed.say(Broker, amqp10::END, &[error("amqp:internal-error", "")]);
    assert_eq!(failed.select("settlement", &["/outcome"]), json!([]));
    let talk = answered(composite(
        REJECTED,
        &[error("com.microsoft:message-lock-lost", "")],
    ));
    assert_eq!(
        (talk.findings(), talk.select("settlement", &["/outcome"])),
        (vec!["settlement-refused".into()], json!([]))
    );
}

#[test]
fn a_delivery_can_end_without_an_outcome() {
    assert_eq!(delivered().close().findings(), ["unacked"]);
    assert_eq!(
        delivered().dispose(Client, 0, 0, null()).close().findings(),
        [""; 0]
    );
    let mut crossing = delivered();
    crossing
        .detach(Client, 0, null())
        .transfer(Broker, 0, 1, &message("n", b""))
        .detach(Broker, 0, null());
    assert_eq!(crossing.close().findings(), [""; 0]);
    let mut publisher = amqp10::Talk::begun();
    publisher
        .publisher(0, "jobs")
        .transfer(Client, 0, 0, &message("m", b""));
    assert_eq!(
        publisher
            .say(
                Client,
                DISPOSITION,
                &[flag(false), uint(0), null(), flag(true)]
            )
            .close()
            .findings(),
        [""; 0]
    );
}

#[test]
fn a_link_that_times_out_was_idle_and_missed_no_heartbeat() {
    let mut talk = amqp10::Talk::begun();
    let timeout = error("amqp:link:detach-forced", "Idle timeout: 00:10:00.");
    talk.publisher(0, "jobs").detach(Broker, 0, timeout);
    let causes = talk.select("finding", &["/cause"]);
    assert!(
        causes[0].as_str().unwrap().starts_with("It was idle"),
        "{causes}"
    );
}

#[test]
fn a_drop_that_may_be_for_heartbeats_cites_the_silence() {
    let mut script = Script::joined(5672);
    script
        .publish("jobs", "x")
        .wait(9.0)
        .broker(HEARTBEAT)
        .tcp(Broker, Reset);
    let evidence = script.column("finding", "/evidence/0/what");
    assert_eq!(
        evidence,
        json!(["the client sends nothing for 9.00 s from here"])
    );
}

#[test]
fn a_consumer_that_takes_its_credit_back_is_paused() {
    assert_eq!(
        delivered()
            .settle(Client, 0, ACCEPTED)
            .flow(Client, 0, 1, 0)
            .wait(20.0)
            .close()
            .findings(),
        [""; 0]
    );
}

/// Each request is a verb, a path, a body, and the status of its response.
fn managed(requests: &[(&str, &str, Vec<u8>, &str)]) -> amqp10::Talk {
    let mut talk = amqp10::Talk::begun();
    talk.publisher(0, "/management").consumer(1, "/management");
    for (id, (verb, path, body, status)) in (0..).zip(requests) {
        let request = composite(
            PROPERTIES,
            &[uint(id), null(), string(path), string(verb), string("$me")],
        );
        let response = composite(
            PROPERTIES,
            &[null(), null(), null(), string(status), null(), uint(id)],
        );
        talk.flow(Client, 1, id, 1).transfer_with(
            Client,
            0,
            id,
            &[flag(true)],
            &[request, described(VALUE, body.clone())].concat(),
        );
        talk.transfer_with(
            Broker,
            1,
            id,
            &[flag(true)],
            &[response, described(VALUE, null())].concat(),
        );
    }
    talk.wait(20.0).close();
    talk
}

#[test]
fn management_requests_are_declarations_and_no_traffic() {
    let binding = |key| {
        map(&[
            ("source", string("orders")),
            ("binding_key", string(key)),
            ("destination_queue", string("a/b")),
        ])
    };
    let talk = managed(&[
        ("GET", "/queues/a%2Fb", null(), "404"),
        (
            "PUT",
            "/queues/a%2Fb",
            map(&[("durable", flag(true))]),
            "201",
        ),
        (
            "PUT",
            "/exchanges/orders",
            map(&[("type", string("topic"))]),
            "204",
        ),
        ("POST", "/bindings", binding("eu"), "204"),
        ("POST", "/bindings", binding("us"), "204"),
        (
            "DELETE",
            "/bindings/src=orders;dstq=a%2Fb;key=us;args=",
            null(),
            "204",
        ),
    ]);
    assert_eq!(
        (
            talk.findings(),
            talk.select("message", &["/id"]),
            talk.select("rpc", &["/request"])
        ),
        (vec![], json!([]), json!([]))
    );
    assert_eq!(
        talk.select("queue", &["/queue", "/durable"]),
        json!([["a/b", true]])
    );
    assert_eq!(
        talk.select("exchange", &["/exchange", "/exchange_type"]),
        json!([["orders", "topic"]])
    );
    assert_eq!(
        talk.select("binding", &["/routing_key", "/deleted"]),
        json!([["eu", null], ["us", true]])
    );
    let records = talk.capture.records();
    let response = of_type(&records, "command")
        .into_iter()
        .find(|it| it["args"]["response"].is_object())
        .unwrap();
    assert!(
        response["args"]["response"]["subject"] == "404" && response["latency_ms"].is_number(),
        "{response}"
    );

    let refused = managed(&[("PUT", "/queues/jobs", map(&[]), "409")]);
    assert_eq!(
        (refused.findings(), refused.select("queue", &["/queue"])),
        (vec!["channel-error".into()], json!([]))
    );
}

#[test]
fn a_refused_token_is_a_failed_login() {
    for (status, expected) in [(202, &[][..]), (401, &["auth-failed"])] {
        let request = [
            composite(PROPERTIES, &[string("1")]),
            described(0x74, map(&[("operation", string("put-token"))])),
        ];
        let quoting = composite(
            PROPERTIES,
            &[null(), null(), null(), null(), null(), string("1")],
        );
        let mut talk = amqp10::Talk::begun();
        talk.publisher(0, "$cbs")
            .consumer(1, "$cbs")
            .transfer(Client, 0, 0, &request.concat());
        talk.transfer(
            Broker,
            1,
            0,
            &[
                quoting,
                described(0x74, map(&[("status-code", uint(status))])),
            ]
            .concat(),
        );
        assert_eq!(talk.close().findings(), expected);
    }
}

fn dispatched() -> openwire::Talk {
    let mut talk = openwire::Talk::logged_in(openwire::DEFAULT);
    talk.subscribe(1, &openwire::queue("jobs"), 10, false);
    talk.dispatch(1, &openwire::text_message(1, "m"));
    talk
}

fn column(talk: &openwire::Talk, record_type: &str, key: &str) -> Value {
    of_type(&talk.capture.records(), record_type)
        .iter()
        .map(|record| record[key].clone())
        .collect()
}

#[test]
fn an_openwire_commit_counts_when_the_broker_has_taken_it() {
    let committing = || {
        let (mut talk, id) = (dispatched(), openwire::Id::Transaction(1));
        talk.ack(1, 2, [1, 1], &id);
        talk.client(7, true, |it| {
            it.cached(&openwire::Id::Connection).cached(&id).raw(&[2])
        });
        talk
    };
    let (mut taken, mut refused) = (committing(), committing());
    taken.respond();
    refused.refuse("javax.jms.TransactionRolledBackException", "rolled back");
    assert_eq!(
        [&taken, &refused].map(|talk| column(talk, "consumer", "acked")),
        [json!([1]), json!([0])]
    );
    assert_eq!(
        column(&refused, "finding", "code"),
        json!(["channel-error"])
    );
}

#[test]
fn a_dispatch_that_crosses_its_consumers_removal_is_owed_no_ack() {
    let mut talk = dispatched();
    talk.remove(&openwire::Id::Consumer(1));
    talk.dispatch(1, &openwire::text_message(2, "m"));
    talk.capture.wait(40.0);
    talk.close();
    assert_eq!(column(&talk, "finding", "code"), json!([]));
}

#[test]
fn a_second_protocol_header_is_named() {
    let mut script = Script::open(60);
    script.client(b"AMQP\0\0\x09\x01");
    let mut talk = amqp10::Talk::begun();
    talk.send(Client, amqp10::HEADER);
    for records in [script.capture.records(), talk.capture.records()] {
        let findings = of_type(&records, "finding");
        let malformed = findings
            .iter()
            .find(|it| it["code"] == "malformed")
            .unwrap();
        assert!(
            malformed["summary"]
                .to_string()
                .contains("second protocol header")
        );
    }
}

#[test]
fn content_after_two_publishes_is_kept_only_if_they_are_the_same() {
    for (first_key, expected) in [("logs", json!(["logs"])), ("other", json!([]))] {
        let mut script = Script::open(60);
        script
            .client(&publish_method(1, first_key))
            .publish("logs", "x");
        assert_eq!(script.column("message", "/envelope/routing_key"), expected);
        assert_eq!(codes(&script), json!(["interleaved-frames"]));
    }
}

#[test]
fn the_brokers_part_of_a_login_is_masked() {
    let signature = b"v=server-signature";
    let mut script = Script::greeted();
    script.broker(&method(0, 10, 20, &[&long(signature)]));
    let mut talk = amqp10::Talk::connect();
    talk.send(Client, amqp10::SASL_HEADER)
        .send(Broker, amqp10::SASL_HEADER)
        .send(Broker, &amqp10::sasl(0x42, &[amqp10::binary(signature)]))
        .send(
            Broker,
            &amqp10::sasl(0x44, &[vec![0x50, 0], amqp10::binary(signature)]),
        );

    assert_eq!(script.column("command", "/args/challenge")[2], "********");
    assert_eq!(
        talk.select("command", &["/args/challenge", "/args/additional_data"]),
        json!([["********", null], [null, "********"]])
    );
    for capture in [&script.capture, &talk.capture] {
        let (input, saved) = (capture.file(), tempfile::tempdir().unwrap());
        let path = saved.path().join("saved.pcapng");
        crate::support::text(&[input.path().to_str().unwrap(), "-w", path.to_str().unwrap()]);
        let bytes = std::fs::read(path).unwrap();
        assert!(!bytes.windows(signature.len()).any(|part| part == signature));
    }
}
