//! Keeps the start of each handshake until the client says what the connection is called.

use std::collections::BTreeMap;

use crate::limits::{UNNAMED_BYTES, UNNAMED_COMMANDS, UNNAMED_CONNECTIONS};
use crate::model::*;

/// By connection number.
#[derive(Default)]
pub struct Handshakes(BTreeMap<u64, Vec<Kept>>);

pub struct Kept {
    /// As it was then.
    connection: Connection,
    from: Side,
    channel: Option<u16>,
    stamp: Stamp,
    wire: Vec<u8>,
    what: What,
}

enum What {
    Frame(FrameType, usize),
    Command {
        method: &'static str,
        args: Table,
        scope: Scope,
        turn: Turn,
        request: Option<Request>,
        software: Option<Software>,
    },
}

/// What a command says of its sender. No other effect of a handshake's start shows in any view.
struct Software {
    product: Option<Box<[u8]>>,
    version: Option<Box<[u8]>>,
}

impl Handshakes {
    /// A name comes before a connection does any work, so nothing after that is kept.
    pub fn keep(&mut self, record: &Record<'_>) {
        let Some(Origin {
            connection,
            from,
            channel,
            stamp,
        }) = record.origin()
        else {
            return;
        };
        let Totals { commands, .. } = connection.totals;
        let (wire, what) = match *record {
            _ if connection.opening.mid_stream || commands > UNNAMED_COMMANDS => return,
            Record::Frame(_, frame) if frame.frame_type != FrameType::HEARTBEAT => (
                frame.wire.masked(),
                What::Frame(frame.frame_type, frame.size),
            ),
            Record::Command(
                _,
                &Command {
                    method,
                    args,
                    scope,
                    purpose,
                    turn,
                    effects,
                    wire,
                    ..
                },
                notes,
            ) => {
                if purpose != Purpose::Connection {
                    return drop(self.take(connection));
                }
                let args = Table::copy_of(args);
                let software = effects.iter().find_map(|effect| match *effect {
                    Effect::Introduced {
                        product, version, ..
                    } => Some(Software {
                        product: product.map(Box::from),
                        version: version.map(Box::from),
                    }),
                    _ => None,
                });
                (
                    wire.masked(),
                    What::Command {
                        method,
                        args,
                        scope,
                        turn,
                        request: notes.request,
                        software,
                    },
                )
            }
            _ => return,
        };
        let kept = self.0.entry(connection.number).or_default();
        if kept.iter().map(|kept| kept.wire.len()).sum::<usize>() + wire.len() <= UNNAMED_BYTES {
            kept.push(Kept {
                connection: connection.clone(),
                from,
                channel,
                stamp,
                wire,
                what,
            });
        }
        if self.0.len() > UNNAMED_CONNECTIONS {
            self.0.pop_first();
        }
    }

    pub fn take(&mut self, connection: &Connection) -> Vec<Kept> {
        self.0.remove(&connection.number).unwrap_or_default()
    }
}

impl Kept {
    pub fn replay(&self, show: impl FnOnce(&Record<'_>)) {
        let Kept {
            ref connection,
            from,
            channel,
            stamp,
            ..
        } = *self;
        let (origin, parts) = (
            Origin {
                connection,
                from,
                channel,
                stamp,
            },
            [&self.wire[..]],
        );
        let (wire, purpose) = (Wire::new(&parts).hiding(Some(&[])), Purpose::Connection);
        match self.what {
            What::Frame(frame_type, size) => show(&Record::Frame(
                origin,
                &Frame {
                    frame_type,
                    channel,
                    size,
                    wire,
                },
            )),
            What::Command {
                method,
                ref args,
                scope,
                turn,
                request,
                ref software,
            } => {
                let introduced =
                    software
                        .as_ref()
                        .map(|Software { product, version }| Effect::Introduced {
                            properties: NO_FIELDS,
                            product: product.as_deref(),
                            version: version.as_deref(),
                        });
                let command = Command {
                    method,
                    args,
                    channel,
                    scope,
                    purpose,
                    turn,
                    effects: introduced.as_slice(),
                    wire,
                };
                show(&Record::Command(
                    origin,
                    &command,
                    &CommandNotes {
                        request,
                        ..Default::default()
                    },
                ));
            }
        }
    }
}
