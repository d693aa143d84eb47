//! What a person sees while a capture runs.

use std::io::Write;
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::amqp091::Script;
#[cfg(target_os = "linux")]
use crate::support::amqp091::{Properties, method, short};
use crate::support::planted::{BODY, SECRET, has_trace};
use crate::support::running::{BINARY, Running};
use crate::support::wire::pcap;
use crate::support::*;

#[cfg(target_os = "linux")]
const WIDTH: usize = 80;
#[cfg(target_os = "linux")]
const HEIGHT: usize = 24;

/// The lines before the report, when the capture comes through a pipe and is shown on a terminal.
#[cfg(target_os = "linux")]
fn on_a_terminal(script: &Script, flags: &str) -> Vec<String> {
    let capture = script.capture.file();
    let shell = format!(
        "stty cols {WIDTH} rows {HEIGHT}; cat \"$CAPTURE\" | \"$BINARY\" - --color never {flags}"
    );
    let output = Command::new("script")
        .args(["-qec", &shell, "/dev/null"])
        .envs([("BINARY", BINARY), ("SHELL", "/bin/sh")])
        .env("CAPTURE", capture.path())
        .env_remove("COLUMNS")
        .output()
        .unwrap();
    let screen = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{screen}");
    let lines = screen.lines().take_while(|line| !line.is_empty());
    lines.map(String::from).collect()
}

fn through_a_pipe(script: &Script, args: &[&str]) -> String {
    let mut run = amqp_inspect();
    let run = run.arg("-").args(args).write_stdin(script.capture.pcap());
    String::from_utf8(run.assert().success().get_output().stdout.clone()).unwrap()
}

/// Publishes this many messages in each of these seconds.
fn publish_for(script: &mut Script, seconds: usize, rate: usize) {
    for _ in 0..seconds * rate {
        // Each publish takes two packets of 10 µs.
        let pause = 1.0 / rate as f64 - 0.000_019_5;
        script.publish("jobs", "work").wait(pause);
    }
}

/// Has the broker close a new channel with an error.
#[cfg(target_os = "linux")]
fn fail_a_channel(script: &mut Script, channel: u16) {
    let reason = short("NOT_FOUND - no exchange 'ordrs'");
    let close = method(
        channel,
        20,
        40,
        &[&404u16.to_be_bytes(), &reason, &[0, 60, 0, 40]],
    );
    script.open_channel(channel).broker(&close);
    script.client(&method(channel, 20, 41, &[]));
    script.channel = 1;
}

#[cfg(target_os = "linux")]
fn count(lines: &[String], words: &str) -> usize {
    lines.iter().filter(|line| line.contains(words)).count()
}

#[test]
#[cfg(target_os = "linux")]
fn a_busy_broker_folds_into_rates_and_a_calm_one_is_listed_again() {
    let mut script = Script::open(0);
    publish_for(&mut script, 5, 200);
    script.wait(4.0).publish("jobs", "the last one");

    let lines = on_a_terminal(&script, "");
    assert!(count(&lines, "basic.publish") <= 100, "{lines:#?}");
    assert_eq!(count(&lines, "Too fast to list"), 1, "{lines:#?}");
    let row = lines.iter().find(|line| line.starts_with("22:13:22 "));
    let cells: Vec<_> = row.unwrap().split_whitespace().collect();
    assert_eq!(cells[1..], ["200", "0", "0", "0", "0", "–", "200"]);
    let calm = lines.iter().position(|line| line.contains("Calm again"));
    assert!(lines[calm.unwrap() + 1].ends_with("basic.publish jobs 12 B the last one"));
    assert!(lines.iter().all(|line| line.chars().count() <= WIDTH));

    assert_eq!(
        count(&on_a_terminal(&script, "--show commands"), "basic.publish"),
        1001
    );
    let piped = through_a_pipe(&script, &[]);
    assert_eq!(piped.matches(" 4 B work\n").count(), 1000);
}

