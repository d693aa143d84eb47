//! The implementation for Windows.

pub mod file;
pub mod process;
pub mod shell;
pub mod signal;
pub mod socket;
pub mod terminal;

use std::io;

use windows_sys::core::BOOL;

/// Turns the result of a call that returns zero on failure into its error.
fn check(succeeded: BOOL) -> io::Result<()> {
    match succeeded {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
