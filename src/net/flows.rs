//! The table of TCP connections, from their first packets to their ends.

use std::collections::VecDeque;

use hashbrown::HashTable;

use super::flow::{Continuity, Flow, LINGER, own_start};
use super::lookahead::{Awaited, Lookahead};
use super::segment::{Control, Header, Segment};
use crate::limits;
use crate::model::{Ends, Interest, Listener, Roles};
use crate::model::{FlowId, Sides, Span, Stamp, Time};
use crate::util::budget::Budget;

/// How long an idle connection is remembered, unless it is a broker's and open.
const IDLE_LIFETIME: Span = Span::seconds(120);
const SWEEP_INTERVAL: Span = Span::seconds(1);

pub struct Flows<L: Listener> {
    pub listener: L,
    table: HashTable<Box<Flow<L::Conversation>>>,
    lookahead: Lookahead,
    /// Connections that were reset, and when their time is up.
    lingering: VecDeque<(Time, Header)>,
    budget: Budget,
    next_sweep: Time,
    segments_since_sweep: usize,
}

impl<L: Listener> Flows<L> {
    pub fn new(listener: L, budget: Budget) -> Self {
        let (table, (lookahead, lingering, next_sweep)) = (HashTable::new(), Default::default());
        Flows {
            listener,
            table,
            lookahead,
            lingering,
            budget,
            next_sweep,
            segments_since_sweep: 0,
        }
    }

    pub fn receive(&mut self, segment: &Segment<'_>) {
        if !self.lookahead.is_empty() || self.accept(segment, Patience::Wait).is_err() {
            self.hold(segment);
        }
    }

    fn hold(&mut self, segment: &Segment<'_>) {
        let is_behind_others = !self.lookahead.is_empty();
        self.lookahead.push(segment);
        if is_behind_others && self.lookahead.has_waited() {
            self.release(Patience::Wait);
        }
    }

    /// Time passes without packets. `now` is known where the source is current.
    pub fn tick(&mut self, now: Option<Time>) {
        self.lookahead.tick();
        self.release(Patience::Wait);
        if let Some(now) = now.filter(|_| self.lookahead.is_empty()) {
            self.segments_since_sweep = self.table.len();
            self.expire(now);
        }
    }

    /// The capture dropped packets before `now`, and they may have been anyone's.
    pub fn note_drops(&mut self, now: Stamp) {
        for flow in in_order(self.table.iter_mut()) {
            flow.note_drops(now, &mut self.listener);
        }
    }

    /// The connection that now runs between the addresses of this header.
    pub fn flow_of(&self, header: &Header) -> Option<FlowId> {
        self.table
            .find(header.flow, |flow| flow.carries(header))
            .map(|flow| flow.id())
    }

    /// Returns `None` if the segment is not from a broker's connection.
    pub fn continuity(&self, header: &Header) -> Option<Continuity> {
        let flow = self.table.find(header.flow, |flow| flow.carries(header))?;
        (flow.interest::<L>() == Interest::Broker).then(|| flow.continuity(header))
    }

    /// No segment that is still to come belongs before those that have come.
    pub fn stop_waiting(&mut self) {
        self.release(Patience::None);
    }

    /// Passes on all that waits. Connections that are still open stay so.
    pub fn flush(&mut self) {
        self.stop_waiting();
        self.end_lingering(Time(i64::MAX));
        for flow in in_order(self.table.iter_mut()) {
            flow.flush(&mut self.listener);
        }
    }

    pub fn finish(&mut self) {
        for flow in in_order(self.table.iter_mut()) {
            flow.end(&mut self.listener);
        }
    }

    fn release(&mut self, patience: Patience) {
        while let Some(front) = self.lookahead.front() {
            let may_wait = patience == Patience::Wait && !self.lookahead.has_waited();
            if may_wait && self.awaited(&front).is_some() {
                return;
            }
            let Some(held) = self.lookahead.pop() else {
                return;
            };
            self.accept_in_turn(&held.segment());
        }
    }

    /// Accepts a segment after those in the queue that should have come before it.
    fn accept_in_turn(&mut self, segment: &Segment<'_>) {
        while let Some(earlier) = self
            .awaited(segment)
            .and_then(|awaited| self.lookahead.take(&awaited))
        {
            self.accept_in_turn(&earlier.segment());
        }
        self.accept(segment, Patience::None).ok();
    }

    fn awaited(&self, segment: &Segment<'_>) -> Option<Awaited> {
        match self
            .table
            .find(segment.header.flow, |flow| flow.carries(&segment.header))
        {
            Some(flow) => flow.awaited::<L>(segment),
            None => own_start(segment),
        }
    }

