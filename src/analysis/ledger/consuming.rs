//! Subscriptions, their deliveries, and deliveries that go back unsettled.

use std::ops::RangeInclusive;

use super::channel::Channel;
use super::tap::{Flow, Standing};
use super::{Booking, Desk, Entry, Upshot};
use crate::analysis::findings::{self, Over};
use crate::analysis::journeys::{Exit, Lane};
use crate::analysis::vhost::Vhost;
use crate::model::*;

pub(super) const EVERY_TAG: RangeInclusive<u64> = 0..=u64::MAX;

#[inline]
pub(super) fn deliver(
    channel: &mut Channel,
    message: &Message<'_>,
    id: MessageId,
    vhost: Vhost,
    booking: &mut Booking,
    desk: &mut Desk<'_>,
) {
    let tap = channel.tap_of(message, desk);
    let (sharing, standing) = {
        let flow = &mut *tap.flow.borrow_mut();
        flow.sharing = flow.sharing.max(message.sharing);
        (flow.sharing, flow.standing)
    };
    let (lane, lane_is_certain) = match (sharing, tap.shared_lane, message.route.exchange) {
        (Sharing::Queue, Some(lane), _) => (lane, true),
        // The default exchange names the queue, even where the subscription was not seen.
        (Sharing::Queue, None, Some([])) => (Lane::of(message.route.key), true),
        (Sharing::Queue, ..) => (tap.own_lane, false),
        // Each subscriber has a copy of its own, as if it had a queue.
        (Sharing::Copies | Sharing::Stream, ..) => (tap.own_lane, true),
    };
    booking.trail = desk.journeys.deliver(message, lane, lane_is_certain, vhost);
    if let Some(trail) = &booking.trail {
        findings::delivery::delivered(desk.cases, message, &tap, trail, desk.stamp);
    }
    let (tag, acks) = match message.receipt {
        _ if standing == Standing::Gone => {
            booking.trail.into_iter().for_each(|trail| desk.journeys.give_back(trail, Exit::Requeued));
            (None, Acks::Automatic)
        }
        Receipt::None => (None, Acks::Automatic),
        Receipt::Owed(tag) => {
            tap.flow.borrow_mut().acks = Acks::Manual;
            (Some(tag), Acks::Manual)
        }
        Receipt::Possible(tag) => (Some(tag), tap.flow.borrow().acks),
    };
    channel.highest_delivery = channel.highest_delivery.max(tag.unwrap_or(0));
    match tag {
        Some(tag) if acks == Acks::Automatic => channel.auto_acked = Some((tag, desk.stamp)),
        Some(tag) => {
            let trail = booking.trail;
            let entry =
                Entry { tag, id, stamp: desk.stamp, epoch: desk.epoch, trail, tap: Some(tap.clone()) };
            channel.await_settlement(
                Side::Client,
                entry,
                matches!(acks, Acks::Manual | Acks::Batched) && desk.epoch.is_two_sided(),
                desk,
            );
        }
        None => {}
    }
    let shared = channel.shared_window(desk.epoch);
    tap.deliver(acks != Acks::Automatic, shared, desk.stamp, desk.epoch, desk.cases);
    (booking.acks, booking.window) = (acks, tap.window(shared, desk.epoch));
    booking.tap = Some(tap);
}

pub(super) fn consumer_effect(
    channel: &mut Channel,
    effect: &Effect<'_>,
    upshot: &mut Upshot,
    desk: &mut Desk<'_>,
) {
    match *effect {
        Effect::SharedPrefetch(prefetch) => channel.set_shared_prefetch(prefetch, desk),
        Effect::Subscribed { consumer, queue, sharing, acks, prefetch } => {
            let tap = channel.subscribe(Some(consumer), queue, Some((desk.stamp, desk.epoch)), desk);
            tap.flow.replace(Flow::new(sharing, acks, prefetch));
            upshot.window = tap.window(channel.shared_window(desk.epoch), desk.epoch);
        }
        Effect::Unsubscribed { consumer, outstanding } => {
            let tap = channel.consumer(consumer).cloned();
            if desk.from == Side::Server
                && upshot.alarm.is_none()
                && tap.as_ref().is_none_or(|tap| tap.flow.borrow().is_active())
            {
                upshot.alarm = Some(findings::delivery::cancelled(
                    desk.cases,
                    consumer,
                    tap.as_deref(),
                    channel.number,
                    desk.stamp,
                ));
            }
            let Some(tap) = tap else { return };
            channel.cancel(&tap, desk);
            if outstanding == Outstanding::Requeued {
                tap.flow.borrow_mut().standing = Standing::Gone;
                channel.give_back(Side::Client, &EVERY_TAG, Some(consumer), desk);
            }
        }
        Effect::Credit { consumer, credit } => {
            if let Some(tap) = channel.consumer(consumer) {
                tap.grant(credit, desk.stamp, desk.epoch, desk.cases);
            }
        }
        Effect::Resized { consumer, prefetch } if let Some(tap) = channel.consumer(consumer) => {
            tap.flow.borrow_mut().prefetch = prefetch;
            tap.relieve(desk.stamp, desk.epoch, Over::Yes, desk.cases);
        }
        Effect::Widened { consumer, by } if let Some(tap) = channel.consumer(consumer) => {
            tap.flow.borrow_mut().widen(by);
            tap.relieve(desk.stamp, desk.epoch, Over::Yes, desk.cases);
        }
        Effect::Recovered => channel.give_back(Side::Client, &EVERY_TAG, None, desk),
        Effect::Concluded { ref tags, receiver, refusal } => {
            channel.conclude(tags, receiver, refusal, upshot, desk)
        }
        _ => {}
    }
}

/// `settler` will never settle what it owes. With no `loss`, that is not worth a finding.
pub(super) fn abandon(
    channel: &mut Channel,
    settler: Side,
    loss: Option<findings::Loss>,
    desk: &mut Desk<'_>,
) {
    if settler == Side::Client {
        for tap in channel.taps() {
            tap.flow.borrow_mut().cancel();
            tap.relieve(desk.stamp, desk.epoch, Over::No, desk.cases);
        }
    }
    let mut entries = Vec::new();
    channel.take(settler, &EVERY_TAG, None, desk.epoch, |entry| entries.push(entry));
    for entry in &entries {
        entry.requeue(desk.journeys);
        if let Some(loss) = loss.filter(|_| entry.is_certain(desk.epoch)) {
            findings::settling::unsettled(desk.cases, entry, channel.number, desk.stamp, loss);
        }
    }
}
