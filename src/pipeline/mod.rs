//! Wires the stages together: packets go in, and records come out. It does no I/O and reads no clock.

mod clock;
mod surroundings;

use std::ops::Range;

use self::clock::Clock;
use self::surroundings::Surroundings;
use crate::analysis::{self, Analysis};
use crate::capture::Batch;
use crate::limits;
use crate::model::*;
use crate::net::{Dissected, Flows, Header, Segment};
use crate::protocol::Context;
use crate::stream::Sessions;
use crate::util::budget::Budget;

#[derive(Clone, Default)]
pub struct Settings {
    /// The broker's ports, where the defaults do not do.
    pub ports: Vec<u16>,
    pub disclosure: Disclosure,
    pub detail: Detail,
    /// Set if the packets are being saved. The saver must then [take](Pipeline::take_clearances) the clearances.
    pub logs_clearances: bool,
    pub analysis: analysis::Settings,
}

impl Settings {
    pub fn saving(self) -> Settings {
        Settings {
            logs_clearances: true,
            detail: self.detail.max(Detail::Bytes),
            ..self
        }
    }
}

pub struct Pipeline<'a> {
    flows: Flows<Sessions<Analysis<'a>>>,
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
        let Settings {
            ports,
            disclosure,
            detail,
            logs_clearances,
            analysis,
        } = settings;
        let bytes = Budget::default();
        let channels = Budget::new(&limits::CHANNELS);
        let context = Context {
            credentials: &[],
            bytes: bytes.clone(),
            channels,
            disclosure,
            detail,
            log: None,
        };
        let clearances = logs_clearances.then(ClearanceLog::default);
        let sessions = Sessions::new(
            Analysis::new(analysis, sink),
            context,
            ports,
            clearances.clone(),
        );
        Pipeline {
            flows: Flows::new(sessions, bytes),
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
        self.flows.listener.decryptor.log.may_grow |= batch.keys_may_follow;
        for lines in &batch.key_logs {
            if let Err(limit) = self.flows.listener.decryptor.log.add(lines) {
                self.analysis().fault(None, Fault::Limit(limit));
            }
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
            match *packet {
                Dissected::Segment(header, Range { start, end }) => self.flows.receive(&Segment {
                    header: Header { stamp, ..header },
                    payload: &batch.bytes()[start as usize..end as usize],
                }),
                _ => self.unusual(packet, stamp),
            }
        }
    }

    fn unusual(&mut self, packet: &Dissected, stamp: Stamp) {
        match *packet {
            Dissected::Joined(header, ref payload) => self.flows.receive(&Segment {
                header: Header { stamp, ..header },
                payload,
            }),
            Dissected::Other(_, other) => *self.counts.other.entry(other).or_default() += 1,
            Dissected::Fragment(_, Some(limit)) => {
                self.analysis().fault(Some(stamp), Fault::Limit(limit))
            }
            Dissected::Fragment(_, None) | Dissected::Segment(..) => {}
        }
    }

    /// Time has passed in a live capture or a pipe. `now` is known where its packets are current.
    pub fn tick(&mut self, now: Option<Time>) {
        let now = now.map(|now| self.clock.steady(now));
        self.flows.tick(now);
        self.flows.listener.tick();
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
        &mut self.flows.listener.observer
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
        self.flows.listener.stop_waiting();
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
    pub fn conclude(mut self) -> Summary {
        self.counts.other.append(&mut self.flows.listener.other);
        self.flows.listener.observer.finish(self.counts)
    }
}
