//! The warning for a `--conn` that matches nothing, which lists the connections that there were.

use std::collections::BTreeMap;

use super::selection::Conn;
use crate::model::Connection;

/// How many connections the warning lists.
const MAX_LISTED: usize = 20;

/// Collects the connections that have ended without matching `--conn`.
#[derive(Default)]
pub struct UnmatchedConn {
    count: u64,
    /// The client's address and name for each of the connections with the lowest numbers.
    labels: BTreeMap<u64, String>,
}

impl UnmatchedConn {
    pub fn add(&mut self, connection: &Connection) {
        self.count += 1;
        let client = connection.opening.client;
        let label = match connection.name() {
            // The debug form of a string escapes what a terminal would obey.
            Some(name) => format!("{client}  {name:.100?}"),
            None => client.to_string(),
        };
        self.labels.insert(connection.number, label);
        if self.labels.len() > MAX_LISTED {
            self.labels.pop_last();
        }
    }

    pub fn warning(&self, conn: &Conn) -> String {
        let count = self.count;
        let mut warning = format!("--conn {conn} matches none of the {count} connections");
        for (number, label) in &self.labels {
            warning += &format!("\n  {number}  {label}");
        }
        if count > self.labels.len() as u64 {
            warning += "\n  --show connections lists them all";
        }
        warning
    }
}
