//! Writes one JSON object for each record.

mod context;
mod draft;

use std::io::{self, Write};

use self::context::Context;
use self::draft::Drafter;
use crate::json::Object;
use crate::model::{Bodies, Body, Field, Put, Record, Sink, Urgency, Value, View, Views, Visitor};
use crate::schema;
use crate::views::Extent;

/// What `--json` shows when no view is named.
pub const DEFAULT_JSON_VIEWS: [View; 6] = [
    View::Commands,
    View::Messages,
    View::Heartbeats,
    View::Findings,
    View::Connections,
    View::Summary,
];

/// The sink behind `--json`.
pub struct JsonLines {
    output: Drafter,
    views: Views,
    bodies: Bodies,
    extent: Extent,
    context: Context,
}

impl JsonLines {
    pub fn new(output: impl Write + Send + 'static, views: Views, bodies: Bodies) -> Self {
        JsonLines {
            output: Drafter::new(output),
            views,
            bodies,
            extent: Extent::Complete,
            context: Context::default(),
        }
    }

    /// Adds `header_types` to each message if the extent is full.
    pub fn with_extent(self, extent: Extent) -> Self {
        JsonLines { extent, ..self }
    }

    /// Writes the same parts as [`schema::Described`] has.
    fn write_line(&mut self, record: &Record<'_>) -> io::Result<()> {
        let mut object = Object::begin(&mut self.output)?;
        object.put("type", record.type_name());
        if let Some(stamp) = schema::stamp_of(record) {
            object.append(self.context.moment(stamp))?;
        }
        if let Some(connection) = record.connection() {
            object.append(self.context.identity(connection))?;
        }

        let body = match (record, self.bodies) {
            (Record::Message(_, message, _), Bodies::Shown) => Some(&message.body),
            _ => None,
        };
        let mut line = Line {
            object,
            body: body.filter(|body| Drafter::can_leave(body)),
        };
        schema::details(record, self.bodies, &mut line);
        if self.extent == Extent::Full {
            schema::header_types(record, &mut line.object);
        }
        line.object.end()?;
        self.output.write_all(b"\n")
    }
}

impl Sink for JsonLines {
    fn record(&mut self, record: &Record<'_>) {
        if self.views.include(record) {
            // Writing to the drafter cannot fail. A failure of the output is reported by `flush`.
            self.write_line(record).ok();
        }
        if let Record::Summary(_) = record {
            self.output.finish();
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if urgency == Urgency::Now {
            self.output.hurry();
        }
        self.output.check()
    }
}

/// Writes the fields of a record, and leaves blanks for the values that the worker can write.
struct Line<'a> {
    object: Object<'a, Drafter>,
    /// The record's body, if a blank is to stand for it.
    body: Option<&'a Body<'a>>,
}

impl Visitor for Line<'_> {
    #[inline(always)]
    fn field(&mut self, field: Field<'_>) {
        if let Value::Map(fields) = field.value {
            if let Some(table) = fields.encoded() {
                return self
                    .object
                    .member_with(field.name, |output| output.leave_table(table));
            }
            if let (b"body", Some(body)) = (field.name, self.body) {
                return self
                    .object
                    .member_with(field.name, |output| output.leave_body(body));
            }
        }
        self.object.field(field);
    }
}
