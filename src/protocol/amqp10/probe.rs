//! Recognises AMQP 1.0 at the start of a stream, and finds a frame in the middle of one.

use super::composites::{CompositeId, fields};
use super::frame::{DATA_OFFSET_POSITION, FrameHead, Layer, PROTOCOL_HEADER_SIZE};
use super::limits::SOUGHT_PERFORMATIVE_SIZE;
use super::performative::Performative;
use crate::model::Side;
use crate::protocol::{Probe, Search, Step};

/// The data offset of a frame without an extended header, which nearly every frame is.
const USUAL_DATA_OFFSET: u8 = 2;

/// How many frames in a row a search checks. A body can hold bytes that look like a frame, but
/// what follows them soon gives that away.
const FRAMES_TO_CHECK: usize = 64;

/// Says whether a stream can start with these bytes. Both sides open with the same protocol
/// header, so only the frames after it can show which side this is.
pub fn probe_opening(bytes: &[u8]) -> Probe {
    if Layer::of(bytes).is_some() {
        match probe_frames(bytes) {
            Probe::Yes(sender) => Probe::Yes(sender),
            Probe::No | Probe::More => Probe::Yes(None),
        }
    } else if may_start_protocol_header(bytes) {
        Probe::More
    } else {
        Probe::No
    }
}

fn may_start_protocol_header(bytes: &[u8]) -> bool {
    let mut pairs = bytes.iter().zip(b"AMQP");
    bytes.len() < PROTOCOL_HEADER_SIZE && pairs.all(|(byte, known)| byte == known)
}

/// Looks for a frame in the middle of a stream, by the data offset that nearly every frame has.
pub fn find_frame(bytes: &[u8]) -> Search {
    let candidates = memchr::memchr_iter(USUAL_DATA_OFFSET, bytes)
        .filter_map(|position| position.checked_sub(DATA_OFFSET_POSITION));
    Search::among(bytes, candidates, DATA_OFFSET_POSITION, probe_frames)
}

/// Accepts a flawless performative, or whole heartbeats, followed by nothing but frames and
/// protocol headers.
fn probe_frames(mut bytes: &[u8]) -> Probe {
    let mut sender = None;
    let mut has_performative = false;
    for _ in 0..FRAMES_TO_CHECK {
        if bytes.is_empty() {
            break;
        }
        if Layer::of(bytes).is_some() {
            bytes = &bytes[PROTOCOL_HEADER_SIZE..];
            continue;
        }
        let if_cut_off = if has_performative {
            Probe::Yes(sender)
        } else {
            Probe::More
        };
        let head = match FrameHead::read(bytes) {
            Ok(head) => head,
            Err(Step::AtLeast(_)) => return if_cut_off,
            Err(_) => return Probe::No,
        };

        if !head.is_plain_heartbeat() {
            match head.performative_end(bytes) {
                Ok(end) if end > SOUGHT_PERFORMATIVE_SIZE => return Probe::No,
                Ok(end) if end <= bytes.len() => {}
                Ok(_) | Err(Probe::More) => return if_cut_off,
                Err(_) => return Probe::No,
            }
            let Ok(performative) = Performative::read(head, bytes) else {
                return Probe::No;
            };
            // The first performative must be flawless. A later one need only be readable.
            if performative.minor_flaw.is_some() && !has_performative {
                return Probe::No;
            }
            sender = sender.or(sender_of(&performative));
            has_performative = true;
        }
        bytes = bytes.get(head.frame_length..).unwrap_or_default();
    }
    Probe::Yes(sender)
}

/// The side that must have sent a performative. The protocol is symmetric except for SASL, and
/// except that in practice it is the client that begins a session.
fn sender_of(performative: &Performative<'_>) -> Option<Side> {
    match performative.id {
        CompositeId::SaslInit | CompositeId::SaslResponse => Some(Side::Client),
        CompositeId::SaslMechanisms | CompositeId::SaslChallenge | CompositeId::SaslOutcome => {
            Some(Side::Server)
        }
        CompositeId::Begin => {
            let begin: fields::Begin = performative.fields();
            if begin.remote_channel.is_null() {
                Some(Side::Client)
            } else {
                Some(Side::Server)
            }
        }
        _ => None,
    }
}
