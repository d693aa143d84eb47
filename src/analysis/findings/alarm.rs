//! The mark that a finding leaves on the command that it is about.

use crate::model::Code;

/// Marks a command in the views as the one that a finding is about.
pub struct Alarm {
    pub code: Code,
    /// A few words on why, such as "no queue took it".
    pub note: String,
}

impl Alarm {
    pub fn new(code: Code, note: impl Into<String>) -> Alarm {
        Alarm {
            code,
            note: note.into(),
        }
    }
}
