//! Findings about ways of using a broker that work, but cost it dearly.

use std::collections::VecDeque;
use std::net::IpAddr;

use foldhash::HashMap;

use super::log::FindingLog;
use super::open_finding::OpenFinding;
use super::phrases::{on_channel, quoted};
use super::thresholds::{
    BURST_WITHIN, CHANNEL_BURST, CHANNELS_AS_LEAK, CONNECTION_BURST, EMPTY_GETS_AS_POLLING,
    SHORT_LIFE,
};
use super::wording::{Tally, Wording};
use crate::analysis::observation::{At, Ended, OpenChannels};
use crate::limits;
use crate::model::{Code, Connection, Count, Opening, Side, Stamp, View};

/// Watches for a burst of short lives. A *life* is the time from the opening of a connection or a
/// channel to its close.
#[derive(Default)]
pub struct ShortLives {
    /// When the latest short lives began. It holds as many as make a burst.
    recent: VecDeque<Stamp>,
    /// How many of those have not been counted as part of a burst.
    uncounted: usize,
}

/// Enough short lives within [`BURST_WITHIN`] to be churn.
struct Burst {
    /// When the first of them began.
    start: Stamp,
    /// How many there are.
    size: usize,
    /// How many of them were not part of an earlier burst.
    new_lives: u64,
}

impl Burst {
    /// Adds the burst to its finding. Its last life `began` and `ended` in these packets.
    fn add_to(&self, finding: &mut OpenFinding, began: Stamp, ended: Stamp) {
        let since = finding.at.stamp.unwrap_or(self.start);
        finding
            .count_many(self.new_lives)
            .record_duration(ended.since(since), Ended::Yes);
        if finding.evidence.is_empty() {
            finding
                .add_evidence(self.start, "the first of them opens")
                .add_evidence(began, format_args!("number {} opens", self.size));
        }
    }
}

impl ShortLives {
    /// Notes a life that has ended. Returns a burst if it is the last of `burst_size` short lives
    /// that began close together.
    fn add(&mut self, began: Stamp, ended: Stamp, burst_size: usize) -> Option<Burst> {
        if ended.since(began) >= SHORT_LIFE {
            return None;
        }
        if self.recent.len() == burst_size {
            self.recent.pop_front();
        }
        self.recent.push_back(began);
        self.uncounted = burst_size.min(self.uncounted + 1);

        let start = *self.recent.front()?;
        if self.recent.len() < burst_size || began.since(start) > BURST_WITHIN {
            return None;
        }
        let new_lives = std::mem::take(&mut self.uncounted) as u64;
        Some(Burst {
            start,
            size: burst_size,
            new_lives,
        })
    }
}

/// The short-lived connections of each client host.
#[derive(Default)]
pub struct ConnectionChurn {
    by_host: HashMap<IpAddr, ShortLives>,
}

impl ConnectionChurn {
    /// Fires `connection-churn` when one host has made [`CONNECTION_BURST`] short-lived connections
    /// within [`BURST_WITHIN`].
    pub fn connection_ended(&mut self, log: &mut FindingLog, connection: &Connection, end: Stamp) {
        let Opening {
            client,
            started,
            mid_stream,
            ..
        } = connection.opening;
        if mid_stream || end.since(started) >= SHORT_LIFE {
            return;
        }
        if self.by_host.len() == limits::ADDRESSES {
            self.by_host.clear();
        }
        let host = client.ip();
        let short_lives = self.by_host.entry(host).or_default();
        let Some(burst) = short_lives.add(started, end, CONNECTION_BURST) else {
            return;
        };

        let wording = move |tally: &Tally| {
            Wording::new(
                format!(
                    "Host {host} made {} connections that each lasted under {SHORT_LIFE}, within {}.",
                    Count(tally.count),
                    tally.longest
                ),
                "It connects for each message or request, or it reconnects in a loop. Every login costs the broker far more than a message.",
                "Open one connection when the process starts and keep it. Back off between failed attempts.",
                Some(View::Connections),
            )
        };
        let at = At::side(Side::Client, burst.start);
        let finding = log.find_or_open(Code::ConnectionChurn, host, at, || wording);
        burst.add_to(finding, started, end);
    }
}

