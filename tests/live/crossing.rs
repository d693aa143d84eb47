//! Follows messages between MQTT and AMQP 0-9-1 on a real RabbitMQ.

use serde_json::{Value, json};

use crate::support::of_type;
use crate::support::running::BINARY;
use crate::{Broker, SCRIPTS, assert_healthy, rest};

#[test]
#[ignore = "needs root and RabbitMQ"]
fn port_all_follows_a_message_from_one_protocol_to_another() {
    let broker = Broker::with_plugins("", "rabbitmq_mqtt");
    let run_client = || {
        let mut client = broker.start(&["/usr/bin/python3", &format!("{SCRIPTS}/crossing.py")]);
        assert_eq!(client.errors().collect::<Vec<_>>(), [""; 0]);
        assert!(client.status().success());
    };
    // The first run waits for the plugin, so that the capture has no refused connections.
    run_client();

    let by_default = broker.sniff(&["-i", "lo", "--json"]);
    let mut on_all_ports = broker.start(&[BINARY, "-i", "lo", "--json", "--port", "all"]);
    let notice = on_all_ports.errors().next().unwrap();
    for port in ["1883", "5552", "5672", "61613", "61616"] {
        assert!(notice.contains(port), "{notice}");
    }
    run_client();

    let [by_default, on_all_ports] = [by_default, on_all_ports].map(|sniffer| {
        sniffer.signal(libc::SIGINT);
        rest(sniffer)
    });
    assert_eq!(
        journeys(&on_all_ports),
        json!([
            ["mqtt", "publish", "21.5", null],
            ["amqp-0-9-1", "deliver", "21.5", 1],
            ["amqp-0-9-1", "publish", "OPEN", null],
            ["mqtt", "deliver", "OPEN", 3],
        ])
    );
    assert_healthy(&on_all_ports);
    assert_eq!(
        journeys(&by_default),
        json!([
            ["amqp-0-9-1", "deliver", "21.5", null],
            ["amqp-0-9-1", "publish", "OPEN", null],
        ])
    );
}

fn journeys(records: &[Value]) -> Value {
    let step = |it: &Value| {
        json!([
            it["protocol"],
            it["kind"],
            it["body"]["text"],
            it["published_as"]
        ])
    };
    of_type(records, "message").into_iter().map(step).collect()
}
