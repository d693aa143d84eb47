//! Reads the records of one direction, and finds its place again after a hole.

use super::cipher::{Key, Opened};
use super::handshake::{Handshake, Keys};
use super::keylog::KeyLog;
use super::obstacle::Obstacle;
use super::record::{
    ALERT, APPLICATION_DATA, CHANGE_CIPHER_SPEC, FATAL, HANDSHAKE, Parsed, Record,
};
use crate::limits;
use crate::model::{Gap, GapCause, Side, StreamEvent, TlsAlert};

/// The fixed cost of one attempt to decrypt a record, expressed in bytes.
const COST_OF_AN_ATTEMPT: u64 = 256;

/// The keys for what one side sends, and what has been lost of its records.
#[derive(Default)]
pub struct Direction {
    /// Whether records of every content type are encrypted, as in TLS 1.2 after a ChangeCipherSpec.
    /// TLS 1.3 disguises all its encrypted records as application data.
    encrypts_all_types: bool,
    /// The keys are derived when the first encrypted record comes.
    keys: Option<Keys>,
    /// Whether the traffic key has decrypted a record, which proves that it is right.
    is_key_proven: bool,
    /// The bytes on the wire that were missing or unreadable since the last record that was
    /// decrypted.
    lost: Option<Gap>,
    /// How many records in a row no key has decrypted.
    failures: usize,
    /// Set when reading has stopped at a record whose secret may yet be logged.
    pub stalled: bool,
}

/// What a direction needs in order to read, and where its plaintext goes.
pub struct Reading<'a> {
    pub from: Side,
    pub handshake: &'a mut Handshake,
    pub log: &'a KeyLog,
    /// The buffer into which a record is decrypted.
    pub plain: &'a mut Vec<u8>,
    pub on_event: &'a mut dyn FnMut(&Handshake, StreamEvent<'_>),
}

impl Direction {
    /// Reads all the whole records in `bytes`, and returns how many bytes it is done with.
    pub fn read(&mut self, bytes: &[u8], reading: &mut Reading<'_>) -> Result<usize, Obstacle> {
        let mut done = 0;
        loop {
            match Record::parse(&bytes[done..]) {
                Parsed::Incomplete => return Ok(done),
                Parsed::Whole(record) if self.must_wait(&record, reading) => {
                    self.stalled = true;
                    return Ok(done);
                }
                Parsed::Whole(record) => {
                    if self.read_record(&record, reading)? {
                        done += record.length();
                    } else {
                        // It may have been ciphertext that looks like a header, so its length
                        // cannot be trusted.
                        done += self.skip_to_next_candidate(&bytes[done..]);
                    }
                }
                Parsed::NoRecord => done += self.skip_to_next_candidate(&bytes[done..]),
            }
        }
    }

    /// Skips to the next byte that could start a data record, and counts the skipped bytes as lost.
    /// Returns their number, which is at least one.
    fn skip_to_next_candidate(&mut self, bytes: &[u8]) -> usize {
        let rest = &bytes[1..];
        let skipped = 1 + memchr::memchr(APPLICATION_DATA, rest).unwrap_or(rest.len());
        self.lose(Gap {
            bytes: skipped as u64,
            cause: GapCause::Dropped,
        });
        skipped
    }

    /// Returns whether this record is encrypted with a secret that the log lacks, but may yet get.
    fn must_wait(&self, record: &Record<'_>, reading: &Reading<'_>) -> bool {
        self.keys.is_none()
            && (self.encrypts_all_types || record.content_type() == APPLICATION_DATA)
            && reading.handshake.awaits_secret(reading.from, reading.log)
    }

    /// Adds to the bytes that have been lost. The first loss gives the cause.
    pub fn lose(&mut self, gap: Gap) {
        match &mut self.lost {
            Some(lost) => lost.bytes += gap.bytes,
            None => self.lost = Some(gap),
        }
    }

    /// Returns the bytes that were lost with no record after them to show how much plaintext they
    /// held.
    pub fn take_loss(&mut self) -> Option<Gap> {
        self.lost.take()
    }

