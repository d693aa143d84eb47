//! Keeps a [`Broker`] for each address that clients connect to, and follows their TCP handshakes to
//! find the attempts that fail.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::rc::Rc;

use super::active::ActiveMap;
use super::broker::Broker;
use crate::analysis::findings::CaptureJudge;
use crate::analysis::findings::thresholds::{
    NEXT_ADDRESS_WITHIN, SYN_LIFETIME, SYN_REPEATED_WITHIN, SYN_UNANSWERED_AFTER,
};
use crate::analysis::observation::{
    Aftermath, CaptureObservation, FailedAttempts, Failure, Failures, Service,
};
use crate::limits;
use crate::model::{Attempt, Progress, Span, Stamp};

/// A broker, which each of its open connections shares.
pub type SharedBroker = Rc<RefCell<Broker>>;

/// All the brokers in the capture, and the attempts to connect whose outcome is still open.
#[derive(Default)]
pub struct Brokers {
    by_address: ActiveMap<SocketAddr, SharedBroker>,
    /// The latest repeat of each SYN that has had no answer, by the packet of its first sending.
    waiting: BTreeMap<Stamp, Attempt>,
    /// The latest refusals and ICMP rejections, the oldest first. They count once the client has
    /// had the time to try another address of the same host.
    refusals: VecDeque<Attempt>,
}

impl Brokers {
    /// Returns the broker at this address. If there is no room for it, it is returned but not kept.
    pub fn at(&mut self, address: SocketAddr, now: Stamp) -> SharedBroker {
        let make = || Rc::new(RefCell::new(Broker::new(address)));
        let kept = self.by_address.get_or_add(address, now.time, make);
        kept.map_or_else(make, |broker| broker.clone())
    }

    /// Notes what has become of an attempt to connect, if its address may be a broker's.
    pub fn attempt(&mut self, attempt: Attempt) {
        if !attempt.on_broker_port && self.by_address.get(&attempt.server).is_none() {
            return;
        }
        self.count_old_failures(attempt.stamp);
        self.waiting.remove(&attempt.started);
        match attempt.progress {
            Progress::Repeated => {
                self.waiting.insert(attempt.started, attempt);
            }
            Progress::Refused | Progress::Rejected(_) => self.refusals.push_back(attempt),
            Progress::RejectedAgain => {
                let mut refusals = self.refusals.iter_mut();
                if let Some(first) = refusals.rfind(|refusal| refusal.started == attempt.started) {
                    first.stamp = attempt.stamp;
                }
            }
            Progress::Accepted => {
                for refusal in std::mem::take(&mut self.refusals) {
                    if refusal.started == attempt.started {
                        // A repeat of the rejected SYN has got through, so the attempt has not
                        // failed.
                    } else if refusal.server == attempt.server {
                        // It has to be counted before the broker answers this connection.
                        self.count_failure(refusal);
                    } else if !is_fallback(&refusal, &attempt) {
                        self.refusals.push_back(refusal);
                    }
                }
            }
        }
    }

    /// Counts as failures the attempts that can no longer succeed: refusals that the client has not
    /// followed with a connection to another address of the host, and SYNs that it has given up.
    pub fn count_old_failures(&mut self, now: Stamp) {
        while let Some(&refusal) = self.refusals.front()
            && (now.since(refusal.stamp) > time_to_succeed(&refusal)
                || self.refusals.len() >= limits::WATCHED)
        {
            self.refusals.pop_front();
            self.count_failure(refusal);
        }
        while let Some((_, &oldest)) = self.waiting.first_key_value()
            && (now.since(oldest.stamp) > SYN_LIFETIME || self.waiting.len() >= limits::WATCHED)
        {
            self.waiting.pop_first();
            self.count_failure(oldest);
        }
    }

    /// Counts the latest refusals too, because the input has ended.
    pub fn finish(&mut self) {
        for refusal in std::mem::take(&mut self.refusals) {
            self.count_failure(refusal);
        }
    }

    fn count_failure(&mut self, attempt: Attempt) {
        self.at(attempt.server, attempt.stamp)
            .borrow_mut()
            .fail(as_failure(&attempt));
    }

    /// Returns, for each server, the attempts that have waited long for an answer to their SYNs.
    fn unanswered(&self, now: Stamp) -> BTreeMap<SocketAddr, Option<Failures>> {
        let mut by_server = BTreeMap::new();
        for attempt in self.waiting.values() {
            if now.since(attempt.started) >= SYN_UNANSWERED_AFTER {
                as_failure(attempt).add_to(by_server.entry(attempt.server).or_default());
            }
        }
        by_server
    }

