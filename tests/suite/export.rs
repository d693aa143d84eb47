//! `-w` and `--save-bodies`.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::running::{BINARY, Running};
use crate::support::wire::{Capture, Conn, Flag, Segment, Side, file, pcap};
use crate::support::*;
use etherparse::{NetSlice, PacketBuilder, SlicedPacket, TransportSlice};
use pcap_parser::{Block, parse_block_le};
use serde_json::Value;

/// Its bytes occur nowhere else in a test's packets, so that no part of it can slip through unseen.
const PASSWORD: [u8; 24] = *b"~^~^~^~^~^~^~^~^~^~^~^~^";

fn method(channel: u8, ids: [u8; 2], args: &[u8]) -> Vec<u8> {
    let size = (4 + args.len() as u32).to_be_bytes();
    [
        &[1, 0, channel][..],
        &size,
        &[0, ids[0], 0, ids[1]],
        args,
        &[0xce],
    ]
    .concat()
}

fn start_ok() -> Vec<u8> {
    method(
        0,
        [10, 11],
        &[
            &b"\0\0\0\0\x05PLAIN\0\0\0\x1d\0app\0"[..],
            &PASSWORD,
            b"\x05en_US",
        ]
        .concat(),
    )
}

/// Gives a capture in which `send` has sent the login.
fn login(send: impl FnOnce(&mut Capture, Conn)) -> Capture {
    let mut capture = Capture::default();
    let conn = capture.connect(5672);
    capture.send(conn, Side::Client, b"AMQP\0\0\x09\x01");
    send(&mut capture, conn);
    capture.send(
        conn,
        Side::Client,
        &method(0, [10, 31], &[0, 0, 0, 2, 0, 0, 0, 60]),
    );
    capture.send(conn, Side::Client, &method(1, [20, 10], &[0]));
    capture
}

/// The login is segments 5 to 11.
fn split_login() -> Capture {
    login(|capture, conn| {
        start_ok()
            .chunks(9)
            .for_each(|part| _ = capture.segment(conn, Side::Client, Flag::Ack, part))
    })
}

/// What `-w` makes of a file, having checked that a pipe gives the same packets.
fn export(input: &[u8], args: &[&str]) -> Vec<u8> {
    let saved = export_file(file(input).path().to_str().unwrap(), args);
    let piped = amqp_inspect()
        .args(["-", "-w", "-"])
        .args(args)
        .write_stdin(input)
        .assert()
        .success();
    assert!(packets(&piped.get_output().stdout) == packets(&saved));
    saved
}

fn export_file(input: &str, args: &[&str]) -> Vec<u8> {
    let output = file(b"");
    amqp_inspect()
        .args([input, "--json", "-w"])
        .arg(output.path())
        .args(args)
        .assert()
        .success();
    fs::read(output).unwrap()
}

pub fn packets(mut pcapng: &[u8]) -> Vec<Vec<u8>> {
    let mut packets = Vec::new();
    while !pcapng.is_empty() {
        let block;
        (pcapng, block) = parse_block_le(pcapng).unwrap();
        if let Block::EnhancedPacket(packet) = block {
            packets.push(packet.data[..packet.caplen as usize].to_vec());
        }
    }
    packets
}

pub fn records(capture: &[u8]) -> Vec<Value> {
    json(&[file(capture).path().to_str().unwrap()])
}

fn has_password(bytes: &[u8]) -> bool {
    bytes.windows(2).any(|pair| pair == b"~^" || pair == b"^~")
}

#[track_caller]
fn assert_hides(input: &[u8]) {
    let saved = export(input, &[]);
    assert!(has_password(input) && !has_password(&saved));
    assert_eq!(records(&saved), records(input));
}

fn failure(command: &mut assert_cmd::Command) -> String {
    String::from_utf8_lossy(&command.assert().code(2).get_output().stderr).into()
}

