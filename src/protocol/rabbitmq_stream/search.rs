//! Recognises the protocol's greeting, and finds a frame in the middle of a stream.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::arguments::Arguments;
use super::chunk::ENTRY_SIZE_WIDTH;
use super::entry::{Container, Entry};
use super::frame::{HEAD_SIZE, Head, SIZE_WIDTH};
use super::limits::{COMMAND, SOUGHT_COMMAND, SOUGHT_GREETING, SOUGHT_PUBLISH};
use super::methods::{Key, Method};
use crate::limits::FRAME;
use crate::model::Side;
use crate::protocol::{Probe, Search};
use crate::util::cursor::{Flaw, Problem};

/// The keys and versions of what an open connection keeps sending: publish and deliver in both
/// versions, and publish-confirm, credit and heartbeat. The regex crate looks for all
/// of these in one vectorised pass.
static FREQUENT_HEADS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\x00[\x02\x08]\x00[\x01\x02]|\x00[\x03\x09\x17]\x00\x01";
    let regex = RegexBuilder::new(pattern).unicode(false).build();
    regex.expect("the pattern is valid")
});

/// A publish is believed after this many entries with consecutive ids, even if its messages are in
/// no known format.
const ENTRIES_AS_PROOF: usize = 3;
/// A publish's first entry starts behind its publisher's id and its count.
const FIRST_ENTRY: usize = HEAD_SIZE + 5;
/// This much of a message is enough to see whether it starts with a section.
const MESSAGE_START: usize = 8;
/// The size of a publishing id.
const ID_SIZE: usize = 8;
/// Each entry of a publish has at least an id and a size.
const SMALLEST_ENTRY: usize = ID_SIZE + ENTRY_SIZE_WIDTH;

/// Says whether a stream starts with `peer-properties` or its response, as each side's does.
pub fn probe_opening(bytes: &[u8]) -> Probe {
    let Some(head) = bytes.first_chunk() else {
        let may_be_small_size = bytes.iter().take(2).all(|&byte| byte == 0);
        return if may_be_small_size {
            Probe::More
        } else {
            Probe::No
        };
    };
    match Head::read(head).and_then(|head| Some((head, head.method()?))) {
        Some((head, method))
            if method.key == Key::PeerProperties && head.length <= SOUGHT_GREETING =>
        {
            probe_command(head, method, bytes)
        }
        _ => Probe::No,
    }
}

/// Looks for a frame in traffic of which nothing is known.
pub fn find_frame(bytes: &[u8]) -> Search {
    let keys = FREQUENT_HEADS.find_iter(bytes);
    let candidates = keys.filter_map(|key| key.start().checked_sub(SIZE_WIDTH));
    Search::among(bytes, candidates, HEAD_SIZE - 1, probe_frame)
}

/// Looks for any frame that this side can send.
pub fn find_next_frame(from: Side, bytes: &[u8]) -> Search {
    let candidates = 0..bytes.len().saturating_sub(HEAD_SIZE - 1);
    Search::among(
        bytes,
        candidates,
        HEAD_SIZE - 1,
        |bytes| match probe_frame(bytes) {
            Probe::Yes(Some(sender)) if sender != from => Probe::No,
            probe => probe,
        },
    )
}

/// Says whether a frame starts `bytes`, which hold at least a head.
fn probe_frame(bytes: &[u8]) -> Probe {
    let head = bytes.first_chunk().and_then(Head::read);
    let Some((head, method)) = head.and_then(|head| Some((head, head.method()?))) else {
        return Probe::No;
    };
    match method.key {
        _ if head.length > FRAME.max => Probe::No,
        Key::Publish => probe_publish(head, bytes),
        Key::Deliver => probe_deliver(head, method, bytes),
        Key::PublishConfirm => probe_confirm(head, bytes),
        _ if head.length > SOUGHT_COMMAND => Probe::No,
        _ => match probe_command(head, method, bytes) {
            Probe::Yes(_) if !is_followed_by_frame(head, bytes) => Probe::No,
            probe => probe,
        },
    }
}

/// Probes a command without messages, which must fill its frame exactly.
fn probe_command(head: Head, method: Method, bytes: &[u8]) -> Probe {
    match Arguments::read(method, start_of(head, bytes), head.length) {
        Ok(arguments) if arguments.end == head.length => Probe::Yes(method.sender),
        Ok(_) => Probe::No,
        Err(flaw) => wait_or_reject(flaw, head, bytes),
    }
}

