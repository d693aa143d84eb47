//! The summary view: the verdict on a capture, its totals, and the traffic that was not decoded.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::ChannelLabel;
use super::tally::Activity;
use super::workload::Places;
use crate::model::{
    Code, GoodbyeRule, Origin, Other, Outcome, Protocol, Record, Settlement, Severity, Sink,
    Summary, Totals,
};

/// The summary view.
#[derive(Default)]
pub struct Overview {
    /// It is `None` until the capture has ended.
    pub summary: Option<Summary>,
    pub trouble: Trouble,
    pub rejections: Rejections,
}

/// The code of each error and warning, with the code that it follows from.
#[derive(Default)]
pub struct Trouble(BTreeSet<(Code, Option<Code>)>);

/// Where deliveries were rejected without requeue.
#[derive(Default)]
pub struct Rejections {
    pub queues: Places,
    /// The connection that rejected the first. It stands in for queues that are unknown.
    pub first_consumer: Option<ChannelLabel>,
    pub has_other_consumers: bool,
}

impl Sink for Overview {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Finding(_, finding)
                if finding.code.severity() > Severity::Info && !finding.ongoing =>
            {
                self.trouble.0.insert((finding.code, finding.caused_by));
            }
            Record::Settlement(origin, settlement) => self.rejections.add(origin, settlement),
            Record::Summary(summary) => self.summary = Some(Summary::clone(summary)),
            _ => {}
        }
    }
}

impl Trouble {
    /// Returns the codes of the root causes, and those that only ever follow from another.
    pub fn causes_and_consequences(&self) -> (Vec<Code>, Vec<Code>) {
        let codes: BTreeSet<_> = self.0.iter().map(|&(code, _)| code).collect();
        let is_root = |code: &Code| {
            let mut causes = self.0.iter().filter(|(other, _)| other == code);
            causes.any(|(_, cause)| {
                cause.is_none_or(|cause| cause == *code || !codes.contains(&cause))
            })
        };
        match codes.iter().copied().partition::<Vec<_>, _>(is_root) {
            // Codes can follow from each other in a loop.
            (roots, rest) if roots.is_empty() => (rest, roots),
            parts => parts,
        }
    }
}

impl Rejections {
    /// Counts a settlement if it rejects a delivery without requeue, and ignores any other.
    pub fn add(&mut self, origin: &Origin<'_>, settlement: &Settlement<'_>) {
        let is_rejection = matches!(settlement.outcome, Outcome::Nack | Outcome::Reject);
        if !is_rejection || settlement.requeue == Some(true) {
            return;
        }
        self.queues.add(settlement.queue.unwrap_or_default(), 1);
        let first = self
            .first_consumer
            .get_or_insert_with(|| ChannelLabel::new(origin.connection, None));
        self.has_other_consumers |= first.connection != origin.connection.number;
    }
}

/// Advice on how to judge something that this capture could not show, with commands to run.
pub struct NextStep<'a> {
    pub advice: &'a str,
    pub commands: Vec<&'a str>,
}

/// Returns the advice on all that was not judged, with no sentence and no command given twice.
pub fn next_steps(summary: &Summary) -> Vec<NextStep<'_>> {
    let mut steps: Vec<NextStep<'_>> = Vec::new();
    for unjudged in &summary.unjudged {
        if steps.iter().all(|step| step.advice != unjudged.advice) {
            steps.push(NextStep {
                advice: &unjudged.advice,
                commands: Vec::new(),
            });
        }
        for command in &unjudged.commands {
            let is_new = steps
                .iter()
                .all(|step| !step.commands.contains(&command.as_str()));
            if is_new
                && let Some(step) = steps.iter_mut().find(|step| step.advice == unjudged.advice)
            {
                step.commands.push(command);
            }
        }
    }
    steps
}

#[derive(Clone, Copy)]
pub enum Verdict {
    /// There is broker traffic, all of it could be judged, and there is no error or warning.
    Healthy,
    /// There is no error or warning, but the capture could hide one.
    Inconclusive,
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
        } else if !has_broker_traffic(summary) {
            Verdict::NoBrokerTraffic
        } else if summary.unjudged.is_empty() {
            Verdict::Healthy
        } else {
            Verdict::Inconclusive
        }
    }
}

/// Returns whether the capture holds any connection to a broker or any message. An error without
/// either is about attempts to reach a broker, and those count too.
pub fn has_broker_traffic(summary: &Summary) -> bool {
    summary.errors > 0 || summary.connections > 0 || summary.totals.messages() > 0
}

/// Returns whether some connection was encrypted or compressed, so that its messages could not be
/// counted.
pub fn has_encrypted_traffic(summary: &Summary) -> bool {
    summary
        .protocols
        .iter()
        .any(|it| [Protocol::ENCRYPTED, Protocol::WEBSOCKET].contains(it))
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
