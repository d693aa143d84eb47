//! Recognises OpenWire by its greeting, or by commands in the middle of a stream.

use super::cache::Slots;
use super::format::Negotiation;
use super::layout::{self, COMMAND, Class, MESSAGE, get};
use super::limits::{SOUGHT_COMMAND, SOUGHT_FIELDS};
use super::object::Parsed;
use super::tokens::Tokens;
use super::unmarshal::{MAGIC, Source};
use crate::model::{Secrets, Side};
use crate::protocol::{Probe, Search};

/// The size and the type.
pub const HEAD: usize = 5;
pub const GREETING: usize = HEAD + MAGIC.len();

/// A body can hold bytes that look like commands, but what follows them soon gives that away.
const CHAIN: usize = 16;
/// This many places are sifted at once.
const BLOCK: usize = u64::BITS as usize;

/// The length of the frame that starts with this head, if it is a command's.
pub fn length(&[a, b, c, d, code]: &[u8; HEAD]) -> Option<usize> {
    let size = usize::try_from(i32::from_be_bytes([a, b, c, d])).ok()?;
    (size > HEAD && layout::of_command(code).is_some()).then_some(size + 4)
}

pub fn is_greeting(bytes: &[u8]) -> bool {
    matches!(bytes, [0, 0, _, _, 1, rest @ ..] if rest.starts_with(MAGIC))
}

/// As much of a frame's start as tells what kind of frame it is.
pub fn head(start: &[u8]) -> &[u8] {
    let length = if greets(start) == Probe::No {
        HEAD
    } else {
        GREETING
    };
    &start[..length.min(start.len())]
}

/// Both sides greet alike. Only a client names the host that it dialled, and the next command tells too.
pub fn greets(bytes: &[u8]) -> Probe {
    let mut start = *b"\0\0\0\0\x01ActiveMQ";
    let known = bytes.len().min(GREETING);
    start[..known].copy_from_slice(&bytes[..known]);
    match is_greeting(&start) {
        false => return Probe::No,
        true if known < GREETING => return Probe::More,
        true => {}
    }
    let length = 4 + usize::from(u16::from_be_bytes([bytes[2], bytes[3]]));
    let (greeting, rest) = bytes.split_at(length.min(bytes.len()));
    Probe::Yes(match rest {
        _ if memchr::memmem::find(greeting, b"\0\x04Host\x09").is_some() => Some(Side::Client),
        [0, _, _, _, code, ..] | [code, ..] => {
            layout::of(*code).and_then(|layout| layout.class.sender())
        }
        [] => None,
    })
}

pub fn finds(bytes: &[u8]) -> Search {
    let mut trial = Trial::new(Negotiation::UNSEEN, None);
    Search::among(bytes, heads(bytes), 0, |bytes| {
        trial.chain(bytes, Evidence::Strong)
    })
}

/// Here the protocol is known, so less evidence will do.
pub fn resume(negotiation: &Negotiation, from: Side, bytes: &[u8]) -> Search {
    if !negotiation.has_offer(from) {
        match greets(bytes) {
            Probe::Yes(_) => return Search::Found { at: 0, from: None },
            Probe::More => return Search::NotBefore(0),
            Probe::No => {}
        }
    }
    let prefixed = || {
        let mut trial = Trial::new(*negotiation, None);
        Search::among(bytes, heads(bytes), 0, |bytes| {
            trial.chain(bytes, Evidence::Slight)
        })
    };
    // With no sizes, the message within a dispatch would pass for a command if we allowed any sender.
    let unprefixed = || {
        let mut trial = Trial::new(negotiation.unprefixed(), Some(from));
        let types = (0..bytes.len()).filter(|&at| layout::of_command(bytes[at]).is_some());
        Search::among(bytes, types, 0, |bytes| {
            trial.chain(bytes, Evidence::Strong)
        })
    };
    match negotiation.prefixed {
        Some(true) => prefixed(),
        Some(false) => unprefixed(),
        None => match (prefixed(), unprefixed()) {
            (found @ Search::Found { .. }, _) => found,
            (Search::NotBefore(first), Search::Found { at, .. }) if first < at => {
                Search::NotBefore(first)
            }
            (Search::NotBefore(first), Search::NotBefore(second)) => {
                Search::NotBefore(first.min(second))
            }
            (_, found) => found,
        },
    }
}

