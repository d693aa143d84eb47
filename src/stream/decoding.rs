//! A connection whose protocol is known: its decoder, and a framer for each direction.
//!
//! A *side* is an end of the stream as TCP reassembly has labelled it, which may be a guess. A
//! *role* is what that end really is, as the protocol's own bytes show.

use super::framer::Framer;
use super::hidden_layer::HiddenLayer;
use super::layers::Form;
use super::probe_buffer::{ProbeBuffer, Recognition, Stage};
use super::recognise::Recogniser;
use super::session::Sessions;
use crate::limits;
use crate::model::{
    Ends, Event, Fault, FlowLog, Gap, Handle, Listener, Observer, Opening, Protocol, Roles, Side,
    Sides, Stamp, StreamEvent,
};
use crate::protocol::{Beginning, Context, Decoder, Emitter, foreign};

/// A connection that is being decoded.
pub struct Decoding {
    /// The observer's name for the connection.
    pub(super) handle: Handle,
    decoder: Box<dyn Decoder>,
    context: Context,
    /// The side of the stream that is really the client. The source's guess can be wrong.
    pub(super) client: Side,
    /// A framer for each role. A peer that speaks another protocol has none.
    framers: Sides<Option<Framer>>,
    /// When each role last sent bytes.
    last_sent: Sides<Stamp>,
    /// A layer, such as WebSocket, that may wrap the frames although it has not shown yet. It is
    /// set if the capture began mid-stream, until the client's frames rule the layer out.
    pub(super) hidden_layer: Option<Box<HiddenLayer>>,
}

impl Decoding {
    /// Returns the offset before which nothing more of the side's stream will be cleared for
    /// saving.
    pub fn decided(&self, from: Side) -> u64 {
        let role = from.role_if_client_is(self.client);
        let framed = self.framers[role].as_ref().map_or(u64::MAX, Framer::offset);
        self.decoder.first_kept(role).unwrap_or(framed)
    }

    pub(super) fn framer(&self, from: Side) -> Option<&Framer> {
        self.framers[from.role_if_client_is(self.client)].as_ref()
    }

    /// Tells the server's framer to stop if it meets a header of the hidden layer. Once that layer
    /// has been ruled out, this tells the framer to stop looking for one.
    pub(super) fn watch_for_layer(&mut self) {
        if let Some(framer) = &mut self.framers[Side::Server] {
            framer.halt_at(
                self.hidden_layer
                    .as_ref()
                    .map(|hidden| hidden.signs.stands_for_frame),
            );
        }
    }
}

impl<O: Observer> Sessions<O> {
    /// Reports a new connection, and decodes the bytes that the recogniser has kept.
    pub(super) fn open_decoding(
        &mut self,
        ends: &Ends,
        recogniser: &Recogniser,
        found: Recognition,
    ) -> Box<Decoding> {
        let descriptor = found.descriptor;
        let client = real_client_side(ends, recogniser, found);
        let real_client = recogniser.wrapping.real_client;
        let server = ends.addresses[!client];
        let has_beginning = found.is_greeting
            && (descriptor.beginning == Beginning::Greeting
                || recogniser.buffers[found.side].has_start);
        let handle = self.observer.open(Opening {
            protocol: descriptor.protocol,
            client: real_client.unwrap_or(ends.addresses[client]),
            server,
            proxy: real_client.map(|_| ends.addresses[client]),
            tls: recogniser.wrapping.tls,
            websocket: recogniser.wrapping.websocket.clone(),
            started: ends.started,
            on_broker_port: self.serves(server.port()),
            mid_stream: !has_beginning,
            sees_tcp: ends.sees_tcp,
        });

        let log = recogniser.log.clone();
        let context = Context {
            credentials: descriptor.credentials,
            error_texts: descriptor.structure.error_texts,
            bytes: self.context.bytes.portion(&limits::BUFFERED_BY_ONE),
            log: log.map(|log| log.with_client(client)),
            ..self.context.clone()
        };
        let mut decoding = Box::new(Decoding {
            handle,
            decoder: (descriptor.decoder)(&context),
            context,
            client,
            framers: Sides::default(),
            last_sent: Sides([ends.started; 2]),
            hidden_layer: None,
        });
        for side in [client, !client] {
            self.start_side(&mut decoding, side, recogniser, found);
        }
        if !has_beginning && found.side != client && decoding.framers[Side::Client].is_some() {
            let budget = &self.context.bytes;
            decoding.hidden_layer = HiddenLayer::around(ends, recogniser, descriptor, budget);
        }
        recogniser.replay(|from, stamp, event| {
            self.decode_holding_flaws(&mut decoding, from, stamp, event)
        });
        // The replay leaves out gaps. If one came after the peer's first replayed bytes, it may
        // have held the answer to them, so the decoder is told that bytes went unseen.
        for side in Side::BOTH {
            if let Some(gap) = recogniser.buffers[side].latest_gap
                && let Some(&(_, first_kept)) = recogniser.buffers[!side].segments.front()
                && first_kept <= gap
            {
                self.decode(&mut decoding, side, gap, StreamEvent::Unseen);
            }
        }
        decoding.watch_for_layer();
        decoding
    }

