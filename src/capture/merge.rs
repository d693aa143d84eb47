//! Reads several captures as one, in the order of their packets' times.
//!
//! A file is opened only when the others have reached its first packet. So a series of rotated
//! files is read one at a time, and its batches are passed on without being copied.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::capture_file::{CaptureFile, TIME_SAMPLE, with_named_warnings};
use super::{Batch, Input, OpenError, PacketEntry, Reader};
use crate::limits;
use crate::model::{Span, Stamp, Time};

/// If a batch's last packet is later than the one before it by more than this, its time is most
/// likely wrong.
const OUTLIER_DISTANCE: Span = Span::seconds(3000);
/// A merged batch is handed over at this size.
const BATCH_BYTES: usize = 256 * 1024;

/// Yields the packets of all files, numbered as if they were one capture.
pub struct Merge {
    /// The files that are not needed yet, in the order of their first packets.
    unopened: VecDeque<CaptureFile>,
    open: Vec<OpenFile>,
    /// The number, in the merged capture, of the last packet that was handed over.
    last_number: u64,
    /// Set if the latest batch stopped inside a packet, so that `Input::Withheld` must follow it.
    is_withheld: bool,
    /// How many bytes of the files have been read.
    progress: Arc<AtomicU64>,
}

/// A file that is being read.
struct OpenFile {
    path: PathBuf,
    /// The batches that have been read and not yet handed over.
    batches: VecDeque<Batch>,
    /// How many packets of the first batch have been handed over.
    taken: usize,
    reader: Reader<'static>,
    /// The number, in this file, of the last packet that was handed over.
    last_number: u64,
    /// This is added to the numbers of its interfaces, to keep them apart from those of other
    /// files.
    first_interface: u32,
}

impl Merge {
    /// Starts the merge. `files` must be in the order of their first packets.
    pub fn new(files: Vec<CaptureFile>, progress: Arc<AtomicU64>) -> Self {
        Merge {
            unopened: files.into(),
            open: Vec::new(),
            last_number: 0,
            is_withheld: false,
            progress,
        }
    }

    /// Returns whether the next unopened file starts before this time, and there is room to open
    /// it.
    fn must_open_before(&self, time: Option<Time>) -> bool {
        self.open.len() < limits::MERGED_FILES
            && self.unopened.front().is_some_and(|file| file.starts < time)
    }

    fn open_next(&mut self) -> Result<(), OpenError> {
        let Some(file) = self.unopened.pop_front() else {
            return Ok(());
        };
        let path = file.path.clone();
        let (batches, reader) = file.open(&self.progress)?;
        // Each file gets a range of interface numbers by its place in the list, counted from the
        // end.
        let place = self.unopened.len() % limits::MERGED_FILES;
        self.open.push(OpenFile {
            path,
            batches: batches.into(),
            taken: 0,
            reader,
            last_number: 0,
            first_interface: (place * limits::INTERFACES.max) as u32,
        });
        Ok(())
    }

    /// Returns the next batch without copying it, if only one file is open and no other starts
    /// within that batch.
    fn whole_batch(&mut self) -> Option<Batch> {
        let [file] = &self.open[..] else { return None };
        let last_packet = file.batches.front()?.packets.last();
        if file.taken > 0 || self.must_open_before(last_packet.map(|packet| packet.stamp.time)) {
            return None;
        }

        let file = &mut self.open[0];
        let mut batch = file.batches.pop_front()?;
        for packet in &mut batch.packets {
            *packet = file.renumber(packet, &mut self.last_number);
        }
        self.is_withheld = file.reader.is_mid_packet();
        Some(batch)
    }

