//! The messages of one channel and direction that wait to be settled.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::Epoch;
use super::subscription::Subscription;
use crate::analysis::correlate::journeys::{DeliveryHistory, Exit, Journeys};
use crate::analysis::observation::Awaited;
use crate::limits::Limit;
use crate::model::{MessageId, Stamp};
use crate::util::budget::Share;

#[derive(Clone)]
pub struct Entry {
    pub tag: u64,
    pub id: MessageId,
    pub stamp: Stamp,
    /// If it is not the current one, the settlement may have been lost.
    pub epoch: Epoch,
    pub history: Option<DeliveryHistory>,
    /// For a delivery.
    pub subscription: Option<Rc<Subscription>>,
}

impl Entry {
    pub fn awaited(&self) -> Awaited<'_> {
        Awaited {
            id: self.id,
            tag: self.tag,
            sent: self.stamp,
            consumer: self.subscription.as_deref().map(Subscription::as_consumer),
        }
    }
    /// A delivery to a consumer that subscribed before the capture began may need no ack.
    pub fn is_owed(&self) -> bool {
        self.subscription
            .as_ref()
            .is_none_or(|subscription| subscription.state.borrow().owes_acks())
    }

    /// Returns whether it counts against its channel's prefetch, which a get does not.
    pub fn fills_window(&self, epoch: Epoch) -> bool {
        self.epoch == epoch
            && self
                .subscription
                .as_ref()
                .is_some_and(|subscription| subscription.tag.is_some())
    }

    /// Returns whether a settlement would have been seen.
    pub fn is_certain(&self, epoch: Epoch) -> bool {
        self.epoch == epoch && epoch.is_two_sided() && self.is_owed()
    }

    /// It is outstanding no more. Returns the change to its channel's count of unsettled deliveries.
    pub fn uncount(&self, epoch: Epoch) -> i32 {
        let Some(subscription) = self.subscription.as_ref().filter(|_| self.epoch == epoch) else {
            return 0;
        };
        subscription.count(-1, epoch);
        -i32::from(self.fills_window(epoch))
    }

    pub fn requeue(&self, journeys: &mut Journeys) {
        self.leave(Exit::Requeued, journeys);
    }

    /// A delivery has left its consumer, and may be seen again.
    pub fn leave(&self, exit: Exit, journeys: &mut Journeys) {
        if let Some(history) = self.history.filter(|_| self.subscription.is_some()) {
            journeys.give_back(history, exit);
        }
    }
}

type Slot = (u64, Option<Entry>);

/// In the order of their tags. One that is settled out of turn leaves its slot empty. The first never is.
pub struct Outstanding {
    slots: VecDeque<Slot>,
    count: Share,
}

impl Outstanding {
    pub fn new(count: Share) -> Self {
        Outstanding {
            slots: VecDeque::new(),
            count,
        }
    }

    pub fn len(&self) -> usize {
        self.count.size()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.slots.iter().filter_map(|(_, entry)| entry.as_ref())
    }

    /// The index of the first tag that is not below this one.
    fn index_of(&self, tag: u64) -> usize {
        let guess = self
            .slots
            .front()
            .map_or(0, |(first, _)| tag.saturating_sub(*first) as usize);
        match self.slots.get(guess) {
            Some((found, _)) if guess == 0 || *found == tag && self.slots[guess - 1].0 < tag => {
                guess
            }
            _ => self.slots.partition_point(|(found, _)| *found < tag),
        }
    }

    pub fn get(&self, tag: u64) -> Option<&Entry> {
        match self.slots.front()? {
            (first, slot) if *first == tag => slot.as_ref(),
            _ => self
                .slots
                .get(self.index_of(tag))?
                .1
                .as_ref()
                .filter(|entry| entry.tag == tag),
        }
    }

    pub fn insert(&mut self, entry: Entry) -> Result<(), &'static Limit> {
        self.count.grow(1)?;
        // The messages of a batch come in one packet, and share a tag.
        let is_batched = |last: &Entry| last.tag == entry.tag && last.stamp == entry.stamp;
        if self
            .slots
            .back()
            .is_none_or(|(last, slot)| *last < entry.tag || slot.as_ref().is_some_and(is_batched))
        {
            self.slots.push_back((entry.tag, Some(entry)));
        } else {
            self.insert_out_of_turn(entry);
        }
        Ok(())
    }

    fn insert_out_of_turn(&mut self, entry: Entry) {
        let index = self.index_of(entry.tag);
        match &mut self.slots[index] {
            (tag, slot) if *tag == entry.tag => {
                self.count.shrink(slot.replace(entry).is_some().into())
            }
            _ => self.slots.insert(index, (entry.tag, Some(entry))),
        }
    }

    /// Hands over the entries in this range that `wanted` accepts.
    pub fn remove(
        &mut self,
        tags: &RangeInclusive<u64>,
        wanted: impl Fn(&Entry) -> bool,
        mut take: impl FnMut(Entry),
    ) {
        let is_due = |(tag, slot): &mut Slot| {
            slot.as_ref()
                .is_none_or(|it| tags.contains(tag) && wanted(it))
        };
        while let Some((_, slot)) = self.slots.pop_front_if(is_due) {
            if let Some(entry) = slot {
                self.count.shrink(1);
                take(entry);
            }
        }
        if self
            .slots
            .front()
            .is_some_and(|(first, _)| first < tags.end())
        {
            self.remove_out_of_turn(tags, &wanted, &mut take);
        }
        self.tidy();
    }

    fn remove_out_of_turn(
        &mut self,
        tags: &RangeInclusive<u64>,
        wanted: &dyn Fn(&Entry) -> bool,
        take: &mut dyn FnMut(Entry),
    ) {
        let start = self.index_of(*tags.start());
        for (_, slot) in self
            .slots
            .range_mut(start..)
            .take_while(|(tag, _)| tag <= tags.end())
        {
            if let Some(entry) = slot.take_if(|entry| wanted(entry)) {
                self.count.shrink(1);
                take(entry);
            }
        }
    }

    pub fn remove_oldest(&mut self) -> Option<Entry> {
        let oldest = self.slots.pop_front()?.1?;
        self.count.shrink(1);
        while self
            .slots
            .pop_front_if(|(_, slot)| slot.is_none())
            .is_some()
        {}
        self.tidy();
        Some(oldest)
    }

    /// Keeps the empty slots from outnumbering the rest.
    fn tidy(&mut self) {
        if self.slots.len() > 2 * self.len() + 64 {
            self.slots.retain(|(_, slot)| slot.is_some());
        }
        if self.slots.is_empty() && self.slots.capacity() > 1024 {
            self.slots = VecDeque::new();
        }
    }
}
