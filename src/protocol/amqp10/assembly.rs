//! Collects the payload of a delivery that is split over several transfers.

use std::collections::BTreeMap;

use super::address::Broker;
use super::delivery::{Delivery, DeliveryInfo, PayloadExtent};
use super::masks::PayloadScan;
use super::sections::Sections;
use super::session::Sessions;
use crate::limits::{self, Limit};
use crate::model::{Fault, Wire};
use crate::protocol::Emitter;
use crate::util::budget::{Buffer, Share};

/// One side's unfinished deliveries. A link has at most one at a time.
#[derive(Default)]
pub struct Assemblies {
    by_link: BTreeMap<LinkKey, Assembly>,
}

/// The sender's numbers for a link.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkKey {
    pub channel: u16,
    pub handle: u32,
}

/// A delivery of which more transfers are to come.
pub struct Assembly {
    /// This is `None` for the rest of a delivery whose start was missed.
    pub info: Option<DeliveryInfo>,
    /// The payload so far, up to the first hole or limit.
    pub payload: Buffer,
    pub extent: PayloadExtent,
    /// The scan is created with the first transfer, and only if some output needs masks.
    pub scan: Option<PayloadScan>,
    /// This counts the assembly against the limit on channels, until it is dropped.
    _share: Share,
}

impl Assembly {
    pub fn new(out: &Emitter<'_>) -> Result<Self, &'static Limit> {
        let mut share = out.context.channels.share();
        share.grow(1)?;
        Ok(Assembly {
            info: None,
            payload: out.context.bytes.buffer(),
            extent: PayloadExtent::default(),
            scan: None,
            _share: share,
        })
    }

    /// Adds one transfer's payload. `captured` is its start, up to the first hole or limit.
    pub fn add(&mut self, captured: &[u8], extent: PayloadExtent, out: &mut Emitter<'_>) {
        let is_unbroken = self.info.is_some() && self.payload.len() == self.extent.length;
        if is_unbroken && let Err(limit) = self.append(captured) {
            out.fault(Fault::Limit(limit));
            self.extent.truncated = true;
        }
        self.extent.length += extent.length;
        self.extent.missing += extent.missing;
        self.extent.truncated |= extent.truncated;
    }

    /// Appends as much as the limit on bodies allows, and returns an error unless that was all.
    fn append(&mut self, bytes: &[u8]) -> Result<(), &'static Limit> {
        let room = limits::BODY.max - self.payload.len();
        self.payload.append(&bytes[..bytes.len().min(room)])?;
        if bytes.len() > room {
            return Err(&limits::BODY);
        }
        Ok(())
    }
}

impl Assemblies {
    pub fn insert(&mut self, link: LinkKey, assembly: Assembly) {
        self.by_link.insert(link, assembly);
    }

    /// Takes out the delivery that a transfer on this link continues. If the transfer has another
    /// delivery-id, the unfinished delivery is reported and dropped instead.
    pub fn take_continued(
        &mut self,
        link: LinkKey,
        delivery_id: Option<u32>,
        out: &mut Emitter<'_>,
    ) -> Option<Assembly> {
        let assembly = self.by_link.remove(&link)?;
        if let Some(begun_id) = assembly.info.and_then(|info| info.delivery_id)
            && delivery_id.is_some_and(|id| id != begun_id)
        {
            out.fault(Fault::Interleaved {
                offset: out.offset,
                channel: link.channel,
                expected: "the rest of a delivery",
                found: "a transfer with another delivery-id",
            });
            out.unread();
            return None;
        }
        Some(assembly)
    }

    /// Drops the delivery that the sender has given up on one link, or without a handle, those on
    /// all the links of a session.
    pub fn abandon(&mut self, channel: u16, handle: Option<u32>) {
        let link = |handle| LinkKey { channel, handle };
        let links = match handle {
            Some(handle) => link(handle)..=link(handle),
            None => link(0)..=link(u32::MAX),
        };
        self.by_link.extract_if(links, |_, _| true).for_each(drop);
    }

    /// Ends all the deliveries, because no more of them will be seen. Those whose bodies have
    /// begun are still emitted, in the order in which they were sent.
    pub fn cut_short(&mut self, sessions: &mut Sessions, broker: Broker, out: &mut Emitter<'_>) {
        let mut assemblies: Vec<_> = std::mem::take(&mut self.by_link).into_iter().collect();
        assemblies.sort_by_key(|(_, assembly)| assembly.info.map(|info| info.tag));
        for (key, assembly) in &assemblies {
            if let Some(info) = assembly.info
                && let Some(session) = sessions.find(out.from, key.channel)
                && let Some(link) = session.links.find(out.from, key.handle)
                && !link.is_control_link()
            {
                let delivery = Delivery {
                    info,
                    payload: &assembly.payload,
                    extent: PayloadExtent {
                        unfinished: true,
                        ..assembly.extent
                    },
                    channel: key.channel,
                    scope: session.scope,
                    link,
                    broker,
                };
                let masks = delivery.masks(out);
                let parts = [delivery.payload];
                let wire = Wire::new(&parts).with_masks(masks.as_deref());
                delivery.emit(&Sections::read(delivery.payload), wire, out);
            }
        }
    }
}
