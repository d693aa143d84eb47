//! ActiveMQ's OpenWire, versions 1 to 12.
//!
//! `unmarshal` reads a command as `layout` describes it, `object` looks at the result, and
//! `conversation` says what it means.

mod body;
mod cache;
mod consumers;
mod conversation;
mod exception;
mod format;
mod ids;
mod layout;
mod message;
mod object;
mod primitives;
mod search;
mod tokens;
mod unmarshal;

use self::body::Loss;
use self::cache::Cache;
use self::conversation::{Conversation, Said};
use self::format::Format;
use self::layout::{Class, MESSAGE, get};
use self::message::Carrier;
use self::object::Parsed;
use self::search::{GREETING, HEAD};
use self::tokens::Tokens;
use self::unmarshal::Source;
use super::{Context, Damaged, Decoder, Dialect, Out, Search, Step};
use crate::cursor::Flaw;
use crate::model::{Fault, FrameType, Protocol, Secrets, Side, Sides, Wire};

pub const DIALECT: Dialect = Dialect {
    protocol: Protocol::OpenWire,
    ports: &[61616, 61617],
    has_greeting: true,
    greets: search::greets,
    finds: search::finds,
    decoder: |context| Box::new(OpenWire::new(context)),
};

/// A size that is wrong would swallow the commands behind it, so one above this is not simply believed.
const DOUBTFUL_LENGTH: usize = 16 * 1024;
/// A frame of type 0, which stands for null.
const EMPTY: &[u8; HEAD] = &[0, 0, 0, 1, 0];

struct OpenWire {
    tokens: Tokens,
    caches: Sides<Cache>,
    conversation: Conversation,
}

impl OpenWire {
    fn new(context: &Context) -> Self {
        OpenWire {
            tokens: Tokens::default(),
            caches: Sides::from_fn(|_| Cache::new(context.bytes.share())),
            conversation: Conversation::new(&context.bytes),
        }
    }

    /// Gives the frame's length.
    #[inline]
    fn parse(&mut self, bytes: &[u8], length: Option<usize>, from: Side) -> Result<usize, Failure> {
        let source = Source::new(bytes, length, &self.caches[from].slots);
        let result = match search::is_greeting(bytes) {
            true => self.tokens.read_as(source, Format::GREETING, false),
            false => self.tokens.read(source, &mut self.conversation.negotiation),
        };
        result.map_err(|flaw| source.awaits(flaw).map_or(Failure::Flawed(flaw), Failure::Awaits))
    }

    #[inline]
    fn prefixed(&mut self, bytes: &[u8], out: &mut Out<'_>) -> Step {
        let Some(head) = bytes.first_chunk() else { return Step::AtLeast(HEAD) };
        let length = match search::length(head) {
            Some(length) => length,
            None if head == EMPTY => return Step::Took(HEAD),
            None => return self.broken(bytes, Flaw::expected("the size and the type of a command", 0), out),
        };
        if bytes.len() < length && length < DOUBTFUL_LENGTH {
            return Step::Needs(length);
        }
        let parsed = self.parse(bytes, Some(length), out.from);
        match (parsed, bytes.split_at_checked(length)) {
            (Err(Failure::Flawed(flaw)), None) => self.broken(bytes, flaw, out),
            (Err(Failure::Flawed(flaw)), Some((frame, rest))) => {
                if rest.first_chunk().is_some_and(|head| search::length(head).is_none()) {
                    return self.broken(frame, flaw, out);
                }
                hide_unreadable(frame, out);
                out.frame(FrameType::Command, None, length - 4, frame);
                out.flaw(flaw);
                out.unread();
                self.lost(0, out);
                Step::Took(length)
            }
            (Ok(_), Some((frame, _))) => {
                self.whole(frame, length - 4, out);
                Step::Took(length)
            }
            _ => Step::Needs(length),
        }
    }

    /// Only reading a command shows where it ends.
    fn unprefixed(&mut self, bytes: &[u8], out: &mut Out<'_>) -> Step {
        match self.parse(bytes, None, out.from) {
            Ok(length) => {
                self.whole(&bytes[..length], length, out);
                Step::Took(length)
            }
            // Each try starts afresh, so a command with a great many fields is tried less often.
            Err(Failure::Awaits(length)) => Step::AtLeast(length + self.tokens.all.len() / 8192 * 512),
            Err(Failure::Flawed(flaw)) => self.broken(bytes, flaw, out),
        }
    }

    #[cold]
    fn broken(&self, bytes: &[u8], flaw: Flaw, out: &mut Out<'_>) -> Step {
        // Where it ends is not known, but a login is shorter than this.
        let frame = &bytes[..bytes.len().min(1024)];
        match self.conversation.negotiation.prefixed {
            Some(false) if may_hold_password(frame.first()) => out.hide(frame, &frame[1..]),
            Some(false) => {}
            _ => hide_unreadable(frame, out),
        }
        Step::Broken(flaw)
    }

    #[inline]
    fn whole(&mut self, frame: &[u8], size: usize, out: &mut Out<'_>) {
        self.tokens.passwords.iter().for_each(|password| out.hide(frame, &frame[password.clone()]));
        out.frame(FrameType::Command, None, size, frame);
        if size < frame.len() {
            self.check_size(size, out);
        }
        self.tell(frame, Loss::default(), out);
    }

