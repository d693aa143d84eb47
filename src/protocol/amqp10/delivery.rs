//! A delivery, and a transfer that carries all or part of one.
//! The module `transfer` interprets the transfers, and the module `message` emits a finished
//! delivery.

use super::address::Broker;
use super::composites::CompositeId;
use super::coverage::Coverage;
use super::link::Link;
use super::management_node;
use super::masks::PayloadScan;
use super::performative::Performative;
use super::sections::{STANDARD_FORMAT, Sections};
use crate::model::{Detail, Disclosure, Mask, Masks, Scope, Transaction};
use crate::protocol::Emitter;

/// What a delivery's transfers say about it.
#[derive(Clone, Copy)]
pub struct DeliveryInfo {
    pub delivery_id: Option<u32>,
    /// The delivery-id, widened so that it never wraps. This is not the `delivery-tag` field.
    pub tag: Option<u64>,
    /// The `message-format`.
    pub format: u32,
    /// Whether the sender has settled it, so that no disposition will follow.
    pub settled: bool,
    pub transaction: Option<Transaction>,
    /// Whether to search the message for the name of its publisher.
    pub seeks_publisher: bool,
}

impl DeliveryInfo {
    /// The tag, if the receiver still has to settle the delivery.
    pub fn unsettled_tag(&self) -> Option<u64> {
        if self.settled { None } else { self.tag }
    }
}

/// How much of a payload went by, and how much of that could not be kept.
#[derive(Clone, Copy, Default)]
pub struct PayloadExtent {
    /// How many bytes went by, whether or not they were kept.
    pub length: usize,
    /// How many of those bytes the capture lacks.
    pub missing: u64,
    /// Whether one of our limits cut the payload short.
    pub truncated: bool,
    /// Whether the delivery's last transfer was never seen.
    pub unfinished: bool,
}

impl PayloadExtent {
    pub fn whole(payload: &[u8]) -> Self {
        PayloadExtent {
            length: payload.len(),
            ..PayloadExtent::default()
        }
    }
}

/// A transfer, with what is needed from its connection to interpret it.
pub struct Transfer<'a> {
    pub performative: &'a Performative<'a>,
    /// How much of this transfer's payload the capture holds.
    pub extent: PayloadExtent,
    pub coverage: &'a Coverage,
    pub broker: Broker,
}

/// A delivery of which no more transfers will come.
pub struct Delivery<'a> {
    pub info: DeliveryInfo,
    /// The payload of all its transfers, up to the first hole or limit.
    pub payload: &'a [u8],
    pub extent: PayloadExtent,
    pub channel: u16,
    pub scope: Scope,
    pub link: &'a Link,
    pub broker: Broker,
}

impl Delivery<'_> {
    /// The masks of the whole payload, or `None` if no output shows or saves bytes.
    pub fn masks(&self, out: &Emitter<'_>) -> Option<Vec<Mask>> {
        (out.context.detail > Detail::Commands).then(|| self.masks_under(out.context.disclosure))
    }

    /// The masks that `disclosure` calls for in the whole payload.
    pub fn masks_under(&self, disclosure: Disclosure) -> Vec<Mask> {
        let mut masks = Masks::new(self.payload, disclosure);
        let mut scan = PayloadScan::new(self.info.format, self.link);
        scan.hide(self.payload, 0..self.payload.len(), &mut masks);
        masks.into_list()
    }

    /// The same delivery, with its payload read as the sections of one standard message.
    pub fn in_standard_format(&self) -> Self {
        let info = DeliveryInfo {
            format: STANDARD_FORMAT,
            ..self.info
        };
        Delivery { info, ..*self }
    }

    /// Returns whether the body is a security token.
    pub fn carries_token(&self, sections: &Sections<'_>) -> bool {
        management_node::takes_tokens(self.link.client_target())
            || management_node::announces_token(CompositeId::Properties, sections.properties)
            || management_node::announces_token(
                CompositeId::ApplicationProperties,
                sections.application_properties,
            )
    }
}
