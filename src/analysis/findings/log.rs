//! The findings that are still open.
//!
//! The repeats of one cause are added up in one [`OpenFinding`], which is put into words only when it
//! is written.

use std::fmt::Display;
use std::hash::Hash;
use std::rc::Rc;

use super::phrases::counted;
use crate::analysis::names::hash;
use crate::analysis::observation::{At, Ended};
use crate::limits;
use crate::model::*;

const EVIDENCE_KEPT: usize = 5;

/// A finding that points at a command, and a few words on why.
pub type Alarm = (Code, String);

#[derive(Default)]
pub struct FindingLog {
    open: Vec<OpenFinding>,
    /// How many of them have been looked at for an announcement.
    seen: usize,
    announced: Vec<(Code, u64)>,
}

pub struct OpenFinding {
    pub code: Code,
    cause: u64,
    pub at: At,
    pub tally: Tally,
    pub evidence: Vec<Evidence>,
    caused_by: Option<Code>,
    /// For a finding that outlives its connection.
    pub connection: Option<Rc<Connection>>,
    words: Box<dyn Fn(&Tally) -> Wording>,
}

/// What a finding's repeats add up to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub count: u64,
    /// A sum or a peak, depending on the finding.
    pub amount: u64,
    pub longest: Span,
    /// The latest repeat had not ended.
    pub unfinished: bool,
}

pub struct Wording {
    summary: String,
    cause: Option<String>,
    advice: String,
    see: Option<View>,
}

pub fn words(
    summary: String,
    cause: impl Into<String>,
    advice: impl Into<String>,
    see: Option<View>,
) -> Wording {
    Wording {
        summary,
        cause: Some(cause.into()).filter(|cause| !cause.is_empty()),
        advice: advice.into(),
        see,
    }
}

impl FindingLog {
    /// Returns the open finding for this code and cause. Only for a new one is `wording` called, to copy the names it needs.
    pub fn entry<W: Fn(&Tally) -> Wording + 'static>(
        &mut self,
        code: Code,
        cause: impl Hash,
        at: At,
        wording: impl FnOnce() -> W,
    ) -> &mut OpenFinding {
        let cause = hash(cause);
        let of_code = || {
            self.open
                .iter()
                .enumerate()
                .filter(|(_, finding)| finding.code == code)
        };
        let known = of_code()
            .find(|(_, finding)| finding.cause == cause)
            .or_else(|| of_code().nth(limits::CAUSES_OF_A_FINDING));
        if let Some((index, _)) = known {
            return &mut self.open[index];
        }
        let words: Box<dyn Fn(&Tally) -> Wording> =
            match of_code().count() < limits::CAUSES_OF_A_FINDING {
                true => Box::new(wording()),
                false => {
                    let wording = wording();
                    Box::new(move |tally| {
                        let first = wording(&Tally { count: 1, ..*tally });
                        Wording {
                            summary: format!(
                                "{} more with other causes. The first: {}",
                                Count(tally.count),
                                first.summary
                            ),
                            ..first
                        }
                    })
                }
            };
        self.open.push_mut(OpenFinding {
            code,
            cause,
            at,
            tally: Tally::default(),
            evidence: Vec::new(),
            caused_by: None,
            connection: None,
            words,
        })
    }

    /// The first of these codes that has been found.
    pub fn first_of(&self, codes: &[Code], channel: Option<u16>) -> Option<Code> {
        let fits = |finding: &&OpenFinding| {
            codes.contains(&finding.code) && (channel.is_none() || finding.at.channel == channel)
        };
        self.open.iter().find(fits).map(|finding| finding.code)
    }

    pub fn has(&self, code: Code, from: Side) -> bool {
        self.open
            .iter()
            .any(|finding| finding.code == code && finding.at.from == Some(from))
    }

    /// Forgets the findings of every other code.
    pub fn keep_only(&mut self, is_kept: impl Fn(Code) -> bool) {
        self.open.retain(|finding| is_kept(finding.code));
        self.seen = 0;
    }

    pub fn was_announced(&self, code: Code) -> bool {
        self.announced
            .iter()
            .any(|(announced, _)| *announced == code)
    }

    /// Writes, as ongoing, each of its own findings and of `suspicions` that has not been announced before.
    pub fn announce(
        &mut self,
        suspicions: &FindingLog,
        connection: Option<&Connection>,
        sink: &mut dyn Sink,
    ) {
        for finding in self.open[self.seen..].iter().chain(&suspicions.open) {
            if !self.announced.contains(&(finding.code, finding.cause))
                && self.announced.len() < 64 * limits::CAUSES_OF_A_FINDING
            {
                self.announced.push((finding.code, finding.cause));
                sink.record(&Record::Finding(
                    finding.connection.as_deref().or(connection),
                    &Finding {
                        ongoing: true,
                        ..finding.to_record()
                    },
                ));
            }
        }
        self.seen = self.open.len();
    }

    /// Hands over the findings, causes first.
    pub fn conclude(
        mut self,
        connection: Option<&Connection>,
        mut write: impl FnMut(Option<&Connection>, &Finding),
    ) {
        self.open.sort_by_key(|finding| finding.code);
        for finding in &self.open {
            let mut record = finding.to_record();
            record
                .caused_by
                .take_if(|cause| self.first_of(&[*cause], None).is_none());
            write(finding.connection.as_deref().or(connection), &record);
        }
    }
}

