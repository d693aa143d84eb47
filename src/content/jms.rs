//! A message as JMS sees it. Each wire fills in this one shape, and only when a view asks.

use crate::model::{Field, Fields, Guarded, Put, Secrets, Value, Visitor, WireType, named};

named! {
    MessageType {
        Text = "text",
        Map = "map",
        Bytes = "bytes",
        Stream = "stream",
        Object = "object",
        Plain = "message",
    }
}

pub struct Jms<'a> {
    pub message_type: MessageType,
    pub headers: Headers<'a>,
    /// With their wire types.
    pub properties: &'a dyn Fields,
    pub secrets: Secrets,
    /// It is `None` for a null body. An error is a sentence for the user.
    pub body: Result<Option<Value<'a>>, &'a str>,
}

/// What the bytes do not tell is left out. Times are milliseconds since 1970.
#[derive(Clone, Copy, Default)]
pub struct Headers<'a> {
    /// As in `queue://orders`.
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
        let time = |visitor: &mut dyn Visitor, name: &str, millis: Option<i64>| {
            millis.into_iter().for_each(|millis| {
                visitor.field(Field::new(name, millis).typed(WireType::TimestampMillis))
            });
        };
        visitor.put_some("JMSDestination", self.destination);
        visitor.put_some(
            "JMSDeliveryMode",
            self.persistent
                .map(|it| if it { "PERSISTENT" } else { "NON_PERSISTENT" }),
        );
        visitor.put_some("JMSMessageID", self.message_id);
        time(visitor, "JMSTimestamp", self.timestamp);
        visitor.put_some("JMSCorrelationID", self.correlation_id);
        visitor.put_some("JMSReplyTo", self.reply_to);
        visitor.put_some("JMSRedelivered", self.redelivered);
        visitor.put_some("JMSType", self.jms_type);
        time(visitor, "JMSExpiration", self.expiration);
        visitor.put_some("JMSPriority", self.priority);
    }
}
