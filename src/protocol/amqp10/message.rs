//! A delivery as a message.

use super::address::{Address, Broker};
use super::composites::Id;
use super::jms::{self, Marks};
use super::link::Link;
use super::management;
use super::masks::PayloadScan;
use super::sections::{BodySections, Sections};

use super::show::{Contents, IdText, Vocabulary};
use super::types::Item;
use crate::model::*;
use crate::protocol::Emitter;
use crate::util::cursor::Problem;

pub const ENVELOPE: &[FieldDefinition] = definitions![
    address: Text, delivery_id: Number, settled: Flag, message_format: Number,
];

/// The message format of Azure's batches, in which each data section holds a whole message.
pub const BATCH_FORMAT: u32 = 0x8001_3700;

/// What a delivery's transfers say of it.
#[derive(Clone, Copy)]
pub struct Terms {
    pub id: Option<u32>,
    pub tag: Option<u64>,
    pub format: u32,
    pub settled: bool,
    pub transaction: Option<Transaction>,
}

/// How much of a payload went by, kept or not.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub length: usize,
    /// Of those bytes, how many the capture lacks.
    pub missing: u64,
    pub truncated: bool,
    /// Its last transfer was not seen.
    pub unfinished: bool,
}

pub struct Delivery<'a> {
    pub terms: Terms,
    /// Up to the first hole or limit.
    pub payload: &'a [u8],
    pub extent: Extent,
    pub channel: u16,
    pub scope: Scope,
    pub link: &'a Link,
    pub broker: Broker,
}

