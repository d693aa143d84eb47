//! One JSON object for each record.

use std::io::{self, Write};

use super::relay::Relay;
use crate::json::Writer;
use crate::model::*;
use crate::schema;

pub struct JsonLines {
    writer: Writer<Relay>,
    views: Views,
    bodies: Bodies,
    /// Most of a line's start repeats that of the lines before it, and is costly to format.
    moment: Fragment<Stamp>,
    identities: Vec<Fragment<(u64, bool)>>,
}

/// A few short fields that are written once, and spliced into many lines.
struct Fragment<K> {
    key: Option<K>,
    writer: Writer<io::Sink>,
}

impl<K: PartialEq + Copy> Fragment<K> {
    fn new() -> Self {
        Fragment {
            key: None,
            writer: Writer::new(io::sink()),
        }
    }

    #[inline]
    fn get(&mut self, key: K, fields: impl FnOnce(&mut Writer<io::Sink>)) -> &[u8] {
        if self.key.replace(key) != Some(key) {
            self.writer.clear();
            fields(&mut self.writer);
        }
        self.writer.unspilled()
    }
}

impl JsonLines {
    /// What `--json` shows when no view is named.
    pub const DEFAULT_VIEWS: [View; 6] = [
        View::Commands,
        View::Messages,
        View::Heartbeats,
        View::Findings,
        View::Connections,
        View::Summary,
    ];

    pub fn new(output: impl Write + Send + 'static, views: Views, bodies: Bodies) -> Self {
        let identities = (0..1024).map(|_| Fragment::new()).collect();
        JsonLines {
            writer: Writer::new(Relay::to(output)),
            views,
            bodies,
            moment: Fragment::new(),
            identities,
        }
    }

    fn shows(&self, record: &Record<'_>) -> bool {
        let has = |view| self.views.has(view);
        match record {
            Record::Frame(..) => has(View::Frames),
            Record::Command(..) => has(View::Commands) || has(View::Timeline),
            Record::Message(..) => has(View::Messages),
            Record::Settlement(..) | Record::Rpc(..) => has(View::Journeys),
            Record::HeartbeatGap(..) => has(View::Heartbeats),
            Record::Consumer(..) | Record::Tally(TallyType::Stat, _) => has(View::Stats),
            Record::Tally(..) => has(View::Topology),
            Record::Finding(..) => has(View::Findings),
            Record::Connection(_) => has(View::Connections),
            Record::Summary(_) => has(View::Summary),
        }
    }
}

impl Sink for JsonLines {
    fn record(&mut self, record: &Record<'_>) {
        if !self.shows(record) {
            return;
        }
        self.writer.line(|line| {
            line.put("type", record.type_name());
            if let Some(stamp) = schema::stamp_of(record) {
                line.splice(
                    self.moment
                        .get(stamp, |fields| schema::moment(stamp, fields)),
                );
            }
            if let Some(connection) = record.connection() {
                let slot = connection.number as usize % self.identities.len();
                let key = (connection.number, connection.name().is_some());
                line.splice(
                    self.identities[slot].get(key, |fields| schema::identity(connection, fields)),
                );
            }
            schema::details_with(record, self.bodies, line, |body, line| {
                if self.bodies == Bodies::Shown && Relay::takes(body) {
                    line.splice(b"\"body\":");
                    line.output().body(body);
                    line.splice(b",");
                } else {
                    schema::body_field(body, self.bodies, line);
                }
            });
        });
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        match urgency {
            Urgency::Later => self.writer.check(),
            Urgency::Now => self.writer.flush(),
        }
    }
}
