//! Which bytes of one stream must not be saved.
//!
//! A decoder can point at a credential only in a frame that it could read. So until a client is
//! past its login, every byte that no decoder has read counts as a credential too.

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
    /// The end of the last frame that was read.
    read_to: i64,
    /// In rising order.
    credentials: Vec<Range<i64>>,
    /// One that a hole has cut, and that may go on behind it up to the next frame.
    cut: Option<usize>,
    allowance: Share,
    /// What could be part of a login and has not been read, in rising order.
    suspects: Vec<Range<i64>>,
    /// Its first bytes, until it is clear what they are.
    start: Option<Vec<u8>>,
}

impl StreamSecrets {
    pub fn new(allowance: Share) -> Self {
        let suspects = vec![Range { start: -limits::LOGIN, end: limits::LOGIN }];
        StreamSecrets {
            origin: None,
            read_to: 0,
            credentials: Vec::new(),
            cut: None,
            allowance,
            suspects,
            start: None,
        }
    }

    /// Its SYN was captured.
    pub fn starts(&mut self) {
        self.start = Some(Vec::new());
    }

    /// No decoder reads a PROXY header, or TLS that was sent to a plain port.
    pub fn hear(&mut self, bytes: &[u8]) {
        const ENOUGH: usize = 1024;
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

    /// A damaged frame is given as an empty range.
    pub fn read(&mut self, frame: Range<u64>) {
        let frame = frame.start as i64..frame.end as i64;
        if let Some(cut) = self.cut.take() {
            self.credentials[cut].end = self.credentials[cut].end.max(frame.start);
        }
        if frame.is_empty() && self.credentials.last().is_some_and(|last| last.start >= frame.start) {
            self.cut = Some(self.credentials.len() - 1);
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
        let credential = credential.start as i64..credential.end as i64;
        let has_room = self.credentials.is_empty() || self.allowance.grow(1).is_ok();
        match self.credentials.last_mut() {
            // Hiding what lies between two is safe, if wasteful.
            Some(last) if !has_room || credential.start < last.end => {
                *last = last.start.min(credential.start)..last.end.max(credential.end)
            }
            _ => self.credentials.push(credential),
        }
    }

    fn span(&self, seq: Seq, length: usize) -> Option<Range<i64>> {
        let start = self.read_to + seq.after(self.origin?.plus(self.read_to as u64));
        Some(start..start + length as i64)
    }

    /// Whether a segment's bytes can turn out to be nothing but what they are known to be.
    pub fn has_read(&self, seq: Seq, length: usize) -> bool {
        self.span(seq, length).is_some_and(|span| span.end <= self.read_to)
    }

    /// The parts of a segment's payload that are credentials.
    pub fn credentials(&self, seq: Seq, length: usize) -> Vec<Range<usize>> {
        let Some(span) = self.span(seq, length) else { return Vec::new() };
        let rest = self.cut.map(|cut| self.credentials[cut].end..i64::MAX);
        [within(&self.credentials, span.clone()), within(rest.as_slice(), span)].concat()
    }

    /// The parts that may be, if the segment is a client's.
    pub fn suspects(&self, seq: Seq, length: usize) -> Vec<Range<usize>> {
        within(&self.suspects, self.span(seq, length).unwrap_or(0..length as i64))
    }
}

fn within(ranges: &[Range<i64>], span: Range<i64>) -> Vec<Range<usize>> {
    let first = ranges.partition_point(|range| range.end <= span.start);
    let place = |offset: i64| (offset.clamp(span.start, span.end) - span.start) as usize;
    let overlapping = ranges[first..].iter().take_while(|range| range.start < span.end);
    overlapping.map(|range| place(range.start)..place(range.end)).collect()
}
