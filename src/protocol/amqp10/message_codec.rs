//! Reads and masks AMQP 1.0 messages for another protocol, which carries them without links.
//!
//! Such a protocol does not check what it carries. So a payload that does not start with a section
//! is taken for a body in the sender's own format.

use super::address::Broker;
use super::coverage::Coverage;
use super::delivery::{Delivery, DeliveryInfo, PayloadExtent};
use super::link::Link;
use super::masks::PayloadScan;
use super::sections::{STANDARD_FORMAT, Sections};
use super::types::Constructor;
use crate::model::pseudonym::BodyPseudonym;
use crate::model::{Body, Kind, Masks, Message, Route, Scope, Sensitive, Side, Wire};
use crate::protocol::Emitter;
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// Reads and masks single messages. Its methods take a payload as a [`Body`], which says how much
/// of it the capture holds.
pub struct MessageCodec {
    /// A link with no name and no address, on which each message is taken to travel.
    link: Link,
}

impl Default for MessageCodec {
    fn default() -> Self {
        MessageCodec {
            link: Link::nameless(Side::Client, 0, Coverage::default()),
        }
    }
}

impl MessageCodec {
    /// Masks a payload that starts at the position `at` among the bytes that `masks` is for.
    pub fn hide(&self, payload: &Body<'_>, at: usize, masks: &mut Masks<'_>) {
        let range = at..at + payload.size as usize;
        if is_in_own_format(payload) {
            masks.hide_range(Sensitive::Body, range.clone());
            if masks.disclosure.redacts() && payload.is_whole() {
                let pseudonym = &mut BodyPseudonym::new(payload.size);
                masks.sign_body(pseudonym, payload.bytes, range.end);
            }
        } else {
            PayloadScan::new(STANDARD_FORMAT, &self.link).hide(payload.bytes, range, masks);
        }
    }

    /// Calls `emit` with the message, as far as its payload describes it, unless too much of it is
    /// missing. Returns the first flaw in a whole payload.
    ///
    /// The caller is to add the kind, the envelope, and whatever else depends on the protocol. The
    /// route is set only if the broker has noted in the message which exchange it came through.
    pub fn read(
        &self,
        payload: &Body<'_>,
        seeks_publisher: bool,
        out: &mut Emitter<'_>,
        emit: impl FnOnce(&Message<'_>, &mut Emitter<'_>),
    ) -> Option<Flaw> {
        let masks = out.masks_for(payload.bytes, |masks| self.hide(payload, 0, masks));
        let parts = [payload.bytes];
        let wire = Wire::new(&parts).with_masks(masks.as_deref());
        if is_in_own_format(payload) {
            let message = Message::new(Kind::Publish, *payload);
            emit(&Message { wire, ..message }, out);
            return None;
        }

        let sections = Sections::read(payload.bytes);
        let delivery = self.delivery(payload, seeks_publisher);
        delivery.with_message(&sections, wire, out, |message, out| {
            let is_routed = message.route.exchange.is_some() && {
                let [exchange] = sections.annotations.lookup(["x-exchange"]);
                out.from == Side::Server && !exchange.is_null()
            };
            let message = Message {
                channel: None,
                route: if is_routed {
                    message.route
                } else {
                    Route::default()
                },
                ..*message
            };
            emit(&message, out);
        });
        sections.flaw.filter(|_| payload.is_whole())
    }

    fn delivery<'a>(&'a self, payload: &Body<'a>, seeks_publisher: bool) -> Delivery<'a> {
        Delivery {
            info: DeliveryInfo {
                delivery_id: None,
                tag: None,
                format: STANDARD_FORMAT,
                settled: true,
                transaction: None,
                seeks_publisher,
            },
            payload: payload.bytes,
            extent: PayloadExtent {
                length: payload.size as usize,
                missing: payload.missing,
                truncated: payload.truncated,
                unfinished: false,
            },
            channel: 0,
            scope: Scope::default(),
            link: &self.link,
            broker: Broker::Other,
        }
    }
}

/// Returns whether these bytes start as a message does.
pub fn starts_with_section(bytes: &[u8]) -> bool {
    has_section_descriptor(bytes) == Ok(true)
}

/// Returns whether a payload is in the sender's own format. One that is cut off too early to tell
/// does not count, because it may be a message, and so may hold a credential.
fn is_in_own_format(payload: &Body<'_>) -> bool {
    match has_section_descriptor(payload.bytes) {
        Ok(is_section) => !is_section,
        Err(flaw) => payload.is_whole() || !matches!(flaw.problem, Problem::Short(_)),
    }
}

fn has_section_descriptor(bytes: &[u8]) -> Read<bool> {
    let constructor = Constructor::read(&mut Cursor::new(bytes), 0)?;
    Ok(constructor.composite_id().is_some_and(|id| id.is_section()))
}
