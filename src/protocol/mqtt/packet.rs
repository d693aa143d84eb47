//! Reads the fields of a control packet, and checks that they fill it exactly.

use super::connect::Connect;
use super::header::{Header, PacketType, string};
use super::limits::FILTERS;
use super::properties::{Properties, Property, Subject, TOPIC_ALIAS};
use super::version::Version;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// A control packet whose fields have been read.
pub struct Packet<'a> {
    pub header: Header,
    /// The version by whose layout it was read.
    pub version: Version,
    pub packet_id: Option<u16>,
    pub properties: Properties<'a>,
    pub content: Content<'a>,
}

/// The fields that depend on a packet's type.
pub enum Content<'a> {
    Connect(Connect<'a>),
    ConnAck {
        session_present: bool,
        code: u8,
    },
    Publish(Publish<'a>),
    /// The topic filters of a SUBSCRIBE or an UNSUBSCRIBE.
    Filters(Filters<'a>),
    /// The reason code for each of those filters. An UNSUBACK of MQTT 3 has none.
    Codes(&'a [u8]),
    /// Any other packet has at most a reason code. One that is left out means success.
    Code(Option<u8>),
}

/// The fields of a PUBLISH, except for its packet id and its properties.
#[derive(Clone, Copy)]
pub struct Publish<'a> {
    /// The topic is empty if an alias stands for it.
    pub topic: &'a [u8],
    /// Where the payload starts in the packet.
    pub payload_start: usize,
}

/// A list of topic filters that has been checked, and is still encoded.
#[derive(Clone, Copy)]
pub struct Filters<'a> {
    bytes: &'a [u8],
    /// Whether each is followed by a byte of options, as in a SUBSCRIBE.
    has_options: bool,
}

/// A topic filter, with its byte of options if it is in a SUBSCRIBE.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    pub text: &'a [u8],
    pub options: Option<u8>,
}

/// Why a packet could not be read.
#[derive(Clone, Copy)]
pub enum Unreadable {
    Malformed(Flaw),
    /// Its first bytes are valid, but some that are needed are not there.
    Cut,
}

impl<'a> Packet<'a> {
    /// Reads the packet that has this header. `bytes` start with the header, and may stop before
    /// the packet's end. Only a PUBLISH can then be read, once the bytes show where its payload is.
    pub fn read(header: Header, bytes: &'a [u8], version: Version) -> Result<Self, Unreadable> {
        let is_cut = bytes.len() < header.packet_size();
        let mut packet = Packet {
            header,
            version,
            packet_id: None,
            properties: Properties::default(),
            content: Content::Code(None),
        };
        let cursor = &mut Cursor::new(bytes);
        let content = cursor
            .take(header.size)
            .and_then(|_| packet.read_fields(cursor));
        match content {
            Err(flaw) if is_cut && is_cut_off(flaw, header) => Err(Unreadable::Cut),
            Err(flaw) => Err(Unreadable::Malformed(flaw)),
            Ok(content @ Content::Publish(_)) => Ok(Packet { content, ..packet }),
            Ok(Content::Filters(_) | Content::Codes(_)) if is_cut => Err(Unreadable::Cut),
            Ok(_) if cursor.position() < header.packet_size() => {
                let flaw = cursor.flaw(Problem::Expected("the end of the packet"));
                Err(Unreadable::Malformed(flaw))
            }
            Ok(content) => Ok(Packet { content, ..packet }),
        }
    }

