//! The methods of AMQP 0-9-1 and RabbitMQ's extensions, and how 0-8 and 0-9 differ.

use self::Type::*;
use crate::model::{Purpose, Side};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Bit,
    Octet,
    Short,
    Long,
    LongLong,
    ShortStr,
    LongStr,

    Table,
}

pub struct Method {
    pub id: Id,
    pub name: &'static str,
    /// It is `None` if both sides send it.
    pub sender: Option<Side>,
    pub purpose: Purpose,
    /// A reserved argument has an empty name.
    pub args: &'static [(&'static str, Type)],
    /// The request that it is a reply to.
    pub answers: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V08,
    V09,
    V091,
}

const CLIENT: Option<Side> = Some(Side::Client);
const BROKER: Option<Side> = Some(Side::Server);
const BOTH: Option<Side> = None;

macro_rules! methods {
    ($($id:ident $class:literal $number:literal $name:literal $sender:ident $purpose:ident
        ($($arg:tt: $type:ident),*) $(answers $request:ident)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Id { $($id,)* }

        pub const METHODS: &[Method] = &[$(Method {
            id: Id::$id,
            name: $name,
            sender: $sender,
            purpose: Purpose::$purpose,
            args: &[$((argument_name(stringify!($arg)), $type)),*],
            answers: methods!(@answers $($request)?),
        },)*];

        fn id_of(class: u16, number: u16) -> Option<Id> {
            match (class, number) {
                $(($class, $number) => Some(Id::$id),)*
                _ => None,
            }
        }

        impl Id {
            pub fn method(self) -> &'static Method {
                &METHODS[self as usize]
            }

            /// Returns whether a reply follows, unless `no_wait` is set.
            pub fn is_request(self) -> bool {
                const REQUESTS: u128 = 0 $($(| 1 << Id::$request as u32)?)*;
                REQUESTS & 1 << self as u32 != 0
            }
        }
    };
    (@answers) => { None };
    (@answers $request:ident) => { Some(Id::$request) };
}

