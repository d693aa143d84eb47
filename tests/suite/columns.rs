//! -T fields, --csv and --group-by.

use crate::support::amqp091::*;
use crate::support::*;
use serde_json::{Value, json};

const MANUAL: &str = include_str!("../../docs/columns.md");

/// Runs with the capture on standard input, and the flags that are separated by spaces.
fn piped(script: &Script, flags: &str) -> String {
    let mut command = amqp_inspect();
    let run = command
        .arg("-")
        .args(flags.split(' '))
        .write_stdin(script.capture.pcap());
    String::from_utf8(run.assert().success().get_output().stdout.clone()).unwrap()
}

fn sample(command: &str) -> String {
    text(&Vec::from_iter(format!("captures/{command}").split(' ')))
}

fn publishing_json(body: &str) -> Script {
    let properties = Properties {
        content_type: Some("application/json"),
        ..Properties::default()
    };
    let mut script = Script::open(60);
    script.publish_with("q", properties, body.as_bytes());
    script
}

#[test]
fn each_command_in_the_manual_fills_its_last_row() {
    let commands = Vec::from_iter(
        MANUAL
            .lines()
            .filter_map(|line| line.strip_prefix("amqp-inspect captures/")),
    );
    assert!(commands.len() >= 4);
    for command in commands {
        let output = sample(command);
        let cells = Vec::from_iter(output.lines().last().unwrap().split([',', '\t']));
        assert_eq!(cells.len(), command.matches(" -e ").count(), "{command}");
        assert!(
            output.lines().count() > 1 && !cells.contains(&""),
            "{command}"
        );
    }
}

#[test]
fn each_record_of_json_that_has_a_field_gives_a_row() {
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let records = json(&["captures/fanout-topic.pcap"]);
    let rows = records
        .iter()
        .map(|it| format!("{}\t{}\n", cell(&it["method"]), cell(&it["body"]["size"])));
    let expected: String = rows.filter(|row| row != "\t\n").collect();
    assert!(expected.contains("basic.publish\t\n\t35\n"));
    assert_eq!(
        sample("fanout-topic.pcap -T fields -e method -e body.size"),
        expected
    );
}

#[test]
fn a_field_or_a_type_brings_in_its_records() {
    let mut script = Script::open(60);
    script.consume("q").deliver("q", 1, "x").requeue(1);
    assert_eq!(piped(&script, "-e outcome"), "reject\n");
    assert_eq!(
        piped(&script, "-Y type==settlement -e type -e queue"),
        "settlement\tq\n"
    );
    assert_eq!(piped(&script, "-Y kind==deliver -e type"), "message\n");
    assert_eq!(piped(&script, "-e max_unacked"), "1\n");
    assert!(piped(&script, "-e frame_type").contains("header\nbody\n"));
}

#[test]
fn lists_tables_and_missing_values_have_their_forms() {
    let script = publishing_json(
        r#"{"flat":[1,"a",null],"deep":[{"n":-1},{"n":2}],"none":[],"big":12345678901234567890123}"#,
    );
    let cell = |flags: &str| piped(&script, &format!("--show messages -e {flags}"));
    assert_eq!(cell("body.value.flat"), "1,a,null\n");
    assert_eq!(cell("body.value.deep"), "[{\"n\":-1},{\"n\":2}]\n");
    assert_eq!(
        cell("body.value.deep[0].n -e body.value.deep.n"),
        "-1\t'-1,2\n"
    );
    assert_eq!(
        cell("body.value.none -e priority -e body.value.big"),
        "[]\t\t12345678901234567890123\n"
    );
    assert_eq!(cell("priority"), "");
    assert_eq!(cell("exchange"), "\n");
    assert_eq!(cell("body.value.deep.n -E occurrence=l"), "2\n");
    assert_eq!(
        cell("body.value.flat -E aggregator=/s -E header=y"),
        "body.value.flat\n1 a null\n"
    );
    assert_eq!(
        cell("kind -e id -E separator=; -E quote=d"),
        "\"publish\";\"1\"\n"
    );
    assert_eq!(
        cell("kind -e body.text -e body.value.flat --no-body"),
        "publish\t\t\n"
    );
}

