//! Recognises OpenWire by its greeting, or by commands in the middle of a stream.
//!
//! In the middle of a stream, `candidates` quickly finds the few places at which a frame may start,
//! and `chain` tries to read commands from each of them.

mod candidates;
mod chain;

use self::chain::{ChainProber, Evidence};
use super::head::{self, GREETING_HEAD_LENGTH, SIZE_LENGTH};
use super::negotiation::{Negotiation, SizePrefix};
use super::table;
use crate::model::Side;
use crate::protocol::{Probe, Search};

/// The start of the option "Host" in a greeting: the size of its name, the name, and the tag of a
/// string.
const HOST_OPTION: &[u8] = b"\0\x04Host\x09";

/// Says whether a stream that starts with these bytes starts with a greeting.
pub fn greets(bytes: &[u8]) -> Probe {
    if !head::may_start_greeting(bytes) {
        Probe::No
    } else if bytes.len() < GREETING_HEAD_LENGTH {
        Probe::More
    } else {
        Probe::Yes(sender_of_greeting(bytes))
    }
}

/// Returns the side that sent the greeting at the start of `bytes`, if they show it.
///
/// Both sides greet alike, but only a client names the host that it dialled. Failing that, the next
/// command may be of a type that only one side sends.
fn sender_of_greeting(bytes: &[u8]) -> Option<Side> {
    // The first two bytes of a greeting's size are zero.
    let length = SIZE_LENGTH + usize::from(u16::from_be_bytes([bytes[2], bytes[3]]));
    let (greeting, rest) = bytes.split_at(length.min(bytes.len()));
    if memchr::memmem::find(greeting, HOST_OPTION).is_some() {
        return Some(Side::Client);
    }
    match *rest {
        // The next command starts with a size, whose first byte is zero, or else with its type.
        [0, _, _, _, code, ..] | [code, ..] => table::layout_of(code)?.category.sender(),
        [] => None,
    }
}

/// Looks for a command in a stream of unknown protocol. Only commands with a size can be found.
pub fn finds(bytes: &[u8]) -> Search {
    search_prefixed(Negotiation::UNSEEN, Evidence::Strong, bytes)
}

/// Looks for a command from this side, in a stream that is known to be OpenWire.
pub fn resume(negotiation: &Negotiation, from: Side, bytes: &[u8]) -> Search {
    // A side whose greeting has not been seen may be about to send it.
    if !negotiation.has_offer(from) {
        match greets(bytes) {
            Probe::Yes(_) => return Search::Found { at: 0, from: None },
            Probe::More => return Search::NotBefore(0),
            Probe::No => {}
        }
    }

    // Here the protocol is known, so less evidence will do.
    let prefixed = || search_prefixed(*negotiation, Evidence::Slight, bytes);
    let unprefixed = || search_unprefixed(*negotiation, from, bytes);
    match negotiation.size_prefix {
        SizePrefix::Present => prefixed(),
        SizePrefix::Absent => unprefixed(),
        SizePrefix::Undecided => combine(prefixed(), unprefixed()),
    }
}

/// Looks for a command that starts with its size.
fn search_prefixed(negotiation: Negotiation, needed: Evidence, bytes: &[u8]) -> Search {
    let mut prober = ChainProber::new(negotiation, None);
    Search::among(bytes, candidates::possible_heads(bytes), 0, |candidate| {
        prober.probe(candidate, needed)
    })
}

/// Looks for a command with no size, which may start at any byte that is a command's type.
fn search_unprefixed(negotiation: Negotiation, from: Side, bytes: &[u8]) -> Search {
    let negotiation = negotiation.without_size_prefix();
    // The message within a dispatch would pass for a command if we allowed any sender.
    let mut prober = ChainProber::new(negotiation, Some(from));
    let candidates = (0..bytes.len()).filter(|&at| table::command_layout(bytes[at]).is_some());
    Search::among(bytes, candidates, 0, |candidate| {
        prober.probe(candidate, Evidence::Strong)
    })
}

/// Combines the results of both kinds of search, for when it is not known which applies.
fn combine(prefixed: Search, unprefixed: Search) -> Search {
    // A command with a size is the better evidence.
    let Search::NotBefore(undecided_at) = prefixed else {
        return prefixed;
    };
    match unprefixed {
        // More bytes may yet show a command with a size at an earlier place.
        Search::Found { at, .. } if undecided_at < at => prefixed,
        Search::Found { .. } => unprefixed,
        Search::NotBefore(at) => Search::NotBefore(undecided_at.min(at)),
    }
}