    /// Gives a side its framer, or reports that it speaks another protocol than its peer.
    fn start_side(
        &mut self,
        decoding: &mut Decoding,
        side: Side,
        recogniser: &Recogniser,
        found: Recognition,
    ) {
        let role = side.role_if_client_is(decoding.client);
        let buffer = &recogniser.buffers[side];
        let protocol = found.descriptor.protocol;
        let started = decoding.last_sent[role];
        let mut out = Emitter::new(
            &mut self.observer,
            &decoding.context,
            decoding.handle,
            role,
            started,
        );

        if let Stage::Foreign(name) = buffer.stage_to_plain_peer() {
            out.start_frame(buffer.offset);
            out.clear_unmasked(harmless_start(buffer));
            let peer = &recogniser.buffers[found.side];
            let fault = Fault::Mismatch {
                sent: name.unwrap_or("bytes of no known protocol"),
                expected: foreign::name(&peer.bytes).unwrap_or(protocol.title),
            };
            let (_, stamp) = peer.segments[0];
            self.observer
                .observe(decoding.handle, role, stamp, Event::Fault(fault));
            return;
        }

        let has_greeted = found.is_greeting && found.side == side;
        let held = decoding.context.bytes.buffer();
        let framer = if buffer.stage == Stage::Greeting && (buffer.has_start || has_greeted) {
            Framer::at_start(protocol, buffer.offset, held)
        } else {
            decoding.decoder.lost(0, &mut out);
            Framer::mid_stream(protocol, buffer.offset, held)
        };
        decoding.framers[role] = Some(framer);
        if let Some((stamp, gap)) = buffer.gap {
            self.observer
                .observe(decoding.handle, role, stamp, Event::Fault(Fault::Gap(gap)));
        }
    }

    /// Passes one event to the side's framer and decoder. A TCP signal goes straight to the
    /// observer.
    #[inline(always)]
    pub(super) fn decode(
        &mut self,
        decoding: &mut Decoding,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) {
        let role = from.role_if_client_is(decoding.client);
        if let StreamEvent::Signal(signal) = event {
            self.observer.signal(decoding.handle, role, stamp, signal);
            return;
        }
        let Some(framer) = &mut decoding.framers[role] else {
            return;
        };
        let decoder = &mut *decoding.decoder;
        let out = &mut Emitter::new(
            &mut self.observer,
            &decoding.context,
            decoding.handle,
            role,
            stamp,
        );
        match event {
            StreamEvent::Bytes(bytes) => {
                decoding.last_sent[role] = stamp;
                framer.feed(bytes, decoder, out);
            }
            StreamEvent::Gap(gap) => framer.gap(gap, decoder, out),
            StreamEvent::Unseen => {
                decoder.unseen(role);
                out.unread();
            }
            StreamEvent::Start | StreamEvent::Origin(_) | StreamEvent::Signal(_) => {}
        }
    }

