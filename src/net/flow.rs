//! One TCP connection: its two streams, and what passes between them.

use super::lookahead::Awaited;
use super::segment::{Control, Endpoint, Header, Segment, Seq};
use super::sender_clock::SenderClock;
use super::stream::{Start, Stream};
use crate::limits;
use crate::model::{FlowId, Placement, Side, Sides, Signal, Span, Stamp, Time};
use crate::model::{Interest, Listener, StreamEvent};
use crate::util::budget::Budget;

/// After a reset, the other side's last segments may still be on their way.
pub const LINGER: Span = Span::millis(100);
/// How long a hole may wait for a retransmission, which Linux sends at least every 120 s.
const HOLE_LIFETIME: Span = Span::seconds(125);
/// Where the receiver's acknowledgements are not captured, a hole is most likely the capture's.
const ONE_SIDED_HOLE_LIFETIME: Span = Span::seconds(3);

pub struct Flow<C> {
    client: Endpoint,
    server: Endpoint,
    pub hash: u64,
    pub first: Stamp,
    pub last: Stamp,
    streams: Sides<Option<Stream>>,
    window_closed: Sides<bool>,
    clocks: Sides<SenderClock>,
    /// Where the client's stream starts, if only the SYN-ACK said so.
    client_origin: Option<Seq>,
    pub reset: bool,
    /// Gone once it has ended. The flow stays a while, so that stray packets start no new one.
    conversation: Option<C>,
}

/// How a segment goes on from the last of its connection.
pub enum Continuity {
    /// Something is missing between them.
    Broken,
    /// With how much less time has passed by the sender's own clock than by the capture's, if it has one.
    Unbroken(Option<Span>),
}

/// A stream's first segment fixes where it starts, so without a SYN it waits for any earlier ones.
pub fn own_start(Segment { header, .. }: &Segment<'_>) -> Option<Awaited> {
    let Header {
        source,
        destination,
        seq: before,
        ..
    } = *header;
    matches!(header.control, Control::None | Control::Fin).then_some(Awaited {
        source,
        destination,
        before,
    })
}

impl<C> Flow<C> {
    pub fn new(client: Endpoint, first: &Header, conversation: C) -> Self {
        Flow {
            client,
            server: if client == first.source {
                first.destination
            } else {
                first.source
            },
            hash: first.flow,
            first: first.stamp,
            last: first.stamp,
            streams: Sides::default(),
            window_closed: Sides::default(),
            clocks: Sides::default(),
            client_origin: first.ack.filter(|_| first.control == Control::Syn),
            reset: false,
            conversation: Some(conversation),
        }
    }

    pub fn carries(
        &self,
        Header {
            source,
            destination,
            ..
        }: &Header,
    ) -> bool {
        (source, destination) == (&self.client, &self.server)
            || (source, destination) == (&self.server, &self.client)
    }

    pub fn has_hole(&self) -> bool {
        self.streams
            .0
            .iter()
            .flatten()
            .any(|stream| stream.waiting_since().is_some())
    }

    fn side_of(&self, header: &Header) -> Side {
        if header.source == self.client {
            Side::Client
        } else {
            Side::Server
        }
    }

    pub fn interest<L: Listener<Conversation = C>>(&self) -> Interest {
        self.conversation
            .as_ref()
            .map_or(Interest::None, L::interest)
    }

    /// Whether the segment belongs to a new connection between the same ports.
    pub fn is_replaced_by(&self, Segment { header, payload }: &Segment<'_>) -> bool {
        let over = self.reset || self.conversation.is_none();
        let Some(stream) = &self.streams[self.side_of(header)] else {
            return over && header.control == Control::Syn;
        };
        match header.control {
            Control::Syn if stream.origin() != header.seq => true,
            Control::Syn => {
                over && header.stamp.since(self.last) > LINGER && !stream.has_had(header)
            }
            // Its SYN was lost.
            _ => {
                over && !payload.is_empty()
                    && stream.distance_to(header.seq).abs() > limits::BEHIND_A_HOLE.max as i64
            }
        }
    }

