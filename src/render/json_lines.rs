//! Writes one JSON object for each record.

use std::io::{self, BufWriter, Write};

use crate::json;
use crate::model::{Bodies, Record, Sink, TallyType, Urgency, Value, View, Views};
use crate::schema::Described;

const BUFFER_SIZE: usize = 64 * 1024;

pub struct JsonLines<W: Write> {
    output: BufWriter<W>,
    views: Views,
    bodies: Bodies,
    /// The first failure to write since the last flush.
    outcome: io::Result<()>,
}

/// What `--json` shows when no view is named.
pub const DEFAULT_JSON_VIEWS: [View; 6] = [
    View::Commands,
    View::Messages,
    View::Heartbeats,
    View::Findings,
    View::Connections,
    View::Summary,
];

impl<W: Write> JsonLines<W> {
    pub fn new(output: W, views: Views, bodies: Bodies) -> Self {
        JsonLines {
            output: BufWriter::with_capacity(BUFFER_SIZE, output),
            views,
            bodies,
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

    fn write_line(&mut self, record: &Record<'_>) -> io::Result<()> {
        let fields = Described(*record, self.bodies);
        json::write(&mut self.output, Value::Map(&fields))?;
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
        match urgency {
            Urgency::Later => Ok(()),
            Urgency::Now => self.output.flush(),
        }
    }
}
