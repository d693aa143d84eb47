//! Joins a link's transfers into deliveries.

use std::collections::BTreeMap;

use super::address::Broker;
use super::composites::Id;
use super::coverage::Coverage;
use super::link::subject;

use super::masks::PayloadScan;
use super::message::{Delivery, Extent, Terms};
use super::performative::{Meaning, Performative};
use super::sections::Sections;
use super::session::{Request, Requests, Session, Sessions, transaction_of};
use super::show::Vocabulary;
use super::types::Item;
use crate::limits::{self, Limit};
use crate::model::*;
use crate::protocol::Emitter;
use crate::util::budget::{Buffer, Share};
use crate::util::cursor::{Flaw, Problem};

/// One side's unfinished deliveries, by channel and handle.
#[derive(Default)]
pub struct Assemblies(BTreeMap<(u16, u32), Assembly>);

struct Assembly {
    /// None for the rest of a delivery whose start was missed.
    terms: Option<Terms>,
    /// Up to the first hole or limit.
    payload: Buffer,
    extent: Extent,
    /// Made with the first transfer, if masks are needed.
    scan: Option<PayloadScan>,
    _allowance: Share,
}

/// A transfer, and how much of its payload the capture holds.
pub struct Transfer<'a> {
    pub performative: &'a Performative<'a>,
    pub extent: Extent,
    pub coverage: &'a Coverage,
    pub broker: Broker,
}

impl Assemblies {
    pub fn transfer(
        &mut self,
        transfer: &Transfer<'_>,
        session: &mut Session,
        out: &mut Emitter<'_>,
    ) -> Result<(), &'static Limit> {
        let &Transfer {
            performative,
            extent,
            coverage,
            broker,
        } = transfer;
        let (from, channel, part) = (out.from, performative.channel, performative.payload.rest());
        let [
            handle,
            id,
            _,
            format,
            settled,
            more,
            _,
            state,
            resume,
            aborted,
        ] = &performative.fields;
        let (handle, id, more) = (
            handle.uint().unwrap_or(0),
            id.uint(),
            more.is_true() && !aborted.is_true(),
        );
        let link = session.links.sending(from, handle, coverage)?;
        let numbering = &mut session.numbering[from];

        let mut assembly = self.resume((channel, handle), id, out);
        let mut terms = assembly.as_ref().and_then(|assembly| assembly.terms);
        if assembly.is_none() {
            let starts = link.is_at_boundary(coverage)
                || id.is_some_and(|id| numbering.is_new(id)) && starts_message(transfer, more);
            let tag = id
                .filter(|&id| starts || numbering.is_new(id))
                .map(|id| numbering.begin(id));
            let format = format.uint().unwrap_or(0);
            terms = starts.then_some(Terms {
                id,
                tag,
                format,
                settled: false,
                transaction: None,
            });
        }
        if let Some(terms) = &mut terms {
            terms.settled |= settled.is_true();
            terms.transaction = transaction_of(*state).or(terms.transaction);
        }
        if more && assembly.is_none() {
            assembly = Some(Assembly::new(out)?);
        }
        performative.emit_frame(out, |masks| {
            let Some(terms) = terms else {
                return masks.hide_range(Sensitive::Undecoded, performative.payload_range());
            };
            let mut own = None;
            let scan = assembly
                .as_mut()
                .map_or(&mut own, |assembly| &mut assembly.scan);
            let scan = scan.get_or_insert_with(|| PayloadScan::new(terms.format, link));
            scan.hide(part, performative.payload_range(), masks);
        });
        if let Some(assembly) = &mut assembly {
            assembly.terms = terms;
            assembly.add(part, extent, out);
        }

        let purpose = match from {
            _ if link.is_for_the_broker() => Purpose::Control,
            Side::Client => Purpose::Publish,
            Side::Server => Purpose::Deliver,
        };
        let meaning = Meaning::new(session.scope, purpose);
        if more {
            self.0
                .extend(assembly.map(|assembly| ((channel, handle), assembly)));
            performative.emit(meaning, out);
            return Ok(());
        }
        link.end_delivery(coverage);
        let (payload, extent) = assembly
            .as_ref()
            .map_or((part, extent), |it| (&it.payload, it.extent));
        // A link that resumes a delivery which has already arrived sends only its state.
        let is_void = aborted.is_true() || resume.is_true() && extent.length == 0;
        let Some(terms) = terms.filter(|_| !is_void) else {
            performative.emit(meaning, out);
            if terms.is_none() {
                out.unread();
            }
            return Ok(());
        };

