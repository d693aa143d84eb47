//! Writes one JSON object for each record.

use std::io::{self, BufWriter, Write};

use crate::json::Object;
use crate::model::{Bodies, Put, Record, Sink, Stamp, Urgency, View, Views};
use crate::schema;
use crate::views::Extent;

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
    extent: Extent,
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
            extent: Extent::Complete,
            context: Context::default(),
            outcome: Ok(()),
        }
    }

    /// Adds `header_types` to each message if the extent is full.
    pub fn with_extent(self, extent: Extent) -> Self {
        JsonLines { extent, ..self }
    }

    /// Writes the same three parts as [`schema::Described`] has.
    fn write_line(&mut self, record: &Record<'_>) -> io::Result<()> {
        let mut object = Object::begin(&mut self.output)?;
        object.put("type", record.type_name());
        object.append(self.context.members_for(record))?;
        schema::details(record, self.bodies, &mut object);
        if self.extent == Extent::Full {
            schema::header_types(record, &mut object);
        }
        object.end()?;
        self.output.write_all(b"\n")
    }
}

impl<W: Write> Sink for JsonLines<W> {
    fn record(&mut self, record: &Record<'_>) {
        if self.outcome.is_ok() && self.views.include(record) {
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
