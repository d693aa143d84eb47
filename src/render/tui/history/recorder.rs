//! Turns records into the rows of the TUI's list, and links those that belong together, such as a
//! request and its reply.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::rc::Rc;

use foldhash::HashMap;

use super::spool::Place;
use super::{History, Identity, Relation, Row, RowId, entry};
use crate::limits;
use crate::model::{
    Bodies, Command, CommandNotes, Connection, Effect, Field, Finding, MessageId, Origin, Purpose,
    Record, Severity, Side, Sink, Turn, Urgency, Wire,
};
use crate::render::packed;
use crate::render::tui::headline::Headline;
use crate::schema;
use crate::views::timeline;

pub struct Recorder {
    pub history: History,
    /// The open connections, by their numbers.
    open: HashMap<u64, OpenConnection>,
    /// The row of each message, in the order of their ids.
    messages: VecDeque<(MessageId, RowId)>,
    /// The requests that have had no reply yet, each with its row.
    requests: BTreeSet<(RequestKey, RowId)>,
    /// The first row since the last flush. The user has not seen it or any later one.
    unseen: RowId,
    /// It is reused for each record, to save allocations.
    headline: Headline,
    bodies: Bodies,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RequestKey {
    packet: u64,
    connection: u64,
    from: Side,
    /// The number by which the protocol pairs a request with its reply, from the command's
    /// [`Turn`].
    turn: u64,
}

/// What is remembered of a connection until it ends.
struct OpenConnection {
    identity: Rc<Identity>,
    /// Whether `identity` holds the connection's name.
    has_name: bool,
    /// The latest command of each side and channel, if its message may yet follow.
    carriers: HashMap<(Side, Option<u16>), RowId>,
}

impl Recorder {
    pub fn new(history: History, bodies: Bodies) -> Recorder {
        Recorder {
            history,
            open: HashMap::default(),
            messages: VecDeque::new(),
            requests: BTreeSet::new(),
            unseen: 0,
            headline: Headline::default(),
            bodies,
        }
    }

    /// Returns what is remembered of a connection. If its name has just become known, this updates
    /// the identity that all its rows share.
    fn open(&mut self, connection: &Connection) -> &mut OpenConnection {
        let has_name = connection.name().is_some();
        let packed_identity = || {
            let mut encoded = Vec::new();
            schema::identity(connection, &mut |field: Field<'_>| {
                packed::put_field(&mut encoded, Wire::default(), field)
            });
            encoded
        };
        let open = self
            .open
            .entry(connection.number)
            .or_insert_with(|| OpenConnection {
                identity: Rc::new(Identity {
                    number: connection.number,
                    encoded: packed_identity().into(),
                }),
                has_name,
                carriers: HashMap::default(),
            });
        if open.has_name != has_name {
            open.has_name = has_name;
            open.identity.encoded.replace(packed_identity());
        }
        open
    }

    /// Writes a record to the history's file, and returns where it lies.
    fn store(&mut self, record: &Record<'_>) -> Place {
        self.headline.describe(record, self.bodies);
        self.history
            .spool
            .append(|out| entry::write(out, record, &self.headline, self.bodies))
    }

    fn add_row(&mut self, record: &Record<'_>, severity: Option<Severity>) -> RowId {
        let stamp = schema::stamp_of(record);
        let before = self.history.rows.back().map_or(0, |row| row.highest_packet);
        let row = Row {
            stamp,
            identity: record
                .connection()
                .map(|connection| self.open(connection).identity.clone()),
            from: match record {
                Record::Command(origin, ..) | Record::Message(Some(origin), ..) => {
                    Some(origin.from)
                }
                _ => None,
            },
            channel: record.channel(),
            scope: match record {
                Record::Command(_, command, _) => timeline::scope_of(command),
                Record::Message(_, message, _) => message.channel.map(|_| message.scope),
                _ => None,
            },
            severity,
            record: self.store(record),
            message: None,
            highest_packet: before.max(stamp.map_or(0, |stamp| stamp.packet)),
            latest_link: None,
        };
        self.history.rows.push_back(row);
        self.history.ids().end - 1
    }

