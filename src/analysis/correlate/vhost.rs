//! Virtual hosts keep queues and messages apart, as far as the capture shows them.

use crate::analysis::names::hash;

/// A hash of the name. The default stands for one that was not captured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vhost(u64);

impl Vhost {
    pub const UNKNOWN: Vhost = Vhost(0);

    pub fn named(name: &[u8]) -> Vhost {
        Vhost(hash(name).max(1))
    }

    pub fn may_be(self, other: Vhost) -> bool {
        self == other || self == Vhost::UNKNOWN || other == Vhost::UNKNOWN
    }

    /// Makes a hash particular to this virtual host. Its lowest bit stays as it is.
    pub fn mix(self, hash: u64) -> u64 {
        hash ^ self.0 << 1
    }
}
