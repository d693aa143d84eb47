//! What the objects of Python's standard library stand for: dates, UUIDs, decimals and collections.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::{Date, Time};

use super::{Instance, Object, ObjectId};
use crate::model::Node;

/// No date, decimal or name of a time zone is longer, so a longer string is not looked at.
const LONGEST_PART: usize = 256;
const DAY_SECONDS: i64 = 24 * 60 * 60;
/// This bit of a datetime's month, or of a time's hour, marks the repeat of an hour in autumn.
const FOLD: u8 = 0x80;

/// What an object of the standard library stands for.
pub enum Meaning<'g> {
    Text(String),
    Bytes(Vec<u8>),
    /// It stands for one of its arguments.
    Wrapped(ObjectId),
    List(&'g [ObjectId]),
    Dict(&'g [ObjectId]),
}

/// The objects of one pickle, with ways to look at them.
#[derive(Clone, Copy)]
pub struct Graph<'g>(pub &'g [Object<'g>]);

impl<'g> Graph<'g> {
    /// Returns `None` for a class that we do not know, and for one that is not built as usual.
    pub fn meaning(self, instance: &'g Instance) -> Option<Meaning<'g>> {
        let (class, args) = self.call(instance)?;
        let text = match (self.global(class)?, args) {
            (("datetime", "date"), &[state]) => date(&self.short_bytes(state)?)?.to_string(),
            (("datetime", "time"), [state, zone @ ..]) => {
                time(&self.short_bytes(*state)?)?.to_string() + &self.zone(zone)?
            }
            (("datetime", "datetime"), [state, zone @ ..]) => {
                let state = self.short_bytes(*state)?;
                let (day, clock) = state.split_at_checked(4)?;
                date(day)?.to_datetime(time(clock)?).to_string() + &self.zone(zone)?
            }
            (("datetime", "timedelta"), _) => self.duration(args)?.to_string(),
            (("decimal", "Decimal"), &[digits]) => self.short_text(digits)?.into(),
            (("uuid", "UUID"), _) => self.uuid(instance.state?)?,
            (class, args) => return self.collection(class, args, instance),
        };
        Some(Meaning::Text(text))
    }

    /// Returns what an instance stands for if its class is one of the collections or kinds of
    /// bytes.
    fn collection(
        self,
        class: (&str, &str),
        args: &[ObjectId],
        instance: &'g Instance,
    ) -> Option<Meaning<'g>> {
        let has_content_in_args = !args.is_empty() && instance.entries.is_empty();
        Some(match (class, args) {
            (("builtins" | "__builtin__", "set" | "frozenset" | "bytearray"), &[content]) => {
                Meaning::Wrapped(content)
            }
            (("builtins" | "__builtin__", "bytes" | "bytearray"), []) => Meaning::Bytes(Vec::new()),
            (("_codecs", "encode"), _) => Meaning::Bytes(latin1(self.latin1_text(instance)?)),
            (("collections", "OrderedDict"), _) if has_content_in_args => return None,
            (("collections", "OrderedDict" | "defaultdict"), _) => Meaning::Dict(&instance.entries),
            // Older Pythons pass the items as an argument, and newer ones append them.
            (("collections", "deque"), &[content, ..]) if instance.items.is_empty() => {
                Meaning::Wrapped(content)
            }
            (("collections", "deque"), _) => Meaning::List(&instance.items),
            _ => return None,
        })
    }

    /// Returns an instance's class and arguments. Protocols 0 and 1 make a plain object through a
    /// helper, which takes the class as its first argument.
    pub fn call(self, instance: &Instance) -> Option<(ObjectId, &'g [ObjectId])> {
        let Object::List(args) = &self.0[instance.args] else {
            return None;
        };
        Some(match (self.global(instance.class), &args[..]) {
            (Some(("copy_reg" | "copyreg", "_reconstructor")), [class, _base, content]) => {
                let is_empty = matches!(self.0[*content], Object::Scalar(Node::Null));
                (*class, if is_empty { &[] } else { &args[2..] })
            }
            _ => (instance.class, args),
        })
    }

    /// Returns the module and the name of a class or a function.
    pub fn global(self, id: ObjectId) -> Option<(&'g str, &'g str)> {
        let Object::Global { module, name } = self.0[id] else {
            return None;
        };
        Some((self.short_text(module)?, self.short_text(name)?))
    }

    fn instance(self, id: ObjectId) -> Option<&'g Instance> {
        match &self.0[id] {
            Object::Instance(instance) => Some(instance),
            _ => None,
        }
    }

    fn short_text(self, id: ObjectId) -> Option<&'g str> {
        match &self.0[id] {
            Object::Text(text) if text.len() <= LONGEST_PART => str::from_utf8(text).ok(),
            _ => None,
        }
    }

    fn short_bytes(self, id: ObjectId) -> Option<Cow<'g, [u8]>> {
        match &self.0[id] {
            Object::Bytes(bytes) => Some(Cow::Borrowed(bytes)),
            // A string of Python 2 is bytes.
            Object::Text(bytes) => Some(Cow::Borrowed(bytes)),
            _ => {
                let text = self.latin1_text(self.instance(id)?)?;
                (text.len() <= LONGEST_PART).then(|| latin1(text).into())
            }
        }
    }

    /// Returns the text in a call of `_codecs.encode(text, "latin1")`. Protocols 0 to 2 have no
    /// bytes, so Python 3 writes them in that way.
    fn latin1_text(self, instance: &Instance) -> Option<&'g [u8]> {
        let (function, &[text, charset]) = self.call(instance)? else {
            return None;
        };
        match (
            self.global(function)?,
            &self.0[text],
            self.short_text(charset)?,
        ) {
            (("_codecs", "encode"), Object::Text(text), "latin1") => Some(text),
            _ => None,
        }
    }

    fn integer(self, id: ObjectId) -> Option<i64> {
        match self.0[id] {
            Object::Scalar(Node::Int(number)) => Some(number),
            _ => None,
        }
    }

    /// Reads the arguments of a `timedelta`.
    fn duration(self, args: &[ObjectId]) -> Option<SignedDuration> {
        let &[days, seconds, micros] = args else {
            return None;
        };
        SignedDuration::from_secs(self.integer(days)?.checked_mul(DAY_SECONDS)?)
            .checked_add(SignedDuration::from_secs(self.integer(seconds)?))?
            .checked_add(SignedDuration::from_micros(self.integer(micros)?))
    }

    /// Formats the optional time zone of a date, as `+01:00`, `[Europe/Paris]` or both.
    fn zone(self, zone: &[ObjectId]) -> Option<String> {
        let Some(&zone) = zone.first() else {
            return Some(String::new());
        };
        let (class, args) = self.call(self.instance(zone)?)?;
        let Some(class) = self.global(class) else {
            // A `ZoneInfo` is made by `getattr(ZoneInfo, "_unpickle")(name, ...)`.
            let (_getattr, owner) = self.call(self.instance(class)?)?;
            let name = self.short_text(*args.first()?)?;
            let is_zone_info = self.global(*owner.first()?)?.1 == "ZoneInfo";
            return is_zone_info.then(|| format!("[{name}]"));
        };
        match (class, args) {
            (("datetime", "timezone"), &[delta, ..]) => {
                let (_timedelta, args) = self.call(self.instance(delta)?)?;
                offset(self.duration(args)?.as_secs())
            }
            (("pytz", "_UTC") | ("dateutil.tz.tz", "tzutc"), _) => offset(0),
            (("pytz", "_p"), &[name, seconds, ..]) => {
                let offset = offset(self.integer(seconds)?)?;
                Some(format!("{offset}[{}]", self.short_text(name)?))
            }
            _ => None,
        }
    }

    /// Formats a UUID from its state, which is a dict whose first entry is `int`.
    fn uuid(self, state: ObjectId) -> Option<String> {
        let Object::Dict(entries) = &self.0[state] else {
            return None;
        };
        let &[key, value] = entries.first_chunk()?;
        let number: u128 = match (self.short_text(key)?, &self.0[value]) {
            ("int", Object::Scalar(Node::Int(number))) => (*number).try_into().ok()?,
            ("int", Object::Scalar(Node::Json(digits))) => digits.parse().ok()?,
            _ => return None,
        };
        let mut text = format!("{number:032x}");
        for position in [20, 16, 12, 8] {
            text.insert(position, '-');
        }
        Some(text)
    }
}

