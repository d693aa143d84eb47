//! Interprets a `transfer`: finds the delivery that it starts or continues, and emits that
//! delivery once it is complete.

use super::assembly::{Assemblies, Assembly, LinkKey};
use super::composites::{CompositeId, fields};
use super::coordinator::transaction_of;
use super::delivery::{Delivery, DeliveryInfo, Transfer};
use super::link::Link;
use super::masks::PayloadScan;
use super::performative::CommandInfo;
use super::sections::{STANDARD_FORMAT, Sections};
use super::serial::DeliveryIds;
use super::session::Session;
use crate::limits::Limit;
use crate::model::{Purpose, Sensitive, Side, Wire};
use crate::protocol::Emitter;
use crate::util::cursor::{Flaw, Problem};

impl<'a> Transfer<'a> {
    /// Emits the transfer's frame and its command, and the message that it completes. Returns an
    /// error, and emits none of them, if a limit leaves no room for its link or its delivery.
    pub fn interpret(
        &self,
        session: &mut Session,
        assemblies: &mut Assemblies,
        out: &mut Emitter<'_>,
    ) -> Result<(), &'static Limit> {
        let from = out.from;
        let transfer = self.fields();
        let key = LinkKey {
            channel: self.performative.head.channel,
            handle: transfer.handle.uint().unwrap_or(0),
        };
        let link = session.links.of_transfer(from, key.handle, self.coverage)?;
        let command = CommandInfo::new(session.scope, purpose(link, from));

        // Find the delivery. `info` stays `None` if its first transfer was missed.
        let mut assembly = assemblies.take_continued(key, transfer.delivery_id.uint(), out);
        let mut info = match &assembly {
            Some(assembly) => assembly.info,
            None => self.begin_delivery(link, &mut session.delivery_ids[from]),
        };
        if let Some(info) = &mut info {
            info.settled |= transfer.settled.is_true();
            info.transaction = transaction_of(transfer.state).or(info.transaction);
        }

        // Add this transfer to it. A delivery of one transfer needs no assembly.
        let has_more = self.has_more();
        if has_more && assembly.is_none() {
            assembly = Some(Assembly::new(out)?);
        }
        self.emit_frame(info, assembly.as_mut(), link, out);
        if let Some(assembly) = &mut assembly {
            assembly.info = info;
            assembly.add(self.payload(), self.extent, out);
        }
        if has_more && let Some(assembly) = assembly {
            assemblies.insert(key, assembly);
            link.credit.continue_delivery();
            self.performative.emit(command, out);
            return Ok(());
        }

        // This is the delivery's last transfer.
        link.end_delivery(self.coverage);
        let hold = link.update_hold(self.coverage).then(|| link.hold_effect());
        let command = command.with_effects(hold.as_slice());
        let Some(info) = info else {
            self.performative.emit(command, out);
            out.unread();
            return Ok(());
        };
        let assembly = assembly.as_ref();
        let delivery = Delivery {
            info,
            payload: assembly.map_or(self.payload(), |assembly| &assembly.payload),
            extent: assembly.map_or(self.extent, |assembly| assembly.extent),
            channel: key.channel,
            scope: session.scope,
            link,
            broker: self.broker,
        };
        // A link that resumes a delivery which has already arrived sends only its state.
        let is_only_state = transfer.resume.is_true() && delivery.extent.length == 0;
        if transfer.aborted.is_true() || is_only_state {
            self.performative.emit(command, out);
            return Ok(());
        }

