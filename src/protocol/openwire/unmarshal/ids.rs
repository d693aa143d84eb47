//! Turns ids and destinations, which are objects on the wire, into the text that ActiveMQ's logs
//! and JMS give them, such as `ID:host-1234-5678-1:1:1:1` and `queue://orders`.

use std::io::Write;

use crate::content::java;
use crate::protocol::openwire::layout::{Category, index_of};
use crate::protocol::openwire::table::MESSAGE_ID_FIELDS;
use crate::protocol::openwire::tokens::{CompactRange, Token, Tokens};

/// The code of an `ActiveMQQueue`. The codes of the other destinations follow it.
const FIRST_DESTINATION: u8 = 100;
/// What stands in front of a destination's name, in the order of the destinations' codes.
const SCHEMES: [&str; 4] = ["queue://", "topic://", "temp-queue://", "temp-topic://"];
/// The code of an `XATransactionId`.
const XA_TRANSACTION_ID: u8 = 112;
/// XA allows 64 bytes in each part of an id. An id with a part far above that gets no text.
const LONGEST_XA_PART: usize = 256;
/// The index of the field, not on the wire, in which a message id keeps its text.
const MESSAGE_ID_TEXT: usize = index_of(MESSAGE_ID_FIELDS, "text");

/// Returns the token for an object whose fields, from the index `first` on, have just been read.
///
/// An id or a destination becomes its text, or unknown if a part of it is null or unknown. Any
/// other object stays an object.
pub fn token_for_object(
    tokens: &mut Tokens,
    frame: &[u8],
    code: u8,
    category: Category,
    first: usize,
) -> Token {
    let object = Token::Object {
        code,
        first: first as u32,
    };
    if !category.is_id() {
        return object;
    }

    let start = tokens.id_text.len();
    let mut writer = IdWriter {
        text: &mut tokens.id_text,
        frame,
    };
    let text = match writer.id(code, category, &tokens.list[first..]) {
        Some(()) => Token::Id(category, CompactRange::new(start..tokens.id_text.len())),
        None => Token::Unknown,
    };
    if category != Category::MessageId {
        return text;
    }
    // A message id stays an object as well. Its sequence numbers can match an ack with a dispatch
    // even if its producer is in a slot of the cache that we did not see being filled.
    tokens.list[first + MESSAGE_ID_TEXT] = text;
    object
}

/// Appends the text of an id to `text`. Its methods return `None` if the id cannot be written.
struct IdWriter<'a> {
    text: &'a mut Vec<u8>,
    frame: &'a [u8],
}

impl IdWriter<'_> {
    /// Writes an id whose fields are at the start of `fields`.
    fn id(&mut self, code: u8, category: Category, fields: &[Token]) -> Option<()> {
        match (category, fields) {
            (Category::Destination, &[name, ..]) => {
                self.join(SCHEMES[usize::from(code - FIRST_DESTINATION)], &[name])
            }
            // From version 10 on, a message id can bring a text of its own.
            (Category::MessageId, &[text_view @ Token::Bytes(text), ..]) => {
                let has_prefix = self.frame[text.range()].starts_with(b"ID:");
                self.join(if has_prefix { "" } else { "ID:" }, &[text_view])
            }
            (Category::MessageId, &[_text_view, producer, sequence, ..]) => {
                self.join("", &[producer, sequence])
            }
            (Category::TransactionId, _) if code == XA_TRANSACTION_ID => self.xa_id(fields),
            (Category::TransactionId, &[value, connection @ Token::Id(..), ..]) => {
                self.join("TX:", &[connection, value])
            }
            (Category::ConnectionId | Category::BrokerId, &[name, ..]) => self.join("", &[name]),
            (Category::SessionId, &[connection, value, ..]) => self.join("", &[connection, value]),
            (Category::ConsumerId, &[connection, session, value, ..])
            | (Category::ProducerId, &[connection, value, session, ..]) => {
                self.join("", &[connection, session, value])
            }
            _ => None,
        }
    }

    /// Writes the id of an XA transaction: its format, and then its two parts in hexadecimal.
    fn xa_id(&mut self, fields: &[Token]) -> Option<()> {
        let &[
            Token::Int(format),
            Token::Bytes(global),
            Token::Bytes(branch),
            ..,
        ] = fields
        else {
            return None;
        };
        write!(self.text, "XID:{format}").ok()?;
        for part in [global, branch] {
            let bytes = &self.frame[part.range()];
            if bytes.len() > LONGEST_XA_PART {
                return None;
            }
            self.text.push(b':');
            for byte in bytes {
                write!(self.text, "{byte:02x}").ok()?;
            }
        }
        Some(())
    }

    /// Writes `prefix`, and then the parts with colons between them.
    fn join(&mut self, prefix: &str, parts: &[Token]) -> Option<()> {
        self.text.extend_from_slice(prefix.as_bytes());
        for (index, part) in parts.iter().enumerate() {
            if index > 0 {
                self.text.push(b':');
            }
            match *part {
                Token::Bytes(string) => {
                    let string = java::utf8(&self.frame[string.range()]);
                    self.text.extend_from_slice(&string);
                }
                Token::Id(_, id) => self.text.extend_from_within(id.range()),
                Token::Int(number) => {
                    let mut digits = itoa::Buffer::new();
                    self.text
                        .extend_from_slice(digits.format(number).as_bytes());
                }
                _ => return None,
            }
        }
        Some(())
    }
}
