//! The stats, topology and journeys views.

use crate::support::amqp091::{Properties, Script, content, long, method, publish, short};
use crate::support::{amqp_inspect, json, of_type, text};
use insta::assert_snapshot;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

fn at_width(width: usize, args: &[&str]) -> String {
    let run = amqp_inspect()
        .env("COLUMNS", width.to_string())
        .args(args)
        .assert()
        .success();
    String::from_utf8(run.get_output().stdout.clone()).unwrap()
}

fn shown(script: &Script, view: &str) -> String {
    text(&[
        script.capture.file().path().to_str().unwrap(),
        "--show",
        view,
    ])
}

fn records(script: &Script, views: &str) -> Vec<Value> {
    json(&[
        script.capture.file().path().to_str().unwrap(),
        "--show",
        views,
    ])
}

/// These fields of each record of a type, or of each statistic of a kind.
fn rows(records: &[Value], which: &str, fields: &[&str]) -> Value {
    let chosen = records
        .iter()
        .filter(|it| match which.strip_prefix("stat ") {
            Some(kind) => it["type"] == "stat" && it["kind"] == kind,
            None => it["type"] == which,
        });
    chosen
        .map(|record| {
            fields
                .iter()
                .map(|field| record[field].clone())
                .collect::<Value>()
        })
        .collect()
}

trait Declaring {
    fn exchange(&mut self, name: &str, kind: &str) -> &mut Self;
    fn bind(&mut self, exchange: &str, key: &str, queue: &str) -> &mut Self;
    fn chain(&mut self, source: &str, key: &str, destination: &str) -> &mut Self;
    fn deliver_from(&mut self, exchange: &str, key: &str, queue: &str) -> &mut Self;
}

impl Declaring for Script {
    fn exchange(&mut self, name: &str, kind: &str) -> &mut Self {
        self.call(
            40,
            10,
            &[&[0, 0], &short(name), &short(kind), &[0], &long(b"")],
        )
    }

    fn bind(&mut self, exchange: &str, key: &str, queue: &str) -> &mut Self {
        self.call(
            50,
            20,
            &[
                &[0, 0],
                &short(queue),
                &short(exchange),
                &short(key),
                &[0],
                &long(b""),
            ],
        )
    }

    fn chain(&mut self, source: &str, key: &str, destination: &str) -> &mut Self {
        self.call(
            40,
            30,
            &[
                &[0, 0],
                &short(destination),
                &short(source),
                &short(key),
                &[0],
                &long(b""),
            ],
        )
    }

    fn deliver_from(&mut self, exchange: &str, key: &str, queue: &str) -> &mut Self {
        let deliver = method(
            1,
            60,
            60,
            &[
                &short(queue),
                &1u64.to_be_bytes(),
                &[0],
                &short(exchange),
                &short(key),
            ],
        );
        self.broker(&[deliver, content(1, Properties::default(), b"x")].concat())
    }
}

#[test]
fn the_views_of_the_samples() {
    for (name, width, args) in [
        ("stats", 120, "captures/fanout-topic.pcap --show stats"),
        (
            "stats_narrow",
            80,
            "captures/poison-loop.pcap --show stats --ascii",
        ),
        (
            "topology",
            100,
            "captures/fanout-topic.pcap --show topology",
        ),
        (
            "topology_changing",
            80,
            "captures/every-method.pcap --show topology",
        ),
        (
            "topology_of_addresses",
            100,
            "captures/jms-openwire.pcap --show topology",
        ),
        (
            "journey",
            110,
            "captures/fanout-topic.pcap --show journeys -Y message_id==\"story-1\"",
        ),
        (
            "journeys",
            100,
            "captures/every-method.pcap --show journeys --no-body",
        ),
        ("calls", 120, "captures/rpc.pcap --show journeys --no-body"),
        ("tasks", 120, "tests/data/celery.pcap --show journeys"),
    ] {
        let output = at_width(width, &args.split(' ').collect::<Vec<_>>());
        assert!(output.lines().all(|line| line.width() <= width), "{name}");
        assert_snapshot!(name, output);
    }
}

