//! Messages that enter by one protocol and leave by another, and consumers that come late to equal
//! messages.

use serde_json::{Value, json};

use crate::support::amqp091::{Properties, Script, content, long, method, short};
use crate::support::mqtt::Version::V5;
use crate::support::mqtt::{Connect, DISCONNECT, PORT, Publish, packet, string};
use crate::support::openwire::{self, Id, text_message};
use crate::support::stomp::{RABBITMQ, frame};
use crate::support::wire::Conn;
use crate::support::wire::Side::{Broker, Client};
use crate::support::{of_type, text};

/// A broker with one client for each of three protocols.
struct Clients {
    /// The client for AMQP 0-9-1. Its capture holds all connections.
    amqp: Script,
    mqtt: Conn,
    stomp: Conn,
    deliveries: u64,
}

/// A message id and a correlation id.
type Ids<'a> = (Option<&'a str>, Option<&'a str>);
const NO_IDS: Ids<'_> = (None, None);

impl Clients {
    fn new() -> Clients {
        let mut amqp = Script::open(600);
        let stomp = amqp.capture.connect(61613);
        let connected = format!("CONNECTED|version:1.2|server:{RABBITMQ}");
        amqp.capture.send(
            stomp,
            Client,
            &frame("CONNECT|accept-version:1.2|host:/", ""),
        );
        amqp.capture.send(stomp, Broker, &frame(&connected, ""));
        let mut clients = Clients {
            amqp,
            mqtt: stomp,
            stomp,
            deliveries: 0,
        };
        clients.mqtt_connects(Connect::of("device"), false);
        clients
    }

    fn wait(&mut self, seconds: f64) -> &mut Self {
        self.amqp.wait(seconds);
        self
    }

    fn mqtt_connects(&mut self, connect: Connect<'_>, session_present: bool) -> &mut Self {
        let capture = &mut self.amqp.capture;
        self.mqtt = capture.connect(PORT);
        capture.send(self.mqtt, Client, &connect.encode(V5));
        capture.send(
            self.mqtt,
            Broker,
            &packet(0x20, &[&[session_present.into(), 0, 0]]),
        );
        self
    }

    fn mqtt_subscribes(&mut self, filter: &str) -> &mut Self {
        let capture = &mut self.amqp.capture;
        capture.send(
            self.mqtt,
            Client,
            &packet(0x82, &[&[0, 1, 0], &string(filter), &[0]]),
        );
        capture.send(self.mqtt, Broker, &packet(0x90, &[&[0, 1, 0, 0]]));
        self
    }

    fn mqtt_sends(&mut self, topic: &str, correlation: Option<&str>, body: &str) -> &mut Self {
        self.amqp
            .capture
            .send(self.mqtt, Client, &mqtt_message(topic, correlation, body));
        self
    }

    fn mqtt_gets(&mut self, topic: &str, correlation: Option<&str>, body: &str) -> &mut Self {
        self.amqp
            .capture
            .send(self.mqtt, Broker, &mqtt_message(topic, correlation, body));
        self
    }

    /// `headers` start with the destination.
    fn stomp_subscribes(&mut self, headers: &str) -> &mut Self {
        let head = format!("SUBSCRIBE|id:0|destination:{headers}");
        self.amqp
            .capture
            .send(self.stomp, Client, &frame(&head, ""));
        self
    }

    fn stomp_sends(&mut self, destination: &str, ids: Ids<'_>, body: &str) -> &mut Self {
        let head = format!("SEND|destination:{destination}{}", stomp_ids(ids));
        self.amqp
            .capture
            .send(self.stomp, Client, &frame(&head, body));
        self
    }

    fn stomp_gets(&mut self, destination: &str, ids: Ids<'_>, body: &str) -> &mut Self {
        self.deliveries += 1;
        let head = format!(
            "MESSAGE|subscription:0|message-id:m{}|destination:{destination}{}",
            self.deliveries,
            stomp_ids(ids)
        );
        self.amqp
            .capture
            .send(self.stomp, Broker, &frame(&head, body));
        self
    }

    /// Declares the queue `q`, in which `ready` messages wait, and consumes from it.
    fn amqp_subscribes(&mut self, ready: u32) -> &mut Self {
        self.amqp
            .client(&method(
                1,
                50,
                10,
                &[&[0, 0], &short("q"), &[0], &long(b"")],
            ))
            .broker(&method(
                1,
                50,
                11,
                &[&short("q"), &ready.to_be_bytes(), &[0; 4]],
            ))
            .consume_without_acks("q");
        self
    }

