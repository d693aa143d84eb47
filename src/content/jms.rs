//! A message as a JMS application sees it. Each protocol that can carry JMS fills in this one
//! shape, and does so only when a view asks for it.

use crate::model::{Field, Fields, Guarded, Put, Secrets, Value, Visitor, WireType, named};

named! {
    /// The JMS interface that a message implements, such as `TextMessage`.
    MessageType {
        Text = "text",
        Map = "map",
        Bytes = "bytes",
        Stream = "stream",
        Object = "object",
        /// A bare `Message`, which has no body.
        Plain = "message",
    }
}

/// The JMS view of a message. Its [`Fields`] are those of `jms` in a message's record.
pub struct Jms<'a> {
    pub message_type: MessageType,
    pub headers: Headers<'a>,
    /// The message's properties. Each should have its wire type, which the view lists too.
    pub properties: &'a dyn Fields,
    /// Whether to mask the properties whose names mean a credential.
    pub secrets: Secrets,
    /// The decoded body, which is `None` if it is null. An error is a sentence for the user.
    pub body: Result<Option<Value<'a>>, &'a str>,
}

/// The `JMS...` header fields. One that the captured bytes do not give is `None`, and is not shown.
/// Times are in milliseconds since 1970.
#[derive(Clone, Copy, Default)]
pub struct Headers<'a> {
    /// The destination with its kind, as in `queue://orders`.
    pub destination: Option<&'a [u8]>,
    pub persistent: Option<bool>,
    pub message_id: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
    pub correlation_id: Option<&'a [u8]>,
    pub reply_to: Option<&'a [u8]>,
    pub redelivered: Option<bool>,
    pub jms_type: Option<&'a [u8]>,
    pub expiration: Option<i64>,
    pub priority: Option<i64>,
}

impl Fields for Jms<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let types = |visitor: &mut dyn Visitor| {
            self.properties.each(|property| {
                if let Some(wire_type) = property.wire_type {
                    visitor.field(Field::new(property.name, wire_type.name()));
                }
            });
        };
        visitor.put("message_type", self.message_type.name());
        visitor.put("headers", Value::Map(&self.headers));
        visitor.put(
            "properties",
            Value::Map(&Guarded(self.properties, self.secrets)),
        );
        visitor.put("property_types", Value::Map(&types));
        match self.body {
            Ok(body) => visitor.put_some("body", body),
            Err(error) => visitor.put("decode_error", error),
        }
    }
}

impl Fields for Headers<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let put_time = |visitor: &mut dyn Visitor, name: &str, millis: Option<i64>| {
            if let Some(millis) = millis {
                visitor.field(Field::new(name, millis).typed(WireType::TimestampMillis));
            }
        };
        let delivery_mode = self.persistent.map(|persistent| {
            if persistent {
                "PERSISTENT"
            } else {
                "NON_PERSISTENT"
            }
        });

        visitor.put_some("JMSDestination", self.destination);
        visitor.put_some("JMSDeliveryMode", delivery_mode);
        visitor.put_some("JMSMessageID", self.message_id);
        put_time(visitor, "JMSTimestamp", self.timestamp);
        visitor.put_some("JMSCorrelationID", self.correlation_id);
        visitor.put_some("JMSReplyTo", self.reply_to);
        visitor.put_some("JMSRedelivered", self.redelivered);
        visitor.put_some("JMSType", self.jms_type);
        put_time(visitor, "JMSExpiration", self.expiration);
        visitor.put_some("JMSPriority", self.priority);
    }
}
