//! What is known about one link: its name and address, and how far its sender has got.

use super::address::{Address, Broker};
use super::composites::{CompositeId, fields};
use super::coverage::Coverage;
use super::credit::{Credit, Grant};
use super::management_node;
use super::source::{sharing_of, start_of};
use super::types::RawValue;
use crate::limits::Limit;
use crate::model::{Acks, Effect, Fault, Hold, Prefetch, PublisherSearch, Sharing, Side};
use crate::protocol::Emitter;
use crate::util::budget::Buffer;

/// The `snd-settle-mode` of a sender that settles every message itself.
const SETTLE_MODE_SETTLED: u32 = 1;
/// One link, from its first attach or transfer until both sides have detached it.
pub struct Link {
    /// The side that sends the messages.
    pub sender: Side,
    /// The name is `None` if both attaches were missed. Nothing else from them is known then.
    name: Option<Buffer>,
    /// The sender's handle, once the sender has used it.
    pub sender_handle: u32,
    /// What a consumer is called if its link's name is unknown.
    fallback_name: Box<[u8]>,
    /// The address of the broker's end: the target of a publisher, or the source of a consumer.
    address: Option<Buffer>,
    /// Whether the broker's end is a transaction coordinator.
    pub is_coordinator: bool,
    /// Whether the source shares its messages among its consumers, or gives each of them all.
    pub sharing: Sharing,
    /// Whether the broker's attach left out its own end. A detach then follows to say why.
    pub is_refused: bool,
    /// Whether the link has been reported as a consumer, and not yet as cancelled.
    pub is_subscribed: bool,
    /// Whether either side has detached it.
    pub is_detached: bool,
    /// Whether the link has been reported as a publisher that has no credit.
    is_held: bool,
    /// Decides which of the link's messages are searched for the name of their publisher.
    pub publisher_search: PublisherSearch,
    /// A copy of the connection's coverage from when the link was first seen.
    pub coverage_at_start: Coverage,
    /// How many losses the sender had when the link was last known to be between deliveries.
    losses_at_boundary: Option<u64>,
    /// How many deliveries have been seen on it. The number wraps.
    pub deliveries: u32,
    pub credit: Credit,
    /// A copy of the connection's coverage from when the receiver last granted credit.
    coverage_at_grant: Coverage,
}

impl Link {
    fn new(sender: Side, coverage: Coverage) -> Self {
        Link {
            sender,
            name: None,
            sender_handle: 0,
            fallback_name: Box::default(),
            address: None,
            is_coordinator: false,
            sharing: Sharing::Queue,
            is_refused: false,
            is_subscribed: false,
            is_detached: false,
            is_held: false,
            publisher_search: PublisherSearch::default(),
            coverage_at_start: coverage,
            losses_at_boundary: None,
            deliveries: 0,
            credit: Credit::default(),
            coverage_at_grant: coverage,
        }
    }

    /// A link whose attach was missed, and which is known only by its sender's handle.
    pub fn nameless(sender: Side, handle: u32, coverage: Coverage) -> Self {
        Link {
            sender_handle: handle,
            fallback_name: format!("handle {handle}").into_bytes().into(),
            ..Link::new(sender, coverage)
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
            ..Link::new(sender, coverage)
        })
    }

    pub fn name(&self) -> Option<&[u8]> {
        self.name.as_deref()
    }

    /// The tag of the consumer that receives on this link.
    pub fn consumer(&self) -> &[u8] {
        self.name().unwrap_or(&self.fallback_name)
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
    pub fn is_control_link(&self) -> bool {
        self.is_coordinator
            || self
                .address()
                .is_some_and(management_node::is_management_node)
    }

    /// The queue that the link reads from, given its parsed address. Returns `None` for a topic or
    /// a browser, because the broker makes up the name of the queue that holds their copies.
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
            self.sender_handle = attach.handle.uint().unwrap_or(0);
            self.losses_at_boundary = Some(coverage.losses[self.sender]);
            if let Some(count) = attach.initial_delivery_count.uint() {
                self.credit.set_delivery_count(count);
            }
        } else if out.from == Side::Server {
            // A publisher starts with no credit.
            let no_credit = Grant {
                delivery_count: None,
                link_credit: 0,
            };
            self.grant(no_credit, coverage);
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
        effects.extend(start_of(consumer, attach.source.fields()));
        // The client may have granted credit before the broker's attach.
        if let Some(credit) = self.credit.left() {
            effects.push(Effect::Credit { consumer, credit });
        }
        effects
    }

    /// Notes a flow from the link's receiver, and returns how much of its credit is left.
    pub fn grant(&mut self, grant: Grant, coverage: &Coverage) -> u32 {
        self.coverage_at_grant = *coverage;
        self.credit.grant(grant)
    }

    /// Notes whether the client has no credit to publish on this link. Returns whether that is a
    /// change, which [`hold_effect`](Self::hold_effect) then describes.
    pub fn update_hold(&mut self, coverage: &Coverage) -> bool {
        let is_held = self.sender == Side::Client
            && self.credit.left() == Some(0)
            && coverage.is_whole_since(&self.coverage_at_grant, Side::Server)
            && !self.is_detached
            && !self.is_control_link();
        std::mem::replace(&mut self.is_held, is_held) != is_held
    }

    /// The effect that says whether the client's publishing on this link is held up or free.
    pub fn hold_effect(&self) -> Effect<'_> {
        let hold = Hold::Link {
            handle: self.sender_handle,
            address: self.address(),
        };
        if self.is_held {
            Effect::PublishingHeld(hold)
        } else {
            Effect::PublishingResumed(hold)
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
        self.deliveries = self.deliveries.wrapping_add(1);
        self.credit.end_delivery();
    }
}

/// Copies text from a frame into memory that is charged to the shared budget.
fn copy(text: &[u8], out: &Emitter<'_>) -> Result<Buffer, &'static Limit> {
    let mut buffer = out.context.bytes.buffer();
    buffer.append(text)?;
    Ok(buffer)
}
