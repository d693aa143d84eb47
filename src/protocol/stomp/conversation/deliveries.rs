//! Remembers the subscriptions and their unacknowledged deliveries. An ack quotes a delivery's id,
//! and the ledger knows it by the tag that we have given it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::rc::Rc;

use foldhash::HashMap;

use crate::limits::Limit;
use crate::model::{Sharing, Source, Transaction};
use crate::protocol::stomp::limits::{
    COPIES_SEARCHED, ENTRY_SIZE, PRESUMED_ACKED, SUBSCRIPTIONS, UNACKED, UNACKED_IN_UNKNOWN_MODE,
    UNCOMMITTED_ACKS,
};
use crate::util::budget::{Budget, Share};

/// A subscription's id, or its destination if it has none.
pub type SubscriptionId = Rc<[u8]>;

/// How a subscription acknowledges its deliveries, which the `ack` header of its `SUBSCRIBE` sets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AckMode {
    /// The subscription sends no acks.
    Auto,
    /// An ack also covers the subscription's earlier deliveries.
    Client,
    /// An ack covers only the delivery that it names.
    ClientIndividual,
    /// The `SUBSCRIBE` was not captured, but the mode is known to be one of the two that send acks.
    EitherClient,
    /// The `SUBSCRIBE` was not captured, and nothing shows whether acks are sent.
    Unknown,
}

pub struct Subscription {
    pub id: SubscriptionId,
    pub mode: AckMode,
    /// How its destination hands out messages, or `None` if the `SUBSCRIBE` was not captured.
    pub sharing: Option<Sharing>,
    /// The hash of each unacknowledged delivery's id, by its tag.
    unacked: BTreeMap<u64, u64>,
    /// This counts the subscription against the budget, until it is dropped.
    _memory: Share,
}

/// The deliveries that one ack settles.
pub struct Acked {
    pub subscription: SubscriptionId,
    pub tags: RangeInclusive<u64>,
    /// Whether the wire shows that the ack covers all of these tags, or we have inferred it.
    pub pairing: Source,
}

/// The subscriptions of one connection, and their unacknowledged deliveries.
pub struct Deliveries {
    subscriptions: HashMap<SubscriptionId, Subscription>,
    /// The subscription of each unacknowledged delivery, by the hash of its id and its tag. Several
    /// subscriptions can get a message under one id.
    by_id: BTreeMap<(u64, u64), SubscriptionId>,
    /// The latest deliveries that an ack of an unknown mode was assumed to cover. Each has the hash
    /// of its id, and its subscription.
    presumed_acked: VecDeque<(u64, SubscriptionId)>,
    /// The acks that wait for a commit, by their transactions and their last tags.
    uncommitted: BTreeMap<(Transaction, u64), Acked>,
    last_tag: u64,
    /// Whether deliveries have been dropped for lack of room since the last ack that matched none.
    has_forgotten: bool,
    budget: Budget,
    /// The memory of `by_id` and `uncommitted`.
    memory: Share,
}

impl Deliveries {
    pub fn new(budget: &Budget) -> Self {
        Deliveries {
            subscriptions: HashMap::default(),
            by_id: BTreeMap::new(),
            presumed_acked: VecDeque::new(),
            uncommitted: BTreeMap::new(),
            last_tag: 0,
            has_forgotten: false,
            budget: budget.clone(),
            memory: budget.share(),
        }
    }

    pub fn subscription(&self, id: &[u8]) -> Option<&Subscription> {
        self.subscriptions.get(id)
    }

    /// Returns the connection's subscription if it has just one.
    pub fn only_subscription(&self) -> Option<&Subscription> {
        let is_alone = self.subscriptions.len() == 1;
        is_alone.then(|| self.subscriptions.values().next())?
    }

