//! Connections and channels that were refused, closed, dropped or held up.

use super::advice::explain;
use super::{Alarm, At, Casebook, Over, Tally, quote, words};
use crate::analysis::liveness::Liveness;
use crate::limits;
use crate::model::*;

const ZERO_WINDOW: Span = Span::seconds(1);
/// The shortest idle timeout that load balancers and NAT gateways commonly have.
const MIDDLEBOX_IDLE: Span = Span::seconds(30);

/// A broker drops a silent client after two heartbeat timeouts, each of a second at the least.
const SHORTEST_DROP: Span = Span::seconds(2);

pub struct Refusal<'a> {
    pub code: Code,
    pub from: Side,
    pub stamp: Stamp,
    pub command: &'a Command<'a>,
    pub reason: Reason<'a>,
    /// The command that was refused.
    pub request: Option<Request>,
    /// The login that was waiting for an answer.
    pub offer: Option<Stamp>,
}

const LOGIN_ADVICE: &str = "Check the user name and the password or token, and that this user may log in from this host. The broker's log has the details.";

fn of_user(connection: &Connection) -> String {
    connection.user.as_ref().map(|user| format!(" of user \"{user}\"")).unwrap_or_default()
}

pub fn refused(cases: &mut Casebook, refusal: &Refusal<'_>, connection: &Connection) -> Alarm {
    let Refusal { code, from, stamp, command, reason, request, offer } = *refusal;
    let channel = command.channel.filter(|_| code == Code::ChannelError);
    let culprit = reason.culprit.or(request.map(|request| request.method));
    let earlier = match (code, reason.trouble) {
        (Code::ChannelError, Trouble::UnknownTag | Trouble::Precondition) => {
            cases.first_of(&[Code::UnknownDeliveryTag], channel)
        }
        (_, Trouble::Protocol) => {
            cases.first_of(&[Code::Malformed, Code::InterleavedFrames, Code::FrameTooLarge], None)
        }
        _ => None,
    };
    let wording = || {
        let closes = command
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::ChannelClosed(_) | Effect::Goodbye(_)));
        let because = culprit.map(|method| format!(" because of {method}")).unwrap_or_default();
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
            (Code::AuthFailed, _) if matches!(reason.trouble, Trouble::AccessRefused | Trouble::Other) => {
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
    let gist: Vec<u8> =
        reason.text.iter().take(limits::NAME).copied().filter(|byte| !byte.is_ascii_digit()).collect();
    let case =
        cases.case(code, (reason.code, reason.condition, gist), At::channel(from, channel, stamp), wording);
    case.once().after(earlier);
    match (request, offer) {
        (Some(request), _) => {
            case.proof(request.stamp, format_args!("the {} sends {}", (!from).noun(), request.method))
        }
        (None, offer) => case.proof(offer.filter(|_| code == Code::AuthFailed), "the client logs in"),
    };
    case.proof(stamp, format_args!("the {} sends {}", from.noun(), command.method));
    (code, culprit.map_or_else(|| code.to_string(), |method| format!("caused by {method}")))
}

fn tcp_close(ending: &Ending) -> String {
    format!("the {} sends TCP {}", ending.by.noun(), if ending.end == End::Reset { "RST" } else { "FIN" })
}

/// RabbitMQ refuses a login this way, unless the client has asked to be told.
pub fn dropped_at_login(
    cases: &mut Casebook,
    connection: &Connection,
    offer: Stamp,
    ending: &Ending,
) -> Code {
    let summary = format!(
        "The broker hung up {} after the login{}, without an answer.",
        ending.stamp.since(offer),
        of_user(connection)
    );
    let cause = "That is how a broker refuses a login when the client has not asked to be told why.";
    let wording = move |_: &Tally| words(summary.clone(), cause, LOGIN_ADVICE, Some(View::Timeline));
    let case = cases.case(Code::AuthFailed, (), At::side(ending.by, ending.stamp), || wording);
    case.proof(offer, "the client logs in").proof(ending.stamp, tcp_close(ending)).code
}

pub fn abrupt(cases: &mut Casebook, connection: &Connection, ending: &Ending, liveness: &Liveness) -> Code {
    let (last_data, lull) = (liveness.last_data(), liveness.lull);
    let quiet = ending.stamp.since(last_data);
    let lull = lull
        .filter(|lull| lull.broken_by != ending.by && lull.length > quiet && lull.length >= Span::seconds(1));
    let idle = lull.map_or(quiet, |lull| lull.length);
    let closer = ending.by.noun();
    let verb = if ending.end == End::Reset { "reset" } else { "closed" };
    let summary = match lull {
        Some(lull) => format!(
            "The {closer} {verb} the connection with no goodbye, when the {} sent data after {idle} of idleness.",
            lull.broken_by.noun()
        ),
        None => {
            format!("The {closer} {verb} the connection with no goodbye, after it had been idle for {idle}.")
        }
    };
    let kept_busy = connection.heartbeat().is_some_and(|timeout| timeout > Span::ZERO && timeout < idle);
    let (cause, advice) = match ending.by {
        _ if idle >= MIDDLEBOX_IDLE && !kept_busy => (
            "A load balancer, NAT or firewall probably dropped the idle connection, and spoke in that side's name.",
            "Set a heartbeat timeout below the idle timeout of whatever lies in between.",
        ),
        Side::Server
            if connection.heartbeat().is_none()
                && liveness.silent_for(Side::Client, ending.stamp) >= SHORTEST_DROP =>
        {
            (
                "The client had fallen silent, so the broker may have dropped it for missed heartbeats: the timeout was not captured. Or the broker crashed, or something in between cut the connection.",
                "Check the broker's log for that moment. Give the timeout with --heartbeat to have the silence judged.",
            )
        }
        Side::Client => (
            "The client was killed, crashed or exited without closing, or something in between cut the connection.",
            "Check the client's log and exit status (an out-of-memory kill, a deployment), and close the connection on shutdown.",
        ),
        Side::Server => (
            "The broker was killed or crashed, or something in between cut the connection.",
            "Check the broker's log for that moment, and any proxy or load balancer in front of it.",
        ),
    };
    let earlier = cases.first_of(&[Code::Malformed, Code::InterleavedFrames, Code::FrameTooLarge], None);
    let wording = move |_: &Tally| words(summary.clone(), cause, advice, Some(View::Timeline));
    let case = cases.case(Code::AbruptDisconnect, (), At::side(ending.by, ending.stamp), || wording);
    match lull {
        Some(lull) => case.proof(
            lull.broken_at,
            format_args!("the {} sends data, which is not answered", lull.broken_by.noun()),
        ),
        None => case.proof(last_data, "the last data"),
    };
    case.after(earlier).proof(ending.stamp, tcp_close(ending)).code
}

pub fn blocked(cases: &mut Casebook, reason: &str, since: Stamp, until: Stamp, over: Over) {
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
    let case = cases.case(Code::ConnectionBlocked, reason, At::side(Side::Server, since), wording);
    case.once().lasting(until.since(since), over).proof(since, "the broker blocks the connection");
    case.proof((over == Over::Yes).then_some(until), "the broker unblocks it");
}

pub fn zero_window(cases: &mut Casebook, side: Side, since: Stamp, until: Stamp, over: Over) {
    if until.since(since) < ZERO_WINDOW {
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
    let case = cases.case(Code::ZeroWindow, side, At::side(side, since), || wording);
    case.once()
        .lasting(until.since(since), over)
        .after((side == Side::Server).then_some(Code::ConnectionBlocked));
    case.proof(since, "the window falls to zero")
        .proof((over == Over::Yes).then_some(until), "it opens again");
}
