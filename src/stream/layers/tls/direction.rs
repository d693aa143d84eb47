//! Reads the records of one direction, and finds its place again after a hole.

use super::handshake::{Handshake, Keys};
use super::keylog::KeyLog;
use super::obstacle::Obstacle;
use super::record::*;
use crate::limits;
use crate::model::{Gap, GapCause, Side, StreamEvent};

#[derive(Default)]
pub struct Direction {
    /// TLS 1.2 protects every record after a ChangeCipherSpec.
    protected: bool,
    keys: Option<Keys>,
    /// The traffic key has opened a record.
    proven: bool,
    /// The bytes on the wire that have gone unread since the last record that was.
    lost: Option<Gap>,
    /// Records in a row that no key opened.
    failures: usize,
    /// It has stopped at a record whose secret may yet be logged.
    pub stalled: bool,
}

/// What a direction needs in order to read, and where its plaintext goes.
pub struct Reading<'a> {
    pub from: Side,
    pub handshake: &'a mut Handshake,
    pub log: &'a KeyLog,
    pub plain: &'a mut Vec<u8>,
    pub on_event: &'a mut dyn FnMut(&Handshake, StreamEvent<'_>),
}

impl Direction {
    /// Reads all the whole records in `bytes`, and returns how many bytes it is done with.
    pub fn read(&mut self, bytes: &[u8], reading: &mut Reading<'_>) -> Result<usize, Obstacle> {
        let mut done = 0;
        loop {
            let read = match Record::cut(&bytes[done..]) {
                Cut::Incomplete => return Ok(done),
                Cut::Whole(record) if self.must_wait(&record, reading) => {
                    self.stalled = true;
                    return Ok(done);
                }
                Cut::Whole(record) => self.record(&record, reading)?.then(|| record.length()),
                Cut::NoRecord => None,
            };
            done += read.unwrap_or_else(|| {
                let rest = &bytes[done + 1..];
                let skipped = 1 + memchr::memchr(APPLICATION_DATA, rest).unwrap_or(rest.len());
                self.lose(Gap {
                    bytes: skipped as u64,
                    cause: GapCause::Dropped,
                });
                skipped
            });
        }
    }

    fn must_wait(&self, record: &Record<'_>, reading: &Reading<'_>) -> bool {
        self.keys.is_none()
            && (self.protected || record.content_type() == APPLICATION_DATA)
            && reading.handshake.awaits_secret(reading.from, reading.log)
    }

    pub fn lose(&mut self, gap: Gap) {
        self.lost.get_or_insert(Gap { bytes: 0, ..gap }).bytes += gap.bytes;
    }

    /// What has been lost with no record after it to tell how much plaintext that was.
    pub fn take_loss(&mut self) -> Option<Gap> {
        self.lost.take()
    }

    /// Returns whether it was a record that could be read.
    fn record(&mut self, record: &Record<'_>, reading: &mut Reading<'_>) -> Result<bool, Obstacle> {
        let content_type = record.content_type();
        if !self.protected && content_type != APPLICATION_DATA {
            // The hole may have held the ChangeCipherSpec.
            if self.lost.is_some() {
                return Ok(false);
            }
            return self
                .control(content_type, record.body, reading)
                .map(|()| true);
        }
        let Some(content_type) = self.open(record, reading)? else {
            return Ok(false);
        };
        self.protected = !reading.handshake.is_tls13();
        let plain = std::mem::take(reading.plain);
        match content_type {
            APPLICATION_DATA if plain.is_empty() => {}
            APPLICATION_DATA => (reading.on_event)(reading.handshake, StreamEvent::Bytes(&plain)),
            _ => self.control(content_type, &plain, reading)?,
        }
        *reading.plain = plain;
        Ok(true)
    }

    fn control(
        &mut self,
        content_type: u8,
        content: &[u8],
        reading: &mut Reading<'_>,
    ) -> Result<(), Obstacle> {
        const FATAL: u8 = 2;
        const KEY_UPDATE: u8 = 24;
        let tls13 = reading.handshake.is_tls13();
        match (content_type, content, &mut self.keys) {
            // A second one completes a renegotiation.
            (CHANGE_CIPHER_SPEC, ..) if !tls13 => (self.protected, self.keys) = (true, None),
            (ALERT, &[FATAL, code], _) => {
                return Err(Obstacle::Alert(reading.handshake.role(reading.from), code));
            }
            (HANDSHAKE, [.., KEY_UPDATE, 0, 0, 1, 0 | 1], Some(Keys { traffic, .. })) if tls13 => {
                *traffic = traffic.as_ref().and_then(|key| key.updated())
            }
            (HANDSHAKE, ..) => reading.handshake.on_event(reading.from, content),
            _ => {}
        }
        Ok(())
    }

    /// Leaves the content in `reading.plain` and gives its type, if a key opens the record.
    fn open(
        &mut self,
        record: &Record<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Option<u8>, Obstacle> {
        let keys = match &mut self.keys {
            Some(keys) => keys,
            none => none.insert(reading.handshake.keys(reading.from, reading.log)?),
        };
        let lost = self.lost.map_or(0, |gap| gap.bytes);
        // Only the right sequence number authenticates a record, so after a hole we try each that fits.
        let most_skipped = |overhead: u64| {
            (lost / overhead).min(limits::TLS_SEARCH / (record.length() as u64 + 256))
        };

        if let Some(key) = &mut keys.traffic {
            let (expected, overhead) = (key.sequence, key.overhead());
            let opened = match key.open(record, most_skipped(overhead), reading.plain) {
                Some(content_type) => Some((content_type, key.sequence - 1 - expected)),
                // The hole may have held a KeyUpdate.
                None => key.updated().filter(|_| lost > 0).and_then(|mut updated| {
                    let content_type =
                        updated.open(record, most_skipped(overhead), reading.plain)?;
                    *key = updated;
                    Some((content_type, key.sequence))
                }),
            };
            if let Some((content_type, skipped)) = opened {
                // The first record under a TLS 1.2 key ends the handshake, and holds no data.
                let finished = u64::from(expected == 0 && !reading.handshake.is_tls13());
                if let Some(gap) = self.lost.take().filter(|_| skipped > finished) {
                    let bytes = gap.bytes.saturating_sub(skipped * overhead).max(1);
                    (reading.on_event)(reading.handshake, StreamEvent::Gap(Gap { bytes, ..gap }));
                }
                (keys.handshake, self.proven, self.failures) = (None, true, 0);
                return Ok(Some(content_type));
            }
        }
        if let Some(key) = &mut keys.handshake
            && let Some(content_type) =
                key.open(record, most_skipped(key.overhead()), reading.plain)
        {
            (self.lost, self.failures) = (None, 0);
            return Ok(Some(content_type));
        }

        // Without a handshake key, the handshake's own records are bound to fail.
        let excused =
            self.proven || lost > 0 || reading.handshake.is_tls13() && keys.handshake.is_none();
        self.failures += 1;
        match keys.traffic {
            None => Err(Obstacle::NotInKeyLog),
            Some(_) if excused && self.failures < limits::TLS_FAILURES => Ok(None),
            Some(_) if self.proven => Err(Obstacle::PlaceLost),
            Some(_) => Err(Obstacle::WrongSecrets),
        }
    }

    /// Why it has shown nothing, if its records were at fault.
    pub fn obstacle(&self) -> Option<Obstacle> {
        match self.lost {
            Some(_) if self.failures > 0 && !self.proven => Some(Obstacle::WrongSecrets),
            Some(_) => Some(Obstacle::PlaceLost),
            None => None,
        }
    }
}
