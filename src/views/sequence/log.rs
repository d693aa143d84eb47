//! Remembers who sent which command in which packet, until the findings say which packets matter.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::mem;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::model::{ConsumerIdentity, End, Purpose, Record, Side, Sink, Urgency};
use crate::views::spool::Spool;

/// Entries are stored and read in blocks of this many.
const BLOCK_ENTRIES: usize = 4096;
/// A temporary file takes this many blocks, which is about 50 MB.
const FILE_BLOCKS: usize = 512;
/// The oldest file is dropped when there would be more than this many.
const FILES: usize = 2;

/// One or more like commands that one side sent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sent {
    /// The packet of the first.
    pub packet: u64,
    pub connection: u64,
    pub channel: Option<u16>,
    pub from: Side,
    pub method: Cow<'static, str>,
    pub purpose: Purpose,
    pub count: u64,
}

impl Sent {
    pub(super) fn is_like(&self, other: &Sent) -> bool {
        self.connection == other.connection
            && self.from == other.from
            && self.method == other.method
    }
}

/// It also takes the commands that are not selected, because a selected finding can cite them.
#[derive(Default)]
pub struct CommandLog {
    files: VecDeque<LogFile>,
    /// The entries that do not fill a block yet.
    latest: Vec<Sent>,
    /// The last packet of which entries have been dropped.
    pub(super) forgotten_until: Option<u64>,
}

#[derive(Default)]
struct LogFile {
    /// A block's key is its index in `packets`.
    blocks: Spool<usize, Vec<Sent>>,
    packets: Vec<RangeInclusive<u64>>,
}

impl CommandLog {
    fn add(&mut self, sent: Sent) {
        if let Some(last) = self.latest.last_mut()
            && (last.packet, last.channel) == (sent.packet, sent.channel)
            && last.is_like(&sent)
        {
            last.count += 1;
            return;
        }
        self.latest.push(sent);
        if self.latest.len() == BLOCK_ENTRIES {
            self.store_block();
        }
    }

    fn store_block(&mut self) {
        if (self.files.back()).is_none_or(|file| file.packets.len() == FILE_BLOCKS) {
            self.files.push_back(LogFile::default());
        }
        if self.files.len() > FILES
            && let Some(oldest) = self.files.pop_front()
        {
            self.forgotten_until = oldest.packets.iter().map(|range| *range.end()).max();
        }
        let block = mem::take(&mut self.latest);
        if let Some(file) = self.files.back_mut() {
            file.blocks.put(file.packets.len(), &block);
            file.packets.push(packets_of(&block));
        }
    }

    /// Returns the blocks, the oldest first. None has been read yet.
    pub(super) fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        let stored = self.files.iter().flat_map(|file| {
            let blocks = file.packets.iter().enumerate();
            blocks.map(|(key, packets)| Block {
                packets: packets.clone(),
                place: Place::Stored(&file.blocks, key),
            })
        });
        stored.chain([Block {
            packets: packets_of(&self.latest),
            place: Place::InMemory(&self.latest),
        }])
    }
}

pub(super) struct Block<'a> {
    pub packets: RangeInclusive<u64>,
    place: Place<'a>,
}

enum Place<'a> {
    Stored(&'a Spool<usize, Vec<Sent>>, usize),
    InMemory(&'a [Sent]),
}

impl Block<'_> {
    pub fn read(&self) -> io::Result<Vec<Sent>> {
        match self.place {
            Place::Stored(spool, key) => {
                (spool.readers(key).first()).map_or(Ok(Vec::new()), |read| read())
            }
            Place::InMemory(entries) => Ok(entries.to_vec()),
        }
    }
}

fn packets_of(block: &[Sent]) -> RangeInclusive<u64> {
    let packets = block.iter().map(|sent| sent.packet);
    packets.clone().min().unwrap_or(0)..=packets.max().unwrap_or(0)
}

impl Sink for CommandLog {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            Record::Command(origin, command, _) => self.add(Sent {
                packet: origin.stamp.packet,
                connection: origin.connection.number,
                channel: match origin.connection.opening.protocol.consumer_identity {
                    // Each side has its own number for a channel, so a finding's does not select it.
                    ConsumerIdentity::TagAndQueue => None,
                    ConsumerIdentity::ChannelTagAndQueue | ConsumerIdentity::Tag => origin.channel,
                },
                from: origin.from,
                method: command.method.into(),
                purpose: command.purpose,
                count: 1,
            }),
            Record::Connection(connection) => {
                let Some(ending) = &connection.ending else {
                    return;
                };
                let method = match ending.end {
                    End::Closed => return,
                    End::Fin => "TCP FIN",
                    End::Reset => "TCP RST",
                };
                self.add(Sent {
                    packet: ending.stamp.packet,
                    connection: connection.number,
                    channel: None,
                    from: ending.by,
                    method: method.into(),
                    purpose: Purpose::Connection,
                    count: 1,
                });
            }
            _ => {}
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.record(record);
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        (self.files.iter_mut()).try_for_each(|file| file.blocks.check())
    }
}
