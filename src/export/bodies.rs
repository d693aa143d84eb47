//! Saves message bodies, each as a file.

use std::fmt;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::output::write_failure;
use super::private;
use crate::console::Printable;
use crate::content::{self, Format};
use crate::model::{Body, Message, MessageId};
use crate::os::file::create_private_folders;

/// A folder for bodies, with counts of what has been saved in it.
pub struct BodyFolder {
    folder: PathBuf,
    /// How many bodies were saved. The next two count those among them that were also saved
    /// decompressed, and those that lack some bytes.
    saved: u64,
    decompressed: u64,
    incomplete: u64,
    /// How many files got a number in their name, because the plain name was taken.
    renamed: u64,
}

impl BodyFolder {
    pub fn new(folder: &Path) -> io::Result<Self> {
        create_private_folders(folder)?;
        Ok(BodyFolder {
            folder: folder.into(),
            saved: 0,
            decompressed: 0,
            incomplete: 0,
            renamed: 0,
        })
    }

    /// Saves a message's body. Returns the path of the file, or of the decompressed one if there
    /// are two.
    pub fn save(&mut self, id: MessageId, message: &Message<'_>) -> io::Result<PathBuf> {
        let body = &message.body;
        let stem = format!("{:06}-{}", id.0, message.kind);
        let path = if !body.is_whole() {
            let path = self.create(&stem, "incomplete.bin", body.bytes)?;
            self.incomplete += 1;
            path
        } else if let Ok(Some(plain)) = content::unwrap(body) {
            // A compressed body is saved twice: as it was sent, and decompressed.
            let extension = extension(body, &plain.bytes);
            let as_sent = format!("{extension}.{}", plain.outermost.extension(body.bytes));
            self.create(&stem, &as_sent, body.bytes)?;
            let path = self.create(&stem, extension, &plain.bytes)?;
            self.decompressed += 1;
            path
        } else {
            self.create(&stem, extension(body, body.bytes), body.bytes)?
        };
        self.saved += 1;
        Ok(path)
    }

    /// Writes a file, which gets its name only once it is whole. If that name is taken, a number is
    /// added to it.
    fn create(&mut self, stem: &str, extension: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        let mut path = self.folder.join(format!("{stem}.{extension}"));

        let mut file =
            private::temporary_file(&self.folder).map_err(|error| write_failure(&path, &error))?;
        file.as_file_mut()
            .write_all(bytes)
            .map_err(|error| write_failure(&path, &error))?;
        let mut copy = 1;
        while let Err(refusal) = file.persist_noclobber(&path) {
            if refusal.error.kind() != ErrorKind::AlreadyExists {
                return Err(write_failure(&path, &refusal.error));
            }
            file = refusal.file;
            copy += 1;
            path.set_file_name(format!("{stem}-{copy}.{extension}"));
        }
        self.renamed += u64::from(copy > 1);
        Ok(path)
    }
}

/// Chooses a file extension by the body's format. `plain` holds its bytes, decompressed.
fn extension(body: &Body<'_>, plain: &[u8]) -> &'static str {
    match content::format_of(body) {
        Some(Format::Text) => "txt",
        Some(Format::Bytes) | None if str::from_utf8(plain).is_ok() => "txt",
        Some(Format::Bytes) | None => "bin",
        Some(format) => format.name(),
    }
}

/// Says what has been saved, for the line that ends the run.
impl fmt::Display for BodyFolder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let noun = if self.saved == 1 { "body" } else { "bodies" };
        write!(
            f,
            "saved {} {noun} in {}",
            self.saved,
            Printable(self.folder.display())
        )?;
        let remarks = [
            (self.decompressed, "also decompressed"),
            (self.incomplete, "incomplete"),
            (self.renamed, "numbered, because the name was taken"),
        ];
        for (count, remark) in remarks {
            if count > 0 {
                write!(f, "; {count} {remark}")?;
            }
        }
        Ok(())
    }
}
