//! The totals of a whole run, which are its last record.

use std::collections::BTreeMap;

use super::{Protocol, RangeSummary, Span, Stamp, Totals, Unjudged};

/// The totals of the whole run.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub capture: CaptureCounts,
    pub connections: u64,
    /// Connections that ended with a goodbye and no error.
    pub closed_cleanly: u64,
    pub still_open: u64,
    /// Some connection lacks its start or other bytes, so not every settlement found its message.
    pub partly_seen: bool,
    pub protocols: Vec<&'static Protocol>,
    pub totals: Totals,
    /// `errors`, `warnings` and `infos` count the findings of each severity.
    pub errors: u64,
    pub warnings: u64,
    pub infos: u64,
    /// Whether a limit was reached, such as that on messages waiting for their match, so that
    /// journeys, latencies or statistics cover only a part of the traffic.
    pub approximate: bool,
    /// How many connections were already open when the capture began.
    pub mid_stream: u64,
    /// What the capture could not show, so that the lack of a finding about it proves nothing.
    pub unjudged: Vec<Unjudged>,
    /// It is set if the views show only a time range.
    pub range: Option<RangeSummary>,
}

/// What the input held, broker traffic or not.
#[derive(Clone, Debug, Default)]
pub struct CaptureCounts {
    pub packets: u64,
    /// The earliest and latest packets.
    pub period: Option<(Stamp, Stamp)>,
    /// Packets that a live capture had no room for.
    pub dropped: Option<u64>,
    /// Packets or connections that are not a broker's, by what they are.
    pub other: BTreeMap<Other, u64>,
}

impl CaptureCounts {
    /// Counts a packet, and widens the period to include it.
    pub fn count(&mut self, packet: Stamp) {
        self.packets += 1;
        let (first, last) = self.period.get_or_insert((packet, packet));
        if packet.time >= last.time {
            *last = packet;
        } else if packet.time < first.time {
            *first = packet;
        }
    }

    pub fn lasted(&self) -> Span {
        self.period
            .map_or(Span::ZERO, |(first, last)| last.since(first))
    }
}

/// Traffic that is not a broker's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Other {
    /// Packets with a link type that we cannot read.
    LinkType(u32),
    /// Packets of this protocol, which is not TCP.
    Packets(&'static str),
    /// Connections in a protocol that we can name but not decode.
    Connections(&'static str),
    /// Connections to this port that carried no data, or none that we know.
    Port(u16),
    /// Attempts to connect to this port that were refused.
    Refused(u16),
}
