//! How much of a connection the capture shows, which decides how far earlier frames can be relied on.

use crate::model::{Side, Sides};

#[derive(Clone, Copy, Default)]
pub struct Coverage {
    /// A frame from that side has been read.
    pub has_sent: Sides<bool>,
    /// How often frames from that side went by unread.
    pub losses: Sides<u64>,
    /// How often that happened while the other side could not be read either. A detach and an attach can
    /// then pass unnoticed, along with their answers, and leave a handle to another link.
    pub blackouts: u64,
    /// It has been acknowledged for bytes that are yet to be read, if they ever are.
    pub overdue: Sides<bool>,
    adrift: Sides<bool>,
}

impl Coverage {
    pub fn receive(&mut self, side: Side) {
        (self.has_sent[side], self.overdue[side], self.adrift[side]) = (true, false, false);
    }

    /// Returns whether all that `side` has sent since `then` has been read.
    pub fn is_whole_since(&self, then: &Coverage, side: Side) -> bool {
        self.losses[side] == then.losses[side] && !self.overdue[side]
    }

    pub fn lose(&mut self, side: Side) {
        self.losses[side] += 1;
        self.blackouts += u64::from(self.adrift[!side] || !self.has_sent[!side]);
        self.adrift[side] = true;
    }
}
