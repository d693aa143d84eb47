//! The content header, which holds the size of a body and the properties of the basic class.

use super::arg_reader::Type;
use super::methods::BASIC_CLASS;
use super::table::{Container, Entry, TABLE_PREFIX_SIZE};
use crate::model::{
    Bodies, Death, Disclosure, Field, Fields, Guarded, PUBLISHER_HEADERS, ReplyWanted, Route,
    Secrets, Time, Value, Visitor, WireType, creation_time,
};
use crate::util::cursor::{Cursor, Flaw, Read};

/// The flag of the first property. Each further property has the next lower bit.
const FIRST_PROPERTY_FLAG: u16 = 0x8000;

/// The headers that show that a message has been in a queue before.
const FORWARDING_HEADERS: [&str; 3] = ["x-death", "x-shovelled", "x-received-from"];

/// Defines [`Property`], [`PROPERTIES`] and the code that reads them. Each row has a variant, a
/// name and a type.
macro_rules! properties {
    ($($property:ident $name:literal $type:ident;)*) => {
        /// A property's index in [`PROPERTIES`].
        #[derive(Clone, Copy)]
        pub enum Property { $($property,)* }

        /// The name and type of each property, in the order of their flags and of their values.
        pub const PROPERTIES: [(&str, Type); 14] = [$(($name, Type::$type),)*];

        impl<'a> ContentHeader<'a> {
            /// Reads the properties whose flags are set. At the first that does not fit, it fails
            /// and leaves the cursor at its start.
            #[inline(always)]
            fn read_properties(&mut self, flags: u16, payload: &mut Cursor<'a>) -> Read<()> {
                $(if flags & FIRST_PROPERTY_FLAG >> Property::$property as u16 != 0 {
                    let value = read_value(Type::$type, payload)?;
                    self.properties[Property::$property as usize] = Some(value);
                })*
                Ok(())
            }
        }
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

/// A content header that has been checked. Its properties stay in the bytes of its frame.
#[derive(Default)]
pub struct ContentHeader<'a> {
    pub body_size: u64,
    /// The value of each property that is set, without its length prefix.
    properties: [Option<&'a [u8]>; PROPERTIES.len()],
    /// The rest of the payload behind the flags, in which those values follow each other.
    encoded_properties: &'a [u8],
    /// Whether there is an `x-death` header.
    pub dead_lettered: bool,
    /// Whether there is a `JMSDeliveryMode` header, which RabbitMQ's JMS client always sets.
    pub mentions_jms: bool,
    /// Whether there is an `x-stream-offset` header, which a delivery from a stream has.
    pub from_stream: bool,
    /// Whether the headers suggest that a `reply_to` property really asks for a reply.
    pub reply_wanted: ReplyWanted,
    /// The `timestamp_in_ms` header, which RabbitMQ can be set to add to each publish.
    timestamp_in_ms: Option<i64>,
}

impl<'a> ContentHeader<'a> {
    /// Fills a default header from a frame's payload. Returns an error if the part before the
    /// properties cannot be read. Otherwise it returns the first flaw among the properties, if
    /// there is one, and keeps the properties before that.
    pub fn read(&mut self, mut payload: Cursor<'a>) -> Read<Option<Flaw>> {
        let start = payload.position();
        if payload.u16()? != BASIC_CLASS {
            return Err(Flaw::expected("a content header of the basic class", start));
        }
        let _weight = payload.u16()?;
        let body_size = payload.u64()?;
        let flags = payload.u16()?;
        self.body_size = body_size;
        self.encoded_properties = payload.rest();
        let all_fit = self.read_properties(flags, &mut payload).is_ok();

        if let Some(headers) = self.get(Property::Headers) {
            let headers = Container::table(payload.over(headers));
            if let Err(flaw) = headers.check_with(|entry| self.note_header(entry)) {
                return Ok(Some(flaw));
            }
        }
        let expected = if !all_fit {
            "a property that fits in its frame"
        } else if !payload.is_empty() {
            "the frame to end after the properties"
        } else {
            return Ok(None);
        };
        Ok(Some(Flaw::expected(expected, payload.position())))
    }

    /// Notes what an entry of the `headers` table says about the message.
    #[inline(always)]
    fn note_header(&mut self, entry: &Entry<'_>) {
        match entry.name {
            b"x-death" => self.dead_lettered = true,
            b"JMSDeliveryMode" => self.mentions_jms = true,
            b"x-stream-offset" => self.from_stream = true,
            b"timestamp_in_ms" => self.timestamp_in_ms = entry.integer(),
            // Celery and NServiceBus give every message a reply address.
            b"task" | b"NServiceBus.MessageIntent" => {
                self.reply_wanted = self.reply_wanted.max(ReplyWanted::Perhaps);
            }
            b"ignore_result" if entry.as_u32() == Some(1) => self.reply_wanted = ReplyWanted::No,
            _ => {}
        }
    }

    pub fn get(&self, property: Property) -> Option<&'a [u8]> {
        self.properties[property as usize]
    }

    /// The name and the value of each property that is set and holds a string.
    pub fn strings(&self) -> impl Iterator<Item = (&'static str, &'a [u8])> {
        let all = PROPERTIES.into_iter().zip(self.properties);
        all.filter(|((_, property_type), _)| *property_type == Type::ShortStr)
            .filter_map(|((name, _), value)| Some((name, value?)))
    }

    /// The bytes after the last property that fits. A correct frame has none.
    pub fn trailing_bytes(&self) -> &'a [u8] {
        let mut end = 0;
        for (&(_, property_type), value) in PROPERTIES.iter().zip(self.properties) {
            if let Some(value) = value {
                end += prefix_size(property_type) + value.len();
            }
        }
        &self.encoded_properties[end..]
    }

    pub fn headers(&self) -> Option<Container<'a>> {
        Some(Container::table(Cursor::new(self.get(Property::Headers)?)))
    }

    /// When the message was made. The header is preferred, because the property has only seconds.
    #[inline]
    pub fn created(&self) -> Option<Time> {
        let property = || Cursor::new(self.get(Property::Timestamp)?).i64().ok();
        creation_time(self.timestamp_in_ms.or_else(property)?)
    }

    /// What the client that publishes this message to `exchange` calls itself.
    pub fn publisher(&self, exchange: &[u8]) -> Option<&'a [u8]> {
        let find = |name| self.headers()?.find(name);
        // A message that is only passed on still has the name of its first publisher.
        if FORWARDING_HEADERS
            .into_iter()
            .any(|name| find(name).is_some())
        {
            return None;
        }
        // Celery's headers have names that others could use for something else.
        let celery_header = match exchange {
            b"celeryev" => Some("hostname"),
            _ => find("task").map(|_| "origin"),
        };
        let headers = PUBLISHER_HEADERS.into_iter().chain(celery_header);
        let in_headers = headers.filter_map(|name| find(name)?.text());
        let mut names = self.get(Property::AppId).into_iter().chain(in_headers);
        names.find(|name| !name.is_empty())
    }

    /// Reads the `x-death` header, in which RabbitMQ lists a message's deaths, the newest first.
    pub fn death(&self) -> Option<Death<'a>> {
        if !self.dead_lettered {
            return None;
        }
        let deaths = self.headers()?.find("x-death")?.container()?;
        let newest = deaths.entries().next()?.container()?;
        let oldest = deaths.entries().last()?.container()?;

        let mut rejections = 0u32;
        for death in deaths.entries().filter_map(|entry| entry.container()) {
            if death.text("reason") == Some(b"rejected") {
                let count = death.find("count").and_then(|count| count.as_u32());
                rejections = rejections.saturating_add(count.unwrap_or(1));
            }
        }
        Some(Death {
            reason: newest.text("reason")?,
            queue: newest.text("queue")?,
            route: route_before(oldest),
            rejections,
        })
    }

    /// Shows the properties that are set to a visitor.
    pub fn walk(&self, disclosure: Disclosure, visitor: &mut dyn Visitor) {
        let mut encoded = Cursor::new(self.encoded_properties);
        for (&(name, property_type), &value) in PROPERTIES.iter().zip(&self.properties) {
            let Some(value) = value else { continue };
            let wire = encoded
                .take(prefix_size(property_type) + value.len())
                .unwrap_or_default();
            let headers = |visitor: &mut dyn Visitor| walk_headers(value, disclosure, visitor);
            let headers = Guarded(&headers, disclosure.secrets);
            let field = match property_type {
                Type::Table => Field::new(name, Value::Map(&headers)),
                Type::Octet => Field::new(name, value[0]),
                Type::LongLong => {
                    let seconds = Cursor::new(value).u64().unwrap_or(0);
                    Field::new(name, seconds).typed(WireType::Timestamp)
                }
                _ => Field::new(name, value),
            };
            visitor.field(field.at(wire));
        }
    }
}

