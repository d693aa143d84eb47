//! The fields of every command and structure, in the order in which they are sent, for versions 1
//! to 12. The list at the end gives each type its code.

use super::layout::FieldKind::{self, *};
use super::layout::{Category, FieldSpec, Layout};

/// The latest version of OpenWire.
pub const LATEST: u8 = 12;
/// The highest code that a command has.
pub const LAST_COMMAND: u8 = 92;

/// Makes a list of fields from entries `name: Kind`. A field that only some versions have is
/// written `name: Kind => 2..=LATEST`.
macro_rules! fields {
    ($($name:ident: $kind:expr $(=> $versions:expr)?),* $(,)?) => {
        &[$({
            // The last range is the entry's own if it has one, and else that of all versions.
            let ranges = [1..=LATEST $(, $versions)?];
            let versions = ranges.last().unwrap();
            FieldSpec {
                name: stringify!($name),
                kind: $kind,
                since: *versions.start(),
                until: *versions.end(),
            }
        }),*]
    };
}

/// Does the same as `fields!`, and puts in front the two fields that a command starts with.
macro_rules! command {
    ($($fields:tt)*) => { fields![command_id: Int, response_required: Flag, $($fields)*] };
}

type FieldList = &'static [FieldSpec];

// The kinds of field that many types have.
const DESTINATION: FieldKind = Cached(Category::Destination);
const CONNECTION_ID: FieldKind = Cached(Category::ConnectionId);
const CONSUMER_ID: FieldKind = Cached(Category::ConsumerId);
const PRODUCER_ID: FieldKind = Cached(Category::ProducerId);
const TRANSACTION_ID: FieldKind = Cached(Category::TransactionId);
const BROKER_ID: FieldKind = Cached(Category::BrokerId);
const BROKERS: FieldKind = Array(Category::BrokerId);
const MESSAGE_ID: FieldKind = Nested(Category::MessageId);

// The fields of the commands.

/// The fields that every command but a `WireFormatInfo` starts with.
pub const COMMAND: FieldList = command![];

pub const WIRE_FORMAT: FieldList = fields![magic: Magic, version: Int, options: Primitives];

pub const BROKER: FieldList = command![
    broker_id: BROKER_ID, broker_url: Settings, peer_broker_infos: Array(Category::Broker),
    broker_name: Text, slave_broker: Flag, master_broker: Flag, fault_tolerant_configuration: Flag,
    duplex_connection: Flag => 2..=LATEST, network_connection: Flag => 2..=LATEST,
    connection_id: Long => 2..=LATEST, broker_upload_url: Settings => 3..=LATEST,
    network_properties: Settings => 3..=LATEST,
];

pub const CONNECTION: FieldList = command![
    connection_id: CONNECTION_ID, client_id: Text, password: Password, user_name: Text,
    broker_path: BROKERS, broker_master_connector: Flag, manageable: Flag,
    client_master: Flag => 2..=LATEST, fault_tolerant: Flag => 6..=LATEST,
    failover_reconnect: Flag => 6..=LATEST, client_ip: Text => 8..=LATEST,
];

const SESSION: FieldList = command![session_id: Cached(Category::SessionId)];

pub const CONSUMER: FieldList = command![
    consumer_id: CONSUMER_ID, browser: Flag, destination: DESTINATION, prefetch_size: Int,
    maximum_pending_message_limit: Int, dispatch_async: Flag, selector: Text,
    client_id: Text => 10..=LATEST, subscription_name: Text, no_local: Flag, exclusive: Flag,
    retroactive: Flag, priority: Byte, broker_path: BROKERS,
    additional_predicate: Nested(Category::Other), network_subscription: Flag,
    optimized_acknowledge: Flag, no_range_acks: Flag,
    network_consumer_path: Array(Category::ConsumerId) => 4..=LATEST,
];

