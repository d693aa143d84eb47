//! Findings about a side that waits for the other: for a reply, a confirm or credit.

use super::backpressure::blocked;
use super::log::FindingLog;
use super::phrases::{on_channel, quoted};
use super::thresholds::{OVERDUE, SLOW_RESPONSE};
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Awaiting, Ended, Meanwhile, Period, Waited};
use crate::model::{Code, Hold, Request, Side, Situation, View};

/// Fires `request-unanswered` or `slow-reply` when the client has waited for [`SLOW_RESPONSE`].
pub fn waited(log: &mut FindingLog, waited: Waited) {
    let Waited {
        awaiting,
        channel,
        period,
        meanwhile,
    } = waited;
    // A confirm that has come this late is left to the finding `unconfirmed`.
    let is_overdue_confirm =
        awaiting == Awaiting::Confirm && period.ended == Ended::Yes && period.length() >= OVERDUE;
    if period.length() < SLOW_RESPONSE || is_overdue_confirm {
        return;
    }
    let request = match awaiting {
        Awaiting::Greeting => "the greeting".into(),
        Awaiting::Reply(method) => format!("{method}{}", on_channel(channel)),
        Awaiting::Confirm => format!("a publish{}", on_channel(channel)),
    };
    let verb = if awaiting == Awaiting::Confirm {
        "confirm"
    } else {
        "answer"
    };
    let (cause, advice) = explain_wait(meanwhile, awaiting);
    let is_busy = matches!(meanwhile, Meanwhile::Active) && awaiting != Awaiting::Greeting;
    let situation = is_busy.then_some(Situation::BrokerBusy);
    let code = match period.ended {
        Ended::Yes => Code::SlowReply,
        Ended::No => Code::RequestUnanswered,
    };

    let prepare_wording = || {
        let request = request.clone();
        move |tally: &Tally| {
            let (longest, times) = (tally.longest, tally.times_if_repeated());
            let up_to = tally.up_to();
            let summary = match code {
                Code::SlowReply => {
                    format!("The broker took {up_to}{longest} to {verb} {request}{times}.")
                }
                _ => {
                    format!("The broker had not {verb}ed {request} after {up_to}{longest}{times}.")
                }
            };
            Wording::new(summary, cause.clone(), advice, Some(View::Timeline)).about(situation)
        }
    };
    let at = At::channel(Side::Server, channel, period.since);
    let finding = log.find_or_open(code, awaiting, at, prepare_wording);
    finding
        .count_one()
        .record_duration(period.length(), period.ended);
    if finding.tally.count == 1 {
        finding
            .add_evidence(period.since, format_args!("the client sends {request}"))
            .add_evidence(period.end(), format_args!("the broker {verb}s it"));
    }
}

/// Fires `request-unanswered` when the client has left the last step of a delivery open for
/// [`SLOW_RESPONSE`].
pub fn delivery_unfinished(log: &mut FindingLog, request: Request, period: Period) {
    if period.length() < SLOW_RESPONSE {
        return;
    }
    let method = request.method;
    let wording = move |tally: &Tally| {
        let up_to = tally.up_to();
        Wording::new(
            format!(
                "The client had not answered the {method} of {} after {up_to}{}.",
                tally.counted("delivery", "deliveries"),
                tally.longest
            ),
            "Many libraries run the handler at that step, so it is probably slow or stuck. Until the answer comes, the delivery keeps its place in the client's window.",
            "Take a thread dump of the client, and look at what its handler waits for.",
            Some(View::Timeline),
        )
    };
    let at = At::side(Side::Client, period.since);
    let finding = log.find_or_open(Code::RequestUnanswered, Side::Client, at, || wording);
    finding
        .count_one()
        .record_duration(period.length(), period.ended)
        .add_evidence(period.since, format_args!("the broker sends {method}"));
}

/// Returns the cause of a wait and the advice. The broker's other traffic tells a broker that is
/// frozen from one queue that is slow.
fn explain_wait(meanwhile: Meanwhile, awaiting: Awaiting) -> (String, &'static str) {
    match meanwhile {
        Meanwhile::Silent {
            length,
            connections: connections @ 2..,
        } => (
            format!("The broker sent nothing on any of {connections} connections for {length}, so it was probably frozen as a whole."),
            "Check the broker's host for that moment: a paused VM or container, swapping, or a disk that hangs.",
        ),
        Meanwhile::Silent { length, .. } => (
            format!("The broker sent nothing at all for {length}. Either it was frozen as a whole, or this request alone waited for a disk or for another node."),
            "Check the broker's log and host for that moment. A capture of several of its connections tells which.",
        ),
        Meanwhile::Active if awaiting == Awaiting::Greeting => (
            "The broker served other connections meanwhile, so it is slow to take on new ones.".into(),
            "Check the broker for a storm of connections, for slow reverse DNS lookups, and for a proxy that queues connections.",
        ),
        Meanwhile::Active => (
            "The broker went on sending meanwhile, so it is not frozen. It waited for something behind this request: a queue without a leader, a disk, another node, or an alarm that keeps it from reading this connection.".into(),
            "Check the broker's alarms, the state of its cluster, and the queue that the request names.",
        ),
    }
}

/// Fires `no-credit` for a link, or `connection-blocked` for a session, when the broker's flow
/// control has allowed no publish for [`SLOW_RESPONSE`].
pub fn held(log: &mut FindingLog, hold: Hold<'_>, channel: Option<u16>, period: Period) {
    if period.length() < SLOW_RESPONSE {
        return;
    }
    let Hold::Link { address, .. } = hold else {
        let reason = format!("its flow control allows no message{}", on_channel(channel));
        blocked(log, &reason, period);
        return;
    };
    let prepare_wording = || {
        let target = address
            .map(|address| format!(" to {}", quoted(address)))
            .unwrap_or_default();
        move |tally: &Tally| {
            Wording::new(
                format!(
                    "The broker gave the sender{target} no credit {}, so it could send nothing.",
                    tally.for_how_long()
                ),
                "The broker holds the sender back: the destination is full or over its quota, or a router has no receiver for the address.",
                "Check the destination's size limit and its consumers, and that the address exists.",
                Some(View::Timeline),
            )
        }
    };
    log.find_or_open(
        Code::NoCredit,
        address,
        At::channel(Side::Server, channel, period.since),
        prepare_wording,
    )
    .count_one()
    .record_duration(period.length(), period.ended)
    .add_evidence(period.since, "the link has no credit from here")
    .add_evidence(period.end(), "the wait ends");
}
