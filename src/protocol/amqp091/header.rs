//! The content header: a body's size and the fourteen properties.

use std::ops::Range;

use super::methods::Type::{self, LongLong, Octet, ShortStr, Table};
use super::table::Container;
use crate::cursor::{Cursor, Flaw, Read};
use crate::model::{Death, Field, Route, Value, Visitor, WireType};

pub const BASIC_CLASS: u16 = 60;

const PROPERTIES: [(&str, Type); 14] = [
    ("content_type", ShortStr),
    ("content_encoding", ShortStr),
    ("headers", Table),
    ("delivery_mode", Octet),
    ("priority", Octet),
    ("correlation_id", ShortStr),
    ("reply_to", ShortStr),
    ("expiration", ShortStr),
    ("message_id", ShortStr),
    ("timestamp", LongLong),
    ("type", ShortStr),
    ("user_id", ShortStr),
    ("app_id", ShortStr),
    ("cluster_id", ShortStr),
];

/// The properties that are read by name, as their places in [`PROPERTIES`].
#[derive(Clone, Copy)]
pub enum Property {
    ContentType = 0,
    ContentEncoding = 1,
    Headers = 2,
    CorrelationId = 5,
    ReplyTo = 6,
    Expiration = 7,
    MessageId = 8,
}

/// Where each property lies in a header frame, so that it is checked once and can then be kept.
#[derive(Clone, Default)]
pub struct Header {
    pub body_size: u64,
    /// Each property ends where the next begins, so one that is not set is empty.
    bounds: [u32; PROPERTIES.len() + 1],
    dead_lettered: bool,
    pub mentions_jms: bool,
}

const fn prefix_length(kind: Type) -> usize {
    match kind {
        ShortStr => 1,
        Table => 4,
        _ => 0,
    }
}

#[inline(always)]
fn pass(kind: Type, payload: &mut Cursor<'_>) -> Option<()> {
    let size = match kind {
        ShortStr => payload.u8().ok()?.into(),
        Table => payload.u32().ok()? as usize,
        Octet => 1,
        _ => 8,
    };
    payload.take(size).ok().map(drop)
}

impl Header {
    /// Also gives the first flaw among the properties. Those that can be read despite it are kept.
    #[inline]
    pub fn read(&mut self, mut payload: Cursor<'_>) -> Read<Option<Flaw>> {
        let mut frame = payload;
        if payload.u16()? != BASIC_CLASS {
            return Err(Flaw::expected("a content header of the basic class", payload.position() - 2));
        }
        let (_weight, body_size, flags) = (payload.u16()?, payload.u64()?, payload.u16()?);
        (self.body_size, self.dead_lettered, self.mentions_jms) = (body_size, false, false);
        let (mut flags, mut end) = (flags, payload.position() as u32);
        let mut short = None;
        self.bounds[0] = end;
        for (bound, &(_, kind)) in self.bounds[1..].iter_mut().zip(&PROPERTIES) {
            if flags & 0x8000 != 0 {
                match pass(kind, &mut payload) {
                    Some(()) => end = payload.position() as u32,
                    None => (flags, short) = (0, Some(end as usize)),
                }
            }
            (*bound, flags) = (end, flags << 1);
        }
        let table = self.span(Property::Headers as usize);
        if !table.is_empty() {
            frame.take(table.start + 4 - frame.position())?;
            let checked = Container::table(frame.within(table.len() - 4)?).check(|entry| {
                self.dead_lettered |= entry.name == b"x-death";
                self.mentions_jms |= entry.name == b"JMSDeliveryMode";
            });
            if let Err(flaw) = checked {
                return Ok(Some(flaw));
            }
        }
        Ok(match short {
            Some(at) => Some(Flaw::expected("a property that fits in its frame", at)),
            None => (!payload.is_empty())
                .then(|| Flaw::expected("the frame to end after the properties", payload.position())),
        })
    }

    #[inline]
    fn span(&self, index: usize) -> Range<usize> {
        self.bounds[index] as usize..self.bounds[index + 1] as usize
    }

    /// `frame` is the one that was read.
    #[inline]
    pub fn get<'a>(&self, frame: &'a [u8], property: Property) -> Option<&'a [u8]> {
        frame[self.span(property as usize)].get(prefix_length(PROPERTIES[property as usize].1)..)
    }

    pub fn headers<'a>(&self, frame: &'a [u8]) -> Option<Container<'a>> {
        Some(Container::table(Cursor::new(self.get(frame, Property::Headers)?)))
    }

    /// RabbitMQ lists a message's deaths, the newest first.
    #[inline]
    pub fn death<'a>(&self, frame: &'a [u8]) -> Option<Death<'a>> {
        if !self.dead_lettered {
            return None;
        }
        let deaths = self.headers(frame)?.find("x-death")?.container()?;
        let (newest, oldest) = (deaths.entries().next()?.container()?, deaths.entries().last()?.container()?);
        let key = || oldest.find("routing-keys")?.container()?.entries().next()?.text();
        let route = key().map(|key| Route { exchange: oldest.text("exchange"), key });
        Some(Death { reason: newest.text("reason")?, queue: newest.text("queue")?, route })
    }

    pub fn walk(&self, frame: &[u8], visitor: &mut dyn Visitor) {
        for (index, &(name, kind)) in PROPERTIES.iter().enumerate() {
            let wire = &frame[self.span(index)];
            if wire.is_empty() {
                continue;
            }
            let mut data = Cursor::new(&wire[prefix_length(kind)..]);
            let table = Container::table(data);
            let field = match kind {
                Table => Field::new(name, Value::Map(&table)),
                Octet => Field::new(name, wire[0]),
                LongLong => Field::new(name, data.u64().unwrap_or(0)).typed(WireType::Timestamp),
                _ => Field::new(name, data.rest()),
            };
            visitor.field(field.at(wire));
        }
    }
}
