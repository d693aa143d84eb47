//! Finds a frame when the capture has joined the stream late, or has lost a header.
//!
//! One pair of random bytes in twenty passes for a header. So the proof of a frame is that its
//! length leads to further headers or exactly to the end of a segment, or that its payload starts
//! with a broker's frame. No bytes are held back to wait for proof, since that would put the
//! messages of the two sides out of order.

use super::frame::{Header, LONGEST_SHORT_PAYLOAD, Opcode, Parsed, keyed};
use crate::model::Side;
use crate::protocol::{DESCRIPTORS, Search as Found};

/// This many headers in a row prove the first, wherever the bytes end.
const CHAIN_LENGTH: usize = 5;
/// How many payloads are tried for a broker's frame in one segment.
const PAYLOADS_TRIED: usize = 8;
/// How many places are remembered at which a header is due if an earlier, unproven one was real.
const PREDICTIONS: usize = 64;

/// What is known about the frames that a search is for.
#[derive(Clone, Copy)]
pub enum Sought {
    /// The stream may not be WebSocket at all.
    Any,
    Masked,
    Unmasked,
}

/// The search through one side's segments.
#[derive(Default)]
pub struct Search {
    /// The stream offsets at which unproven frames end.
    predictions: Vec<u64>,
}

/// A series of headers, each of which stands where the frame before it ends.
struct Chain {
    first: Header,
    headers: usize,
    /// By how much the last frame reaches beyond the bytes.
    overhang: u64,
}

/// Returns whether a segment looks as if it starts with a frame.
pub fn starts_frame(segment: &[u8]) -> bool {
    Chain::follow(segment).is_some_and(|chain| chain.is_likely_at_segment_start(segment))
}

/// Returns whether a segment proves a frame by itself, wherever that starts.
pub fn holds_frame(segment: &[u8]) -> bool {
    Search::default().find(segment, 0, Sought::Any).is_some()
}

/// Returns whether the bytes start with a frame of this role, surely enough to overrule a protocol
/// that has been found without WebSocket.
pub fn is_frame_from(role: Side, bytes: &[u8]) -> bool {
    let Some(chain) = Chain::follow(bytes).filter(|chain| !chain.first.is_compressed) else {
        return false;
    };
    match role {
        // A weak test will do, since it is made only where a server's frame is broken.
        Side::Server => chain.first.key.is_none() && chain.is_likely_at_segment_start(bytes),
        // This test must be strict, since it is made on every segment of a large message.
        Side::Client => {
            chain.first.key.is_some()
                && chain.first.is_final
                && (chain.overhang == 0
                    || chain.headers == CHAIN_LENGTH
                    || carries_brokers_frame(&chain.first, bytes))
        }
    }
}

impl Search {
    /// Returns the index of the first frame in a segment that lies at `offset` in its stream.
    pub fn find(&mut self, segment: &[u8], offset: u64, sought: Sought) -> Option<usize> {
        self.predictions.retain(|&place| place >= offset);
        let mut payloads_left = PAYLOADS_TRIED;
        for at in 0..segment.len() {
            let bytes = &segment[at..];
            let Some(chain) = Chain::follow(bytes).filter(|chain| sought.admits(&chain.first))
            else {
                continue;
            };
            let is_exact = chain.overhang == 0;
            let is_proven = chain.headers == CHAIN_LENGTH
                || (at == 0 && chain.is_likely_at_segment_start(bytes))
                || (is_exact && (chain.headers > 1 || !matches!(sought, Sought::Any)))
                || self.predictions.contains(&(offset + at as u64));
            if is_proven {
                return Some(at);
            }

            if is_exact || chain.first.payload_length > LONGEST_SHORT_PAYLOAD {
                if payloads_left > 0 && carries_brokers_frame(&chain.first, bytes) {
                    return Some(at);
                }
                payloads_left = payloads_left.saturating_sub(1);
                if !is_exact && self.predictions.len() < PREDICTIONS {
                    let end = offset + segment.len() as u64;
                    self.predictions.push(end + chain.overhang);
                }
            }
        }
        None
    }
}

impl Sought {
    fn admits(self, header: &Header) -> bool {
        match self {
            Sought::Any => true,
            Sought::Masked => header.key.is_some(),
            Sought::Unmasked => header.key.is_none(),
        }
    }
}

impl Chain {
    /// Returns `None` if no message or control frame starts the bytes, or if its length leads to
    /// something that cannot follow it.
    fn follow(mut bytes: &[u8]) -> Option<Chain> {
        let Parsed::Whole(first) = Header::parse(bytes) else {
            return None;
        };
        if first.opcode == Opcode::Continuation {
            return None;
        }
        let mut chain = Chain {
            first,
            headers: 0,
            overhang: 0,
        };
        let mut is_inside_message = false;
        while !bytes.is_empty() && chain.headers < CHAIN_LENGTH {
            let header = match Header::parse(bytes) {
                Parsed::Whole(header) => header,
                Parsed::Incomplete => {
                    chain.overhang = 1;
                    break;
                }
                Parsed::NoHeader => return None,
            };
            // Zeros would pass for a run of empty fragments.
            let is_empty_fragment = !header.is_final && header.payload_length == 0;
            let is_in_order =
                header.opcode.is_control() || header.opcode.starts_message() != is_inside_message;
            if is_empty_fragment || !is_in_order || header.key.is_some() != first.key.is_some() {
                return None;
            }
            if !header.opcode.is_control() {
                is_inside_message = !header.is_final;
            }
            chain.headers += 1;
            chain.overhang = header.frame_length().saturating_sub(bytes.len() as u64);
            bytes = &bytes[(header.frame_length() - chain.overhang) as usize..];
        }
        Some(chain)
    }

    /// Returns whether the chain is proof enough if it starts the segment. Senders mostly start a
    /// segment with a frame, so less proof will do there. Some send the header by itself.
    fn is_likely_at_segment_start(&self, segment: &[u8]) -> bool {
        self.overhang == 0
            || self.headers > 2
            || (self.first.is_final && self.first.length == segment.len())
            || self.first.payload_length > LONGEST_SHORT_PAYLOAD
    }
}

/// Returns whether the payload of the frame that starts `bytes` starts with a frame of a broker's
/// protocol.
fn carries_brokers_frame(header: &Header, bytes: &[u8]) -> bool {
    let end = header.frame_length().min(bytes.len() as u64) as usize;
    let payload = keyed(&bytes[header.length..end], header.key);
    DESCRIPTORS
        .iter()
        .any(|descriptor| matches!((descriptor.finds)(&payload), Found::Found { at: 0, .. }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_frame_is_proven_by_the_header_at_its_end() {
        let mut search = Search::default();
        let first = [&[b'x'; 10][..], b"\x82\x7e\x00\xc8", &[b'x'; 100]].concat();
        let second = [&[b'x'; 100][..], b"\x82\x7e\x00\xc8", &[b'x'; 50]].concat();
        assert_eq!(search.find(&first, 0, Sought::Any), None);
        assert_eq!(search.find(&second, 114, Sought::Any), Some(100));
        assert_eq!(Search::default().find(&second, 114, Sought::Any), None);
    }

    #[test]
    fn small_numbers_and_zeros_are_no_frames() {
        let bytes = [
            0, 0, 0, 8, 2, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
        ];
        assert_eq!(Search::default().find(&bytes, 0, Sought::Unmasked), None);
    }
}
