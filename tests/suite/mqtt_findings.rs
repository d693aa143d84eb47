//! The findings on MQTT connections, each with a look-alike in which it must not fire.

use crate::mqtt::column;
use crate::support::mqtt::Version::{V3, V5};
use crate::support::mqtt::{
    Connect, PINGREQ, PINGRESP, PORT, PUBACK, PUBCOMP, PUBREC, PUBREL, Publish, Talk, ack, packet,
};
use crate::support::wire::Flag;
use crate::support::wire::Side::{Broker, Client};
use serde_json::{Value, json};

fn codes(talk: &Talk) -> Value {
    findings(talk, "/code")
}

fn findings(talk: &Talk, pointer: &str) -> Value {
    column(&talk.records(), "finding", pointer)
}

fn says(talk: &Talk, pointer: &str, words: &str) -> bool {
    findings(talk, pointer).to_string().contains(words)
}

fn with_keep_alive(keep_alive: u16) -> Connect<'static> {
    Connect {
        keep_alive,
        ..Connect::of("c")
    }
}

/// The broker hangs up on "gateway" this long after it has answered another login with `code`.
fn hang_up_after_login(client_id: &str, code: u8, seconds: f64) -> Talk {
    let mut talk = Talk::logged_in(V3, Connect::of("gateway"));
    let first = talk.wait(2.0).conn;
    talk.connect(Connect::of(client_id)).connack(false, code);
    talk.wait(seconds).on(first).hang_up(Broker);
    talk
}

#[test]
fn a_takeover_is_inferred_from_the_id_and_the_timing() {
    let talk = hang_up_after_login("gateway", 0, 0.01);
    assert_eq!(codes(&talk), json!(["session-taken-over"]));
    assert!(says(&talk, "/summary", "inferred") && says(&talk, "/summary", "connection 2"));

    for look_alike in [
        hang_up_after_login("sensor", 0, 0.01),
        hang_up_after_login("gateway", 0, 3.0),
        hang_up_after_login("gateway", 4, 0.01),
    ] {
        assert!(says(&look_alike, "/code", "abrupt-disconnect"));
        assert!(!says(&look_alike, "/code", "session-taken-over"));
    }
}

#[test]
fn a_client_that_leaves_and_comes_back_takes_nothing_over() {
    let mut talk = Talk::logged_in(V3, Connect::of("gateway"));
    talk.close().connect(Connect::of("gateway"));
    assert_eq!(codes(talk.connack(false, 0).close()), json!([]));
}

#[test]
fn a_takeover_that_the_broker_states_needs_no_second_connection() {
    let mut talk = Talk::joined(V5, PORT);
    talk.deliver(Publish::new("a/b", 0, "x"));
    talk.broker(&packet(0xe0, &[&[0x8e]])).hang_up(Broker);
    assert_eq!(codes(&talk), json!(["session-taken-over"]));
    assert!(!says(&talk, "/summary", "inferred"));
}

#[test]
fn two_clients_that_throw_each_other_out_are_no_outage() {
    let mut talk = Talk::logged_in(V3, Connect::of("gateway"));
    for _ in 0..4 {
        let old = talk.wait(0.3).conn;
        let new = talk.connect(Connect::of("gateway")).conn;
        talk.on(old).hang_up(Broker).on(new).connack(false, 0);
    }
    assert_eq!(codes(&talk), json!(vec!["session-taken-over"; 4]));
    assert!(says(&talk, "/cause", "two clients probably share it"));
}

#[test]
fn without_the_client_id_a_takeover_is_only_suggested() {
    let mut talk = Talk::joined(V3, PORT);
    let old = talk.publish(Publish::new("a/b", 0, "x")).wait(1.0).conn;
    talk.connect(Connect::of("gateway")).connack(false, 0);
    talk.on(old).hang_up(Broker);
    assert_eq!(codes(&talk), json!(["abrupt-disconnect"]));
    assert!(says(&talk, "/cause", "same client id"));
}