/// Probes a `deliver`, whose chunk must be consistent and must fill its frame exactly.
fn probe_deliver(head: Head, method: Method, bytes: &[u8]) -> Probe {
    match Arguments::read(method, start_of(head, bytes), head.length) {
        Ok(Arguments {
            chunk: Some(chunk), ..
        }) if chunk.is_consistent() && chunk.data.end == head.length => Probe::Yes(method.sender),
        Ok(_) => Probe::No,
        Err(flaw) => wait_or_reject(flaw, head, bytes),
    }
}

/// Probes a `publish-confirm`. It can be long, but its count of ids gives its size, and its ids lie
/// close together.
fn probe_confirm(head: Head, bytes: &[u8]) -> Probe {
    let Some(count) = count_in(bytes) else {
        return Probe::More;
    };
    let has_its_size =
        count > 0 && head.length as u64 == FIRST_ENTRY as u64 + ID_SIZE as u64 * count as u64;
    if !has_its_size || head.length > COMMAND.max {
        return Probe::No;
    }
    let Some(ids) = bytes.get(FIRST_ENTRY..FIRST_ENTRY + ID_SIZE * count.min(ENTRIES_AS_PROOF))
    else {
        return Probe::More;
    };
    let (ids, _) = ids.as_chunks();
    let are_close = ids.windows(2).all(|pair| {
        let distance = u64::from_be_bytes(pair[0]).abs_diff(u64::from_be_bytes(pair[1]));
        // Ids skip by the size of a sub-entry at most.
        (1..=u16::MAX.into()).contains(&distance)
    });
    if are_close && is_followed_by_frame(head, bytes) {
        Probe::Yes(Some(Side::Server))
    } else {
        Probe::No
    }
}

/// Follows the first entries of a publish, until one of them proves it or does not fit.
fn probe_publish(head: Head, bytes: &[u8]) -> Probe {
    const FOUND: Probe = Probe::Yes(Some(Side::Client));
    let Some(count) = count_in(bytes) else {
        return Probe::More;
    };
    if count == 0 || count > head.length / SMALLEST_ENTRY {
        return Probe::No;
    }
    let frame = start_of(head, bytes);
    let mut position = FIRST_ENTRY;
    let mut previous_id = None;
    for number in 1..=ENTRIES_AS_PROOF {
        let rest = frame.get(position..).unwrap_or_default();
        let entry = match Entry::read(Container::of_publish(head), rest, position) {
            Ok(entry) => entry,
            Err(_) if position > SOUGHT_PUBLISH => return Probe::No,
            Err(flaw) => {
                let at = position + flaw.at;
                return wait_or_reject(Flaw { at, ..flaw }, head, bytes);
            }
        };
        let is_last = number == count;
        if entry.data.is_empty()
            || entry.data.end > head.length
            || is_last != (entry.data.end == head.length)
            || previous_id.is_some_and(|id: u64| id.checked_add(1) != entry.publishing_id)
        {
            return Probe::No;
        }
        let data = &frame[entry.data.start..];
        if is_last || entry.looks_real(data) {
            return FOUND;
        }
        if data.len() < MESSAGE_START && frame.len() < head.length {
            return Probe::More;
        }
        position = entry.data.end;
        previous_id = entry.publishing_id;
    }
    FOUND
}

/// Returns the count in a publish or a confirm.
fn count_in(bytes: &[u8]) -> Option<usize> {
    let count = bytes.get(..FIRST_ENTRY)?.last_chunk()?;
    Some(u32::from_be_bytes(*count) as usize)
}

/// Returns as much of the frame as has arrived.
fn start_of(head: Head, bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(head.length)]
}

/// Decides what a flaw means for a probe. More bytes can mend it only if they would still be part
/// of the frame.
fn wait_or_reject(flaw: Flaw, head: Head, bytes: &[u8]) -> Probe {
    match flaw.problem {
        Problem::Short(size) if bytes.len() < head.length && flaw.at + size <= head.length => {
            Probe::More
        }
        _ => Probe::No,
    }
}

/// Returns whether what has arrived behind a frame can be the start of another.
fn is_followed_by_frame(head: Head, bytes: &[u8]) -> bool {
    let next = bytes.get(head.length..).and_then(<[u8]>::first_chunk);
    next.is_none_or(|next| Head::read(next).is_some_and(|next| next.method().is_some()))
}
