//! Keeps the queues and messages of different virtual hosts apart, as far as the capture shows
//! which virtual host a connection uses.

use crate::analysis::names::hash;

/// A hash of the name of a virtual host. The default is [`Vhost::UNKNOWN`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vhost(u64);

impl Vhost {
    /// Stands for the virtual host of a connection whose opening was not captured.
    pub const UNKNOWN: Vhost = Vhost(0);

    pub fn named(name: &[u8]) -> Vhost {
        // Zero is taken by `UNKNOWN`.
        Vhost(hash(name).max(1))
    }

    /// Returns whether the two can be the same. An unknown virtual host can be any.
    pub fn may_be(self, other: Vhost) -> bool {
        self == other || self == Vhost::UNKNOWN || other == Vhost::UNKNOWN
    }

    /// Turns the hash of a name into one that differs from one virtual host to the next.
    pub fn mix(self, hash: u64) -> u64 {
        // Without the rotation, "a" in virtual host "b" would equal "b" in virtual host "a".
        hash ^ self.0.rotate_left(1)
    }
}
