//! Findings about a request for WebSocket that is refused, and about messages that are refused or
//! cannot be inflated.

use crate::analysis::findings::log::FindingLog;
use crate::analysis::findings::phrases::sender_noun;
use crate::analysis::findings::wording::{Tally, Wording};
use crate::analysis::observation::At;
use crate::model::{Code, Unacceptable, Uninflatable, View};

/// Fires `upgrade-refused` when a server answers a request for WebSocket with another status than
/// 101.
pub fn refused(log: &mut FindingLog, at: At, status: u16, path: &str) {
    let summary = format!(
        "The server refused the upgrade to WebSocket at \"{path}\" with HTTP status {status}."
    );
    let (cause, advice) = match status {
        ..300 => (
            "The server took it for an ordinary request: this port or path has no WebSocket, or a proxy dropped the Upgrade header.",
            "Check the port and the path, and that each proxy passes on the Upgrade and Connection headers.",
        ),
        300..=399 => (
            "The server redirects the request, and few WebSocket clients follow a redirect.",
            "Give the client the final URL, which often starts with wss://.",
        ),
        401 | 403 | 407 => (
            "The server, or a gateway in front of it, does not accept the request's credentials or its Origin.",
            "Check the token or cookie that the client sends, and the origins that are allowed.",
        ),
        404 => (
            "The server has no WebSocket endpoint at this path.",
            "Check the path in the client's URL. RabbitMQ's is /ws.",
        ),
        429 | 500.. => (
            "The server is overloaded or failing, or is a proxy that cannot reach the broker.",
            "Check the logs of whatever listens on this port, and that the broker is running.",
        ),
        _ => (
            "The server does not accept the request. Often the client offers no subprotocol that it speaks, or a proxy dropped the Upgrade header.",
            "Check the client's subprotocol and the port, and that each proxy passes on the Upgrade and Connection headers.",
        ),
    };
    let wording = move |_: &Tally| Wording::new(summary.clone(), cause, advice, None);
    log.find_or_open(Code::UpgradeRefused, (), at, || wording)
        .count_one()
        .add_evidence(at.stamp, format_args!("HTTP status {status}"));
}

/// Fires `connection-error` when a side closes WebSocket because of a message from its peer.
pub fn unacceptable(log: &mut FindingLog, at: At, reason: Unacceptable) {
    let (meaning, cause, advice) = match reason {
        Unacceptable::WrongType => (
            "it takes no message of that type",
            "Its peer sent a text message where it expects binary ones, or the other way round.",
            "Have both sides use the same type. A binary protocol needs binary messages.",
        ),
        Unacceptable::NotUtf8 => (
            "a text message was not UTF-8",
            "Most likely its peer put a binary body into a text message.",
            "Have the peer send binary messages. In RabbitMQ, set the WebSocket plugin's ws_frame to binary.",
        ),
        Unacceptable::TooLarge => (
            "a message was too large",
            "Its peer sent a WebSocket message above its limit, or above that of a proxy in between.",
            "Raise the limit on the size of WebSocket messages, or send smaller ones.",
        ),
    };
    let (closer, status) = (sender_noun(at), reason as u16);
    let wording = move |_: &Tally| {
        let summary = format!("The {closer} closed the WebSocket with status {status}: {meaning}.");
        Wording::new(summary, cause, advice, Some(View::Timeline))
    };
    log.find_or_open(Code::ConnectionError, status, at, || wording)
        .count_one()
        .add_evidence(at.stamp, format_args!("the {closer} sends a close frame"));
}

/// Fires `compressed` when a WebSocket message cannot be inflated.
pub fn compressed(log: &mut FindingLog, at: At, reason: Uninflatable) {
    let sender = sender_noun(at);
    let (cause, advice) = match reason {
        Uninflatable::LateStart => (
            "With permessage-deflate, a message refers back to earlier ones, and those were sent before the capture began.",
            "Capture from before the client connects, or turn WebSocket compression off while you look.",
        ),
        Uninflatable::Loss => (
            "With permessage-deflate, a message refers back to earlier ones, and some of those are missing.",
            "Capture again from before the client connects, with whole packets (-s 0) and a larger buffer (-B).",
        ),
        Uninflatable::Invalid => (
            "The data is not valid deflate, although the capture lacks nothing before it.",
            "Make sure that one thread at a time writes to the connection. If amqp-inspect saved this capture, read the original.",
        ),
        Uninflatable::LeftOut => (
            "They hold nothing but padding. amqp-inspect saves a message so if it no longer fits its packets once secrets are masked.",
            "Read the original capture.",
        ),
    };
    let wording = move |_: &Tally| {
        Wording::new(
            format!(
                "Compressed WebSocket messages from the {sender} cannot be read, so the commands and messages in them are missing here."
            ),
            cause,
            advice,
            Some(View::Connections),
        )
    };
    log.find_or_open(Code::Compressed, (at.from, reason), at, || wording)
        .count_one()
        .add_evidence(at.stamp, "a message cannot be inflated");
}
