//! Captures from an interface, and sends ticks that say up to what time the capture is complete.
//!
//! The binary supplies libpcap as a [`Sniffer`].

mod capture_filter;
mod sniffer;

use std::thread;
use std::time::{Duration, Instant};

pub(crate) use capture_filter::CaptureFilter;
pub use sniffer::{Interface, LiveError, LiveHandle, Mode, NoSniffer, Sniffed, Sniffer};

use super::feed::TICK;
use super::stop::now;
use super::{Batch, Feed, Input, LinkType, Pace, PacketEntry, Stop};
use crate::model::{Span, Stamp, Time};

/// How much of a packet is captured. Frames on loopback are longer than the usual 65,535 bytes.
pub const SNAP_LENGTH: i32 = 262_144;
/// How many bytes of packets the kernel keeps for us before it drops some.
pub const KERNEL_BUFFER: i32 = 64 << 20;
/// How long the kernel collects packets before it hands them over. It is less than a tick, so that
/// a segment arrives while TCP reassembly still waits for it.
pub const KERNEL_DELAY: Duration = Duration::from_millis(30);
/// The kernel has certainly handed over a packet of this age, although its timer can take two
/// rounds and be late.
const HANDOVER_TIME: Span = Span::millis(200);
/// A batch is sent on at this size, even if the kernel has more.
const BATCH_BYTES: usize = 256 * 1024;

/// Linux shows each packet on this interface twice, as it leaves and as it arrives. libpcap
/// recognises the interface by this name too. It passes on one of the two copies, but counts both
/// among the drops.
const LOOPBACK: &str = "lo";

/// A running capture on one interface.
pub(crate) struct LiveCapture {
    handle: Box<dyn LiveHandle>,
    /// The number and the time of the latest packet.
    last: Stamp,
    /// Every packet from before this time has been passed on, or was dropped.
    complete_until: Time,
    /// The total of dropped packets that was last reported.
    dropped: Option<u64>,
    /// How many times the kernel counts each packet that it drops.
    counts_per_drop: u64,
}

/// Whether the kernel may still hold packets after a batch has been read.
#[derive(PartialEq)]
enum Backlog {
    More,
    Empty,
}

impl LiveCapture {
    pub fn open(
        sniffer: &dyn Sniffer,
        name: &str,
        mode: Mode,
        capture_filter: &CaptureFilter<'_>,
    ) -> Result<LiveCapture, LiveError> {
        let mut handle = sniffer
            .open(name, mode)
            .map_err(|error| sniffer::explain(error, sniffer))?;
        let program = capture_filter.program(LinkType(handle.link_type()));
        handle
            .filter(&program)
            .map_err(|cause| LiveError::Filter { program, cause })?;
        Ok(LiveCapture {
            counts_per_drop: if name == LOOPBACK { 2 } else { 1 },
            ..LiveCapture::new(handle)
        })
    }

    fn new(handle: Box<dyn LiveHandle>) -> LiveCapture {
        LiveCapture {
            handle,
            last: Stamp::default(),
            complete_until: Time(0),
            dropped: None,
            counts_per_drop: 1,
        }
    }

    /// Starts reading packets on a thread of its own.
    pub fn feed(self, stop: Stop) -> Feed {
        Feed::spawn(Pace::Live, move |send| {
            self.run(&stop, send);
        })
    }

    /// Sends batches and ticks until there is a stop or an error, or the feed is dropped. A tick is
    /// sent after the packets that precede it, so a slow reader finds no false silence.
    fn run(mut self, stop: &Stop, send: &dyn Fn(Input) -> Option<()>) -> Option<()> {
        let mut next_tick = Instant::now();
        loop {
            let mut batch = Batch::default();
            let backlog = self.read(&mut batch, stop);
            if let Err(cause) = &backlog {
                batch
                    .warnings
                    .push(format!("the capture ended early: {cause}"));
            }
            if let Some(total) = self.new_drop_total() {
                send(Input::Dropped(total, now()))?;
            }
            if !batch.is_empty() {
                send(Input::Batch(batch))?;
            }

            // After a stop, the packets that were captured before it are still passed on.
            if let Some(end) = stop.requested()
                && self.complete_until >= end
            {
                return send(Input::Tick(Some(end)));
            }
            let is_idle = backlog.ok()? == Backlog::Empty;
            if is_idle || Instant::now() >= next_tick {
                send(Input::Tick(Some(self.complete_until)))?;
                next_tick = Instant::now() + TICK;
            }
            if is_idle {
                thread::sleep(TICK);
            }
        }
    }

