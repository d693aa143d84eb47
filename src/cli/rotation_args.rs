//! The flag `-b`, which spreads what `-w` saves over several files.

use super::save_error::SaveError;
use crate::export::Rotation;
use crate::model::Span;

/// The unit of `filesize:`, as in tshark.
const KILOBYTE: u64 = 1000;

#[derive(clap::Args)]
pub struct RotationArgs {
    /// Start a new file for -w after filesize:KB, duration:SECONDS or packets:N. Add -b files:N to keep only the newest
    #[arg(short = 'b', value_name = "KIND:N", value_parser = parse_limit, requires = "write", help_heading = "Saving")]
    limits: Vec<Limit>,
}

/// A value of `-b`.
#[derive(Clone, Copy)]
enum Limit {
    Bytes(u64),
    Duration(Span),
    Packets(u64),
    Files(u64),
}

impl RotationArgs {
    /// Returns `None` if `-b` was not given.
    pub fn rotation(&self) -> Result<Option<Rotation>, SaveError> {
        let mut rotation = Rotation::default();
        for &limit in &self.limits {
            match limit {
                Limit::Bytes(bytes) => rotation.bytes = Some(bytes),
                Limit::Duration(duration) => rotation.duration = Some(duration),
                Limit::Packets(packets) => rotation.packets = Some(packets),
                Limit::Files(files) => rotation.files = Some(files),
            }
        }
        if self.limits.is_empty() {
            Ok(None)
        } else if self.limits.iter().all(|it| matches!(it, Limit::Files(_))) {
            Err(SaveError::NeverRotates)
        } else {
            Ok(Some(rotation))
        }
    }

    /// Returns whether old files are deleted.
    pub fn deletes_files(&self) -> bool {
        self.limits.iter().any(|it| matches!(it, Limit::Files(_)))
    }
}

fn parse_limit(text: &str) -> Result<Limit, &'static str> {
    let (kind, number) = text.split_once(':').unwrap_or((text, ""));
    let count = number.parse().ok().filter(|&count: &u64| count > 0);
    let count = count.ok_or("expected a whole number above 0 after the colon");
    match kind {
        "filesize" => Ok(Limit::Bytes(count?.saturating_mul(KILOBYTE))),
        "packets" => Ok(Limit::Packets(count?)),
        "files" => Ok(Limit::Files(count?)),
        "duration" => (number.parse().ok())
            .map(|seconds| Span::seconds(1).times(seconds))
            .filter(|&duration| duration > Span::ZERO)
            .map(Limit::Duration)
            .ok_or("expected a number of seconds above 0 after the colon"),
        _ => Err("expected filesize:KB, duration:SECONDS, packets:N or files:N"),
    }
}
