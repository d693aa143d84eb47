//! Senders that broke the protocol, and what the capture could not show.

use super::log::{FindingLog, Tally, words};
use super::phrases::counted;
use crate::analysis::observation::At;
use crate::limits::Limit;
use crate::model::*;

pub fn fault(log: &mut FindingLog, at: At, fault: Fault) {
    let sender = at.from.map_or("sender", Side::noun);
    match fault {
        Fault::Gap(gap) => capture_gap(log, at, gap),
        Fault::Limit(it) => limit(log, at, it),
        Fault::Malformed {
            offset,
            problem,
            file: Some(file),
        } => {
            let wording = || {
                let file = file.clone();
                move |tally: &Tally| {
                    words(
                        format!(
                            "{file} is damaged at offset {offset}: {problem}{}.",
                            tally.repeats()
                        ),
                        "A crash or a full disk while it was written, or a copy taken while the broker was writing.",
                        "Keep a copy before the broker starts: it cuts a partition's newest file at the first bad record.",
                        Some(View::Messages),
                    )
                }
            };
            log.entry(Code::Malformed, &file, at, wording).once();
        }
        Fault::Malformed {
            offset,
            problem,
            file: None,
        } => {
            let wording = move |tally: &Tally| {
                words(
                    format!(
                        "The {sender} broke the protocol at byte {offset} of its stream: {problem}{}.",
                        tally.repeats()
                    ),
                    "TCP lost nothing there, so it is the sender's fault: often two threads that write to one socket, or a proxy that alters bytes.",
                    "Make sure that one thread at a time writes to the connection, and update the library.",
                    Some(View::Frames),
                )
            };
            let finding = log.entry(Code::Malformed, at.from, at, || wording);
            finding
                .once()
                .proof(at.stamp, format_args!("byte {offset}: {problem}"));
        }
        Fault::Interleaved {
            offset,
            channel,
            expected,
            found,
        } => {
            let wording = move |tally: &Tally| {
                words(
                    format!(
                        "The {sender} sent {found} on channel {channel} where {expected} was due, at byte {offset} of its stream{}.",
                        tally.repeats()
                    ),
                    "Two threads publish on one channel, so the frames of their messages get mixed.",
                    "Give each thread a channel of its own, or hold a lock for the whole publish.",
                    Some(View::Frames),
                )
            };
            let finding = log.entry(
                Code::InterleavedFrames,
                (at.from, channel),
                At {
                    channel: Some(channel),
                    ..at
                },
                || wording,
            );
            finding
                .once()
                .proof(at.stamp, format_args!("{found} in place of {expected}"));
        }
        Fault::FrameTooLarge {
            offset,
            channel,
            holds,
            size,
            frame_max,
        } => {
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
                words(
                    format!(
                        "The {sender} sent a frame of {} bytes at byte {offset} of its stream, where at most {} were agreed{}.",
                        Count(size as u64),
                        Count(frame_max.into()),
                        tally.repeats()
                    ),
                    cause,
                    advice,
                    Some(View::Frames),
                )
            };
            let finding = log.entry(Code::FrameTooLarge, at.from, At { channel, ..at }, || {
                wording
            });
            let place = channel
                .map(|channel| format!(" on channel {channel}"))
                .unwrap_or_default();
            finding.once().proof(
                at.stamp,
                format_args!("a frame of {} bytes{place}", Count(size as u64)),
            );
        }
        Fault::Mismatch { sent, expected } => mismatch(log, at, sent, expected),
        Fault::Checksum {
            place,
            stated,
            computed,
        } => {
            let detail = format!("{place} states checksum {stated}, but its data gives {computed}");
            let wording = || {
                let detail = detail.clone();
                move |tally: &Tally| {
                    let others = if tally.count > 1 {
                        format!(" In all, {} records are affected.", Count(tally.count))
                    } else {
                        String::new()
                    };
                    words(
                        format!("The {detail}.{others}"),
                        "The data changed after its checksum was made, or the producer computes another (it is CRC-32 without the top bit).",
                        "For a put, check the producer's checksum. For a stored record, check the disk and compare with a replica.",
                        Some(View::Messages),
                    )
                }
            };
            log.entry(Code::ChecksumMismatch, at.from, at, wording)
                .once()
                .proof(at.stamp, &detail);
        }
        Fault::Encrypted {
            version,
            server_name,
            obstacle,
            remedy,
        } => {
            let to = server_name
                .map(|name| format!(" to \"{name}\""))
                .unwrap_or_default();
            let wording = move |_: &Tally| {
                words(
                    format!(
                        "The connection{to} is encrypted with {version}. It cannot be read because {obstacle}."
                    ),
                    "",
                    advice_on_tls(remedy),
                    Some(View::Heartbeats),
                )
            };
            log.entry(Code::Encrypted, (), at, || wording)
                .once()
                .proof(at.stamp, "encrypted from here on");
        }
    }
}

