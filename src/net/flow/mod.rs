//! One TCP connection: hands each segment to its sender's stream, and each acknowledgement to the
//! other stream. Its timeouts and the ways in which it ends are in `ending`.

mod ending;

pub use ending::LINGER;

use super::handshake::Handshake;
use super::icmp::RejectedSegment;
use super::lookahead::Awaited;
use super::segment::{Control, Endpoint, Header, Segment, Seq};
use super::sender_clock::SenderClock;
use super::stream::{EventHandler, Start, Stream};
use crate::model::{
    Attempt, FlowId, Interest, Listener, Placement, Side, Sides, Signal, Span, Stamp, StreamEvent,
    Time,
};
use crate::util::budget::Budget;

/// One TCP connection, whose events go to a listener of type `L`.
pub struct Flow<L: Listener> {
    client: Endpoint,
    server: Endpoint,
    /// Its key in the table of flows, which is the `flow_hash` of its segments.
    pub hash: u64,
    /// The stamp of its first segment.
    pub first: Stamp,
    /// The stamp of its latest segment.
    pub last: Stamp,
    handshake: Handshake,
    /// What each side sends. A stream begins with that side's first segment.
    streams: Sides<Option<Stream>>,
    /// Whether the window that each side advertised last was zero.
    window_closed: Sides<bool>,
    /// Each side's own clock, as its TCP timestamps show it.
    clocks: Sides<SenderClock>,
    /// Where the client's stream starts, if the capture begins with the SYN-ACK.
    client_origin: Option<Seq>,
    pub is_reset: bool,
    /// The listener's state, or `None` once the connection has ended. The flow stays in the table
    /// for a while longer, so that late packets do not start a new one.
    conversation: Option<L::Conversation>,
}

/// How a segment follows on from the previous one of its connection.
pub enum Continuity {
    /// Something is missing between them.
    Broken,
    /// Nothing is missing. If the sender has a clock (TCP timestamps), this says how much less time
    /// has passed by that clock than by the capture's.
    Unbroken(Option<Span>),
}

impl<L: Listener> Flow<L> {
    pub fn new(client: Endpoint, first: &Header, conversation: L::Conversation) -> Self {
        let server = if client == first.source {
            first.destination
        } else {
            first.source
        };
        Flow {
            client,
            server,
            hash: first.flow_hash,
            first: first.stamp,
            last: first.stamp,
            handshake: Handshake::default(),
            streams: Sides::default(),
            window_closed: Sides::default(),
            clocks: Sides::default(),
            client_origin: first.ack.filter(|_| first.control == Control::Syn),
            is_reset: false,
            conversation: Some(conversation),
        }
    }

    pub fn id(&self) -> FlowId {
        FlowId(self.first.packet)
    }

    /// Returns whether the header has this connection's endpoints, in either direction.
    pub fn carries(&self, header: &Header) -> bool {
        (header.source == self.client && header.destination == self.server)
            || (header.source == self.server && header.destination == self.client)
    }

    /// Returns how much the listener wants this connection's bytes.
    pub fn interest(&self) -> Interest {
        self.conversation
            .as_ref()
            .map_or(Interest::None, L::interest)
    }

    fn sender_of(&self, header: &Header) -> Side {
        if header.source == self.client {
            Side::Client
        } else {
            Side::Server
        }
    }

    /// Returns the bytes that may have been sent before this segment, but have not been captured
    /// yet.
    pub fn awaited(&self, segment: &Segment<'_>) -> Option<Awaited> {
        let header = &segment.header;
        let side = self.sender_of(header);
        let awaited = match (&self.streams[side], &self.streams[!side], header.ack) {
            (None, ..) => Awaited::before_first_segment(header),
            (_, Some(peer), Some(ack))
                if peer.acks_unseen_bytes(ack) && header.control != Control::Reset =>
            {
                Some(Awaited {
                    source: header.destination,
                    destination: header.source,
                    before: ack,
                })
            }
            _ => None,
        };
        awaited.filter(|_| self.interest() > Interest::None)
    }