const PRODUCER: FieldList = command![
    producer_id: PRODUCER_ID, destination: DESTINATION, broker_path: BROKERS,
    dispatch_async: Flag => 2..=LATEST, window_size: Int => 3..=LATEST,
];

pub const TRANSACTION: FieldList = command![
    connection_id: CONNECTION_ID, transaction_id: TRANSACTION_ID,
    type: Choice(&[
        "begin", "prepare", "commit-one-phase", "commit-two-phase", "rollback", "recover",
        "forget", "end",
    ]),
];

pub const DESTINATION_CHANGE: FieldList = command![
    connection_id: CONNECTION_ID, destination: DESTINATION,
    operation_type: Choice(&["add", "remove"]), timeout: Long, broker_path: BROKERS,
];

const UNSUBSCRIBE: FieldList = command![
    connection_id: CONNECTION_ID, subscription_name: Text, client_id: Text,
];

pub const REMOVE: FieldList = command![
    object_id: Cached(Category::Other), last_delivered_sequence_id: Long => 5..=LATEST,
];

pub const CONNECTION_ERROR: FieldList = command![
    exception: Throwable, connection_id: Nested(Category::ConnectionId),
];

pub const CONSUMER_CONTROL: FieldList = command![
    destination: Nested(Category::Destination) => 6..=LATEST, close: Flag,
    consumer_id: Nested(Category::ConsumerId), prefetch: Int, flush: Flag => 2..=LATEST,
    start: Flag => 2..=LATEST, stop: Flag => 2..=LATEST,
];

const CONNECTION_CONTROL: FieldList = command![
    close: Flag, exit: Flag, fault_tolerant: Flag, resume: Flag, suspend: Flag,
    connected_brokers: Text => 6..=LATEST, reconnect_to: Text => 6..=LATEST,
    rebalance_connection: Flag => 6..=LATEST, token: Bytes => 8..=LATEST,
];

pub const PULL: FieldList = command![
    consumer_id: CONSUMER_ID, destination: DESTINATION, timeout: Long,
    correlation_id: Text => 3..=LATEST, message_id: MESSAGE_ID => 3..=LATEST,
];

pub const DISPATCH: FieldList = command![
    consumer_id: CONSUMER_ID, destination: DESTINATION, message: Nested(Category::Message),
    redelivery_counter: Int,
];

pub const ACK: FieldList = command![
    destination: DESTINATION, transaction_id: TRANSACTION_ID, consumer_id: CONSUMER_ID,
    ack_type: Choice(&[
        "delivered", "poison", "standard", "redelivered", "individual", "unmatched", "expired",
    ]),
    first_message_id: MESSAGE_ID, last_message_id: MESSAGE_ID, message_count: Int,
    poison_cause: Throwable => 7..=LATEST,
];

/// The fields of a blob message. It has those of any message, and three more at the end.
const BLOB: FieldList = command![
    producer_id: PRODUCER_ID, destination: DESTINATION, transaction_id: TRANSACTION_ID,
    original_destination: DESTINATION, message_id: MESSAGE_ID,
    original_transaction_id: TRANSACTION_ID, group_id: Text, group_sequence: Int,
    correlation_id: Text, persistent: Flag, expiration: Instant, priority: Byte,
    reply_to: Nested(Category::Destination), timestamp: Instant, type: Text, content: Content,
    properties: Primitives, data_structure: Nested(Category::Other),
    target_consumer_id: CONSUMER_ID, compressed: Flag, redelivery_counter: Int,
    broker_path: BROKERS, arrival: Instant, user_id: Text, received_by_df_bridge: Flag,
    droppable: Flag => 2..=LATEST, cluster: BROKERS => 3..=LATEST,
    broker_in_time: Instant => 3..=LATEST, broker_out_time: Instant => 3..=LATEST,
    jmsx_group_first_for_consumer: Flag => 10..=LATEST, remote_blob_url: Settings, mime_type: Text,
    deleted_by_broker: Flag,
];

/// The fields that all messages have.
pub const MESSAGE: FieldList = BLOB.split_at(BLOB.len() - 3).0;