    pub fn awaited<L: Listener<Conversation = C>>(&self, segment: &Segment<'_>) -> Option<Awaited> {
        let header = &segment.header;
        let side = self.side_of(header);
        let awaited = match (&self.streams[side], &self.streams[!side], header.ack) {
            (None, ..) => own_start(segment),
            (_, Some(peer), Some(ack))
                if peer.is_surprised_by(ack) && header.control != Control::Reset =>
            {
                Some(Awaited {
                    source: header.destination,
                    destination: header.source,
                    before: ack,
                })
            }
            _ => None,
        };
        awaited.filter(|_| self.interest::<L>() > Interest::None)
    }

    /// TCP's header prediction: takes the segment if it is the next one and says nothing else, as most do.
    pub fn receive_predicted<L: Listener<Conversation = C>>(
        &mut self,
        Segment { header, payload }: &Segment<'_>,
        listener: &mut L,
    ) -> bool {
        let (side, stamp) = (self.side_of(header), header.stamp);
        let (Some(conversation), (Some(own), Some(peer)), Some(ack)) =
            (&mut self.conversation, self.streams.split(side), header.ack)
        else {
            return false;
        };
        let is_plain = header.control == Control::None
            && header.cut == 0
            && header.window > 0
            && !header.is_translated;
        let is_calm =
            !self.reset && !self.window_closed[side] && L::interest(conversation) > Interest::None;
        if !(is_plain && is_calm && own.expects(header.seq)) || peer.is_surprised_by(ack) {
            return false;
        }
        self.last = stamp;
        self.clocks[side].read(header);
        let (flow, offset) = (FlowId(self.first.packet), Some(own.offset_of(header.seq)));
        listener.placed(Placement {
            packet: stamp.packet,
            flow,
            from: side,
            offset,
        });
        if !payload.is_empty() {
            own.advance(payload.len(), header);
            listener.on_event(conversation, side, stamp, StreamEvent::Signal(Signal::Data));
            listener.on_event(conversation, side, stamp, StreamEvent::Bytes(payload));
        }
        if peer.note(ack) {
            listener.on_event(
                conversation,
                side,
                stamp,
                StreamEvent::Signal(Signal::Acknowledgement),
            );
        }
        true
    }

    pub fn continuity(&self, header: &Header) -> Continuity {
        let side = self.side_of(header);
        match (&self.streams[side], &self.streams[!side], header.ack) {
            (Some(own), Some(peer), Some(ack))
                if own.expects(header.seq)
                    && !peer.is_surprised_by(ack)
                    && header.control == Control::None =>
            {
                Continuity::Unbroken(self.clocks[side].lag(header))
            }
            _ => Continuity::Broken,
        }
    }

    pub fn id(&self) -> FlowId {
        FlowId(self.first.packet)
    }

    /// Where the stream of this segment starts, if a SYN or a SYN-ACK says so.
    fn known_start(&self, header: &Header) -> Option<Seq> {
        match header.control {
            Control::Syn => Some(header.seq),
            _ => self
                .client_origin
                .filter(|_| self.side_of(header) == Side::Client),
        }
    }

    fn placement<L: Listener<Conversation = C>>(&self, header: &Header) -> Placement {
        let from = self.side_of(header);
        let offset = match &self.streams[from] {
            _ if header.control == Control::Reset || self.interest::<L>() == Interest::None => None,
            Some(stream) => Some(stream.offset_of(header.seq)),
            None => Some(
                self.known_start(header)
                    .map_or(0, |start| header.seq.after(start)),
            ),
        };
        Placement {
            packet: header.stamp.packet,
            flow: self.id(),
            from,
            offset,
        }
    }

