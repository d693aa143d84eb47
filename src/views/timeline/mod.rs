//! Each channel's commands in order, with replies beside their requests and repeats folded.
//!
//! A *step* is one line of a timeline: a command with its reply, or several commands that are
//! alike. A renderer gets [`Row`]s in one of three ways: all of them from [`Timeline::rows`], those
//! for the report from [`Timeline::highlights`], and those around a packet from
//! [`Timeline::excerpt`].
//!
//! For the report, whose extent is brief, a few abridged timelines are kept in memory. Otherwise
//! every finished step goes to a temporary file, the *spool*.

mod annotate;
mod channel;
mod excerpt;
mod fold_key;
mod highlights;
mod parts;
mod rows;
mod step;

use std::io;

use self::channel::ChannelTimeline;
pub use self::highlights::Highlights;
use self::highlights::{MOST_CHANNELS, Rank};
use self::parts::{Part, PartKind, RowAssembler};
pub use self::rows::{
    Annotation, AnnotationKind, Backlog, Bounds, Disposition, Focus, Interleaving, Reply, Row,
    StepRow, Timing,
};
use super::spool::Spool;
use super::{Best, Extent};
use crate::limits;
use crate::model::{
    Command, CommandNotes, Connection, Effect, Finding, Message, MessageNotes, Origin, Purpose,
    Record, Scope, Sink, Urgency,
};
use crate::util::recent::RecentMap;

/// After this many commands, a connection has done more than log in, send a message and leave.
const BUSY_CONNECTION_COMMANDS: u64 = 64;

/// Says which timeline a command belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelKey {
    /// The connection's number.
    pub connection: u64,
    /// It is `None` for the connection's own commands, and in a protocol without channels.
    pub scope: Option<Scope>,
}

/// The timeline view, which has a timeline for each channel.
pub struct Timeline {
    extent: Extent,
    /// The timelines of the connections that are still open, by connection number and scope.
    open: RecentMap<u64, RecentMap<Option<Scope>, ChannelTimeline>>,
    /// How many timelines `open` holds.
    open_count: usize,
    /// How many timelines belonged to connections that have ended.
    closed_count: u64,
    /// The report had no room to follow some channels, so there were more than [`Self::total`].
    pub is_partial: bool,
    /// Some timeline is that of a login, and not of a channel.
    pub has_logins: bool,
    /// Findings, with their connections' numbers. They wait for the connection's own record.
    pending_findings: Vec<(u64, Finding)>,
    /// The closed timelines that the report may show.
    best: Best<Rank, (ChannelKey, ChannelTimeline)>,
    /// Outside the report, this takes the closed timelines and the older steps of the open ones.
    spool: Spool<(ChannelKey, PartKind), Part>,
}

impl Timeline {
    /// Makes a brief view whose [`highlights`](Self::highlights) have up to `count` channels.
    pub fn of_best(count: usize) -> Self {
        Timeline {
            best: Best::new(count),
            ..Timeline::new(Extent::Brief)
        }
    }

    pub fn new(extent: Extent) -> Self {
        Timeline {
            extent,
            open: RecentMap::default(),
            open_count: 0,
            closed_count: 0,
            is_partial: false,
            has_logins: false,
            pending_findings: Vec::new(),
            best: Best::new(MOST_CHANNELS),
            spool: Spool::default(),
        }
    }

    /// Returns how many channels have had a timeline, whether or not it was kept.
    pub fn total(&self) -> u64 {
        self.closed_count + self.open_count as u64
    }

    /// Returns the rows of every timeline, in the order of their connections and channels.
    pub fn rows(&self) -> impl Iterator<Item = io::Result<Row>> {
        let unfinished = self
            .open_timelines()
            .flat_map(|(key, timeline)| timeline.parts().map(|part| ((key, part.kind()), part)))
            .collect();
        let parts = self.spool.rows(unfinished);

        // The final `None` releases the annotations that follow the very last step.
        let mut assembler = RowAssembler::default();
        parts.map(Some).chain([None]).flat_map(move |read| {
            let rows = match read {
                Some(Ok((_, part))) => assembler.add(part),
                Some(Err(error)) => return vec![Err(error)],
                None => assembler.finish(),
            };
            rows.into_iter().map(Ok).collect()
        })
    }

    /// Adds a command. The report calls this directly, and others through [`Sink::record`].
    #[inline(always)]
    pub fn command(
        &mut self,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
    ) {
        let key = ChannelKey {
            connection: origin.connection.number,
            scope: scope_of(command),
        };
        let timelines = self.open.get_mut(key.connection);
        let Some(timeline) = timelines.and_then(|timelines| timelines.get_mut(key.scope)) else {
            self.start(key, origin, command, notes);
            return;
        };

        timeline.command(origin, command, notes);
        if timeline.is_full() {
            if self.extent == Extent::Brief {
                timeline.omit_a_middle_step();
            } else {
                let steps = Part::Steps(timeline.take_finished_steps());
                self.spool.put((key, steps.kind()), &steps);
            }
        }
    }

