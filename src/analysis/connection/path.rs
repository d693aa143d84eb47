//! Watches what the path does to a connection: losses, and the waits that they and TCP cause.

use crate::analysis::findings::Judge;
use crate::model::{Command, Connection, Event, Side, Signal, Stamp};

#[derive(Default)]
pub struct Path {}

impl Path {
    pub fn signal(&mut self, _from: Side, _stamp: Stamp, _signal: Signal, _judge: &mut Judge) {}

    pub fn event(&mut self, _from: Side, _stamp: Stamp, _event: &Event<'_>) {}

    pub fn command(&mut self, _from: Side, _stamp: Stamp, _command: &Command<'_>) {}

    pub fn message(&mut self, _from: Side, _stamp: Stamp, _judge: &mut Judge) {}

    /// Reports what still holds at `now`, when the connection ends or is reviewed.
    pub fn report(&self, _now: Stamp, _connection: &Connection, _judge: &mut Judge) {}
}
