//! A connection whose protocol is known: its decoder, and a framer for each direction.

use super::framer::Framer;
use super::recognise::{Recogniser, Sighting, Stage};
use super::session::Sessions;
use crate::limits;
use crate::model::{Event, Fault, Handle, Observer, Opening, Side, Sides, Stamp};
use crate::net::{Ends, Heard, Listener, Roles, tls};
use crate::protocol::{Context, Decoder, Out, foreign};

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
    pub(super) fn open(&mut self, ends: &Ends, recogniser: &Recogniser, sighting: Sighting) -> Box<Decoding> {
        let Sighting { dialect, side, role, greeting } = sighting;
        let lanes = &recogniser.lanes;
        // Only a broker answers a stranger with a protocol header.
        let role =
            if matches!(lanes[!side].plain_stage(), Stage::Foreign(_)) { Some(Side::Server) } else { role };
        let reversed = ends.roles != Roles::Handshake && role.is_some_and(|role| role != side);
        let guessed = |role: Side| if reversed { !role } else { role };

        let client = ends.addresses[guessed(Side::Client)];
        let handle = self.observer.open(Opening {
            protocol: dialect.protocol,
            client: recogniser.real_client.unwrap_or(client),
            server: ends.addresses[guessed(Side::Server)],
            proxy: recogniser.real_client.map(|_| client),
            tls: recogniser.tls,
            started: ends.started,
            on_broker_port: self.serves(ends.addresses[guessed(Side::Server)].port()),
            mid_stream: !(greeting && (dialect.has_greeting || lanes[side].syn)),
        });
        let bytes = self.context.bytes.portion(&limits::BUFFERED_BY_ONE);
        let log = self.flow_log(ends, recogniser).map(|log| log.reversed(reversed));
        let context = Context { bytes, log, ..self.context.clone() };
        let decoder = (dialect.decoder)(&context);
        let last = Sides([ends.started; 2]);
        let mut decoding =
            Box::new(Decoding { handle, decoder, context, framers: Sides::default(), reversed, last });

        for role in Side::BOTH {
            let lane = &lanes[guessed(role)];
            let mut out = Out::new(&mut self.observer, &decoding.context, handle, role, ends.started);
            let (protocol, held) = (dialect.protocol, decoding.context.bytes.buffer());
            let greeted = greeting && guessed(role) == side;
            decoding.framers[role] = match lane.plain_stage() {
                Stage::Foreign(_) => {
                    // A TLS hello or alert that met a peer without TLS.
                    out.start_frame(lane.offset);
                    let is_hello = tls::is_lone_hello(&lane.bytes) && lane.syn;
                    out.clear_head(if is_hello { &lane.bytes } else { foreign::signature(&lane.bytes) });
                    None
                }
                Stage::Preamble | Stage::Greeting if lane.syn || greeted => {
                    Some(Framer::at_start(protocol, lane.offset, held))
                }
                _ => {
                    decoding.decoder.lost(0, &mut out);
                    Some(Framer::mid_stream(protocol, lane.offset, held))
                }
            };
            if let Stage::Foreign(name) = lane.plain_stage() {
                let expected = foreign::name(&lanes[side].bytes).unwrap_or(protocol.title());
                let fault = Fault::Mismatch { sent: name.unwrap_or("bytes of no known protocol"), expected };
                self.observer.observe(handle, role, lanes[side].segments[0].1, Event::Fault(fault));
            } else if let Some((stamp, gap)) = lane.gap {
                self.observer.observe(handle, role, stamp, Event::Fault(Fault::Gap(gap)));
            }
        }
        recogniser.replay(|from, stamp, heard| self.decode(&mut decoding, from, stamp, heard));
        decoding
    }

    #[inline(always)]
    pub(super) fn decode(&mut self, decoding: &mut Decoding, from: Side, stamp: Stamp, heard: Heard<'_>) {
        let from = if decoding.reversed { !from } else { from };
        let Decoding { handle, decoder, context, framers, last, .. } = decoding;
        if let Heard::Signal(signal) = heard {
            return self.observer.signal(*handle, from, stamp, signal);
        }
        let Some(framer) = &mut framers[from] else { return };
        let out = &mut Out::new(&mut self.observer, context, *handle, from, stamp);
        match heard {
            Heard::Bytes(bytes) => {
                last[from] = stamp;
                framer.feed(bytes, &mut **decoder, out);
            }
            Heard::Gap(gap) => framer.gap(gap, &mut **decoder, out),
            Heard::Unseen => {
                decoder.unseen(from);
                out.unread();
            }
            Heard::Start | Heard::Origin(_) | Heard::Signal(_) => {}
        }
    }

    /// Decodes what is left of unfinished frames, and reports the end of the connection.
    pub(super) fn close(&mut self, mut decoding: Box<Decoding>) {
        for side in Side::BOTH {
            if let Some(framer) = &mut decoding.framers[side] {
                let out = &mut Out::new(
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
