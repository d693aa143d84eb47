//! All that differs between Unix and Windows. No other code of the library knows which it runs on.
//!
//! `unix/` and `windows/` have the same modules with the same public items, and `.ci/cross` checks
//! the program against both. This is the interface:
//!
//! | Module | Items | Purpose |
//! |---|---|---|
//! | `file` | `duplicate` | Makes a `File` of a standard stream |
//! | | `kind_of`, `kind_at`, `is_null_device` | Say what an open file or a path is |
//! | | `id_of`, `id_at` | Identify an open file or a path |
//! | | `read_exact_at`, `write_all_at` | Read and write at an offset, and leave the cursor alone |
//! | | `make_private`, `create_private_folders` | Keep other users out |
//! | | `wait_until_stdout_closes` | Notices that the reader has gone, without a write |
//! | `process` | `send`, `exit_code` | Signal a child, and say how it has ended |
//! | | `Group` | Kills a shell's line with all that it has started |
//! | | `allow_open_files` | Raises this process's limit |
//! | `shell` | `command`, `INVOCATION`, `NO_SUCH_COMMAND` | Run a line |
//! | | `quoted`, `pattern` | Write the words of a suggested command |
//! | | `expand` | Expands wildcards, if the shell has not |
//! | `signal` | `watch`, `flag_on_quit`, `die_of` | Catch the signals that end a run |
//! | `socket` | `is_connected`, `unread` | Query a socket that does not block |
//! | | `allow_quick_restart` | Lets the relay listen where it just did |
//! | `terminal` | `prepare`, `size` | Set up and measure the terminal |
//! | | `has_keyboard`, `capture_mouse`, `read_event` | Give the TUI its input |
//!
//! The Unix half documents what each item does, and the Windows half says how it differs.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::{file, process, shell, signal, socket, terminal};
#[cfg(windows)]
pub use windows::{file, process, shell, signal, socket, terminal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Regular,
    /// A disk or a partition.
    BlockDevice,
    /// A pipe or a socket.
    Pipe,
    /// A folder, a terminal or another device.
    Other,
}

/// Identifies a file. It is the same for all of the file's names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileId {
    device: u64,
    number: u64,
}

/// A request to end the run.
#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    /// SIGINT, or Ctrl-C or Ctrl-Break on Windows.
    Interrupt,
    /// SIGTERM, or a shutdown of Windows.
    Terminate,
    /// SIGHUP, or the closing of the console on Windows.
    HangUp,
}

/// A signal that this process has received.
pub struct Caught {
    pub signal: Signal,
    /// Whether the terminal has sent it to our children too, as it does with Ctrl-C.
    pub has_reached_children: bool,
}

/// The size of a terminal in characters. A terminal that does not know one of the two says zero.
#[derive(Clone, Copy)]
pub struct TerminalSize {
    pub width: usize,
    pub height: usize,
}

#[cfg(test)]
mod tests;
