//! What all connections to one address show about the broker behind it.
//!
//! One connection cannot tell a broker that died from a proxy that cut it off. The others can: they
//! end at the same moment, or they carry on.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use crate::analysis::findings::thresholds::{
    CAUSE_CHOSEN_AFTER, MOST_OF_A_WAIT, NOTABLE_PAUSE, RECONNECT_WITHIN, SAME_IDLE_TOLERANCE,
    SAME_MOMENT, SHORTEST_IDLE_TIMEOUT, SHUTDOWN_CLOSES_WITHIN,
};
use crate::analysis::observation::{Aftermath, Failure, Failures, Meanwhile, Outage, Service};
use crate::limits;
use crate::model::{Protocol, Side, Span, Stamp};

/// The broker at one address, with the connections that it has lost and the attempts that failed.
pub struct Broker {
    pub address: SocketAddr,
    /// How many connections to it are open.
    pub open: u64,
    /// Whether the broker's state lists one of them, and so describes this broker.
    pub is_listed: bool,
    /// The attempts to connect that have failed. It is `None` until there has been one.
    pub(super) failed: Option<Box<FailuresByKind>>,
    /// What shows that the broker has been running since the first failed attempt.
    pub(super) service: Service,
    pub(super) last_sent: Option<Stamp>,
    /// The start and the end of the latest time in which it sent nothing on any connection.
    last_pause: Option<(Stamp, Stamp)>,
    /// The latest connections that were lost, the oldest first.
    losses: VecDeque<Loss>,
    /// The outage that is going on, or that may be beginning.
    outage: Option<Box<Outage>>,
    past_outages: VecDeque<Outage>,
}

/// The attempts to connect that have failed, by how they did.
#[derive(Clone, Copy, Default)]
pub(super) struct FailuresByKind {
    refused: Option<Failures>,
    rejected: Option<Failures>,
    timed_out: Option<Failures>,
}

impl FailuresByKind {
    pub fn add(&mut self, failures: Failures) {
        match failures.how {
            Failure::Refused => failures.add_to(&mut self.refused),
            Failure::Rejected(_) => failures.add_to(&mut self.rejected),
            Failure::TimedOut => failures.add_to(&mut self.timed_out),
            // That attempt was a connection, and has a finding of its own.
            Failure::HungUp => {}
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Failures> + use<> {
        [self.refused, self.rejected, self.timed_out]
            .into_iter()
            .flatten()
    }
}

/// A connection that ended without a goodbye, or that the broker was forced to close.
#[derive(Clone, Copy)]
pub struct Loss {
    /// The number of the connection.
    pub number: u64,
    pub client: IpAddr,
    pub protocol: &'static Protocol,
    /// The side that ended it.
    pub by: Side,
    pub stamp: Stamp,
    pub kind: LossKind,
    /// How long neither side had sent data.
    pub idle: Span,
    /// A later packet in which the broker served a connection that had been open at the time.
    pub survivor: Option<Stamp>,
}

/// How a lost connection has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LossKind {
    /// The broker said goodbye.
    Orderly,
    /// It was cut while data flowed.
    InUse,
    /// It was cut while neither side had anything to send.
    Idle,
    /// It was cut after the client had stopped answering, so a timeout may explain the end.
    ClientSilent,
    /// Its last bytes were lost or could not be read, and may have been a goodbye.
    Unread,
}

impl Broker {
    pub fn new(address: SocketAddr) -> Self {
        Broker {
            address,
            open: 0,
            is_listed: false,
            failed: None,
            service: Service::NotSeen,
            last_sent: None,
            last_pause: None,
            losses: VecDeque::new(),
            outage: None,
            past_outages: VecDeque::new(),
        }
    }

    /// Notes that the broker has sent data on a connection which began in packet `opened`.
    pub fn sent(&mut self, stamp: Stamp, opened: Stamp) {
        if let Some(last) = self.last_sent.replace(stamp)
            && stamp.since(last) >= NOTABLE_PAUSE
        {
            self.last_pause = Some((last, stamp));
        }
        if !self.losses.is_empty() || self.failed.is_some() {
            self.note_service(stamp, opened);
        }
    }

    /// Uses data from the broker as evidence that it was running during, or after, the lost
    /// connections and the failed attempts before it.
    fn note_service(&mut self, stamp: Stamp, opened: Stamp) {
        let survived = self.losses.iter_mut().rev();
        for loss in survived.take_while(|loss| loss.survivor.is_none() && opened < loss.stamp) {
            if stamp.since(loss.stamp) > SAME_MOMENT {
                loss.survivor = Some(stamp);
            }
        }

        // A connection that lives through an outage shows that there was none.
        let is_refuted = |outage: &mut Outage| {
            let closing_time = if outage.orderly > 0 {
                SHUTDOWN_CLOSES_WITHIN
            } else {
                SAME_MOMENT
            };
            opened < outage.last_end && stamp.since(outage.last_end) > closing_time
        };
        self.outage.take_if(|outage| is_refuted(outage));
        self.past_outages.pop_back_if(is_refuted);
        if self
            .outage
            .as_ref()
            .is_some_and(|outage| opened > outage.last_end)
        {
            self.end_outage(Some(stamp));
        }

        let failures = self.failed.iter().flat_map(|failed| failed.iter());
        if let Some(last_failure) = failures.map(|failures| failures.last).max()
            && let Service::NotSeen = self.service
        {
            if opened > last_failure {
                self.service = Service::NewConnection(stamp);
            } else if self.outage.is_none() {
                self.service = Service::OpenConnection(stamp);
            }
        }
    }

