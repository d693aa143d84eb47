//! The requests that a client sends to the broker itself, and their responses.
//!
//! They have the form of messages, but are shown as part of their transfers, because no queue ever
//! holds them. RabbitMQ and Azure each have a convention of their own for them.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use super::composites::{CompositeId, fields};
use super::delivery::Delivery;
use super::error::trouble_of;
use super::id_text::IdText;
use super::limits::MANAGEMENT_REQUESTS;
use super::link::Link;
use super::management_node::{
    RABBITMQ_NODE, announces_token, is_azure_operation, is_management_node, looks_like_management,
};
use super::performative::{CommandInfo, Performative, turn_key};
use super::resource;
use super::sections::Sections;
use super::show::Origin;
use super::types::RawValue;
use crate::limits::Limit;
use crate::model::{
    Disclosure, Effect, Fault, Field, FieldDefinition, Fields, Purpose, Put, Reason, Secrets,
    Sensitive, Side, Trouble, Turn, Value, Visitor, Wire, definitions,
};
use crate::protocol::{Emitter, refusal};
use crate::util::budget::Buffer;

/// The arguments that a transfer gains when it carries a request to the broker, or a response.
pub const TRANSFER_ARGUMENTS: &[FieldDefinition] = definitions![request: Table, response: Table];

// The HTTP status codes that responses use.
const BAD_REQUEST: i64 = 400;
const UNAUTHORIZED: i64 = 401;
const FORBIDDEN: i64 = 403;
const NOT_FOUND: i64 = 404;
const CONFLICT: i64 = 409;

/// A session's unanswered requests.
#[derive(Default)]
pub struct ManagementRequests {
    /// The oldest request comes first.
    waiting: VecDeque<Request>,
}

struct Request {
    /// The result of [`id_hash`], which is the same for the response.
    id_hash: u64,
    payload: Buffer,
}

impl ManagementRequests {
    /// Returns whether a message is a management request or response. The link's address decides
    /// that. If the attach was missed, the message itself has to show it.
    pub fn is_request_or_response(&self, link: &Link, sections: &Sections<'_>, from: Side) -> bool {
        match (link.address(), from) {
            (Some(address), _) => is_management_node(address),
            (None, Side::Client) => {
                looks_like_management(CompositeId::Properties, sections.properties)
                    || operation(sections).is_some_and(is_azure_operation)
            }
            (None, Side::Server) => {
                !self.waiting.is_empty() && self.position(id_hash(sections, from)).is_some()
            }
        }
    }

    /// Emits the last transfer of a request or a response, with the message as a further argument.
    pub fn emit(
        &mut self,
        delivery: &Delivery<'_>,
        sections: &Sections<'_>,
        transfer: &Performative<'_>,
        out: &mut Emitter<'_>,
    ) {
        let disclosure = out.context.disclosure;
        let content = Content::new(delivery, sections, disclosure);
        let name = match out.from {
            Side::Client => "request",
            Side::Server => "response",
        };
        let args =
            |visitor: &mut dyn Visitor| visitor.field(Field::new(name, Value::Map(&content)));
        let id_hash = id_hash(sections, out.from);
        let key = turn_key(CompositeId::Transfer, id_hash);
        let command = CommandInfo::new(delivery.scope, Purpose::Control);

        if out.from == Side::Client {
            if let Err(limit) = self.add(id_hash, delivery.payload, out) {
                out.fault(Fault::Limit(limit));
            }
            if operation(sections) == Some(b"com.microsoft:update-disposition") {
                // This settles deliveries by their lock tokens, which we do not follow. Reporting
                // it as unread stops any finding from claiming that those deliveries got no ack.
                out.unread();
            }
            transfer.emit_with(&args, command.with_turn(Turn::Asks(key)), out);
            return;
        }

        // A request that was missed is treated as one without any sections.
        let request = self.take(id_hash);
        let request = Sections::read(request.as_deref().unwrap_or_default());
        let command = command.with_turn(Turn::Answers(key));
        let mut emit = |effect: Option<Effect<'_>>| {
            transfer.emit_with(&args, command.with_effects(effect.as_slice()), out);
        };
        match status(sections) {
            Some(200..300) => {
                resource::with_change(&request, sections, disclosure.secrets, |change| {
                    emit(change.map(Effect::Topology));
                });
            }
            Some(status @ BAD_REQUEST..) => emit(refusal_effect(status, &request, sections)),
            _ => emit(None),
        }
    }

    /// Keeps a request until its response. At the limit, the oldest request is dropped.
    fn add(&mut self, id_hash: u64, bytes: &[u8], out: &Emitter<'_>) -> Result<(), &'static Limit> {
        let mut payload = out.context.bytes.buffer();
        payload.append(bytes)?;
        self.waiting.push_back(Request { id_hash, payload });
        if self.waiting.len() > MANAGEMENT_REQUESTS.max {
            self.waiting.pop_front();
            return Err(&MANAGEMENT_REQUESTS);
        }
        Ok(())
    }

    /// Removes a request and returns its payload.
    fn take(&mut self, id_hash: u64) -> Option<Buffer> {
        let position = self.position(id_hash)?;
        Some(self.waiting.remove(position)?.payload)
    }

    fn position(&self, id_hash: u64) -> Option<usize> {
        self.waiting
            .iter()
            .position(|request| request.id_hash == id_hash)
    }
}

