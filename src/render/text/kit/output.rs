//! Turns a [`Text`] into what is output: spans of one ink, escape sequences, or plain ASCII.
//!
//! A text holds its changes of ink as [marks](super::marks), which must never be printed.

use super::ink::stand_in;
use super::marks::{LEAD_BYTE, Mark, VERBATIM, is_mark};
use super::{Ink, Text};

impl Text {
    /// Returns its stretches of one ink each.
    pub fn spans(&self) -> impl Iterator<Item = (Ink, &str)> {
        self.byte_spans()
            .map(|(ink, span)| (ink, str::from_utf8(span).unwrap_or_default()))
    }

    fn byte_spans(&self) -> impl Iterator<Item = (Ink, &[u8])> {
        let marked = &self.marked[..];
        let mut marks = memchr::memchr_iter(LEAD_BYTE, marked)
            .filter_map(|at| Some((at, Mark::at_start_of(&marked[at..])?)));
        let mut start = 0;
        let mut ink = Ink::Plain;
        std::iter::from_fn(move || {
            if start == marked.len() {
                return None;
            }
            let Some((end, mark)) = marks.next() else {
                let last = &marked[start..];
                start = marked.len();
                return Some((ink, last));
            };
            let span = (ink, &marked[start..end]);
            ink = mark.ink().unwrap_or(ink);
            start = end + Mark::SIZE;
            Some(span)
        })
    }

    /// Returns the bytes to print, with the inks as escape sequences or left out. If the text has
    /// any marks, those bytes are put together in `output`.
    pub fn for_terminal<'a>(&'a self, colour: bool, output: &'a mut Vec<u8>) -> &'a [u8] {
        if memchr::memchr(LEAD_BYTE, &self.marked).is_none() {
            return &self.marked;
        }
        output.clear();
        for (ink, span) in self.byte_spans().filter(|(_, span)| !span.is_empty()) {
            if colour && ink != Ink::Plain {
                let [on, off] = ink.escapes();
                output.extend_from_slice(on.as_bytes());
                output.extend_from_slice(span);
                output.extend_from_slice(off.as_bytes());
            } else {
                output.extend_from_slice(span);
            }
        }
        output
    }

    /// Returns the text without its inks.
    pub fn plain(&self) -> String {
        self.spans().map(|(_, span)| span).collect()
    }

    /// Returns a copy with an ASCII stand-in for each of our own glyphs.
    pub fn to_ascii(&self) -> Text {
        let mut verbatim = false;
        let plain = self.marked().chars().map(|character| {
            let kept = verbatim;
            verbatim = character == VERBATIM || verbatim && is_mark(character);
            stand_in(character).filter(|_| !kept).unwrap_or(character)
        });
        Text::from_marked(plain.collect::<String>())
    }
}
