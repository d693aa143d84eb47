//! Wires the stages together: packets go in, and records come out. It does no I/O and reads no
//! clock.

mod clock;
mod engine;
mod redactor;
mod surroundings;

pub use engine::Settings;
pub use redactor::Redactor;

use self::clock::Clock;
use self::engine::Engine;
use self::surroundings::Surroundings;
use crate::analysis::Analysis;
use crate::capture::Batch;
use crate::limits;
use crate::model::{
    CaptureCounts, Clearance, ClearanceLog, Disclosure, Fault, FlowId, Observer, Other, Sink, Span,
    Stamp, Summary, Time,
};
use crate::net::{Dissected, Flows, Header, Segment};
use crate::util::budget::Budget;

/// Reassembles packets into streams for the engine, and keeps the capture's time.
pub struct Pipeline<'a> {
    /// The TCP connections. They own the engine, which is their listener.
    flows: Flows<Engine<'a>>,
    /// Set if packets are being saved. The engine logs there which bytes are safe to save.
    clearances: Option<ClearanceLog>,
    disclosure: Disclosure,
    counts: CaptureCounts,
    /// The stamp of the latest packet, in steady time.
    latest: Stamp,
    /// Converts the capture's time to *steady* time, which leaves out the jumps of its clock.
    clock: Clock,
    /// The steady time of a running capture's latest tick.
    last_tick: Option<Time>,
    /// Set until the packets have passed the last time at which a live capture dropped some.
    drop_period: Option<DropPeriod>,
}

/// A stretch of the capture in which packets were dropped.
#[derive(Default)]
struct DropPeriod {
    /// The drops occurred no later than this.
    until: Time,
    /// When the connections were last told about the drops.
    last_reported: Time,
}

impl DropPeriod {
    /// This is shorter than any gap between heartbeats that would make a finding.
    const REPORT_INTERVAL: Span = Span::millis(500);
}

impl<'a> Pipeline<'a> {
    pub fn new(settings: Settings, sink: &'a mut dyn Sink) -> Self {
        let clearances = settings.clearances.clone();
        let disclosure = settings.disclosure;
        // Findings are announced early only in a running capture.
        let most_flows = if settings.analysis.announce {
            &limits::FLOWS_OF_A_RUNNING_CAPTURE
        } else {
            &limits::FLOWS
        };
        let buffers = Budget::default();
        let engine = Engine::start(settings, buffers.clone(), sink);
        Pipeline {
            flows: Flows::new(engine, most_flows, buffers),
            clearances,
            disclosure,
            counts: CaptureCounts::default(),
            latest: Stamp::default(),
            clock: Clock::default(),
            last_tick: None,
            drop_period: None,
        }
    }

    /// Processes a batch of packets. `dissected` is its result from a `Dissector` that has been
    /// given every batch. `upcoming` is the same for the next batch, or empty if that has not been
    /// read yet. Only its times are used, to recognise a jump of the clock.
    pub fn batch(&mut self, batch: &Batch, dissected: &[Dissected], upcoming: &[Dissected]) {
        if batch.keys_may_follow {
            self.engine().expect_more_keys();
        }
        for lines in &batch.key_logs {
            self.engine().add_keys(lines);
        }

        for (index, packet) in dissected.iter().enumerate() {
            let mut surroundings = Surroundings {
                packets: &dissected[index..],
                upcoming,
                flows: &mut self.flows,
            };
            let (stamp, jump) = self.clock.read(packet.stamp(), &mut surroundings);
            if let Some(jump) = jump {
                self.analysis().clock_jumps(stamp, jump);
            }
            self.latest = stamp;
            self.counts.count(stamp);
            if self.drop_period.is_some() {
                self.report_drops(stamp);
            }
            self.receive(packet, stamp, batch);
        }
    }

