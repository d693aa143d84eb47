//! Tests of reading the state, and of the routes that follow from it.

use serde_json::{Value, json};

use super::StateReader;
use crate::model::{
    Acks, BrokerState, DeadEnd, ListedConnection, Node, Prefetch, Routed, Secrets, Span, Table,
};

/// These two list the same broker, before and during a memory alarm.
const CTL_3_10: &str = include_str!("../../../tests/data/broker-state/3.10.ctl.json");
const API_3_10: &str = include_str!("../../../tests/data/broker-state/3.10.api.json");
const CTL_4_2: &str = include_str!("../../../tests/data/broker-state/4.2.ctl.json");
const API_4_2: &str = include_str!("../../../tests/data/broker-state/4.2.api.json");

fn read_with(files: &[impl AsRef<[u8]>], secrets: Secrets) -> BrokerState {
    let mut reader = StateReader::new(secrets);
    for file in files {
        reader.add(file.as_ref()).unwrap();
    }
    reader.finish()
}

fn read(files: &[impl AsRef<[u8]>]) -> BrokerState {
    read_with(files, Secrets::Masked)
}

fn read_values(documents: &[Value]) -> BrokerState {
    read(&documents.iter().map(Value::to_string).collect::<Vec<_>>())
}

fn documents(file: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(file)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

fn find<'a>(state: &'a BrokerState, client: &str, server: &str) -> Option<&'a ListedConnection> {
    state.connection(client.parse().unwrap(), server.parse().unwrap())
}

/// Returns the queues that a publish reaches, or words for the other answers.
fn route(state: &BrokerState, vhost: &str, exchange: &str, key: &str) -> String {
    match state.route(Some(vhost), exchange.as_bytes(), key.as_bytes()) {
        Routed::Queues(queues) => queues
            .iter()
            .map(|queue| queue.name.as_str())
            .collect::<Vec<_>>()
            .join(" "),
        Routed::Nowhere(DeadEnd::NoQueue) => "no queue".into(),
        Routed::Nowhere(DeadEnd::NoBinding {
            exchange,
            exchange_type,
        }) => format!("ends at {exchange_type} {exchange}"),
        Routed::Unknown => "unknown".into(),
    }
}

/// Checks all that both listings of the 3.10 broker say.
fn assert_is_the_3_10_broker(state: &BrokerState) {
    // A third connection was in its handshake.
    assert_eq!(state.connections.len(), 2);
    let worker = find(state, "[::1]:46372", "[::1]:5672").unwrap();
    assert_eq!(worker.name.as_deref(), Some("wörker"));
    assert_eq!(worker.user.as_deref(), Some("guest"));
    assert_eq!(worker.vhost.as_deref(), Some("/"));
    assert_eq!(worker.timeout, Some(Span::seconds(0)));
    assert_eq!(worker.frame_max, Some(131_072));
    assert!(!worker.is_blocked);
    let [channel] = &worker.channels[..] else {
        panic!("{worker:?}")
    };
    assert_eq!(
        (channel.number, channel.confirms, channel.unacked),
        (1, Some(false), Some(0))
    );
    assert_eq!(channel.shared_prefetch, Prefetch::Unlimited);
    let [consumer] = &channel.consumers[..] else {
        panic!("{channel:?}")
    };
    assert_eq!((&*consumer.tag, &*consumer.queue), ("tag1", "größe"));
    assert_eq!(
        (consumer.acks, consumer.prefetch),
        (Acks::Manual, Prefetch::Limit(5))
    );

    let publisher = find(state, "127.0.0.1:50246", "127.0.0.1:5672").unwrap();
    assert_eq!(publisher.name, None);
    assert_eq!(publisher.channels[0].confirms, Some(true));

    assert_eq!(state.queues.len(), 2);
    let queue = state.queue(Some("/"), "größe".as_bytes()).unwrap();
    assert_eq!(
        (queue.ready, queue.consumers, queue.is_stream),
        (Some(0), Some(1), false)
    );
    assert!(state.queue(Some("/"), b"log").unwrap().is_stream);

    assert_eq!(route(state, "/", "orders", "order.new"), "größe");
    assert_eq!(route(state, "/", "orders", "order"), "ends at topic orders");
    assert_eq!(
        route(state, "/", "orders", "x.y"),
        "ends at fanout amq.fanout"
    );
    assert_eq!(route(state, "/", "pol", "any"), "unknown");
    assert_eq!(route(state, "/", "", "log"), "log");
    assert_eq!(route(state, "/", "", "lag"), "no queue");
}

