//! What is known about one link: its name and address, and how far its sender has got.

use super::address::{Address, Broker};
use super::composites::{CompositeId, fields};
use super::coverage::Coverage;
use super::management_node;
use super::serial::serial_difference;
use super::types::RawValue;
use crate::limits::Limit;
use crate::model::{Acks, Effect, Fault, Prefetch, PublisherSearch, Sharing, Side};
use crate::protocol::Emitter;
use crate::util::budget::Buffer;

/// The `snd-settle-mode` of a sender that settles every message itself.
const SETTLE_MODE_SETTLED: u32 = 1;

pub struct Link {
    /// The side that sends the messages.
    pub sender: Side,
    /// The name is `None` if both attaches were missed. Nothing else from them is known then.
    name: Option<Buffer>,
    /// The address of the broker's end: the target of a publisher, or the source of a consumer.
    address: Option<Buffer>,
    /// Whether the broker's end is a transaction coordinator.
    pub is_coordinator: bool,
    pub sharing: Sharing,
    /// Whether the broker's attach left out its own end. A detach then follows to say why.
    pub is_refused: bool,
    /// Whether the link has been reported as a consumer, and not yet as cancelled.
    pub is_subscribed: bool,
    pub publisher_search: PublisherSearch,
    /// A copy of the connection's coverage from when the link was first seen.
    pub coverage_at_start: Coverage,
    /// The sender's count of losses at the latest moment that was known to lie between deliveries.
    losses_at_boundary: Option<u64>,
    delivery_count: Option<DeliveryCount>,
    /// The credit that the client granted before the broker's attach.
    early_credit: Option<u32>,
}

/// The sender's `delivery-count`, which we advance with each delivery that we see.
#[derive(Clone, Copy)]
struct DeliveryCount {
    count: u32,
    /// The sender's count of losses when it last stated the number. After a further loss, the
    /// number may be too low.
    losses: u64,
}

impl Link {
    /// A link whose attach was missed.
    pub fn nameless(sender: Side, coverage: Coverage) -> Self {
        Link {
            sender,
            name: None,
            address: None,
            is_coordinator: false,
            sharing: Sharing::Queue,
            is_refused: false,
            is_subscribed: false,
            publisher_search: PublisherSearch::default(),
            coverage_at_start: coverage,
            losses_at_boundary: None,
            delivery_count: None,
            early_credit: None,
        }
    }

