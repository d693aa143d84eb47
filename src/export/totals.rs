//! What a saved capture holds and lacks, for the closing line.

use std::fmt;

use crate::model::{Bodies, Count, Disclosure, Mask, Secrets, Sensitive};

#[derive(Default)]
pub struct Totals {
    pub disclosure: Disclosure,
    pub packets: u64,
    /// Set if only some connections were selected.
    pub connections: Option<usize>,
    /// The input came with TLS secrets.
    pub had_keys: bool,
    packets_with_credentials: u64,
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
                .filter(|it| it.kind == kind)
                .map(|it| it.range.len() as u64)
                .sum::<u64>()
        };
        self.packets_with_credentials += u64::from(bytes(Sensitive::Credential) > 0);
        self.packets_with_bodies += u64::from(bytes(Sensitive::Body) > 0);
        self.packets_undecoded += u64::from(bytes(Sensitive::Undecoded) > 0);
        self.bytes_undecoded += bytes(Sensitive::Undecoded);
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        Count(count),
        if count == 1 { "" } else { "s" }
    )
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Disclosure { secrets, bodies } = self.disclosure;
        write!(f, "saved {}", counted(self.packets, "packet"))?;
        if let Some(connections) = self.connections {
            write!(f, " of {}", counted(connections as u64, "connection"))?;
        }
        if secrets == Secrets::Shown {
            let has_keys = self.had_keys && bodies == Bodies::Shown;
            write!(
                f,
                ", with credentials{}",
                if has_keys { " and all TLS secrets" } else { "" }
            )?;
        }
        for (what, packets) in [
            ("credentials", self.packets_with_credentials),
            ("bodies", self.packets_with_bodies),
        ] {
            if packets > 0 {
                write!(f, "; {what} overwritten in {}", counted(packets, "packet"))?;
            }
        }
        if self.packets_undecoded > 0 {
            let (bytes, packets) = (
                counted(self.bytes_undecoded, "byte"),
                counted(self.packets_undecoded, "packet"),
            );
            write!(f, "; {bytes} of undecoded payload overwritten in {packets}")?;
        }
        if self.had_keys && self.disclosure.hides(Sensitive::Undecoded) {
            write!(
                f,
                "; TLS secrets left out, since they unlock all that was sent"
            )?;
        }
        let has_hidden =
            self.had_keys || self.packets_with_credentials + self.packets_undecoded > 0;
        match (secrets, bodies) {
            (Secrets::Masked, Bodies::Shown) if has_hidden => {
                write!(f, " (--show-secrets keeps everything)")
            }
            (_, Bodies::SizeOnly) if has_hidden => {
                write!(f, " (--show-secrets without --no-body keeps everything)")
            }
            _ => Ok(()),
        }
    }
}
