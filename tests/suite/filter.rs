//! -Y, --conn and --channel.

use std::collections::BTreeSet;

use crate::support::*;
use serde_json::Value;

const MANUAL: &str = include_str!("../../docs/filters.md");

fn samples() -> Vec<String> {
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/captures")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path().to_str().unwrap().to_owned());
    paths
        .filter(|path| path.contains(".pcap"))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn all(capture: &str, selection: &[&str]) -> Vec<Value> {
    json(&[&[capture, "--show", "all"], selection].concat())
}

fn stderr(args: &[&str], status: i32) -> String {
    String::from_utf8_lossy(
        &amqp_inspect()
            .args(args)
            .assert()
            .code(status)
            .get_output()
            .stderr,
    )
    .into()
}

/// Statistics and topology are added up after the filter.
fn is_filtered(record: &Value) -> bool {
    !["summary", "stat", "exchange", "queue", "binding"]
        .iter()
        .any(|name| record["type"] == *name)
}

#[test]
fn each_command_in_the_manual_selects_a_part() {
    let commands: Vec<_> = MANUAL
        .lines()
        .filter_map(|line| line.strip_prefix("amqp-inspect "))
        .collect();
    assert!(commands.len() >= 4);
    for command in commands {
        let (words, filter) = command.split_once(" '").unwrap_or((command, ""));
        let args: Vec<_> = words.split(' ').chain(filter.strip_suffix('\'')).collect();
        let flags = args
            .iter()
            .position(|arg| ["-Y", "--conn"].contains(arg))
            .unwrap();
        let count = |args| json(args).into_iter().filter(is_filtered).count();
        assert!(
            (1..count(&args[..flags])).contains(&count(&args)),
            "{command}"
        );
    }
}

#[test]
fn each_filter_in_the_manual_selects_something() {
    let tables = MANUAL
        .split("\n\n")
        .filter(|block| block.starts_with("| Example"));
    let rows: Vec<_> = tables.flat_map(|table| table.lines().skip(2)).collect();
    assert!(rows.len() >= 20);
    let samples = samples();
    for row in rows {
        let filter = row.split('`').nth(1).unwrap().replace("\\|", "|");
        let args: Vec<_> = samples
            .iter()
            .map(String::as_str)
            .chain(["-Y", &filter])
            .collect();
        assert!(json(&args).iter().any(is_filtered), "{filter}");
    }
}

#[test]
fn every_key_that_is_printed_can_be_named() {
    fn collect(path: &str, value: &Value, paths: &mut BTreeSet<String>) {
        match value {
            Value::Object(map) if !map.is_empty() => map.iter().for_each(|(key, value)| {
                let key = key
                    .bytes()
                    .map(|byte| format!("\\x{byte:02x}"))
                    .collect::<String>();
                collect(&format!("{path}[\"{key}\"]"), value, paths);
            }),
            Value::Array(items) if !items.is_empty() => {
                collect(&format!("{path}[0]"), &items[0], paths)
            }
            _ => drop(paths.insert(path.into())),
        }
    }
    for capture in samples() {
        let records: Vec<_> = all(&capture, &[]).into_iter().filter(is_filtered).collect();
        // A record passes only if all that was printed of it is found.
        let shapes: BTreeSet<_> = (records.iter())
            .map(|record| {
                let mut paths = BTreeSet::new();
                record
                    .as_object()
                    .unwrap()
                    .iter()
                    .for_each(|(key, value)| collect(key, value, &mut paths));
                Vec::from_iter(paths).join("&&")
            })
            .collect();
        let filter = Vec::from_iter(shapes).join("||");
        let selected: Vec<_> = all(&capture, &["-Y", &filter])
            .into_iter()
            .filter(is_filtered)
            .collect();
        assert!(selected == records, "{capture}");
    }
}

#[test]
fn a_filter_changes_neither_the_summary_nor_the_exit_status() {
    let capture = "captures/double-ack.pcap";
    assert_eq!(
        json(&[capture, "-Y", "packet == 0"]),
        [json(&[capture]).pop().unwrap()]
    );
    stderr(&[capture, "-Y", "packet == 0", "--fail-on", "error"], 1);
}

#[test]
fn a_mistake_exits_with_a_caret_and_the_nearest_name() {
    let error = stderr(&["captures/hello.pcap", "-Y", "conn == 1 && routingkey"], 2);
    assert!(
        error.contains("\"routing_key\"\n\n  conn == 1 && routingkey\n               ^^^^^^^^^^"),
        "{error}"
    );
}

#[test]
fn a_filter_sees_bodies_that_are_not_shown_but_no_credentials() {
    let records = json(&[
        "captures/hello.pcap",
        "--no-body",
        "-Y",
        "body.text contains '~3'",
    ]);
    assert_eq!(of_type(&records, "message").len(), 2);
    let login = ["captures/hello.pcap", "-Y", "response contains guest"];
    assert_eq!(json(&login).len(), 1);
    assert_eq!(json(&[&login[..], &["--show-secrets"]].concat()).len(), 3);
}

#[test]
fn a_name_selects_the_whole_connection() {
    let capture = "captures/prefetch-stall.pcap";
    let named = all(capture, &["--conn", "thumbnailer"]);
    assert_eq!(of_type(&named, "command")[0]["method"], "connection.start");
    let outline = |records: &[Value]| {
        Vec::from_iter(
            records
                .iter()
                .map(|it| ["type", "packet", "conn", "args"].map(|key| it[key].clone())),
        )
    };
    assert_eq!(outline(&named), outline(&all(capture, &["--conn", "2"])));
    assert!(
        named
            .iter()
            .filter(|record| is_filtered(record))
            .all(|record| record["conn"] == 2)
    );
}

#[test]
fn a_channel_selects_its_records_alone() {
    let mut expected = json(&["captures/fanout-topic.pcap"]);
    expected.retain(|record| record["channel"] == 2 || !is_filtered(record));
    assert!(expected.len() > 5);
    assert_eq!(
        json(&["captures/fanout-topic.pcap", "--channel", "2"]),
        expected
    );
}

#[test]
fn a_connection_that_is_not_there_gets_a_list_of_those_that_are() {
    let warning = stderr(&["captures/prefetch-stall.pcap", "--conn", "thumbs"], 0);
    assert!(
        warning.contains("--conn \"thumbs\" matches none of the 2 connections"),
        "{warning}"
    );
    assert!(
        warning
            .lines()
            .any(|line| line.starts_with("  2  ") && line.ends_with("\"thumbnailer\""))
    );
    assert_eq!(
        stderr(&["captures/prefetch-stall.pcap", "--conn", "2"], 0),
        ""
    );
}

#[test]
fn the_report_keeps_what_its_verdict_rests_on() {
    let report = |filter| text(&["captures/double-ack.pcap", "-Y", filter]);
    let (finding, connection) = ("already settled in packet 24", "closed by client");
    for filter in [
        "routing_key == none",
        "type == message && from == client",
        "conn == 1 && priority > 9",
    ] {
        assert!(
            report(filter).contains(finding) && report(filter).contains(connection),
            "{filter}"
        );
    }
    assert!(!report("severity == info").contains(finding));
    assert!(!report("user == nobody").contains(connection));
}

#[test]
fn a_text_view_lists_the_connections_on_which_something_matched() {
    let table = |filter| {
        text(&[
            "captures/fanout-topic.pcap",
            "--show",
            "connections",
            "-Y",
            filter,
        ])
    };
    for filter in [
        "kind == publish",
        "!(conn_name in {notifier, archiver}) && conn_name",
    ] {
        assert!(
            table(filter).contains("newsroom") && !table(filter).contains("archiver"),
            "{filter}"
        );
    }
}

#[test]
fn a_selected_publish_brings_its_whole_journey() {
    let filter = "kind == publish && message_id == story-1";
    let records = json(&[
        "captures/fanout-topic.pcap",
        "--show",
        "journeys",
        "-Y",
        filter,
    ]);
    let outcomes: Vec<_> = records.iter().map(|record| &record["outcome"]).collect();
    assert_eq!(outcomes, ["confirm", "ack", "ack", "ack"]);
}

#[test]
fn a_selection_that_matches_nothing_says_so_to_people() {
    let warning = |args: &[&str]| stderr(&[&["captures/hello.pcap"], args].concat(), 0);
    assert!(warning(&["-Y", "queue == \"jobs\""]).contains("no record matches"));
    assert!(warning(&["--channel", "9", "--show", "commands"]).contains("no record matches"));
    assert_eq!(warning(&["--channel", "9", "--json"]), "");
    assert_eq!(warning(&["-Y", "routing_key == \"hello\""]), "");
}

/// The packets of the commands that match.
fn packets(script: &amqp091::Script, args: &[&str]) -> Vec<u64> {
    let capture = script.capture.file();
    let mut command = amqp_inspect();
    let output = command
        .env("TZ", "CET-1")
        .args([capture.path().to_str().unwrap(), "--json"])
        .args(args)
        .assert()
        .success();
    let records = parse(str::from_utf8(&output.get_output().stdout).unwrap());
    of_type(&records, "command")
        .iter()
        .map(|it| it["packet"].as_u64().unwrap())
        .collect()
}

#[test]
fn times_and_addresses_are_compared_as_what_they_are() {
    // At 22:13:20, 22:14:20 and 22:15:20 UTC.
    let mut script = amqp091::Script::joined(5672);
    script.repeat(3, |it, _| it.publish("jobs", "x").wait(60.0));
    for (filter, expected) in [
        (r#"time >= "2023-11-14 22:14:20""#, &[3, 5][..]),
        (r#"time >= "2023-11-14 22:14:20.001 UTC""#, &[5]),
        (r#"time > "2023-11-14T22:14""#, &[3, 5]),
        ("time < 2023-11-14T23:14:00+01:00", &[1]),
        (r#"time < "2023-11-14 23:14 CET""#, &[1]),
        ("time == 22:14:20", &[3]),
        (
            r#"time == "23:14 UTC+1" && time == "16:44 -5:30" && time == 2023-11"#,
            &[3],
        ),
        ("time in {22:14..01:00}", &[3, 5]),
        (
            r#"method >= "basic." && method < "basic/" && !(delivery_tag == "text")"#,
            &[1, 3, 5],
        ),
        ("time in {22:13..22:14}", &[1, 3]),
        ("time == 2023-11-14 && time > 9:30", &[1, 3, 5]),
        (r#"ts >= "2023-11-14 22:15" || ts < 1700000001"#, &[1, 5]),
        (
            "client == 10.1.0.1 && client == 10.1.0.1:40000 && server == :5672",
            &[1, 3, 5],
        ),
        (
            "client in {10.1.0.0/24} && server != 10.1.0.0/24",
            &[1, 3, 5],
        ),
        ("client == 10.1.0.10 || client == 10.1.0.1:4", &[]),
    ] {
        assert_eq!(packets(&script, &["-Y", filter]), expected, "{filter}");
    }
    assert_eq!(
        packets(&script, &["--time", "local", "-Y", "time == 23:14"]),
        [3]
    );
}

#[test]
fn a_value_that_the_field_cannot_hold_is_an_error() {
    for (filter, words) in [
        ("time > yesterday", "a time, such as"),
        ("time > 12.5", "a time, such as"),
        (r#"time > "2026-13-01""#, "a time, such as"),
        ("client == broker.example", "an address"),
        ("conn == worker", "a number"),
        ("body.size > 1k", "a number"),
        ("redelivered == 0", "true or false"),
        ("kind in {publish, delivery}", "one of: publish, deliver,"),
        (
            "method == basic.publsh",
            r#"the nearest is "basic.publish""#,
        ),
        ("code == unaked", r#"the nearest is "unacked""#),
    ] {
        assert!(
            stderr(&["captures/rpc.pcap", "-Y", filter], 2).contains(words),
            "{filter}"
        );
    }
}

#[test]
fn every_value_that_is_printed_can_be_typed() {
    fn collect(path: &str, value: &Value, tests: &mut BTreeSet<String>) {
        let is_plain = |key: &&String| key.chars().all(|it| it.is_ascii_alphabetic() || it == '_');
        match value {
            Value::Object(fields) => fields
                .keys()
                .filter(is_plain)
                .for_each(|key| collect(&format!("{path}.{key}"), &fields[key], tests)),
            Value::Array(items) => items.iter().for_each(|item| collect(path, item, tests)),
            Value::Number(_) => _ = tests.insert(format!("{} == 1", &path[1..])),
            Value::String(text) if text.len() > 30 || path.ends_with("time") => {}
            _ => _ = tests.insert(format!("{} == {value}", &path[1..])),
        }
    }
    let mut tests = BTreeSet::new();
    samples()
        .iter()
        .flat_map(|sample| all(sample, &[]))
        .filter(is_filtered)
        .for_each(|record| collect("", &record, &mut tests));
    assert!(tests.len() > 500);
    for some in Vec::from_iter(tests).chunks(500) {
        stderr(
            &["captures/rpc.pcap", "-c", "1", "-Y", &some.join(" || ")],
            0,
        );
    }
}

#[test]
fn severities_are_in_their_order() {
    let codes = |filter| {
        of_type(
            &all("captures/prefetch-stall.pcap", &["-Y", filter]),
            "finding",
        )
        .len()
    };
    assert_eq!(
        [
            codes("severity >= warning") > 0,
            codes("severity > warning") > 0,
            codes("severity < error") > 0
        ],
        [true, false, true]
    );
}

#[test]
fn a_queue_selects_what_the_statistics_list_under_it() {
    let mut script = amqp091::Script::joined(5672);
    script
        .deliver("invoices", 1, "x")
        .ack(1)
        .deliver("other", 2, "x")
        .deliver("invoices", 3, "x");
    let capture = script.capture.file();
    let row = |selection| {
        let records = all(capture.path().to_str().unwrap(), selection);
        let row = records
            .iter()
            .find(|it| it["kind"] == "queue" && it["queue"] == "invoices")
            .unwrap();
        [row["delivered"].clone(), row["acked"].clone()]
    };
    assert_eq!(
        [row(&[]), row(&["-Y", "queue == invoices"])],
        [[2, 1], [2, 1]]
    );
}

#[test]
fn a_connection_is_shown_alike_by_its_name_and_by_its_number() {
    let mut compared = 0;
    for sample in samples() {
        let records = json(&[&sample, "--show", "connections"]);
        let names: Vec<_> = of_type(&records, "connection")
            .into_iter()
            // An inferred name comes too late to select a connection's start.
            .filter(|it| it["conn_name"].is_string() && it["sources"]["conn_name"].is_null())
            .collect();
        let Some(it) = names.iter().find(|it| {
            names
                .iter()
                .filter(|other| other["conn_name"] == it["conn_name"])
                .count()
                == 1
        }) else {
            continue;
        };
        for views in [
            &["--show", "timeline,commands,frames", "--full"][..],
            &["--show", "timeline"],
            &["--json"],
        ] {
            let [by_name, by_number] = [it["conn_name"].as_str().unwrap(), &it["conn"].to_string()]
                .map(|conn| text(&[&[&sample, "--conn", conn], views].concat()));
            assert!(by_name == by_number, "{sample} {views:?}");
        }
        compared += 1;
    }
    assert!(compared > 5);
}

#[test]
fn conn_takes_a_list_and_a_name_with_a_comma() {
    use amqp091::{Script, long, method, short, text_entry};
    let mut script = Script::joined(5672);
    for name in ["eu,west", "mail", "mail,2", "pdf"] {
        let offer = [&[0, 9], &long(b"")[..], &long(b"PLAIN"), &long(b"en_US")];
        let properties = long(&text_entry("connection_name", name));
        let login = [
            &properties[..],
            &short("PLAIN"),
            &long(b""),
            &short("en_US"),
        ];
        script.conn = script.capture.connect(5672);
        script
            .client(b"AMQP\0\0\x09\x01")
            .broker(&method(0, 10, 10, &offer));
        script.client(&method(0, 10, 11, &login)).log_in(60, "/");
    }
    let file = script.capture.file();
    let capture = file.path().to_str().unwrap();
    for (conns, expected, warning) in [
        ("1,4", "1 4", ""),
        ("pdf, 2", "2 4", ""),
        ("eu,west", "1", ""),
        (r"mail\,2,pdf", "3 4", ""),
        ("mail,2", "2 3", "both a name and a list"),
        ("1,9", "1", "--conn 9 matches none of the 4"),
    ] {
        let args = [
            capture,
            "--conn",
            conns,
            "-Y",
            "method == connection.start",
            "-e",
            "conn",
        ];
        assert_eq!(
            Vec::from_iter(text(&args).lines()).join(" "),
            expected,
            "{conns}"
        );
        let said = stderr(&args, 0);
        assert!(
            said.contains(warning) && said.is_empty() == warning.is_empty(),
            "{conns}: {said}"
        );
    }
}

#[test]
fn a_filter_on_settlements_names_the_filter_that_shows_their_messages() {
    let mut script = amqp091::Script::open(60);
    script
        .consume("q")
        .deliver("q", 1, "good")
        .ack(1)
        .deliver("q", 2, "bad")
        .requeue(2);
    let file = script.capture.file();
    let args = |filter| {
        [
            file.path().to_str().unwrap(),
            "--show",
            "messages",
            "-Y",
            filter,
        ]
    };
    let advice = stderr(&args("outcome == reject"), 0);
    let messages = text(&args(advice.split('\'').nth(1).unwrap()));
    assert!(
        messages.contains("bad") && !messages.contains("good"),
        "{messages}"
    );
    assert_eq!(stderr(&args("from == client"), 0), "");
}

#[test]
fn a_filter_for_the_rows_of_statistics_says_why_it_selects_none() {
    for (filter, words) in [
        ("type == stat", "-Y cannot select stat records"),
        (
            "type == queue || type == message",
            "-Y cannot select queue records",
        ),
        ("p99_ms > 1", "no record matches"),
    ] {
        let mut command = amqp_inspect();
        command.args([
            "captures/hello.pcap",
            "--show",
            "stats",
            "--json",
            "-Y",
            filter,
        ]);
        let stderr = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert!(stderr.contains(words), "{filter}: {stderr}");
    }
}