    /// Copies packets from the open files, the earliest first. It stops when the batch is full,
    /// when a file has used up its batch, or when another file must be opened.
    fn interleaved_batch(&mut self) -> Batch {
        let mut merged = Batch::default();
        for file in &mut self.open {
            if let Some(batch) = file.batches.front_mut() {
                merged.key_logs.append(&mut batch.key_logs);
                merged.warnings.append(&mut batch.warnings);
            }
        }

        let mut buffer = Vec::new();
        while let Some((time, index)) = self.earliest_file() {
            if self.must_open_before(time) || buffer.len() >= BATCH_BYTES {
                break;
            }
            let file = &mut self.open[index];
            let Some(batch) = file.batches.pop_front() else {
                break;
            };
            if let Some(packet) = batch.packets.get(file.taken) {
                let data = buffer.len()..buffer.len() + packet.data.len();
                buffer.extend_from_slice(&batch.buffer[packet.data.clone()]);
                let renumbered = file.renumber(packet, &mut self.last_number);
                merged.packets.push(PacketEntry { data, ..renumbered });
            }
            file.taken += 1;
            if file.taken >= batch.packets.len() {
                // Which packet is next is not known until this file has been read further.
                file.taken = 0;
                break;
            }
            file.batches.push_front(batch);
        }
        merged.buffer = buffer.into();
        merged
    }

    /// Returns the time and the index of the open file whose turn it is. One whose next batch has
    /// no packets has no time, and goes first.
    fn earliest_file(&self) -> Option<(Option<Time>, usize)> {
        self.open.iter().map(OpenFile::next_time).zip(0..).min()
    }
}

impl Iterator for Merge {
    type Item = Input;

    fn next(&mut self) -> Option<Input> {
        if std::mem::take(&mut self.is_withheld) {
            return Some(Input::Withheld);
        }

        // Close the files that have ended, and open all that start before the next packet.
        loop {
            self.open.retain_mut(OpenFile::refill);
            match self.earliest_file() {
                None if self.unopened.is_empty() => return None,
                Some((time, _)) if !self.must_open_before(time) => break,
                _ => {}
            }
            if let Err(error) = self.open_next() {
                return Some(Input::Batch(Batch::of_warnings(vec![error.to_string()])));
            }
        }

        let batch = self
            .whole_batch()
            .unwrap_or_else(|| self.interleaved_batch());
        Some(Input::Batch(batch))
    }
}

impl OpenFile {
    /// Reads a batch if none is left. Returns `false` if the file has ended.
    fn refill(&mut self) -> bool {
        if self.batches.is_empty()
            && let Some(batch) = self.reader.next()
        {
            self.batches
                .push_back(with_named_warnings(batch, &self.path));
        }
        !self.batches.is_empty()
    }

    /// Returns the time at which its next packet is merged, or `None` if its next batch has no
    /// packets.
    ///
    /// One packet with a time far in the future must not hold back the rest of its file. So this is
    /// the earliest time of the next few packets.
    fn next_time(&self) -> Option<Time> {
        let (taken, left) = self.batches.front()?.packets.split_at(self.taken);
        let sample = left.iter().take(TIME_SAMPLE);
        let time = sample.map(|packet| packet.stamp.time).min()?;
        // A batch's last packet has no later ones to correct it, so the one before it does.
        if left.len() == 1
            && let Some(previous) = taken.last()
            && time.since(previous.stamp.time) > OUTLIER_DISTANCE
        {
            return Some(previous.stamp.time);
        }
        Some(time)
    }

    /// Gives the packet its number and its interface in the merged capture. Wireshark also numbers
    /// some blocks that hold no packet, so a number that the file skips is skipped here too.
    fn renumber(&mut self, packet: &PacketEntry, last_merged_number: &mut u64) -> PacketEntry {
        *last_merged_number += packet.stamp.packet - self.last_number;
        self.last_number = packet.stamp.packet;
        PacketEntry {
            stamp: Stamp {
                packet: *last_merged_number,
                ..packet.stamp
            },
            interface: self.first_interface + packet.interface,
            data: packet.data.clone(),
            ..*packet
        }
    }
}
