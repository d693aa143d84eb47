//! Which fields of AMQP 1.0's records are the protocol's own, so that `--redact` keeps them.

use crate::model::Side;
use crate::protocol::Structure;

pub const STRUCTURE: Structure = Structure {
    properties: &[
        "durable",
        "priority",
        "ttl",
        "first_acquirer",
        "delivery_count",
        "user_id",
        "to",
        "reply_to",
        "content_type",
        "content_encoding",
        "absolute_expiry_time",
        "creation_time",
        "group_sequence",
    ],
    message_arguments: &[
        "handle",
        "delivery_id",
        "delivery_tag",
        "message_format",
        "settled",
        "more",
        "rcv_settle_mode",
        "state",
        "resume",
        "aborted",
        "batchable",
    ],
    quotes_data: |method, name| {
        matches!(
            (method, name),
            ("attach", b"filter") | (_, b"message_annotations")
        )
    },
    // A broker can echo a consumer's rejection, and a router passes it on to the publisher.
    error_texts: |method, from| match (method, from) {
        ("disposition", _) | (_, Side::Client) => &["description", "info"],
        _ => &[],
    },
};
