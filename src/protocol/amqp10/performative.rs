//! The command that starts a frame's body.

use std::ops::Range;

use super::composites::Id;
use super::frame::FrameKind;
use super::frame::Head;
use super::masks;
use super::types::{Checker, Constructor, Item};
use crate::model::*;
use crate::protocol::{Emitter, refusal};
use crate::util::cursor::{Cursor, Flaw, Read};

pub struct Performative<'a> {
    pub id: Id,
    /// In the order of its definition, as far as any is acted on.
    pub fields: [Item<'a>; 10],
    /// What follows a transfer. Its positions count from the start of the frame.
    pub payload: Cursor<'a>,
    /// A flaw that left the mandatory fields readable.
    pub minor_flaw: Option<Flaw>,
    pub channel: u16,
    pub head: Head,
    pub frame: &'a [u8],
    list: Item<'a>,
}

/// What a command means, given those before it.
#[derive(Clone, Copy)]
pub struct Meaning<'a> {
    pub scope: Scope,
    pub purpose: Purpose,
    pub turn: Turn,
    pub effects: &'a [Effect<'a>],
}

impl Meaning<'_> {
    pub fn new(scope: Scope, purpose: Purpose) -> Self {
        Meaning {
            scope,
            purpose,
            turn: Turn::Tells,
            effects: &[],
        }
    }
}

impl<'a> Performative<'a> {
    /// Of a transfer, `frame` need hold no more than the performative.
    pub fn read(head: Head, frame: &'a [u8]) -> Read<Self> {
        let mut body = head.body_in(frame);
        let constructor = Constructor::read(&mut body, 0)?;
        let id = constructor
            .outline()
            .id()
            .filter(|_| constructor.outline().is(WireType::List));
        let id = match (head.frame_type, id) {
            (FrameKind::Sasl, Some(id)) if id.is_sasl() => id,
            (FrameKind::Sasl, _) => {
                return Err(Flaw::expected("the body of a SASL frame", head.body));
            }
            (_, Some(id)) if id.is_performative() => id,
            _ => return Err(Flaw::expected("a performative", head.body)),
        };
        let mut checker = Checker::default();
        let list = checker.item(constructor, &mut body)?;
        let overlong = id != Id::Transfer && body.position() < head.length;
        let minor_flaw = checker.flaw.or_else(|| {
            overlong
                .then(|| Flaw::expected("the frame to end after its performative", body.position()))
        });
        let (fields, channel) = (list.fields(), head.channel);
        // What is left of the first two could mislead, and of the third give away a credential.
        let needs_all = matches!(id, Id::Transfer | Id::Disposition) || id.is_sasl();
        match (minor_flaw, lacks(id, &fields)) {
            (Some(flaw), lacking) if needs_all || lacking.is_some() => Err(flaw),
            (_, Some(field)) => Err(Flaw::expected(field, head.body)),
            _ => Ok(Performative {
                id,
                fields,
                payload: body,
                minor_flaw,
                channel,
                head,
                list,
                frame,
            }),
        }
    }

    /// Pairs it with its answer, among those about the same `subject`.
    pub fn turn(&self, subject: u64, answers: bool) -> Turn {
        turn(self.id, subject, answers)
    }

    /// The response in a client's SASL frame.
    pub fn credential(&self) -> Option<Item<'a>> {
        match self.id {
            Id::SaslInit => Some(self.fields[1]),
            Id::SaslResponse => Some(self.fields[0]),
            _ => None,
        }
    }

    /// Reports and clears the frame, which may have holes. `hide` masks its credential or its payload.
    pub fn emit_frame(&self, out: &mut Emitter<'_>, hide: impl FnOnce(&mut Masks<'_>)) {
        let hide = |masks: &mut Masks<'_>| {
            masks::performative(self, masks);
            hide(masks);
        };
        match self.frame.len() == self.head.length {
            true => self.head.emit(self.frame, out, hide),
            false => out.clear(self.frame, self.head.length, hide),
        }
        if let Some(minor_flaw) = self.minor_flaw {
            out.flaw(minor_flaw);
        }
    }

    /// Where a transfer's payload lies in its frame.
    pub fn payload_range(&self) -> Range<usize> {
        self.payload.position()..self.head.length
    }

    pub fn emit(&self, meaning: Meaning<'_>, out: &mut Emitter<'_>) {
        self.emit_with(NO_FIELDS, meaning, out);
    }

    /// `extra` follows its own fields.
    pub fn emit_with(&self, extra: &dyn Fields, meaning: Meaning<'_>, out: &mut Emitter<'_>) {
        let secrets = out.secrets();
        let args = |visitor: &mut dyn Visitor| {
            self.list.show_fields(self.id, visitor);
            extra.walk(visitor);
        };
        out.command(Command {
            method: self.id.definition().name,
            args: &Guarded(&args, secrets),
            channel: (!self.id.is_sasl()).then_some(self.channel),
            scope: meaning.scope,
            purpose: meaning.purpose,
            turn: meaning.turn,
            effects: meaning.effects,
            wire: Wire::new(&[self.frame]),
        });
    }
}

