//! AMQP 0-9-1, with RabbitMQ's extensions, and its forerunners 0-8 and 0-9.
//!
//! This file splits a connection's bytes into frames. `command` decodes the method frames,
//! `channel` works out their effects, and `assembly` joins content frames into messages.

mod arg_reader;
mod arguments;
mod assembly;
mod broker;
mod channel;
mod command;
mod confirms;
mod descriptor;
mod effects;
mod frame;
mod header;
mod jms;
mod limits;
mod login;
mod masks;
mod message;
mod method_emitter;
mod methods;
mod reply;
mod requests;
mod structure;
mod table;
mod topology;

pub use descriptor::DESCRIPTOR;

use self::assembly::{Assembly, Expected};
use self::broker::Broker;
use self::channel::Channel;
use self::frame::{
    FRAME_END, Frame, FrameHead, FrameKind, HEAD_AND_IDS_SIZE, HEAD_SIZE, NOT_A_FRAME,
    PROTOCOL_HEADER_SIZE, SECOND_PROTOCOL_HEADER, SIZE_POSITION,
};
use self::methods::Version;
use super::{Context, Damaged, Decoder, Emitter, Search, Step, foreign};
use crate::model::{Bulk, Fault, Sensitive, Side, Sides};
use crate::util::budget::Share;
use crate::util::cursor::Flaw;
use crate::util::recent::RecentMap;

/// RabbitMQ's default `frame_max`, which is assumed if the agreed one is unknown or unlimited.
const DEFAULT_FRAME_MAX: u32 = 131_072;

/// The decoder of one connection.
struct Amqp091 {
    /// The version in use, or `None` if the opening of the connection was not captured.
    version: Option<Version>,
    /// The name of the protocol that the client asked for in its protocol header.
    requested_protocol: Option<&'static str>,
    broker: Broker,
    /// The limit from `connection.tune-ok`, or `None` if that was missed or set no limit.
    frame_max: Option<u32>,
    channels: RecentMap<u16, ChannelEntry>,
    /// This connection's share of the limit on channels over all connections.
    channel_allowance: Share,
    /// The frame that each side may send next on a channel that has no assembly yet.
    initially_expected: Sides<Expected>,
    /// Whether a whole frame has been read from each side.
    has_sent_frame: Sides<bool>,
}

/// Everything that is kept under a channel's number.
struct ChannelEntry {
    channel: Channel,
    /// A side gets an assembly only once it needs one, because most messages are decoded in place.
    assemblies: Sides<Option<Box<Assembly>>>,
}

impl Amqp091 {
    fn new(context: &Context) -> Self {
        Amqp091 {
            version: None,
            requested_protocol: None,
            broker: Broker::Unknown,
            frame_max: None,
            channels: RecentMap::default(),
            channel_allowance: context.channels.share(),
            initially_expected: Sides([Expected::Method; 2]),
            has_sent_frame: Sides::default(),
        }
    }

    /// Reads bytes that start with the `A` of `AMQP`, and so may be a protocol header.
    #[cold]
    fn read_protocol_header(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        if bytes.len() < PROTOCOL_HEADER_SIZE {
            return Step::AtLeast(PROTOCOL_HEADER_SIZE);
        }
        // Bodies and the name AMQPLAIN can start like a protocol header, but have no version.
        let has_begun = self.has_sent_frame[out.from]
            || (out.from == Side::Client && self.requested_protocol.is_some());
        if has_begun {
            return Step::Broken(match frame::version_of(bytes) {
                Some(_) => SECOND_PROTOCOL_HEADER,
                None => NOT_A_FRAME,
            });
        }

        let name = foreign::name(bytes);
        let requested_and_named = self.requested_protocol.zip(name);
        match (out.from, frame::version_of(bytes), requested_and_named) {
            (Side::Client, Some(version), None) => {
                self.version = Some(version);
                self.requested_protocol = name;
            }
            // The broker's way to refuse a version is to name its own.
            (Side::Server, _, Some((expected, sent))) => {
                out.fault(Fault::Mismatch { sent, expected });
            }
            // The client's header was missed, but this is the true start of the broker's stream.
            (Side::Server, Some(_), None)
                if self.initially_expected[Side::Server] == Expected::Method =>
            {
                out.fault(Fault::Mismatch {
                    sent: "its own protocol header",
                    expected: "connection.start",
                });
            }
            _ => return Step::Broken(NOT_A_FRAME),
        }
        out.clear_unmasked(&bytes[..PROTOCOL_HEADER_SIZE]);
        Step::Took(PROTOCOL_HEADER_SIZE)
    }

