//! Follows a message from its publish through its deliveries.
//!
//! Nothing on the wire links a delivery to its publish, so a message is recognised by its
//! [`Identity`]. A delivery is looked up in two places:
//!
//! 1. If it shows that it has been delivered before, it continues the history of an equal delivery
//!    that a consumer gave back. This is how redeliveries are counted.
//! 2. Otherwise it starts a history, and claims one of the [`Publishes`] with its identity, or
//!    failing that, with its content.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::identity::{Identity, KnownBy, QueueKey, SourceQueue};
use super::publishes::{Publishes, Sought, State};
use super::queue_start::QueueStart;
use super::twins::Serial;
use super::vhost::Vhost;
use crate::limits;
use crate::model::{MatchedBy, Message, MessageId, Published, RouteHash, Stamp, Time, Wants};

/// What is known of a message's past. The ledger keeps it until the message is settled.
#[derive(Clone, Copy)]
pub struct DeliveryHistory {
    identity: Identity,
    /// The publish that it goes back to, if that was found.
    pub publish: Option<Serial>,
    matched_by: MatchedBy,
    /// Whether no publish was matched, although one has the same content under other ids.
    has_equal_publish: bool,
    pub queue: QueueKey,
    /// How often it has been seen delivered from this queue.
    pub deliveries: u32,
    /// How often it had been dead-lettered for a rejection.
    rejections: u32,
    vhost: Vhost,
}

/// How a delivery has left its consumer without an ack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GivenBack {
    /// It is back in its queue.
    Requeued,
    /// It has left its queue, but can still come back through a dead-letter exchange.
    Rejected,
}

/// How a delivery that was given back will be recognised when it comes again.
#[derive(PartialEq, Eq, Hash)]
struct RedeliveryKey {
    identity: Identity,
    queue: QueueKey,
    /// How many rejections its dead-letter history will show. This is `None` for a requeued
    /// message, which will have its redelivered flag set.
    rejections: Option<u32>,
}

/// Matches each delivery with its publish, and each redelivery with the delivery before it.
#[derive(Default)]
pub struct Journeys {
    /// Set if no output shows what is matched. Every message is then treated as having no identity.
    is_unwanted: bool,
    publishes: Publishes,
    /// The known virtual hosts that have been published to.
    vhosts: BTreeSet<Vhost>,
    /// The last one that was added to `vhosts`, which spares most publishes a search of the set.
    latest_vhost: Vhost,
    /// The deliveries that were given back and may come again, the oldest first for each key.
    given_back: HashMap<RedeliveryKey, VecDeque<DeliveryHistory>>,
    /// How many deliveries `given_back` holds in all.
    given_back_count: usize,
    /// When each persistent session had its first subscription, if the session began in the
    /// capture.
    session_starts: HashMap<QueueKey, Time>,
    /// Whether a delivery went unmatched after some undelivered publish had been forgotten.
    pub is_approximate: bool,
}

impl Journeys {
    pub fn new(wants: Wants) -> Self {
        Journeys {
            is_unwanted: wants == Wants::Commands,
            ..Journeys::default()
        }
    }

    fn identify(&self, message: &Message<'_>) -> Option<KnownBy> {
        if self.is_unwanted {
            return None;
        }
        KnownBy::of(message)
    }

    /// Remembers a publish. Returns `None` if the message has no identity.
    pub fn publish(
        &mut self,
        message: &Message<'_>,
        id: MessageId,
        common_route: RouteHash,
        stamp: Stamp,
        vhost: Vhost,
    ) -> Option<DeliveryHistory> {
        let known_by = self.identify(message)?;
        if vhost != self.latest_vhost
            && vhost != Vhost::UNKNOWN
            && self.vhosts.len() < limits::VHOSTS_SEARCHED
        {
            self.latest_vhost = vhost;
            self.vhosts.insert(vhost);
        }

        let serial = self
            .publishes
            .add(known_by, message, vhost, id, common_route, stamp);
        Some(DeliveryHistory {
            identity: known_by.identity.within(vhost),
            publish: Some(serial),
            matched_by: known_by.matched_by,
            has_equal_publish: false,
            // A publish has no queue yet, and is never given back, so this key is not used.
            queue: QueueKey::RETURNS,
            deliveries: 0,
            rejections: 0,
            vhost,
        })
    }

