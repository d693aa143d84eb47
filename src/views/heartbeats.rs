//! Each side's heartbeats and silences, against the connection's timeout.

use std::io;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{ChannelLabel, Extent, Roster};
use crate::model::{
    Connection, HeartbeatGap, HeartbeatRule, HeartbeatVerdict, Mark, Origin, Peer, Record, Side,
    Sides, SilenceEnd, Sink, Source, Span, Stamp, Urgency,
};
use crate::schema::heartbeat_source;

/// The report never has room for more rows than this.
const BRIEF_ROWS: usize = 4;

/// The heartbeats view.
pub struct Heartbeats {
    extent: Extent,
    pub roster: Roster<Rank, HeartbeatRow>,
    /// Some connection's timeout is [`Timeout::Unknown`].
    pub has_unknown_timeouts: bool,
    pub has_inferred_timeouts: bool,
    /// The gaps of the connections that are still open, by their numbers.
    gaps: HashMap<u64, Vec<GapRow>>,
}

/// How much a connection deserves a row in the report. Each field outweighs those after it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    has_timed_out: bool,
    has_gaps: bool,
    lasted: Span,
}

/// The heartbeats of one connection.
#[derive(Clone, Serialize, Deserialize)]
pub struct HeartbeatRow {
    pub connection: ChannelLabel,
    pub timeout: Timeout,
    /// A side that was not captured is `None`.
    pub sides: Sides<Option<SideRow>>,
    pub verdict: HeartbeatVerdict,
    /// In the report, it is `None` unless the connection has gaps.
    pub chart: Option<Chart>,
    /// The silences that went well beyond the timeout. In the report, it is empty.
    pub gaps: Vec<GapRow>,
}

/// What is known of a connection's heartbeat timeout.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Timeout {
    /// The peers may have agreed on one where the capture does not show it.
    Unknown,
    NeverAgreed,
    /// Zero means that heartbeats are off.
    Known(Span, Source),
}

/// The heartbeats of one side.
#[derive(Clone, Serialize, Deserialize)]
pub struct SideRow {
    /// It is `None` if the connection is encrypted, so that they could not be counted.
    pub heartbeats: Option<u64>,
    /// The shortest and longest time between two of them.
    pub interval: Option<(Span, Span)>,
    pub longest_silence: Span,
    /// Some silence went well beyond the timeout.
    pub has_gaps: bool,
}

/// What each side did when, in cells of equal time from the connection's start to its last event.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chart {
    pub started: Stamp,
    pub cell_width: Span,
    pub cells: Sides<Vec<Option<Mark>>>,
}

/// One silence that went well beyond the timeout.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct GapRow {
    /// The side that was silent.
    pub side: Side,
    /// The packet that ended the silence or the capture.
    pub until: Stamp,
    pub gap: HeartbeatGap,
    pub is_timeout_inferred: bool,
}

impl Heartbeats {
    /// Makes a complete view of only the `count` connections that matter most.
    pub fn of_best(count: usize) -> Self {
        Heartbeats {
            roster: Roster::new(Extent::Brief, count),
            ..Heartbeats::new(Extent::Complete)
        }
    }

    pub fn new(extent: Extent) -> Self {
        Heartbeats {
            extent,
            roster: Roster::new(extent, BRIEF_ROWS),
            has_unknown_timeouts: false,
            has_inferred_timeouts: false,
            gaps: HashMap::default(),
        }
    }

