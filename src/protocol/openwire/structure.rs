//! Which fields of OpenWire's records are the protocol's own, so that `--redact` keeps them.

use crate::protocol::Structure;

pub const STRUCTURE: Structure = Structure {
    // The client library makes up a message's id, and acknowledgements name it.
    properties: &[
        "durable",
        "priority",
        "delivery_count",
        "message_id",
        "user_id",
        "reply_to",
        "absolute_expiry_time",
        "creation_time",
        "group_sequence",
        "original_destination",
        "data_structure",
    ],
    message_arguments: &[
        "command_id",
        "response_required",
        "consumer_id",
        "message",
        "producer_id",
        "destination",
        "transaction_id",
        "original_destination",
        "message_id",
        "original_transaction_id",
        "group_sequence",
        "persistent",
        "expiration",
        "priority",
        "reply_to",
        "timestamp",
        "data_structure",
        "target_consumer_id",
        "compressed",
        "redelivery_counter",
        "broker_path",
        "arrival",
        "user_id",
        "received_by_df_bridge",
        "droppable",
        "cluster",
        "broker_in_time",
        "broker_out_time",
        "jmsx_group_first_for_consumer",
        "mime_type",
        "deleted_by_broker",
    ],
    quotes_data,
    // A consumer gives its exception as the cause of a poison ack.
    error_texts: |method, _| match method {
        "MessageAck" => &["message"],
        _ => &[],
    },
};

/// Returns whether a command's field holds the application's data. A message also occurs within
/// dispatches and advisories, so its fields are known by their names alone.
fn quotes_data(method: &str, name: &[u8]) -> bool {
    match name {
        b"selector" | b"group_id" | b"remote_blob_url" => true,
        b"type" => method != "TransactionInfo",
        // In a response, this is the number of the request.
        b"correlation_id" => !method.ends_with("Response"),
        _ => false,
    }
}
