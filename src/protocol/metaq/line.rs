//! Reads the line that starts every command: a verb, its arguments, and CR LF.

use std::ops::RangeInclusive;

use super::limits::LINE_LENGTH;
use crate::model::{Bodies, Field, Named, Purpose, Side, Value, Visitor, named};
use crate::util::cursor::{Flaw, Problem};

/// The largest number of arguments that a line has.
pub const MOST_ARGS: usize = 7;
/// The *opaque* is the number that pairs a reply with its request. A broker answers with this one
/// if the request had none.
const NO_OPAQUE: i64 = i32::MAX as i64;
/// The Java client counts its opaques up from -2^31, and no other text protocol has such numbers.
/// An opaque below this is taken to be one of them.
const JAVA_OPAQUES_END: i64 = -1_000_000;

const UNKNOWN_VERB: Flaw = Flaw::expected("a MetaQ command, such as put, get, value or result", 0);

named! {
    /// The first word of a line.
    Verb {
        Put = "put",
        Result = "result",
        Get = "get",
        Value = "value",
        Offset = "offset",
        Stats = "stats",
        Version = "version",
        Transaction = "transaction",
        /// A put by which a master broker passes a message on to its slave.
        Sync = "sync",
        Quit = "quit",
    }
}

named! {
    /// The meaning of a word behind the verb. On the wire, only its position shows that.
    Arg {
        Topic = "topic",
        Group = "group",
        Item = "item",
        TransactionKey = "transaction_key",
        SessionId = "session_id",
        Type = "type",
        Qualifier = "unique_qualifier",
        Partition = "partition",
        Length = "length",
        Flag = "flag",
        Checksum = "checksum",
        MaxSize = "max_size",
        Timeout = "timeout",
        Code = "code",
        Opaque = "opaque",
        Offset = "offset",
        MessageId = "message_id",
    }
}

impl Verb {
    pub fn sender(self) -> Side {
        if matches!(self, Verb::Result | Verb::Value) {
            Side::Server
        } else {
            Side::Client
        }
    }

    pub fn purpose(self) -> Purpose {
        match self {
            Verb::Put | Verb::Sync => Purpose::Publish,
            Verb::Value => Purpose::Deliver,
            Verb::Get => Purpose::Flow,
            // The Java client asks for the version whenever it has been idle.
            Verb::Version => Purpose::KeepAlive,
            Verb::Quit => Purpose::Connection,
            Verb::Offset | Verb::Stats | Verb::Transaction | Verb::Result => Purpose::Control,
        }
    }

    /// Returns what each of the words behind this verb means, or `None` if no form of the command
    /// has that many. Where two forms have as many, they differ in whether a word is a number.
    fn args(self, words: &[&[u8]]) -> Option<&'static [Arg]> {
        use Arg::*;

        let is_number = |index: usize| parse_number(words[index]).is_some();
        Some(match (self, words.len()) {
            (Verb::Put, 5) => &[Topic, Partition, Length, Flag, Opaque],
            (Verb::Put, 6) if is_number(4) => &[Topic, Partition, Length, Flag, Checksum, Opaque],
            (Verb::Put, 6) => &[Topic, Partition, Length, Flag, TransactionKey, Opaque],
            (Verb::Put, 7) => &[
                Topic,
                Partition,
                Length,
                Flag,
                Checksum,
                TransactionKey,
                Opaque,
            ],
            (Verb::Sync, 6) => &[Topic, Partition, Length, Flag, MessageId, Opaque],
            (Verb::Sync, 7) => &[Topic, Partition, Length, Flag, MessageId, Checksum, Opaque],
            (Verb::Get, 6) => &[Topic, Group, Partition, Offset, MaxSize, Opaque],
            (Verb::Offset, 5) => &[Topic, Group, Partition, Offset, Opaque],
            (Verb::Transaction, 4) => &[TransactionKey, SessionId, Type, Opaque],
            (Verb::Transaction, 5) if is_number(3) => {
                &[TransactionKey, SessionId, Type, Timeout, Opaque]
            }
            (Verb::Transaction, 5) => &[TransactionKey, SessionId, Type, Qualifier, Opaque],
            (Verb::Transaction, 6) => {
                &[TransactionKey, SessionId, Type, Timeout, Qualifier, Opaque]
            }
            (Verb::Stats | Verb::Version | Verb::Quit, 0) => &[],
            (Verb::Stats, 1) => &[Item],
            (Verb::Stats, 2) => &[Item, Opaque],
            (Verb::Version, 1) => &[Opaque],
            (Verb::Value, 2) => &[Length, Opaque],
            (Verb::Result, 3) => &[Code, Length, Opaque],
            _ => return None,
        })
    }
}

