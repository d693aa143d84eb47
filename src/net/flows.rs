//! The table of TCP connections. It finds each segment's connection, and begins and ends
//! connections.

use std::collections::VecDeque;

use hashbrown::HashTable;

use super::flow::{Continuity, Flow, LINGER};
use super::icmp::RejectedSegment;
use super::lookahead::{Awaited, Lookahead};
use super::segment::{Control, Header, Segment, flow_hash};
use crate::limits::{self, Limit};
use crate::model::{Ends, FlowId, Interest, Listener, Roles, Sides, Span, Stamp, Time};
use crate::util::budget::Budget;

/// How long an idle connection is remembered, unless it is an open connection to a broker.
const IDLE_LIFETIME: Span = Span::seconds(120);
/// A broker's connection is taken to be silent after this long, which is more than any heartbeat
/// interval in use.
const SILENCE: Span = Span::seconds(30 * 60);
/// The least time between two sweeps for old holes and idle connections.
const SWEEP_INTERVAL: Span = Span::seconds(1);

/// Turns segments into the byte streams of their connections, which it gives to `listener`.
pub struct Flows<L: Listener> {
    pub listener: L,
    table: HashTable<Box<Flow<L>>>,
    /// How many flows the table may hold.
    limit: &'static Limit,
    /// The segments that are held back in case the capture has them out of order.
    lookahead: Lookahead,
    /// For each connection that was reset, when it is to be ended, and the header of the reset.
    lingering: VecDeque<(Time, Header)>,
    /// The memory for segments that wait behind holes.
    budget: Budget,
    next_sweep: Time,
    /// When the listener is next told that time has passed in a running capture.
    next_review: Time,
    segments_since_sweep: usize,
}

/// Whether a segment may be held back for others that should have come before it.
#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    Allowed,
    Forbidden,
}

#[derive(PartialEq)]
enum Acceptance {
    Accepted,
    /// The segment has not been used, and belongs in the look-ahead queue.
    MustWait,
}

impl<L: Listener> Flows<L> {
    pub fn new(listener: L, limit: &'static Limit, budget: Budget) -> Self {
        Flows {
            listener,
            table: HashTable::new(),
            limit,
            lookahead: Lookahead::default(),
            lingering: VecDeque::new(),
            budget,
            next_sweep: Time::default(),
            next_review: Time::default(),
            segments_since_sweep: 0,
        }
    }

    /// Takes the capture's next segment.
    #[inline(always)]
    pub fn receive(&mut self, segment: &Segment<'_>) {
        if !self.lookahead.is_empty() {
            // While one segment waits, all queue behind it, which keeps the order between
            // connections.
            self.lookahead.push(segment);
            if self.lookahead.front_has_waited_enough() {
                self.release(Waiting::Allowed);
            }
        } else if self.accept(segment, Waiting::Allowed) == Acceptance::MustWait {
            self.lookahead.push(segment);
        }
    }

    /// Takes an ICMP error, which counts only if it answers the SYN of a connection.
    pub fn reject(&mut self, rejected: &RejectedSegment, stamp: Stamp) {
        let syn = Awaited {
            source: rejected.source,
            destination: rejected.destination,
            before: rejected.next_seq,
        };
        let hash = flow_hash(rejected.source, rejected.destination);
        let is_quoted = |flow: &Flow<L>| flow.hash == hash;
        // An ICMP error is handled at once, so if its SYN is still in the look-ahead queue, that
        // has to be taken out first.
        if self.table.find(hash, |flow| is_quoted(flow)).is_none()
            && let Some(queued) = self.lookahead.take(&syn)
        {
            self.accept(&queued.segment(), Waiting::Forbidden);
        }
        if let Some(flow) = self.table.find_mut(hash, |flow| is_quoted(flow)) {
            flow.reject(rejected, stamp, &mut self.listener);
        }
    }

    /// Lets time pass without packets. `now` is known if the source is a capture that is running.
    pub fn tick(&mut self, now: Option<Time>) {
        self.lookahead.tick();
        self.release(Waiting::Allowed);
        if let Some(now) = now
            && self.lookahead.is_empty()
        {
            // On a quiet network, a sweep must not wait for more segments.
            self.segments_since_sweep = self.table.len();
            self.expire(now);
        }
        if let Some(now) = now
            && now >= self.next_review
        {
            self.next_review = now + SWEEP_INTERVAL;
            for flow in oldest_first(self.table.iter_mut()) {
                flow.review(now, &mut self.listener);
            }
        }
    }

    /// Reports that the capture dropped packets before `now`, which may have been any connection's.
    pub fn note_drops(&mut self, now: Stamp) {
        for flow in oldest_first(self.table.iter_mut()) {
            flow.note_drops(now, &mut self.listener);
        }
    }