#[test]
#[cfg(target_os = "linux")]
fn an_error_is_on_every_screen_that_follows_it() {
    let mut script = Script::open(0);
    publish_for(&mut script, 3, 100);
    fail_a_channel(&mut script, 2);
    publish_for(&mut script, 50, 30);
    publish_for(&mut script, 50, 2);

    for flags in ["", "-Y 'routing_key == \"jobs\"'"] {
        let lines = on_a_terminal(&script, flags);
        let first = lines.iter().position(|line| line.contains("no exchange"));
        let later = &lines[first.unwrap()..];
        assert!(later.len() > 4 * HEIGHT, "{lines:#?}");
        for screen in later.windows(HEIGHT - 1) {
            assert!(count(screen, "✖ channel-error") > 0, "{screen:#?}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_flood_of_one_finding_is_counted() {
    let mut script = Script::open(0);
    publish_for(&mut script, 2, 200);
    for _ in 0..50 {
        fail_a_channel(script.reconnect(), 2);
        script.close();
    }
    let lines = on_a_terminal(&script, "");
    assert_eq!(
        count(&lines, "✖ channel-error (so far)  conn"),
        3,
        "{lines:#?}"
    );
    assert_eq!(count(&lines, "and 47 more of ✖ channel-error"), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_listed_message_shows_its_size_id_and_body_within_the_width() {
    let properties = Properties {
        message_id: Some("0b9e2c1a-7a70-4a52-9d3e-5f1c0000beef"),
        ..Properties::default()
    };
    let body = format!("\x1b[2J\n  secret {}", "x".repeat(200));
    let mut script = Script::open(0);
    script.publish_with("jobs", properties, body.as_bytes());
    let line = |flags| {
        let mut lines = on_a_terminal(&script, flags).into_iter();
        lines.find(|line| line.contains("publish")).unwrap()
    };

    let whole = line("");
    assert!(
        whole.contains(r"basic.publish jobs 214 B id=…1c0000beef \x1b[2J secret x"),
        "{whole}"
    );
    assert_eq!(whole.chars().count(), WIDTH);
    assert!(line("--no-body").ends_with("jobs 214 B id=…1c0000beef"));
    // This filter selects the message, and not its command.
    assert!(line("-Y 'body.size > 100'").contains("─▶ publish jobs 214 B"));
}

#[test]
fn a_listed_message_shows_no_credential_and_no_body_that_is_left_out() {
    for (name, capture) in planted::conversations() {
        let listed = |flags: &[&str]| {
            let mut run = amqp_inspect();
            let run = run.arg("-").args(flags).env("COLUMNS", "1000");
            run.write_stdin(capture.pcap()).output().unwrap().stdout
        };
        let lines = listed(&[]);
        assert!(!lines.is_empty() && !has_trace(&lines, SECRET), "{name}");
        assert!(!has_trace(&listed(&["--no-body"]), BODY), "{name}");
    }
}

#[test]
fn statistics_of_a_running_capture_come_each_second() {
    let mut script = Script::open(0);
    publish_for(&mut script, 1, 7);
    assert!(!through_a_pipe(&script, &["--show", "stats"]).contains("ack p99"));

    // The packets are moved to the present second, which makes the pipe a running capture.
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let shift = (now.as_secs() - 1_700_000_000) * 1_000_000;
    let segments = script.capture.segments.iter();
    let capture = pcap(1, segments.map(|it| (it.micros + shift, it.ethernet())));
    let mut run = Running::start(Command::new(BINARY).args(["-", "--show", "stats"]));
    run.0.stdin.as_mut().unwrap().write_all(&capture).unwrap();

    let mut lines = run.output();
    assert!(
        lines
            .next()
            .unwrap()
            .starts_with("second    published  confirmed")
    );
    let mut published = lines.map(|line| line.split_whitespace().nth(1).unwrap().to_owned());
    assert_eq!(published.next().unwrap(), "7");
    assert_eq!(published.next().unwrap(), "0");
}
