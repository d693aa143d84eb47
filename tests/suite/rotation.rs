//! `-b` rotates the files of `-w`, and the commands that a report suggests can read them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use crate::export::packets;
use crate::support::amqp091::{Properties, Script, publish, text_entry};
use crate::support::planted::{SECRET, has_trace};
use crate::support::running::{BINARY, Running};
use crate::support::*;

const FANOUT: &str = "captures/fanout-topic.pcap";

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// Saves a capture that comes through a pipe. Returns the report and the files in the folder.
fn save(capture: &[u8], folder: &Path, flags: &[&str]) -> (String, Vec<PathBuf>) {
    let mut run = amqp_inspect();
    run.args(["-", "-w"]).arg(folder.join("it's mq.pcapng"));
    let run = run.args(flags).write_stdin(capture).assert().success();
    let report = String::from_utf8(run.get_output().stdout.clone()).unwrap();
    (report, files_in(folder))
}

fn packets_of(files: &[PathBuf]) -> Vec<Vec<u8>> {
    let contents = files.iter().map(|file| fs::read(file).unwrap());
    contents.flat_map(|bytes| packets(&bytes)).collect()
}

/// Returns the packets that `-w` saves without `-b`.
fn unrotated(capture: &[u8]) -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    packets_of(&save(capture, folder.path(), &[]).1)
}

#[test]
fn the_files_hold_every_packet_and_each_opens_alone() {
    let capture = fs::read(FANOUT).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (_, files) = save(&capture, folder.path(), &["-b", "filesize:4"]);

    assert_eq!(packets_of(&files), unrotated(&capture));
    assert!(files.len() > 4);
    for (index, file) in files.iter().enumerate() {
        let name = file.file_name().unwrap().to_str().unwrap();
        let time = name.strip_prefix(&format!("it's mq_{:05}_", index + 1));
        assert_eq!(time.unwrap().len(), "20260101120000.pcapng".len());
        let size = file.metadata().unwrap().len();
        assert!(size < 5000 && (size >= 4000 || index + 1 == files.len()));
        amqp_inspect().arg(file).assert().success().stderr("");
    }
}

#[test]
fn a_duration_goes_by_the_packets_and_leaves_no_empty_file() {
    let mut script = Script::open(0);
    for pause in [4.0, 4.0, 4.0, 100.0] {
        script.wait(pause).publish("jobs", "work");
    }
    let folder = tempfile::tempdir().unwrap();
    let (_, files) = save(
        &script.capture.pcap(),
        folder.path(),
        &["-b", "duration:10"],
    );
    let counts = files.chunks(1).map(|file| packets_of(file).len());
    assert_eq!(
        Vec::from_iter(counts),
        [script.capture.segments.len() - 4, 2, 2]
    );
}

#[test]
fn only_the_oldest_files_of_this_run_are_deleted() {
    let capture = fs::read(FANOUT).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let flags = ["-b", "packets:10", "-b", "files:3"];
    let (_, earlier) = save(&capture, folder.path(), &flags);
    assert_eq!(packets_of(&earlier), unrotated(&capture)[130..]);

    let (_, all) = save(&capture, folder.path(), &flags);
    assert_eq!(all.len(), 6);
    assert_eq!(packets_of(&earlier), unrotated(&capture)[130..]);
}

/// Starts to save from a pipe, and returns once the start of the capture has made this many files.
fn start_saving(folder: &Path, flags: &[&str], start: &[u8], files: usize) -> Running {
    let mut command = Command::new(BINARY);
    command.args(["-", "--show", "summary", "-w"]);
    let mut run = Running::start(command.arg(folder.join("mq.pcapng")).args(flags));
    run.0.stdin.as_mut().unwrap().write_all(start).unwrap();
    let is_saved = |file: &PathBuf| file.extension().unwrap() == "pcapng";
    while files_in(folder).into_iter().filter(is_saved).count() < files {
        assert_eq!(run.0.try_wait().unwrap(), None);
        sleep(Duration::from_millis(10));
    }
    run
}

fn finish_saving(mut run: Running, rest: &[u8]) {
    run.0.stdin.take().unwrap().write_all(rest).unwrap();
    assert!(run.status().success());
}

#[test]
fn a_file_that_has_taken_the_name_of_one_of_ours_stays() {
    let capture = fs::read(FANOUT).unwrap();
    let (start, rest) = capture.split_at(200);
    let folder = tempfile::tempdir().unwrap();
    let flags = ["-b", "packets:10", "-b", "files:2"];
    let run = start_saving(folder.path(), &flags, start, 1);

    let is_first = |file: &PathBuf| file.to_str().unwrap().contains("mq_00001_");
    let first = files_in(folder.path()).into_iter().find(is_first).unwrap();
    fs::rename(&first, folder.path().join("kept")).unwrap();
    fs::write(&first, "notes").unwrap();
    finish_saving(run, rest);

    assert_eq!(fs::read(&first).unwrap(), b"notes");
    assert_eq!(files_in(folder.path()).len(), 4);
}

