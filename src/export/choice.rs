//! Which connections are saved.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use foldhash::HashSet;

use super::queue::Owner;
use super::streams::Streams;
use crate::filter::{Conn, Selection};
use crate::limits;
use crate::model::{Detail, FlowId, Purpose, Record, Sink, Urgency};

/// Clones share what has been chosen.
#[derive(Clone)]
pub struct Choice {
    rule: Rule,
    flows: Rc<RefCell<Flows>>,
}

#[derive(Default)]
struct Flows {
    chosen: HashSet<FlowId>,
    /// The open connections that are known not to be the one that `--conn` names.
    passed_over: HashSet<FlowId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Everything,
    /// All are chosen in a first pass.
    Beforehand,
    /// Each is chosen by the time that its client has logged in.
    OnTheWay,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Selected,
    LeftOut,
    Undecided,
}

impl Choice {
    /// Returns `None` if the selection needs a second pass, and the input allows none.
    pub fn new(selection: &Selection, input_is_file: bool) -> Option<Choice> {
        let rule = match selection {
            _ if selection.is_everything() => Rule::Everything,
            _ if input_is_file => Rule::Beforehand,
            Selection {
                filter: None,
                channel: None,
                ..
            } => Rule::OnTheWay,
            _ => return None,
        };
        Some(Choice {
            rule,
            flows: Rc::default(),
        })
    }

    pub fn is_everything(&self) -> bool {
        self.rule == Rule::Everything
    }

    pub fn needs_second_pass(&self) -> bool {
        self.rule == Rule::Beforehand
    }

    /// How many have been chosen.
    pub(super) fn count(&self) -> Option<usize> {
        (!self.is_everything()).then(|| self.flows.borrow().chosen.len())
    }

    pub(super) fn verdict(&self, owner: Owner, streams: &Streams) -> Verdict {
        let flows = self.flows.borrow();
        match (self.rule, owner) {
            (Rule::Everything, _) => Verdict::Selected,
            (_, Owner::NotYetKnown) => Verdict::Undecided,
            (_, Owner::Flow(flow)) if flows.chosen.contains(&flow) => Verdict::Selected,
            (Rule::OnTheWay, Owner::Flow(flow))
                if streams.is_open(flow) && !flows.passed_over.contains(&flow) =>
            {
                Verdict::Undecided
            }
            _ => Verdict::LeftOut,
        }
    }

    pub(super) fn ended(&self, flow: FlowId) {
        self.flows.borrow_mut().passed_over.remove(&flow);
    }
}

/// Chooses each connection of which a record is selected, and passes all records on.
pub struct Chooser<'a> {
    pub choice: Choice,
    pub selection: &'a Selection,
    /// How much `next` wants. Frames are always tested against the selection, but passed on only if it wants them.
    pub detail: Detail,
    pub next: &'a mut dyn Sink,
}

impl Chooser<'_> {
    /// Returns whether a connection that has not matched by this record never will.
    fn rules_out(&self, record: &Record<'_>) -> bool {
        let Record::Command(origin, command, _) = record else {
            return false;
        };
        let is_past_login = !matches!(command.purpose, Purpose::Connection | Purpose::KeepAlive);
        matches!(self.selection.conn, Some(Conn::Number(_)))
            || origin.connection.name().is_some()
            || is_past_login
    }
}

impl Sink for Chooser<'_> {
    fn record(&mut self, record: &Record<'_>) {
        if let Some(connection) = record.connection() {
            let flow = FlowId(connection.opening.started.packet);
            let Flows {
                chosen,
                passed_over,
            } = &mut *self.choice.flows.borrow_mut();
            if !chosen.contains(&flow) && chosen.len() <= limits::CHOSEN.max {
                if self.selection.selects(record) {
                    chosen.insert(flow);
                } else if self.choice.rule == Rule::OnTheWay && self.rules_out(record) {
                    passed_over.insert(flow);
                }
            }
        }
        if self.detail == Detail::Frames || !matches!(record, Record::Frame(..)) {
            self.next.record(record);
        }
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        if self.choice.count() > Some(limits::CHOSEN.max) {
            return Err(io::Error::other(format!(
                "more than the limit of {}",
                limits::CHOSEN
            )));
        }
        self.next.flush(urgency)
    }
}
