//! Capture files, link layers and tunnels.

use std::io::Write;

use crate::support::amqp091::Script;
use crate::support::wire::{Capture, file, pcap};
use crate::support::*;
use serde_json::{Value, json};

fn sample() -> Capture {
    let mut script = Script::open(60);
    script
        .publish("q", "first")
        .wait(1.0)
        .publish("q", &"long ".repeat(600))
        .wait(1.0)
        .publish("q", "last")
        .close();
    script.capture
}

/// The sizes of the whole messages, and standard error.
fn read(files: &[&[u8]]) -> (Value, String) {
    let files: Vec<_> = files.iter().map(|bytes| file(bytes)).collect();
    let run = amqp_inspect()
        .args(files.iter().map(|file| file.path()))
        .arg("--json")
        .assert()
        .success();
    let records = parse(&String::from_utf8_lossy(&run.get_output().stdout));
    let sizes = of_type(&records, "message")
        .iter()
        .map(|message| message["body"]["text"].as_str().map(str::len))
        .collect();
    (
        sizes,
        String::from_utf8_lossy(&run.get_output().stderr).into(),
    )
}

#[track_caller]
fn is_read_whole(files: &[&[u8]]) {
    assert_eq!(read(files), (json!([5, 3000, 4]), String::new()));
}

/// The sample with each Ethernet frame turned into packets of another kind.
fn rewrapped<P: IntoIterator<Item = Vec<u8>>>(
    link_type: u32,
    wrap: impl Fn(&[u8]) -> P,
) -> Vec<u8> {
    let segments = sample().segments;
    pcap(
        link_type,
        segments.iter().flat_map(|it| {
            wrap(&it.ethernet())
                .into_iter()
                .map(|packet| (it.micros, packet))
        }),
    )
}

fn ipv4(protocol: u8, payload: &[u8]) -> Vec<u8> {
    let length = (20 + payload.len() as u16).to_be_bytes();
    [
        &[
            0x45, 0, length[0], length[1], 0, 0, 0, 0, 64, protocol, 0, 0, 192, 0, 2, 1, 192, 0, 2,
            2,
        ],
        payload,
    ]
    .concat()
}

fn udp(port: u16, header: &[u8], payload: &[u8]) -> Vec<u8> {
    ipv4(
        17,
        &[
            &[0xc0, 0],
            &port.to_be_bytes()[..],
            &[0; 4],
            header,
            payload,
        ]
        .concat(),
    )
}

/// The IPv6 header that stands for an IPv4 packet's.
fn ipv6(ipv4: &[u8], next_header: u8, payload: &[u8]) -> Vec<u8> {
    let address = |four: &[u8]| [&[0xfd; 12], four].concat();
    let length = (payload.len() as u16).to_be_bytes();
    [
        &[0x60, 0, 0, 0, length[0], length[1], next_header, 64],
        &address(&ipv4[12..16])[..],
        &address(&ipv4[16..20]),
        payload,
    ]
    .concat()
}

#[test]
fn every_link_layer_gives_the_same_messages() {
    let headers: [(u32, &[u8]); 7] = [
        (0, &[2, 0, 0, 0]),
        (108, &[0, 0, 0, 2]),
        (101, &[]),
        (113, &[0, 0, 0, 1, 0, 6, 1, 2, 3, 4, 5, 6, 0, 0, 8, 0]),
        (
            276,
            &[8, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0, 6, 1, 2, 3, 4, 5, 6, 0, 0],
        ),
        (
            1,
            &[2, 2, 2, 2, 2, 2, 4, 4, 4, 4, 4, 4, 0x81, 0, 0, 7, 8, 0],
        ),
        (
            1,
            &[
                2, 2, 2, 2, 2, 2, 4, 4, 4, 4, 4, 4, 0x88, 0xa8, 0, 9, 0x81, 0, 0, 7, 8, 0,
            ],
        ),
    ];
    for (link_type, header) in headers {
        is_read_whole(&[&rewrapped(link_type, |frame| {
            [[header, &frame[14..]].concat()]
        })]);
    }
    for word in [u16::to_le_bytes, u16::to_be_bytes] {
        let nflog = |ip: &[u8]| {
            [
                &[2, 0, 0, 0],
                &word(5)[..],
                &word(10),
                &[0; 4],
                &word(4 + ip.len() as u16),
                &word(9),
                ip,
            ]
            .concat()
        };
        is_read_whole(&[&rewrapped(239, |frame| [nflog(&frame[14..])])]);
    }
    is_read_whole(&[&rewrapped(229, |frame| {
        [ipv6(&frame[14..], 6, &frame[34..])]
    })]);
}

