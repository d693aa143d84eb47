//! Writes one JSON object for each record.

use std::io::{self, BufWriter, Write};

use crate::json::Object;
use crate::model::{Bodies, Put, Record, Sink, Stamp, TallyType, Urgency, View, Views};
use crate::schema;

const BUFFER_SIZE: usize = 64 * 1024;

/// What `--json` shows when no view is named.
pub const DEFAULT_JSON_VIEWS: [View; 6] = [
    View::Commands,
    View::Messages,
    View::Heartbeats,
    View::Findings,
    View::Connections,
    View::Summary,
];

pub struct JsonLines<W: Write> {
    output: BufWriter<W>,
    views: Views,
    bodies: Bodies,
    context: Context,
    /// The first failure to write since the last flush.
    outcome: io::Result<()>,
}

/// The JSON of the fields that say when and on which connection the latest record arose.
///
/// The records of one packet share them. Without this, `--json` takes 11% longer.
#[derive(Default)]
struct Context {
    stamp: Option<Stamp>,
    connection: Option<u64>,
    /// A connection can get its name between two records of one packet.
    name: Option<String>,
    members: Vec<u8>,
}

impl Context {
    fn members_for(&mut self, record: &Record<'_>) -> &[u8] {
        let stamp = schema::stamp_of(record);
        let connection = record.connection().map(|connection| connection.number);
        let name = record.connection().and_then(|connection| connection.name());
        if (stamp, connection, name) != (self.stamp, self.connection, self.name.as_deref()) {
            self.stamp = stamp;
            self.connection = connection;
            self.name = name.map(String::from);
            self.members.clear();
            schema::context(record, &mut Object::continued(&mut self.members));
        }
        &self.members
    }
}

impl<W: Write> JsonLines<W> {
    pub fn new(output: W, views: Views, bodies: Bodies) -> Self {
        JsonLines {
            output: BufWriter::with_capacity(BUFFER_SIZE, output),
            views,
            bodies,
            context: Context::default(),
            outcome: Ok(()),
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

    /// Writes the same three parts as [`schema::Described`] has.
    fn write_line(&mut self, record: &Record<'_>) -> io::Result<()> {
        let mut object = Object::begin(&mut self.output)?;
        object.put("type", record.type_name());
        object.append(self.context.members_for(record))?;
        schema::details(record, self.bodies, &mut object);
        object.end()?;
        self.output.write_all(b"\n")
    }
}

impl<W: Write> Sink for JsonLines<W> {
    fn record(&mut self, record: &Record<'_>) {
        if self.outcome.is_ok() && self.shows(record) {
            self.outcome = self.write_line(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        std::mem::replace(&mut self.outcome, Ok(()))?;
        if urgency == Urgency::Now {
            self.output.flush()?;
        }
        Ok(())
    }
}
