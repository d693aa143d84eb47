//! What each field can hold, so that a value which it cannot hold is an error and not an empty result.

use jiff::tz::TimeZone;

use super::address::Addresses;
use super::compare::{Literal, Sense};
use super::path::Path;
use super::time::Moment;
use super::vocabulary::{self, vocabularies};
use crate::content::{Format, jms::MessageType};
use crate::model::*;
use crate::protocol::DESCRIPTORS;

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

/// Keeps the first of each word, because protocols share some.
fn words(words: impl IntoIterator<Item = &'static str>) -> Domain {
    let mut distinct = Vec::new();
    for word in words {
        if !distinct.contains(&word) {
            distinct.push(word);
        }
    }
    Domain::Words(distinct)
}

fn domain(path: &Path) -> Domain {
    let Ok(field) = vocabulary::follow(path) else {
        return Domain::Anything;
    };
    match field.names[..] {
        ["time" | "started"] => Domain::Time,
        ["ts"] => Domain::UnixTime,
        ["client" | "server" | "proxy"] => Domain::Address,
        ["severity"] => Domain::Severity,
        ["type"] => words(
            RECORD_TYPES
                .into_iter()
                .chain(TallyType::names())
                .chain(["summary"]),
        ),
        ["from"] => words(Side::names()),
        ["protocol"] => {
            let decoded = DESCRIPTORS
                .iter()
                .map(|descriptor| descriptor.protocol.name);
            words(decoded.chain([Protocol::ENCRYPTED.name]))
        }
        ["frame_type"] => {
            let types = vocabularies().flat_map(|vocabulary| vocabulary.frame_types);
            words(types.map(|FrameType(name)| name))
        }
        ["method"] => {
            let commands = vocabularies().flat_map(|vocabulary| vocabulary.commands);
            words(commands.map(|command| command.method))
        }
        ["kind"] => words(Kind::names().chain(STAT_KINDS)),
        ["matched_by"] => words(MatchedBy::names().chain(PairedBy::names())),
        ["outcome"] => words(Outcome::names()),
        ["code" | "caused_by"] => words(Code::names()),
        ["end"] => words(End::names().chain(["open"])),
        ["ended_by"] => words(Side::names().chain(SilenceEnd::names())),
        ["source_type" | "destination_type"] => words(Entity::names()),
        ["body", "format"] => words(Format::names()),
        ["jms", "message_type"] => words(MessageType::names()),

        _ => match field.holds {
            Holds::Number => Domain::Number,
            Holds::Flag => Domain::Flag,
            Holds::Text | Holds::Fields | Holds::Table => Domain::Anything,
        },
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
