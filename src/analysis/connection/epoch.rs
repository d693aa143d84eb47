//! Keeps bytes that the capture has lost from turning into false findings.
//!
//! Many findings argue from something that did not happen, such as an ack that never came. But the
//! ack may have been among bytes that the capture lacks, or that could not be decoded.
//!
//! So the life of a connection is divided into epochs, and each loss starts a new one. Whatever
//! waits for something, such as a delivery for its ack, notes the epoch in which it began. If that
//! is still the current epoch, nothing has been lost since, and the ack has really not been sent.
//! If it is not, the delivery can still be paired with its ack, but it is never a finding.
//!
//! A capture of only one direction loses everything that the other side sends. That is epoch 0,
//! which lasts until both sides have been seen, and in which absence proves nothing.

/// The number of a stretch of a connection in which nothing was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(u32);

impl Epoch {
    /// The epoch in which every connection starts.
    pub const ONE_SIDED: Epoch = Epoch(0);
    const FIRST_TWO_SIDED: Epoch = Epoch(1);

    /// Returns whether both sides of the connection had been seen in this epoch.
    pub fn is_two_sided(self) -> bool {
        self != Epoch::ONE_SIDED
    }

    /// Returns whether the capture has shown all that both sides have sent from the `earlier` epoch
    /// up to this one, which is the current one.
    pub fn has_seen_all_since(self, earlier: Epoch) -> bool {
        self == earlier && self.is_two_sided()
    }

    /// Returns this epoch, or the first two-sided one if this is the one-sided one. That suits
    /// state which is known to have held when the capture began, before both sides were seen.
    pub fn or_first(self) -> Epoch {
        if self.is_two_sided() {
            self
        } else {
            Epoch::FIRST_TWO_SIDED
        }
    }

    pub fn note_both_sides_seen(&mut self) {
        if !self.is_two_sided() {
            *self = Epoch::FIRST_TWO_SIDED;
        }
    }

    /// Starts a new epoch, because some bytes have been lost.
    pub fn note_loss(&mut self) {
        if self.is_two_sided() {
            *self = self.0.checked_add(1).map_or(Epoch::FIRST_TWO_SIDED, Epoch);
        }
    }
}

impl Default for Epoch {
    fn default() -> Self {
        Epoch::ONE_SIDED
    }
}