#[test]
fn a_credential_across_files_is_masked_and_a_late_frame_is_corrected_in_the_earlier_files() {
    let headers = text_entry("password", SECRET);
    let properties = Properties {
        headers: Some(&headers),
        ..Properties::default()
    };
    let frames = publish(1, "jobs", properties, b"work");
    let pieces: Vec<_> = frames.chunks(7).collect();
    let (early, late) = pieces.split_at(pieces.len() - 4);

    let mut script = Script::open(0);
    early.iter().for_each(|piece| _ = script.client(piece));
    let (start, packets_at_start) = (script.capture.pcap(), script.capture.segments.len());
    late.iter().for_each(|piece| _ = script.client(piece));
    let capture = script.capture.pcap();

    let folder = tempfile::tempdir().unwrap();
    let run = start_saving(
        folder.path(),
        &["-b", "packets:1"],
        &start,
        packets_at_start,
    );
    finish_saving(run, &capture[start.len()..]);

    let saved = packets_of(&files_in(folder.path()));
    assert_eq!(saved, unrotated(&capture));
    const HEADERS: usize = 54;
    let payloads: Vec<_> = saved.iter().map(|packet| &packet[HEADERS..]).collect();
    assert!(!has_trace(&payloads.concat(), SECRET));
}

#[test]
fn each_file_has_the_tls_secrets_only_if_they_are_to_be_saved() {
    let capture = fs::read("captures/tls.pcap").unwrap();
    let keys = fs::read_to_string("captures/tls.keys").unwrap();
    let secret = keys.split_whitespace().last().unwrap();
    let flags = [
        "-b",
        "packets:10",
        "--keylog",
        "captures/tls.keys",
        "--show-secrets",
    ];
    for (flags, is_saved) in [(&flags[..], true), (&flags[..4], false)] {
        let folder = tempfile::tempdir().unwrap();
        let (_, files) = save(&capture, folder.path(), flags);
        assert!(files.len() > 1);
        for file in files {
            let bytes = fs::read(file).unwrap();
            assert_eq!(String::from_utf8_lossy(&bytes).contains(secret), is_saved);
        }
    }
}

#[test]
fn a_rotation_that_cannot_work_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("mq.pcapng");
    let output = output.to_str().unwrap();
    for (flags, cause) in [
        (&["-b", "filesize:1"][..], "-w <FILE>"),
        (&["-b", "files:3", "-w", output], "when to start a new file"),
        (&["-b", "filesize:0", "-w", output], "above 0"),
        (&["-b", "duration:nan", "-w", output], "above 0"),
        (&["-b", "size:1", "-w", output], "expected filesize:KB"),
        (&["-b", "filesize:1", "-w", "-"], "is not one"),
    ] {
        let run = amqp_inspect().arg(FANOUT).args(flags).assert().code(2);
        let said = String::from_utf8_lossy(&run.get_output().stderr);
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(files_in(folder.path()), [""; 0].map(PathBuf::from));
}

fn next_line(report: &str) -> &str {
    let mut lines = report.lines();
    lines
        .find_map(|line| line.strip_prefix("  Next   "))
        .unwrap()
}

#[cfg(unix)]
#[test]
fn the_next_command_reads_what_a_running_capture_has_saved() {
    let capture = fs::read("captures/double-ack.pcap").unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (flags, words) in [
        (&[][..], "mq.pcapng' --show timeline --conn 1"),
        (
            &["-b", "packets:10"],
            "mq_'*.pcapng --show timeline --conn 1",
        ),
        // The files of the run before are still there, and must not be read.
        (&["-b", "packets:10"], ".pcapng' --show timeline --conn 1"),
        (&["-b", "packets:10", "-b", "files:9"], "-Y 'client == \""),
    ] {
        let (report, _) = save(&capture, folder.path(), flags);
        let next = next_line(&report);
        assert!(next.contains(words), "{next}");
        let shell = next.replacen("amqp-inspect", "\"$0\"", 1);
        let run = Command::new("sh").args(["-c", &shell, BINARY]).output();
        let timeline = String::from_utf8(run.unwrap().stdout).unwrap();
        assert!(
            timeline.contains("PRECONDITION_FAILED"),
            "{next}\n{timeline}"
        );
    }
}

#[test]
fn the_next_command_names_no_file_that_is_not_there_and_keeps_the_broker_s_state() {
    let mut run = amqp_inspect();
    let run = run.arg("-").pipe_stdin("captures/double-ack.pcap").unwrap();
    let report = String::from_utf8(run.output().unwrap().stdout).unwrap();
    assert_eq!(
        next_line(&report),
        "Read the capture again with --show timeline --conn 1"
    );

    let args = [
        "captures/stuck-consumer.pcap",
        "--broker-state",
        "captures/stuck-consumer.state.json",
    ];
    assert!(next_line(&text(&args)).contains(&args.join(" ")));
}
