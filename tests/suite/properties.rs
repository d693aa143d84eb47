//! What must hold however a capture is mangled. Every plain-text sample in captures/ takes part.

use std::collections::BTreeSet;
use std::net::SocketAddrV4;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use crate::support::wire::{Flag, Segment, file, pcap};
use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::Value;

static SAMPLES: LazyLock<Vec<(String, Vec<Segment>)>> = LazyLock::new(|| {
    let mut paths: Vec<_> = std::fs::read_dir("captures")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|extension| extension == "pcap")
    });
    paths.sort();
    let samples = paths.iter().map(|path| {
        (
            path.display().to_string(),
            segments_of(&std::fs::read(path).unwrap()),
        )
    });
    samples
        .filter(|(_, segments)| !messages(segments).is_empty())
        .collect()
});

fn segments_of(capture: &[u8]) -> Vec<Segment> {
    let (_, capture) = pcap_parser::parse_pcap(capture).unwrap();
    let start = capture.blocks[0].ts_sec;
    let segment = |block: &pcap_parser::LegacyPcapBlock<'_>| {
        let packet = SlicedPacket::from_ethernet(block.data).ok()?;
        let (NetSlice::Ipv4(ip), TransportSlice::Tcp(tcp)) = (packet.net?, packet.transport?)
        else {
            return None;
        };
        let flags = [
            (tcp.rst(), Flag::Reset),
            (tcp.syn(), Flag::Syn),
            (tcp.fin(), Flag::Fin),
        ];
        Some(Segment {
            micros: u64::from(block.ts_sec - start) * 1_000_000 + u64::from(block.ts_usec),
            source: SocketAddrV4::new(ip.header().source_addr(), tcp.source_port()),
            destination: SocketAddrV4::new(ip.header().destination_addr(), tcp.destination_port()),
            seq: tcp.sequence_number(),
            ack: tcp.ack().then(|| tcp.acknowledgment_number()),
            flag: flags
                .into_iter()
                .find(|(set, _)| *set)
                .map_or(Flag::Ack, |(_, flag)| flag),
            window: tcp.window_size(),
            payload: tcp.payload().into(),
        })
    };
    capture.blocks.iter().filter_map(segment).collect()
}

fn capture_of(segments: &[Segment]) -> Vec<u8> {
    pcap(
        1,
        segments
            .iter()
            .map(|segment| (segment.micros, segment.ethernet())),
    )
}

fn records(segments: &[Segment], kind: &str) -> Vec<Value> {
    let mut records = Vec::new();
    let collect = |record: &amqp_inspect::Record<'_>| {
        records.extend(
            (record.kind() == kind)
                .then(|| serde_json::from_str::<Value>(&record.to_json()).unwrap()),
        );
        ControlFlow::Continue(())
    };
    amqp_inspect::inspect(&capture_of(segments)[..], collect).unwrap();
    records
}

/// What each message's own bytes say, in the order of each stream.
fn messages(segments: &[Segment]) -> Vec<Value> {
    let mut messages = records(segments, "message");
    messages.sort_by_key(|message| (message["client"].to_string(), message["from"].to_string()));
    for message in &mut messages {
        let own = [
            "client",
            "from",
            "protocol",
            "kind",
            "channel",
            "envelope",
            "properties",
            "body",
            "jms",
        ];
        message
            .as_object_mut()
            .unwrap()
            .retain(|key, _| own.contains(&key.as_str()));
    }
    messages
}

/// Whether `part` says nothing that `whole` does not.
fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(body), _) if body.contains_key("missing") => {
            let text = |body: &Value| body["text"].as_str().map(str::to_owned);
            text(part)
                .zip(text(whole))
                .is_none_or(|(start, all)| all.starts_with(&start))
        }
        (Value::Object(part), Value::Object(whole)) => part
            .iter()
            .all(|(key, part)| whole.get(key).is_some_and(|whole| is_part_of(part, whole))),
        _ => part == whole,
    }
}

fn warnings(segments: &[Segment]) -> Vec<String> {
    let mut findings = records(segments, "finding");
    findings.retain(|finding| finding["severity"] != "info" && finding["code"] != "capture-gap");
    findings
        .iter()
        .map(|finding| finding["code"].as_str().unwrap().into())
        .collect()
}

/// Adds the findings that say a part of what these say. Those stand in for them where a part of
/// the evidence is lost.
fn with_weaker_forms(mut codes: Vec<String>) -> Vec<String> {
    for code in codes.clone() {
        let weaker: &[&str] = match code.as_str() {
            "heartbeat-missed" => &[
                "abrupt-disconnect",
                "peer-unreachable",
                "prefetch-stall",
                "unacked",
            ],
            "prefetch-stall" => &["consumer-stalled"],
            "connection-blocked" => &["zero-window", "request-unanswered", "slow-reply"],
            _ => &[],
        };
        codes.extend(weaker.iter().map(|code| code.to_string()));
    }
    codes
}

/// Returns the sides whose processes the findings' causes blame.
fn blamed(findings: &[Value]) -> BTreeSet<&'static str> {
    let blames = |finding: &Value| match finding["code"].as_str()? {
        "heartbeat-missed" | "zero-window" | "broker-down" | "slow-reply"
        | "request-unanswered" | "prefetch-stall" | "consumer-stalled" | "connection-blocked" => {
            Some(if finding["from"] == "client" {
                "client"
            } else {
                "broker"
            })
        }
        "abrupt-disconnect" => match finding["cause"].as_str()? {
            cause if cause.starts_with("Probably the broker dropped the client") => Some("client"),
            cause if cause.starts_with("Probably the client gave up") => Some("broker"),
            _ => None,
        },
        _ => None,
    };
    findings.iter().filter_map(blames).collect()
}

