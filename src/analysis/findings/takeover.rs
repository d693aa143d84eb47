//! The finding about a connection that the broker ends because another has claimed its session.

use super::alarm::Alarm;
use super::log::FindingLog;
use super::phrases::describe_tcp_close;
use super::thresholds::TAKEOVERS_AS_CONTEST;
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Proof, Takeover};
use crate::model::{Code, Side, View};

/// Fires `session-taken-over`.
pub fn taken_over(log: &mut FindingLog, takeover: &Takeover<'_>) -> Alarm {
    let Takeover { stamp, rival, .. } = *takeover;
    let summary = summarize(takeover);
    let (cause, advice) = explain(takeover);
    let wording = move |_: &Tally| {
        Wording::new(
            summary.clone(),
            cause.clone(),
            advice,
            Some(View::Connections),
        )
    };
    let at = At::side(Side::Server, stamp);
    let finding = log.find_or_open(Code::SessionTakenOver, (), at, || wording);
    if let Some(rival) = rival {
        finding.add_evidence(
            rival.claimed,
            format_args!("connection {} logs in with the same id", rival.number),
        );
    }
    match (takeover.proof, &takeover.connection.ending) {
        (Proof::Timing, Some(ending)) => finding.add_evidence(stamp, describe_tcp_close(ending)),
        _ => finding.add_evidence(stamp, "the broker says that the session is taken over"),
    };
    Alarm::new(Code::SessionTakenOver, "another connection has its id")
}

fn summarize(takeover: &Takeover<'_>) -> String {
    let id = match takeover.connection.name() {
        Some(id) => format!("its client id \"{id}\""),
        None => "its client id".into(),
    };
    let Some(rival) = takeover.rival else {
        return format!(
            "The broker closed the connection because another had logged in with {id}. The capture does not show which."
        );
    };
    let other = format!("connection {} from {}", rival.number, rival.client.ip());
    match takeover.proof {
        Proof::Stated => {
            format!("The broker closed the connection because {other} had logged in with {id}.")
        }
        Proof::Timing => format!(
            "The broker hung up {} after {other} had logged in with {id}. It gave no reason, so the takeover is inferred.",
            takeover.stamp.since(rival.claimed)
        ),
    }
}

/// Returns the likely cause and the advice. Two programs that share an id take it from each other
/// again and again. A program that has only reconnected does so once.
fn explain(takeover: &Takeover<'_>) -> (String, &'static str) {
    const OWN_ID: &str =
        "Give each instance a client id of its own, for instance with its host's name in it.";
    if takeover.takeovers >= TAKEOVERS_AS_CONTEST {
        let cause = "The id has changed hands several times, so two clients probably share it. Each reconnects, and throws the other out.";
        return (cause.into(), OWN_ID);
    }
    let own_host = takeover.connection.opening.client.ip();
    match takeover.rival {
        Some(rival) if rival.client.ip() == own_host => (
            format!(
                "Either two programs at that address share the id, or the client connected again while this connection was still open. It had last sent on it {} earlier.",
                takeover.stamp.since(takeover.client_last_sent)
            ),
            "Give each instance a client id of its own. If there is only one, its log says why it gave this connection up.",
        ),
        _ => (
            "A broker allows one connection for each client id. Either two clients share the id, or the client has reconnected from elsewhere.".into(),
            OWN_ID,
        ),
    }
}
