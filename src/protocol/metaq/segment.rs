//! Reads a broker's segment file: records back to back, with nothing that marks where one starts.
//!
//! A record is *valid* if its data has the checksum that its header states. The checksum does not
//! cover the length. So after a record that is not valid, the next valid one is looked for at every
//! byte, and its offset shows whether it was the data or the length that was damaged.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::limits::{CHECKSUM_EFFORT, LONGEST_SOUGHT_RECORD};
use super::record::{HEADER_SIZE, Header, Location, checksum};
use super::{DESCRIPTOR, masks};
use crate::limits::BODY;
use crate::model::{Body, Disclosure, Fault, Kind, Masks, Message, Observer, Wire};
use crate::protocol::StoreReader;
use crate::util::cursor::Problem;

/// Each read from the file takes this many bytes more than were asked for.
const READ_AHEAD: usize = 256 * 1024;
/// A segment's name is its offset in the partition, padded with zeros to this many digits.
const NAME_DIGITS: usize = 20;

// The kinds of damage that a segment can have.
const TORN: Problem =
    Problem::Expected("a whole record, but the file ends within it (a torn tail)");
const WRONG_LENGTH: Problem =
    Problem::Expected("the length that agrees with this record's checksum");
const ZEROS: Problem = Problem::Expected("a record, but found zeros");
const NO_RECORD: Problem = Problem::Expected("a record, but found none until the next sound one");

/// The reader of one segment file.
pub struct Segment<R> {
    file: BufferedFile<R>,
    path: SegmentPath,
    disclosure: Disclosure,
    /// The offset in the file of the next record to read.
    position: u64,
    /// The offset of the first valid record behind the latest damage, or else the file's size.
    next_valid: u64,
    /// How many more bytes may be checksummed for records that turn out not to be valid. It grows
    /// with each byte that is passed, which keeps the time proportional to the file's size.
    checksum_allowance: u64,
}

impl<R: Read + Seek> StoreReader for Segment<R> {
    fn is_read(&self) -> bool {
        self.position == self.file.size
    }

    fn advance(&mut self, bytes: u64, observer: &mut dyn Observer) -> io::Result<()> {
        let goal = self.file.size.min(self.position + bytes);
        while self.position < goal {
            let next = self.read_record(observer)?;
            self.allow_for(next - self.position);
            self.position = next;
        }
        Ok(())
    }
}

impl<R: Read + Seek> Segment<R> {
    /// Opens the segment at `path`, in a folder whose name is `folder`. What a running broker
    /// appends to it from now on is not read.
    pub fn new(file: R, path: &Path, folder: &str, disclosure: Disclosure) -> io::Result<Self> {
        Ok(Segment {
            file: BufferedFile::new(file)?,
            path: SegmentPath::new(path, folder),
            disclosure,
            position: 0,
            next_valid: 0,
            checksum_allowance: 2 * BODY.max as u64,
        })
    }

    /// Reports the record or the damage at the current position, and returns where to go on.
    fn read_record(&mut self, observer: &mut dyn Observer) -> io::Result<u64> {
        let Some(header) = self.file.header_at(self.position)? else {
            observer.fault(None, self.path.fault(self.position, TORN));
            return Ok(self.file.size);
        };
        if self.is_valid(self.position, header, BODY.max)? {
            self.emit_record(header, observer)
        } else {
            self.read_damaged_record(header, observer)
        }
    }

    /// Works out why the record at the current position is not valid, reports what there is of it,
    /// and returns where to go on.
    fn read_damaged_record(
        &mut self,
        header: Header,
        observer: &mut dyn Observer,
    ) -> io::Result<u64> {
        let data_start = self.position + HEADER_SIZE as u64;

        // One search serves all the damaged records in front of the next valid one.
        if self.next_valid <= self.position {
            self.next_valid = self.find_valid_record(data_start)?;
            // If the bytes up to there have the stated checksum, they are this record's data.
            let length = (self.next_valid - data_start) as usize;
            if (1..=BODY.max).contains(&length)
                && checksum(self.file.get(data_start, length)?) == header.checksum
            {
                if length != header.length {
                    observer.fault(None, self.path.fault(self.position, WRONG_LENGTH));
                }
                return self.emit_record(header.with_length(length), observer);
            }
        }

        let stated_end = data_start + header.length as u64;
        let problem = if header.is_all_zeros() {
            ZEROS
        } else if stated_end <= self.next_valid && header.length <= BODY.max {
            // The length is plausible, so the record is shown, with its checksum as the fault.
            return self.emit_record(header, observer);
        } else if stated_end == self.next_valid {
            // The length is right, and the record is only too large for us.
            Problem::Beyond(&BODY)
        } else if self.next_valid == self.file.size && !header.has_negative_length() {
            TORN
        } else {
            NO_RECORD
        };
        observer.fault(None, self.path.fault(self.position, problem));
        Ok(self.next_valid)
    }

    /// Reports the record at the current position, and returns the offset of its end.
    fn emit_record(&mut self, header: Header, observer: &mut dyn Observer) -> io::Result<u64> {
        let bytes = self.file.get(self.position, HEADER_SIZE + header.length)?;
        let data = Body::whole(&bytes[HEADER_SIZE..]);
        let location = self.path.location().advanced_by(self.position);
        if let Some(record) = header
            .with_data(data)
            .parse(Kind::Stored, location, self.disclosure)
        {
            let mut masks = Masks::new(bytes, self.disclosure);
            masks::record(header, &data, HEADER_SIZE..bytes.len(), &mut masks);
            let masks = masks.into_list();
            let parts = [bytes];
            let message = Message {
                wire: Wire::new(&parts).with_masks(Some(&masks)),
                ..record.message()
            };
            observer.stored(DESCRIPTOR.protocol, &message);

            if let Some(fault) = record.checksum_fault() {
                observer.fault(None, fault);
            } else if let Some(flaw) = record.flaw {
                let offset = self.position + (HEADER_SIZE + flaw.at) as u64;
                observer.fault(None, self.path.fault(offset, flaw.problem));
            }
        }
        Ok(self.position + bytes.len() as u64)
    }