    /// Fills the batch until it is full, the kernel has no more, or a packet is later than the
    /// stop. After an error, the batch still holds the packets before it.
    fn read(&mut self, batch: &mut Batch, stop: &Stop) -> Result<Backlog, String> {
        let link = LinkType(self.handle.link_type());
        let handed_over_until = now() - HANDOVER_TIME;
        let mut buffer = Vec::new();
        let backlog = loop {
            let packet = match self.handle.next() {
                Ok(Some(packet)) => packet,
                Ok(None) => {
                    self.complete_until = self.complete_until.max(handed_over_until);
                    break Ok(Backlog::Empty);
                }
                Err(cause) => break Err(cause),
            };
            let time = Time(packet.since_1970.as_nanos() as i64);
            self.complete_until = time;
            if stop.requested().is_some_and(|end| time > end) {
                break Ok(Backlog::More);
            }
            self.last = Stamp::new(self.last.packet + 1, time);
            let start = buffer.len();
            buffer.extend_from_slice(packet.data);
            batch.packets.push(PacketEntry {
                stamp: self.last,
                link,
                interface: 0,
                data: start..buffer.len(),
                length: packet.length,
            });
            if buffer.len() >= BATCH_BYTES {
                break Ok(Backlog::More);
            }
        };
        batch.buffer = buffer.into();
        backlog
    }

    /// Returns how many packets have been dropped in all, if that has changed since the last call.
    fn new_drop_total(&mut self) -> Option<u64> {
        let total = self.handle.dropped()?.div_ceil(self.counts_per_drop);
        if self.dropped == Some(total) {
            return None;
        }
        self.dropped = Some(total);
        Some(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A kernel buffer that holds packets of these ages, each as large as a batch.
    struct Buffered {
        ages: std::vec::IntoIter<Span>,
        data: Vec<u8>,
        dropped: u64,
    }

    impl LiveHandle for Buffered {
        fn link_type(&self) -> u32 {
            LinkType::ETHERNET.0
        }

        fn filter(&mut self, _: &str) -> Result<(), String> {
            Ok(())
        }

        fn next(&mut self) -> Result<Option<Sniffed<'_>>, String> {
            Ok(self.ages.next().map(|age| Sniffed {
                since_1970: Duration::from_nanos((now().0 - age.0) as u64),
                data: &self.data,
                length: 0,
            }))
        }

        fn dropped(&mut self) -> Option<u64> {
            Some(self.dropped)
        }
    }

    /// Returns all the inputs of a capture that is stopped before any of it is read. `ages` are
    /// those of its packets, in seconds.
    fn drain(ages: &[i64], dropped: u64) -> Vec<Input> {
        let ages: Vec<_> = ages.iter().map(|&age| Span::seconds(age)).collect();
        let handle = Box::new(Buffered {
            ages: ages.into_iter(),
            data: vec![0; BATCH_BYTES],
            dropped,
        });
        let stop = Stop::default();
        stop.request();
        LiveCapture::new(handle).feed(stop).collect()
    }

    #[test]
    fn a_backlog_is_read_to_the_stop_and_no_tick_overtakes_it() {
        let mut clock = Time(0);
        let mut packets = 0;
        for input in drain(&[900, 600, 300, -300], 0) {
            match input {
                Input::Batch(batch) => {
                    assert!(batch.packets().all(|packet| packet.stamp.time > clock));
                    packets += batch.packets().len();
                }
                Input::Tick(Some(time)) => clock = time,
                _ => {}
            }
        }
        assert_eq!(packets, 3);
        assert!(now().since(clock) < Span::seconds(200));
    }

    #[test]
    fn drops_are_reported_once_and_ahead_of_the_backlog() {
        let inputs = drain(&[900, 600], 7);
        assert!(matches!(inputs[0], Input::Dropped(7, _)));
        assert!(
            !inputs[1..]
                .iter()
                .any(|input| matches!(input, Input::Dropped(..)))
        );
    }

    /// A sniffer whose interfaces all report this many drops.
    struct Overrun(u64);

    impl Sniffer for Overrun {
        fn interfaces(&self) -> Result<Vec<Interface>, LiveError> {
            Ok(Vec::new())
        }

        fn open(&self, _: &str, _: Mode) -> Result<Box<dyn LiveHandle>, LiveError> {
            Ok(Box::new(Buffered {
                ages: Vec::new().into_iter(),
                data: Vec::new(),
                dropped: self.0,
            }))
        }
    }

    #[test]
    fn a_packet_dropped_on_loopback_counts_once() {
        for (name, by_kernel, packets) in [("lo", 8, 4), ("lo", 1, 1), ("eth0", 8, 8)] {
            let live = LiveCapture::open(
                &Overrun(by_kernel),
                name,
                Mode::OwnTraffic,
                &CaptureFilter::Ports(&[1]),
            )
            .unwrap();
            let first = live.feed(Stop::default()).next();
            assert!(
                matches!(first, Some(Input::Dropped(total, _)) if total == packets),
                "{name}"
            );
        }
    }
}
