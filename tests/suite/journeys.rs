//! Matching deliveries with publishes, settlements with messages, and replies with calls.

use crate::support::amqp091::*;
use crate::support::wire::Side::Client;
use serde_json::json;

fn with_id(id: &str) -> Properties<'_> {
    Properties {
        message_id: Some(id),
        ..Properties::default()
    }
}

#[test]
fn an_id_matches_where_the_content_differs_and_content_where_there_is_no_id() {
    let mut script = Script::open(60);
    script
        .publish_with("q", with_id("a"), b"one")
        .publish("q", "two")
        .reconnect()
        .consume("q");
    script
        .deliver("q", 1, "two")
        .deliver_with("q", 2, with_id("a"), "converted")
        .deliver("q", 3, "from before the capture");
    assert_eq!(
        script.column("message", "/published_as"),
        json!([null, null, 2, 1, null])
    );
    assert_eq!(
        script.column("message", "/matched_by"),
        json!([null, null, "content", "message_id", null])
    );
}

#[test]
fn equal_messages_are_matched_in_order_and_none_twice() {
    let mut script = Script::open(60);
    script
        .repeat(3, |it, _| it.publish("q", "ping"))
        .consume("q")
        .deliver("q", 1, "ping")
        .deliver("q", 2, "ping")
        .requeue(1);
    script
        .redeliver("q", 3, "ping")
        .deliver("q", 4, "ping")
        .deliver("q", 5, "ping");
    assert_eq!(
        script.column("message", "/published_as"),
        json!([null, null, null, 1, 2, 1, 3, null])
    );
}

#[test]
fn a_rolled_back_publish_is_never_delivered() {
    let mut script = Script::open(60);
    script
        .call(90, 10, &[])
        .publish("q", "x")
        .call(90, 30, &[])
        .publish("q", "x")
        .call(90, 20, &[])
        .consume("q")
        .deliver("q", 1, "x");
    assert_eq!(
        script.column("message", "/published_as"),
        json!([null, null, 2])
    );
}

#[test]
fn confirms_settle_each_publish_once_in_any_order() {
    let mut script = Script::open(60);
    script
        .publish("q", "before confirm.select")
        .confirms()
        .repeat(4, |it, _| it.publish("q", "x"))
        .confirm(3)
        .broker(&ack(1, 4, true));
    assert_eq!(script.column("settlement", "/message"), json!([4, 2, 3, 5]));
}

#[test]
fn publishes_are_not_numbered_once_one_may_have_been_lost() {
    let mut script = Script::open(60);
    script
        .confirms()
        .publish("q", "1")
        .unseen(|it| it.publish("q", "2"))
        .publish("q", "3")
        .repeat(3, Script::confirm);
    assert_eq!(script.column("settlement", "/message"), json!([1]));
}

#[test]
fn a_consumer_reports_its_window() {
    let mut script = Script::open(60);
    script
        .qos(5, false)
        .consume("q")
        .repeat(3, |it, tag| it.deliver("q", tag, "x"))
        .client(&ack(1, 2, true))
        .deliver("q", 4, "x");
    let consumer = &script.records("consumer")[0];
    assert_eq!(
        ["queue", "prefetch", "deliveries", "acked", "max_unacked"]
            .map(|key| consumer[key].clone()),
        [json!("q"), json!(5), json!(4), json!(2), json!(3)]
    );
}

#[test]
fn calls_are_paired_by_direct_reply_to_and_by_a_named_queue() {
    let mut calls = crate::support::json(&["captures/rpc.pcap", "--show", "journeys"]);
    calls.retain(|record| record["type"] == "rpc");
    calls.sort_by_key(|call| call["request"].as_u64());
    let tenths: Vec<_> = calls
        .iter()
        .map(|call| {
            call["latency_ms"]
                .as_f64()
                .map(|millis| (millis * 10.0).round())
        })
        .collect();
    assert_eq!(
        tenths,
        [Some(565.0), Some(2136.0), None, Some(535.0), Some(2045.0)]
    );
}

#[test]
fn a_call_seen_only_at_its_server_is_paired_at_the_nearest_ends() {
    let mut script = Script::joined(5672);
    script
        .deliver_with(
            "q",
            1,
            Properties {
                reply_to: Some("r"),
                ..with_id("m-1")
            },
            "?",
        )
        .wait(0.25);
    script.publish_with(
        "r",
        Properties {
            correlation_id: Some("m-1"),
            ..Properties::default()
        },
        b"!",
    );
    let call = &script.records("rpc")[0];
    assert_eq!(
        (
            &call["request"],
            &call["reply"],
            call["latency_ms"].as_f64().map(f64::round)
        ),
        (&json!(1), &json!(2), Some(250.0))
    );
}

#[test]
fn a_reply_is_not_paired_with_a_request_whose_own_reply_was_lost() {
    let (request, reply) = (method(1, 90, 20, &[]), method(1, 90, 21, &[]));
    let mut script = Script::joined(5672);
    script
        .idle(0.0)
        .client(&request)
        .unseen(|it| it.broker(&reply))
        .idle(1.0)
        .client(&request)
        .broker(&reply);
    assert!(
        script.records("command").last().unwrap()["latency_ms"]
            .as_f64()
            .unwrap()
            < 1.0
    );
    assert_eq!(
        script.only_from(Client).column("command", "/latency_ms"),
        json!([null, null])
    );
}

/// Returns the journeys in text, for a capture that comes through a pipe.
fn journeys(script: &Script, filter: &str) -> String {
    let mut command = crate::support::amqp_inspect();
    let run = command
        .args(["-", "--show", "journeys", "-Y", filter])
        .write_stdin(script.capture.pcap());
    String::from_utf8(run.assert().success().get_output().stdout.clone()).unwrap()
}

#[test]
fn a_settlement_selects_its_whole_journey() {
    let mut script = Script::open(60);
    script.consume("q").confirms();
    for (tag, id) in (1..).zip(["fine", "bad", "slow"]) {
        script
            .publish_with("q", with_id(id), b"x")
            .confirm(tag)
            .deliver_with("q", tag, with_id(id), "x");
    }
    script
        .ack(1)
        .requeue(2)
        .deliver_with("q", 4, with_id("bad"), "x")
        .ack(4)
        .wait(6.0)
        .ack(3);

    let rejected = journeys(&script, "outcome == reject");
    for part in [
        "1 message published",
        "\nbad ",
        "confirmed",
        "rejected in",
        "acked in",
    ] {
        assert!(rejected.contains(part), "{part}: {rejected}");
    }
    assert!(
        !rejected.contains("fine") && !rejected.contains("slow"),
        "{rejected}"
    );
    let slow = journeys(&script, "latency_ms > 5000");
    assert!(
        slow.contains("\nslow ") && slow.contains("confirmed") && !slow.contains("bad"),
        "{slow}"
    );
}

#[test]
fn a_slow_message_is_shown_although_its_journey_has_left_the_window() {
    let mut script = Script::open(0);
    script
        .consume("q")
        .publish_with("q", with_id("slow"), b"x")
        .deliver_with("q", 1, with_id("slow"), "x");
    let others = publish(1, "other", Properties::default(), b"").repeat(1000);
    script
        .repeat(101, |it, _| it.client(&others))
        .wait(6.0)
        .ack(1);
    let output = journeys(&script, "latency_ms > 5000");
    assert!(
        output.contains("\nslow ") && output.contains("(continued)") && output.contains("acked by"),
        "{output}"
    );
    assert!(output.lines().count() < 10, "{output}");
}
