//! Adds the statistics and the topology to a stream of records, for JSON output.

use std::io;

use crate::model::{Record, Sink, Summary, Urgency, View, Views};
use crate::views::stats::Stats;
use crate::views::topology::Topology;

/// Passes every record on to another sink. Just before the summary, it inserts the records of the
/// statistics and the topology.
pub struct TallySink<S> {
    sink: S,
    stats: Option<Stats>,
    topology: Option<Topology>,
}

impl<S: Sink> TallySink<S> {
    /// Each of the two views is added up only if it is among `views`.
    pub fn new(views: Views, sink: S) -> Self {
        TallySink {
            sink,
            stats: views.has(View::Stats).then(Stats::default),
            topology: views.has(View::Topology).then(Topology::default),
        }
    }

    /// Emits the views' records and then the summary, which says if a view reached its limits.
    fn finish(&mut self, mut summary: Summary) {
        if let Some(stats) = &self.stats {
            stats.emit_records(&mut self.sink);
            summary.approximate |= stats.has_evicted_destinations();
        }
        if let Some(topology) = &self.topology {
            topology.emit_records(&mut self.sink);
            summary.approximate |= topology.is_partial() || topology.has_evicted_consumers();
        }
        self.sink.record(&Record::Summary(&summary));
    }
}

impl<S: Sink> Sink for TallySink<S> {
    fn record(&mut self, record: &Record<'_>) {
        if let Some(stats) = &mut self.stats {
            stats.record(record);
        }
        if let Some(topology) = &mut self.topology {
            topology.record(record);
        }
        match *record {
            Record::Summary(summary) => self.finish(summary.clone()),
            _ => self.sink.record(record),
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.sink.flush(urgency)
    }
}
