//! What the report concludes, and how it shows what was inferred or could not be judged.

use serde_json::json;

use crate::support::amqp091::{
    HEARTBEAT, Properties, Script, content, deliver_method, frame, method, publish_method, short,
    text_entry,
};
use crate::support::wire::{Capture, Flag, Side, file};
use crate::support::{amqp_inspect, of_type, parse};

/// The second at which a scripted capture begins.
const START: u64 = 1_700_000_000;

/// Returns standard output and standard error.
fn run(capture: &Capture, width: usize, args: &[&str]) -> (String, String) {
    let file = capture.file();
    let mut command = amqp_inspect();
    command
        .env("COLUMNS", width.to_string())
        .arg(file.path())
        .args(args);
    let output = command.assert().success().get_output().clone();
    (
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn shown(script: &Script, args: &[&str]) -> String {
    run(&script.capture, 200, args).0
}

#[track_caller]
fn assert_has(output: &str, words: &str) {
    let unwrapped = output.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(unwrapped.contains(words), "no {words:?} in\n{output}");
}

#[track_caller]
fn assert_times(output: &str, words: &str, times: usize) {
    assert_eq!(
        output.matches(words).count(),
        times,
        "{words:?} in\n{output}"
    );
}

/// The header of an empty message with one property.
fn header_with(flag: u16, value: &[u8]) -> Vec<u8> {
    frame(
        2,
        1,
        &[&[0, 60, 0, 0][..], &[0; 8], &flag.to_be_bytes(), value].concat(),
    )
}

fn deliver_stamped(script: &mut Script, tag: u64, second: u64) {
    script.broker(
        &[
            deliver_method(1, "jobs", tag, false),
            header_with(0x0040, &second.to_be_bytes()),
        ]
        .concat(),
    );
}

fn publish_as(script: &mut Script, app_id: &str) {
    script.client(
        &[
            publish_method(1, "orders"),
            header_with(0x0008, &short(app_id)),
        ]
        .concat(),
    );
}

fn refuse_attempts(capture: &mut Capture, count: usize) {
    for _ in 0..count {
        capture.wait(1.0);
        let attempt = capture.join(5672);
        capture.segment(attempt, Side::Client, Flag::Syn, &[]).ack = None;
        capture.segment(attempt, Side::Broker, Flag::Reset, &[]);
    }
}

/// Three consumers that hold a delivery each are reset together, and cannot come back.
fn outage(script: &mut Script) {
    let mut connections = Vec::new();
    for _ in 0..3 {
        script
            .reconnect()
            .qos(10, false)
            .consume("jobs")
            .deliver("jobs", 1, "work");
        connections.push(script.conn);
    }
    script.wait(2.0);
    for connection in connections {
        script.on(connection).tcp(Side::Broker, Flag::Reset);
    }
    refuse_attempts(&mut script.capture, 8);
}

fn closed_for_missing(script: &mut Script, queue: &str) {
    let text = short(&format!("NOT_FOUND - no queue '{queue}' in vhost '/'"));
    script.reconnect().broker(&method(
        1,
        20,
        40,
        &[&404u16.to_be_bytes(), &text, &[0, 60, 0, 20]],
    ));
    script.client(&method(1, 20, 41, &[])).close();
}

#[test]
fn the_tick_needs_a_capture_that_could_be_judged() {
    let mut whole = Script::open(60);
    whole
        .qos(5, false)
        .consume("jobs")
        .deliver("jobs", 1, "work")
        .ack(1)
        .close();
    assert!(shown(&whole, &[]).starts_with("✔ No errors or warnings.\n"));
    assert_eq!(whole.column("summary", "/unjudged"), json!([null]));

    let mut late = Script::joined(5672);
    late.repeat(20, |script, tag| {
        script
            .wait(1.0)
            .deliver("jobs", tag + 100, "work")
            .ack(tag + 100)
    });
    let report = shown(&late, &[]);
    assert!(
        report.starts_with("◐ Nothing wrong in what this capture shows"),
        "{report}"
    );
    assert_has(
        &report,
        "1 connection, still open; it began before the capture.",
    );
    assert_times(&report, "Not judged", 1);
    assert_times(&report, "To judge", 1);
    assert_times(&report, "amqp-inspect /", 1);
    assert_times(&report, "CAPTURE", 0);
    assert_times(&report, "logins included", 0);
    assert!(shown(&late, &["--ascii"]).starts_with("? Nothing wrong"));

    let unjudged = &late.column("summary", "/unjudged/0")[0];
    assert_eq!(unjudged["connections"], 1);
    assert_has(&report, unjudged["what"].as_str().unwrap());
    assert_has(
        unjudged["advice"].as_str().unwrap(),
        "amqp-inspect CAPTURE --broker-state",
    );
}

#[test]
fn findings_come_before_what_was_not_judged() {
    let mut script = Script::joined(5672);
    script.repeat(20, |script, tag| {
        script
            .wait(1.0)
            .deliver("jobs", tag + 100, "work")
            .ack(tag + 100)
    });
    closed_for_missing(&mut script, "mail");
    let report = shown(&script, &[]);
    assert!(report.find("✖ channel-error").unwrap() < report.find("◐ Not judged").unwrap());
    assert_times(&report, "To judge", 0);
    assert_times(&shown(&script, &["--show", "summary"]), "To judge", 1);
}

#[test]
fn refused_attempts_alone_are_a_finding_and_not_an_empty_capture() {
    let mut capture = Capture::default();
    refuse_attempts(&mut capture, 5);
    let (report, _) = run(&capture, 80, &[]);
    assert!(
        report.starts_with("✖ 1 error: connection-refused.\n  No connection was made."),
        "{report}"
    );
    assert_has(&report, "connection-refused ×5 10.0.0.1:5672");
    assert_times(&report, "The input holds", 0);
    assert_eq!(run(&capture, 80, &["--json"]).1, "");

    let (selected, _) = run(&capture, 80, &["--json", "-Y", "server == :5672"]);
    assert_has(&selected, r#""server":"10.0.0.1:5672""#);
}

#[test]
fn an_outage_is_one_story() {
    let mut script = Script::open(60);
    script.close();
    outage(&mut script);
    let report = shown(&script, &[]);
    assert_has(
        report.lines().next().unwrap(),
        ": broker-down. Led to connection-refused, abrupt-disconnect",
    );
    assert_has(&report, "Led to 3 × abrupt-disconnect");
    assert_has(&report, "On conn 2, 3, 4");
    assert_times(&report, "\n✖ broker-down  10.0.0.1:5672", 1);
    assert_times(&report, "\n⚠ ", 0);

    let findings = shown(&script, &["--show", "findings"]);
    assert_times(&findings, "Led to ⚠ abrupt-disconnect  conn ", 3);
    // A consequence stands alone where its cause is not selected.
    let alone = shown(&script, &["--show", "findings", "--conn", "3"]);
    assert!(alone.starts_with("⚠ abrupt-disconnect  conn 3"), "{alone}");
}

#[test]
fn each_outage_has_its_own_consequences() {
    let mut script = Script::open(60);
    script.close();
    outage(&mut script);
    script.wait(5.0).reconnect().close().wait(600.0);
    outage(&mut script);
    let findings = shown(&script, &["--show", "findings"]);
    let stories: Vec<_> = findings.split("✖ broker-down").skip(1).collect();
    assert_eq!(stories.len(), 2, "{findings}");
    for (story, first) in stories.into_iter().zip([2, 6]) {
        assert_times(story, "abrupt-disconnect  conn ", 3);
        assert_has(story, &format!("abrupt-disconnect conn {first} "));
    }
}

#[test]
fn twenty_connections_with_one_cause_are_one_story() {
    let mut script = Script::open(60);
    script.close();
    for _ in 0..20 {
        closed_for_missing(script.wait(20.0), "mail");
    }
    closed_for_missing(script.wait(20.0), "invoices");
    let report = shown(&script, &[]);
    assert_times(&report, "\n✖ channel-error", 1);
    assert_has(
        &report,
        "Also on conn 3/1, 4/1, 5/1, 6/1, 7/1, 8/1, 9/1, 10/1 and 11 more",
    );
    let (_, other_case) = report.split_once("Also   conn 22/1").expect(&report);
    assert_has(
        other_case.split("Cause").next().unwrap(),
        "no queue 'invoices'",
    );
}

#[test]
fn the_table_says_what_each_connection_does() {
    let mut script = Script::open(60);
    script.publish("a", "1").publish("b", "2").publish("c", "3");
    script
        .reconnect()
        .qos(5, false)
        .consume("jobs")
        .deliver("jobs", 1, "work")
        .ack(1)
        .publish("done", "4");
    script.reconnect().consume("quiet");
    let joined = script.capture.join(5672);
    script.on(joined).repeat(4, |script, _| script.idle(5.0));

    let table = shown(&script, &["--show", "connections"]);
    for does in [
        "publishes 3 to a, b and more",
        "publishes 1 to done",
        "consumes 1 from jobs",
        "consumes 0 from quiet",
        "only heartbeats",
    ] {
        assert_has(&table, does);
    }
    // The messages that a filter hides may have gone anywhere.
    assert_has(
        &shown(&script, &["-Y", r#"routing_key == "a""#]),
        "publishes 3 to a and more",
    );
}

#[test]
fn deliveries_from_an_unknown_queue_are_not_given_to_a_known_one() {
    let mut script = Script::joined(5672);
    let through_exchange = method(
        1,
        60,
        60,
        &[
            &short("other"),
            &2u64.to_be_bytes(),
            &[0],
            &short("events"),
            &short("key"),
        ],
    );
    script
        .deliver("jobs", 1, "work")
        .broker(&[through_exchange, content(1, Properties::default(), b"news")].concat());
    assert_has(&shown(&script, &["--show", "connections"]), "jobs and more");
}

#[test]
fn what_was_inferred_is_marked_everywhere() {
    let mut script = Script::joined(5672);
    script.repeat(6, |script, _| script.idle(5.0));
    publish_as(&mut script, "checkout");
    script.client(HEARTBEAT);

    let (report, _) = run(&script.capture, 80, &[]);
    assert_has(&report, "~ marks what was inferred from the traffic");
    assert_has(
        &report,
        "┆ ~checkout ┆ 10.1.0.1:40000 ┆ publishes 1 to orders ┆ ~10 s │",
    );
    assert_has(&report, r#"conn 1/1 ~"checkout""#);
    assert_times(&report, "--heartbeat", 0);

    let connection = &script.records("connection")[0];
    assert_eq!(
        connection["sources"],
        json!({"conn_name": "inferred", "heartbeat": "inferred"})
    );
    assert_eq!(
        connection["from_server"]["heartbeat_interval"]
            .as_f64()
            .unwrap()
            .round(),
        5.0
    );

    let (selected, warning) = run(
        &script.capture,
        200,
        &["--conn", "checkout", "--show", "connections"],
    );
    assert_has(&selected, "~checkout");
    assert_has(&warning, "--conn 1 also selects what came before it");
}

#[test]
fn only_what_the_wire_lacks_has_a_source() {
    let mut whole = Script::open(60);
    whole
        .qos(5, false)
        .consume("jobs")
        .deliver("jobs", 1, "work")
        .ack(1);
    assert_eq!(whole.column("consumer", "/ack_mode"), json!(["manual"]));
    assert!(
        whole
            .capture
            .records()
            .iter()
            .all(|record| record.get("sources").is_none())
    );

    let mut late = Script::joined(5672);
    late.deliver("jobs", 7, "work").ack(7);
    assert_eq!(
        late.column("consumer", "/sources/ack_mode"),
        json!(["inferred"])
    );
    let given = shown(
        &late,
        &[
            "--heartbeat",
            "30",
            "--json",
            "-Y",
            "sources.heartbeat == \"flag\"",
        ],
    );
    assert_eq!(of_type(&parse(&given), "connection")[0]["heartbeat"], 30.0);
}

#[test]
fn inferred_confirms_say_so() {
    let mut script = Script::joined(5672);
    script.repeat(10, |script, number| {
        script
            .wait(1.0)
            .publish("orders", "x")
            .wait(0.01)
            .confirm(500 + number)
    });
    let settlements = script.column("settlement", "/sources/message");
    let settlements = settlements.as_array().unwrap();
    assert!(!settlements.is_empty() && settlements.iter().all(|source| source == "inferred"));
    let stats = shown(&script, &["--show", "stats"]);
    assert_has(&stats, "~publish → confirm");
    assert_has(
        &stats,
        &format!("inferred for {} confirms", settlements.len()),
    );

    // The very same packets come from a publisher that always has several in flight.
    let mut counted = Script::open(60);
    counted.confirms().repeat(10, |script, number| {
        script
            .wait(1.0)
            .publish("orders", "x")
            .wait(0.01)
            .confirm(number)
    });
    for (view, mark) in [
        ("stats", "higher"),
        ("commands", "(~10.0 ms)"),
        ("timeline", "after ~10.0 ms"),
        ("journeys", "may answer an earlier publish"),
    ] {
        assert_has(&shown(&script, &["--show", view]), mark);
        assert!(!shown(&counted, &["--show", view]).contains(mark), "{view}");
    }
}

#[test]
fn rejects_without_requeue_are_in_the_report() {
    let mut script = Script::open(60);
    script.qos(5, false).consume("jobs");
    script.repeat(2, |script, tag| {
        script
            .deliver("jobs", tag, "bad")
            .client(&method(1, 60, 90, &[&tag.to_be_bytes(), &[0]]))
    });
    script.deliver("jobs", 3, "again").requeue(3).close();
    let report = shown(&script, &[]);
    assert_has(
        &report,
        r#"2 deliveries from jobs were rejected without requeue."#,
    );
    assert_has(&report, "rejects 2");
    assert_eq!(script.column("summary", "/rejected"), json!([2]));
}

#[test]
fn the_age_of_deliveries_allows_for_clocks() {
    let mut script = Script::open(60);
    script.consume_without_acks("jobs");
    deliver_stamped(&mut script, 1, START - 90);
    deliver_stamped(&mut script, 2, START - 30);
    deliver_stamped(&mut script, 3, START + 40);
    script.deliver("jobs", 4, "no timestamp");

    let stats = script.records("stat");
    let age = stats.iter().find(|stat| stat["name"] == "age").unwrap();
    assert_eq!(
        (&age["kind"], &age["count"], &age["left_out"]),
        (&json!("latency"), &json!(2), &json!(1))
    );
    assert_eq!(age["max_ms"].as_f64().unwrap().round(), 90_000.0);
    let text = shown(&script, &["--show", "stats"]);
    assert_has(&text, "an age can be up to 1 s too high");
    assert_has(&text, "1 message stamped up to 40.0 s in the future");
}

#[test]
fn a_queue_that_was_not_seen_has_no_consumers() {
    let mut script = Script::joined(5672);
    let delivery = method(
        1,
        60,
        60,
        &[
            &short("tag"),
            &1u64.to_be_bytes(),
            &[0],
            &short("events"),
            &short("key"),
        ],
    );
    script
        .publish("nowhere", "x")
        .broker(&[delivery, content(1, Properties::default(), b"news")].concat());
    let topology = shown(&script, &["--show", "topology"]);
    assert_has(
        &topology,
        "(by name) ─▶ nowhere 1 published, queue not seen",
    );
}

#[test]
fn only_a_value_that_was_cut_is_called_long() {
    let with_header = |value: &str| {
        let headers = text_entry("note", value);
        let mut script = Script::open(60);
        script.publish_with(
            "q",
            Properties {
                headers: Some(&headers),
                ..Properties::default()
            },
            b"x",
        );
        shown(&script, &["--show", "messages"])
    };
    // Its quotes make this one wider than the room, although all of it is shown.
    assert_times(&with_header(&"x".repeat(400)), "long values", 0);
    assert_times(&with_header(&"x".repeat(401)), "long values", 1);
}

#[test]
fn the_best_informed_finding_tells_the_story() {
    let mut script = Script::open(0);
    for _ in 0..2 {
        let idle = script.capture.join(5672);
        script
            .on(idle)
            .publish("orders", "x")
            .wait(60.0)
            .tcp(Side::Client, Flag::Fin)
            .tcp(Side::Broker, Flag::Fin)
            .wait(40.0);
    }
    let findings = script.records("finding");
    let causes: Vec<_> = findings
        .iter()
        .filter(|finding| finding["code"] == "abrupt-disconnect")
        .map(|finding| finding["cause"].as_str().unwrap())
        .collect();
    assert_ne!(causes[0], causes[1]);
    let report = shown(&script, &[]);
    assert_times(&report, "\n⚠ abrupt-disconnect", 1);
    assert_has(&report, causes[1]);
}

#[test]
fn a_finding_that_comes_after_its_connection_still_marks_its_row() {
    let mut script = Script::open(0);
    script.qos(1, false).consume("jobs");
    let consumer = script.conn;
    // Busier connections would otherwise take all the rows of the report.
    for _ in 0..30 {
        script
            .reconnect()
            .repeat(50, |script, _| script.publish("other", "x"));
    }
    script.on(consumer).channel = 1;
    for tag in 1..=30 {
        deliver_stamped(&mut script, tag, START - 30 + tag);
        script.wait(2.0).ack(tag);
    }
    let records = script.capture.records();
    let position = |key: &str, value: &str| {
        records
            .iter()
            .position(|record| record[key] == value)
            .unwrap()
    };
    assert!(position("type", "connection") < position("code", "backlog-growing"));
    assert_has(&shown(&script, &[]), "│ ⚠ 1 ┆");
    assert_has(&shown(&script, &["--show", "connections"]), "│ ⚠ 1 ┆");
}

#[test]
fn what_the_brokers_state_gives_is_no_inference() {
    let mut script = Script::joined(5672);
    script.publish("orders", "x");
    let state = file(br#"[{"name": "10.1.0.1:40000 -> 10.0.0.1:5672", "user": "shop", "vhost": "/", "timeout": 60,
        "client_properties": {"connection_name": "checkout"}}]"#);
    let flag = ["--broker-state", state.path().to_str().unwrap()];
    let report = shown(&script, &flag);
    assert_has(&report, "the broker's state filled in 1 connection");
    assert_has(&report, "┆ checkout ┆");
    assert_times(&report, "~", 0);
    let records = parse(&shown(&script, &[&flag[..], &["--json"]].concat()));
    assert_eq!(
        of_type(&records, "connection")[0]["sources"]["user"],
        "broker-state"
    );
}