    /// Fails if the segment should wait.
    fn accept(&mut self, segment: &Segment<'_>, patience: Patience) -> Result<(), Awaited> {
        let header = &segment.header;
        self.expire(header.stamp.time);
        let known = self
            .table
            .find_mut(header.flow, |flow| flow.carries(header));
        match known.is_some_and(|flow| flow.receive_predicted(segment, &mut self.listener)) {
            true => Ok(()),
            false => self.accept_unpredicted(segment, patience),
        }
    }

    fn accept_unpredicted(
        &mut self,
        segment: &Segment<'_>,
        patience: Patience,
    ) -> Result<(), Awaited> {
        let header = &segment.header;
        let flow = match self
            .table
            .find_mut(header.flow, |flow| flow.carries(header))
        {
            Some(flow) if !flow.is_replaced_by(segment) => {
                patience.wait_if(|| flow.awaited::<L>(segment))?;
                flow
            }
            _ => {
                patience.wait_if(|| own_start(segment))?;
                let flow = self.begin(header);
                self.table
                    .insert_unique(header.flow, flow, |flow| flow.hash)
                    .into_mut()
            }
        };
        if header.control == Control::Reset && !flow.reset {
            self.lingering
                .push_back((header.stamp.time + LINGER, *header));
        }
        flow.receive(segment, &mut self.listener, &self.budget);
        Ok(())
    }

    fn begin(&mut self, header: &Header) -> Box<Flow<L::Conversation>> {
        if let Ok(replaced) = self
            .table
            .find_entry(header.flow, |flow| flow.carries(header))
        {
            replaced.remove().0.end(&mut self.listener);
        }
        if self.table.len() >= limits::FLOWS.max {
            self.evict(header.stamp);
        }
        let (lower, higher) = (
            header.source.min(header.destination),
            header.source.max(header.destination),
        );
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
            sees_tcp: true,
        };
        Box::new(Flow::new(client, header, self.listener.begin(ends)))
    }

    /// Drops a quarter of the table: the least interesting, and of those the longest idle.
    fn evict(&mut self, stamp: Stamp) {
        let rank = |flow: &Flow<L::Conversation>| (flow.interest::<L>(), flow.last.packet);
        let mut ranks: Vec<_> = self.table.iter().map(|flow| rank(flow)).collect();
        let cutoff = *ranks.select_nth_unstable(limits::FLOWS.max / 4).1;
        if cutoff.0 > Interest::None {
            self.listener.limit_reached(stamp, &limits::FLOWS);
        }
        self.drop_where(|flow| rank(flow) <= cutoff);
    }

    fn drop_where(&mut self, mut unwanted: impl FnMut(&Flow<L::Conversation>) -> bool) {
        let mut dropped: Vec<_> = self.table.extract_if(|flow| unwanted(flow)).collect();
        for flow in in_order(&mut dropped) {
            flow.end(&mut self.listener);
        }
    }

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

    fn end_lingering(&mut self, now: Time) {
        while let Some((_, reset)) = self
            .lingering
            .pop_front_if(|(deadline, _)| *deadline <= now)
        {
            if let Some(flow) = self
                .table
                .find_mut(reset.flow, |flow| flow.reset && flow.carries(&reset))
            {
                flow.end(&mut self.listener);
            }
        }
    }

    fn sweep(&mut self, now: Time) {
        (self.next_sweep, self.segments_since_sweep) = (now + SWEEP_INTERVAL, 0);
        for flow in in_order(self.table.iter_mut().filter(|flow| flow.has_hole())) {
            flow.give_up_old_holes(now, &mut self.listener);
        }
        self.drop_where(|flow| {
            now.since(flow.last.time) > IDLE_LIFETIME && flow.interest::<L>() < Interest::Broker
        });
    }
}

/// The same input must give the same output, whatever the order of the table.
fn in_order<'a, C: 'a>(
    flows: impl IntoIterator<Item = &'a mut Box<Flow<C>>>,
) -> Vec<&'a mut Box<Flow<C>>> {
    let mut flows: Vec<_> = flows.into_iter().collect();
    flows.sort_by_key(|flow| flow.first.packet);
    flows
}

#[derive(Clone, Copy, PartialEq)]
enum Patience {
    Wait,
    None,
}

impl Patience {
    fn wait_if(self, awaited: impl FnOnce() -> Option<Awaited>) -> Result<(), Awaited> {
        if self == Patience::Wait {
            awaited().map_or(Ok(()), Err)
        } else {
            Ok(())
        }
    }
}
