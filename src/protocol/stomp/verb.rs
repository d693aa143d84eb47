//! The commands of STOMP, and the headers that mean something in each.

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
    pub fn arguments(self) -> &'static [Name] {
        use Name::{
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

/// Defines [`Name`] from each header's name on the wire, and its name as a field of a record.
macro_rules! header_names {
    ($($variant:ident = $wire:literal as $field:literal,)*) => {
        /// A header that the standard or a broker gives a meaning.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Name { $($variant,)* }

        impl Name {
            pub const COUNT: usize = [$($field,)*].len();

            pub fn of(wire: &[u8]) -> Option<Name> {
                match wire {
                    $($wire => Some(Name::$variant),)*
                    _ => None,
                }
            }

            pub fn field(self) -> &'static str {
                match self { $(Name::$variant => $field,)* }
            }
        }
    };
}

header_names! {
    AcceptVersion = b"accept-version" as "accept_version",
    Ack = b"ack" as "ack",
    ContentLength = b"content-length" as "content_length",
    ContentType = b"content-type" as "content_type",
    Destination = b"destination" as "destination",
    HeartBeat = b"heart-beat" as "heart_beat",
    Host = b"host" as "host",
    Id = b"id" as "id",
    Login = b"login" as "login",
    Message = b"message" as "message",
    MessageId = b"message-id" as "message_id",
    Passcode = b"passcode" as "passcode",
    Receipt = b"receipt" as "receipt",
    ReceiptId = b"receipt-id" as "receipt_id",
    Server = b"server" as "server",
    Session = b"session" as "session",
    Subscription = b"subscription" as "subscription",
    Transaction = b"transaction" as "transaction",
    Version = b"version" as "version",
    // Several brokers have these.
    ClientId = b"client-id" as "client_id",
    ContentEncoding = b"content-encoding" as "content_encoding",
    CorrelationId = b"correlation-id" as "correlation_id",
    Redelivered = b"redelivered" as "redelivered",
    ReplyTo = b"reply-to" as "reply_to",
    Selector = b"selector" as "selector",
    Timestamp = b"timestamp" as "timestamp",
    // RabbitMQ has these.
    AmqpMessageId = b"amqp-message-id" as "amqp_message_id",
    AppId = b"app-id" as "app_id",
    FirstDeathQueue = b"x-first-death-queue" as "first_death_queue",
    FirstDeathReason = b"x-first-death-reason" as "first_death_reason",
    PrefetchCount = b"prefetch-count" as "prefetch_count",
    SharedQueue = b"x-queue-name" as "shared_queue",
    Requeue = b"requeue" as "requeue",
    StreamOffset = b"x-stream-offset" as "stream_offset",
    // ActiveMQ has these.
    Browser = b"browser" as "browser",
    FailureCause = b"dlqDeliveryFailureCause" as "failure_cause",
    OriginalDestination = b"original-destination" as "original_destination",
    PrefetchSize = b"activemq.prefetchSize" as "prefetch_size",
    // Artemis has these.
    DestinationType = b"destination-type" as "destination_type",
    SubscriptionType = b"subscription-type" as "subscription_type",
}

/// What some bytes start with.
pub enum FirstLine {
    /// A verb and a line end, which have this length together.
    Verb(Verb, usize),
    Incomplete,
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