    /// Gives a TCP segment to its connection, and counts any other packet. `stamp` is in steady
    /// time.
    fn receive(&mut self, packet: &Dissected, stamp: Stamp, batch: &Batch) {
        let (header, payload) = match packet {
            Dissected::Segment(header, range) => (
                header,
                &batch.bytes()[range.start as usize..range.end as usize],
            ),
            Dissected::Joined(header, payload) => (header, &payload[..]),
            Dissected::Rejected(_, rejected) => {
                *self.counts.other.entry(Other::Packets("ICMP")).or_default() += 1;
                return self.flows.reject(rejected, stamp);
            }
            Dissected::Other(_, other) => {
                *self.counts.other.entry(*other).or_default() += 1;
                return;
            }
            Dissected::Fragment(_, limit) => {
                if let Some(limit) = limit {
                    self.analysis().fault(Some(stamp), Fault::Limit(limit));
                }
                return;
            }
        };
        let mut segment = Segment {
            header: *header,
            payload,
        };
        segment.header.stamp = stamp;
        self.flows.receive(&segment);
    }

    /// Lets time pass in a live capture or a pipe. `now` is known if the capture is running.
    pub fn tick(&mut self, now: Option<Time>) {
        let now = now.map(|now| self.clock.steady(now));
        self.flows.tick(now);
        self.engine().tick();
        if let Some(time) = now {
            let now = Stamp {
                time,
                ..self.latest
            };
            self.report_drops(now);
            self.last_tick = Some(time);
            self.analysis().tick(now);
        }
    }

    /// Records that a live capture had dropped `total` packets by the time `by`.
    pub fn dropped(&mut self, total: u64, by: Time) {
        self.counts.dropped = Some(total);
        if total > 0 {
            self.drop_period.get_or_insert_default().until = self.clock.steady(by);
        }
    }

    /// During a period of drops, tells every connection at intervals that it may have sent unseen
    /// bytes, so that its silence is not held against it. The kernel does not say whose packets it
    /// dropped, or when.
    fn report_drops(&mut self, now: Stamp) {
        let Some(period) = &mut self.drop_period else {
            return;
        };
        if now.time > period.until {
            // One last report covers the end of the period.
            self.drop_period = None;
            self.flows.note_drops(now);
        } else if now.time.since(period.last_reported) > DropPeriod::REPORT_INTERVAL {
            period.last_reported = now.time;
            self.flows.note_drops(now);
        }
    }

    pub fn counts(&self) -> &CaptureCounts {
        &self.counts
    }

    pub fn analysis(&mut self) -> &mut Analysis<'a> {
        self.engine().analysis()
    }

    fn engine(&mut self) -> &mut Engine<'a> {
        &mut self.flows.listener
    }

    pub fn disclosure(&self) -> Disclosure {
        self.disclosure
    }

    /// Returns what has been cleared for saving since the last call.
    pub fn take_clearances(&self) -> Vec<Clearance> {
        self.clearances
            .as_ref()
            .map(ClearanceLog::take)
            .unwrap_or_default()
    }

    /// Returns the connection that now runs between the endpoints of this header.
    pub fn flow_of(&self, header: &Header) -> Option<FlowId> {
        self.flows.flow_of(header)
    }

    /// Ends the connections, and writes the last findings and the summary.
    pub fn finish(mut self) -> Summary {
        self.end_connections();
        self.conclude()
    }

    /// Ends every connection that is still open, because the input has ended.
    pub fn end_connections(&mut self) {
        self.engine().stop_waiting();
        self.flows.flush();

        // A capture that had gone quiet lasts until its last tick.
        let mut end = Stamp {
            time: Time(0),
            ..self.latest
        };
        if let Some((_, last)) = &mut self.counts.period {
            if let Some(tick) = self.last_tick {
                last.time = last.time.max(tick);
            }
            end.time = last.time;
        }
        self.analysis().input_ends(end);
        self.flows.finish();
    }

    /// Writes the last findings and the summary. Call it after
    /// [`end_connections`](Self::end_connections).
    pub fn conclude(self) -> Summary {
        self.flows.listener.conclude(self.counts)
    }
}
