//! Notes what `--conn` has matched, for a warning that lists the connections that there were.

use std::collections::BTreeMap;

use super::conn::{Conn, Conns};
use crate::model::Connection;

/// How many connections the warning lists.
const MAX_LISTED: usize = 20;

pub struct ConnSearch<'a> {
    conns: &'a Conns,
    /// The numbers and names that no connection has had so far.
    unmatched: Vec<&'a Conn>,
    /// How many connections there have been.
    count: u64,
    /// The client's address and name for each of the connections with the lowest numbers.
    labels: BTreeMap<u64, String>,
}

impl<'a> ConnSearch<'a> {
    pub fn new(conns: &'a Conns) -> Self {
        ConnSearch {
            conns,
            unmatched: conns.all().collect(),
            count: 0,
            labels: BTreeMap::new(),
        }
    }

    /// Notes a connection. It is called once for each, when that has ended.
    pub fn add(&mut self, connection: &Connection) {
        self.unmatched.retain(|conn| !conn.matches(connection));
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

    /// Returns a warning if some of `--conn` matched nothing, or if it matched both as a name and
    /// as a list.
    pub fn warning(&self) -> Option<String> {
        let Conns { whole, parts } = self.conns;
        let (missing, found): (Vec<_>, Vec<_>) =
            parts.iter().partition(|part| self.unmatched.contains(part));
        match (self.unmatched.contains(&whole), &missing[..], &found[..]) {
            (false, _, []) | (true, [], [_, ..]) => None,
            (false, ..) => Some(format!(
                r"--conn {whole} is both a name and a list, and selects both; write \, for a comma in a name"
            )),
            (true, _, []) => Some(self.list_connections(&whole.to_string())),
            (true, ..) => {
                let missing = Vec::from_iter(missing.iter().map(|conn| conn.to_string()));
                Some(self.list_connections(&missing.join(",")))
            }
        }
    }

    fn list_connections(&self, missing: &str) -> String {
        let count = self.count;
        let mut warning = format!("--conn {missing} matches none of the {count} connections");
        for (number, label) in &self.labels {
            warning += &format!("\n  {number}  {label}");
        }
        if count > self.labels.len() as u64 {
            warning += "\n  --show connections lists them all";
        }
        warning
    }
}
