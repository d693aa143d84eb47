//! The described types that the specification defines, with the names of their fields.

use super::types::{Constructor, RawValue};
use crate::model::{FieldDefinition, definitions};

/// The most fields that a performative has, which is the number for `attach`.
pub const MAX_FIELDS: usize = 14;

pub struct Definition {
    pub name: &'static str,
    /// The fields, in the order of the list that encodes them.
    pub fields: &'static [FieldDefinition],
}

/// A struct that gives one composite's fields their names from the specification.
pub trait NamedFields<'a> {
    /// This is called with the elements of the composite's list. A sender may leave out fields at
    /// the end, and those are null.
    fn from_elements(elements: impl Iterator<Item = RawValue<'a>>) -> Self;
}

/// Defines [`CompositeId`], the definitions and the structs in [`fields`] from one table. Each row
/// has a descriptor code, a variant, a name, the type that is described, and the fields.
macro_rules! composites {
    ($($code:literal $id:ident $name:literal $source:literal
        [$($field:ident: $holds:ident),*])*) => {
        /// Identifies one of the specification's described types.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum CompositeId { $($id,)* }

        const DEFINITIONS: &[Definition] =
            &[$(Definition { name: $name, fields: definitions![$($field: $holds),*] },)*];

        /// A struct for each composite that has fields.
        #[allow(dead_code, reason = "the decoder acts on only some of the fields")]
        pub mod fields {
            use super::{RawValue, NamedFields};

            $(composites!(@struct $id $($field)*);)*
        }

        impl CompositeId {
            pub const ALL: &[CompositeId] = &[$(CompositeId::$id,)*];

            fn from_descriptor(descriptor: RawValue<'_>) -> Option<CompositeId> {
                match descriptor.unsigned() {
                    $(Some($code) => Some(CompositeId::$id),)*
                    Some(_) => None,
                    None => CompositeId::from_symbol(descriptor.bytes()?),
                }
            }

            fn from_symbol(symbol: &[u8]) -> Option<CompositeId> {
                match str::from_utf8(symbol).ok()? {
                    $(concat!("amqp:", $name, ":", $source) => Some(CompositeId::$id),)*
                    _ => None,
                }
            }
        }
    };
    (@struct $id:ident) => {};
    (@struct $id:ident $($field:ident)+) => {
        #[derive(Clone, Copy)]
        pub struct $id<'a> { $(pub $field: RawValue<'a>,)+ }

        impl<'a> NamedFields<'a> for $id<'a> {
            fn from_elements(elements: impl Iterator<Item = RawValue<'a>>) -> Self {
                let mut elements = elements.fuse();
                $id { $($field: elements.next().unwrap_or_default(),)+ }
            }
        }
    };
}