/// Shows the sections and the body of a request or a response to a visitor.
struct Content<'a> {
    sections: &'a Sections<'a>,
    /// The body is read from this masked copy, so that it is shown just as it would be saved.
    masked_payload: Vec<u8>,
    shows_body: bool,
    /// Whether the body is a token that must be masked.
    hides_token: bool,
}

impl<'a> Content<'a> {
    fn new(delivery: &Delivery<'_>, sections: &'a Sections<'a>, disclosure: Disclosure) -> Self {
        let masks = delivery.masks_under(disclosure);
        Content {
            sections,
            masked_payload: Wire::new(&[delivery.payload])
                .with_masks(Some(&masks))
                .masked(),
            // RabbitMQ's bodies are only arguments, so they are shown even if bodies are not.
            shows_body: !disclosure.hides(Sensitive::Body)
                || delivery.link.address() == Some(RABBITMQ_NODE),
            hides_token: disclosure.secrets == Secrets::Masked && delivery.carries_token(sections),
        }
    }
}

impl Fields for Content<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.sections.walk(visitor);
        if self.shows_body
            && let Some(body) = Sections::read(&self.masked_payload).body
            && body.is_flawless
        {
            if self.hides_token {
                visitor.put("body", Secrets::MASK);
            } else {
                body.first_value
                    .show(b"body", &[], Origin::Application, visitor);
            }
        }
    }
}

fn operation<'a>(request: &Sections<'a>) -> Option<&'a [u8]> {
    let [operation] = request.application_properties.lookup(["operation"]);
    operation.bytes()
}

/// A hash of the id that a request has and that its response quotes as its `correlation-id`.
fn id_hash(sections: &Sections<'_>, from: Side) -> u64 {
    let properties: fields::Properties = sections.properties.fields();
    let id = if from == Side::Client && !properties.message_id.is_null() {
        properties.message_id
    } else {
        properties.correlation_id
    };
    foldhash::quality::FixedState::default().hash_one(IdText::default().format(id))
}

/// The HTTP status of a response. Azure puts it in a property, and RabbitMQ in the subject.
fn status(response: &Sections<'_>) -> Option<i64> {
    let codes = response
        .application_properties
        .lookup(["status-code", "statusCode"]);
    if let Some(code) = codes.iter().find_map(RawValue::signed) {
        return Some(code);
    }
    let fields::Properties { subject, .. } = response.properties.fields();
    str::from_utf8(subject.bytes()?).ok()?.parse().ok()
}

/// The effect of a response with an error status. Returns `None` if the status only answers a
/// question, such as whether a queue exists.
fn refusal_effect<'a>(
    status: i64,
    request: &Sections<'_>,
    response: &Sections<'a>,
) -> Option<Effect<'a>> {
    let http_method = request.properties.fields::<fields::Properties>().subject;
    if status == NOT_FOUND && http_method.bytes() == Some(b"GET") {
        return None;
    }

    let property = |spellings: [&str; 2]| {
        let values = response.application_properties.lookup(spellings);
        values.iter().find_map(RawValue::bytes)
    };
    let condition = property(["error-condition", "errorCondition"]);
    let text = property(["status-description", "statusDescription"])
        .or_else(|| response.body.as_ref()?.first_value.bytes())
        .unwrap_or_default();
    let trouble = match status {
        BAD_REQUEST => Trouble::Invalid,
        UNAUTHORIZED | FORBIDDEN => Trouble::AccessRefused,
        NOT_FOUND => Trouble::NotFound,
        CONFLICT => Trouble::Precondition,
        _ => condition.map_or(Trouble::Other, trouble_of),
    };
    let reason = Reason {
        code: Some(status),
        condition,
        text,
        culprit: Some("a management request"),
        trouble: refusal::trouble(text, trouble),
    };

    let offered_token = announces_token(
        CompositeId::ApplicationProperties,
        request.application_properties,
    );
    if status == UNAUTHORIZED && offered_token {
        Some(Effect::LoginRefused(reason))
    } else {
        Some(Effect::Refused(reason))
    }
}