#[test]
fn only_the_password_changes_and_the_checksum_is_right() {
    let capture = login(|capture, conn| capture.send(conn, Side::Client, &start_ok()));
    let mut expected = capture.clone();
    expected.segments[5]
        .payload
        .iter_mut()
        .filter(|byte| PASSWORD.contains(byte))
        .for_each(|byte| *byte = b'*');
    let ethernet =
        |capture: &Capture| Vec::from_iter(capture.segments.iter().map(Segment::ethernet));
    assert_eq!(packets(&export(&capture.pcap(), &[])), ethernet(&expected));
    assert_eq!(
        packets(&export(&capture.pcap(), &["--show-secrets"])),
        ethernet(&capture)
    );
}

#[test]
fn a_password_is_hidden_when_split_reordered_or_sent_again() {
    let mut capture = split_login();
    capture.segments.swap(8, 10);
    capture.segments.insert(9, capture.segments[9].clone());
    capture.wait(3.0);
    capture.repeat(8);
    // A retransmission need not be cut as the original was.
    capture.segments.push(Segment {
        payload: start_ok(),
        micros: 3_001_000,
        ..capture.segments[5].clone()
    });
    assert_hides(&capture.pcap());
}

#[test]
fn a_login_that_was_only_partly_captured_is_hidden() {
    let whole = split_login();
    for lost in [
        5..6,
        5..9,
        7..8,
        9..10,
        10..whole.segments.len(),
        0..6,
        0..9,
    ] {
        let mut capture = whole.clone();
        capture.segments.drain(lost);
        assert_hides(&capture.pcap());
    }
    let mut alone = whole.clone();
    alone.segments = whole.segments[9..10].to_vec();
    assert_hides(&alone.pcap());
}

#[test]
fn a_later_secret_is_hidden_on_both_sides_of_a_hole() {
    let mut capture = Capture::default();
    let conn = capture.join(5672);
    capture.send(conn, Side::Client, &method(1, [20, 10], &[0]));
    let update = method(
        0,
        [10, 70],
        &[&[0, 0, 0, 24][..], &PASSWORD, b"\x01r"].concat(),
    );
    update
        .chunks(10)
        .for_each(|part| _ = capture.segment(conn, Side::Client, Flag::Ack, part));
    capture.send(conn, Side::Client, &update);
    assert_hides(&capture.pcap());
    capture.segments.remove(4);
    assert_hides(&capture.pcap());
}

#[test]
fn a_later_secret_is_hidden_when_the_start_of_its_frame_is_lost() {
    let update = method(
        0,
        [10, 70],
        &[&[0, 0, 0, 24][..], &PASSWORD, b"\x01r"].concat(),
    );
    for (lost, goes_on) in [
        (0..4, true),
        (0..20, true),
        (0..20, false),
        (3..9, true),
        (8..20, true),
    ] {
        let mut capture = Capture::default();
        let conn = capture.join(5672);
        capture.send(conn, Side::Client, &method(1, [20, 10], &[0]));
        capture.send(conn, Side::Client, &update[..lost.start]);
        let hole = capture.segments.len();
        capture.send(conn, Side::Client, &update[lost.clone()]);
        capture.send(conn, Side::Client, &update[lost.end..]);
        if goes_on {
            capture.send(conn, Side::Client, &method(2, [20, 10], &[0]));
            capture.send(conn, Side::Client, &update);
        }
        capture.segments.remove(hole);
        assert_hides(&capture.pcap());
        capture.segments.drain(..=hole);
        assert_hides(&capture.pcap());
    }
}

