//! The summary view: the verdict on a capture, its totals, and the traffic that was not decoded.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::tally::Activity;
use crate::model::{Code, GoodbyeRule, Other, Protocol, Record, Severity, Sink, Summary, Totals};

#[derive(Default)]
pub struct Overview {
    /// It is `None` until the capture has ended.
    pub summary: Option<Summary>,
    /// The codes of all errors and warnings. Causes come before their likely consequences.
    pub trouble: BTreeSet<Code>,
}

impl Sink for Overview {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Finding(_, finding)
                if finding.code.severity() > Severity::Info && !finding.ongoing =>
            {
                self.trouble.insert(finding.code);
            }
            Record::Summary(summary) => self.summary = Some(Summary::clone(summary)),
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
pub enum Verdict {
    /// There is broker traffic, and no error or warning.
    Healthy,
    /// There is no error or warning, but also nothing to judge.
    NoBrokerTraffic,
    /// There are findings, of which the worst has this severity.
    Trouble(Severity),
}

impl Verdict {
    pub fn of(summary: &Summary) -> Verdict {
        if summary.errors > 0 {
            Verdict::Trouble(Severity::Error)
        } else if summary.warnings > 0 {
            Verdict::Trouble(Severity::Warning)
        } else if has_broker_traffic(summary) {
            Verdict::Healthy
        } else {
            Verdict::NoBrokerTraffic
        }
    }
}

pub fn has_broker_traffic(summary: &Summary) -> bool {
    summary.connections > 0 || summary.totals.messages() > 0
}

/// Returns whether some connection was encrypted, so that its messages could not be counted.
pub fn has_encrypted_traffic(summary: &Summary) -> bool {
    summary.protocols.contains(&Protocol::ENCRYPTED)
}

/// Returns the number of messages of each kind of which there are any.
pub fn message_counts(totals: &Totals) -> impl Iterator<Item = (Activity, u64)> {
    let counts = [
        (Activity::Published, totals.published),
        (Activity::Returned, totals.returned),
        (Activity::Delivered, totals.delivered),
        (Activity::Stored, totals.stored),
    ];
    counts.into_iter().filter(|&(_, count)| count > 0)
}

/// How many of the publishes were confirmed, or how many of the deliveries were acked.
pub struct Settled {
    /// It is `Confirmed` or `Acked`.
    pub activity: Activity,
    pub count: u64,
    /// The capture is incomplete, so more may have been settled than it shows.
    pub is_lower_bound: bool,
}

impl Settled {
    /// Returns `None` if none of the messages of this kind was settled.
    pub fn of(summary: &Summary, messages: Activity) -> Option<Settled> {
        let totals = &summary.totals;
        let (activity, count, total) = match messages {
            Activity::Published => (Activity::Confirmed, totals.confirmed, totals.published),
            Activity::Delivered => (Activity::Acked, totals.acked, totals.delivered),
            _ => return None,
        };
        (count > 0).then_some(Settled {
            activity,
            count,
            is_lower_bound: summary.partly_seen && count < total,
        })
    }
}

/// The state of a connection at the end of the capture.
#[derive(Clone, Copy)]
pub enum FinalState {
    ClosedCleanly,
    NotClosedCleanly,
    /// It had no clean close, but some protocol in the capture need not show one.
    Ended,
    StillOpen,
}

/// Returns the number of connections in each state in which there are any.
pub fn final_states(summary: &Summary) -> Vec<(FinalState, u64)> {
    let expects_goodbyes = summary
        .protocols
        .iter()
        .all(|protocol| protocol.goodbye == GoodbyeRule::Expected);
    let state_of_the_rest = if expects_goodbyes {
        FinalState::NotClosedCleanly
    } else {
        FinalState::Ended
    };
    let rest = summary
        .connections
        .saturating_sub(summary.closed_cleanly + summary.still_open);

    let mut states = vec![
        (FinalState::ClosedCleanly, summary.closed_cleanly),
        (state_of_the_rest, rest),
        (FinalState::StillOpen, summary.still_open),
    ];
    states.retain(|&(_, count)| count > 0);
    states
}

/// Returns the undecoded traffic that could be what the user is looking for, the likeliest first.
/// That is all of it if the capture has no broker traffic, and otherwise only what is unsupported.
pub fn undecoded_traffic(summary: &Summary) -> Vec<(Other, u64)> {
    let lists_all = !has_broker_traffic(summary);
    let mut traffic = Vec::new();
    for (&kind, &count) in &summary.capture.other {
        if lists_all || is_unsupported(kind) {
            traffic.push((kind, count));
        }
    }
    traffic.sort_by_key(|&(kind, count)| {
        let is_not_tcp = matches!(kind, Other::Packets(_));
        (Reverse(is_unsupported(kind)), is_not_tcp, Reverse(count))
    });
    traffic
}

/// Returns whether the capture has a link type or a protocol that we cannot decode.
pub fn has_unsupported_traffic(summary: &Summary) -> bool {
    summary.capture.other.keys().copied().any(is_unsupported)
}

fn is_unsupported(kind: Other) -> bool {
    matches!(kind, Other::LinkType(_) | Other::Connections(_))
}
