//! --since and --until.

use crate::support::amqp091::*;
use crate::support::planted::{self, SECRET, has_trace};
use crate::support::wire::Flag::Reset;
use crate::support::wire::Side::Broker;
use crate::support::*;
use serde_json::{Value, json};

/// Returns standard output and standard error. `-` among the flags pipes the capture in.
fn run(script: &Script, flags: &[&str], status: i32) -> (String, String) {
    let file = script.capture.file();
    let mut command = amqp_inspect();
    if flags.contains(&"-") {
        command.write_stdin(script.capture.pcap());
    } else {
        command.arg(file.path());
    }
    let run = command.env("TZ", "CET-1").args(flags).assert().code(status);
    let output = run.get_output();
    [&output.stdout, &output.stderr]
        .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        .into()
}

fn records(script: &Script, flags: &[&str]) -> Vec<Value> {
    parse(&run(script, &[flags, &["--json"]].concat(), 0).0)
}

/// Publishes three messages at this interval, from 2023-11-14 22:13:20 UTC on.
fn publishing_every(seconds: f64) -> Script {
    let mut script = Script::joined(5672);
    script.repeat(3, |it, _| it.publish("jobs", "x").wait(seconds));
    script
}

fn ids(script: &Script, flags: &[&str]) -> Value {
    of_type(&records(script, flags), "message")
        .iter()
        .map(|it| it["id"].clone())
        .collect()
}

#[test]
fn a_time_is_a_date_a_time_of_day_or_an_offset() {
    let script = publishing_every(60.0);
    for flags in [
        &["--since", "30s", "--until", "1m30s"][..],
        &["--since", "30", "--until", "90.5", "-"],
        &["--since", "22:14", "--until", "22:14"],
        &["--since", "23:14", "--until", "23:14:20", "--time", "local"],
        &[
            "--since",
            "2023-11-14 22:14",
            "--until",
            "2023-11-14T23:14+01:00",
        ],
        &["--since", "1700000030", "--until", "22:15:00"],
        &["--since", "22:14:20", "--until", "22:14:20"],
        &[
            "--since",
            "2023-11-14 22:14:10",
            "--until",
            "2023-11-14 22:14",
        ],
    ] {
        assert_eq!(ids(&script, flags), json!([2]), "{flags:?}");
    }
    let time = &records(&script, &["-Y", "id == 2"])[0]["time"];
    let time = time.as_str().unwrap();
    assert_eq!(
        ids(&script, &["--since", time, "--until", time]),
        json!([2])
    );

    for bad in ["yesterday", "25:00:00", "5m ago", "nan", "1e99", ""] {
        assert!(
            run(&script, &["--since", bad], 2)
                .1
                .contains("an offset from the first packet"),
            "{bad}"
        );
    }
    assert!(
        run(&script, &["--since", "9", "--until", "3"], 2)
            .1
            .contains("earlier than --since")
    );
}

#[test]
fn a_time_of_day_is_on_the_day_that_the_capture_has() {
    // The second and the third are at 06:13 and 14:13 on the next day.
    let overnight = publishing_every(8.0 * 3600.0);
    assert_eq!(ids(&overnight, &["--since", "14:00"]), json!([3]));
    assert_eq!(
        ids(&overnight, &["--since", "23:00", "--until", "07:00"]),
        json!([2])
    );
    assert_eq!(
        ids(&overnight, &["--since", "06:00", "--until", "07:00", "-"]),
        json!([2])
    );
    let short = publishing_every(1.0);
    assert_eq!(ids(&short, &["--since", "00:00"]), json!([1, 2, 3]));
    assert_eq!(
        ids(&short, &["--since", "22:00", "--until", "00:30"]),
        json!([1, 2, 3])
    );
}

#[test]
fn a_range_that_misses_the_capture_says_so() {
    let script = publishing_every(1.0);
    for flags in [
        ["--since", "1h"],
        ["--until", "22:00"],
        ["--since", "9999-01-01"],
    ] {
        let (_, warning) = run(&script, &[&flags[..], &["--json"]].concat(), 0);
        assert!(
            warning.contains("which runs from 2023-11-14 22:13:20"),
            "{warning}"
        );
    }
    assert_eq!(run(&script, &["--since", "1s"], 0).1, "");
}

