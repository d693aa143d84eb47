//! Ids and destinations as the text that ActiveMQ's logs and JMS give them.

use std::io::Write;

use super::layout::Class;
use super::tokens::{Place, Token, Tokens};
use crate::content::java;

const SCHEMES: [&str; 4] = ["queue://", "topic://", "temp-queue://", "temp-topic://"];

/// The token for an object whose fields, from `first` on, have just been read.
pub fn name(tokens: &mut Tokens, frame: &[u8], code: u8, class: Class, first: usize) -> Token {
    let object = Token::Object(code, first as u32);
    if !(Class::Destination..=Class::BrokerId).contains(&class) {
        return object;
    }
    let start = tokens.texts.len();
    let written = Writer {
        texts: &mut tokens.texts,
        frame,
    }
    .id(code, class, &tokens.all[first..]);
    let text = written.map_or(Token::Unknown, |()| {
        Token::Id(class, Place::new(start..tokens.texts.len()))
    });
    if class != Class::MessageId {
        return text;
    }
    // Its numbers are of use even where the cache hides its producer.
    tokens.all[first + 4] = text;
    object
}

struct Writer<'a> {
    texts: &'a mut Vec<u8>,
    frame: &'a [u8],
}

impl Writer<'_> {
    fn id(&mut self, code: u8, class: Class, fields: &[Token]) -> Option<()> {
        match (class, fields) {
            (Class::Destination, &[name, ..]) => self.join(SCHEMES[usize::from(code % 4)], &[name]),
            (Class::MessageId, &[view @ Token::Bytes(text), ..]) => self.join(
                if self.frame[text.range()].starts_with(b"ID:") {
                    ""
                } else {
                    "ID:"
                },
                &[view],
            ),
            (Class::MessageId, &[_, producer, sequence, ..]) => {
                self.join("", &[producer, sequence])
            }
            (
                Class::TransactionId,
                &[
                    Token::Int(format),
                    Token::Bytes(global),
                    Token::Bytes(branch),
                    ..,
                ],
            ) if code == 112 => {
                write!(self.texts, "XID:{format}").ok()?;
                for part in [global, branch] {
                    // XA allows 64 bytes in each part.
                    let part = Some(&self.frame[part.range()]).filter(|part| part.len() <= 256)?;
                    self.texts.push(b':');
                    part.iter()
                        .try_for_each(|byte| write!(self.texts, "{byte:02x}"))
                        .ok()?;
                }
                Some(())
            }
            (Class::TransactionId, &[value, connection @ Token::Id(..), ..]) => {
                self.join("TX:", &[connection, value])
            }
            (Class::ConnectionId | Class::BrokerId, _) => self.join("", &fields[..1]),
            (Class::SessionId, _) => self.join("", &fields[..2]),
            (Class::ConsumerId, _) => self.join("", &fields[..3]),
            (Class::ProducerId, &[connection, value, session, ..]) => {
                self.join("", &[connection, session, value])
            }
            _ => None,
        }
    }

    fn join(&mut self, prefix: &str, parts: &[Token]) -> Option<()> {
        self.texts.extend_from_slice(prefix.as_bytes());
        for (index, part) in parts.iter().enumerate() {
            if index > 0 {
                self.texts.push(b':');
            }
            match *part {
                Token::Bytes(text) => self
                    .texts
                    .extend_from_slice(&java::utf8(&self.frame[text.range()])),
                Token::Id(_, text) => self.texts.extend_from_within(text.range()),
                Token::Int(number) => self
                    .texts
                    .extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
                _ => return None,
            }
        }
        Some(())
    }
}
