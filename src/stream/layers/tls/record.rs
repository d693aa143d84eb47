//! The TLS record layer: where a record starts and ends, and what type of content it has.

/// A record's header has its content type, two bytes of version, and two bytes of length.
pub const HEADER_LENGTH: usize = 5;
/// A record holds up to 16 KiB of content, and its protection may add 2 KiB.
const LONGEST_BODY: usize = (16 + 2) * 1024;

// The content types.
pub const CHANGE_CIPHER_SPEC: u8 = 20;
pub const ALERT: u8 = 21;
pub const HANDSHAKE: u8 = 22;
pub const APPLICATION_DATA: u8 = 23;

/// The level of an alert that ends the connection.
pub const FATAL: u8 = 2;

pub struct Record<'a> {
    pub header: &'a [u8; HEADER_LENGTH],
    pub body: &'a [u8],
}

/// What some bytes start with.
pub enum Parsed<'a> {
    Whole(Record<'a>),
    /// More bytes are needed, for the header or for the body.
    Incomplete,
    NoRecord,
}

impl<'a> Record<'a> {
    pub fn parse(bytes: &'a [u8]) -> Parsed<'a> {
        let Some((header, rest)) = bytes.split_first_chunk() else {
            return Parsed::Incomplete;
        };
        let Some(length) = length(*header) else {
            return Parsed::NoRecord;
        };
        match rest.get(..length - HEADER_LENGTH) {
            Some(body) => Parsed::Whole(Record { header, body }),
            None => Parsed::Incomplete,
        }
    }

    pub fn content_type(&self) -> u8 {
        self.header[0]
    }

    /// Returns its length on the wire, with the header.
    pub fn length(&self) -> usize {
        HEADER_LENGTH + self.body.len()
    }
}

/// Returns the length of the whole record that starts with these bytes, if they are a valid header.
pub fn length(header: [u8; HEADER_LENGTH]) -> Option<usize> {
    // The version is from 3.0 (SSL 3.0) to 3.4 (TLS 1.3).
    let [CHANGE_CIPHER_SPEC..=APPLICATION_DATA, 3, 0..=4, high, low] = header else {
        return None;
    };
    let body = usize::from(u16::from_be_bytes([high, low]));
    (1..=LONGEST_BODY)
        .contains(&body)
        .then_some(HEADER_LENGTH + body)
}

/// Returns whether the bytes start with a record's header.
pub fn starts_record(bytes: &[u8]) -> bool {
    bytes.len() >= HEADER_LENGTH && !matches!(Record::parse(bytes), Parsed::NoRecord)
}

/// Returns whether the bytes may be a client's hello and no more, which is all that a server
/// without TLS would be sent.
pub fn is_lone_hello(bytes: &[u8]) -> bool {
    let has_more =
        matches!(Record::parse(bytes), Parsed::Whole(record) if record.length() < bytes.len());
    bytes.first() == Some(&HANDSHAKE) && !has_more
}
