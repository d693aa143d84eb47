//! Findings about connections that were dropped without a goodbye, or were held up.

use super::advice::LOGIN_ADVICE;
use super::log::FindingLog;
use super::phrases::of_user;
use super::thresholds::{MIDDLEBOX_IDLE, NOTABLE_PAUSE, SHORTEST_DROP, ZERO_WINDOW};
use super::wire::BROKEN_FRAMING;
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, ConnectionEnd, Pause, Period};
use crate::model::{Code, Connection, End, Ending, Side, Span, Stamp, View};

/// Returns words such as "the broker sends TCP RST".
fn describe_tcp_close(ending: &Ending) -> String {
    let flag = if ending.end == End::Reset {
        "RST"
    } else {
        "FIN"
    };
    format!("the {} sends TCP {flag}", ending.by.noun())
}

/// Fires `auth-failed` when the broker closes TCP in answer to the login in packet `offer`.
/// RabbitMQ refuses a login this way, unless the client has asked to be told why.
pub fn dropped_at_login(
    log: &mut FindingLog,
    connection: &Connection,
    offer: Stamp,
    ending: &Ending,
) {
    let summary = format!(
        "The broker hung up {} after the login{}, without an answer.",
        ending.stamp.since(offer),
        of_user(connection)
    );
    let cause =
        "That is how a broker refuses a login when the client has not asked to be told why.";
    let wording =
        move |_: &Tally| Wording::new(summary.clone(), cause, LOGIN_ADVICE, Some(View::Timeline));
    let at = At::side(ending.by, ending.stamp);
    log.find_or_open(Code::AuthFailed, (), at, || wording)
        .add_evidence(offer, "the client logs in")
        .add_evidence(ending.stamp, describe_tcp_close(ending));
}

/// Fires `abrupt-disconnect`. The judge calls this when a FIN or RST comes without a goodbye, and
/// no other finding explains that.
pub fn abrupt_disconnect(log: &mut FindingLog, end: &ConnectionEnd<'_>, ending: &Ending) {
    // A middlebox that has forgotten an idle connection answers the next data with a close. The
    // idle time that matters is then the pause before that data, and not the moment after it.
    let since_last_data = ending.stamp.since(end.last_data);
    let pause = end.last_pause.filter(|pause| {
        pause.broken_by != ending.by
            && pause.length > since_last_data
            && pause.length >= NOTABLE_PAUSE
    });
    let idle = pause.map_or(since_last_data, |pause| pause.length);
    let summary = summarize_disconnect(ending, pause, idle);

    let timeout = end.connection.heartbeat();
    // With a shorter heartbeat timeout, a healthy connection would never have been idle so long.
    let had_shorter_timeout = timeout.is_some_and(|timeout| timeout > Span::ZERO && timeout < idle);
    let client_silence = ending.stamp.since(end.last_client_data);
    let may_be_heartbeats =
        ending.by == Side::Server && timeout.is_none() && client_silence >= SHORTEST_DROP;
    let (cause, advice) = match ending.by {
        _ if idle >= MIDDLEBOX_IDLE && !had_shorter_timeout => (
            "A load balancer, NAT or firewall probably dropped the idle connection, and spoke in that side's name.",
            "Set a heartbeat timeout below the idle timeout of whatever lies in between.",
        ),
        _ if may_be_heartbeats => (
            "The client had fallen silent, so the broker may have dropped it for missed heartbeats: the timeout was not captured. Or the broker crashed, or something in between cut the connection.",
            "Check the broker's log for that moment. Give the timeout with --heartbeat to have the silence judged.",
        ),
        Side::Client => (
            "The client was killed, crashed or exited without closing, or something in between cut the connection.",
            "Check the client's log and exit status (an out-of-memory kill, a deployment), and close the connection on shutdown.",
        ),
        Side::Server => (
            "The broker was killed or crashed, or something in between cut the connection.",
            "Check the broker's log for that moment, and any proxy or load balancer in front of it.",
        ),
    };
    let earlier_finding = log.first_found(BROKEN_FRAMING, None);
    let wording =
        move |_: &Tally| Wording::new(summary.clone(), cause, advice, Some(View::Timeline));
    let at = At::side(ending.by, ending.stamp);
    let finding = log.find_or_open(Code::AbruptDisconnect, (), at, || wording);
    finding.follows_from(earlier_finding);

    if let Some(pause) = pause {
        let sender = pause.broken_by.noun();
        finding.add_evidence(
            pause.broken_at,
            format_args!("the {sender} sends data, which is not answered"),
        );
    } else {
        finding.add_evidence(end.last_data, "the last data");
    }
    if may_be_heartbeats {
        finding.add_evidence(
            end.last_client_data,
            format_args!("the client sends nothing for {client_silence} from here"),
        );
    }
    finding.add_evidence(ending.stamp, describe_tcp_close(ending));
}

/// Returns the summary of an abrupt disconnect. `pause` is given if the close has answered the
/// first data after the idle time.
fn summarize_disconnect(ending: &Ending, pause: Option<Pause>, idle: Span) -> String {
    let closer = ending.by.noun();
    let verb = if ending.end == End::Reset {
        "reset"
    } else {
        "closed"
    };
    match pause {
        Some(pause) => format!(
            "The {closer} {verb} the connection with no goodbye, when the {} sent data after {idle} of idleness.",
            pause.broken_by.noun()
        ),
        None => format!(
            "The {closer} {verb} the connection with no goodbye, after it had been idle for {idle}."
        ),
    }
}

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
        .add_evidence(since, "the broker blocks the connection");
    finding.add_evidence(period.end(), "the broker unblocks it");
}

/// Fires `zero-window` when a side's TCP receive window has been zero for [`ZERO_WINDOW`].
pub fn zero_window(log: &mut FindingLog, side: Side, period: Period) {
    let since = period.since;
    if period.length() < ZERO_WINDOW {
        return;
    }
    let (cause, advice) = match side {
        Side::Server => (
            "The broker stopped reading: a resource alarm, or flow control because queues cannot keep up.",
            "Check the broker's alarms and the load on the queues that this client publishes to.",
        ),
        Side::Client => (
            "The client stopped reading its socket, usually because a handler blocks its I/O thread.",
            "Set a prefetch limit, and move long work off the connection's I/O thread.",
        ),
    };
    let wording = move |tally: &Tally| {
        let summary = format!(
            "The {}'s TCP receive window was zero {}, so the {} could send nothing.",
            side.noun(),
            tally.for_how_long(),
            (!side).noun()
        );
        Wording::new(summary, cause, advice, Some(View::Timeline))
    };
    let finding = log.find_or_open(Code::ZeroWindow, side, At::side(side, since), || wording);
    finding
        .count_one()
        .record_duration(period.length(), period.ended)
        .follows_from((side == Side::Server).then_some(Code::ConnectionBlocked));
    finding
        .add_evidence(since, "the window falls to zero")
        .add_evidence(period.end(), "it opens again");
}
