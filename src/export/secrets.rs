//! Which bytes of one stream must not be saved.
//!
//! A decoder can point at a credential only in a frame that it could read. So until a client is
//! past its login, every byte that no decoder has read counts as a credential too. Where one
//! can also come later, so does the rest of any frame whose start was lost.

use std::ops::Range;

use crate::budget::Share;
use crate::limits;
use crate::net::Seq;
use crate::net::proxy::{self, Preamble};
use crate::net::tls;

/// This much of an unread frame or stream tells what it is, and is too early for a credential.
const HEAD: i64 = 11;

/// Offsets count from the stream's origin. A late packet can lie before that.
pub struct StreamSecrets {
    pub origin: Option<Seq>,
    /// Whether it can hold a credential after the login.
    pub has_later_credentials: bool,
    /// The end of the last bytes or hole.
    heard_to: i64,
    /// The end of the last frame that was read.
    read_to: i64,
    /// In rising order.
    credentials: Vec<Range<i64>>,
    /// One that a hole has cut, and that may go on behind it up to the next frame.
    cut: Option<usize>,
    allowance: Share,
    /// What could be part of a login and has not been read, in rising order.
    suspects: Vec<Range<i64>>,
    /// The ends of frames whose starts were lost, in rising order.
    tails: Vec<Range<i64>>,
    /// How far such an end can reach, until the next frame is read.
    open_tail: Option<Range<i64>>,
    /// Its first bytes, until it is clear what they are.
    start: Option<Vec<u8>>,
}

impl StreamSecrets {
    pub fn new(allowance: Share) -> Self {
        let suspects = vec![Range { start: -limits::LOGIN, end: limits::LOGIN }];
        StreamSecrets {
            origin: None,
            has_later_credentials: false,
            heard_to: 0,
            read_to: 0,
            credentials: Vec::new(),
            cut: None,
            allowance,
            suspects,
            tails: Vec::new(),
            open_tail: Some(-limits::LOGIN..limits::LOGIN),
            start: None,
        }
    }

    /// Its SYN was captured.
    pub fn starts(&mut self) {
        (self.start, self.open_tail) = (Some(Vec::new()), None);
    }

    /// No decoder reads a PROXY header, or TLS that was sent to a plain port.
    pub fn hear(&mut self, bytes: &[u8]) {
        const ENOUGH: usize = 1024;
        self.heard_to += bytes.len() as i64;
        let Some(start) = &mut self.start else { return };
        start.extend(bytes.iter().take(ENOUGH - start.len()));
        let header = match proxy::preamble(start) {
            Preamble::Incomplete => return,
            Preamble::None => 0,
            Preamble::Header { length, .. } => length,
        };
        let (is_tls, is_clear) = (tls::starts_record(&start[header..]), start.len() > header + HEAD as usize);
        self.clear(0..if is_tls { limits::LOGIN } else { header as i64 + HEAD });
        if is_clear {
            self.start = None;
        }
    }

    /// The capture lacks the next bytes. Any frame that ends among them has been read.
    pub fn miss(&mut self, bytes: u64) {
        let start = self.open_tail.as_ref().map_or(self.heard_to, |tail| tail.start);
        self.heard_to += bytes as i64;
        self.open_tail = Some(start..self.heard_to + limits::LOGIN);
    }

    /// A damaged frame is given as an empty range.
    pub fn read(&mut self, frame: Range<u64>) {
        let frame = frame.start as i64..frame.end as i64;
        if let Some(cut) = self.cut.take() {
            self.credentials[cut].end = self.credentials[cut].end.max(frame.start);
        }
        if frame.is_empty() && self.credentials.last().is_some_and(|last| last.start >= frame.start) {
            self.cut = Some(self.credentials.len() - 1);
        }
        // A frame around the hole accounts for what follows it, if enough of its start says what it is.
        let is_nameless =
            |tail: &Range<i64>| frame.is_empty() && (1..=HEAD).contains(&(tail.start - frame.start));
        if let Some(tail) = self.open_tail.take_if(|tail| !is_nameless(tail))
            && self.has_later_credentials
            && tail.start < frame.start
        {
            add(&mut self.tails, tail.start..tail.end.min(frame.start), &mut self.allowance);
        }
        self.read_to = frame.end;
        self.clear(frame.start..frame.end + HEAD);
    }

    /// No login lies at or beyond this offset.
    pub fn login_ends(&mut self, offset: i64) {
        self.suspects.retain_mut(|suspect| {
            suspect.end = suspect.end.min(offset);
            !suspect.is_empty()
        });
    }

    /// Frames come in order, so only the last suspect can be touched.
    fn clear(&mut self, safe: Range<i64>) {
        if self.suspects.last().is_some_and(|last| last.end > safe.start) && self.allowance.grow(1).is_ok() {
            let Some(last) = self.suspects.pop() else { return };
            let parts = [last.start..safe.start, safe.end.max(last.start)..last.end];
            self.suspects.extend(parts.into_iter().filter(|part| !part.is_empty()));
            if safe.start <= last.start {
                self.allowance.shrink(1);
            }
        }
    }

    pub fn hide(&mut self, credential: Range<u64>) {
        add(&mut self.credentials, credential.start as i64..credential.end as i64, &mut self.allowance);
    }

    fn span(&self, seq: Seq, length: usize) -> Option<Range<i64>> {
        let start = self.read_to + seq.after(self.origin?.plus(self.read_to as u64));
        Some(start..start + length as i64)
    }

    /// Whether a segment's bytes can turn out to be nothing but what they are known to be.
    pub fn has_read(&self, seq: Seq, length: usize) -> bool {
        self.span(seq, length).is_some_and(|span| span.end <= self.read_to)
    }

    /// The parts of a segment's payload that are credentials, or may be the rest of one.
    pub fn credentials(&self, seq: Seq, length: usize) -> Vec<Range<usize>> {
        let Some(span) = self.span(seq, length) else { return Vec::new() };
        let rest = self.cut.map(|cut| self.credentials[cut].end..i64::MAX);
        let open_tail = self.open_tail.clone().filter(|_| self.has_later_credentials);
        let hidden = [&self.credentials, rest.as_slice(), &self.tails, open_tail.as_slice()];
        hidden.into_iter().flat_map(|ranges| within(ranges, span.clone())).collect()
    }

    /// The parts that may be, if the segment is a client's.
    pub fn suspects(&self, seq: Seq, length: usize) -> Vec<Range<usize>> {
        within(&self.suspects, self.span(seq, length).unwrap_or(0..length as i64))
    }
}

fn add(ranges: &mut Vec<Range<i64>>, range: Range<i64>, allowance: &mut Share) {
    let has_room = ranges.is_empty() || allowance.grow(1).is_ok();
    match ranges.last_mut() {
        // Hiding what lies between two is safe, if wasteful.
        Some(last) if !has_room || range.start < last.end => {
            *last = last.start.min(range.start)..last.end.max(range.end)
        }
        _ => ranges.push(range),
    }
}

fn within(ranges: &[Range<i64>], span: Range<i64>) -> Vec<Range<usize>> {
    let first = ranges.partition_point(|range| range.end <= span.start);
    let place = |offset: i64| (offset.clamp(span.start, span.end) - span.start) as usize;
    let overlapping = ranges[first..].iter().take_while(|range| range.start < span.end);
    overlapping.map(|range| place(range.start)..place(range.end)).collect()
}