    pub fn receive<L: Listener<Conversation = C>>(
        &mut self,
        segment: &Segment<'_>,
        listener: &mut L,
        budget: &Budget,
    ) {
        let header = &segment.header;
        let (side, stamp) = (self.side_of(header), header.stamp);
        self.last = stamp;
        listener.placed(self.placement::<L>(header));
        let start = self.known_start(header);
        let Some(conversation) = &mut self.conversation else {
            return;
        };
        if header.control == Control::Reset {
            if !std::mem::replace(&mut self.reset, true) {
                // Its numbers say how much each side had sent, which may be more than the capture shows.
                for (sender, sent) in [(side, Some(header.seq)), (!side, header.ack)] {
                    if self.streams[sender]
                        .as_mut()
                        .zip(sent)
                        .is_some_and(|(stream, sent)| stream.ends_at(sent))
                    {
                        listener.on_event(conversation, sender, stamp, StreamEvent::Unseen);
                    }
                }
                listener.on_event(
                    conversation,
                    side,
                    stamp,
                    StreamEvent::Signal(Signal::Reset),
                );
            }
            return;
        }
        if L::interest(conversation) == Interest::None {
            return;
        }
        if header.is_translated {
            listener.on_event(
                conversation,
                side,
                stamp,
                StreamEvent::Signal(Signal::Translated),
            );
        }
        self.clocks[side].read(header);
        let (own, peer) = self.streams.split(side);
        let own = own.get_or_insert_with(|| {
            let Some(origin) = start else {
                return Stream::new(header.seq, Start::Missed, budget);
            };
            listener.on_event(conversation, side, stamp, StreamEvent::Start);
            Stream::new(origin, Start::Seen, budget)
        });
        // What the segment acknowledges happened before it, and the act of acknowledging with it.
        let acknowledged = header.ack.zip(peer.as_mut()).is_some_and(|(ack, peer)| {
            peer.acknowledge(ack, stamp, &mut |stamp, event: StreamEvent<'_>| {
                listener.on_event(conversation, !side, stamp, event)
            })
        });
        let mut on_event =
            |stamp, event: StreamEvent<'_>| listener.on_event(conversation, side, stamp, event);
        let outcome = own.receive(segment, &mut on_event);
        if acknowledged {
            on_event(stamp, StreamEvent::Signal(Signal::Acknowledgement));
        }
        if self.window_closed[side] != (header.window == 0)
            && header.control == Control::None
            && !header.is_copy
        {
            self.window_closed[side] = header.window == 0;
            on_event(
                stamp,
                StreamEvent::Signal(if header.window == 0 {
                    Signal::WindowClosed
                } else {
                    Signal::WindowOpened
                }),
            );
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

    pub fn give_up_old_holes<L: Listener<Conversation = C>>(
        &mut self,
        now: Time,
        listener: &mut L,
    ) {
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
            while stream
                .waiting_since()
                .is_some_and(|since| now.since(since) > lifetime)
            {
                stream.give_up_oldest_hole(&mut |stamp, event: StreamEvent<'_>| {
                    listener.on_event(conversation, side, stamp, event)
                });
            }
        }
    }

    pub fn note_drops<L: Listener<Conversation = C>>(&mut self, now: Stamp, listener: &mut L) {
        let Some(conversation) = &mut self.conversation else {
            return;
        };
        for side in Side::BOTH {
            listener.on_event(conversation, side, now, StreamEvent::Unseen);
        }
    }

    pub fn flush<L: Listener<Conversation = C>>(&mut self, listener: &mut L) {
        let Some(conversation) = &mut self.conversation else {
            return;
        };
        for side in Side::BOTH {
            if let Some(stream) = &mut self.streams[side] {
                stream.finish(self.last, &mut |stamp, event: StreamEvent<'_>| {
                    listener.on_event(conversation, side, stamp, event)
                });
            }
        }
    }

    pub fn end<L: Listener<Conversation = C>>(&mut self, listener: &mut L) {
        self.flush(listener);
        if let Some(conversation) = self.conversation.take() {
            listener.end(conversation);
        }
    }
}
