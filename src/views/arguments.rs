//! Decides which of a command's arguments are worth showing.
//!
//! The commands listing shows every argument that is set, straight from the frame: see
//! [`ListedArguments`]. The timeline has less room, and keeps a ranked copy of the few that matter
//! most: see [`KeyArguments`]. A *room* is the most bytes of a value that will be shown.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Extent;
use super::wire_excerpt::{self, NAME_ROOM};
use crate::model::{
    ArgumentRole, Command, Effect, Field, Fields, Node, Protocol, Reason, Trouble, Value,
};

/// The room for the value of a [`KeyArgument::Setting`], in bytes.
pub const SETTING_ROOM: usize = 72;
/// The room for each string of a [`KeyArgument::Reason`], in bytes.
pub const REASON_ROOM: usize = 2 * NAME_ROOM;
/// A command keeps at most this many details, not counting its identifiers.
const MOST_DETAILS: usize = 72;
/// An identifier that is longer than this is reduced to its two ends.
const LONGEST_WHOLE_IDENTIFIER: usize = 22;
/// The number of bytes that are kept of each of those ends.
const IDENTIFIER_END: usize = 8;

/// Returns why a command closes, refuses or returns something, if it says so.
#[inline]
pub fn reason_of<'a>(command: &Command<'a>) -> Option<Reason<'a>> {
    command.effects.iter().find_map(|effect| match effect {
        Effect::Goodbye(reason) | Effect::ChannelClosed(reason) => *reason,
        Effect::Settled(settle) => settle.reason,
        Effect::Concluded { refusal, .. } => refusal.filter(|reason| reason.condition.is_some()),
        Effect::LoginRefused(reason)
        | Effect::ErrorReported(reason)
        | Effect::Refused(reason)
        | Effect::Returned(reason) => Some(*reason),
        _ => None,
    })
}

/// Returns whether a table or a list has no entries.
pub fn is_empty(fields: &dyn Fields) -> bool {
    let mut is_empty = true;
    fields.each(|_| is_empty = false);
    is_empty
}

/// Returns the name under which an argument is shown, which is shortened if that leaves no doubt.
pub fn shown_name<'a>(protocol: &Protocol, name: &'a [u8]) -> &'a [u8] {
    protocol.short_name(name).map_or(name, str::as_bytes)
}

/// Returns whether a value is what an argument has when its sender did not set it.
fn is_unset(value: Value<'_>) -> bool {
    matches!(
        value,
        Value::Null | Value::Bool(false) | Value::Text(b"") | Value::Bytes(b"")
    )
}

/// The parts of a [`Reason`] that are worth showing.
#[derive(Clone, Serialize, Deserialize)]
pub struct Explanation<'a> {
    pub code: Option<i64>,
    /// The condition is `None` for an orderly close, and if the text starts with the condition
    /// anyway.
    pub condition: Option<Cow<'a, [u8]>>,
    pub text: Cow<'a, [u8]>,
    pub is_error: bool,
}

impl<'a> Explanation<'a> {
    pub fn of(reason: &Reason<'a>) -> Self {
        let is_error = reason.trouble != Trouble::None;
        let condition = reason
            .condition
            .filter(|condition| is_error && !reason.text.starts_with(condition));
        Explanation {
            code: reason.code,
            condition: condition.map(Cow::Borrowed),
            text: Cow::Borrowed(reason.text),
            is_error,
        }
    }

    fn excerpt(&self) -> Explanation<'static> {
        let condition = self.condition.as_deref();
        Explanation {
            code: self.code,
            condition: condition.map(|condition| owned_excerpt(condition, REASON_ROOM)),
            text: owned_excerpt(&self.text, REASON_ROOM),
            is_error: self.is_error,
        }
    }
}

/// The product with which a command introduces its sender.
#[derive(Clone, Serialize, Deserialize)]
pub struct Software<'a> {
    pub product: Cow<'a, [u8]>,
    /// It is empty if the command gives none.
    pub version: Cow<'a, [u8]>,
}

impl<'a> Software<'a> {
    pub fn of(command: &Command<'a>) -> Option<Self> {
        command.effects.iter().find_map(|effect| match *effect {
            Effect::Introduced {
                product: Some(product),
                version,
                ..
            } => Some(Software {
                product: Cow::Borrowed(product),
                version: Cow::Borrowed(version.unwrap_or_default()),
            }),
            _ => None,
        })
    }

