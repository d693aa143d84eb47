//! What kind of refusal a Java exception stands for.

use std::borrow::Cow;

use super::layout::{THROWN, get};
use super::object::Item;
use crate::model::{Reason, Trouble};
use crate::protocol::refusal;

pub struct Exception<'a> {
    class: Option<&'a [u8]>,
    message: Cow<'a, [u8]>,
}

impl<'a> Exception<'a> {
    pub fn of(throwable: Item<'a>) -> Self {
        let thrown = throwable.object();
        Exception {
            class: thrown.and_then(|thrown| get!(thrown, THROWN.class).bytes()),
            message: thrown
                .and_then(|thrown| get!(thrown, THROWN.message).text())
                .unwrap_or_default(),
        }
    }

    pub fn reason(&self, culprit: Option<&'static str>) -> Reason<'_> {
        let is = |suffix: &str| {
            self.class
                .is_some_and(|class| class.ends_with(suffix.as_bytes()))
        };
        let trouble = match () {
            _ if is("SecurityException") => Trouble::AccessRefused,
            _ if is("InvalidDestinationException") || is("DestinationDoesNotExistException") => {
                Trouble::NotFound
            }
            _ if is("InvalidClientIDException") => Trouble::Locked,
            _ if is("BrokerStoppedException") => Trouble::Forced,
            _ if is("ResourceAllocationException") => Trouble::Full,
            _ => Trouble::Other,
        };
        let trouble = refusal::trouble(&self.message, trouble);
        Reason {
            code: None,
            condition: self.class,
            text: &self.message,
            culprit,
            trouble,
        }
    }
}
