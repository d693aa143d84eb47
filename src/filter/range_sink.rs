//! Passes on the records that lie in a time range, and tells the summary what the range held.

use std::io;
use std::sync::Arc;

use super::TimeRange;
use crate::model::{RangeSummary, Record, Severity, Sink, Summary, Transport, Urgency};

/// The sink behind `--since` and `--until`. It comes after the filter, so it counts only the
/// records that are selected.
pub struct RangeSink {
    range: Arc<TimeRange>,
    next: Box<dyn Sink>,
    counts: RangeSummary,
}

impl RangeSink {
    pub fn new(range: Arc<TimeRange>, next: Box<dyn Sink>) -> Self {
        RangeSink {
            range,
            next,
            counts: RangeSummary::default(),
        }
    }
}

impl Sink for RangeSink {
    fn record(&mut self, record: &Record<'_>) {
        let is_in_range = self.range.includes(record);
        match *record {
            Record::Summary(summary) => {
                let range = self.range.period().map(|period| RangeSummary {
                    period,
                    ..self.counts
                });
                return self.next.record(&Record::Summary(&Summary {
                    range,
                    ..summary.clone()
                }));
            }
            Record::Message(_, message, _) if is_in_range => {
                self.counts.totals.count(message.kind, message.body.size);
            }
            Record::Finding(_, finding) if !is_in_range && !finding.ongoing => {
                self.counts.trouble_outside += u64::from(finding.code.severity() > Severity::Info);
            }
            _ => {}
        }
        if is_in_range {
            self.next.record(record);
        } else {
            self.next.unselected(record);
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.next.unselected(record);
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.next.transport(event);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.next.flush(urgency)
    }
}
