//! Reads the performative that starts a frame's body, masks it, and emits it as a command.

use std::ops::Range;

use super::checker::Checker;
use super::composites::{CompositeId, MAX_FIELDS, NamedFields, fields};
use super::frame::{FrameHead, FrameKind, HEAD_SIZE};
use super::redaction::Redaction;
use super::types::{Constructor, RawValue};
use super::value_masks::MaskFinder;
use crate::model::{
    Command, Effect, Fields, Guarded, Masks, NO_FIELDS, Purpose, Scope, Sensitive, Side, Turn,
    Visitor, Wire, WireType,
};
use crate::protocol::Emitter;
use crate::util::cursor::{Cursor, Flaw, Read};

/// A performative or the body of a SASL frame, together with the frame that holds it.
pub struct Performative<'a> {
    /// Which performative it is.
    pub id: CompositeId,
    /// The list that encodes it.
    list: RawValue<'a>,
    /// The elements of that list, filled up with nulls.
    elements: [RawValue<'a>; MAX_FIELDS],
    /// The bytes that follow a transfer. The cursor's positions count from the start of the frame.
    pub payload: Cursor<'a>,
    /// A flaw that left the mandatory fields readable.
    pub minor_flaw: Option<Flaw>,
    pub head: FrameHead,
    /// The bytes of the frame, up to the first hole or limit.
    pub frame: &'a [u8],
}

/// The parts of a [`Command`] that depend on the frames before it.
#[derive(Clone, Copy)]
pub struct CommandInfo<'a> {
    scope: Scope,
    purpose: Purpose,
    turn: Turn,
    effects: &'a [Effect<'a>],
}

impl<'a> CommandInfo<'a> {
    /// Describes a command that has no effects, and is neither a request nor an answer.
    pub fn new(scope: Scope, purpose: Purpose) -> Self {
        CommandInfo {
            scope,
            purpose,
            turn: Turn::OneWay,
            effects: &[],
        }
    }

    pub fn with_turn(self, turn: Turn) -> Self {
        CommandInfo { turn, ..self }
    }

    pub fn with_effects(self, effects: &'a [Effect<'a>]) -> Self {
        CommandInfo { effects, ..self }
    }
}

/// The key that pairs a request with its answer. `subject` distinguishes requests of the same
/// kind, for example by the session or the link that they are about.
pub fn turn_key(request: CompositeId, subject: u64) -> u64 {
    subject << 8 | request as u64
}

/// The subject for [`turn_key`] of a link or a delivery that has this number within its session.
pub fn subject_in_session(session: Scope, number: u32) -> u64 {
    u64::from(session.0) << 32 | u64::from(number)
}

impl<'a> Performative<'a> {
    /// Reads the performative of a frame. `frame` need not hold the payload of a transfer.
    pub fn read(head: FrameHead, frame: &'a [u8]) -> Read<Self> {
        let mut body = head.body_in(frame);
        let constructor = Constructor::read(&mut body, 0)?;
        let id = identify(head, constructor)?;
        let mut checker = Checker::default();
        let list = checker.read_value(constructor, &mut body)?;

        let mut minor_flaw = checker.flaw;
        if minor_flaw.is_none()
            && id != CompositeId::Transfer
            && body.position() < head.frame_length
        {
            let expected = "the frame to end after its performative";
            minor_flaw = Some(Flaw::expected(expected, body.position()));
        }
        let mut elements = [RawValue::default(); MAX_FIELDS];
        for (slot, element) in elements.iter_mut().zip(list.elements()) {
            *slot = element;
        }
        let performative = Performative {
            id,
            list,
            elements,
            payload: body,
            minor_flaw,
            head,
            frame,
        };

        // What is left of a flawed transfer or disposition could mislead, and what is left of a
        // flawed SASL frame could give away a credential.
        let must_be_flawless =
            matches!(id, CompositeId::Transfer | CompositeId::Disposition) || id.is_sasl();
        match (minor_flaw, performative.missing_fields()) {
            (Some(flaw), missing) if must_be_flawless || missing.is_some() => Err(flaw),
            (_, Some(missing)) => Err(Flaw::expected(missing, head.body_start)),
            _ => Ok(performative),
        }
    }