#[test]
fn wire_text_stays_one_harmless_cell() {
    let mut script = Script::open(60);
    script
        .publish("=cmd|' /C calc'!A0", "a,\"b\"\tc\nd\\\x1b[2J")
        .publish("-12.5", "@x");
    let flags = "--show messages -e routing_key -e body.text";
    assert_eq!(
        piped(&script, flags),
        "'=cmd|' /C calc'!A0\ta,\"b\"\\tc\\nd\\\\\\x1b[2J\n-12.5\t'@x\n"
    );
    assert_eq!(
        piped(&script, &format!("{flags} --csv")),
        "routing_key,body.text\n'=cmd|' /C calc'!A0,\"a,\"\"b\"\"\tc\nd\\\\x1b[2J\"\n-12.5,'@x\n"
    );
}

#[test]
fn a_column_shows_no_credential() {
    assert!(!sample("hello.pcap -e response -e args").contains("guest"));
    assert!(sample("hello.pcap -e response --show-secrets").contains("guest"));
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    for (flags, words) in [
        ("-e routingkey", "the nearest is \"routing_key\""),
        ("--group-by routingkey", "the nearest is \"routing_key\""),
        ("-e ip.src", "not Wireshark's"),
        ("-e conn==1", "one field"),
        ("-T fields", "-e <FIELD>"),
        ("--csv", "-e <FIELD>"),
        ("-e conn --json", "cannot be used with"),
        ("-e conn -T json", "-T fields"),
        ("-e conn -E separator=ab", "one character"),
    ] {
        let run = amqp_inspect()
            .arg("captures/hello.pcap")
            .args(flags.split(' '))
            .assert()
            .code(2);
        let error = String::from_utf8_lossy(&run.get_output().stderr);
        assert!(error.contains(words), "{flags}: {error}");
    }
}

#[test]
fn full_json_has_the_wire_types_of_headers() {
    let types = |flags: &[&str]| {
        let records = json(&[&["captures/properties.pcap", "--show", "messages"], flags].concat());
        records[0]["header_types"].clone()
    };
    assert_eq!(
        types(&["--full"]),
        json!({"userId": "int", "orderType": "string"})
    );
    assert_eq!(types(&[]), Value::Null);
    assert_eq!(
        sample("properties.pcap -Y header_types.B==ubyte -e header_types.l"),
        "long\nlong\n"
    );
}

/// Two `mail` tasks are acked after 1 s each, a `pdf` task is rejected, and one message has no task.
fn tasks() -> Script {
    let mut script = Script::open(60);
    script.consume("q");
    for (tag, task) in (1..).zip(["mail", "pdf", "mail"]) {
        let headers = text_entry("task", task);
        let properties = Properties {
            headers: Some(&headers),
            ..Properties::default()
        };
        script
            .publish_with("q", properties, b"x")
            .deliver_with("q", tag, properties, "x");
        match task {
            "mail" => script.wait(1.0).ack(tag),
            _ => script.requeue(tag),
        };
    }
    script.publish("q", "other");
    script
}

#[test]
fn a_group_has_its_messages_and_their_settlements() {
    let script = tasks();
    let records = parse(&piped(&script, "--group-by headers.task --json"));
    let groups = Vec::from_iter(records.iter().filter(|it| it["kind"] == "group"));
    let counts = groups.iter().map(|it| {
        ["value", "published", "delivered", "acked", "rejected"].map(|key| it[key].clone())
    });
    assert_eq!(
        json!(Vec::from_iter(counts)),
        json!([
            ["mail", 2, 2, 2, 0],
            ["pdf", 1, 1, 0, 1],
            [null, 1, 0, 0, 0]
        ])
    );
    assert!((990.0..1020.0).contains(&groups[0]["latencies"]["ack"]["p50_ms"].as_f64().unwrap()));

    assert_eq!(
        piped(
            &script,
            "--group-by headers.task -Y outcome==reject -e value -e rejected"
        ),
        "pdf\t1\n"
    );
    assert_eq!(
        piped(&script, "--group-by outcome -Y outcome -e value -e acked"),
        "ack\t2\nreject\t0\n"
    );
    let output = piped(&script, "--group-by headers.task");
    insta::assert_snapshot!(output[output.find("Groups").unwrap()..]);
    assert!(
        piped(&script, "--group-by headers.tusk")
            .contains("no message or settlement has headers.tusk")
    );
}

#[test]
fn values_beyond_the_limit_are_counted_together() {
    let mut script = Script::open(60);
    script.repeat(1200, |it, _| it.publish("q", "x"));
    let rows = piped(&script, "--group-by id -e value -e other_values -e count");
    assert_eq!(rows.lines().count(), 1001);
    assert!(rows.starts_with("1\t\t1\n") && rows.ends_with("\ttrue\t200\n"));
    assert!(piped(&script, "--group-by id").contains("25 of 1,000 values"));
}