/// Fires `channel-churn` when one connection has opened [`CHANNEL_BURST`] short-lived channels
/// within [`BURST_WITHIN`]. `opened` and `closed` belong to the channel that has just closed.
pub fn channel_churn(
    log: &mut FindingLog,
    short_lives: &mut ShortLives,
    opened: Stamp,
    closed: Stamp,
) {
    let Some(burst) = short_lives.add(opened, closed, CHANNEL_BURST) else {
        return;
    };
    let wording = |tally: &Tally| {
        Wording::new(
            format!(
                "The client opened {} channels that each lasted under {SHORT_LIFE}, within {}.",
                Count(tally.count),
                tally.longest
            ),
            "It opens a channel for each message or request, which adds two round trips to each.",
            "Keep a channel for each thread, or use a pool that is large enough for the peak.",
            Some(View::Timeline),
        )
    };
    let at = At::side(Side::Client, burst.start);
    let finding = log.find_or_open(Code::ChannelChurn, (), at, || wording);
    burst.add_to(finding, opened, closed);
}

/// Fires `channel-leak` when [`CHANNELS_AS_LEAK`] channels are open at once, and most of them are
/// idle.
pub fn channel_leak(log: &mut FindingLog, channels: OpenChannels) {
    let OpenChannels {
        count: open,
        idle,
        first,
        last,
        now,
    } = channels;
    if open < CHANNELS_AS_LEAK || idle <= open / 2 {
        return;
    }
    let wording = move |tally: &Tally| {
        // `idle` was counted at the first occurrence, so it does not fit a later, higher peak.
        let idle = if tally.peak == open as u64 {
            Count(idle as u64).to_string()
        } else {
            "most".into()
        };
        Wording::new(
            format!(
                "The client had {} channels open at once, {idle} of them with no consumer and nothing outstanding.",
                Count(tally.peak)
            ),
            "It opens channels and does not close them. Each takes memory in the broker, until channel_max ends the connection.",
            "Reuse channels, or close each one when its work is done, on error paths too.",
            Some(View::Timeline),
        )
    };
    let at = At::side(Side::Client, now);
    let finding = log.find_or_open(Code::ChannelLeak, (), at, || wording);
    finding.record_peak(open as u64);
    for opening in [first, last].into_iter().flatten() {
        let as_number = opening
            .channel
            .map(|number| format!(" as number {number}"))
            .unwrap_or_default();
        finding.add_evidence(
            opening.stamp,
            format_args!("a channel opens{as_number} and stays open"),
        );
    }
}

/// Counts the gets on one connection that found nothing.
#[derive(Default)]
pub struct Polls {
    first: Option<Stamp>,
    count: u64,
}

impl Polls {
    /// Fires `polling` when [`EMPTY_GETS_AS_POLLING`] gets have found nothing.
    pub fn empty_get(
        &mut self,
        log: &mut FindingLog,
        queue: Option<&[u8]>,
        channel: Option<u16>,
        stamp: Stamp,
    ) {
        let first = *self.first.get_or_insert(stamp);
        self.count += 1;
        if self.count < EMPTY_GETS_AS_POLLING {
            return;
        }
        let prepare_wording = || {
            let source = match queue {
                Some(queue) => format!(", for instance from {}", quoted(queue)),
                None => on_channel(channel),
            };
            move |tally: &Tally| {
                Wording::new(
                    format!(
                        "The client asked for a message and got none {} times in {}{source}.",
                        Count(tally.count),
                        tally.longest
                    ),
                    "It polls. That loads the broker while the queue is empty, and delays each message until the next poll.",
                    "Subscribe, so that the broker pushes messages. Where the protocol only pulls, wait longer after an empty answer.",
                    Some(View::Timeline),
                )
            }
        };
        let finding = log.find_or_open(
            Code::Polling,
            (),
            At::channel(Side::Client, channel, first),
            prepare_wording,
        );
        finding.tally.count = self.count;
        finding.record_duration(stamp.since(first), Ended::Yes);
        if finding.evidence.is_empty() {
            finding
                .add_evidence(first, "the first empty answer")
                .add_evidence(
                    stamp,
                    format_args!("empty answer number {EMPTY_GETS_AS_POLLING}"),
                );
        }
    }
}
