//! Collects findings until their connection or the capture ends.
//!
//! The same trouble can occur a million times, and the user wants to read about it once. So all
//! occurrences with the same code and key are added up in one [`OpenFinding`], which is put into
//! words only when it is written.
//!
//! # Adding a finding
//!
//! Add its [`Code`], and describe it in docs/findings.md. Then write a function like this one in
//! the file for its family, and call it from the judge that receives the observation:
//!
//! ```text
//! /// Fires `slow-queue` when a message has waited in a queue for [`SLOW`].
//! pub fn slow_queue(log: &mut FindingLog, queue: &[u8], waited: Span, at: At) {
//!     if waited < SLOW {
//!         return;
//!     }
//!     let prepare_wording = || {
//!         let queue = quoted(queue);
//!         move |tally: &Tally| {
//!             Wording::new(
//!                 format!("Messages waited in {queue} {}.", tally.for_how_long()),
//!                 "The consumers cannot keep up.",
//!                 "Add consumers.",
//!                 Some(View::Journeys),
//!             )
//!         }
//!     };
//!     log.find_or_open(Code::SlowQueue, queue, at, prepare_wording)
//!         .count_one()
//!         .record_duration(waited, Ended::Yes)
//!         .add_evidence(at.stamp, "a message is delivered late");
//! }
//! ```
//!
//! The key, which is `queue` here, gives each queue a finding of its own. With `()` as its key,
//! a code has a single finding.
//!
//! There are two closures because the names and the numbers are known at different times:
//!
//! 1. The outer one, `prepare_wording`, runs at the first occurrence only. It copies the names that
//!    the sentences quote, since those borrow from a read buffer that will be reused. So the later
//!    occurrences pay for no copy.
//! 2. The inner one, the wording, is stored with the finding. It runs when the finding is written,
//!    and takes its numbers from the [`Tally`] of all occurrences.
//!
//! A finding that has nothing to copy defines only the inner closure, and passes `|| wording`.

use std::fmt::Display;
use std::hash::Hash;
use std::rc::Rc;

use super::precedence::replaced_by;
use super::wording::{Tally, Wording};
use crate::analysis::names::hash;
use crate::analysis::observation::{At, Ended};
use crate::limits;
use crate::model::{
    Code, Connection, Count, Evidence, Finding, Record, Severity, Side, Sink, Span, Stamp,
};

/// How many packets a finding cites at most.
const EVIDENCE_KEPT: usize = 5;
/// How many findings one log announces early at most. That is room for every key of every code.
const MAX_ANNOUNCED: usize = 64 * limits::CAUSES_OF_A_FINDING;

/// Marks a command in the views as the one that a finding is about.
pub struct Alarm {
    pub code: Code,
    /// A few words on why, such as "no queue took it".
    pub note: String,
}

impl Alarm {
    pub fn new(code: Code, note: impl Into<String>) -> Alarm {
        Alarm {
            code,
            note: note.into(),
        }
    }
}

/// The findings of one connection, or of the capture as a whole.
#[derive(Default)]
pub struct FindingLog {
    /// The findings, in the order of their first occurrences.
    open: Vec<OpenFinding>,
    /// How many at the start of `open` have already been considered for an announcement.
    considered: usize,
    /// The code and key of each finding that has been announced as ongoing.
    announced: Vec<(Code, u64)>,
}

/// A finding that can still have more occurrences.
pub struct OpenFinding {
    code: Code,
    /// A hash of what tells it apart from other findings with the same code.
    key: u64,
    /// Where it first occurred.
    pub at: At,
    /// The packet of its latest occurrence, and how many have been reported one by one.
    latest: Option<Stamp>,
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

impl FindingLog {
    /// Returns the finding with this code and key, so that the caller can add an occurrence to it.
    ///
    /// `at` and `prepare_wording` are used only if the finding is new. Once a code has as many keys
    /// as the limit allows, all further keys share one more finding.
    pub fn find_or_open<W: Fn(&Tally) -> Wording + 'static>(
        &mut self,
        code: Code,
        key: impl Hash,
        at: At,
        prepare_wording: impl FnOnce() -> W,
    ) -> &mut OpenFinding {
        let key = hash(key);
        let mut other_keys = 0;
        for (index, finding) in self.open.iter().enumerate() {
            if finding.code != code {
                continue;
            }
            let is_shared_by_further_keys = other_keys == limits::CAUSES_OF_A_FINDING;
            if finding.key == key || is_shared_by_further_keys {
                let finding = &mut self.open[index];
                finding.latest = finding.latest.max(at.stamp);
                finding.reports += 1;
                return finding;
            }
            other_keys += 1;
        }

        let wording = prepare_wording();
        let wording: Box<dyn Fn(&Tally) -> Wording> = if other_keys < limits::CAUSES_OF_A_FINDING {
            Box::new(wording)
        } else {
            Box::new(move |tally| word_further_keys(&wording, tally))
        };
        self.open.push_mut(OpenFinding {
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
        })
    }