    /// Notes that a persistent session held no messages at this time.
    pub fn start_session(&mut self, session: QueueKey, time: Time) {
        if self.session_starts.len() < limits::WATCHED {
            self.session_starts.entry(session).or_insert(time);
        }
    }

    pub fn session_start(&self, session: QueueKey) -> Option<Time> {
        self.session_starts.get(&session).copied()
    }

    /// Notes that no queue has this publish, so that no delivery is matched with it.
    pub fn void(&mut self, serial: Serial) {
        self.publishes.set_state(serial, State::Void);
    }

    /// Notes that the broker has nacked this publish.
    ///
    /// One of several queues may still have it, so a delivery with its message id still matches. A
    /// delivery that only has the same content more likely goes back to another publish.
    pub fn nack(&mut self, serial: Serial) {
        let published = self.publishes.published(serial);
        if published.is_some_and(|published| published.matched_by == MatchedBy::Content) {
            self.void(serial);
        }
    }

    /// Notes that a delivery has gone back to the broker, and may be seen again.
    pub fn give_back(&mut self, history: DeliveryHistory, how: GivenBack) {
        if self.given_back_count == limits::PUBLISHES_WAITING {
            self.given_back = HashMap::default();
            self.given_back_count = 0;
        }
        let key = RedeliveryKey {
            identity: history.identity,
            queue: history.queue,
            rejections: match how {
                GivenBack::Requeued => None,
                GivenBack::Rejected => Some(history.rejections.saturating_add(1)),
            },
        };
        self.given_back_count += 1;
        self.given_back
            .entry(key)
            .or_insert_with(|| VecDeque::with_capacity(1))
            .push_back(history);
    }

    /// Returns the history of a delivered or returned message, or `None` if it has no identity.
    pub fn deliver(
        &mut self,
        message: &Message<'_>,
        source: SourceQueue,
        start: QueueStart,
        vhost: Vhost,
    ) -> Option<DeliveryHistory> {
        let known_by = self.identify(message)?;
        let identity = known_by.identity;
        let queue = source.key();
        let rejections = message.death.map_or(0, |death| death.rejections);
        if let Some(earlier) = self.take_earlier_delivery(message, identity, queue, vhost) {
            return Some(DeliveryHistory {
                deliveries: earlier.deliveries.saturating_add(1),
                rejections,
                ..earlier
            });
        }

        // Even a queue that was empty can deliver an older message, if a consumer has requeued it
        // or another queue has dead-lettered it.
        let is_first_delivery = !message.redelivered && message.death.is_none();
        let sought = Sought {
            message,
            known_by,
            source,
            start: match start {
                QueueStart::EmptyAt(_) if !is_first_delivery => QueueStart::Oldest,
                start => start,
            },
        };
        let mut publish = self.claim(sought, vhost);
        let mut matched_by = known_by.matched_by;
        let mut has_equal_publish = false;
        if publish.is_none()
            && let Some(content) = self.publishes.content_if_ids_may_differ(sought)
        {
            publish = self.claim_by_content(sought, content, vhost);
            matched_by = MatchedBy::Content;
            has_equal_publish = publish.is_none() && self.is_published(content, vhost);
        }
        match publish {
            Some(serial) if queue == QueueKey::RETURNS => self.void(serial),
            Some(serial) => self.publishes.set_state(serial, State::Delivered),
            None => self.is_approximate |= self.publishes.has_forgotten_undelivered,
        }
        Some(DeliveryHistory {
            identity,
            publish,
            matched_by,
            has_equal_publish,
            queue,
            deliveries: 1,
            rejections,
            vhost,
        })
    }