    fn excerpt(&self) -> Software<'static> {
        Software {
            product: owned_excerpt(&self.product, NAME_ROOM),
            version: owned_excerpt(&self.version, NAME_ROOM),
        }
    }
}

fn owned_excerpt(original: &[u8], room: usize) -> Cow<'static, [u8]> {
    Cow::Owned(wire_excerpt::bytes(original, room).into_vec())
}

/// What a listing shows of a command: its reason and its software, and then the arguments that add
/// something to those. It copies nothing, because a listing does this for every command.
pub struct ListedArguments<'a> {
    protocol: &'a Protocol,
    pub reason: Option<Reason<'a>>,
    pub software: Option<Software<'a>>,
}

impl<'a> ListedArguments<'a> {
    pub fn of(protocol: &'a Protocol, command: &Command<'a>) -> Self {
        ListedArguments {
            protocol,
            reason: reason_of(command),
            software: Software::of(command),
        }
    }

    /// Returns whether one of the command's arguments is worth showing.
    #[inline]
    pub fn includes(&self, argument: &Field<'_>) -> bool {
        let has_role = |role| (self.protocol.argument_role)(argument.name) == role;
        match argument.value {
            value if is_unset(value) => false,
            Value::Uint(0) if has_role(ArgumentRole::Obsolete) => false,
            _ if self.reason.is_some() && has_role(ArgumentRole::Reason) => false,
            // A peer describes itself in long tables. Its product and version are shown instead.
            Value::Map(fields) | Value::List(fields) => {
                self.software.is_none() && !is_empty(fields)
            }
            _ => true,
        }
    }
}

/// A copy of the arguments that say most about a command, the most important first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyArguments {
    /// These say what the command is about, and are always shown.
    pub essentials: Vec<KeyArgument>,
    /// These are shown as far as there is room.
    pub details: Vec<KeyArgument>,
    /// The command has too many details to choose from, so none was kept.
    pub has_too_many_details: bool,
}

