//! The finding about RPC calls that get no reply.

use super::log::FindingLog;
use super::phrases::{counted, destination, quoted};
use super::thresholds::UNANSWERED_AFTER;
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Ended, UnansweredCall};
use crate::model::{Code, View};

/// Fires `rpc-unanswered` when a call has had no reply for [`UNANSWERED_AFTER`].
pub fn unanswered(log: &mut FindingLog, call: UnansweredCall<'_>) {
    if call.waited < UNANSWERED_AFTER {
        return;
    }
    let id = call
        .correlation_id
        .map(|id| format!(" {}", quoted(id)))
        .unwrap_or_default();
    let prepare_wording = || {
        let target = destination(call.route);
        let address = quoted(call.reply_to);
        let id = id.clone();
        move |tally: &Tally| {
            let calls = if tally.count == 1 {
                format!("Call{id}")
            } else {
                counted(tally.count, "call", "calls")
            };
            Wording::new(
                format!(
                    "{calls} to {target} got no reply in {}, although other replies to {address} were seen.",
                    tally.longest
                ),
                "The server failed on it or is still working on it, or it replied with another correlation id.",
                "Have the server reply on every path, errors included, and give the caller a timeout.",
                Some(View::Journeys),
            )
        }
    };
    let finding = log.find_or_open(
        Code::RpcUnanswered,
        (call.connection.number, call.route.key),
        At::channel(call.from, call.channel, call.stamp),
        prepare_wording,
    );
    finding
        .connection
        .get_or_insert_with(|| call.connection.clone());
    finding
        .count_one()
        .record_duration(call.waited, Ended::No)
        .add_evidence(call.stamp, format_args!("call{id} is made"));
}
