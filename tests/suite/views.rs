//! The text views, as a user sees them.

#[cfg(target_os = "linux")]
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::Command;

use crate::support::amqp091::{HEARTBEAT, Properties, Script, long, method, short};
use crate::support::running::{BINARY, Running};
use crate::support::wire::{self, Capture, Flag, Side};
use crate::support::{amqp_inspect, text};
use insta::assert_snapshot;
#[cfg(target_os = "linux")]
use rustix::pty;
#[cfg(target_os = "linux")]
use rustix::termios::{Winsize, tcsetwinsize};
use unicode_width::UnicodeWidthStr;

fn at_width(width: usize, args: &[&str]) -> String {
    let run = amqp_inspect()
        .env("COLUMNS", width.to_string())
        .args(args)
        .assert()
        .success();
    String::from_utf8(run.get_output().stdout.clone()).unwrap()
}

fn shown(script: &Script, args: &[&str]) -> String {
    text(&[&[script.capture.file().path().to_str().unwrap()], args].concat())
}

/// Standard output and standard error, for a capture on standard input.
fn piped(capture: Vec<u8>, args: &[&str]) -> (String, String) {
    let output = amqp_inspect()
        .arg("-")
        .args(args)
        .write_stdin(capture)
        .assert()
        .success()
        .get_output()
        .clone();
    (
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[cfg(target_os = "linux")]
fn on_terminal(rows: u16, capture: &str) -> String {
    let master = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
    pty::unlockpt(&master).unwrap();
    tcsetwinsize(
        &master,
        Winsize {
            ws_row: rows,
            ws_col: 100,
            ws_xpixel: 0,
            ws_ypixel: 0,
        },
    )
    .unwrap();
    let flags = pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC;
    let terminal = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
    let mut child = Command::new(BINARY)
        .args([capture, "--color", "never"])
        .stdout(terminal)
        .spawn()
        .unwrap();
    let mut shown = Vec::new();
    // A terminal whose other end has closed gives an error, and no end of file.
    File::from(master).read_to_end(&mut shown).ok();
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap()
}

fn lines_with<'a>(output: &'a str, words: &str) -> Vec<&'a str> {
    output.lines().filter(|line| line.contains(words)).collect()
}

#[test]
fn the_views_of_the_samples() {
    for (name, width, args) in [
        ("report", 110, "hello.pcap"),
        ("report_of_an_incident", 80, "heartbeat-client-blocked.pcap"),
        ("findings", 100, "double-ack.pcap --show findings"),
        (
            "connections",
            132,
            "fanout-topic.pcap --show summary,connections",
        ),
        (
            "messages",
            100,
            "properties.pcap --show messages -Y kind==\"deliver\"",
        ),
        ("jms", 110, "jms-openwire.pcap --show messages -Y id==1"),
        (
            "timeline",
            120,
            "prefetch-stall.pcap --show timeline --conn thumbnailer",
        ),
        (
            "heartbeats",
            110,
            "heartbeat-client-blocked.pcap --show heartbeats --ascii",
        ),
        (
            "commands",
            110,
            "double-ack.pcap --show commands --time relative",
        ),
        ("frames", 110, "double-ack.pcap --show frames --channel 1"),
    ] {
        let args = format!("captures/{args}");
        assert_snapshot!(name, at_width(width, &args.split(' ').collect::<Vec<_>>()));
    }
}

#[test]
fn no_view_passes_on_what_a_terminal_would_obey() {
    let hostile = "\x1b]0;x\x07\r\u{9b}2J\u{202e}\x7f";
    let headers = [short(hostile), b"S".to_vec(), long(hostile.as_bytes())].concat();
    let properties = Properties {
        headers: Some(&headers),
        message_id: Some(hostile),
        ..Properties::default()
    };
    let mut script = Script::open(60);
    script.consume(hostile).publish_with(
        hostile,
        properties,
        format!("{hostile} and plain words after it, enough to be text").as_bytes(),
    );
    script.deliver(hostile, 1, "[\"\u{9b}\u{202e}\"]");
    script.broker(&method(
        1,
        20,
        40,
        &[&[1, 148], &short(hostile), &[0, 60, 0, 40]],
    ));
    let file = script.capture.file();
    let path = file.path().to_str().unwrap();
    let live = piped(script.capture.pcap(), &[]).0;
    for output in [
        text(&[path]),
        text(&[path, "--show", "all"]),
        text(&[path, "--show", "all", "--full"]),
        live,
    ] {
        assert!(
            !output.contains(|it: char| it.is_control() && it != '\n' || it == '\u{202e}'),
            "{output:?}"
        );
        assert!(
            output.contains(r"\x1b]0;x\x07\r\u{9b}2J\u{202e}\x7f")
                && output.contains("channel-error")
        );
    }
}

