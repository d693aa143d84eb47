//! Passes on the selected records, and those without which a view of them would mislead.
//!
//! For example, a selected message brings its settlement along. docs/filters.md lists all such
//! cases under "What comes along".

use std::io;

use foldhash::HashSet;

use super::conn::{Conn, Conns};
use super::conn_search::ConnSearch;
use super::expression::Truth;
use super::handshakes::Handshakes;
use super::matcher::Matcher;
use super::message_set::MessageSet;
use super::missed_messages::MissedMessages;
use super::selection::Selection;
use crate::limits::SELECTED_MESSAGES;
use crate::model::{
    Connection, MessageId, MessageNotes, Record, Side, Sink, Source, Transport, Urgency, View,
    Views,
};
use crate::schema::definitions::{CONNECTION, FINDING, IDENTITY};

/// The output that the records are for. It decides what comes along with those that match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// JSON Lines or columns, with the records of these views.
    Records(Views),
    /// The text views that `--show` names.
    Text(Views),
    /// The default report, whose conclusion rests on all findings and connections.
    Report,
}

impl OutputKind {
    fn shows(self, view: View) -> bool {
        match self {
            OutputKind::Records(views) | OutputKind::Text(views) => views.has(view),
            OutputKind::Report => view == View::Messages,
        }
    }
}

/// A sink that applies `-Y`, `--conn` and `--channel` to the records on their way to `next`.
pub struct FilterSink<'a> {
    selection: &'a Selection,
    matcher: Matcher<'a>,
    output: OutputKind,
    next: &'a mut dyn Sink,
    /// The messages whose settlements and RPC calls are passed on.
    selected_messages: MessageSet,
    /// The messages that went by before their settlements or calls matched. It is set only if the
    /// output lists messages, and the filter is about what became of them.
    missed_messages: Option<MissedMessages>,
    /// The numbers of the open connections of which a text view has shown a record.
    shown_connections: HashSet<u64>,
    /// For `--conn NAME`, the records of connections that have not given their name yet.
    handshakes: Handshakes,
    /// What `--conn` has matched so far, for a warning if it matches nothing.
    conn_search: Option<ConnSearch<'a>>,
    /// The number of the first connection that `--conn` matched by an inferred name.
    named_late: Option<u64>,
    /// Some record has matched the whole selection.
    has_matched: bool,
    /// The summary has arrived.
    has_ended: bool,
}

impl<'a> FilterSink<'a> {
    pub fn new(selection: &'a Selection, output: OutputKind, next: &'a mut dyn Sink) -> Self {
        // The report misses no messages, because it shows the journeys for a filter about them.
        let can_miss_messages = output != OutputKind::Report
            && output.shows(View::Messages)
            && selection.asks_about(View::Journeys);
        FilterSink {
            selection,
            matcher: Matcher::new(selection),
            output,
            next,
            selected_messages: MessageSet::default(),
            missed_messages: can_miss_messages.then(MissedMessages::default),
            shown_connections: HashSet::default(),
            handshakes: Handshakes::default(),
            conn_search: selection.conn.as_ref().map(ConnSearch::new),
            named_late: None,
            has_matched: false,
            has_ended: false,
        }
    }

    /// Returns the warnings for standard error. There are none if the run has ended early.
    pub fn warnings(&self) -> Vec<String> {
        if !self.has_ended {
            return Vec::new();
        }
        let mut warnings = Vec::from_iter(self.conn_search.as_ref().and_then(ConnSearch::warning));
        let filter = self.selection.filter.as_ref();
        if let Some(tally) = filter.and_then(|filter| filter.tally_asked_for()) {
            warnings.push(format!("-Y cannot select {tally} records, because they are added up from what it selects; give --show stats or --show topology without that test"));
        }
        // A field of the statistics or the topology matches nothing either, because those records
        // are added up after the filter.
        let is_about_tallies =
            self.selection.asks_about(View::Stats) || self.selection.asks_about(View::Topology);
        let is_for_program = matches!(self.output, OutputKind::Records(_)) && !is_about_tallies;
        if warnings.is_empty() && !self.has_matched && !is_for_program {
            // An empty view looks like a fault, but a program that reads JSON can count for itself.
            warnings.push("no record matches the selection".into());
        }
        warnings.extend(
            self.missed_messages
                .as_ref()
                .and_then(MissedMessages::advice),
        );
        warnings.extend(self.matcher.undecoded.warning());
        if let Some(number) = self.named_late {
            warnings.push(format!("the name of connection {number} was inferred from a publish; --conn {number} also selects what came before it"));
        }
        if self.selected_messages.was_asked_about_forgotten() || self.matcher.has_forgotten() {
            warnings.push(format!(
                "some journeys are incomplete: they are longer than the limit of {SELECTED_MESSAGES}"
            ));
        }
        warnings
    }

    /// Looks for the connections that `--conn` names. A client gives its name only after the first
    /// records of its connection, so those are kept until then.
    fn look_for_conn(&mut self, conns: &Conns, connection: &Connection, record: &Record<'_>) {
        if let (Record::Connection(_), Some(search)) = (record, &mut self.conn_search) {
            search.add(connection);
        }
        if conns.matches(connection) {
            self.replay_handshake(connection);
            let is_inferred =
                connection.peers[Side::Client].name.source() == Some(Source::Inferred);
            if is_inferred
                && !conns
                    .all()
                    .any(|conn| *conn == Conn::Number(connection.number))
            {
                self.named_late.get_or_insert(connection.number);
            }
        } else if let Record::Connection(_) = record {
            // The connection has ended without a match.
            self.handshakes.discard(connection);
        } else if conns.has_names() && connection.name().is_none() {
            self.handshakes.keep(record);
        }
    }

