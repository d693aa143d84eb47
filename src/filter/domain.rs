//! The values that each field can hold, which are its domain.
//!
//! A filter that compares a field with any other value is an error, and not an empty result.

use jiff::tz::TimeZone;

use super::address::AddressPattern;
use super::literal::{Literal, LiteralKind};
use super::path::Path;
use super::time::TimePattern;
use super::vocabulary::{self, edit_distance, vocabularies};
use crate::content::Format;
use crate::content::jms::MessageType;
use crate::model::{
    Code, End, Entity, FrameType, Holds, Kind, MatchedBy, Named, Outcome, PairedBy, Protocol,
    Severity, Side, SilenceEnd, Source, TallyType, lossy,
};
use crate::protocol::DESCRIPTORS;

/// An error lists the words that a field can hold only if there are at most this many.
const MAX_LISTED_WORDS: usize = 14;

/// The values of `type`, apart from those of statistics, topology and the summary.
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
/// The values of `kind` in a row of statistics.
const STAT_KINDS: [&str; 7] = [
    "rate", "latency", "size", "exchange", "route", "queue", "group",
];

/// What a filter does with a literal.
#[derive(Clone, Copy, PartialEq)]
pub enum LiteralUse {
    /// It follows `==` or `!=`, or is in a set.
    Equality,
    /// It follows `<`, `<=`, `>` or `>=`.
    Bound,
}

/// The values that a field can hold.
enum Domain {
    Anything,
    Number,
    Boolean,
    /// The field holds one of these words.
    Words(Vec<&'static str>),
    Severity,
    Time,
    /// The field holds seconds since 1970.
    UnixTime,
    Address,
}

/// Returns the domain of these words without duplicates, since protocols share some words.
fn words(words: impl IntoIterator<Item = &'static str>) -> Domain {
    let mut distinct = Vec::new();
    for word in words {
        if !distinct.contains(&word) {
            distinct.push(word);
        }
    }
    Domain::Words(distinct)
}

fn domain_of(path: &Path) -> Domain {
    let Ok(field) = vocabulary::field_at(path) else {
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
            let stand_ins = [
                Protocol::ENCRYPTED,
                Protocol::UNRECOGNISED,
                Protocol::WEBSOCKET,
            ];
            words(decoded.chain(stand_ins.map(|protocol| protocol.name)))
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
        ["sources", _] => words(Source::names()),
        ["body", "format"] => words(Format::names()),
        ["jms", "message_type"] => words(MessageType::names()),
        _ => match field.holds {
            Holds::Number => Domain::Number,
            Holds::Flag => Domain::Boolean,
            Holds::Text | Holds::Fields | Holds::Table => Domain::Anything,
        },
    }
}

/// Reads the literal as a value of the field at the first of the `paths` that can hold it.
///
/// If none can, the error says what the field holds instead. Any field can be compared with `null`.
pub fn interpret(
    paths: &[Path],
    literal: Literal,
    usage: LiteralUse,
    default_zone: &TimeZone,
) -> Result<Literal, String> {
    for path in paths {
        if let Some(kind) = kind_in_domain(&literal, &domain_of(path), usage, default_zone) {
            return Ok(literal.with_kind(kind));
        }
    }
    if literal.text == b"null" {
        return Ok(literal);
    }
    Err(describe_mismatch(
        &domain_of(&paths[0]),
        &lossy(&literal.text),
    ))
}

/// Returns how the literal is compared in this domain, or `None` if it does not belong there.
fn kind_in_domain(
    literal: &Literal,
    domain: &Domain,
    usage: LiteralUse,
    default_zone: &TimeZone,
) -> Option<LiteralKind> {
    let text = &*lossy(&literal.text);
    match domain {
        Domain::Anything => Some(LiteralKind::Plain),
        Domain::Number | Domain::UnixTime if literal.is_number() => Some(LiteralKind::Plain),
        Domain::Number => None,
        Domain::Boolean => matches!(text, "true" | "false").then_some(LiteralKind::Plain),
        // Words are ordered by their bytes, so any text can be a bound.
        Domain::Words(_) if usage == LiteralUse::Bound => Some(LiteralKind::Plain),
        Domain::Words(words) => words.contains(&text).then_some(LiteralKind::Plain),
        Domain::Severity => Severity::named(text).map(LiteralKind::Severity),
        Domain::Time | Domain::UnixTime => {
            // `== 16:20` holds for that whole minute, but `> 16:20` compares with its start.
            let time = TimePattern::parse(text, default_zone)?;
            match usage {
                LiteralUse::Equality => Some(LiteralKind::Time(time)),
                LiteralUse::Bound => Some(LiteralKind::Time(time.first_instant())),
            }
        }
        Domain::Address => AddressPattern::parse(text).map(LiteralKind::Address),
    }
}

/// Words the error for a value that is not in the field's domain.
fn describe_mismatch(domain: &Domain, given: &str) -> String {
    let holds: String = match domain {
        Domain::Anything | Domain::Number => "a number, with no unit".into(),
        Domain::Boolean => "true or false".into(),
        Domain::Words(words) if words.len() <= MAX_LISTED_WORDS => {
            format!("one of: {}", words.join(", "))
        }
        Domain::Words(words) => {
            let nearest = words.iter().min_by_key(|word| edit_distance(word, given));
            let nearest = nearest.copied().unwrap_or_default();
            return format!("\"{given}\" is no value of this field; the nearest is \"{nearest}\"");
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
