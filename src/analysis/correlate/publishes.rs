//! Remembers the latest publishes, and chooses the one that a delivery goes back to.
//!
//! A delivery usually has the [`Identity`] of its publish. One that has crossed to or from a
//! protocol without [ids](Ids) may not, and is then looked up by its content alone.
//!
//! Publishes with the same identity are *twins*. Each queue is taken to deliver them in order, and
//! its *cursor* points at the one that it delivered last.

use std::collections::VecDeque;

use super::identity::{Identity, KnownBy, QueueKey, SourceQueue};
use super::queue_start::{QueueStart, UnknownPlaces};
use super::twins::{Serial, TwinLists};
use super::vhost::Vhost;
use crate::analysis::names::hash;
use crate::limits;
use crate::model::{Entity, Ids, MatchedBy, Message, MessageId, Published, RouteHash, Stamp, Time};

/// A search for the first twin that a new subscriber can have been sent goes back this far.
const TWINS_TRACED_BACK: usize = 4096;

/// How many old publishes are forgotten at once. They have left the processor's cache, and it
/// fetches them faster in a row than one at a time.
const FORGOTTEN_AT_ONCE: usize = 64;

/// The latest publishes. Every identity in here is one [within](Identity::within) a virtual host.
#[derive(Default)]
pub struct Publishes {
    /// The publishes, the oldest first.
    kept: VecDeque<Publish>,
    /// The serial number of the first one in `kept`.
    oldest: Serial,
    by_identity: TwinLists,
    /// The same publishes by their content. Few captures need this, so it is made on first use.
    by_content: Option<TwinLists>,
    /// The queues for which it is unknown which twin they deliver next.
    unknown_places: UnknownPlaces,
    /// Whether some publish was made in a protocol without ids.
    has_publish_without_ids: bool,
    /// Whether a publish has been forgotten while it still waited for its first delivery.
    pub has_forgotten_undelivered: bool,
}

struct Publish {
    identity: Identity,
    /// The identity of its content. If the body is not whole, this is its own identity.
    content: Identity,
    matched_by: MatchedBy,
    /// Whether its protocol carries message ids and correlation ids.
    ids: Ids,
    /// The hash of its [common route](Message::common_route).
    route: RouteHash,
    destination_kind: Option<Entity>,
    id: MessageId,
    stamp: Stamp,
    /// Its [`fingerprint`].
    fingerprint: u16,
    /// Its [`correlation`].
    correlation: u16,
    state: State,
}

// Hundreds of thousands of these are kept, so their size matters.
const _: () = assert!(size_of::<Publish>() <= 64);

/// What has become of a publish.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// No delivery of it has been seen.
    Waiting,
    Delivered,
    /// No queue has it, because it was rolled back, refused or returned.
    Void,
}

/// A delivery whose publish is sought.
#[derive(Clone, Copy)]
pub struct Sought<'a, 'm> {
    pub message: &'a Message<'m>,
    /// Its identity, and what that was made from.
    pub known_by: KnownBy,
    pub source: SourceQueue,
    /// Where in the queue its consumer started.
    pub start: QueueStart,
}

/// Returns a short hash of the routing key and the size. It tells apart most twins that share no
/// more than a message id.
fn fingerprint(message: &Message<'_>) -> u16 {
    hash((message.common_route().key, message.body.size)) as u16
}

/// Returns a short hash of the correlation id, which is 0 only if there is none.
fn correlation(message: &Message<'_>) -> u16 {
    message
        .correlation_id
        .map_or(0, |id| (hash(id) as u16).max(1))
}

/// Returns whether a message was sent straight to a queue, or to a topic or an exchange. Returns
/// `None` if its route does not show that, or if it has been dead-lettered since.
fn destination_kind(message: &Message<'_>) -> Option<Entity> {
    match message.common_route().exchange? {
        _ if message.death.is_some() => None,
        [] => Some(Entity::Queue),
        _ => Some(Entity::Exchange),
    }
}

impl Publish {
    /// Returns whether this publish or the delivery is in a protocol without ids.
    fn may_have_lost_ids(&self, delivery: &Message<'_>) -> bool {
        self.ids == Ids::Lost || delivery.ids == Ids::Lost
    }

    /// Returns whether one of the two went to a queue and the other to a topic of the same name.
    fn has_other_destination_kind(&self, delivery: &Message<'_>) -> bool {
        let kinds = self.destination_kind.zip(destination_kind(delivery));
        self.may_have_lost_ids(delivery) && kinds.is_some_and(|(own, other)| own != other)
    }
}

impl Publishes {
    fn get(&self, serial: Serial) -> Option<&Publish> {
        self.kept.get(serial.places_after(self.oldest) as usize)
    }

