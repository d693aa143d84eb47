//! The verbs that start STOMP's frames, and the headers that are the arguments of each.

use super::header_name::HeaderName;
use crate::model::{Named, Side, named};

named! {
    /// The first line of a frame.
    Verb {
        Send = "SEND",
        Message = "MESSAGE",
        Ack = "ACK",
        Receipt = "RECEIPT",
        Nack = "NACK",
        Subscribe = "SUBSCRIBE",
        Unsubscribe = "UNSUBSCRIBE",
        Begin = "BEGIN",
        Commit = "COMMIT",
        Abort = "ABORT",
        Connect = "CONNECT",
        /// Another name for `CONNECT`, since STOMP 1.1.
        Stomp = "STOMP",
        Connected = "CONNECTED",
        Disconnect = "DISCONNECT",
        Error = "ERROR",
    }
}

impl Verb {
    pub fn sender(self) -> Side {
        match self {
            Verb::Message | Verb::Receipt | Verb::Connected | Verb::Error => Side::Server,
            _ => Side::Client,
        }
    }

    /// Returns whether it opens a connection. Such a frame has no escapes in any version.
    pub fn is_opening(self) -> bool {
        matches!(self, Verb::Connect | Verb::Stomp | Verb::Connected)
    }

    pub fn carries_message(self) -> bool {
        matches!(self, Verb::Send | Verb::Message)
    }

    /// Returns the headers that are shown as the command's arguments.
    pub fn arguments(self) -> &'static [HeaderName] {
        use HeaderName::{
            AcceptVersion, Ack, ClientId, ContentType, Destination, HeartBeat, Host, Id, Login,
            Message, MessageId, Passcode, PrefetchCount, Receipt, ReceiptId, Requeue, Selector,
            Server, Session, Subscription, Transaction, Version,
        };
        match self {
            Verb::Connect | Verb::Stomp => {
                &[AcceptVersion, Host, Login, Passcode, HeartBeat, ClientId]
            }
            Verb::Connected => &[Version, Server, Session, HeartBeat],
            Verb::Send => &[Destination, Transaction, Receipt],
            Verb::Message => &[Destination, Subscription, MessageId, Ack],
            Verb::Subscribe => &[Destination, Id, Ack, PrefetchCount, Selector, Receipt],
            Verb::Unsubscribe => &[Destination, Id, Receipt],
            Verb::Ack => &[Id, MessageId, Subscription, Transaction, Receipt],
            Verb::Nack => &[Id, MessageId, Subscription, Requeue, Transaction, Receipt],
            Verb::Begin | Verb::Commit | Verb::Abort => &[Transaction, Receipt],
            Verb::Disconnect => &[Receipt],
            Verb::Receipt => &[ReceiptId],
            Verb::Error => &[Message, ReceiptId, Subscription, Version, ContentType],
        }
    }
}

/// The result of reading some bytes as the first line of a frame.
pub enum FirstLine {
    /// A verb and a line end, which have this length together.
    Verb(Verb, usize),
    /// The bytes end early, but more of them could make a verb and a line end.
    Incomplete,
    /// No frame starts with these bytes.
    Other,
}

impl FirstLine {
    pub fn of(bytes: &[u8]) -> FirstLine {
        let mut result = FirstLine::Other;
        for &(verb, name) in Verb::ALL {
            if bytes
                .first()
                .is_some_and(|&first| first != name.as_bytes()[0])
            {
                continue;
            }
            match bytes.strip_prefix(name.as_bytes()) {
                Some(rest) if let Some(length) = line_end(rest) => {
                    return FirstLine::Verb(verb, name.len() + length);
                }
                Some([] | [b'\r']) => result = FirstLine::Incomplete,
                None if name.as_bytes().starts_with(bytes) => result = FirstLine::Incomplete,
                _ => {}
            }
        }
        result
    }
}

/// Returns the length of the LF or the CRLF that `bytes` start with.
pub fn line_end(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [b'\n', ..] => Some(1),
        [b'\r', b'\n', ..] => Some(2),
        _ => None,
    }
}