impl OpenFinding {
    pub fn times(&mut self, count: u64) -> &mut Self {
        self.tally.count += count;
        self
    }

    pub fn once(&mut self) -> &mut Self {
        self.times(1)
    }

    pub fn lasting(&mut self, length: Span, ended: Ended) -> &mut Self {
        (self.tally.longest, self.tally.unfinished) =
            (self.tally.longest.max(length), ended == Ended::No);
        self
    }

    pub fn peak(&mut self, amount: u64) -> &mut Self {
        self.tally.amount = self.tally.amount.max(amount);
        self
    }

    pub fn after(&mut self, cause: Option<Code>) -> &mut Self {
        self.caused_by = self.caused_by.or(cause);
        self
    }

    pub fn proof(&mut self, stamp: impl Into<Option<Stamp>>, what: impl Display) -> &mut Self {
        if let Some(stamp) = stamp.into().filter(|_| self.evidence.len() < EVIDENCE_KEPT) {
            let evidence = Evidence {
                stamp,
                what: what.to_string(),
            };
            if !self
                .evidence
                .iter()
                .any(|known| known.stamp == stamp && known.what == evidence.what)
            {
                self.evidence.push(evidence);
            }
        }
        self
    }

    fn to_record(&self) -> Finding {
        let Wording {
            summary,
            cause,
            advice,
            see,
        } = (self.words)(&self.tally);
        let OpenFinding {
            code,
            at:
                At {
                    stamp,
                    from,
                    channel,
                },
            caused_by,
            ..
        } = *self;
        let mut evidence = self.evidence.clone();
        evidence.sort_by_key(|evidence| evidence.stamp.packet);
        Finding {
            code,
            summary,
            evidence,
            cause,
            advice,
            count: self.tally.count.max(1),
            stamp,
            from,
            channel,
            see,
            caused_by,
            ongoing: false,
        }
    }
}

impl Tally {
    /// As in "1 delivery" or "3 deliveries".
    pub fn of(&self, one: &str, many: &str) -> String {
        counted(self.count, one, many)
    }

    /// Nothing for one, or else as in " (3 times)".
    pub fn repeats(&self) -> String {
        if self.count > 1 {
            format!(" ({} times)", Count(self.count))
        } else {
            String::new()
        }
    }

    /// As in "for 3 s" or "4 times, for up to 3 s".
    pub fn duration(&self) -> String {
        match (self.count, self.unfinished) {
            (..=1, false) => format!("for {}", self.longest),
            (..=1, true) => format!("for at least {}", self.longest),
            (count, _) => format!("{} times, for up to {}", Count(count), self.longest),
        }
    }
}