    /// Returns whether some publish has this identity, or has it as that of its content.
    pub fn contains(&self, identity: Identity) -> bool {
        let has_content = |lists: &TwinLists| lists.contains(identity);
        self.by_identity.contains(identity) || self.by_content.as_ref().is_some_and(has_content)
    }

    pub fn has_undelivered(&self) -> bool {
        self.has_forgotten_undelivered
            || self
                .kept
                .iter()
                .any(|publish| publish.state == State::Waiting)
    }

    /// Returns what records say about a publish, or `None` if it has been forgotten.
    pub fn published(&self, serial: Serial) -> Option<Published> {
        let publish = self.get(serial)?;
        Some(Published {
            id: publish.id,
            stamp: publish.stamp,
            matched_by: publish.matched_by,
            was_retained: false,
        })
    }

    pub fn route(&self, serial: Serial) -> Option<RouteHash> {
        Some(self.get(serial)?.route)
    }

    pub fn set_state(&mut self, serial: Serial, state: State) {
        let index = serial.places_after(self.oldest) as usize;
        if let Some(publish) = self.kept.get_mut(index) {
            publish.state = state;
        }
    }

    /// Remembers a publish.
    pub fn add(
        &mut self,
        known_by: KnownBy,
        message: &Message<'_>,
        vhost: Vhost,
        id: MessageId,
        common_route: RouteHash,
        stamp: Stamp,
    ) -> Serial {
        self.make_room();
        let serial = self.oldest.plus(self.kept.len() as u32);
        let content = known_by.content(message).unwrap_or(known_by.identity);
        let publish = Publish {
            identity: known_by.identity.within(vhost),
            content: content.within(vhost),
            matched_by: known_by.matched_by,
            ids: message.ids,
            route: common_route,
            destination_kind: destination_kind(message),
            id,
            stamp,
            fingerprint: fingerprint(message),
            correlation: correlation(message),
            state: State::Waiting,
        };
        self.has_publish_without_ids |= message.ids == Ids::Lost;
        self.by_identity.push(publish.identity);
        if let Some(by_content) = &mut self.by_content {
            by_content.push(publish.content);
        }
        self.kept.push_back(publish);
        serial
    }

    /// Forgets the oldest publishes. One that still waits for its first delivery stays, and keeps
    /// those behind it, until a higher limit is reached.
    fn make_room(&mut self) {
        if self.kept.len() < limits::PUBLISHES_KEPT {
            return;
        }
        while self.kept.len() > limits::PUBLISHES_KEPT - FORGOTTEN_AT_ONCE {
            let is_full = self.kept.len() >= limits::PUBLISHES_WAITING;
            let can_go = |oldest: &mut Publish| is_full || oldest.state != State::Waiting;
            let Some(oldest) = self.kept.pop_front_if(can_go) else {
                return;
            };
            self.has_forgotten_undelivered |= oldest.state == State::Waiting;
            self.by_identity.forget_oldest();
            if let Some(by_content) = &mut self.by_content {
                by_content.forget_oldest();
            }
            self.oldest = self.oldest.plus(1);
        }
    }

    /// Returns the publish in this virtual host that has the delivery's identity, and moves the
    /// queue's cursor to it. That is usually the oldest twin that this queue has not delivered.
    pub fn claim(&mut self, sought: Sought<'_, '_>, vhost: Vhost) -> Option<Serial> {
        let identity = sought.known_by.identity.within(vhost);
        let has_id = sought.known_by.matched_by == MatchedBy::MessageId;
        let fits =
            |publish: &Publish| has_id || !publish.has_other_destination_kind(sought.message);
        let chosen = self.choose_twin(&self.by_identity, identity, sought, fits)?;
        if self.may_have_skipped(&self.by_identity, chosen, sought) {
            self.unknown_places.add(identity, sought.source.key());
            return None;
        }
        self.by_identity
            .move_cursor(identity, sought.source.key(), chosen);
        Some(chosen)
    }

    /// Returns the identity of a delivery's content, if its ids may differ from its publish's. The
    /// first time that they may, it builds the index by content.
    pub fn content_if_ids_may_differ(&mut self, sought: Sought<'_, '_>) -> Option<Identity> {
        if sought.message.ids == Ids::Kept && !self.has_publish_without_ids {
            return None;
        }
        let contents = self.kept.iter().map(|publish| publish.content);
        self.by_content
            .get_or_insert_with(|| TwinLists::of(self.oldest, contents));
        sought.known_by.content(sought.message)
    }

