//! Counts what a saved capture holds and what was hidden in it, for the line that ends a `-w` run.

use std::fmt;

use super::ring::FileCounts;
use crate::model::{Bodies, Count, Disclosure, Mask, Secrets, Sensitive};

#[derive(Default)]
pub struct Totals {
    pub disclosure: Disclosure,
    /// How many packets were saved.
    pub packets: u64,
    /// How many connections were saved, if only some were selected.
    pub connections: Option<usize>,
    /// Set if the packets were spread over the files of a rotation.
    pub files: Option<FileCounts>,
    /// Whether the input came with TLS secrets.
    pub had_keys: bool,
    pub packets_with_comments: u64,
    /// How many findings a limit has kept off some or all of their packets.
    pub findings_left_out: u64,
    /// In how many packets credentials were overwritten. The next three count values, bodies and
    /// undecoded bytes in the same way.
    packets_with_credentials: u64,
    packets_with_values: u64,
    packets_with_bodies: u64,
    packets_undecoded: u64,
    bytes_undecoded: u64,
}

impl Totals {
    /// Counts the masks of one packet.
    pub fn count(&mut self, masks: &[Mask]) {
        let bytes = |kind| {
            masks
                .iter()
                .filter(|mask| mask.kind == kind)
                .map(|mask| mask.range.len() as u64)
                .sum::<u64>()
        };
        self.packets_with_credentials += u64::from(bytes(Sensitive::Credential) > 0);
        self.packets_with_values += u64::from(bytes(Sensitive::Value) > 0);
        self.packets_with_bodies += u64::from(bytes(Sensitive::Body) > 0);
        self.packets_undecoded += u64::from(bytes(Sensitive::Undecoded) > 0);
        self.bytes_undecoded += bytes(Sensitive::Undecoded);
    }
}

/// Formats a count with its noun, such as "1 packet" or "2 packets".
fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", Count(count))
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_saved(f)?;
        self.write_hidden(f)?;
        self.write_hint(f)
    }
}

impl Totals {
    /// Says what the file holds.
    fn write_saved(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "saved {}", counted(self.packets, "packet"))?;
        if let Some(connections) = self.connections {
            write!(f, " of {}", counted(connections as u64, "connection"))?;
        }
        if let Some(FileCounts { written, kept }) = self.files {
            write!(f, " in {}", counted(written, "file"))?;
            if kept < written {
                write!(f, ", and kept the newest {}", counted(kept, "file"))?;
            }
        }
        if self.disclosure.secrets == Secrets::Shown {
            write!(f, ", with credentials")?;
            if self.had_keys && !self.disclosure.hides(Sensitive::Undecoded) {
                write!(f, " and all TLS secrets")?;
            }
        }
        if self.packets_with_comments > 0 {
            let packets = counted(self.packets_with_comments, "packet");
            write!(f, "; findings are comments on {packets}")?;
        }
        if self.findings_left_out > 0 {
            write!(
                f,
                "; no room for {}",
                counted(self.findings_left_out, "more finding")
            )?;
        }
        Ok(())
    }

    /// Says what was overwritten or left out.
    fn write_hidden(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (what, packets) in [
            ("credentials", self.packets_with_credentials),
            ("values", self.packets_with_values),
            ("bodies", self.packets_with_bodies),
        ] {
            if packets > 0 {
                write!(f, "; {what} overwritten in {}", counted(packets, "packet"))?;
            }
        }
        if self.packets_undecoded > 0 {
            let bytes = counted(self.bytes_undecoded, "byte");
            let packets = counted(self.packets_undecoded, "packet");
            write!(f, "; {bytes} of undecoded payload overwritten in {packets}")?;
        }
        if self.had_keys && self.disclosure.hides(Sensitive::Undecoded) {
            write!(
                f,
                "; TLS secrets left out, since they unlock all that was sent"
            )?;
        }
        Ok(())
    }

    /// Says how to keep everything, if more was hidden than the user asked for.
    fn write_hint(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let hid_more = self.had_keys || self.packets_with_credentials + self.packets_undecoded > 0;
        if !hid_more || self.disclosure.redacts() {
            return Ok(());
        }
        match (self.disclosure.secrets, self.disclosure.bodies) {
            (Secrets::Shown, Bodies::Shown) => Ok(()),
            (Secrets::Masked, Bodies::Shown) => write!(f, " (--show-secrets keeps everything)"),
            (_, Bodies::SizeOnly) => {
                write!(f, " (--show-secrets without --no-body keeps everything)")
            }
        }
    }
}