#[test]
fn a_late_start_adds_no_warning_and_moves_no_blame() {
    const STARTS: usize = 24;
    for (name, whole) in &*SAMPLES {
        let allowed = with_weaker_forms(warnings(whole));
        let blamed_by_whole = blamed(&records(whole, "finding"));
        for start in (1..whole.len()).step_by(whole.len().div_ceil(STARTS)) {
            let findings = records(&whole[start..], "finding");
            for finding in &findings {
                let code = finding["code"].as_str().unwrap();
                let is_harmless = finding["severity"] == "info" || code == "capture-gap";
                assert!(
                    is_harmless || allowed.iter().any(|known| known == code),
                    "{name} from {start}: {finding}"
                );
            }
            assert!(
                blamed(&findings).is_subset(&blamed_by_whole),
                "{name} from {start}: {findings:?}"
            );
        }
    }
}

/// Cuts each payload in two, at a place that the segment's number picks.
fn split(segments: &[Segment], places: &[Index]) -> Vec<Segment> {
    let halves = |(segment, place): (&Segment, &Index)| match segment.payload.len() {
        ..2 => vec![segment.clone()],
        length => {
            let (first, second) = segment.payload.split_at(1 + place.index(length - 1));
            let seq = segment.seq.wrapping_add(first.len() as u32);
            let first = Segment {
                payload: first.into(),
                flag: Flag::Ack,
                ..segment.clone()
            };
            vec![
                first,
                Segment {
                    payload: second.into(),
                    seq,
                    ..segment.clone()
                },
            ]
        }
    };
    segments
        .iter()
        .zip(places.iter().cycle())
        .flat_map(halves)
        .collect()
}

fn indexes(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Index>> {
    prop::collection::vec(any::<Index>(), count)
}

#[test]
fn every_protocol_takes_part() {
    let protocols: std::collections::BTreeSet<_> = SAMPLES
        .iter()
        .flat_map(|(_, it)| messages(it))
        .map(|it| it["protocol"].to_string())
        .collect();
    assert_eq!(protocols.len(), 7, "{protocols:?}");
}

proptest! {
    #![proptest_config(crate::support::seeded(200))]

    #[test]
    fn splitting_reordering_and_duplicating_change_no_message(
        sample: Index, places in indexes(1..20), swaps in prop::collection::vec((any::<Index>(), 1..6usize), 0..30), copies in indexes(0..20),
    ) {
        let (name, original) = sample.get(&SAMPLES);
        // Without a SYN, nothing says which segment of a stream is its first.
        prop_assume!(original[0].flag == Flag::Syn);
        let mut segments = split(&split(original, &places), &places);
        for copy in copies {
            let at = copy.index(segments.len());
            segments.insert(segments.len().min(at + 1 + copy.index(3)), segments[at].clone());
        }
        for (place, distance) in swaps {
            let at = place.index(segments.len() - distance);
            segments.swap(at, at + distance);
        }
        prop_assert!(messages(&segments) == messages(original), "{name}");
    }

    #[test]
    fn losing_packets_adds_no_message_and_no_warning_and_alters_none(
        sample: Index, places in indexes(1..20), lost in indexes(0..8), late_start in prop::option::of(any::<Index>()),
    ) {
        let (name, original) = sample.get(&SAMPLES);
        let mut segments = split(original, &places);
        lost.iter().for_each(|place| drop(segments.remove(place.index(segments.len()))));
        segments.drain(..late_start.map_or(0, |place| place.index(segments.len())));

        let mut unclaimed = messages(original).into_iter();
        for message in messages(&segments) {
            prop_assert!(unclaimed.any(|whole| is_part_of(&message, &whole)), "{name}: {message}");
        }
        let all = with_weaker_forms(warnings(original));
        let left = warnings(&segments);
        prop_assert!(left.iter().all(|code| all.contains(code)), "{name}: {left:?}");
    }

    #[test]
    fn stopping_early_raises_no_warning(sample: Index, places in indexes(1..20), stop: Index) {
        let (name, original) = sample.get(&SAMPLES);
        let segments = split(original, &places);
        let all = with_weaker_forms(warnings(original));
        let early = warnings(&segments[..stop.index(segments.len())]);
        prop_assert!(early.iter().all(|code| all.contains(code)), "{name}: {early:?}");
    }
}

proptest! {
    #![proptest_config(crate::support::seeded(60))]

    #[test]
    fn changed_bytes_break_no_view(sample: Index, changes in prop::collection::vec((any::<Index>(), any::<u8>()), 1..60)) {
        let mut capture = capture_of(&sample.get(&SAMPLES).1);
        for (place, byte) in changes {
            *place.get_mut(&mut capture[24..]) = byte;
        }
        let capture = file(&capture);
        let path = capture.path().to_str().unwrap();
        prop_assert_eq!(&crate::support::json(&[path, "--show", "all"]).pop().unwrap()["type"], "summary");
        for text in [crate::support::text(&[path]), crate::support::text(&[path, "--show", "all", "--full"])] {
            prop_assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'));
        }
    }
}
