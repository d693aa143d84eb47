//! The described types that the specification defines.

use super::types::Item;

pub struct Definition {
    pub name: &'static str,
    /// In the order of its list.
    pub fields: &'static [&'static str],
}

macro_rules! definitions {
    ($($code:literal $id:ident $name:literal $source:literal [$($field:ident)*])*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Id { $($id,)* }

        const DEFINITIONS: &[Definition] =
            &[$(Definition { name: $name, fields: &[$(stringify!($field)),*] },)*];

        impl Id {
            pub const ALL: &[Id] = &[$(Id::$id,)*];

            fn of(descriptor: Item<'_>) -> Option<Id> {
                match descriptor.unsigned() {
                    $(Some($code) => Some(Id::$id),)*
                    Some(_) => None,
                    None => Id::of_symbol(descriptor.bytes()?),
                }
            }

            fn of_symbol(symbol: &[u8]) -> Option<Id> {
                match str::from_utf8(symbol).ok()? {
                    $(concat!("amqp:", $name, ":", $source) => Some(Id::$id),)*
                    _ => None,
                }
            }
        }
    };
}

// The order matters: performatives, SASL's frames and sections are each a range of ids.
definitions! {
    0x10 Open "open" "list" [container_id hostname max_frame_size channel_max idle_time_out outgoing_locales
        incoming_locales offered_capabilities desired_capabilities properties]
    0x11 Begin "begin" "list" [remote_channel next_outgoing_id incoming_window outgoing_window handle_max
        offered_capabilities desired_capabilities properties]
    0x12 Attach "attach" "list" [name handle role snd_settle_mode rcv_settle_mode source target unsettled
        incomplete_unsettled initial_delivery_count max_message_size offered_capabilities desired_capabilities
        properties]
    0x13 Flow "flow" "list" [next_incoming_id incoming_window next_outgoing_id outgoing_window handle
        delivery_count link_credit available drain echo properties]
    0x14 Transfer "transfer" "list" [handle delivery_id delivery_tag message_format settled more
        rcv_settle_mode state resume aborted batchable]
    0x15 Disposition "disposition" "list" [role first last settled state batchable]
    0x16 Detach "detach" "list" [handle closed error]
    0x17 End "end" "list" [error]
    0x18 Close "close" "list" [error]

    0x40 SaslMechanisms "sasl-mechanisms" "list" [sasl_server_mechanisms]
    0x41 SaslInit "sasl-init" "list" [mechanism initial_response hostname]
    0x42 SaslChallenge "sasl-challenge" "list" [challenge]
    0x43 SaslResponse "sasl-response" "list" [response]
    0x44 SaslOutcome "sasl-outcome" "list" [code additional_data]

    0x1d Error "error" "list" [condition description info]
    0x28 Source "source" "list" [address durable expiry_policy timeout dynamic dynamic_node_properties
        distribution_mode filter default_outcome outcomes capabilities]
    0x29 Target "target" "list" [address durable expiry_policy timeout dynamic dynamic_node_properties
        capabilities]
    0x2b DeleteOnClose "delete-on-close" "list" []
    0x2c DeleteOnNoLinks "delete-on-no-links" "list" []
    0x2d DeleteOnNoMessages "delete-on-no-messages" "list" []
    0x2e DeleteOnNoLinksOrMessages "delete-on-no-links-or-messages" "list" []

    0x23 Received "received" "list" [section_number section_offset]
    0x24 Accepted "accepted" "list" []
    0x25 Rejected "rejected" "list" [error]
    0x26 Released "released" "list" []
    0x27 Modified "modified" "list" [delivery_failed undeliverable_here message_annotations]

    0x30 Coordinator "coordinator" "list" [capabilities]
    0x31 Declare "declare" "list" [global_id]
    0x32 Discharge "discharge" "list" [txn_id fail]
    0x33 Declared "declared" "list" [txn_id]
    0x34 TransactionalState "transactional-state" "list" [txn_id outcome]

    0x70 Header "header" "list" [durable priority ttl first_acquirer delivery_count]
    0x71 DeliveryAnnotations "delivery-annotations" "map" []
    0x72 MessageAnnotations "message-annotations" "map" []
    0x73 Properties "properties" "list" [message_id user_id to subject reply_to correlation_id content_type
        content_encoding absolute_expiry_time creation_time group_id group_sequence reply_to_group_id]
    0x74 ApplicationProperties "application-properties" "map" []
    0x75 Data "data" "binary" []
    0x76 AmqpSequence "amqp-sequence" "list" []
    0x77 AmqpValue "amqp-value" "*" []
    0x78 Footer "footer" "map" []
}

impl Id {
    pub fn definition(self) -> &'static Definition {
        &DEFINITIONS[self as usize]
    }

    pub fn is_sasl(self) -> bool {
        (Id::SaslMechanisms..=Id::SaslOutcome).contains(&self)
    }

    pub fn is_body(self) -> bool {
        (Id::Data..=Id::AmqpValue).contains(&self)
    }
}

impl Item<'_> {
    /// Which of the specification's types it is, by a numeric or a symbolic descriptor.
    pub fn id(&self) -> Option<Id> {
        Id::of(self.described()?.0)
    }
}
