//! `--fail-on` and `--allow`: whether a run passes, and if not, why.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;

use clap::ValueEnum;

use super::interrupt;
use crate::console::Printable;
use crate::model::{Code, Count, Finding, Named, Record, Severity, Sink, Transport, Urgency};

#[derive(clap::Args)]
#[command(next_help_heading = "Checking")]
pub struct GateArgs {
    /// Exit with 1 if there is a finding of this severity or above, and with 2 if there is no broker traffic
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<FailOn>,

    /// Findings that do not count for --fail-on, separated by commas. They are still shown
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = parse_code, requires = "fail_on")]
    allow: Vec<Code>,
}

/// The lowest severity of a finding that makes the exit status 1.
#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Warning,
    Error,
}

impl GateArgs {
    /// Returns `None` without `--fail-on`.
    pub fn gate(&self) -> Option<Gate> {
        let lowest = match self.fail_on? {
            FailOn::Warning => Severity::Warning,
            FailOn::Error => Severity::Error,
        };
        Some(Gate {
            lowest,
            allowed: self.allow.clone(),
            failing: BTreeMap::new(),
            lacks_traffic: false,
            is_cut_short: false,
            has_summary: false,
        })
    }
}

fn parse_code(name: &str) -> Result<Code, String> {
    Code::named(name).ok_or_else(|| {
        let closest = Code::names().min_by_key(|known| strsim::levenshtein(name, known));
        format!(
            "no finding has this code; the closest is {}",
            closest.unwrap_or_default()
        )
    })
}

/// The check that `--fail-on` asks for. It collects what makes the run fail.
pub struct Gate {
    /// The lowest severity that fails the run.
    lowest: Severity,
    /// The codes after `--allow`.
    allowed: Vec<Code>,
    /// For each code that fails the run, the summary of its first finding and how many there are.
    failing: BTreeMap<Code, (String, u64)>,
    /// Whether the input had no broker connection and no message.
    lacks_traffic: bool,
    /// Whether the run has ended early because nobody read its output any more.
    is_cut_short: bool,
    /// Whether the summary, which is the last record, has arrived.
    has_summary: bool,
}

/// Why a run does not pass `--fail-on`.
pub enum Rejection {
    /// Some findings fail the run. The text is the notice that lists them.
    Findings(String),
    NoTraffic,
    /// The reader of the output went away before all of the input had been checked.
    CutShort,
}

impl Gate {
    /// Counts a finding if it fails the run.
    fn note(&mut self, finding: &Finding) {
        if !finding.ongoing
            && finding.code.severity() >= self.lowest
            && !self.allowed.contains(&finding.code)
        {
            let (_, count) = self
                .failing
                .entry(finding.code)
                .or_insert_with(|| (finding.summary.clone(), 0));
            *count += 1;
        }
    }

    /// Returns why the run fails, if it does.
    pub fn rejection(&self) -> Option<Rejection> {
        if self.failing.is_empty() && self.is_cut_short {
            return Some(Rejection::CutShort);
        }
        if self.failing.is_empty() {
            return self.lacks_traffic.then_some(Rejection::NoTraffic);
        }
        let mut notice = format!("--fail-on {} fails on these findings:", self.lowest);
        for (code, (summary, count)) in &self.failing {
            write!(notice, "\n  {code}: {}", Printable(summary)).ok();
            if *count > 1 {
                write!(notice, " (and {} more)", Count(count - 1)).ok();
            }
        }
        Some(Rejection::Findings(notice))
    }
}

/// Shows the gate each record before any filter can hide it.
pub struct GateSink<'a> {
    pub gate: &'a mut Gate,
    pub next: &'a mut dyn Sink,
}

impl Sink for GateSink<'_> {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Finding(_, finding) => self.gate.note(finding),
            Record::Summary(summary) => {
                self.gate.has_summary = true;
                self.gate.is_cut_short |= interrupt::has_reader_stopped_run();
                self.gate.lacks_traffic = summary.connections == 0 && summary.totals.messages() == 0
            }
            _ => {}
        }
        self.next.record(record);
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.next.transport(event);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.next.flush(urgency).inspect_err(|error| {
            self.gate.is_cut_short |=
                error.kind() == io::ErrorKind::BrokenPipe && !self.gate.has_summary;
        })
    }
}