    fn amqp_sends(&mut self, exchange: &str, key: &str, ids: Ids<'_>, body: &str) -> &mut Self {
        let publish = method(1, 60, 40, &[&[0, 0], &short(exchange), &short(key), &[0]]);
        self.amqp
            .client(&[publish, amqp_content(ids, body)].concat());
        self
    }

    fn amqp_gets(&mut self, exchange: &str, key: &str, ids: Ids<'_>, body: &str) -> &mut Self {
        self.deliveries += 1;
        let tag = self.deliveries.to_be_bytes();
        let deliver = method(
            1,
            60,
            60,
            &[&short("q"), &tag, &[0], &short(exchange), &short(key)],
        );
        self.amqp
            .broker(&[deliver, amqp_content(ids, body)].concat());
        self
    }

    /// Sends "ON" to the topic `door` once a second.
    fn sensor_repeats(&mut self, times: usize) -> &mut Self {
        for _ in 0..times {
            self.amqp_sends("amq.topic", "door", NO_IDS, "ON").wait(1.0);
        }
        self
    }

    /// Returns the number of the publish that each delivery goes back to.
    fn matches(&self) -> Value {
        let messages = self.amqp.records("message");
        let deliveries = messages
            .iter()
            .filter(|message| message["kind"] == "deliver");
        deliveries
            .map(|message| message["published_as"].clone())
            .collect()
    }

    fn output(&self, args: &[&str]) -> String {
        let capture = self.amqp.capture.file();
        text(&[&[capture.path().to_str().unwrap()], args].concat())
    }
}

fn mqtt_message(topic: &str, correlation: Option<&str>, body: &str) -> Vec<u8> {
    let property = correlation.map_or(Vec::new(), |id| [&[0x09][..], &string(id)].concat());
    Publish::new(topic, 0, body).with(&property).encode(V5)
}

fn stomp_ids((message_id, correlation_id): Ids<'_>) -> String {
    let header = |name, id: Option<&str>| id.map_or(String::new(), |id| format!("|{name}:{id}"));
    header("amqp-message-id", message_id) + &header("correlation-id", correlation_id)
}

fn amqp_content((message_id, correlation_id): Ids<'_>, body: &str) -> Vec<u8> {
    let properties = Properties {
        message_id,
        correlation_id,
        ..Properties::default()
    };
    content(1, properties, body.as_bytes())
}

#[test]
fn equal_bodies_are_followed_in_order_in_every_direction() {
    for sender in ["amqp", "stomp", "mqtt"] {
        for (has_id, has_correlation) in
            [(false, false), (true, false), (false, true), (true, true)]
        {
            let ids = ["1", "2"].map(|id| {
                (
                    (has_id && sender != "mqtt").then_some(id),
                    has_correlation.then_some(id),
                )
            });
            let mut clients = Clients::new();
            clients
                .amqp_subscribes(0)
                .stomp_subscribes("/topic/a.b")
                .mqtt_subscribes("a/+");
            for ids in ids {
                match sender {
                    "amqp" => clients.amqp_sends("amq.topic", "a.b", ids, "x"),
                    "stomp" => clients.stomp_sends("/topic/a.b", ids, "x"),
                    _ => clients.mqtt_sends("a/b", ids.1, "x"),
                };
            }
            for ids in ids {
                clients
                    .amqp_gets("amq.topic", "a.b", ids, "x")
                    .stomp_gets("/topic/a.b", ids, "x")
                    .mqtt_gets("a/b", ids.1, "x");
            }
            assert_eq!(
                clients.matches(),
                json!([1, 1, 1, 2, 2, 2]),
                "{sender} {ids:?}"
            );
        }
    }
}

#[test]
fn a_broker_may_drop_ids_or_add_one() {
    let mut clients = Clients::new();
    clients
        .amqp_sends("amq.topic", "a", (Some("1"), Some("call")), "dropped")
        .mqtt_sends("a", Some("call"), "correlation dropped")
        .mqtt_sends("a", None, "added")
        .mqtt_gets("a", None, "dropped")
        .amqp_gets("amq.topic", "a", NO_IDS, "correlation dropped")
        .amqp_gets("amq.topic", "a", (Some("2"), None), "added");
    assert_eq!(clients.matches(), json!([1, 2, 3]));
}

