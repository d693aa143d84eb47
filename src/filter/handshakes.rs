//! Keeps the start of each handshake until the client says what its connection is called.
//!
//! `--conn NAME` shows a connection from its first command on, but the name comes a little later.
//! Records borrow from the read buffer, so the earlier ones are copied here and replayed.

use std::collections::BTreeMap;

use crate::limits::{UNNAMED_BYTES, UNNAMED_COMMANDS, UNNAMED_CONNECTIONS};
use crate::model::{
    Command, CommandNotes, Connection, Effect, Frame, FrameType, NO_FIELDS, Origin, Purpose,
    Record, Request, Scope, Side, Stamp, Table, Turn, Wire,
};

#[derive(Default)]
pub struct Handshakes {
    /// The records of each connection that has no name yet, by the connection's number.
    records: BTreeMap<u64, Vec<KeptRecord>>,
}

/// An owned copy of a frame or a command.
pub struct KeptRecord {
    /// The connection as it was at the time of the record.
    connection: Connection,
    from: Side,
    channel: Option<u16>,
    stamp: Stamp,
    /// The record's bytes, with credentials masked.
    wire: Vec<u8>,
    content: Content,
}

enum Content {
    Frame { frame_type: FrameType, size: usize },
    Command(KeptCommand),
}

struct KeptCommand {
    method: &'static str,
    args: Table,
    scope: Scope,
    turn: Turn,
    /// The request that the command answers.
    request: Option<Request>,
    /// What the command says of its sender. No other effect of these commands shows in any view.
    software: Option<Software>,
}

struct Software {
    product: Option<Box<[u8]>>,
    version: Option<Box<[u8]>>,
}

impl Handshakes {
    /// Keeps a copy of the record if it is part of a handshake, and if the limits allow that.
    pub fn keep(&mut self, record: &Record<'_>) {
        let Some(origin) = record.origin() else {
            return;
        };
        let connection = origin.connection;
        if connection.opening.mid_stream || connection.totals.commands > UNNAMED_COMMANDS {
            return;
        }
        match *record {
            Record::Frame(_, frame) if frame.frame_type != FrameType::HEARTBEAT => {
                let content = Content::Frame {
                    frame_type: frame.frame_type,
                    size: frame.size,
                };
                self.push(origin, frame.wire, content);
            }
            Record::Command(_, command, notes) if command.purpose == Purpose::Connection => {
                let content = Content::Command(KeptCommand::copy_of(command, notes));
                self.push(origin, command.wire, content);
            }
            // A client gives its name before it does any work, so this one will not give any.
            Record::Command(..) => self.discard(connection),
            _ => {}
        }
    }

    fn push(&mut self, origin: Origin<'_>, wire: Wire<'_>, content: Content) {
        let wire = wire.masked();
        let records = self.records.entry(origin.connection.number).or_default();
        let kept_bytes: usize = records.iter().map(|record| record.wire.len()).sum();
        if kept_bytes + wire.len() <= UNNAMED_BYTES {
            records.push(KeptRecord {
                connection: origin.connection.clone(),
                from: origin.from,
                channel: origin.channel,
                stamp: origin.stamp,
                wire,
                content,
            });
        }
        // Connections are numbered in order, so this drops the oldest.
        if self.records.len() > UNNAMED_CONNECTIONS {
            self.records.pop_first();
        }
    }

    /// Removes and returns the records that were kept of a connection.
    pub fn take(&mut self, connection: &Connection) -> Vec<KeptRecord> {
        self.records.remove(&connection.number).unwrap_or_default()
    }

    pub fn discard(&mut self, connection: &Connection) {
        self.records.remove(&connection.number);
    }
}

impl KeptRecord {
    /// Rebuilds the record, and lends it to `receive`.
    pub fn replay(&self, receive: impl FnOnce(&Record<'_>)) {
        let origin = Origin {
            connection: &self.connection,
            from: self.from,
            channel: self.channel,
            stamp: self.stamp,
        };
        // The bytes were masked when they were copied, so nothing is left to hide.
        let parts = [&self.wire[..]];
        let wire = Wire::new(&parts).with_masks(Some(&[]));

        match &self.content {
            &Content::Frame { frame_type, size } => {
                let frame = Frame {
                    frame_type,
                    channel: self.channel,
                    size,
                    wire,
                };
                receive(&Record::Frame(origin, &frame));
            }
            Content::Command(kept) => {
                let effect = kept.software.as_ref().map(Software::to_effect);
                let command = Command {
                    method: kept.method,
                    args: &kept.args,
                    channel: self.channel,
                    scope: kept.scope,
                    purpose: Purpose::Connection,
                    turn: kept.turn,
                    effects: effect.as_slice(),
                    wire,
                };
                let notes = CommandNotes {
                    request: kept.request,
                    ..CommandNotes::default()
                };
                receive(&Record::Command(origin, &command, &notes));
            }
        }
    }
}

impl KeptCommand {
    fn copy_of(command: &Command<'_>, notes: &CommandNotes<'_>) -> KeptCommand {
        KeptCommand {
            method: command.method,
            args: Table::copy_of(command.args),
            scope: command.scope,
            turn: command.turn,
            request: notes.request,
            software: command.effects.iter().find_map(Software::from_effect),
        }
    }
}

impl Software {
    fn from_effect(effect: &Effect<'_>) -> Option<Software> {
        match *effect {
            Effect::Introduced {
                product, version, ..
            } => Some(Software {
                product: product.map(Box::from),
                version: version.map(Box::from),
            }),
            _ => None,
        }
    }

    fn to_effect(&self) -> Effect<'_> {
        Effect::Introduced {
            properties: NO_FIELDS,
            product: self.product.as_deref(),
            version: self.version.as_deref(),
        }
    }
}