    fn add(&mut self, connection: &Connection) {
        let timeout = Timeout::of(connection);
        self.has_unknown_timeouts |= timeout == Timeout::Unknown;
        self.has_inferred_timeouts |= timeout.is_inferred();
        let has_gaps = connection
            .peers
            .0
            .iter()
            .any(|peer| peer.heartbeat_gaps > 0);
        let rank = Rank {
            has_timed_out: matches!(connection.heartbeat_verdict, HeartbeatVerdict::TimedOut(_)),
            has_gaps,
            lasted: connection.lasted(),
        };
        let has_chart = has_gaps || self.extent > Extent::Brief;
        let gaps = self.gaps.remove(&connection.number).unwrap_or_default();
        self.roster.offer(connection.number, rank, || HeartbeatRow {
            connection: ChannelLabel::new(connection, None),
            timeout,
            sides: Sides::from_fn(|side| SideRow::of(connection, &connection.peers[side])),
            verdict: connection.heartbeat_verdict,
            chart: has_chart.then(|| Chart::of(connection)),
            gaps,
        });
    }
}

impl Sink for Heartbeats {
    fn record(&mut self, record: &Record<'_>) {
        match record {
            // An ongoing gap is written again when it ends.
            Record::HeartbeatGap(origin, gap)
                if gap.ended_by != SilenceEnd::Ongoing && self.extent > Extent::Brief =>
            {
                let gaps = self.gaps.entry(origin.connection.number).or_default();
                gaps.push(GapRow::of(origin, gap));
            }
            Record::Connection(connection) => self.add(connection),
            _ => {}
        }
    }

    fn flush(&mut self, _: Urgency) -> io::Result<()> {
        self.roster.check()
    }
}

impl Timeout {
    pub fn of(connection: &Connection) -> Timeout {
        let is_one_sided = connection.peers.0.iter().any(|peer| !peer.captured);
        let may_be_unseen = match connection.opening.protocol.heartbeats {
            HeartbeatRule::Negotiated(_) => connection.opening.mid_stream || is_one_sided,
            HeartbeatRule::Never => false,
            HeartbeatRule::Unreadable => true,
        };
        match connection.heartbeat().zip(heartbeat_source(connection)) {
            None if may_be_unseen => Timeout::Unknown,
            None => Timeout::NeverAgreed,
            Some((timeout, source)) => Timeout::Known(timeout, source),
        }
    }

    pub fn is_inferred(self) -> bool {
        matches!(self, Timeout::Known(_, Source::Inferred))
    }
}

impl SideRow {
    fn of(connection: &Connection, peer: &Peer) -> Option<SideRow> {
        let is_readable = connection.opening.protocol.is_decoded();
        peer.captured.then_some(SideRow {
            heartbeats: is_readable.then_some(peer.heartbeats),
            interval: peer.heartbeat_interval,
            longest_silence: peer.longest_silence,
            has_gaps: peer.heartbeat_gaps > 0,
        })
    }
}

impl Chart {
    fn of(connection: &Connection) -> Chart {
        let strip = &connection.strip;
        let last_marked = strip
            .cells
            .0
            .iter()
            .filter_map(|cells| cells.iter().rposition(Option::is_some))
            .max();
        Chart {
            started: connection.opening.started,
            cell_width: strip.cell_width(),
            cells: Sides::from_fn(|side| strip.cells[side][..=last_marked.unwrap_or(0)].to_vec()),
        }
    }

    /// Returns the number of cells on each side.
    pub fn length(&self) -> usize {
        self.cells[Side::Client].len()
    }

    /// Squeezes a side's cells into this many columns. Each column shows its most notable mark.
    pub fn columns(&self, side: Side, count: usize) -> impl Iterator<Item = Option<Mark>> {
        let cells = &self.cells[side];
        let start_of = move |column: usize| column * cells.len() / count;
        (0..count).map(move |column| {
            cells[start_of(column)..start_of(column + 1)]
                .iter()
                .copied()
                .max()
                .flatten()
        })
    }
}

impl GapRow {
    pub fn of(origin: &Origin<'_>, gap: &HeartbeatGap) -> GapRow {
        GapRow {
            side: origin.from,
            until: origin.stamp,
            gap: *gap,
            is_timeout_inferred: origin.connection.peers[origin.from].timeout.source()
                == Some(Source::Inferred),
        }
    }
}
