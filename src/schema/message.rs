//! The fields of a message and of its body.

use crate::content;
use crate::model::{Bodies, Body, Field, Message, MessageNotes, Origin, Put, Value, Visitor};

pub fn message(
    origin: Option<Origin<'_>>,
    message: &Message<'_>,
    notes: &MessageNotes<'_>,
    bodies: Bodies,
    v: &mut dyn Visitor,
) {
    if origin.is_none() {
        v.put("protocol", notes.protocol.name);
    }
    v.put("id", notes.id.0);
    v.put("kind", message.kind.name());
    v.put_some(
        "vhost",
        origin.and_then(|origin| origin.connection.vhost.get()),
    );
    v.put_some("queue", notes.queue);
    v.put_some(
        "subscription",
        notes
            .subscription
            .filter(|_| notes.subscription != notes.queue),
    );
    v.put_some("consumer_tag", message.consumer);
    if let Some(published) = notes.published {
        v.put("published_as", published.id.0);
        v.put("matched_by", published.matched_by.name());
    }
    v.put("envelope", Value::Map(message.envelope));
    v.put("properties", Value::Map(message.properties));
    v.put(
        "body",
        Value::Map(&|v: &mut dyn Visitor| body(&message.body, bodies, v)),
    );
    match (message.jms, bodies) {
        (None, _) => {}
        (Some(jms), Bodies::Shown) => v.put("jms", Value::Map(jms)),
        (Some(jms), Bodies::SizeOnly) => v.put(
            "jms",
            Value::Map(&|v: &mut dyn Visitor| jms.walk(&mut Bodiless(v))),
        ),
    }
}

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

pub fn body(body: &Body<'_>, bodies: Bodies, v: &mut dyn Visitor) {
    v.put("size", body.size);
    if bodies == Bodies::Shown && body.value.is_none() && (v.wants("text") || v.wants("base64")) {
        let field = match str::from_utf8(body.bytes) {
            Ok(text) => Field::new("text", text),
            Err(_) => Field::new("base64", Value::Base64(body.bytes)),
        };
        v.field(field.at(body.bytes));
    }
    v.put_some("missing", Some(body.missing).filter(|&missing| missing > 0));
    v.put_some("truncated", body.truncated.then_some(true));
    if bodies == Bodies::Shown
        && ["value", "format", "decode_error"]
            .iter()
            .any(|name| v.wants(name))
    {
        match content::decode(body) {
            Ok(None) => {}
            Ok(Some(decoded)) => {
                v.put("format", decoded.format.name());
                v.field(Field::new("value", decoded.value()).at(body.bytes));
            }
            Err(error) => v.put("decode_error", &error),
        }
    }
}