    /// Finds or creates a channel. At the limit on channels, it reports that and returns `None`.
    #[inline(always)]
    fn channel_entry(&mut self, number: u16, out: &mut Emitter<'_>) -> Option<&mut ChannelEntry> {
        self.channels.get_or_make(number, || {
            if let Err(limit) = self.channel_allowance.grow(1) {
                out.fault(Fault::Limit(limit));
                return None;
            }
            Some(ChannelEntry {
                channel: Channel::new(number, self.broker, out.context),
                assemblies: Sides::default(),
            })
        })
    }

    /// Finds or creates the sender's assembly on a channel.
    fn assembly(&mut self, channel: u16, out: &mut Emitter<'_>) -> Option<&mut Assembly> {
        let expected = self.initially_expected[out.from];
        let entry = self.channel_entry(channel, out)?;
        let create = || Box::new(Assembly::new(channel, expected, &out.context.bytes));
        Some(entry.assemblies[out.from].get_or_insert_with(create))
    }

    /// Reads a heartbeat, or a content frame that was not decoded together with its method.
    #[cold]
    fn read_content_or_heartbeat(&mut self, frame: Frame<'_>, out: &mut Emitter<'_>) {
        let head = frame.head;
        let payload = frame.payload().rest();
        let assembly = self
            .channels
            .get_mut(head.channel)
            .and_then(|entry| entry.assemblies[out.from].as_deref_mut());
        frame.emit(out, |masks| match (head.kind, assembly) {
            (FrameKind::Header, _) => masks::hide_in_header(frame.bytes, masks),
            (FrameKind::Body, Some(assembly)) => {
                assembly.hide_body(payload, head.payload_size, masks);
            }
            _ => masks.hide(Sensitive::Undecoded, payload),
        });

        if head.kind == FrameKind::Heartbeat {
            out.heartbeat();
        } else if let Some(assembly) = self.assembly(head.channel, out) {
            if head.kind == FrameKind::Header {
                assembly.add_header(&frame, out);
            } else {
                assembly.add_body(payload, head.payload_size, 0, out);
            }
        }
    }

    /// Passes over a frame whose bounds are known, but which could not be read.
    #[cold]
    fn skip_frame(&mut self, head: FrameHead, out: &mut Emitter<'_>) {
        out.unread();
        if let Some(assembly) = self.assembly(head.channel, out) {
            assembly.cut_short(out);
        }
        if let Some(entry) = self.channels.get_mut(head.channel)
            && head.kind == FrameKind::Method
        {
            entry.channel.note_loss(out.from);
        }
    }

    /// Reports a frame that is larger than its receiver accepts.
    fn check_size(&self, head: FrameHead, out: &mut Emitter<'_>) {
        let Some(frame_max) = self.frame_max else {
            return;
        };
        let slack = match out.from {
            Side::Client => self.broker.frame_slack(),
            Side::Server => 0,
        };
        if head.frame_length() > frame_max as usize + slack {
            out.fault(Fault::FrameTooLarge {
                offset: out.offset,
                channel: Some(head.channel),
                holds: match head.kind {
                    FrameKind::Body => Bulk::Body,
                    _ => Bulk::Table,
                },
                size: head.frame_length(),
                frame_max,
            });
        }
    }

    /// Returns whether to wait for the rest of the frame that starts `bytes`. A wrong size would
    /// swallow the frames behind it, so a size beyond `frame_max` needs further evidence.
    #[cold]
    fn is_worth_waiting_for(&self, head: FrameHead, bytes: &[u8]) -> bool {
        if head.frame_length() <= self.frame_max.unwrap_or(DEFAULT_FRAME_MAX) as usize {
            true
        } else if head.kind == FrameKind::Body && self.frame_max.is_some() {
            head.payload_size as u64 <= self.promised_body_bytes(head.channel)
        } else {
            head.is_plausible(&bytes[HEAD_SIZE..])
        }
    }

