//! When a TCP connection stops waiting for missing bytes, and how it ends.
//!
//! A *hole* is a part of a stream that has not been captured, although later bytes have. To give it
//! up is to report it as a gap, and pass on the bytes behind it.

use super::{Flow, events_of};
use crate::limits;
use crate::model::{Listener, Side, Sides, Signal, Span, StreamEvent, Time};
use crate::net::handshake::Handshake;
use crate::net::segment::{Control, Header, Segment};

/// How long a connection stays open after a reset, since the other side's last segments may still
/// be on their way.
pub const LINGER: Span = Span::millis(100);
/// How long a connection stays open after a close, if the other side has not been captured.
const ONE_SIDED_LINGER: Span = Span::seconds(10);
/// How long a hole may wait for a retransmission, which Linux sends at least every 120 s.
const HOLE_LIFETIME: Span = Span::seconds(125);
/// How long a hole may wait if the receiver's acknowledgements are not captured. It is then most
/// likely the capture that lost the bytes, so no retransmission will come.
const ONE_SIDED_HOLE_LIFETIME: Span = Span::seconds(3);

impl<L: Listener> Flow<L> {
    pub fn has_hole(&self) -> bool {
        let mut streams = self.streams.0.iter().flatten();
        streams.any(|stream| stream.waiting_since().is_some())
    }

    /// Gives up the holes that have waited too long for a retransmission.
    pub fn give_up_old_holes(&mut self, now: Time, listener: &mut L) {
        let Some(conversation) = &mut self.conversation else {
            return;
        };
        for side in Side::BOTH {
            let (Some(stream), peer) = self.streams.split(side) else {
                continue;
            };
            let lifetime = if peer.is_some() {
                HOLE_LIFETIME
            } else {
                ONE_SIDED_HOLE_LIFETIME
            };
            while let Some(since) = stream.waiting_since()
                && now.since(since) > lifetime
            {
                stream.give_up_first_hole(&mut events_of(side, listener, conversation));
            }
        }
    }

    /// Reports the connection's first reset. The table of flows ends the connection after
    /// [`LINGER`].
    pub(super) fn receive_reset(&mut self, header: &Header, listener: &mut L) {
        let side = self.sender_of(header);
        let Some(conversation) = &mut self.conversation else {
            return;
        };
        if self.is_reset {
            return;
        }
        self.is_reset = true;

        // A reset's numbers say how much each side had sent, which may be more than was captured.
        for (sender, end) in [(side, Some(header.seq)), (!side, header.ack)] {
            if let Some(stream) = &mut self.streams[sender]
                && let Some(end) = end
                && stream.reset_at(end)
            {
                listener.on_event(conversation, sender, header.stamp, StreamEvent::Unseen);
            }
        }
        let event = StreamEvent::Signal(Signal::Reset);
        listener.on_event(conversation, side, header.stamp, event);
    }

    /// Returns whether the capture shows only one side, and that side has closed and gone quiet.
    /// The other side's close is then not to be expected.
    pub fn is_closed_by_only_side(&self, now: Time) -> bool {
        let Sides([Some(only), None] | [None, Some(only)]) = &self.streams else {
            return false;
        };
        self.conversation.is_some()
            && only.has_ended()
            && now.since(self.last.time) > ONE_SIDED_LINGER
    }

    /// Returns whether the segment belongs to a new connection between the same ports.
    pub fn is_replaced_by(&self, Segment { header, payload }: &Segment<'_>) -> bool {
        let is_over = self.is_reset || self.conversation.is_none();
        let Some(stream) = &self.streams[self.sender_of(header)] else {
            // This side has sent nothing yet, so in an open connection a SYN is its handshake.
            return is_over && header.control == Control::Syn;
        };
        match header.control {
            // The sender has chosen another initial sequence number.
            Control::Syn if stream.origin() != header.seq => true,
            // The same SYN again is a new attempt only if the last one ended a while ago.
            Control::Syn => {
                is_over
                    && header.stamp.since(self.last) > LINGER
                    && !stream.is_captured_again(header)
            }
            // Payload far outside any window is from a new connection whose SYN the capture lacks.
            _ => {
                is_over
                    && !payload.is_empty()
                    && stream.distance_to(header.seq).abs() > limits::BEHIND_A_HOLE.max as i64
            }
        }
    }

    /// Gives up all holes and passes on what waits behind them, but leaves the connection open.
    pub fn flush(&mut self, listener: &mut L) {
        let Some(conversation) = &mut self.conversation else {
            return;
        };
        for side in Side::BOTH {
            if let Some(stream) = &mut self.streams[side] {
                stream.finish(self.last, &mut events_of(side, listener, conversation));
            }
        }
    }

    /// Flushes the connection and reports its end. A second call does nothing.
    pub fn end(&mut self, listener: &mut L) {
        self.flush(listener);
        if let Some(mut conversation) = self.conversation.take() {
            // A SYN that ICMP has rejected is reported as reset, so that the listener counts a
            // refused connection, and not one in an unknown protocol.
            if let Handshake::Rejected(_) = self.handshake {
                let refusal = StreamEvent::Signal(Signal::Reset);
                listener.on_event(&mut conversation, Side::Server, self.last, refusal);
            }
            listener.end(conversation);
        }
    }
}