    /// Finds a publish with the delivery's identity, and marks it as delivered by that queue.
    fn claim(&mut self, sought: Sought<'_, '_>, vhost: Vhost) -> Option<Serial> {
        self.publishes.claim(sought, vhost).or_else(|| {
            let other_vhost = self.other_vhost(sought.known_by.identity, vhost)?;
            self.publishes.claim(sought, other_vhost)
        })
    }

    /// Claims a publish whose ids the delivery lacks, or to which the broker has added one.
    fn claim_by_content(
        &mut self,
        sought: Sought<'_, '_>,
        content: Identity,
        vhost: Vhost,
    ) -> Option<Serial> {
        self.publishes
            .claim_by_content(sought, content, vhost)
            .or_else(|| {
                let other_vhost = self.other_vhost(content, vhost)?;
                self.publishes
                    .claim_by_content(sought, content, other_vhost)
            })
    }

    /// Returns the publish that a message goes back to, if it was found and is still remembered.
    pub fn published(&self, history: &DeliveryHistory) -> Option<Published> {
        Some(Published {
            matched_by: history.matched_by,
            ..self.publishes.published(history.publish?)?
        })
    }

    /// Returns the route that a message's publish named.
    pub fn published_route(&self, history: &DeliveryHistory) -> Option<RouteHash> {
        self.publishes.route(history.publish?)
    }

    /// Returns whether the capture is known to hold no publish of a delivered message, and no equal
    /// one.
    pub fn lacks_publish(&self, history: &DeliveryHistory) -> bool {
        !self.publishes.has_forgotten_undelivered
            && !history.has_equal_publish
            && !self.is_published(history.identity, history.vhost)
    }

    /// Returns whether a publish has this identity, in the delivery's `own` virtual host or
    /// another.
    fn is_published(&self, identity: Identity, own: Vhost) -> bool {
        [own, Vhost::UNKNOWN]
            .into_iter()
            .chain(self.vhosts.iter().copied())
            .any(|vhost| self.publishes.contains(identity.within(vhost)))
    }

    /// Returns whether some publish is still waiting for its first delivery.
    pub fn has_undelivered(&self) -> bool {
        self.publishes.has_undelivered()
    }

    /// Returns where else to look for a publish that the delivery's `own` virtual host lacks.
    ///
    /// If `own` is known, the publisher's may not have been captured. If it is unknown, any will
    /// do, as long as it is the only one that has such a message.
    fn other_vhost(&self, identity: Identity, own: Vhost) -> Option<Vhost> {
        if own != Vhost::UNKNOWN {
            return Some(Vhost::UNKNOWN);
        }
        let mut holders = self
            .vhosts
            .iter()
            .filter(|&&vhost| self.publishes.contains(identity.within(vhost)));
        let first = *holders.next()?;
        holders.next().is_none().then_some(first)
    }

    /// Takes the history that a message continues, if it was requeued or dead-lettered before.
    fn take_earlier_delivery(
        &mut self,
        message: &Message<'_>,
        identity: Identity,
        queue: QueueKey,
        vhost: Vhost,
    ) -> Option<DeliveryHistory> {
        let key = |rejections| RedeliveryKey {
            identity,
            queue,
            rejections,
        };
        if message.redelivered
            && let Some(requeued) = self.take_given_back(key(None), vhost)
        {
            return Some(requeued);
        }
        let death = message.death?;
        self.take_given_back(key(Some(death.rejections)), vhost)
    }

    /// Takes the oldest delivery with this key that may belong to this virtual host.
    fn take_given_back(&mut self, key: RedeliveryKey, vhost: Vhost) -> Option<DeliveryHistory> {
        let Entry::Occupied(mut waiting) = self.given_back.entry(key) else {
            return None;
        };
        let position = waiting
            .get()
            .iter()
            .take(limits::TWINS_SEARCHED)
            .position(|history| history.vhost.may_be(vhost))?;
        self.given_back_count -= 1;
        let history = waiting.get_mut().remove(position);
        if waiting.get().is_empty() {
            waiting.remove();
        }
        history
    }
}
