//! Consumers of streams and topics that come after equal messages have been published.

use serde_json::{Value, json};

use crate::support::wire::Capture;
use crate::support::wire::Side::{Broker, Client};
use crate::support::{amqp10, of_type, rabbitmq_stream};

/// Returns the number of the publish that each delivery goes back to.
fn matches(capture: &Capture) -> Value {
    let records = capture.records();
    let messages = of_type(&records, "message").into_iter();
    let deliveries = messages.filter(|message| message["kind"] == "deliver");
    deliveries.map(|it| it["published_as"].clone()).collect()
}

/// Returns an AMQP 1.0 message with this body and no id.
fn reading(body: &str) -> Vec<u8> {
    amqp10::described(0x75, amqp10::binary(body.as_bytes()))
}

/// Publishes these bodies to a stream. A reader subscribes before the last two, and is sent those.
fn read_stream(offset_type: u16, bodies: &[&str]) -> Value {
    use rabbitmq_stream::{
        OK, SUBSCRIBE, Talk, confirm, deliver, entry, name, properties, publish, short,
    };
    let mut talk = Talk::opened();
    talk.publisher("log");
    let entries = Vec::from_iter(bodies.iter().map(|body| entry(&reading(body))));
    let start = bodies.len() - 2;
    for (index, entry) in entries.chunks(1).enumerate() {
        if index == start {
            let offset = short(offset_type);
            let fields = [vec![0], name("log"), offset, short(10), properties(&[])];
            talk.call(SUBSCRIBE, &fields, OK);
        }
        talk.send(Client, &publish(index as u64, entry))
            .send(Broker, &confirm([index as u64]))
            .wait(1.0);
    }
    talk.send(Broker, &deliver(0, None, &entries[start..]));
    matches(&talk.capture)
}

#[test]
fn a_reader_of_a_stream_starts_where_it_asks_to() {
    const FIRST: u16 = 1;
    const LAST: u16 = 2;
    const NEXT: u16 = 3;
    assert_eq!(read_stream(FIRST, &["on"; 5]), json!([1, 2]));
    assert_eq!(read_stream(NEXT, &["on"; 5]), json!([4, 5]));
    assert_eq!(read_stream(LAST, &["on"; 5]), json!([null, null]));
    // It came before the equal ones, so its offset does not matter.
    assert_eq!(read_stream(LAST, &["off", "on", "on"]), json!([2, 3]));
}

/// Publishes four equal messages. A consumer of this source comes before the last, and is sent one.
fn read_link(address: &str, more_of_source: &[(usize, Vec<u8>)]) -> Value {
    use amqp10::{Talk, composite, null, string};
    let mut source = vec![null(); 11];
    source[0] = string(address);
    for (index, value) in more_of_source {
        source[*index] = value.clone();
    }
    let mut talk = Talk::begun();
    talk.publisher(0, address);
    for id in 0..4 {
        if id == 3 {
            talk.link(Broker, 1, composite(0x28, &source));
        }
        talk.transfer(Client, 0, id, &reading("on")).wait(1.0);
    }
    talk.transfer(Broker, 1, 0, &reading("on"));
    matches(&talk.capture)
}

#[test]
fn a_link_starts_where_its_source_says() {
    use amqp10::{map, string, symbol, uint};
    const DURABLE: usize = 1;
    const FILTER: usize = 7;
    const CAPABILITIES: usize = 10;
    let topic = (CAPABILITIES, symbol("topic"));
    let from = |offset| {
        let key = "rabbitmq:stream-offset-spec";
        let value = [vec![0], symbol(key), string(offset)].concat();
        (FILTER, map(&[(key, value)]))
    };
    for (address, source, expected) in [
        ("jobs", vec![], Some(1)),
        ("door", vec![topic.clone()], Some(4)),
        ("topic://door", vec![], Some(4)),
        ("door", vec![topic, (DURABLE, uint(2))], None),
        ("/queues/log", vec![from("first")], Some(1)),
        ("/queues/log", vec![from("next")], Some(4)),
        ("/queues/log", vec![from("last")], None),
    ] {
        assert_eq!(read_link(address, &source), json!([expected]), "{address}");
    }
}
