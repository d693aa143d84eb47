//! Session secrets in the SSLKEYLOGFILE format (RFC 9850).

use foldhash::HashMap;

use crate::limits::{self, Limit};
use crate::model::Side;

/// The client's random bytes, by which a key log knows a session.
pub type Random = [u8; 32];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    /// TLS 1.2 has one secret for everything.
    Master,
    Handshake(Side),
    Traffic(Side),
}

#[derive(Default)]
pub struct KeyLog {
    secrets: HashMap<(Random, Label), Box<[u8]>>,
    given: bool,
    /// A client is still writing it, so a secret that it lacks may yet come.
    pub may_grow: bool,
}

impl KeyLog {
    /// Lines that hold no secret of use to us are passed over.
    pub fn add(&mut self, lines: &[u8]) -> Result<(), &'static Limit> {
        self.given = true;
        for (key, secret) in entries(lines) {
            if self.secrets.len() == limits::TLS_SECRETS.max {
                return Err(&limits::TLS_SECRETS);
            }
            self.secrets.insert(key, secret);
        }
        Ok(())
    }

    pub fn has_secrets(lines: &[u8]) -> bool {
        entries(lines).next().is_some()
    }

    pub(super) fn was_given(&self) -> bool {
        self.given
    }

    pub(super) fn get(&self, random: &Random, label: Label) -> Option<&[u8]> {
        self.secrets.get(&(*random, label)).map(|secret| &**secret)
    }
}

fn entries(lines: &[u8]) -> impl Iterator<Item = ((Random, Label), Box<[u8]>)> {
    lines
        .split(|byte| b"\r\n".contains(byte))
        .filter_map(|line| {
            // Two logs that were joined have a byte order mark in the middle.
            let mut words = str::from_utf8(line)
                .ok()?
                .trim_start_matches('\u{feff}')
                .split_whitespace();
            let label = match words.next()? {
                "CLIENT_RANDOM" => Label::Master,
                "CLIENT_HANDSHAKE_TRAFFIC_SECRET" => Label::Handshake(Side::Client),
                "SERVER_HANDSHAKE_TRAFFIC_SECRET" => Label::Handshake(Side::Server),
                "CLIENT_TRAFFIC_SECRET_0" => Label::Traffic(Side::Client),
                "SERVER_TRAFFIC_SECRET_0" => Label::Traffic(Side::Server),
                _ => return None,
            };
            let random = hex(words.next()?)?.try_into().ok()?;
            let secret = hex(words.next()?).filter(|secret| matches!(secret.len(), 32 | 48))?;
            Some(((random, label), secret.into()))
        })
}

fn hex(digits: &str) -> Option<Vec<u8>> {
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_was_read_half_written_gives_way_to_the_whole_one() {
        let line = format!(
            "CLIENT_TRAFFIC_SECRET_0 {} {}",
            "0A".repeat(32),
            "ff".repeat(48)
        );
        let mut log = KeyLog::default();
        for length in 0..=line.len() {
            log.add(&line.as_bytes()[..length]).unwrap();
        }
        assert_eq!(
            log.get(&[10; 32], Label::Traffic(Side::Client)),
            Some(&[0xff; 48][..])
        );
        assert!(!KeyLog::has_secrets(format!("# {line}").as_bytes()));
    }
}