    /// Returns whether the segment is the very next of its connection. It changes nothing.
    pub fn continuity(&self, header: &Header) -> Continuity {
        let side = self.sender_of(header);
        if let Some(own) = &self.streams[side]
            && let Some(peer) = &self.streams[!side]
            && let Some(ack) = header.ack
            && own.expects(header.seq)
            && !peer.acks_unseen_bytes(ack)
            && header.control == Control::None
        {
            Continuity::Unbroken(self.clocks[side].lag(header))
        } else {
            Continuity::Broken
        }
    }

    /// A fast path for [`receive`](Self::receive), like TCP's header prediction. Without it the
    /// report takes 12% longer.
    ///
    /// Most segments are next in their stream and bring nothing but payload and an acknowledgement,
    /// so they need no reassembly. For any other segment, this does nothing and returns `false`.
    #[inline(always)]
    pub fn receive_predicted(
        &mut self,
        Segment { header, payload }: &Segment<'_>,
        listener: &mut L,
    ) -> bool {
        let side = self.sender_of(header);
        let stamp = header.stamp;
        let Some(conversation) = &mut self.conversation else {
            return false;
        };
        let (Some(own), Some(peer)) = self.streams.split(side) else {
            return false;
        };
        let Some(ack) = header.ack else {
            return false;
        };
        let is_plain_segment = header.control == Control::None
            && header.cut == 0
            && header.window > 0
            && !header.is_translated;
        let is_steady_flow = !self.is_reset
            && !self.window_closed[side]
            && L::interest(conversation) > Interest::None;
        if !(is_plain_segment && is_steady_flow && own.expects(header.seq))
            || peer.acks_unseen_bytes(ack)
        {
            return false;
        }

        self.last = stamp;
        self.clocks[side].read(header);
        listener.placed(Placement {
            packet: stamp.packet,
            flow: FlowId(self.first.packet),
            from: side,
            offset: Some(own.offset_of(header.seq)),
        });
        if !payload.is_empty() {
            own.advance(payload.len(), header);
            listener.on_event(conversation, side, stamp, StreamEvent::Signal(Signal::Data));
            listener.on_event(conversation, side, stamp, StreamEvent::Bytes(payload));
        }
        if peer.record_ack(ack) && !header.is_made_up {
            let event = StreamEvent::Signal(Signal::Acknowledgement);
            listener.on_event(conversation, side, stamp, event);
        }
        true
    }

    /// Takes any segment of this connection. Segments that wait behind a hole are charged to
    /// `budget`.
    pub fn receive(&mut self, segment: &Segment<'_>, listener: &mut L, budget: &Budget) {
        let header = &segment.header;
        self.last = header.stamp;
        listener.placed(self.placement(header));
        if let Some(step) = self.handshake.follow(segment) {
            listener.attempt(Attempt {
                client: step.client.into(),
                server: step.server.into(),
                on_broker_port: header.is_made_up || listener.serves(step.server.port),
                started: step.started,
                stamp: header.stamp,
                progress: step.progress,
            });
        }
        if header.control == Control::Reset {
            self.receive_reset(header, listener);
        } else if self.interest() > Interest::None {
            self.reassemble(segment, listener, budget);
        }
    }

    /// Takes an ICMP error. The connection stays open, since a repeat of its SYN may get through.
    pub fn reject(&mut self, rejected: &RejectedSegment, stamp: Stamp, listener: &mut L) {
        if let Some(step) = self.handshake.reject(rejected) {
            listener.attempt(Attempt {
                client: step.client.into(),
                server: step.server.into(),
                on_broker_port: listener.serves(step.server.port),
                started: step.started,
                stamp,
                progress: step.progress,
            });
        }
    }

