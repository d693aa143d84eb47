//! Gives a tag to each dispatch and remembers it by consumer, so that the message ids in an ack can
//! be turned into a range of tags.
//!
//! A consumer's name is the text of its id. If the capture began after the broker put that id into
//! its cache, its dispatches give only the number of the slot. Such a consumer is *unnamed*, and is
//! kept under a placeholder made from that number.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::{Bound, RangeInclusive};
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::limits::Limit;
use crate::model::{Acks, Receipt, Transaction};
use crate::protocol::openwire::layout::get;
use crate::protocol::openwire::limits::{CONSUMERS_SEARCHED, UNANSWERED, UNCOMMITTED_ACKS};
use crate::protocol::openwire::object::FieldValue;
use crate::protocol::openwire::table::MESSAGE_ID_FIELDS;
use crate::util::budget::{Budget, Share};

/// The bytes of memory that are charged for a consumer, besides its name.
const CONSUMER_SIZE: usize = 512;
/// The bytes of memory that are charged for each dispatch that is remembered.
const DISPATCH_SIZE: usize = 96;
/// The start of every placeholder. This byte never occurs in UTF-8, and it sorts after all real
/// names.
const PLACEHOLDER_PREFIX: &[u8] = &[0xff];

/// Returns the name under which we keep the consumer in an unknown slot of the broker's cache.
pub fn placeholder_name(slot: u16) -> [u8; 3] {
    let [high, low] = slot.to_be_bytes();
    [PLACEHOLDER_PREFIX[0], high, low]
}

/// Identifies a message among those of one consumer. It is made from the numbers in the message's
/// id, which are known even if the id's producer is in an unknown slot of the cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MessageKey {
    /// The broker's sequence number, or a hash of the id's text if the broker gave it none.
    origin: u64,
    producer_sequence: i64,
}

impl MessageKey {
    pub fn of(message_id: FieldValue<'_>) -> Option<MessageKey> {
        let id = message_id.object()?;
        let origin = match get!(id, MESSAGE_ID_FIELDS.broker_sequence_id).int()? {
            0 => FixedState::default().hash_one(message_id.id()?),
            broker_sequence => broker_sequence as u64,
        };
        let producer_sequence = get!(id, MESSAGE_ID_FIELDS.producer_sequence_id).int()?;
        Some(MessageKey {
            origin,
            producer_sequence,
        })
    }
}

/// Whether a consumer takes messages from its destination, or only looks at them.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadMode {
    Consume,
    Browse,
}

/// One consumer, with the dispatches that it has not acknowledged yet.
pub struct Consumer {
    name: Rc<[u8]>,
    pub acks: Acks,
    pub mode: ReadMode,
    /// The tag of each message's latest dispatch.
    tag_by_key: HashMap<MessageKey, u64>,
    /// The message of each dispatch, from the oldest to the latest.
    key_by_tag: BTreeMap<u64, MessageKey>,
    /// The dispatches of an unnamed consumer that were acked in a transaction which is still open.
    /// They are kept apart, so that a later ack in that transaction does not settle them again.
    set_aside: BTreeMap<u64, MessageKey>,
    /// Whether old dispatches have been forgotten for lack of room.
    pub has_dropped_dispatches: bool,
    memory: Share,
}

/// An ack in a transaction that has not ended. Its dispatches are still remembered, because after a
/// rollback the client acknowledges them again.
struct UncommittedAck {
    consumer: Rc<[u8]>,
    first_tag: u64,
}

/// The consumers of one connection.
pub struct Consumers {
    by_name: BTreeMap<Rc<[u8]>, Consumer>,
    /// The acks that wait for their transactions, by the transaction and their last tag.
    uncommitted: BTreeMap<(Transaction, u64), UncommittedAck>,
    /// The tag of the latest dispatch. All the consumers share one sequence of tags.
    last_tag: u64,
    budget: Budget,
}

impl Consumers {
    pub fn new(budget: &Budget) -> Self {
        Consumers {
            by_name: BTreeMap::new(),
            uncommitted: BTreeMap::new(),
            last_tag: 0,
            budget: budget.clone(),
        }
    }

    pub fn get(&self, name: &[u8]) -> Option<&Consumer> {
        self.by_name.get(name)
    }