    /// Returns what else happened around the end of one of this broker's connections.
    pub fn aftermath(&self, broker: &Broker, number: u64, end: Stamp, now: Stamp) -> Aftermath {
        // One attempt is enough to show whether there is an outage.
        let is_unanswered = |attempt: &&Attempt| {
            attempt.server == broker.address
                && attempt.stamp > end
                && now.since(attempt.started) >= SYN_UNANSWERED_AFTER
        };
        let waiting = self.waiting.values().find(is_unanswered).map(as_failure);
        broker.aftermath(number, end, waiting)
    }

    /// Reports the outages and the failed attempts so far. Nothing is changed.
    pub fn report(&self, now: Stamp, judge: &mut CaptureJudge) {
        let mut unanswered = self.unanswered(now);
        for broker in self.by_address.values() {
            unanswered.entry(broker.borrow().address).or_default();
        }
        for (server, waiting) in unanswered {
            match self.by_address.get(&server) {
                Some(broker) => self.report_broker(&broker.borrow(), waiting, now, judge),
                None => self.report_broker(&Broker::new(server), waiting, now, judge),
            }
        }
    }

    fn report_broker(
        &self,
        broker: &Broker,
        waiting: Option<Failures>,
        now: Stamp,
        judge: &mut CaptureJudge,
    ) {
        for outage in broker.outages(waiting) {
            judge.observe(CaptureObservation::Outage(outage, now));
        }

        let mut failed = broker.failed.as_deref().copied().unwrap_or_default();
        if let Some(waiting) = waiting {
            failed.add(waiting);
        }
        for failures in failed.iter() {
            let mut outages = broker.outages(waiting);
            judge.observe(CaptureObservation::FailedAttempts(FailedAttempts {
                server: broker.address,
                failures,
                service: self.service(broker, failures),
                outage: outages.find(|outage| outage.failures.is_some()),
            }));
        }
    }

    /// Returns what shows that a broker runs at the address of these failures, or on its host.
    fn service(&self, broker: &Broker, failures: Failures) -> Service {
        match (broker.service, broker.last_sent) {
            // SYNs that still wait have not been counted in the `Broker`, so its `service` does not
            // take them into account.
            (Service::NotSeen, Some(sent))
                if failures.how == Failure::TimedOut && sent > failures.last =>
            {
                Service::OpenConnection(sent)
            }
            (Service::NotSeen, None) => {
                let others = self.by_address.values().map(|other| other.borrow());
                let serving = others.filter(|other| {
                    other.address.ip() == broker.address.ip() && other.last_sent.is_some()
                });
                let port = serving.map(|other| other.address.port()).min();
                port.map_or(Service::NotSeen, Service::OtherPort)
            }
            (service, _) => service,
        }
    }
}

/// Returns how long after a refusal the client may still succeed.
fn time_to_succeed(refusal: &Attempt) -> Span {
    match refusal.progress {
        Progress::Rejected(_) => SYN_REPEATED_WITHIN,
        _ => NEXT_ADDRESS_WITHIN,
    }
}

fn as_failure(attempt: &Attempt) -> Failures {
    let (how, first) = match attempt.progress {
        Progress::Refused => (Failure::Refused, attempt.stamp),
        Progress::Rejected(rejection) => (Failure::Rejected(rejection), attempt.stamp),
        Progress::Repeated | Progress::RejectedAgain | Progress::Accepted => {
            (Failure::TimedOut, attempt.started)
        }
    };
    Failures::one(how, attempt.client.ip(), first, attempt.stamp)
}

/// Returns whether the `accepted` attempt went to another address of the host that refused, as
/// when `localhost` is tried as `::1` and then as `127.0.0.1`.
fn is_fallback(refusal: &Attempt, accepted: &Attempt) -> bool {
    let first = refusal.server;
    let second = accepted.server;
    // Only its timing shows that an attempt in another address family is the same client's.
    let is_same_host = first.is_ipv6() != second.is_ipv6()
        || (first.ip().is_loopback() && second.ip().is_loopback());
    first.port() == second.port()
        && is_same_host
        && accepted.stamp.since(refusal.stamp) <= NEXT_ADDRESS_WITHIN
}
