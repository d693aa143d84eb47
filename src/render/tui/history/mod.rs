//! The rows that can be browsed.
//!
//! A record is only lent to a sink, so the history keeps a copy of what it needs: a small index in
//! memory, and the rest in a temporary file, the spool. At its limit it forgets the oldest rows.

mod entry;
mod links;
mod recorder;
mod row;
mod spool;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::ops::Range;

pub use entry::Entry;
pub use links::Relation;
pub use recorder::Recorder;
pub use row::{Identity, LoadedRow, Row};

use self::links::{LinkEnd, Links};
use self::spool::{Place, Spool};
use super::headline::Headline;
use crate::limits::HistoryLimit;
use crate::views::in_temporary_file;

/// How many rows back [`History::command_near`] looks.
const MAX_COMMAND_DISTANCE: usize = 100_000;
/// Reordering and interleaving move a row from its packet's place by far fewer rows than this.
const MAX_ROW_DISPLACEMENT: usize = 64;
/// This many links are kept for each row, on average. A message is linked to its publish and its
/// settlement, and may also answer a call.
const LINKS_PER_ROW: usize = 3;

/// Rows are numbered from 0. A row keeps its number when older rows are forgotten.
pub type RowId = u64;

pub struct History {
    pub limit: HistoryLimit,
    rows: VecDeque<Row>,
    /// The id of the oldest row that is still kept.
    first_id: RowId,
    links: Links,
    spool: Spool,
    /// For each finding, the row that shows it best.
    pub findings: BTreeSet<RowId>,
    /// The rows that got their message only after a flush. A filter must test them again.
    pub amended: Vec<RowId>,
}

impl History {
    pub fn new(limit: HistoryLimit) -> io::Result<History> {
        Ok(History {
            limit,
            rows: VecDeque::new(),
            first_id: 0,
            links: Links::default(),
            spool: Spool::new(limit.bytes).map_err(in_temporary_file)?,
            findings: BTreeSet::new(),
            amended: Vec::new(),
        })
    }

    /// Returns the ids of the rows that are still kept.
    pub fn ids(&self) -> Range<RowId> {
        self.first_id..self.first_id + self.rows.len() as u64
    }

    /// Returns `None` if the row has been forgotten.
    pub fn row(&self, id: RowId) -> Option<&Row> {
        self.rows.get(id.checked_sub(self.first_id)? as usize)
    }

    fn row_mut(&mut self, id: RowId) -> Option<&mut Row> {
        self.rows.get_mut(id.checked_sub(self.first_id)? as usize)
    }

    /// Returns the row itself if it is a command. For another row, such as a finding, it returns
    /// the last command before it on the same connection and channel.
    pub fn command_near(&self, id: RowId) -> Option<&Row> {
        let start = self.row(id)?;
        let is_related_command = |row: &&Row| {
            row.from.is_some()
                && row.connection() == start.connection()
                && (start.channel.is_none() || row.channel == start.channel)
                && row.stamp <= start.stamp
        };
        (self.first_id..=id)
            .rev()
            .take(MAX_COMMAND_DISTANCE)
            .filter_map(|id| self.row(id))
            .find(is_related_command)
    }

    /// Reads the row's line for the list. Returns `None` if it is forgotten or cannot be read.
    pub fn headline(&self, id: RowId) -> Option<Headline> {
        let row = self.row(id)?;
        let headline = self.read_headline(row.record)?;
        match row.message {
            Some((place, _)) => Some(headline.with_message(self.read_headline(place)?)),
            None => Some(headline),
        }
    }

    fn read_headline(&self, place: Place) -> Option<Headline> {
        entry::read_headline(|size| self.spool.read(place, size).ok())
    }

    /// Reads the whole row. Returns `None` if it is forgotten or cannot be read.
    pub fn load(&self, id: RowId) -> Option<LoadedRow<'_>> {
        let row = self.row(id)?;
        let message = match row.message {
            Some((place, _)) => Some(self.read_entry(place)?),
            None => None,
        };
        Some(LoadedRow {
            row,
            record: self.read_entry(row.record)?,
            message,
        })
    }

    fn read_entry(&self, place: Place) -> Option<Entry> {
        self.spool.read(place, place.size).ok().map(Entry)
    }

    /// Returns the kept rows that this row is linked with, starting with the latest link.
    pub fn links(&self, id: RowId) -> impl Iterator<Item = (RowId, Relation)> {
        let latest_link = self.row(id).and_then(|row| row.latest_link);
        self.links
            .chain(id, latest_link)
            .filter(|&(other, _)| other >= self.first_id)
    }

    /// Links two rows, unless they are the same or one has been forgotten.
    fn link(&mut self, earlier: RowId, later: RowId, relation: Relation) {
        if earlier != later
            && let Some(earlier_end) = self.new_link_end(earlier)
            && let Some(later_end) = self.new_link_end(later)
        {
            let link = self.links.add(earlier_end, later_end, relation);
            for id in [earlier, later] {
                if let Some(row) = self.row_mut(id) {
                    row.latest_link = Some(link);
                }
            }
        }
    }

    fn new_link_end(&self, id: RowId) -> Option<LinkEnd> {
        Some(LinkEnd {
            row: id,
            previous_link: self.row(id)?.latest_link,
        })
    }

    /// Returns the rows whose record or message was completed by this packet.
    fn in_packet(&self, packet: u64) -> impl Iterator<Item = (RowId, &Row)> {
        // Rows are only roughly in the order of their packets, so their neighbours are checked too.
        let start = self.rows.partition_point(|row| row.highest_packet < packet);
        let end = self
            .rows
            .partition_point(|row| row.highest_packet <= packet);
        let start = start.saturating_sub(MAX_ROW_DISPLACEMENT);
        let end = self.rows.len().min(end + MAX_ROW_DISPLACEMENT);

        let ids = self.first_id + start as u64..;
        ids.zip(self.rows.range(start..end))
            .filter(move |(_, row)| row.packets().any(|own| own == packet))
    }

    /// Writes new entries to the spool's file. Then it forgets the rows that this has overwritten,
    /// and the oldest rows and links beyond the limit.
    fn spill_and_trim(&mut self) -> io::Result<()> {
        let spilled = self.spool.spill().map_err(in_temporary_file);
        while let Some(oldest) = self.rows.front()
            && (self.rows.len() > self.limit.rows || !self.spool.holds(oldest.record))
        {
            self.rows.pop_front();
            self.findings.remove(&self.first_id);
            self.first_id += 1;
        }
        let max_links = LINKS_PER_ROW * self.limit.rows;
        self.links.forget_oldest(self.first_id, max_links);
        spilled
    }
}