    /// Adds a consumer, in place of any that has the same name.
    pub fn add(
        &mut self,
        name: &[u8],
        acks: Acks,
        mode: ReadMode,
    ) -> Result<&mut Consumer, &'static Limit> {
        let mut memory = self.budget.share();
        memory.grow(CONSUMER_SIZE + name.len())?;
        let name = Rc::<[u8]>::from(name);
        let consumer = Consumer {
            name: name.clone(),
            acks,
            mode,
            tag_by_key: HashMap::default(),
            key_by_tag: BTreeMap::new(),
            set_aside: BTreeMap::new(),
            has_dropped_dispatches: false,
            memory,
        };
        self.by_name.remove(&name);
        Ok(self.by_name.entry(name).or_insert(consumer))
    }

    /// Removes the consumer with this id, or all those of the session or the connection with this
    /// id, and returns their names.
    pub fn remove(&mut self, id: &[u8]) -> Vec<Rc<[u8]>> {
        // A consumer's id starts with its session's, and that starts with its connection's.
        let prefix = [id, b":"].concat();
        let removed = self.starting_with(&prefix).chain(self.get(id));
        let names: Vec<_> = removed.map(Consumer::name).collect();
        for name in &names {
            self.by_name.remove(name);
        }
        names
    }

    /// Removes the unnamed consumers, for when their slots may have been given to others.
    pub fn remove_unnamed(&mut self) {
        self.by_name.split_off(PLACEHOLDER_PREFIX);
    }

    pub fn has_unnamed(&self) -> bool {
        self.starting_with(PLACEHOLDER_PREFIX).next().is_some()
    }

    fn starting_with<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a Consumer> {
        self.by_name
            .range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded))
            .map(|(_, consumer)| consumer)
            .take_while(move |consumer| consumer.name.starts_with(prefix))
    }

    /// Gives the next tag to a dispatch, and adds its consumer if that is not known yet. Each
    /// consumer's latest `capacity` dispatches are remembered.
    pub fn dispatch(
        &mut self,
        name: &[u8],
        key: MessageKey,
        capacity: usize,
    ) -> Result<Receipt, &'static Limit> {
        self.last_tag += 1;
        let tag = self.last_tag;
        let consumer = match self.by_name.get_mut(name) {
            Some(consumer) => consumer,
            None => self.add(name, Acks::Unknown, ReadMode::Consume)?,
        };
        consumer.remember(tag, key, capacity)
    }

    /// Finds the dispatch of the message that an ack names, and returns its consumer and its tag.
    /// `name` is the consumer that the ack gives, or `None` if that is in an unknown slot.
    ///
    /// If that consumer was not sent the message, the others that the ack can be from are searched.
    /// Exactly one of them must have been sent it.
    pub fn find_dispatch(
        &mut self,
        name: Option<&[u8]>,
        key: MessageKey,
    ) -> Option<(&mut Consumer, u64)> {
        if let Some(name) = name
            && let Some(tag) = self.get(name).and_then(|consumer| consumer.tag_of(key))
        {
            return Some((self.by_name.get_mut(name)?, tag));
        }
        let (name, tag) = self.search_for_dispatch(name, key)?;
        Some((self.by_name.get_mut(&name)?, tag))
    }

    /// Returns the name of the only candidate that was sent this message, and the dispatch's tag.
    fn search_for_dispatch(&self, name: Option<&[u8]>, key: MessageKey) -> Option<(Rc<[u8]>, u64)> {
        let mut matches = self
            .candidates(name)
            .take(CONSUMERS_SEARCHED.max)
            .filter_map(|consumer| Some((consumer, consumer.tag_of(key)?)));
        let (consumer, tag) = matches.next()?;
        matches.next().is_none().then(|| (consumer.name(), tag))
    }

    /// Returns the consumers that an ack from `name` can be from, besides the one of that name. If
    /// the ack gives a name, those are the unnamed ones. If not, they are all of them.
    fn candidates(&self, name: Option<&[u8]>) -> impl Iterator<Item = &Consumer> {
        self.starting_with(if name.is_some() {
            PLACEHOLDER_PREFIX
        } else {
            b""
        })
    }

    /// Returns a limit of ours that may be why no dispatch was found for an ack from `name`.
    pub fn limit_behind_unmatched_ack(&self, name: Option<&[u8]>) -> Option<&'static Limit> {
        let named = name.and_then(|name| self.get(name));
        let mut searched = self
            .candidates(name)
            .take(CONSUMERS_SEARCHED.max)
            .chain(named);
        if searched.any(|consumer| consumer.has_dropped_dispatches) {
            Some(&UNANSWERED)
        } else if self.candidates(name).nth(CONSUMERS_SEARCHED.max).is_some() {
            Some(&CONSUMERS_SEARCHED)
        } else {
            None
        }
    }

    /// Keeps an ack until its transaction ends. An error names the limit for which one was dropped.
    pub fn add_uncommitted_ack(
        &mut self,
        transaction: Transaction,
        consumer: Rc<[u8]>,
        tags: RangeInclusive<u64>,
    ) -> Result<(), &'static Limit> {
        let (first_tag, last_tag) = tags.into_inner();
        let ack = UncommittedAck {
            consumer,
            first_tag,
        };
        self.uncommitted.insert((transaction, last_tag), ack);
        if self.uncommitted.len() > UNCOMMITTED_ACKS.max {
            self.uncommitted.pop_first();
            return Err(&UNCOMMITTED_ACKS);
        }
        Ok(())
    }

    /// Forgets a transaction's acks, and the dispatches that they have now settled.
    pub fn commit(&mut self, transaction: Transaction) {
        let acks = self
            .uncommitted
            .extract_if(keys_of(transaction), |_, _| true);
        for ((_, last_tag), ack) in acks {
            if let Some(consumer) = self.by_name.get_mut(&ack.consumer) {
                consumer.restore(ack.first_tag..=last_tag);
                consumer.forget(ack.first_tag..=last_tag);
            }
        }
    }

    /// Forgets a transaction's acks. Their dispatches are still unsettled, and stay.
    pub fn roll_back(&mut self, transaction: Transaction) {
        let acks = self
            .uncommitted
            .extract_if(keys_of(transaction), |_, _| true);
        for ((_, last_tag), ack) in acks {
            if let Some(consumer) = self.by_name.get_mut(&ack.consumer) {
                consumer.restore(ack.first_tag..=last_tag);
            }
        }
    }
}