impl Delivery<'_> {
    /// The masks of its whole payload.
    pub fn masks(&self, out: &Emitter<'_>) -> Option<Vec<Mask>> {
        (out.context.detail > Detail::Commands).then(|| self.masks_under(out.context.disclosure))
    }

    pub fn masks_under(&self, disclosure: Disclosure) -> Vec<Mask> {
        let mut masks = Masks::new(self.payload, disclosure);
        PayloadScan::new(self.terms.format, self.link).hide(
            self.payload,
            0..self.payload.len(),
            &mut masks,
        );
        masks.into_list()
    }

    pub fn carries_token(&self, sections: &Sections<'_>) -> bool {
        management::takes_tokens(self.link.target())
            || management::announces_token(Id::Properties, sections.properties)
            || management::announces_token(
                Id::ApplicationProperties,
                sections.application_properties,
            )
    }
    pub fn emit(&self, sections: &Sections<'_>, wire: Wire<'_>, out: &mut Emitter<'_>) {
        match &sections.body {
            Some(batch) if self.terms.format == BATCH_FORMAT && batch.id == Id::Data => {
                self.emit_batch(batch, out)
            }
            _ => self.emit_one(sections, wire, out),
        }
    }

    /// Each whole data section is a message of its own. They are all settled under the delivery's tag.
    fn emit_batch(&self, batch: &BodySections<'_>, out: &mut Emitter<'_>) {
        for payload in batch.values().map(|section| section.data) {
            let extent = Extent {
                length: payload.len(),
                ..Extent::default()
            };
            let masks = Delivery {
                payload,
                terms: Terms {
                    format: 0,
                    ..self.terms
                },
                ..*self
            }
            .masks(out);
            let message = Delivery {
                payload,
                extent,
                ..*self
            };
            message.emit_one(
                &Sections::read(payload),
                Wire::new(&[payload]).hiding(masks.as_deref()),
                out,
            );
        }
        if self.payload.len() < self.extent.length || self.extent.unfinished {
            out.unread();
        }
    }

    /// The bytes that form no section, which are shown as the body. A section that is cut off or malformed can hold a credential.
    fn formless_bytes(&self, sections: &Sections<'_>, secrets: Secrets) -> Vec<u8> {
        let standard = Delivery {
            terms: Terms {
                format: 0,
                ..self.terms
            },
            ..*self
        };
        let mut masks = standard.masks_under(Disclosure {
            secrets,
            bodies: Bodies::Shown,
        });
        // Bytes that are no message at all are the sender's own format. Bytes with a map of headers in them are not.
        let has_map = sections
            .unread
            .windows(3)
            .any(|start| matches!(start, [0x00, 0x53, 0x71 | 0x72 | 0x74 | 0x78]));
        masks.retain(|mask| mask.kind == Sensitive::Credential || has_map);
        Wire::new(&[self.payload])
            .hiding(Some(&masks))
            .masked()
            .split_off(self.payload.len() - sections.unread.len())
    }

    fn emit_one(&self, sections: &Sections<'_>, wire: Wire<'_>, out: &mut Emitter<'_>) {
        let Some(missing) = self.missing(sections) else {
            return out.unread();
        };
        let Delivery {
            terms,
            link,
            broker,
            ..
        } = *self;
        let kind = if out.from == Side::Client {
            Kind::Publish
        } else {
            Kind::Deliver
        };
        let [
            message_id,
            _,
            to,
            subject,
            reply_to,
            correlation_id,
            content_type,
            content_encoding,
        ] = sections.properties.fields();
        let [
            exchange,
            routing_key,
            stream_offset,
            deaths,
            message_type,
            destination_type,
            reply_to_type,
        ] = sections.annotations.lookup([
            "x-exchange",
            "x-routing-key",
            "x-stream-offset",
            "x-opt-deaths",
            "x-opt-jms-msg-type",
            "x-opt-jms-dest",
            "x-opt-jms-reply-to",
        ]);

        let secrets = out.secrets();
        let is_formless = sections.body.is_none() && !sections.unread.is_empty();
        let formless = if is_formless {
            self.formless_bytes(sections, secrets)
        } else {
            Vec::new()
        };
        let body = Body {
            missing,
            truncated: self.extent.truncated,
            content_type: content_type.bytes(),
            content_encoding: content_encoding.bytes(),
            ..Body::whole(&formless)
        };

        let parse = |address| Address::parse(address, subject.bytes(), broker);
        let (own, to) = (link.address().map(parse), to.bytes().map(parse));
        let annotated = exchange
            .bytes()
            .zip(routing_key.bytes())
            .filter(|_| kind == Kind::Deliver);
        // RabbitMQ goes by the link. Elsewhere, only `to` is the same for a publish and its delivery.
        let route = match (annotated, own.as_ref().map(Address::route), &to) {
            (Some((exchange, key)), ..) => Route {
                exchange: Some(exchange),
                key,
            },
            (_, Some(route), _) if route.exchange.is_some() || to.is_none() => route,
            _ => to.as_ref().map(Address::route).unwrap_or_default(),
        };
        let reply_to = reply_to
            .bytes()
            .map(|address| Address::parse(address, None, broker));
        let redelivered = kind == Kind::Deliver && {
            let [.., first_acquirer, failed_deliveries] = sections.header.fields::<5>();
            // RabbitMQ counts only failures, but unlike others it always says who acquires first.
            failed_deliveries.uint() > Some(0)
                || annotated.is_some() && first_acquirer.flag() == Some(false)
        };
        let (mut message_id_text, mut correlation_id_text) = (IdText::default(), IdText::default());
        let (message_id, correlation_id) = (
            message_id_text.of(message_id),
            correlation_id_text.of(correlation_id),
        );
        let receipt = terms
            .tag
            .filter(|_| !terms.settled)
            .map_or(Receipt::None, Receipt::Owed);
        let marks = Marks {
            message_type,
            destination_type,
            reply_to_type,
        };

        let hides_body = secrets == Secrets::Masked && self.carries_token(sections);
        with_content(body, sections, out, |body, out| {
            let body = match hides_body {
                true => Body {
                    bytes: Secrets::MASK,
                    value: Some(Value::Text(Secrets::MASK)),
                    ..body
                },
                false => body,
            };
            let jms = |visitor: &mut dyn Visitor| {
                jms::walk(&marks, sections, &body, link.address(), secrets, visitor)
            };
            out.message(&Message {
                kind,
                channel: Some(self.channel),
                envelope: &|visitor: &mut dyn Visitor| self.envelope(visitor),
                properties: &Guarded(&|visitor: &mut dyn Visitor| sections.walk(visitor), secrets),
                body,
                jms: marks.are_set().then_some(&jms),
                wire,
                scope: self.scope,
                route,
                consumer: link.name().filter(|_| kind == Kind::Deliver),
                queue: link.queue(own.as_ref().filter(|_| kind == Kind::Deliver)),
                sharing: if stream_offset.is_null() {
                    link.sharing
                } else {
                    Sharing::Stream
                },
                reply_wanted: ReplyWanted::Yes,
                message_id,
                correlation_id,
                reply_to: reply_to.as_ref().map(|address| address.route().key),
                redelivered,
                receipt,
                transaction: terms.transaction,
                death: death(deaths),
            });
        });
    }

    fn envelope(&self, visitor: &mut dyn Visitor) {
        visitor.put_some("address", self.link.address());
        visitor.put_some("delivery_id", self.terms.id);
        visitor.put("settled", self.terms.settled);
        visitor.put_some(
            "message_format",
            Some(self.terms.format).filter(|&format| format != 0),
        );
    }

    /// How much of the body the capture lacks. Returns `None` if it lacks more than that, or hides the body's size.
    fn missing(&self, sections: &Sections<'_>) -> Option<u64> {
        let Extent {
            length,
            missing,
            truncated,
            unfinished,
        } = self.extent;
        if self.payload.len() == length && !unfinished {
            return Some(0);
        }
        let body = sections
            .body
            .as_ref()
            .filter(|_| sections.request().is_none())?;
        let is_last = if unfinished {
            body.count == 1 && body.end >= length
        } else {
            body.end == length
        };
        let is_cut = body.end > self.payload.len();
        (truncated || is_last && is_cut).then(|| missing + body.end.saturating_sub(length) as u64)
    }
}