    /// Adds a subscription, or changes the one with this id.
    pub fn subscribe(
        &mut self,
        id: &[u8],
        mode: AckMode,
        sharing: Option<Sharing>,
    ) -> Result<(), &'static Limit> {
        if let Some(known) = self.subscriptions.get_mut(id) {
            known.mode = mode;
            known.sharing = sharing;
            return Ok(());
        }
        if self.subscriptions.len() == SUBSCRIPTIONS.max {
            return Err(&SUBSCRIPTIONS);
        }
        let mut memory = self.budget.share();
        memory.grow(ENTRY_SIZE + id.len())?;
        let subscription = Subscription {
            id: id.into(),
            mode,
            sharing,
            unacked: BTreeMap::new(),
            _memory: memory,
        };
        self.subscriptions
            .insert(subscription.id.clone(), subscription);
        Ok(())
    }

    /// Forgets a subscription that has ended, unless it has deliveries that can still be settled.
    pub fn remove_if_settled(&mut self, id: &[u8]) {
        if self
            .subscription(id)
            .is_some_and(|known| known.unacked.is_empty())
        {
            self.subscriptions.remove(id);
        }
    }

    /// Remembers a delivery, whose id has this hash, and returns its tag.
    pub fn add(&mut self, subscription: &[u8], id: u64) -> Result<u64, &'static Limit> {
        // ActiveMQ delivers a message again under its old id.
        if let Some((earlier, _)) = self.find(id, Some(subscription)) {
            self.forget(subscription, earlier..=earlier);
        }
        if self.by_id.len() == UNACKED.max {
            return Err(&UNACKED);
        }
        let receiver = self
            .subscriptions
            .get_mut(subscription)
            .ok_or(&SUBSCRIPTIONS)?;
        self.memory.grow(ENTRY_SIZE)?;
        self.last_tag += 1;
        receiver.unacked.insert(self.last_tag, id);
        self.by_id.insert((id, self.last_tag), receiver.id.clone());

        if receiver.mode == AckMode::Unknown
            && receiver.unacked.len() > UNACKED_IN_UNKNOWN_MODE
            && let Some((&oldest, _)) = receiver.unacked.first_key_value()
        {
            self.forget(subscription, oldest..=oldest);
            self.has_forgotten = true;
        }
        Ok(self.last_tag)
    }

    /// Returns the tag and the subscription of the oldest delivery with this id. If a subscription
    /// is given, only its deliveries count.
    fn find(&self, id: u64, subscription: Option<&[u8]>) -> Option<(u64, SubscriptionId)> {
        let mut copies = self
            .by_id
            .range((id, 0)..=(id, u64::MAX))
            .take(COPIES_SEARCHED);
        let (&(_, tag), receiver) = copies
            .find(|(_, receiver)| subscription.is_none_or(|wanted| *wanted == ***receiver))?;
        Some((tag, receiver.clone()))
    }

    /// Returns what an ack settles, or `None` if it names no delivery that is remembered.
    ///
    /// If the mode was not captured, an ack is taken to cover the earlier deliveries, until one of
    /// those gets an ack of its own. Otherwise a healthy consumer would seem to leave them
    /// unsettled.
    pub fn acked_by(&mut self, id: u64, subscription: Option<&[u8]>) -> Option<Acked> {
        let found = self.find(id, subscription).or_else(|| self.find(id, None));
        let Some((tag, subscription)) = found else {
            let (_, subscription) = self.presumed_acked.iter().find(|(known, _)| *known == id)?;
            self.subscriptions.get_mut(subscription)?.mode = AckMode::ClientIndividual;
            return None;
        };
        let receiver = self.subscriptions.get_mut(&subscription)?;
        let (&oldest, _) = receiver.unacked.first_key_value()?;
        let (first, pairing) = match receiver.mode {
            AckMode::Client => (oldest, Source::Wire),
            AckMode::ClientIndividual | AckMode::Auto => (tag, Source::Wire),
            AckMode::EitherClient | AckMode::Unknown => {
                receiver.mode = AckMode::EitherClient;
                for (_, &id) in receiver.unacked.range(..tag).take(PRESUMED_ACKED) {
                    if self.presumed_acked.len() == PRESUMED_ACKED {
                        self.presumed_acked.pop_front();
                    }
                    self.presumed_acked.push_back((id, subscription.clone()));
                }
                (oldest, Source::Inferred)
            }
        };
        Some(Acked {
            subscription,
            tags: first..=tag,
            pairing,
        })
    }

    /// Returns whether deliveries have been forgotten since the last call.
    pub fn take_forgotten(&mut self) -> bool {
        std::mem::take(&mut self.has_forgotten)
    }

    /// Forgets those of a subscription's deliveries that have these tags.
    pub fn forget(&mut self, subscription: &[u8], tags: RangeInclusive<u64>) {
        let Some(receiver) = self.subscriptions.get_mut(subscription) else {
            return;
        };
        for (tag, id) in receiver.unacked.extract_if(tags, |_, _| true) {
            self.by_id.remove(&(id, tag));
            self.memory.shrink(ENTRY_SIZE);
        }
    }

    /// Keeps an ack until its transaction ends, because its deliveries can be acknowledged again
    /// after an abort. Without room for it, they are forgotten at once.
    pub fn add_uncommitted_ack(&mut self, transaction: Transaction, acked: Acked) {
        if self.uncommitted.len() == UNCOMMITTED_ACKS || self.memory.grow(ENTRY_SIZE).is_err() {
            self.forget(&acked.subscription, acked.tags);
            self.has_forgotten = true;
        } else if self
            .uncommitted
            .insert((transaction, *acked.tags.end()), acked)
            .is_some()
        {
            self.memory.shrink(ENTRY_SIZE);
        }
    }

    /// Forgets a transaction's acks, and the deliveries that they have now settled.
    pub fn commit(&mut self, transaction: Transaction) {
        for acked in self.take_acks(transaction) {
            self.forget(&acked.subscription, acked.tags);
        }
    }

    /// Forgets a transaction's acks. Their deliveries are still unsettled, and stay.
    pub fn roll_back(&mut self, transaction: Transaction) {
        self.take_acks(transaction);
    }

    fn take_acks(&mut self, transaction: Transaction) -> Vec<Acked> {
        let keys = (transaction, 0)..=(transaction, u64::MAX);
        let acks = self.uncommitted.extract_if(keys, |_, _| true);
        let acks: Vec<_> = acks.map(|(_, acked)| acked).collect();
        self.memory.shrink(acks.len() * ENTRY_SIZE);
        acks
    }
}
