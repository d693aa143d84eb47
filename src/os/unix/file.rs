//! Files and standard streams.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::os::unix::fs::{
    DirBuilderExt, FileExt, FileTypeExt, MetadataExt, PermissionsExt, fchown, lchown,
};
use std::path::Path;
use std::{env, io};

use crate::os::{FileId, FileKind};

/// Anything that is open, such as a file or standard output.
pub use std::os::fd::AsFd as Stream;

/// Opens the stream once more. Writes to the result bypass the buffers of Rust's standard library.
pub fn duplicate(stream: impl Stream) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

pub fn kind_of(file: &File) -> io::Result<FileKind> {
    file.metadata().map(kind)
}

/// Follows links, and does not open a pipe or a device.
pub fn kind_at(path: &Path) -> io::Result<FileKind> {
    path.metadata().map(kind)
}

fn kind(metadata: Metadata) -> FileKind {
    match metadata.file_type() {
        kind if kind.is_file() => FileKind::Regular,
        kind if kind.is_block_device() => FileKind::BlockDevice,
        kind if kind.is_fifo() || kind.is_socket() => FileKind::Pipe,
        _ => FileKind::Other,
    }
}

pub fn is_null_device(path: &Path) -> bool {
    path == Path::new("/dev/null")
}

pub fn id_of(file: &File) -> io::Result<FileId> {
    file.metadata().map(id)
}

/// Follows links, and does not open a pipe or a device.
pub fn id_at(path: &Path) -> io::Result<FileId> {
    path.metadata().map(id)
}

fn id(metadata: Metadata) -> FileId {
    FileId {
        device: metadata.dev(),
        number: metadata.ino(),
    }
}

/// Fills the buffer from this offset on, and leaves the file's cursor where it is.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Writes the bytes at this offset, and leaves the file's cursor where it is.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Lets only its owner read the file. Under sudo, the owner is the user who ran it.
///
/// Errors are ignored, because some file systems have no owners or modes, and a file must be saved
/// there all the same.
pub fn make_private(file: &File) {
    file.set_permissions(Permissions::from_mode(0o600)).ok();
    if let Some((user, group)) = invoking_user() {
        fchown(file, Some(user), Some(group)).ok();
    }
}

/// Creates the folder and those above it as private folders, as far as they are missing.
pub fn create_private_folders(folder: &Path) -> io::Result<()> {
    let missing: Vec<_> = folder
        .ancestors()
        .take_while(|ancestor| !ancestor.as_os_str().is_empty() && !ancestor.is_dir())
        .collect();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    if let Some((user, group)) = invoking_user() {
        for created in missing {
            lchown(created, Some(user), Some(group)).ok();
        }
    }
    Ok(())
}

/// Returns the user and group ids of whoever ran sudo, if we are root because of that.
fn invoking_user() -> Option<(u32, u32)> {
    if !rustix::process::geteuid().is_root() {
        return None;
    }
    let id = |name| env::var(name).ok()?.parse().ok();
    Some((id("SUDO_UID")?, id("SUDO_GID")?))
}

/// Waits until the reader of standard output has gone. Returns `false` if that cannot be known.
pub fn wait_until_stdout_closes() -> bool {
    // Linux reports a hang-up unasked, but macOS watches only a descriptor that asks for something.
    let mut output = libc::pollfd {
        fd: libc::STDOUT_FILENO,
        events: libc::POLLHUP,
        revents: 0,
    };
    // SAFETY: The pointer is to one `pollfd`, which outlives the call.
    while unsafe { libc::poll(&mut output, 1, -1) } < 0 {
        if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return false;
        }
    }
    output.revents & (libc::POLLERR | libc::POLLHUP) != 0
}