    /// Returns where the segment lies in its stream, which `-w` needs to know.
    fn placement(&self, header: &Header) -> Placement {
        let from = self.sender_of(header);
        let offset = if header.control == Control::Reset || self.interest() == Interest::None {
            None
        } else if let Some(stream) = &self.streams[from] {
            Some(stream.offset_of(header.seq))
        } else {
            // The segment is about to begin its stream.
            let origin = self.handshake_origin(header).unwrap_or(header.seq);
            Some(header.seq.after(origin))
        };
        Placement {
            packet: header.stamp.packet,
            flow: self.id(),
            from,
            offset,
        }
    }

    /// Returns where the stream of this segment starts, if a SYN or a SYN-ACK says so.
    fn handshake_origin(&self, header: &Header) -> Option<Seq> {
        if header.control == Control::Syn {
            Some(header.seq)
        } else if self.sender_of(header) == Side::Client {
            self.client_origin
        } else {
            None
        }
    }

    /// Applies a segment that is not a reset to both streams, and reports what follows from it.
    fn reassemble(&mut self, segment: &Segment<'_>, listener: &mut L, budget: &Budget) {
        let header = &segment.header;
        let side = self.sender_of(header);
        let stamp = header.stamp;
        let handshake_origin = self.handshake_origin(header);
        let Some(conversation) = &mut self.conversation else {
            return;
        };

        if header.is_translated {
            let event = StreamEvent::Signal(Signal::Translated);
            listener.on_event(conversation, side, stamp, event);
        }
        self.clocks[side].read(header);
        let (own, peer) = self.streams.split(side);
        let own = own.get_or_insert_with(|| match handshake_origin {
            Some(origin) => {
                listener.on_event(conversation, side, stamp, StreamEvent::Start);
                Stream::new(origin, Start::Seen, budget)
            }
            None => Stream::new(header.seq, Start::Missed, budget),
        });

        // The bytes that the segment acknowledges were sent before it, so their events come first.
        // The acknowledgement itself is reported with the segment.
        let mut ack_advanced = false;
        if let Some(ack) = header.ack
            && let Some(peer) = peer
        {
            ack_advanced =
                peer.acknowledge(ack, stamp, &mut events_of(!side, listener, conversation));
        }
        let outcome = own.receive(segment, &mut events_of(side, listener, conversation));
        if ack_advanced && !header.is_made_up {
            let event = StreamEvent::Signal(Signal::Acknowledgement);
            listener.on_event(conversation, side, stamp, event);
        }

        // A copy may show a window that has changed since, so it does not count.
        let is_closed = header.window == 0;
        if is_closed != self.window_closed[side]
            && header.control == Control::None
            && !header.is_copy
        {
            self.window_closed[side] = is_closed;
            let signal = if is_closed {
                Signal::WindowClosed
            } else {
                Signal::WindowOpened
            };
            listener.on_event(conversation, side, stamp, StreamEvent::Signal(signal));
        }

        if let Err(limit) = outcome
            && L::interest(conversation) == Interest::Broker
        {
            listener.limit_reached(stamp, limit);
        }
        if own.has_ended() && peer.as_ref().is_some_and(Stream::has_ended) {
            self.end(listener);
        }
    }

    /// Tells the listener that time has passed in a running capture.
    pub fn review(&mut self, now: Time, listener: &mut L) {
        if let Some(conversation) = &mut self.conversation {
            listener.review(conversation, now);
        }
    }

    /// Reports that either side may have sent bytes in packets that the capture dropped.
    pub fn note_drops(&mut self, now: Stamp, listener: &mut L) {
        let Some(conversation) = &mut self.conversation else {
            return;
        };
        for side in Side::BOTH {
            listener.on_event(conversation, side, now, StreamEvent::Unseen);
        }
    }
}

/// Returns a handler that gives the events of one side's stream to the listener.
fn events_of<L: Listener>(
    side: Side,
    listener: &mut L,
    conversation: &mut L::Conversation,
) -> impl EventHandler {
    move |stamp, event: StreamEvent<'_>| listener.on_event(conversation, side, stamp, event)
}