const fn argument_name(name: &'static str) -> &'static str {
    if let b"_" = name.as_bytes() { "" } else { name }
}

// Class 0 does not exist. It numbers the methods that only an older version has.
methods! {
    Start 10 10 "connection.start" BROKER Connection
        (version_major: Octet, version_minor: Octet, server_properties: Table, mechanisms: LongStr, locales: LongStr);
    StartOk 10 11 "connection.start-ok" CLIENT Connection
        (client_properties: Table, mechanism: ShortStr, response: LongStr, locale: ShortStr) answers Start;
    Secure 10 20 "connection.secure" BROKER Connection (challenge: LongStr);
    SecureOk 10 21 "connection.secure-ok" CLIENT Connection (response: LongStr) answers Secure;
    Tune 10 30 "connection.tune" BROKER Connection (channel_max: Short, frame_max: Long, heartbeat: Short);
    TuneOk 10 31 "connection.tune-ok" CLIENT Connection (channel_max: Short, frame_max: Long, heartbeat: Short) answers Tune;
    Open 10 40 "connection.open" CLIENT Connection (virtual_host: ShortStr, _: ShortStr, _: Bit);
    OpenOk 10 41 "connection.open-ok" BROKER Connection (_: ShortStr) answers Open;
    Close 10 50 "connection.close" BOTH Connection (reply_code: Short, reply_text: ShortStr, class_id: Short, method_id: Short);
    CloseOk 10 51 "connection.close-ok" BOTH Connection () answers Close;
    Blocked 10 60 "connection.blocked" BROKER Connection (reason: ShortStr);
    Unblocked 10 61 "connection.unblocked" BROKER Connection ();
    UpdateSecret 10 70 "connection.update-secret" CLIENT Connection (new_secret: LongStr, reason: ShortStr);
    UpdateSecretOk 10 71 "connection.update-secret-ok" BROKER Connection () answers UpdateSecret;
    Redirect 0 1 "connection.redirect" BROKER Connection (host: ShortStr, known_hosts: ShortStr) answers Open;

    ChannelOpen 20 10 "channel.open" CLIENT Control (_: ShortStr);
    ChannelOpenOk 20 11 "channel.open-ok" BROKER Control (_: LongStr) answers ChannelOpen;
    Flow 20 20 "channel.flow" BOTH Control (active: Bit);
    FlowOk 20 21 "channel.flow-ok" BOTH Control (active: Bit) answers Flow;
    ChannelClose 20 40 "channel.close" BOTH Control (reply_code: Short, reply_text: ShortStr, class_id: Short, method_id: Short);
    ChannelCloseOk 20 41 "channel.close-ok" BOTH Control () answers ChannelClose;
    Alert 0 2 "channel.alert" BROKER Control (reply_code: Short, reply_text: ShortStr, details: Table);

    Access 30 10 "access.request" CLIENT Control
        (realm: ShortStr, exclusive: Bit, passive: Bit, active: Bit, write: Bit, read: Bit);
    AccessOk 30 11 "access.request-ok" BROKER Control (ticket: Short) answers Access;

    ExchangeDeclare 40 10 "exchange.declare" CLIENT Control (_: Short, exchange: ShortStr, type: ShortStr,
        passive: Bit, durable: Bit, auto_delete: Bit, internal: Bit, no_wait: Bit, arguments: Table);
    ExchangeDeclareOk 40 11 "exchange.declare-ok" BROKER Control () answers ExchangeDeclare;
    ExchangeDelete 40 20 "exchange.delete" CLIENT Control (_: Short, exchange: ShortStr, if_unused: Bit, no_wait: Bit);
    ExchangeDeleteOk 40 21 "exchange.delete-ok" BROKER Control () answers ExchangeDelete;
    ExchangeBind 40 30 "exchange.bind" CLIENT Control
        (_: Short, destination: ShortStr, source: ShortStr, routing_key: ShortStr, no_wait: Bit, arguments: Table);
    ExchangeBindOk 40 31 "exchange.bind-ok" BROKER Control () answers ExchangeBind;
    ExchangeUnbind 40 40 "exchange.unbind" CLIENT Control
        (_: Short, destination: ShortStr, source: ShortStr, routing_key: ShortStr, no_wait: Bit, arguments: Table);
    ExchangeUnbindOk 40 51 "exchange.unbind-ok" BROKER Control () answers ExchangeUnbind;

    QueueDeclare 50 10 "queue.declare" CLIENT Control (_: Short, queue: ShortStr,
        passive: Bit, durable: Bit, exclusive: Bit, auto_delete: Bit, no_wait: Bit, arguments: Table);
    QueueDeclareOk 50 11 "queue.declare-ok" BROKER Control
        (queue: ShortStr, message_count: Long, consumer_count: Long) answers QueueDeclare;
    QueueBind 50 20 "queue.bind" CLIENT Control
        (_: Short, queue: ShortStr, exchange: ShortStr, routing_key: ShortStr, no_wait: Bit, arguments: Table);
    QueueBindOk 50 21 "queue.bind-ok" BROKER Control () answers QueueBind;
    QueuePurge 50 30 "queue.purge" CLIENT Control (_: Short, queue: ShortStr, no_wait: Bit);
    QueuePurgeOk 50 31 "queue.purge-ok" BROKER Control (message_count: Long) answers QueuePurge;
    QueueDelete 50 40 "queue.delete" CLIENT Control (_: Short, queue: ShortStr, if_unused: Bit, if_empty: Bit, no_wait: Bit);
    QueueDeleteOk 50 41 "queue.delete-ok" BROKER Control (message_count: Long) answers QueueDelete;
    QueueUnbind 50 50 "queue.unbind" CLIENT Control
        (_: Short, queue: ShortStr, exchange: ShortStr, routing_key: ShortStr, arguments: Table);
    QueueUnbindOk 50 51 "queue.unbind-ok" BROKER Control () answers QueueUnbind;

    Qos 60 10 "basic.qos" CLIENT Control (prefetch_size: Long, prefetch_count: Short, global: Bit);
    QosOk 60 11 "basic.qos-ok" BROKER Control () answers Qos;
    Consume 60 20 "basic.consume" CLIENT Control (_: Short, queue: ShortStr, consumer_tag: ShortStr,
        no_local: Bit, no_ack: Bit, exclusive: Bit, no_wait: Bit, arguments: Table);
    ConsumeOk 60 21 "basic.consume-ok" BROKER Control (consumer_tag: ShortStr) answers Consume;
    Cancel 60 30 "basic.cancel" BOTH Control (consumer_tag: ShortStr, no_wait: Bit);
    CancelOk 60 31 "basic.cancel-ok" BOTH Control (consumer_tag: ShortStr) answers Cancel;
    Publish 60 40 "basic.publish" CLIENT Publish
        (_: Short, exchange: ShortStr, routing_key: ShortStr, mandatory: Bit, immediate: Bit);
    Return 60 50 "basic.return" BROKER Deliver (reply_code: Short, reply_text: ShortStr, exchange: ShortStr, routing_key: ShortStr);
    Deliver 60 60 "basic.deliver" BROKER Deliver
        (consumer_tag: ShortStr, delivery_tag: LongLong, redelivered: Bit, exchange: ShortStr, routing_key: ShortStr);
    Get 60 70 "basic.get" CLIENT Flow (_: Short, queue: ShortStr, no_ack: Bit);
    GetOk 60 71 "basic.get-ok" BROKER Deliver
        (delivery_tag: LongLong, redelivered: Bit, exchange: ShortStr, routing_key: ShortStr, message_count: Long) answers Get;
    GetEmpty 60 72 "basic.get-empty" BROKER Flow (_: ShortStr) answers Get;
    Ack 60 80 "basic.ack" BOTH Settle (delivery_tag: LongLong, multiple: Bit);
    Reject 60 90 "basic.reject" CLIENT Settle (delivery_tag: LongLong, requeue: Bit);
    RecoverAsync 60 100 "basic.recover-async" CLIENT Control (requeue: Bit);
    Recover 60 110 "basic.recover" CLIENT Control (requeue: Bit);
    RecoverOk 60 111 "basic.recover-ok" BROKER Control () answers Recover;
    Nack 60 120 "basic.nack" BOTH Settle (delivery_tag: LongLong, multiple: Bit, requeue: Bit);
    Credit 60 200 "basic.credit" CLIENT Flow (consumer_tag: ShortStr, credit: Long, drain: Bit);
    CreditOk 60 201 "basic.credit-ok" BROKER Flow (available: Long) answers Credit;
    CreditDrained 60 202 "basic.credit-drained" BROKER Flow (consumer_tag: ShortStr, credit_drained: Long);
    OldRecover 0 3 "basic.recover" CLIENT Control (requeue: Bit);

    ConfirmSelect 85 10 "confirm.select" CLIENT Control (no_wait: Bit);
    ConfirmSelectOk 85 11 "confirm.select-ok" BROKER Control () answers ConfirmSelect;

    TxSelect 90 10 "tx.select" CLIENT Control ();
    TxSelectOk 90 11 "tx.select-ok" BROKER Control () answers TxSelect;
    TxCommit 90 20 "tx.commit" CLIENT Control ();
    TxCommitOk 90 21 "tx.commit-ok" BROKER Control () answers TxCommit;
    TxRollback 90 30 "tx.rollback" CLIENT Control ();
    TxRollbackOk 90 31 "tx.rollback-ok" BROKER Control () answers TxRollback;
}

impl Version {
    pub fn method(self, class: u16, number: u16) -> Option<&'static Method> {
        use Version::*;
        let id = match (self, class, number) {
            (_, 0, _) | (V08, 10, 51) => return None,
            (V08, 10, 50) | (V09, 10, 42) => Id::Redirect,
            (V08, 10, 60) => Id::Close,
            (V08, 10, 61) => Id::CloseOk,
            (V08, 20, 30) => Id::Alert,
            (V08 | V09, 60, 100) => Id::OldRecover,
            _ => id_of(class, number)?,
        };
        Some(id.method())
    }
}
