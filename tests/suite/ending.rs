//! What ends a run early: a count, a duration, a signal, or a reader that goes away.

#[cfg(unix)]
use std::fs::File;
use std::io::{Read, Write};
#[cfg(unix)]
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
#[cfg(unix)]
use std::thread;
#[cfg(unix)]
use std::time::Duration;

use crate::support::running::{BINARY, Running};
use crate::support::*;

const HELLO: &[u8] = include_bytes!("../../captures/hello.pcap");

fn start(args: &[&str]) -> Running {
    Running::start(Command::new(BINARY).args(args))
}

/// A run on a pipe that has been given the whole of hello.pcap and stays open.
fn on_open_pipe(args: &[&str]) -> Running {
    let mut run = start(&[&["-", "--json"], args].concat());
    run.0.stdin.as_mut().unwrap().write_all(HELLO).unwrap();
    run
}

/// A run on a long file. It has begun to write, and cannot finish until its output is read.
fn on_long_file() -> (Running, tempfile::NamedTempFile) {
    const TX_SELECT: &[u8] = b"\x01\0\x01\0\0\0\x04\0\x5a\0\x0a\xce";
    let mut capture = wire::Capture::default();
    let conn = capture.connect(5672);
    capture.send(
        conn,
        wire::Side::Client,
        &[b"AMQP\0\0\x09\x01", &TX_SELECT.repeat(200_000)[..]].concat(),
    );
    let file = capture.file();
    let mut run = start(&[file.path().to_str().unwrap(), "--json"]);
    run.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    (run, file)
}

#[test]
fn a_count_ends_a_file_or_an_open_pipe() {
    let records = json(&["captures/hello.pcap", "-c", "21"]);
    assert_eq!(records.last().unwrap()["packets"], 21);
    assert_eq!(
        on_open_pipe(&["-c", "21"])
            .output()
            .records()
            .collect::<Vec<_>>(),
        records
    );
}

#[test]
fn a_duration_ends_an_open_pipe() {
    let mut run = on_open_pipe(&["--duration", "0.2s"]);
    assert_eq!(run.output().records().last().unwrap()["type"], "summary");
    assert!(run.status().success());
}

#[cfg(unix)]
#[test]
fn a_signal_ends_an_open_pipe_with_all_that_it_gave() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut run = on_open_pipe(&[]);
        let mut output = run.output();
        output.next().unwrap();
        run.signal(signal);
        assert_eq!(output.records().last().unwrap()["messages"], 20);
        assert!(run.status().success());
    }
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_pipe_that_has_sent_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fifo");
    assert!(
        Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    let mut run = start(&[path.to_str().unwrap(), "--json"]);
    // This returns once the other end is open too.
    let _writer = File::create(&path).unwrap();
    run.interrupt();
    assert_eq!(run.output().records().last().unwrap()["packets"], 0);
    assert!(run.status().success());
}

#[test]
fn a_signal_ends_a_long_file_with_a_warning_and_the_summary() {
    let (mut run, _file) = on_long_file();
    run.interrupt();
    assert!(
        run.output()
            .last()
            .unwrap()
            .starts_with(r#"{"type":"summary""#)
    );
    assert!(run.errors().any(|line| line.contains("interrupted")));
    assert!(run.status().success());
}

#[cfg(unix)]
#[test]
fn a_second_signal_ends_a_blocked_run() {
    let (mut run, _file) = on_long_file();
    for _ in 0..100 {
        if run.0.try_wait().unwrap().is_none() {
            run.interrupt();
            thread::sleep(Duration::from_millis(20));
        }
    }
    assert_eq!(run.status().signal(), Some(libc::SIGINT));
}

#[cfg(unix)]
#[test]
fn an_idle_pipe_ends_when_the_reader_goes_away() {
    let mut run = start(&["-"]);
    drop(run.0.stdout.take());
    assert!(run.status().success());
    assert_eq!(run.errors().next(), None);
}

#[test]
fn flags_of_a_live_capture_are_refused_on_a_file() {
    for (flags, advice) in [
        (["-f", "port 1"], "use -Y"),
        (["--duration", "5s"], "use -c"),
    ] {
        let refused = amqp_inspect()
            .arg("captures/hello.pcap")
            .args(flags)
            .assert()
            .code(2);
        assert!(String::from_utf8_lossy(&refused.get_output().stderr).contains(advice));
    }
}