#[test]
fn a_password_is_masked_in_hex_too() {
    let script = Script::open(60);
    let dumped = |args: &[&str]| -> Vec<u8> {
        let output = shown(&script, &[&["--show", "frames", "--full"], args].concat());
        let rows = output.lines().filter(|line| line.starts_with("    0"));
        rows.flat_map(|row| {
            row[10..57]
                .split_whitespace()
                .map(|it| u8::from_str_radix(it, 16).unwrap())
        })
        .collect()
    };
    let holds =
        |bytes: Vec<u8>, part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
    assert!(holds(dumped(&["--show-secrets"]), b"\0app\0s3cr3t-pw"));
    assert!(holds(dumped(&[]), b"\0app\0*********"));
    assert!(!shown(&script, &["--show", "all", "--full"]).contains("s3cr"));
}

#[test]
fn everything_but_a_command_to_copy_fits_the_terminal() {
    for width in [60, 80, 200] {
        for capture in [
            "captures/properties.pcap",
            "captures/memory-alarm.pcap",
            "captures/jms-openwire.pcap",
        ] {
            let views = "summary,findings,connections,messages,timeline,heartbeats";
            let output =
                at_width(width, &[capture]) + &at_width(width, &[capture, "--show", views]);
            let mut border = 0;
            let is_command = |line: &str| {
                ["Next ", "curl ", "amqp-inspect "]
                    .iter()
                    .any(|word| line.trim_start().starts_with(word))
            };
            for line in output.lines().filter(|line| !is_command(line)) {
                assert!(line.width() <= width, "{width}: {line}");
                border = if line.starts_with('┌') {
                    line.width()
                } else {
                    border
                };
                assert!(
                    !line.starts_with('│') || line.width() == border,
                    "{width}: {line}"
                );
            }
        }
    }
}