    /// A peer drops the connection as soon as it reads a size that is too large.
    #[inline]
    fn check_size(&self, size: usize, out: &mut Out<'_>) {
        let frame_max = self.conversation.negotiation.frame_max(out.from);
        if let Some(frame_max) = frame_max.filter(|&max| size > max as usize) {
            out.fault(Fault::FrameTooLarge { offset: out.offset, channel: None, size, frame_max });
        }
    }

    #[inline]
    fn tell(&mut self, frame: &[u8], loss: Loss, out: &mut Out<'_>) {
        let (tokens, secrets) = (&self.tokens, out.context.secrets);
        if let Err(limit) = tokens.commit(&mut self.caches[out.from]) {
            out.fault(Fault::Limit(limit));
        }
        let (parsed, parts) = (Parsed { frame, tokens, secrets }, [frame]);
        let wire = Wire::new(&parts).hiding(if secrets == Secrets::Masked { &tokens.passwords } else { &[] });
        let content =
            tokens.content.as_ref().map(|content| &frame[content.start..content.end.min(frame.len())]);
        if let Some(command) = parsed.command() {
            self.conversation.hear(&mut Said {
                command,
                carrier: Carrier { frame, wire, content, loss },
                out,
            });
        }
    }

    /// Tells what can be had of a message whose headers were captured.
    fn salvage(&mut self, frame: &Damaged<'_>, out: &mut Out<'_>) -> Option<()> {
        let (Damaged { start, length, truncated, .. }, end) = (*frame, frame.end());
        let Err(Failure::Awaits(_)) = self.parse(start, Some(length), out.from) else { return None };
        // A message with no content may be an advisory, with a password in what follows.
        let content = self.tokens.content.clone().filter(|_| self.tokens.passwords.is_empty())?;
        let cut = content.end.saturating_sub(start.len()) as u64;
        let loss = Loss { cut, missing: frame.missing_in(content.clone()), truncated: truncated && cut > 0 };
        let after = end.len().checked_sub(length - content.end).filter(|_| cut > 0).map(|at| &end[at..]);
        if let Some(after) = after {
            // Without the lost part of its content, it is a whole frame.
            let mut mended = [start, after].concat();
            mended[content.start - 4..content.start].copy_from_slice(&prefix(start.len() - content.start));
            mended[..4].copy_from_slice(&prefix(start.len() + after.len() - 4));
            self.parse(&mended, Some(mended.len()), out.from)
                .ok()
                .filter(|_| self.tokens.passwords.is_empty())?;
            mended[..start.len()].copy_from_slice(start);
            self.tell(&mended, loss, out);
        } else {
            let parsed = Parsed { frame: start, tokens: &self.tokens, secrets: out.context.secrets };
            get!(parsed.command()?.message()?, MESSAGE.message_id).object()?;
            self.tell(start, loss, out);
            if !self.tokens.ends_plainly && self.conversation.negotiation.format.cache {
                self.lost(0, out);
            }
        }
        Some(())
    }
}

enum Failure {
    /// It is sound so far, and needs this many bytes to go on.
    Awaits(usize),
    Flawed(Flaw),
}

fn prefix(size: usize) -> [u8; 4] {
    (size as u32).to_be_bytes()
}

/// A login does, and so do a bridge's settings and an advisory of either. An unknown type may be any.
fn may_hold_password(code: Option<&u8>) -> bool {
    let class = code.and_then(|&code| layout::of_command(code)).map(|layout| layout.class);
    matches!(class, None | Some(Class::Connection | Class::Broker | Class::Dispatch | Class::Message))
}

fn hide_unreadable(frame: &[u8], out: &mut Out<'_>) {
    if may_hold_password(frame.get(HEAD - 1)) {
        out.hide(frame, frame.get(HEAD..).unwrap_or_default());
    }
}

impl Decoder for OpenWire {
    fn read(&mut self, bytes: &[u8], out: &mut Out<'_>) -> Step {
        let negotiation = &mut self.conversation.negotiation;
        // A size starts with a zero, and a type does not. A greeting always has a size.
        let has_size = bytes.starts_with(&[0]);
        let is_prefixed = match negotiation.prefixed {
            Some(true) => true,
            _ if has_size && bytes.len() < GREETING && !negotiation.has_offer(out.from) => {
                return Step::AtLeast(GREETING);
            }
            _ => search::is_greeting(bytes) || *negotiation.prefixed.get_or_insert(has_size),
        };
        if is_prefixed { self.prefixed(bytes, out) } else { self.unprefixed(bytes, out) }
    }

    fn resume(&self, from: Side, bytes: &[u8]) -> Search {
        search::resume(&self.conversation.negotiation, from, bytes)
    }

    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Out<'_>) {
        self.check_size(frame.length - 4, out);
        if self.salvage(frame, out).is_none() {
            if may_hold_password(frame.start.get(HEAD - 1)) {
                out.hide_unread(out.offset + HEAD as u64..out.offset + frame.length as u64);
            }
            self.lost(0, out);
        }
        // A hole is given up late, so the answer to even a salvaged message may have gone by.
        out.unread();
    }

    fn lost(&mut self, _: u64, out: &mut Out<'_>) -> u64 {
        self.caches[out.from].forget();
        self.conversation.forget(out.from);
        0
    }
}
