//! The [`Sink`] trait, through which records pass from the analysis to filters, views and outputs.

use std::io;

use super::{Record, Transport};

/// Receives records. Filters, views and the JSON writer implement it.
pub trait Sink {
    /// Called once, before the first record. The analysis does not write what no sink wants.
    fn wants(&self) -> Wants {
        Wants::Everything
    }

    /// Called for each record, in the order in which they are completed. The summary is the last. A
    /// sink that cannot write keeps the error for [`flush`](Self::flush).
    fn record(&mut self, record: &Record<'_>);

    /// Called in place of [`record`](Self::record) for one that the selection leaves out. Journeys
    /// and groups need these for the message behind a selected settlement, so a sink in front of a
    /// view must pass them on.
    fn unselected(&mut self, _record: &Record<'_>) {}

    /// Called for each heartbeat and TCP event, which are not records and are never filtered. Only
    /// the HTML page uses these, so only the sinks in front of it pass them on.
    fn transport(&mut self, _event: &Transport<'_>) {}

    /// Called between batches of packets and after the summary. An error ends the run.
    fn flush(&mut self, _urgency: Urgency) -> io::Result<()> {
        Ok(())
    }
}

/// What a sink has a use for. Each variant includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wants {
    /// It shows only commands, so no delivery has to be matched with its publish.
    Commands,
    /// It needs no TCP signals, and no settlement but a rejection without requeue.
    Essentials,
    Everything,
}

/// Whether buffered output has to be written now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// More input is at hand, so output may wait in a buffer.
    Later,
    /// Someone is watching, or the input has ended.
    Now,
}