    /// Passes on a record's data, or acts on its other content. Returns `false` if it cannot be
    /// read.
    fn read_record(
        &mut self,
        record: &Record<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<bool, Obstacle> {
        let content_type = record.content_type();
        if !self.encrypts_all_types && content_type != APPLICATION_DATA {
            // The record seems to be in the clear, but a hole may have held the ChangeCipherSpec.
            if self.lost.is_some() {
                return Ok(false);
            }
            self.read_control(content_type, record.body, reading)?;
            return Ok(true);
        }

        let Some(content_type) = self.decrypt(record, reading)? else {
            return Ok(false);
        };
        self.encrypts_all_types = !reading.handshake.is_tls13();
        let plain = std::mem::take(reading.plain);
        match content_type {
            APPLICATION_DATA if plain.is_empty() => {}
            APPLICATION_DATA => (reading.on_event)(reading.handshake, StreamEvent::Bytes(&plain)),
            _ => self.read_control(content_type, &plain, reading)?,
        }
        *reading.plain = plain;
        Ok(true)
    }

    /// Acts on the content of a record that is not application data.
    fn read_control(
        &mut self,
        content_type: u8,
        content: &[u8],
        reading: &mut Reading<'_>,
    ) -> Result<(), Obstacle> {
        const KEY_UPDATE: u8 = 24;

        let is_tls13 = reading.handshake.is_tls13();
        match (content_type, content, &mut self.keys) {
            // In TLS 1.3, this record means nothing. A second one in TLS 1.2 completes a
            // renegotiation, so the keys are derived anew.
            (CHANGE_CIPHER_SPEC, ..) if !is_tls13 => {
                self.encrypts_all_types = true;
                self.keys = None;
            }
            (ALERT, &[FATAL, code], _) => {
                let role = reading.handshake.role(reading.from);
                return Err(Obstacle::Alert(role, TlsAlert(code)));
            }
            // A KeyUpdate ends its record. Its body is one byte, which says whether the peer must
            // update too.
            (HANDSHAKE, [.., KEY_UPDATE, 0, 0, 1, 0 | 1], Some(keys)) if is_tls13 => {
                keys.traffic = keys.traffic.as_ref().and_then(Key::updated);
            }
            (HANDSHAKE, ..) => reading.handshake.read_record(reading.from, content),
            _ => {}
        }
        Ok(())
    }

    /// Decrypts a record into `reading.plain`, and returns its content type. Returns `None` if no
    /// key fits but a later record may be readable, and fails if there is no such hope.
    fn decrypt(
        &mut self,
        record: &Record<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Option<u8>, Obstacle> {
        let keys = match &mut self.keys {
            Some(keys) => keys,
            None => self
                .keys
                .insert(reading.handshake.keys(reading.from, reading.log)?),
        };
        let is_tls13 = reading.handshake.is_tls13();
        let lost_bytes = self.lost.map_or(0, |gap| gap.bytes);

        if let Some(key) = &mut keys.traffic {
            // The first record under a TLS 1.2 key is the handshake's Finished, which holds no
            // data.
            let records_without_data = u64::from(key.sequence == 0 && !is_tls13);
            if let Some(opened) = open_traffic(key, record, lost_bytes, reading.plain) {
                if let Some(gap) = self.lost.take()
                    && opened.skipped > records_without_data
                {
                    // The plaintext that was lost is the lost bytes less each lost record's
                    // overhead.
                    let bytes = gap
                        .bytes
                        .saturating_sub(opened.skipped * key.overhead())
                        .max(1);
                    (reading.on_event)(reading.handshake, StreamEvent::Gap(Gap { bytes, ..gap }));
                }
                keys.handshake = None;
                self.is_key_proven = true;
                self.failures = 0;
                return Ok(Some(opened.content_type));
            }
        }

        if let Some(key) = &mut keys.handshake
            && let Some(opened) =
                key.open(record, most_skipped(key, record, lost_bytes), reading.plain)
        {
            // The handshake is still going on, so whatever was lost held no data.
            self.lost = None;
            self.failures = 0;
            return Ok(Some(opened.content_type));
        }

        if keys.traffic.is_none() {
            return Err(Obstacle::NotInKeyLog);
        }
        // A failure does not show the key to be wrong if it has worked before, or after a hole. And
        // without a handshake key, the records of a TLS 1.3 handshake are bound to fail.
        let is_explained =
            self.is_key_proven || lost_bytes > 0 || (is_tls13 && keys.handshake.is_none());
        self.failures += 1;
        if is_explained && self.failures < limits::TLS_FAILURES {
            Ok(None)
        } else if self.is_key_proven {
            Err(Obstacle::PlaceLost)
        } else {
            Err(Obstacle::WrongSecrets)
        }
    }

    /// Returns why this direction has shown no plaintext, if lost or unreadable records are the
    /// reason.
    pub fn obstacle(&self) -> Option<Obstacle> {
        match self.lost {
            Some(_) if self.failures > 0 && !self.is_key_proven => Some(Obstacle::WrongSecrets),
            Some(_) => Some(Obstacle::PlaceLost),
            None => None,
        }
    }
}

/// Decrypts a record with the traffic key. After a hole, which may have held a KeyUpdate, it also
/// tries the next key, and replaces `key` if that works.
fn open_traffic(
    key: &mut Key,
    record: &Record<'_>,
    lost_bytes: u64,
    plain: &mut Vec<u8>,
) -> Option<Opened> {
    let most_skipped = most_skipped(key, record, lost_bytes);
    if let Some(opened) = key.open(record, most_skipped, plain) {
        return Some(opened);
    }
    if lost_bytes == 0 {
        return None;
    }
    let mut updated = key.updated()?;
    let mut opened = updated.open(record, most_skipped, plain)?;
    *key = updated;
    // The record with the KeyUpdate was lost too.
    opened.skipped += 1;
    Some(opened)
}

/// Returns how many records may have been lost before this one. Only the right sequence number
/// authenticates a record, so each count must be tried. It is as many as fit in the lost bytes,
/// within a limit on the work.
fn most_skipped(key: &Key, record: &Record<'_>, lost_bytes: u64) -> u64 {
    let fitting = lost_bytes / key.overhead();
    let affordable = limits::TLS_SEARCH / (record.length() as u64 + COST_OF_AN_ATTEMPT);
    fitting.min(affordable)
}
