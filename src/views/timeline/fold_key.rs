//! Decides which commands are alike, so that one step of a timeline can stand for all of them.

use std::hash::{BuildHasher, Hash, Hasher};

use super::is_setup;
use crate::model::{
    ArgumentRole, Code, Command, CommandNotes, Effect, Fields, Origin, Protocol, Side, Trouble,
    Value,
};
use crate::views::arguments::reason_of;

/// What commands must have in common to be folded into one step.
#[derive(Clone, Copy, PartialEq)]
pub struct FoldKey {
    pub from: Side,
    /// Tells apart commands with the same method. It is the [`digest`] of a setup command's
    /// arguments, or any other command's [`outcome_code`].
    variety: u64,
    problems: Problems,
    pub method: &'static str,
}

/// What is wrong with a command, if anything.
#[derive(Clone, Copy, PartialEq)]
pub struct Problems {
    /// The command reports an error.
    is_failure: bool,
    /// The finding that points at the command.
    alarm: Option<Code>,
}

impl Problems {
    #[inline]
    pub fn of(command: &Command<'_>, notes: &CommandNotes<'_>) -> Self {
        Problems {
            is_failure: reason_of(command).is_some_and(|reason| reason.trouble != Trouble::None),
            alarm: notes.alarm.map(|(code, _)| code),
        }
    }

    pub fn any(self) -> bool {
        self.is_failure || self.alarm.is_some()
    }
}

impl FoldKey {
    pub fn of(origin: &Origin<'_>, command: &Command<'_>, problems: Problems) -> Self {
        let variety = if is_setup(command.purpose) {
            digest(origin.connection.opening.protocol, command.args)
        } else {
            outcome_code(command)
        };
        FoldKey {
            from: origin.from,
            variety,
            problems,
            method: command.method,
        }
    }

    /// Returns whether the commands report an error, or a finding points at them.
    pub fn has_problems(&self) -> bool {
        self.problems.any()
    }
}

/// Returns a different number for each outcome of a settlement, and for whether it requeues.
/// It is 0 for a command that settles nothing.
fn outcome_code(command: &Command<'_>) -> u64 {
    let Some(Effect::Settled(settle)) = command.effects.first() else {
        return 0;
    };
    let requeues = settle.requeue == Some(true);
    1 + 2 * settle.outcome as u64 + u64::from(requeues)
}

/// Hashes a command's arguments. Those that only number requests or transactions are left out,
/// since otherwise no request would be like another.
fn digest(protocol: &Protocol, fields: &dyn Fields) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    fields.each(|field| {
        if (protocol.argument_role)(field.name) == ArgumentRole::Counter {
            return;
        }
        match field.value {
            Value::Null => {}
            Value::Bool(flag) => flag.hash(&mut hasher),
            Value::Int(number) => number.hash(&mut hasher),
            Value::Uint(number) => number.hash(&mut hasher),
            Value::Float(number) => number.to_bits().hash(&mut hasher),
            Value::Double(number) => number.to_bits().hash(&mut hasher),
            Value::Text(bytes) | Value::Bytes(bytes) | Value::Base64(bytes) => {
                bytes.hash(&mut hasher);
            }
            Value::Json(json) => json.hash(&mut hasher),
            Value::List(nested) | Value::Map(nested) => {
                (field.name, digest(protocol, nested)).hash(&mut hasher);
            }
        }
    });
    hasher.finish()
}
