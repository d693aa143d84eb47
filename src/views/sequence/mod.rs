//! The sequence diagram of a finding: the packets that it cites, and the commands around them.
//!
//! Evidence names a packet, but not who sent it or what it carried. The [`CommandLog`] has those.
//! A packet of which it knows nothing, such as a bare TCP acknowledgement, gets no direction.

mod log;

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

pub use self::log::{CommandLog, Sent};
use crate::model::{Code, Finding, Stamp};

/// This many runs of commands are shown before the first cited packet.
const LEAD_UP: usize = 3;
/// They are looked for in this many packets.
const LEAD_UP_PACKETS: u64 = 1000;
/// This many kinds of command are named for one packet, and between two.
const KINDS: usize = 5;

pub struct Sequence {
    /// The connection and the channel whose commands are shown around the cited packets.
    pub connection: Option<u64>,
    channel: Option<u16>,
    /// The latest commands before the first cited packet, in order.
    pub lead_up: Vec<Sent>,
    /// They are in order.
    pub cited: Vec<CitedPacket>,
}

pub struct CitedPacket {
    pub stamp: Stamp,
    /// What the findings say about it.
    pub evidence: Vec<(Code, String)>,
    pub carried: CommandCounts,
    /// What was sent since the previous cited packet.
    pub before: CommandCounts,
}

#[derive(Default)]
pub struct CommandCounts {
    /// The first few kinds, in the order in which each first came.
    pub kinds: Vec<Sent>,
    /// How many commands were of further kinds.
    pub others: u64,
}

impl CommandCounts {
    fn add(&mut self, sent: &Sent) {
        if let Some(kind) = self.kinds.iter_mut().find(|kind| kind.is_like(sent)) {
            kind.count += sent.count;
        } else if self.kinds.len() < KINDS {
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
                    before: CommandCounts::default(),
                });
                packet.evidence.push((finding.code, evidence.what.clone()));
            }
        }

        let channel = findings.first().and_then(|finding| finding.channel);
        Sequence {
            connection,
            channel: channel.filter(|_| findings.iter().all(|it| it.channel == channel)),
            lead_up: Vec::new(),
            cited: cited.into_values().collect(),
        }
    }

    fn needs_any_of(&self, packets: &RangeInclusive<u64>) -> bool {
        let ends = self.cited.first().zip(self.cited.last());
        ends.is_some_and(|(first, last)| {
            first.stamp.packet.saturating_sub(LEAD_UP_PACKETS) <= *packets.end()
                && *packets.start() <= last.stamp.packet
        })
    }

    fn is_about(&self, sent: &Sent) -> bool {
        // What is sent on channel 0, or on none, concerns every channel.
        let is_on_channel =
            self.channel.is_none() || sent.channel == self.channel || sent.channel <= Some(0);
        self.connection == Some(sent.connection) && is_on_channel
    }

    fn add(&mut self, sent: &Sent) {
        let is_about = self.is_about(sent);
        let index = (self.cited).partition_point(|cited| cited.stamp.packet < sent.packet);
        let Some(next) = self.cited.get_mut(index) else {
            return;
        };
        if next.stamp.packet == sent.packet {
            next.carried.add(sent);
        } else if is_about && index > 0 {
            next.before.add(sent);
        } else if is_about && next.stamp.packet - sent.packet <= LEAD_UP_PACKETS {
            match self.lead_up.last_mut() {
                Some(last) if last.is_like(sent) => last.count += sent.count,
                _ => self.lead_up.push(sent.clone()),
            }
            if self.lead_up.len() > LEAD_UP {
                self.lead_up.remove(0);
            }
        }
    }

    /// Removes the counts that would be too low, because the log has dropped this packet.
    fn forget_until(&mut self, packet: u64) {
        let mut lacks_previous = false;
        for cited in &mut self.cited {
            if lacks_previous {
                cited.before = CommandCounts::default();
            }
            lacks_previous = cited.stamp.packet <= packet;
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
