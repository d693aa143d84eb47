//! Saving destroys nothing and loses nothing, whatever happens to the display or the disk.

use std::fs;
use std::io::Write;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

#[cfg(unix)]
use crate::export::packets;
use crate::export::records;
use crate::support::amqp091::{Properties, Script, long, method, publish, short};
use crate::support::planted::{SECRET, has_trace};
use crate::support::running::{BINARY, Running};
use crate::support::wire::{Capture, Segment, pcap};
use crate::support::*;

const HELLO: &str = "captures/hello.pcap";
/// The header of a pcap file.
const HEADER: usize = 24;

/// The exit status, and what it said.
fn save(args: &[&str], output: &Path) -> (i32, String) {
    let run = amqp_inspect()
        .args(args)
        .arg("-w")
        .arg(output)
        .output()
        .unwrap();
    (
        run.status.code().unwrap(),
        String::from_utf8_lossy(&run.stderr).into(),
    )
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(
        fs::read_dir(folder)
            .unwrap()
            .map(|it| it.unwrap().file_name().into_string().unwrap()),
    );
    names.sort();
    names
}

#[cfg(unix)]
fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

/// Runs the binary with files limited to 4 KiB, which is a full disk to it.
#[cfg(unix)]
fn on_a_full_disk(args: &[&str]) -> String {
    let script = r#"trap '' XFSZ; ulimit -f 8; exec "$@""#;
    let run = Command::new("sh")
        .args(["-c", script, "sh", BINARY])
        .args(args)
        .output()
        .unwrap();
    assert_eq!(run.status.code(), Some(2));
    String::from_utf8_lossy(&run.stderr).into()
}

#[test]
fn a_file_saved_by_the_first_release_opens_whole() {
    assert_eq!(
        json(&["tests/data/saved/0.1.0.pcapng", "--show", "all"]),
        json(&[HELLO, "--show", "all"])
    );
}

#[test]
fn only_an_empty_file_or_our_own_is_replaced_without_force() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("mq_0");
    fs::copy("captures/rpc.pcap", &output).unwrap();
    let (status, said) = save(&[HELLO], &output);
    assert!(
        status == 2 && said.contains("did not write") && said.contains("--force"),
        "{said}"
    );
    assert!(fs::read(&output).unwrap() == fs::read("captures/rpc.pcap").unwrap());

    assert_eq!(save(&[HELLO, "--force"], &output).0, 0);
    assert_eq!(save(&["captures/rpc.pcap"], &output).0, 0);
    assert_eq!(
        records(&fs::read(&output).unwrap()),
        json(&["captures/rpc.pcap"])
    );
    fs::write(&output, "").unwrap();
    assert_eq!(save(&[HELLO], &output).0, 0);
    assert_eq!(names_in(folder.path()), ["mq_0"]);
}

#[cfg(unix)]
#[test]
fn an_old_file_stays_if_the_new_one_would_be_empty_or_cannot_be_finished() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("old.pcapng");
    save(&[HELLO], &output);
    let old = fs::read(&output).unwrap();
    for input in [HELLO, "-"] {
        let mut command = amqp_inspect();
        command
            .args([input, "--conn", "typo", "-w"])
            .arg(&output)
            .pipe_stdin(HELLO)
            .unwrap();
        let run = command.assert().code(2);
        assert!(String::from_utf8_lossy(&run.get_output().stderr).contains("was left as it is"));
    }
    let said = on_a_full_disk(&[
        "captures/bodies.pcap",
        "--show",
        "summary",
        "-w",
        output.to_str().unwrap(),
    ]);
    assert!(
        said.contains("cannot write") && said.contains("old.pcapng"),
        "{said}"
    );
    assert!(fs::read(&output).unwrap() == old);
    assert_eq!(names_in(folder.path()), ["old.pcapng"]);
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_and_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    std::os::unix::fs::symlink("target", &link).unwrap();
    for input in [HELLO, "captures/rpc.pcap"] {
        assert_eq!(save(&[input], &link).0, 0);
        assert!(link.is_symlink());
        assert_eq!(
            records(&fs::read(folder.path().join("target")).unwrap()),
            json(&[input])
        );
    }
}

#[cfg(unix)]
#[test]
fn a_full_disk_leaves_no_cut_body() {
    let mut script = Script::open(60);
    script
        .publish("jobs", "small")
        .publish("jobs", &"x".repeat(100_000));
    let (input, folder) = (script.capture.file(), tempfile::tempdir().unwrap());
    let said = on_a_full_disk(&[
        input.path().to_str().unwrap(),
        "--save-bodies",
        folder.path().to_str().unwrap(),
    ]);
    assert!(
        said.contains("000002-publish.txt") && !said.contains("the output"),
        "{said}"
    );
    assert_eq!(names_in(folder.path()), ["000001-publish.txt"]);
}