#[test]
fn colour_is_for_terminals_and_changes_nothing_else() {
    let capture = "captures/double-ack.pcap";
    let (plain, coloured) = (text(&[capture]), text(&[capture, "--color", "always"]));
    assert!(!plain.contains('\x1b') && coloured.contains("\x1b[31m"));
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
    let forced = || {
        amqp_inspect()
            .arg(capture)
            .env("CLICOLOR_FORCE", "1")
            .env_remove("NO_COLOR")
            .output()
    };
    assert_eq!(forced().unwrap().stdout, coloured.as_bytes());
    amqp_inspect()
        .arg(capture)
        .envs([("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")])
        .assert()
        .stdout(plain);
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_that_is_too_short_for_the_report_ends_with_the_verdict() {
    let verdict = "✖ 2 errors: unknown-delivery-tag. Led to channel-error.";
    let [short, tall] = [24, 200].map(|rows| on_terminal(rows, "captures/double-ack.pcap"));
    assert_eq!(
        short.lines().last(),
        Some(&*format!("{verdict} See above, or --show findings."))
    );
    assert_eq!(lines_with(&tall, verdict), [verdict]);
    assert_eq!(
        on_terminal(24, "captures/hello.pcap").lines().last(),
        Some("✔ No errors or warnings.")
    );
}

#[test]
fn ascii_leaves_no_glyph() {
    for capture in [
        "captures/heartbeat-client-blocked.pcap",
        "captures/poison-loop.pcap",
    ] {
        let output = text(&[capture, "--ascii"]) + &text(&[capture, "--ascii", "--show", "all"]);
        assert_eq!(output.lines().find(|line| !line.is_ascii()), None);
    }
}

#[test]
fn the_report_keeps_its_budget_and_the_views_are_complete() {
    let headers: Vec<u8> = (0..300)
        .flat_map(|it| [short(&format!("h{it}")), vec![b't', 1]].concat())
        .collect();
    let properties = Properties {
        headers: Some(&headers),
        ..Properties::default()
    };
    let mut script = Script::open(600);
    for number in 0..700 {
        let queue = format!("{}.{number}", "long-name".repeat(20));
        script
            .qos(1, false)
            .consume(&queue)
            .deliver(&queue, 1, "job");
        match number % 4 {
            0 => script.ack(1).ack(1).close(),
            1 => script.wait(6.0).tcp(Side::Client, Flag::Reset),
            2 => script.broker(&method(0, 10, 50, &[&[1, 64], &short(&queue), &[0; 4]])),
            _ => script.repeat(if number == 3 { 200 } else { 0 }, |it, prefetch| {
                it.qos(prefetch as u16, false)
            }),
        };
        script.reconnect();
    }
    script.repeat(20, |it, key| {
        it.publish_with(&key.to_string(), properties, &[b'x'; 9000])
    });
    let file = script.capture.file();
    let path = file.path().to_str().unwrap();
    for width in [40, 80, 132] {
        let report = at_width(width, &[path]);
        assert!(
            report.starts_with('✖') && report.lines().count() <= 150,
            "{report}"
        );
        for view in [
            "findings",
            "connections",
            "messages",
            "timeline",
            "heartbeats",
        ] {
            let words: Vec<_> = report
                .split([' ', '\n', '.'])
                .filter(|word| !word.is_empty())
                .collect();
            assert!(
                words.windows(2).any(|pair| pair == ["--show", view]),
                "{view}: {report}"
            );
        }
    }
    let views = text(&[path, "--show", "findings,connections,timeline"]);
    assert_eq!(lines_with(&views, "┆ 10.1.0.1:").len(), 701);
    assert_eq!(
        lines_with(&views, "✖ unknown-delivery-tag  conn").len(),
        175
    );
    assert_eq!(lines_with(&views, "basic.qos prefetch=").len(), 900);
}

#[test]
fn runs_fold_although_they_alternate_and_full_unfolds_them() {
    let mut script = Script::open(60);
    script
        .qos(5, false)
        .consume("jobs")
        .repeat(300, |it, tag| it.deliver("jobs", tag, "job").ack(tag));
    script
        .call(90, 10, &[])
        .repeat(100, |it, _| it.publish("out", "x").call(90, 20, &[]));
    let folded = shown(&script, &["--show", "timeline", "--channel", "1"]);
    assert!(
        folded.contains("╭◀─ basic.deliver ×300 jobs, tags 1–300, 900 B"),
        "{folded}"
    );
    assert!(
        folded.contains("╰─▶ basic.ack ×300 tags 1–300") && folded.contains("tx.commit ×99"),
        "{folded}"
    );
    assert!(folded.lines().count() < 16, "{folded}");
    assert_eq!(
        lines_with(
            &shown(&script, &["--show", "timeline", "--full"]),
            "basic.ack"
        )
        .len(),
        300
    );
}

#[test]
fn a_pause_ends_a_run_unless_it_is_the_pace() {
    let mut script = Script::open(600);
    script
        .repeat(50, |it, _| it.wait(2.0).publish("ticks", "t"))
        .wait(30.0)
        .publish("ticks", "t");
    let timeline = shown(&script, &["--show", "timeline"]);
    let publishes = lines_with(&timeline, "basic.publish");
    assert!(
        matches!(publishes[..], [_, steady, late] if steady.contains("×49") && late.contains("+30.0 s")),
        "{timeline}"
    );
}

#[test]
fn a_connection_without_channels_has_one_timeline() {
    let timeline = text(&[
        "captures/jms-openwire.pcap",
        "--show",
        "timeline",
        "--conn",
        "2",
    ]);
    assert_eq!(lines_with(&timeline, "Delta").len(), 1);
    assert!(
        timeline.contains("MessageDispatch ×13 queue://orders"),
        "{timeline}"
    );
}

#[test]
fn an_unknown_timeout_is_not_judged() {
    let mut script = Script::joined(5672);
    script
        .publish("jobs", "job")
        // The timeout is inferred only from the broker's heartbeats, and it sends just one.
        .idle(30.0)
        .wait(30.0)
        .client(HEARTBEAT);
    let unknown = shown(&script, &["--show", "heartbeats"]);
    assert!(
        ["every 30.0 s", "not judged", "--heartbeat"]
            .iter()
            .all(|it| unknown.contains(it)),
        "{unknown}"
    );
    let given = shown(&script, &["--show", "heartbeats", "--heartbeat", "60"]);
    assert!(
        given.contains("60 s, given") && given.contains("┆ ok") && !given.contains("--heartbeat"),
        "{given}"
    );
}

#[test]
fn a_long_body_is_cut_with_a_word_on_how_to_see_it() {
    let mut script = Script::open(60);
    script.publish("files", &("键".repeat(100_000) + "THE-END"));
    let messages = |args: &[&str]| shown(&script, &[&["--show", "messages"], args].concat());
    let cut = messages(&[]);
    assert!(cut.contains("all 293.0 KiB with --full") && !cut.contains("THE-END"));
    assert_eq!(messages(&["--full"]).matches('键').count(), 100_000);
    assert!(
        !messages(&["--no-body", "--full"]).contains('键')
            && !shown(&script, &["--no-body"]).contains('键')
    );
}

#[cfg(unix)]
#[test]
fn the_next_command_quotes_the_path_and_runs() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("it's $HOME.pcap");
    std::fs::copy(
        concat!(env!("CARGO_MANIFEST_DIR"), "/captures/double-ack.pcap"),
        &path,
    )
    .unwrap();
    let report = text(&[path.to_str().unwrap()]);
    let next = lines_with(&report, "  Next")[0].replace("Next   amqp-inspect", "\"$0\"");
    let output = Command::new("sh")
        .args(["-c", &next, BINARY])
        .output()
        .unwrap();
    assert!(
        String::from_utf8(output.stdout)
            .unwrap()
            .contains("basic.ack")
    );
}

