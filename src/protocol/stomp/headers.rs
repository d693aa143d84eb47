//! Reads the headers of a frame, undoes their escapes, and shows them as fields.

use std::borrow::Cow;
use std::str::FromStr;

use foldhash::HashSet;
use memchr::memchr;

use super::header_name::HeaderName;
use crate::model::{Field, Guarded, Put, Secrets, Value, Visitor, WireType};

/// Whether a backslash in a header starts an escape.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Escapes {
    /// STOMP 1.1 and later have escapes.
    Used,
    /// STOMP 1.0 has none, and neither has a login or its answer in any version.
    Unused,
    /// The version was not captured, so a name or a value is unescaped only if it is valid as
    /// escaped text.
    #[default]
    Unknown,
}

impl Escapes {
    /// Replaces the escapes in a header's name or value with the bytes that they stand for.
    pub fn undo(self, text: &[u8]) -> Cow<'_, [u8]> {
        if self == Escapes::Unused || !text.contains(&b'\\') {
            return Cow::Borrowed(text);
        }
        let mut plain = Vec::with_capacity(text.len());
        let mut looks_escaped = true;
        let mut rest = text;
        loop {
            let (byte, length) = match rest {
                [b'\\', b'c', ..] => (b':', 2),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b'\\', ..] => (b'\\', 2),
                // Some clients never escape, so an undefined escape stays as it is.
                [byte, ..] => {
                    looks_escaped &= !matches!(byte, b'\\' | b':');
                    (*byte, 1)
                }
                [] => break,
            };
            plain.push(byte);
            rest = &rest[length..];
        }
        if looks_escaped || self == Escapes::Used {
            Cow::Owned(plain)
        } else {
            Cow::Borrowed(text)
        }
    }
}

/// One line of a frame's headers, without its line end and with its escapes.
#[derive(Clone, Copy)]
pub struct Line<'a>(pub &'a [u8]);

impl<'a> Line<'a> {
    /// Returns the name and the value, or `None` if the line has no colon.
    pub fn split(self) -> Option<(&'a [u8], &'a [u8])> {
        let colon = self.0.iter().position(|&byte| byte == b':')?;
        Some((&self.0[..colon], &self.0[colon + 1..]))
    }
}

/// Returns the lines of `text` up to the first blank one. The last may lack its line end.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    std::iter::from_fn(move || {
        let end = memchr(b'\n', text).unwrap_or(text.len());
        let line = &text[..end];
        text = text.get(end + 1..).unwrap_or_default();
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        (!line.is_empty()).then_some(Line(line))
    })
}

/// Reads a decimal number. Brokers allow spaces around it.
pub fn number<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

/// The headers of one frame. If a name is repeated, its first value counts.
pub struct Headers<'a> {
    text: &'a [u8],
    escapes: Escapes,
    /// The value of each [`HeaderName`], with its escapes.
    known: [Option<&'a [u8]>; HeaderName::COUNT],
    /// The first line that is not a header, because it has no colon.
    pub stray_line: Option<Line<'a>>,
}

impl<'a> Headers<'a> {
    /// Reads the headers in `text`, which starts after the frame's first line.
    pub fn read(text: &'a [u8], escapes: Escapes) -> Self {
        let mut headers = Headers {
            text,
            escapes,
            known: [None; HeaderName::COUNT],
            stray_line: None,
        };
        for line in lines(text) {
            let Some((name, value)) = line.split() else {
                headers.stray_line.get_or_insert(line);
                continue;
            };
            if let Some(name) = HeaderName::of(name) {
                headers.known[name as usize].get_or_insert(value);
            }
        }
        headers
    }

    /// Returns a header's value as it is on the wire.
    pub fn raw(&self, name: HeaderName) -> Option<&'a [u8]> {
        self.known[name as usize]
    }

    pub fn has(&self, name: HeaderName) -> bool {
        self.raw(name).is_some()
    }

    /// Returns a header's value with its escapes undone.
    pub fn get(&self, name: HeaderName) -> Option<Cow<'a, [u8]>> {
        self.raw(name).map(|value| self.escapes.undo(value))
    }

    pub fn number<T: FromStr>(&self, name: HeaderName) -> Option<T> {
        number(self.raw(name)?)
    }

    /// Returns whether a header has this value, in upper or in lower case.
    pub fn is(&self, name: HeaderName, word: &str) -> bool {
        self.raw(name)
            .is_some_and(|value| value.eq_ignore_ascii_case(word.as_bytes()))
    }

    /// Returns the first header with one of these names that has a value.
    pub fn find(&self, names: &[&str]) -> Option<Cow<'a, [u8]>> {
        let is_sought = |name: &[u8]| names.iter().any(|sought| sought.as_bytes() == name);
        let (_, value) = lines(self.text)
            .filter_map(Line::split)
            .find(|(name, value)| is_sought(name) && !value.is_empty())?;
        Some(self.escapes.undo(value))
    }

    /// Shows a header under its name as a field, if the frame has it.
    pub fn show(&self, name: HeaderName, visitor: &mut dyn Visitor) {
        if let Some(raw) = self.raw(name)
            && visitor.wants(name.field())
        {
            visitor.field(Field::new(name.field(), &*self.escapes.undo(raw)).at(raw));
        }
    }

    /// Shows the remaining headers as the table `headers`, and the later values of repeated ones as
    /// the list `repeated_headers`. `is_shown` says which headers the caller has shown already.
    /// Credentials are masked.
    pub fn show_others(
        &self,
        is_shown: impl Fn(HeaderName) -> bool,
        secrets: Secrets,
        visitor: &mut dyn Visitor,
    ) {
        if !visitor.wants("headers") && !visitor.wants("repeated_headers") {
            return;
        }
        let mut names = HashSet::default();
        let mut firsts = Vec::new();
        let mut repeats = Vec::new();
        for header @ (name, _) in lines(self.text).filter_map(Line::split) {
            if !names.insert(name) {
                repeats.push(header);
            } else if !HeaderName::of(name).is_some_and(&is_shown) {
                firsts.push(header);
            }
        }

        let show_table = |headers: &[(&[u8], &[u8])], visitor: &mut dyn Visitor| {
            for &(name, value) in headers {
                let name = self.escapes.undo(name);
                let text = self.escapes.undo(value);
                visitor.field(Field::new(&*name, &*text).typed(WireType::String).at(value));
            }
        };
        if !firsts.is_empty() {
            let table = |visitor: &mut dyn Visitor| show_table(&firsts, visitor);
            visitor.put("headers", Value::Map(&Guarded(&table, secrets)));
        }
        if !repeats.is_empty() {
            let list = |visitor: &mut dyn Visitor| {
                for repeat in repeats.chunks(1) {
                    let table = |visitor: &mut dyn Visitor| show_table(repeat, visitor);
                    visitor.put("", Value::Map(&table));
                }
            };
            visitor.put("repeated_headers", Value::List(&Guarded(&list, secrets)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Escapes;

    #[test]
    fn without_a_version_only_what_looks_escaped_is_unescaped() {
        for (wire, used, unknown) in [
            (r"a\cb\\n\n", "a:b\\n\n", "a:b\\n\n"),
            (r"C:\new", "C:\new", r"C:\new"),
            (r"\temp\new\", "\\temp\new\\", r"\temp\new\"),
        ] {
            let undo = |escapes: Escapes| escapes.undo(wire.as_bytes());
            assert_eq!(undo(Escapes::Used), used.as_bytes());
            assert_eq!(undo(Escapes::Unknown), unknown.as_bytes());
            assert_eq!(undo(Escapes::Unused), wire.as_bytes());
        }
    }
}
