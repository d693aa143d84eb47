//! Requests that a client sends to the broker itself, and their responses.
//!
//! They have the form of messages, but are shown as part of their transfers, since no queue ever holds them.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use super::composites::Id;
use super::limits::MANAGEMENT_REQUESTS;
use super::link::Link;
use super::message::Delivery;
use super::performative::{Meaning, Performative, trouble_of};
use super::resource;
use super::sections::Sections;
use super::show::{IdText, Vocabulary};
use super::types::Item;
use crate::limits::Limit;
use crate::model::*;
use crate::protocol::{Emitter, refusal};
use crate::util::budget::Buffer;

/// The arguments that a transfer gains when it carries a call to the broker, or the answer to one.
pub const CALL_ARGUMENTS: &[FieldDefinition] = definitions![request: Table, response: Table];

/// The node of claims-based security, to which Azure's clients send their tokens.
const SECURITY_NODE: &[u8] = b"$cbs";
pub const RABBITMQ_NODE: &[u8] = b"/management";
/// Where a RabbitMQ client renews its token.
const TOKEN_RESOURCE: &[u8] = b"/auth/tokens";

/// A session's unanswered requests, the oldest first, by a hash of their message ids.
#[derive(Default)]
pub struct Management(VecDeque<(u64, Buffer)>);

impl Management {
    /// Where the link's attach was missed, the message itself must tell.
    pub fn is_concerned(&self, link: &Link, sections: &Sections<'_>, from: Side) -> bool {
        match (link.address(), from) {
            (Some(address), _) => is_node(address),
            (None, Side::Client) => {
                shows_in(Id::Properties, sections.properties)
                    || operation(sections).is_some_and(is_azures)
            }
            (None, Side::Server) => {
                !self.0.is_empty() && self.position(call_of(sections, from)).is_some()
            }
        }
    }

    fn position(&self, call: u64) -> Option<usize> {
        self.0.iter().position(|(waiting, _)| *waiting == call)
    }

    /// Reports the last transfer of a request or a response, with its content.
    pub fn emit(
        &mut self,
        delivery: &Delivery<'_>,
        sections: &Sections<'_>,
        transfer: &Performative<'_>,
        out: &mut Emitter<'_>,
    ) {
        let (call, disclosure) = (call_of(sections, out.from), out.context.disclosure);
        // The body is shown as it would be saved.
        let masked = Wire::new(&[delivery.payload])
            .hiding(Some(&delivery.masks_under(disclosure)))
            .masked();
        let shows_body =
            disclosure.bodies == Bodies::Shown || delivery.link.address() == Some(RABBITMQ_NODE);
        let content = |visitor: &mut dyn Visitor| {
            sections.walk(visitor);
            match Sections::read(&masked)
                .body
                .filter(|body| body.sound && shows_body)
            {
                Some(_)
                    if disclosure.secrets == Secrets::Masked
                        && delivery.carries_token(sections) =>
                {
                    visitor.put("body", Secrets::MASK)
                }
                Some(body) => body
                    .value
                    .show(b"body", &[], Vocabulary::Application, visitor),
                None => {}
            }
        };
        let name = if out.from == Side::Client {
            "request"
        } else {
            "response"
        };
        let args =
            |visitor: &mut dyn Visitor| visitor.field(Field::new(name, Value::Map(&content)));
        let turn = transfer.turn(call, out.from == Side::Server);
        let meaning = Meaning {
            turn,
            ..Meaning::new(delivery.scope, Purpose::Control)
        };
        if out.from == Side::Client {
            self.remember(call, delivery.payload, out)
                .unwrap_or_else(|limit| out.fault(Fault::Limit(limit)));
            if operation(sections) == Some(b"com.microsoft:update-disposition") {
                // It settles deliveries by their lock tokens, which are not followed.
                out.unread();
            }
            return transfer.emit_with(&args, meaning, out);
        }
        let request = self
            .position(call)
            .and_then(|position| self.0.remove(position));
        let request = request
            .as_ref()
            .map(|(_, payload)| Sections::read(payload))
            .unwrap_or_default();
        let mut emit = |effect: Option<Effect<'_>>| {
            transfer.emit_with(
                &args,
                Meaning {
                    effects: effect.as_slice(),
                    ..meaning
                },
                out,
            )
        };
        match status(sections) {
            Some(200..300) => {
                resource::with_change(&request, sections, disclosure.secrets, |change| {
                    emit(change.map(Effect::Topology))
                })
            }
            Some(status @ 400..) => emit(refused(status, &request, sections)),
            _ => emit(None),
        }
    }

    /// At the limit, the oldest is forgotten.
    fn remember(
        &mut self,
        call: u64,
        payload: &[u8],
        out: &Emitter<'_>,
    ) -> Result<(), &'static Limit> {
        let mut kept = out.context.bytes.buffer();
        kept.append(payload)?;
        self.0.push_back((call, kept));
        if self.0.len() > MANAGEMENT_REQUESTS.max {
            self.0.pop_front();
            return Err(&MANAGEMENT_REQUESTS);
        }
        Ok(())
    }
}