/// Where a frame of less than 16 MiB may start: at a zero, with a command's type four bytes on.
fn heads(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let (mut start, mut next, mut marks) = (0, 0, 0u64);
    let whole = std::iter::from_fn(move || {
        loop {
            while marks == 0 {
                (start, next) = (next, next + BLOCK);
                marks = mark_heads(bytes.get(start..)?);
                if marks == 0 {
                    // Text has no zeros at all.
                    next += memchr::memchr(0, bytes.get(next..)?)?;
                }
            }
            let at = start + marks.trailing_zeros() as usize;
            marks &= marks - 1;
            if is_worth_a_trial(&bytes[at..]) {
                return Some(at);
            }
        }
    });
    let cut = bytes.len().saturating_sub(HEAD - 1)..bytes.len();
    whole.chain(cut.filter(|&at| bytes[at] == 0 && bytes[at..] != [0; 4]))
}

/// A bit for each place in the first block that has a zero, and four bytes on what may be a command's type.
/// Binary data is so full of zeros that stopping at each is slow, whereas this loop is vectorised.
fn mark_heads(bytes: &[u8]) -> u64 {
    let (mut marks, types) = ([0; BLOCK], bytes.get(HEAD - 1..).unwrap_or_default());
    for (mark, (&first, &code)) in marks.iter_mut().zip(bytes.iter().zip(types)) {
        *mark = u8::from((first == 0) & (code.wrapping_sub(1) < layout::LAST_COMMAND));
    }
    // The product has the low bits of all eight bytes in its top byte.
    let pack =
        |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    marks
        .as_chunks()
        .0
        .iter()
        .rfold(0, |bits, eight| bits << 8 | pack(eight))
}

