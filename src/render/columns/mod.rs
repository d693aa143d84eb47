//! Writes chosen fields as columns, separated by tabs or as CSV. docs/columns.md is the manual.

mod cell;

use std::io::{self, BufWriter, Write};

use csv::{ByteRecord, QuoteStyle, WriterBuilder};

use self::cell::{Dialect, Escapes, write_safely};
use crate::filter::{CellContent, FieldName, FieldReader, Occurrence};
use crate::model::{Bodies, Record, Sink, Urgency, Views};

const BUFFER_SIZE: usize = 64 * 1024;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// How the user wants the rows written.
#[derive(Clone, Copy)]
pub struct Layout {
    pub separator: u8,
    pub quotes: Quotes,
    pub has_header: bool,
    /// Excel needs the mark to read a file as UTF-8.
    pub has_byte_order_mark: bool,
    /// Which values a cell holds if its field occurs more than once in a record.
    pub occurrence: Occurrence,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quotes {
    /// Between tabs they are never needed, because a cell's own tabs and line ends are escaped.
    WhereNeeded,
    Always(u8),
}

/// Writes a row for each record that has one of the fields.
pub struct Columns<W: Write> {
    reader: FieldReader,
    views: Views,
    rows: Rows<W>,
    /// The first failure to write since the last flush.
    outcome: io::Result<()>,
}

impl<W: Write> Columns<W> {
    pub fn new(
        mut output: W,
        fields: &[FieldName],
        layout: Layout,
        views: Views,
        bodies: Bodies,
    ) -> io::Result<Self> {
        if layout.has_byte_order_mark {
            output.write_all(BYTE_ORDER_MARK.as_bytes())?;
        }
        let mut rows = Rows::new(output, layout);
        if layout.has_header {
            rows.write(fields.iter().map(|field| field.text.as_bytes()))?;
        }
        Ok(Columns {
            reader: FieldReader::new(fields, layout.occurrence, bodies),
            views,
            rows,
            outcome: Ok(()),
        })
    }
}

impl<W: Write> Sink for Columns<W> {
    fn record(&mut self, record: &Record<'_>) {
        if self.outcome.is_err() || !self.views.include(record) {
            return;
        }
        let cells = self.reader.read(record);
        if cells.iter().any(|cell| cell.content != CellContent::Absent) {
            self.outcome = self.rows.write(cells.iter().map(|cell| &cell.text[..]));
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        std::mem::replace(&mut self.outcome, Ok(()))?;
        match (urgency, &mut self.rows.output) {
            (Urgency::Later, _) => Ok(()),
            (Urgency::Now, Output::Tabs(output)) => output.flush(),
            (Urgency::Now, Output::Csv(output, _)) => output.flush(),
        }
    }
}

struct Rows<W: Write> {
    output: Output<W>,
    dialect: Dialect,
    /// It is reused, so that a row allocates nothing.
    buffer: Vec<u8>,
}

enum Output<W: Write> {
    /// The csv crate cannot write these, since it puts quotes on a row of one empty cell.
    Tabs(BufWriter<W>),
    Csv(Box<csv::Writer<W>>, ByteRecord),
}

impl<W: Write> Rows<W> {
    fn new(output: W, layout: Layout) -> Self {
        let output = if (layout.separator, layout.quotes) == (b'\t', Quotes::WhereNeeded) {
            Output::Tabs(BufWriter::with_capacity(BUFFER_SIZE, output))
        } else {
            let mut builder = WriterBuilder::new();
            builder
                .delimiter(layout.separator)
                .buffer_capacity(BUFFER_SIZE);
            if let Quotes::Always(quote) = layout.quotes {
                builder.quote(quote).quote_style(QuoteStyle::Always);
            }
            Output::Csv(Box::new(builder.from_writer(output)), ByteRecord::new())
        };
        let escapes = match output {
            Output::Tabs(_) => Escapes::OneLine,
            Output::Csv(..) => Escapes::WithinQuotes,
        };
        Rows {
            output,
            dialect: Dialect {
                escapes,
                separator: layout.separator,
            },
            buffer: Vec::new(),
        }
    }

    fn write<'a>(&mut self, cells: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
        let buffer = &mut self.buffer;
        match &mut self.output {
            Output::Tabs(output) => {
                buffer.clear();
                for cell in cells {
                    write_safely(buffer, cell, self.dialect);
                    buffer.push(b'\t');
                }
                buffer.pop();
                buffer.push(b'\n');
                output.write_all(buffer)
            }
            Output::Csv(output, row) => {
                row.clear();
                for cell in cells {
                    buffer.clear();
                    write_safely(buffer, cell, self.dialect);
                    row.push_field(buffer);
                }
                output.write_byte_record(row).map_err(to_io_error)
            }
        }
    }
}

/// The crate's own conversion would hide that the reader of a pipe has gone.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