#[cfg(unix)]
#[test]
fn a_full_temporary_folder_is_named_as_the_cause() {
    let said = on_a_full_disk(&["captures/bodies.pcap", "--show", "all"]);
    assert!(
        said.contains("TMPDIR") && !said.contains("the output"),
        "{said}"
    );
}

#[cfg(unix)]
#[test]
fn saved_files_are_for_their_owner_alone_who_under_sudo_is_the_invoking_user() {
    let folder = tempfile::tempdir().unwrap();
    let [capture, empty, bodies] =
        ["new.pcapng", "empty.pcapng", "a/bodies"].map(|name| folder.path().join(name));
    fs::write(&empty, "").unwrap();
    for output in [&capture, &empty] {
        let mut command = amqp_inspect();
        command.env("SUDO_UID", "1234").env("SUDO_GID", "5678");
        command
            .args([HELLO, "-w"])
            .arg(output)
            .arg("--save-bodies")
            .arg(&bodies)
            .assert()
            .success();
    }
    let own = folder.path().metadata().unwrap();
    let owner = if own.uid() == 0 {
        (1234, 5678)
    } else {
        (own.uid(), own.gid())
    };
    let body = bodies.join(&names_in(&bodies)[0]);
    for (path, expected) in [
        (&*capture, 0o600),
        (&empty, 0o600),
        (&body, 0o600),
        (&bodies, 0o700),
        (bodies.parent().unwrap(), 0o700),
    ] {
        let metadata = path.metadata().unwrap();
        assert_eq!(
            (mode(path), (metadata.uid(), metadata.gid())),
            (expected, owner),
            "{path:?}"
        );
    }
}

#[cfg(unix)]
#[test]
fn a_file_name_never_reaches_the_terminal_raw() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| {
        folder
            .path()
            .join(format!("{name}\x1b[2J\u{202e}\nforged"))
            .into_os_string()
            .into_string()
            .unwrap()
    };
    let [cut, empty, missing, output] = ["cut", "empty", "missing", "output"].map(path);
    fs::write(&cut, &fs::read("captures/double-ack.pcap").unwrap()[..4900]).unwrap();
    fs::write(&empty, "").unwrap();
    let runs: [&[&str]; 7] = [
        &[
            &cut,
            &empty,
            "-w",
            &output,
            "--save-bodies",
            &path("bodies"),
        ],
        &[&missing],
        &[HELLO, "-w", &cut],
        &[HELLO, "--keylog", &missing],
        &[HELLO, "--keylog", &empty],
        &[HELLO, "--save-bodies", &cut],
        &["--\x1b[2J\nforged"],
    ];
    for args in runs {
        let run = amqp_inspect()
            .args(args)
            .env("CLICOLOR_FORCE", "1")
            .output()
            .unwrap();
        let said = String::from_utf8([run.stdout, run.stderr].concat()).unwrap();
        assert!(said.contains(r"\x1b[2J"), "{said}");
        assert!(
            !["\x1b[2J", "\u{202e}", "\nforged"]
                .iter()
                .any(|raw| said.contains(raw)),
            "{said}"
        );
    }
}

/// A pipe into a run that saves.
struct Saving {
    running: Running,
    output: tempfile::NamedTempFile,
}