#[test]
fn the_keep_alive_binds_only_the_client() {
    let mut talk = Talk::logged_in(V3, with_keep_alive(10));
    for _ in 0..10 {
        talk.wait(9.0).publish(Publish::new("a/b", 0, "x"));
    }
    assert_eq!(codes(&talk), json!([]));
    talk.wait(15.0).hang_up(Broker);
    assert_eq!(codes(&talk), json!(["heartbeat-missed"]));
    assert_eq!(findings(&talk, "/from"), json!(["client"]));

    let mut just_late = Talk::logged_in(V3, with_keep_alive(10));
    just_late.wait(10.8).hang_up(Broker);
    assert_eq!(codes(&just_late), json!(["abrupt-disconnect"]));
}

#[test]
fn a_keep_alive_timeout_that_the_broker_states_is_the_clients_silence() {
    let mut talk = Talk::logged_in(V5, with_keep_alive(10));
    talk.wait(15.0).broker(&packet(0xe0, &[&[0x8d]]));
    talk.hang_up(Broker);
    assert_eq!(
        codes(&talk),
        json!(["heartbeat-missed", "connection-error"])
    );
    assert_eq!(findings(&talk, "/caused_by")[1], "heartbeat-missed");
}

#[test]
fn the_broker_can_set_another_keep_alive() {
    let off = Talk::logged_in(V5, with_keep_alive(0));
    assert_eq!(codes(&off), json!(["heartbeat-disabled"]));

    let mut talk = Talk::connected(V5);
    talk.client(&with_keep_alive(0).encode(V5));
    talk.broker(&packet(0x20, &[&[0, 0], &V5.block(&[0x13, 0, 30])]));
    assert_eq!(codes(&talk), json!([]));
    let timeouts = column(&talk.records(), "connection", "/heartbeat");
    assert_eq!(timeouts, json!([30]));
}

#[test]
fn a_ping_that_is_not_answered_blames_the_broker() {
    let mut talk = Talk::logged_in(V3, with_keep_alive(10));
    talk.wait(10.0).ping().wait(10.0).client(PINGREQ);
    assert_eq!(codes(&talk), json!([]));
    talk.wait(25.0);
    let mut answered = Talk {
        capture: talk.capture.clone(),
        ..talk
    };
    answered.broker(PINGRESP).wait(1.0).close();
    assert_eq!(codes(&answered), json!(["slow-reply"]));
    talk.close();
    assert_eq!(codes(&talk), json!(["request-unanswered"]));
    assert_eq!(findings(&talk, "/from"), json!(["server"]));
}

#[test]
fn only_a_refusal_of_the_credentials_is_a_failed_login() {
    for (version, code, finding) in [
        (V3, 4, "auth-failed"),
        (V3, 5, "auth-failed"),
        (V3, 2, "connection-error"),
        (V5, 0x86, "auth-failed"),
        (V5, 0x89, "connection-error"),
    ] {
        let mut talk = Talk::connected(version);
        talk.client(&with_keep_alive(1).encode(version)).wait(3.0);
        talk.connack(false, code).hang_up(Broker);
        assert_eq!(codes(&talk), json!([finding]), "{code}");
    }
}

#[test]
fn a_broker_of_version_3_refuses_version_5_in_its_own_form() {
    let mut talk = Talk::connected(V5);
    talk.client(&Connect::of("c").encode(V5));
    talk.broker(b"\x20\x02\0\x01").hang_up(Broker);
    assert_eq!(codes(&talk), json!(["connection-error"]));
    assert!(says(&talk, "/summary", "Unacceptable protocol version"));
}

#[test]
fn a_refused_subscription_is_named() {
    let mut talk = Talk::logged_in(V5, Connect::of("c"));
    talk.subscribe_with("granted/lower", &[], 0);
    talk.subscribe_with("admin/#", &[], 0x87).close();
    assert_eq!(codes(&talk), json!(["channel-error"]));
    assert!(says(&talk, "/summary", "admin/#") && says(&talk, "/advice", "topic"));
}

#[test]
fn a_publish_is_refused_only_by_a_code_of_failure() {
    for (code, expected) in [(0x10, json!([])), (0x97, json!(["publish-nacked"]))] {
        let mut talk = Talk::logged_in(V5, Connect::of("c"));
        talk.publish(Publish::new("a/b", 1, "x"));
        talk.broker(&packet(PUBACK, &[&[0, 1, code]])).close();
        assert_eq!(codes(&talk), expected);
    }
}

#[test]
fn a_publish_at_qos_0_is_never_unconfirmed() {
    for (id, expected) in [(0, json!([])), (1, json!(["unconfirmed"]))] {
        let mut talk = Talk::logged_in(V3, Connect::of("c"));
        talk.publish(Publish::new("a/b", id, "x")).close();
        assert_eq!(codes(&talk), expected);
    }
}

