//! Shows tables with pseudonyms for their values, and knows which headers `--redact` leaves alone.

use super::{Field, Fields, Secrets, Value, Visitor, pseudonym};

/// The headers that a broker or a client library sets, and that say how a message travels.
const STRUCTURAL_HEADERS: &[&str] = &[
    // RabbitMQ
    "x-death",
    "x-first-death-exchange",
    "x-first-death-queue",
    "x-first-death-reason",
    "x-last-death-exchange",
    "x-last-death-queue",
    "x-last-death-reason",
    "x-opt-deaths",
    "x-acquired-count",
    "x-delivery-count",
    "x-exchange",
    "x-routing-key",
    "x-stream-offset",
    "rabbitmq:stream-offset-spec",
    "x-shovelled",
    "x-received-from",
    "x-delay",
    "x-match",
    "timestamp_in_ms",
    "x-opt-rabbitmq-received-time",
    // ActiveMQ
    "originalExpiration",
    // Azure
    "x-opt-enqueued-time",
    "x-opt-locked-until",
    "x-opt-offset",
    "x-opt-sequence-number",
    // JMS
    "JMSDeliveryMode",
    "JMSExpiration",
    "JMSPriority",
    "JMSTimestamp",
    "JMSXDeliveryCount",
    "JMSXGroupSeq",
    "JMSXUserID",
    "x-opt-delivery-time",
    "x-opt-jms-dest",
    "x-opt-jms-msg-type",
    "x-opt-jms-reply-to",
    // Celery
    "compression",
    "ignore_result",
];

/// The reasons for which RabbitMQ dead-letters a message.
const BROKERS_DEATH_REASONS: &[&str] = &["rejected", "expired", "maxlen", "delivery_limit"];

/// Returns the reason to give for a dead-lettering. Any that is not one of the broker's few words
/// gets a pseudonym, because ActiveMQ's reasons quote the consumer's exception.
pub fn redacted_death_reason(reason: &[u8]) -> Vec<u8> {
    if is_listed(BROKERS_DEATH_REASONS, reason) {
        reason.into()
    } else {
        pseudonym::text(reason)
    }
}

/// Returns whether a header keeps its value, with all that is nested in it.
pub fn is_structural_header(name: &[u8]) -> bool {
    is_listed(STRUCTURAL_HEADERS, name)
}

pub fn is_listed(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|listed| listed.as_bytes() == name)
}

/// Shows a field under its name, with a pseudonym for its value. A table is taken to hold headers.
pub fn show_redacted(field: Field<'_>, visitor: &mut dyn Visitor) {
    match field.value {
        Value::Map(headers) => {
            let value = Value::Map(&RedactedHeaders(headers));
            visitor.field(Field { value, ..field });
        }
        _ => show_pseudonyms(field, visitor),
    }
}

/// A table of headers in which only the structural ones keep their values.
pub struct RedactedHeaders<'a>(pub &'a dyn Fields);

impl Fields for RedactedHeaders<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.0.each(|header| {
            if is_structural_header(header.name) {
                visitor.field(header);
            } else {
                show_pseudonyms(header, visitor);
            }
        });
    }
}

/// Shows a field with a pseudonym for each value in it, however deep that lies.
fn show_pseudonyms(field: Field<'_>, visitor: &mut dyn Visitor) {
    let mut show = |value: Value<'_>| visitor.field(Field { value, ..field });
    let walk = |nested: &dyn Fields, visitor: &mut dyn Visitor| {
        nested.each(|entry| show_pseudonyms(entry, visitor));
    };
    match field.value {
        Value::Null => show(Value::Null),
        // A boolean can have no pseudonym, since its opposite would give it away.
        Value::Bool(_) => show(Value::Text(Secrets::MASK)),
        Value::Int(number) => show(Value::Int(pseudonym::integer(number.into()) as i64)),
        Value::Uint(number) => show(Value::Uint(pseudonym::integer(number.into()) as u64)),
        Value::Float(number) => show(Value::Float(pseudonym::float(number.into()))),
        Value::Double(number) => show(Value::Double(pseudonym::float(number).into())),
        Value::Text(text) => show(Value::Text(&pseudonym::text(text))),
        Value::Json(json) => show(Value::Text(&pseudonym::text(json.as_bytes()))),
        Value::Bytes(bytes) => show(Value::Bytes(&pseudonym::text(bytes))),
        Value::Base64(bytes) => show(Value::Base64(&pseudonym::text(bytes))),
        Value::List(items) => show(Value::List(&|inner: &mut dyn Visitor| walk(items, inner))),
        Value::Map(entries) => show(Value::Map(&|inner: &mut dyn Visitor| walk(entries, inner))),
    }
}