#[test]
fn a_pipe_gets_commands_and_findings_as_they_happen_and_then_the_report() {
    let (output, _) = piped(
        include_bytes!("../../captures/heartbeat-client-blocked.pcap").to_vec(),
        &[],
    );
    let order = [
        "─▶ basic.consume ",
        "heartbeat-missed (so far)",
        "client silent for 8.38 s",
        "\n✖ 1 error",
        "\nHeartbeats",
    ];
    assert!(
        order
            .map(|words| output.find(words).expect(words))
            .is_sorted()
    );
}

/// A file's lines are formatted in batches on another thread, and a pipe's as they come.
#[test]
fn a_file_and_a_pipe_list_the_same_commands() {
    let mut script = Script::open(60);
    script.qos(10, false).consume("jobs");
    for tag in 1..=5000 {
        script
            .publish("jobs", "job")
            .deliver("jobs", tag, "job")
            .ack(tag);
    }
    script.close();
    for flags in [&["--color", "never"][..], &["--color", "always", "--full"]] {
        let args = [&["--show", "commands"], flags].concat();
        let of_file = shown(&script, &args);
        let (of_pipe, _) = piped(script.capture.pcap(), &args);
        assert_eq!(of_file.matches("basic.deliver").count(), 5000);
        assert!(of_file == of_pipe, "{flags:?}");
    }
}

/// A file's tables are drawn in batches too, except where a large body follows its table.
#[test]
fn a_file_and_a_pipe_list_the_same_messages() {
    let mut script = Script::open(60);
    let large = "x".repeat(70_000);
    for number in 1..=1500 {
        script.publish("jobs", if number % 700 == 0 { &large } else { "job" });
    }
    script.close();
    for (flags, large_bodies) in [
        (&["--color", "never"][..], 0),
        (&["--color", "always", "--full"], 2),
    ] {
        let args = [&["--show", "messages"], flags].concat();
        let of_file = shown(&script, &args);
        let (of_pipe, _) = piped(script.capture.pcap(), &args);
        assert_eq!(of_file.matches("Envelope").count(), 1500);
        assert_eq!(of_file.matches("follows the table").count(), large_bodies);
        assert!(of_file == of_pipe, "{flags:?}");
    }
}

#[test]
fn listings_of_a_file_follow_each_other_whole() {
    let view = |views| text(&["captures/rpc.pcap", "--show", views]);
    assert_eq!(
        view("messages,commands"),
        view("commands") + "\n" + &view("messages")
    );
    assert_eq!(
        view("commands,summary"),
        view("summary") + "\n" + &view("commands")
    );
}

