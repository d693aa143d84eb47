//! The fields of every command and structure, in the wire's order, for versions 1 to 12.

use self::Kind::*;
use crate::model::Side::{self, Client, Server};

pub struct Layout {
    pub name: &'static str,
    pub class: Class,
    pub fields: &'static [Spec],
}

/// What an object is to us. Commands come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    WireFormat,
    Broker,
    Connection,
    Consumer,
    Transaction,
    DestinationChange,
    KeepAlive,
    Shutdown,
    Remove,
    ConnectionError,
    ConsumerControl,
    ConnectionControl,
    ProducerAck,
    Pull,
    Dispatch,
    Ack,
    Message,
    Response,
    Exception,
    OtherCommand,

    Destination,
    MessageId,
    TransactionId,
    ConnectionId,
    SessionId,
    ConsumerId,
    ProducerId,
    BrokerId,
    Other,
}

#[derive(Clone, Copy)]
pub struct Spec {
    pub name: &'static str,
    pub kind: Kind,
    pub since: u8,
    pub until: u8,
}

/// An object's class is checked, unless it is [`Class::Other`].
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Flag,
    Byte,
    /// A byte whose values have these names.
    Choice(&'static [&'static str]),
    Int,
    Long,
    /// Milliseconds since 1970, or zero.
    Instant,
    Text,
    Password,
    /// A Java properties file or a URL, which may hold a password.
    Settings,
    Magic,
    Bytes,
    /// A message's body.
    Content,
    /// Bytes that hold a primitive map.
    Primitives,
    Nested(Class),
    Cached(Class),
    Array(Class),
    Throwable,
    /// These two are there only if stack traces were agreed.
    Stack,
    Cause,
    /// Not on the wire: the text of a message id.
    Derived,
}

pub const LATEST: u8 = 12;

macro_rules! fields {
    ($($name:ident: $kind:expr $(=> $versions:expr)?),* $(,)?) => {
        &[$({
            let versions = [1..=LATEST $(, $versions)?];
            let versions = versions.last().unwrap();
            Spec { name: stringify!($name), kind: $kind, since: *versions.start(), until: *versions.end() }
        }),*]
    };
}

macro_rules! command {
    ($($fields:tt)*) => { fields![command_id: Int, response_required: Flag, $($fields)*] };
}

/// A field of an object that has this layout, found when we compile: `get!(ack, ACK.consumer_id)`.
macro_rules! get {
    ($object:expr, $layout:ident.$name:ident) => {
        $object.at(const { $crate::protocol::openwire::layout::place($layout, stringify!($name)) })
    };
}
pub(super) use get;

pub const fn place(fields: Specs, name: &str) -> usize {
    let mut place = 0;
    while !fields[place]
        .name
        .as_bytes()
        .eq_ignore_ascii_case(name.as_bytes())
    {
        place += 1;
    }
    place
}

type Specs = &'static [Spec];

const DESTINATION: Kind = Cached(Class::Destination);
const CONNECTION_ID: Kind = Cached(Class::ConnectionId);
const CONSUMER_ID: Kind = Cached(Class::ConsumerId);
const PRODUCER_ID: Kind = Cached(Class::ProducerId);
const TRANSACTION_ID: Kind = Cached(Class::TransactionId);
const BROKER_ID: Kind = Cached(Class::BrokerId);
const BROKERS: Kind = Array(Class::BrokerId);
const MESSAGE_ID: Kind = Nested(Class::MessageId);

