//! The judgements, a file to a family. The rest of the analysis only keeps the facts.
//!
//! Repeats of one cause are filed in one [`Case`], which is put into words when it is written.

mod advice;
pub mod capture;
pub mod connection;
pub mod delivery;
pub mod heartbeat;
pub mod settling;
pub mod usage;
pub mod wire;

use std::fmt::Display;
use std::hash::Hash;
use std::rc::Rc;

pub use self::connection::Refusal;
pub use self::settling::{BadTag, Loss, OVERDUE};
pub use self::usage::{Burst, Churn, Polls};
use super::{hash, text};
use crate::limits;
use crate::model::*;

const EVIDENCE_KEPT: usize = 5;

/// A finding that points at a command, and a few words on why.
pub type Alarm = (Code, String);

#[derive(Default)]
pub struct Casebook {
    cases: Vec<Case>,
    /// How many of them have been looked at for an announcement.
    seen: usize,
    announced: Vec<(Code, u64)>,
}

pub struct Case {
    code: Code,
    cause: u64,
    at: At,
    tally: Tally,
    evidence: Vec<Evidence>,
    caused_by: Option<Code>,
    /// For a case that outlives its connection.
    connection: Option<Rc<Connection>>,
    words: Box<dyn Fn(&Tally) -> Words>,
}

/// Where a case first arose.
#[derive(Clone, Copy, Default)]
pub struct At {
    pub stamp: Option<Stamp>,
    pub from: Option<Side>,
    pub channel: Option<u16>,
}

/// What a case's repeats add up to.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    count: u64,
    /// A sum or a peak, as the case sees fit.
    amount: u64,
    longest: Span,
    /// The latest repeat had not ended.
    unfinished: bool,
}

/// Whether a state of affairs has ended, or was still going on at the last look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Over {
    Yes,
    No,
}

struct Words {
    summary: String,
    cause: Option<String>,
    advice: String,
    see: Option<View>,
}

fn words(summary: String, cause: impl Into<String>, advice: impl Into<String>, see: Option<View>) -> Words {
    Words { summary, cause: Some(cause.into()).filter(|cause| !cause.is_empty()), advice: advice.into(), see }
}

impl At {
    pub fn packet(stamp: Stamp) -> At {
        At { stamp: Some(stamp), ..At::default() }
    }

    pub fn side(from: Side, stamp: Stamp) -> At {
        At { stamp: Some(stamp), from: Some(from), channel: None }
    }

    fn channel(from: Side, channel: Option<u16>, stamp: Stamp) -> At {
        At { stamp: Some(stamp), from: Some(from), channel }
    }
}

