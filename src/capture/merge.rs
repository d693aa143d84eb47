//! Reads several captures as one, in the order of their packets' times.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::file::{Part, name_of};
use super::{Batch, Input, Placed, Reader};
use crate::limits;
use crate::model::{Span, Stamp, Time};

/// How many packets are asked what time it is in a file. One alone can have a wrong stamp.
pub const SAMPLE: usize = 3;
/// A last packet that is further ahead of the one before it has a wrong stamp, most likely.
const STRAY: Span = Span::seconds(3000);
/// A merged batch is handed over at this size.
const BATCH_BYTES: usize = 256 * 1024;

pub struct Merge {
    /// In the order of their first packets. Each is opened when its time has come.
    unopened: VecDeque<Part>,
    open: Vec<OpenPart>,
    /// The number of the last packet that was handed over.
    numbered: u64,
    /// The latest batch stopped inside a packet.
    withheld: bool,
    progress: Arc<AtomicU64>,
}

struct OpenPart {
    path: PathBuf,
    /// What has been read and not yet handed over.
    batches: VecDeque<Batch>,
    /// How many packets of the first batch have been.
    taken: usize,
    reader: Reader<'static>,
    /// Its own number for the last packet that was handed over.
    numbered: u64,
    /// Is added to its interfaces' numbers, to tell them from those of other files.
    first_interface: u32,
}

impl Merge {
    pub fn new(parts: Vec<Part>, progress: Arc<AtomicU64>) -> Self {
        Merge {
            unopened: parts.into(),
            open: Vec::new(),
            numbered: 0,
            withheld: false,
            progress,
        }
    }

    /// Returns whether the next file starts before this time.
    fn is_due(&self, time: Option<Time>) -> bool {
        self.open.len() < limits::MERGED_FILES
            && self.unopened.front().is_some_and(|part| part.starts < time)
    }

    fn open_next(&mut self) -> Result<(), String> {
        let Some(part) = self.unopened.pop_front() else {
            return Ok(());
        };
        let path = part.path.clone();
        let (batches, reader) = part
            .open(&self.progress)
            .map_err(|error| error.to_string())?;
        // Its place among the files, counted from the end.
        let first_interface =
            (self.unopened.len() % limits::MERGED_FILES * limits::INTERFACES.max) as u32;
        self.open.push(OpenPart {
            path,
            batches: batches.into(),
            taken: 0,
            reader,
            numbered: 0,
            first_interface,
        });
        Ok(())
    }

    /// The only open file's next batch as it is, if no other file starts within it.
    fn whole_batch(&mut self) -> Option<Batch> {
        let [part] = &self.open[..] else { return None };
        let packets = &part.batches.front().filter(|_| part.taken == 0)?.packets;
        if self.is_due(packets.last().map(|packet| packet.stamp.time)) {
            return None;
        }
        let part = &mut self.open[0];
        let mut batch = part.batches.pop_front()?;
        batch
            .packets
            .iter_mut()
            .for_each(|packet| *packet = part.renumber(packet, &mut self.numbered));
        self.withheld = part.reader.is_mid_packet();
        Some(batch)
    }

    /// Copies packets from the open files, the earliest first, until one must be read on or another opened.
    fn interleaved_batch(&mut self) -> Batch {
        let (mut merged, mut buffer) = (Batch::default(), Vec::new());
        for batch in self
            .open
            .iter_mut()
            .filter_map(|part| part.batches.front_mut())
        {
            merged.key_logs.append(&mut batch.key_logs);
            merged.warnings.append(&mut batch.warnings);
        }
        while let Some((time, index)) = self.open.iter().map(OpenPart::time).zip(0..).min() {
            if self.is_due(time) || buffer.len() >= BATCH_BYTES {
                break;
            }
            let part = &mut self.open[index];
            let Some(batch) = part.batches.pop_front() else {
                break;
            };
            if let Some(packet) = batch.packets.get(part.taken) {
                let data = buffer.len()..buffer.len() + packet.data.len();
                buffer.extend_from_slice(&batch.buffer[packet.data.clone()]);
                merged.packets.push(Placed {
                    data,
                    ..part.renumber(packet, &mut self.numbered)
                });
            }
            part.taken += 1;
            if part.taken >= batch.packets.len() {
                part.taken = 0;
                break;
            }
            part.batches.push_front(batch);
        }
        Batch {
            buffer: buffer.into(),
            ..merged
        }
    }
}

impl Iterator for Merge {
    type Item = Input;

    fn next(&mut self) -> Option<Input> {
        if std::mem::take(&mut self.withheld) {
            return Some(Input::Withheld);
        }
        loop {
            self.open.retain_mut(OpenPart::read_on);
            match self.open.iter().map(OpenPart::time).min() {
                None if self.unopened.is_empty() => return None,
                Some(time) if !self.is_due(time) => break,
                _ => {}
            }
            if let Err(warning) = self.open_next() {
                return Some(Input::Batch(Batch::of_warnings(vec![warning])));
            }
        }
        Some(Input::Batch(
            self.whole_batch()
                .unwrap_or_else(|| self.interleaved_batch()),
        ))
    }
}

impl OpenPart {
    /// Makes sure that it has a batch, and returns whether the file had one.
    fn read_on(&mut self) -> bool {
        if self.batches.is_empty() {
            self.batches
                .extend(self.reader.next().map(|batch| named(batch, &self.path)));
        }
        !self.batches.is_empty()
    }

    /// The time of its next packet. Returns `None` if its next batch has none.
    fn time(&self) -> Option<Time> {
        let (taken, left) = self.batches.front()?.packets.split_at(self.taken);
        let time = left
            .iter()
            .take(SAMPLE)
            .map(|packet| packet.stamp.time)
            .min()?;
        let before = taken.last().map(|packet| packet.stamp.time);
        before
            .filter(|&before| left.len() == 1 && time.since(before) > STRAY)
            .or(Some(time))
    }

    /// Numbers the packet on from the last of any file. Wireshark also numbers some blocks that hold no packet, so a skipped number stays skipped.
    fn renumber(&mut self, packet: &Placed, numbered: &mut u64) -> Placed {
        *numbered +=
            packet.stamp.packet - std::mem::replace(&mut self.numbered, packet.stamp.packet);
        let stamp = Stamp {
            packet: *numbered,
            ..packet.stamp
        };
        Placed {
            stamp,
            interface: self.first_interface + packet.interface,
            data: packet.data.clone(),
            ..*packet
        }
    }
}

/// Puts the file's name before its warnings.
pub fn named(mut batch: Batch, path: &std::path::Path) -> Batch {
    for warning in &mut batch.warnings {
        *warning = format!("{}: {warning}", name_of(path));
    }
    batch
}