    /// Returns the connection that now runs between the endpoints of this header.
    pub fn flow_of(&self, header: &Header) -> Option<FlowId> {
        self.find(header).map(Flow::id)
    }

    /// Returns how a segment follows on from the last of its connection, or `None` if that is not a
    /// broker's connection.
    pub fn continuity(&self, header: &Header) -> Option<Continuity> {
        let flow = self.find(header)?;
        (flow.interest() == Interest::Broker).then(|| flow.continuity(header))
    }

    /// Empties the look-ahead queue. Call it when no segment that is still to come can belong
    /// before those that have come.
    pub fn stop_waiting(&mut self) {
        self.release(Waiting::Forbidden);
    }

    /// Passes on all that waits. Connections that are still open stay so.
    pub fn flush(&mut self) {
        self.stop_waiting();
        self.end_lingering(Time(i64::MAX));
        for flow in oldest_first(self.table.iter_mut()) {
            flow.flush(&mut self.listener);
        }
    }

    /// Ends every connection.
    pub fn finish(&mut self) {
        for flow in oldest_first(self.table.iter_mut()) {
            flow.end(&mut self.listener);
        }
    }

    fn find(&self, header: &Header) -> Option<&Flow<L>> {
        let flow = self
            .table
            .find(header.flow_hash, |flow| flow.carries(header))?;
        Some(flow)
    }

    /// Accepts the segments of the look-ahead queue, up to the first that still has reason to wait.
    fn release(&mut self, waiting: Waiting) {
        while let Some(front) = self.lookahead.front() {
            let may_wait = waiting == Waiting::Allowed && !self.lookahead.front_has_waited_enough();
            if may_wait && self.awaited(&front).is_some() {
                return;
            }
            let Some(queued) = self.lookahead.pop() else {
                return;
            };
            self.accept_after_awaited(&queued.segment());
        }
    }

    /// Accepts a segment, after those in the queue that should have come before it. They may in
    /// turn await others.
    fn accept_after_awaited(&mut self, segment: &Segment<'_>) {
        while let Some(awaited) = self.awaited(segment)
            && let Some(earlier) = self.lookahead.take(&awaited)
        {
            self.accept_after_awaited(&earlier.segment());
        }
        self.accept(segment, Waiting::Forbidden);
    }

    /// Returns the bytes that may have been sent before this segment, but have not been accepted
    /// yet.
    fn awaited(&self, segment: &Segment<'_>) -> Option<Awaited> {
        match self.find(&segment.header) {
            Some(flow) => flow.awaited(segment),
            None => Awaited::before_first_segment(&segment.header),
        }
    }

    /// Gives a segment to its connection, unless waiting is allowed and earlier bytes may still
    /// come.
    #[inline(always)]
    fn accept(&mut self, segment: &Segment<'_>, waiting: Waiting) -> Acceptance {
        let header = &segment.header;
        self.expire(header.stamp.time);
        if let Some(flow) = self
            .table
            .find_mut(header.flow_hash, |flow| flow.carries(header))
            && flow.receive_predicted(segment, &mut self.listener)
        {
            return Acceptance::Accepted;
        }
        self.accept_unpredicted(segment, waiting)
    }

    /// Handles a segment that may begin or reset a connection, or that needs reassembly.
    #[cold]
    fn accept_unpredicted(&mut self, segment: &Segment<'_>, waiting: Waiting) -> Acceptance {
        let header = &segment.header;
        let may_wait = waiting == Waiting::Allowed;
        let known = self
            .table
            .find_mut(header.flow_hash, |flow| flow.carries(header));
        let flow = match known {
            Some(flow) if !flow.is_replaced_by(segment) => {
                if may_wait && flow.awaited(segment).is_some() {
                    return Acceptance::MustWait;
                }
                flow
            }
            _ => {
                if may_wait && Awaited::before_first_segment(header).is_some() {
                    return Acceptance::MustWait;
                }
                let flow = self.begin(header);
                self.table
                    .insert_unique(header.flow_hash, flow, |flow| flow.hash)
                    .into_mut()
            }
        };

        if header.control == Control::Reset && !flow.is_reset {
            let deadline = header.stamp.time + LINGER;
            self.lingering.push_back((deadline, *header));
        }
        flow.receive(segment, &mut self.listener, &self.budget);
        Acceptance::Accepted
    }

