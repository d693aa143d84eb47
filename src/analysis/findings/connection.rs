//! Connections and channels that were refused, closed, dropped or held up.

use super::advice::explain;
use super::log::{Alarm, FindingLog, Tally, words};
use super::phrases::quote;
use super::thresholds::{MIDDLEBOX_IDLE, NOTABLE_PAUSE, SHORTEST_DROP, ZERO_WINDOW};
use crate::analysis::observation::{At, ConnectionEnd, Login, Period, Refusal};
use crate::limits;
use crate::model::*;

const LOGIN_ADVICE: &str = "Check the user name and the password or token, and that this user may log in from this host. The broker's log has the details.";

fn of_user(connection: &Connection) -> String {
    connection
        .user
        .get()
        .map(|user| format!(" of user \"{user}\""))
        .unwrap_or_default()
}

pub fn refused(log: &mut FindingLog, code: Code, refusal: &Refusal<'_>) -> Alarm {
    let Refusal {
        connection,
        from,
        stamp,
        command,
        reason,
        request,
        ..
    } = *refusal;
    let offer = match refusal.login {
        Login::Offered(stamp) => Some(stamp),
        _ => None,
    };
    let channel = command.channel.filter(|_| code == Code::ChannelError);
    let culprit = reason.culprit.or(request.map(|request| request.method));
    let earlier = match (code, reason.trouble) {
        (Code::ChannelError, Trouble::UnknownTag | Trouble::Precondition) => {
            log.first_of(&[Code::UnknownDeliveryTag], channel)
        }
        (_, Trouble::Protocol) => log.first_of(
            &[
                Code::Malformed,
                Code::InterleavedFrames,
                Code::FrameTooLarge,
            ],
            None,
        ),
        _ => None,
    };
    let wording = || {
        let closes = command
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::ChannelClosed(_) | Effect::Goodbye(_)));
        let because = culprit
            .map(|method| format!(" because of {method}"))
            .unwrap_or_default();
        let act = match (code, channel, culprit) {
            (Code::AuthFailed, ..) => format!("refused the login{}", of_user(connection)),
            (Code::ConnectionError, ..) if closes => format!("closed the connection{because}"),
            (Code::ConnectionError, ..) => "reported an error on the connection".into(),
            (_, Some(channel), _) if closes => format!("closed channel {channel}{because}"),
            (_, _, Some(method)) => format!("refused {method}"),
            _ => format!("reported an error in {}", command.method),
        };
        let said = quote(&reason);
        let (cause, advice) = match (code, earlier) {
            (Code::AuthFailed, _)
                if matches!(reason.trouble, Trouble::AccessRefused | Trouble::Other) =>
            {
                ("", LOGIN_ADVICE)
            }
            (_, Some(_)) => ("", "Mend the fault that led to it, and this goes too."),
            _ => explain(reason.trouble),
        };
        move |tally: &Tally| {
            let summary = format!("The {} {act}{}: {said}", from.noun(), tally.repeats());
            words(summary, cause, advice, Some(View::Timeline))
        }
    };
    // Texts that differ only in their numbers have one cause.
    let gist: Vec<u8> = reason
        .text
        .iter()
        .take(limits::NAME)
        .copied()
        .filter(|byte| !byte.is_ascii_digit())
        .collect();
    let finding = log.entry(
        code,
        (reason.code, reason.condition, gist),
        At::channel(from, channel, stamp),
        wording,
    );
    finding.once().after(earlier);
    match (request, offer) {
        (Some(request), _) => finding.proof(
            request.stamp,
            format_args!("the {} sends {}", (!from).noun(), request.method),
        ),
        (None, offer) => finding.proof(
            offer.filter(|_| code == Code::AuthFailed),
            "the client logs in",
        ),
    };
    finding.proof(
        stamp,
        format_args!("the {} sends {}", from.noun(), command.method),
    );
    (
        code,
        culprit.map_or_else(|| code.to_string(), |method| format!("caused by {method}")),
    )
}

fn tcp_close(ending: &Ending) -> String {
    format!(
        "the {} sends TCP {}",
        ending.by.noun(),
        if ending.end == End::Reset {
            "RST"
        } else {
            "FIN"
        }
    )
}

