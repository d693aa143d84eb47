//! The rows that can be browsed. Records are borrowed, so this keeps what it needs of them: a small
//! index in memory, and the rest in a temporary file.

mod entry;
mod links;
mod recorder;
mod spool;

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::ops::Range;
use std::rc::Rc;

pub use entry::Entry;
pub use links::Relation;
pub use recorder::Recorder;

use self::links::{LinkId, Links};
use self::spool::{Place, Spool};
use super::headline::Headline;
use crate::limits::HistoryLimit;
use crate::model::*;
use crate::render::packed::Packed;
use crate::render::text::kit::in_temporary_file;
use crate::schema;

/// Counts all rows so far, forgotten ones too.
pub type RowId = u64;

/// A command with the message that it carries, or any other single record.
pub struct Row {
    pub stamp: Option<Stamp>,
    pub identity: Option<Rc<Identity>>,
    pub from: Option<Side>,
    pub channel: Option<u16>,
    /// The timeline that it is part of, where that is not the connection's own.
    pub scope: Option<Scope>,
    /// Of the gravest finding that points at it.
    pub mark: Option<Severity>,
    record: Place,
    /// With the packet that completed it.
    message: Option<(Place, u64)>,
    /// The highest packet number up to this row, by which rows can be searched.
    reached: u64,
    latest_link: Option<LinkId>,
}

impl Row {
    pub fn connection(&self) -> Option<u64> {
        self.identity.as_ref().map(|identity| identity.number)
    }

    pub fn has_message(&self) -> bool {
        self.message.is_some()
    }

    /// The packet of its record, and that of its message if that is another.
    pub fn packets(&self) -> impl Iterator<Item = u64> + use<> {
        let own = self.stamp.map(|stamp| stamp.packet);
        own.into_iter().chain(
            self.message
                .map(|(_, packet)| packet)
                .filter(|&packet| Some(packet) != own),
        )
    }
}

/// The fields that the rows of one connection share. They change when the client gives its name.
pub struct Identity {
    pub number: u64,
    encoded: RefCell<Vec<u8>>,
}

impl Fields for Identity {
    fn walk(&self, visitor: &mut dyn Visitor) {
        Packed {
            encoded: &self.encoded.borrow(),
            wire: &[],
        }
        .walk(visitor);
    }
}

/// A row with all that the spool holds of it.
pub struct Loaded<'a> {
    pub row: &'a Row,
    pub record: Entry,
    pub message: Option<Entry>,
}

impl Loaded<'_> {
    /// The message if there is one, whose bytes include its command's.
    pub fn fullest(&self) -> &Entry {
        self.message.as_ref().unwrap_or(&self.record)
    }

    /// The fields that say when and where.
    pub fn walk_origin(&self, visitor: &mut dyn Visitor) {
        if let Some(stamp) = self.row.stamp {
            schema::moment(stamp, visitor);
        }
        self.row
            .packets()
            .skip(1)
            .for_each(|packet| visitor.put("packet", packet));
        if let Some(identity) = &self.row.identity {
            identity.walk(visitor);
        }
    }
}

/// A filter sees a command's fields and its message's together.
impl Fields for Loaded<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.walk_origin(visitor);
        [&self.record]
            .into_iter()
            .chain(&self.message)
            .for_each(|entry| entry.walk(visitor));
    }
}

pub struct History {
    pub limit: HistoryLimit,
    rows: VecDeque<Row>,
    first: RowId,
    links: Links,
    spool: Spool,
    /// For each finding, the row that shows it best.
    pub findings: BTreeSet<RowId>,
    /// Rows that got their message only after a flush, so that a filter may have misjudged them.
    pub amended: Vec<RowId>,
}

impl History {
    pub fn new(limit: HistoryLimit) -> io::Result<History> {
        let spool = Spool::new(limit.bytes).map_err(in_temporary_file)?;
        let (rows, links, findings, amended) = Default::default();
        Ok(History {
            limit,
            rows,
            first: 0,
            links,
            spool,
            findings,
            amended,
        })
    }