/// Reads each character of UTF-8 text as one byte. What does not fit in one becomes `?`.
fn latin1(text: &[u8]) -> Vec<u8> {
    let text = String::from_utf8_lossy(text);
    text.chars()
        .map(|it| it.try_into().unwrap_or(b'?'))
        .collect()
}

/// Reads the four bytes in which Python pickles a date.
fn date(state: &[u8]) -> Option<Date> {
    let &[high, low, month, day] = state else {
        return None;
    };
    let year = i16::from_be_bytes([high, low]);
    Date::new(year, (month & !FOLD).cast_signed(), day.cast_signed()).ok()
}

/// Reads the six bytes in which Python pickles a time of day. The last three count microseconds.
fn time(state: &[u8]) -> Option<Time> {
    let &[hour, minute, second, high, middle, low] = state else {
        return None;
    };
    let [hour, minute, second] = [hour & !FOLD, minute, second].map(u8::cast_signed);
    let nanos = i32::from_be_bytes([0, high, middle, low]).checked_mul(1000)?;
    Time::new(hour, minute, second, nanos).ok()
}

/// Formats an offset from UTC as `+01:00`. Returns `None` unless it is whole minutes.
fn offset(seconds: i64) -> Option<String> {
    let sign = if seconds < 0 { '-' } else { '+' };
    let minutes = seconds.unsigned_abs() / 60;
    (seconds % 60 == 0).then(|| format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
}