impl Saving {
    fn start(command: &mut Command) -> Saving {
        let output = wire::file(b"");
        let mut saving = Saving {
            running: Running::start(command.args(["-", "--json", "-w"]).arg(output.path())),
            output,
        };
        saving
            .running
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&pcap(1, []))
            .unwrap();
        saving
    }

    /// The packets bear the present time, as those of a running tcpdump do.
    fn send(&mut self, segments: &[Segment]) {
        let now =
            SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64 - 1_700_000_000_000_000;
        let capture = pcap(1, segments.iter().map(|segment| (now, segment.ethernet())));
        self.running
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&capture[HEADER..])
            .unwrap();
    }

    fn file(&self) -> Vec<u8> {
        fs::read(&self.output).unwrap()
    }

    fn wait_for(&self, segments: &[Segment]) {
        let (started, size) = (
            Instant::now(),
            segments
                .iter()
                .map(|it| it.ethernet().len().next_multiple_of(4) as u64 + 32)
                .sum(),
        );
        while self.output.path().metadata().unwrap().len() < size {
            assert!(
                started.elapsed() < Duration::from_secs(120),
                "the packets are not saved"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// A capture that ends with the first half of a frame, and the index of the segment that has the second.
fn with_a_late_half(frame: &[u8]) -> (Capture, usize) {
    let mut script = Script::open(600);
    let (first, second) = frame.split_at(frame.len() - 30);
    script.client(first);
    let stalled = script.conn;
    script
        .reconnect()
        .repeat(50, |script, _| script.publish("jobs", "meanwhile"));
    let late = script.capture.segments.len();
    script.conn = stalled;
    script.client(second);
    (script.capture, late)
}

#[test]
fn a_frame_that_is_finished_late_loses_its_secret_and_keeps_the_rest() {
    let update = method(0, 10, 70, &[&long(SECRET.as_bytes()), &short("renewal")]);
    let body = "y".repeat(100);
    for (frame, kept) in [
        (update, "renewal"),
        (
            publish(1, "jobs", Properties::default(), body.as_bytes()),
            &body,
        ),
    ] {
        let (capture, late) = with_a_late_half(&frame);
        let mut saving = Saving::start(&mut Command::new(BINARY));
        let lines = saving.running.output();
        saving.send(&capture.segments[..late]);
        saving.wait_for(&capture.segments[..late]);
        assert!(!has_trace(&saving.file(), SECRET));
        saving.send(&capture.segments[late..]);
        saving.running.0.stdin.take();
        assert!(saving.running.status().success() && lines.count() > 0);
        let (file, records) = (saving.file(), records(&saving.file()));
        assert!(!has_trace(&file, SECRET) && of_type(&records, "finding").is_empty());
        assert!(
            records
                .iter()
                .any(|record| record["args"]["reason"] == kept || record["body"]["text"] == kept)
        );
    }
}

#[cfg(unix)]
#[test]
fn a_hang_up_ends_the_run_with_every_packet_saved() {
    let (capture, late) =
        with_a_late_half(&publish(1, "jobs", Properties::default(), &[b'y'; 100]));
    let mut saving = Saving::start(&mut Command::new(BINARY));
    let mut lines = saving.running.output();
    saving.send(&capture.segments[..late]);
    assert_eq!(
        lines
            .records()
            .filter(|record| record["type"] == "message")
            .take(50)
            .count(),
        50
    );
    saving.running.signal(libc::SIGHUP);
    assert!(saving.running.status().success());
    assert_eq!(packets(&saving.file()).len(), late);
}

#[cfg(unix)]
#[test]
fn under_nohup_a_hang_up_is_ignored() {
    let (capture, late) =
        with_a_late_half(&publish(1, "jobs", Properties::default(), &[b'y'; 100]));
    let mut saving = Saving::start(Command::new("nohup").arg(BINARY));
    let _lines = saving.running.output();
    saving.send(&capture.segments[..late]);
    saving.wait_for(&capture.segments[..late]);
    saving.running.signal(libc::SIGHUP);
    // A run that was told to stop reads its pipe for half a second more.
    std::thread::sleep(Duration::from_secs(1));
    saving.send(&capture.segments[late..]);
    saving.wait_for(&capture.segments);
    assert!(saving.running.0.try_wait().unwrap().is_none());
}

#[cfg(unix)]
#[test]
fn a_stalled_reader_holds_up_neither_the_file_nor_a_signal() {
    let mut script = Script::open(600);
    // JSON writes six bytes for each of these, which makes more output than may wait for a reader.
    script.repeat(600, |script, _| {
        script.publish("jobs", &"\x01".repeat(12_000))
    });
    let mut saving = Saving::start(&mut Command::new(BINARY));
    let said = saving.running.errors();
    script
        .capture
        .segments
        .chunks(20)
        .for_each(|segments| saving.send(segments));
    saving.wait_for(&script.capture.segments);
    saving.running.signal(libc::SIGTERM);
    assert!(saving.running.status().success());
    assert_eq!(packets(&saving.file()).len(), script.capture.segments.len());
    let said = Vec::from_iter(said).join("\n");
    assert!(
        said.contains("the display skipped") && said.contains("had stopped reading"),
        "{said}"
    );
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_run_that_saves_nothing_although_its_reader_has_stalled() {
    let mut script = Script::open(600);
    script.repeat(100, |script, _| {
        script.publish("jobs", &"\x01".repeat(12_000))
    });
    let input = script.capture.file();
    let mut running = Running::start(Command::new(BINARY).arg(input.path()).arg("--json"));
    std::io::Read::read_exact(running.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    running.signal(libc::SIGTERM);
    assert!(running.status().success());
}