#[test]
fn all_subscriptions_share_the_receive_maximum() {
    for (maximum, expected) in [(2, json!(["prefetch-stall"])), (3, json!([]))] {
        let connect = Connect {
            properties: &[0x21, 0, maximum],
            ..Connect::of("c")
        };
        let mut talk = Talk::logged_in(V5, connect);
        talk.subscribe("a/#").deliver(Publish::new("a/1", 1, "x"));
        talk.deliver(Publish::new("resumed/1", 2, "y")).wait(8.0);
        talk.client(&ack(PUBACK, 1)).client(&ack(PUBACK, 2)).close();
        assert_eq!(codes(&talk), expected);
        assert_eq!(says(&talk, "/cause", "Receive Maximum"), maximum == 2);
    }
}

#[test]
fn a_client_that_does_not_complete_a_delivery_at_qos_2_is_found() {
    let mut talk = Talk::logged_in(V3, Connect::of("c"));
    talk.subscribe("a/#");
    for id in [1, 2] {
        talk.deliver(Publish {
            qos: 2,
            ..Publish::new("a/1", id, "x")
        });
        talk.client(&ack(PUBREC, id)).broker(&ack(PUBREL, id));
    }
    talk.client(&ack(PUBCOMP, 1)).wait(8.0).ping();
    assert_eq!(codes(&talk), json!(["request-unanswered"]));
    assert_eq!(findings(&talk, "/from"), json!(["client"]));
    assert_eq!(codes(talk.client(&ack(PUBCOMP, 2))), json!([]));
}

#[test]
fn a_message_that_kills_each_connection_of_a_session_is_a_loop() {
    let connect = Connect {
        is_persistent: true,
        ..Connect::of("worker")
    };
    let poison = Publish::new("jobs/1", 1, "poison");
    let mut talk = Talk::logged_in(V3, connect);
    talk.subscribe("jobs/#").deliver(poison).hang_up(Client);
    for _ in 0..4 {
        assert!(!says(&talk, "/code", "redelivery-loop"));
        talk.wait(1.0).connect(connect).connack(true, 0);
        talk.deliver(Publish {
            dup: true,
            ..poison
        });
        talk.hang_up(Client);
    }
    assert!(says(&talk, "/summary", "5 times"));
}

#[test]
fn a_client_must_subscribe_again_unless_its_session_was_kept() {
    for session_present in [false, true] {
        let mut talk = Talk::logged_in(V3, Connect::of("c"));
        talk.subscribe("a/#").hang_up(Broker).wait(1.0);
        talk.connect(Connect::of("c")).connack(session_present, 0);
        talk.wait(20.0).ping();
        let is_found = says(&talk, "/code", "consumer-not-restored");
        assert_eq!(is_found, !session_present);
    }
}

#[test]
fn a_broker_that_goes_without_a_goodbye_may_have_been_stopped() {
    let mut talk = Talk::logged_in(V3, Connect::of("sensor"));
    talk.hang_up(Broker).wait(1.0);
    let attempt = talk.capture.join(1883);
    talk.capture.segment(attempt, Client, Flag::Syn, &[]).ack = None;
    talk.capture.segment(attempt, Broker, Flag::Reset, &[]);
    let causes = findings(&talk, "/cause").to_string();
    assert!(causes.contains("died or was stopped"), "{causes}");
}

#[test]
fn a_consumer_that_held_deliveries_until_it_left_is_not_called_healthy() {
    let unjudged = |seconds, filter: Option<&str>| {
        let mut talk = Talk::joined(V5, PORT);
        if let Some(filter) = filter {
            talk.subscribe(filter);
        }
        for id in 1..=3 {
            talk.deliver(Publish::new("logs/app", id, "a line"));
        }
        column(
            &talk.wait(seconds).close().records(),
            "summary",
            "/unjudged",
        )
        .to_string()
    };
    // The Receive Maximum is unknown even if the subscription is in the capture.
    for filter in [None, Some("logs/#")] {
        assert!(unjudged(8.0, filter).contains("is stuck, as it has held"));
        assert!(!unjudged(1.0, filter).contains("is stuck"));
    }
}
