//! Reads a message, whose data is the same in a put, in a value and in a segment file.
//!
//! The data is the body, with an *attribute* in front if a flag says so. The attribute is a text
//! that the producer chooses, preceded by its length. In a put, the line gives the flag and the
//! checksum. In a value or a file, a [`Header`] gives them, and with the data it makes a *record*.

use crate::model::{
    Bodies, Body, Disclosure, Fault, Field, FieldDefinition, Fields, Kind, Message, Put, Route,
    Sensitive, Visitor, definitions, lossy, pseudonym,
};
use crate::protocol::Emitter;
use crate::util::cursor::{Cursor, Flaw};

/// The fields that a [`Location`] shows.
pub const ENVELOPE: &[FieldDefinition] = definitions![
    topic: Text, partition: Number, group: Text, offset: Number,
];

/// The fields that a [`ParsedMessage`] shows.
pub const PROPERTIES: &[FieldDefinition] = definitions![
    message_id: Text, flag: Number, attribute: Text, checksum: Number, checksum_ok: Flag,
];

pub const HEADER_SIZE: usize = 20;
/// The offset of the checksum within a header.
pub const CHECKSUM_OFFSET: usize = 4;
/// A put states this checksum to say that its data is not to be verified.
pub const UNCHECKED: i32 = -1;
/// The bit of a message's flag which says that its data starts with an attribute.
const HAS_ATTRIBUTE: i32 = 1;
/// A checksum is a CRC-32 without its top bit, so that it is not negative in Java.
const CHECKSUM_BITS: u32 = 0x7fff_ffff;

/// What a broker stores in front of a message's data.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Header {
    /// The length of the data. It is read as unsigned, so a negative one is very large.
    pub length: usize,
    pub checksum: u32,
    id: i64,
    pub flag: i32,
}

impl Header {
    /// Reads the header at the start of `bytes`, or returns `None` if they are too few.
    pub fn read(bytes: &[u8]) -> Option<Header> {
        let mut cursor = Cursor::new(bytes);
        Some(Header {
            length: cursor.u32().ok()? as usize,
            checksum: cursor.u32().ok()?,
            id: cursor.i64().ok()?,
            flag: cursor.i32().ok()?,
        })
    }

    /// Returns whether all its bytes are zero. They would pass for an empty record, but no broker
    /// gives a message the id 0.
    pub fn is_all_zeros(self) -> bool {
        self == Header::default()
    }

    pub fn has_negative_length(self) -> bool {
        self.length > i32::MAX as usize
    }

    /// Returns whether any data could have the checksum that the header states.
    pub fn has_possible_checksum(self) -> bool {
        self.checksum <= CHECKSUM_BITS
    }

    pub fn with_length(self, length: usize) -> Header {
        Header { length, ..self }
    }

    pub fn with_data(self, data: Body<'_>) -> RawMessage<'_> {
        RawMessage {
            id: Some(self.id),
            flag: self.flag,
            checksum: Some(self.checksum as i32),
            data,
        }
    }
}

pub fn checksum(data: &[u8]) -> u32 {
    crc32fast::hash(data) & CHECKSUM_BITS
}

/// Returns where the body starts in a message's data. That is behind the attribute, if there is one
/// and its length fits in the data, and otherwise at 0.
pub fn body_start(flag: i32, data: &Body<'_>) -> usize {
    if flag & HAS_ATTRIBUTE == 0 {
        return 0;
    }
    let Ok(attribute_length) = Cursor::new(data.bytes).u32() else {
        return 0;
    };
    let start = size_of::<u32>() + attribute_length as usize;
    if start as u64 <= data.size { start } else { 0 }
}

/// Where a message is stored, and which group reads it, as far as that is known.
#[derive(Clone, Copy, Default)]
pub struct Location<'a> {
    pub topic: Option<&'a [u8]>,
    pub partition: Option<i64>,
    pub group: Option<&'a [u8]>,
    /// The offset of its record in the partition, in bytes.
    pub offset: Option<i64>,
}

impl Location<'_> {
    /// Returns the location that lies this many bytes further on in the partition.
    pub fn advanced_by(self, bytes: u64) -> Self {
        let offset = self
            .offset
            .and_then(|offset| offset.checked_add_unsigned(bytes));
        Location { offset, ..self }
    }

    /// Names the message at this location for the user, or names it by its `id` if too little is
    /// known of the location.
    fn describe(&self, kind: Kind, id: Option<i64>) -> String {
        let partition_name = self.topic.map(lossy).map(|topic| match self.partition {
            Some(number) => format!("{topic}-{number}"),
            None => topic,
        });
        match (partition_name, self.offset) {
            (Some(name), _) if kind == Kind::Publish => format!("put to {name}"),
            (Some(name), Some(offset)) => format!("record at offset {offset} of {name}"),
            _ => format!("record with id {}", id.unwrap_or_default()),
        }
    }
}

