//! The files of a rotation (`-b`): when the next one starts, what it is called, and which are deleted.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::private;
use crate::model::{Span, Time};
use crate::os::FileId;
use crate::os::file::{id_at, id_of};

/// At most this many finished files stay open because a packet in them is yet to be corrected.
const MOST_OPEN_FILES: usize = 64;

/// The values of `-b`. A file is full when it reaches any of the first three limits.
#[derive(Clone, Copy, Default)]
pub struct Rotation {
    pub bytes: Option<u64>,
    pub duration: Option<Span>,
    pub packets: Option<u64>,
    /// How many files are kept.
    pub files: Option<u64>,
}

/// The files that a rotation has written and not deleted, the oldest first. Its clones share them.
#[derive(Clone)]
pub struct RingFiles {
    /// The name after `-w`.
    template: PathBuf,
    kept: Arc<Mutex<VecDeque<(PathBuf, FileIdentity)>>>,
}

/// Tells a file that we wrote from another that has since taken its name.
#[derive(PartialEq)]
struct FileIdentity {
    id: FileId,
    /// A new file can get the id of one that has been deleted.
    created: Option<SystemTime>,
}

impl FileIdentity {
    fn of(file: &File) -> io::Result<FileIdentity> {
        Ok(FileIdentity {
            id: id_of(file)?,
            created: file.metadata()?.created().ok(),
        })
    }

    /// Returns `None` unless the path names a regular file, and does so without a link.
    fn at(path: &Path) -> Option<FileIdentity> {
        let metadata = path.symlink_metadata().ok().filter(Metadata::is_file)?;
        Some(FileIdentity {
            id: id_at(path).ok()?,
            created: metadata.created().ok(),
        })
    }
}

impl RingFiles {
    fn lock(&self) -> MutexGuard<'_, VecDeque<(PathBuf, FileIdentity)>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.lock().iter().map(|(path, _)| path.clone()).collect()
    }

    /// Returns what all names start and end with, as `logs/mq_` and `.pcapng`.
    pub fn affixes(&self) -> (OsString, OsString) {
        let mut prefix = self.template.with_extension("").into_os_string();
        prefix.push("_");
        let mut suffix = OsString::new();
        if let Some(extension) = self.template.extension() {
            suffix.push(".");
            suffix.push(extension);
        }
        (prefix, suffix)
    }

    /// Returns a name with this text between the affixes.
    pub fn name_with(&self, middle: &str) -> PathBuf {
        let (mut name, suffix) = self.affixes();
        name.push(middle);
        name.push(suffix);
        name.into()
    }

    /// Creates the file with this number, or with the next one whose name is free.
    fn create(&self, number: &mut u64) -> io::Result<File> {
        let folder = std::path::absolute(&self.template)?.with_file_name("");
        let mut temporary = private::temporary_file(&folder)?;
        let now = TimeZone::system().to_datetime(Timestamp::now());
        let time = now.strftime("%Y%m%d%H%M%S").to_string();
        loop {
            *number += 1;
            let path = self.name_with(&format!("{number:05}_{time}"));
            match temporary.persist_noclobber(&path) {
                Ok(file) => {
                    let identity = FileIdentity::of(&file)?;
                    self.lock().push_back((path, identity));
                    return Ok(file);
                }
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => {
                    temporary = taken.file;
                }
                Err(failure) => return Err(failure.error),
            }
        }
    }

    /// Deletes the oldest files until this many are left. One that has been moved away or replaced
    /// is only forgotten.
    fn keep_only(&self, count: u64) -> io::Result<()> {
        let mut kept = self.lock();
        while kept.len() as u64 > count
            && let Some((path, identity)) = kept.pop_front()
        {
            if FileIdentity::at(&path) == Some(identity) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

/// A rotation that is being written.
pub struct Ring {
    rotation: Rotation,
    files: RingFiles,
    /// The file that is being written, and the number in its name.
    current: Rc<File>,
    number: u64,
    /// What that file holds.
    contents: FileContents,
    /// How many files have been started.
    started: u64,
    /// The earlier files that may still be open.
    finished: Vec<Weak<File>>,
}

#[derive(Default)]
struct FileContents {
    bytes: u64,
    packets: u64,
    first_packet: Option<Time>,
}

/// How many files a rotation has written, and how many of them are left.
#[derive(Clone, Copy)]
pub struct FileCounts {
    pub written: u64,
    pub kept: u64,
}

impl Ring {
    /// Creates the first file. The names are made from `template`, which is itself left alone.
    pub fn start(template: &Path, rotation: Rotation) -> io::Result<Ring> {
        let files = RingFiles {
            template: template.into(),
            kept: Arc::default(),
        };
        let mut number = 0;
        Ok(Ring {
            rotation,
            current: Rc::new(files.create(&mut number)?),
            files,
            number,
            contents: FileContents::default(),
            started: 1,
            finished: Vec::new(),
        })
    }

    pub fn files(&self) -> RingFiles {
        self.files.clone()
    }

    pub(super) fn current(&self) -> &Rc<File> {
        &self.current
    }

    pub(super) fn counts(&self) -> FileCounts {
        FileCounts {
            written: self.started,
            kept: self.files.lock().len() as u64,
        }
    }

    /// Returns whether one more file may be held open after it is finished.
    pub(super) fn can_hold_open(&self) -> bool {
        let open = self.finished.iter().filter(|file| file.strong_count() > 0);
        open.count() < MOST_OPEN_FILES
    }

    /// Counts a packet that has taken this many bytes of the current file.
    pub(super) fn count(&mut self, time: Time, bytes: u64) {
        self.contents.bytes += bytes;
        self.contents.packets += 1;
        self.contents.first_packet.get_or_insert(time);
    }

    /// Returns whether a packet with this time belongs in the next file. No file is left empty.
    pub(super) fn is_full(&self, time: Time) -> bool {
        let (rotation, contents) = (&self.rotation, &self.contents);
        let Some(first_packet) = contents.first_packet else {
            return false;
        };
        // The capture's clock can jump either way.
        let lasted = time.minus(first_packet).abs();
        rotation.bytes.is_some_and(|most| contents.bytes >= most)
            || rotation
                .packets
                .is_some_and(|most| contents.packets >= most)
            || rotation.duration.is_some_and(|most| lasted >= most)
    }

    /// Starts the next file, and then deletes the oldest if there are too many.
    pub(super) fn rotate(&mut self) -> io::Result<()> {
        let next = Rc::new(self.files.create(&mut self.number)?);
        self.finished.retain(|file| file.strong_count() > 0);
        self.finished.push(Rc::downgrade(&self.current));
        self.current = next;
        self.contents = FileContents::default();
        self.started += 1;
        self.files
            .keep_only(self.rotation.files.unwrap_or(u64::MAX))
    }
}
