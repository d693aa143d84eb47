//! Picks out the findings and heartbeat gaps that are news to someone who watches a capture run.

use std::net::SocketAddr;

use foldhash::HashSet;

use super::heartbeats::GapRow;
use crate::model::{Code, Connection, Finding, Record, View, Views};

/// Decides which records get a line of their own while a capture runs.
pub struct Alerts {
    /// An alert is raised only if the view that it belongs to is among these.
    views: Views,
    /// The ongoing findings that have had their alert, by connection number, broker and code. The
    /// analysis reports each of them again when it is complete, and that raises no second alert.
    announced: HashSet<(Option<u64>, Option<SocketAddr>, Code)>,
}

/// A record that is shown at once.
pub enum Alert<'a> {
    /// The connection's number, and its gap.
    HeartbeatGap(u64, GapRow),
    /// A finding about the capture as a whole has no connection.
    Finding(Option<&'a Connection>, &'a Finding),
}

impl Alerts {
    pub fn new(views: Views) -> Self {
        Alerts {
            views,
            announced: HashSet::default(),
        }
    }

    /// Takes the next record, and returns the alert that it raises, if any.
    pub fn check<'a>(&mut self, record: &Record<'a>) -> Option<Alert<'a>> {
        match *record {
            Record::HeartbeatGap(origin, gap) if self.views.has(View::Heartbeats) => {
                let row = GapRow::of(&origin, gap);
                Some(Alert::HeartbeatGap(origin.connection.number, row))
            }
            Record::Finding(connection, finding) if self.views.has(View::Findings) => {
                let key = (
                    connection.map(|connection| connection.number),
                    finding.server,
                    finding.code,
                );
                if finding.ongoing {
                    self.announced.insert(key);
                } else if self.announced.remove(&key) {
                    return None;
                }
                Some(Alert::Finding(connection, finding))
            }
            _ => None,
        }
    }
}