pub const COMMAND: Specs = command![];
pub const WIRE_FORMAT: Specs = fields![magic: Magic, version: Int, options: Primitives];
pub const BROKER: Specs = command![
    broker_id: BROKER_ID, broker_url: Settings, peer_broker_infos: Array(Class::Broker), broker_name: Text,
    slave_broker: Flag, master_broker: Flag, fault_tolerant_configuration: Flag,
    duplex_connection: Flag => 2..=LATEST, network_connection: Flag => 2..=LATEST,
    connection_id: Long => 2..=LATEST, broker_upload_url: Settings => 3..=LATEST,
    network_properties: Settings => 3..=LATEST,
];
pub const CONNECTION: Specs = command![
    connection_id: CONNECTION_ID, client_id: Text, password: Password, user_name: Text, broker_path: BROKERS,
    broker_master_connector: Flag, manageable: Flag, client_master: Flag => 2..=LATEST,
    fault_tolerant: Flag => 6..=LATEST, failover_reconnect: Flag => 6..=LATEST, client_ip: Text => 8..=LATEST,
];
const SESSION: Specs = command![session_id: Cached(Class::SessionId)];
pub const CONSUMER: Specs = command![
    consumer_id: CONSUMER_ID, browser: Flag, destination: DESTINATION, prefetch_size: Int,
    maximum_pending_message_limit: Int, dispatch_async: Flag, selector: Text, client_id: Text => 10..=LATEST,
    subscription_name: Text, no_local: Flag, exclusive: Flag, retroactive: Flag, priority: Byte,
    broker_path: BROKERS, additional_predicate: Nested(Class::Other), network_subscription: Flag,
    optimized_acknowledge: Flag, no_range_acks: Flag,
    network_consumer_path: Array(Class::ConsumerId) => 4..=LATEST,
];
const PRODUCER: Specs = command![
    producer_id: PRODUCER_ID, destination: DESTINATION, broker_path: BROKERS,
    dispatch_async: Flag => 2..=LATEST, window_size: Int => 3..=LATEST,
];
pub const TRANSACTION: Specs = command![
    connection_id: CONNECTION_ID, transaction_id: TRANSACTION_ID,
    type: Choice(&[
        "begin", "prepare", "commit-one-phase", "commit-two-phase", "rollback", "recover", "forget", "end",
    ]),
];
pub const DESTINATION_CHANGE: Specs = command![
    connection_id: CONNECTION_ID, destination: DESTINATION, operation_type: Choice(&["add", "remove"]),
    timeout: Long, broker_path: BROKERS,
];
const UNSUBSCRIBE: Specs =
    command![connection_id: CONNECTION_ID, subscription_name: Text, client_id: Text];
pub const REMOVE: Specs =
    command![object_id: Cached(Class::Other), last_delivered_sequence_id: Long => 5..=LATEST];
pub const CONNECTION_ERROR: Specs =
    command![exception: Throwable, connection_id: Nested(Class::ConnectionId)];
