//! What each field can hold, so that a value which it cannot hold is an error and not an empty result.

use jiff::tz::TimeZone;

use super::address::Addresses;
use super::compare::{Literal, Sense};
use super::path::Path;
use super::time::Moment;
use super::vocabulary::{self, Names};
use crate::content::{Format, jms::MessageType};
use crate::model::*;
use crate::protocol::DESCRIPTORS;

const NUMBERS: Names = Names(
    "conn packet packets channel size missing request_packet latency_ms id published_as message request reply timeout
     since_packet prefetch deliveries max_unacked stalled_seconds count seconds heartbeat frame_max reply_code messages
     commands published delivered returned confirmed acked rejected stored body_bytes connections findings errors
     warnings dropped rank count_at_most per_second peak_per_second step_seconds series p50_ms p90_ms p99_ms max_ms
     p50_bytes p90_bytes p99_bytes max_bytes max_packet left_out waiting longest_waiting_ms ready consumers heartbeats
     longest_silence retransmissions delivery_id message_format partition offset delivery_mode priority
     timestamp ttl delivery_count creation_time absolute_expiry_time group_sequence channel_max class_id method_id
     consumer_count message_count prefetch_count prefetch_size first last handle link_credit max_frame_size
     idle_time_out incoming_window outgoing_window command_id redelivery_counter opaque code
     JMSTimestamp JMSExpiration JMSPriority",
);

const FLAGS: Names = Names(
    "requeue tcp_alive ongoing mid_stream seen_twice approximate declared deleted durable exclusive auto_delete internal
     truncated redelivered settled first_acquirer checksum_ok global immediate mandatory multiple no_ack no_local no_wait
     passive if_empty if_unused more aborted closed drain persistent response_required JMSRedelivered",
);

const RECORD_TYPES: [&str; 9] = [
    "frame",
    "command",
    "message",
    "settlement",
    "rpc",
    "heartbeat_gap",
    "consumer",
    "finding",
    "connection",
];
const STAT_KINDS: [&str; 6] = ["rate", "latency", "size", "exchange", "route", "queue"];

/// What a filter does with a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// The field is to be equal to it, or not.
    Match,
    /// The field is to be below or above it.
    Bound,
}

enum Domain {
    Anything,
    Number,
    Flag,
    Words(Vec<&'static str>),
    Severity,
    Time,
    /// Seconds since 1970.
    UnixTime,
    Address,
}

fn names<T: Named>() -> impl Iterator<Item = &'static str> {
    T::ALL.iter().map(|(_, name)| *name)
}

fn words(words: impl IntoIterator<Item = &'static str>) -> Domain {
    Domain::Words(words.into_iter().collect())
}

fn domain(path: &Path) -> Domain {
    let Some(steps) = vocabulary::fixed_names(path) else {
        return Domain::Anything;
    };
    match steps[..] {
        ["time" | "started"] => Domain::Time,
        ["ts"] => Domain::UnixTime,
        ["client" | "server" | "proxy"] => Domain::Address,
        ["severity"] => Domain::Severity,
        ["type"] => words(
            RECORD_TYPES
                .into_iter()
                .chain(names::<TallyType>())
                .chain(["summary"]),
        ),
        ["from"] => words(names::<Side>()),
        ["protocol"] => words(names::<Protocol>()),
        ["frame_type"] => words(names::<FrameType>()),
        ["method"] => words(
            DESCRIPTORS
                .iter()
                .flat_map(|descriptor| (descriptor.methods)()),
        ),
        ["kind"] => words(names::<Kind>().chain(STAT_KINDS)),
        ["matched_by"] => words(names::<MatchedBy>().chain(names::<PairedBy>())),
        ["outcome"] => words(names::<Outcome>()),
        ["code" | "caused_by"] => words(names::<Code>()),
        ["end"] => words(names::<End>().chain(["open"])),
        ["ended_by"] => words(names::<Side>().chain(names::<SilenceEnd>())),
        ["source_type" | "destination_type"] => words(names::<Entity>()),
        ["body", "format"] => words(names::<Format>()),
        ["jms", "message_type"] => words(names::<MessageType>()),

        [.., name] if NUMBERS.has(name.as_bytes()) => Domain::Number,
        [.., name] if FLAGS.has(name.as_bytes()) => Domain::Flag,
        _ => Domain::Anything,
    }
}

/// Gives the literal the sense that these fields give it, or says what they hold instead.
pub fn interpret(
    paths: &[Path],
    literal: Literal,
    used: Use,
    zone: &TimeZone,
) -> Result<Literal, String> {
    let (domains, text): (Vec<_>, _) = (paths.iter().map(domain).collect(), lossy(&literal.text));
    let sense = |domain: &Domain| match domain {
        Domain::Anything => Some(Sense::Plain),
        Domain::Number | Domain::UnixTime if literal.is_number() => Some(Sense::Plain),
        Domain::Number => None,
        Domain::Flag => matches!(&*text, "true" | "false").then_some(Sense::Plain),
        Domain::Words(words) => {
            (used == Use::Bound || words.contains(&&*text)).then_some(Sense::Plain)
        }
        Domain::Severity => Severity::named(&text).map(Sense::Severity),
        Domain::Time | Domain::UnixTime =>
        // A time is equal to all of its last digit's unit, but earlier or later than its start alone.
        {
            Moment::parse(&text, zone).map(|moment| {
                Sense::Time(if used == Use::Bound {
                    moment.instant()
                } else {
                    moment
                })
            })
        }
        Domain::Address => Addresses::parse(&text).map(Sense::Addresses),
    };
    match domains.iter().find_map(sense) {
        Some(sense) => Ok(literal.meaning(sense)),
        None if text == "null" => Ok(literal),
        None => Err(describe(&domains[0], &text)),
    }
}

fn describe(domain: &Domain, given: &str) -> String {
    /// More words than this are not listed.
    const LISTED: usize = 14;
    let holds: String = match domain {
        Domain::Anything | Domain::Number => "a number, with no unit".into(),
        Domain::Flag => "true or false".into(),
        Domain::Words(words) if words.len() <= LISTED => format!("one of: {}", words.join(", ")),
        Domain::Words(words) => {
            let nearest = words.iter().min_by_key(|word| {
                strsim::osa_distance(&word.to_lowercase(), &given.to_lowercase())
            });
            return format!(
                "\"{given}\" is no value of this field; the nearest is \"{}\"",
                nearest.unwrap_or(&"")
            );
        }
        Domain::Severity => "one of: info, warning, error".into(),
        Domain::Time => {
            r#"a time, such as "2026-12-29 04:36:30", "2026-12-29T05:36:30+01:00" or 04:36:30.5"#
                .into()
        }
        Domain::UnixTime => r#"seconds since 1970, or a time such as "2026-12-29 04:36:30""#.into(),
        Domain::Address => {
            r#"an address, such as 10.0.0.7, 10.0.0.7:5672, 10.0.0.0/24, :5672 or "[::1]:5672""#
                .into()
        }
    };
    format!("this field holds {holds}")
}