    /// The rows that are still kept.
    pub fn ids(&self) -> Range<RowId> {
        self.first..self.first + self.rows.len() as u64
    }

    pub fn row(&self, id: RowId) -> Option<&Row> {
        self.rows.get(id.checked_sub(self.first)? as usize)
    }

    fn row_mut(&mut self, id: RowId) -> Option<&mut Row> {
        self.rows.get_mut(id.checked_sub(self.first)? as usize)
    }

    /// The row if it is a command. A finding or an ending stands for its channel's command before it.
    pub fn command_near(&self, id: RowId) -> Option<&Row> {
        const REACH: usize = 100_000;
        let own = self.row(id)?;
        (self.first..=id)
            .rev()
            .take(REACH)
            .filter_map(|id| self.row(id))
            .find(|row| {
                let same_channel = own.channel.is_none() || row.channel == own.channel;
                row.from.is_some()
                    && row.connection() == own.connection()
                    && same_channel
                    && row.stamp <= own.stamp
            })
    }

    pub fn headline(&self, id: RowId) -> Option<Headline> {
        let read = |place| entry::headline(|size| self.spool.read(place, size).ok());
        let row = self.row(id)?;
        let own = read(row.record)?;
        Some(match row.message {
            Some((message, _)) => own.carrying(read(message)?),
            None => own,
        })
    }

    pub fn load(&self, id: RowId) -> Option<Loaded<'_>> {
        let read = |place| self.spool.read(place, usize::MAX).map(Entry);
        let row = self.row(id)?;
        let message = row.message.map(|(place, _)| read(place)).transpose().ok()?;
        Some(Loaded {
            row,
            record: read(row.record).ok()?,
            message,
        })
    }

    /// The latest link first.
    pub fn links(&self, id: RowId) -> impl Iterator<Item = (RowId, Relation)> {
        let latest = self.row(id).and_then(|row| row.latest_link);
        self.links
            .of(id, latest)
            .filter(|&(other, _)| other >= self.first)
    }

    fn link(&mut self, earlier: RowId, later: RowId, relation: Relation) {
        let (Some(one), Some(other)) = (self.row(earlier), self.row(later)) else {
            return;
        };
        if earlier != later {
            let link = self.links.add(
                [earlier, later],
                [one.latest_link, other.latest_link],
                relation,
            );
            for id in [earlier, later] {
                self.row_mut(id)
                    .into_iter()
                    .for_each(|row| row.latest_link = Some(link));
            }
        }
    }

    /// The rows that a packet completed. Reordering and interleaving move a row by far less than `SLACK`.
    fn in_packet(&self, packet: u64) -> impl Iterator<Item = (RowId, &Row)> {
        const SLACK: usize = 64;
        let start = self
            .rows
            .partition_point(|row| row.reached < packet)
            .saturating_sub(SLACK);
        let end = self
            .rows
            .len()
            .min(self.rows.partition_point(|row| row.reached <= packet) + SLACK);
        let near = (self.first + start as u64..).zip(self.rows.range(start..end));
        near.filter(move |(_, row)| row.packets().any(|own| own == packet))
    }

    /// Writes what waits, and forgets the oldest rows where that passes the limit.
    fn settle(&mut self) -> io::Result<()> {
        let spilled = self.spool.spill().map_err(in_temporary_file);
        let is_lost =
            |row: &Row, kept: usize| kept > self.limit.rows || !self.spool.holds(row.record);
        while self
            .rows
            .front()
            .is_some_and(|row| is_lost(row, self.rows.len()))
        {
            self.rows.pop_front();
            self.findings.remove(&self.first);
            self.first += 1;
        }
        // A message has a publish and a settlement, and may answer a call.
        self.links.forget(self.first, 3 * self.limit.rows);
        spilled
    }
}