fn advice_on_tls(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::LogKeys => {
            "Have the client log its keys, capture from before it connects, and pass --keylog FILE. Python: set SSLKEYLOGFILE \
             (or SSLContext.keylog_filename). Node.js: --tls-keylog=FILE. Go: tls.Config.KeyLogWriter. Java: the extract-tls-secrets agent."
        }
        Remedy::CheckKeyLog => {
            "Pass the key log as the client wrote it: a line that was cut or edited gives wrong keys."
        }
        Remedy::CheckListener => {
            "Check that the broker has TLS on this port and is not overloaded, and that the capture has both directions."
        }
        Remedy::CheckCertificates => {
            "Check the certificate that the alert's sender was given, or asked for: its dates, its names, and whether \
             the sender trusts its CA. The sender's log has the details."
        }
        Remedy::CheckSettings => {
            "Compare the TLS settings of client and broker: versions, cipher suites, server name and client certificates. \
             The log of the alert's sender has the details."
        }
        Remedy::ChangeCipher => {
            "Have the client use TLS 1.3, or TLS 1.2 with an AES-GCM or ChaCha20 suite, and capture again with its key log."
        }
        Remedy::UseTlsPort => {
            "Have the client start with TLS (amqps://, usually port 5671), and capture again with its key log."
        }
        Remedy::CaptureAgain => {
            "Capture again with whole packets (-s 0), a larger buffer (-B) and a filter for this client alone."
        }
    }
}

fn mismatch(log: &mut FindingLog, at: At, sent: &'static str, expected: &'static str) {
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
        ("TLS", Some(Side::Client)) => (
            "The client uses TLS on a port that has none.",
            "Connect to the TLS port (usually 5671), or turn TLS off in the client.",
        ),
        ("TLS", _) => (
            "The port expects TLS, and the client uses none.",
            "Turn TLS on in the client (amqps://), or connect to the plain port (usually 5672).",
        ),
        _ => (
            "The two do not speak the same protocol or version on this port.",
            "Check the port, and that the broker has this protocol and version enabled.",
        ),
    };
    let finding = log.entry(Code::ProtocolMismatch, (), at, || {
        move |_: &Tally| words(summary.clone(), cause, advice, None)
    });
    finding.proof(at.stamp, "the opening is refused");
}

fn capture_gap(log: &mut FindingLog, at: At, gap: Gap) {
    let wording = move |tally: &Tally| {
        let (bytes, places) = (
            counted(tally.amount, "byte", "bytes"),
            tally.of("place", "places"),
        );
        let lacks = format!(
            "The capture lacks {bytes} of this connection, in {places}. Messages there are incomplete or absent."
        );
        match gap.cause {
            GapCause::Dropped => words(
                lacks,
                "The capture dropped packets. This is no fault of the client or the broker.",
                "Capture with a larger buffer and a narrow filter, to a local disk: tcpdump -B 65536 -w FILE port 5672.",
                Some(View::Messages),
            ),
            GapCause::SnapLength => words(
                lacks,
                "The snap length cut packets short.",
                "Capture whole packets: tcpdump -s 0.",
                Some(View::Messages),
            ),
        }
    };
    let finding = log.entry(Code::CaptureGap, gap.cause == GapCause::Dropped, at, || {
        wording
    });
    finding.tally.amount = finding.tally.amount.saturating_add(gap.bytes);
    let (sender, place) = (
        at.from.map_or("sender", Side::noun),
        if gap.cause == GapCause::Dropped {
            "before"
        } else {
            "from"
        },
    );
    finding.once().proof(
        at.stamp,
        format_args!(
            "{} bytes that the {sender} sent are missing {place} this packet",
            Count(gap.bytes)
        ),
    );
}

pub fn dropped(log: &mut FindingLog, packets: u64) {
    let wording = |tally: &Tally| {
        words(
            format!("The capture dropped {}.", tally.of("packet", "packets")),
            "Packets came faster than they could be analysed and printed.",
            "Print less (--show findings), narrow the filter with -f, or capture to a file with tcpdump and read that.",
            None,
        )
    };
    log.entry(Code::CaptureGap, (), At::default(), || wording)
        .times(packets);
}

pub fn limit(log: &mut FindingLog, at: At, limit: &'static Limit) {
    let wording = move |tally: &Tally| {
        words(
            format!(
                "The limit of {limit} was reached{}. What went beyond it was left out, and the rest was read.",
                tally.repeats()
            ),
            "",
            "Real traffic stays below this limit, so check what the sender is doing. A capture of fewer connections may also fit.",
            None,
        )
    };
    log.entry(Code::LimitReached, limit.what, at, || wording)
        .once()
        .proof(at.stamp, "the limit is reached");
}