#[test]
fn an_advisory_of_a_login_is_hidden_when_its_start_is_lost() {
    use crate::support::openwire::*;
    let mut talk = Talk::logged_in(DEFAULT);
    let start = talk.capture.segments.len();
    talk.segment_size = 40;
    talk.dispatch(
        1,
        &Message {
            code: 23,
            content: None,
            tells_of_login: true,
            ..text_message(1, "")
        },
    );
    talk.segment_size = 1000;
    talk.dispatch(1, &text_message(2, "next"));
    let traces = |bytes: &[u8]| {
        PASSWORD
            .as_bytes()
            .windows(5)
            .any(|part| memchr::memmem::find(bytes, part).is_some())
    };
    assert!(traces(&talk.capture.pcap()));
    for lost in [start..start + 1, 0..start + 1] {
        let mut capture = talk.capture.clone();
        capture.segments.drain(lost);
        let saved = export(&capture.pcap(), &[]);
        assert!(!traces(&saved));
        assert_eq!(records(&saved), records(&capture.pcap()));
    }
}

#[test]
fn a_body_keeps_its_bytes_on_both_sides_of_a_hole() {
    let mut capture = Capture::default();
    let conn = capture.join(5672);
    capture.send(conn, Side::Client, &method(1, [20, 10], &[0]));
    capture.send(
        conn,
        Side::Client,
        &[
            amqp091::publish_method(1, "k"),
            amqp091::header(1, 72, Default::default()),
        ]
        .concat(),
    );
    let body = [&[3, 0, 1, 0, 0, 0, 72][..], &[b'x'; 72], &[0xce]].concat();
    body.chunks(20)
        .for_each(|part| capture.send(conn, Side::Client, part));
    capture.send(conn, Side::Client, &method(2, [20, 10], &[0]));
    capture.segments.remove(6);
    let sent = Vec::from_iter(capture.segments.iter().map(Segment::ethernet));
    assert_eq!(packets(&export(&capture.pcap(), &[])), sent);
}

/// An Ethernet frame's IPv4 payload in fragments of 16 bytes.
pub fn fragments(frame: &[u8], id: u16) -> Vec<Vec<u8>> {
    let (header, payload) = etherparse::Ipv4Header::from_slice(&frame[14..]).unwrap();
    let fragment = |(index, part): (usize, &[u8])| {
        let mut header = header.clone();
        (header.identification, header.dont_fragment) = (id, false);
        header.more_fragments = 16 * (index + 1) < payload.len();
        header.fragment_offset = (2 * index as u16).try_into().unwrap();
        header.set_payload_len(part.len()).unwrap();
        [&frame[..14], &header.to_bytes(), part].concat()
    };
    payload.chunks(16).enumerate().map(fragment).collect()
}

pub fn vxlan(frame: &[u8]) -> Vec<u8> {
    let mut packet = Vec::new();
    let udp = PacketBuilder::ethernet2([6; 6], [8; 6])
        .ipv4([192, 0, 2, 1], [192, 0, 2, 2], 64)
        .udp(999, 4789);
    udp.write(&mut packet, &[&[8, 0, 0, 0, 0, 0, 1, 0], frame].concat())
        .unwrap();
    packet
}

pub fn icmp_error(frame: &[u8]) -> Vec<u8> {
    let mut packet = Vec::new();
    let ip = PacketBuilder::ethernet2([6; 6], [8; 6]).ipv4([192, 0, 2, 1], [10, 1, 0, 1], 64);
    ip.icmpv4_raw(3, 4, [0; 4])
        .write(&mut packet, &frame[14..])
        .unwrap();
    packet
}

#[test]
fn a_password_is_hidden_in_fragments_tunnels_and_icmp_errors() {
    let capture = login(|capture, conn| capture.send(conn, Side::Client, &start_ok()));
    type Way = fn(&[u8], u16) -> Vec<Vec<u8>>;
    let ways: [Way; 7] = [
        fragments,
        |frame, id| fragments(frame, id).into_iter().rev().collect(),
        |frame, id| [fragments(frame, id), fragments(frame, id).split_off(1)].concat(),
        |frame, _| vec![vxlan(frame)],
        |frame, id| fragments(&vxlan(frame), id),
        |frame, id| fragments(frame, id).iter().map(|it| vxlan(it)).collect(),
        |frame, _| vec![frame.to_vec(), icmp_error(frame)],
    ];
    for way in ways {
        let sent = capture.segments.iter().zip(1..).flat_map(|(segment, id)| {
            way(&segment.ethernet(), id)
                .into_iter()
                .map(|packet| (segment.micros, packet))
        });
        assert_hides(&pcap(1, sent));
    }
}

