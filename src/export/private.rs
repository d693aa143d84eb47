//! Files and folders that only their owner can read. Under sudo, the owner is the user who ran it.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, fchown, lchown};
use std::path::Path;

use tempfile::NamedTempFile;

/// Creates a private file that is deleted unless it is given its final name in the same folder.
pub fn temporary_file(folder: &Path) -> io::Result<NamedTempFile> {
    let created = tempfile::Builder::new()
        .prefix(".amqp-inspect-")
        .suffix(".partial")
        .tempfile_in(folder);
    // tempfile's error names the temporary file, which means nothing to the user.
    let file = created.map_err(|error| io::Error::from(error.kind()))?;
    restrict(file.as_file());
    Ok(file)
}

/// Makes a file private. Errors are ignored, because some file systems have no owners or modes, and
/// a file must be saved there all the same.
pub fn restrict(file: &File) {
    file.set_permissions(Permissions::from_mode(0o600)).ok();
    if let Some((user, group)) = invoking_user() {
        fchown(file, Some(user), Some(group)).ok();
    }
}

/// Creates the folder and those above it as private folders, as far as they are missing.
pub fn create_folders(folder: &Path) -> io::Result<()> {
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
    let id = |name| std::env::var(name).ok()?.parse().ok();
    Some((id("SUDO_UID")?, id("SUDO_GID")?))
}