pub const CONSUMER_CONTROL: Specs = command![
    destination: Nested(Class::Destination) => 6..=LATEST, close: Flag, consumer_id: Nested(Class::ConsumerId),
    prefetch: Int, flush: Flag => 2..=LATEST, start: Flag => 2..=LATEST, stop: Flag => 2..=LATEST,
];
const CONNECTION_CONTROL: Specs = command![
    close: Flag, exit: Flag, fault_tolerant: Flag, resume: Flag, suspend: Flag,
    connected_brokers: Text => 6..=LATEST, reconnect_to: Text => 6..=LATEST,
    rebalance_connection: Flag => 6..=LATEST, token: Bytes => 8..=LATEST,
];
pub const PULL: Specs = command![
    consumer_id: CONSUMER_ID, destination: DESTINATION, timeout: Long, correlation_id: Text => 3..=LATEST,
    message_id: MESSAGE_ID => 3..=LATEST,
];
pub const DISPATCH: Specs = command![
    consumer_id: CONSUMER_ID, destination: DESTINATION, message: Nested(Class::Message), redelivery_counter: Int,
];
pub const ACK: Specs = command![
    destination: DESTINATION, transaction_id: TRANSACTION_ID, consumer_id: CONSUMER_ID,
    ack_type: Choice(&["delivered", "poison", "standard", "redelivered", "individual", "unmatched", "expired"]),
    first_message_id: MESSAGE_ID, last_message_id: MESSAGE_ID, message_count: Int,
    poison_cause: Throwable => 7..=LATEST,
];
/// Only a blob message has the last three.
const BLOB: Specs = command![
    producer_id: PRODUCER_ID, destination: DESTINATION, transaction_id: TRANSACTION_ID,
    original_destination: DESTINATION, message_id: MESSAGE_ID, original_transaction_id: TRANSACTION_ID,
    group_id: Text, group_sequence: Int, correlation_id: Text, persistent: Flag, expiration: Instant,
    priority: Byte, reply_to: Nested(Class::Destination), timestamp: Instant, type: Text, content: Content,
    properties: Primitives, data_structure: Nested(Class::Other), target_consumer_id: CONSUMER_ID,
    compressed: Flag, redelivery_counter: Int, broker_path: BROKERS, arrival: Instant, user_id: Text,
    received_by_df_bridge: Flag, droppable: Flag => 2..=LATEST, cluster: BROKERS => 3..=LATEST,
    broker_in_time: Instant => 3..=LATEST, broker_out_time: Instant => 3..=LATEST,
    jmsx_group_first_for_consumer: Flag => 10..=LATEST,
    remote_blob_url: Settings, mime_type: Text, deleted_by_broker: Flag,
];
pub const MESSAGE: Specs = BLOB.split_at(BLOB.len() - 3).0;
pub const RESPONSE: Specs = command![correlation_id: Int];
pub const EXCEPTION: Specs = command![correlation_id: Int, exception: Throwable];
const NOTIFICATION: Specs = command![
    consumer_id: CONSUMER_ID, destination: DESTINATION, delivery_sequence_id: Long, message_id: MESSAGE_ID,
];
const SUBSCRIPTIONS: Specs = command![broker_id: Nested(Class::BrokerId), broker_name: Text, subscription_infos: Array(Class::Other)];

const NAME: Specs = fields![name: Text];
pub const ID_OF_MESSAGE: Specs = fields![
    text_view: Text => 10..=LATEST, producer_id: PRODUCER_ID, producer_sequence_id: Long,
    broker_sequence_id: Long, text: Derived,
];
const SUBSCRIPTION: Specs = fields![
    client_id: Text, destination: DESTINATION, selector: Text, subscription_name: Text,
    subscribed_destination: Nested(Class::Destination) => 3..=LATEST, no_local: Flag => 11..=LATEST,
];
const BRIDGE_FILTER: Specs = fields![
    network_ttl: Int => 1..=9, broker_id: BROKER_ID, message_ttl: Int => 10..=LATEST,
    consumer_ttl: Int => 10..=LATEST,
];
pub const THROWN: Specs = fields![class: Text, message: Text, stack_trace: Stack, cause: Cause];

pub static THROWABLE: Layout = Layout {
    name: "",
    class: Class::Other,
    fields: THROWN,
};
pub static STACK_FRAME: Layout = Layout {
    name: "",
    class: Class::Other,
    fields: fields![class: Text, method: Text, file: Text, line: Int],
};

macro_rules! types {
    ($($code:literal $name:ident $class:ident $fields:expr;)*) => {
        pub fn of(code: u8) -> Option<&'static Layout> {
            static TYPES: [Option<&Layout>; 256] = {
                let mut types = [None; 256];
                $(types[$code] = Some(&const {
                    Layout { name: stringify!($name), class: Class::$class, fields: $fields }
                });)*
                types
            };
            TYPES[usize::from(code)]
        }
    };
}