#[test]
fn latencies_sizes_and_rates_have_their_values() {
    let mut script = Script::open(0);
    script.consume("q").repeat(200, |script, tag| {
        script
            .deliver("q", tag, &"x".repeat(tag as usize))
            .wait(tag as f64 / 1000.0)
            .ack(tag)
    });
    let records = records(&script, "stats");
    let sizes = rows(
        &records,
        "stat size",
        &["p50_bytes", "p99_bytes", "max_bytes", "body_bytes"],
    );
    assert_eq!(sizes, json!([[101, 199, 200, 20_100]]));
    let ack = &rows(
        &records,
        "stat latency",
        &["name", "p50_ms", "p99_ms", "max_ms"],
    )[0];
    assert_eq!((&ack[0], &ack[3]), (&json!("ack"), &json!(200.02)));
    for (field, exact) in [(1, 101.02), (2, 199.02)] {
        assert!(
            (ack[field].as_f64().unwrap() / exact - 1.0).abs() < 0.001,
            "{ack}"
        );
    }
    let rate = &rows(&records, "stat rate", &["step_seconds", "series"])[0];
    let series: Vec<_> = rate[1]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_u64().unwrap())
        .collect();
    assert_eq!(
        (
            &rate[0],
            series.len(),
            series[0],
            series.iter().sum::<u64>()
        ),
        (&json!(0.5), 41, 32, 200)
    );
}

#[test]
fn the_selection_narrows_them() {
    let queues = |selection: &[&str]| {
        let records = json(
            &[
                &["captures/fanout-topic.pcap", "--show", "stats"],
                selection,
            ]
            .concat(),
        );
        rows(&records, "stat queue", &["queue", "delivered", "acked"])
    };
    assert_eq!(
        queues(&[]),
        json!([
            ["news.archive", 4, 4],
            ["news.mail", 3, 3],
            ["news.push", 2, 2]
        ])
    );
    assert_eq!(
        queues(&["--conn", "archiver"]),
        json!([["news.archive", 4, 4]])
    );
    assert_eq!(
        queues(&["-Y", "message_id == 'story-2'"]),
        json!([["news.archive", 1, 1], ["news.mail", 1, 1]])
    );
}

#[test]
fn a_redelivery_is_not_a_slow_delivery() {
    let mut script = Script::open(0);
    script
        .consume("q")
        .publish("q", "a")
        .deliver("q", 1, "a")
        .requeue(1)
        .wait(5.0)
        .redeliver("q", 2, "a");
    let latencies = rows(
        &records(&script, "stats"),
        "stat latency",
        &["name", "count", "max_ms"],
    );
    assert_eq!(
        latencies,
        json!([["delivery", 1, 0.02], ["reject", 1, 0.02]])
    );
}

#[test]
fn an_ack_that_takes_effect_with_a_commit_counts_for_its_queue() {
    let mut script = Script::open(0);
    script
        .call(90, 10, &[])
        .consume("q")
        .deliver("q", 1, "a")
        .ack(1)
        .call(90, 20, &[]);
    assert_eq!(
        rows(
            &records(&script, "topology"),
            "queue",
            &["queue", "acked", "consumers"]
        ),
        json!([["q", 1, 1]])
    );
}

#[test]
fn too_many_keys_to_count_are_said_to_be() {
    let keys = (0..20_000)
        .map(|key| format!("key-{key}"))
        .chain(std::iter::repeat_n("late".into(), 50));
    let mut script = Script::open(0);
    script.client(
        &keys
            .flat_map(|key| publish(1, &key, Properties::default(), b""))
            .collect::<Vec<_>>(),
    );
    let records = records(&script, "stats,summary");
    let routes = rows(
        &records,
        "stat route",
        &["routing_key", "count", "approximate"],
    );
    assert_eq!(routes[0], json!(["late", 50, true]));
    assert!(routes.as_array().unwrap().len() <= 8192);
    assert_eq!(of_type(&records, "summary")[0]["approximate"], true);
    assert!(shown(&script, "stats").contains("≈50"));
}

#[test]
fn a_route_that_no_captured_binding_explains_is_only_observed() {
    let mut script = Script::open(0);
    script
        .exchange("x", "topic")
        .bind("x", "a.*", "q")
        .consume_without_acks("q");
    script
        .deliver_from("x", "a.1", "q")
        .deliver_from("x", "b.1", "q")
        .deliver_from("y", "k", "q");
    let fields = [
        "source",
        "declared",
        "routing_key",
        "example_keys",
        "route_delivered",
    ];
    assert_eq!(
        rows(&records(&script, "topology"), "binding", &fields),
        json!([
            ["x", true, "a.*", null, 1],
            ["x", false, null, ["b.1"], 1],
            ["y", false, null, ["k"], 1]
        ])
    );
    assert_snapshot!(shown(&script, "topology"));
}

#[test]
fn exchanges_in_a_cycle_are_drawn_once() {
    let mut script = Script::open(0);
    script
        .exchange("a", "fanout")
        .exchange("b", "fanout")
        .chain("a", "", "b")
        .chain("b", "", "a")
        .chain("b", "", "b");
    script
        .bind("b", "", "q")
        .consume_without_acks("q")
        .consume_without_acks("other");
    assert_snapshot!(shown(
        script
            .deliver_from("a", "k", "q")
            .deliver_from("a", "k", "other"),
        "topology"
    ));
}

