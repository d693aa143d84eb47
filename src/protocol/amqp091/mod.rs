//! AMQP 0-9-1, with RabbitMQ's extensions, and its forerunners 0-8 and 0-9.

mod args;
mod assembly;
mod broker;
mod channel;
mod command;
mod descriptor;
mod effects;
mod frame;
mod header;
mod jms;
mod limits;
mod login;
mod masks;
mod message;
mod methods;
mod reply;
mod requests;
mod table;

pub use descriptor::DESCRIPTOR;

use self::assembly::{Assembly, Expected};
use self::broker::Broker;
use self::channel::Channel;
use self::frame::{END, Frame, FrameKind, GREETING, HEAD, Head, NO_FRAME};
use self::methods::Version;
use super::{Context, Damaged, Decoder, Emitter, Search, Step, foreign};
use crate::model::{Bulk, Fault, Sensitive, Side, Sides};
use crate::util::budget::Share;
use crate::util::cursor::Flaw;
use crate::util::recent::RecentMap;

struct Amqp091 {
    /// Unknown when the opening was missed.
    version: Option<Version>,
    /// What the client asked for.
    greeting: Option<&'static str>,
    broker: Broker,
    frame_max: Option<u32>,
    channels: RecentMap<u16, Slot>,
    allowance: Share,
    /// What a channel that has not been seen yet may start with.
    newcomer: Sides<Expected>,
    has_framed: Sides<bool>,
}

/// What is kept under a channel's number.
struct Slot {
    channel: Channel,
    /// Only for a side whose messages have come in pieces.
    assemblies: Sides<Option<Box<Assembly>>>,
}

impl Amqp091 {
    fn new(context: &Context) -> Self {
        Amqp091 {
            version: None,
            greeting: None,
            broker: Broker::Unseen,
            frame_max: None,
            channels: RecentMap::default(),
            allowance: context.channels.share(),
            newcomer: Sides([Expected::Method; 2]),
            has_framed: Sides::default(),
        }
    }

    fn protocol_header(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        match (
            out.from,
            frame::version_of(bytes),
            self.greeting.zip(foreign::name(bytes)),
        ) {
            _ if bytes.len() < GREETING => return Step::AtLeast(GREETING),
            // Bodies and the name AMQPLAIN hold such bytes too.
            _ if self.has_framed[out.from] => return Step::Broken(NO_FRAME),
            (Side::Client, Some(version), None) => {
                (self.version, self.greeting) = (Some(version), foreign::name(bytes))
            }
            // The broker's way to refuse a version is to name its own.
            (Side::Server, _, Some((expected, sent))) => {
                out.fault(Fault::Mismatch { sent, expected })
            }
            (Side::Server, Some(_), None) if self.newcomer[Side::Server] == Expected::Method => out
                .fault(Fault::Mismatch {
                    sent: "its own protocol header",
                    expected: "connection.start",
                }),
            _ => return Step::Broken(NO_FRAME),
        }
        out.clear_head(&bytes[..GREETING]);
        Step::Took(GREETING)
    }

    fn slot(&mut self, number: u16, out: &mut Emitter<'_>) -> Option<&mut Slot> {
        self.channels.get_or_make(number, || {
            self.allowance
                .grow(1)
                .map_err(|limit| out.fault(Fault::Limit(limit)))
                .ok()?;
            Some(Slot {
                channel: Channel::new(self.broker, out.context),
                assemblies: Sides::default(),
            })
        })
    }

    fn assembly(&mut self, number: u16, out: &mut Emitter<'_>) -> Option<&mut Assembly> {
        let expected = self.newcomer[out.from];
        let assembly = &mut self.slot(number, out)?.assemblies[out.from];
        Some(
            assembly.get_or_insert_with(|| {
                Box::new(Assembly::new(number, expected, &out.context.bytes))
            }),
        )
    }

    /// A heartbeat, or content that did not come with its method. Returns its length.
    fn other_frame(&mut self, frame: Frame<'_>, out: &mut Emitter<'_>) -> usize {
        let Head {
            frame_type,
            channel,
            size,
        } = frame.head;
        let assembly = self
            .channels
            .get_mut(channel)
            .and_then(|slot| slot.assemblies[out.from].as_deref_mut());
        let payload = frame.payload().rest();
        frame.emit(out, |masks| match (frame_type, assembly) {
            (FrameKind::Header, _) => masks::header(frame.bytes, masks),
            (FrameKind::Body, Some(assembly)) => assembly.hide_body(payload, size, masks),
            _ => masks.hide(Sensitive::Undecoded, payload),
        });
        if frame_type == FrameKind::Heartbeat {
            out.heartbeat();
        } else if let Some(assembly) = self.assembly(channel, out) {
            match frame_type {
                FrameKind::Header => assembly.header(&frame, out),
                _ => assembly.body(payload, size, 0, out),
            }
        }
        frame.bytes.len()
    }

