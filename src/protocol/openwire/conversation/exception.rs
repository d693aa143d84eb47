//! Works out what kind of refusal a Java exception from the broker stands for.

use std::borrow::Cow;

use crate::model::{Reason, Trouble};
use crate::protocol::openwire::layout::get;
use crate::protocol::openwire::object::FieldValue;
use crate::protocol::openwire::table::THROWABLE_FIELDS;
use crate::protocol::refusal;

/// The trouble that an exception stands for, by the end of the name of its class.
const TROUBLE_BY_CLASS: &[(&str, Trouble)] = &[
    ("SecurityException", Trouble::AccessRefused),
    ("InvalidDestinationException", Trouble::NotFound),
    ("DestinationDoesNotExistException", Trouble::NotFound),
    ("InvalidClientIDException", Trouble::Locked),
    ("BrokerStoppedException", Trouble::Forced),
    ("ResourceAllocationException", Trouble::Full),
];

#[derive(Default)]
pub struct Exception<'a> {
    /// The name of its Java class.
    class: Option<&'a [u8]>,
    message: Cow<'a, [u8]>,
}

impl<'a> Exception<'a> {
    /// Reads the exception in a field. If the field is null, the result has no class or message.
    pub fn of(field: FieldValue<'a>) -> Self {
        let Some(throwable) = field.object() else {
            return Exception::default();
        };
        Exception {
            class: get!(throwable, THROWABLE_FIELDS.class).bytes(),
            message: get!(throwable, THROWABLE_FIELDS.message)
                .text()
                .unwrap_or_default(),
        }
    }

    /// Returns the exception as the reason for a refusal. `culprit` is the name of the command that
    /// was refused, if that is known.
    pub fn reason(&self, culprit: Option<&'static str>) -> Reason<'_> {
        let class = self.class.unwrap_or_default();
        let by_class = TROUBLE_BY_CLASS
            .iter()
            .find(|(suffix, _)| class.ends_with(suffix.as_bytes()))
            .map_or(Trouble::Other, |&(_, trouble)| trouble);
        Reason {
            code: None,
            condition: self.class,
            text: &self.message,
            culprit,
            trouble: refusal::trouble(&self.message, by_class),
        }
    }
}
