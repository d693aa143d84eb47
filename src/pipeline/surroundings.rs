//! Finds the evidence for or against a jump of the capture's clock, in the packets and connections
//! around it.

use super::clock::Evidence;
use super::engine::Engine;
use crate::limits;
use crate::model::{Span, Time};
use crate::net::{Continuity, Dissected, Flows};

/// A packet with those after it, and the connections as they were before it.
pub struct Surroundings<'a, 's> {
    /// The packet in question, and the rest of its batch.
    pub packets: &'a [Dissected],
    /// The next batch, if it has been read already.
    pub upcoming: &'a [Dissected],
    pub flows: &'a mut Flows<Engine<'s>>,
}

impl Evidence for Surroundings<'_, '_> {
    fn following_times(&self) -> impl Iterator<Item = Time> {
        self.packets
            .iter()
            .chain(self.upcoming)
            .skip(1)
            .take(limits::CLOCK_LOOKAHEAD)
            .map(|packet| packet.stamp().time)
    }

    /// Goes by the first of the next packets that belongs to a broker's connection.
    fn jump_within(&mut self, start: Time, pause: Span) -> Option<Span> {
        // The connections must have had every packet from before the pause.
        self.flows.stop_waiting();
        let mut headers = self
            .packets
            .iter()
            .take(limits::CLOCK_LOOKAHEAD)
            .filter_map(Dissected::header);
        match headers.find_map(|header| self.flows.continuity(header))? {
            // Packets are missing, so the capture may well have been paused.
            Continuity::Broken => None,
            // The sender's own clock lags by as much of the pause as has not really passed. Its
            // rate is only an estimate, so the lag counts only if it is most of the pause.
            Continuity::Unbroken(Some(lag)) => {
                let jump = lag.min(pause);
                (jump > pause.times(0.5)).then_some(jump)
            }
            // The sender's clock is not known. But if both sides of a connection would have sent
            // many heartbeats in such a pause, it cannot have happened.
            Continuity::Unbroken(None) => {
                let analysis = self.flows.listener.analysis();
                analysis.rules_out_pause(start, pause).then_some(pause)
            }
        }
    }
}
