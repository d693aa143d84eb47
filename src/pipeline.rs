//! Wires the stages together: packets go in, and records come out. It does no I/O and reads no clock.

use crate::analysis::{self, Analysis};
use crate::budget::Budget;
use crate::capture::{Batch, Packet};
use crate::limits;
use crate::model::*;
use crate::net::{Dissected, Flows};
use crate::protocol::{Context, Sessions};

#[derive(Clone, Default)]
pub struct Settings {
    /// The broker's ports, where the defaults do not do.
    pub ports: Vec<u16>,
    pub secrets: Secrets,
    /// Whether the sink looks at frames.
    pub frames: bool,
    pub analysis: analysis::Settings,
}

pub struct Pipeline<'a> {
    flows: Flows<Sessions<Analysis<'a>>>,
    census: Census,
    latest: Stamp,
    /// The time of the last tick that had one. A capture that has gone quiet lasts until then.
    clock: Option<Time>,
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
        let Settings { ports, secrets, frames, analysis } = settings;
        let bytes = Budget::default();
        let context =
            Context { bytes: bytes.clone(), channels: Budget::new(&limits::CHANNELS), secrets, frames };
        let flows = Flows::new(Sessions::new(Analysis::new(analysis, sink), context, ports), bytes);
        Pipeline { flows, census: Census::default(), latest: Stamp::default(), clock: None, blindness: None }
    }

    /// `dissected` is what one `Dissector`, given every batch, makes of this one.
    pub fn batch(&mut self, batch: &Batch, dissected: &[Dissected]) {
        self.flows.listener.decryptor.log.may_grow |= batch.keys_may_follow;
        for lines in &batch.key_logs {
            if let Err(limit) = self.flows.listener.decryptor.log.add(lines) {
                self.analysis().fault(None, Fault::Limit(limit));
            }
        }
        let (mut first, mut last) = self.census.period.unwrap_or((Time(i64::MAX), Time(i64::MIN)));
        for (packet, dissected) in batch.packets().zip(dissected) {
            (first, last) = (first.min(packet.stamp.time), last.max(packet.stamp.time));
            self.packet(&packet, dissected);
        }
        self.census.packets += dissected.len() as u64;
        self.census.period = (first <= last).then_some((first, last));
    }

    #[inline]
    fn packet(&mut self, packet: &Packet<'_>, dissected: &Dissected) {
        self.latest = packet.stamp;
        self.excuse_silences(packet.stamp);
        match (dissected.segment(packet), dissected) {
            (Some(segment), _) => self.flows.receive(&segment),
            (_, Dissected::Other(other)) => *self.census.other.entry(*other).or_default() += 1,
            (_, Dissected::Fragment(Some(limit))) => {
                self.analysis().fault(Some(packet.stamp), Fault::Limit(limit))
            }
            _ => {}
        }
    }

    /// Time has passed in a live capture or a pipe. `now` is known where its packets are current.
    pub fn tick(&mut self, now: Option<Time>) {
        self.flows.tick(now);
        self.flows.listener.tick();
        if let Some(time) = now {
            let now = Stamp { time, ..self.latest };
            self.excuse_silences(now);
            self.clock = Some(time);
            self.analysis().tick(now);
        }
    }

    /// By that time, a live capture had dropped so many packets in all.
    pub fn dropped(&mut self, total: u64, by: Time) {
        self.census.dropped = Some(total);
        if total > 0 {
            self.blindness.get_or_insert_default().until = by;
        }
    }

    /// The kernel does not say whose packets it dropped, or when, so anyone may have spoken in them.
    #[inline]
    fn excuse_silences(&mut self, now: Stamp) {
        let Some(Blindness { until, excused }) = &mut self.blindness else { return };
        let is_over = now.time > *until;
        if is_over || now.time.since(*excused) > Blindness::STEP {
            *excused = now.time;
            self.blindness.take_if(|_| is_over);
            self.flows.overlook(now);
        }
    }

    pub fn census(&self) -> &Census {
        &self.census
    }

    pub fn analysis(&mut self) -> &mut Analysis<'a> {
        &mut self.flows.listener.observer
    }

    pub fn finish(mut self) -> Summary {
        self.flows.listener.stop_waiting();
        self.flows.flush();
        if let Some((_, last)) = &mut self.census.period {
            *last = self.clock.unwrap_or(*last).max(*last);
        }
        let end = Stamp { time: self.census.period.map_or(Time(0), |(_, last)| last), ..self.latest };
        self.analysis().input_ends(end);
        self.flows.finish();
        self.census.other.append(&mut self.flows.listener.other);
        self.flows.listener.observer.finish(self.census)
    }
}