/// The size of the length that comes before a property's value.
const fn prefix_size(property_type: Type) -> usize {
    match property_type {
        Type::ShortStr => 1,
        Type::Table => TABLE_PREFIX_SIZE,
        _ => 0,
    }
}

/// Reads a property's value. If that does not fit, the cursor stays at its start.
#[inline(always)]
fn read_value<'a>(property_type: Type, cursor: &mut Cursor<'a>) -> Read<&'a [u8]> {
    let mut rest = *cursor;
    let size = match property_type {
        Type::ShortStr => rest.u8()?.into(),
        Type::Table => rest.u32()? as usize,
        Type::Octet => 1,
        // The only other type among the properties is that of the timestamp.
        _ => 8,
    };
    let value = rest.take(size)?;
    *cursor = rest;
    Ok(value)
}

/// Where a message had been published to before this entry of `x-death` was made.
fn route_before(death: Container<'_>) -> Option<Route<'_>> {
    let routing_keys = death.find("routing-keys")?.container()?;
    Some(Route {
        exchange: death.text("exchange"),
        key: routing_keys.entries().next()?.text()?,
    })
}

/// Shows the entries of the `headers` table. If bodies are hidden, so are the headers that
/// quote a body.
fn walk_headers(table: &[u8], disclosure: Disclosure, visitor: &mut dyn Visitor) {
    Container::table(Cursor::new(table)).walk(&mut |mut field: Field<'_>| {
        if disclosure.bodies == Bodies::SizeOnly && quotes_body(field.name) {
            field.value = Value::Text(Secrets::MASK);
        }
        visitor.field(field);
    });
}