    fn read_fields(&mut self, cursor: &mut Cursor<'a>) -> Read<Content<'a>> {
        match self.header.packet_type {
            PacketType::Connect => {
                let (connect, properties) = Connect::read(cursor)?;
                self.version = Version::of_level(connect.level);
                self.properties = properties;
                Ok(Content::Connect(connect))
            }
            PacketType::ConnAck => self.read_connack(cursor),
            PacketType::Publish => self.read_publish(cursor).map(Content::Publish),
            PacketType::PubAck | PacketType::PubRec | PacketType::PubRel | PacketType::PubComp => {
                self.packet_id = Some(cursor.u16()?);
                self.read_optional_code(cursor)
            }
            PacketType::Subscribe | PacketType::Unsubscribe => {
                self.read_id_and_properties(cursor)?;
                let has_options = self.header.packet_type == PacketType::Subscribe;
                Filters::read(cursor, has_options).map(Content::Filters)
            }
            PacketType::UnsubAck if self.version == Version::V3 => {
                self.packet_id = Some(cursor.u16()?);
                Ok(Content::Code(None))
            }
            PacketType::SubAck | PacketType::UnsubAck => {
                self.read_id_and_properties(cursor)?;
                let codes = cursor.take(cursor.rest().len().max(1))?;
                Ok(Content::Codes(codes))
            }
            PacketType::PingReq | PacketType::PingResp => Ok(Content::Code(None)),
            PacketType::Auth if self.version == Version::V3 => {
                Err(Flaw::expected("a packet type of MQTT 3", 0))
            }
            PacketType::Disconnect | PacketType::Auth => self.read_optional_code(cursor),
        }
    }

    fn read_connack(&mut self, cursor: &mut Cursor<'a>) -> Read<Content<'a>> {
        let flags = cursor.u8()?;
        if flags > 1 {
            return Err(Flaw::expected(
                "no flag but session present",
                self.header.size,
            ));
        }
        let code = cursor.u8()?;
        // A broker that knows only MQTT 3 refuses a newer client in its own form.
        if self.has_optional_field(cursor) {
            self.properties = Properties::read(cursor)?;
        } else {
            self.version = Version::V3;
        }
        Ok(Content::ConnAck {
            session_present: flags == 1,
            code,
        })
    }

    fn read_publish(&mut self, cursor: &mut Cursor<'a>) -> Read<Publish<'a>> {
        let topic = string(cursor)?;
        if self.header.qos() > 0 {
            self.packet_id = Some(cursor.u16()?);
        }
        let block_start = cursor.position();
        if self.version == Version::V5 {
            self.properties = Properties::read_captured(cursor)?;
        }

        let properties = self.properties;
        let payload_start = cursor.position() + properties.unread;
        let is_misplaced = |property: Property<'_>| property.subject == Subject::Control;
        if payload_start > self.header.packet_size() {
            Err(Flaw::expected(
                "properties that fit the packet",
                block_start,
            ))
        } else if properties.iter().any(is_misplaced) {
            Err(Flaw::expected("the properties of a PUBLISH", block_start))
        } else if topic.is_empty()
            && properties.unread == 0
            && properties.number(TOPIC_ALIAS).is_none()
        {
            Err(Flaw::expected("a topic or its alias", self.header.size))
        } else {
            Ok(Publish {
                topic,
                payload_start,
            })
        }
    }

    fn read_id_and_properties(&mut self, cursor: &mut Cursor<'a>) -> Read<()> {
        self.packet_id = Some(cursor.u16()?);
        if self.version == Version::V5 {
            self.properties = Properties::read(cursor)?;
        }
        Ok(())
    }

    /// Reads the end of a packet that may stop before its reason code, or before its properties.
    fn read_optional_code(&mut self, cursor: &mut Cursor<'a>) -> Read<Content<'a>> {
        let mut code = None;
        if self.has_optional_field(cursor) {
            code = Some(cursor.u8()?);
        }
        if self.has_optional_field(cursor) {
            self.properties = Properties::read(cursor)?;
        }
        Ok(Content::Code(code))
    }

    fn has_optional_field(&self, cursor: &Cursor<'_>) -> bool {
        self.version == Version::V5 && cursor.position() < self.header.packet_size()
    }

    /// Returns the packet's one reason code, which is 0 for success or if it has none.
    pub fn code(&self) -> u8 {
        match self.content {
            Content::ConnAck { code, .. } | Content::Code(Some(code)) => code,
            _ => 0,
        }
    }
}

/// Returns whether the field that ran out of bytes would fit into the whole packet.
fn is_cut_off(flaw: Flaw, header: Header) -> bool {
    matches!(flaw.problem, Problem::Short(needed) if flaw.at + needed <= header.packet_size())
}

impl<'a> Filters<'a> {
    /// Reads one or more filters, up to the cursor's end.
    fn read(cursor: &mut Cursor<'a>, has_options: bool) -> Read<Filters<'a>> {
        let bytes = cursor.rest();
        for _ in 0..FILTERS.max {
            Filter::read(cursor, has_options)?;
            if cursor.is_empty() {
                return Ok(Filters { bytes, has_options });
            }
        }
        Err(cursor.flaw(Problem::Beyond(&FILTERS)))
    }

    pub fn iter(self) -> impl Iterator<Item = Filter<'a>> {
        let mut cursor = Cursor::new(self.bytes);
        std::iter::from_fn(move || Filter::read(&mut cursor, self.has_options).ok())
    }
}

impl<'a> Filter<'a> {
    fn read(cursor: &mut Cursor<'a>, has_options: bool) -> Read<Filter<'a>> {
        let text = string(cursor)?;
        if text.is_empty() {
            return Err(cursor.flaw(Problem::Expected("a topic filter")));
        }
        let options = has_options.then(|| cursor.u8()).transpose()?;
        Ok(Filter { text, options })
    }

    /// Returns the highest QoS at which the client wants deliveries.
    pub fn qos(self) -> Option<u8> {
        self.options.map(|options| options & 0b11)
    }
}