#[test]
fn a_capture_without_broker_traffic_says_what_it_holds() {
    let mut capture = Capture::default();
    let conn = capture.connect(8080);
    capture.send(conn, Side::Client, &[0xaa; 500]);
    let (report, warnings) = piped(capture.pcap(), &[]);
    assert!(
        report.starts_with("⚠ No broker traffic.") && report.contains("1 connection to port 8080"),
        "{report}"
    );
    assert_eq!(warnings, "");
    assert!(
        piped(capture.pcap(), &["--json"])
            .1
            .contains("no broker traffic. The input holds 1 connection to port 8080")
    );
    let (report, warnings) = piped(wire::pcap(127, [(0, vec![0; 60])]), &[]);
    assert!(
        [report, warnings]
            .iter()
            .all(|it| it.contains("1 packet of the unsupported link type 127"))
    );
}

#[test]
fn a_reader_that_goes_away_ends_every_view_quietly() {
    let mut script = Script::open(60);
    script.repeat(3000, |it, number| {
        it.qos(number as u16, false).publish("jobs", "job")
    });
    let file = script.capture.file();
    for view in ["commands", "frames", "messages", "timeline", "all"] {
        let mut running =
            Running::start(Command::new(BINARY).arg(file.path()).args(["--show", view]));
        assert!(
            BufReader::new(running.0.stdout.take().unwrap())
                .lines()
                .next()
                .is_some()
        );
        let mut errors = String::new();
        running
            .0
            .stderr
            .take()
            .unwrap()
            .read_to_string(&mut errors)
            .unwrap();
        assert_eq!(
            (running.status().code(), errors.as_str()),
            (Some(0), ""),
            "{view}"
        );
    }
}

#[test]
fn what_could_not_be_seen_is_not_shown_as_none() {
    let sealed = text(&["captures/tls.pcap", "--show", "connections,heartbeats"]);
    assert!(
        sealed.contains("┆ encrypted") && !sealed.contains("┆ none") && !sealed.contains("┆ 0 "),
        "{sealed}"
    );

    let mut script = Script::open(60);
    script
        .consume("q")
        .deliver("q", 1, "x")
        .ack(1)
        .only_from(Side::Client);
    let one_sided = shown(&script, &["--show", "connections"]);
    assert!(
        one_sided.contains("broker not captured") && !one_sided.contains("none"),
        "{one_sided}"
    );
}

#[test]
fn commands_alone_are_the_lines_that_they_are_among_other_views() {
    let mut script = Script::open(60);
    script.consume("q").repeat(3000, |it, tag| {
        it.publish("q", "m").deliver("q", tag, "m").ack(tag)
    });
    for colour in ["always", "never"] {
        let [alone, first] = ["commands", "commands,findings"]
            .map(|views| shown(&script, &["--show", views, "--color", colour]));
        assert!(lines_with(&alone, "basic.ack").len() == 3000 && first.starts_with(&alone));
    }
}

#[test]
fn a_bracket_starts_with_the_publish_and_not_with_its_nack() {
    let mut script = crate::support::amqp091::Script::open(60);
    script.confirms().repeat(8, |it, tag| {
        it.publish("jobs", "x")
            .broker(&crate::support::amqp091::method(
                1,
                60,
                120,
                &[&tag.to_be_bytes(), &[0]],
            ))
    });
    let timeline = text(&[
        script.capture.file().path().to_str().unwrap(),
        "--show",
        "timeline",
    ]);
    let starts: Vec<_> = timeline.lines().filter(|line| line.contains('╭')).collect();
    assert!(
        matches!(starts[..], [only] if only.contains("basic.publish ×7")),
        "{timeline}"
    );
}

#[test]
fn the_report_calls_two_values_the_same_only_if_it_has_compared_all_of_them() {
    let report = |published: &str, delivered: &str| {
        let mut script = Script::open(0);
        script
            .consume("jobs")
            .publish("jobs", published)
            .deliver("jobs", 1, delivered);
        shown(&script, &[])
    };
    assert!(!report("short", "short").contains("starts the same"));
    let start = "x".repeat(9000);
    let cut = report(&format!("{start}a"), &format!("{start}b"));
    assert!(cut.contains("starts the same"), "{cut}");
}