types! {
    1 WireFormatInfo WireFormat WIRE_FORMAT;
    2 BrokerInfo Broker BROKER;
    3 ConnectionInfo Connection CONNECTION;
    4 SessionInfo OtherCommand SESSION;
    5 ConsumerInfo Consumer CONSUMER;
    6 ProducerInfo OtherCommand PRODUCER;
    7 TransactionInfo Transaction TRANSACTION;
    8 DestinationInfo DestinationChange DESTINATION_CHANGE;
    9 RemoveSubscriptionInfo OtherCommand UNSUBSCRIBE;
    10 KeepAliveInfo KeepAlive COMMAND;
    11 ShutdownInfo Shutdown COMMAND;
    12 RemoveInfo Remove REMOVE;
    14 ControlCommand OtherCommand command![command: Text];
    15 FlushCommand OtherCommand COMMAND;
    16 ConnectionError ConnectionError CONNECTION_ERROR;
    17 ConsumerControl ConsumerControl CONSUMER_CONTROL;
    18 ConnectionControl ConnectionControl CONNECTION_CONTROL;
    19 ProducerAck ProducerAck command![producer_id: Nested(Class::ProducerId), size: Int];
    20 MessagePull Pull PULL;
    21 MessageDispatch Dispatch DISPATCH;
    22 MessageAck Ack ACK;
    23 ActiveMQMessage Message MESSAGE;
    24 ActiveMQBytesMessage Message MESSAGE;
    25 ActiveMQMapMessage Message MESSAGE;
    26 ActiveMQObjectMessage Message MESSAGE;
    27 ActiveMQStreamMessage Message MESSAGE;
    28 ActiveMQTextMessage Message MESSAGE;
    29 ActiveMQBlobMessage Message BLOB;
    30 Response Response RESPONSE;
    31 ExceptionResponse Exception EXCEPTION;
    32 DataResponse Response command![correlation_id: Int, data: Nested(Class::Other)];
    33 DataArrayResponse Response command![correlation_id: Int, data: Array(Class::Other)];
    34 IntegerResponse Response command![correlation_id: Int, result: Int];
    40 DiscoveryEvent Other fields![service_name: Text, broker_name: Text];
    55 SubscriptionInfo Other SUBSCRIPTION;
    90 MessageDispatchNotification OtherCommand NOTIFICATION;
    91 NetworkBridgeFilter Other BRIDGE_FILTER;
    92 BrokerSubscriptionInfo OtherCommand SUBSCRIPTIONS;
    100 ActiveMQQueue Destination NAME;
    101 ActiveMQTopic Destination NAME;
    102 ActiveMQTempQueue Destination NAME;
    103 ActiveMQTempTopic Destination NAME;
    110 MessageId MessageId ID_OF_MESSAGE;
    111 LocalTransactionId TransactionId fields![value: Long, connection_id: CONNECTION_ID];
    112 XATransactionId TransactionId fields![format_id: Int, global_id: Bytes, branch_qualifier: Bytes];
    120 ConnectionId ConnectionId NAME;
    121 SessionId SessionId fields![connection_id: Text, value: Long];
    122 ConsumerId ConsumerId fields![connection_id: Text, session_id: Long, value: Long];
    123 ProducerId ProducerId fields![connection_id: Text, value: Long, session_id: Long];
    124 BrokerId BrokerId NAME;
}

/// No command has a higher type.
pub const LAST_COMMAND: u8 = 92;

pub fn of_command(code: u8) -> Option<&'static Layout> {
    of(code).filter(|layout| layout.class <= Class::OtherCommand)
}

impl Kind {
    pub fn is_secret(self, text: &[u8]) -> bool {
        match self {
            Settings => {
                memchr::memmem::find(text, b"assword").is_some() || has_user_and_password(text)
            }
            _ => matches!(self, Password),
        }
    }
}

/// As in `ftp://user:password@host/`.
fn has_user_and_password(url: &[u8]) -> bool {
    let has_password = |part: &[u8]| {
        part.iter()
            .rposition(|&byte| byte == b'@')
            .is_some_and(|at| part[..at].contains(&b':'))
    };
    url.split(|&byte| byte == b'/').any(has_password)
}

impl Class {
    /// Who sends such a command, unless the connection joins two brokers.
    pub fn sender(self) -> Option<Side> {
        use Class::*;
        match self {
            Connection | Consumer | Transaction | DestinationChange | Remove | Pull | Ack
            | Message => Some(Client),
            Broker | ConnectionError | ProducerAck | Dispatch | Response | Exception => {
                Some(Server)
            }
            _ => None,
        }
    }

    pub fn admits(self, found: Class) -> bool {
        self == found || self == Class::Other
    }
}