/// One argument, as the timeline keeps it. Its strings and values are [cut](wire_excerpt) to
/// [`NAME_ROOM`] bytes, unless a variant says otherwise.
#[derive(Clone, Serialize, Deserialize)]
pub enum KeyArgument {
    /// Why the command closes or refuses something. It is cut to [`REASON_ROOM`].
    Reason(Explanation<'static>),
    Software(Software<'static>),
    /// What the command is about, such as a queue. It comes first, so it needs no name.
    MainSubject(Box<[u8]>),
    /// Anything else that the command is about.
    Subject(NamedValue),
    /// An option or a quantity. It is cut to [`SETTING_ROOM`].
    Setting(NamedValue),
    /// The name of a flag that is set.
    Flag(Box<[u8]>),
    /// A name that a program made up.
    Identifier {
        name: Box<[u8]>,
        start: Box<[u8]>,
        /// The last bytes of a long name. Its middle is dropped, as such names differ at their
        /// ends.
        end: Option<Box<[u8]>>,
    },
    /// With [`Extent::Full`] every argument is one of these, and is not cut.
    Whole(NamedValue),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedValue {
    pub name: Box<[u8]>,
    pub value: Node,
}

impl KeyArguments {
    pub fn of(protocol: &Protocol, command: &Command<'_>, extent: Extent) -> Self {
        if extent == Extent::Full {
            return KeyArguments::all(protocol, command);
        }
        let mut chooser = Chooser::new(protocol, command);
        command.args.each(|argument| chooser.consider(argument));
        chooser.finish()
    }

    fn all(protocol: &Protocol, command: &Command<'_>) -> Self {
        let mut all = KeyArguments::default();
        command.args.each(|argument| {
            all.essentials.push(KeyArgument::Whole(NamedValue {
                name: shown_name(protocol, argument.name).into(),
                value: argument.value.into(),
            }));
        });
        all
    }
}

/// Sorts one command's arguments into [`KeyArguments`], by their roles.
struct Chooser<'a> {
    protocol: &'a Protocol,
    has_reason: bool,
    /// The command describes its sender's software, in tables that are too long to show.
    is_introduction: bool,
    chosen: KeyArguments,
    /// Generated names are the least useful details, so they go after all the others.
    identifiers: Vec<KeyArgument>,
}

impl<'a> Chooser<'a> {
    fn new(protocol: &'a Protocol, command: &Command<'_>) -> Self {
        let mut chosen = KeyArguments::default();
        let reason = reason_of(command);
        if let Some(reason) = &reason {
            let explanation = Explanation::of(reason).excerpt();
            chosen.essentials.push(KeyArgument::Reason(explanation));
        }
        if let Some(software) = Software::of(command) {
            let software = software.excerpt();
            chosen.essentials.push(KeyArgument::Software(software));
        }

        let introduces = |effect: &Effect<'_>| matches!(effect, Effect::Introduced { .. });
        Chooser {
            protocol,
            has_reason: reason.is_some(),
            is_introduction: command.effects.iter().any(introduces),
            chosen,
            identifiers: Vec::new(),
        }
    }

    fn consider(&mut self, argument: Field<'_>) {
        let role = (self.protocol.argument_role)(argument.name);
        if self.says_nothing(role, argument.value) {
            return;
        }

        let name = || shown_name(self.protocol, argument.name).into();
        let named = |value: Value<'_>, room| NamedValue {
            name: name(),
            value: wire_excerpt::value(value, room),
        };
        let KeyArguments {
            essentials,
            details,
            has_too_many_details,
        } = &mut self.chosen;
        match (role, argument.value) {
            (ArgumentRole::Subject, Value::Text(subject)) if essentials.is_empty() => {
                essentials.push(KeyArgument::MainSubject(wire_excerpt::bytes(
                    subject, NAME_ROOM,
                )));
            }
            (ArgumentRole::Subject, subject @ Value::Text(_)) => {
                essentials.push(KeyArgument::Subject(named(subject, NAME_ROOM)));
            }
            // The source or target of an AMQP 1.0 link is known by its address.
            (ArgumentRole::Subject, Value::Map(terminus)) => {
                let address = terminus.get("address", |address| named(address, NAME_ROOM));
                essentials.extend(address.map(KeyArgument::Subject));
            }
            (_, Value::Map(fields) | Value::List(fields))
                if self.is_introduction || is_empty(fields) => {}
            (ArgumentRole::Identifier, Value::Text(id)) => {
                self.identifiers.push(identifier(name(), id));
            }
            (ArgumentRole::Quantity, quantity) => {
                essentials.push(KeyArgument::Setting(named(quantity, SETTING_ROOM)));
            }
            _ if details.len() == MOST_DETAILS => *has_too_many_details = true,
            (_, Value::Bool(true)) => details.push(KeyArgument::Flag(argument.name.into())),
            (_, value) => details.push(KeyArgument::Setting(named(value, SETTING_ROOM))),
        }
    }

    fn says_nothing(&self, role: ArgumentRole, value: Value<'_>) -> bool {
        match role {
            ArgumentRole::Bookkeeping | ArgumentRole::Counter => true,
            ArgumentRole::Reason if self.has_reason => true,
            ArgumentRole::Quantity | ArgumentRole::Identifier => is_unset(value),
            // In the other roles, 0 and -1 are the usual ways to say "none".
            ArgumentRole::Subject
            | ArgumentRole::Detail
            | ArgumentRole::Reason
            | ArgumentRole::Obsolete => {
                is_unset(value) || matches!(value, Value::Int(0 | -1) | Value::Uint(0))
            }
        }
    }

    fn finish(mut self) -> KeyArguments {
        if self.chosen.has_too_many_details {
            self.chosen.details = Vec::new();
        } else {
            self.chosen.details.append(&mut self.identifiers);
        }
        self.chosen
    }
}

fn identifier(name: Box<[u8]>, id: &[u8]) -> KeyArgument {
    if id.len() > LONGEST_WHOLE_IDENTIFIER && id.is_ascii() {
        KeyArgument::Identifier {
            name,
            start: id[..IDENTIFIER_END].into(),
            end: Some(id[id.len() - IDENTIFIER_END..].into()),
        }
    } else {
        KeyArgument::Identifier {
            name,
            start: wire_excerpt::bytes(id, NAME_ROOM),
            end: None,
        }
    }
}
