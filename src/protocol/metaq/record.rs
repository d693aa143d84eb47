//! A message, which has the same bytes in a put, in a value and in a segment file.

use crate::model::*;
use crate::util::cursor::{Cursor, Flaw};

pub const ENVELOPE: &[FieldDefinition] = definitions![
    topic: Text, partition: Number, group: Text, offset: Number,
];

pub const PROPERTIES: &[FieldDefinition] = definitions![
    message_id: Text, flag: Number, attribute: Text, checksum: Number, checksum_ok: Flag,
];

pub const HEADER: usize = 20;
const HAS_ATTRIBUTE: i32 = 1;
/// The checksum of a put that is not to be verified.
pub const UNCHECKED: i32 = -1;

/// What a broker stores in front of a message's data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// Of the data. A negative one is above [`Header::LONGEST`].
    pub length: usize,
    pub checksum: u32,
    id: i64,
    pub flag: i32,
}

impl Header {
    pub const LONGEST: usize = i32::MAX as usize;

    pub fn read(bytes: &[u8]) -> Option<Header> {
        let mut bytes = Cursor::new(bytes);
        let (length, checksum) = (bytes.u32().ok()? as usize, bytes.u32().ok()?);
        Some(Header {
            length,
            checksum,
            id: bytes.i64().ok()?,
            flag: bytes.i32().ok()?,
        })
    }

    /// Zeros pass for an empty record, but no broker gives the id 0.
    pub fn is_blank(self) -> bool {
        self == Header {
            length: 0,
            checksum: 0,
            id: 0,
            flag: 0,
        }
    }

    pub fn resized(self, length: usize) -> Header {
        Header { length, ..self }
    }

    pub fn with(self, data: Body<'_>) -> Content<'_> {
        Content {
            id: Some(self.id),
            flag: self.flag,
            checksum: Some(self.checksum as i32),
            data,
        }
    }
}

pub fn checksum(data: &[u8]) -> u32 {
    crc32fast::hash(data) & 0x7fff_ffff
}

/// Where the body starts in a message's data: behind the attribute, if there is one and its length fits.
pub fn body_start(flag: i32, data: &Body<'_>) -> usize {
    let length = Cursor::new(data.bytes)
        .u32()
        .ok()
        .filter(|_| flag & HAS_ATTRIBUTE != 0);
    length
        .map(|length| 4 + length as usize)
        .filter(|&start| start as u64 <= data.size)
        .unwrap_or(0)
}

/// Where a message is, as far as that is known.
#[derive(Clone, Copy, Default)]
pub struct Place<'a> {
    pub topic: Option<&'a [u8]>,
    pub partition: Option<i64>,
    pub group: Option<&'a [u8]>,
    pub offset: Option<i64>,
}

impl Place<'_> {
    pub fn plus(self, bytes: u64) -> Self {
        Place {
            offset: self
                .offset
                .and_then(|offset| offset.checked_add_unsigned(bytes)),
            ..self
        }
    }

    fn describe(&self, kind: Kind, id: Option<i64>) -> String {
        let topic = self.topic.map(lossy);
        let log = topic.map(|topic| {
            self.partition
                .map_or(topic.clone(), |number| format!("{topic}-{number}"))
        });
        match (log, self.offset) {
            (Some(log), _) if kind == Kind::Publish => format!("put to {log}"),
            (Some(log), Some(offset)) => format!("record at offset {offset} of {log}"),
            _ => format!("record with id {}", id.unwrap_or_default()),
        }
    }
}

impl Fields for Place<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        visitor.put_some("topic", self.topic);
        visitor.put_some("partition", self.partition);
        visitor.put_some("group", self.group);
        visitor.put_some("offset", self.offset);
    }
}

pub struct Content<'a> {
    pub id: Option<i64>,
    pub flag: i32,
    pub checksum: Option<i32>,
    /// The attribute, if there is one, and the payload.
    pub data: Body<'a>,
}

/// Content that has been taken apart and checked.
pub struct Opened<'a> {
    kind: Kind,
    place: Place<'a>,
    content: Content<'a>,
    attribute: Option<&'a [u8]>,
    payload: Body<'a>,
    /// The checksum that the data has, if one was stated and the data is all there.
    computed: Option<u32>,
    /// Its position counts from the start of the data.
    pub flaw: Option<Flaw>,
}

impl<'a> Content<'a> {
    /// Returns `None` if the capture lacks a part of the attribute.
    pub fn open(self, kind: Kind, place: Place<'a>) -> Option<Opened<'a>> {
        let (data, mut payload, mut attribute, mut flaw) = (self.data, self.data, None, None);
        if self.flag & HAS_ATTRIBUTE != 0 {
            let mut cursor = Cursor::new(data.bytes);
            match cursor.u32().and_then(|length| cursor.take(length as usize)) {
                Ok(text) => {
                    attribute = Some(text);
                    payload = Body {
                        size: data.size - cursor.position() as u64,
                        bytes: cursor.rest(),
                        ..data
                    };
                }
                Err(_) if data.is_whole() => {
                    flaw = Some(Flaw::expected("an attribute within the message", 0))
                }
                Err(_) => return None,
            }
        }
        let is_checked = self
            .checksum
            .is_some_and(|stated| kind != Kind::Publish || stated != UNCHECKED);
        let computed = (is_checked && data.is_whole()).then(|| checksum(data.bytes));
        Some(Opened {
            kind,
            place,
            content: self,
            attribute,
            payload,
            computed,
            flaw,
        })
    }
}

impl Opened<'_> {
    /// The id is not offered to the analysis. A put has none, so only content can tie it to its fetches.
    pub fn message(&self) -> Message<'_> {
        let route = Route {
            exchange: None,
            key: self.place.topic.unwrap_or_default(),
        };
        Message {
            envelope: &self.place,
            properties: self,
            route,
            ..Message::new(self.kind, self.payload)
        }
    }

    pub fn mismatch(&self) -> Option<Fault> {
        let (stated, computed) = (self.content.checksum? as u32, self.computed?);
        (stated != computed).then(|| Fault::Checksum {
            place: self.place.describe(self.kind, self.content.id),
            stated,
            computed,
        })
    }
}

impl Fields for Opened<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let Content {
            id, flag, checksum, ..
        } = self.content;
        if let Some(id) = id {
            // As a number, tools that read JSON would round it.
            visitor.put("message_id", itoa::Buffer::new().format(id));
        }
        visitor.put("flag", flag);
        if let Some(attribute) = self.attribute {
            visitor.field(Field::new("attribute", attribute).at(attribute));
        }
        visitor.put_some("checksum", checksum);
        visitor.put_some(
            "checksum_ok",
            self.computed
                .map(|computed| Some(computed as i32) == checksum),
        );
    }
}
