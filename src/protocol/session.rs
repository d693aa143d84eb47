//! Takes each TCP connection from recognition to its decoder.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::framer::Framer;
use super::recognise::{Recogniser, Sighting, Stage};
use super::tunnel::Tunnel;
use super::waiting::WaitingRoom;
use super::{Context, DIALECTS, Decoder, Out, foreign};
use crate::limits::{self, Limit};
use crate::model::*;
use crate::net::tls::{self, Decryptor};
use crate::net::{Ends, Heard, Interest, Listener, Roles};

pub struct Sessions<O> {
    pub observer: O,
    /// The connections that were not a broker's.
    pub other: BTreeMap<Other, u64>,
    pub decryptor: Decryptor,
    pub(super) waiting: WaitingRoom,
    pub(super) context: Context,
    /// Set while packets are being saved.
    pub(super) log: Option<ClearanceLog>,
    /// The broker's ports, according to the user.
    ports: Vec<u16>,
}

pub enum Session {
    Unknown(Ends, Box<Recogniser>),
    Broker(Box<Decoding>),
    /// Shared with the waiting room, where it can outlast its TCP connection.
    Tls(Rc<RefCell<Tunnel>>),
    Other(Other),
}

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

impl<O: Observer> Sessions<O> {
    pub fn new(observer: O, context: Context, ports: Vec<u16>, log: Option<ClearanceLog>) -> Self {
        let (other, decryptor, waiting) = Default::default();
        Sessions { observer, other, decryptor, waiting, context, log, ports }
    }

    /// Where a connection's clearances go. Offsets inside TLS are not those of the packets, so they go nowhere.
    pub(super) fn flow_log(&self, ends: &Ends, recogniser: &Recogniser) -> Option<FlowLog> {
        let log = self.log.clone().filter(|_| recogniser.tls.is_none())?;
        Some(FlowLog::new(log, ends.flow()))
    }

    /// Gives the session that takes over, once it is clear what the connection is.
    fn recognise(
        &mut self,
        ends: &Ends,
        recogniser: &mut Recogniser,
        from: Side,
        stamp: Stamp,
        heard: Heard<'_>,
    ) -> Option<Session> {
        let interrupted = matches!(heard, Heard::Gap(_) | Heard::Signal(Signal::Fin | Signal::Reset));
        let cleared = recogniser.lanes[from].preamble_end;
        let sighting = match heard {
            Heard::Bytes(bytes) => recogniser.feed(from, stamp, bytes, ends.roles != Roles::Guess),
            _ => recogniser.best_guess().filter(|_| interrupted),
        };
        // Where the other side speaks something else, frames amid this side's bytes are only its payload.
        let is_payload =
            |it: &Sighting| !it.greeting && matches!(recogniser.lanes[!it.side].stage, Stage::Foreign(_));
        let sighting =
            sighting.filter(|it| !is_payload(it) || self.serves(ends.addresses[Side::Server].port()));
        if let Some(log) = self.flow_log(ends, recogniser) {
            log.clear(from, cleared..recogniser.lanes[from].preamble_end, Vec::new());
        }
        if sighting.is_some() || recogniser.is_tls() || interrupted && recogniser.may_be_tls() {
            let mut session = self.take_over(ends, recogniser, sighting);
            if interrupted {
                self.route(&mut session, from, stamp, heard);
            }
            return Some(session);
        }
        match heard {
            Heard::Start => recogniser.lanes[from].syn = true,
            Heard::Gap(gap) => recogniser.gap(from, stamp, gap),
            Heard::Signal(Signal::Reset) if recogniser.lanes[!from].syn && !recogniser.lanes[from].syn => {
                let silent = recogniser.lanes[!from].offset == 0 && recogniser.lanes[!from].bytes.is_empty();
                return silent.then(|| Session::Other(Other::Refused(ends.addresses[from].port())));
            }
            Heard::Signal(signal @ (Signal::Fin | Signal::Reset)) => {
                _ = recogniser.hang_up.get_or_insert((from, stamp, signal))
            }
            _ => {}
        }
        let foreign = recogniser.lanes.0.iter().all(|lane| matches!(lane.plain_stage(), Stage::Foreign(_)));
        foreign.then(|| Session::Other(describe(ends, recogniser)))
    }

    fn take_over(&mut self, ends: &Ends, recogniser: &mut Recogniser, sighting: Option<Sighting>) -> Session {
        if sighting.is_none_or(|sighting| sighting.dialect.protocol != Protocol::MetaQ) {
            recogniser.forget();
        }
        match sighting {
            Some(sighting) => Session::Broker(self.open(ends, recogniser, sighting)),
            None if recogniser.may_be_tls() => Session::Tls(self.enter(ends, recogniser)),
            None => Session::Other(describe(ends, recogniser)),
        }
    }