    /// Passes on the selected records from before the connection had its name.
    fn replay_handshake(&mut self, connection: &Connection) {
        let handshake = self.handshakes.take(connection);
        if handshake.is_empty() {
            return;
        }
        // These records lack the name, so they are selected by the connection's number.
        let by_number = Selection {
            conn: Some(Conn::Number(connection.number).into()),
            ..self.selection.clone()
        };
        for kept in handshake {
            kept.replay(|record| {
                if by_number.selects(record) {
                    self.has_matched = true;
                    self.pass_on(record);
                }
            });
        }
    }

    fn pass_on(&mut self, record: &Record<'_>) {
        if let OutputKind::Text(_) = self.output
            && let Some(origin) = record.origin()
        {
            self.shown_connections.insert(origin.connection.number);
        }
        self.next.record(record);
    }

    /// Returns whether the record matches, or comes along with one that did.
    fn passes(&mut self, record: &Record<'_>, is_match: bool) -> bool {
        let selection = self.selection;
        match (*record, self.output) {
            (Record::Summary(_), _) => true,
            (Record::Message(_, _, notes), _) => self.message_passes(record, notes, is_match),
            (Record::Settlement(_, settlement), _) => {
                self.settlement_or_call_passes(record, [settlement.message].into_iter(), is_match)
            }
            (Record::Rpc(_, rpc), _) => {
                self.settlement_or_call_passes(record, rpc.messages(), is_match)
            }
            // The report rests on these two, so only a test of their own fields hides them.
            (Record::Finding(..), OutputKind::Report) => {
                selection.evaluate(record, &[IDENTITY, FINDING]) != Truth::False
            }
            (Record::HeartbeatGap(..), OutputKind::Report) => {
                selection.evaluate(record, &[IDENTITY]) != Truth::False
            }
            (Record::Connection(connection), OutputKind::Report | OutputKind::Text(_)) => {
                self.connection_passes(record, connection, is_match)
            }
            _ => is_match,
        }
    }

    /// A message passes if it matches, or if it continues the journey of a selected publish.
    fn message_passes(
        &mut self,
        record: &Record<'_>,
        notes: &MessageNotes<'_>,
        is_match: bool,
    ) -> bool {
        if is_match {
            self.selected_messages.insert(notes.id);
            return true;
        }
        if self.output.shows(View::Journeys)
            && let Some(publish) = notes.published
            && self.comes_along_with(publish.id, record)
        {
            self.selected_messages.insert(notes.id);
            // Journeys in JSON have no message records, so there only its settlements pass.
            return matches!(self.output, OutputKind::Text(_));
        }
        false
    }

    /// A settlement or a call passes if one of the `messages` that it is about did, or if it matches.
    fn settlement_or_call_passes(
        &mut self,
        record: &Record<'_>,
        messages: impl Iterator<Item = MessageId> + Clone,
        is_match: bool,
    ) -> bool {
        if messages
            .clone()
            .any(|message| self.comes_along_with(message, record))
        {
            return true;
        }
        if is_match && let Some(missed) = &mut self.missed_messages {
            messages.for_each(|message| missed.add(message));
        }
        is_match
    }

    /// Decides on a connection's own record, which comes when it ends, for the text outputs.
    fn connection_passes(
        &mut self,
        record: &Record<'_>,
        connection: &Connection,
        is_match: bool,
    ) -> bool {
        let was_shown = self.shown_connections.remove(&connection.number);
        match self.selection.evaluate(record, &[IDENTITY, CONNECTION]) {
            Truth::True => true,
            Truth::False => false,
            // The selection is about other records. The report keeps every connection then, and
            // the other views keep those on which something matched.
            Truth::NotApplicable => self.output == OutputKind::Report || was_shown || is_match,
        }
    }

    /// Returns whether `record`, which refers to `message`, passes because that was selected.
    fn comes_along_with(&self, message: MessageId, record: &Record<'_>) -> bool {
        // In text, the call of a selected reply is listed wherever it was made.
        let is_listed_call = matches!(
            (record, self.output),
            (Record::Rpc(..), OutputKind::Text(_))
        ) && self.output.shows(View::Journeys);
        let is_in_reach =
            is_listed_call || self.selection.evaluate_conn_and_channel(record) == Truth::True;
        is_in_reach && self.selected_messages.contains(message)
    }
}

impl Sink for FilterSink<'_> {
    fn record(&mut self, record: &Record<'_>) {
        if let Some(conn) = &self.selection.conn
            && let Some(connection) = record.connection()
        {
            self.look_for_conn(conn, connection, record);
        }
        self.has_ended = matches!(record, Record::Summary(_));
        let is_match = self.matcher.selects(record);
        self.has_matched |= is_match;
        if self.passes(record, is_match) {
            self.pass_on(record);
        } else {
            self.next.unselected(record);
        }
    }

    fn transport(&mut self, event: &Transport<'_>) {
        self.next.transport(event);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.next.flush(urgency)
    }
}