/// Returns the range of keys under which a transaction's acks are kept.
fn keys_of(transaction: Transaction) -> RangeInclusive<(Transaction, u64)> {
    (transaction, 0)..=(transaction, u64::MAX)
}

impl Consumer {
    pub fn name(&self) -> Rc<[u8]> {
        self.name.clone()
    }

    /// Returns whether we know the consumer only by a slot of the broker's cache.
    pub fn is_unnamed(&self) -> bool {
        self.name.starts_with(PLACEHOLDER_PREFIX)
    }

    /// Returns the tag of this message's latest dispatch, if that is still unsettled.
    pub fn tag_of(&self, key: MessageKey) -> Option<u64> {
        self.tag_by_key.get(&key).copied()
    }

    /// Returns the tags of its unsettled dispatches in this range.
    pub fn tags_in(&self, tags: RangeInclusive<u64>) -> impl Iterator<Item = u64> {
        self.key_by_tag.range(tags).map(|(&tag, _)| tag)
    }

    /// Remembers a dispatch, and forgets the oldest if there are `capacity` of them already.
    fn remember(
        &mut self,
        tag: u64,
        key: MessageKey,
        capacity: usize,
    ) -> Result<Receipt, &'static Limit> {
        if self.acks == Acks::Automatic {
            return Ok(Receipt::None);
        }
        if self.key_by_tag.len() >= capacity
            && let Some((&oldest, _)) = self.key_by_tag.first_key_value()
        {
            self.has_dropped_dispatches = true;
            self.forget(oldest..=oldest);
        }

        self.memory.grow(DISPATCH_SIZE)?;
        self.tag_by_key.insert(key, tag);
        self.key_by_tag.insert(tag, key);
        Ok(if self.acks == Acks::Manual {
            Receipt::Owed(tag)
        } else {
            Receipt::Possible(tag)
        })
    }

    /// Forgets the dispatches whose tags are in this range.
    pub fn forget(&mut self, tags: RangeInclusive<u64>) {
        for (tag, key) in self.key_by_tag.extract_if(tags, |_, _| true) {
            // If the message has been dispatched again since, it keeps its later tag.
            if let Some(latest) = self.tag_by_key.remove(&key)
                && latest != tag
            {
                self.tag_by_key.insert(key, latest);
            }
            self.memory.shrink(DISPATCH_SIZE);
        }
    }

    /// Keeps the dispatches in this range out of [`tags_in`](Self::tags_in) until their transaction
    /// ends.
    pub fn set_aside(&mut self, tags: RangeInclusive<u64>) {
        let dispatches = self.key_by_tag.extract_if(tags, |_, _| true);
        self.set_aside.extend(dispatches);
    }

    /// Undoes [`set_aside`](Self::set_aside) for the dispatches in this range.
    fn restore(&mut self, tags: RangeInclusive<u64>) {
        let dispatches = self.set_aside.extract_if(tags, |_, _| true);
        self.key_by_tag.extend(dispatches);
    }
}
