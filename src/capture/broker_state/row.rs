//! One object in the broker's state, such as a connection or a queue, and how its kind is known.

use serde_json::Value;

use super::error::Problem;

/// A JSON object. Its columns are named by JSON pointers, such as `/queue/name`.
///
/// The broker writes `""`, `"none"` or `"unknown"` for a value that it lacks, whatever the column's
/// type. So a value of the wrong type counts as absent.
pub struct Row(Value);

/// What a row describes.
pub enum Kind {
    Connection,
    Channel,
    Consumer,
    Queue,
    Binding,
    Exchange,
    Node,
    /// The answer of `rabbitmq-diagnostics alarms`.
    Alarms,
}

impl Row {
    pub fn parse(json: &str) -> Result<Row, Problem> {
        serde_json::from_str(json)
            .map(Row)
            .map_err(|_| Problem::OtherJson)
    }

    /// Works out the row's kind from its columns. The order matters, since some kinds share
    /// columns.
    pub fn kind(&self) -> Option<Kind> {
        let has_queue_type = matches!(self.text("/type"), Some("classic" | "quorum" | "stream"));
        let has_pair_as_name = self.text("/name").is_some_and(|name| name.contains(" -> "));
        Some(
            if self.has_any(&["consumer_tag", "channel_pid", "queue_name"]) {
                Kind::Consumer
            } else if self.has_any(&[
                "number",
                "connection",
                "connection_details",
                "consumer_count",
            ]) {
                Kind::Channel
            } else if self.has_any(&["peer_host", "peer_port", "protocol", "client_properties"]) {
                Kind::Connection
            } else if self.has_any(&["destination", "destination_name", "source_name"]) {
                Kind::Binding
            } else if self.has_any(&["mem_alarm", "disk_free_alarm", "running"]) {
                Kind::Node
            } else if self.has_any(&["result"]) && self.has_any(&["local", "alarms"]) {
                Kind::Alarms
            } else if !self.has_any(&["name"]) || self.has_any(&["tracing"]) {
                // A virtual host has `tracing`, and counts of messages as a queue does.
                return None;
            } else if has_queue_type
                || self.has_any(&["messages", "messages_ready", "consumers", "exclusive"])
            {
                Kind::Queue
            } else if self.has_any(&["type"]) {
                Kind::Exchange
            } else if has_pair_as_name {
                Kind::Connection
            } else {
                return None;
            },
        )
    }

    pub fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.0.get(key).is_some())
    }

    pub fn get(&self, column: &str) -> Option<&Value> {
        self.0.pointer(column)
    }

    pub fn text(&self, column: &str) -> Option<&str> {
        self.get(column)?.as_str()
    }

    /// Returns the first of these columns that is there. The management API and rabbitmqctl name
    /// some differently.
    pub fn string(&self, columns: &[&str]) -> Option<String> {
        columns
            .iter()
            .find_map(|column| self.text(column))
            .map(String::from)
    }

    pub fn number<T: TryFrom<u64>>(&self, column: &str) -> Option<T> {
        self.get(column)?.as_u64()?.try_into().ok()
    }

    pub fn flag(&self, column: &str) -> Option<bool> {
        self.get(column)?.as_bool()
    }
}