impl Fields for Location<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        visitor.put_some("topic", self.topic);
        visitor.put_some("partition", self.partition);
        visitor.put_some("group", self.group);
        visitor.put_some("offset", self.offset);
    }
}

/// A message's data, with what a put's line or a record's header says about it.
pub struct RawMessage<'a> {
    pub id: Option<i64>,
    pub flag: i32,
    pub checksum: Option<i32>,
    /// The attribute, if there is one, and the body.
    pub data: Body<'a>,
}

/// A message whose data has been taken apart and checked.
pub struct ParsedMessage<'a> {
    kind: Kind,
    location: Location<'a>,
    raw: RawMessage<'a>,
    attribute: Option<&'a [u8]>,
    body: Body<'a>,
    /// The checksum that the data has, if one was stated and all of the data is there.
    computed_checksum: Option<u32>,
    disclosure: Disclosure,
    /// What is wrong with the attribute. The position counts from the start of the data.
    pub flaw: Option<Flaw>,
}

impl<'a> RawMessage<'a> {
    /// Splits off the attribute and computes the checksum. Returns `None` if the capture lacks a
    /// part of the attribute.
    pub fn parse(
        self,
        kind: Kind,
        location: Location<'a>,
        disclosure: Disclosure,
    ) -> Option<ParsedMessage<'a>> {
        let data = self.data;
        let mut body = data;
        let mut attribute = None;
        let mut flaw = None;
        if self.flag & HAS_ATTRIBUTE != 0 {
            let mut cursor = Cursor::new(data.bytes);
            match cursor.u32().and_then(|length| cursor.take(length as usize)) {
                Ok(text) => {
                    attribute = Some(text);
                    body.size -= cursor.position() as u64;
                    body.bytes = cursor.rest();
                }
                Err(_) if data.is_whole() => {
                    flaw = Some(Flaw::expected("an attribute within the message", 0));
                }
                Err(_) => return None,
            }
        }

        let is_checked = self
            .checksum
            .is_some_and(|stated| kind != Kind::Publish || stated != UNCHECKED);
        let computed_checksum = (is_checked && data.is_whole()).then(|| checksum(data.bytes));
        Some(ParsedMessage {
            kind,
            location,
            raw: self,
            attribute,
            body,
            computed_checksum,
            disclosure,
            flaw,
        })
    }
}

impl ParsedMessage<'_> {
    /// Returns the message in the form that all protocols share.
    ///
    /// Its `message_id` is left unset. A put has no id, so the analysis must match it with its
    /// deliveries by their content.
    pub fn message(&self) -> Message<'_> {
        let route = Route {
            exchange: None,
            key: self.location.topic.unwrap_or_default(),
        };
        Message {
            envelope: &self.location,
            properties: self,
            route,
            ..Message::new(self.kind, self.body)
        }
    }

    /// Returns the fault to report if the data does not have the checksum that was stated.
    pub fn checksum_fault(&self) -> Option<Fault> {
        // A checksum would let a reader test guesses at the body.
        let shown = |checksum: u32| {
            if self.disclosure.hides(Sensitive::Body) {
                pseudonym::integer(checksum.into()) as u32
            } else {
                checksum
            }
        };
        let stated = self.raw.checksum? as u32;
        let computed = self.computed_checksum?;
        (stated != computed).then(|| Fault::Checksum {
            place: self.location.describe(self.kind, self.raw.id),
            stated: shown(stated),
            computed: shown(computed),
        })
    }

    /// Reports a wrong checksum, or else a flaw in the attribute. `data_start` is the offset of the
    /// message's data in the current frame.
    pub fn report_damage(&self, data_start: usize, out: &mut Emitter<'_>) {
        if let Some(fault) = self.checksum_fault() {
            out.fault(fault);
        } else if let Some(flaw) = self.flaw {
            out.flaw(Flaw {
                at: data_start + flaw.at,
                ..flaw
            });
        }
    }
}

/// Shows the message's properties.
impl Fields for ParsedMessage<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        if let Some(id) = self.raw.id {
            // The id is shown as text, because tools that read JSON would round so large a number.
            visitor.put("message_id", itoa::Buffer::new().format(id));
        }
        visitor.put("flag", self.raw.flag);
        if let Some(attribute) = self.attribute {
            visitor.field(Field::new("attribute", attribute).at(attribute));
        }
        // A checksum would let a reader test guesses at a body that is left out.
        if self.disclosure.bodies == Bodies::Shown {
            visitor.put_some("checksum", self.raw.checksum);
        }
        if let Some(computed) = self.computed_checksum {
            visitor.put("checksum_ok", Some(computed as i32) == self.raw.checksum);
        }
    }
}