    /// A frame whose bounds are known could not be read.
    fn skip_frame(&mut self, head: Head, out: &mut Emitter<'_>) {
        out.unread();
        if let Some(assembly) = self.assembly(head.channel, out) {
            assembly.cut_short(out);
        }
        if let Some(Slot { channel, .. }) = self
            .channels
            .get_mut(head.channel)
            .filter(|_| head.frame_type == FrameKind::Method)
        {
            channel.forget(out.from);
        }
    }

    fn check_size(&self, head: Head, frame_max: u32, out: &mut Emitter<'_>) {
        let slack = if out.from == Side::Client {
            self.broker.frame_slack()
        } else {
            0
        };
        if head.length() > frame_max as usize + slack {
            let holds = if head.frame_type == FrameKind::Body {
                Bulk::Body
            } else {
                Bulk::Table
            };
            let (offset, channel, size) = (out.offset, Some(head.channel), head.length());
            out.fault(Fault::FrameTooLarge {
                offset,
                channel,
                holds,
                size,
                frame_max,
            });
        }
    }

    /// A size that is wrong would swallow the frames behind it, so it is not simply believed.
    fn is_worth_waiting_for(&self, head: Head, bytes: &[u8]) -> bool {
        let promised = || {
            self.channels
                .get(head.channel)?
                .assemblies
                .0
                .iter()
                .flatten()
                .map(|it| it.remaining())
                .max()
        };
        head.length() <= self.frame_max.unwrap_or(131_072) as usize
            || match head.frame_type {
                FrameKind::Body if self.frame_max.is_some() => {
                    head.size as u64 <= promised().unwrap_or(0)
                }
                _ => head.is_plausible(&bytes[HEAD..]),
            }
    }
}

impl Decoder for Amqp091 {
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let Some(head) = Head::read(bytes) else {
            return match bytes {
                [b'A', ..] => self.protocol_header(bytes, out),
                _ if Head::may_start(bytes) => Step::AtLeast(HEAD),
                _ => Step::Broken(NO_FRAME),
            };
        };
        let Some((bytes, following)) = bytes.split_at_checked(head.length()) else {
            return match self.is_worth_waiting_for(head, bytes) {
                true => Step::Needs(head.length()),
                false => {
                    out.clear_head(&bytes[..HEAD]);
                    Step::Broken(Flaw::expected("a frame size within frame_max", 3))
                }
            };
        };
        if !bytes.ends_with(&[END]) {
            out.clear_head(&bytes[..HEAD]);
            return Step::Broken(Flaw::expected(
                "the end marker 0xCE of a frame",
                bytes.len() - 1,
            ));
        }
        if let Some(frame_max) = self.frame_max.filter(|&max| bytes.len() > max as usize) {
            self.check_size(head, frame_max, out);
        }
        self.has_framed[out.from] = true;
        let frame = Frame { head, bytes };
        Step::Took(match head.frame_type {
            FrameKind::Method => self.method(frame, following, out),
            _ => self.other_frame(frame, out),
        })
    }

    fn resume(&self, _: Side, bytes: &[u8]) -> Search {
        match self.greeting.is_none() && frame::version_of(bytes).is_some() {
            true => Search::Found { at: 0, from: None },
            false => frame::finds(bytes),
        }
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) {
        let Some(head) = Head::read(frame.start) else {
            self.lost(0, out);
            return;
        };
        let payload = HEAD..HEAD + head.size;
        match head.frame_type {
            FrameKind::Body => {
                let start = &frame.start[HEAD..frame.start.len().min(payload.end)];
                if let Some(assembly) = self.assembly(head.channel, out) {
                    out.clear(frame.start, frame.length, |masks| {
                        assembly.hide_body(start, head.size, masks)
                    });
                    assembly.body(start, head.size, frame.missing_in(payload), out);
                }
            }
            FrameKind::Heartbeat => out.clear_head(&frame.start[..HEAD]),
            _ => {
                out.clear_head(&frame.start[..frame.start.len().min(masks::TITLE)]);
                self.skip_frame(head, out);
            }
        }
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        out.clear_head(&start[..start.len().min(HEAD)]);
    }

    fn lost(&mut self, missing: u64, out: &mut Emitter<'_>) -> u64 {
        let from = out.from;
        self.newcomer[from] = Expected::Anything;
        let mut channels: Vec<_> = self
            .channels
            .iter_mut()
            .filter(|(number, _)| *number > 0)
            .collect();
        channels.sort_unstable_by_key(|(number, _)| *number);
        // With one channel, nothing else can come before the rest of its body, whatever that looks like.
        let remaining = if let [(_, only)] = &channels[..] {
            only.assemblies[from].as_ref().map(|it| it.remaining())
        } else {
            None
        };
        for (
            _,
            Slot {
                channel,
                assemblies,
            },
        ) in channels
        {
            channel.forget(from);
            if let Some(assembly) = &mut assemblies[from] {
                assembly.cut_short(out);
            }
        }
        remaining.unwrap_or(0).saturating_sub(missing)
    }
}
