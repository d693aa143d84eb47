//! Follows the data that one side has in flight, from its sending to its acknowledgement.

use crate::model::{Span, Stamp};

/// What has become of a side's latest data.
#[derive(Default)]
pub struct Flight {
    /// The packet with that data.
    pub last_data: Stamp,
    /// How many segments the side has sent in a row, up to `last_data`, without an acknowledgement
    /// between them.
    pub segments: u32,
    /// The latest packet since `last_data` that has let the side send more: an acknowledgement, or
    /// the opening of the other side's window.
    pub go_ahead: Option<Stamp>,
    /// Whether the other side's receive window is zero.
    pub faces_zero_window: bool,
    /// When the side itself last acknowledged something.
    pub last_ack_sent: Stamp,
    /// The least time that the side has taken to acknowledge data. It includes the trip from the
    /// point of capture to the side and back.
    pub quickest_ack: Option<Span>,
}

impl Flight {
    /// Notes a segment with new data.
    pub fn data(&mut self, stamp: Stamp) {
        if self.go_ahead.take().is_some() {
            self.segments = 0;
        }
        self.segments = self.segments.saturating_add(1);
        self.last_data = stamp;
    }
}