    /// The fields by name. The caller picks the struct that belongs to this performative.
    pub fn fields<T: NamedFields<'a>>(&self) -> T {
        T::from_elements(self.elements.iter().copied())
    }

    /// Describes the mandatory fields, if one of them is absent or has the wrong type.
    fn missing_fields(&self) -> Option<&'static str> {
        const SESSION_FIELDS: &str = "a session's next-outgoing-id and its two windows";
        const HANDLE: &str = "a link's handle";
        let is_number = |field: RawValue<'_>| field.uint().is_some();
        let (are_present, description) = match self.id {
            CompositeId::Begin => {
                let begin: fields::Begin = self.fields();
                let are_present = is_number(begin.next_outgoing_id)
                    && is_number(begin.incoming_window)
                    && is_number(begin.outgoing_window);
                (are_present, SESSION_FIELDS)
            }
            CompositeId::Flow => {
                let flow: fields::Flow = self.fields();
                let are_present = is_number(flow.next_outgoing_id)
                    && is_number(flow.incoming_window)
                    && is_number(flow.outgoing_window);
                (are_present, SESSION_FIELDS)
            }
            CompositeId::Attach => {
                let attach: fields::Attach = self.fields();
                let are_present = attach.name.bytes().is_some()
                    && is_number(attach.handle)
                    && attach.role.is(WireType::Boolean);
                (are_present, "a link's name, handle and role")
            }
            CompositeId::Transfer => (is_number(self.fields::<fields::Transfer>().handle), HANDLE),
            CompositeId::Detach => (is_number(self.fields::<fields::Detach>().handle), HANDLE),
            CompositeId::Disposition => {
                let fields::Disposition { role, first, .. } = self.fields();
                let are_present = role.is(WireType::Boolean) && is_number(first);
                (are_present, "a role and a first delivery-id")
            }
            CompositeId::SaslInit => {
                let fields::SaslInit { mechanism, .. } = self.fields();
                let is_text = mechanism.is(WireType::Symbol) || mechanism.is(WireType::String);
                (is_text, "a SASL mechanism")
            }
            CompositeId::SaslOutcome => {
                let fields::SaslOutcome { code, .. } = self.fields();
                (is_number(code), "a SASL code")
            }
            _ => return None,
        };
        (!are_present).then_some(description)
    }

    /// Where a transfer's payload lies in its frame.
    pub fn payload_range(&self) -> Range<usize> {
        self.payload.position()..self.head.frame_length
    }

    /// Lets the frame be shown and saved, and reports it unless it has holes. The performative is
    /// masked here, and `hide` adds the masks for a credential or a payload.
    pub fn emit_frame(&self, out: &mut Emitter<'_>, hide: impl FnOnce(&mut Masks<'_>)) {
        let from = out.from;
        let hide = |masks: &mut Masks<'_>| {
            hide_in_performative(self, from, masks);
            hide(masks);
        };
        if self.frame.len() == self.head.frame_length {
            self.head.emit(self.frame, out, hide);
        } else {
            out.clear(self.frame, self.head.frame_length, hide);
        }
        if let Some(minor_flaw) = self.minor_flaw {
            out.flaw(minor_flaw);
        }
    }

    /// Emits the performative as a command.
    pub fn emit(&self, info: CommandInfo<'_>, out: &mut Emitter<'_>) {
        self.emit_with(NO_FIELDS, info, out);
    }

    /// Emits the performative as a command, with `extra_args` behind its own fields.
    pub fn emit_with(&self, extra_args: &dyn Fields, info: CommandInfo<'_>, out: &mut Emitter<'_>) {
        let secrets = out.secrets();
        let args = |visitor: &mut dyn Visitor| {
            self.list.show_fields(self.id, visitor);
            extra_args.walk(visitor);
        };
        out.command(Command {
            method: self.id.definition().name,
            args: &Guarded(&args, secrets),
            channel: (!self.id.is_sasl()).then_some(self.head.channel),
            scope: info.scope,
            purpose: info.purpose,
            turn: info.turn,
            effects: info.effects,
            wire: Wire::new(&[self.frame]),
        });
    }
}

/// Says which performative a constructor starts, if a frame of this kind may hold it.
fn identify(head: FrameHead, constructor: Constructor<'_>) -> Read<CompositeId> {
    let is_list = constructor.is(WireType::List);
    match (head.kind, constructor.composite_id()) {
        (FrameKind::Sasl, Some(id)) if is_list && id.is_sasl() => Ok(id),
        (FrameKind::Sasl, _) => Err(Flaw::expected("the body of a SASL frame", head.body_start)),
        (_, Some(id)) if is_list && id.is_performative() => Ok(id),
        _ => Err(Flaw::expected("a performative", head.body_start)),
    }
}

/// Masks everything in a frame except for a transfer's payload.
fn hide_in_performative(performative: &Performative<'_>, from: Side, masks: &mut Masks<'_>) {
    let redaction = || Redaction::of_performative(performative.id, from);
    let head = performative.head;
    let end = performative.payload.position();
    let mut finder = MaskFinder {
        redaction: masks.disclosure.redacts().then(redaction),
        ..MaskFinder::default()
    };
    let mut body = head.body_in(performative.frame);
    let searched =
        Constructor::read(&mut body, 0).and_then(|list| finder.search(list, &mut body, end));
    for mask in finder.found {
        masks.add(mask);
    }

    let undecoded = match searched {
        Ok(()) => head.extended_header(),
        Err(_) => HEAD_SIZE..end,
    };
    masks.hide_range(Sensitive::Undecoded, undecoded);
    if performative.id != CompositeId::Transfer {
        masks.hide_range(Sensitive::Undecoded, end..head.frame_length);
    }
}

/// Masks a frame whose performative cannot be read, except for the descriptor that names it.
/// `captured` is the frame up to its first hole.
pub fn hide_unreadable(head: FrameHead, captured: &[u8], masks: &mut Masks<'_>) {
    masks.hide_range(Sensitive::Undecoded, head.extended_header());
    let mut body = head.body_in(captured);
    let readable_end = match Constructor::read(&mut body, 0) {
        Ok(constructor) if constructor.composite_id().is_some() => body.position(),
        _ => head.body_start,
    };
    masks.hide_range(Sensitive::Undecoded, readable_end..head.frame_length);
}
