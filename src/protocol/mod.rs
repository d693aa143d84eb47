//! From byte streams to frames, commands and messages.
//!
//! A protocol is a [`Dialect`], which recognises its bytes, and a [`Decoder`], which reads one frame
//! at a time. Buffering, holes and the search for the next frame are shared, in `framer`.

mod amqp091;
mod amqp10;
mod foreign;
mod framer;
pub mod metaq;
mod openwire;
mod out;
mod recognise;
mod sasl;
mod session;
mod tunnel;

use std::ops::Range;

pub use out::Out;
pub use session::{Session, Sessions};

use crate::budget::Budget;
use crate::cursor::Flaw;
use crate::model::{Protocol, Secrets, Side};

const DIALECTS: &[Dialect] = &[amqp091::DIALECT, amqp10::DIALECT, metaq::DIALECT, openwire::DIALECT];

pub struct Dialect {
    pub protocol: Protocol,
    /// Where its brokers listen by default, with TLS too.
    pub ports: &'static [u16],
    /// Without a greeting, only the SYN shows that a connection's start was captured.
    pub has_greeting: bool,
    /// Whether a side's stream can start with these bytes.
    pub greets: fn(&[u8]) -> Probe,
    /// Looks for a frame in bytes from the middle of any TCP stream. Other traffic must never pass.
    pub finds: fn(&[u8]) -> Search,
    pub decoder: fn(&Context) -> Box<dyn Decoder>,
}

/// What all decoders share.
#[derive(Clone)]
pub struct Context {
    pub bytes: Budget,
    pub channels: Budget,
    pub secrets: Secrets,
    /// Whether anything looks at frames.
    pub frames: bool,
}

/// The state of one connection, in both directions. [`Out`] says whose bytes are meant.
pub trait Decoder {
    /// Decodes the frame that starts `bytes`, if it is all there.
    fn read(&mut self, bytes: &[u8], out: &mut Out<'_>) -> Step;

    /// Looks for a place to go on from, which may be a greeting.
    fn resume(&self, from: Side, bytes: &[u8]) -> Search;

    /// The frame for which `read` said [`Step::Needs`] has passed, and only its start could be kept.
    fn damaged(&mut self, frame: &Damaged<'_>, out: &mut Out<'_>);

    /// The place in the stream is lost, or was never known, and `missing` bytes with it. Anything half
    /// assembled must end here. Returns how many of the next bytes are known to start no frame.
    fn lost(&mut self, missing: u64, out: &mut Out<'_>) -> u64;

    /// The other side has acknowledged bytes from this one that the capture has not shown.
    fn unseen(&mut self, _from: Side) {}
}

pub enum Step {
    Took(usize),
    /// The frame is exactly this long.
    Needs(usize),
    /// Ask again with this many bytes or more.
    AtLeast(usize),
    /// No frame starts here.
    Broken(Flaw),
}

pub struct Damaged<'a> {
    /// Up to the first hole or limit.
    pub start: &'a [u8],
    /// The last bytes, as far back as a hole or a limit allows.
    pub end: &'a [u8],
    pub length: usize,
    holes: &'a [Range<usize>],
    /// A limit cut it, rather than a hole.
    pub truncated: bool,
}

impl Damaged<'_> {
    /// How many bytes of this part of the frame the capture lacks.
    pub fn missing_in(&self, part: Range<usize>) -> u64 {
        self.holes
            .iter()
            .map(|hole| hole.end.min(part.end).saturating_sub(hole.start.max(part.start)) as u64)
            .sum()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// With the sender's role, if the bytes tell it.
    Yes(Option<Side>),
    No,
    More,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    Found {
        at: usize,
        from: Option<Side>,
    },
    /// The bytes before this start no frame. The rest will be shown again, with more.
    NotBefore(usize),
}

impl Search {
    /// Probes `candidates` in rising order. The last `tail` bytes may hold one that cannot be seen yet.
    pub fn among(
        bytes: &[u8],
        candidates: impl IntoIterator<Item = usize>,
        tail: usize,
        mut probe: impl FnMut(&[u8]) -> Probe,
    ) -> Search {
        for at in candidates {
            match probe(&bytes[at..]) {
                Probe::Yes(from) => return Search::Found { at, from },
                Probe::More => return Search::NotBefore(at),
                Probe::No => {}
            }
        }
        Search::NotBefore(bytes.len().saturating_sub(tail))
    }
}
