//! A broker's segment file: records back to back, with nothing that marks where one starts.
//!
//! The checksum does not cover the length. So after a record that fails it, the next sound record
//! is looked for at every byte, and its place shows whether the data or the length was damaged.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::limits::{SEARCH_EFFORT, SOUGHT_RECORD};
use super::record::{HEADER, Header, Place, checksum};
use crate::limits::BODY;
use crate::model::*;
use crate::protocol::StoreReader;
use crate::util::cursor::{Flaw, Problem};

const READ_AHEAD: usize = 256 * 1024;

pub struct Segment<R> {
    file: Window<R>,
    source: Source,
    disclosure: Disclosure,
    at: u64,
    /// The next sound record after the latest damage, or the end of the file.
    sound: u64,
    /// How many more bytes may be checksummed in vain.
    patience: u64,
}

/// What the path tells: `TOPIC-PARTITION/OFFSET.meta`.
struct Source {
    name: String,
    log: Option<(String, u32)>,
    base: Option<i64>,
}

impl<R: Read + Seek> StoreReader for Segment<R> {
    fn is_read(&self) -> bool {
        self.at == self.file.size
    }

    fn advance(&mut self, bytes: u64, observer: &mut dyn Observer) -> io::Result<()> {
        let goal = self.file.size.min(self.at + bytes);
        while self.at < goal {
            let next = self.record(observer)?;
            self.patience = self
                .patience
                .saturating_add((next - self.at) * SEARCH_EFFORT);
            self.at = next;
        }
        Ok(())
    }
}

impl<R: Read + Seek> Segment<R> {
    /// `folder` is the name of the one that holds it. What a running broker adds from now on is not read.
    pub fn new(mut file: R, path: &Path, folder: &str, disclosure: Disclosure) -> io::Result<Self> {
        let size = file.seek(SeekFrom::End(0))?;
        let log = folder
            .rsplit_once('-')
            .and_then(|(topic, number)| Some((topic.into(), number.parse().ok()?)));
        let digits = path
            .file_prefix()
            .and_then(|stem| stem.to_str())
            .filter(|stem| stem.len() == 20);
        let base = digits.and_then(|digits| digits.parse().ok());
        Ok(Segment {
            file: Window {
                file,
                size,
                start: 0,
                bytes: Vec::new(),
            },
            source: Source {
                name: path.display().to_string(),
                log,
                base,
            },
            disclosure,
            at: 0,
            sound: 0,
            patience: 2 * BODY.max as u64,
        })
    }

    /// Says where the next one starts.
    fn record(&mut self, observer: &mut dyn Observer) -> io::Result<u64> {
        let (at, start) = (self.at, self.at + HEADER as u64);
        let Some(header) = self.file.header(at)? else {
            observer.fault(None, self.source.malformed(at, TORN));
            return Ok(self.file.size);
        };
        if self.is_sound(at, header, BODY.max)? {
            return self.show(header, observer);
        }
        if self.sound <= at {
            self.sound = self.next_sound(start)?;
            let length = (self.sound - start) as usize;
            if (1..=BODY.max).contains(&length)
                && checksum(self.file.get(start, length)?) == header.checksum
            {
                if length != header.length {
                    observer.fault(None, self.source.malformed(at, WRONG_LENGTH));
                }
                return self.show(header.resized(length), observer);
            }
        }
        let end = start + header.length as u64;
        let problem = match () {
            _ if header.is_blank() => BLANK,
            _ if end <= self.sound && header.length <= BODY.max => {
                return self.show(header, observer);
            }
            _ if end == self.sound => Problem::Beyond(&BODY),
            _ if self.sound == self.file.size && header.length <= Header::LONGEST => TORN,
            _ => NO_RECORD,
        };
        observer.fault(None, self.source.malformed(at, problem));
        Ok(self.sound)
    }

