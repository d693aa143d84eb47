//! Answers the clock's questions about a packet from the packets and connections around it.

use super::clock::Witness;
use super::engine::Engine;
use crate::limits;
use crate::model::{Span, Time};
use crate::net::{Continuity, Dissected, Flows};

/// A packet with those after it, and the connections as they were before it.
pub struct Surroundings<'a, 's> {
    pub packets: &'a [Dissected],
    pub upcoming: &'a [Dissected],
    pub flows: &'a mut Flows<Engine<'s>>,
}

impl Witness for Surroundings<'_, '_> {
    fn following(&self) -> impl Iterator<Item = Time> {
        self.packets
            .iter()
            .chain(self.upcoming)
            .skip(1)
            .take(limits::CLOCK_LOOKAHEAD)
            .map(|packet| packet.stamp().time)
    }

    /// A connection must go on with nothing missing. Then either its sender's own clock, or the heartbeats
    /// that both sides left out without harm, show that the time has not passed.
    fn excess(&mut self, before: Time, pause: Span) -> Option<Span> {
        self.flows.stop_waiting();
        let mut headers = self
            .packets
            .iter()
            .take(limits::CLOCK_LOOKAHEAD)
            .filter_map(Dissected::header);
        match headers.find_map(|header| self.flows.continuity(header))? {
            Continuity::Broken => None,
            Continuity::Unbroken(Some(lag)) => {
                Some(lag.min(pause)).filter(|&lag| lag > pause.times(0.5))
            }
            Continuity::Unbroken(None) => self
                .flows
                .listener
                .analysis()
                .rules_out_pause(before, pause)
                .then_some(pause),
        }
    }
}
