//! Passes on the selected records, and those without which a view of them would mislead.

use std::collections::{BTreeMap, VecDeque};
use std::io;

use foldhash::HashSet;

use super::handshakes::Handshakes;
use super::selection::Conn;
use super::{Selection, Verdict};
use crate::limits::SELECTED_MESSAGES;
use crate::model::*;
use crate::schema::definitions::{CONNECTION, FINDING, IDENTITY};

/// How many connections a warning lists.
const LISTED: usize = 20;

/// What the records are for, which decides what comes along with those that match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Json(Views),
    Text(Views),
    /// The default report, whose verdict rests on all findings and connections.
    Report,
}

pub struct FilterSink<'a> {
    selection: &'a Selection,
    audience: Audience,
    sink: &'a mut dyn Sink,
    messages: MessageSet,
    /// The open connections of which something was shown.
    shown: HashSet<u64>,
    handshakes: Handshakes,
    /// The first few connections, for as long as `--conn` has matched none.
    others: Option<BTreeMap<u64, String>>,
    connections: u64,
    /// Some record has matched the whole selection.
    has_matched: bool,
}

impl<'a> FilterSink<'a> {
    pub fn new(selection: &'a Selection, audience: Audience, sink: &'a mut dyn Sink) -> Self {
        FilterSink {
            selection,
            audience,
            sink,
            messages: MessageSet::default(),
            shown: HashSet::default(),
            handshakes: Handshakes::default(),
            others: Some(BTreeMap::new()),
            connections: 0,
            has_matched: selection.is_everything(),
        }
    }

    /// For standard error, once the input has ended.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unmatched =
            self.selection
                .conn
                .as_ref()
                .zip(self.others.as_ref())
                .map(|(conn, others)| {
                    let mut lines = format!(
                        "--conn {conn} matches none of the {} connections",
                        self.connections
                    );
                    lines.extend(
                        others
                            .iter()
                            .map(|(number, label)| format!("\n  {number}  {label}")),
                    );
                    if self.connections > others.len() as u64 {
                        lines += "\n  --show connections lists them all";
                    }
                    lines
                });
        // A view that is merely empty looks like a fault. A program that reads JSON can count for itself.
        let is_empty = !self.has_matched && !matches!(self.audience, Audience::Json(_));
        let unmatched =
            unmatched.or_else(|| is_empty.then(|| "no record matches the selection".into()));
        let forgot = self.messages.forgot.then(|| {
            format!("some journeys are incomplete: they are longer than the limit of {SELECTED_MESSAGES}")
        });
        unmatched.into_iter().chain(forgot)
    }

    /// Looks out for the connection of `--conn`, whose name comes only after its first records.
    fn seek(&mut self, conn: &Conn, connection: &Connection, record: &Record<'_>) {
        if conn.is(connection) {
            self.others = None;
            let handshakes = self.handshakes.take(connection);
            if !handshakes.is_empty() {
                // The connection had no name yet, so these are chosen by its number.
                let by_number = Selection {
                    conn: Some(Conn::Number(connection.number)),
                    ..self.selection.clone()
                };
                for kept in handshakes {
                    kept.replay(|record| {
                        let is_selected = by_number.selects(record);
                        self.has_matched |= is_selected;
                        self.pass_on_if(is_selected, record);
                    });
                }
            }
        } else if let Record::Connection(_) = record {
            self.handshakes.take(connection);
            self.connections += 1;
            if let Some(others) = &mut self.others {
                // The debug form of a string escapes what a terminal would obey.
                let name = connection
                    .name()
                    .map(|name| format!("  {name:.100?}"))
                    .unwrap_or_default();
                others.insert(
                    connection.number,
                    format!("{}{name}", connection.opening.client),
                );
                if others.len() > LISTED {
                    others.pop_last();
                }
            }
        } else if matches!(conn, Conn::Name(_)) && connection.name().is_none() {
            self.handshakes.keep(record);
        }
    }

    fn pass_on(&mut self, record: &Record<'_>) {
        let passes = self.passes(record);
        self.pass_on_if(passes, record);
    }

    fn pass_on_if(&mut self, passes: bool, record: &Record<'_>) {
        if passes {
            self.has_matched = self.has_matched || self.selection.selects(record);
            if let (Audience::Text(_), Some(origin)) = (self.audience, record.origin()) {
                self.shown.insert(origin.connection.number);
            }
            self.sink.record(record);
        }
    }

    fn passes(&mut self, record: &Record<'_>) -> bool {
        let selection = self.selection;
        match (*record, self.audience) {
            (Record::Summary(_), _) => true,
            (Record::Message(_, _, notes), audience) => {
                let selected = selection.selects(record);
                let follows = !selected
                    && matches!(audience, Audience::Json(views) | Audience::Text(views) if views.has(View::Journeys))
                    && notes
                        .published
                        .is_some_and(|publish| self.follows(publish.id, record));
                if selected || follows {
                    self.messages.insert(notes.id);
                }
                // The journeys of JSON have no message records, so there it only makes way for settlements.
                selected || follows && matches!(audience, Audience::Text(_))
            }
            (Record::Settlement(_, it), _) => {
                self.follows(it.message, record) || selection.selects(record)
            }
            (Record::Rpc(_, rpc), _) => {
                [rpc.request]
                    .into_iter()
                    .chain(rpc.reply)
                    .any(|(id, _)| self.follows(id, record))
                    || selection.selects(record)
            }
            (Record::Finding(..), Audience::Report) => {
                selection.judge(record, &[IDENTITY, FINDING]) > Verdict::No
            }
            (Record::HeartbeatGap(..), Audience::Report) => {
                selection.judge(record, &[IDENTITY]) > Verdict::No
            }
            (Record::Connection(connection), Audience::Report | Audience::Text(_)) => {
                let was_shown = self.shown.remove(&connection.number);
                match selection.judge(record, &[IDENTITY, CONNECTION]) {
                    Verdict::Moot => {
                        self.audience == Audience::Report || was_shown || selection.selects(record)
                    }
                    verdict => verdict == Verdict::Yes,
                }
            }
            _ => selection.selects(record),
        }
    }

    /// Returns whether the record goes with a message that was selected.
    fn follows(&mut self, message: MessageId, record: &Record<'_>) -> bool {
        // A journey cut off at the edge of `--conn` would look like a message that nobody received.
        let may_leave = matches!(self.audience, Audience::Text(views) if views.has(View::Journeys) && !views.has(View::Messages));
        (may_leave || self.selection.place(record) == Verdict::Yes)
            && self.messages.contains(message)
    }
}

