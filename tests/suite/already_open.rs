//! What is inferred of connections that were open before the capture, and what the broker's state adds.

use serde_json::{Value, json};

use crate::findings::{finds, says};
use crate::flow::Queue;
use crate::support::amqp091::*;
use crate::support::wire::Flag::{Fin, Reset};
use crate::support::wire::Side::{Broker, Client};
use crate::support::wire::file;
use crate::support::{json, of_type};

const CONSUMER: &str = "10.1.0.1:40000 -> 10.0.0.1:5672";
const PUBLISHER: &str = "10.1.0.1:40001 -> 10.0.0.1:5672";

fn run(script: &Script, args: &[&str]) -> Vec<Value> {
    json(&[&[script.capture.file().path().to_str().unwrap()], args].concat())
}

fn with_state(script: &Script, listings: &[Value]) -> Vec<Value> {
    let state = file(
        listings
            .iter()
            .map(Value::to_string)
            .collect::<String>()
            .as_bytes(),
    );
    run(
        script,
        &[
            "--show",
            "all",
            "--broker-state",
            state.path().to_str().unwrap(),
        ],
    )
}

fn codes(records: &[Value]) -> Vec<&str> {
    of_type(records, "finding")
        .iter()
        .map(|finding| finding["code"].as_str().unwrap())
        .collect()
}

fn unjudged(records: &[Value]) -> String {
    records.last().unwrap()["unjudged"].to_string()
}

fn connections(state: &str) -> Value {
    let connection = |name| {
        json!({"name": name, "user": "app", "vhost": "shop", "timeout": 60, "protocol": "AMQP 0-9-1",
               "state": state, "user_provided_name": "worker", "client_properties": {}})
    };
    json!([connection(CONSUMER), connection(PUBLISHER)])
}

/// Returns the listings of a consumer of "jobs" with a prefetch of 3.
fn consumer_state(unacked: u32, ready: u32) -> Vec<Value> {
    vec![
        connections("running"),
        json!([{"connection_details": {"name": CONSUMER}, "number": 1, "confirm": false, "messages_unacknowledged": unacked}]),
        json!([{"channel_details": {"connection_name": CONSUMER, "number": 1}, "consumer_tag": "jobs",
                "queue": {"name": "jobs", "vhost": "shop"}, "ack_required": true, "prefetch_count": 3}]),
        json!([{"name": "jobs", "vhost": "shop", "messages_ready": ready, "consumers": 1}]),
    ]
}

#[test]
fn the_timeout_is_twice_the_brokers_interval() {
    let mut script = Script::joined(5672);
    script.repeat(4, |it, _| {
        it.wait(3.0)
            .broker(HEARTBEAT)
            .wait(3.0)
            .broker(HEARTBEAT)
            .client(HEARTBEAT)
    });
    let connection = &script.records("connection")[0];
    assert_eq!(
        (
            &connection["heartbeat"],
            &connection["sources"]["heartbeat"]
        ),
        (&json!(6), &json!("inferred"))
    );
    assert_eq!(connection["from_client"]["heartbeat_interval"], 6);

    script
        .repeat(6, |it, _| it.wait(3.0).broker(HEARTBEAT))
        .tcp(Broker, Reset);
    let finding = finds(&script, &["heartbeat-missed"]);
    says(
        &finding,
        "summary",
        "The client sent nothing for 18.0 s (timeout 6 s, inferred",
    );
}

#[test]
fn a_broker_that_freezes_while_busy_is_judged_by_the_clients_heartbeats() {
    let mut script = Script::joined(5672);
    script.repeat(4, |it, tag| {
        it.deliver("q", tag, "x").wait(2.0).client(HEARTBEAT)
    });
    finds(
        script.repeat(2, |it, _| it.wait(2.0).client(HEARTBEAT)),
        &[],
    );
    let finding = finds(
        script.repeat(3, |it, _| it.wait(2.0).client(HEARTBEAT)),
        &["heartbeat-missed"],
    );
    says(&finding, "summary", "The broker sent nothing");
}

#[test]
fn a_side_that_hangs_up_after_one_timeout_of_silence_has_given_up() {
    for (beats, code) in [(7, "heartbeat-missed"), (4, "abrupt-disconnect")] {
        let mut script = Script::open(30);
        finds(
            script
                .repeat(beats, |it, _| it.wait(5.0).client(HEARTBEAT))
                .tcp(Client, Fin),
            &[code],
        );
    }
}