    /// Begins a connection and makes room for it in the table. An earlier connection between the
    /// same endpoints ends.
    fn begin(&mut self, header: &Header) -> Box<Flow<L>> {
        if let Ok(entry) = self
            .table
            .find_entry(header.flow_hash, |flow| flow.carries(header))
        {
            let (mut replaced, _) = entry.remove();
            replaced.end(&mut self.listener);
        }
        if self.table.len() >= self.limit.max {
            self.evict(header.stamp);
        }

        // Endpoints are ordered by port first.
        let lower = header.source.min(header.destination);
        let higher = header.source.max(header.destination);
        let (roles, client, server) = match (header.control, header.ack) {
            (Control::Syn, None) => (Roles::Handshake, header.source, header.destination),
            (Control::Syn, Some(_)) => (Roles::Handshake, header.destination, header.source),
            _ if self.listener.serves(lower.port) => (Roles::Port, higher, lower),
            _ if self.listener.serves(higher.port) => (Roles::Port, lower, higher),
            _ => (Roles::Guess, higher, lower),
        };
        let ends = Ends {
            addresses: Sides([client.into(), server.into()]),
            roles,
            started: header.stamp,
            sees_tcp: !header.is_made_up,
        };
        Box::new(Flow::new(client, header, self.listener.begin(ends)))
    }

    /// Drops a quarter of the table: the least interesting flows, and of those the longest idle.
    fn evict(&mut self, stamp: Stamp) {
        let rank = |flow: &Flow<L>| (flow.interest(), flow.last.packet);
        let mut ranks: Vec<_> = self.table.iter().map(|flow| rank(flow)).collect();
        let (_, &mut cutoff, _) = ranks.select_nth_unstable(self.limit.max / 4);
        let (highest_interest_dropped, _) = cutoff;
        if highest_interest_dropped > Interest::None {
            self.listener.limit_reached(stamp, self.limit);
        }
        self.drop_where(|flow| rank(flow) <= cutoff);
    }

    /// Ends the unwanted flows, and removes them from the table.
    fn drop_where(&mut self, mut is_unwanted: impl FnMut(&Flow<L>) -> bool) {
        let mut dropped: Vec<_> = self.table.extract_if(|flow| is_unwanted(flow)).collect();
        for flow in oldest_first(&mut dropped) {
            flow.end(&mut self.listener);
        }
    }

    /// Applies the timeouts that are due. It is called for each segment, and on ticks.
    #[inline]
    fn expire(&mut self, now: Time) {
        if !self.lingering.is_empty() {
            self.end_lingering(now);
        }
        // A sweep visits every flow, so it waits for enough segments to share that cost.
        self.segments_since_sweep += 1;
        if now >= self.next_sweep && self.segments_since_sweep > self.table.len() / 4 {
            self.sweep(now);
        }
    }

    /// Ends the connections that were reset at least [`LINGER`] ago.
    #[cold]
    fn end_lingering(&mut self, now: Time) {
        while let Some((_, reset)) = self
            .lingering
            .pop_front_if(|(deadline, _)| *deadline <= now)
        {
            // A new connection between the same endpoints may have taken its place.
            let found = self.table.find_mut(reset.flow_hash, |flow| {
                flow.is_reset && flow.carries(&reset)
            });
            if let Some(flow) = found {
                flow.end(&mut self.listener);
            }
        }
    }

    /// Gives up old holes, and ends or forgets idle connections.
    #[cold]
    fn sweep(&mut self, now: Time) {
        self.next_sweep = now + SWEEP_INTERVAL;
        self.segments_since_sweep = 0;
        for flow in oldest_first(self.table.iter_mut().filter(|flow| flow.has_hole())) {
            flow.give_up_old_holes(now, &mut self.listener);
        }
        let finished = self
            .table
            .iter_mut()
            .filter(|flow| flow.is_closed_by_only_side(now));
        for flow in oldest_first(finished) {
            flow.end(&mut self.listener);
        }
        self.drop_where(|flow| {
            now.since(flow.last.time) > IDLE_LIFETIME && flow.interest() < Interest::Broker
        });
        if self.table.len() > limits::SILENT_FLOWS.max {
            self.drop_longest_silent(now);
        }
    }

    /// Drops as many of the silent connections as exceed their limit.
    fn drop_longest_silent(&mut self, now: Time) {
        let is_silent = |flow: &Flow<L>| now.since(flow.last.time) > SILENCE;
        let silent = self.table.iter().filter(|flow| is_silent(flow));
        let mut last_packets: Vec<Stamp> = silent.map(|flow| flow.last).collect();
        if last_packets.len() > limits::SILENT_FLOWS.max {
            let excess = last_packets.len() - limits::SILENT_FLOWS.max;
            let (_, &mut cutoff, _) = last_packets.select_nth_unstable(excess - 1);
            self.listener.limit_reached(cutoff, &limits::SILENT_FLOWS);
            self.drop_where(|flow| is_silent(flow) && flow.last <= cutoff);
        }
    }
}

/// Sorts flows by their first packets. The table's order differs from run to run, but the same
/// input must give the same output.
fn oldest_first<'a, L: Listener + 'a>(
    flows: impl IntoIterator<Item = &'a mut Box<Flow<L>>>,
) -> Vec<&'a mut Box<Flow<L>>> {
    let mut flows: Vec<_> = flows.into_iter().collect();
    flows.sort_by_key(|flow| flow.first.packet);
    flows
}