    fn open(&mut self, ends: &Ends, recogniser: &Recogniser, sighting: Sighting) -> Box<Decoding> {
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
    fn decode(&mut self, decoding: &mut Decoding, from: Side, stamp: Stamp, heard: Heard<'_>) {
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

    /// Passes what was heard to a TCP connection's session, or to the session inside its TLS.
    #[inline(always)]
    pub(super) fn route(&mut self, session: &mut Session, from: Side, stamp: Stamp, heard: Heard<'_>) {
        match session {
            Session::Broker(decoding) => self.decode(decoding, from, stamp, heard),
            _ => self.overhear(session, from, stamp, heard),
        }
    }

    /// Logs how far the side's stream has now been judged.
    #[inline(never)]
    fn log_progress(&self, (flow, session): &(FlowId, Session), from: Side, heard: Heard<'_>) {
        let Some(log) = &self.log else { return };
        match heard {
            Heard::Origin(offset) => log.push(Clearance::Origin(*flow, from, offset)),
            Heard::Bytes(_) | Heard::Gap(_) | Heard::Signal(Signal::Fin | Signal::Reset) => Side::BOTH
                .into_iter()
                .for_each(|side| log.push(Clearance::Decided(*flow, side, session.decided(side)))),
            _ => {}
        }
    }

    /// Counts a connection that was not a broker's, and logs the end of any.
    pub(super) fn count_ended(&mut self, flow: FlowId, other: Option<Other>) {
        if let Some(other) = other {
            *self.other.entry(other).or_default() += 1;
        }
        if let Some(log) = self.log.as_ref().filter(|_| !self.is_waiting(flow)) {
            log.push(Clearance::Ended(flow));
        }
    }

    /// What is heard on any connection but one that is being decoded directly.
    #[inline(never)]
    fn overhear(&mut self, session: &mut Session, from: Side, stamp: Stamp, heard: Heard<'_>) {
        match session {
            Session::Unknown(ends, recogniser) => {
                if let Some(recognised) = self.recognise(ends, recogniser, from, stamp, heard) {
                    *session = recognised;
                }
            }
            Session::Tls(tunnel) => self.admit(tunnel, from, stamp, heard),
            Session::Broker(_) | Session::Other(_) => {}
        }
    }

    /// Gives what the connection was, if not a broker's.
    pub(super) fn finish(&mut self, session: Session) -> Option<Other> {
        match session {
            Session::Broker(decoding) => {
                self.close(decoding);
                None
            }
            Session::Tls(tunnel) => self.leave(tunnel),
            Session::Other(other) => Some(other),
            Session::Unknown(ends, mut recogniser) => {
                let guess = recogniser.best_guess();
                let session = self.take_over(&ends, &mut recogniser, guess);
                self.finish(session)
            }
        }
    }

    fn close(&mut self, mut decoding: Box<Decoding>) {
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

fn describe(ends: &Ends, recogniser: &Recogniser) -> Other {
    let name = recogniser
        .lanes
        .0
        .iter()
        .find_map(|lane| if let Stage::Foreign(name) = lane.plain_stage() { name } else { None });
    name.map_or(Other::Port(ends.addresses[Side::Server].port()), Other::Connections)
}

impl<O: Observer> Listener for Sessions<O> {
    type Conversation = (FlowId, Session);

    fn serves(&self, port: u16) -> bool {
        match &self.ports[..] {
            [] => DIALECTS.iter().any(|dialect| dialect.ports.contains(&port)),
            ports => ports.contains(&port),
        }
    }

    fn begin(&mut self, ends: Ends) -> Self::Conversation {
        let new = if ends.roles == Roles::Port { Recogniser::with_hindsight } else { Recogniser::new };
        (ends.flow(), Session::Unknown(ends, Box::new(new(&self.context.bytes))))
    }

    #[inline]
    fn placed(&mut self, placement: Placement) {
        if let Some(log) = &self.log {
            log.push(Clearance::Placed(placement));
        }
    }

    #[inline(always)]
    fn hear(&mut self, conversation: &mut Self::Conversation, from: Side, stamp: Stamp, heard: Heard<'_>) {
        self.route(&mut conversation.1, from, stamp, heard);
        if self.log.is_some() {
            self.log_progress(conversation, from, heard);
        }
    }

    fn end(&mut self, (flow, session): Self::Conversation) {
        let other = self.finish(session);
        self.count_ended(flow, other);
    }

    #[inline(always)]
    fn interest((_, session): &Self::Conversation) -> Interest {
        if let Session::Broker(_) = session { Interest::Broker } else { session.interest() }
    }

    fn limit_reached(&mut self, stamp: Stamp, limit: &'static Limit) {
        self.observer.fault(Some(stamp), Fault::Limit(limit));
    }
}

impl Session {
    /// The offset before which nothing more of the side's stream will be cleared.
    fn decided(&self, from: Side) -> u64 {
        match self {
            Session::Unknown(_, recogniser) => recogniser.lanes[from].offset,
            Session::Broker(decoding) => {
                let role = if decoding.reversed { !from } else { from };
                let framed = decoding.framers[role].as_ref().map_or(u64::MAX, Framer::offset);
                decoding.decoder.first_kept(role).unwrap_or(framed)
            }
            Session::Tls(tunnel) => tunnel.borrow().decided(from),
            Session::Other(_) => u64::MAX,
        }
    }

    pub(super) fn interest(&self) -> Interest {
        match self {
            Session::Broker(_) => Interest::Broker,
            Session::Unknown(..) => Interest::Undecided,
            Session::Tls(tunnel) => tunnel.borrow().interest(),
            Session::Other(_) => Interest::None,
        }
    }
}