impl Casebook {
    /// The case for this code and cause. Only for a new one is `wording` called, to copy the names it needs.
    fn case<W: Fn(&Tally) -> Words + 'static>(
        &mut self,
        code: Code,
        cause: impl Hash,
        at: At,
        wording: impl FnOnce() -> W,
    ) -> &mut Case {
        let cause = hash(cause);
        let of_code = || self.cases.iter().enumerate().filter(|(_, case)| case.code == code);
        let known = of_code()
            .find(|(_, case)| case.cause == cause)
            .or_else(|| of_code().nth(limits::CAUSES_OF_A_FINDING));
        if let Some((index, _)) = known {
            return &mut self.cases[index];
        }
        let words: Box<dyn Fn(&Tally) -> Words> = match of_code().count() < limits::CAUSES_OF_A_FINDING {
            true => Box::new(wording()),
            false => {
                let wording = wording();
                Box::new(move |tally| {
                    let first = wording(&Tally { count: 1, ..*tally });
                    Words {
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
        self.cases.push_mut(Case {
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

    /// The first of these codes that has a case.
    fn first_of(&self, codes: &[Code], channel: Option<u16>) -> Option<Code> {
        let fits =
            |case: &&Case| codes.contains(&case.code) && (channel.is_none() || case.at.channel == channel);
        self.cases.iter().find(fits).map(|case| case.code)
    }

    fn has(&self, code: Code, from: Side) -> bool {
        self.cases.iter().any(|case| case.code == code && case.at.from == Some(from))
    }

    /// Forgets the cases of every other code.
    pub fn keep_only(&mut self, is_kept: impl Fn(Code) -> bool) {
        self.cases.retain(|case| is_kept(case.code));
        self.seen = 0;
    }

    pub fn was_announced(&self, code: Code) -> bool {
        self.announced.iter().any(|(announced, _)| *announced == code)
    }

    /// Writes, as ongoing, each of its own cases and of `suspicions` that has not been announced before.
    #[inline]
    pub fn announce(&mut self, suspicions: &Casebook, connection: Option<&Connection>, sink: &mut dyn Sink) {
        for case in self.cases[self.seen..].iter().chain(&suspicions.cases) {
            if !self.announced.contains(&(case.code, case.cause))
                && self.announced.len() < 64 * limits::CAUSES_OF_A_FINDING
            {
                self.announced.push((case.code, case.cause));
                sink.record(&Record::Finding(
                    case.connection.as_deref().or(connection),
                    &Finding { ongoing: true, ..case.finding() },
                ));
            }
        }
        self.seen = self.cases.len();
    }

    /// Hands over the findings, causes first.
    pub fn conclude(
        mut self,
        connection: Option<&Connection>,
        mut write: impl FnMut(Option<&Connection>, &Finding),
    ) {
        self.cases.sort_by_key(|case| case.code);
        for case in &self.cases {
            let mut finding = case.finding();
            finding.caused_by.take_if(|cause| self.first_of(&[*cause], None).is_none());
            write(case.connection.as_deref().or(connection), &finding);
        }
    }
}

impl Case {
    fn times(&mut self, count: u64) -> &mut Self {
        self.tally.count += count;
        self
    }

    fn once(&mut self) -> &mut Self {
        self.times(1)
    }

    fn lasting(&mut self, length: Span, over: Over) -> &mut Self {
        (self.tally.longest, self.tally.unfinished) = (self.tally.longest.max(length), over == Over::No);
        self
    }

    fn peak(&mut self, amount: u64) -> &mut Self {
        self.tally.amount = self.tally.amount.max(amount);
        self
    }

    fn after(&mut self, cause: Option<Code>) -> &mut Self {
        self.caused_by = self.caused_by.or(cause);
        self
    }

    fn proof(&mut self, stamp: impl Into<Option<Stamp>>, what: impl Display) -> &mut Self {
        if let Some(stamp) = stamp.into().filter(|_| self.evidence.len() < EVIDENCE_KEPT) {
            let evidence = Evidence { stamp, what: what.to_string() };
            if !self.evidence.iter().any(|known| known.stamp == stamp && known.what == evidence.what) {
                self.evidence.push(evidence);
            }
        }
        self
    }

    fn finding(&self) -> Finding {
        let Words { summary, cause, advice, see } = (self.words)(&self.tally);
        let Case { code, at: At { stamp, from, channel }, caused_by, .. } = *self;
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
    fn of(&self, one: &str, many: &str) -> String {
        counted(self.count, one, many)
    }

    /// Nothing for one, or else as in " (3 times)".
    fn repeats(&self) -> String {
        if self.count > 1 { format!(" ({} times)", Count(self.count)) } else { String::new() }
    }

    /// As in "for 3 s" or "4 times, for up to 3 s".
    fn duration(&self) -> String {
        match (self.count, self.unfinished) {
            (..=1, false) => format!("for {}", self.longest),
            (..=1, true) => format!("for at least {}", self.longest),
            (count, _) => format!("{} times, for up to {}", Count(count), self.longest),
        }
    }
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", Count(count), if count == 1 { one } else { many })
}

fn named(name: &[u8]) -> String {
    format!("\"{}\"", text(name))
}

/// As in ` on channel 3`, where the protocol has channels.
fn on_channel(channel: Option<u16>) -> String {
    channel.map(|channel| format!(" on channel {channel}")).unwrap_or_default()
}

/// As in `404 NOT_FOUND - no queue 'x'`.
pub fn quote(reason: &Reason<'_>) -> String {
    let condition = reason.condition.filter(|condition| !reason.text.starts_with(condition)).map(text);
    let head = [reason.code.map(|code| code.to_string()), condition.clone()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ");
    match (text(reason.text.trim_ascii()), condition) {
        (said, _) if said.is_empty() && head.is_empty() => "no reason given".into(),
        (said, _) if said.is_empty() || head.is_empty() => head + &said,
        (said, Some(_)) => format!("{head} - {said}"),
        (said, None) => format!("{head} {said}"),
    }
}

/// As in `exchange "orders" with key "eu"`.
fn destination(route: Route<'_>) -> String {
    match route.exchange {
        None => named(route.key),
        Some([]) => format!("the default exchange with key {}", named(route.key)),
        Some(exchange) => format!("exchange {} with key {}", named(exchange), named(route.key)),
    }
}
