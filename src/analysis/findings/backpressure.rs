//! Findings about connections on which one side has stopped reading: the broker has blocked a
//! publisher, or a TCP receive window is zero.

use super::log::FindingLog;
use super::thresholds::LONG_ZERO_WINDOW;
use super::wording::{Tally, Vantage, Wording};
use crate::analysis::observation::{At, Period};
use crate::model::{Code, Side, Situation, Span, View};

/// Fires `connection-blocked` when the broker has blocked a publisher, however briefly.
pub fn blocked(log: &mut FindingLog, reason: &str, period: Period) {
    let since = period.since;
    let prepare_wording = || {
        let reason = reason.to_owned();
        move |tally: &Tally| {
            let duration = if tally.is_unfinished && tally.longest == Span::ZERO {
                "and has not unblocked it".into()
            } else {
                tally.for_how_long()
            };
            Wording::new(
                format!("The broker blocked this publisher {duration}: {reason}"),
                "A memory or disk alarm. Until it clears, the broker reads nothing from any connection that publishes.",
                "Drain long queues, free disk space or raise the limit. Consume on a connection of its own, so that acks still get through.",
                Some(View::Timeline),
            )
        }
    };
    let finding = log.find_or_open(
        Code::ConnectionBlocked,
        reason,
        At::side(Side::Server, since),
        prepare_wording,
    );
    finding
        .count_one()
        .record_duration(period.length(), period.ended)
        .add_evidence(since, "the connection is blocked from here");
    finding.add_evidence(period.end(), "the broker unblocks it");
}

/// Fires `zero-window` when a side's TCP receive window has been zero for [`LONG_ZERO_WINDOW`].
pub fn zero_window(log: &mut FindingLog, side: Side, period: Period, vantage: Vantage) {
    let since = period.since;
    if period.length() < LONG_ZERO_WINDOW {
        return;
    }
    let (situation, cause, advice) = match side {
        Side::Server => (
            Situation::BrokerNotReading,
            "The broker stopped reading: a resource alarm, or flow control because queues cannot keep up.",
            "Check the broker's alarms and the load on the queues that this client publishes to.",
        ),
        Side::Client => (
            Situation::ClientNotReading,
            "The client stopped reading its socket, usually because a handler blocks its I/O thread.",
            "Set a prefetch limit, and move long work off the connection's I/O thread.",
        ),
    };
    let wording = move |tally: &Tally| {
        if vantage == Vantage::Relay {
            let summary = format!(
                "The {} took no bytes from the relay {}, so the {} could send nothing.",
                side.noun(),
                tally.for_how_long(),
                (!side).noun()
            );
            let cause =
                format!("{cause} Or the path to it was lost, which looks the same to the relay.");
            return Wording::new(summary, cause, advice, Some(View::Heartbeats));
        }
        let summary = format!(
            "The {}'s TCP receive window was zero {}, so the {} could send nothing.",
            side.noun(),
            tally.for_how_long(),
            (!side).noun()
        );
        Wording::new(summary, cause, advice, Some(View::Heartbeats)).about(situation)
    };
    let finding = log.find_or_open(Code::ZeroWindow, side, At::side(side, since), || wording);
    finding
        .count_one()
        .record_duration(period.length(), period.ended)
        .follows_from((side == Side::Server).then_some(Code::ConnectionBlocked));
    finding
        .add_evidence(since, format_args!("the {} takes no more", side.noun()))
        .add_evidence(period.end(), "it has room again");
}