#[test]
fn both_forms_give_the_same_state_alone_together_and_twice() {
    for files in [
        &[CTL_3_10][..],
        &[API_3_10],
        &[CTL_3_10, API_3_10],
        &[API_3_10, CTL_3_10],
        &[CTL_3_10, CTL_3_10],
    ] {
        assert_is_the_3_10_broker(&read(files));
    }
}

#[test]
fn documents_may_come_in_any_order_and_in_any_file() {
    for file in [CTL_3_10, API_3_10] {
        let mut documents = documents(file);
        documents.push(json!([]));
        documents.reverse();
        assert_is_the_3_10_broker(&read_values(&documents));
    }
}

#[test]
fn the_lines_that_an_old_curl_puts_between_answers_are_skipped() {
    let answer = |document: &Value| format!("--_curl_--http://[::1]:15672/api/queues\n{document}");
    let file: String = documents(API_3_10).iter().map(answer).collect();
    assert_is_the_3_10_broker(&read(&[file]));
}

#[test]
fn files_saved_on_windows_give_the_same_state() {
    let text = format!("\u{feff}{}", CTL_3_10.replace('\n', "\r\n"));
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_is_the_3_10_broker(&read(&[utf16]));
    assert_is_the_3_10_broker(&read(&[text]));
}

#[test]
fn rabbitmq_4_2_is_read() {
    let state = read(&[CTL_4_2]);
    let worker = find(&state, "10.40.30.22:41724", "10.40.30.5:5672").unwrap();
    assert_eq!(
        worker.product.as_deref(),
        Some("Pika Python Client Library 1.5.2")
    );
    assert_eq!(worker.timeout, Some(Span::seconds(10)));
    assert_eq!(worker.channels[0].shared_prefetch, Prefetch::Unknown);
    assert_eq!(
        worker.channels[0].consumers[0].prefetch,
        Prefetch::Limit(10)
    );
    assert_eq!(route(&state, "edge", "", "scans"), "scans");
}

#[test]
fn a_container_has_a_name_but_no_agreed_timeout() {
    let state = read(&[API_4_2]);
    let printer = find(&state, "10.40.23.22:35736", "10.40.0.10:5672").unwrap();
    assert_eq!(printer.name.as_deref(), Some("label-printer"));
    assert_eq!((printer.timeout, printer.frame_max), (None, None));
    assert!(printer.channels.is_empty());
}

#[test]
fn credentials_are_masked_unless_they_are_asked_for() {
    for file in [CTL_3_10, API_3_10] {
        for (secrets, password, key) in [
            (Secrets::Masked, Secrets::MASK, Secrets::MASK),
            (Secrets::Shown, b"hunter2", b"k3y"),
        ] {
            let state = read_with(&[file], secrets);
            let worker = find(&state, "[::1]:46372", "[::1]:5672").unwrap();
            let properties = worker.client_properties.as_ref().unwrap().fields();
            let property = |name| properties.get(name, |value| Node::from(value)).unwrap();
            let mut nested = Table::default();
            nested.push("api_key", Node::text(key));
            assert_eq!(property("password"), Node::text(password));
            assert_eq!(property("nested"), Node::Map(nested));
            assert_eq!(
                property("list"),
                Node::list([Node::text("a"), Node::Int(1)])
            );
        }
    }
}

#[test]
fn a_connection_is_found_by_its_pair_or_by_a_client_that_no_other_has() {
    let state = read_values(&[json!([
        {"name": "10.0.0.1:1 -> 10.0.0.8:5672", "user": "a", "state": "blocked"},
        {"name": "10.0.0.1:1 -> 10.0.0.9:5672", "user": "b"},
        {"name": "10.0.0.1:2 -> 10.0.0.9:5672", "user": "c"},
        {"name": "<rabbit@mq.1.2.0>", "protocol": "Direct 0-9-1", "type": "direct", "peer_port": "unknown"},
    ])]);
    let user = |client, server| find(&state, client, server)?.user.as_deref();
    assert_eq!(
        user("[::ffff:10.0.0.1]:1", "[::ffff:10.0.0.9]:5672"),
        Some("b")
    );
    assert_eq!(user("10.0.0.1:2", "192.168.0.1:30672"), Some("c"));
    assert_eq!(user("10.0.0.1:1", "192.168.0.1:30672"), None);
    assert_eq!(user("10.0.0.1:3", "10.0.0.9:5672"), None);
    assert!(
        find(&state, "10.0.0.1:1", "10.0.0.8:5672")
            .unwrap()
            .is_blocked
    );
}