#[test]
fn every_tunnel_gives_the_same_messages() {
    type Tunnel = fn(&[u8]) -> Vec<u8>;
    let tunnels: [Tunnel; 8] = [
        |frame| udp(4789, &[8, 0, 0, 0, 0, 0, 1, 0], frame),
        |frame| udp(6081, &[1, 0, 0x65, 0x58, 0, 0, 1, 0, 9, 9, 9, 0], frame),
        |frame| ipv4(4, &frame[14..]),
        |frame| ipv4(47, &[&[0x20, 0, 8, 0, 0, 0, 0, 7], &frame[14..]].concat()),
        |frame| ipv4(47, &[&[0, 0, 0x65, 0x58], frame].concat()),
        |frame| ipv4(47, &[&[0, 0, 0x88, 0xbe], frame].concat()),
        |frame| {
            ipv4(
                47,
                &[&[0x10, 0, 0x88, 0xbe, 0, 0, 0, 1], &[0x10; 8][..], frame].concat(),
            )
        },
        |frame| {
            ipv4(
                47,
                &[&[0x10, 0, 0x22, 0xeb, 0, 0, 0, 1], &[0x21; 20][..], frame].concat(),
            )
        },
    ];
    for tunnel in tunnels {
        is_read_whole(&[&rewrapped(101, |frame| [tunnel(frame)])]);
    }
}

#[test]
fn fragments_are_joined_in_any_order() {
    fn pieces(frame: &[u8]) -> impl Iterator<Item = (u16, bool, &[u8])> {
        let count = frame[34..].len().div_ceil(512);
        frame[34..]
            .chunks(512)
            .enumerate()
            .rev()
            .map(move |(index, piece)| (index as u16 * 64, index + 1 < count, piece))
    }
    is_read_whole(&[&rewrapped(101, |frame| {
        let fragment = |(offset, more, piece): (u16, bool, &[u8])| {
            let (length, place) = (20 + piece.len() as u16, offset | u16::from(more) << 13);
            [
                &frame[14..16],
                &length.to_be_bytes(),
                &frame[40..42],
                &place.to_be_bytes(),
                &frame[22..34],
                piece,
            ]
            .concat()
        };
        pieces(frame).map(fragment).collect::<Vec<_>>()
    })]);
    is_read_whole(&[&rewrapped(101, |frame| {
        let fragment = |(offset, more, piece): (u16, bool, &[u8])| {
            ipv6(
                &frame[14..],
                44,
                &[
                    &[6, 0],
                    &(offset << 3 | u16::from(more)).to_be_bytes()[..],
                    &frame[38..42],
                    piece,
                ]
                .concat(),
            )
        };
        pieces(frame).map(fragment).collect::<Vec<_>>()
    })]);
}

#[test]
fn an_ip_length_of_zero_means_the_whole_packet() {
    is_read_whole(&[&rewrapped(1, |frame| {
        [[&frame[..16], &[0, 0], &frame[18..]].concat()]
    })]);
}

#[test]
fn compression_is_known_by_content() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&sample().pcap()).unwrap();
    is_read_whole(&[&gzip.finish().unwrap()]);
    is_read_whole(&[&zstd::encode_all(&sample().pcap()[..], 1).unwrap()]);
}

#[test]
fn a_rotation_is_read_in_the_order_of_its_packets() {
    let segments = sample().segments;
    let part = |second| {
        pcap(
            1,
            segments
                .iter()
                .filter(|it| it.micros / 1_000_000 == second)
                .map(|it| (it.micros, it.ethernet())),
        )
    };
    is_read_whole(&[&part(2), &part(0), &pcap(1, []), &part(1)]);
    is_read_whole(&[&[part(0), part(1), part(2)].concat()]);
}