/// RabbitMQ has one such address, and Azure one for tokens and one under each queue.
pub fn is_node(address: &[u8]) -> bool {
    matches!(address, RABBITMQ_NODE | SECURITY_NODE) || address.ends_with(b"$management")
}

/// Returns whether this section is like that of a management request or response. It tells even where the link's attach was missed.
pub fn shows_in(id: Id, section: Item<'_>) -> bool {
    match id {
        Id::Properties => section.fields::<5>()[4].bytes() == Some(b"$me"),
        Id::ApplicationProperties => {
            let [operation, statuses @ ..] =
                section.lookup(["operation", "http:response", "status-code", "statusCode"]);
            operation.bytes().is_some_and(is_azures)
                || statuses.iter().any(|status| !status.is_null())
        }
        _ => false,
    }
}

fn is_azures(operation: &[u8]) -> bool {
    operation == b"put-token" || operation.starts_with(b"com.microsoft:")
}

fn operation<'a>(request: &Sections<'a>) -> Option<&'a [u8]> {
    request.application_properties.lookup(["operation"])[0].bytes()
}

/// A hash of the id that a request has and its response quotes.
fn call_of(sections: &Sections<'_>, from: Side) -> u64 {
    let [message_id, .., correlation_id] = sections.properties.fields::<6>();
    let id = if from == Side::Client && !message_id.is_null() {
        message_id
    } else {
        correlation_id
    };
    foldhash::quality::FixedState::default().hash_one(IdText::default().of(id))
}

/// The HTTP status, which RabbitMQ puts in the subject and Azure in a property.
fn status(response: &Sections<'_>) -> Option<i64> {
    let [.., subject] = response.properties.fields::<4>();
    let codes = response
        .application_properties
        .lookup(["status-code", "statusCode"]);
    let stated = codes
        .iter()
        .find_map(|code| code.signed().or(code.uint().map(i64::from)));
    stated.or_else(|| str::from_utf8(subject.bytes()?).ok()?.parse().ok())
}

/// Returns `None` where the status only answers a question, such as whether a queue exists.
fn refused<'a>(status: i64, request: &Sections<'_>, response: &Sections<'a>) -> Option<Effect<'a>> {
    let [.., verb] = request.properties.fields::<4>();
    if status == 404 && verb.bytes() == Some(b"GET") {
        return None;
    }
    let text_of = |names| {
        response
            .application_properties
            .lookup::<2>(names)
            .iter()
            .find_map(Item::bytes)
    };
    let condition = text_of(["error-condition", "errorCondition"]);
    let text = text_of(["status-description", "statusDescription"])
        .or_else(|| response.body.as_ref()?.value.bytes());
    let by_status = match status {
        400 => Trouble::Invalid,
        401 | 403 => Trouble::AccessRefused,
        404 => Trouble::NotFound,
        409 => Trouble::Precondition,
        _ => condition.map_or(Trouble::Other, trouble_of),
    };
    let (text, culprit) = (text.unwrap_or_default(), Some("a management request"));
    let reason = Reason {
        code: Some(status),
        condition,
        text,
        culprit,
        trouble: refusal::trouble(text, by_status),
    };
    let is_login =
        status == 401 && announces_token(Id::ApplicationProperties, request.application_properties);
    Some(if is_login {
        Effect::LoginRefused(reason)
    } else {
        Effect::Refused(reason)
    })
}

/// Returns whether every body that a client sends to this address is a credential.
pub fn takes_tokens(address: Option<&[u8]>) -> bool {
    matches!(address, Some(SECURITY_NODE | TOKEN_RESOURCE))
}

/// Returns whether this section says that the body is a credential. It tells even where the link's attach was missed.
pub fn announces_token(id: Id, section: Item<'_>) -> bool {
    let is_token_operation =
        |name: Item<'_>| matches!(name.bytes(), Some(b"put-token" | b"set-token"));
    match id {
        Id::Properties => {
            let [_, _, to, subject] = section.fields();
            takes_tokens(to.bytes()) || is_token_operation(subject)
        }
        Id::ApplicationProperties => {
            let [operation] = section.lookup(["operation"]);
            is_token_operation(operation)
        }
        _ => false,
    }
}
