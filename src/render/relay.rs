//! Hands JSON Lines to a second thread, which fills in the bodies and writes them out.
//!
//! Checking and escaping bodies is a third of the work of `--json`, and needs nothing but their bytes.

use std::io::{self, Write};
use std::ops::Range;

use super::worker::Worker;
use crate::json::Writer;
use crate::model::Bodies;
use crate::model::{Body, Urgency, Value, Visitor};
use crate::schema;

const PARCEL: usize = 128 * 1024;

pub struct Relay {
    parcel: Parcel,
    worker: Worker<Parcel>,
}

#[derive(Default)]
struct Parcel {
    /// JSON, with the raw parts of bodies where their JSON belongs.
    bytes: Vec<u8>,
    bodies: Vec<Parts>,
}

/// They follow one another, the content first.
struct Parts {
    content: Range<usize>,
    content_type: Option<Range<usize>>,
    content_encoding: Option<Range<usize>>,
    end: usize,
}

impl Relay {
    pub fn to(output: impl Write + Send + 'static) -> Relay {
        let worker = Worker::spawn(move || {
            let mut writer = Writer::new(output);
            move |parcel: Parcel, urgency| {
                parcel.write(&mut writer);
                if urgency == Urgency::Now {
                    writer.flush()
                } else {
                    writer.check()
                }
            }
        });
        Relay {
            parcel: Parcel::default(),
            worker,
        }
    }

    /// A larger body is not worth a copy, and any other is more than its bytes.
    #[inline]
    pub fn takes(body: &Body<'_>) -> bool {
        body.bytes.len() <= PARCEL
            && body.is_whole()
            && body.value.is_none()
            && body.size == body.bytes.len() as u64
    }

    /// The body's JSON will stand here.
    #[inline]
    pub fn body(&mut self, body: &Body<'_>) {
        let bytes = &mut self.parcel.bytes;
        let mut keep = |part: &[u8]| {
            bytes.extend_from_slice(part);
            bytes.len() - part.len()..bytes.len()
        };
        let (content, content_type, content_encoding) = (
            keep(body.bytes),
            body.content_type.map(&mut keep),
            body.content_encoding.map(keep),
        );
        self.parcel.bodies.push(Parts {
            content,
            content_type,
            content_encoding,
            end: bytes.len(),
        });
    }

    fn send(&mut self, urgency: Urgency) -> io::Result<()> {
        let next = Parcel {
            bytes: Vec::with_capacity(PARCEL + 4096),
            ..Parcel::default()
        };
        self.worker
            .send(std::mem::replace(&mut self.parcel, next), urgency)
    }
}

impl Write for Relay {
    #[inline]
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        self.parcel.bytes.extend_from_slice(json);
        if self.parcel.bytes.len() >= PARCEL {
            self.send(Urgency::Later)?;
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send(Urgency::Now)
    }
}

impl Parcel {
    fn write(&self, writer: &mut Writer<impl Write>) {
        let mut done = 0;
        for Parts {
            content,
            content_type,
            content_encoding,
            end,
        } in &self.bodies
        {
            let part = |place: &Option<Range<usize>>| place.clone().map(|place| &self.bytes[place]);
            let body = Body {
                content_type: part(content_type),
                content_encoding: part(content_encoding),
                ..Body::whole(&self.bytes[content.clone()])
            };
            writer.splice(&self.bytes[done..content.start]);
            writer.value(Value::Map(&|visitor: &mut dyn Visitor| {
                schema::body(&body, Bodies::Shown, visitor)
            }));
            done = *end;
        }
        writer.splice(&self.bytes[done..]);
        writer.spill();
    }
}