#[test]
fn a_binding_goes_with_its_unbinding_or_its_exchange_until_it_is_made_again() {
    let mut script = Script::open(0);
    script.bind("x", "lost", "q").bind("x", "remade", "q").call(
        40,
        20,
        &[&[0, 0], &short("x"), &[0]],
    );
    script
        .exchange("x", "direct")
        .bind("x", "remade", "q")
        .bind("x", "unbound", "q");
    script.call(
        50,
        50,
        &[
            &[0, 0],
            &short("q"),
            &short("x"),
            &short("unbound"),
            &long(b""),
        ],
    );
    let records = records(&script, "topology");
    let bindings = rows(&records, "binding", &["routing_key", "deleted"]);
    assert_eq!(
        bindings,
        json!([["lost", true], ["remade", null], ["unbound", true]])
    );
    assert_eq!(
        rows(&records, "exchange", &["exchange_type", "deleted"]),
        json!([["direct", null]])
    );
}

#[test]
fn names_from_the_wire_stay_text() {
    let (mut script, name) = (Script::open(0), "\x1b[2J\n");
    let properties = Properties {
        message_id: Some(name),
        reply_to: Some(name),
        ..Properties::default()
    };
    script
        .exchange(name, name)
        .bind(name, name, name)
        .consume(name)
        .publish_with(name, properties, name.as_bytes());
    let output = shown(
        script.deliver_from(name, name, name),
        "journeys,stats,topology",
    );
    assert!(!output.contains('\x1b') && output.contains(r"\x1b[2J\n"));
}

#[test]
fn redeliveries_stay_together_where_the_publish_was_not_captured() {
    let output = text(&[
        "captures/poison-loop.pcap",
        "--show",
        "journeys",
        "-Y",
        "kind == deliver",
    ]);
    assert_eq!(
        output,
        text(&[
            "captures/poison-loop.pcap",
            "--show",
            "journeys",
            "-Y",
            "outcome != confirm"
        ])
    );
    assert!(output.contains("2 messages published"), "{output}");

    let (mut script, properties) = (
        Script::open(0),
        Properties {
            message_id: Some("m"),
            ..Properties::default()
        },
    );
    script
        .consume("q")
        .deliver_with("q", 1, properties, "a")
        .requeue(1);
    script.broker(
        &[
            crate::support::amqp091::deliver_method(1, "q", 2, true),
            content(1, properties, b"a"),
        ]
        .concat(),
    );
    assert_snapshot!(shown(script.ack(2), "journeys"));
}

#[test]
fn a_step_after_the_window_is_a_continuation_and_no_journey_is_lost() {
    let mut script = Script::open(0);
    script
        .consume("q")
        .publish("q", "first")
        .publish("q", "second")
        .deliver("q", 1, "first");
    script.client(&publish(1, "filler", Properties::default(), b"").repeat(100_010));
    let output = shown(script.ack(1).deliver("q", 2, "second"), "journeys");
    assert_eq!(output.matches("─▶ filler").count(), 100_010);
    let others: Vec<_> = output
        .lines()
        .take(7)
        .chain(output.lines().skip(7 + 2 * 100_010))
        .collect();
    assert_snapshot!(others.join("\n"));
}

#[test]
fn a_latency_says_what_it_leaves_out() {
    let mut script = crate::support::amqp091::Script::open(0);
    script
        .consume("jobs")
        .publish("jobs", "stuck")
        .deliver("jobs", 1, "old")
        .publish("jobs", "new");
    script
        .deliver("jobs", 2, "new")
        .ack(2)
        .wait(20.0)
        .publish("jobs", "last");
    let stats = script.records("stat");
    let latency = |name: &str| {
        stats
            .iter()
            .find(|it| it["kind"] == "latency" && it["name"] == name)
            .unwrap()
    };
    let delivery = latency("delivery");
    assert_eq!(
        [
            &delivery["count"],
            &delivery["left_out"],
            &delivery["waiting"],
            &latency("ack")["left_out"]
        ],
        [1, 1, 2, 1]
    );
    assert_eq!(
        delivery["longest_waiting_ms"].as_f64().unwrap().round(),
        20_000.0
    );
    let shown = text(&[
        script.capture.file().path().to_str().unwrap(),
        "--show",
        "stats",
    ]);
    assert!(
        shown.contains("1 delivery with no publish")
            && shown.contains("2 publishes with no delivery"),
        "{shown}"
    );
}

#[test]
fn a_peak_is_counted_over_a_whole_second() {
    let mut script = crate::support::amqp091::Script::open(0);
    script
        .repeat(9, |it, _| it.publish("jobs", "x"))
        .wait(2.0)
        .publish("jobs", "x");
    assert_eq!(script.records("stat")[0]["peak_per_second"], 9.0);
}
