//! The headers that the standard or a broker gives a meaning.

/// Defines [`HeaderName`] from each header's name on the wire, and its name as a field of a record.
macro_rules! header_names {
    ($($variant:ident = $wire:literal as $field:literal,)*) => {
        /// A header that the standard or a broker gives a meaning.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum HeaderName { $($variant,)* }

        impl HeaderName {
            pub const COUNT: usize = [$($field,)*].len();

            pub fn of(wire: &[u8]) -> Option<HeaderName> {
                match wire {
                    $($wire => Some(HeaderName::$variant),)*
                    _ => None,
                }
            }

            pub fn field(self) -> &'static str {
                match self { $(HeaderName::$variant => $field,)* }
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
