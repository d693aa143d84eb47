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
    pub coverage: RerunCoverage,
}

/// How much of this run's traffic the command of a [`Rerun`] will see.
#[derive(Clone, Copy, PartialEq)]
pub enum RerunCoverage {
    /// It sees all the connections, under the same numbers.
    AllConnections,
    /// It reads a part of the packets, so the connections' numbers can differ.
    SomePackets,
    /// It captures anew.
    NewTraffic,
}