// The order matters, because the performatives, the SASL frames and the message sections are each
// tested for as a range of ids.
composites! {
    0x10 Open "open" "list" [
        container_id: Text, hostname: Text, max_frame_size: Number, channel_max: Number,
        idle_time_out: Number, outgoing_locales: Text, incoming_locales: Text,
        offered_capabilities: Text, desired_capabilities: Text, properties: Table
    ]
    0x11 Begin "begin" "list" [
        remote_channel: Number, next_outgoing_id: Number, incoming_window: Number,
        outgoing_window: Number, handle_max: Number, offered_capabilities: Text,
        desired_capabilities: Text, properties: Table
    ]
    0x12 Attach "attach" "list" [
        name: Text, handle: Number, role: Flag, snd_settle_mode: Number,
        rcv_settle_mode: Number, source: Table, target: Table, unsettled: Table,
        incomplete_unsettled: Flag, initial_delivery_count: Number, max_message_size: Number,
        offered_capabilities: Text, desired_capabilities: Text, properties: Table
    ]
    0x13 Flow "flow" "list" [
        next_incoming_id: Number, incoming_window: Number, next_outgoing_id: Number,
        outgoing_window: Number, handle: Number, delivery_count: Number, link_credit: Number,
        available: Number, drain: Flag, echo: Flag, properties: Table
    ]
    0x14 Transfer "transfer" "list" [
        handle: Number, delivery_id: Number, delivery_tag: Text, message_format: Number,
        settled: Flag, more: Flag, rcv_settle_mode: Number, state: Table, resume: Flag,
        aborted: Flag, batchable: Flag
    ]
    0x15 Disposition "disposition" "list" [
        role: Flag, first: Number, last: Number, settled: Flag, state: Table, batchable: Flag
    ]
    0x16 Detach "detach" "list" [handle: Number, closed: Flag, error: Table]
    0x17 End "end" "list" [error: Table]
    0x18 Close "close" "list" [error: Table]

    0x40 SaslMechanisms "sasl-mechanisms" "list" [sasl_server_mechanisms: Text]
    0x41 SaslInit "sasl-init" "list" [mechanism: Text, initial_response: Text, hostname: Text]
    0x42 SaslChallenge "sasl-challenge" "list" [challenge: Text]
    0x43 SaslResponse "sasl-response" "list" [response: Text]
    0x44 SaslOutcome "sasl-outcome" "list" [code: Number, additional_data: Text]

    0x1d Error "error" "list" [condition: Text, description: Text, info: Table]
    0x28 Source "source" "list" [
        address: Text, durable: Number, expiry_policy: Text, timeout: Number, dynamic: Flag,
        dynamic_node_properties: Table, distribution_mode: Text, filter: Table,
        default_outcome: Table, outcomes: Text, capabilities: Text
    ]
    0x29 Target "target" "list" [
        address: Text, durable: Number, expiry_policy: Text, timeout: Number, dynamic: Flag,
        dynamic_node_properties: Table, capabilities: Text
    ]
    0x2b DeleteOnClose "delete-on-close" "list" []
    0x2c DeleteOnNoLinks "delete-on-no-links" "list" []
    0x2d DeleteOnNoMessages "delete-on-no-messages" "list" []
    0x2e DeleteOnNoLinksOrMessages "delete-on-no-links-or-messages" "list" []

    0x23 Received "received" "list" [section_number: Number, section_offset: Number]
    0x24 Accepted "accepted" "list" []
    0x25 Rejected "rejected" "list" [error: Table]
    0x26 Released "released" "list" []
    0x27 Modified "modified" "list" [
        delivery_failed: Flag, undeliverable_here: Flag, message_annotations: Table
    ]

    0x30 Coordinator "coordinator" "list" [capabilities: Text]
    0x31 Declare "declare" "list" [global_id: Text]
    0x32 Discharge "discharge" "list" [txn_id: Text, fail: Flag]
    0x33 Declared "declared" "list" [txn_id: Text]
    0x34 TransactionalState "transactional-state" "list" [txn_id: Text, outcome: Table]

    0x70 Header "header" "list" [
        durable: Flag, priority: Number, ttl: Number, first_acquirer: Flag,
        delivery_count: Number
    ]
    0x71 DeliveryAnnotations "delivery-annotations" "map" []
    0x72 MessageAnnotations "message-annotations" "map" []
    0x73 Properties "properties" "list" [
        message_id: Text, user_id: Text, to: Text, subject: Text, reply_to: Text,
        correlation_id: Text, content_type: Text, content_encoding: Text,
        absolute_expiry_time: Number, creation_time: Number, group_id: Text,
        group_sequence: Number, reply_to_group_id: Text
    ]
    0x74 ApplicationProperties "application-properties" "map" []
    0x75 Data "data" "binary" []
    0x76 AmqpSequence "amqp-sequence" "list" []
    0x77 AmqpValue "amqp-value" "*" []
    0x78 Footer "footer" "map" []
}

impl CompositeId {
    pub fn definition(self) -> &'static Definition {
        &DEFINITIONS[self as usize]
    }

    pub fn is_performative(self) -> bool {
        (CompositeId::Open..=CompositeId::Close).contains(&self)
    }

    /// Returns whether this is a performative other than `open` and `close`.
    pub fn belongs_to_session(self) -> bool {
        (CompositeId::Begin..=CompositeId::End).contains(&self)
    }

    pub fn is_sasl(self) -> bool {
        (CompositeId::SaslMechanisms..=CompositeId::SaslOutcome).contains(&self)
    }

    pub fn is_section(self) -> bool {
        (CompositeId::Header..=CompositeId::Footer).contains(&self)
    }

    pub fn is_body_section(self) -> bool {
        (CompositeId::Data..=CompositeId::AmqpValue).contains(&self)
    }
}

impl<'a> RawValue<'a> {
    /// Says which of the specification's types this is, by its numeric or symbolic descriptor.
    pub fn composite_id(&self) -> Option<CompositeId> {
        let (descriptor, _) = self.split_descriptor()?;
        CompositeId::from_descriptor(descriptor)
    }

    /// The fields by name. The caller picks the struct that belongs to this composite.
    pub fn fields<T: NamedFields<'a>>(&self) -> T {
        T::from_elements(self.elements())
    }
}

impl Constructor<'_> {
    /// Says which of the specification's types this constructor starts.
    pub fn composite_id(&self) -> Option<CompositeId> {
        self.without_data().composite_id()
    }
}
