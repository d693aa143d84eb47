//! How much of a connection the capture shows, which decides how far earlier frames can be trusted.

use crate::model::{Side, Sides};

/// What has been read and lost of each side's frames.
///
/// The counts only rise, so comparing them with an earlier copy shows whether frames were lost
/// since that copy was made.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    /// Whether any frame from each side has been read.
    pub has_sent: Sides<bool>,
    /// How many times frames from each side were lost or could not be read.
    pub losses: Sides<u64>,
    /// How often that happened while the other side could not be read either. A detach and an
    /// attach can then pass unnoticed, along with their answers, and give a handle to another link.
    pub two_sided_losses: u64,
    /// Whether the peer has acknowledged bytes from this side that have not been read yet, and
    /// may never be.
    pub has_unseen_bytes: Sides<bool>,
    /// Whether this side has lost frames, and none of its frames has been read since.
    is_out_of_sync: Sides<bool>,
}

impl Coverage {
    pub fn note_frame(&mut self, side: Side) {
        self.has_sent[side] = true;
        self.has_unseen_bytes[side] = false;
        self.is_out_of_sync[side] = false;
    }

    pub fn note_loss(&mut self, side: Side) {
        self.losses[side] += 1;
        if self.is_out_of_sync[!side] || !self.has_sent[!side] {
            self.two_sided_losses += 1;
        }
        self.is_out_of_sync[side] = true;
    }

    /// Returns whether everything has been read that `side` has sent since `earlier` was copied.
    pub fn is_whole_since(&self, earlier: &Coverage, side: Side) -> bool {
        self.losses[side] == earlier.losses[side] && !self.has_unseen_bytes[side]
    }
}