#[test]
fn alarms_come_from_the_nodes_or_from_diagnostics() {
    assert_eq!(read(&[API_3_10]).alarms, ["low on memory"]);
    let diagnostics = json!({
        "global": ["Free disk space alarm on node rabbit@b", "Memory alarm on node rabbit@b"],
        "local": ["Memory alarm on node rabbit@a"],
        "result": "ok",
    });
    assert_eq!(
        read_values(&[diagnostics]).alarms,
        ["low on disk", "low on memory"]
    );
    assert!(
        read_values(&[json!({"alarms": [], "node": "rabbit@a", "result": "ok"})])
            .alarms
            .is_empty()
    );
}

#[test]
fn a_queue_s_name_is_ambiguous_without_its_vhost() {
    let state = read_values(&[json!([
        {"name": "jobs", "vhost": "a", "messages_ready": 1},
        {"name": "jobs", "vhost": "b", "messages_ready": 2},
        {"name": "mail", "vhost": "b", "messages_ready": 3},
    ])]);
    let ready = |vhost, name| state.queue(vhost, name)?.ready;
    assert_eq!(ready(Some("b"), b"jobs"), Some(2));
    assert_eq!(ready(None, b"jobs"), None);
    assert_eq!(ready(None, b"mail"), Some(3));
    assert_eq!(ready(Some("a"), b"mail"), None);
}

/// Returns the API's queues, bindings and exchanges of a virtual host `v` with every kind of route.
fn topology() -> [Value; 3] {
    let queues = ["one", "two"].map(|name| json!({"vhost": "v", "name": name, "type": "classic"}));
    let bindings = [
        ("", "one", "queue", "one"),
        ("", "two", "queue", "two"),
        ("direct", "a.#", "queue", "one"),
        ("topic", "a.#", "queue", "one"),
        ("topic", "*.b", "queue", "two"),
        ("topic", "to-headers", "exchange", "headers"),
        ("topic", "to-missing", "exchange", "missing"),
        ("topic", "to-gone", "queue", "gone"),
        ("fanout", "x", "queue", "two"),
        ("headers", "", "queue", "one"),
        ("guarded", "k", "queue", "one"),
        ("ping", "", "exchange", "pong"),
        ("pong", "", "exchange", "ping"),
        ("pong", "", "exchange", "direct"),
    ]
    .map(|(source, key, kind, destination)| {
        json!({"vhost": "v", "source": source, "routing_key": key, "destination_type": kind, "destination": destination})
    });
    let exchanges = [
        ("direct", "direct", None),
        ("topic", "topic", None),
        ("fanout", "fanout", None),
        ("headers", "headers", None),
        ("unbound", "headers", None),
        ("delayed", "x-delayed-message", None),
        ("guarded", "direct", Some("fanout")),
        ("orphan", "direct", Some("missing")),
        ("ping", "fanout", None),
        ("pong", "fanout", None),
    ]
    .map(|(name, kind, alternate)| {
        let arguments = alternate.map_or(json!({}), |name| json!({"alternate-exchange": name}));
        json!({"vhost": "v", "name": name, "type": kind, "arguments": arguments, "user_who_performed_action": "u"})
    });
    [json!(queues), json!(bindings), json!(exchanges)]
}