/// RabbitMQ refuses a login this way, unless the client has asked to be told.
pub fn dropped_at_login(
    log: &mut FindingLog,
    connection: &Connection,
    offer: Stamp,
    ending: &Ending,
) -> Code {
    let summary = format!(
        "The broker hung up {} after the login{}, without an answer.",
        ending.stamp.since(offer),
        of_user(connection)
    );
    let cause =
        "That is how a broker refuses a login when the client has not asked to be told why.";
    let wording =
        move |_: &Tally| words(summary.clone(), cause, LOGIN_ADVICE, Some(View::Timeline));
    let finding = log.entry(
        Code::AuthFailed,
        (),
        At::side(ending.by, ending.stamp),
        || wording,
    );
    finding
        .proof(offer, "the client logs in")
        .proof(ending.stamp, tcp_close(ending))
        .code
}

pub fn abrupt(log: &mut FindingLog, end: &ConnectionEnd<'_>, ending: &Ending) -> Code {
    let ConnectionEnd {
        connection,
        last_data,
        last_pause: pause_before,
        ..
    } = *end;
    let quiet = ending.stamp.since(last_data);
    let pause_before = pause_before.filter(|pause_before| {
        pause_before.broken_by != ending.by
            && pause_before.length > quiet
            && pause_before.length >= NOTABLE_PAUSE
    });
    let idle = pause_before.map_or(quiet, |pause_before| pause_before.length);
    let closer = ending.by.noun();
    let verb = if ending.end == End::Reset {
        "reset"
    } else {
        "closed"
    };
    let summary = match pause_before {
        Some(pause_before) => format!(
            "The {closer} {verb} the connection with no goodbye, when the {} sent data after {idle} of idleness.",
            pause_before.broken_by.noun()
        ),
        None => {
            format!(
                "The {closer} {verb} the connection with no goodbye, after it had been idle for {idle}."
            )
        }
    };
    let kept_busy = connection
        .heartbeat()
        .is_some_and(|timeout| timeout > Span::ZERO && timeout < idle);
    let client_heard = end.last_client_data;
    let client_silence = ending.stamp.since(client_heard);
    let may_be_heartbeats = ending.by == Side::Server
        && connection.heartbeat().is_none()
        && client_silence >= SHORTEST_DROP;
    let (cause, advice) = match ending.by {
        _ if idle >= MIDDLEBOX_IDLE && !kept_busy => (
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
    let earlier = log.first_of(
        &[
            Code::Malformed,
            Code::InterleavedFrames,
            Code::FrameTooLarge,
        ],
        None,
    );
    let wording = move |_: &Tally| words(summary.clone(), cause, advice, Some(View::Timeline));
    let finding = log.entry(
        Code::AbruptDisconnect,
        (),
        At::side(ending.by, ending.stamp),
        || wording,
    );
    match pause_before {
        Some(pause_before) => finding.proof(
            pause_before.broken_at,
            format_args!(
                "the {} sends data, which is not answered",
                pause_before.broken_by.noun()
            ),
        ),
        None => finding.proof(last_data, "the last data"),
    };
    if may_be_heartbeats {
        finding.proof(
            client_heard,
            format_args!("the client sends nothing for {client_silence} from here"),
        );
    }
    finding
        .after(earlier)
        .proof(ending.stamp, tcp_close(ending))
        .code
}

pub fn blocked(log: &mut FindingLog, reason: &str, period: Period) {
    let since = period.since;
    let wording = || {
        let reason = reason.to_owned();
        move |tally: &Tally| {
            let duration = if tally.longest == Span::ZERO {
                "and has not unblocked it".into()
            } else {
                tally.duration()
            };
            words(
                format!("The broker blocked this publisher {duration}: {reason}"),
                "A memory or disk alarm. Until it clears, the broker reads nothing from any connection that publishes.",
                "Drain long queues, free disk space or raise the limit. Consume on a connection of its own, so that acks still get through.",
                Some(View::Timeline),
            )
        }
    };
    let finding = log.entry(
        Code::ConnectionBlocked,
        reason,
        At::side(Side::Server, since),
        wording,
    );
    finding
        .once()
        .lasting(period.length(), period.ended)
        .proof(since, "the broker blocks the connection");
    finding.proof(period.end(), "the broker unblocks it");
}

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
            tally.duration(),
            (!side).noun()
        );
        words(summary, cause, advice, Some(View::Timeline))
    };
    let finding = log.entry(Code::ZeroWindow, side, At::side(side, since), || wording);
    finding
        .once()
        .lasting(period.length(), period.ended)
        .after((side == Side::Server).then_some(Code::ConnectionBlocked));
    finding
        .proof(since, "the window falls to zero")
        .proof(period.end(), "it opens again");
}