#[test]
fn a_finding_is_shown_while_it_holds_and_the_verdict_stays_whole() {
    // The window is full from the start until 20 s.
    let mut script = Script::open(0);
    script
        .qos(1, false)
        .consume("q")
        .deliver("q", 1, "a")
        .wait(20.0)
        .ack(1);
    script.deliver("q", 2, "b").ack(2).wait(100.0).close();
    let has_stall = |since| {
        records(&script, &["--since", since])
            .iter()
            .any(|it| it["code"] == "prefetch-stall")
    };
    assert!(has_stall("10s") && !has_stall("100s"));

    let late = records(&script, &["--since", "100s"]);
    let summary = late.last().unwrap();
    assert_eq!([&summary["warnings"], &summary["messages"]], [1, 2]);
    assert_eq!(
        [
            &summary["range"]["trouble_outside"],
            &summary["range"]["messages"]
        ],
        [1, 0]
    );
    assert_eq!(of_type(&late, "connection").len(), 1);

    let (report, _) = run(&script, &["--since", "100s", "--fail-on", "warning"], 1);
    assert!(
        report.contains("1 warning") && report.contains("lies outside"),
        "{report}"
    );
    assert!(
        run(&script, &["--since", "100s", "--show", "findings"], 0)
            .1
            .contains("outside the time range")
    );
}

#[test]
fn a_finding_lasts_beyond_the_occurrences_that_it_cites() {
    let mut script = Script::open(0);
    script.confirms().repeat(20, |it, tag| {
        it.publish("q", "x")
            .broker(&method(1, 60, 120, &[&tag.to_be_bytes(), &[0]]))
            .wait(1.0)
    });
    script.wait(60.0).close();
    let is_shown = |since| {
        records(&script, &["--since", since])
            .iter()
            .any(|it| it["code"] == "publish-nacked")
    };
    assert!(is_shown("15s") && !is_shown("30s"));
}

#[test]
fn statistics_cover_the_range_and_a_journey_stays_whole() {
    let mut script = Script::open(0);
    script.consume("q").repeat(10, |it, tag| {
        let body = tag.to_string();
        it.publish("q", &body)
            .deliver("q", tag, &body)
            .wait(10.0)
            .ack(tag)
    });
    let stats = records(
        &script,
        &["--show", "stats", "--since", "15s", "--until", "40.5s"],
    );
    let published = stats
        .iter()
        .find(|it| it["kind"] == "rate" && it["name"] == "published")
        .unwrap();
    assert_eq!(published["count"], 3);
    assert!(
        (0.14..0.15).contains(&published["per_second"].as_f64().unwrap()),
        "{published}"
    );

    let (journeys, _) = run(&script, &["--show", "journeys", "--until", "5s"], 0);
    assert!(
        journeys.contains("1 message published") && journeys.contains("acked in 10"),
        "{journeys}"
    );
}

#[test]
fn a_saved_range_has_its_packets_and_no_credential_wherever_it_is_cut() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("part.pcapng");
    let saved = saved.to_str().unwrap();
    let file = planted::amqp091().file();
    let capture = file.path().to_str().unwrap();
    let commands = json(&[capture, "--show", "commands"]);
    assert!(has_trace(&std::fs::read(capture).unwrap(), SECRET));
    for command in commands.iter().step_by(2) {
        for flag in ["--since", "--until"] {
            text(&[
                capture,
                flag,
                command["time"].as_str().unwrap(),
                "-w",
                saved,
            ]);
            assert!(!has_trace(&std::fs::read(saved).unwrap(), SECRET));
            assert!(json(&[saved]).last().unwrap()["packets"].as_u64() > Some(0));
        }
    }

    let script = publishing_every(60.0);
    for more in [
        &[][..],
        &["-"],
        &["--conn", "1", "-"],
        &["-Y", "routing_key == jobs"],
    ] {
        run(
            &script,
            &[&["--since", "30s", "--until", "90s", "-w", saved], more].concat(),
            0,
        );
        let records = json(&[saved]);
        let messages = of_type(&records, "message");
        assert!(
            messages.len() == 1 && messages[0]["time"].as_str().unwrap().contains("22:14:20"),
            "{more:?}"
        );
    }
}

#[test]
fn saving_a_connection_that_is_not_there_fails_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("new.pcapng");
    let (_, errors) = run(
        &publishing_every(1.0),
        &["--conn", "typo", "-w", saved.to_str().unwrap()],
        2,
    );
    assert!(
        errors.contains("matches none") && errors.contains("nothing was saved"),
        "{errors}"
    );
    assert!(!saved.exists());
}

#[test]
fn the_next_command_keeps_the_range() {
    let mut script = Script::open(600);
    script.wait(40.0).tcp(Broker, Reset);
    let capture = script.capture.file();
    let path = capture.path().to_str().unwrap();
    assert!(text(&[path, "--since", "30s"]).contains("--since 30s --show"));
    assert!(!text(&[path]).contains("--since"));
}