#[test]
fn a_slash_in_a_routing_key_is_followed_however_it_is_spelled() {
    let mut clients = Clients::new();
    clients
        .amqp_sends("amq.topic", "a.b/c", NO_IDS, "x")
        .mqtt_gets("a/b/c", None, "x")
        .stomp_gets("/topic/a.b%2Fc", NO_IDS, "x");
    assert_eq!(clients.matches(), json!([1, 1]));
}

#[test]
fn look_alikes_are_not_matched() {
    let mut clients = Clients::new();
    clients
        .mqtt_sends("a/b", None, "x")
        .amqp_gets("amq.topic", "a.b", NO_IDS, "another body")
        .amqp_gets("amq.topic", "a.c", NO_IDS, "x")
        .amqp_gets("amq.topic", "ab", NO_IDS, "x")
        .amqp_gets("amq.topic", "a.b", (None, Some("call")), "x")
        // A queue has the topic's name.
        .amqp_gets("", "a.b", NO_IDS, "x")
        .stomp_gets("/queue/a.b", NO_IDS, "x")
        .stomp_sends("/topic/c", (Some("1"), Some("call")), "x")
        .amqp_gets("amq.topic", "c", (Some("2"), Some("call")), "x")
        .stomp_gets("/topic/c", (Some("2"), Some("call")), "x")
        .mqtt_gets("c", Some("another call"), "x")
        // Within AMQP, nothing explains the loss of an id.
        .amqp_sends("amq.topic", "d", (Some("3"), None), "x")
        .amqp_gets("amq.topic", "d", NO_IDS, "x");
    assert_eq!(clients.matches(), json!(vec![Value::Null; 10]));
}

/// Two protocols publish equal messages to one queue, and two consume them.
fn shared_queue() -> Clients {
    let mut clients = Clients::new();
    clients.amqp_subscribes(0).stomp_subscribes("/queue/q");
    for _ in 0..2 {
        clients
            .amqp_sends("", "q", NO_IDS, "x")
            .stomp_sends("/queue/q", NO_IDS, "x")
            .wait(0.5);
    }
    clients
        .amqp_gets("", "q", NO_IDS, "x")
        .stomp_gets("/queue/q", NO_IDS, "x")
        .amqp_gets("", "q", NO_IDS, "x");
    clients
}

#[test]
fn consumers_of_one_queue_take_turns_whatever_their_protocols() {
    assert_eq!(shared_queue().matches(), json!([1, 2, 3]));
}

#[test]
fn the_backlog_chart_counts_every_protocol_of_a_queue() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("report.html");
    shared_queue().output(&["--html", page.to_str().unwrap()]);
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("1 more published than delivered"));
    assert!(!page.contains("more delivered than published"));
}

#[test]
fn a_message_that_left_by_another_protocol_is_not_undelivered() {
    let mut clients = Clients::new();
    clients.amqp_subscribes(0);
    for number in 0..30 {
        let body = number.to_string();
        clients
            // The broker is set to put MQTT's messages into an exchange other than `amq.topic`.
            .mqtt_sends("plant/read", None, &body)
            .amqp_gets("devices", "plant.read", NO_IDS, &body)
            .mqtt_sends("plant/unread", None, &body)
            .wait(0.5);
    }
    let summary = clients.amqp.records("summary")[0].to_string();
    assert!(summary.contains("plant/unread"), "{summary}");
    assert!(!summary.contains("plant/read"), "{summary}");
}

#[test]
fn a_late_subscriber_starts_with_what_was_published_after_it_came() {
    let mut clients = Clients::new();
    clients
        .sensor_repeats(300)
        .amqp_subscribes(0)
        .stomp_subscribes("/topic/door")
        .mqtt_subscribes("door")
        .sensor_repeats(2);
    for _ in 0..2 {
        clients
            .amqp_gets("amq.topic", "door", NO_IDS, "ON")
            .stomp_gets("/topic/door", NO_IDS, "ON")
            .mqtt_gets("door", None, "ON");
    }
    assert_eq!(clients.matches(), json!([301, 301, 301, 302, 302, 302]));
}

