//! The protocol's commands: their keys, who sends them, and the arguments that they have.

use crate::model::{Purpose, Side, named};

named! {
    /// The name of an argument.
    Arg {
        Active = "active",
        Arguments = "arguments",
        BindingKeys = "binding_keys",
        Brokers = "brokers",
        Challenge = "challenge",
        Chunk = "chunk",
        Commands = "commands",
        CommittedChunkId = "committed_chunk_id",
        CorrelationId = "correlation_id",
        Credit = "credit",
        Entries = "entries",
        Errors = "errors",
        FrameMax = "frame_max",
        Heartbeat = "heartbeat",
        Host = "host",
        Key = "key",
        Leader = "leader",
        MaxVersion = "max_version",
        Mechanism = "mechanism",
        Mechanisms = "mechanisms",
        MinVersion = "min_version",
        Offset = "offset",
        OffsetType = "offset_type",
        Partitions = "partitions",
        Port = "port",
        Properties = "properties",
        PublisherId = "publisher_id",
        PublishingId = "publishing_id",
        PublishingIds = "publishing_ids",
        Reason = "reason",
        Reference = "reference",
        Replicas = "replicas",
        ResponseCode = "response_code",
        RoutingKey = "routing_key",
        SaslData = "sasl_data",
        Sequence = "sequence",
        Stats = "stats",
        Stream = "stream",
        Streams = "streams",
        SubscriptionId = "subscription_id",
        SuperStream = "super_stream",
        VirtualHost = "virtual_host",
    }
}

