//! Saves message bodies, each as a file.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::content::{self, Format};
use crate::model::{Body, Message, MessageId};

pub struct Bodies {
    folder: PathBuf,
    saved: u64,
    decompressed: u64,
    incomplete: u64,
    renamed: u64,
}

impl Bodies {
    pub fn new(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Bodies { folder: folder.into(), saved: 0, decompressed: 0, incomplete: 0, renamed: 0 })
    }

    /// Gives the path of the file, or of the decompressed one if there are two.
    pub fn save(&mut self, id: MessageId, message: &Message<'_>) -> io::Result<PathBuf> {
        let (body, stem) = (&message.body, format!("{:06}-{}", id.0, message.kind));
        let path;
        if !body.is_whole() {
            path = self.create(&stem, "incomplete.bin", body.bytes)?;
            self.incomplete += 1;
        } else if let Ok(Some(plain)) = content::decompress(body) {
            let extension = extension(body, &plain);
            self.create(&stem, &format!("{extension}.{}", compressed_extension(body.bytes)), body.bytes)?;
            path = self.create(&stem, extension, &plain)?;
            self.decompressed += 1;
        } else {
            path = self.create(&stem, extension(body, body.bytes), body.bytes)?;
        }
        self.saved += 1;
        Ok(path)
    }

    /// A name that is taken gets a number.
    fn create(&mut self, stem: &str, extension: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        let (mut name, mut copy) = (format!("{stem}.{extension}"), 1);
        loop {
            let path = self.folder.join(&name);
            match File::create_new(&path).and_then(|mut file| file.write_all(bytes)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => copy += 1,
                outcome => {
                    self.renamed += u64::from(copy > 1);
                    return outcome
                        .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
                        .and(Ok(path));
                }
            }
            name = format!("{stem}-{copy}.{extension}");
        }
    }
}

fn extension(body: &Body<'_>, plain: &[u8]) -> &'static str {
    let format = content::decode(body).ok().flatten().map(|decoded| decoded.format);
    match format {
        Some(Format::Text) => "txt",
        Some(Format::Bytes) | None if str::from_utf8(plain).is_ok() => "txt",
        Some(Format::Bytes) | None => "bin",
        Some(format) => format.name(),
    }
}

fn compressed_extension(bytes: &[u8]) -> &'static str {
    match bytes {
        [0x1f, 0x8b, ..] => "gz",
        [0x28, 0xb5, ..] => "zst",
        _ => "zlib",
    }
}

/// What has been saved.
impl fmt::Display for Bodies {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let noun = if self.saved == 1 { "body" } else { "bodies" };
        write!(f, "saved {} {noun} in {}", self.saved, self.folder.display())?;
        let remarks = [
            (self.decompressed, "also decompressed"),
            (self.incomplete, "incomplete"),
            (self.renamed, "numbered, because the name was taken"),
        ];
        remarks
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, remark)| write!(f, "; {count} {remark}"))
    }
}
