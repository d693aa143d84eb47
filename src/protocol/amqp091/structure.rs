//! Says which fields are the protocol's own, and which hold the application's data. `--redact`
//! replaces only the latter.

use crate::model::Side;
use crate::protocol::Structure;

pub const STRUCTURE: Structure = Structure {
    properties: &[
        "content_type",
        "content_encoding",
        "delivery_mode",
        "priority",
        "reply_to",
        "expiration",
        "timestamp",
        "user_id",
    ],
    message_arguments: &[
        "exchange",
        "routing_key",
        "mandatory",
        "immediate",
        "consumer_tag",
        "delivery_tag",
        "redelivered",
        "message_count",
        "reply_code",
        "reply_text",
    ],
    // A binding's arguments are the values of the headers that it matches, or a JMS selector.
    quotes_data: |method, name| match name {
        b"arguments" => method.ends_with("bind"),
        _ => name == b"x-stream-filter",
    },
    error_texts: |method, from| match (method, from) {
        ("connection.close" | "channel.close", Side::Client) => &["reply_text"],
        _ => &[],
    },
};