    /// Like [`decode`](Self::decode), but a flaw that the hidden layer could explain is held back.
    pub(super) fn decode_holding_flaws(
        &mut self,
        decoding: &mut Decoding,
        from: Side,
        stamp: Stamp,
        event: StreamEvent<'_>,
    ) {
        if let StreamEvent::Bytes(bytes) = event
            && from != decoding.client
            && let Some(hidden) = decoding
                .hidden_layer
                .as_mut()
                .filter(|hidden| hidden.is_likely)
            && let Some(framer) = &mut decoding.framers[Side::Server]
        {
            let out = &mut Emitter::new(
                &mut self.observer,
                &decoding.context,
                decoding.handle,
                Side::Server,
                stamp,
            );
            out.held_flaw = Some(&mut hidden.flaw);
            decoding.last_sent[Side::Server] = stamp;
            framer.feed(bytes, &mut *decoding.decoder, out);
        } else {
            self.decode(decoding, from, stamp, event);
        }
    }

    /// Replaces both framers, because the decoder is moving inside a layer. The new streams may
    /// start within a frame, and `log` records which of their bytes may be saved.
    pub(super) fn restart_streams(
        &mut self,
        decoding: &mut Decoding,
        protocol: &'static Protocol,
        log: Option<FlowLog>,
    ) {
        self.finish_frames(decoding);
        decoding.context.log = log.map(|log| log.with_client(decoding.client));
        let memory = &decoding.context.bytes;
        decoding.framers =
            Sides::from_fn(|_| Some(Framer::mid_stream(protocol, 0, memory.buffer())));
    }

    /// Tells a side's framer that an unknown number of bytes is missing.
    pub(super) fn lose_place(
        &mut self,
        decoding: &mut Decoding,
        from: Side,
        stamp: Stamp,
        gap: Option<Gap>,
    ) {
        let role = from.role_if_client_is(decoding.client);
        if let Some(framer) = &mut decoding.framers[role] {
            let out = &mut Emitter::new(
                &mut self.observer,
                &decoding.context,
                decoding.handle,
                role,
                stamp,
            );
            framer.gap_of_unknown_length(gap, &mut *decoding.decoder, out);
        }
    }

    /// Decodes what is left of unfinished frames, and reports the end of the connection.
    pub(super) fn close_decoding(&mut self, mut decoding: Box<Decoding>) {
        self.finish_frames(&mut decoding);
        if let Some((stamp, _)) = decoding.hidden_layer.and_then(|hidden| hidden.flaw) {
            self.observer
                .observe(decoding.handle, Side::Server, stamp, Event::DoubtfulFlaw);
        }
        self.observer.close(decoding.handle);
    }

    fn finish_frames(&mut self, decoding: &mut Decoding) {
        for role in Side::BOTH {
            if let Some(framer) = &mut decoding.framers[role] {
                let stamp = decoding.last_sent[role];
                let out = &mut Emitter::new(
                    &mut self.observer,
                    &decoding.context,
                    decoding.handle,
                    role,
                    stamp,
                );
                framer.finish(&mut *decoding.decoder, out);
            }
        }
    }
}

/// Returns the side of the stream that is the client. The content overrules a guess by the source.
fn real_client_side(ends: &Ends, recogniser: &Recogniser, found: Recognition) -> Side {
    if let Some(client) = recogniser.wrapping.client_side {
        return client;
    }
    let peer = &recogniser.buffers[!found.side];
    let role = match peer.stage_to_plain_peer() {
        // Only a broker answers the bytes of another protocol with its own protocol header.
        Stage::Foreign(_) => Some(Side::Server),
        _ => found.role,
    };
    let is_reversed = ends.roles != Roles::Handshake && role.is_some_and(|role| role != found.side);
    if is_reversed {
        Side::Server
    } else {
        Side::Client
    }
}

/// For a side that speaks another protocol than its peer, returns the first bytes that hold no
/// secret, and so may be saved.
fn harmless_start(buffer: &ProbeBuffer) -> &[u8] {
    match buffer.stage {
        // A TLS hello that met a server without TLS is an example.
        Stage::Layer(kind)
            if kind.form == Form::Records
                && buffer.has_start
                && (kind.is_lone_request)(&buffer.bytes) =>
        {
            &buffer.bytes
        }
        _ => foreign::signature(&buffer.bytes),
    }
}
