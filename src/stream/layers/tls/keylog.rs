//! Session secrets in the SSLKEYLOGFILE format (RFC 9850).

use foldhash::HashMap;

use crate::limits::{self, Limit};
use crate::model::Side;

/// The random bytes of a hello. A key log knows a session by those of its client.
pub type Random = [u8; 32];

/// A secret is as long as a SHA-256 or a SHA-384 hash. TLS 1.2's master secret always has 48 bytes.
const SECRET_LENGTHS: [usize; 2] = [32, 48];

/// Which of a session's secrets a line holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    /// TLS 1.2 has one secret for everything.
    Master,
    /// In TLS 1.3, the secret that protects this side's handshake messages.
    Handshake(Side),
    /// In TLS 1.3, the first secret that protects this side's data.
    Traffic(Side),
}

/// The secrets of all the key logs that were given.
#[derive(Default)]
pub struct KeyLog {
    secrets: HashMap<(Random, Label), Box<[u8]>>,
    /// Whether there is a key log at all, even an empty one.
    given: bool,
    /// Whether a client is still writing the log, so that a secret which it lacks may yet come.
    pub may_grow: bool,
}

impl KeyLog {
    /// Adds the secrets in these lines, and skips the lines that hold none of use to us. A later
    /// line for the same secret replaces an earlier one.
    pub fn add(&mut self, lines: &[u8]) -> Result<(), &'static Limit> {
        self.given = true;
        for Entry {
            random,
            label,
            secret,
        } in entries(lines)
        {
            if self.secrets.len() == limits::TLS_SECRETS.max {
                return Err(&limits::TLS_SECRETS);
            }
            self.secrets.insert((random, label), secret);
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

/// One line of a key log.
struct Entry {
    random: Random,
    label: Label,
    secret: Box<[u8]>,
}

fn entries(lines: &[u8]) -> impl Iterator<Item = Entry> {
    lines
        .split(|byte| b"\r\n".contains(byte))
        .filter_map(parse_line)
}

/// Returns `None` for a comment, a damaged line, or a secret that we have no use for.
fn parse_line(line: &[u8]) -> Option<Entry> {
    // Two logs that were joined can have a byte order mark in the middle.
    let line = str::from_utf8(line).ok()?.trim_start_matches('\u{feff}');
    let mut words = line.split_whitespace();
    let label = match words.next()? {
        "CLIENT_RANDOM" => Label::Master,
        "CLIENT_HANDSHAKE_TRAFFIC_SECRET" => Label::Handshake(Side::Client),
        "SERVER_HANDSHAKE_TRAFFIC_SECRET" => Label::Handshake(Side::Server),
        "CLIENT_TRAFFIC_SECRET_0" => Label::Traffic(Side::Client),
        "SERVER_TRAFFIC_SECRET_0" => Label::Traffic(Side::Server),
        _ => return None,
    };
    let random = decode_hex(words.next()?)?.try_into().ok()?;
    let secret = decode_hex(words.next()?)?;
    SECRET_LENGTHS.contains(&secret.len()).then(|| Entry {
        random,
        label,
        secret: secret.into(),
    })
}

fn decode_hex(digits: &str) -> Option<Vec<u8>> {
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