pub const RESPONSE: FieldList = command![correlation_id: Int];

pub const EXCEPTION: FieldList = command![correlation_id: Int, exception: Throwable];

const NOTIFICATION: FieldList = command![
    consumer_id: CONSUMER_ID, destination: DESTINATION, delivery_sequence_id: Long,
    message_id: MESSAGE_ID,
];

const SUBSCRIPTIONS: FieldList = command![
    broker_id: Nested(Category::BrokerId), broker_name: Text,
    subscription_infos: Array(Category::Other),
];

// The fields of the structures that are found within commands.

const NAME: FieldList = fields![name: Text];

pub const MESSAGE_ID_FIELDS: FieldList = fields![
    text_view: Text => 10..=LATEST, producer_id: PRODUCER_ID, producer_sequence_id: Long,
    broker_sequence_id: Long, text: Derived,
];

const XA_TRANSACTION_ID: FieldList =
    fields![format_id: Int, global_id: Bytes, branch_qualifier: Bytes];

const SUBSCRIPTION: FieldList = fields![
    client_id: Text, destination: DESTINATION, selector: Text, subscription_name: Text,
    subscribed_destination: Nested(Category::Destination) => 3..=LATEST,
    no_local: Flag => 11..=LATEST,
];

const BRIDGE_FILTER: FieldList = fields![
    network_ttl: Int => 1..=9, broker_id: BROKER_ID, message_ttl: Int => 10..=LATEST,
    consumer_ttl: Int => 10..=LATEST,
];

pub const THROWABLE_FIELDS: FieldList = fields![
    class: Text, message: Text, stack_trace: StackTrace, cause: Cause,
];

// Exceptions and the lines of their stack traces have no code on the wire, and so no name here.
pub static THROWABLE: Layout = Layout {
    name: "",
    category: Category::Other,
    fields: THROWABLE_FIELDS,
};
pub static STACK_FRAME: Layout = Layout {
    name: "",
    category: Category::Other,
    fields: fields![class: Text, method: Text, file: Text, line: Int],
};

/// Defines `layout_of` from rows of a code, a name, a category and a list of fields.
macro_rules! types {
    ($($code:literal $name:ident $category:ident $fields:expr;)*) => {
        /// Returns the layout of the command or the structure with this code.
        pub fn layout_of(code: u8) -> Option<&'static Layout> {
            static TYPES: [Option<&Layout>; 256] = {
                let mut types = [None; 256];
                $(types[$code] = Some(&const {
                    Layout {
                        name: stringify!($name),
                        category: Category::$category,
                        fields: $fields,
                    }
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
    19 ProducerAck ProducerAck command![producer_id: Nested(Category::ProducerId), size: Int];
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
    32 DataResponse Response command![correlation_id: Int, data: Nested(Category::Other)];
    33 DataArrayResponse Response command![correlation_id: Int, data: Array(Category::Other)];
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
    110 MessageId MessageId MESSAGE_ID_FIELDS;
    111 LocalTransactionId TransactionId fields![value: Long, connection_id: CONNECTION_ID];
    112 XATransactionId TransactionId XA_TRANSACTION_ID;
    120 ConnectionId ConnectionId NAME;
    121 SessionId SessionId fields![connection_id: Text, value: Long];
    122 ConsumerId ConsumerId fields![connection_id: Text, session_id: Long, value: Long];
    123 ProducerId ProducerId fields![connection_id: Text, value: Long, session_id: Long];
    124 BrokerId BrokerId NAME;
}

/// Returns the layout of the command with this code, or `None` if the code is not a command's.
pub fn command_layout(code: u8) -> Option<&'static Layout> {
    layout_of(code).filter(|layout| layout.category.is_command())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_command_is_that_of_the_table() {
        let last = (0..=u8::MAX).rfind(|&code| command_layout(code).is_some());
        assert_eq!(last, Some(LAST_COMMAND));
    }
}
