//! The content header: a body's size and the fourteen properties.

use super::methods::Type::{self, LongLong, Octet, ShortStr, Table};
use super::table::Container;
use crate::model::{
    Death, Disclosure, Field, Fields, Guarded, ReplyWanted, Route, Secrets, Sensitive, Value,
    Visitor, WireType,
};
use crate::util::cursor::{Cursor, Flaw, Read};

pub const BASIC_CLASS: u16 = 60;

macro_rules! properties {
    ($($property:ident $name:literal $kind:ident;)*) => {
        /// A property's place in [`PROPERTIES`], which is also the place of its flag.
        #[derive(Clone, Copy)]
        #[expect(dead_code, reason = "the decoder looks only some of them up by name")]
        pub enum Property { $($property,)* }

        pub const PROPERTIES: [(&str, Type); 14] = [$(($name, $kind),)*];


    };
}

properties! {
    ContentType "content_type" ShortStr;
    ContentEncoding "content_encoding" ShortStr;
    Headers "headers" Table;
    DeliveryMode "delivery_mode" Octet;
    Priority "priority" Octet;
    CorrelationId "correlation_id" ShortStr;
    ReplyTo "reply_to" ShortStr;
    Expiration "expiration" ShortStr;
    MessageId "message_id" ShortStr;
    Timestamp "timestamp" LongLong;
    MessageType "type" ShortStr;
    UserId "user_id" ShortStr;
    AppId "app_id" ShortStr;
    ClusterId "cluster_id" ShortStr;
}

#[derive(Default)]
pub struct Header<'a> {
    pub body_size: u64,
    properties: [Option<&'a [u8]>; PROPERTIES.len()],
    /// Those that are set, one after the other.
    encoded: &'a [u8],
    pub dead_lettered: bool,
    pub mentions_jms: bool,
    pub from_stream: bool,
    pub reply_wanted: ReplyWanted,
}

const fn prefix_length(kind: Type) -> usize {
    match kind {
        ShortStr => 1,
        Table => 4,
        _ => 0,
    }
}

/// Moves past a value and its prefix only if both fit.
fn value<'a>(kind: Type, payload: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let mut rest = *payload;
    let size = match kind {
        ShortStr => rest.u8().ok()?.into(),
        Table => rest.u32().ok()? as usize,
        Octet => 1,
        _ => 8,
    };
    rest.take(size).ok().inspect(|_| *payload = rest)
}

impl<'a> Header<'a> {
    /// Fills a blank header. Also gives the first flaw among the properties, and keeps those before it.
    pub fn read(&mut self, mut payload: Cursor<'a>) -> Read<Option<Flaw>> {
        if payload.u16()? != BASIC_CLASS {
            return Err(Flaw::expected(
                "a content header of the basic class",
                payload.position() - 2,
            ));
        }
        let (_weight, body_size, flags) = (payload.u16()?, payload.u64()?, payload.u16()?);
        (self.body_size, self.encoded) = (body_size, payload.rest());
        let all_fit = self.split(flags, &mut payload).is_some();
        if let Some(table) = self.get(Property::Headers) {
            let checked = Container::table(payload.over(table)).check(|entry| match entry.name {
                b"x-death" => self.dead_lettered = true,
                b"JMSDeliveryMode" => self.mentions_jms = true,
                b"x-stream-offset" => self.from_stream = true,
                // Celery and NServiceBus give every message a reply address.
                b"task" | b"NServiceBus.MessageIntent" => {
                    self.reply_wanted = self.reply_wanted.max(ReplyWanted::Perhaps)
                }
                b"ignore_result" if entry.count() == Some(1) => self.reply_wanted = ReplyWanted::No,
                _ => {}
            });
            if let Err(flaw) = checked {
                return Ok(Some(flaw));
            }
        }
        Ok(match (all_fit, payload.is_empty()) {
            (false, _) => Some(Flaw::expected(
                "a property that fits in its frame",
                payload.position(),
            )),
            (_, false) => Some(Flaw::expected(
                "the frame to end after the properties",
                payload.position(),
            )),
            _ => None,
        })
    }

    /// Finds the properties that `flags` say are set. Stops at the first that does not fit.
    fn split(&mut self, flags: u16, payload: &mut Cursor<'a>) -> Option<()> {
        for (index, &(_, kind)) in PROPERTIES.iter().enumerate() {
            if flags & (0x8000 >> index) != 0 {
                self.properties[index] = Some(value(kind, payload)?);
            }
        }
        Some(())
    }

    pub fn get(&self, property: Property) -> Option<&'a [u8]> {
        self.properties[property as usize]
    }

    /// The bytes after the last property that fits.
    pub fn surplus(&self) -> &'a [u8] {
        let sizes = PROPERTIES
            .iter()
            .zip(self.properties)
            .filter_map(|(&(_, kind), value)| Some(prefix_length(kind) + value?.len()));
        &self.encoded[sizes.sum()..]
    }

    pub fn headers(&self) -> Option<Container<'a>> {
        Some(Container::table(Cursor::new(self.get(Property::Headers)?)))
    }

    /// RabbitMQ lists a message's deaths, the newest first.
    pub fn death(&self) -> Option<Death<'a>> {
        let deaths = self
            .headers()
            .filter(|_| self.dead_lettered)?
            .find("x-death")?
            .container()?;
        let (newest, oldest) = (
            deaths.entries().next()?.container()?,
            deaths.entries().last()?.container()?,
        );
        let key = || {
            oldest
                .find("routing-keys")?
                .container()?
                .entries()
                .next()?
                .text()
        };
        let route = key().map(|key| Route {
            exchange: oldest.text("exchange"),
            key,
        });
        let rejections = (deaths.entries().filter_map(|death| death.container()))
            .filter(|death| death.text("reason") == Some(b"rejected"))
            .map(|death| {
                death
                    .find("count")
                    .and_then(|count| count.count())
                    .unwrap_or(1)
            })
            .fold(0, u32::saturating_add);
        Some(Death {
            reason: newest.text("reason")?,
            queue: newest.text("queue")?,
            route,
            rejections,
        })
    }

    pub fn walk(&self, disclosure: Disclosure, visitor: &mut dyn Visitor) {
        let mut encoded = Cursor::new(self.encoded);
        for (&(name, kind), value) in PROPERTIES.iter().zip(&self.properties) {
            let Some(value) = value else { continue };
            let wire = encoded
                .take(prefix_length(kind) + value.len())
                .unwrap_or_default();
            let mut data = Cursor::new(value);
            let table = Container::table(data);
            let table = |visitor: &mut dyn Visitor| {
                (&table as &dyn Fields).each(|field| match field.name {
                    name if disclosure.hides(Sensitive::Body) && quotes_body(name) => visitor
                        .field(Field {
                            value: Value::Text(Secrets::MASK),
                            ..field
                        }),
                    _ => visitor.field(field),
                })
            };
            let table = Guarded(&table, disclosure.secrets);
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

/// Celery repeats a task's arguments, which are its body, in these headers.
pub fn quotes_body(header: &[u8]) -> bool {
    matches!(header, b"argsrepr" | b"kwargsrepr")
}