/// Rules out most noise by the head alone, and by the head that it says comes next.
fn is_worth_a_trial(bytes: &[u8]) -> bool {
    let Some(head) = bytes.first_chunk() else {
        return true;
    };
    let (Some(size), Some(layout)) = (length(head), layout::of(head[HEAD - 1])) else {
        return false;
    };
    let is_possible = match layout.class {
        Class::Message | Class::Dispatch | Class::Exception | Class::ConnectionError => true,
        Class::WireFormat => greets(bytes) != Probe::No,
        _ => size <= SOUGHT_COMMAND,
    };
    is_possible
        && bytes
            .get(size..)
            .and_then(<[u8]>::first_chunk)
            .is_none_or(|next| length(next).is_some())
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Evidence {
    None,
    /// A few bytes that fit.
    Slight,
    Strong,
}

enum Link {
    Whole {
        length: usize,
        evidence: Evidence,
        sender: Option<Side>,
    },
    Unfinished,
    Broken,
}

struct Trial {
    negotiation: Negotiation,
    sender: Option<Side>,
    tokens: Tokens,
}

impl Trial {
    fn new(negotiation: Negotiation, sender: Option<Side>) -> Self {
        Trial {
            negotiation,
            sender,
            tokens: Tokens::default(),
        }
    }

    /// Accepts a whole command that is followed by nothing but commands.
    fn chain(&mut self, mut bytes: &[u8], needed: Evidence) -> Probe {
        let (mut best, mut role) = (Evidence::None, None);
        for links in 1..=CHAIN {
            match self.link(bytes) {
                Link::Broken => return Probe::No,
                Link::Unfinished => break,
                Link::Whole {
                    length,
                    evidence,
                    sender,
                } => {
                    bytes = &bytes[length..];
                    role = role.or(sender);
                    // Three short commands in a row are no accident either.
                    best = if links >= 3 || best > evidence {
                        Evidence::Strong
                    } else {
                        evidence
                    };
                }
            }
        }
        if best >= needed {
            Probe::Yes(role)
        } else {
            Probe::More
        }
    }

    fn link(&mut self, bytes: &[u8]) -> Link {
        let length = match (self.negotiation.prefixed, bytes.first_chunk()) {
            (Some(false), _) => None,
            (_, None) if matches!(bytes, [] | [0, ..]) => return Link::Unfinished,
            (_, Some(head)) if let Some(length) = length(head) => Some(length),
            _ => return Link::Broken,
        };
        let slots = Slots::default();
        let source = Source {
            most_tokens: SOUGHT_FIELDS,
            ..Source::new(bytes, length, &slots)
        };
        let result = self.tokens.read(source, &mut self.negotiation.clone());
        let parsed = Parsed {
            frame: bytes,
            tokens: &self.tokens,
            secrets: Secrets::Masked,
        };
        let Some(command) = parsed.command() else {
            return if bytes.is_empty() {
                Link::Unfinished
            } else {
                Link::Broken
            };
        };
        let (class, marked) = (command.layout.class, self.tokens.markers > 0);
        if self
            .sender
            .is_some_and(|side| class.sender() == Some(!side))
            || command
                .message()
                .is_some_and(|message| get!(message, MESSAGE.message_id).is_null())
        {
            return Link::Broken;
        }
        match result {
            Ok(length) => {
                // An idle connection has nothing but these to show. They are never numbered.
                let is_idle = class == Class::KeepAlive
                    && length == bytes.len()
                    && get!(command, COMMAND.command_id).int() == Some(0);
                let evidence = if marked && length >= 24 || is_idle {
                    Evidence::Strong
                } else {
                    Evidence::Slight
                };
                Link::Whole {
                    length,
                    evidence,
                    sender: class.sender(),
                }
            }
            // Noise must not keep us waiting for long.
            Err(flaw)
                if source
                    .awaits(flaw)
                    .is_some_and(|end| marked || end < bytes.len() + 256) =>
            {
                Link::Unfinished
            }
            Err(_) => Link::Broken,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::openwire::format::{Fit, Format};

    fn zero_rich() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(
            prop_oneof![6 => Just(0), 2 => 0..2u8, 3 => 0..35u8, 1 => any::<u8>()],
            0..400,
        )
    }

    /// In the order of their likelihood.
    fn formats() -> Vec<Format> {
        let mut formats = Vec::new();
        Format::FULLEST.find(|format| {
            formats.push(format);
            Fit::No {
                since: format.version,
                stack_traces: true,
            }
        });
        formats
    }

    #[test]
    fn the_last_command_is_that_of_the_table() {
        assert_eq!(
            (0..=u8::MAX).rfind(|&code| layout::of_command(code).is_some()),
            Some(layout::LAST_COMMAND)
        );
    }

    #[test]
    fn noise_is_not_tried_in_formats_that_read_it_alike() {
        let (mut tokens, slots, mut trials) = (Tokens::default(), Slots::default(), 0);
        // In the loose encoding, this message is sound up to its last fields, which differ by version.
        let bytes = [&[0, 0, 1, 0, 28][..], &[0; 300]].concat();
        let found = Format::FULLEST.find(|format| {
            trials += 1;
            assert!(
                tokens
                    .read_as(Source::new(&bytes, Some(260), &slots), format, true)
                    .is_err()
            );
            tokens.misfit()
        });
        assert_eq!((found, formats().len(), trials), (None, 96, 10));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn sifting_misses_no_head(bytes in zero_rich()) {
            let is_head = |rest: &[u8]| rest[0] == 0 && !rest.starts_with(&[0; 4]) && is_worth_a_trial(rest);
            prop_assert!(heads(&bytes).eq((0..bytes.len()).filter(|&at| is_head(&bytes[at..]))));
        }

        #[test]
        fn a_format_that_is_passed_over_would_not_fit(code in 1..35u8, rest in zero_rich()) {
            let (mut tokens, slots, bytes) = (Tokens::default(), Slots::default(), [&[code], &rest[..]].concat());
            let source = Source::new(&bytes, None, &slots);
            let first = formats().into_iter().find(|&format| tokens.read_as(source, format, true).is_ok());
            let found = Format::FULLEST
                .find(|format| tokens.read_as(source, format, true).map_or_else(|_| tokens.misfit(), |_| Fit::Yes));
            prop_assert_eq!(found, first);
        }
    }
}