#[test]
fn a_late_consumer_starts_with_the_oldest_only_if_that_is_known_to_have_waited() {
    let persistent = Connect {
        is_persistent: true,
        ..Connect::of("keeper")
    };
    let mut clients = Clients::new();
    clients
        .sensor_repeats(3)
        .amqp_subscribes(3)
        .stomp_subscribes("/topic/door|durable:true")
        .mqtt_connects(persistent, true)
        .mqtt_subscribes("door")
        .sensor_repeats(1)
        .amqp_gets("amq.topic", "door", NO_IDS, "ON")
        .stomp_gets("/topic/door", NO_IDS, "ON")
        .mqtt_gets("door", None, "ON");
    // The durable subscription and the one in the resumed session may both be new.
    assert_eq!(clients.matches(), json!([1, null, null]));
}

#[test]
fn a_shared_subscription_is_matched_only_if_it_came_before_the_equal_messages() {
    for (earlier, expected) in [(0, json!([1, 2])), (3, json!([null, null]))] {
        let mut clients = Clients::new();
        clients
            .sensor_repeats(earlier)
            .mqtt_subscribes("$share/workers/door")
            .sensor_repeats(2)
            .mqtt_gets("door", None, "ON")
            .mqtt_gets("door", None, "ON");
        assert_eq!(clients.matches(), expected);
        let stats = clients.output(&["--show", "stats"]);
        assert_eq!(stats.contains("publish → delivery"), earlier == 0);
    }
}

#[test]
fn a_stomp_reader_of_a_stream_starts_where_it_asks_to() {
    for (offset, expected) in [("first", Some(1)), ("next", Some(4)), ("last", None)] {
        let mut clients = Clients::new();
        for number in 1..=4 {
            if number == 4 {
                clients.stomp_subscribes(&format!("/amq/queue/log|x-stream-offset:{offset}"));
            }
            clients.amqp_sends("", "log", NO_IDS, "ON").wait(1.0);
        }
        clients.stomp_gets("/queue/log", NO_IDS, "ON");
        assert_eq!(clients.matches(), json!([expected]), "{offset}");
    }
}

#[test]
fn a_session_that_began_in_the_capture_holds_only_what_came_since() {
    let persistent = Connect {
        is_persistent: true,
        ..Connect::of("keeper")
    };
    let mut clients = Clients::new();
    clients
        .sensor_repeats(3)
        .mqtt_connects(persistent, false)
        .mqtt_subscribes("door");
    clients.amqp.capture.send(clients.mqtt, Client, DISCONNECT);
    clients
        .sensor_repeats(2)
        .mqtt_connects(persistent, true)
        .mqtt_gets("door", None, "ON")
        .mqtt_gets("door", None, "ON");
    assert_eq!(clients.matches(), json!([4, 5]));
}

#[test]
fn a_retained_message_is_the_latest_and_has_no_latency() {
    let mut clients = Clients::new();
    clients
        .sensor_repeats(3)
        .mqtt_subscribes("door")
        .mqtt_gets("door", None, "ON");
    let has_latency = |clients: &Clients| {
        clients
            .output(&["--show", "stats"])
            .contains("publish → delivery")
    };
    assert!(!has_latency(&clients));

    clients.sensor_repeats(1).mqtt_gets("door", None, "ON");
    assert!(has_latency(&clients));
    assert_eq!(clients.matches(), json!([3, 5]));
}

#[test]
fn only_a_durable_jms_subscriber_may_get_what_mqtt_published_before_it_came() {
    const CONSUMER_INFO: u8 = 5;
    const BYTES_MESSAGE: u8 = 24;
    for (subscription_name, expected) in [(None, json!(3)), (Some("durable"), Value::Null)] {
        let mut jms = openwire::Talk::logged_in(openwire::DEFAULT);
        let topic = Id::Topic("door.1".into());
        let sensor = jms.capture.connect(PORT);
        let reading = mqtt_message("door/1", None, "ON");
        for packet in [&Connect::of("sensor").encode(V5), &reading, &reading] {
            jms.capture.send(sensor, Client, packet);
            jms.capture.wait(1.0);
        }
        jms.client(CONSUMER_INFO, false, |it| {
            it.cached(&Id::Consumer(1)).none(1).cached(&topic);
            it.int(10).int(0).none(3).string(subscription_name);
            it.none(3).raw(&[0]).none(6)
        });
        jms.capture.send(sensor, Client, &reading);
        let message = openwire::Message {
            code: BYTES_MESSAGE,
            destination: topic,
            content: Some(b"ON".to_vec()),
            ..text_message(1, "")
        };
        jms.dispatch(1, &message);
        let records = jms.capture.records();
        assert_eq!(of_type(&records, "message")[3]["published_as"], expected);
    }
}
