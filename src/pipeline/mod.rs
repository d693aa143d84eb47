//! Wires the stages together: packets go in, and records come out. It does no I/O and reads no clock.

mod clock;
mod engine;
mod surroundings;

pub use engine::Settings;

use self::clock::Clock;
use self::engine::Engine;
use self::surroundings::Surroundings;
use crate::analysis::Analysis;
use crate::capture::Batch;

use crate::model::*;
use crate::net::{Dissected, Flows, Header, Segment};

use crate::util::budget::Budget;

/// Reassembles packets into streams for the engine, and keeps the capture's time.
pub struct Pipeline<'a> {
    flows: Flows<Engine<'a>>,
    clearances: Option<ClearanceLog>,
    disclosure: Disclosure,
    counts: CaptureCounts,
    latest: Stamp,
    clock: Clock,
    /// The time of the last tick that had one. A capture that has gone quiet lasts until then.
    last_tick: Option<Time>,
    blindness: Option<Blindness>,
}

/// A stretch of the capture in which packets were dropped.
#[derive(Default)]
struct Blindness {
    until: Time,
    /// Silences have been excused up to here.
    excused: Time,
}

impl Blindness {
    /// Less than any heartbeat gap.
    const STEP: Span = Span::millis(500);
}

impl<'a> Pipeline<'a> {
    pub fn new(settings: Settings, sink: &'a mut dyn Sink) -> Self {
        let clearances = settings.clearances.clone();
        let disclosure = settings.disclosure;
        let buffers = Budget::default();
        let engine = Engine::start(settings, buffers.clone(), sink);
        Pipeline {
            flows: Flows::new(engine, buffers),
            clearances,
            disclosure,
            counts: CaptureCounts::default(),
            latest: Stamp::default(),
            clock: Clock::default(),
            last_tick: None,
            blindness: None,
        }
    }

    /// `dissected` is what one `Dissector`, given every batch, makes of this one.
    /// `upcoming` is the same for the next batch, if that is at hand. Only its times are looked at.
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
            if self.blindness.is_some() {
                self.excuse_silences(stamp);
            }
            self.receive(packet, stamp, batch);
        }
    }

    fn receive(&mut self, packet: &Dissected, stamp: Stamp, batch: &Batch) {
        let (header, payload) = match packet {
            Dissected::Segment(header, range) => (
                header,
                &batch.bytes()[range.start as usize..range.end as usize],
            ),
            Dissected::Joined(header, payload) => (header, &payload[..]),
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
        let header = Header { stamp, ..*header };
        self.flows.receive(&Segment { header, payload });
    }

    /// Time has passed in a live capture or a pipe. `now` is known where its packets are current.
    pub fn tick(&mut self, now: Option<Time>) {
        let now = now.map(|now| self.clock.steady(now));
        self.flows.tick(now);
        self.engine().tick();
        if let Some(time) = now {
            let now = Stamp {
                time,
                ..self.latest
            };
            self.excuse_silences(now);
            self.last_tick = Some(time);
            self.analysis().tick(now);
        }
    }

    /// By that time, a live capture had dropped so many packets in all.
    pub fn dropped(&mut self, total: u64, by: Time) {
        self.counts.dropped = Some(total);
        if total > 0 {
            self.blindness.get_or_insert_default().until = self.clock.steady(by);
        }
    }

    /// The kernel does not say whose packets it dropped, or when, so anyone may have spoken in them.
    fn excuse_silences(&mut self, now: Stamp) {
        let Some(Blindness { until, excused }) = &mut self.blindness else {
            return;
        };
        let is_over = now.time > *until;
        if is_over || now.time.since(*excused) > Blindness::STEP {
            *excused = now.time;
            self.blindness.take_if(|_| is_over);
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

    /// What has been cleared for saving since the last call.
    pub fn take_clearances(&self) -> Vec<Clearance> {
        self.clearances
            .as_ref()
            .map(ClearanceLog::take)
            .unwrap_or_default()
    }

    pub fn flow_of(&self, header: &Header) -> Option<FlowId> {
        self.flows.flow_of(header)
    }

    pub fn finish(mut self) -> Summary {
        self.end_connections();
        self.conclude()
    }

    /// The input has ended, and so does every connection that is still open.
    pub fn end_connections(&mut self) {
        self.engine().stop_waiting();
        self.flows.flush();
        if let Some((_, last)) = &mut self.counts.period {
            last.time = self.last_tick.unwrap_or(last.time).max(last.time);
        }
        let end = Stamp {
            time: self.counts.period.map_or(Time(0), |(_, last)| last.time),
            ..self.latest
        };
        self.analysis().input_ends(end);
        self.flows.finish();
    }

    /// Writes the last findings and the summary. It follows [`end_connections`](Self::end_connections).
    pub fn conclude(self) -> Summary {
        self.flows.listener.conclude(self.counts)
    }
}
