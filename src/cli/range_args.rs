//! The flags `--since` and `--until`.

use jiff::tz::TimeZone;

use crate::filter::Bound;
use crate::os::shell::quoted;
use crate::render::text::kit::Times;

#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct RangeArgs {
    /// Only from this time on: '2026-01-31 16:20:05', 16:20, or 90s after the first packet
    ///
    /// A time is in UTC unless it names a zone or you give --time local. The analysis still sees
    /// everything, so the verdict and --fail-on are about the whole capture.
    #[arg(long, value_name = "TIME", value_parser = check_time)]
    pub since: Option<String>,

    /// Only up to this time, which is written as for --since
    #[arg(long, value_name = "TIME", value_parser = check_time)]
    pub until: Option<String>,
}

impl RangeArgs {
    pub fn is_everything(&self) -> bool {
        self.since.is_none() && self.until.is_none()
    }

    /// Returns the flags that select the same range again, each after a space.
    pub fn flags(&self, times: Option<Times>) -> String {
        let mut flags = String::new();
        for (flag, time) in [("--since", &self.since), ("--until", &self.until)] {
            if let Some(time) = time {
                flags += &format!(" {flag} {}", quoted(time));
            }
        }
        if !self.is_everything() && times == Some(Times::Local) {
            flags += " --time local";
        }
        flags
    }
}

/// Checks a time, but keeps it as text, because its zone depends on `--time`.
fn check_time(text: &str) -> Result<String, &'static str> {
    Bound::parse(text, &TimeZone::UTC)
        .map(|_| text.into())
        .ok_or(
            "expected a date and time such as '2026-01-31 16:20:05', a time of day such as 16:20, \
         or an offset from the first packet such as 90s",
        )
}
