//! The line that starts every command.

use self::Arg::*;
use super::limits::LINE_LENGTH;
use crate::model::{Field, Side, Value, Visitor, named};
use crate::util::cursor::{Flaw, Problem};

named! {
    Verb {
        Put = "put",
        Result = "result",
        Get = "get",
        Value = "value",
        Offset = "offset",
        Stats = "stats",
        Version = "version",
        Transaction = "transaction",
        Sync = "sync",
        Quit = "quit",
    }
}

named! {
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

/// The most arguments that a line has.
pub const ARGS: usize = 7;

impl Verb {
    pub const ALL: [Verb; 10] = {
        use Verb::*;
        [
            Put,
            Result,
            Get,
            Value,
            Offset,
            Stats,
            Version,
            Transaction,
            Sync,
            Quit,
        ]
    };

    pub fn sender(self) -> Side {
        if matches!(self, Verb::Result | Verb::Value) {
            Side::Server
        } else {
            Side::Client
        }
    }

    /// Optional arguments are told apart by how many there are, and by whether they are numbers.
    fn args(self, words: &[&[u8]]) -> Option<&'static [Arg]> {
        let is_number = |at: usize| number(words[at]).is_some();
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
    /// A message id is shown as text, because tools that read JSON would round so large a number.
    pub fn is_shown_as_text(self) -> bool {
        self == MessageId || self.range().is_none()
    }
    /// The numbers that it can be, unless it is text.
    fn range(self) -> Option<(i64, i64)> {
        match self {
            Topic | Group | Item | TransactionKey | SessionId | Type | Qualifier => None,
            Offset | MessageId => Some((i64::MIN, i64::MAX)),
            Length => Some((0, i32::MAX.into())),
            _ => Some((i32::MIN.into(), i32::MAX.into())),
        }
    }
}

fn number(word: &[u8]) -> Option<i64> {
    str::from_utf8(word).ok()?.parse().ok()
}

pub struct Line<'a> {
    pub verb: Verb,
    /// With its CR LF.
    pub size: usize,
    args: &'static [Arg],
    words: [&'a [u8]; ARGS],
    numbers: [i64; ARGS],
}

impl<'a> Line<'a> {
    /// Returns `None` if more bytes could still make it a line.
    pub fn read(bytes: &'a [u8]) -> Result<Option<Line<'a>>, Flaw> {
        let unknown = Flaw::expected("a MetaQ command, such as put, get, value or result", 0);
        let Some(verb) = Verb::ALL
            .into_iter()
            .find(|verb| bytes.starts_with(verb.name().as_bytes()))
        else {
            let is_cut = Verb::ALL
                .iter()
                .any(|verb| verb.name().as_bytes().starts_with(bytes));
            return if is_cut { Ok(None) } else { Err(unknown) };
        };
        let (mut words, mut count, mut at) = ([&bytes[..0]; ARGS], 0, verb.name().len());
        let room = &bytes[..bytes.len().min(LINE_LENGTH.max)];
        loop {
            match &room[at..] {
                [b'\r', b'\n', ..] => break,
                [b' ', _, ..] if count == ARGS => {
                    return Err(Flaw::expected("the end of the line", at));
                }
                [b' ', rest @ ..] if count < ARGS => {
                    words[count] = &rest[..rest
                        .iter()
                        .position(|&byte| byte <= b' ')
                        .unwrap_or(rest.len())];
                    (at, count) = (at + 1 + words[count].len(), count + 1);
                }
                [] | [b'\r' | b' '] if room.len() < LINE_LENGTH.max => return Ok(None),
                [] | [b'\r' | b' '] => {
                    return Err(Flaw {
                        at,
                        problem: Problem::Beyond(&LINE_LENGTH),
                    });
                }
                _ if count == 0 => return Err(unknown),
                _ => return Err(Flaw::expected("a space, or CR LF", at)),
            }
        }
        let miscounted = Flaw::expected("the number of arguments that this command takes", at);
        let args = verb.args(&words[..count]).ok_or(miscounted)?;
        let (mut numbers, mut start) = ([0; ARGS], verb.name().len() + 1);
        for ((arg, word), slot) in args.iter().zip(words).zip(&mut numbers) {
            if let Some((min, max)) = arg.range() {
                let what = if *arg == Length {
                    "a length from 0 to 2147483647"
                } else {
                    "a decimal number"
                };
                *slot = number(word)
                    .filter(|it| (min..=max).contains(it))
                    .ok_or(Flaw::expected(what, start))?;
            }
            start += word.len() + 1;
        }
        Ok(Some(Line {
            verb,
            size: at + 2,
            args,
            words,
            numbers,
        }))
    }

    fn place(&self, arg: Arg) -> Option<usize> {
        self.args.iter().position(|&it| it == arg)
    }

    pub fn word(&self, arg: Arg) -> Option<&'a [u8]> {
        self.place(arg).map(|at| self.words[at])
    }

    pub fn number(&self, arg: Arg) -> Option<i64> {
        self.place(arg).map(|at| self.numbers[at])
    }

    /// Of the line and the data behind it.
    pub fn frame_size(&self) -> usize {
        self.size + self.number(Length).unwrap_or(0) as usize
    }

    pub fn walk(&self, visitor: &mut dyn Visitor) {
        for ((arg, word), number) in self.args.iter().zip(self.words).zip(self.numbers) {
            let value = match arg {
                Item if word.is_empty() => continue,
                _ if arg.is_shown_as_text() => Value::Text(word),
                _ => Value::Int(number),
            };
            visitor.field(Field::new(arg.name(), value).at(word));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn args(line: &str) -> String {
        let line = Line::read(line.as_bytes()).unwrap().unwrap();
        crate::json::to_string(Value::Map(&|visitor: &mut dyn Visitor| line.walk(visitor)))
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