        // The delivery is a request to the broker itself, an answer to one, or else a message.
        let sections = Sections::read(delivery.payload);
        self.report_flaw(&delivery, &sections, assembly, out);
        let management = &mut session.management_requests;
        if let Some(request) = sections.coordinator_request()
            && (link.is_coordinator || link.name().is_none())
        {
            let coordinator = &mut session.coordinator_requests;
            coordinator.emit_request(request, &delivery, self, out);
        } else if management.is_request_or_response(link, &sections, from) {
            management.emit(&delivery, &sections, self.performative, out);
        } else {
            self.performative.emit(command, out);
            if !link.is_coordinator {
                self.emit_message(&delivery, &sections, assembly, out);
            }
        }
        Ok(())
    }

    fn fields(&self) -> fields::Transfer<'a> {
        self.performative.fields()
    }

    /// This transfer's payload, up to the first hole or limit.
    fn payload(&self) -> &'a [u8] {
        self.performative.payload.rest()
    }

    /// Returns whether more transfers of the same delivery follow. `aborted` overrides `more`.
    fn has_more(&self) -> bool {
        let transfer = self.fields();
        transfer.more.is_true() && !transfer.aborted.is_true()
    }

    /// Handles a transfer that continues no known delivery. Returns `None` if it does not start
    /// one either, because the start of its delivery was missed.
    fn begin_delivery(
        &self,
        link: &mut Link,
        delivery_ids: &mut DeliveryIds,
    ) -> Option<DeliveryInfo> {
        let transfer = self.fields();
        let delivery_id = transfer.delivery_id.uint();
        let has_new_id = delivery_id.is_some_and(|id| delivery_ids.is_new(id));
        let is_start =
            link.is_at_boundary(self.coverage) || (has_new_id && self.looks_like_start());

        // A new id is noted even without its start, so that a later transfer of the same delivery
        // is not taken for the start.
        let mut tag = None;
        if is_start || has_new_id {
            tag = delivery_id.map(|id| delivery_ids.begin(id));
        }
        is_start.then(|| DeliveryInfo {
            delivery_id,
            tag,
            format: transfer.message_format.uint().unwrap_or(STANDARD_FORMAT),
            settled: false,
            transaction: None,
            seeks_publisher: link.sender == Side::Client && link.publisher_search.includes_next(),
        })
    }

    /// Returns whether the payload looks like the start of a message. After a loss only the payload
    /// can tell, because a continuation may repeat all the fields of a first transfer.
    fn looks_like_start(&self) -> bool {
        if self.fields().delivery_tag.is_null() {
            return false;
        }
        let sections = Sections::read(self.payload());
        // Senders split a message where a frame is full, or between the sections of a streamed
        // body. So a continuation starts with no section at all, or with one of these.
        if matches!(
            sections.first,
            None | Some(CompositeId::Data | CompositeId::AmqpSequence | CompositeId::Footer)
        ) {
            return false;
        }
        // The last section may be cut off, but only if the message goes on.
        let goes_on = self.has_more() || self.payload().len() < self.extent.length;
        sections
            .flaw
            .is_none_or(|flaw| goes_on && matches!(flaw.problem, Problem::Short(_)))
    }

    /// Emits the frame with its payload masked. The scan for masks goes on from the delivery's
    /// earlier transfers. If those were missed, the whole payload is masked.
    fn emit_frame(
        &self,
        info: Option<DeliveryInfo>,
        assembly: Option<&mut Assembly>,
        link: &Link,
        out: &mut Emitter<'_>,
    ) {
        self.performative.emit_frame(out, |masks| {
            let range = self.performative.payload_range();
            let Some(info) = info else {
                masks.hide_range(Sensitive::Undecoded, range);
                return;
            };
            let new_scan = || PayloadScan::new(info.format, link);
            let scan = match assembly {
                Some(assembly) => assembly.scan.get_or_insert_with(new_scan),
                None => &mut new_scan(),
            };
            scan.hide(self.payload(), range, masks);
        });
    }

    /// Reports a flaw among the sections, unless a hole or a limit explains it, or the delivery
    /// has a format that need not be made of sections.
    fn report_flaw(
        &self,
        delivery: &Delivery<'_>,
        sections: &Sections<'_>,
        assembly: Option<&Assembly>,
        out: &mut Emitter<'_>,
    ) {
        if let Some(flaw) = sections.flaw
            && delivery.payload.len() == delivery.extent.length
            && delivery.info.format == STANDARD_FORMAT
        {
            // A flaw in an assembled payload may lie in any frame, so this frame's start is named.
            let at = match assembly {
                Some(_) => 0,
                None => self.performative.payload.position() + flaw.at,
            };
            out.flaw(Flaw { at, ..flaw });
        }
    }

    /// Emits the message. Its bytes are its one frame, or else the assembled payload.
    fn emit_message(
        &self,
        delivery: &Delivery<'_>,
        sections: &Sections<'_>,
        assembly: Option<&Assembly>,
        out: &mut Emitter<'_>,
    ) {
        let (bytes, masks) = match assembly {
            Some(_) => (delivery.payload, delivery.masks(out)),
            None => (self.performative.frame, out.frame_masks()),
        };
        delivery.emit(
            sections,
            Wire::new(&[bytes]).with_masks(masks.as_deref()),
            out,
        );
    }
}

fn purpose(link: &Link, sender: Side) -> Purpose {
    if link.is_control_link() {
        return Purpose::Control;
    }
    match sender {
        Side::Client => Purpose::Publish,
        Side::Server => Purpose::Deliver,
    }
}
