//! Decides which connections `-w` saves. A connection is saved whole if any of its records is
//! selected.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashSet;

use super::queued_packet::Owner;
use super::streams::ClearedStreams;
use crate::capture::Pace;
use crate::filter::{Matcher, Selection, TimeRange};
use crate::limits;
use crate::model::{Detail, FlowId, Purpose, Record, Sink, Time, Transport, Urgency};

/// The connections to save. Clones share one set, so that a [`Chooser`] can add to it while the
/// packets are being written.
#[derive(Clone)]
pub struct Choice {
    rule: Rule,
    flows: Rc<RefCell<Flows>>,
    range: Option<Arc<TimeRange>>,
}

/// What has been decided about the connections so far.
#[derive(Default)]
struct Flows {
    chosen: HashSet<FlowId>,
    /// The open connections that are known not to be the one that `--conn` names.
    ruled_out: HashSet<FlowId>,
    /// `--conn` was given, and has matched no connection so far.
    lacks_conn: bool,
}

/// When the connections are chosen.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// There is no selection, so every packet is saved, even one of no connection.
    Everything,
    /// A first pass over the files chooses the connections, and a second pass saves their packets.
    InFirstPass,
    /// The input can be read only once, and `--conn` is the only selection. Each connection's
    /// packets wait until its client has logged in.
    DuringLogin,
}

/// Whether a packet is to be saved.
#[derive(Clone, Copy)]
pub enum Verdict {
    Selected,
    LeftOut,
    Undecided,
}

impl Choice {
    /// Returns `None` if the selection needs a second pass, which only a file allows.
    pub fn new(selection: &Selection, pace: Pace) -> Option<Choice> {
        let rule = if selection.is_everything() {
            Rule::Everything
        } else if pace == Pace::File {
            Rule::InFirstPass
        } else if selection.filter.is_none() && selection.channel.is_none() {
            Rule::DuringLogin
        } else {
            // A filter or a channel can match at any time, long after the first packets have gone.
            return None;
        };
        Some(Choice {
            rule,
            flows: Rc::new(RefCell::new(Flows {
                lacks_conn: selection.conn.is_some(),
                ..Flows::default()
            })),
            range: None,
        })
    }

    /// Leaves out the packets that lie outside the range. The decoders still read them, so the
    /// others get the same masks as without it.
    pub fn within(self, range: Option<Arc<TimeRange>>) -> Choice {
        Choice { range, ..self }
    }

    /// Returns whether `--conn` was given and has matched no connection.
    pub fn lacks_conn(&self) -> bool {
        self.flows.borrow().lacks_conn
    }

    fn needs_second_pass(&self) -> bool {
        self.rule == Rule::InFirstPass
    }

    pub fn takes_every_packet(&self) -> bool {
        self.rule == Rule::Everything && self.range.is_none()
    }

    /// Returns how many connections have been chosen, or `None` if everything is saved.
    pub(super) fn count(&self) -> Option<usize> {
        (self.rule != Rule::Everything).then(|| self.flows.borrow().chosen.len())
    }

    /// Returns whether a packet with this owner and time is to be saved, as far as is known now.
    pub(super) fn verdict(&self, owner: Owner, time: Time, streams: &ClearedStreams) -> Verdict {
        if self
            .range
            .as_ref()
            .is_some_and(|range| !range.contains(time))
        {
            return Verdict::LeftOut;
        }
        let flows = self.flows.borrow();
        match (self.rule, owner) {
            (Rule::Everything, _) => Verdict::Selected,
            (_, Owner::NotYetKnown) => Verdict::Undecided,
            (_, Owner::Flow(flow)) if flows.chosen.contains(&flow) => Verdict::Selected,
            // The connection's login may be still to come.
            (Rule::DuringLogin, Owner::Flow(flow))
                if streams.is_open(flow) && !flows.ruled_out.contains(&flow) =>
            {
                Verdict::Undecided
            }
            _ => Verdict::LeftOut,
        }
    }

    /// Forgets a connection that has ended. Its packets are left out from now on, unless it was
    /// chosen.
    pub(super) fn ended(&self, flow: FlowId) {
        self.flows.borrow_mut().ruled_out.remove(&flow);
    }
}

/// A sink that chooses each connection of which a record is selected, and passes all records on.
pub struct Chooser<'a> {
    pub choice: Choice,
    pub selection: &'a Selection,
    pub matcher: Matcher<'a>,
    /// The level of detail that `next` wants. Frames are always tested against the selection, but
    /// passed on only if it wants them.
    pub detail: Detail,
    pub next: &'a mut dyn Sink,
}

impl Chooser<'_> {
    /// Chooses the record's connection if the record is selected, or rules it out if none can be.
    fn consider(&mut self, record: &Record<'_>) {
        let Some(connection) = record.connection() else {
            return;
        };
        let flow = FlowId(connection.opening.started.packet);
        let mut flows = self.choice.flows.borrow_mut();
        if self
            .selection
            .conn
            .as_ref()
            .is_some_and(|conns| conns.matches(connection))
        {
            flows.lacks_conn = false;
        }
        // The set may grow to one more than the limit, which is how `flush` notices.
        if flows.chosen.contains(&flow) || flows.chosen.len() > limits::CHOSEN.max {
            return;
        }
        // A running capture must choose a connection at its login, which may precede the range.
        let range = self
            .choice
            .range
            .as_ref()
            .filter(|_| self.choice.needs_second_pass());
        if self.matcher.selects(record) && range.is_none_or(|range| range.includes(record)) {
            flows.chosen.insert(flow);
        } else if self.choice.rule == Rule::DuringLogin && self.rules_out(record) {
            flows.ruled_out.insert(flow);
        }
    }

    /// Returns whether a connection that `--conn` has not matched by this record never will. Its
    /// number is known from the start, and its name is given during the login or not at all.
    fn rules_out(&self, record: &Record<'_>) -> bool {
        let Record::Command(origin, command, _) = record else {
            return false;
        };
        let is_past_login = !matches!(command.purpose, Purpose::Connection | Purpose::KeepAlive);
        self.selection
            .conn
            .as_ref()
            .is_some_and(|conns| !conns.has_names())
            || origin.connection.name().is_some()
            || is_past_login
    }
}

impl Sink for Chooser<'_> {
    fn record(&mut self, record: &Record<'_>) {
        self.consider(record);
        if self.detail == Detail::Frames || !matches!(record, Record::Frame(..)) {
            self.next.record(record);
        }
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.next.transport(event);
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