    /// Returns whether the header at `offset` starts a valid record. One with more than `longest`
    /// bytes of data, or more than the allowance covers, is not checked and counts as not valid.
    fn is_valid(&mut self, offset: u64, header: Header, longest: usize) -> io::Result<bool> {
        let left_in_file = self.file.size - offset - HEADER_SIZE as u64;
        let longest = left_in_file
            .min(longest as u64)
            .min(self.checksum_allowance);
        if header.length as u64 > longest
            || !header.has_possible_checksum()
            || header.is_all_zeros()
        {
            return Ok(false);
        }
        let record = self.file.get(offset, HEADER_SIZE + header.length)?;
        let is_valid = checksum(&record[HEADER_SIZE..]) == header.checksum;
        if !is_valid {
            self.checksum_allowance -= header.length as u64;
        }
        Ok(is_valid)
    }

    /// Returns the offset of the first valid record from `offset` on, or else the file's size.
    fn find_valid_record(&mut self, mut offset: u64) -> io::Result<u64> {
        while let Some(header) = self.file.header_at(offset)? {
            // An empty record does not count, as any eight zeros would pass for one.
            if header.length > 0 && self.is_valid(offset, header, LONGEST_SOUGHT_RECORD)? {
                return Ok(offset);
            }
            offset += 1;
            self.allow_for(1);
        }
        Ok(self.file.size)
    }

    /// Raises the allowance for checksums, now that this many bytes have been passed.
    fn allow_for(&mut self, bytes: u64) {
        self.checksum_allowance = self
            .checksum_allowance
            .saturating_add(bytes * CHECKSUM_EFFORT);
    }
}

/// What a segment's path says about it. A broker names it `TOPIC-PARTITION/OFFSET.meta`.
struct SegmentPath {
    /// The whole path, as it is shown in a fault.
    shown: String,
    /// The topic and the partition, if the folder's name has that form.
    partition: Option<(String, u32)>,
    /// The offset in the partition of the file's first byte, if the file's name has that form.
    base_offset: Option<i64>,
}

impl SegmentPath {
    fn new(path: &Path, folder: &str) -> Self {
        let partition = folder
            .rsplit_once('-')
            .and_then(|(topic, number)| Some((topic.into(), number.parse().ok()?)));
        let base_offset = path
            .file_prefix()
            .and_then(|stem| stem.to_str())
            .filter(|stem| stem.len() == NAME_DIGITS)
            .and_then(|digits| digits.parse().ok());
        SegmentPath {
            shown: path.display().to_string(),
            partition,
            base_offset,
        }
    }

    /// Returns the location of the file's first record.
    fn location(&self) -> Location<'_> {
        let mut location = Location {
            offset: self.base_offset,
            ..Location::default()
        };
        if let Some((topic, number)) = &self.partition {
            location.topic = Some(topic.as_bytes());
            location.partition = Some(i64::from(*number));
        }
        location
    }

    /// Returns the fault for a problem at this offset in the file.
    fn fault(&self, offset: u64, problem: Problem) -> Fault {
        match problem {
            Problem::Beyond(limit) => Fault::Limit(limit),
            _ => Fault::Malformed {
                offset,
                problem,
                file: Some(self.shown.clone()),
            },
        }
    }
}

/// A file, with the part of it that was read last. Unlike a `BufReader`, it lends out a range of
/// any length as one slice.
struct BufferedFile<R> {
    file: R,
    /// The size that the file had when it was opened.
    size: u64,
    /// The offset of `buffer` in the file.
    buffer_start: u64,
    buffer: Vec<u8>,
}

impl<R: Read + Seek> BufferedFile<R> {
    fn new(mut file: R) -> io::Result<Self> {
        let size = file.seek(SeekFrom::End(0))?;
        Ok(BufferedFile {
            file,
            size,
            buffer_start: 0,
            buffer: Vec::new(),
        })
    }

    /// Reads the bytes at `offset` as a header, or returns `None` if the file ends within them.
    fn header_at(&mut self, offset: u64) -> io::Result<Option<Header>> {
        if offset + HEADER_SIZE as u64 > self.size {
            return Ok(None);
        }
        Ok(Header::read(self.get(offset, HEADER_SIZE)?))
    }

    /// Returns `length` bytes from `offset` on. They must lie within the file.
    fn get(&mut self, offset: u64, length: usize) -> io::Result<&[u8]> {
        let buffer_end = self.buffer_start + self.buffer.len() as u64;
        if offset < self.buffer_start || offset + length as u64 > buffer_end {
            let wanted = (self.size - offset).min((length + READ_AHEAD) as u64);
            self.buffer.resize(wanted as usize, 0);
            self.buffer_start = self.file.seek(SeekFrom::Start(offset))?;
            self.file.read_exact(&mut self.buffer)?;
        }
        let start = (offset - self.buffer_start) as usize;
        Ok(&self.buffer[start..start + length])
    }
}