impl FilterSink<'_> {
    /// For a selection of everything.
    pub fn bypass(&mut self) -> &mut dyn Sink {
        self.sink
    }
}

impl Sink for FilterSink<'_> {
    fn record(&mut self, record: &Record<'_>) {
        if let (Some(conn), Some(connection)) = (&self.selection.conn, record.connection()) {
            self.seek(conn, connection, record);
        }
        self.pass_on(record);
    }

    fn flush(&mut self, urgency: Urgency) -> io::Result<()> {
        self.sink.flush(urgency)
    }
}

/// One bit for each of the latest messages. Their ids only rise.
#[derive(Default)]
struct MessageSet {
    words: VecDeque<u64>,
    /// How many words went before these.
    dropped: u64,
    /// It was asked about a message that it no longer covers.
    forgot: bool,
}

impl MessageSet {
    fn insert(&mut self, MessageId(id): MessageId) {
        while self.dropped + self.words.len() as u64 <= id / 64 {
            if self.words.len() == SELECTED_MESSAGES.max / 64 {
                self.words.pop_front();
                self.dropped += 1;
            }
            self.words.push_back(0);
        }
        if let Some(word) = self.word(id) {
            *word |= 1 << (id % 64);
        }
    }

    fn contains(&mut self, MessageId(id): MessageId) -> bool {
        self.forgot |= id / 64 < self.dropped;
        self.word(id)
            .is_some_and(|word| *word >> (id % 64) & 1 == 1)
    }

    fn word(&mut self, id: u64) -> Option<&mut u64> {
        self.words
            .get_mut((id / 64).checked_sub(self.dropped)? as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_set_of_messages_slides_and_says_when_that_mattered() {
        let (mut set, far) = (MessageSet::default(), SELECTED_MESSAGES.max as u64 + 70);
        [3, 200, far]
            .into_iter()
            .for_each(|id| set.insert(MessageId(id)));
        assert_eq!(
            [199, 200, far, far + 64].map(|id| set.contains(MessageId(id))),
            [false, true, true, false]
        );
        assert!(!set.forgot && set.words.len() == SELECTED_MESSAGES.max / 64);
        assert!(!set.contains(MessageId(3)) && set.forgot);
    }
}
