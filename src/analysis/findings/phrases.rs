//! Pieces of sentences that several findings use.

use crate::analysis::names::text;
use crate::model::{Count, Reason, Route};

/// As in "1 packet" or "3 packets".
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", Count(count), if count == 1 { one } else { many })
}

pub fn named(name: &[u8]) -> String {
    format!("\"{}\"", text(name))
}

/// As in ` on channel 3`, where the protocol has channels.
pub fn on_channel(channel: Option<u16>) -> String {
    channel
        .map(|channel| format!(" on channel {channel}"))
        .unwrap_or_default()
}

/// As in `404 NOT_FOUND - no queue 'x'`.
pub fn quote(reason: &Reason<'_>) -> String {
    let condition = reason
        .condition
        .filter(|condition| !reason.text.starts_with(condition))
        .map(text);
    let head = [reason.code.map(|code| code.to_string()), condition.clone()]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ");
    match (text(reason.text.trim_ascii()), condition) {
        (said, _) if said.is_empty() && head.is_empty() => "no reason given".into(),
        (said, _) if said.is_empty() || head.is_empty() => head + &said,
        (said, Some(_)) => format!("{head} - {said}"),
        (said, None) => format!("{head} {said}"),
    }
}

/// As in `exchange "orders" with key "eu"`.
pub fn destination(route: Route<'_>) -> String {
    match route.exchange {
        None => named(route.key),
        Some([]) => format!("the default exchange with key {}", named(route.key)),
        Some(exchange) => format!("exchange {} with key {}", named(exchange), named(route.key)),
    }
}