pub fn turn(request: Id, subject: u64, answers: bool) -> Turn {
    let key = subject << 8 | request as u64;
    if answers {
        Turn::Answers(key)
    } else {
        Turn::Asks(key)
    }
}

/// Names the mandatory fields, if one is absent or of the wrong type.
fn lacks(id: Id, [a, b, c, d, ..]: &[Item<'_>; 10]) -> Option<&'static str> {
    let number = |field: &Item<'_>| field.uint().is_some();
    let (present, expected) = match id {
        Id::Begin | Id::Flow => (
            [b, c, d].into_iter().all(number),
            "a session's next-outgoing-id and its two windows",
        ),
        Id::Attach => (
            a.bytes().is_some() && number(b) && c.flag().is_some(),
            "a link's name, handle and role",
        ),
        Id::Transfer | Id::Detach => (number(a), "a link's handle"),
        Id::Disposition => (
            a.flag().is_some() && number(b),
            "a role and a first delivery-id",
        ),
        Id::SaslInit => (
            a.is(WireType::Symbol) || a.is(WireType::String),
            "a SASL mechanism",
        ),
        Id::SaslOutcome => (number(a), "a SASL code"),
        _ => return None,
    };
    (!present).then_some(expected)
}

/// The `error` field of a close, an end, a detach or a rejection.
pub fn reason(error: Item<'_>) -> Option<Reason<'_>> {
    let [condition, description] = Some(error)
        .filter(|it| it.id() == Some(Id::Error))?
        .fields();
    let text = description.bytes().unwrap_or_default();
    let name = condition.bytes().unwrap_or_default();
    let trouble = match refusal::trouble(text, trouble_of(name)) {
        // Heartbeats belong to the connection. A link that times out has only carried no message.
        Trouble::Silence if name.starts_with(b"amqp:link:") => Trouble::Idle,
        trouble => trouble,
    };
    Some(Reason {
        condition: condition.bytes(),
        text,
        trouble,
        ..Reason::default()
    })
}

pub fn trouble_of(condition: &[u8]) -> Trouble {
    match condition.strip_prefix(b"amqp:").unwrap_or(condition) {
        b"not-found" | b"resource-deleted" | b"transaction:unknown-id" => Trouble::NotFound,
        b"unauthorized-access" => Trouble::AccessRefused,
        b"resource-locked" | b"link:stolen" => Trouble::Locked,
        b"precondition-failed" => Trouble::Precondition,
        b"link:message-size-exceeded" => Trouble::TooLarge,
        b"invalid-field" => Trouble::Invalid,
        b"not-implemented" => Trouble::Unsupported,
        b"resource-limit-exceeded" => Trouble::LimitReached,
        b"com.microsoft:server-busy" => Trouble::Full,
        b"com.microsoft:message-lock-lost" | b"com.microsoft:session-lock-lost" => {
            Trouble::LockLost
        }
        b"connection:forced" | b"link:detach-forced" => Trouble::Forced,
        b"decode-error"
        | b"illegal-state"
        | b"connection:framing-error"
        | b"session:window-violation"
        | b"session:errant-link"
        | b"session:handle-in-use"
        | b"session:unattached-handle"
        | b"link:transfer-limit-exceeded" => Trouble::Protocol,
        _ => Trouble::Other,
    }
}