/// Completes `body` with what its sections hold. Without any, it is the bytes that made no sense.
fn with_content(
    body: Body<'_>,
    sections: &Sections<'_>,
    out: &mut Emitter<'_>,
    read: impl FnOnce(Body<'_>, &mut Emitter<'_>),
) {
    let beyond = sections
        .flaw
        .is_some_and(|flaw| matches!(flaw.problem, Problem::Beyond(_)));
    let Some(
        run @ &BodySections {
            id,
            count,
            content,
            size,
            sound,
            ..
        },
    ) = sections.body.as_ref()
    else {
        return read(
            Body {
                truncated: body.truncated || beyond && !body.bytes.is_empty(),
                ..body
            },
            out,
        );
    };

    let body = Body {
        size: size as u64,
        bytes: content,
        truncated: body.truncated || beyond && !sound,
        ..body
    };
    match (id, count) {
        (Id::Data, 2..) => {
            let mut joined = out.context.bytes.buffer();
            let kept = run
                .values()
                .map(|section| section.data)
                .chain([run.cut])
                .try_for_each(|it| joined.append(it));
            let truncated = body.truncated
                | kept
                    .map_err(|limit| out.fault(Fault::Limit(limit)))
                    .is_err();
            read(
                Body {
                    bytes: &joined,
                    truncated,
                    ..body
                },
                out,
            );
        }
        _ if id == Id::Data || !sound || !body.is_whole() => read(body, out),
        (Id::AmqpSequence, 2..) => {
            let joined = |visitor: &mut dyn Visitor| {
                run.values()
                    .for_each(|list| Contents(list, Vocabulary::Application).walk(visitor));
            };
            read(
                Body {
                    bytes: run.encoding(),
                    value: Some(Value::List(&joined)),
                    ..body
                },
                out,
            );
        }
        _ => run.value.with_value(Vocabulary::Application, |value, _| {
            read(
                Body {
                    value: Some(value),
                    ..body
                },
                out,
            )
        }),
    }
}

/// RabbitMQ lists a message's deaths, the newest first.
fn death(deaths: Item<'_>) -> Option<Death<'_>> {
    let [reason, queue] = deaths.elements().next()?.lookup(["reason", "queue"]);
    let [exchange, keys] = deaths
        .elements()
        .last()?
        .lookup(["exchange", "routing-keys"]);
    let key = keys.elements().next().and_then(|key| key.bytes());
    let route = key.map(|key| Route {
        exchange: exchange.bytes(),
        key,
    });
    let rejections = (deaths
        .elements()
        .map(|death| death.lookup(["reason", "count"])))
    .filter(|[reason, _]| reason.bytes() == Some(b"rejected"))
    .fold(0u32, |sum, [_, count]| {
        sum.saturating_add(count.uint().unwrap_or(1))
    });
    Some(Death {
        reason: reason.bytes()?,
        queue: queue.bytes()?,
        route,
        rejections,
    })
}