    /// Like [`claim`](Self::claim), for a publish that has only this content in common with the
    /// delivery, where a protocol without ids explains that.
    pub fn claim_by_content(
        &mut self,
        sought: Sought<'_, '_>,
        content: Identity,
        vhost: Vhost,
    ) -> Option<Serial> {
        let message = sought.message;
        let has_id = sought.known_by.matched_by == MatchedBy::MessageId;
        let may_be_its_publish = |publish: &Publish| {
            // A broker may drop ids or add a message id, but it changes none. So two ids that
            // differ belong to two messages.
            let has_other_id = has_id && publish.matched_by == MatchedBy::MessageId;
            let has_other_correlation =
                message.correlation_id.is_some() && publish.correlation != correlation(message);
            publish.may_have_lost_ids(message)
                && !has_other_id
                && !has_other_correlation
                && !publish.has_other_destination_kind(message)
                // Those with the delivery's own identity have had their turn in `claim`.
                && publish.identity != sought.known_by.identity.within(vhost)
        };
        let mut sought = sought;
        sought.known_by.matched_by = MatchedBy::Content;
        let content = content.within(vhost);
        let lists = self.by_content.as_ref()?;
        let chosen = self.choose_twin(lists, content, sought, may_be_its_publish)?;
        if self.may_have_skipped(lists, chosen, sought) {
            self.unknown_places.add(content, sought.source.key());
            return None;
        }
        self.by_content
            .as_mut()?
            .move_cursor(content, sought.source.key(), chosen);
        Some(chosen)
    }

    /// Returns the oldest twin with this identity that the delivery's queue has not delivered, and
    /// that `fits`. One with the delivery's own fingerprint is preferred, if it is among the next few.
    fn choose_twin(
        &self,
        lists: &TwinLists,
        identity: Identity,
        sought: Sought<'_, '_>,
        fits: impl Fn(&Publish) -> bool,
    ) -> Option<Serial> {
        let queue = sought.source.key();
        let position = lists.position(identity, queue)?;
        let has_id = sought.known_by.matched_by == MatchedBy::MessageId;
        // Without the queue there is no telling whose turn it is, since other consumers may have
        // taken some of the twins. No match is better than a wrong one.
        if !has_id
            && position.has_twins
            && (matches!(sought.source, SourceQueue::Unknown(_))
                || self.unknown_places.contains(identity, queue))
        {
            return None;
        }

        // A publish is either returned or delivered, and never both.
        let ruled_out = if queue == QueueKey::RETURNS {
            State::Delivered
        } else {
            State::Void
        };
        let is_eligible = |&serial: &Serial| {
            self.get(serial)
                .is_some_and(|publish| publish.state != ruled_out && fits(publish))
        };
        let next = match (position.next, sought.start) {
            (Some(next), QueueStart::EmptyAt(time))
                if position.has_twins && self.is_before(next, time) =>
            {
                self.first_twin_since(lists, identity, time)
            }
            (next, _) => next,
        };
        let candidates = || {
            std::iter::successors(next, |&serial| lists.next_twin(serial))
                .take(limits::TWINS_SEARCHED)
                .filter(is_eligible)
        };

        let Some(oldest) = candidates().next() else {
            // The queue has delivered every twin. This is the last one again only if its id or its
            // redelivered flag says so. Otherwise the capture lacks its publish.
            let is_repeat = has_id || sought.message.redelivered;
            return position
                .last_delivered
                .filter(|&serial| is_repeat && self.get(serial).is_some_and(&fits));
        };
        if !position.has_twins {
            return Some(oldest);
        }
        let wanted = fingerprint(sought.message);
        let is_alike = |&serial: &Serial| {
            self.get(serial)
                .is_some_and(|publish| publish.fingerprint == wanted)
        };
        let alike = candidates().take(limits::TWINS_COMPARED).find(is_alike);
        Some(alike.unwrap_or(oldest))
    }

    /// Returns whether the delivery's consumer may have started with a later twin than this one.
    fn may_have_skipped(&self, lists: &TwinLists, twin: Serial, sought: Sought<'_, '_>) -> bool {
        matches!(sought.start, QueueStart::UnknownBefore(time) if self.is_before(twin, time))
            && sought.known_by.matched_by == MatchedBy::Content
            && lists.next_twin(twin).is_some()
    }

    fn is_before(&self, serial: Serial, time: Time) -> bool {
        self.get(serial)
            .is_some_and(|publish| publish.stamp.time < time)
    }

    /// Returns the first twin that was published at `time` or later. If none was, it returns the
    /// latest, which the broker may have retained or may still have been routing.
    fn first_twin_since(
        &self,
        lists: &TwinLists,
        identity: Identity,
        time: Time,
    ) -> Option<Serial> {
        let mut twins = lists.latest_first(identity).take(TWINS_TRACED_BACK);
        let latest = twins.next()?;
        let since = twins.take_while(|&serial| !self.is_before(serial, time));
        Some(since.last().unwrap_or(latest))
    }
}
