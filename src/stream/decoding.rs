//! A connection whose protocol is known: its decoder, and a framer for each direction.

use super::framer::Framer;
use super::recognise::{Recogniser, Recognition, Stage};
use super::session::Sessions;
use crate::limits;
use crate::model::{Event, Fault, Handle, Observer, Opening, Side, Sides, Stamp};
use crate::net::{Ends, Listener, Roles, StreamEvent, tls};
use crate::protocol::{Beginning, Context, Decoder, Emitter, foreign};

pub struct Decoding {
    pub(super) handle: Handle,
    decoder: Box<dyn Decoder>,
    /// With this connection's own portion of the bytes.
    context: Context,
    /// By true role. A side that speaks something else has none.
    framers: Sides<Option<Framer>>,
    /// The content showed that TCP's guess at the roles was wrong.
    reversed: bool,
    last: Sides<Stamp>,
}

impl Decoding {
    /// Returns the offset before which nothing more of that side's stream will be cleared for saving.
    pub fn decided(&self, from: Side) -> u64 {
        let role = if self.reversed { !from } else { from };
        let framed = self.framers[role].as_ref().map_or(u64::MAX, Framer::offset);
        self.decoder.first_kept(role).unwrap_or(framed)
    }
}

impl<O: Observer> Sessions<O> {
    /// Reports a new connection, and decodes the bytes that the recogniser has kept.
    pub(super) fn open(
        &mut self,
        ends: &Ends,
        recogniser: &Recogniser,
        recognition: Recognition,
    ) -> Box<Decoding> {
        let Recognition {
            descriptor,
            side,
            role,
            greeting,
        } = recognition;
        let buffers = &recogniser.buffers;
        // Only a broker answers a stranger with a protocol header.
        let role = if matches!(buffers[!side].plain_stage(), Stage::Foreign(_)) {
            Some(Side::Server)
        } else {
            role
        };
        let reversed = ends.roles != Roles::Handshake && role.is_some_and(|role| role != side);
        let guessed = |role: Side| if reversed { !role } else { role };

        let client = ends.addresses[guessed(Side::Client)];
        let handle = self.observer.open(Opening {
            protocol: descriptor.protocol,
            client: recogniser.real_client.unwrap_or(client),
            server: ends.addresses[guessed(Side::Server)],
            proxy: recogniser.real_client.map(|_| client),
            tls: recogniser.tls,
            started: ends.started,
            on_broker_port: self.serves(ends.addresses[guessed(Side::Server)].port()),
            mid_stream: !(greeting
                && (descriptor.beginning == Beginning::Greeting || buffers[side].syn)),
        });
        let bytes = self.context.bytes.portion(&limits::BUFFERED_BY_ONE);
        let log = self
            .flow_log(ends, recogniser)
            .map(|log| log.reversed(reversed));
        let context = Context {
            credentials: descriptor.credentials,
            bytes,
            log,
            ..self.context.clone()
        };
        let decoder = (descriptor.decoder)(&context);
        let last = Sides([ends.started; 2]);
        let mut decoding = Box::new(Decoding {
            handle,
            decoder,
            context,
            framers: Sides::default(),
            reversed,
            last,
        });

        for role in Side::BOTH {
            let buffer = &buffers[guessed(role)];
            let mut out = Emitter::new(
                &mut self.observer,
                &decoding.context,
                handle,
                role,
                ends.started,
            );
            let (protocol, held) = (descriptor.protocol, decoding.context.bytes.buffer());
            let greeted = greeting && guessed(role) == side;
            decoding.framers[role] = match buffer.plain_stage() {
                Stage::Foreign(_) => {
                    // A TLS hello or alert that met a peer without TLS.
                    out.start_frame(buffer.offset);
                    let is_hello = tls::is_lone_hello(&buffer.bytes) && buffer.syn;
                    out.clear_head(if is_hello {
                        &buffer.bytes
                    } else {
                        foreign::signature(&buffer.bytes)
                    });
                    None
                }
                Stage::Preamble | Stage::Greeting if buffer.syn || greeted => {
                    Some(Framer::at_start(protocol, buffer.offset, held))
                }
                _ => {
                    decoding.decoder.lost(0, &mut out);
                    Some(Framer::mid_stream(protocol, buffer.offset, held))
                }
            };
            if let Stage::Foreign(name) = buffer.plain_stage() {
                let expected = foreign::name(&buffers[side].bytes).unwrap_or(protocol.title);
                let fault = Fault::Mismatch {
                    sent: name.unwrap_or("bytes of no known protocol"),
                    expected,
                };
                self.observer.observe(
                    handle,
                    role,
                    buffers[side].segments[0].1,
                    Event::Fault(fault),
                );
            } else if let Some((stamp, gap)) = buffer.gap {
                self.observer
                    .observe(handle, role, stamp, Event::Fault(Fault::Gap(gap)));
            }
        }
        recogniser.replay(|from, stamp, stream_event| {
            self.decode(&mut decoding, from, stamp, stream_event)
        });
        decoding
    }

    pub(super) fn decode(
        &mut self,
        decoding: &mut Decoding,
        from: Side,
        stamp: Stamp,
        stream_event: StreamEvent<'_>,
    ) {
        let from = if decoding.reversed { !from } else { from };
        let Decoding {
            handle,
            decoder,
            context,
            framers,
            last,
            ..
        } = decoding;
        if let StreamEvent::Signal(signal) = stream_event {
            return self.observer.signal(*handle, from, stamp, signal);
        }
        let Some(framer) = &mut framers[from] else {
            return;
        };
        let out = &mut Emitter::new(&mut self.observer, context, *handle, from, stamp);
        match stream_event {
            StreamEvent::Bytes(bytes) => {
                last[from] = stamp;
                framer.feed(bytes, &mut **decoder, out);
            }
            StreamEvent::Gap(gap) => framer.gap(gap, &mut **decoder, out),
            StreamEvent::Unseen => {
                decoder.unseen(from);
                out.unread();
            }
            StreamEvent::Start | StreamEvent::Origin(_) | StreamEvent::Signal(_) => {}
        }
    }

    /// Decodes what is left of unfinished frames, and reports the end of the connection.
    pub(super) fn close(&mut self, mut decoding: Box<Decoding>) {
        for side in Side::BOTH {
            if let Some(framer) = &mut decoding.framers[side] {
                let out = &mut Emitter::new(
                    &mut self.observer,
                    &decoding.context,
                    decoding.handle,
                    side,
                    decoding.last[side],
                );
                framer.finish(&mut *decoding.decoder, out);
            }
        }
        self.observer.close(decoding.handle);
    }
}
