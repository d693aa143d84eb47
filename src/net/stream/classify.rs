//! Works out whether a segment is new data, a retransmission, a keepalive or merely out of order.
//!
//! A [`Stream`] has passed on its bytes up to `position`, and has seen payload up to `sent`. `claimed`
//! is the furthest offset of a segment without payload, and `early` holds the segments behind a hole.

use super::Stream;
use crate::model::{Signal, Span};
use crate::net::segment::Header;

/// No retransmission timer is shorter. Bytes that are sent again sooner were asked for by the
/// receiver (a fast retransmission), so they do not show that it has stopped answering.
const SHORTEST_TIMEOUT: Span = Span::millis(10);
/// A segment that is less late than this counts as out of order, not as retransmitted. Wireshark
/// uses the same threshold.
const OUT_OF_ORDER_THRESHOLD: Span = Span::millis(3);

impl Stream {
    /// Returns what a segment with the payload `start..end` shows its sender to be doing, and
    /// updates `sent`, `last_sent` and `interface`.
    pub(super) fn classify(&mut self, start: i64, end: u64, header: &Header) -> Option<Signal> {
        let length = end as i64 - start;
        let now = header.stamp.time;

        if length == 0 {
            // Its sequence number can show that bytes were lost on their way here. One number more
            // than expected may be a FIN.
            let known = self.sent.max(self.acked).max(self.claimed);
            if end > known + 1 {
                self.claimed = end;
                return Some(Signal::DataAhead);
            }
            // An empty keepalive probe has the sequence number of the last byte sent. Any other
            // empty segment is a plain acknowledgement.
            return (start + 1 == self.sent as i64).then_some(Signal::Keepalive);
        }

        if end > self.sent {
            // The segment reaches further than any before it.
            let leaves_hole = start > self.sent.max(self.position) as i64;
            self.sent = end;
            self.last_sent = now;
            self.interface = Some(header.interface);
            return Some(if leaves_hole {
                Signal::DataAhead
            } else {
                Signal::Data
            });
        }

        // From here on, the segment repeats earlier bytes or fills a hole.
        if self.is_captured_again(header) {
            // The capture has repeated it, which says nothing about the sender.
            None
        } else if end <= self.acked {
            // The receiver has it already. Some systems probe by sending their last byte again.
            let is_probe = length == 1 && end == self.sent;
            Some(if is_probe {
                Signal::Keepalive
            } else {
                Signal::Repeat
            })
        } else if now.since(self.last_sent) >= SHORTEST_TIMEOUT {
            // The sender has waited for an acknowledgement in vain.
            self.last_sent = now;
            Some(Signal::Retransmission)
        } else {
            // It is too soon for a timeout, so this is a fast retransmission or mere reordering.
            self.is_sent_again(start, header).then_some(Signal::Repeat)
        }
    }

    /// Returns whether a late segment was sent a second time, rather than overtaken on its way.
    fn is_sent_again(&self, start: i64, header: &Header) -> bool {
        if start < self.position as i64 {
            // Its first byte has been passed on already.
            return true;
        }
        let start = start as u64;
        match self.early.range(start..).next() {
            // A segment with the same start is being held.
            Some((&next_start, _)) if next_start == start => true,
            // It fills a hole, so what counts is how long it came after the segment behind it.
            Some((_, next)) => header.stamp.since(next.stamp) >= OUT_OF_ORDER_THRESHOLD,
            None => false,
        }
    }
}
