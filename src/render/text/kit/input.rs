//! What a renderer knows about the input: its name, and the command that reads it again.

/// What is being read.
#[derive(Default)]
pub struct Input {
    /// Its name in the summary.
    pub name: String,
    /// It is `None` for a pipe that is not saved, which cannot be read again.
    pub rerun: Option<Rerun>,
    pub is_relay: bool,
}

/// How to look at the input again.
pub struct Rerun {
    /// Returns the start of a shell command. The files of a rotation are known only at the end.
    pub command: Box<dyn Fn() -> String + Send + Sync>,
    pub finds: Finds,
}

/// What a command will find of this run's connections.
#[derive(Clone, Copy, PartialEq)]
pub enum Finds {
    /// It finds all of them, under the same numbers.
    All,
    /// It reads a part of the packets, so the numbers can differ.
    Some,
    /// It captures anew.
    NewTraffic,
}