    /// Links a command's row to its request and to the messages that it settles.
    fn link_command(
        &mut self,
        row: RowId,
        origin: Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
    ) {
        let returns = || {
            command
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Returned(_)))
        };
        let carriers = &mut self.open(origin.connection).carriers;
        if matches!(command.purpose, Purpose::Publish | Purpose::Deliver) || returns() {
            carriers.insert((origin.from, origin.channel), row);
        } else {
            carriers.remove(&(origin.from, origin.channel));
        }

        let connection = origin.connection.number;
        match (command.turn, notes.request) {
            (Turn::Asks(turn), _) => {
                let asked = RequestKey {
                    packet: origin.stamp.packet,
                    connection,
                    from: origin.from,
                    turn,
                };
                self.requests.insert((asked, row));
                if self.requests.len() > limits::BROWSED_REQUESTS {
                    self.requests.pop_first();
                }
            }
            (Turn::Answers(turn), Some(request)) => {
                let asked = RequestKey {
                    packet: request.stamp.packet,
                    connection,
                    from: !origin.from,
                    turn,
                };
                if let Some(&(_, oldest)) = self.requests.range((asked, 0)..(asked, row)).next() {
                    self.requests.remove(&(asked, oldest));
                    self.history.link(oldest, row, Relation::Reply);
                }
            }
            _ => {}
        }
        for settlement in notes.settled {
            self.link_message(
                settlement.message,
                row,
                Relation::Settlement(settlement.outcome),
            );
        }
    }

    /// Stores a message in the row of the command that carried it, or else in a row of its own.
    /// Returns that row.
    fn place_message(&mut self, record: &Record<'_>) -> RowId {
        let carrier = record.origin().and_then(|origin| {
            let row = self
                .open(origin.connection)
                .carriers
                .remove(&(origin.from, origin.channel))?;
            self.history.row(row).and(Some((row, origin.stamp.packet)))
        });
        let Some((id, packet)) = carrier else {
            return self.add_row(record, None);
        };
        let message = Some((self.store(record), packet));
        if let Some(row) = self.history.row_mut(id) {
            row.message = message;
        }
        if id < self.unseen {
            self.history.amended.push(id);
        }
        id
    }

    fn row_of(&self, message: MessageId) -> Option<RowId> {
        let index = self
            .messages
            .binary_search_by_key(&message, |&(id, _)| id)
            .ok()?;
        Some(self.messages[index].1)
    }

    fn link_message(&mut self, message: MessageId, later: RowId, relation: Relation) {
        if let Some(earlier) = self.row_of(message) {
            self.history.link(earlier, later, relation);
        }
    }

    /// Marks the rows in a finding's evidence, and links them to `own`, the finding's own row.
    /// Also picks the row to which the `n` key jumps: the one at which the finding arose, or `own`.
    fn link_finding(&mut self, own: RowId, connection: Option<&Connection>, finding: &Finding) {
        let mut jump_target = own;
        let severity = Some(finding.code.severity());
        let packets: BTreeSet<_> = finding
            .evidence
            .iter()
            .map(|evidence| evidence.stamp.packet)
            .collect();
        for packet in packets {
            let concerned = self.history.in_packet(packet).filter(|(_, row)| {
                row.from.is_some()
                    && connection
                        .is_none_or(|connection| row.connection() == Some(connection.number))
            });
            // A packet can hold many commands. Those on the finding's channel are preferred, and
            // then those that are marked already.
            let closeness = |row: &Row| (row.channel == finding.channel, row.severity.is_some());
            let rows: Vec<_> = concerned.map(|(id, row)| (closeness(row), id)).collect();
            let closest = rows.iter().map(|&(closeness, _)| closeness).max();
            for (_, id) in rows
                .into_iter()
                .rev()
                .filter(|&(closeness, _)| Some(closeness) == closest)
            {
                if let Some(row) = self.history.row_mut(id) {
                    row.severity = row.severity.max(severity);
                }
                self.history.link(id, own, Relation::Finding);
                if finding.stamp.is_some_and(|held| packet <= held.packet) {
                    jump_target = id;
                }
            }
        }
        self.history.findings.insert(jump_target);
    }
}

impl Sink for Recorder {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Command(origin, command, notes) => {
                let row = self.add_row(record, notes.alarm.map(|(code, _)| code.severity()));
                self.link_command(row, origin, command, notes);
            }
            Record::Message(_, _, notes) => {
                let row = self.place_message(record);
                self.messages.push_back((notes.id, row));
                if let Some(publish) = notes.published {
                    self.link_message(publish.id, row, Relation::Copy(publish.matched_by));
                }
            }
            Record::Rpc(_, rpc) => {
                if let Some(reply) = rpc.reply.and_then(|(id, _)| self.row_of(id)) {
                    self.link_message(rpc.request.0, reply, Relation::RpcReply);
                }
            }
            Record::Finding(connection, finding) => {
                let row = self.add_row(record, Some(finding.code.severity()));
                self.link_finding(row, connection, finding);
            }
            Record::HeartbeatGap(..) => {
                self.add_row(record, None);
            }
            Record::Connection(connection) => {
                self.add_row(record, None);
                self.open.remove(&connection.number);
            }
            _ => {}
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        let outcome = self.history.spill_and_trim();
        let kept = self.history.ids();
        while self
            .messages
            .pop_front_if(|(_, row)| *row < kept.start)
            .is_some()
        {}
        self.unseen = kept.end;
        outcome
    }
}