    /// Notes a lost connection. If the broker's side has ended it, it begins or extends an outage.
    pub fn lose(&mut self, loss: Loss) {
        // A loss is kept at least until its connection has been judged.
        while let Some(oldest) = self.losses.front()
            && self.losses.len() >= limits::LOSSES_COMPARED
            && (self.losses.len() > limits::LOST_CONNECTIONS
                || loss.stamp.since(oldest.stamp) > CAUSE_CHOSEN_AFTER.times(2.0))
        {
            self.losses.pop_front();
        }
        self.losses.push_back(loss);
        if loss.by == Side::Client {
            return;
        }

        let is_separate = |outage: &mut Box<Outage>| {
            outage.failures.is_none() && loss.stamp.since(outage.last_end) > SHUTDOWN_CLOSES_WITHIN
        };
        self.outage.take_if(is_separate);
        let outage = self.outage.get_or_insert_with(|| {
            Box::new(Outage {
                server: self.address,
                protocol: loss.protocol,
                first_end: loss.stamp,
                last_end: loss.stamp,
                connections: 0,
                orderly: 0,
                in_use: 0,
                idle: 0,
                unread: 0,
                open_before: self.open,
                client: loss.client,
                has_several_clients: false,
                failures: None,
                back: None,
            })
        });
        outage.last_end = loss.stamp;
        outage.connections += 1;
        outage.orderly += u64::from(loss.kind == LossKind::Orderly);
        outage.in_use += u64::from(loss.kind == LossKind::InUse);
        outage.idle += u64::from(loss.kind == LossKind::Idle);
        outage.unread += u64::from(loss.kind == LossKind::Unread);
        outage.has_several_clients |= loss.client != outage.client;
    }

    /// Returns how many of the latest lost connections were this host's.
    pub fn losses_of(&self, host: IpAddr) -> usize {
        self.losses
            .iter()
            .rev()
            .take(limits::LOSSES_COMPARED)
            .filter(|loss| loss.client == host)
            .count()
    }

    /// Counts attempts to connect that have failed.
    pub fn fail(&mut self, failures: Failures) {
        self.failed.get_or_insert_default().add(failures);
        if let Service::NewConnection(_) = self.service {
            self.service = Service::NotSeen;
        }
        if let Some(outage) = &mut self.outage {
            add_failures(outage, failures);
        }
    }

    /// Ends the current outage. `back` is the packet in which the broker has served a new
    /// connection. If no attempt to connect has failed meanwhile, it was no outage, and is dropped.
    fn end_outage(&mut self, back: Option<Stamp>) {
        if let Some(outage) = self.outage.take()
            && outage.failures.is_some()
        {
            if self.past_outages.len() == limits::OUTAGES_KEPT {
                self.past_outages.pop_front();
            }
            self.past_outages.push_back(Outage { back, ..*outage });
        }
    }

    /// Returns all outages, the oldest first. `waiting` are the attempts whose SYNs have had no
    /// answer so far, which count for the current one.
    pub(super) fn outages(&self, waiting: Option<Failures>) -> impl Iterator<Item = Outage> {
        let mut current = self.outage.as_deref().copied();
        if let Some(outage) = &mut current
            && let Some(waiting) = waiting
        {
            add_failures(outage, waiting);
        }
        self.past_outages.iter().copied().chain(current)
    }

    /// Returns what else happened around the end of connection `number` in packet `end`. `waiting`
    /// are the attempts whose SYNs have had no answer so far.
    pub(super) fn aftermath(
        &self,
        number: u64,
        end: Stamp,
        waiting: Option<Failures>,
    ) -> Aftermath {
        let covers = |outage: &Outage| {
            let last = outage
                .failures
                .map_or(outage.last_end, |failures| failures.last);
            (outage.first_end..=last.max(outage.last_end)).contains(&end)
        };
        let mut aftermath = Aftermath {
            outage: self.outages(waiting).find(covers),
            ..Aftermath::default()
        };
        let place = self.losses.partition_point(|loss| loss.stamp < end);
        let nearby = || {
            self.losses
                .range(place.saturating_sub(limits::LOSSES_COMPARED / 2)..)
                .take(limits::LOSSES_COMPARED)
        };
        let Some(own) = nearby().find(|loss| loss.number == number) else {
            return aftermath;
        };

        aftermath.survivor = own.survivor;
        for other in nearby() {
            if other.number == number || other.by != own.by {
                continue;
            }
            if other.stamp.time.minus(own.stamp.time).abs() <= SAME_MOMENT {
                let is_same_host = own.by == Side::Server || other.client == own.client;
                aftermath.ended_together += u64::from(is_same_host);
            } else if own.idle >= SHORTEST_IDLE_TIMEOUT {
                let difference = (other.idle - own.idle).abs();
                aftermath.same_idle += u64::from(difference <= own.idle.times(SAME_IDLE_TOLERANCE));
            }
        }
        aftermath
    }

    /// Returns what the broker did between two packets. `until` must not be earlier than the
    /// broker's latest data, because only its latest pause is kept.
    pub fn meanwhile(&self, since: Stamp, until: Stamp) -> Meanwhile {
        let current_pause = (self.last_sent.unwrap_or(since), until);
        let overlap = |(start, end): (Stamp, Stamp)| end.since(start.max(since));
        let length = overlap(current_pause).max(self.last_pause.map_or(Span::ZERO, overlap));
        if length >= until.since(since).times(MOST_OF_A_WAIT) {
            Meanwhile::Silent {
                length,
                connections: self.open,
            }
        } else {
            Meanwhile::Active
        }
    }
}

/// Counts failed attempts for an outage, if they came soon enough after its start to belong to it.
fn add_failures(outage: &mut Outage, failures: Failures) {
    let is_soon = failures.first.since(outage.last_end) <= RECONNECT_WITHIN;
    if failures.last > outage.first_end && (is_soon || outage.failures.is_some()) {
        failures.add_to(&mut outage.failures);
    }
}
