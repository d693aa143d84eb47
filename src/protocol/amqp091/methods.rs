//! The methods of AMQP 0-9-1 and RabbitMQ's extensions, and how 0-8 and 0-9 differ.

use super::arg_reader::{Arg, ArgReader, Type};
use crate::model::{Purpose, Side};
use crate::util::cursor::{Cursor, Read};

pub const CONNECTION_CLASS: u16 = 10;
const CHANNEL_CLASS: u16 = 20;
pub const BASIC_CLASS: u16 = 60;

/// The definition of a method.
pub struct Method {
    pub id: MethodId,
    pub name: &'static str,
    /// The side that sends the method, or `None` if both do.
    pub sender: Option<Side>,
    pub purpose: Purpose,
    /// The name and type of each argument, in order. A reserved argument has an empty name.
    pub args: &'static [(&'static str, Type)],
    /// Checks that the arguments fit, and returns a cursor behind them.
    pub skip_args: fn(Cursor<'_>) -> Read<Cursor<'_>>,
    /// Whether one of the arguments is a table.
    pub has_table: bool,
    /// The request that this method is a reply to.
    pub answers: Option<MethodId>,
}

/// A struct that gives one method's arguments their names from the specification.
pub trait NamedArgs<'a>: Default {
    /// Reads the arguments. It is called each time that the decoder asks for them by name.
    fn read(args: Cursor<'a>) -> Read<Self>;
}

/// The version of AMQP that a connection speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V08,
    V09,
    V091,
}

// The values of the table's column for the sender.
const CLIENT: Option<Side> = Some(Side::Client);
const BROKER: Option<Side> = Some(Side::Server);
const BOTH: Option<Side> = None;

/// Defines [`MethodId`], [`METHODS`] and the structs in [`args`] from one table. Each row has a
/// variant, a class id, a method id, a name, a sender, a purpose and the arguments. The row of a
/// reply ends with the request that it answers.
macro_rules! methods {
    ($($id:ident $class_id:literal $method_id:literal $name:literal $sender:ident $purpose:ident
        ($($arg:ident: $type:ident),*) $(answers $request:ident)?;)*) => {
        /// Identifies a method, whichever ids the version in use gives it on the wire.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum MethodId { $($id,)* }

        /// Every method, in the order of the variants of [`MethodId`].
        pub const METHODS: &[Method] = &[$(Method {
            id: MethodId::$id,
            name: $name,
            sender: $sender,
            purpose: Purpose::$purpose,
            args: &[$((argument_name(stringify!($arg)), Type::$type)),*],
            skip_args: |args| {
                #[allow(unused_mut, reason = "some methods have no arguments")]
                let mut reader = ArgReader::new(MethodId::$id.optional_arg(), args);
                $(reader.read(Type::$type)?;)*
                Ok(reader.cursor)
            },
            has_table: $(matches!(Type::$type, Type::Table) ||)* false,
            answers: methods!(@answers $($request)?),
        },)*];

        /// A struct for each method that has arguments, with a field for each of them.
        #[allow(dead_code, reason = "the decoder acts on only some of the arguments")]
        pub mod args {
            use super::{Arg, ArgReader, Cursor, MethodId, NamedArgs, Read, Type};

            $(methods!(@struct $id $($arg: $type)*);)*
        }

        impl MethodId {
            #[inline(always)]
            fn from_wire(class_id: u16, method_id: u16) -> Option<MethodId> {
                match (class_id, method_id) {
                    $(($class_id, $method_id) => Some(MethodId::$id),)*
                    _ => None,
                }
            }

            #[inline(always)]
            pub fn method(self) -> &'static Method {
                &METHODS[self as usize]
            }

            /// Returns whether a reply follows this method, unless `no_wait` is set.
            pub fn is_request(self) -> bool {
                /// One bit for each method that some row answers.
                const REQUESTS: u128 = 0 $($(| 1 << MethodId::$request as u32)?)*;
                REQUESTS & (1 << self as u32) != 0
            }
        }
    };
    (@answers) => { None };
    (@answers $request:ident) => { Some(MethodId::$request) };
    (@struct $id:ident) => {};
    (@struct $id:ident $($arg:ident: $type:ident)+) => {
        #[derive(Clone, Copy, Default)]
        pub struct $id<'a> { $(pub $arg: Arg<'a>,)+ }

        impl<'a> NamedArgs<'a> for $id<'a> {
            #[inline]
            fn read(args: Cursor<'a>) -> Read<Self> {
                let mut reader = ArgReader::new(MethodId::$id.optional_arg(), args);
                Ok($id { $($arg: reader.read(Type::$type)?,)+ })
            }
        }
    };
}

