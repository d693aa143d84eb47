//! The fields of a message and of its body.

use crate::content;
use crate::model::{Bodies, Body, Field, Message, MessageNotes, Origin, Put, Value, Visitor};

/// Shows a message's fields. A stored message has no `origin`, so it names its protocol here.
pub fn message(
    origin: Option<Origin<'_>>,
    message: &Message<'_>,
    notes: &MessageNotes<'_>,
    bodies: Bodies,
    visitor: &mut impl Visitor,
) {
    if origin.is_none() {
        visitor.put("protocol", notes.protocol.name);
    }
    visitor.put("id", notes.id.0);
    visitor.put("kind", message.kind.name());
    visitor.put_some(
        "vhost",
        origin.and_then(|origin| origin.connection.vhost.get()),
    );
    visitor.put_some("queue", notes.queue);
    visitor.put_some(
        "subscription",
        notes
            .subscription
            .filter(|_| notes.subscription != notes.queue),
    );
    visitor.put_some("consumer_tag", message.consumer);
    if let Some(published) = notes.published {
        visitor.put("published_as", published.id.0);
        visitor.put("matched_by", published.matched_by.name());
    }
    visitor.put("envelope", Value::Map(message.envelope));
    visitor.put("properties", Value::Map(message.properties));
    visitor.put(
        "body",
        Value::Map(&|visitor: &mut dyn Visitor| body(&message.body, bodies, visitor)),
    );
    match (message.jms, bodies) {
        (None, _) => {}
        (Some(jms), Bodies::Shown) => visitor.put("jms", Value::Map(jms)),
        (Some(jms), Bodies::SizeOnly) => visitor.put(
            "jms",
            Value::Map(&|visitor: &mut dyn Visitor| jms.walk(&mut Bodiless(visitor))),
        ),
    }
}

/// Passes on every field but `body`, for `--no-body`.
struct Bodiless<'a>(&'a mut dyn Visitor);

impl Visitor for Bodiless<'_> {
    fn field(&mut self, field: Field<'_>) {
        if field.name != b"body" {
            self.0.field(field);
        }
    }

    fn wants(&self, name: &str) -> bool {
        name != "body" && self.0.wants(name)
    }
}

/// Shows a body's fields. It is decoded only if the visitor wants what that gives.
pub fn body(body: &Body<'_>, bodies: Bodies, visitor: &mut dyn Visitor) {
    visitor.put("size", body.size);
    if bodies == Bodies::Shown
        && body.value.is_none()
        && (visitor.wants("text") || visitor.wants("base64"))
    {
        let field = match simdutf8::basic::from_utf8(body.bytes) {
            Ok(text) => Field::new("text", text),
            Err(_) => Field::new("base64", Value::Base64(body.bytes)),
        };
        visitor.field(field.at(body.bytes));
    }
    visitor.put_some("missing", Some(body.missing).filter(|&missing| missing > 0));
    visitor.put_some("truncated", body.truncated.then_some(true));
    if bodies == Bodies::Shown
        && ["value", "format", "decode_error"]
            .iter()
            .any(|name| visitor.wants(name))
    {
        match content::decode(body) {
            Ok(None) => {}
            Ok(Some(decoded)) => {
                visitor.put("format", decoded.format.name());
                visitor.field(Field::new("value", decoded.value()).at(body.bytes));
            }
            Err(error) => visitor.put("decode_error", &error),
        }
    }
}