    fn show(&mut self, header: Header, observer: &mut dyn Observer) -> io::Result<u64> {
        let (source, parts) = (
            &self.source,
            [self.file.get(self.at, HEADER + header.length)?],
        );
        let content = header.with(Body::whole(&parts[0][HEADER..]));
        if let Some(record) = content.open(Kind::Stored, source.place().plus(self.at)) {
            let mut masks = Masks::new(parts[0], self.disclosure);
            super::masks::stored(
                header,
                &Body::whole(&parts[0][HEADER..]),
                HEADER..parts[0].len(),
                &mut masks,
            );
            let masks = masks.into_list();
            observer.stored(
                super::DESCRIPTOR.protocol,
                &Message {
                    wire: Wire::new(&parts).hiding(Some(&masks)),
                    ..record.message()
                },
            );
            let malformed =
                |flaw: Flaw| source.malformed(self.at + (HEADER + flaw.at) as u64, flaw.problem);
            if let Some(fault) = record.mismatch().or_else(|| record.flaw.map(malformed)) {
                observer.fault(None, fault);
            }
        }
        Ok(self.at + parts[0].len() as u64)
    }

    fn is_sound(&mut self, at: u64, header: Header, longest: usize) -> io::Result<bool> {
        let room = (self.file.size - at - HEADER as u64)
            .min(longest as u64)
            .min(self.patience);
        if header.length as u64 > room || header.checksum > i32::MAX as u32 || header.is_blank() {
            return Ok(false);
        }
        let is_sound =
            checksum(&self.file.get(at, HEADER + header.length)?[HEADER..]) == header.checksum;
        self.patience -= if is_sound { 0 } else { header.length as u64 };
        Ok(is_sound)
    }

    /// An empty record does not count, as any eight zeros would pass for one.
    fn next_sound(&mut self, mut at: u64) -> io::Result<u64> {
        while let Some(header) = self.file.header(at)? {
            if header.length > 0 && self.is_sound(at, header, SOUGHT_RECORD)? {
                return Ok(at);
            }
            (at, self.patience) = (at + 1, self.patience.saturating_add(SEARCH_EFFORT));
        }
        Ok(self.file.size)
    }
}

const TORN: Problem =
    Problem::Expected("a whole record, but the file ends within it (a torn tail)");
const WRONG_LENGTH: Problem =
    Problem::Expected("the length that agrees with this record's checksum");
const BLANK: Problem = Problem::Expected("a record, but found zeros");
const NO_RECORD: Problem = Problem::Expected("a record, but found none until the next sound one");

impl Source {
    fn place(&self) -> Place<'_> {
        let (topic, partition) = self
            .log
            .as_ref()
            .map(|(topic, it)| (topic.as_bytes(), i64::from(*it)))
            .unzip();
        Place {
            topic,
            partition,
            group: None,
            offset: self.base,
        }
    }

    fn malformed(&self, offset: u64, problem: Problem) -> Fault {
        match problem {
            Problem::Beyond(limit) => Fault::Limit(limit),
            _ => Fault::Malformed {
                offset,
                problem,
                file: Some(self.name.clone()),
            },
        }
    }
}

/// The part of a file that is in memory.
struct Window<R> {
    file: R,
    size: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl<R: Read + Seek> Window<R> {
    fn header(&mut self, at: u64) -> io::Result<Option<Header>> {
        Ok(if at + HEADER as u64 <= self.size {
            Header::read(self.get(at, HEADER)?)
        } else {
            None
        })
    }

    /// The part must lie within the file.
    fn get(&mut self, at: u64, length: usize) -> io::Result<&[u8]> {
        if at < self.start || at + length as u64 > self.start + self.bytes.len() as u64 {
            self.bytes.resize(
                (self.size - at).min((length + READ_AHEAD) as u64) as usize,
                0,
            );
            self.start = self.file.seek(SeekFrom::Start(at))?;
            self.file.read_exact(&mut self.bytes)?;
        }
        Ok(&self.bytes[(at - self.start) as usize..][..length])
    }
}