    pub fn named(
        name: &[u8],
        sender: Side,
        coverage: Coverage,
        out: &Emitter<'_>,
    ) -> Result<Self, &'static Limit> {
        Ok(Link {
            name: Some(copy(name, out)?),
            ..Link::nameless(sender, coverage)
        })
    }

    pub fn name(&self) -> Option<&[u8]> {
        self.name.as_deref()
    }

    pub fn address(&self) -> Option<&[u8]> {
        self.address.as_deref()
    }

    /// The link's address, if it is the client that sends on it.
    pub fn client_target(&self) -> Option<&[u8]> {
        match self.sender {
            Side::Client => self.address(),
            Side::Server => None,
        }
    }

    /// Returns whether the link carries requests to the broker itself or their answers, instead of
    /// an application's messages.
    pub fn is_for_the_broker(&self) -> bool {
        self.is_coordinator || self.address().is_some_and(management_node::is_node)
    }

    /// The queue that the link reads from, given its parsed address. Returns `None` for a topic or
    /// a browser, because the queue that holds their copies has a name of the broker's.
    pub fn queue<'a>(&self, source: Option<&'a Address<'_>>) -> Option<&'a [u8]> {
        if self.sharing == Sharing::Copies {
            return None;
        }
        source?.queue()
    }

    /// The terminus in an attach that describes the broker's end of this link.
    pub fn broker_terminus<'a>(&self, attach: &fields::Attach<'a>) -> RawValue<'a> {
        match self.sender {
            Side::Client => attach.target,
            Side::Server => attach.source,
        }
    }

    /// Notes what either side's attach says about the link.
    pub fn note_attach(
        &mut self,
        attach: &fields::Attach<'_>,
        coverage: &Coverage,
        out: &mut Emitter<'_>,
    ) {
        let terminus = self.broker_terminus(attach);
        self.sharing = self.sharing.max(sharing_of(attach.source.fields()));
        self.is_coordinator |= terminus.composite_id() == Some(CompositeId::Coordinator);

        // A source starts with its address, just as a target does.
        let fields::Target { address, .. } = terminus.fields();
        let address = address.bytes().unwrap_or_default();
        // The client's spelling stands, unless it asked the broker to make up an address.
        if self.address.is_none() && !self.is_coordinator && !address.is_empty() {
            match copy(address, out) {
                Ok(address) => self.address = Some(address),
                Err(limit) => out.fault(Fault::Limit(limit)),
            }
        }

        if out.from == self.sender {
            let losses = coverage.losses[self.sender];
            let initial_count = attach.initial_delivery_count.uint();
            self.losses_at_boundary = Some(losses);
            self.delivery_count = initial_count.map(|count| DeliveryCount { count, losses });
        }
    }

    /// The link's address, parsed by the rules of this broker.
    pub fn parsed_address(&self, broker: Broker) -> Option<Address<'_>> {
        Some(Address::parse(self.address()?, None, broker))
    }

    /// The effects of the broker's attach that starts a consumer on `source`.
    pub fn subscription_effects<'a>(
        &self,
        attach: &fields::Attach<'a>,
        source: Option<&'a Address<'_>>,
    ) -> Vec<Effect<'a>> {
        let consumer = attach.name.data;
        let mut effects = vec![Effect::Subscribed {
            consumer,
            queue: self.queue(source),
            sharing: self.sharing,
            acks: match attach.snd_settle_mode.uint() {
                Some(SETTLE_MODE_SETTLED) => Acks::Automatic,
                _ => Acks::Manual,
            },
            prefetch: Prefetch::Unknown,
        }];
        if let Some(credit) = self.early_credit {
            effects.push(Effect::Credit { consumer, credit });
        }
        effects
    }

    /// Notes a flow for this link. Returns its effect if it grants credit to a consumer.
    pub fn note_flow(
        &mut self,
        flow: &fields::Flow<'_>,
        from: Side,
        coverage: &Coverage,
    ) -> Option<Effect<'_>> {
        if from == self.sender {
            if let Some(count) = flow.delivery_count.uint() {
                let losses = coverage.losses[from];
                self.delivery_count = Some(DeliveryCount { count, losses });
            }
            // Credit that a sender drains away for lack of messages leaves nobody waiting.
            return None;
        }
        if !self.is_subscribed {
            self.early_credit = flow.link_credit.uint();
            return None;
        }
        // The grant counts from the deliveries that the receiver has seen, so those that are
        // still in flight have already used some of it.
        let in_flight = self.in_flight(flow.delivery_count.uint(), coverage);
        Some(Effect::Credit {
            credit: flow.link_credit.uint()?.saturating_sub(in_flight),
            consumer: self.name()?,
        })
    }

    /// How many deliveries have been sent beyond the receiver's count, or 0 if that is unknown.
    fn in_flight(&self, receiver_count: Option<u32>, coverage: &Coverage) -> u32 {
        match (self.delivery_count, receiver_count) {
            (Some(sent), Some(received)) if sent.losses == coverage.losses[self.sender] => {
                serial_difference(sent.count, received).max(0) as u32
            }
            _ => 0,
        }
    }

    /// Returns whether no frame of the sender's has been lost since its attach or its latest
    /// delivery. A transfer that continues no known delivery must then start one.
    pub fn is_at_boundary(&self, coverage: &Coverage) -> bool {
        self.losses_at_boundary == Some(coverage.losses[self.sender])
    }

    /// Notes the last transfer of a delivery.
    pub fn end_delivery(&mut self, coverage: &Coverage) {
        self.losses_at_boundary = Some(coverage.losses[self.sender]);
        if let Some(sent) = &mut self.delivery_count {
            sent.count = sent.count.wrapping_add(1);
        }
    }
}

/// How a source hands its messages to its consumers.
fn sharing_of(source: fields::Source<'_>) -> Sharing {
    if source.filter.elements().any(is_offset_filter) {
        return Sharing::Stream;
    }
    let is_topic = |capability: RawValue<'_>| {
        matches!(capability.bytes(), Some(b"topic" | b"temporary-topic"))
    };
    // The capabilities are either one symbol or an array of them.
    let gets_copies = source.distribution_mode.bytes() == Some(b"copy")
        || is_topic(source.capabilities)
        || source.capabilities.elements().any(is_topic);
    if gets_copies {
        Sharing::Copies
    } else {
        Sharing::Queue
    }
}

/// Returns whether a key or a value among a source's filters names an offset to read from.
/// RabbitMQ's streams have a key for that, and Azure's Event Hubs use a selector.
fn is_offset_filter(key_or_value: RawValue<'_>) -> bool {
    let selector = key_or_value
        .split_descriptor()
        .and_then(|(_, selector)| selector.bytes());
    key_or_value.bytes() == Some(b"rabbitmq:stream-offset-spec")
        || selector.is_some_and(|selector| selector.starts_with(b"amqp.annotation.x-opt-"))
}

/// Copies text from a frame into memory that is charged to the shared budget.
fn copy(text: &[u8], out: &Emitter<'_>) -> Result<Buffer, &'static Limit> {
    let mut buffer = out.context.bytes.buffer();
    buffer.append(text)?;
    Ok(buffer)
}