#[test]
fn pcapng_times_follow_each_interfaces_resolution_and_offset() {
    let block = |kind: u32, body: &[u8]| {
        let length = (12 + body.len().next_multiple_of(4) as u32).to_be_bytes();
        [
            &kind.to_be_bytes()[..],
            &length,
            body,
            &vec![0; body.len().next_multiple_of(4) - body.len()],
            &length,
        ]
        .concat()
    };
    let mut capture = block(
        0x0a0d_0d0a,
        &[&[0x1a, 0x2b, 0x3c, 0x4d, 0, 1, 0, 0], &[0xff; 8][..]].concat(),
    );
    // Quarters of a second, counted from 1000 s.
    capture.extend(block(
        1,
        &[
            &[
                0, 1, 0, 0, 0, 0, 0, 0, 0, 9, 0, 1, 0x82, 0, 0, 0, 0, 14, 0, 8,
            ],
            &1000u64.to_be_bytes()[..],
            &[0; 4],
        ]
        .concat(),
    ));
    for frame in sample().segments.iter().map(|segment| segment.ethernet()) {
        capture.extend(block(
            6,
            &[
                [0, 0, 5, frame.len() as u32, frame.len() as u32]
                    .map(u32::to_be_bytes)
                    .concat(),
                frame,
            ]
            .concat(),
        ));
    }
    let records = json(&[file(&capture).path().to_str().unwrap()]);
    assert_eq!(
        (&records[0]["ts"], &records[0]["time"]),
        (&json!(1001.25), &json!("1970-01-01T00:16:41.250000Z"))
    );
}

#[test]
fn a_cut_or_damaged_file_keeps_the_rest_and_warns() {
    let whole = sample().pcap();
    let long = whole
        .windows(5)
        .position(|bytes| bytes == b"long ")
        .unwrap();
    let (sizes, warning) = read(&[&whole[..long]]);
    assert_eq!(sizes, json!([5]));
    assert!(warning.contains("cut short"), "{warning}");

    let record = sample()
        .segments
        .iter()
        .take_while(|it| it.payload.len() < 3000)
        .map(|it| 16 + it.ethernet().len())
        .sum::<usize>();
    let mut damaged = whole.clone();
    damaged[24 + record + 8..][..4].fill(0xee);
    let (sizes, warning) = read(&[&damaged]);
    assert_eq!(sizes, json!([5, 4]));
    assert!(
        warning.contains(&format!("damaged at byte {}", 24 + record)),
        "{warning}"
    );
}

#[test]
fn files_that_were_joined_with_cat_are_read_whatever_their_formats() {
    let (mut first, mut second) = (sample(), sample());
    let half = first.segments.len() - 8;
    first.segments.truncate(half);
    second.segments.drain(..half);
    let as_pcapng = |capture: &Capture| {
        let mut run = amqp_inspect();
        run.args(["-", "--show-secrets", "-w", "-"]);
        run.write_stdin(capture.pcap()).output().unwrap().stdout
    };
    let in_nanoseconds = |capture: &Capture| {
        let mut bytes = capture.pcap();
        bytes[..2].copy_from_slice(&[0x4d, 0x3c]);
        bytes
    };
    is_read_whole(&[&[first.pcap(), as_pcapng(&second)].concat()]);
    is_read_whole(&[&[as_pcapng(&first), second.pcap()].concat()]);
    is_read_whole(&[&[in_nanoseconds(&first), second.pcap()].concat()]);

    let mut damaged = second.pcap();
    damaged[..12].fill(0xee);
    let (sizes, warning) = read(&[&[first.pcap(), damaged].concat()]);
    assert_eq!(sizes, json!([5, 3000, 4]));
    assert!(warning.contains("damaged at byte"), "{warning}");

    let (_, warning) = read(&[&[first.pcap(), vec![0xee; 500]].concat()]);
    assert!(warning.contains("the last 500 bytes"), "{warning}");
}

#[test]
fn what_is_no_capture_is_named() {
    for (bytes, words) in [
        (&b""[..], "empty"),
        (b"16:21:35.7 IP a > b", "only with -w"),
        (b"PK\x03\x04", "zip"),
        (b"\xd4\xc3\xb2\xa1\x02", "header"),
    ] {
        let run = amqp_inspect().arg(file(bytes).path()).assert().code(2);
        assert!(
            String::from_utf8_lossy(&run.get_output().stderr).contains(words),
            "{run:?}"
        );
    }
    amqp_inspect()
        .args(["captures/hello.pcap", "captures/absent.pcap"])
        .assert()
        .code(2);
}

#[test]
fn standard_input_gives_what_the_file_gives() {
    let piped = amqp_inspect()
        .args(["-", "--json"])
        .pipe_stdin("captures/hello.pcap")
        .unwrap()
        .assert()
        .success();
    assert_eq!(
        String::from_utf8_lossy(&piped.get_output().stdout),
        text(&["captures/hello.pcap", "--json"])
    );
}

#[test]
fn an_empty_capture_blames_no_port_that_it_was_not_about() {
    let empty = crate::support::wire::Capture::default().file();
    let report = text(&[empty.path().to_str().unwrap(), "--port", "1883"]);
    assert!(
        report.contains("holds no packets") && !report.contains("5672"),
        "{report}"
    );
}