#[test]
fn a_given_timeout_does_not_bind_a_connection_that_has_none() {
    let mut quiet = Script::joined(5672);
    quiet.publish("q", "x").wait(40.0).publish("q", "x");
    assert_eq!(
        codes(&run(&quiet, &["--heartbeat", "10"])),
        ["heartbeat-disabled"]
    );

    let mut busy = Script::joined(5672);
    busy.repeat(40, |it, _| it.publish("q", "x").wait(1.0));
    assert_eq!(codes(&run(&busy, &["--heartbeat", "10"])), [""; 0]);

    let mut slower = Script::joined(5672);
    slower.repeat(4, |it, _| it.idle(30.0));
    let records = run(&slower, &["--heartbeat", "10"]);
    assert_eq!(codes(&records), [""; 0]);
    assert_eq!(of_type(&records, "connection")[0]["heartbeat"], 60);
}

#[test]
fn the_state_turns_a_stalled_consumer_into_a_full_window() {
    let mut queue = Queue::new();
    queue
        .work_and_take_three()
        .repeat(10, |it| it.publish(1).wait(1.0));
    let records = with_state(&queue.script, &consumer_state(0, 0));
    assert_eq!(codes(&records), ["prefetch-stall"]);
    assert_eq!(of_type(&records, "finding")[0]["conn_name"], "worker");
    assert_eq!(
        of_type(&records, "consumer")[0]["sources"]["prefetch"],
        "broker-state"
    );
}

#[test]
fn a_window_that_filled_before_the_capture_needs_the_state_and_no_ack() {
    let mut queue = Queue::new();
    queue.script.on(queue.consumer).idle(20.0);
    finds(&queue.script, &[]);
    assert!(unjudged(&run(&queue.script, &[])).contains("whether a consumer is stuck"));
    assert_eq!(
        codes(&with_state(&queue.script, &consumer_state(3, 50))),
        ["prefetch-stall"]
    );

    for harmless in [consumer_state(2, 50), consumer_state(3, 0)] {
        assert_eq!(codes(&with_state(&queue.script, &harmless)), [""; 0]);
    }
    // The state is out of date.
    queue.script.ack(7).idle(10.0);
    assert_eq!(
        codes(&with_state(&queue.script, &consumer_state(3, 50))),
        [""; 0]
    );
}

#[test]
fn a_listed_block_is_a_finding_only_if_the_wire_bears_it_out() {
    let channels = json!([{"connection_details": {"name": PUBLISHER}, "number": 1, "confirm": true, "messages_unacknowledged": 0}]);
    let state = [connections("blocked"), channels];
    let mut queue = Queue::new();
    queue.script.idle(10.0);
    let records = with_state(&queue.script, &state);
    assert_eq!(codes(&records), [""; 0]);
    assert!(unjudged(&records).contains("an alarm still blocks"));

    queue.publish(1).script.idle(10.0);
    assert_eq!(
        codes(&with_state(&queue.script, &state)),
        ["connection-blocked", "unconfirmed"]
    );
}

#[test]
fn publishes_to_no_queue_are_dropped_unless_the_capture_shows_otherwise() {
    let state = [
        connections("running"),
        json!([{"name": "other", "vhost": "shop", "messages_ready": 0, "consumers": 1}]),
        json!([{"source": "", "vhost": "shop", "destination": "other", "destination_type": "queue", "routing_key": "other", "arguments": {}}]),
        json!([{"name": "", "vhost": "shop", "type": "direct", "internal": false, "arguments": {}}]),
    ];
    let mut queue = Queue::new();
    queue.repeat(6, |it| it.publish(1).wait(1.0));
    assert!(unjudged(&run(&queue.script, &[])).contains("6 publishes"));
    assert_eq!(
        codes(&with_state(&queue.script, &state)),
        ["silently-dropped"]
    );
    assert_eq!(codes(&with_state(&queue.script, &state[..1])), [""; 0]);
    assert_eq!(codes(&with_state(&queue.deliver().script, &state)), [""; 0]);
}

#[test]
fn a_state_that_lists_none_of_the_connections_is_said_to() {
    let mut script = Script::joined(5673);
    script.conn = script.capture.join(5672);
    script.conn = script.capture.join(5672);
    let records = with_state(script.idle(0.0).idle(10.0), &consumer_state(3, 50));
    assert_eq!(codes(&records), [""; 0]);
    assert!(unjudged(&records).contains("does not list"));
}

#[test]
fn a_state_from_before_a_hang_gives_no_all_clear() {
    let mut queue = Queue::new();
    queue.repeat(20, |it| it.publish(1).wait(1.0));
    let records = with_state(&queue.script, &consumer_state(0, 0));
    assert_eq!(codes(&records), [""; 0]);
    assert!(unjudged(&records).contains("20 publishes"));

    let records = with_state(
        &queue.deliver().deliver().wait(1.0).publish(1).script,
        &consumer_state(0, 0),
    );
    assert!(
        unjudged(&records).contains("18 publishes"),
        "{}",
        unjudged(&records)
    );
}
