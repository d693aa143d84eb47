//! The sink behind `--redact`, which takes the application's data out of each record.
//!
//! It comes after the filter, so that a filter can name real values, and before every output.
//! The bytes of a record have been masked by its decoder, and the analysis knows ids and publishers
//! only by their pseudonyms. That leaves the fields. Those that the protocol's [`Structure`] lists
//! as its own are kept, and the others become pseudonyms.

use std::io;

use crate::model::{
    Binding, Body, Change, Command, Effect, Field, Fields, Mask, Message, Purpose, Record,
    RedactedHeaders, Side, Sink, Transport, Urgency, Value, Visitor, is_listed, pseudonym,
    show_redacted,
};
use crate::protocol::{self, Structure, error_text};

/// The `JMS...` header fields that the application chooses.
const JMS_HEADERS_WITH_DATA: &[&str] = &["JMSMessageID", "JMSCorrelationID", "JMSType"];

/// Passes each record on to the sink that it wraps, without the application's data.
pub struct Redactor(pub Box<dyn Sink>);

impl Sink for Redactor {
    fn record(&mut self, record: &Record<'_>) {
        redact(record, |record| self.0.record(record));
    }

    fn unselected(&mut self, record: &Record<'_>) {
        redact(record, |record| self.0.unselected(record));
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.0.transport(event);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.0.flush(urgency)
    }
}

fn redact(record: &Record<'_>, pass_on: impl FnOnce(&Record<'_>)) {
    match *record {
        Record::Message(origin, message, notes) => {
            let structure = protocol::structure_of(notes.protocol);
            redact_message(message, structure, |message| {
                pass_on(&Record::Message(origin, message, notes));
            });
        }
        Record::Command(origin, command, notes) => {
            let structure = protocol::structure_of(origin.connection.opening.protocol);
            redact_command(command, origin.from, structure, |command| {
                pass_on(&Record::Command(origin, command, notes));
            });
        }
        Record::Frame(..)
        | Record::Settlement(..)
        | Record::Rpc(..)
        | Record::HeartbeatGap(..)
        | Record::Consumer(..)
        | Record::Finding(..)
        | Record::Connection(_)
        | Record::Tally(..)
        | Record::Summary(_) => pass_on(record),
    }
}

fn redact_message(message: &Message<'_>, structure: &Structure, show: impl FnOnce(&Message<'_>)) {
    let properties = |visitor: &mut dyn Visitor| {
        message.properties.each(|property| {
            if is_listed(structure.properties, property.name) {
                Quotes::in_properties(structure).show_own_field(property, visitor);
            } else {
                show_redacted(property, visitor);
            }
        });
    };
    let bytes = if message.body.is_whole() {
        pseudonym::body(message.body.bytes)
    } else {
        vec![Mask::FILL; message.body.bytes.len()]
    };
    let jms = message.jms.map(RedactedJms);
    show(&Message {
        properties: &properties,
        // The content type and encoding are left out, so that nothing tries to decode the
        // pseudonym.
        body: Body {
            size: message.body.size,
            missing: message.body.missing,
            truncated: message.body.truncated,
            ..Body::whole(&bytes)
        },
        jms: jms.as_ref().map(|jms| jms as &dyn Fields),
        ..*message
    });
}

fn redact_command(
    command: &Command<'_>,
    from: Side,
    structure: &Structure,
    show: impl FnOnce(&Command<'_>),
) {
    let quotes = Quotes {
        structure,
        method: command.method,
        error_texts: (structure.error_texts)(command.method, from),
    };
    let carries_message = matches!(command.purpose, Purpose::Publish | Purpose::Deliver);
    let args = |visitor: &mut dyn Visitor| {
        command.args.each(|argument| {
            if carries_message && !is_listed(structure.message_arguments, argument.name) {
                show_redacted(argument, visitor);
            } else {
                quotes.show_own_field(argument, visitor);
            }
        });
    };

    // A binding's arguments are the values of the headers that it matches.
    let mut effects = command.effects.to_vec();
    let binding_arguments: Vec<_> = effects
        .iter_mut()
        .filter_map(binding_of)
        .map(|binding| RedactedHeaders(binding.arguments))
        .collect();
    let bindings = effects.iter_mut().filter_map(binding_of);
    for (binding, arguments) in bindings.zip(&binding_arguments) {
        binding.arguments = arguments;
    }

    show(&Command {
        args: &args,
        effects: &effects,
        ..*command
    });
}

fn binding_of<'e, 'a>(effect: &'e mut Effect<'a>) -> Option<&'e mut Binding<'a>> {
    match effect {
        Effect::Topology(Change::Bound(binding) | Change::Unbound(binding)) => Some(binding),
        _ => None,
    }
}

/// Knows which of the protocol's own fields quote the application's data, as a selector or an error
/// text does.
struct Quotes<'a> {
    structure: &'a Structure,
    /// The method of the command that has the fields. It is empty for a message's properties.
    method: &'a str,
    /// The names of the fields that hold error texts.
    error_texts: &'a [&'a str],
}

impl<'a> Quotes<'a> {
    fn in_properties(structure: &'a Structure) -> Self {
        Quotes {
            structure,
            method: "",
            error_texts: &[],
        }
    }

    /// Shows one of the protocol's own fields, with pseudonyms for any data that it quotes.
    fn show_own_field(&self, field: Field<'_>, visitor: &mut dyn Visitor) {
        let is_error_text = is_listed(self.error_texts, field.name);
        let is_quote = (self.structure.quotes_data)(self.method, field.name);
        let mut show = |value: Value<'_>| visitor.field(Field { value, ..field });
        let walk = |nested: &dyn Fields, visitor: &mut dyn Visitor| {
            nested.each(|entry| self.show_own_field(entry, visitor));
        };
        match field.value {
            Value::Text(text) if is_error_text => show(Value::Text(&error_text::redacted(text))),
            _ if is_error_text || is_quote => show_redacted(field, visitor),
            Value::List(items) => show(Value::List(&|inner: &mut dyn Visitor| walk(items, inner))),
            Value::Map(entries) => {
                show(Value::Map(&|inner: &mut dyn Visitor| walk(entries, inner)))
            }
            value => show(value),
        }
    }
}

/// The JMS view of a message, without its body.
struct RedactedJms<'a>(&'a dyn Fields);

impl Fields for RedactedJms<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.0.walk(&mut JmsRedactor(visitor));
    }
}

/// Passes the fields of a JMS view on to a visitor, without the application's data.
struct JmsRedactor<'a>(&'a mut dyn Visitor);

impl Visitor for JmsRedactor<'_> {
    fn field(&mut self, field: Field<'_>) {
        match (field.name, field.value) {
            (b"message_type" | b"property_types", _) => self.0.field(field),
            (b"body" | b"decode_error", _) => {}
            (b"headers", Value::Map(headers)) => {
                let value = Value::Map(&|visitor: &mut dyn Visitor| {
                    headers.each(|header| {
                        if is_listed(JMS_HEADERS_WITH_DATA, header.name) {
                            show_redacted(header, visitor);
                        } else {
                            visitor.field(header);
                        }
                    });
                });
                self.0.field(Field { value, ..field });
            }
            _ => show_redacted(field, self.0),
        }
    }

    fn wants(&self, name: &str) -> bool {
        !matches!(name, "body" | "decode_error") && self.0.wants(name)
    }
}
