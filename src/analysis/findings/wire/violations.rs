//! Findings about senders that broke the protocol, and about stored records that are damaged.

use crate::analysis::findings::log::FindingLog;
use crate::analysis::findings::phrases::{on_channel, sender_noun};
use crate::analysis::findings::wording::{Tally, Wording};
use crate::analysis::observation::At;
use crate::model::{Bulk, Code, Count, Side, View};
use crate::util::cursor::Problem;

/// Fires `malformed` when a record in a broker's stored file cannot be read.
pub fn damaged_file(log: &mut FindingLog, at: At, file: String, offset: u64, problem: Problem) {
    let prepare_wording = || {
        let file = file.clone();
        move |tally: &Tally| {
            Wording::new(
                format!(
                    "{file} is damaged at offset {offset}: {problem}{}.",
                    tally.times_if_repeated()
                ),
                "A crash or a full disk while it was written, or a copy taken while the broker was writing.",
                "Keep a copy before the broker starts: it cuts a partition's newest file at the first bad record.",
                Some(View::Messages),
            )
        }
    };
    log.find_or_open(Code::Malformed, &file, at, prepare_wording)
        .count_one();
}

/// Fires `malformed` when a frame cannot be read although the capture has all of its bytes.
pub fn malformed(log: &mut FindingLog, at: At, offset: u64, problem: Problem) {
    let sender = sender_noun(at);
    let wording = move |tally: &Tally| {
        Wording::new(
            format!(
                "The {sender} broke the protocol at byte {offset} of its stream: {problem}{}.",
                tally.times_if_repeated()
            ),
            "TCP lost nothing there, so it is the sender's fault: often two threads or two sessions that write to one socket, or a proxy that alters bytes.",
            "Make sure that one thread at a time writes to the connection, and update the library.",
            Some(View::Frames),
        )
    };
    log.find_or_open(Code::Malformed, at.from, at, || wording)
        .count_one()
        .add_evidence(at.stamp, format_args!("byte {offset}: {problem}"));
}

/// Fires `interleaved-frames` when a channel's frames come in an order that the protocol forbids.
pub fn interleaved(
    log: &mut FindingLog,
    at: At,
    offset: u64,
    channel: u16,
    expected: &'static str,
    found: &'static str,
) {
    let sender = sender_noun(at);
    let (cause, advice) = if (expected, found) == ("a content header", "a method") {
        (
            "A message lacks its header frame. Either the library failed to encode its properties or headers after it had sent the method, and the program went on, or a second thread wrote to the channel in between.",
            "Look in the sender's log for an encoding error, such as a header value of an unsupported type, and stop using a channel after one. Give each thread a channel of its own.",
        )
    } else {
        (
            "Two threads publish on one channel, so the frames of their messages get mixed.",
            "Give each thread a channel of its own, or hold a lock for the whole publish.",
        )
    };
    let wording = move |tally: &Tally| {
        Wording::new(
            format!(
                "The {sender} sent {found} on channel {channel} where {expected} was due, at byte {offset} of its stream{}.",
                tally.times_if_repeated()
            ),
            cause,
            advice,
            Some(View::Frames),
        )
    };
    let at = At {
        channel: Some(channel),
        ..at
    };
    log.find_or_open(Code::InterleavedFrames, (at.from, channel), at, || wording)
        .count_one()
        .add_evidence(at.stamp, format_args!("{found} in place of {expected}"));
}

/// Fires `frame-too-large` when a frame exceeds the size that the two sides have agreed on.
pub fn frame_too_large(
    log: &mut FindingLog,
    at: At,
    offset: u64,
    holds: Bulk,
    size: usize,
    frame_max: u32,
) {
    let sender = sender_noun(at);
    let (cause, advice) = match holds {
        Bulk::Body => (
            "The sender does not split a message at the agreed size.",
            "Update the library, or set its frame size to the one that its peer offers.",
        ),
        Bulk::Table => (
            "Usually a message with very large headers: unlike a body, they cannot be split over frames.",
            "Move large values from the headers into the body, or raise the frame size on both sides.",
        ),
        Bulk::Message => (
            "A message must fit in one frame, and its receiver drops the connection if it does not.",
            "Send smaller messages, or raise wireFormat.maxFrameSize on the broker and the client.",
        ),
    };
    let wording = move |tally: &Tally| {
        Wording::new(
            format!(
                "The {sender} sent a frame of {} bytes at byte {offset} of its stream, where at most {} were agreed{}.",
                Count(size as u64),
                Count(frame_max.into()),
                tally.times_if_repeated()
            ),
            cause,
            advice,
            Some(View::Frames),
        )
    };
    let place = on_channel(at.channel);
    log.find_or_open(Code::FrameTooLarge, at.from, at, || wording)
        .count_one()
        .add_evidence(
            at.stamp,
            format_args!("a frame of {} bytes{place}", Count(size as u64)),
        );
}

/// Fires `checksum-mismatch` when a record's data does not give the checksum that it states.
pub fn checksum_mismatch(log: &mut FindingLog, at: At, place: &str, stated: u32, computed: u32) {
    let detail = format!("{place} states checksum {stated}, but its data gives {computed}");
    let prepare_wording = || {
        let detail = detail.clone();
        move |tally: &Tally| {
            let others = if tally.count > 1 {
                format!(" In all, {} checksums are wrong.", Count(tally.count))
            } else {
                String::new()
            };
            Wording::new(
                format!("The {detail}.{others}"),
                "The data changed after its checksum was made, or its sender computes the checksum in another way.",
                "If a producer sent it, check the producer's checksum. If the broker had stored it, check the disk and compare with a replica.",
                Some(View::Messages),
            )
        }
    };
    log.find_or_open(Code::ChecksumMismatch, at.from, at, prepare_wording)
        .count_one()
        .add_evidence(at.stamp, &detail);
}

/// Fires `protocol-mismatch` when a side opens with a protocol that the other does not speak.
pub fn protocol_mismatch(log: &mut FindingLog, at: At, sent: &'static str, expected: &'static str) {
    let summary = match at.from {
        Some(Side::Server) => {
            format!("The broker answered with {sent} where the client expected {expected}.")
        }
        _ => format!("The client sent {sent} to a broker that expects {expected}."),
    };
    let (cause, advice) = match (sent, at.from) {
        ("HTTP", Some(Side::Client)) => (
            "A browser, a health check or a management client is aimed at the messaging port.",
            "Aim it at the broker's HTTP port (15672 for RabbitMQ), or make the health check a plain TCP connect.",
        ),
        ("WebSocket", Some(Side::Client)) => (
            "The client uses WebSocket on a port that has none.",
            "Connect to the broker's WebSocket port, or use a URL without ws://.",
        ),
        ("TLS", Some(Side::Client)) => (
            "The client uses TLS on a port that has none.",
            "Connect to the TLS port (usually 5671), or turn TLS off in the client.",
        ),
        ("TLS", _) => (
            "The port expects TLS, and the client uses none.",
            "Turn TLS on (amqps://) in the client, or in --upstream if it goes through the relay. Or connect to the plain port (usually 5672).",
        ),
        _ => (
            "The two do not speak the same protocol or version on this port.",
            "Check the port, and that the broker has this protocol and version enabled.",
        ),
    };
    let wording = move |_: &Tally| Wording::new(summary.clone(), cause, advice, None);
    log.find_or_open(Code::ProtocolMismatch, (), at, || wording)
        .add_evidence(at.stamp, "the opening is refused");
}