impl Arg {
    /// Returns whether the argument is shown as text. A message id is, because tools that read JSON
    /// would round so large a number.
    pub fn is_shown_as_text(self) -> bool {
        self == Arg::MessageId || self.range().is_none()
    }

    /// Returns the numbers that the argument can be, or `None` if it is text.
    fn range(self) -> Option<RangeInclusive<i64>> {
        use Arg::*;

        match self {
            Topic | Group | Item | TransactionKey | SessionId | Type | Qualifier => None,
            Offset | MessageId => Some(i64::MIN..=i64::MAX),
            Length => Some(0..=i32::MAX.into()),
            _ => Some(i32::MIN.into()..=i32::MAX.into()),
        }
    }
}

/// A line that has been read. Its three lists have an entry for each argument, in the same order.
pub struct Line<'a> {
    pub verb: Verb,
    /// The size of the line, with its CR LF.
    pub size: usize,
    args: &'static [Arg],
    words: [&'a [u8]; MOST_ARGS],
    /// The value of each word that is a number, and 0 for the others.
    numbers: [i64; MOST_ARGS],
}

impl<'a> Line<'a> {
    /// Reads the line at the start of `bytes`. Returns `None` if they are not a whole line, but
    /// more bytes could still make them one.
    pub fn read(bytes: &'a [u8]) -> Result<Option<Line<'a>>, Flaw> {
        let Some(verb) = read_verb(bytes)? else {
            return Ok(None);
        };

        let bytes = &bytes[..bytes.len().min(LINE_LENGTH.max)];
        let mut words: [&[u8]; MOST_ARGS] = [&[]; MOST_ARGS];
        let mut count = 0;
        let mut at = verb.name().len();
        loop {
            match &bytes[at..] {
                [b'\r', b'\n', ..] => break,
                [b' ', _, ..] if count == MOST_ARGS => {
                    return Err(Flaw::expected("the end of the line", at));
                }
                // A word runs up to a space or a control character, and may be empty.
                [b' ', rest @ ..] if count < MOST_ARGS => {
                    let length = rest
                        .iter()
                        .position(|&byte| byte <= b' ')
                        .unwrap_or(rest.len());
                    words[count] = &rest[..length];
                    count += 1;
                    at += 1 + length;
                }
                // The bytes end before the line does: there are no more yet, or it is too long.
                [] | [b'\r' | b' '] if bytes.len() < LINE_LENGTH.max => return Ok(None),
                [] | [b'\r' | b' '] => {
                    return Err(Flaw {
                        at,
                        problem: Problem::Beyond(&LINE_LENGTH),
                    });
                }
                // The verb was only the start of a longer word.
                _ if count == 0 => return Err(UNKNOWN_VERB),
                _ => return Err(Flaw::expected("a space, or CR LF", at)),
            }
        }

        let words_read = &words[..count];
        let Some(args) = verb.args(words_read) else {
            return Err(Flaw::expected(
                "the number of arguments that this command takes",
                at,
            ));
        };
        let numbers = parse_numbers(verb, args, words_read)?;
        Ok(Some(Line {
            verb,
            size: at + b"\r\n".len(),
            args,
            words,
            numbers,
        }))
    }

    fn index_of(&self, wanted: Arg) -> Option<usize> {
        self.args.iter().position(|&arg| arg == wanted)
    }

    /// Returns the text of an argument, if the line has it.
    pub fn word(&self, arg: Arg) -> Option<&'a [u8]> {
        self.index_of(arg).map(|index| self.words[index])
    }

