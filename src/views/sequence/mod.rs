//! The sequence diagram of a finding: the packets that it cites, and the commands around them.
//!
//! Evidence names a packet, but not who sent it or what it carried. The [`CommandLog`] has those.
//! Here a heartbeat, or a TCP event such as a reset, counts as a command.

mod log;
mod sent;

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

pub use self::log::CommandLog;
pub use self::sent::{Content, Sent};
use crate::model::{Code, Finding, Stamp};

/// This many runs of commands are shown before the first cited packet.
const LEAD_UP_RUNS: usize = 3;
/// Those commands are looked for in this many packets.
const LEAD_UP_PACKETS: u64 = 1000;
/// At most this many kinds of command are named in one cited packet, or between two of them.
const MAX_KINDS: usize = 6;

/// The arrows of one diagram.
pub struct Sequence {
    /// The connection and the channel whose commands are shown around the cited packets.
    pub connection: Option<u64>,
    channel: Option<u16>,
    /// The latest commands before the first cited packet, in order.
    pub lead_up: Vec<Sent>,
    /// The packets that the findings cite, in order.
    pub cited: Vec<CitedPacket>,
    /// What was sent after the last cited packet, if the trouble outlasts that.
    pub afterwards: Option<CommandCounts>,
    /// The log no longer reaches back to the first cited packet.
    pub is_partly_forgotten: bool,
}

/// A packet that a finding gives as evidence.
pub struct CitedPacket {
    pub stamp: Stamp,
    /// What the findings say about it.
    pub evidence: Vec<(Code, String)>,
    /// The commands in the packet.
    pub carried: CommandCounts,
    /// The packet as a TCP segment, which is shown if it carried no command.
    segment: Option<Sent>,
    /// What was sent since the previous cited packet.
    pub before: CommandCounts,
}

impl CitedPacket {
    /// Returns the packet's TCP segment, if the packet carried no command.
    pub fn bare_segment(&self) -> Option<&Sent> {
        self.segment
            .as_ref()
            .filter(|_| self.carried.kinds.is_empty())
    }

    /// Returns the SYN that this packet refuses, if it refuses one.
    pub fn refused_syn(&self) -> Option<Sent> {
        match self.bare_segment()?.content {
            Content::Refusal { syn } => Some(Sent::syn(syn)),
            _ => None,
        }
    }
}

/// Some commands, counted by their kinds.
#[derive(Default)]
pub struct CommandCounts {
    /// The first few kinds, in the order in which each first came.
    pub kinds: Vec<Sent>,
    /// How many commands were of further kinds.
    pub others: u64,
}

impl CommandCounts {
    fn add(&mut self, sent: &Sent) {
        if let Some(kind) = self.kinds.iter_mut().find(|kind| kind.is_same_kind(sent)) {
            kind.count += sent.count;
        } else if self.kinds.len() < MAX_KINDS {
            self.kinds.push(sent.clone());
        } else {
            self.others += sent.count;
        }
    }
}

impl Sequence {
    /// Makes the sequence for some findings of one connection. It has no commands until
    /// [`CommandLog::fill_in`] adds them.
    pub fn new(connection: Option<u64>, findings: &[&Finding]) -> Sequence {
        let mut cited = BTreeMap::new();
        for finding in findings {
            for evidence in &finding.evidence {
                let packet = cited.entry(evidence.stamp).or_insert_with(|| CitedPacket {
                    stamp: evidence.stamp,
                    evidence: Vec::new(),
                    carried: CommandCounts::default(),
                    segment: None,
                    before: CommandCounts::default(),
                });
                packet.evidence.push((finding.code, evidence.what.clone()));
            }
        }

        let channel = findings.first().and_then(|finding| finding.channel);
        let last_cited = cited.keys().last().map(|stamp| stamp.captured());
        let outlasts_evidence = |it: &&Finding| it.over_by.is_none() || it.over_by > last_cited;
        let goes_on = findings.first().is_some_and(outlasts_evidence);
        Sequence {
            connection,
            channel: channel.filter(|_| findings.iter().all(|it| it.channel == channel)),
            lead_up: Vec::new(),
            cited: cited.into_values().collect(),
            afterwards: (goes_on && connection.is_some()).then(CommandCounts::default),
            is_partly_forgotten: false,
        }
    }

    /// Returns whether the diagram could show a command from one of these packets.
    fn needs_any_of(&self, packets: &RangeInclusive<u64>) -> bool {
        let ends = self.cited.first().zip(self.cited.last());
        ends.is_some_and(|(first, last)| {
            first.stamp.packet.saturating_sub(LEAD_UP_PACKETS) <= *packets.end()
                && (*packets.start() <= last.stamp.packet || self.afterwards.is_some())
        })
    }

    /// Returns whether something was sent on the diagram's connection and channel.
    fn is_about(&self, sent: &Sent) -> bool {
        // What is sent on channel 0, or on none, concerns every channel.
        let is_on_channel = self.channel.is_none()
            || sent.channel == self.channel
            || matches!(sent.channel, None | Some(0));
        self.connection.is_some() && self.connection == sent.connection && is_on_channel
    }

    fn add(&mut self, sent: &Sent) {
        let is_about = self.is_about(sent) && !sent.is_segment();
        let index = self
            .cited
            .partition_point(|cited| cited.stamp.packet < sent.packet);
        let Some(next) = self.cited.get_mut(index) else {
            if is_about && let Some(afterwards) = &mut self.afterwards {
                afterwards.add(sent);
            }
            return;
        };
        if next.stamp.packet == sent.packet {
            if sent.is_segment() {
                next.segment.get_or_insert_with(|| sent.clone());
            } else {
                next.carried.add(sent);
            }
        } else if is_about && index > 0 {
            next.before.add(sent);
        } else if is_about && next.stamp.packet - sent.packet <= LEAD_UP_PACKETS {
            match self.lead_up.last_mut() {
                Some(last) if last.is_same_kind(sent) => last.count += sent.count,
                _ => self.lead_up.push(sent.clone()),
            }
            if self.lead_up.len() > LEAD_UP_RUNS {
                self.lead_up.remove(0);
            }
        }
    }

    /// Removes the counts that would be too low, because the log has dropped all up to this packet.
    fn forget_until(&mut self, packet: u64) {
        let mut lacks_previous = false;
        for cited in &mut self.cited {
            if lacks_previous {
                cited.before = CommandCounts::default();
            }
            lacks_previous = cited.stamp.packet <= packet;
            self.is_partly_forgotten |= lacks_previous;
        }
        if lacks_previous {
            self.afterwards = None;
        }
    }
}

impl CommandLog {
    /// Gives the sequences their commands, in one pass over the log.
    pub fn fill_in(&self, sequences: &mut [&mut Sequence]) -> io::Result<()> {
        for block in self.blocks() {
            let mut concerned: Vec<_> = sequences
                .iter_mut()
                .filter(|sequence| sequence.needs_any_of(&block.packets))
                .collect();
            if concerned.is_empty() {
                continue;
            }
            let entries = block.read()?;
            for sequence in &mut concerned {
                entries.iter().for_each(|sent| sequence.add(sent));
            }
        }
        if let Some(packet) = self.forgotten_until {
            for sequence in sequences {
                sequence.forget_until(packet);
            }
        }
        Ok(())
    }
}
