//! The bounds of TLS records.

pub const HEADER: usize = 5;
/// 16 KiB of content, and what protection may add to it.
const LONGEST_BODY: usize = (16 + 2) * 1024;

pub const CHANGE_CIPHER_SPEC: u8 = 20;
pub const ALERT: u8 = 21;
pub const HANDSHAKE: u8 = 22;
pub const APPLICATION_DATA: u8 = 23;

pub struct Record<'a> {
    pub header: &'a [u8; HEADER],
    pub body: &'a [u8],
}

pub enum Cut<'a> {
    Whole(Record<'a>),
    Incomplete,
    NoRecord,
}

impl<'a> Record<'a> {
    pub fn cut(bytes: &'a [u8]) -> Cut<'a> {
        let Some((header, rest)) = bytes.split_first_chunk() else {
            return Cut::Incomplete;
        };
        let Some(length) = length(*header) else {
            return Cut::NoRecord;
        };
        rest.get(..length - HEADER)
            .map_or(Cut::Incomplete, |body| Cut::Whole(Record { header, body }))
    }

    pub fn content_type(&self) -> u8 {
        self.header[0]
    }

    pub fn length(&self) -> usize {
        HEADER + self.body.len()
    }
}

/// The length of the record that starts with these bytes, if they are a header.
pub fn length(header: [u8; HEADER]) -> Option<usize> {
    let [CHANGE_CIPHER_SPEC..=APPLICATION_DATA, 3, 0..=4, high, low] = header else {
        return None;
    };
    let body = usize::from(u16::from_be_bytes([high, low]));
    (1..=LONGEST_BODY).contains(&body).then_some(HEADER + body)
}

/// Returns whether the bytes start with a record's header.
pub fn starts_record(bytes: &[u8]) -> bool {
    bytes.len() >= HEADER && !matches!(Record::cut(bytes), Cut::NoRecord)
}

/// Returns whether they may be a client's hello and no more, which a server that lacks TLS could still refuse.
pub fn is_lone_hello(bytes: &[u8]) -> bool {
    let more = matches!(Record::cut(bytes), Cut::Whole(record) if record.length() < bytes.len());
    bytes.first() == Some(&HANDSHAKE) && !more
}