    /// Returns whichever of these codes was found first. If a channel is given, only the findings
    /// on that channel count.
    pub fn first_found(&self, codes: &[Code], channel: Option<u16>) -> Option<Code> {
        self.open
            .iter()
            .filter(|finding| channel.is_none() || finding.at.channel == channel)
            .map(|finding| finding.code)
            .find(|code| codes.contains(code))
    }

    pub fn has_errors(&self) -> bool {
        self.open
            .iter()
            .any(|finding| finding.code.severity() == Severity::Error)
    }

    pub fn has(&self, code: Code) -> bool {
        self.open.iter().any(|finding| finding.code == code)
    }

    /// Returns the first finding with one of these codes that was still going on when it was recorded.
    pub fn first_unfinished(&self, codes: &[Code]) -> Option<&OpenFinding> {
        self.open
            .iter()
            .find(|finding| finding.tally.is_unfinished && codes.contains(&finding.code))
    }

    /// Names `cause` as the cause of the findings with these codes.
    pub fn put_down_to(&mut self, codes: &[Code], cause: Code) {
        for finding in self
            .open
            .iter_mut()
            .filter(|finding| codes.contains(&finding.code))
        {
            finding.follows_from(Some(cause));
        }
    }

    /// Returns whether another finding says all that one with this code would.
    fn replaces(&self, code: Code) -> bool {
        replaced_by(code).iter().any(|&other| self.has(other))
    }

    /// Returns whether a finding with this code is about this side.
    pub fn has_about(&self, code: Code, side: Side) -> bool {
        self.open
            .iter()
            .any(|finding| finding.code == code && finding.at.from == Some(side))
    }

    /// Forgets the findings whose codes `is_kept` rejects.
    pub fn keep_only(&mut self, is_kept: impl Fn(Code) -> bool) {
        self.open.retain(|finding| is_kept(finding.code));
        self.considered = 0;
    }

    pub fn was_announced(&self, code: Code) -> bool {
        self.announced
            .iter()
            .any(|(announced, _)| *announced == code)
    }

    /// Writes, as ongoing, each finding of this log and of `provisional` that has not been
    /// announced before.
    pub fn announce(
        &mut self,
        provisional: &FindingLog,
        connection: Option<&Connection>,
        sink: &mut dyn Sink,
    ) {
        for finding in self.open[self.considered..].iter().chain(&provisional.open) {
            let identity = (finding.code, finding.key);
            let is_redundant = self.replaces(finding.code) || provisional.replaces(finding.code);
            if is_redundant
                || finding.is_tentative
                || self.announced.contains(&identity)
                || self.announced.len() >= MAX_ANNOUNCED
            {
                continue;
            }
            self.announced.push(identity);

            let connection = finding.connection.as_deref().or(connection);
            let mut record = finding.to_record(connection);
            record.ongoing = true;
            sink.record(&Record::Finding(connection, &record));
        }
        let first_tentative = self.open[self.considered..]
            .iter()
            .position(|finding| finding.is_tentative);
        self.considered = first_tentative.map_or(self.open.len(), |index| self.considered + index);
    }

    /// Passes the final findings to `write`, with causes ahead of their consequences.
    pub fn conclude(
        mut self,
        connection: Option<&Connection>,
        mut write: impl FnMut(Option<&Connection>, &Finding),
    ) {
        self.open.sort_by_key(|finding| finding.code);
        // An outage is a finding of the whole capture, and so is in another log.
        let is_written =
            |code| code == Code::BrokerDown || (self.has(code) && !self.replaces(code));
        for finding in self
            .open
            .iter()
            .filter(|finding| is_written(finding.code) && !finding.is_tentative)
        {
            let connection = finding.connection.as_deref().or(connection);
            let mut record = finding.to_record(connection);
            // A cause that another finding has replaced leaves its place to that one.
            record.caused_by = record.caused_by.and_then(|cause| {
                let replacements = replaced_by(cause).iter().filter(|_| self.has(cause));
                [cause]
                    .iter()
                    .chain(replacements)
                    .copied()
                    .find(|&code| is_written(code))
            });
            write(connection, &record);
        }
    }
}

/// Words the finding that all keys beyond the limit share. `wording` is that of the first of them.
fn word_further_keys(wording: impl Fn(&Tally) -> Wording, tally: &Tally) -> Wording {
    let first = wording(&Tally { count: 1, ..*tally });
    Wording {
        summary: format!(
            "{} more with other causes. The first: {}",
            Count(tally.count),
            first.summary
        ),
        ..first
    }
}

impl OpenFinding {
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

    fn to_record(&self, connection: Option<&Connection>) -> Finding {
        let mut wording = (self.wording)(&self.tally);
        if let Some(connection) = connection {
            wording.adapt_to(connection.opening.protocol, self.code);
        }
        let mut evidence = self.evidence.clone();
        evidence.sort_by_key(|evidence| evidence.stamp.packet);
        // Occurrences that were counted in bulk have left no times.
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