#[test]
fn each_kind_of_exchange_routes_as_the_broker_does() {
    let state = read_values(&topology());
    for (exchange, key, expected) in [
        ("", "two", "two"),
        ("", "three", "no queue"),
        ("", "amq.rabbitmq.reply-to.g1h2", "unknown"),
        ("", "amq.gen-JzTY20BRgKO", "unknown"),
        ("direct", "a.#", "one"),
        ("direct", "a.b", "ends at direct direct"),
        ("topic", "a.b", "one two"),
        ("topic", "b.a", "ends at topic topic"),
        ("topic", "to-headers", "unknown"),
        ("topic", "to-missing", "unknown"),
        ("topic", "to-gone", "unknown"),
        ("fanout", "any", "two"),
        ("headers", "", "unknown"),
        ("unbound", "", "ends at headers unbound"),
        ("delayed", "k", "unknown"),
        ("guarded", "k", "one"),
        ("guarded", "other", "two"),
        ("orphan", "k", "unknown"),
        ("ping", "a.#", "one"),
        ("ping", "other", "ends at direct direct"),
        ("missing", "k", "unknown"),
    ] {
        assert_eq!(
            route(&state, "v", exchange, key),
            expected,
            "{exchange} {key}"
        );
    }
    assert_eq!(route(&state, "other", "direct", "a.b"), "unknown");
    assert!(matches!(
        state.route(None, b"direct", b"a.b"),
        Routed::Unknown
    ));
}

#[test]
fn a_part_of_the_listings_proves_no_dead_end() {
    let [queues, bindings, exchanges] = topology();
    let page = |items: &[Value]| json!({"items": items, "total_count": 2});
    let all_queues = queues.as_array().unwrap();
    let bindings_where = |column: &str, value: &str| -> Value {
        let rows = bindings.as_array().unwrap().iter();
        rows.filter(|row| row[column] == value).cloned().collect()
    };
    let some_columns = json!([{"vhost": "v", "name": "direct", "type": "direct", "arguments": {}}]);
    let answer = |documents: [&Value; 3]| {
        route(
            &read_values(&documents.map(Value::clone)),
            "v",
            "direct",
            "a.b",
        )
    };

    assert_eq!(
        answer([&page(all_queues), &bindings, &exchanges]),
        "ends at direct direct"
    );
    for documents in [
        [&json!([]), &bindings, &exchanges],
        [&queues, &json!([]), &exchanges],
        [&queues, &bindings, &json!([])],
        [&queues, &bindings, &some_columns],
        [&queues, &bindings_where("source", "topic"), &exchanges],
        [&queues, &bindings_where("destination", "one"), &exchanges],
        [
            &page(&all_queues[..1]),
            &bindings_where("destination", "one"),
            &exchanges,
        ],
        [
            &queues[0],
            &bindings_where("destination", "one"),
            &exchanges,
        ],
    ] {
        assert_eq!(answer(documents), "unknown", "{documents:?}");
    }
}

#[test]
fn rabbitmqctl_s_routes_are_used_only_if_their_vhost_is_certain() {
    let other_queues = json!([{"name": "größe", "messages_ready": 9, "consumers": 3}]);
    let other_exchanges =
        json!([{"name": "amq.topic", "type": "topic", "arguments": [], "policy": ""}]);
    let other_bindings = json!([
        {"source_name": "", "destination_name": "q", "destination_kind": "queue", "routing_key": "q"},
    ]);
    let answer = |documents: &[Value]| route(&read_values(documents), "/", "amq.topic", "k");
    let whole = documents(CTL_3_10);
    assert_eq!(answer(&whole), "ends at topic amq.topic");

    for extra in [&other_queues, &other_exchanges, &other_bindings] {
        assert_eq!(
            answer(&[&whole[..], std::slice::from_ref(extra)].concat()),
            "unknown",
            "{extra}"
        );
    }
    let unused_queues = json!([{"name": "größe", "consumers": 0}, {"name": "log", "consumers": 0}]);
    let (consumers, queues, bindings, exchanges) = (2, 3, 4, 5);
    for (position, other) in [
        (consumers, json!([])),
        (queues, unused_queues),
        (bindings, other_bindings),
        (exchanges, other_exchanges),
    ] {
        let mut documents = whole.clone();
        documents[position] = other;
        assert_eq!(answer(&documents), "unknown", "{position}");
    }
}

#[test]
fn rabbitmqctl_s_queues_of_several_vhosts_are_told_apart() {
    let state = read(&[CTL_3_10, CTL_4_2]);
    assert_eq!(
        state.queue(None, b"scans").unwrap().vhost.as_deref(),
        Some("edge")
    );
    assert_eq!(
        state.queue(None, b"log").unwrap().vhost.as_deref(),
        Some("/")
    );
}
