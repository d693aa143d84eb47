//! Remembers who sent what in which packet, until the findings say which packets matter.

use std::collections::VecDeque;
use std::io;
use std::mem;
use std::ops::RangeInclusive;

use super::{Content, Sent};
use crate::model::{Purpose, Record, Sink, Transport, Urgency};
use crate::views::spool::Spool;

/// Entries are stored and read in blocks of this many.
const BLOCK_ENTRIES: usize = 4096;
/// A temporary file takes this many blocks, which is about 50 MB.
const FILE_BLOCKS: usize = 512;
/// The oldest file is dropped when there would be more than this many.
const MAX_FILES: usize = 2;

/// The latest commands of all connections, in temporary files. The log also takes the commands that
/// are not selected, because a selected finding can cite them.
pub struct CommandLog {
    /// How many blocks each file takes.
    file_blocks: usize,
    files: VecDeque<LogFile>,
    /// The entries that do not fill a block yet.
    latest: Vec<Sent>,
    /// The highest packet number among the entries that have been dropped.
    pub(super) forgotten_until: Option<u64>,
}

#[derive(Default)]
struct LogFile {
    /// A block's key is its index in `packets`.
    blocks: Spool<usize, Vec<Sent>>,
    /// The first and the last packet number in each block.
    packets: Vec<RangeInclusive<u64>>,
}

impl Default for CommandLog {
    fn default() -> Self {
        CommandLog::with_files_of(FILE_BLOCKS)
    }
}

impl CommandLog {
    fn with_files_of(file_blocks: usize) -> Self {
        CommandLog {
            file_blocks,
            files: VecDeque::new(),
            latest: Vec::new(),
            forgotten_until: None,
        }
    }

    fn add(&mut self, sent: Sent) {
        // A plain TCP segment gets an entry only if nothing else is logged for its packet.
        if let Some(last) = self.latest.last()
            && last.packet == sent.packet
        {
            if sent.is_segment() {
                return;
            }
            if last.is_segment() {
                self.latest.pop();
            }
        }
        if let Some(last) = self.latest.last_mut()
            && (last.packet, last.channel) == (sent.packet, sent.channel)
            && last.is_same_kind(&sent)
        {
            last.count += 1;
            return;
        }
        if self.latest.len() == BLOCK_ENTRIES {
            self.store_block();
        }
        self.latest.push(sent);
    }

    /// Adds a heartbeat, unless it is a command in its protocol and so has been added already.
    fn add_heartbeat(&mut self, sent: Sent) {
        let command = (sent.packet, Content::Command(Purpose::KeepAlive));
        if self
            .latest
            .last()
            .is_none_or(|last| (last.packet, last.content) != command)
        {
            self.add(sent);
        }
    }

    fn store_block(&mut self) {
        if self
            .files
            .back()
            .is_none_or(|file| file.packets.len() == self.file_blocks)
        {
            self.files.push_back(LogFile::default());
        }
        if self.files.len() > MAX_FILES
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

/// A run of entries that can be read on demand.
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
            Place::Stored(spool, key) => spool
                .readers(key)
                .first()
                .map_or(Ok(Vec::new()), |read| read()),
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
        if let Record::Command(origin, command, _) = record {
            self.add(Sent::command(origin, command));
        }
    }

    fn transport(&mut self, event: &Transport<'_>) {
        match event {
            Transport::Attempt(attempt) => Sent::attempt(attempt).for_each(|sent| self.add(sent)),
            Transport::Signal(origin, signal) => {
                if let Some(sent) = Sent::signal(origin, *signal) {
                    self.add(sent);
                }
            }
            Transport::Heartbeat(origin) => self.add_heartbeat(Sent::heartbeat(origin)),
        }
    }

    fn unselected(&mut self, record: &Record<'_>) {
        self.record(record);
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.files
            .iter_mut()
            .try_for_each(|file| file.blocks.check())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::model::{Code, Evidence, Finding, Stamp, Time};
    use crate::views::sequence::Sequence;

    const BLOCK: u64 = BLOCK_ENTRIES as u64;

    /// Logs a publish in each packet. Returns the sequence of a finding that cites some of them.
    fn sequence_after(packets: u64, cited: &[u64]) -> Sequence {
        let mut log = CommandLog::with_files_of(2);
        for packet in 1..=packets {
            log.add(Sent {
                connection: Some(1),
                label: "basic.publish".into(),
                content: Content::Command(Purpose::Publish),
                ..Sent::syn(packet)
            });
        }
        assert!(log.files.len() <= MAX_FILES);
        let evidence = |&packet: &u64| Evidence {
            stamp: Stamp::new(packet, Time(0)),
            what: String::new(),
        };
        let finding = Finding {
            code: Code::PublishLost,
            summary: String::new(),
            evidence: cited.iter().map(evidence).collect(),
            cause: None,
            advice: String::new(),
            count: 1,
            stamp: None,
            over_by: None,
            from: None,
            channel: None,
            server: None,
            see: None,
            caused_by: None,
            ongoing: false,
        };
        let mut sequence = Sequence::new(Some(1), &[&finding]);
        log.fill_in(&mut [&mut sequence]).unwrap();
        sequence
    }

    /// Returns the counts before and in each cited packet, and then the count after the last.
    fn counts(sequence: &Sequence) -> Vec<u64> {
        let around = sequence
            .cited
            .iter()
            .flat_map(|it| [&it.before, &it.carried]);
        let all = around.chain(&sequence.afterwards);
        all.map(|it| it.kinds.iter().map(|sent| sent.count).sum())
            .collect()
    }

    #[test]
    fn counts_span_blocks_and_files() {
        let sequence = sequence_after(5 * BLOCK, &[10, 4 * BLOCK]);
        assert_eq!(counts(&sequence), [0, 1, 4 * BLOCK - 11, 1, BLOCK]);
        assert!(!sequence.is_partly_forgotten);
    }

    #[test]
    fn once_a_file_is_dropped_no_count_is_too_low() {
        let sequence = sequence_after(6 * BLOCK, &[10, 3 * BLOCK, 5 * BLOCK]);
        assert_eq!(counts(&sequence), [0, 0, 0, 1, 2 * BLOCK - 1, 1, BLOCK]);
        assert!(sequence.is_partly_forgotten);

        assert_eq!(counts(&sequence_after(6 * BLOCK, &[2 * BLOCK])), [0, 0]);
        assert!(!sequence_after(6 * BLOCK, &[2 * BLOCK + 1]).is_partly_forgotten);
    }
}
