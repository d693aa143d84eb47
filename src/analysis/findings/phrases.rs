//! Pieces of sentences that several findings use.

use crate::analysis::names::text;
use crate::analysis::observation::{At, ConsumerRef};
use crate::model::{Connection, Count, End, Ending, Reason, Route, Side};

/// Returns a count with its noun, as in "1 packet" or "3 packets".
pub fn counted(count: u64, singular: &str, plural: &str) -> String {
    let noun = if count == 1 { singular } else { plural };
    format!("{} {noun}", Count(count))
}

/// Returns a name from the wire in double quotes.
pub fn quoted(name: &[u8]) -> String {
    format!("\"{}\"", text(name))
}

/// Returns words such as ` on channel 3`, or an empty string if the protocol has no channels.
pub fn on_channel(channel: Option<u16>) -> String {
    channel
        .map(|channel| format!(" on channel {channel}"))
        .unwrap_or_default()
}

/// Returns words such as ` from "jobs"`, or an empty string if the queue is not known.
pub fn from_queue(queue: Option<&[u8]>) -> String {
    queue
        .map(|queue| format!(" from {}", quoted(queue)))
        .unwrap_or_default()
}

/// Returns words such as ` of user "guest"`, or an empty string if the user is not known.
pub fn of_user(connection: &Connection) -> String {
    connection
        .user
        .get()
        .map(|user| format!(" of user \"{user}\""))
        .unwrap_or_default()
}

/// Returns the code, condition and text of a refusal, as in `404 NOT_FOUND - no queue 'x'`.
pub fn describe_reason(reason: &Reason<'_>) -> String {
    // RabbitMQ's texts begin with the condition, which is then not repeated.
    let condition = reason
        .condition
        .filter(|condition| !reason.text.starts_with(condition))
        .map(text);
    let prefix = match (reason.code, &condition) {
        (Some(code), Some(condition)) => format!("{code} {condition}"),
        (Some(code), None) => code.to_string(),
        (None, Some(condition)) => condition.clone(),
        (None, None) => String::new(),
    };
    let explanation = text(reason.text.trim_ascii());

    if prefix.is_empty() && explanation.is_empty() {
        "no reason given".into()
    } else if prefix.is_empty() || explanation.is_empty() {
        prefix + &explanation
    } else if condition.is_some() {
        format!("{prefix} - {explanation}")
    } else {
        format!("{prefix} {explanation}")
    }
}

/// Returns where a message was published to, as in `exchange "orders" with key "eu"`.
pub fn destination(route: Route<'_>) -> String {
    let key = quoted(route.key);
    match route.exchange {
        None => key,
        Some([]) => format!("the default exchange with key {key}"),
        Some(exchange) => format!("exchange {} with key {key}", quoted(exchange)),
    }
}

/// Returns a consumer's tag and, if that is known, its queue, as in `"worker" of "jobs"`.
pub fn describe_consumer(consumer: ConsumerRef<'_>) -> String {
    let tag = quoted(consumer.tag.unwrap_or_default());
    // A protocol that has neither channels nor tags names a consumer after what it subscribes to.
    let is_named_after_queue = consumer.channel.is_none() && consumer.queue == consumer.tag;
    match consumer.queue.filter(|_| !is_named_after_queue) {
        Some(queue) => format!("{tag} of {}", quoted(queue)),
        None => tag,
    }
}

/// Returns words such as "the broker sends TCP RST".
pub fn describe_tcp_close(ending: &Ending) -> String {
    let flag = if ending.end == End::Reset {
        "RST"
    } else {
        "FIN"
    };
    format!("the {} sends TCP {flag}", ending.by.noun())
}

/// Returns what a sentence calls the side whose bytes have a fault.
pub fn sender_noun(at: At) -> &'static str {
    at.from.map_or("sender", Side::noun)
}
