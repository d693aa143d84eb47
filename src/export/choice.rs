//! Which connections are saved.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use super::track::{Carries, Track};
use crate::filter::{Conn, Selection};
use crate::limits;
use crate::model::{Opening, Record, Sink, Urgency};

/// Clones share what has been chosen.
#[derive(Clone)]
pub struct Choice {
    rule: Rule,
    /// Connections, by the numbers of their first packets.
    chosen: Rc<RefCell<foldhash::HashSet<u64>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Everything,
    /// All are chosen in a first pass.
    Beforehand,
    Number(u64),
    /// Each is chosen by the time that its client has logged in.
    Name,
}

impl Choice {
    /// Nothing if that needs a second pass, and the input allows none.
    pub fn new(selection: &Selection, input_is_file: bool) -> Option<Choice> {
        let rule = match selection {
            _ if selection.is_everything() => Rule::Everything,
            _ if input_is_file => Rule::Beforehand,
            Selection { filter: None, channel: None, conn: Some(Conn::Number(number)) } => {
                Rule::Number(*number)
            }
            Selection { filter: None, channel: None, conn: Some(Conn::Name(_)) } => Rule::Name,
            _ => return None,
        };
        Some(Choice { rule, chosen: Rc::default() })
    }

    pub fn is_everything(&self) -> bool {
        self.rule == Rule::Everything
    }

    pub fn needs_second_pass(&self) -> bool {
        self.rule == Rule::Beforehand
    }

    /// How many have been chosen.
    pub(super) fn count(&self) -> Option<usize> {
        (!self.is_everything()).then(|| self.chosen.borrow().len())
    }

    pub(super) fn opened(&self, number: u64, opening: &Opening) {
        if self.rule == Rule::Number(number) {
            self.chosen.borrow_mut().insert(opening.started.packet);
        }
    }

    /// Nothing while it is too early to say.
    pub(super) fn includes(&self, track: &Track) -> Option<bool> {
        let chosen = self.is_everything() || self.chosen.borrow().contains(&track.ends.started.packet);
        let decided = match self.rule {
            Rule::Everything | Rule::Beforehand => true,
            Rule::Number(_) => track.ended.is_some() || track.carries != Carries::Undecided,
            Rule::Name => track.is_identified(),
        };
        (chosen || decided).then_some(chosen)
    }
}

/// Chooses each connection of which a record is selected, and passes all records on.
pub struct Chooser<'a> {
    pub choice: Choice,
    pub selection: &'a Selection,
    /// Whether `next` wants the frames, which a selection may need all the same.
    pub frames: bool,
    pub next: &'a mut dyn Sink,
}

impl Sink for Chooser<'_> {
    fn record(&mut self, record: &Record<'_>) {
        if let Some(connection) = record.connection() {
            let start = connection.opening.started.packet;
            let mut chosen = self.choice.chosen.borrow_mut();
            if !chosen.contains(&start)
                && chosen.len() <= limits::CHOSEN.max
                && self.selection.selects(record)
            {
                chosen.insert(start);
            }
        }
        if self.frames || !matches!(record, Record::Frame(..)) {
            self.next.record(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if self.choice.count() > Some(limits::CHOSEN.max) {
            return Err(io::Error::other(format!("more than the limit of {}", limits::CHOSEN)));
        }
        self.next.flush(urgency)
    }
}
