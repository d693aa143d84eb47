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
//! /// Fires `slow-queue` when a message has waited in a queue for [`SLOW_RESPONSE`].
//! pub fn slow_queue(log: &mut FindingLog, queue: &[u8], waited: Span, at: At) {
//!     if waited < SLOW_RESPONSE {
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

use std::hash::Hash;

use super::open_finding::OpenFinding;
use super::precedence::replaced_by;
use super::wording::{Tally, Wording};
use crate::analysis::names::hash;
use crate::analysis::observation::At;
use crate::limits;
use crate::model::{Code, Connection, Count, Finding, Record, Severity, Side, Sink};

/// How many findings one log announces early at most. That is room for every key of every code.
const MAX_ANNOUNCED: usize = 64 * limits::CAUSES_OF_A_FINDING;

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
                finding.note_repeat(at);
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
        self.open.push_mut(OpenFinding::new(code, key, at, wording))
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

    /// Returns the first finding with one of these codes that was still going on when it was
    /// recorded.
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

    /// Returns whether a finding in this log makes those with this code redundant.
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
            // If the cause is left out as redundant, the finding that replaces it is named instead.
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
