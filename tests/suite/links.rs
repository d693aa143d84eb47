//! Link types, tunnels and file formats.

use etherparse::PacketBuilder;
use serde_json::Value;

use crate::support::amqp091::Script;
use crate::support::wire::{file, pcap};
use crate::support::{amqp_inspect, json};

const ETHERNET: usize = 14;

fn frames() -> Vec<(u64, Vec<u8>)> {
    let mut script = Script::open(60);
    script
        .publish("jobs", "hello")
        .close()
        .capture
        .segments
        .iter()
        .map(|it| (it.micros, it.ethernet()))
        .collect()
}

fn records(capture: &[u8]) -> Vec<Value> {
    json(&[file(capture).path().to_str().unwrap()])
}

fn udp(port: u16, parts: &[&[u8]]) -> Vec<u8> {
    let mut packet = Vec::new();
    PacketBuilder::ipv4([192, 0, 2, 1], [192, 0, 2, 2], 64)
        .udp(50_000, port)
        .write(&mut packet, &parts.concat())
        .unwrap();
    packet
}

fn pktap(link_type: u32, packet: &[u8]) -> Vec<u8> {
    [
        &[108, 1, link_type].map(u32::to_le_bytes).concat()[..],
        &[0; 96],
        packet,
    ]
    .concat()
}

type Wrap = fn(&[u8]) -> Vec<u8>;

#[test]
fn every_wrapping_gives_the_same_records_and_is_saved_without_its_password() {
    let wrappings: [(&str, u32, Wrap); 14] = [
        ("PKTAP", 258, |frame| pktap(1, frame)),
        ("PKTAP of a VPN", 149, |frame| pktap(12, &frame[ETHERNET..])),
        ("PPP", 9, |frame| {
            [&[0xff, 3, 0, 0x21], &frame[ETHERNET..]].concat()
        }),
        ("compressed PPP", 9, |frame| {
            [&[0x21], &frame[ETHERNET..]].concat()
        }),
        ("PPPoE", 1, |frame| {
            [
                &frame[..12],
                &[0x88, 0x64, 0x11, 0, 0, 1, 0, 0, 0, 0x21],
                &frame[ETHERNET..],
            ]
            .concat()
        }),
        ("MPLS", 1, |frame| {
            [
                &frame[..12],
                &[0x88, 0x47, 0, 1, 0, 64, 0, 2, 1, 64],
                &frame[ETHERNET..],
            ]
            .concat()
        }),
        ("a pseudowire", 1, |frame| {
            [&frame[..12], &[0x88, 0x47, 0, 2, 1, 64, 0, 0, 0, 0], frame].concat()
        }),
        ("pflog", 117, |frame| {
            [&[61, 2][..], &[0; 62], &frame[ETHERNET..]].concat()
        }),
        ("TZSP", 101, |frame| {
            udp(37008, &[&[1, 0, 0, 1, 0, 40, 2, 1, 1, 1], frame])
        }),
        ("GTP-U", 101, |frame| {
            udp(2152, &[&[0x30, 0xff, 0, 0, 0, 0, 0, 1], &frame[ETHERNET..]])
        }),
        ("5G's GTP-U", 101, |frame| {
            udp(
                2152,
                &[
                    &[0x34, 0xff, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0x85, 1, 0, 9, 0],
                    &frame[ETHERNET..],
                ],
            )
        }),
        ("VXLAN-GPE", 101, |frame| {
            udp(4790, &[&[0x0c, 0, 0, 1, 0, 0, 1, 0], &frame[ETHERNET..]])
        }),
        ("VXLAN on any port", 101, |frame| {
            udp(6784, &[&[8, 0, 0, 0, 0, 0, 1, 0], frame])
        }),
        ("Cisco HDLC", 104, |frame| {
            [&[0x0f, 0], &frame[12..]].concat()
        }),
    ];
    let expected = records(&pcap(1, frames()));
    for (name, link_type, wrap) in wrappings {
        let capture = pcap(
            link_type,
            frames()
                .iter()
                .map(|(micros, frame)| (*micros, wrap(frame))),
        );
        assert_eq!(records(&capture), expected, "{name}");
        let saved = amqp_inspect()
            .args(["-", "-w", "-"])
            .write_stdin(capture)
            .output()
            .unwrap()
            .stdout;
        assert_eq!(records(&saved), expected, "{name}");
        assert!(memchr::memmem::find(&saved, b"s3cr3t").is_none(), "{name}");
    }
}

#[test]
fn the_old_packet_block_of_pcapng_is_read() {
    let block = |kind: u32, words: &[u32], data: &[u8]| {
        let length = (12 + 4 * words.len() + data.len().next_multiple_of(4)) as u32;
        let mut block: Vec<_> = [kind, length]
            .iter()
            .chain(words)
            .flat_map(|word| word.to_le_bytes())
            .chain(data.to_vec())
            .collect();
        block.resize(length as usize - 4, 0);
        [block, length.to_le_bytes().into()].concat()
    };
    let mut capture = [
        block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[]),
        block(1, &[1, 0], &[]),
    ]
    .concat();
    for (micros, frame) in frames() {
        let (time, length, seven_drops) =
            (1_700_000_000_000_000 + micros, frame.len() as u32, 7 << 16);
        capture.extend(block(
            2,
            &[
                seven_drops,
                (time >> 32) as u32,
                time as u32,
                length,
                length,
            ],
            &frame,
        ));
    }
    assert_eq!(records(&capture), records(&pcap(1, frames())));
}

#[test]
fn a_captured_length_above_the_original_length_is_no_damage() {
    let (sound, mut at) = (pcap(1, frames()), 24);
    let mut capture = sound.clone();
    for (_, frame) in frames() {
        capture[at + 12..at + 16].copy_from_slice(&14u32.to_le_bytes());
        at += 16 + frame.len();
    }
    assert_eq!(records(&capture), records(&sound));
}

#[test]
fn what_cannot_be_read_is_named_with_the_command_that_converts_it() {
    let padded = |start: &[u8]| [start, &[0; 64]].concat();
    for (input, name, command) in [
        (pcap(127, frames()), "Wi-Fi", "tshark -r FILE -U IP"),
        (padded(b"GMBU\0\x02"), "Network Monitor", "editcap"),
        (padded(b"snoop\0\0\0"), "snoop", "editcap"),
        (
            padded(&[65_536, 432, 432].map(u32::to_le_bytes).concat()),
            "ETL",
            "etl2pcapng",
        ),
    ] {
        let output = amqp_inspect()
            .args(["-", "--json"])
            .write_stdin(input)
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains(name) && said.contains(command), "{said}");
    }
}
