//! Ways of using a broker that work, but cost it dearly.

use std::collections::VecDeque;
use std::net::IpAddr;

use foldhash::HashMap;

use super::log::{FindingLog, Tally, words};
use super::phrases::{named, on_channel};
use super::thresholds::{
    BURST_WITHIN, CHANNEL_BURST, CONNECTION_BURST, EMPTY_GETS, LEAK, SHORT_LIFE,
};
use crate::analysis::observation::{At, Ended, OpenChannels};
use crate::limits;
use crate::model::*;

/// Counts short lives that come close together.
#[derive(Default)]
pub struct Burst {
    /// When the latest ones began.
    recent: VecDeque<Stamp>,
    /// How many of those are part of no burst yet.
    uncounted: usize,
}

impl Burst {
    /// With `size` within a minute, gives the first of them, and how many were not counted before.
    fn add(&mut self, began: Stamp, ended: Stamp, size: usize) -> Option<(Stamp, u64)> {
        if ended.since(began) >= SHORT_LIFE {
            return None;
        }
        if self.recent.len() == size {
            self.recent.pop_front();
        }
        self.recent.push_back(began);
        self.uncounted = size.min(self.uncounted + 1);
        let first = *self
            .recent
            .front()
            .filter(|first| self.recent.len() == size && began.since(**first) <= BURST_WITHIN)?;
        Some((first, std::mem::take(&mut self.uncounted) as u64))
    }
}

#[derive(Default)]
pub struct Churn(HashMap<IpAddr, Burst>);

impl Churn {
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
        if self.0.len() == limits::ADDRESSES {
            self.0.clear();
        }
        let host = client.ip();
        let Some((first, count)) =
            self.0
                .entry(host)
                .or_default()
                .add(started, end, CONNECTION_BURST)
        else {
            return;
        };
        let wording = move |tally: &Tally| {
            words(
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
        let finding = log.entry(
            Code::ConnectionChurn,
            host,
            At::side(Side::Client, first),
            || wording,
        );
        let since = finding.at.stamp.unwrap_or(first);
        if finding
            .times(count)
            .lasting(end.since(since), Ended::Yes)
            .evidence
            .is_empty()
        {
            finding
                .proof(first, "the first of them opens")
                .proof(started, format_args!("number {CONNECTION_BURST} opens"));
        }
    }
}

pub fn channel_closed(log: &mut FindingLog, burst: &mut Burst, opened: Stamp, closed: Stamp) {
    let Some((first, count)) = burst.add(opened, closed, CHANNEL_BURST) else {
        return;
    };
    let wording = |tally: &Tally| {
        words(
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
    let finding = log.entry(
        Code::ChannelChurn,
        (),
        At::side(Side::Client, first),
        || wording,
    );
    let since = finding.at.stamp.unwrap_or(first);
    if finding
        .times(count)
        .lasting(closed.since(since), Ended::Yes)
        .evidence
        .is_empty()
    {
        finding
            .proof(first, "the first of them opens")
            .proof(opened, format_args!("number {CHANNEL_BURST} opens"));
    }
}

pub fn channel_leak(log: &mut FindingLog, channels: OpenChannels) {
    let OpenChannels {
        count: open,
        idle,
        first_and_last,
        now,
    } = channels;
    if open < LEAK || idle <= open / 2 {
        return;
    }
    let wording = move |tally: &Tally| {
        let idle = if tally.amount == open as u64 {
            Count(idle as u64).to_string()
        } else {
            "most".into()
        };
        words(
            format!(
                "The client had {} channels open at once, {idle} of them with no consumer and nothing outstanding.",
                Count(tally.amount)
            ),
            "It opens channels and does not close them. Each takes memory in the broker, until channel_max ends the connection.",
            "Reuse channels, or close each one when its work is done, on error paths too.",
            Some(View::Timeline),
        )
    };
    let finding = log
        .entry(Code::ChannelLeak, (), At::side(Side::Client, now), || {
            wording
        })
        .peak(open as u64);
    for (stamp, channel) in first_and_last.into_iter().flatten() {
        finding.proof(
            stamp,
            format_args!(
                "a channel opens{} and stays open",
                channel
                    .map(|number| format!(" as number {number}"))
                    .unwrap_or_default()
            ),
        );
    }
}

/// One connection's gets that found nothing.
#[derive(Default)]
pub struct Polls {
    first: Option<Stamp>,
    count: u64,
}

impl Polls {
    pub fn empty_get(
        &mut self,
        log: &mut FindingLog,
        queue: Option<&[u8]>,
        channel: Option<u16>,
        stamp: Stamp,
    ) {
        let first = *self.first.get_or_insert(stamp);
        self.count += 1;
        if self.count < EMPTY_GETS {
            return;
        }
        let wording = || {
            let source = queue.map_or_else(
                || on_channel(channel),
                |queue| format!(", for instance from {}", named(queue)),
            );
            move |tally: &Tally| {
                words(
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
        let finding = log.entry(
            Code::Polling,
            (),
            At::channel(Side::Client, channel, first),
            wording,
        );
        finding.tally.count = self.count;
        if finding
            .lasting(stamp.since(first), Ended::Yes)
            .evidence
            .is_empty()
        {
            finding
                .proof(first, "the first empty answer")
                .proof(stamp, format_args!("empty answer number {EMPTY_GETS}"));
        }
    }
}