/// The name under which an argument is shown, given its identifier in the table.
const fn argument_name(identifier: &'static str) -> &'static str {
    match identifier.as_bytes() {
        b"reserved_1" | b"reserved_2" => "",
        b"r#type" => "type",
        _ => identifier,
    }
}

// Class 0 does not exist on the wire. Here it holds the methods that only older versions have.
methods! {
    Start 10 10 "connection.start" BROKER Connection
        (version_major: Octet, version_minor: Octet, server_properties: Table, mechanisms: LongStr,
         locales: LongStr);
    StartOk 10 11 "connection.start-ok" CLIENT Connection
        (client_properties: Table, mechanism: ShortStr, response: LongStr, locale: ShortStr)
         answers Start;
    Secure 10 20 "connection.secure" BROKER Connection (challenge: LongStr);
    SecureOk 10 21 "connection.secure-ok" CLIENT Connection (response: LongStr) answers Secure;
    Tune 10 30 "connection.tune" BROKER Connection
        (channel_max: Short, frame_max: Long, heartbeat: Short);
    TuneOk 10 31 "connection.tune-ok" CLIENT Connection
        (channel_max: Short, frame_max: Long, heartbeat: Short) answers Tune;
    Open 10 40 "connection.open" CLIENT Connection
        (virtual_host: ShortStr, reserved_1: ShortStr, reserved_2: Bit);
    OpenOk 10 41 "connection.open-ok" BROKER Connection (reserved_1: ShortStr) answers Open;
    Close 10 50 "connection.close" BOTH Connection
        (reply_code: Short, reply_text: ShortStr, class_id: Short, method_id: Short);
    CloseOk 10 51 "connection.close-ok" BOTH Connection () answers Close;
    Blocked 10 60 "connection.blocked" BROKER Connection (reason: ShortStr);
    Unblocked 10 61 "connection.unblocked" BROKER Connection ();
    UpdateSecret 10 70 "connection.update-secret" CLIENT Connection
        (new_secret: LongStr, reason: ShortStr);
    UpdateSecretOk 10 71 "connection.update-secret-ok" BROKER Connection () answers UpdateSecret;
    Redirect 0 1 "connection.redirect" BROKER Connection
        (host: ShortStr, known_hosts: ShortStr) answers Open;

    ChannelOpen 20 10 "channel.open" CLIENT Control (reserved_1: ShortStr);
    ChannelOpenOk 20 11 "channel.open-ok" BROKER Control (reserved_1: LongStr) answers ChannelOpen;
    Flow 20 20 "channel.flow" BOTH Control (active: Bit);
    FlowOk 20 21 "channel.flow-ok" BOTH Control (active: Bit) answers Flow;
    ChannelClose 20 40 "channel.close" BOTH Control
        (reply_code: Short, reply_text: ShortStr, class_id: Short, method_id: Short);
    ChannelCloseOk 20 41 "channel.close-ok" BOTH Control () answers ChannelClose;
    Alert 0 2 "channel.alert" BROKER Control
        (reply_code: Short, reply_text: ShortStr, details: Table);

    Access 30 10 "access.request" CLIENT Control
        (realm: ShortStr, exclusive: Bit, passive: Bit, active: Bit, write: Bit, read: Bit);
    AccessOk 30 11 "access.request-ok" BROKER Control (ticket: Short) answers Access;

    ExchangeDeclare 40 10 "exchange.declare" CLIENT Control
        (reserved_1: Short, exchange: ShortStr, r#type: ShortStr, passive: Bit, durable: Bit,
         auto_delete: Bit, internal: Bit, no_wait: Bit, arguments: Table);
    ExchangeDeclareOk 40 11 "exchange.declare-ok" BROKER Control () answers ExchangeDeclare;
    ExchangeDelete 40 20 "exchange.delete" CLIENT Control
        (reserved_1: Short, exchange: ShortStr, if_unused: Bit, no_wait: Bit);
    ExchangeDeleteOk 40 21 "exchange.delete-ok" BROKER Control () answers ExchangeDelete;
    ExchangeBind 40 30 "exchange.bind" CLIENT Control
        (reserved_1: Short, destination: ShortStr, source: ShortStr, routing_key: ShortStr,
         no_wait: Bit, arguments: Table);
    ExchangeBindOk 40 31 "exchange.bind-ok" BROKER Control () answers ExchangeBind;
    ExchangeUnbind 40 40 "exchange.unbind" CLIENT Control
        (reserved_1: Short, destination: ShortStr, source: ShortStr, routing_key: ShortStr,
         no_wait: Bit, arguments: Table);
    ExchangeUnbindOk 40 51 "exchange.unbind-ok" BROKER Control () answers ExchangeUnbind;

    QueueDeclare 50 10 "queue.declare" CLIENT Control
        (reserved_1: Short, queue: ShortStr, passive: Bit, durable: Bit, exclusive: Bit,
         auto_delete: Bit, no_wait: Bit, arguments: Table);
    QueueDeclareOk 50 11 "queue.declare-ok" BROKER Control
        (queue: ShortStr, message_count: Long, consumer_count: Long) answers QueueDeclare;
    QueueBind 50 20 "queue.bind" CLIENT Control
        (reserved_1: Short, queue: ShortStr, exchange: ShortStr, routing_key: ShortStr,
         no_wait: Bit, arguments: Table);
    QueueBindOk 50 21 "queue.bind-ok" BROKER Control () answers QueueBind;
    QueuePurge 50 30 "queue.purge" CLIENT Control
        (reserved_1: Short, queue: ShortStr, no_wait: Bit);
    QueuePurgeOk 50 31 "queue.purge-ok" BROKER Control (message_count: Long) answers QueuePurge;
    QueueDelete 50 40 "queue.delete" CLIENT Control
        (reserved_1: Short, queue: ShortStr, if_unused: Bit, if_empty: Bit, no_wait: Bit);
    QueueDeleteOk 50 41 "queue.delete-ok" BROKER Control (message_count: Long) answers QueueDelete;
    QueueUnbind 50 50 "queue.unbind" CLIENT Control
        (reserved_1: Short, queue: ShortStr, exchange: ShortStr, routing_key: ShortStr,
         arguments: Table);
    QueueUnbindOk 50 51 "queue.unbind-ok" BROKER Control () answers QueueUnbind;

    Qos 60 10 "basic.qos" CLIENT Control (prefetch_size: Long, prefetch_count: Short, global: Bit);
    QosOk 60 11 "basic.qos-ok" BROKER Control () answers Qos;
    Consume 60 20 "basic.consume" CLIENT Control
        (reserved_1: Short, queue: ShortStr, consumer_tag: ShortStr, no_local: Bit, no_ack: Bit,
         exclusive: Bit, no_wait: Bit, arguments: Table);
    ConsumeOk 60 21 "basic.consume-ok" BROKER Control (consumer_tag: ShortStr) answers Consume;
    Cancel 60 30 "basic.cancel" BOTH Control (consumer_tag: ShortStr, no_wait: Bit);
    CancelOk 60 31 "basic.cancel-ok" BOTH Control (consumer_tag: ShortStr) answers Cancel;
    Publish 60 40 "basic.publish" CLIENT Publish
        (reserved_1: Short, exchange: ShortStr, routing_key: ShortStr, mandatory: Bit,
         immediate: Bit);
    Return 60 50 "basic.return" BROKER Deliver
        (reply_code: Short, reply_text: ShortStr, exchange: ShortStr, routing_key: ShortStr);
    Deliver 60 60 "basic.deliver" BROKER Deliver
        (consumer_tag: ShortStr, delivery_tag: LongLong, redelivered: Bit, exchange: ShortStr,
         routing_key: ShortStr);
    Get 60 70 "basic.get" CLIENT Flow (reserved_1: Short, queue: ShortStr, no_ack: Bit);
    GetOk 60 71 "basic.get-ok" BROKER Deliver
        (delivery_tag: LongLong, redelivered: Bit, exchange: ShortStr, routing_key: ShortStr,
         message_count: Long) answers Get;
    GetEmpty 60 72 "basic.get-empty" BROKER Flow (reserved_1: ShortStr) answers Get;
    Ack 60 80 "basic.ack" BOTH Settle (delivery_tag: LongLong, multiple: Bit);
    Reject 60 90 "basic.reject" CLIENT Settle (delivery_tag: LongLong, requeue: Bit);
    RecoverAsync 60 100 "basic.recover-async" CLIENT Control (requeue: Bit);
    Recover 60 110 "basic.recover" CLIENT Control (requeue: Bit);
    RecoverOk 60 111 "basic.recover-ok" BROKER Control () answers Recover;
    Nack 60 120 "basic.nack" BOTH Settle (delivery_tag: LongLong, multiple: Bit, requeue: Bit);
    Credit 60 200 "basic.credit" CLIENT Flow (consumer_tag: ShortStr, credit: Long, drain: Bit);
    CreditOk 60 201 "basic.credit-ok" BROKER Flow (available: Long) answers Credit;
    CreditDrained 60 202 "basic.credit-drained" BROKER Flow
        (consumer_tag: ShortStr, credit_drained: Long);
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

impl MethodId {
    /// Returns the type of the method's last argument, if AMQP 0-8 does not have that argument.
    pub const fn optional_arg(self) -> Option<Type> {
        match self {
            MethodId::ChannelOpenOk => Some(Type::LongStr),
            MethodId::Consume => Some(Type::Table),
            _ => None,
        }
    }
}

impl Version {
    /// The method that these ids stand for in this version.
    #[inline(always)]
    pub fn method(self, class_id: u16, method_id: u16) -> Option<&'static Method> {
        use Version::{V08, V09};
        let id = match (self, class_id, method_id) {
            // Class 0 exists only in the table above, and 0-8 has no method 51 in this class.
            (_, 0, _) | (V08, CONNECTION_CLASS, 51) => return None,
            (V08, CONNECTION_CLASS, 50) | (V09, CONNECTION_CLASS, 42) => MethodId::Redirect,
            (V08, CONNECTION_CLASS, 60) => MethodId::Close,
            (V08, CONNECTION_CLASS, 61) => MethodId::CloseOk,
            (V08, CHANNEL_CLASS, 30) => MethodId::Alert,
            (V08 | V09, BASIC_CLASS, 100) => MethodId::OldRecover,
            _ => MethodId::from_wire(class_id, method_id)?,
        };
        Some(id.method())
    }
}
