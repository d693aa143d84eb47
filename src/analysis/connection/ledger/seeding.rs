//! Fills the ledger of a connection that was already open with the channels and consumers that
//! `--broker-state` lists for it.

use super::connection_ledger::Ledger;
use super::context::Context;
use super::subscription::ListedCounts;
use crate::model::{Acks, Fact, ListedChannel, ListedQueue, Prefetch, Scope, Sharing, Source};

impl Ledger {
    /// Adds a channel and its consumers. `find_queue` looks up a queue of the connection's virtual
    /// host.
    pub fn seed<'a>(
        &mut self,
        listed: &ListedChannel,
        find_queue: impl Fn(&str) -> Option<&'a ListedQueue>,
        context: &mut Context<'_>,
    ) {
        let scope = Scope(listed.number.into());
        let Some(channel) = self.channel(scope, Some(listed.number), context.budgets) else {
            return;
        };
        channel.has_confirms = listed.confirms == Some(true);
        channel.has_listed_counts = true;
        let has_shared_limit = matches!(listed.shared_prefetch, Prefetch::Limit(_));

        for consumer in &listed.consumers {
            let tag = Some(consumer.tag.as_bytes());
            let name = Fact::new(Some(consumer.queue.as_bytes().into()), Source::BrokerState);
            let subscription = channel.consumers.subscribe(tag, name, None, context);
            let mut state = subscription.state.borrow_mut();
            if consumer.acks != Acks::Unknown {
                state.acks.learn(consumer.acks, Source::BrokerState);
            }
            let prefetch = match consumer.prefetch {
                Prefetch::Unlimited if has_shared_limit => listed.shared_prefetch,
                own => own,
            };
            if prefetch != Prefetch::Unknown {
                state.prefetch.learn(prefetch, Source::BrokerState);
            }

            let queue = find_queue(&consumer.queue);
            if queue.is_some_and(|queue| queue.is_stream) {
                state.sharing = Sharing::Stream;
            }
            state.pace.last_active = context.stamp;
            state.listed = Some(ListedCounts {
                unacked: listed
                    .unacked
                    .unwrap_or(0)
                    .saturating_sub(room_of_others(listed, &consumer.tag)),
                consumers: queue.and_then(|queue| queue.consumers),
                ready: queue.and_then(|queue| queue.ready).unwrap_or(0),
            });
        }
    }
}

/// Returns how many deliveries the channel's other consumers can hold in all.
fn room_of_others(channel: &ListedChannel, tag: &str) -> u32 {
    let others = channel
        .consumers
        .iter()
        .filter(|other| other.tag != tag && other.acks != Acks::Automatic);
    others.fold(0, |room, other| match other.prefetch {
        Prefetch::Limit(limit) => room.saturating_add(limit),
        Prefetch::Unlimited | Prefetch::Unknown => u32::MAX,
    })
}
