//! Wires the stages together: packets go in, and records come out. It does no I/O and reads no clock.

use crate::analysis::{self, Analysis};
use crate::budget::Budget;
use crate::capture::{Batch, Packet};
use crate::limits;
use crate::model::*;
use crate::net::{Dissector, Flows};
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
    dissector: Dissector,
    flows: Flows<Sessions<Analysis<'a>>>,
    census: Census,
    latest: Stamp,
    /// The time of the last tick that had one. A capture that has gone quiet lasts until then.
    clock: Option<Time>,
    /// Packets have been dropped since then.
    overlooked: bool,
}

impl<'a> Pipeline<'a> {
    pub fn new(settings: Settings, sink: &'a mut dyn Sink) -> Self {
        let Settings { ports, secrets, frames, analysis } = settings;
        let bytes = Budget::default();
        let context =
            Context { bytes: bytes.clone(), channels: Budget::new(&limits::CHANNELS), secrets, frames };
        let flows = Flows::new(Sessions::new(Analysis::new(analysis, sink), context, ports), bytes);
        Pipeline {
            dissector: Dissector::default(),
            flows,
            census: Census::default(),
            latest: Stamp::default(),
            clock: None,
            overlooked: false,
        }
    }

    pub fn batch(&mut self, batch: &Batch) {
        for lines in &batch.key_logs {
            if let Err(limit) = self.flows.listener.decryptor.log.add(lines) {
                self.analysis().fault(None, Fault::Limit(limit));
            }
        }
        for packet in batch.packets() {
            self.packet(&packet);
        }
    }

    #[inline]
    fn packet(&mut self, packet: &Packet<'_>) {
        let time = packet.stamp.time;
        self.latest = packet.stamp;
        self.census.packets += 1;
        self.census.period =
            Some(self.census.period.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        if let Err(other) = self.dissector.dissect(packet, &mut |segment| self.flows.receive(segment)) {
            *self.census.other.entry(other).or_default() += 1;
        }
        if let Some(limit) = self.dissector.take_limit() {
            self.analysis().fault(Some(packet.stamp), Fault::Limit(limit));
        }
    }

    /// Time has passed in a live capture or a pipe. `now` is known where its packets are current.
    pub fn tick(&mut self, now: Option<Time>) {
        self.flows.tick(now);
        if let Some(time) = now {
            let now = Stamp { time, ..self.latest };
            if std::mem::take(&mut self.overlooked) {
                self.flows.overlook(now);
            }
            self.clock = Some(time);
            self.analysis().tick(now);
        }
    }

    /// A live capture has had no room for so many packets in all.
    pub fn dropped(&mut self, total: u64) {
        self.overlooked |= total > 0;
        self.census.dropped = Some(total);
    }

    pub fn census(&self) -> &Census {
        &self.census
    }

    pub fn analysis(&mut self) -> &mut Analysis<'a> {
        &mut self.flows.listener.observer
    }

    pub fn finish(mut self) -> Summary {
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
