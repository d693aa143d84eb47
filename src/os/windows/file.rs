//! Files and standard streams.
//!
//! Windows has metadata only for what lies on a disk. For a pipe or a device, the call fails or
//! describes a regular file, and by path it connects to the pipe.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{self, Component, Path, Prefix};

use winapi_util::Handle;

use crate::os::{FileId, FileKind};

pub use std::os::windows::io::AsHandle as Stream;

pub fn duplicate(stream: impl Stream) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}

pub fn kind_of(file: &File) -> io::Result<FileKind> {
    Ok(match winapi_util::file::typ(file)? {
        kind if kind.is_pipe() => FileKind::Pipe,
        kind if kind.is_disk() && file.metadata()?.is_file() => FileKind::Regular,
        _ => FileKind::Other,
    })
}

pub fn kind_at(path: &Path) -> io::Result<FileKind> {
    Ok(match device_name(path).as_deref() {
        Some("PIPE") => FileKind::Pipe,
        Some("NUL" | "CON" | "CONOUT$") => FileKind::Other,
        // A disk has many names, so any other device is taken for one.
        Some(_) => FileKind::BlockDevice,
        None if path.metadata()?.is_file() => FileKind::Regular,
        None => FileKind::Other,
    })
}

pub fn is_null_device(path: &Path) -> bool {
    device_name(path).is_some_and(|name| name == "NUL")
}

/// Returns the name after `\\.\` in capitals. A reserved name such as `nul` gets that prefix when
/// it is made absolute.
fn device_name(path: &Path) -> Option<String> {
    if let Component::Prefix(prefix) = path::absolute(path).ok()?.components().next()?
        && let Prefix::DeviceNS(name) = prefix.kind()
    {
        return Some(name.to_string_lossy().to_uppercase());
    }
    None
}

/// Only a regular file has an id.
pub fn id_of(file: &File) -> io::Result<FileId> {
    if kind_of(file)? != FileKind::Regular {
        return Err(ErrorKind::Unsupported.into());
    }
    let information = winapi_util::file::information(file)?;
    Ok(FileId {
        device: information.volume_serial_number(),
        number: information.file_index(),
    })
}

pub fn id_at(path: &Path) -> io::Result<FileId> {
    if kind_at(path)? != FileKind::Regular {
        return Err(ErrorKind::Unsupported.into());
    }
    id_of(Handle::from_path(path)?.as_file())
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    at_offset(file, offset, |mut file| file.read_exact(buffer))
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    at_offset(file, offset, |mut file| file.write_all(bytes))
}

/// Runs `transfer` at an offset, and puts the cursor back. Even `seek_read` and `seek_write` would
/// move it.
fn at_offset(
    mut file: &File,
    offset: u64,
    transfer: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let cursor = file.stream_position()?;
    file.seek(SeekFrom::Start(offset))?;
    let transferred = transfer(file);
    file.seek(SeekFrom::Start(cursor))?;
    transferred
}

/// Does nothing. A file keeps the access list that it inherits from its folder, which is private
/// within a user's profile.
pub fn make_private(_file: &File) {}

/// The folders inherit their access lists, as files do.
pub fn create_private_folders(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}

/// Windows tells the writer of a pipe that the reader has gone only at the next write.
pub fn wait_until_stdout_closes() -> bool {
    false
}
