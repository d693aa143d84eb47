//! Clients that wait for the broker, and publishes that it discards.

use serde_json::json;

use crate::findings::{closing, finds, says};
use crate::support::amqp10::{self, Talk};
use crate::support::amqp091::*;
use crate::support::wire::Side::{Broker, Client};
use crate::support::{json, of_type};

fn declare() -> Vec<u8> {
    method(1, 50, 10, &[&[0, 0], &short("jobs"), &[0], &long(b"")])
}

fn declared() -> Vec<u8> {
    method(1, 50, 11, &[&short("jobs"), &[0; 8]])
}

#[test]
fn a_request_is_unanswered_and_then_slow() {
    let mut script = Script::joined(5672);
    finds(script.client(&declare()).idle(4.0), &[]);
    let finding = finds(script.idle(4.0), &["request-unanswered"]);
    says(&finding, "summary", "queue.declare on channel 1 after 8");
    says(&finding, "cause", "not frozen");
    says(
        &finds(script.broker(&declared()), &["slow-reply"]),
        "summary",
        "took 8",
    );
}

#[test]
fn a_request_is_not_judged_where_its_reply_may_be_missing() {
    finds(
        Script::joined(5672)
            .client(&declare())
            .idle(9.0)
            .only_from(Client),
        &[],
    );
    let mut script = Script::open(600);
    script
        .client(&declare())
        .unseen(|it| it.broker(&declared()))
        .idle(9.0);
    finds(&script, &["capture-gap"]);
}

#[test]
fn a_wait_that_an_alarm_explains_is_no_finding_of_its_own() {
    let mut script = Script::open(600);
    script
        .broker(&method(0, 10, 60, &[&short("low on disk")]))
        .client(&declare())
        .idle(9.0);
    finds(&script, &["connection-blocked"]);
}

#[test]
fn a_slow_confirm_is_weighed_against_the_other_connections() {
    for (is_other_served, cause) in [(false, "any of 2 connections"), (true, "not frozen")] {
        let mut script = Script::open(600);
        let other = script.conn;
        let publisher = script.reconnect().confirms().publish("q", "x").conn;
        script.on(other).repeat(4, |it, _| {
            if is_other_served {
                it.idle(3.0)
            } else {
                it.wait(3.0)
            }
        });
        let finding = finds(script.on(publisher).confirm(1), &["slow-reply"]);
        says(&finding, "cause", cause);
    }
}

#[test]
fn a_block_from_before_the_capture_shows_when_it_is_lifted() {
    let mut script = Script::joined(5672);
    script.idle(0.0).idle(8.0).broker(&method(0, 10, 61, &[]));
    says(
        &finds(&script, &["connection-blocked"]),
        "summary",
        "began before the capture",
    );
}

#[test]
fn a_sender_gets_no_credit() {
    for (wait, codes) in [(1.0, &[][..]), (9.0, &["no-credit"])] {
        let mut talk = Talk::begun();
        talk.publisher(0, "orders")
            .wait(wait)
            .flow(Broker, 0, 0, 10)
            .wait(9.0)
            .close();
        assert_eq!(talk.findings(), codes);
    }
}

#[test]
fn a_session_window_of_zero_blocks_the_publisher() {
    let window = |size| [0, size, 0, 99].map(amqp10::uint);
    for (wait, codes) in [(1.0, &[][..]), (9.0, &["connection-blocked"])] {
        let mut talk = Talk::begun();
        talk.publisher(0, "orders").flow(Broker, 0, 0, 10);
        talk.say(Broker, amqp10::FLOW, &window(0)).wait(wait).say(
            Broker,
            amqp10::FLOW,
            &window(99),
        );
        assert_eq!(talk.findings(), codes);
    }
}

#[test]
fn publishes_after_the_brokers_close_are_lost_unless_confirms_tell() {
    let close = method(
        1,
        20,
        40,
        &[&closing(404, "NOT_FOUND - no exchange", [60, 40])],
    );
    let mut script = Script::open(600);
    script
        .publish("q", "x")
        .broker(&close)
        .repeat(3, |it, _| it.publish("q", "x"));
    assert_eq!(
        script.column("finding", "/code"),
        json!(["channel-error", "publish-lost"])
    );
    assert_eq!(script.column("finding", "/count"), json!([1, 3]));

    let mut script = Script::open(600);
    script
        .confirms()
        .broker(&close)
        .publish("q", "x")
        .client(&method(1, 20, 41, &[]));
    finds(&script, &["channel-error", "unconfirmed"]);

    let mut script = Script::open(600);
    script
        .publish("q", "x")
        .broker(&close)
        .client(&method(1, 20, 41, &[]));
    finds(script.open_channel(1).publish("q", "x"), &["channel-error"]);
}

#[test]
fn a_message_that_the_library_retries_is_in_a_loop() {
    let records = json(&["tests/data/incidents/openwire-poison-loop.pcap"]);
    let [finding] = of_type(&records, "finding")[..] else {
        panic!("{records:?}")
    };
    says(finding, "summary", "from \"queue://jobs\" 7 times");
}

#[test]
fn a_consumer_that_was_already_attached_may_detach_with_deliveries_in_hand() {
    let mut talk = Talk::joined();
    talk.broker_channel_offset = 0;
    talk.transfer(Broker, 0, 0, &amqp10::message("a", b"x"))
        .settle(Client, 0, amqp10::ACCEPTED);
    talk.transfer(Broker, 0, 1, &amqp10::message("b", b"x"));
    let mut leaving = Talk {
        capture: talk.capture.clone(),
        ..talk
    };
    assert_eq!(talk.close().findings(), ["unacked"]);
    leaving
        .detach(Client, 0, amqp10::null())
        .detach(Broker, 0, amqp10::null())
        .close();
    assert_eq!(leaving.findings(), [""; 0]);
}
