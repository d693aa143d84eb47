//! The answers to "is this your protocol?" and "where does your next frame start?".

use crate::model::Side;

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