    /// Adds a message to the step of the command that carried it.
    #[inline(always)]
    pub fn message(
        &mut self,
        origin: &Origin<'_>,
        message: &Message<'_>,
        notes: &MessageNotes<'_>,
    ) {
        let scope = message.channel.map(|_| message.scope);
        if let Some(timelines) = self.open.get_mut(origin.connection.number)
            && let Some(timeline) = timelines.get_mut(scope)
        {
            timeline.label.update(origin.connection);
            timeline.message(origin.from, message, notes);
        }
    }

    /// Starts a timeline with this command, unless the report has no room for another.
    #[cold]
    fn start(
        &mut self,
        key: ChannelKey,
        origin: &Origin<'_>,
        command: &Command<'_>,
        notes: &CommandNotes<'_>,
    ) {
        let connection = origin.connection;
        if self.extent == Extent::Brief && self.open_count >= self.report_room(connection, notes) {
            self.is_partial = true;
            return;
        }

        self.has_logins |= command.purpose == Purpose::Connection && !connection.opening.mid_stream;
        let channel = key.scope.and(origin.channel);
        let mut timeline = ChannelTimeline::new(connection, channel, self.extent);
        let opens_channel = |effect: &Effect<'_>| matches!(effect, Effect::ChannelOpened);
        let is_first = connection.totals.commands <= 1 || command.effects.iter().any(opens_channel);
        if self.is_partial && !is_first {
            timeline.annotations.push(Annotation {
                packet: 0,
                kind: AnnotationKind::StartMayBeMissing,
            });
        }
        timeline.command(origin, command, notes);

        let new_connection = || Some(RecentMap::default());
        if let Some(timelines) = self.open.get_or_make(key.connection, new_connection) {
            timelines.get_or_make(key.scope, || Some(timeline));
        }
        self.open_count += 1;
    }

    /// Returns how many open timelines the report may have before it declines to start this one.
    /// It saves some room for busy connections, and more for commands that a finding points at.
    fn report_room(&self, connection: &Connection, notes: &CommandNotes<'_>) -> usize {
        if notes.alarm.is_some() {
            limits::REPORT_CHANNELS
        } else if connection.totals.commands >= BUSY_CONNECTION_COMMANDS {
            limits::REPORT_CHANNELS * 3 / 4
        } else if self.closed_count < limits::REPORT_CHANNELS as u64 {
            limits::REPORT_CHANNELS / 2
        } else {
            // The report has seen enough short connections.
            0
        }
    }

    /// Completes the timelines of a connection that has ended.
    fn close(&mut self, connection: &Connection) {
        let findings = std::mem::take(&mut self.pending_findings)
            .into_iter()
            .filter_map(|(number, finding)| (number == connection.number).then_some(finding));
        let Some(timelines) = self.open.remove(connection.number) else {
            return;
        };
        let mut timelines = timelines.into_entries();
        self.open_count -= timelines.len();
        self.closed_count += timelines.len() as u64;
        annotate::annotate(&mut timelines, connection, findings);

        for (scope, mut timeline) in timelines {
            let key = ChannelKey {
                connection: connection.number,
                scope,
            };
            timeline.label.update(connection);
            if self.extent == Extent::Brief {
                let rank = Rank::of(key, &timeline);
                self.best.offer(rank, || (key, timeline));
            } else {
                for part in timeline.parts() {
                    self.spool.put((key, part.kind()), &part);
                }
            }
        }
    }

    fn open_timelines(&self) -> impl Iterator<Item = (ChannelKey, &ChannelTimeline)> {
        self.open.iter().flat_map(|(connection, timelines)| {
            timelines
                .iter()
                .map(move |(scope, timeline)| (ChannelKey { connection, scope }, timeline))
        })
    }
}

impl Sink for Timeline {
    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Command(ref origin, command, notes) => self.command(origin, command, notes),
            Record::Message(Some(ref origin), message, notes) => {
                self.message(origin, message, notes);
            }
            Record::Finding(Some(connection), finding)
                if !finding.ongoing && self.open.get(connection.number).is_some() =>
            {
                self.pending_findings
                    .push((connection.number, finding.clone()));
            }
            Record::Connection(connection) => self.close(connection),
            _ => {}
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.spool.check()
    }
}

/// Returns the [`ChannelKey::scope`] of the timeline that a command belongs to.
pub fn scope_of(command: &Command<'_>) -> Option<Scope> {
    let is_on_channel = command.channel.is_some() && !is_connection_upkeep(command.purpose);
    is_on_channel.then_some(command.scope)
}

/// Returns whether a command only opens the connection, keeps it alive or closes it.
fn is_connection_upkeep(purpose: Purpose) -> bool {
    matches!(purpose, Purpose::Connection | Purpose::KeepAlive)
}

/// Returns whether a command changes how things are set up, and is no part of the flow of messages.
fn is_setup(purpose: Purpose) -> bool {
    matches!(purpose, Purpose::Connection | Purpose::Control)
}
