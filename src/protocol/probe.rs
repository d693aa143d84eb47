//! The answers to "is this your protocol?" and "where does your next frame start?".

use crate::model::Side;

/// Whether some bytes are the start of a protocol's stream, or of one of its frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// They are. The value is the sender's role, if the bytes show it.
    Yes(Option<Side>),
    /// They are not, whatever follows them.
    No,
    /// More bytes are needed to decide.
    More,
}

/// The result of looking for the start of a frame in some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// A frame starts at the index `at`. `from` is the sender's role, if the frame shows it.
    Found { at: usize, from: Option<Side> },
    /// No frame starts before this index. The bytes from there on will be searched again when more
    /// have arrived.
    NotBefore(usize),
}

impl Search {
    /// Calls `probe` at each of the `candidates`, which are rising indexes into `bytes`, and stops
    /// at the first that it does not reject.
    ///
    /// If it rejects them all, the last `tail` bytes are still not ruled out: they may start a
    /// frame that is too incomplete to be among the candidates.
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
