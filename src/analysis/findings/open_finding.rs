//! One finding while its occurrences are added up: its numbers, its evidence and its cause.

use std::fmt::Display;
use std::rc::Rc;

use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Ended};
use crate::model::{Code, Connection, Evidence, Finding, Span, Stamp};

/// How many packets a finding cites at most.
const EVIDENCE_KEPT: usize = 5;

/// A finding that can still have more occurrences.
pub struct OpenFinding {
    pub code: Code,
    /// A hash of what tells it apart from other findings with the same code.
    pub key: u64,
    /// Where it first occurred.
    pub at: At,
    /// The packet of its latest occurrence.
    latest: Option<Stamp>,
    /// How often it has been reported. One report can count many occurrences.
    reports: u64,
    pub tally: Tally,
    pub evidence: Vec<Evidence>,
    caused_by: Option<Code>,
    /// Whether it has too few occurrences so far to be written.
    pub is_tentative: bool,
    /// The connection that it is about. Only a finding that outlives its connection sets this.
    pub connection: Option<Rc<Connection>>,
    wording: Box<dyn Fn(&Tally) -> Wording>,
}

impl OpenFinding {
    pub fn new(code: Code, key: u64, at: At, wording: Box<dyn Fn(&Tally) -> Wording>) -> Self {
        OpenFinding {
            code,
            key,
            at,
            latest: at.stamp,
            reports: 1,
            tally: Tally::default(),
            evidence: Vec::new(),
            caused_by: None,
            is_tentative: false,
            connection: None,
            wording,
        }
    }

    /// Notes that the finding has been reported once more.
    pub fn note_repeat(&mut self, at: At) {
        self.latest = self.latest.max(at.stamp);
        self.reports += 1;
    }

    /// Counts one more occurrence. A finding that never counts is written with a count of 1.
    pub fn count_one(&mut self) -> &mut Self {
        self.count_many(1)
    }

    pub fn count_many(&mut self, occurrences: u64) -> &mut Self {
        self.tally.count += occurrences;
        self
    }

    /// Records how long an occurrence has lasted, for [`Tally::longest`].
    pub fn record_duration(&mut self, duration: Span, ended: Ended) -> &mut Self {
        self.tally.longest = self.tally.longest.max(duration);
        self.tally.is_unfinished = ended == Ended::No;
        self
    }

    /// Records a value for [`Tally::peak`].
    pub fn record_peak(&mut self, value: u64) -> &mut Self {
        self.tally.peak = self.tally.peak.max(value);
        self
    }

    /// Adds a value to [`Tally::sum`].
    pub fn add_to_sum(&mut self, value: u64) -> &mut Self {
        self.tally.sum = self.tally.sum.saturating_add(value);
        self
    }

    /// Names the finding that has led to this one, unless one is named already.
    ///
    /// That finding need not exist yet. If it never does, the final record leaves the link out.
    pub fn follows_from(&mut self, cause: Option<Code>) -> &mut Self {
        self.caused_by = self.caused_by.or(cause);
        self
    }

    /// Cites a packet, and says what it shows. Does nothing if `stamp` is `None`, if the same has
    /// been cited before, or if there is enough evidence. Pass `format_args!` as `what`, so that
    /// the text is not built once there is enough.
    pub fn add_evidence(
        &mut self,
        stamp: impl Into<Option<Stamp>>,
        what: impl Display,
    ) -> &mut Self {
        if let Some(stamp) = stamp.into()
            && self.evidence.len() < EVIDENCE_KEPT
        {
            let what = what.to_string();
            let is_cited = self
                .evidence
                .iter()
                .any(|cited| cited.stamp == stamp && cited.what == what);
            if !is_cited {
                self.evidence.push(Evidence { stamp, what });
            }
        }
        self
    }

    /// Puts the finding into words, with the numbers that it has so far.
    pub fn to_record(&self, connection: Option<&Connection>) -> Finding {
        let mut wording = (self.wording)(&self.tally);
        if let Some(connection) = connection {
            wording.adapt_to(connection.opening.protocol, self.code);
        }
        let mut evidence = self.evidence.clone();
        evidence.sort_by_key(|evidence| evidence.stamp.packet);
        // If one report has counted several occurrences, the time of the last is not known.
        let has_ended = !self.tally.is_unfinished && self.tally.count <= self.reports;
        let latest = self.latest.filter(|_| has_ended);
        Finding {
            code: self.code,
            summary: wording.summary,
            evidence,
            cause: wording.cause,
            advice: wording.advice,
            count: self.tally.count.max(1),
            stamp: self.at.stamp,
            over_by: latest.map(|latest| latest.captured() + self.tally.longest),
            from: self.at.from,
            channel: self.at.channel,
            server: self.at.server,
            see: wording.see,
            caused_by: self.caused_by,
            ongoing: false,
        }
    }
}