/// How an argument is encoded.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    U8,
    U16,
    U32,
    U64,
    I64,
    Flag,
    /// A string with a length of two bytes.
    Text,
    /// Bytes with a length of four bytes.
    Bytes,
    /// All the rest of the frame.
    Rest,
    ResponseCode,
    /// Where to start reading a stream: a type, and for two of the types a value.
    OffsetSpec,
    /// The header of a chunk. The chunk's entries follow the arguments.
    ChunkHeader,
    List(&'static Type),
    /// Values of this type under names.
    Map(&'static Type),
    Record(Layout),
}

/// The arguments of a command or the fields of a record, in the order in which they are sent.
pub type Layout = &'static [(Arg, Type)];

/// No command has more arguments than `subscribe`.
pub const MOST_ARGUMENTS: usize = 6;

/// A request, a response, or a command that is neither.
#[derive(Clone, Copy)]
pub struct Method {
    pub key: Key,
    pub name: &'static str,
    pub is_response: bool,
    /// The side that sends it, or `None` if either side can.
    pub sender: Option<Side>,
    pub purpose: Purpose,
    pub layout: Layout,
}

/// Defines [`Key`] and [`Method::first_version`]. A row gives a command's key, name, sender,
/// purpose and arguments, and behind an arrow the arguments of its response.
macro_rules! methods {
    ($(
        $number:literal $key:ident $name:literal $sender:ident $purpose:ident
        $request:expr $(=> $response:expr)?;
    )*) => {
        /// The number of a command, which a request and its response have in common.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Key { $($key = $number,)* }

        impl Method {
            /// Returns version 1 of the method with this key.
            fn first_version(key: u16, is_response: bool) -> Option<Method> {
                Some(match (key, is_response) {
                    $(
                        ($number, false) => Method {
                            key: Key::$key,
                            name: $name,
                            is_response,
                            sender: $sender,
                            purpose: Purpose::$purpose,
                            layout: &$request,
                        },
                        $(($number, true) => Method {
                            key: Key::$key,
                            name: concat!($name, "-response"),
                            is_response,
                            sender: $sender.map(|sender| !sender),
                            purpose: Purpose::$purpose,
                            layout: &$response,
                        },)?
                    )*
                    _ => return None,
                })
            }
        }
    };
}

const CLIENT: Option<Side> = Some(Side::Client);
const BROKER: Option<Side> = Some(Side::Server);
const EITHER: Option<Side> = None;

const ID: (Arg, Type) = (Arg::CorrelationId, Type::U32);
const CODE: (Arg, Type) = (Arg::ResponseCode, Type::ResponseCode);
const PUBLISHER: (Arg, Type) = (Arg::PublisherId, Type::U8);
const SUBSCRIPTION: (Arg, Type) = (Arg::SubscriptionId, Type::U8);
const STREAM: (Arg, Type) = (Arg::Stream, Type::Text);
const STREAMS: (Arg, Type) = (Arg::Streams, TEXTS);
const SUPER_STREAM: (Arg, Type) = (Arg::SuperStream, Type::Text);
const REFERENCE: (Arg, Type) = (Arg::Reference, Type::Text);
const OFFSET: (Arg, Type) = (Arg::Offset, Type::U64);
const OFFSET_SPEC: (Arg, Type) = (Arg::OffsetType, Type::OffsetSpec);
const CREDIT: (Arg, Type) = (Arg::Credit, Type::U16);
const CHUNK: (Arg, Type) = (Arg::Chunk, Type::ChunkHeader);
const PROPERTIES: (Arg, Type) = (Arg::Properties, Type::Map(&Type::Text));
const ARGUMENTS: (Arg, Type) = (Arg::Arguments, Type::Map(&Type::Text));
const COMMANDS: (Arg, Type) = (Arg::Commands, Type::List(&COMMAND_VERSIONS));
const TUNING: [(Arg, Type); 2] = [(Arg::FrameMax, Type::U32), (Arg::Heartbeat, Type::U32)];

const TEXTS: Type = Type::List(&Type::Text);
const PUBLISH_ERROR: Type = Type::Record(&[(Arg::PublishingId, Type::U64), CODE]);
const BROKER_ADDRESS: Type = Type::Record(&[
    (Arg::Reference, Type::U16),
    (Arg::Host, Type::Text),
    (Arg::Port, Type::U32),
]);
const STREAM_LOCATION: Type = Type::Record(&[
    STREAM,
    CODE,
    (Arg::Leader, Type::U16),
    (Arg::Replicas, Type::List(&Type::U16)),
]);
const COMMAND_VERSIONS: Type = Type::Record(&[
    (Arg::Key, Type::U16),
    (Arg::MinVersion, Type::U16),
    (Arg::MaxVersion, Type::U16),
]);

methods! {
    1 DeclarePublisher "declare-publisher" CLIENT Control
        [ID, PUBLISHER, REFERENCE, STREAM] => [ID, CODE];
    2 Publish "publish" CLIENT Publish
        [PUBLISHER, (Arg::Entries, Type::U32)];
    3 PublishConfirm "publish-confirm" BROKER Settle
        [PUBLISHER, (Arg::PublishingIds, Type::List(&Type::U64))];
    4 PublishError "publish-error" BROKER Settle
        [PUBLISHER, (Arg::Errors, Type::List(&PUBLISH_ERROR))];
    5 QueryPublisherSequence "query-publisher-sequence" CLIENT Control
        [ID, REFERENCE, STREAM] => [ID, CODE, (Arg::Sequence, Type::U64)];
    6 DeletePublisher "delete-publisher" CLIENT Control
        [ID, PUBLISHER] => [ID, CODE];
    7 Subscribe "subscribe" CLIENT Control
        [ID, SUBSCRIPTION, STREAM, OFFSET_SPEC, CREDIT, PROPERTIES] => [ID, CODE];
    8 Deliver "deliver" BROKER Deliver
        [SUBSCRIPTION, CHUNK];
    9 Credit "credit" CLIENT Flow
        [SUBSCRIPTION, CREDIT] => [CODE, SUBSCRIPTION];
    10 StoreOffset "store-offset" CLIENT Flow
        [REFERENCE, STREAM, OFFSET];
    11 QueryOffset "query-offset" CLIENT Control
        [ID, REFERENCE, STREAM] => [ID, CODE, OFFSET];
    12 Unsubscribe "unsubscribe" CLIENT Control
        [ID, SUBSCRIPTION] => [ID, CODE];
    13 Create "create" CLIENT Control
        [ID, STREAM, ARGUMENTS] => [ID, CODE];
    14 Delete "delete" CLIENT Control
        [ID, STREAM] => [ID, CODE];
    15 Metadata "metadata" CLIENT Control
        [ID, STREAMS] => [
            ID,
            (Arg::Brokers, Type::List(&BROKER_ADDRESS)),
            (Arg::Streams, Type::List(&STREAM_LOCATION)),
        ];
    16 MetadataUpdate "metadata-update" BROKER Control
        [CODE, STREAM];
    17 PeerProperties "peer-properties" CLIENT Connection
        [ID, PROPERTIES] => [ID, CODE, PROPERTIES];
    18 SaslHandshake "sasl-handshake" CLIENT Connection
        [ID] => [ID, CODE, (Arg::Mechanisms, TEXTS)];
    // The broker's code and its documentation give the length of a challenge different widths.
    19 SaslAuthenticate "sasl-authenticate" CLIENT Connection
        [ID, (Arg::Mechanism, Type::Text), (Arg::SaslData, Type::Bytes)]
        => [ID, CODE, (Arg::Challenge, Type::Rest)];
    // Some clients answer the broker's tune with a response, and others with a tune of their own.
    20 Tune "tune" EITHER Connection
        TUNING => TUNING;
    21 Open "open" CLIENT Connection
        [ID, (Arg::VirtualHost, Type::Text)] => [ID, CODE, PROPERTIES];
    22 Close "close" EITHER Connection
        [ID, CODE, (Arg::Reason, Type::Text)] => [ID, CODE];
    23 Heartbeat "heartbeat" EITHER KeepAlive
        [];
    24 Route "route" CLIENT Control
        [ID, (Arg::RoutingKey, Type::Text), SUPER_STREAM] => [ID, CODE, STREAMS];
    25 Partitions "partitions" CLIENT Control
        [ID, SUPER_STREAM] => [ID, CODE, STREAMS];
    26 ConsumerUpdate "consumer-update" BROKER Control
        [ID, SUBSCRIPTION, (Arg::Active, Type::Flag)] => [ID, CODE, OFFSET_SPEC];
    27 ExchangeCommandVersions "exchange-command-versions" CLIENT Connection
        [ID, COMMANDS] => [ID, CODE, COMMANDS];
    28 StreamStats "stream-stats" CLIENT Control
        [ID, STREAM] => [ID, CODE, (Arg::Stats, Type::Map(&Type::I64))];
    29 CreateSuperStream "create-super-stream" CLIENT Control
        [ID, SUPER_STREAM, (Arg::Partitions, TEXTS), (Arg::BindingKeys, TEXTS), ARGUMENTS]
        => [ID, CODE];
    30 DeleteSuperStream "delete-super-stream" CLIENT Control
        [ID, SUPER_STREAM] => [ID, CODE];
    31 ResolveOffsetSpec "resolve-offset-spec" CLIENT Control
        [ID, STREAM, OFFSET_SPEC, PROPERTIES] => [ID, CODE, OFFSET_SPEC];
}

impl Method {
    /// Returns the method that a frame's head names, if we know that version of it.
    pub fn find(key: u16, is_response: bool, version: u16) -> Option<Method> {
        let method = Method::first_version(key, is_response)?;
        match (method.key, version) {
            // Version 2 of publish differs only in its entries, which have a filter value.
            (_, 1) | (Key::Publish, 2) => Some(method),
            (Key::Deliver, 2) => Some(Method {
                layout: &[SUBSCRIPTION, (Arg::CommittedChunkId, Type::U64), CHUNK],
                ..method
            }),
            _ => None,
        }
    }

    /// Lists the latest version of every method.
    pub fn all() -> impl Iterator<Item = Method> {
        let heads = (0..=u8::MAX).flat_map(|key| [(key.into(), false), (key.into(), true)]);
        heads.filter_map(|(key, is_response)| {
            Method::find(key, is_response, 2).or(Method::find(key, is_response, 1))
        })
    }

    pub fn carries_messages(&self) -> bool {
        matches!(self.key, Key::Publish | Key::Deliver)
    }
}