#[test]
fn times_lengths_and_link_types_survive() {
    let capture = split_login();
    let raw = pcap(
        101,
        capture
            .segments
            .iter()
            .map(|it| (it.micros + 7, it.ethernet().split_off(14))),
    );
    let (raw, hello) = (file(&raw), "captures/hello.pcap");
    let raw = raw.path().to_str().unwrap();
    assert_eq!(records(&export_file(hello, &[raw])), json(&[hello, raw]));
}

#[test]
fn every_sample_decodes_as_before_and_loses_its_password() {
    let samples = fs::read_dir("captures")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for sample in samples.filter(|path| path.extension().is_some_and(|it| it == "pcap")) {
        let sample = sample.to_str().unwrap();
        let saved = export_file(sample, &[]);
        assert!(records(&saved) == json(&[sample]), "{sample}");
        assert!(memchr::memmem::find(&saved, b"-Pa55").is_none(), "{sample}");
    }
}

#[test]
fn a_selection_saves_whole_connections() {
    let input = "captures/fanout-topic.pcap";
    let names = |saved: &[u8]| {
        let mut names = Vec::from_iter(
            records(saved)
                .iter()
                .filter(|it| it["type"] == "connection")
                .map(|it| {
                    assert_eq!(it["mid_stream"], false);
                    it["conn_name"].as_str().unwrap().to_owned()
                }),
        );
        names.sort();
        names
    };
    let second = export(&fs::read(input).unwrap(), &["--conn", "2"]);
    assert_eq!(names(&second), ["archiver"]);
    assert!(export(&fs::read(input).unwrap(), &["--conn", "archiver"]) == second);
    assert_eq!(
        names(&export_file(input, &["-Y", r#"kind == "deliver""#])),
        ["archiver", "notifier"]
    );
    assert_eq!(
        packets(&export_file(input, &["-Y", "channel == 99"])).len(),
        0
    );
    let first = packets(&second).remove(0);
    let first = SlicedPacket::from_ethernet(&first).unwrap();
    assert!(
        matches!((first.net, first.transport), (Some(NetSlice::Ipv4(_)), Some(TransportSlice::Tcp(tcp))) if tcp.syn())
    );
}

#[test]
fn a_filter_on_a_pipe_is_refused() {
    let mut command = amqp_inspect();
    command
        .args(["-", "-Y", "channel == 1", "-w", NULL_DEVICE])
        .pipe_stdin("captures/hello.pcap")
        .unwrap();
    assert!(failure(&mut command).contains("reads the input twice"));
}

#[test]
fn tls_secrets_are_saved_only_on_request() {
    let messages = |saved: &[u8]| of_type(&records(saved), "message").len();
    let with_keys = export_file(
        "captures/tls.pcap",
        &["--keylog", "captures/tls.keys", "--show-secrets"],
    );
    assert_eq!(messages(&with_keys), 16);
    assert_eq!(
        messages(&export(&with_keys, &["--conn", "1", "--show-secrets"])),
        8
    );
    let without = export(&with_keys, &[]);
    assert_eq!(
        (messages(&without), packets(&without)),
        (0, packets(&with_keys))
    );
}

#[test]
fn an_input_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let [input, hard, soft] = ["input", "hard", "soft"].map(|name| folder.path().join(name));
    fs::copy("captures/hello.pcap", &input).unwrap();
    fs::hard_link(&input, &hard).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(&input, &soft).unwrap();
    // A symbolic link takes a privilege there.
    #[cfg(windows)]
    fs::hard_link(&input, &soft).unwrap();
    for output in [&input, &hard, &soft] {
        assert!(
            failure(amqp_inspect().arg(&input).arg("-w").arg(output))
                .contains("would overwrite an input")
        );
    }
    let mut redirected = Command::new(BINARY);
    redirected
        .args(["-", "-w"])
        .arg(&hard)
        .stdin(fs::File::open(&input).unwrap());
    assert_eq!(redirected.output().unwrap().status.code(), Some(2));
    assert!(fs::read(input).unwrap() == fs::read("captures/hello.pcap").unwrap());
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error() {
    let message = failure(amqp_inspect().args(["captures/hello.pcap", "-w", "/dev/full"]));
    assert!(
        message.contains("cannot write /dev/full: No space left"),
        "{message}"
    );
}

#[test]
fn the_file_is_whole_after_ctrl_c() {
    let (capture, output) = (split_login(), file(b""));
    let mut running = Running::start(
        Command::new(BINARY)
            .args(["-", "--json", "-w"])
            .arg(output.path()),
    );
    running
        .0
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&capture.pcap())
        .unwrap();
    let mut lines = running.output();
    assert!(
        lines
            .records()
            .any(|record| record["method"] == "channel.open")
    );
    running.interrupt();
    assert!(running.status().success());
    assert!(fs::read(output).unwrap() == export(&capture.pcap(), &[]));
}

#[test]
fn the_file_is_whole_although_nobody_reads_the_output() {
    let (output, (reader, writer)) = (file(b""), std::io::pipe().unwrap());
    drop(reader);
    let mut command = Command::new(BINARY);
    command
        .args(["captures/bodies.pcap", "--json", "-w"])
        .arg(output.path())
        .stdout(writer)
        .stderr(Stdio::null());
    assert!(command.status().unwrap().success());
    assert!(fs::read(output).unwrap() == export_file("captures/bodies.pcap", &[]));
}

/// The files in the folder after a run, and what it said.
fn save_bodies(folder: &std::path::Path, args: &[&str]) -> (Vec<(String, Vec<u8>)>, String) {
    let run = amqp_inspect()
        .args(args)
        .arg("--json")
        .arg("--save-bodies")
        .arg(folder)
        .assert()
        .success();
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut files: Vec<_> = files
        .map(|it| {
            (
                it.file_name().into_string().unwrap(),
                fs::read(it.path()).unwrap(),
            )
        })
        .collect();
    files.sort();
    (
        files,
        String::from_utf8_lossy(&run.get_output().stderr).into(),
    )
}

#[test]
fn a_compressed_body_is_saved_in_both_forms_and_no_file_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().join("new");
    let args = [
        "captures/bodies.pcap",
        "-Y",
        r#"content_encoding == "gzip" && id == 1"#,
    ];
    let (files, said) = save_bodies(&folder, &args);
    let [(plain_name, plain), (packed_name, packed)] = &files[..] else {
        panic!("{files:?}")
    };
    assert!(plain_name.ends_with("-publish.json") && *packed_name == format!("{plain_name}.gz"));
    assert_eq!(
        std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..]))
            .unwrap()
            .as_bytes(),
        plain
    );
    assert!(
        String::from_utf8_lossy(plain).contains("温度-7") && said.contains("saved 1 body"),
        "{said}"
    );

    fs::write(folder.join(plain_name), "mine").unwrap();
    assert_eq!(save_bodies(&folder, &args).0.len(), 4);
    assert_eq!(fs::read(folder.join(plain_name)).unwrap(), b"mine");
}

#[test]
fn an_incomplete_body_says_so_in_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let (files, said) = save_bodies(folder.path(), &["captures/lost-in-body.pcap"]);
    let records = json(&["captures/lost-in-body.pcap"]);
    for (message, (name, bytes)) in of_type(&records, "message").iter().zip(&files) {
        let is_whole = message["body"]["size"] == bytes.len();
        assert_eq!(
            (
                name.contains("incomplete"),
                message["body"]["missing"].is_null()
            ),
            (!is_whole, is_whole)
        );
    }
    assert!(said.contains("1 incomplete"), "{said}");
}