/// Returns whether this is a header in which Celery repeats a task's arguments, which are its body.
pub fn quotes_body(header_name: &[u8]) -> bool {
    matches!(header_name, b"argsrepr" | b"kwargsrepr")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(name: &str, type_letter: u8, value: &[u8]) -> Vec<u8> {
        [&[name.len() as u8], name.as_bytes(), &[type_letter], value].concat()
    }

    fn sized(bytes: &[u8]) -> Vec<u8> {
        [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
    }

    fn text(name: &str, text: &str) -> Vec<u8> {
        entry(name, b'S', &sized(text.as_bytes()))
    }

    /// Calls `check` with a content header that has only these headers.
    fn with_headers(entries: &[Vec<u8>], check: impl FnOnce(ContentHeader<'_>)) {
        let payload = [
            &[0, 60][..],
            &[0; 10],
            &[0x20, 0],
            &sized(&entries.concat()),
        ]
        .concat();
        let mut header = ContentHeader::default();
        assert_eq!(header.read(Cursor::new(&payload)), Ok(None));
        check(header);
    }

    #[test]
    fn celerys_headers_name_the_publisher_only_on_its_own_messages() {
        let (origin, hostname) = (text("origin", "gen1@web"), text("hostname", "worker@h1"));
        for (entries, exchange, expected) in [
            (
                vec![text("task", "add"), origin.clone()],
                "",
                Some("gen1@web"),
            ),
            (vec![hostname.clone()], "celeryev", Some("worker@h1")),
            (vec![origin, hostname], "logs", None),
            (vec![text("JMSXAppID", "shop")], "", Some("shop")),
            (
                vec![text("JMSXAppID", "shop"), text("x-shovelled", "")],
                "",
                None,
            ),
        ] {
            with_headers(&entries, |header| {
                assert_eq!(
                    header.publisher(exchange.as_bytes()),
                    expected.map(str::as_bytes)
                );
            });
        }
    }

    #[test]
    fn the_brokers_timestamp_keeps_its_milliseconds() {
        let stamped = entry("timestamp_in_ms", b'l', &1_798_518_970_123i64.to_be_bytes());
        with_headers(&[stamped], |header| {
            assert_eq!(header.created(), Some(Time(1_798_518_970_123_000_000)));
        });
    }

    #[test]
    fn a_negative_count_stands_for_one_death() {
        for (count, expected) in [(50i32, 50), (-1, 1)] {
            let count = entry("count", b'I', &count.to_be_bytes());
            let death = [text("reason", "rejected"), text("queue", "jobs"), count].concat();
            let deaths = [vec![b'F'], sized(&death)].concat();
            with_headers(&[entry("x-death", b'A', &sized(&deaths))], |header| {
                assert_eq!(header.death().map(|death| death.rejections), Some(expected));
            });
        }
    }
}
