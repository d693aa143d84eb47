//! The library's public interface. It is small because every release must keep it.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::ControlFlow;

use crate::capture::Reader;
use crate::model::{self, Bodies, Sink, Value};
use crate::net::Dissector;
use crate::pipeline::{Pipeline, Settings};
use crate::schema::Described;

/// A command, message, finding or other record. It borrows from the capture's buffers.
pub struct Record<'a>(&'a model::Record<'a>);

impl Record<'_> {
    /// The `type` of its JSON, such as `"message"`. Later releases may add more.
    pub fn kind(&self) -> &'static str {
        self.0.type_name()
    }

    /// The line that `--json` prints for it, without the line end.
    pub fn to_json(&self) -> String {
        crate::json::to_string(Value::Map(&Described(*self.0, Bodies::Shown)))
    }

    /// A message's body, up to the first byte that the capture lacks.
    pub fn body(&self) -> Option<&[u8]> {
        if let model::Record::Message(_, message, _) = self.0 {
            Some(message.body.bytes)
        } else {
            None
        }
    }
}

/// Reads a pcap or pcapng capture, plain or compressed, and calls `each` with every record until it
/// returns [`ControlFlow::Break`].
///
/// These are the records of `--json --show all`, without frames, statistics and topology.
/// Credentials are masked. Returns warnings about damage to the file, such as a cut tail.
///
/// # Errors
///
/// Only if the input is no capture, or its start cannot be read. Bad traffic gives findings.
pub fn inspect(
    capture: impl Read + Send,
    each: impl FnMut(&Record<'_>) -> ControlFlow<()>,
) -> io::Result<Vec<String>> {
    let wants_more = Cell::new(true);
    let mut sink = Callback {
        each,
        wants_more: &wants_more,
    };
    let mut pipeline = Pipeline::new(Settings::default(), &mut sink);
    let mut dissector = Dissector::default();
    let mut warnings = Vec::new();
    for mut batch in Reader::new(capture)? {
        pipeline.batch(&batch, &dissector.dissect_all(&batch), &[]);
        warnings.append(&mut batch.warnings);
        if !wants_more.get() {
            break;
        }
    }
    pipeline.finish();
    Ok(warnings)
}

/// Shows records to the caller until it has had enough.
struct Callback<'a, F> {
    each: F,
    wants_more: &'a Cell<bool>,
}

impl<F: FnMut(&Record<'_>) -> ControlFlow<()>> Sink for Callback<'_, F> {
    fn record(&mut self, record: &model::Record<'_>) {
        if self.wants_more.get() {
            self.wants_more
                .set((self.each)(&Record(record)).is_continue());
        }
    }
}