    /// Returns the value of a numeric argument, if the line has it.
    pub fn number(&self, arg: Arg) -> Option<i64> {
        self.index_of(arg).map(|index| self.numbers[index])
    }

    /// Returns the number that pairs a request with its reply.
    pub fn opaque(&self) -> i64 {
        self.number(Arg::Opaque).unwrap_or(NO_OPAQUE)
    }

    /// Returns whether the line is a request of the Java client, or the reply to one.
    pub fn is_from_java_client(&self) -> bool {
        self.opaque() < JAVA_OPAQUES_END
    }

    /// Returns the size of the line and the data behind it.
    pub fn frame_size(&self) -> usize {
        self.size + self.number(Arg::Length).unwrap_or(0) as usize
    }

    /// Shows the arguments to `visitor`.
    pub fn walk(&self, bodies: Bodies, visitor: &mut dyn Visitor) {
        for (index, &arg) in self.args.iter().enumerate() {
            let word = self.words[index];
            // A `stats` that names no item leaves that word empty.
            if arg == Arg::Item && word.is_empty() {
                continue;
            }
            // A checksum would let a reader test guesses at a body that is left out.
            if arg == Arg::Checksum && bodies == Bodies::SizeOnly {
                continue;
            }
            let value = if arg.is_shown_as_text() {
                Value::Text(word)
            } else {
                Value::Int(self.numbers[index])
            };
            visitor.field(Field::new(arg.name(), value).at(word));
        }
    }
}

/// Returns the verb that `bytes` start with, or `None` if they are only the start of one.
fn read_verb(bytes: &[u8]) -> Result<Option<Verb>, Flaw> {
    for &(verb, name) in Verb::ALL {
        if bytes.starts_with(name.as_bytes()) {
            return Ok(Some(verb));
        }
    }
    if Verb::names().any(|name| name.as_bytes().starts_with(bytes)) {
        Ok(None)
    } else {
        Err(UNKNOWN_VERB)
    }
}

/// Parses those of a line's words that must be numbers, and checks their ranges.
fn parse_numbers(verb: Verb, args: &[Arg], words: &[&[u8]]) -> Result<[i64; MOST_ARGS], Flaw> {
    let mut numbers = [0; MOST_ARGS];
    let mut word_start = verb.name().len() + 1;
    for (index, (&arg, word)) in args.iter().zip(words).enumerate() {
        if let Some(range) = arg.range() {
            let expected = match arg {
                Arg::Length => "a length from 0 to 2147483647",
                _ => "a decimal number",
            };
            numbers[index] = parse_number(word)
                .filter(|number| range.contains(number))
                .ok_or(Flaw::expected(expected, word_start))?;
        }
        word_start += word.len() + 1;
    }
    Ok(numbers)
}

fn parse_number(word: &[u8]) -> Option<i64> {
    str::from_utf8(word).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the arguments of a line as JSON.
    fn args(line: &str) -> String {
        let line = Line::read(line.as_bytes()).unwrap().unwrap();
        let args = |visitor: &mut dyn Visitor| line.walk(Bodies::Shown, visitor);
        crate::json::to_string(Value::Map(&args))
    }

    #[test]
    fn optional_arguments_are_told_apart() {
        assert!(args("put t 0 1 0 -1 9\r\n").ends_with(r#""checksum":-1,"opaque":9}"#));
        assert!(
            args("put t 0 1 0 TX:s:1 9\r\n").ends_with(r#""transaction_key":"TX:s:1","opaque":9}"#)
        );
        assert!(args("transaction k s BEGIN 20 9\r\n").ends_with(r#""timeout":20,"opaque":9}"#));
        assert!(
            args("transaction k s END n1 9\r\n")
                .ends_with(r#""unique_qualifier":"n1","opaque":9}"#)
        );
        assert_eq!(args("stats  9\r\n"), r#"{"opaque":9}"#);
        assert_eq!(args("stats 9\r\n"), r#"{"item":"9"}"#);
    }

    #[test]
    fn every_start_of_a_line_asks_for_more() {
        let line = b"put orders 0 5 0 77 TX:s:1 -9\r\n";
        assert!((0..line.len()).all(|end| matches!(Line::read(&line[..end]), Ok(None))));
    }
}
