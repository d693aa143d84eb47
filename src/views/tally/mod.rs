//! Adds up the selected records into [`Stats`] and a [`Topology`], in bounded memory.
//!
//! A text view keeps its own and draws it. For JSON, a [`Tallying`] turns them into records.

mod consumers;
mod counts;
mod rate;
mod records;
mod routing;
mod stats;
mod top;
mod topology;
mod undelivered;

use std::io;

pub use self::consumers::{ByQueue, Client, ConsumeMode, ConsumerStats, Consumers};
pub use self::counts::{Activity, Counts};
pub use self::rate::{Axis, Rate, SECOND, STEPS, Series};
pub use self::stats::{Grouping, Latency, Spread, Stats};
pub use self::top::Ranked;
use self::top::Top;
pub use self::topology::{Examples, Link, Place, Topology, Vhost};
use crate::limits;
use crate::model::*;

/// Passes records on, and before the summary adds those of the statistics and the topology.
pub struct Tallying<S> {
    sink: S,
    stats: Option<Stats>,
    topology: Option<Topology>,
}

impl<S> Tallying<S> {
    /// It adds up only what `views` has.
    pub fn new(views: Views, sink: S) -> Self {
        let stats = views.has(View::Stats).then(Stats::default);
        Tallying {
            sink,
            stats,
            topology: views.has(View::Topology).then(Topology::default),
        }
    }
}

impl<S: Sink> Sink for Tallying<S> {
    fn record(&mut self, record: &Record<'_>) {
        self.stats.iter_mut().for_each(|stats| stats.add(record));
        self.topology
            .iter_mut()
            .for_each(|topology| topology.add(record));
        let Record::Summary(summary) = *record else {
            return self.sink.record(record);
        };
        let mut summary = summary.clone();
        if let Some(stats) = &self.stats {
            records::stats(stats, &mut self.sink);
            summary.approximate |= Grouping::ALL.iter().any(|&it| stats.floor(it).is_some());
        }
        if let Some(topology) = &self.topology {
            records::topology(topology, &mut self.sink);
            summary.approximate |= topology.is_partial() || topology.consumers.floor().is_some();
        }
        self.sink.record(&Record::Summary(&summary));
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.sink.flush(urgency)
    }
}

/// As much of a name from the wire as is worth keeping.
pub type Name = Box<[u8]>;

fn kept(name: &[u8]) -> &[u8] {
    &name[..name.len().min(limits::NAME)]
}

fn own(name: &[u8]) -> Name {
    kept(name).into()
}

fn vhost_of<'a>(origin: Option<&Origin<'a>>) -> Option<&'a [u8]> {
    origin?
        .connection
        .vhost
        .as_deref()
        .map(|vhost| kept(vhost.as_bytes()))
}
