//! The implementation for Linux and macOS.

pub mod file;
pub mod process;
pub mod shell;
pub mod signal;
pub mod socket;
pub mod terminal;
