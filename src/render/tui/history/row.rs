//! One row of the list: the part that stays in memory, and the whole as loaded from the spool.

use std::cell::RefCell;
use std::rc::Rc;

use super::entry::Entry;
use super::links::LinkId;
use super::spool::Place;
use crate::model::{Fields, Put, Scope, Severity, Side, Stamp, Visitor};
use crate::render::packed::PackedFields;
use crate::schema;

/// A command with the message that it carries, or any other single record.
pub struct Row {
    pub stamp: Option<Stamp>,
    /// The connection that the row belongs to.
    pub identity: Option<Rc<Identity>>,
    /// The sender. Only commands and messages have one.
    pub from: Option<Side>,
    pub channel: Option<u16>,
    /// The timeline that the row is part of, unless that is the connection's own.
    pub scope: Option<Scope>,
    /// The severity of the gravest finding that points at the row.
    pub severity: Option<Severity>,
    /// Where the record lies in the spool.
    pub(super) record: Place,
    /// Where the command's message lies in the spool, and the packet that completed the message.
    pub(super) message: Option<(Place, u64)>,
    /// The highest packet number of any row up to this one. Unlike the rows' own packet numbers it
    /// never falls, so it allows a binary search.
    pub(super) highest_packet: u64,
    /// The start of the chain of this row's links.
    pub(super) latest_link: Option<LinkId>,
}

impl Row {
    /// Returns the number of the row's connection.
    pub fn connection(&self) -> Option<u64> {
        self.identity.as_ref().map(|identity| identity.number)
    }

    pub fn has_message(&self) -> bool {
        self.message.is_some()
    }

    /// Returns the packet of the record, and then that of its message if that is another one.
    pub fn packets(&self) -> impl Iterator<Item = u64> + use<> {
        let of_record = self.stamp.map(|stamp| stamp.packet);
        let of_message = self.message.map(|(_, packet)| packet);
        let other = of_message.filter(|&packet| Some(packet) != of_record);
        of_record.into_iter().chain(other)
    }
}

/// The fields that say which connection a row belongs to. All rows of a connection share them.
pub struct Identity {
    pub number: u64,
    /// The fields in the encoding of [`PackedFields`]. They are replaced when the client gives its
    /// name.
    pub(super) encoded: RefCell<Vec<u8>>,
}

impl Fields for Identity {
    fn walk(&self, visitor: &mut dyn Visitor) {
        let encoded = self.encoded.borrow();
        let fields = PackedFields {
            encoded: &encoded,
            wire: &[],
        };
        fields.walk(visitor);
    }
}

/// A row with all that the spool holds of it.
pub struct LoadedRow<'a> {
    pub row: &'a Row,
    pub record: Entry,
    /// The message that the record carries, if the record is a command.
    pub message: Option<Entry>,
}

impl LoadedRow<'_> {
    /// Returns the message if there is one, because its bytes usually include its command's.
    pub fn message_or_record(&self) -> &Entry {
        self.message.as_ref().unwrap_or(&self.record)
    }

    /// Walks the fields that say when the row was captured, and on which connection.
    pub fn walk_origin(&self, visitor: &mut dyn Visitor) {
        if let Some(stamp) = self.row.stamp {
            schema::moment(stamp, visitor);
        }
        // The stamp has given the first packet.
        for packet in self.row.packets().skip(1) {
            visitor.put("packet", packet);
        }
        if let Some(identity) = &self.row.identity {
            identity.walk(visitor);
        }
    }
}

/// A filter sees the fields of a command and those of its message together.
impl Fields for LoadedRow<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        self.walk_origin(visitor);
        self.record.walk(visitor);
        if let Some(message) = &self.message {
            message.walk(visitor);
        }
    }
}
