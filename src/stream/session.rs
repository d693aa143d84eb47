//! Takes each TCP connection from recognition to its decoder.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::decoding::Decoding;
use super::recognise::{Recogniser, Sighting, Stage};
use super::tls::Tunnel;
use super::waiting::WaitingRoom;
use crate::limits::Limit;
use crate::model::*;
use crate::net::tls::Decryptor;
use crate::net::{Ends, Heard, Interest, Listener, Roles};
use crate::protocol::{Context, DIALECTS};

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
            Session::Broker(decoding) => decoding.decided(from),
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
