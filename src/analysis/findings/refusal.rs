//! Findings about logins, requests, channels and connections that a side refused with an error.

use super::advice::{LOGIN_ADVICE, MEND_THE_CAUSE, explain};
use super::alarm::Alarm;
use super::log::FindingLog;
use super::phrases::{describe_reason, from_queue, of_user};
use super::wire::BROKEN_FRAMING;
use super::wording::{NO_CAUSE, Tally, Wording};
use crate::analysis::names::truncated;
use crate::analysis::observation::{At, Login, Refusal};
use crate::model::{Code, Effect, Situation, Trouble, View};

/// Fires for every refusal. The judge chooses `code`, which is `auth-failed`, `connection-error` or
/// `channel-error`.
pub fn refused(log: &mut FindingLog, code: Code, refusal: &Refusal<'_>) -> Alarm {
    let Refusal {
        from,
        stamp,
        command,
        reason,
        request,
        ..
    } = *refusal;
    let channel = command.channel.filter(|_| code == Code::ChannelError);
    let culprit = reason.culprit.or(request.map(|request| request.method));
    let earlier_finding = match (code, reason.trouble) {
        (Code::ChannelError, Trouble::UnknownTag | Trouble::Precondition) => {
            log.first_found(&[Code::UnknownDeliveryTag], channel)
        }
        (_, Trouble::Protocol) => log.first_found(BROKEN_FRAMING, None),
        _ => None,
    };

    let prepare_wording = || {
        let action = describe_action(code, refusal, culprit);
        let reason_text = describe_reason(&reason);
        let are_credentials_refused = code == Code::AuthFailed
            && matches!(reason.trouble, Trouble::AccessRefused | Trouble::Other);
        let (cause, advice) = if are_credentials_refused {
            (NO_CAUSE, LOGIN_ADVICE)
        } else if earlier_finding.is_some() {
            (NO_CAUSE, MEND_THE_CAUSE)
        } else {
            explain(reason.trouble)
        };
        let situation = (!are_credentials_refused && earlier_finding.is_none())
            .then_some(Situation::Refusal(reason.trouble));
        let cause = match (reason.trouble, refusal.oldest_delivery) {
            (Trouble::AckTimeout, Some(oldest)) => format!(
                "{cause} The oldest in the capture is tag {}{}, delivered {} earlier.",
                oldest.tag,
                from_queue(oldest.queue()),
                stamp.since(oldest.sent)
            ),
            (Trouble::AckTimeout, None) if refusal.connection.opening.mid_stream => {
                format!("{cause} It was delivered before the capture began.")
            }
            _ => cause.into(),
        };
        move |tally: &Tally| {
            let times = tally.times_if_repeated();
            let summary = format!("The {} {action}{times}: {reason_text}", from.noun());
            Wording::new(summary, cause.clone(), advice, Some(View::Timeline)).about(situation)
        }
    };
    // Texts that differ only in their numbers make one finding.
    let mut text_without_digits = truncated(reason.text).to_vec();
    text_without_digits.retain(|byte| !byte.is_ascii_digit());
    let key = (reason.code, reason.condition, text_without_digits);
    let at = At::channel(from, channel, stamp);
    let finding = log.find_or_open(code, key, at, prepare_wording);
    finding.count_one().follows_from(earlier_finding);
    if reason.trouble == Trouble::Silence && refusal.connection.opening.protocol.has_pings() {
        finding.follows_from(Some(Code::HeartbeatMissed));
    }

    if let Some(oldest) = refusal
        .oldest_delivery
        .filter(|_| reason.trouble == Trouble::AckTimeout)
    {
        finding.add_evidence(
            oldest.sent,
            format_args!("tag {} is delivered, and never acked", oldest.tag),
        );
    }
    if let Some(request) = request {
        finding.add_evidence(
            request.stamp,
            format_args!("the {} sends {}", (!from).noun(), request.method),
        );
    } else if let Login::Offered(offer) = refusal.login
        && code == Code::AuthFailed
    {
        finding.add_evidence(offer, "the client logs in");
    }
    finding.add_evidence(
        stamp,
        format_args!("the {} sends {}", from.noun(), command.method),
    );

    match culprit {
        Some(method) => Alarm::new(code, format!("caused by {method}")),
        None => Alarm::new(code, code.to_string()),
    }
}

/// Returns what the refusing side did, as in "closed channel 1 because of basic.ack". `culprit` is
/// the method that it refused.
fn describe_action(code: Code, refusal: &Refusal<'_>, culprit: Option<&str>) -> String {
    let command = refusal.command;
    let closes = command
        .effects
        .iter()
        .any(|effect| matches!(effect, Effect::ChannelClosed(_) | Effect::Goodbye(_)));
    let because = culprit
        .map(|method| format!(" because of {method}"))
        .unwrap_or_default();
    match (code, command.channel, culprit) {
        (Code::AuthFailed, ..) => format!("refused the login{}", of_user(refusal.connection)),
        (Code::ConnectionError, ..) if closes => format!("closed the connection{because}"),
        (Code::ConnectionError, ..) => "reported an error on the connection".into(),
        (_, Some(channel), _) if closes => format!("closed channel {channel}{because}"),
        (_, _, Some(method)) => format!("refused {method}"),
        _ => format!("reported an error in {}", command.method),
    }
}