    /// The most bytes of a body that either side has announced on a channel and not sent yet.
    fn promised_body_bytes(&self, channel: u16) -> u64 {
        let Some(entry) = self.channels.get(channel) else {
            return 0;
        };
        let assemblies = entry.assemblies.0.iter().flatten();
        let remaining = assemblies.map(|assembly| assembly.remaining());
        remaining.max().unwrap_or(0)
    }
}

impl Decoder for Amqp091 {
    #[inline(always)]
    fn read(&mut self, bytes: &[u8], out: &mut Emitter<'_>) -> Step {
        let Some(head) = FrameHead::read(bytes) else {
            return match bytes {
                [b'A', ..] => self.read_protocol_header(bytes, out),
                _ if FrameHead::may_start(bytes) => Step::AtLeast(HEAD_SIZE),
                _ => Step::Broken(NOT_A_FRAME),
            };
        };
        let Some((bytes, following)) = bytes.split_at_checked(head.frame_length()) else {
            if self.is_worth_waiting_for(head, bytes) {
                return Step::Needs(head.frame_length());
            }
            out.clear_unmasked(&bytes[..HEAD_SIZE]);
            let flaw = Flaw::expected("a frame size within frame_max", SIZE_POSITION);
            return Step::Broken(flaw);
        };
        if !bytes.ends_with(&[FRAME_END]) {
            out.clear_unmasked(&bytes[..HEAD_SIZE]);
            let flaw = Flaw::expected("the end marker 0xCE of a frame", bytes.len() - 1);
            return Step::Broken(flaw);
        }

        self.check_size(head, out);
        self.has_sent_frame[out.from] = true;
        let frame = Frame { head, bytes };
        if head.kind == FrameKind::Method {
            Step::Took(self.read_method(frame, following, out))
        } else {
            self.read_content_or_heartbeat(frame, out);
            Step::Took(bytes.len())
        }
    }

    fn resume(&self, _: Side, bytes: &[u8]) -> Search {
        if self.requested_protocol.is_none() && frame::version_of(bytes).is_some() {
            Search::Found { at: 0, from: None }
        } else {
            frame::find_frame(bytes)
        }
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Emitter<'_>) {
        let Some(head) = FrameHead::read(frame.start) else {
            self.lost(0, out);
            return;
        };
        match head.kind {
            FrameKind::Body => {
                let payload = HEAD_SIZE..HEAD_SIZE + head.payload_size;
                let captured = &frame.start[HEAD_SIZE..frame.start.len().min(payload.end)];
                if let Some(assembly) = self.assembly(head.channel, out) {
                    out.clear(frame.start, frame.length, |masks| {
                        assembly.hide_body(captured, head.payload_size, masks)
                    });
                    let missing = frame.missing_in(payload);
                    assembly.add_body(captured, head.payload_size, missing, out);
                }
            }
            FrameKind::Heartbeat => out.clear_unmasked(&frame.start[..HEAD_SIZE]),
            FrameKind::Method | FrameKind::Header => {
                out.clear_unmasked(&frame.start[..frame.start.len().min(HEAD_AND_IDS_SIZE)]);
                self.skip_frame(head, out);
            }
        }
    }

    fn unfinished(&mut self, start: &[u8], out: &mut Emitter<'_>) {
        out.clear_unmasked(&start[..start.len().min(HEAD_SIZE)]);
    }

    fn lost(&mut self, missing: u64, out: &mut Emitter<'_>) -> u64 {
        let from = out.from;
        self.initially_expected[from] = Expected::Anything;

        // Channel 0 is the connection itself, and carries no messages.
        let mut channels: Vec<_> = self
            .channels
            .iter_mut()
            .filter(|(number, _)| *number > 0)
            .collect();
        channels.sort_unstable_by_key(|(number, _)| *number);

        // With only one channel, no other frame can come before the rest of its body. So those
        // bytes can be skipped, even if they look like frames.
        let mut rest_of_body = 0;
        if let [(_, only)] = &channels[..]
            && let Some(assembly) = &only.assemblies[from]
        {
            rest_of_body = assembly.remaining();
        }

        for (_, entry) in channels {
            entry.channel.note_loss(from);
            if let Some(assembly) = &mut entry.assemblies[from] {
                assembly.cut_short(out);
            }
        }
        rest_of_body.saturating_sub(missing)
    }
}