        let sections = Sections::read(payload);
        // Other formats need not be made of sections.
        if let Some(flaw) = sections
            .flaw
            .filter(|_| payload.len() == extent.length && terms.format == 0)
        {
            let at = if assembly.is_some() {
                0
            } else {
                performative.payload.position() + flaw.at
            };
            out.flaw(Flaw { at, ..flaw });
        }
        if let Some(request) = sections
            .request()
            .filter(|_| link.is_coordinator || link.name().is_none())
        {
            session
                .requests
                .make(request, terms, performative, session.scope, coverage, out);
            return Ok(());
        }
        let delivery = Delivery {
            terms,
            payload,
            extent,
            channel,
            scope: session.scope,
            link,
            broker,
        };
        if session.management.is_concerned(link, &sections, from) {
            session
                .management
                .emit(&delivery, &sections, performative, out);
            return Ok(());
        }
        performative.emit(meaning, out);
        if !link.is_coordinator {
            let (wire, masks) = match assembly {
                Some(_) => (payload, delivery.masks(out)),
                None => (performative.frame, out.frame_masks()),
            };
            delivery.emit(&sections, Wire::new(&[wire]).hiding(masks.as_deref()), out);
        }
        Ok(())
    }

    /// Takes out the delivery that a transfer with this id continues.
    fn resume(
        &mut self,
        place: (u16, u32),
        id: Option<u32>,
        out: &mut Emitter<'_>,
    ) -> Option<Assembly> {
        let assembly = self.0.remove(&place)?;
        if assembly
            .terms
            .and_then(|terms| terms.id)
            .zip(id)
            .is_none_or(|(begun, id)| begun == id)
        {
            return Some(assembly);
        }
        let (expected, found) = (
            "the rest of a delivery",
            "a transfer with another delivery-id",
        );
        out.fault(Fault::Interleaved {
            offset: out.offset,
            channel: place.0,
            expected,
            found,
        });
        out.unread();
        None
    }

    /// The sender gave up what it had begun on one link, or on all of a session's.
    pub fn abandon(&mut self, channel: u16, handle: Option<u32>) {
        let places = (channel, handle.unwrap_or(0))..=(channel, handle.unwrap_or(u32::MAX));
        self.0.extract_if(places, |_, _| true).for_each(drop);
    }

    /// No more of them will be seen. Those whose bodies have begun are still worth showing.
    pub fn cut_short(&mut self, sessions: &mut Sessions, broker: Broker, out: &mut Emitter<'_>) {
        let mut assemblies: Vec<_> = std::mem::take(&mut self.0).into_iter().collect();
        assemblies.sort_by_key(|(_, assembly)| assembly.terms.map(|terms| terms.tag));
        for (
            (channel, handle),
            Assembly {
                terms,
                payload,
                extent,
                ..
            },
        ) in &assemblies
        {
            if let (&Some(terms), Some(session)) = (terms, sessions.find(out.from, *channel))
                && let Some(link) = session
                    .links
                    .find(out.from, *handle)
                    .filter(|link| !link.is_for_the_broker())
            {
                let (extent, scope) = (
                    Extent {
                        unfinished: true,
                        ..*extent
                    },
                    session.scope,
                );
                let delivery = Delivery {
                    terms,
                    payload,
                    extent,
                    channel: *channel,
                    scope,
                    link,
                    broker,
                };

                let masks = delivery.masks(out);
                delivery.emit(
                    &Sections::read(payload),
                    Wire::new(&[payload]).hiding(masks.as_deref()),
                    out,
                );
            }
        }
    }
}

/// A continuation may repeat all the fields of a first transfer, so after a loss the payload must decide.
/// Senders split a message where a frame is full, or between the sections of a streamed body.
fn starts_message(transfer: &Transfer<'_>, more: bool) -> bool {
    let (payload, [_, _, tag, ..]) = (
        transfer.performative.payload.rest(),
        &transfer.performative.fields,
    );
    let sections = Sections::read(payload);
    let goes_on = more || payload.len() < transfer.extent.length;
    !tag.is_null()
        && !matches!(
            sections.first,
            None | Some(Id::Data | Id::AmqpSequence | Id::Footer)
        )
        && sections
            .flaw
            .is_none_or(|flaw| goes_on && matches!(flaw.problem, Problem::Short(_)))
}

impl Assembly {
    fn new(out: &Emitter<'_>) -> Result<Self, &'static Limit> {
        let mut allowance = out.context.channels.share();
        allowance.grow(1)?;
        let (payload, extent) = (out.context.bytes.buffer(), Extent::default());
        Ok(Assembly {
            terms: None,
            payload,
            extent,
            scan: None,
            _allowance: allowance,
        })
    }

    fn add(&mut self, part: &[u8], extent: Extent, out: &mut Emitter<'_>) {
        if self.terms.is_some() && self.payload.len() == self.extent.length {
            let room = limits::BODY.max - self.payload.len();
            let kept = self.payload.append(&part[..part.len().min(room)]);
            if let Err(limit) = kept.and(if part.len() > room {
                Err(&limits::BODY)
            } else {
                Ok(())
            }) {
                out.fault(Fault::Limit(limit));
                self.extent.truncated = true;
            }
        }
        self.extent.length += extent.length;
        self.extent.missing += extent.missing;
        self.extent.truncated |= extent.truncated;
    }
}

impl Requests {
    /// A request to the coordinator is shown as part of its transfer, and not as a message.
    fn make(
        &mut self,
        request: Item<'_>,
        terms: Terms,
        it: &Performative<'_>,
        scope: Scope,
        coverage: &Coverage,
        out: &mut Emitter<'_>,
    ) {
        let (discharged, [_, fail]) = (transaction_of(request), request.fields());
        let (mut meaning, mut commits) = (Meaning::new(scope, Purpose::Control), None);
        if let Some(tag) = terms.tag.filter(|_| !terms.settled) {
            commits = discharged.filter(|_| !fail.is_true());
            // Without the broker's side, no request is ever answered.
            if let Err(limit) = self.push(Request { tag, commits })
                && coverage.has_sent[Side::Server]
            {
                out.fault(Fault::Limit(limit));
            }
            meaning.turn = it.turn(subject(scope, tag as u32), false);
        }
        // Only a commit has to wait for its answer.
        let verdict = if fail.is_true() {
            Effect::RolledBack
        } else {
            Effect::Committed
        };
        let effect = discharged.filter(|_| commits.is_none()).map(verdict);
        let extra = |visitor: &mut dyn Visitor| {
            request.show(b"request", request.data, Vocabulary::Protocol, visitor)
        };
        it.emit_with(
            &extra,
            Meaning {
                effects: effect.as_slice(),
                ..meaning
            },
            out,
        );
    }
}
